"""Applies an encoding to new data, giving each row's score θᵀx + offset."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logitkit.data.threads import map_in_order
from logitkit.design.columns import Column, Numbers
from logitkit.design.encoding import ArrayEncoding, Encoding, Factor, FormulaEncoding
from logitkit.design.files.svmlight import SparseTable
from logitkit.design.formulas.assembly import assemble, stored_per_row
from logitkit.design.formulas.evaluation import Evaluator, Values, refuse_undefined, undefined_rows
from logitkit.design.formulas.expressions import parse_expression
from logitkit.design.from_arrays import as_matrix, frame_as_matrix, side_by_side
from logitkit.design.gaps import ADVICE_AT_PREDICTION, complete_rows, refuse_faulty
from logitkit.design.tables import Table, is_table, open_table, per_row_numbers
from logitkit.devices import namespace, to_host, total
from logitkit.errors import FormulaError, InputError, counted, listed, quoted, row_number
from logitkit.matrix import Block, Matrix
from logitkit.matrix.blocks import as_block
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

_BATCH_CELLS, _TILE_CELLS = 1_000_000, 65_536


def scores(encoding: Encoding, coef: Array, data: Any, offset: Any, strict: bool) -> Array:
    """A row that cannot be scored is an error if `strict`, and gets NaN otherwise.

    If `coef` has a row for each class, so has the result. It lies where the data does.
    """
    slopes = coef[..., int(encoding.intercept) :]
    z, offset = _applied(encoding, lambda X: _product(X, slopes), data, offset, strict)
    if encoding.intercept:
        z += namespace(z).asarray(coef[..., :1])
    return z if offset is None else plus_offset(z, offset)


def map_rows(
    encoding: Encoding, function: Callable[[Block], Array], data: Any, offset: Any, strict: bool
) -> tuple[Array, Array | None]:
    """`function` of the design's batches, with the rows as its last axis; and the offset."""

    def in_batches(X: Matrix) -> Array:
        width = X.size // max(len(X), 1)
        spans = X.spans(width) if isinstance(X, DeviceMatrix) else _batches(len(X), width)
        parts = [function(as_block(X[rows], encoding.intercept)) for rows in spans]
        joined: Array = namespace(parts[0]).concat(parts, axis=-1)
        return joined

    return _applied(encoding, in_batches, data, offset, strict)


def plus_offset(z: Array, offset: Array | None) -> Array:
    if offset is not None:
        if z.ndim == 2:
            raise InputError("An offset needs two classes: it would move all scores alike.")
        z += namespace(z).asarray(offset)
    return z


def new_variables(
    encoding: Encoding, data: Any, offset: Any
) -> tuple[dict[str, Column] | Matrix, Array | None, Table | None, int]:
    """A formula's variables in `data`, or else X; its offset, its table, and its length."""
    data, table = _opened(encoding, data)
    if isinstance(encoding, ArrayEncoding):
        refuse_faulty(X := _array_design(encoding, data, table, True), encoding.column_names, "")
        return X, _offset(encoding, offset, table, len(X), True), table, len(X)
    assert table is not None
    columns = _checked_variables(encoding, table, True)
    for factor in encoding.factors:
        factor_values(factor, columns, True)
    return columns, _offset(encoding, offset, table, table.n_rows, True), table, table.n_rows


def new_rows(
    encoding: Encoding, data: Any, offset: Any
) -> tuple[Matrix, dict[str, Column] | None, Array | None, Table | None]:
    """The whole design of `data`, a formula's variables in it, its offset, and its table."""
    found, offset, table, n_rows = new_variables(encoding, data, offset)
    if not isinstance(found, dict):
        return found, None, offset, table
    assert isinstance(encoding, FormulaEncoding)
    values = [factor_values(factor, found, False) for factor in encoding.factors]
    return assemble(encoding, values, slice(0, n_rows)), found, offset, table


def formula_batches(
    encoding: FormulaEncoding, values: list[Values], n_rows: int
) -> Iterator[tuple[Matrix, slice]]:
    for rows in _batches(n_rows, stored_per_row(encoding, n_rows)):
        yield assemble(encoding, values, rows), rows


def _applied(
    encoding: Encoding, function: Callable[[Matrix], Array], data: Any, offset: Any, strict: bool
) -> tuple[Array, Array | None]:
    data, table = _opened(encoding, data, strict)
    with np.errstate(all="ignore"):
        if isinstance(encoding, FormulaEncoding):
            assert table is not None
            z = _formula_scores(encoding, function, table, strict)
        else:
            z = function(X := _array_design(encoding, data, table, strict))
            # A bad cell shows in its row's score, so good data needs no check of its own.
            if not math.isfinite(float(total(z))):
                if strict:
                    refuse_faulty(X, encoding.column_names, ADVICE_AT_PREDICTION)
                _mark_overflow(marked := to_host(z), strict)
                z = namespace(z).asarray(marked)
    return z, _offset(encoding, offset, table, z.shape[-1], strict)


def _opened(encoding: Encoding, data: Any, strict: bool = True) -> tuple[Any, Table | None]:
    if hasattr(data, "iloc") and data.ndim == 1:
        data = _from_series(encoding, data)
    if is_table(data):
        return data, open_table(data, strict)
    if isinstance(encoding, FormulaEncoding):
        raise InputError(f"This model needs a table with the columns {listed(encoding.variables)}.")
    return data, None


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


def _array_design(encoding: ArrayEncoding, data: Any, table: Table | None, strict: bool) -> Matrix:
    if table is None:
        X = as_matrix(data, encoding.n_columns)
    elif isinstance(table, SparseTable):
        X = as_matrix(table.matrix(encoding.names, encoding.n_columns))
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
    return X


def _product(X: Matrix, slopes: Array) -> Array:
    if not isinstance(X, np.ndarray):
        return X.product(slopes)
    if X.dtype == np.float64 or X.size <= _TILE_CELLS:
        z: Array = X.dot(slopes.T).T
        return z.astype(np.float64, copy=False)

    def of_batch(rows: slice) -> Array:
        """NumPy would first convert all of it, out of cache."""
        batch, height = X[rows], max(_TILE_CELLS // X.shape[1], 64)
        tile = np.empty_like(batch[:height], np.float64)
        z = np.empty((len(batch), *slopes.shape[:-1]))
        for first in range(0, len(batch), height):
            own = tile[: len(batch) - first]
            own[...] = batch[first : first + height]
            np.matmul(own, slopes.T, out=z[first : first + height])
        return z.T

    return np.concatenate(list(map_in_order(of_batch, _batches(*X.shape))), axis=-1)


def read_variables(encoding: Encoding, table: Table, strict: bool) -> dict[str, Column]:
    """The model's columns, as the kinds that the fit saw. Gaps are left for the caller to judge."""
    if isinstance(encoding, ArrayEncoding):
        return {name: table.numbers(name, strict) for name in encoding.names or table.features}
    table.require(list(encoding.variables))
    return {
        name: table.numbers(name, strict) if kind == "number" else table.levels(name)
        for name, kind in encoding.variables.items()
    }


def _checked_variables(encoding: FormulaEncoding, table: Table, strict: bool) -> dict[str, Column]:
    columns = read_variables(encoding, table, strict)
    if strict:
        complete_rows(columns.items(), False, ADVICE_AT_PREDICTION)
    return columns


def _formula_scores(
    encoding: FormulaEncoding, function: Callable[[Matrix], Array], table: Table, strict: bool
) -> Array:
    columns = _checked_variables(encoding, table, strict)
    values = [factor_values(factor, columns, strict) for factor in encoding.factors]
    batches = formula_batches(encoding, values, table.n_rows)
    z = np.concatenate([function(X) for X, _ in batches], axis=-1)
    _mark_overflow(z, strict)
    if not strict:
        for value in (*columns.values(), *values):
            z[..., undefined_rows(value)] = np.nan
    return z


def factor_values(factor: Factor, columns: dict[str, Column], strict: bool) -> Values:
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
) -> Array | None:
    if source is None:
        if encoding.offset is None:
            return None
        source = encoding.offset.column
        if source is None or table is None or not table.has(source):
            column = "" if source is None else f"add the column {quoted(source)} to the data, or "
            raise InputError(f"The model was fitted with an offset: {column}pass offset=.")
    offset = per_row_numbers(source, "offset", table, n_rows, strict)
    if strict:
        name = source if isinstance(source, str) else "offset"
        complete_rows([(name, offset)], False, ADVICE_AT_PREDICTION)
    return np.where(np.isfinite(offset.values), offset.values, np.nan)


def _mark_overflow(z: Array, strict: bool) -> None:
    bad = ~np.isfinite(z).all(axis=tuple(range(z.ndim - 1)))
    if strict and bad.any():
        raise InputError(f"Row {row_number(bad.argmax())} holds values too large to compute with.")
    z[..., bad] = np.nan


def _batches(n_rows: int, n_columns: int) -> list[slice]:
    height = max(_BATCH_CELLS // max(n_columns, 1), 4096)
    return [slice(first, min(first + height, n_rows)) for first in range(0, n_rows or 1, height)]
