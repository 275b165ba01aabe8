"""Three or more classes."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import ElasticNet, assert_classes_at_optimum, random_classes, with_ones
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import logitkit as lk


@pytest.fixture
def counts():
    return pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [*"bacbac"], "n": [20, 10, 10, 10, 10, 30]})


def test_a_table_of_counts(counts):
    model = lk.fit("y ~ x", counts, weights="n")
    assert (model.classes, model.positive, model.df_residual) == (["a", "b", "c"], None, 86)
    assert_allclose(model.coef, np.log([[2, 1 / 2], [1, 3]]), atol=1e-7)
    assert_allclose(model.se**2, [[0.15, 0.35], [0.2, 0.2 + 0.1 + 1 / 30]], rtol=1e-6)
    assert (model.cov.shape, model.conf_int().shape) == ((4, 4), (2, 2, 2))
    assert model.table()[["class", "term"]].agg(":".join, axis=1).tolist() == [
        "b:Intercept", "b:x", "c:Intercept", "c:x",
    ]  # fmt: skip
    assert_allclose(model.predict_proba({"x": [0, 1]}), [[0.25, 0.5, 0.25], [0.2, 0.2, 0.6]], 1e-6)
    assert model.predict({"x": [0, 1]}).tolist() == ["b", "c"]
    assert_allclose(model.null_deviance, -2 * np.dot([20, 30, 40], np.log([2 / 9, 3 / 9, 4 / 9])))
    assert "the reference class, a" in str(model)


def test_a_declared_order_sets_the_reference(counts):
    ordered = counts.assign(y=pd.Categorical(counts.y, [*"cba", "unused"]))
    assert lk.fit("y ~ x", ordered, weights="n").classes == [*"cba"]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_agrees_with_statsmodels(store):
    X, y = random_classes(0, 500, 3, 5)
    X = X * [1e-3, 1, 1e4] + [0, 2020, 0]
    model = lk.fit(store(X), y)
    other = sm.MNLogit(y, with_ones(X)).fit(disp=0, tol=1e-9)
    assert np.abs((model.coef - other.params.T) / other.bse.T).max() < 1e-4
    assert_allclose(model.se, other.bse.T, rtol=1e-5)
    assert_allclose([model.aic, model.bic], [other.aic, other.bic])


@pytest.mark.parametrize(("n", "p", "k"), [(30_000, 25, 4), (12_000, 8, 22)])
@pytest.mark.parametrize("awkward", [None, "rare class", "rare column", "outlier", "sorted"])
def test_large_fits_are_at_the_optimum(n, p, k, awkward):
    X, y = random_classes(1, n, p, k)
    X, rng = X * 10.0 ** (np.arange(p) % 5 - 2) + 7, np.random.default_rng(0)
    if awkward == "rare class":
        y = np.where((y == 1) & (rng.random(n) < 0.85), 0, y)
    elif awkward == "rare column":
        X[:, 1] = 0
        X[np.concatenate([np.flatnonzero(y == c)[:2] for c in range(k)]), 1] = 1
    elif awkward == "outlier":
        X[n // 3, 2] = 1e7
    elif awkward == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    assert_classes_at_optimum(lk.fit(X, y), X, y)


def test_sampling_weights_give_the_sandwich():
    X, y = random_classes(0)
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model, A = lk.fit(X, y, sampling_weights=w), with_ones(X)
    h = model.predict_proba(X)[:, 1:]
    scores = np.einsum("i,ik,ij->ikj", w, h - np.eye(3)[y, 1:], A).reshape(len(y), -1)
    between = h[:, :, None] * (np.eye(2) - h[:, None, :])
    bread = np.linalg.inv(np.einsum("i,ikl,ia,ib->kalb", w, between, A, A).reshape(10, 10))
    assert_allclose(model.cov, bread @ scores.T @ scores @ bread * 300 / 299, rtol=1e-6, atol=1e-10)


def test_an_aliased_column_is_dropped_for_every_class():
    X, y = random_classes(0)
    model = lk.fit(np.column_stack([X, X[:, 0] - X[:, 1]]), y)
    assert model.dropped == ["x4"]
    assert np.isnan([model.coef[:, -1], model.se[:, -1]]).all()
    assert_allclose(model.coef[:, :-1], lk.fit(X, y).coef, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalised_model_has_a_row_for_every_class(l1_ratio):
    X, y = load_iris(return_X_y=True)
    model = lk.fit(X, y, alpha=0.01, l1_ratio=l1_ratio)
    assert model.coef.shape == (3, 5)
    assert abs(model.coef[:, 0].sum()) < 1e-9
    assert ElasticNet(X, y, 0.01, l1_ratio).violation(model.coef) < 1e-7
    far = 100 * X[:5]
    assert_allclose(
        model.predict_log_proba(far), log_softmax(with_ones(far) @ model.coef.T, 1), atol=1e-12
    )


def test_gradient_descent_is_the_textbook_update():
    X, y = random_classes(0)
    A, theta = with_ones(X), np.ones((2, 5))
    model = lk.fit(X, y, solver=lk.GradientDescent(1e-3, steps=10, start=theta))
    for coef in model.history.coef:
        assert_allclose(coef, theta, atol=1e-12)
        h = softmax(np.column_stack([np.zeros(300), A @ theta.T]), axis=1)
        theta = theta - 1e-3 * (h - np.eye(3)[y])[:, 1:].T @ A


def test_rows_that_cannot_be_scored(counts):
    model = lk.fit("y ~ x", counts, weights="n")
    with pytest.warns(lk.LogitkitWarning, match="1 row of 2"):
        assert np.isnan(model.predict_proba({"x": [0, None]}, invalid="nan")).sum(1).tolist() == [
            0,
            3,
        ]
    with pytest.raises(lk.InputError, match="threshold needs two classes"):
        model.predict({"x": [0]}, threshold=0.2)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([0, 1, 2] * 20, {"offset": np.ones(60)}, "offset needs two classes"),
        ([0, 1, 2] * 20, {"positive": 1}, "positive needs two classes"),
        (["yes", "no", "NA"] * 20, {}, "stands for missing"),
        (["yes", "no", "Yes"] * 20, {}, "differ only in case"),
        ([f"id{i}" for i in range(60)], {}, "identifier"),
        (np.arange(60) % 30 + 18, {}, "looks continuous"),
    ],
)
def test_outcomes_that_are_not_classes_are_refused(y, options, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit(np.sin(np.arange(60)), y, **options)


def test_declared_classes_are_believed():
    data = {"x": np.sin(np.arange(60)), "y": ["EU", "NA", "SA"] * 20}
    assert lk.fit("C(y) ~ x", data).classes == ["EU", "NA", "SA"]
    assert lk.fit(data["x"], pd.Categorical(data["y"])).classes == ["EU", "NA", "SA"]


@pytest.mark.parametrize("C", [1e10, 1e20, np.inf])
def test_a_faint_or_absent_ridge_reaches_the_limit_of_separated_classes(C):
    X, y = load_iris(return_X_y=True)
    with warnings.catch_warnings(action="ignore"):
        probability = lk.LogisticRegression(C=C).fit(X, y).predict_proba(X)
    overlapping = sm.Logit(y[50:] == 2, with_ones(X[50:])).fit(disp=0).predict()
    assert_allclose(probability[50:, 2], overlapping, atol=1e-4)
    assert probability[:50, 0].min() > 1 - 1e-6


def test_separation_of_some_rows_does_not_end_the_classifiers_fit():
    X, y = load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separated"):
        assert lk.LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1
