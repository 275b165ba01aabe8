"""Seeded checks of what must hold on any data."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import assert_at_optimum, random_frame, random_problem, with_ones

import logitkit as lk

pytestmark = pytest.mark.parametrize("seed", range(8))


def test_agreement_with_statsmodels(seed):
    X, y = random_problem(seed)
    offset = np.random.default_rng(seed).standard_normal(len(y))
    model = lk.fit(X, y, offset=offset)
    other = sm.GLM(y, with_ones(X), sm.families.Binomial(), offset=offset).fit(tol=1e-12)
    assert_allclose(model.coef, other.params, atol=1e-6)
    assert_allclose(model.cov, other.cov_params(), atol=1e-7)
    assert_allclose(model.conf_int(0.9), other.conf_int(0.1), atol=1e-6)
    assert_allclose(model.table().p_value, other.pvalues, atol=1e-5)
    assert_allclose([model.aic, model.null_deviance], [other.aic, other.null_deviance])


def test_sampling_weights_give_the_sandwich(seed):
    X, y = random_problem(seed)
    weights = np.random.default_rng(seed).uniform(0.1, 5, len(y))
    model = lk.fit(X, y, sampling_weights=weights)
    A, h = with_ones(X), model.predict_proba(X)
    scores = A * (weights * (h - y))[:, None]
    bread = np.linalg.inv(A.T @ (A * (weights * h * (1 - h))[:, None]))
    assert_allclose(scores.sum(axis=0), 0, atol=1e-4)
    assert_allclose(model.cov, bread @ scores.T @ scores @ bread * 300 / 299, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_weights_equal_repeats(seed, alpha):
    frame = random_frame(seed)
    frame["w"] = np.random.default_rng(seed).integers(0, 4, len(frame))
    formula = "y ~ scale(k) + poly(x, 2) + bs(u, df=5) + cr(x * u, df=3, constraints='center') + g"
    weighted = lk.fit(formula, frame, weights="w", alpha=alpha, l1_ratio=0)
    repeated = lk.fit(formula, frame.loc[frame.index.repeat(frame.w)], alpha=alpha, l1_ratio=0)
    for name in ["coef", "loglik", "null_deviance", "bic", "df_residual"] + ["se"] * (not alpha):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_rescaling_and_shifting_change_no_prediction(seed, alpha):
    X, y = random_problem(seed)
    rng = np.random.default_rng(seed)
    moved = (X + 10 ** rng.uniform(0, 6, 4)) * 10 ** rng.uniform(-9, 9, 4) * rng.choice([-1, 1], 4)
    plain, other = (lk.fit(A, y, alpha=alpha, l1_ratio=0).predict_proba(A) for A in (X, moved))
    assert_allclose(other, plain, atol=1e-6)


@pytest.mark.parametrize("n", [300, 60_000])
def test_the_order_of_rows_changes_no_prediction(seed, n):
    X, y = random_problem(seed, n, 6)
    expected = lk.fit(X, y).predict_proba(X)
    for order in (np.random.default_rng(seed).permutation(n), np.argsort(y), np.argsort(X[:, 0])):
        assert_allclose(lk.fit(X[order], y[order]).predict_proba(X), expected, atol=1e-5)


def test_awkward_columns_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X, y = random_problem(seed, 500, 6)
    X[:, 1] = X[:, 0] + 10 ** rng.uniform(-6, -2) * X[:, 1]
    X[:, 2] = np.exp(3 * X[:, 2])
    X[:, 3] = rng.standard_cauchy(500)
    X[rng.integers(500), 4] = rng.choice([-1, 1]) * 10 ** rng.uniform(4, 30)
    weights = rng.integers(0, 5, 500)
    assert_at_optimum(lk.fit(X, y, weights=weights), X, y, weights)


@pytest.mark.parametrize(("standardize", "intercept"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize("shape", [(300, 4), (30, 80)])
def test_ridge_is_stationary(seed, shape, standardize, intercept):
    X, y = random_problem(seed, *shape)
    X = (X + 3) * np.linspace(0.1, 20, shape[1])
    model = lk.fit(X, y, alpha=0.1, l1_ratio=0, standardize=standardize, intercept=intercept)
    residual = model.predict_proba(X) - y
    pull = 0.1 * model.coef[int(intercept) :] * (X.var(axis=0) if standardize else 1)
    assert_allclose(X.T @ residual / len(y), -pull, atol=1e-5)
    assert not intercept or abs(residual.mean()) < 1e-6
