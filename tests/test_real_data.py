"""Real work from ../shared/data, each to the promised accuracy."""

import numpy as np
import pandas as pd
import pytest
from oracles import ElasticNet, path_coefs
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

import logitkit as lk


def coef_of(classifier):
    return np.column_stack([classifier.intercept_, classifier.coef_])


@pytest.mark.parametrize("words", ["unigram", "bigram"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_movie_reviews(shared, words, l1_ratio):
    X, y = load_svmlight_file(shared / "data" / f"movie_reviews_{words}.svm.gz")
    coef = coef_of(lk.LogisticRegression(l1_ratio=l1_ratio).fit(X, y))
    objective = ElasticNet(X, y, 1 / len(y), l1_ratio, standardize=False)
    assert objective.gap(coef, steps=30) < 1e-7
    if not l1_ratio:
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
        theirs = LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, y)
        assert objective(coef) < objective(coef_of(theirs)) * (1 + 1e-7)


def test_golub(shared):
    frame = pd.read_csv(shared / "data" / "golub.csv.gz")
    X, y = frame.drop(columns="aml"), frame.aml
    result, path = lk.cv("aml ~ .", frame), lk.path(X, y)
    assert result.mean_loss.min() < result.mean_loss[0] / 2
    assert 0 < np.count_nonzero(result.model.coef) <= 38
    assert ElasticNet(X, y, result.alpha_min).violation(result.model.coef) < 1e-8
    for alpha, coef in list(zip(path.alphas, path_coefs(path), strict=True))[::9]:
        assert ElasticNet(X, y, alpha).gap(coef, steps=30) < 1e-6


@pytest.fixture(scope="module")
def mnist(shared):
    frame = pd.read_csv(shared / "data" / "mnist_5k.csv.gz")
    return frame.drop(columns="digit").to_numpy(), frame.digit.to_numpy()


def test_mnist_ridge(mnist):
    X, y = mnist
    coef = coef_of(lk.LogisticRegression().fit(X, y))
    residual = softmax(X @ coef[:, 1:].T + coef[:, 0], axis=1) - np.eye(10)[y]
    # With a ridge of 1, the summed objective is within half the squared gradient of its minimum.
    left = np.sum((residual.T @ X + coef[:, 1:]) ** 2) / 2
    assert left < 1e-7 * len(y) * ElasticNet(X, y, 1 / len(y), 0, standardize=False)(coef)
    assert np.abs(residual.sum(axis=0)).max() < 1e-6


def test_mnist_lasso(mnist):
    X, y = mnist
    coef = lk.fit(X, y, alpha=0.002).coef
    assert ElasticNet(X, y, 0.002).gap(coef, steps=30) < 1e-7
    assert np.mean(coef == 0) > 0.8


def test_adult(shared):
    frame = pd.read_csv(shared / "data" / "adult.csv.gz").drop(columns="split").dropna()
    y = frame.pop("over_50k")
    X = pd.concat([pd.get_dummies(frame[[name]], dtype=float) for name in frame], axis=1)
    for l1_ratio in (0, 1):
        coef = coef_of(lk.LogisticRegression(l1_ratio=l1_ratio).fit(frame, y))
        assert ElasticNet(X, y, 1 / len(y), l1_ratio, standardize=False).gap(coef, 50) < 1e-7
