"""The design of `X, y`. A numeric X is used where it lies, and is not even read here."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from logitkit.design.columns import Numbers
from logitkit.design.design import Design, Reading
from logitkit.design.device_input import read_device_array
from logitkit.design.encoding import ArrayEncoding
from logitkit.design.files.svmlight import SparseTable
from logitkit.design.gaps import faulty_columns
from logitkit.design.limits import check_size
from logitkit.design.row_inputs import RowInputs
from logitkit.design.tables import as_column, is_table, lasting_reference, open_table
from logitkit.devices import is_device_array
from logitkit.errors import InputError, first_line
from logitkit.matrix import Matrix, is_sparse
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

_CATEGORICAL_TYPES = ("CategoricalDtype", "Categorical", "Enum")  # pandas' and Polars'


def design_from_arrays(
    X: Any, y: Any, reading: Reading, names: tuple[str, ...] | None = None
) -> Design:
    """`names` are those of an array's columns, or choose among a table's."""
    name, declared = described_outcome(y)
    outcome_column = as_column(y, name)
    reread = partial(design_from_arrays, X, y, reading, names)
    table = open_table(X) if is_table(X) else None
    if isinstance(table, SparseTable):
        names = tuple(table.features[1:])
        X, table = table.matrix(names, len(names)), None
    if table is not None:
        check_lengths(table.n_rows, len(outcome_column))
        names = names or tuple(reading.predictors(table.features_as(reading.named_columns())))
        reread = partial(design_from_arrays, lasting_reference(X, table), y, reading, names)
        if list(names) == table.names and (whole := frame_as_matrix(X)) is not None:
            X = whole
        else:
            columns = {name: table.column(name) for name in names}
            numeric = [column for column in columns.values() if isinstance(column, Numbers)]
            if len(numeric) < len(columns):
                from logitkit.design.from_formula import design_from_frame

                design = design_from_frame(columns, outcome_column, name, table, reading, declared)
                return design._replace(reread=reread)
            X = side_by_side(numeric, table.n_rows)
    else:
        X = as_matrix(X)
        check_lengths(len(X), len(outcome_column))
    encoding = array_encoding(X.shape[1], names, reading)

    # Unless rows are to be dropped, a bad cell is found by the first pass, at no cost.
    faulty = faulty_columns(X, encoding.column_names) if reading.missing == "drop" else []
    inputs, keep = RowInputs.read(reading, table, len(X)).without_gaps(
        [(name, outcome_column), *faulty]
    )
    if keep is not None:
        X, outcome_column = X[keep], outcome_column.take(keep)
    response, outcome = inputs.response(outcome_column, name, declared)
    if is_sparse(X):
        from logitkit.design.sparse_input import with_dense_block

        X = with_dense_block(X)
    return Design(
        X, response, inputs.offset, encoding, outcome, inputs.n_missing, groups=inputs.groups,
        kept_rows=keep, reread=reread, table=table,
    )  # fmt: skip


def described_outcome(y: Any) -> tuple[str, bool]:
    """Its name, and whether its type is categorical."""
    if isinstance(y, str):
        raise InputError("y must hold the outcome's values. To name a column, use a formula.")
    name = None if hasattr(y, "chunks") else getattr(y, "name", None)  # a Dask array's is a key
    return str(name or "y"), type(getattr(y, "dtype", None)).__name__ in _CATEGORICAL_TYPES


def array_encoding(
    n_columns: int, names: tuple[str, ...] | None, reading: Reading
) -> ArrayEncoding:
    if not (n_columns or reading.intercept):
        raise InputError("There is nothing to fit: X has no columns and there is no intercept.")
    check_size(n_columns, penalised=True)
    return ArrayEncoding(reading.intercept, n_columns, names, reading.stored_offset())


def as_matrix(X: Any, n_columns: int = 1) -> Matrix:
    """X as a real matrix, not copied if it is one. A vector is a row, unless `n_columns` is 1."""
    if type(X) is not np.ndarray:
        if hasattr(X, "tocsr"):
            from logitkit.design.sparse_input import read_sparse

            return read_sparse(X, n_columns)
        if isinstance(X, DeviceMatrix):
            return X
        if is_device_array(X):
            return read_device_array(X, n_columns)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        values = np.asarray(X)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"X must be a rectangle of numbers: {first_line(error)}") from error
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"X must hold real numbers, not {values.dtype} values. For categorical columns, "
            "pass a data frame."
        )
    if values.ndim not in (1, 2):
        raise InputError(f"X must have rows and columns, not shape {values.shape}.")
    return values if values.ndim == 2 else values[:, None] if n_columns == 1 else values[None]


def side_by_side(columns: Sequence[Numbers], n_rows: int, precision: Any = np.float64) -> Array:
    X = np.empty((n_rows, len(columns)), precision, order="F")
    for target, column in zip(X.T, columns, strict=True):
        target[:] = column.values
    return X


def frame_as_matrix(X: Any) -> Matrix | None:
    """A data frame of plain numbers, or of sparse ones, under distinct names; else None."""
    if hasattr(X, "to_series"):  # Polars
        kinds = set(X.dtypes)
        is_plain = kinds and all(kind.is_float() or kind.is_integer() for kind in kinds)
        return as_matrix(X.to_numpy()) if is_plain else None
    if not (hasattr(X, "iloc") and X.ndim == 2 and X.shape[1] and X.columns.is_unique):
        return None
    kinds = set(X.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds):
        return np.asarray(X)  # the frame's own memory, if its columns have one type
    if all(getattr(kind, "fill_value", None) == 0 and kind.kind in "biuf" for kind in kinds):
        return as_matrix(X.sparse.to_coo())
    return None


def check_lengths(n_rows: int, n_outcomes: int) -> None:
    if n_rows != n_outcomes:
        raise InputError(f"X has {n_rows:,} rows, but y has {n_outcomes:,} values.")
