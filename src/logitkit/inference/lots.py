"""Rows to average over that lie in parts, each with its variables, weights and offset."""

from collections.abc import Iterator

import numpy as np

from logitkit.data.parts import Parts
from logitkit.design.columns import Column
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.pieces import Lot, Pieces
from logitkit.design.scoring import factor_values, formula_batches
from logitkit.fitting.record import Fit
from logitkit.inference.prevalence import class_factors, class_totals, times_factors
from logitkit.matrix import Matrix
from logitkit.typedefs import Array


def training_lots(fit: Fit, encoding: Encoding, pieces: Pieces) -> Parts[Lot]:
    """Pieces keep only a formula's terms, so its variables are read again."""
    if isinstance(encoding, FormulaEncoding):
        assert pieces.variables is not None
        return in_population(fit, pieces.variables())
    lots = pieces.parts.changed(lambda own: Lot(own.X, own.y, own.weights, own.offset))
    return in_population(fit, lots)


def in_population(fit: Fit, lots: Parts[Lot]) -> Parts[Lot]:
    """Weighted to stand for the population that a model was moved to, if it was."""
    if not (n_classes := len(fit.prevalence)):
        return lots
    factors = class_factors(
        fit, lots.reduce(lambda lot: class_totals(lot.y, lot.weights, n_classes))
    )
    return lots.changed(
        lambda lot: lot._replace(weights=times_factors(factors, lot.y, lot.weights))
    )


def weights_of(lot: Lot) -> Array:
    return np.ones(len(lot.y)) if lot.weights is None else lot.weights


def designs(
    encoding: Encoding, lot: Lot
) -> Iterator[tuple[Matrix, dict[str, Column] | None, slice]]:
    """A few rows at a time, since a formula's terms can take far more room than its variables."""
    if not isinstance(lot.data, dict):
        yield lot.data, None, slice(None)
        return
    assert isinstance(encoding, FormulaEncoding)
    values = [factor_values(factor, lot.data, False) for factor in encoding.factors]
    for X, rows in formula_batches(encoding, values, len(lot.y)):
        yield X, {name: column.take(rows) for name, column in lot.data.items()}, rows
