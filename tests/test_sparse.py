"""Sparse matrices and categorical codes give the dense matrix's answers, in far less memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE, ElasticNet, assert_at_optimum, random_problem
from scipy import sparse
from scipy.special import expit

import logitkit as lk

PENALTIES = [{}, {"alpha": 0.01, "l1_ratio": 0}, {"alpha": 0.002}]


def thin_problem(n, p=12):
    X, y = random_problem(0, n, p)
    return np.round(X) * (np.random.default_rng(1).random(X.shape) < 0.7), y


def untidy(X):
    """64-bit indices, out of order, with every value split over two entries."""
    csr, rng = sparse.csr_array(X), np.random.default_rng(0)
    rows = np.tile(np.repeat(np.arange(len(X)), np.diff(csr.indptr)), 2)
    order = np.lexsort((rng.random(len(rows)), rows))
    data, indices = np.append(3 * csr.data, -2 * csr.data)[order], np.tile(csr.indices, 2)[order]
    matrix = sparse.csr_array((data, indices, 2 * csr.indptr), shape=X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def peak_memory(function):
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize("options", PENALTIES)
@pytest.mark.parametrize(
    "store",
    [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_matrix, sparse.lil_array,
     untidy, lambda X: sparse.csr_array(X.astype(np.int8)),
     lambda X: sparse.csc_matrix(X, dtype="f4"),
     lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0))],
)  # fmt: skip
def test_any_sparse_form_equals_the_dense_matrix(store, options):
    X, y = thin_problem(300)
    model, dense = lk.fit(store(X), y, **options), lk.fit(X, y, **options)
    assert_allclose(model.coef, dense.coef, atol=1e-7)
    assert_allclose(model.table().se, dense.table().se, rtol=1e-6)
    assert_allclose(model.predict_proba(store(X)), dense.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("store", [untidy, lambda X: untidy(X).tocsc(), sparse.csc_array])
@pytest.mark.parametrize(("n", "p"), [(40_000, 12), (600, 900)])
def test_large_untidy_matrices_are_right_and_unchanged(store, n, p):
    X, y = thin_problem(n, p)
    matrix = store(X)
    parts = [matrix.data, matrix.indices, matrix.indptr]
    before = [part.copy() for part in parts]
    for options in PENALTIES[1:]:
        assert ElasticNet(X, y, **options).gap(lk.fit(matrix, y, **options).coef, steps=40) < 1e-7
    if n > p:
        assert_at_optimum(lk.fit(matrix, y), X, y)
    assert all(map(np.array_equal, before, parts, strict=True))


@pytest.mark.parametrize(("origin", "spacing"), [(2020, 1), (1.7e9, 86_400), (0, 1e-4), (0, 1e9)])
def test_a_sparse_column_may_have_any_units(T, origin, spacing):
    model = lk.fit(sparse.csr_array(origin + spacing * T[["x"]].to_numpy()), T.y)
    assert_allclose([model.coef[1] * spacing, model.se[1] * spacing], [T_COEF[1], T_SE[1]], 1e-6)


def test_aliased_and_separating_sparse_columns_are_named(T, Q):
    X = sparse.csr_array(np.column_stack([T.x, 0 * T.x, 1 - T.x]))
    assert_allclose(lk.fit(X, T.y).coef, [*T_COEF, np.nan, np.nan], atol=1e-6)
    assert_allclose(lk.fit(sparse.csr_array(Q[["x"]]), Q.y).coef, [T_COEF[0], np.inf], atol=1e-6)


def test_bad_sparse_input_is_named():
    X, y = thin_problem(300)
    X[[4, 9], 3] = np.nan
    with pytest.raises(lk.InputError, match=r"'x3' \(2 rows, first at row 5"):
        lk.fit(sparse.csc_array(X), y, alpha=0.1)
    assert lk.fit(sparse.csr_array(X), y, missing="drop").n_used == 298
    damaged = sparse.csr_array(np.nan_to_num(X))
    damaged.indices[0] = 99
    with pytest.raises(lk.InputError, match="out of range"):
        lk.fit(damaged, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_two_million_columns(l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1000, 2_000_000), density=2e-5, format="csr", random_state=rng)
    y, used = rng.integers(2, size=1000), np.unique(X.indices)
    model, peak = peak_memory(lambda: lk.fit(X, y, alpha=0.005, l1_ratio=l1_ratio))
    assert peak < 8 * 8 * X.shape[1]  # a few vectors of coefficients, where dense takes 1,000
    assert not np.delete(model.coef[1:], used).any()
    coef = np.append(model.coef[0], model.coef[1:][used])
    assert ElasticNet(X[:, used], y, 0.005, l1_ratio).gap(coef, steps=20) < 1e-7
    assert_allclose(model.predict_proba(X), expit(X @ model.coef[1:] + model.coef[0]))
    with pytest.raises(lk.InputError, match=r"2,000,001 coefficients.*penalty"):
        lk.fit(X, y)


def levelled_frame(n, levels, seed=0):
    rng = np.random.default_rng(seed)
    g, h = rng.integers(levels, size=n), rng.integers(4, size=n)
    frame = pd.DataFrame({"x": rng.standard_normal(n), "year": rng.integers(2015, 2025, n)})
    frame["g"] = pd.Categorical.from_codes(g, [f"g{k:05}" for k in range(levels)])
    frame["h"] = np.array([*"pqrs"])[h]
    frame["y"] = (rng.random(n) < expit(0.5 * frame.x + np.sin(g) / 2 + h / 5)).astype(int)
    return frame.assign(k=(frame.y + (rng.random(n) < 0.4)))


@pytest.mark.parametrize("options", PENALTIES)
@pytest.mark.parametrize(
    "formula",
    ["y ~ x + g + year + h", "y ~ g * x + h", "y ~ g:h - 1", "y ~ h * g", "k ~ x + g",
     "y ~ C(g, Treatment('g00007')) + g:poly(x, 2)", "y ~ g * C(h, Sum)"],
)  # fmt: skip
def test_codes_dummies_and_sparse_dummies_agree(formula, options):
    frame = levelled_frame(9000, 30)
    coded = lk.fit(formula, frame, **options)
    y, X = model_matrix(formula, frame)
    X = X[coded.terms].drop(columns="Intercept", errors="ignore").to_numpy(float)
    for matrix in (X, sparse.csr_array(X)):
        other = lk.fit(matrix, y.to_numpy(), intercept="Intercept" in coded.terms, **options)
        assert_allclose(coded.loglik, other.loglik, rtol=1e-5 if options else 1e-10)
        assert_allclose(
            coded.predict_proba(frame), other.predict_proba(matrix), atol=3e-4 if options else 1e-5
        )
        assert_allclose(coded.table().se, other.table().se, rtol=1e-4)
    assert_allclose(coded.predict_proba(frame[:1]), coded.predict_proba(frame)[:1])


def test_a_thousand_levels_on_a_million_rows():
    frame = levelled_frame(1_000_000, 1000)
    model, peak = peak_memory(lambda: lk.fit("y ~ g", frame))
    assert peak < 150e6  # dummies would take 8 GB
    events, rows = frame.groupby("g").y.agg(["sum", "size"]).to_numpy().T
    log_odds, variance = np.log(events / (rows - events)), 1 / events + 1 / (rows - events)
    assert_allclose(model.coef[1:], log_odds[1:] - log_odds[0], atol=1e-5)
    assert_allclose(model.se[1:], np.sqrt(variance[1:] + variance[0]), rtol=1e-5)


def test_nested_and_separating_levels_among_codes():
    frame = levelled_frame(30_000, 60).assign(region=lambda d: d.g.cat.codes // 20)
    model = lk.fit("y ~ g + C(region) + x", frame)
    assert model.dropped == ["C(region)[T.1]", "C(region)[T.2]"]
    assert_allclose(model.loglik, lk.fit("y ~ g + x", frame).loglik, rtol=1e-10)
    separated = frame.assign(y=frame.y | (frame.g == "g00031"))
    assert lk.fit("y ~ g + x", separated).infinite == ["g[T.g00031]"]


def test_more_levels_than_an_unpenalised_model_may_have():
    frame = levelled_frame(60_000, 15_000)
    X = sparse.hstack(
        [
            frame[["x"]],
            pd.get_dummies(
                frame.g.cat.remove_unused_categories(), sparse=True, dtype=float
            ).sparse.to_coo(),
        ]
    )
    X = X.tocsr()[:, np.r_[0, 2 : X.shape[1]]]
    model = lk.fit(frame[["x", "g"]], frame.y, alpha=0.1, l1_ratio=0)
    assert ElasticNet(X, frame.y, 0.1, 0).violation(model.coef) < 1e-7
    with pytest.raises(lk.InputError, match=r"'g' has 14,.* levels"):
        lk.fit("y ~ g", frame)


def test_repeated_true_entries_are_one_and_a_vector_is_a_row():
    rng = np.random.default_rng(0)
    X = sparse.csr_array((np.ones(600, bool), rng.integers(5, size=600), np.arange(0, 601, 3)))
    y = rng.integers(2, size=200)
    model = lk.fit(X, y)
    assert_at_optimum(model, X.toarray(), y)
    row = sparse.coo_array(X.toarray()[0])
    assert_allclose(model.predict_proba(row), model.predict_proba(X)[:1])


def test_a_path_and_its_folds_leave_empty_columns_out():
    X, y = thin_problem(300)
    wide = sparse.hstack([sparse.csr_array((300, 200_000)), X], format="csr")
    path, peak = peak_memory(lambda: lk.path(wide, y, alphas=np.geomspace(0.1, 0.01, 100)))
    assert peak < 30e6
    assert_allclose(path.coefs[:, -12:], lk.path(X, y, alphas=path.alphas).coefs, atol=1e-5)
    losses = [lk.cv(matrix, y, alphas=[0.02, 0.01], folds=3).mean_loss for matrix in (wide, X)]
    assert_allclose(*losses, rtol=1e-6)
    classifiers = [lk.LogisticRegressionCV(Cs=2, cv=2, refit=False).fit(m, y) for m in (wide, X)]
    assert_allclose(classifiers[0].coef_[:, -12:], classifiers[1].coef_, atol=1e-4)
