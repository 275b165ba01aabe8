"""Missing and infinite values: refusing them by name, or leaving their rows out."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column, Numbers
from logitkit.errors import InputError, counted, quoted, row_number
from logitkit.matrix import Matrix
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

ADVICE_AT_FIT = 'Fill them in, or leave those rows out with missing="drop".'
ADVICE_AT_PREDICTION = 'To give such rows NaN instead, use invalid="nan".'
ADVICE_ON_CLUSTERS = (
    'Fill them in, or leave those rows out by fitting with cluster= and missing="drop".'
)
_MOST_NAMED = 8

# By name: how many rows, and the position of the first.
type Tallies = dict[Any, tuple[float, int]]


class Faults(NamedTuple):
    gaps: Tallies
    infinities: Tallies  # in rows that have no gap
    has_rows_left: bool

    def plus(self, later: Faults, rows_before: int) -> Faults:
        return Faults(
            added_tallies(self.gaps, later.gaps, rows_before),
            added_tallies(self.infinities, later.infinities, rows_before),
            self.has_rows_left or later.has_rows_left,
        )

    def refuse(self, drop: bool, advice: str = ADVICE_AT_FIT) -> None:
        """Gaps are an error unless `drop`. Infinities are one always."""
        if self.gaps and not drop:
            raise InputError(f"Missing values in {_described(self.gaps)}. {advice}")
        if self.gaps and not self.has_rows_left:
            tally = _described(self.gaps)
            raise InputError(f"No rows are left: each has a missing value, in {tally}.")
        if self.infinities:
            tally = _described(self.infinities)
            raise InputError(f"Infinite values in {tally}. Replace inf with a number.")


def added_tallies(first: Tallies, later: Tallies, rows_before: int) -> Tallies:
    both = dict(first)
    for key, (count, position) in later.items():
        known, position = first.get(key, (0, rows_before + position))
        both[key] = known + count, position
    return both


def complete_rows(
    columns: Iterable[tuple[str, Column]],
    drop: bool,
    advice: str = ADVICE_AT_FIT,
    among: Array | None = None,
) -> Array | None:
    """Which rows have no gap, or None if all. Rows outside `among` are not looked at."""
    keep, faults = find_faults(columns, among)
    faults.refuse(drop, advice)
    return keep


def find_faults(
    columns: Iterable[tuple[str, Column]], among: Array | None = None
) -> tuple[Array | None, Faults]:
    looked_at = True if among is None else among
    gaps, infinities = [], []
    for name, column in columns:
        if isinstance(column, Numbers):
            if column.values.dtype.kind != "f" or np.isfinite(column.values).all():
                continue
            infinities.append((name, np.isinf(column.values) & looked_at))
        if (rows := column.gaps() & looked_at).any():
            gaps.append((name, rows))
    if not gaps:
        has_rows = among is None or bool(among.any())
        return None, Faults({}, _tallies(infinities) if infinities else {}, has_rows)
    keep = ~functools.reduce(np.logical_or, (rows for _, rows in gaps))
    infinities = [(name, rows & keep) for name, rows in infinities]
    return keep, Faults(_tallies(gaps), _tallies(infinities), bool((keep & looked_at).any()))


def faulty_columns(X: Matrix, names: Callable[[], Sequence[str]]) -> list[tuple[str, Column]]:
    """The columns of X that hold a NaN or an infinity, found without a copy of X."""
    if isinstance(X, np.ndarray):
        with np.errstate(all="ignore"):
            suspect = np.flatnonzero(~np.isfinite(X.sum(axis=0, dtype=np.float64))).tolist()
        named = names() if suspect else ()
        return [(named[j], Numbers(X[:, j])) for j in suspect]
    if isinstance(X, DeviceMatrix):
        return _faulty_on_device(X, names)
    found = faulty_columns(X.dense.values, lambda: np.array(names())[X.dense_at].tolist())
    bad = np.flatnonzero(~np.isfinite(X.csr.data))
    if len(bad):
        rows = np.searchsorted(X.csr.indptr, bad, "right") - 1
        suspects, places = np.unique(X.csr.indices[bad], return_inverse=True)
        cells = np.zeros((min(len(suspects), _MOST_NAMED), len(X)))
        cells[np.minimum(places, _MOST_NAMED - 1), rows] = X.csr.data[bad]
        found += zip(_labels(suspects, names()), map(Numbers, cells), strict=False)
    return found


def _faulty_on_device(
    X: DeviceMatrix, names: Callable[[], Sequence[str]]
) -> list[tuple[str, Column]]:
    """Only where their faults are is fetched, and not their values."""
    if not len(suspects := np.flatnonzero(X.faults(axis=0))):
        return []
    labels = _labels(suspects, names())
    groups = zip(labels, np.split(suspects, range(1, len(labels))), strict=True)
    return [(label, Numbers(X.columns(own).faults(axis=1))) for label, own in groups]


def _labels(suspects: Array, names: Sequence[str]) -> list[str]:
    """The columns past those that a message names are taken together."""
    labels = [names[j] for j in suspects[:_MOST_NAMED]]
    if len(suspects) > _MOST_NAMED:
        labels[-1] += " and later columns"
    return labels


def refuse_faulty(
    X: Matrix, names: Callable[[], Sequence[str]], advice: str = ADVICE_AT_FIT
) -> None:
    complete_rows(faulty_columns(X, names), False, advice)


def _tallies(faults: list[tuple[str, Array]]) -> Tallies:
    return {name: (int(rows.sum()), int(np.argmax(rows))) for name, rows in faults if rows.any()}


def _described(tallies: Tallies) -> str:
    found = [
        f"{quoted(name)} ({counted(int(count), 'row')}, first at row {row_number(first)})"
        for name, (count, first) in tallies.items()
    ]
    more = f" and {len(found) - _MOST_NAMED} more columns" if len(found) > _MOST_NAMED else ""
    return ", ".join(found[:_MOST_NAMED]) + more
