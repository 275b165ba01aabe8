"""The sampled, threaded, compiled path: exact whatever the sample misses."""

import multiprocessing
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_at_optimum, random_problem
from scipy.special import expit
from threadpoolctl import threadpool_info

import logitkit as lk

N = 150_001


@pytest.fixture
def tall():
    return random_problem(0, N, 16)


@pytest.mark.parametrize(
    "layout",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        lambda X: X.astype("float32") + 10_000,
        lambda X: np.asfortranarray(X, "float32"),
        lambda X: (10 * X).astype("int8"),
        lambda X: X[:, 1:],
        lambda X: X[:, ::-1],
        lambda X: X.astype(">f8"),
        lambda X: (X + 1e5) * np.geomspace(1e-30, 1e30, 16),
    ],
)
def test_every_layout(tall, layout):
    X, y = layout(tall[0]), tall[1]
    model = lk.fit(X, y)
    assert_at_optimum(model, X, y)
    assert_allclose(
        model.predict_proba(X), expit(X.astype(float) @ model.coef[1:] + model.coef[0]), atol=1e-9
    )


def test_weights_and_offset(tall):
    X, y = tall
    rng = np.random.default_rng(0)
    weights, offset = rng.integers(0, 4, N), rng.standard_normal(N)
    weights[77] = 10**6
    assert_at_optimum(lk.fit(X, y, weights=weights, offset=offset), X, y, weights, offset)


def test_a_column_that_is_non_zero_in_a_handful_of_rows(tall):
    X, y = tall
    rows = [11, 5003, 70_001, 70_002, 149_000]
    X[:, 3] = 0
    X[rows, 3], y[rows] = 1, [1, 1, 1, 0, 1]
    assert_at_optimum(lk.fit(X, y), X, y)


def test_columns_that_differ_in_a_handful_of_rows(tall):
    X, y = tall
    X[:, 3] = X[:, 2]
    X[[11, 5003, 70_001], 3] += 1
    y[[11, 5003, 70_001]] = 0, 1, 1
    model = lk.fit(X, y)
    assert model.dropped == []
    assert_at_optimum(model, X, y)


@pytest.mark.parametrize("outcome", [0, 1])
@pytest.mark.parametrize("huge", [1e4, 1e12])
@pytest.mark.parametrize("n", [400, N])
def test_one_huge_value(tall, n, huge, outcome):
    X, y = tall[0][:n], tall[1][:n]
    rest = lk.fit(X[1:], y[1:])
    X[0, 0], y[0] = huge, outcome
    model = lk.fit(X, y)
    assert_at_optimum(model, X, y)
    if (rest.coef[1] > 0) == outcome:  # the row is predicted perfectly, and so has no say
        assert_allclose(model.coef, rest.coef, atol=1e-5)


def test_a_handful_of_events(tall):
    X, y = tall[0], np.zeros(N, int)
    y[np.flatnonzero(tall[1])[:25]] = 1
    assert_at_optimum(lk.fit(X, y), X, y)


def test_an_aliased_column(tall):
    X, y = tall
    X[:, 5] = X[:, 0] - 2 * X[:, 4]
    model = lk.fit(X, y)
    assert model.dropped == ["x5"]
    assert_at_optimum(model, X, y)


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-6])
def test_many_correlated_columns(noise):
    X, y = random_problem(1, 12_000, 200)
    X = X[:, :1] + noise * X
    assert_at_optimum(lk.fit(X, y), X, y)


def test_a_gap_that_the_sample_misses_is_named(tall):
    X, y = tall
    X[99_999, 6] = np.nan
    with pytest.raises(lk.InputError, match=r"'x6' \(1 row, first at row 100,000\)"):
        lk.fit(X, y)


def test_the_number_of_threads_changes_no_digit(tall, monkeypatch):
    fits = []
    for threads in "1", "2", "5":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        model = lk.fit(*tall)
        fits.append((model.coef.tolist(), model.se.tolist()))
    assert fits[0] == fits[1] == fits[2]


def test_fits_from_several_threads_leave_blas_as_it_was(tall):
    expected = lk.fit(*tall).coef
    before = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: lk.fit(*tall), range(8)):
            assert np.array_equal(model.coef, expected)
    assert [pool["num_threads"] for pool in threadpool_info()] == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit(tall):
    expected = lk.fit(*tall).coef
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(lk.fit, tall).get(60).coef, expected)


def test_x_is_not_copied():
    X, y = random_problem(0, 400_000, 50)
    lk.fit(X, y)
    tracemalloc.start()
    lk.fit(X, y).conf_int()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_errors_are_never_computed_from_changed_rows(tall):
    X, y = tall
    asked, unasked, small = lk.fit(X, y), lk.fit(X, y), lk.fit(X[:50_000], y[:50_000])
    se, original = asked.se, X.copy()
    X[1234, 5] += 1
    X[:50_000, 0] *= 1.001
    assert np.array_equal(asked.se, se)
    assert_at_optimum(small, original[:50_000], y[:50_000])
    with pytest.raises(lk.InferenceError, match="X was changed"):
        unasked.conf_int()


def test_a_pickle_holds_the_errors_and_no_rows(tall):
    pickled = pickle.dumps(lk.fit(*tall))
    assert len(pickled) < 10_000
    assert_at_optimum(pickle.loads(pickled), *tall)
