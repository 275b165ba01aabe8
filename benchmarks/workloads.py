"""What is raced: the data, logitkit's call, the peers and the target.

workload = WORKLOADS["tfidf-lasso"]
problem = workload.draw()  # with X and y
workload.call(problem)
"""

from dataclasses import dataclass, replace
from functools import partial

import data
import numpy as np
import peers
from problem import coefficients, stack

import logitkit as lk


@dataclass(frozen=True)
class Workload:
    name: str
    data: object
    call: object  # problem -> logitkit's result
    peers: list
    target: float  # times the fastest peer

    def draw(self, seed=0, scale=1.0, layout=None):
        problem = self.data(np.random.default_rng(seed), scale)
        if layout and isinstance(problem.X, np.ndarray):
            return replace(problem, X=np.asarray(problem.X, order=layout))
        return problem

    def solve(self, problem):
        """logitkit's coefficients."""
        result = self.call(problem)
        if self.call is path:
            return stack(result.intercepts, result.coefs)
        return coefficients(result) if self.call is estimator else result.coef


def fit(problem):
    return lk.fit(problem.X, problem.y)


def estimator(problem):
    return lk.LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio).fit(problem.X, problem.y)


def path(problem):
    return lk.path(problem.X, problem.y, alphas=problem.grid, standardize=False)


def cv(problem):
    return lk.cv(problem.X, problem.y, folds=problem.folds)


_wide = partial(data.lasso_path, 500, 20_000, 0.01)
_tall = partial(data.lasso_path, 50_000, 200, 0.0001)

WORKLOADS = {
    "small": Workload(
        "small, raw units", partial(data.dense, 1_000, 10, 0.3, raw_units=True),
        fit, peers.UNPENALISED, 3),
    "raw": Workload(
        "tall, raw units", partial(data.dense, 1_000_000, 50, 0.3, raw_units=True),
        fit, peers.UNPENALISED, 10),
    "scaled": Workload(
        "tall, scaled", partial(data.dense, 1_000_000, 50, 0.05),
        fit, peers.UNPENALISED, 4),
    "correlated": Workload(
        "many correlated columns", partial(data.dense, 100_000, 500, 0.9),
        fit, peers.UNPENALISED, 8),
    "categorical": Workload(
        "categorical columns", partial(data.categorical, 500_000, 8, [5, 20, 50, 200, 1_000]),
        estimator, peers.FRAME, 4),
    "flights": Workload(
        "flights", data.flights,
        estimator, peers.led_by(peers.CHOLESKY, peers.FRAME), 4),
    "multinomial": Workload(
        "multinomial, well conditioned", partial(data.multinomial, 50_000, 100, 10, 0.05),
        estimator, peers.MULTINOMIAL, 5),
    "multinomial-raw": Workload(
        "multinomial, raw units",
        partial(data.multinomial, 20_000, 20, 25, 0.3, raw_units=True),
        estimator, peers.led_by(peers.CHOLESKY, peers.MULTINOMIAL), 20),
    "tfidf-ridge": Workload(
        "sparse tf-idf, ridge", partial(data.tfidf, 100_000, 50_000, 0.0),
        estimator, peers.SPARSE_RIDGE, 4),
    "counts-ridge": Workload(
        "sparse counts, ridge", data.movie_reviews,
        estimator, peers.SPARSE_RIDGE, 2),
    "tfidf-lasso": Workload(
        "sparse tf-idf, lasso", partial(data.tfidf, 100_000, 50_000, 1.0),
        estimator, peers.SPARSE_LASSO, 3),
    "path-wide": Workload("lasso path, wide", _wide, path, peers.PATH, 2),
    "path-tall": Workload("lasso path, tall", _tall, path, peers.PATH, 4),
    "cv": Workload(
        "cross-validated path, tall", partial(data.folded, _tall), cv, peers.PATH, 4),
    "cv-wide": Workload(
        "cross-validated path, wide", partial(data.folded, _wide), cv, peers.PATH, 4),
}  # fmt: skip
