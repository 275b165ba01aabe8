"""Missing and infinite values: refusing them by name, or leaving their rows out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from logitkit.design.columns import Column, Numbers
from logitkit.errors import InputError, counted, quoted
from logitkit.matrix import Matrix
from logitkit.typedefs import Array

ADVICE_AT_FIT = 'Fill them in, or leave those rows out with missing="drop".'
ADVICE_AT_PREDICTION = 'To give such rows NaN instead, use invalid="nan".'
_MOST_NAMED = 8


def complete_rows(
    columns: Iterable[tuple[str, Column]],
    drop: bool,
    advice: str = ADVICE_AT_FIT,
    among: Array | None = None,
) -> Array | None:
    """Which rows have no gap, or None if all. Rows outside `among` are not looked at.

    Gaps are an error unless `drop`. Infinities are one always, unless their row is dropped.
    """
    looked_at = True if among is None else among
    gaps, infinities = [], []
    for name, column in columns:
        if isinstance(column, Numbers):
            if column.values.dtype.kind != "f" or np.isfinite(column.values).all():
                continue
            infinities.append((name, np.isinf(column.values) & looked_at))
        if (rows := column.gaps() & looked_at).any():
            gaps.append((name, rows))
    keep: Array | None = None
    if gaps:
        if not drop:
            raise InputError(f"Missing values in {_tally(gaps)}. {advice}")
        keep = ~functools.reduce(np.logical_or, (rows for _, rows in gaps))
        if not (keep & looked_at).any():
            raise InputError(f"No rows are left: each has a missing value, in {_tally(gaps)}.")
        infinities = [(name, rows & keep) for name, rows in infinities]
    if infinities and (tally := _tally(infinities)):
        raise InputError(f"Infinite values in {tally}. Replace inf with a number.")
    return keep


def faulty_columns(X: Matrix, names: Callable[[], Sequence[str]]) -> list[tuple[str, Column]]:
    """The columns of X that hold a NaN or an infinity, found without a copy of X."""
    if isinstance(X, np.ndarray):
        with np.errstate(all="ignore"):
            suspect = np.flatnonzero(~np.isfinite(X.sum(axis=0, dtype=np.float64))).tolist()
        named = names() if suspect else ()
        return [(named[j], Numbers(X[:, j])) for j in suspect]
    found = faulty_columns(X.dense.values, lambda: np.array(names())[X.dense_at].tolist())
    bad = np.flatnonzero(~np.isfinite(X.csr.data))
    if len(bad):
        rows, named = np.searchsorted(X.csr.indptr, bad, "right") - 1, names()
        suspects, places = np.unique(X.csr.indices[bad], return_inverse=True)
        # The columns past those that a message names are taken together.
        labels = [named[j] for j in suspects[:_MOST_NAMED]]
        if len(suspects) > _MOST_NAMED:
            labels[-1] += " and later columns"
        cells = np.zeros((min(len(suspects), _MOST_NAMED), len(X)))
        cells[np.minimum(places, _MOST_NAMED - 1), rows] = X.csr.data[bad]
        found += zip(labels, map(Numbers, cells), strict=False)
    return found


def refuse_faulty(
    X: Matrix, names: Callable[[], Sequence[str]], advice: str = ADVICE_AT_FIT
) -> None:
    complete_rows(faulty_columns(X, names), False, advice)


def _tally(faults: list[tuple[str, Array]]) -> str:
    found = [
        f"{quoted(name)} ({counted(int(rows.sum()), 'row')}, first at row {np.argmax(rows) + 1:,})"
        for name, rows in faults
        if rows.any()
    ]
    more = f" and {len(found) - _MOST_NAMED} more columns" if len(found) > _MOST_NAMED else ""
    return ", ".join(found[:_MOST_NAMED]) + more
