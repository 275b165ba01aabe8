"""Applies an encoding to new data, giving each row's score θᵀx + offset."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from logitkit.design.assembly import assemble, stored_per_row
from logitkit.design.columns import Column, Numbers
from logitkit.design.encoding import ArrayEncoding, Encoding, Factor, FormulaEncoding
from logitkit.design.evaluation import Evaluator, Values, refuse_undefined, undefined_rows
from logitkit.design.expressions import parse_expression
from logitkit.design.from_arrays import as_matrix, frame_as_matrix, side_by_side
from logitkit.design.gaps import ADVICE_AT_PREDICTION, complete_rows, refuse_faulty
from logitkit.design.tables import Table, is_table, open_table, per_row_numbers
from logitkit.errors import FormulaError, InputError, counted, listed, quoted
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

_BATCH_CELLS = 1_000_000


def scores(encoding: Encoding, coef: Array, data: Any, offset: Any, strict: bool) -> Array:
    """A row that cannot be scored is an error if `strict`, and gets NaN otherwise.

    If `coef` has a row for each class, so has the result.
    """
    if hasattr(data, "iloc") and data.ndim == 1:
        data = _from_series(encoding, data)
    table = open_table(data) if is_table(data) else None
    slopes = coef[..., int(encoding.intercept) :]
    with np.errstate(all="ignore"):
        if isinstance(encoding, ArrayEncoding):
            z = _array_scores(encoding, slopes, data, table, strict)
        elif table is None:
            raise InputError(
                f"This model needs a table with the columns {listed(encoding.variables)}."
            )
        else:
            z = _formula_scores(encoding, slopes, table, strict)
    if encoding.intercept:
        z += coef[..., :1]
    if offset is not None or encoding.offset is not None:
        if z.ndim == 2:
            raise InputError("An offset needs two classes: it would move all scores alike.")
        z += _offset(encoding, offset, table, len(z), strict)
    return z


def _from_series(encoding: Encoding, series: Any) -> Any:
    """A pandas Series is a row if it is labelled by column names, and a column otherwise."""
    names = encoding.names if isinstance(encoding, ArrayEncoding) else encoding.variables
    if names is None:
        return series
    if any(isinstance(label, str) and label in names for label in series.index):
        return series.to_dict()
    return series.to_frame(
        series.name if isinstance(series.name, str) or len(names) != 1 else next(iter(names))
    )


def _array_scores(
    encoding: ArrayEncoding, slopes: Array, data: Any, table: Table | None, strict: bool
) -> Array:
    if table is None:
        X = as_matrix(data, encoding.n_columns)
    else:
        names = table.features if encoding.names is None else encoding.names
        table.require(names)
        whole = frame_as_matrix(data) if list(names) == table.names else None
        columns = (table.numbers(name, strict) for name in names)
        X = side_by_side(list(columns), table.n_rows) if whole is None else whole
    if X.shape[1] != encoding.n_columns:
        raise InputError(
            f"X has {counted(X.shape[1], 'column')}, but the model has {encoding.n_columns}."
        )
    z = _product(X, slopes)
    # A bad cell shows in its row's score, so good data needs no check of its own.
    if not math.isfinite(np.add.reduce(z, None)):
        if strict:
            refuse_faulty(X, encoding.column_names, ADVICE_AT_PREDICTION)
        _mark_overflow(z, strict)
    return z


def _product(X: Matrix, slopes: Array) -> Array:
    if not isinstance(X, np.ndarray):
        return X.product(slopes)
    if X.dtype == np.float64 or X.size <= _BATCH_CELLS:
        z: Array = X.dot(slopes.T).T
        return z.astype(np.float64, copy=False)
    # NumPy would first convert the whole of X.
    parts = [_product(X[rows].astype(np.float64), slopes) for rows in _batches(*X.shape)]
    return np.concatenate(parts, axis=-1)


def _formula_scores(encoding: FormulaEncoding, slopes: Array, table: Table, strict: bool) -> Array:
    table.require(list(encoding.variables))
    columns: dict[str, Column] = {
        name: table.numbers(name, strict) if kind == "number" else table.levels(name)
        for name, kind in encoding.variables.items()
    }
    bad = np.zeros(table.n_rows, bool)
    if strict:
        complete_rows(columns.items(), False, ADVICE_AT_PREDICTION)
    else:
        for column in columns.values():
            bad |= undefined_rows(column)
    values = [_factor_values(factor, columns, strict) for factor in encoding.factors]
    z = np.empty((*slopes.shape[:-1], table.n_rows))
    for rows in _batches(table.n_rows, stored_per_row(encoding, table.n_rows)):
        z[..., rows] = _product(assemble(encoding, values, rows), slopes)
    _mark_overflow(z, strict)
    if not strict:
        for value in values:
            bad |= undefined_rows(value)
        z[..., bad] = np.nan
    return z


def _factor_values(factor: Factor, columns: dict[str, Column], strict: bool) -> Values:
    values = Evaluator(factor.name, columns, factor.states).values(
        parse_expression(factor.expression).root
    )
    fields = tuple(values) if isinstance(values, dict) else None
    if fields != factor.fields or not (fields or factor.levels or isinstance(values, Numbers)):
        raise FormulaError(f"{quoted(factor.name)} does not give the columns that the model has.")
    if strict:
        refuse_undefined(factor.name, undefined_rows(values), ADVICE_AT_PREDICTION)
    if factor.levels is None or isinstance(values, dict):
        return values
    found = values.as_levels()
    coded = found.coded_as(factor.levels)
    if strict and (unseen := coded.gaps()).any():
        raise InputError(
            f"{quoted(factor.name)} has a level that the fit never saw: "
            f"{listed(found.take(unseen).used_labels())} ({counted(int(unseen.sum()), 'row')}). "
            f"Its levels are {listed(factor.levels)}. {ADVICE_AT_PREDICTION}"
        )
    return coded


def _offset(
    encoding: Encoding, source: Any, table: Table | None, n_rows: int, strict: bool
) -> Array:
    if source is None and encoding.offset is not None:
        source = encoding.offset.column
        if source is None or table is None or source not in table.names:
            column = "" if source is None else f"add the column {quoted(source)} to the data, or "
            raise InputError(f"The model was fitted with an offset: {column}pass offset=.")
    offset = per_row_numbers(source, "offset", table, n_rows, strict)
    if strict:
        name = source if isinstance(source, str) else "offset"
        complete_rows([(name, offset)], False, ADVICE_AT_PREDICTION)
    return np.where(np.isfinite(offset.values), offset.values, np.nan)


def _mark_overflow(z: Array, strict: bool) -> None:
    bad = ~np.isfinite(np.atleast_2d(z)).all(axis=0)
    if strict and bad.any():
        raise InputError(f"Row {np.argmax(bad) + 1:,} holds values too large to compute with.")
    z[..., bad] = np.nan


def _batches(n_rows: int, n_columns: int) -> list[slice]:
    height = max(_BATCH_CELLS // max(n_columns, 1), 4096)
    return [slice(first, min(first + height, n_rows)) for first in range(0, n_rows, height)]
