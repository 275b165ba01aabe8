"""Marginal effects, effect curves, influence, variance inflation and pseudo-R²."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import random_classes, random_frame, with_ones
from scipy.special import expit, softmax

import logitkit as lk
from logitkit.design.formulas.expressions import FUNCTIONS

STEPS = {"sign", "floor", "ceil", "trunc", "round", "logical_not", "logical_and", "logical_or"}
ARGUMENTS = {1: "u / 10", 2: "u / 10, x", 3: "u / 10, x, k"}
SMOOTH = [
    *(f"np.{name}({ARGUMENTS[count]})" for name, (_, count) in FUNCTIONS.items()
      if name not in {*STEPS, "where", "power"}),
    "np.power(u, x)", "np.power(k, u / 3)", "np.where(u > 5, np.log(u - 5), -u)", "I(x / u - +u)",
    "I(u * (g == 'a'))", "scale(np.log(u)):g", "poly(u, 3) * x", "poly(u, 2, raw=True)",
    "bs(u, df=5):h", "cr(u, df=3, constraints='center')", "cc(u, df=3, constraints='center')",
    "u + I(u**2) + u:np.log(u)", "np.maximum(x, u - 5)", "np.clip(x, u - 6, u - 4)",
    "np.arctan2(x, u)", "np.mod(20, u)",
]  # fmt: skip


@pytest.mark.parametrize("terms", SMOOTH)
def test_a_slope_is_the_derivative_of_the_average_prediction(terms):
    frame = random_frame(0)
    model = lk.fit(f"y ~ {terms}", frame)
    above, below = (model.predict_proba(frame.assign(u=frame.u + d)) for d in (1e-7, -1e-7))
    effects = model.margins()
    assert effects.term.tolist().count("u") == 1
    expected = (above - below).mean() / 2e-7
    assert_allclose(effects.set_index("term").effect["u"], expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("door", ["array", "sparse", "formula"])
def test_effects_and_errors_agree_with_statsmodels(door, k):
    X, y = random_classes(1, 300, 3, k)
    given = {
        "array": (X, y),
        "sparse": (scipy.sparse.csr_array(X), y),
        "formula": ("y ~ .", pd.DataFrame(X, columns=[*"abc"]).assign(y=y)),
    }
    effects = lk.fit(*given[door]).margins()
    other = (sm.Logit if k == 2 else sm.MNLogit)(y, with_ones(X)).fit(disp=0).get_margeff()
    assert_allclose(effects.effect, other.margeff.T.ravel(), rtol=1e-4)
    assert_allclose(effects.se, other.margeff_se.T.ravel(), rtol=1e-4)
    assert ("class" in effects) == (k == 3)


def test_a_level_is_a_difference_whatever_its_coding():
    frame = random_frame(2)
    model = lk.fit("y ~ g * x", frame)
    h = [model.predict_proba(frame.assign(g=level)).mean() for level in "abc"]
    expected = model.margins()
    assert expected.term.tolist() == ["g[T.b]", "g[T.c]", "x"]
    assert_allclose(expected.effect[:2], np.array(h[1:]) - h[0])
    assert_allclose(model.effect_curve("g").probability, h)
    for terms in ("C(g, Sum) * x", "g + g:x - 1"):
        effects = lk.fit(f"y ~ {terms}", frame).margins()
        assert_allclose(effects.iloc[:, 1:3], expected.iloc[:, 1:3], rtol=1e-4)


def test_levels_of_a_table_with_three_classes():
    counts = np.array([[10, 20, 30], [15, 5, 5]])
    data = {"g": np.repeat(["a", "b"], 3), "y": [*"pqr"] * 2, "n": counts.ravel()}
    effects, sizes = lk.fit("y ~ g", data, weights="n").margins(), counts.sum(1, keepdims=True)
    shares = counts / sizes
    assert effects["class"].tolist() == [*"pqr"]
    assert_allclose(effects.effect, shares[1] - shares[0], rtol=1e-5)
    assert_allclose(effects.se, np.sqrt((shares * (1 - shares) / sizes).sum(axis=0)), rtol=1e-5)


def test_many_levels_stay_codes():
    frame = random_frame(3, 8000).assign(g=lambda d: (d.index % 220).astype(str))
    model = lk.fit("y ~ g + x", frame)
    h = [model.predict_proba(frame.assign(g=level)).mean() for level in ("0", "99")]
    assert_allclose(model.margins().set_index("term").effect["g[T.99]"], h[1] - h[0])


def test_a_step_is_an_effect_of_its_own(T):
    frame = T.assign(age=65 + 5 * T.x)
    for terms, name in [("I(age > 65)", "I(age > 65)"), ("C(age // 10)", "C(age // 10)[T.7]")]:
        effects = lk.fit(f"y ~ {terms}", frame).margins()
        assert effects.term.tolist() == [name]
        assert_allclose(effects.iloc[0, 1:3].tolist(), [0.5, np.sqrt(0.375 / 40)], rtol=1e-5)
    floored = lk.fit("y ~ np.floor(age / 10)", frame).margins()
    assert_allclose(floored.effect, 0.1875 * np.log(9), rtol=1e-5)


def test_variables_come_in_the_order_of_the_formula():
    assert lk.fit("y ~ u:k + x", random_frame(4)).margins().term.tolist() == ["u", "k", "x"]


def test_effects_that_rest_on_no_finite_coefficient(T, Q):
    by_level = lk.fit("y ~ C(x)", Q)
    assert_allclose(by_level.margins().iloc[0, 1:3].tolist(), [0.75, np.nan], rtol=1e-5)
    assert by_level.effect_curve("x").iloc[1, [1, 3, 4]].tolist() == [1, 0, 1]
    for model in (lk.fit("y ~ x", Q), lk.fit(Q.x, Q.y), lk.fit("y ~ x + z", T.assign(z=T.x))):
        assert np.isnan(model.margins().effect.iloc[-1])


@pytest.mark.parametrize("order", ["abc", "acb", "bca"])
def test_effects_that_an_empty_cell_leaves_open(order):
    cells = {"g": pd.Categorical([*"abbcc"], [*order]), "h": [*"uuvuv"], "s": [20, 10, 35, 30, 15]}
    model = lk.fit("s ~ g * h", cells, trials=40)
    curve = model.effect_curve("g").set_index("g").probability
    assert_allclose(
        curve[[*"abc"]], [np.nan, 0.6 * 0.25 + 0.4 * 0.875, 0.6 * 0.75 + 0.4 * 0.375], 1e-5
    )
    assert model.margins().effect.notna().tolist() == [order == "bca", False, False]
    assert model.predict_interval({"g": "a", "h": "v"}).tolist() == [[0, 1]]
    assert np.ptp(model.predict_interval(cells), axis=1).max() < 0.5


def test_a_slope_counts_rows_at_their_limit_as_flat():
    frame = random_frame(4).assign(y=lambda d: d.y.where(d.g != "c", 1))
    rest = frame[frame.g != "c"]
    whole, part = (lk.fit("y ~ x * g", rows).margins().iloc[0, 1:3] for rows in (frame, rest))
    assert_allclose(whole.tolist(), (part * len(rest) / len(frame)).tolist(), rtol=1e-4)


def test_no_variable_is_left_out():
    effects = lk.fit("y ~ x + I(x * (u > 3))", random_frame(4)).margins()
    assert (effects.term.tolist(), effects.effect.isna().tolist()) == (["x", "u"], [False, True])


def test_curves_keep_their_intervals_near_and_beside_a_limit(T):
    model = lk.fit("y ~ x", T)
    assert_allclose(model.effect_curve("x", [20]).lower, model.predict_interval({"x": 20})[:, 0])
    model = lk.fit("y ~ g", {"g": [*"aaabb"], "y": [*"pqrpq"]}, weights=[5, 6, 7, 8, 9])
    bounds = model.effect_curve("g", ["b"])[["lower", "upper"]]
    assert_allclose(bounds, model.predict_interval({"g": "b"})[0])


def test_other_rows_and_a_penalty():
    frame = random_frame(5)
    model = lk.fit("y ~ x", frame, offset="k", alpha=0.01)
    for rows, given in [(frame, {}), (frame[:9], {"data": frame[:9]})]:
        h, effects = model.predict_proba(rows), model.margins(**given)
        assert_allclose(effects.effect, (h * (1 - h)).mean() * model.coef[1])
        assert effects.se.isna().all()
        assert "penalised" in effects.attrs["note"]
    weighted = lk.fit("y ~ x + g", frame, sampling_weights="u")
    assert_allclose(
        weighted.margins(frame, weights="u").iloc[:, 1:], weighted.margins().iloc[:, 1:]
    )


@pytest.mark.parametrize("door", ["formula", "array"])
def test_a_curve_averages_over_the_other_variables(door):
    frame = random_frame(6)
    X = frame[["u", "x"]]
    model = lk.fit("y ~ u + x", frame) if door == "formula" else lk.fit(X, frame.y)
    curve = model.effect_curve("u", 5)
    assert list(curve) == ["u", "probability", "se", "lower", "upper"]
    assert_allclose(curve.u, np.linspace(frame.u.min(), frame.u.max(), 5))
    A = with_ones(X.assign(u=curve.u[1]))
    h = expit(A @ model.coef)
    gradient = (h * (1 - h)) @ A / len(A)
    assert_allclose(curve.iloc[1, 1:3], [h.mean(), np.sqrt(gradient @ model.cov @ gradient)])
    one_row = model.effect_curve("u", [3.0], data=X[:1])[["lower", "upper"]]
    assert_allclose(one_row, model.predict_interval(X[:1].assign(u=3.0)))


def test_a_curve_for_each_class():
    X, y = random_classes(7, 200, 1)
    model = lk.fit(X, y)
    expected = softmax(np.pad(with_ones([-1, 2]) @ model.coef.T, [(0, 0), (1, 0)]), axis=1)
    assert_allclose(model.effect_curve("x0", [-1, 2]).probability, expected.T.ravel())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["uu"], "no variable 'uu'"), (["g", ["z"]], "levels of 'g'"), (["u", 1], "from 2"),
     (["u", [np.nan]], "finite"), (["u", [-1]], "undefined")],
)  # fmt: skip
def test_curves_that_cannot_be_drawn(arguments, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ np.log(u) + g", random_frame(8)).effect_curve(*arguments)


def test_residuals_and_inflation_agree_with_r(flights):
    """R 4.5.3 and car 3.1-5, on the first 1,500 flights."""
    model = lk.fit("late ~ dep_delay + np.log(distance) + origin + poly(hour, 2)", flights[:1500])
    residuals = [[-0.39421802, -0.53750051, -0.53930502], [2.9144477, 2.1216317, 2.126124]]
    assert_allclose(model.influence()[["pearson", "deviance", "standardized"]][:2], residuals, 1e-5)
    for table in (model.vif(), model.with_cov("HC0").vif()):
        assert table.df.tolist() == [1, 1, 2, 2]
        assert_allclose(table.vif, [1.1314956, 1.079662, 1.1307639, 1.1272525], rtol=1e-5)
        assert_allclose(table.se_factor, [1.0637178, 1.0390679, 1.0312002, 1.0303987], rtol=1e-5)


def test_influence_keeps_the_labels_of_the_rows(Q):
    frame = Q.assign(x=Q.x.where(Q.index != 3)).set_axis([f"r{i}" for i in range(50)])
    rows = lk.fit("y ~ x", frame, missing="drop").influence()
    assert rows.index.equals(frame.dropna().index)
    assert_allclose(rows.hat, [1 / 39] * 39 + [0] * 10, rtol=1e-6)
    assert not rows.isna().any(axis=None)


def test_pseudo_r_squared_counts_trials(T):
    ratio = 0.5**80 / (0.25**20 * 0.75**60)
    cox_snell = 1 - ratio ** (2 / 80)
    expected = [np.log(ratio) / np.log(0.5**80), cox_snell, cox_snell / 0.75]
    for model in (lk.fit("y ~ x", T), lk.fit([0, 1], [10, 30], trials=40)):
        assert_allclose(list(model.pseudo_r2().values()), expected)
