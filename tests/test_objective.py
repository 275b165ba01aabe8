"""lk.objective, and the compiled kernels behind it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import random_problem, with_ones
from scipy.optimize import minimize
from scipy.special import expit

import logitkit as lk
from logitkit.family.kernels import binomial_loss
from logitkit.matrix.dense_sweep import gather, sweep


@pytest.mark.parametrize("seed", range(8))
def test_derivatives_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    X, y = random_problem(seed)
    J = lk.objective(X, y, weights=rng.integers(0, 3, 300), offset=rng.standard_normal(300))
    theta, steps = rng.standard_normal(5), 1e-5 * np.eye(5)
    slopes = [(J.loss(theta + step) - J.loss(theta - step)) / 2e-5 for step in steps]
    bends = [(J.gradient(theta + step) - J.gradient(theta - step)) / 2e-5 for step in steps]
    assert_allclose(J.gradient(theta), slopes, atol=1e-6)
    assert_allclose(J.hessian(theta), bends, atol=1e-6)


def test_it_is_the_textbook_sum():
    X, y = random_problem(0)
    theta = np.array([0.3, -1, 0.5, 0, 2])
    h = expit(with_ones(X) @ theta)
    J = lk.objective(X, y)
    assert_allclose(J.loss(theta), -np.sum(y * np.log(h) + (1 - y) * np.log(1 - h)))
    assert_allclose(J.gradient(theta), (h - y) @ with_ones(X))


@pytest.mark.parametrize("y", [[0, 1], ["no", "yes"]])
def test_weights_multiply_the_rows_losses(y):
    assert_allclose(lk.objective([0, 1], y, weights=[0.5, 7]).loss([0, 0]), 7.5 * np.log(2))


def test_it_is_accurate_far_out():
    J = lk.objective([[1.0]], [1])
    assert_allclose(J.loss([0, 100]), np.exp(-100), rtol=1e-14)
    assert_allclose(J.gradient([0, 100]), [-np.exp(-100)] * 2, rtol=1e-14)
    assert_allclose(J.hessian([0, 100])[0, 0], np.exp(-100), rtol=1e-14)
    assert J.loss([0, -1e300]) == 1e300
    assert J.loss([1e308, 1e308]) == 0
    assert np.isfinite(J.loss([-1e308, -1e308]))
    assert J.gradient([-1e308, -1e308]).tolist() == [-1, -1]


def test_rows_that_overflow_do_not_spoil_the_others():
    J = lk.objective([[10.0], [0.0], [0.0]], [1, 0, 1])
    assert_allclose(J.loss([1, 1e308]), np.log1p(np.e) + np.log1p(1 / np.e))
    assert_allclose(J.gradient([1, 1e308]), [2 * expit(1) - 1, 0])


def test_scipy_finds_the_same_fit():
    X, y = random_problem(1)
    J = lk.objective(X, y)
    found = minimize(J.loss, np.zeros(5), jac=J.gradient, hess=J.hessian, method="trust-exact")
    assert_allclose(found.x, lk.fit(X, y).coef, atol=1e-5)


def test_bad_arguments():
    with pytest.raises(lk.InputError, match="2 finite numbers"):
        lk.objective([[0], [1]], [0, 1]).loss([0])
    with pytest.raises(lk.InputError, match="Missing values in 'x0'"):
        lk.objective([[0], [np.nan]], [0, 1])


def test_the_compiled_family_is_accurate_at_every_score():
    for z in np.concatenate([np.linspace(-700, 700, 401), np.linspace(-3, 3, 101), [1e300]]):
        sums = sweep(
            np.zeros((1, 1)),
            np.zeros(1),
            np.zeros(1),
            z,
            binomial_loss,
            np.ones(1),
            None,
            None,
        )
        assert_allclose(np.hstack(sums)[:2], [np.logaddexp(0, -z), -expit(-z)], rtol=2e-13)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "p"), [(1, 1), (3, 2), (33, 5), (2051, 9), (300, 301)])
def test_kernels_agree_with_numpy_on_slices_of_any_shape(n, p, order, dtype):
    rng = np.random.default_rng(n)
    whole = np.full((n + 2, p + 2), np.nan, dtype, order)  # a read outside the slice shows
    X = whole[1:-1, 1:-1]
    X[:] = 1e6 + rng.standard_normal((n, p))
    centre, slopes = np.full(p, 1e6), rng.standard_normal(p)
    y, weights, offset = rng.random((3, n))
    z = (X - centre) @ slopes + 0.5 + offset
    residual = weights * (expit(z) - y)
    expected = [weights @ (np.logaddexp(0, z) - y * z), residual.sum(), *(residual @ (X - centre))]
    sums = sweep(X, centre, slopes, 0.5, binomial_loss, y, weights, offset)
    assert_allclose(np.hstack(sums), expected, rtol=1e-12, atol=1e-12)

    picks, out = rng.integers(n, size=70), np.ones((70, p + 1), np.float32)
    gather(X, picks, centre, out)
    assert_allclose(out, with_ones(X[picks] - centre), rtol=1e-6)
