"""The design of `X, y`. A numeric X is used where it lies, and is not even read here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.design.columns import Numbers
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import ArrayEncoding
from logitkit.design.gaps import faulty_columns
from logitkit.design.limits import check_size
from logitkit.design.row_inputs import RowInputs
from logitkit.design.tables import as_column, is_table, open_table
from logitkit.errors import InputError, first_line
from logitkit.typedefs import Array


def design_from_arrays(
    X: Any, y: Any, reading: Reading, names: tuple[str, ...] | None = None
) -> Design:
    """`names` are for an array X that was taken from a data frame."""
    if isinstance(y, str):
        raise InputError("y must hold the outcome's values. To name a column, use a formula.")
    name = str(getattr(y, "name", None) or "y")
    outcome_column = as_column(y, name)
    table = None
    if is_table(X):
        table = open_table(X)
        _check_lengths(table.n_rows, len(outcome_column))
        names = tuple(reading.predictors(table.features))
        check_size(0, len(names))
        if _is_numeric_frame(X) and len(names) == len(table.names):
            X = np.asarray(X)  # the frame's own memory, if its columns have one type
        else:
            columns = {name: table.column(name) for name in names}
            numeric = [column for column in columns.values() if isinstance(column, Numbers)]
            if len(numeric) < len(columns):
                from logitkit.design.from_formula import design_from_frame

                return design_from_frame(columns, outcome_column, name, table, reading)
            X = side_by_side(numeric, table.n_rows)
    else:
        X = as_matrix(X)
        X = X[:, None] if X.ndim == 1 else X
        _check_lengths(len(X), len(outcome_column))
    if not (X.shape[1] or reading.intercept):
        raise InputError("There is nothing to fit: X has no columns and there is no intercept.")
    check_size(0, X.shape[1] + reading.intercept)
    encoding = ArrayEncoding(reading.intercept, X.shape[1], names, reading.stored_offset())

    # Unless rows are to be dropped, a bad cell is found by the first pass, at no cost.
    faulty = faulty_columns(X, encoding.column_names()) if reading.missing == "drop" else []
    inputs, keep = RowInputs.read(reading, table, len(X)).without_gaps(
        [(name, outcome_column), *faulty]
    )
    if keep is not None:
        X, outcome_column = X[keep], outcome_column.take(keep)
    response, outcome = inputs.response(outcome_column, name)
    return Design(X, response, inputs.offset, encoding, outcome, inputs.n_missing)


def as_matrix(X: Any) -> Array:
    """X as a real array of one or two dimensions, without a copy where it is one already."""
    if type(X) is not np.ndarray:
        refuse_sparse(X)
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
    return values


def refuse_sparse(X: Any) -> None:
    if hasattr(X, "tocsr"):
        raise InputError("Sparse matrices are not supported yet. Pass X.toarray().")


def side_by_side(columns: Sequence[Numbers], n_rows: int) -> Array:
    X = np.empty((n_rows, len(columns)), order="F")
    for target, column in zip(X.T, columns, strict=True):
        target[:] = column.values
    return X


def _is_numeric_frame(X: Any) -> bool:
    """Whether X is a pandas frame of plain numbers under distinct names."""
    if not (hasattr(X, "iloc") and X.columns.is_unique):
        return False
    return all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in X.dtypes)


def _check_lengths(n_rows: int, n_outcomes: int) -> None:
    if n_rows != n_outcomes:
        raise InputError(f"X has {n_rows:,} rows, but y has {n_outcomes:,} values.")
