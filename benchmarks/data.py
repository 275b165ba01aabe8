"""The data, as functions (rng, scale) -> Problem. The scale multiplies the rows that are drawn."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from problem import Problem
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import StratifiedKFold

FILES = Path(__file__).resolve().parents[2] / "shared" / "data"


def _gaussian(rng, n, p, correlation):
    """Row-major, with that correlation between neighbouring columns."""
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def _to_raw_units(rng, X):
    X += rng.uniform(0, 5, X.shape[1])
    X *= 10 ** rng.uniform(-2, 4, X.shape[1])


def _outcome(rng, scores, strength=1.5):
    return (rng.random(len(scores)) < expit(strength * scores / scores.std() - 0.5)).astype(int)


def _zipf(rng, levels, size):
    frequencies = 1 / np.arange(1, levels + 1)
    return rng.choice(levels, size, p=frequencies / frequencies.sum())


def _sparse_signal(rng, p, non_zeros):
    coef = np.zeros(p)
    coef[rng.choice(p, non_zeros, replace=False)] = rng.standard_normal(non_zeros)
    return coef


def dense(rows, columns, correlation, rng, scale, raw_units=False):
    X = _gaussian(rng, round(rows * scale), columns, correlation)
    y = _outcome(rng, X @ rng.standard_normal(columns))
    if raw_units:
        _to_raw_units(rng, X)
    return Problem(X, y)


def multinomial(rows, columns, classes, correlation, rng, scale, raw_units=False):
    X = _gaussian(rng, round(rows * scale), columns, correlation)
    scores = X @ rng.standard_normal((columns, classes))
    y = np.argmax(1.5 * scores / scores.std() + rng.gumbel(size=scores.shape), axis=1)
    if raw_units:
        _to_raw_units(rng, X)
    return Problem(X, y, C=1.0)


def categorical(rows, columns, levels, rng, scale):
    X = _gaussian(rng, round(rows * scale), columns, 0.3)
    scores = X @ rng.standard_normal(columns)
    _to_raw_units(rng, X)
    frame = pd.DataFrame(X).add_prefix("x")
    for count in levels:
        codes = rng.permutation(count)[_zipf(rng, count, len(X))]
        scores += rng.standard_normal(count)[codes]
        names = [f"level{k:04}" for k in range(count)]
        frame[f"c{count}"] = pd.Categorical.from_codes(codes, names).remove_unused_categories()
    return Problem(frame, _outcome(rng, scores), C=1.0)


def tfidf(rows, columns, l1_ratio, rng, scale):
    """Documents of 60 to 180 words. A fifth of the vocabulary bears on the outcome."""
    lengths = rng.integers(60, 181, round(rows * scale))
    words = rng.permutation(columns)[_zipf(rng, columns, lengths.sum())]
    documents = np.repeat(np.arange(len(lengths)), lengths)
    shape = (len(lengths), columns)
    counts = sparse.csr_matrix((np.ones(len(words)), (documents, words)), shape=shape)
    X = TfidfTransformer().fit_transform(counts)
    scores = X @ _sparse_signal(rng, columns, columns // 5)
    return Problem(X, _outcome(rng, scores - scores.mean(), 2.5), C=1.0, l1_ratio=l1_ratio)


def lasso_path(rows, columns, depth, rng, scale):
    """100 alphas, from the smallest that zeroes every coefficient down to `depth` of it."""
    X = _gaussian(rng, round(rows * scale), columns, 0.3)
    X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    y = _outcome(rng, X @ _sparse_signal(rng, columns, 20), 3)
    largest = np.abs((y - y.mean()) @ X).max() / len(y)
    return Problem(X, y, l1_ratio=1.0, grid=largest * np.geomspace(1, depth, 100))


def folded(draw, rng, scale):
    return replace(draw(rng, scale), folds=StratifiedKFold(5, shuffle=True, random_state=0))


def flights(rng, scale):
    frame = pd.read_csv(FILES / "flights.csv.gz")
    y = frame.pop("late").to_numpy()
    text = frame.select_dtypes(exclude="number").columns
    return Problem(frame.astype(dict.fromkeys(text, "category")), y, C=1.0)


def movie_reviews(rng, scale):
    X, y = load_svmlight_file(FILES / "movie_reviews_bigram.svm.gz")
    # Built again for 32-bit indices, which some peers need.
    return Problem(sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape), y.astype(int), C=1.0)
