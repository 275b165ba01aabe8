"""One contract for every kind of batch, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import with_ones
from scipy import sparse

from logitkit.data.rows import Rows
from logitkit.family import BINOMIAL, Multinomial
from logitkit.hessian.curvature import Curvature
from logitkit.hessian.stand_ins import tree_floor
from logitkit.loss import Loss
from logitkit.matrix import class_sweep
from logitkit.matrix.blocks import group_sums, row_forms
from logitkit.matrix.dense import Dense
from logitkit.matrix.dense_sweep import moments
from logitkit.matrix.sparse import Sparse

N, P = 300, 9


@pytest.fixture(params=["dense", "scipy", "compiled"])
def batch(request):
    """A batch and its matrix. The sparse ones have unsorted and repeated entries."""
    rng = np.random.default_rng(0)
    starts = np.append(0, np.cumsum(rng.integers(0, 7, N)))
    indices = rng.choice([0, 1, 3, 4, 5, 7, 8], starts[-1])
    csr = sparse.csr_array((rng.standard_normal(starts[-1]), indices, starts), shape=(N, P))
    X, at, centre = csr.toarray(), np.array([2, 6]), np.zeros(P)
    X[:, at], centre[at] = 2020 + rng.standard_normal((N, 2)), 2020
    if request.param == "dense":
        return Dense.centred(X, centre, True, np.float64), with_ones(X - centre)
    whole = Sparse.of(csr, X[:, at], at)
    return whole[7:].centred(centre, True, request.param == "compiled"), with_ones(X - centre)[7:]


@pytest.mark.parametrize("scores", [(), (3,)])
def test_products(batch, scores):
    (X, A), rng = batch, np.random.default_rng(1)
    coef, per_row = rng.random((*scores, P + 1)), rng.random((*scores, len(A)))
    assert_allclose(X.product(coef), coef @ A.T, atol=1e-12)
    assert_allclose(X.transposed_product(per_row), per_row @ A, atol=1e-11)


@pytest.mark.parametrize("shape", [(4,), (200,), (5, 3)])
def test_row_forms_and_group_sums(batch, shape):
    (X, A), rng = batch, np.random.default_rng(1)
    root, per_row, groups = rng.normal(size=(*shape, P + 1)), A[:, 3], np.arange(len(A)) % 5
    scores = root @ A.T
    products = scores**2 if root.ndim == 2 else scores[:, None] * scores[:, :, None]
    assert_allclose(row_forms(X, root), products.sum(axis=0), atol=1e-10)
    assert_allclose(group_sums(X, per_row, groups), np.eye(5)[groups].T * per_row @ A, atol=1e-11)


def test_grams_and_moments(batch):
    (X, A), rng = batch, np.random.default_rng(1)
    weights, basis = rng.random((10, len(A))), rng.random((P + 1, 4))
    grams, w = [A.T * w @ A for w in weights], weights[0]
    assert_allclose(X.grams(weights), grams, atol=1e-10)
    assert_allclose(X.gram(w, basis), basis.T @ grams[0] @ basis, atol=1e-10)
    assert_allclose(X.gram_root(w).T @ X.gram_root(w), grams[0], atol=1e-10)
    assert_allclose(X.moments(w)[:2], [w @ A, w @ A**2], atol=1e-10)
    assert (X.moments(w)[2] >= np.abs(A).max(axis=0) - 1e-12).all()


def test_parts(batch):
    (X, A), rng = batch, np.random.default_rng(1)
    rows, columns = rng.random(len(A)) < 0.5, np.array([3, 0, 5, 5, 1])
    factors, which = rng.random((2, rows.sum())), np.array([0, 0, 0, 1, 1])
    part = X[rows].columns(columns).scaled(factors, which)
    assert_allclose(part.product(np.eye(5)), A[rows][:, columns].T * factors[which], atol=1e-12)


def test_a_sparse_root_keeps_what_the_gram_rounds_away():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((N, 4)) * (rng.random((N, 4)) < 0.4)
    A[:, 2] = A[:, 0] - A[:, 1] + 1e-11 * A[:, 2]
    root = Sparse.of(sparse.csr_array(A)).gram_root(np.ones(N))
    assert_allclose(abs(root.diagonal()), abs(np.linalg.qr(A, "r").diagonal()), rtol=1e-3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n", [2, 64, 201])
def test_dense_kernels_agree_with_numpy(n, order, dtype):
    rng, family = np.random.default_rng(n), Multinomial(4, "free")
    X = np.full((n + 2, 7), np.nan, dtype, order)[1:-1, 1:-1]
    X[:] = 1e4 + rng.standard_normal((n, 5))
    centre, y, weights = np.full(5, 1e4), rng.integers(4, size=n) * 1.0, rng.random(n)
    A, coef = with_ones(X - centre), 30 * rng.standard_normal((4, 6))
    loss, residual, _ = family.row_terms(coef @ A.T, y)
    found = class_sweep.sweep(X, centre, coef[:, 1:], coef[:, 0], family.row_function(), y, weights)
    assert_allclose(found[0], weights @ loss, rtol=1e-12)
    assert_allclose(found[1], residual * weights @ A, atol=1e-11)
    assert_allclose(moments(X, centre, weights), Dense(A[:, 1:]).moments(weights), atol=1e-11)


@pytest.mark.parametrize("kind", [None, "reference", "sum", "free"])
def test_every_form_of_the_hessian_is_the_gradients_derivative(kind):
    rng, k = np.random.default_rng(0), 4 if kind else 1
    y, weights = rng.integers(max(k, 2), size=N) * 1.0, rng.random(N)
    rows = Rows(rng.standard_normal((N, 3)), y, weights, None, np.zeros(3), True, n_scores=k)
    ridge = np.array([0, 1, 2, 3.0]) if kind in (None, "sum") else None
    loss = Loss(rows, ridge, None, Multinomial(k, kind) if kind else BINOMIAL)
    theta = rng.standard_normal(len(loss.coded(np.zeros((k, 4) if kind else 4))))
    steps = 1e-6 * np.eye(len(theta))
    slopes = [loss.evaluate(theta + d).gradient - loss.evaluate(theta - d).gradient for d in steps]
    hessian, curvature = np.array(slopes) / 2e-6, Curvature(loss, theta)
    assert_allclose(loss.evaluate(theta, hessian=True).hessian, hessian, atol=1e-6)
    assert_allclose([curvature.times(v) for v in np.eye(len(theta))], hessian, atol=1e-6)
    if kind == "free":
        chosen = np.array([0, 2, 5, 6, 15])
        assert_allclose(
            curvature.submatrix(chosen, np.float64), hessian[chosen][:, chosen], atol=1e-6
        )
    elif kind:
        floor = tree_floor(curvature)
        assert np.linalg.eigvals([floor.solve(row) for row in hessian]).real.min() >= 1 - 1e-6
