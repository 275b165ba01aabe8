"""What the report says."""

import html
import pickle
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import logitkit as lk
from logitkit.report import words, write_report

FORMULA = "late ~ dep_delay + np.log(distance) + origin"


def loaded(model):
    return pickle.loads(pickle.dumps(model))


def plain(page):
    page = re.sub(r"<(style|svg)\b.*?</\1>", "", page, flags=re.DOTALL)
    page = re.sub(r"</?(code|strong)[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def cautions(page):
    section = re.search(r'<section id="cautions">.*?</section>', page, re.DOTALL)[0]
    return [title for title in re.findall("<h3>(.*?)</h3>", section) if "nothing" not in title]


@pytest.fixture
def page(tmp_path):
    def written(model, *arguments, **keywords):
        write_report(model, tmp_path / "report.html", *arguments, **keywords)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return written


def test_the_sentences_hold_the_models_numbers(page, flights):
    model = lk.fit(FORMULA, flights)
    text = plain(found := page(model, title="Late flights"))
    ratio, low, high = np.exp(10 * np.r_[model.coef[1], model.conf_int()[1]])
    assert (
        f"Each increase of 10 in dep_delay is associated with {ratio:.2f} times the odds of "
        f"late = 1 (plausibly {low:.2f} to {high:.2f})"
    ) in text
    first, last = 100 * model.effect_curve("dep_delay", [-7, 48]).probability
    assert (
        f"from −7 to 48, the average chance of late = 1 rises from {first:.1f}% to {last:.0f}%"
        in text
    )
    assert f"Each doubling of distance is associated with {2 ** model.coef[2]:.2f} times" in text
    assert "no clear association with distance" in text
    assert f"origin: LGA vs EWR {np.exp(model.coef[4]):.2f}" in text
    assert f"its AUC is {model.evaluate().auc:.2f}" in text
    assert "These scores are optimistic" in text
    assert "<title>Late flights</title>" in found
    assert cautions(found) == []


def test_a_loaded_model_with_its_rows_gives_the_same_page(page, flights):
    data = flights[:900].assign(w=np.arange(900) % 3, shift=np.arange(900) % 5 / 10)
    model = lk.fit("late ~ dep_delay + origin", data, weights="w", offset="shift")
    with matplotlib.rc_context({"font.size": 30, "svg.fonttype": "path"}):
        live = page(model)
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert page(loaded(model), data) == live


def test_weights_equal_repeats(page, T):
    counts = T.value_counts().reset_index()
    weighted = plain(page(lk.fit("y ~ x", counts, weights="count")))
    assert weighted.replace(" (counted by weight)", "") == plain(page(lk.fit("y ~ x", T)))
    assert "rises from 25% to 75%" in weighted


def test_it_says_which_rows_it_was_judged_on(page, flights):
    model = lk.fit("late ~ dep_delay", flights[::2])
    given, crossed = plain(page(model, flights[1::2])), plain(page(model, folds=3))
    assert "from the rows given" in given
    assert "These scores are cross-validated" in crossed
    assert "optimistic" not in given + crossed
    without = plain(page(loaded(model)))
    assert "A saved model holds no rows" in without
    assert "1.12 times the odds" in without
    assert "AUC" not in without


def cells(events, n=100, **columns):
    """`n` rows for each count of events, so that a saturated model's chances are those shares."""
    table = pd.DataFrame(columns)
    return pd.concat([table.assign(y=1, w=events), table.assign(y=0, w=n - np.array(events))])


@pytest.mark.parametrize(
    ("levels", "term"), [(["a", "b", "c"], "g"), ([1, 2, 3], "C(g)"), (["<b>", "=1+1", "[r]"], "g")]
)
def test_an_interaction_shows_the_reversal_that_its_average_hides(page, levels, term):
    a, b, c = levels
    data = cells([20, 80, 80, 20, 60, 70], g=[a, a, b, b, c, c], x=[0, 1] * 3)
    text = plain(page(lk.fit(f"y ~ x * {term}", data, weights="w")))
    assert f"takes the chance from 20% to 80% at g = {a}, and from 80% to 20% at g = {b}" in text
    assert f"from {a} to {b} takes the chance from 20% to 80% at x = 0, and from 80% to 20%" in text
    assert f"x, at g = {a} 16.0" in text
    assert "at x = 0 16.0" in text


def test_an_interaction_too_small_to_show_is_not_quoted(page):
    data = cells([2000, 8000, 2001, 7999], 10_000, z=[0, 0, 1, 1], x=[0, 1] * 2)
    assert "takes the chance" not in plain(page(lk.fit("y ~ x * z", data, weights="w")))


@pytest.mark.parametrize(("events", "badge"), [([20, 20], "g no clear"), ([35, 65], "g clear")])
def test_without_an_intercept_levels_are_compared_with_each_other(page, events, badge):
    data = cells(events, g=["a", "b"])
    text = plain(page(lk.fit("y ~ 0 + g", data, weights="w")))
    assert f"{badge} association" in text
    assert f"g[a] (odds, not a ratio) {events[0] / (100 - events[0]):.2f}" in text


def test_a_level_that_predicts_perfectly(page):
    data = cells([15, 15, 30], 30, g=["a", "b", "c"])
    text = plain(page(lk.fit("y ~ g", data, weights="w")))
    assert re.search("from 50% for g = [ab] to 100% for c", text)
    assert "no clear association" not in text
    assert "Some of its values predict the outcome perfectly" in text
    few = cells([40, 40, 8], [80, 80, 8], g=["a", "b", "c"])
    assert "g clear association" in plain(page(lk.fit("y ~ g", few, weights="w", firth=True)))


def test_without_rows_the_clearest_ratio_is_quoted(page):
    data = cells([50, 60, 80], g=["a", "b", "c"])
    text = plain(page(loaded(lk.fit("y ~ g", data, weights="w"))))
    assert "g = c, compared with a, is associated with 4.00 times the odds of y = 1" in text
    assert "plausible ranges are 95% confidence intervals" in text
    data = {"x": [0, 0, 0, 1, 1, 1], "y": [*"abc"] * 2, "w": [50, 50, 50, 50, 25, 200]}
    for alpha, expected in (0, "4.00 times the odds of y = c against a"), (1e-8, "8.00 times"):
        text = plain(page(loaded(lk.fit("y ~ x", data, weights="w", alpha=alpha, l1_ratio=0))))
        assert expected in text
    assert "of y = c against b" in text


def test_a_sentences_chances_are_those_of_the_values_that_it_names(page):
    random = np.random.default_rng(0)
    data = {"y": random.random(2000) < 0.3}
    data["skewed"] = np.exp(random.normal(size=2000) * 3 + 2 * data["y"])
    data["rare"] = (random.random(2000) < 0.03 + 0.06 * data["y"]) * random.exponential(99, 2000)
    for variable, term in ("skewed", "np.log(skewed)"), ("rare", "rare"):
        model = lk.fit(f"y ~ {term}", data)
        said = re.search(r"goes from (\S+) to (\S+), .*? from (\S+) to (\S+%)", plain(page(model)))
        chances = model.predict_proba({variable: [float(said[1]), float(said[2])]})
        assert [said[3], said[4]] == [f"{100 * chance:.2g}%" for chance in chances]
        assert 0 < float(said[2]) < data[variable].max()


def test_the_best_threshold_is_shown_with_the_digits_that_it_needs(page):
    data = cells([4990, 5030, 5070], 10_000, x=[0, 1, 2])
    text = plain(page(lk.fit("y ~ x", data, weights="w"), cost_fp=505, cost_fn=495))
    assert 50.3 < float(re.search(r"a threshold of (\S+)% costs least", text)[1]) <= 50.7
    rare = lk.fit("y ~ x", cells([5, 15], x=[0, 1]), weights="w")
    assert "flagging no row makes the fewest mistakes" in plain(page(rare))


def test_the_summary_says_what_its_figures_include(page, T):
    data = T.assign(w=1 + 2 * T.y, shift=np.arange(80) % 2 / 10)
    model = lk.fit("y ~ x", data, sampling_weights="w", offset="shift")
    text = plain(page(model))
    assert "75% of them, by weight, have y = 1" in text
    assert "That score includes the offset" in text
    assert "apart worse than chance" in plain(page(model, data.assign(x=1 - T.x)))


@pytest.mark.parametrize(("n_others", "badge"), [(1, "x0 clear"), (11, "x0 no clear")])
def test_one_small_p_value_among_many_is_not_called_clear(page, n_others, badge):
    """43 against 57 in 100 gives p = 0.048, and the other columns are balanced in every cell."""
    signs = np.vstack([np.eye(n_others), -np.eye(n_others)])
    x, y, weights = [0, 0, 1, 1], [1, 0, 1, 0], np.array([43, 57, 57, 43])
    X = np.column_stack([np.repeat(x, len(signs) + 1), np.tile([*signs, 0 * signs[0]], (4, 1))])
    weights = np.column_stack([np.ones((4, len(signs))), weights - len(signs)]).ravel()
    text = plain(page(lk.fit(X, np.repeat(y, len(signs) + 1), weights=weights)))
    assert f"{badge} association" in text
    assert ("how many variables were tested" in text) == (n_others > 10)


def test_an_estimate_of_exactly_0_is_a_finding(page):
    text = plain(page(lk.fit("y ~ x", cells([50, 50], x=[0, 1]), weights="w")))
    assert "No variable is clearly associated" in text
    assert "stays near 50%" in text
    held = lk.fit("y ~ x", cells([20, 80], x=[0, 1]), weights="w", bounds={"x": (-1, 0)})
    assert "The model uses no variable" in plain(page(held))


def test_a_variable_is_not_blamed_for_its_partners_separation(page):
    data = cells([20, 60, 100, 100], g=["a", "a", "b", "b"], x=[1, 2] * 2)
    text = plain(page(lk.fit("y ~ x * g", data, weights="w")))
    assert "It is in a term with no finite estimate" in text
    assert "Some of its values predict" not in text


def test_a_curve_that_turns_is_described_so(page):
    random = np.random.default_rng(0)
    x = random.uniform(2000, 2020, 20_000).round()
    data = {"year": x, "y": 2 - (x - 2010) ** 2 / 10 > random.logistic(size=len(x))}
    text = plain(found := page(lk.fit("y ~ year + I(year**2)", data)))
    assert re.search(r"with a peak of 8\d% near 2010", text)
    assert "times the odds" not in text
    assert "a fixed random sample of 5,000 of the 20,000 rows" in text
    assert cautions(found) == []


def test_a_moved_model_is_averaged_over_its_population(page, T):
    model = lk.fit("y ~ x + z", T.assign(z=np.arange(80) % 7)).with_prevalence(0.1)
    for text in plain(page(model)), plain(page(loaded(model), T.assign(z=np.arange(80) % 7))):
        assert "rises from 3.6% to 25%" in text
        assert "moved to a prevalence of 10%" in text
        assert "a population in which the share with y = 1 is 10%" in text
        assert "The rows are weighted to the assumed prevalence" in text


@pytest.mark.parametrize(
    ("formula", "keywords", "expected"),
    [
        ("y ~ x + twice", {}, ["Some terms were dropped"]),
        ("y ~ x + near", {}, ["Some variables overlap"]),
        ("y ~ x + gappy", {"missing": "drop"}, ["Some rows were left out of the fit"]),
        ("y ~ x + tell", {}, ["Some rows are predicted perfectly"]),
        ("y ~ x + C(group)", {"firth": True}, ["There is little data for so many terms"]),
        ("y ~ x", {"cluster": "group"}, ["There are few clusters"]),
        ("y ~ x", {"alpha": 0.001}, ["The odds ratios are shrunk"]),
        (
            "y ~ x + C(group)",
            {"alpha": 0.001, "l1_ratio": 0},
            ["The odds ratios are shrunk", "The scores may be far too good"],
        ),
        ("y ~ x", {"bounds": {"x": (0, 2)}}, ["Some terms are held at a bound"]),
        ("y ~ x", {"solver": lk.GradientDescent(0.05, 20)}, ["The fit is unfinished"]),
    ],
)
def test_a_caution_appears_only_where_it_applies(page, T, formula, keywords, expected):
    i = np.arange(len(T))
    data = T.assign(
        twice=2 * T.x, near=T.x + i % 3 / 100, gappy=np.where(i == 20, np.nan, i % 3), tell=i < 3,
        group=i % 7,
    )  # fmt: skip
    assert cautions(page(lk.fit(formula, data, **keywords))) == expected


def test_cautions_about_the_rows_given(page, flights):
    model = lk.fit("late ~ dep_delay", flights)
    shifted = flights.assign(dep_delay=flights.dep_delay.where(flights.index > 2) + 5)
    with pytest.raises(lk.InputError, match="dep_delay"):
        page(model, shifted)
    assert cautions(page(model, shifted, missing="drop")) == [
        "Some predicted chances are off",
        "Some rows were left out of the scores",
    ]
    assert "worse than no model" in cautions(page(model, flights.assign(late=1 - flights.late)))[0]
    assert "Not every outcome occurs" in plain(page(model, flights[flights.late == 0][:5]))


def test_many_classes(page, flights):
    model = lk.fit("weekday ~ hour", flights)
    text = plain(page(model))
    assert "7 possible outcomes" in text
    assert "Each plot shows the 4 classes that change most" in text
    assert f"[Sat] hour, per 1 {words.odds_ratio(model.coef[1, 1])}" in text


def test_counts_of_successes_and_no_terms(page):
    data = {"k": [3, 5, 9], "n": [10, 10, 10]}
    text = plain(page(loaded(lk.fit("k ~ 1", data, trials="n")), data))
    assert "57% of trials are a success in k" in text
    assert "The model uses no variable" in text


def test_a_wide_sparse_model(page):
    random = np.random.default_rng(0)
    X = sparse.random(500, 3000, density=0.01, random_state=0, format="lil")
    X[:, 2500] = (year := random.integers(2000, 2020, 500))[:, None]
    y = year - 2010 > random.logistic(size=500)
    text = plain(page(lk.fit(X.tocsr(), y, alpha=0.1, standardize=False)))
    assert "Each increase of 1 in x2500" in text
    assert "The penalty removed 2,999 terms" in text


def test_a_failure_leaves_the_old_file(tmp_path, T):
    model, path = lk.fit("y ~ x", T), tmp_path / "report.html"
    path.write_text("old")
    for arguments, keywords, message in [
        ((model, path, T[["y"]]), {}, "no column 'x'"),
        ((loaded(model), path), {"folds": 3}, "training rows"),
        ((model, path), {"title": 3}, "title"),
        ((model, path), {"fold": 3}, "Did you mean 'folds'"),
        (("model.json", path), {}, "fitted model"),
        ((model, T), {}, "path"),
        ((model, tmp_path / "absent" / "report.html"), {}, "Cannot write"),
    ]:
        with pytest.raises(lk.LogitkitError, match=message):
            write_report(*arguments, **keywords)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


def test_only_certainty_is_shown_as_certain():
    shares = [0, 1e-9, 0.000123, 0.0999, 0.5, 0.9949, 0.99999, 1]
    shown = ["0%", "<0.001%", "0.012%", "10%", "50%", "99.5%", ">99.9%", "100%"]
    assert list(map(words.percent, shares)) == shown
    assert [words.auc(0.9999), words.odds_ratio(0.0002)] == ["0.999", "1.0002"]


def test_the_command(tmp_path, T):
    T.to_csv(tmp_path / "T.csv", index=False)
    lk.fit("y ~ x", T).save(tmp_path / "T.json")

    def run(*options):
        command = [sys.executable, "-m", "logitkit", "report", "T.json", "T.csv", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    done = run("-o", "T.html", "--title", "A & B", "--folds", "4", "--cost-fn", "5")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    text = plain((tmp_path / "T.html").read_text(encoding="utf-8"))
    assert all(part in text for part in ("A & B", "cross-validated", "a miss 5"))
    assert "would replace the input" in run("-o", "T.csv").stderr
