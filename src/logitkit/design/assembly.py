"""Lays the factors' values out as a design matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from logitkit.design.columns import Levels, Numbers
from logitkit.design.encoding import Factor, FormulaEncoding, first_fastest
from logitkit.design.evaluation import Values
from logitkit.typedefs import Array


def assemble(encoding: FormulaEncoding, values: Sequence[Values], rows: slice) -> Array:
    """The design of `rows`, without the intercept. Levels are coded as the encoding's."""
    X = np.empty((rows.stop - rows.start, encoding.n_columns), order="F")
    columns = iter(X.T)
    for block in encoding.all_blocks():
        parts = [
            _columns(encoding.factors[p.factor], values[p.factor], p.reduced, rows) for p in block
        ]
        for first, *others in first_fastest(parts):
            column = next(columns)
            column[:] = first()
            for other in others:
                column *= other()
    return X


def _columns(
    factor: Factor, values: Values, reduced: bool, rows: slice
) -> list[Callable[[], Array]]:
    """A function for each column, so that a factor's dummies never exist all at once."""
    if isinstance(values, Levels):
        codes = values.codes[rows]
        if reduced and factor.contrast is not None:
            return [partial(column.take, codes) for column in factor.contrast.matrix.T]
        return [partial(np.equal, codes, level) for level in factor.coded_levels(reduced)]
    columns = [values.values] if isinstance(values, Numbers) else values.values()
    return [column[rows].view for column in columns]
