"""Firth's estimate, with its penalised profile intervals and tests."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import random_classes, random_problem, with_ones
from textbook import CHI_SQUARED_95, Likelihood

import logitkit as lk


def test_a_table_gets_half_a_count_in_each_cell(Q):
    expected = [np.log(10.5 / 30.5), np.log(61)]
    for model in (
        lk.fit("y ~ x", Q, firth=True),
        lk.fit([0, 1], [10, 10], trials=[40, 10], firth=True),
        lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 0, 10], firth=True),
        lk.fit(scipy.sparse.csr_array(Q[["x"]]), Q.y, firth=True),
    ):
        assert_allclose(model.coef, expected, atol=1e-6)
        assert_allclose(model.conf_int(), lk.fit("y ~ x", Q, firth=True).conf_int(), atol=1e-5)
        assert (model.firth, model.infinite, model.converged) == (True, [], True)


def test_so_does_a_table_of_three_classes():
    counts = np.array([[5, 3, 2], [0, 4, 0]])
    model = lk.fit(np.repeat([0, 1], 3), [0, 1, 2] * 2, weights=counts.ravel(), firth=True)
    odds = np.log(counts[:, 1:] + 0.5) - np.log(counts[:, :1] + 0.5)
    assert_allclose(model.coef, np.column_stack([odds[0], odds[1] - odds[0]]), atol=1e-6)


@pytest.mark.parametrize(("origin", "spacing"), [(2020, 1), (1.7e9, 86400), (0, 1e-9)])
def test_units_origin_and_a_repeated_column_change_nothing(Q, origin, spacing):
    plain, x = lk.fit("y ~ x", Q, firth=True), origin + spacing * Q.x
    model = lk.fit("y ~ x + z", Q.assign(x=x, z=2 * x), firth=True)
    assert model.dropped == ["z"]
    assert_allclose(model.coef[1] * spacing, np.log(61), rtol=1e-6)
    assert_allclose(model.conf_int()[1] * spacing, plain.conf_int()[1], rtol=1e-5)


def test_estimates_and_tests_agree_with_logistf(flights):
    """logistf 1.26.1, on the first 60 flights."""
    formula, rows = "late ~ dep_delay + origin + hour", flights[:60]
    model = lk.fit(formula, rows, firth=True)
    coef = [-1.15510721213, 0.22878612741, 2.08176936181, 2.35267173857, -0.16909286636]
    p_values = [0.3605745595, 2.945584332e-09, 0.068741325613, 0.055318079278, 0.072071645702]
    assert_allclose(model.coef, coef, rtol=1e-6)
    assert_allclose(model.table().p_value, p_values, rtol=1e-5)
    assert_allclose(model.drop1().statistic, [35.2195057417, 4.4739114742, 3.2351967563], rtol=1e-7)
    test = lk.compare(lk.fit("late ~ dep_delay + hour", rows, firth=True), model)
    assert (test.statistic, test.df) == (pytest.approx(4.4739114742), 2)


@pytest.mark.parametrize("k", [2, 3])
def test_the_optimum_and_its_profile(k):
    X, y = random_classes(1, 40, 2, k)
    offset = X[:, 0] ** 2 if k == 2 else None
    model, truth = (
        lk.fit(X, y, offset=offset, firth=True),
        Likelihood(with_ones(X), y, None, offset),
    )
    best, least = truth.firth()
    assert_allclose(model.coef.ravel(), best, atol=1e-5)
    assert_allclose(model.cov, np.linalg.inv(truth.hessian(best)), rtol=1e-4)
    assert_allclose(model.loglik, -truth.loss(best), rtol=1e-6)
    for limit in model.conf_int().reshape(-1, 2)[-1]:
        deviance = 2 * (truth.firth({truth.size - 1: limit}, best)[1] - least)
        assert deviance == pytest.approx(CHI_SQUARED_95, abs=1e-4)


def test_an_extreme_value_does_not_trap_the_fit_near_the_null_model():
    rng = np.random.default_rng(0)
    x = np.append(999, rng.normal(size=2000))
    y = x + rng.logistic(size=len(x)) > 0
    model, truth = lk.fit(x, y, firth=True), Likelihood(with_ones(x), y)
    assert_allclose(model.coef, truth.firth(start=[0, 1])[0], atol=1e-5)
    assert model.table().p_value[1] < 1e-50


def test_a_large_fit_solves_firths_equations():
    X, y = random_problem(2, 110_000, 20)
    X[:, 0] = y * (np.arange(len(y)) % 5000 == 0)
    model, A = lk.fit(X, y, firth=True), with_ones(X)
    h = model.predict_proba(X)
    hat = (np.linalg.qr(A * np.sqrt(h * (1 - h))[:, None])[0] ** 2).sum(axis=1)
    score = A.T @ (y - h + hat * (0.5 - h))
    assert score @ model.cov @ score < 1e-8


def test_profiles_are_the_default_and_wald_is_on_request(Q):
    model = lk.fit("y ~ x", Q, firth=True)
    assert "penalised profile likelihood" in str(model)
    assert_allclose(np.exp(model.conf_int()), model.table()[["lower", "upper"]])
    assert_allclose(model.conf_int(method="wald").mean(axis=1), model.coef)
    assert_allclose(model.table(method="wald").z, model.coef / model.se)
    assert np.ptp(model.conf_int(0.8)[1]) < np.ptp(model.conf_int()[1])


def test_robust_errors_need_data_that_are_not_separated(T, Q):
    assert_allclose(lk.fit("y ~ x", T, firth=True).with_cov("HC0").se[1], 0.51, atol=0.01)
    with pytest.raises(lk.InferenceError, match="separated data"):
        lk.fit("y ~ x", Q, firth=True).with_cov("HC0")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpha": 0.1}, "its own penalty"),
        ({"bounds": {"x": (0, 1)}}, "its own penalty"),
        ({"solver": "gd"}, "gradient descent"),
        ({"sampling_weights": np.ones(50)}, "sampling weights"),
        ({"firth": "yes"}, "True or False"),
    ],
)
def test_what_does_not_go_with_it(Q, options, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ x", Q, **{"firth": True} | options)


def test_a_gap_is_named():
    with pytest.raises(lk.InputError, match="Missing values in 'x'"):
        lk.fit(pd.DataFrame({"x": [0, 1, np.nan, 1]}), [0, 1, 0, 1], firth=True)
