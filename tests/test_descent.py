"""lk.GradientDescent."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE, assert_at_optimum, random_problem, with_ones
from scipy.special import expit

import logitkit as lk


@pytest.mark.parametrize("start", [None, [1, -1, 0, 0.5, 0]])
def test_a_given_rate_is_exactly_the_textbook_update(start):
    X, y = random_problem(0)
    X += 2
    model = lk.fit(X, y, solver=lk.GradientDescent(1e-3, steps=25, start=start))
    A, theta = with_ones(X), np.zeros(5) if start is None else np.array(start)
    assert model.history.coef.shape == (26, 5)
    for t in range(26):
        assert_allclose(model.history.coef[t], theta, atol=1e-13)
        assert_allclose(model.history.loss[t], np.sum(np.logaddexp(0, A @ theta) - y * (A @ theta)))
        theta = theta - 1e-3 * (expit(A @ theta) - y) @ A
    assert np.array_equal(model.coef, model.history.coef[-1])


def test_all_steps_are_taken_even_past_the_optimum(T):
    model = lk.fit("y ~ x", T, solver=lk.GradientDescent(0.03, steps=700))
    assert len(model.history.loss) == 701
    assert model.converged
    assert_allclose(model.se, T_SE, rtol=1e-6)


def test_a_start_at_the_optimum_is_no_divergence(T):
    assert lk.fit("y ~ x", T, solver=lk.GradientDescent(0.01, 50, start=T_COEF)).converged


@pytest.mark.parametrize("seed", range(4))
def test_its_own_rate_converges_on_raw_units(seed):
    X, y = random_problem(seed)
    X = (X + np.array([2020, 0, 5, 0])) * [1, 1e6, 1e-4, 1]
    model = lk.fit(X, y, solver=lk.GradientDescent())
    assert_at_optimum(model, X, y)
    history, J = model.history, lk.objective(X, y)
    assert len(history.loss) < 1001
    assert (np.diff(history.loss) < 1e-10).all()
    assert not history.coef[0].any()
    assert_allclose([J.loss(theta) for theta in history.coef], history.loss)


def test_its_own_rate_copes_with_rare_events():
    X, y = random_problem(0, 20_000, 2)
    y[np.flatnonzero(y)[40:]] = 0
    assert_at_optimum(lk.fit(X, y, solver="gd"), X, y)


def test_a_rate_that_is_too_large_names_a_safe_one(flights):
    with pytest.raises(lk.ConvergenceError, match="too large") as caught:
        lk.fit("late ~ distance", flights, solver=lk.GradientDescent(0.1, steps=50))
    error = pickle.loads(pickle.dumps(caught.value))
    assert len(error.history.loss) == 51
    assert error.history.loss[-1] > error.history.loss[0]
    assert f"{error.safe_rate:g} is safe" in str(error)
    safe = lk.fit("late ~ distance", flights, solver=lk.GradientDescent(error.safe_rate, steps=50))
    assert (np.diff(safe.history.loss) < 0).all()


def test_overflow_is_divergence_too(T):
    with pytest.raises(lk.ConvergenceError, match="too large"):
        lk.fit("y ~ x", T, solver=lk.GradientDescent(1e308))


@pytest.mark.parametrize("rate", [None, 0.01])
def test_running_out_of_steps(T, rate):
    model = lk.fit("y ~ x", T, solver=lk.GradientDescent(rate, steps=2))
    assert not model.converged
    assert "NOT CONVERGED" in str(model).splitlines()[1]
    with pytest.raises(lk.InferenceError, match="did not reach"):
        model.conf_int()


def test_separated_data_never_converges(Q):
    model = lk.fit("y ~ x", Q, solver=lk.GradientDescent(0.05, steps=500, start=[-1, 40]))
    assert not model.converged
    assert model.infinite == ["x"]
    with pytest.raises(lk.SeparationError):
        lk.fit("y ~ x", Q, solver="gd")


@pytest.mark.parametrize("rate", [None, 0.02])
def test_a_repeated_column_does_not_get_half(T, rate):
    model = lk.fit("y ~ x + z", T.assign(z=T.x), solver=lk.GradientDescent(rate))
    assert_allclose(model.coef, [*T_COEF, np.nan], atol=1e-5)


@pytest.mark.parametrize("rate", [None, 0.02])
def test_ridge(T, rate):
    ridge = {"alpha": 0.1, "l1_ratio": 0}
    model = lk.fit("y ~ x", T, solver=lk.GradientDescent(rate), **ridge)
    h = model.predict_proba({"x": 1})[0]
    assert_allclose((40 * h - 30) / 80, -0.1 * 0.25 * model.coef[1], atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{"learning_rate": 0}, {"learning_rate": "a"}, {"steps": -1}, {"start": [1]}, {"lr": 1}],
)
def test_bad_settings(T, settings):
    with pytest.raises(lk.InputError, match=r"must|no keyword 'lr'"):
        lk.fit("y ~ x", T, solver=lk.GradientDescent(**settings))
