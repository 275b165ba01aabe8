"""Separated data gives its true limit or an error, and steep data is never called separated."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import assert_at_optimum, random_problem
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from textbook import Likelihood, assert_limit_is_right, awkward_problem

import logitkit as lk


def test_quasi_separation(Q):
    model = lk.fit("y ~ x", Q)
    assert_allclose(model.coef, [-np.log(3), np.inf], atol=1e-6)
    assert_allclose(model.se, [np.sqrt(1 / 10 + 1 / 30), np.nan], rtol=1e-6)
    assert (model.infinite, model.converged, model.df_residual) == (["x"], True, 48)
    assert_allclose(model.loglik, 10 * np.log(0.25) + 30 * np.log(0.75))
    new = {"x": [0, 1, 1e-12, -3]}
    assert_allclose(model.predict_proba(new), [0.25, 1, 1, 0], rtol=1e-6)
    assert_allclose(model.decision_function(new), [-np.log(3), np.inf, np.inf, -np.inf], rtol=1e-6)
    assert model.predict_interval(new)[1].tolist() == [0, 1]
    assert "SEPARATION: the outcome of 10 rows" in str(model)
    assert "+inf" in str(model)
    assert f"{model.drop1().p_value[0]:.1e}" == "2.3e-06"
    assert f"{lk.compare(lk.fit('y ~ 1', Q), model).p_value:.1e}" == "2.3e-06"


def test_the_reference_level_is_the_perfect_one(Q):
    model = lk.fit("y ~ g", Q.assign(g=np.array(["b", "a"])[Q.x]))
    assert model.coef.tolist() == [np.inf, -np.inf]
    assert model.infinite == ["Intercept", "g[T.b]"]
    assert_allclose(model.predict_proba({"g": ["a", "b"]}), [1, 0.25], rtol=1e-6)
    bounds = expit(-np.log(3) + 1.959964 * np.sqrt(1 / 10 + 1 / 30) * np.array([-1, 1]))
    assert_allclose(model.predict_interval({"g": ["a", "b"]}), [[0, 1], bounds], rtol=1e-6)
    assert model.wald_test("Intercept + g[T.b] = 0").statistic == pytest.approx(
        7.5 * np.log(3) ** 2
    )


@pytest.mark.parametrize(("origin", "spacing"), [(2020, 1), (1.7e9, 1), (0, 1e-9), (-0.3, 0.1)])
def test_units_and_origin_change_no_limit(Q, origin, spacing):
    for x in (Q.x, 1 - Q.x):
        X = origin + spacing * x.to_numpy()
        assert_allclose(lk.fit(X, Q.y).predict_proba(X), np.where(Q.x, 1, 0.25), rtol=1e-6)


def test_either_sign_would_do(Q):
    """The rows at x = 1 have z on both sides of 0, and no other row has a say in its slope."""
    model = lk.fit("y ~ x + z", Q.assign(z=Q.x * (Q.index % 3 - 1)))
    assert_allclose(model.coef, [-np.log(3), np.inf, np.nan], atol=1e-6)
    assert (model.infinite, model.dropped) == (["x", "z"], [])
    assert "undetermined" in str(model)
    assert model.predict_proba({"x": [1, 1], "z": [-1, 1]}).tolist() == [1, 1]
    assert model.conf_int(method="profile")[2].tolist() == [-np.inf, np.inf]


def test_grouped_and_weighted_rows():
    for model in (
        lk.fit([0, 1], [10, 10], trials=[40, 10]),
        lk.fit([0, 0, 1, 1], [1, 0, 1, 0], weights=[10, 30, 10, 0]),
        lk.fit([0, 0, 1], [1, 0, 1], sampling_weights=[0.1, 0.3, 7]),
    ):
        assert_allclose(model.coef, [-np.log(3), np.inf], atol=1e-6)
    assert "outcome of 10 rows" in str(lk.fit([0, 0, 1], [1, 0, 1], weights=[10, 30, 10]))


def test_a_class_that_is_set_apart():
    iris = load_iris()
    frame = pd.DataFrame(iris.data, columns=[*"abcd"]).assign(y=iris.target_names[iris.target])
    model = lk.fit("C(y, levels=['virginica', 'versicolor', 'setosa']) ~ a + b + c + d", frame)
    others = smf.logit("I(1 * (y == 'versicolor')) ~ a + b + c + d", frame[50:]).fit(disp=0)
    assert_allclose(model.coef[0], others.params, rtol=1e-5)
    assert_allclose(model.se[0], others.bse, rtol=1e-5)
    assert not np.isfinite(model.coef[1]).any()
    assert "the rows of 'setosa' are told perfectly" in str(model)
    assert model.predict_proba(frame)[:, 2].tolist() == [1] * 50 + [0] * 100
    assert "The reference class is set apart" in " ".join(str(lk.fit("y ~ c", frame)).split())
    with pytest.raises(lk.SeparationError, match="every row"):
        lk.fit(np.arange(9), np.arange(9) // 3)


@pytest.mark.parametrize("seed", range(60))
def test_limits_agree_with_linear_programming(seed):
    X, y, weights = awkward_problem(seed)
    truth, X = Likelihood(X, y, weights), scipy.sparse.csr_array(X[:, 1:]) if seed % 3 else X[:, 1:]
    if truth.recession()[0].sum() == len(y) * y.max():
        with pytest.raises(lk.SeparationError):
            lk.fit(X, pd.Series(y, dtype="category"), weights=weights)
    else:
        assert_limit_is_right(lk.fit(X, pd.Series(y, dtype="category"), weights=weights), truth, X)


def test_separated_rows_with_invalid_ones_beside_them(Q):
    with pytest.warns(lk.LogitkitWarning, match="1 row of 2"):
        found = lk.fit("y ~ x", Q).predict_proba({"x": [np.nan, 1]}, invalid="nan")
    assert_allclose(found, [np.nan, 1])


def test_descent_points_to_the_limit(Q):
    with pytest.raises(lk.SeparationError, match="leave the solver out"):
        lk.fit("y ~ x", Q, solver="gd")


@pytest.mark.parametrize("n", [200, 120_000])
def test_complete_separation_names_the_leak(n):
    X, y = random_problem(1, n, 20)
    X[:, 7] = 1e6 + y
    with pytest.raises(lk.SeparationError, match="every row") as caught:
        lk.fit(X, y)
    assert caught.value.terms == ["x7"]


@pytest.mark.parametrize("n", [200, 120_000])
def test_separation_by_a_combination(n):
    X, y = random_problem(2, n, 20)
    X[:, 1] = X[:, 0]
    X[moved := np.flatnonzero(y)[[3, 40, 41]], 1] += 1
    model, rest = lk.fit(X, y), lk.fit(np.delete(X[:, 1:], moved, 0), np.delete(y, moved))
    assert (model.infinite, model.coef[1:3].tolist()) == (["x0", "x1"], [-np.inf, np.inf])
    assert (np.abs(model.coef[3:] - rest.coef[2:]) < 2e-4 * rest.se[2:]).all()
    assert_allclose(model.se[3:], rest.se[2:], rtol=1e-5)
    expected = rest.predict_proba(X[:, 1:])
    expected[moved] = 1
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_more_columns_than_rows():
    with pytest.raises(lk.SeparationError, match="every row"):
        lk.fit(*random_problem(3, 20, 60))


def test_one_overlapping_pair_keeps_the_fit_finite():
    X = np.arange(1000.0)[:, None]
    y = (X[:, 0] >= 500).astype(int)
    y[[499, 500]] = 1, 0
    assert_at_optimum(lk.fit(X, y), X, y)


def test_a_rare_level_far_out_on_both_sides_is_finite():
    X, y = random_problem(4, 300, 1)
    y = (X[:, 0] + 0.3 * np.random.default_rng(0).logistic(size=300) > 0).astype(int)
    X = np.vstack([np.column_stack([X, np.zeros(300)]), [[-20, 1], [60, 1]]])
    y = np.append(y, [0, 1])
    model = lk.fit(X, y)
    assert_at_optimum(model, X, y)
    # The level's coefficient balances its two rows.
    assert model.decision_function(X[-2:]).sum() == pytest.approx(0, abs=0.1)


def test_a_penalty_gives_a_finite_fit(Q):
    model = lk.fit("y ~ x", Q, alpha=1e-9, l1_ratio=0)
    assert model.converged
    assert 10 < model.coef[1] < 30


@pytest.mark.parametrize(("p", "k"), [(3000, 2), (30_000, 2), (3000, 3)])
def test_more_columns_than_rows_are_found_separated_without_a_factor(p, k):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((400, p), density=60 / p, format="csr", random_state=rng)
    y = rng.integers(k, size=400)
    with pytest.warns(ConvergenceWarning, match="separated"):
        assert lk.LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1
    with pytest.raises(lk.InputError, match=r"every row|the limit is 10,000"):
        lk.fit(X, y)
