"""Separated data is never a converged finite fit, and steep data is never called separated."""

import numpy as np
import pytest
import scipy.sparse
from oracles import assert_at_optimum, random_problem
from sklearn.exceptions import ConvergenceWarning

import logitkit as lk


def test_quasi_separation(Q):
    with pytest.raises(lk.SeparationError, match=r"10 rows .* 'x'"):
        lk.fit("y ~ x", Q)


def test_the_reference_level_is_the_perfect_one(Q):
    with pytest.raises(lk.SeparationError, match=r"10 rows .* 'g\[T.b\]'"):
        lk.fit("y ~ g", Q.assign(g=np.array(["b", "a"])[Q.x]))


def test_grouped_and_weighted_rows():
    with pytest.raises(lk.SeparationError):
        lk.fit([0, 1], [10, 10], trials=[40, 10])
    with pytest.raises(lk.SeparationError):
        lk.fit([0, 0, 1, 1], [1, 0, 1, 0], weights=[10, 30, 10, 0])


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
    X[np.flatnonzero(y)[[3, 40, 41]], 1] += 1
    with pytest.raises(lk.SeparationError, match="3 rows") as caught:
        lk.fit(X, y)
    assert sorted(caught.value.terms) == ["x0", "x1"]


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
