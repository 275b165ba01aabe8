"""The plots, by the data that they draw."""

import importlib.util
import io
import re
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import plot

FORMULA = "late ~ dep_delay + np.log(distance) + origin"
NAMES = ["$x$", r"$\nonsense$", "<script>", "=1+1", "[red]", "_hidden", "it's; --"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def marks(ax, kind):
    return [artist for artist in ax.get_children() if artist.get_gid() == kind]


def rows(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax):
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(io.BytesIO(), format="png", dpi=40)
    return ax


def test_odds_ratios_are_the_tables(ax, flights):
    model = lk.fit(FORMULA, flights)
    table = model.table(0.9)[1:]
    assert plot.odds_ratios(model, ax, level=0.9) is ax
    assert rows(ax) == table.term.tolist()
    assert_allclose(marks(ax, "estimates")[0].get_xdata(), table.odds_ratio)
    ends = np.array(marks(ax, "intervals")[0].get_segments())[:, :, 0]
    assert_allclose(ends, table[["lower", "upper"]])
    assert ax.get_xscale() == "log"


def test_chosen_terms_in_chosen_units(ax, flights):
    model = lk.fit(FORMULA, flights)
    plot.odds_ratios(model, ax, terms=["origin[T.LGA]", "dep_delay"], per={"dep_delay": 10})
    assert rows(ax) == ["origin[T.LGA]", "dep_delay (per 10)"]
    assert_allclose(marks(ax, "estimates")[0].get_xdata(), np.exp(model.coef[[4, 1]] * [1, 10]))


def test_infinite_and_dropped_terms_are_marked(ax, Q):
    data = Q.assign(z=np.arange(50) % 3, twice=np.arange(50) % 3 * 2)
    drawn(plot.odds_ratios(lk.fit("y ~ x + z + twice", data), ax))
    [arrow] = marks(ax, "beyond")
    assert (arrow.get_marker(), arrow.get_ydata().tolist()) == (">", [0])
    assert marks(ax, "estimates")[0].get_ydata().tolist() == [1]
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("dropped", 2)]


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_of_300_terms_the_strongest_are_shown(ax, alpha):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 300))
    model = lk.fit(X, X[:, 7] - X[:, 250] > random.logistic(size=2000), alpha=alpha, l1_ratio=0)
    plot.odds_ratios(model, ax, most=2)
    assert rows(ax) == ["x7", "x250"]
    assert "of 300 terms" in ax.get_xlabel()
    assert len(marks(ax, "intervals")[0].get_segments()) == (0 if alpha else 2)


def test_each_class_has_its_own_marks(flights):
    model = lk.fit("origin ~ hour + np.log(distance)", flights)
    found = model.evaluate()
    odds, curve, roc, calibration = Figure().subplots(1, 4)
    plot.odds_ratios(model, odds)
    ratios = [line.get_xdata() for line in marks(odds, "estimates")]
    assert_allclose(ratios, np.exp(model.coef[:, 1:]))
    assert keys(odds) == ["JFK vs EWR", "LGA vs EWR"]
    plot.effect_curve(model, "hour", curve, grid=5)
    assert_allclose(sum(line.get_ydata() for line in curve.lines), 1)
    assert keys(curve) == keys(plot.calibration(found, calibration)) == model.classes
    assert keys(plot.roc(found, roc))[1] == f"JFK: AUC {found.by_class['JFK'].auc:.3f}"


def test_a_thinned_roc_curve_keeps_its_area(ax):
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    found = lk.fit(x, x > random.logistic(size=len(x))).evaluate()
    across, up = plot.roc(found, ax).lines[0].get_xydata().T
    assert len(across) <= 1002 < len(found.roc)
    assert np.trapezoid(up, across) == pytest.approx(found.auc, abs=1e-4)
    assert "optimistic" in ax.get_title("right")


def test_calibration_is_the_evaluations(ax, flights):
    found = lk.fit(FORMULA, flights[::2]).evaluate(flights[1::2])
    plot.calibration(found, ax)
    assert_allclose(ax.lines[0].get_xydata(), found.calibration[["predicted", "observed"]])
    ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(ends, found.calibration[["lower", "upper"]])
    assert not ax.get_title("right")


def test_effect_curves_of_numbers_and_of_levels(flights):
    model = lk.fit(FORMULA + " + C(month)", flights)
    numbers, levels, months = Figure().subplots(3)
    plot.effect_curve(model, "dep_delay", numbers, grid=[30, 0, 60])
    expected = model.effect_curve("dep_delay", [0, 30, 60])
    assert_allclose(numbers.lines[0].get_xydata(), expected[["dep_delay", "probability"]])
    assert len(numbers.collections) == 1
    plot.effect_curve(model, "origin", levels)
    assert rows(levels) == ["EWR", "JFK", "LGA"]
    assert_allclose(levels.lines[0].get_xdata(), model.effect_curve("origin").probability)
    assert rows(plot.effect_curve(model, "month", months)) == list(map(str, range(1, 13)))


def test_of_many_levels_the_extremes_are_shown(ax, flights):
    data = flights.assign(group=[f"g{i % 40}" for i in range(len(flights))])
    model = lk.fit("late ~ group", data)
    shares = data.groupby("group").late.mean().sort_values().to_numpy()
    plot.effect_curve(model, "group", ax)
    assert_allclose(ax.lines[0].get_xdata(), np.r_[shares[:15], shares[-15:]], atol=1e-5)
    assert "of 40 levels" in ax.get_xlabel()


def test_the_path_names_the_first_to_enter(ax, flights):
    path = lk.path(FORMULA, flights, alphas=[0.001, 0.1, 0, 0.01], l1_ratio=0)
    drawn(plot.path(path, ax, most=4))
    for line, name in zip(ax.lines, keys(ax), strict=False):
        assert line.get_xdata().tolist() == [0.1, 0.01, 0.001, 0]
        assert_allclose(line.get_ydata(), path.coefs[[1, 3, 0, 2], path.terms.index(name)])
    ax.clear()
    plot.path(lk.path(FORMULA, flights, alphas=20), ax, most=1)
    assert keys(ax) == ["dep_delay", "3 more"]
    assert ax.xaxis_inverted()
    ax.clear()
    drawn(plot.path(lk.path(FORMULA, flights, alphas=[10.0]), ax))  # nothing leaves 0


def test_cross_validation_marks_both_choices(ax, T):
    cv = lk.cv("y ~ x", T, alphas=8, folds=3)
    curve, best, sparing = plot.cross_validation(cv, ax).lines
    assert_allclose(curve.get_xydata(), np.column_stack([cv.alphas, cv.mean_loss]))
    assert (best.get_xdata()[0], sparing.get_xdata()[0]) == (cv.alpha_min, cv.alpha_1se)


def test_descent_of_a_model_and_of_a_failure(ax, T):
    model = lk.fit("y ~ x", T, solver=lk.GradientDescent(0.01, 20))
    with pytest.raises(lk.ConvergenceError) as failure:
        lk.fit("y ~ x", T, solver=lk.GradientDescent(50.0, 20))
    drawn(plot.descent(failure.value, plot.descent(model, ax)))
    assert_allclose(ax.lines[0].get_ydata(), model.history.loss)
    assert_allclose(ax.lines[1].get_ydata(), failure.value.history.loss)


def test_names_stay_text():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, len(NAMES))), columns=NAMES)
    y = pd.Series(random.choice(["_a", "$b$", r"$\c$"], 300))
    model = lk.fit(X, y)
    odds, curve, path, roc, levels = Figure().subplots(5)
    assert rows(plot.odds_ratios(model, odds)) == NAMES
    assert plot.effect_curve(model, NAMES[1], curve).get_xlabel() == NAMES[1]
    assert keys(curve) == model.classes
    assert set(keys(plot.path(lk.path(X, y == "_a", alphas=[0.001]), path))) == set(NAMES)
    plot.roc(model.evaluate(), roc)
    by_level = lk.fit(pd.DataFrame({"g": random.choice(NAMES, 300)}), y == "_a")
    assert rows(plot.effect_curve(by_level, "g", levels)) == sorted(NAMES)
    drawn(odds)  # as mathematics, the unknown commands would be errors


def test_characters_that_the_font_lacks_are_spelled_out(ax, T):
    model = lk.fit(T[["x"]].rename(columns={"x": "é東\x1b"}), T.y)
    assert rows(drawn(plot.odds_ratios(model, ax))) == [r"é\u6771\x1b"]


def test_without_axes_a_figure_is_made_and_no_setting_changes(T):
    from matplotlib import pyplot

    matplotlib.get_backend()
    before, model = dict(matplotlib.rcParams), lk.fit("y ~ x", T)
    with pytest.raises(lk.InputError):
        plot.effect_curve(model, "z")
    assert not pyplot.get_fignums()
    assert plot.odds_ratios(model).figure is pyplot.gcf()
    pyplot.close()
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: plot.roc(m), r"model.evaluate\(\), not Model"),
        (lambda m: plot.roc(m.evaluate({"x": [0, 1], "y": [1, 1]})), "both outcomes"),
        (lambda m: plot.path(m), "logitkit.path"),
        (lambda m: plot.cross_validation(None), "logitkit.cv"),
        (lambda m: plot.descent(m), "GradientDescent"),
        (lambda m: plot.odds_ratios(m, "x"), "one Matplotlib Axes"),
        (lambda m: plot.odds_ratios(m, terms=["X"]), "Did you mean 'x'"),
        (lambda m: plot.odds_ratios(m, per={"x": 0}), "above 0"),
        (lambda m: plot.odds_ratios(m, per=10), "dict"),
        (lambda m: plot.odds_ratios(m, most=0), "whole number"),
        (lambda m: plot.odds_ratios(m, level=95), "level"),
        (lambda m: plot.odds_ratios(m, colour="red"), "no keyword 'colour'"),
        (lambda m: plot.odds_ratios(lk.fit("y ~ 1", {"y": [0, 1]})), "intercept"),
    ],
)
def test_wrong_arguments(T, call, message):
    with pytest.raises(lk.LogitkitError, match=message):
        call(lk.fit("y ~ x", T))


def test_a_missing_extra_is_named(T, monkeypatch, tmp_path):
    model = lk.fit("y ~ x", T)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    for call in (lambda: plot.odds_ratios(model), lambda: model.report(tmp_path / "r.html")):
        with pytest.raises(lk.MissingExtraError, match=r"logitkit\[report\]"):
            call()


@pytest.mark.parametrize("width", [3.5, 6.4])
def test_long_names_that_differ_in_the_middle_stay_apart(width):
    start, end = "the_answer_that_was_given_to_the_question_", "_of_the_second_survey_of_households"
    keys = ["1", "17", "117", "118", "2"]
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(100, 5)), columns=[start + key + end for key in keys])
    y = X.sum(axis=1) > 3 * random.logistic(size=100)
    rows = lk.plot.odds_ratios(lk.fit(X, y), Figure((width, 3)).add_subplot()).get_yticklabels()
    legend = lk.plot.path(lk.path(X, y, alphas=5), Figure((width, 3)).add_subplot()).get_legend()
    for texts in rows, legend.get_texts():
        shown = [text.get_text().replace("\n", "") for text in texts]
        assert sorted(re.search(r"\d+", text)[0] for text in shown) == sorted(keys)
        assert max(map(len, shown)) <= 11 * width
