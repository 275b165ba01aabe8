"""The rows that the report's effects are averaged over: all of them, or a seeded sample."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.data.parts import LocalParts, Parts, each
from logitkit.design.columns import Column
from logitkit.design.design import Design
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.pieces import Lot
from logitkit.design.scoring import new_rows, new_variables
from logitkit.design.streams.stream import Stream
from logitkit.devices import to_host
from logitkit.inference.effects import Population
from logitkit.inference.evaluation.given import (
    Given,
    GivenRows,
    design_of,
    kept_data,
    over_pieces,
    some_rows,
)
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.lots import in_population, training_lots, weights_of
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
    fit, encoding = results.fit, results.encoding
    with results.training.rows("A report", ", or pass the rows as data") as fitted:
        if (pieces := fitted.design.pieces) is not None:
            return _drawn(encoding, training_lots(fit, encoding, pieces))
    return _drawn(encoding, in_population(fit, _one_lot(fitted.design)))


def of_data(results: Results, given: Given, evaluation: Evaluation) -> Sample:
    """Of the rows that were evaluated, weighted as they were there."""
    encoding = results.encoding

    def lot(piece: Any, rows: GivenRows) -> Lot:
        data, offset = kept_data(encoding, piece, rows)
        found = new_variables(encoding, data, offset)[0] if rows.kept.any() else {}
        return Lot(found, rows.response.y, rows.response.weights, offset)

    is_stream = isinstance(given.data, Stream)
    lots = over_pieces(results, given, lot) if is_stream else _one_lot(design_of(results, given))
    return _drawn(
        encoding, lots if evaluation.rows == "given" else in_population(results.fit, lots)
    )


def _one_lot(design: Design) -> Parts[Lot]:
    data = (design.columns or {}) if isinstance(design.encoding, FormulaEncoding) else design.X
    lot = Lot(data, design.response.y, design.response.weights, design.offset)
    return LocalParts([lot], sys.maxsize)


def _drawn(encoding: Encoding, lots: Parts[Lot]) -> Sample:
    sizes = each(lots, lambda lot: (np.count_nonzero(w := weights_of(lot)), w.sum()))
    counts, totals = np.array(sizes).T
    n_available, starts = int(counts.sum()), np.cumsum(totals) - totals
    # Rows are drawn by weight, at even strides through a shuffle, so no heavy one is missed.
    strides = (np.arange(MOST_ROWS) + 0.5) * totals.sum() / MOST_ROWS
    by_lot = np.split(strides, np.searchsorted(strides, starts[1:]))
    jobs = [
        (i, own - starts[i] if n_available > MOST_ROWS else None)
        for i, own in enumerate(by_lot)
        if counts[i]
    ]
    picked = each(lots.mapped(partial(_picked, encoding), jobs), lambda own: own)
    data, offset, weights = (_joined(list(own)) for own in zip(*picked, strict=True))
    X, columns, _, _ = new_rows(encoding, data, offset)
    return Sample(Population(data, offset, weights), X, columns, weights, n_available)


def _picked(encoding: Encoding, lot: Lot, strides: Array | None) -> Population:
    """Without `strides`, all the rows that have weight."""
    weights = weights_of(lot)
    rows = np.flatnonzero(weights > 0)
    own_weights = weights[rows]
    if strides is not None:
        rows = np.random.default_rng(0).permutation(rows)
        places = np.searchsorted(np.cumsum(weights[rows])[:-1], strides)
        rows, own_weights = np.unique(rows[places], return_counts=True)
    data: Any
    if isinstance(lot.data, dict):
        assert isinstance(encoding, FormulaEncoding)
        data = some_rows({name: lot.data[name] for name in encoding.variables}, rows)
    else:
        X = lot.data[rows]
        data = _as_scipy(X) if is_sparse(X) else X
    offset = None if lot.offset is None else lot.offset[rows]
    return Population(data, offset, own_weights.astype(np.float64))


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if first is None or len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {name: _joined([own[name] for own in parts]) for name in first}
    return sparse.vstack(parts, "csr") if sparse.issparse(first) else np.concatenate(parts)


def _as_scipy(X: Any) -> Any:
    places = np.arange(len(X.dense_at))
    spread = sparse.csr_array(
        (np.ones(len(places)), (places, X.dense_at)), shape=(len(places), X.n_columns)
    )
    return X.csr + sparse.csr_array(X.dense.values.astype(np.float64)) @ spread
