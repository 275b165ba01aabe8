"""The rows that the report's effects are averaged over: all of them, or a seeded sample."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.design.columns import Column, Numbers
from logitkit.design.encoding import ArrayEncoding, Encoding, FormulaEncoding
from logitkit.design.scoring import _array_design, _offset, _opened, _variables, new_rows
from logitkit.design.tables import per_row_numbers
from logitkit.errors import InputError, LogitkitWarning
from logitkit.inference.effects import Population
from logitkit.inference.evaluation.given import Given, reading_for
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.prevalence import class_factors, population_weights
from logitkit.inference.results import Results
from logitkit.matrix import Matrix
from logitkit.model import Model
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
        return np.asarray(_as_scipy(self.X.columns(places)).toarray())

    def quantiles(self, values: Array, shares: Any) -> Array:
        """Each is a value that occurs, so that a curve asks for no level that was never seen."""
        return np.asarray(np.quantile(values, shares, weights=self.weights, method="inverted_cdf"))


def of_training_rows(results: Results) -> Sample:
    with results.training.rows("A report", ", or pass the rows as data") as fitted:
        design = fitted.design
    weights = population_weights(results.fit, design.response)
    weights = np.ones(len(design.X)) if weights is None else weights
    source = design.X if design.columns is None else design.columns
    return _drawn(results.encoding, source, weights, design.offset)


def of_data(model: Model, given: Given, evaluation: Evaluation) -> Sample:
    """Of the rows that can be scored. `given.data` is an open table, or an array."""
    results, encoding = model._results, model._results.encoding
    data, table = _opened(encoding, given.data, False)
    reading = reading_for(results, given, table)
    with warnings.catch_warnings(action="ignore", category=LogitkitWarning):
        h = model.predict_proba(data, given.offset, invalid="nan")
    shares = np.column_stack([1 - h, h]) if h.ndim == 1 else h
    weights = np.where(np.isnan(shares[:, 0]), np.nan, 1.0)
    for role in ("weights", "trials"):
        if (source := getattr(reading, role)) is not None:
            weights *= per_row_numbers(source, role, table, len(h)).values
    if (factors := class_factors(results.fit)) is not None and evaluation.rows != "given":
        weights /= shares @ (1 / factors)  # the case-control sample stands for the population
    if not (weights > 0).any():
        raise InputError("The model cannot score any row of the data.")
    offset = _offset(encoding, given.offset, table, len(h), False)
    if isinstance(encoding, ArrayEncoding):
        return _drawn(encoding, _array_design(encoding, data, table, False), weights, offset)
    assert table is not None
    return _drawn(encoding, _variables(encoding, table, False), weights, offset)


def _drawn(
    encoding: Encoding, source: Matrix | dict[str, Column], weights: Array, offset: Array | None
) -> Sample:
    """From an array model's X, or a formula's variables."""
    rows = np.flatnonzero(weights > 0)
    n_available, own_weights = len(rows), weights[rows]
    if n_available > MOST_ROWS:
        # Rows are drawn by weight, at even strides through a shuffle, so no heavy one is missed.
        rows = np.random.default_rng(0).permutation(rows)
        totals = np.cumsum(weights[rows])
        strides = (np.arange(MOST_ROWS) + 0.5) * totals[-1] / MOST_ROWS
        rows, own_weights = np.unique(rows[np.searchsorted(totals, strides)], return_counts=True)
    data: Any
    if isinstance(source, dict):
        assert isinstance(encoding, FormulaEncoding)
        data = {name: _plain(source[name].take(rows)) for name in encoding.variables}
    else:
        data = source[rows] if isinstance(source, np.ndarray) else _as_scipy(source[rows])
    own_weights = own_weights.astype(np.float64)
    population = Population(data, None if offset is None else offset[rows], own_weights)
    X, columns, _, _ = new_rows(encoding, data, population.offset)
    return Sample(population, X, columns, own_weights, n_available)


def _plain(column: Column) -> Any:
    if isinstance(column, Numbers):
        return column.values.astype(bool) if column.boolean else column.values
    return [column.labels[code] for code in column.codes.tolist()]


def _as_scipy(X: Any) -> Any:
    places = np.arange(len(X.dense_at))
    spread = sparse.csr_array(
        (np.ones(len(places)), (places, X.dense_at)), shape=(len(places), X.n_columns)
    )
    return X.csr + sparse.csr_array(X.dense.values.astype(np.float64)) @ spread
