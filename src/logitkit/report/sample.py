"""The rows that the report's effects are averaged over: all of them, or a seeded sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.design.columns import Column
from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.scoring import new_rows
from logitkit.devices import to_host
from logitkit.inference.effects import Population
from logitkit.inference.evaluation.given import Given, design_of, some_rows
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.prevalence import population_weights
from logitkit.inference.results import Results
from logitkit.matrix import Matrix, is_sparse
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

MOST_ROWS = 5000


@dataclass(frozen=True)
class Sample:
    population: Population  # what `Model.effect_curve` takes
    X: Matrix
    columns: dict[str, Column] | None  # a formula's variables
    weights: Array
    n_available: int

    def design_columns(self, places: Array) -> Array:
        if isinstance(self.X, np.ndarray):
            return self.X[:, places].astype(np.float64)
        if isinstance(self.X, DeviceMatrix):
            return np.asarray(to_host(self.X.columns(places).as_tile(False).slopes))
        return np.asarray(_as_scipy(self.X.columns(places)).toarray())

    def quantiles(self, values: Array, shares: Any, among: Array | slice = slice(None)) -> Array:
        """Each is a value that occurs, so that a curve asks for no level that was never seen."""
        weights = self.weights[among]
        return np.asarray(
            np.quantile(values[among], shares, weights=weights, method="inverted_cdf")
        )


def of_training_rows(results: Results) -> Sample:
    with results.training.whole_rows("A report", ", or pass the rows as data") as fitted:
        design = fitted.design
    return _drawn(design, population_weights(results.fit, design.response))


def of_data(results: Results, given: Given, evaluation: Evaluation) -> Sample:
    """Of the rows that were evaluated, weighted as they were there."""
    design = design_of(results, given)
    if evaluation.rows == "given":
        return _drawn(design, design.response.weights)
    return _drawn(design, population_weights(results.fit, design.response))


def _drawn(design: Design, weights: Array | None) -> Sample:
    encoding, offset = design.encoding, design.offset
    weights = np.ones(len(design.X)) if weights is None else weights
    rows = np.flatnonzero(weights > 0)
    n_available, own_weights = len(rows), weights[rows]
    if n_available > MOST_ROWS:
        # Rows are drawn by weight, at even strides through a shuffle, so no heavy one is missed.
        rows = np.random.default_rng(0).permutation(rows)
        totals = np.cumsum(weights[rows])
        strides = (np.arange(MOST_ROWS) + 0.5) * totals[-1] / MOST_ROWS
        rows, own_weights = np.unique(rows[np.searchsorted(totals, strides)], return_counts=True)
    data: Any
    if isinstance(encoding, FormulaEncoding):
        columns = design.columns or {}
        data = some_rows({name: columns[name] for name in encoding.variables}, rows)
    else:
        X = design.X[rows]
        data = _as_scipy(X) if is_sparse(X) else X
    own_weights = own_weights.astype(np.float64)
    population = Population(data, None if offset is None else offset[rows], own_weights)
    return Sample(
        population, *new_rows(encoding, data, population.offset)[:2], own_weights, n_available
    )


def _as_scipy(X: Any) -> Any:
    places = np.arange(len(X.dense_at))
    spread = sparse.csr_array(
        (np.ones(len(places)), (places, X.dense_at)), shape=(len(places), X.n_columns)
    )
    return X.csr + sparse.csr_array(X.dense.values.astype(np.float64)) @ spread
