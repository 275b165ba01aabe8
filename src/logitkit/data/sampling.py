"""Weighted samples of rows whose sums estimate those of all rows.

A sample only ever speeds a fit up. The same data always gives the same sample.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.parted_rows import PartedRows
from logitkit.data.rows import Batch, Rows
from logitkit.matrix import is_sparse
from logitkit.typedefs import Array

_RARE_OUTCOME_SHARE = 0.05
_THIN_COLUMN_ROWS = 12
_SCAN_CELLS = 500_000
_RUN = 8


class Stratum(NamedTuple):
    find: Callable[[Rows], Array]  # its rows in a part
    size: int


def draw(rows: Rows, size: int, strata: list[Stratum], precision: Any) -> Rows:
    """About `size` evenly spread dense rows, plus rows of each stratum."""
    share = size / rows.n_rows

    def of_part(part: Rows) -> Rows:
        even = max(round(share * part.n_rows), _RUN)
        if even >= part.n_rows:
            return part.take(np.arange(part.n_rows), np.ones(part.n_rows), precision)
        # In a column-major matrix, a run of neighbours costs as much to fetch as one row.
        X = part.X
        run = _RUN if isinstance(X, np.ndarray) and abs(X.strides[0]) < abs(X.strides[1]) else 1
        picks = (_spread(part.n_rows // run, even // run)[:, None] * run + np.arange(run)).ravel()
        inflation = np.full(len(picks), part.n_rows / len(picks))
        for find, total in strata:
            if count := len(found := find(part)):
                outside = ~np.isin(picks, found, kind="table")
                chosen = found[_spread(count, min(count, math.ceil(size // 2 * count / total)))]
                picks = np.concatenate([picks[outside], chosen])
                inflation = np.append(inflation[outside], np.full(len(chosen), count / len(chosen)))
        return part.take(picks, inflation, precision)

    if not isinstance(rows, PartedRows):
        return of_part(rows)
    return rows.gathered(lambda part: _copied(of_part(part)), _joined)


def rare_strata(rows: Rows, pilot: Rows) -> list[Stratum]:
    """The informative rows that an even sample, such as `pilot`, holds too few of.

    They are those with a rare outcome, and those where a nearly constant column varies.
    """
    return [
        stratum
        for stratum in (_stratum(rows, find) for find in pilot.over_parts(_finders))
        if stratum.size
    ]


def _finders(pilot: Rows) -> list[Callable[[Rows], Array]]:
    finders: list[Callable[[Rows], Array]] = []
    if pilot.n_scores > 1:
        counts = np.bincount(pilot.y.astype(np.intp), minlength=pilot.n_scores)
        if (rare := counts < 2 * _RARE_OUTCOME_SHARE * counts.mean()).any():
            finders.append(partial(_rows_of_classes, rare))
    elif min(share := pilot.y.mean(), 1 - share) < _RARE_OUTCOME_SHARE:
        finders.append(partial(_rows_other_than, round(share)))
    varying = pilot.reduce(_count_varying)
    if len(thin := np.flatnonzero(varying[int(pilot.intercept) :] < _THIN_COLUMN_ROWS)):
        finders.append(partial(_rows_off_centre, thin))
    return finders


def _stratum(rows: Rows, find: Callable[[Rows], Array]) -> Stratum:
    if rows.is_parted:
        return Stratum(find, rows.over_parts(lambda part: len(find(part))))
    found = find(rows)
    return Stratum(lambda _: found, len(found))


def _copied(sample: Rows) -> Rows:
    """A sample that no longer needs its part."""
    skip = int(sample.intercept)
    blocks = sample.reduce(lambda batch: [batch.X.values[:, skip:]])  # type: ignore[union-attr]
    copy = sample.like(X=np.concatenate(blocks), centre=0 * sample.centre)
    copy.precision, copy.inflation = sample.precision, sample.inflation
    return copy


def _joined(samples: list[Rows]) -> Rows:
    first = samples[0]

    def joined(name: str, axis: int = -1) -> Array | None:
        if getattr(first, name) is None:
            return None
        return np.concatenate([getattr(own, name) for own in samples], axis)

    whole = first.like(
        X=joined("X", 0), y=joined("y"), weights=joined("weights"), offset=joined("offset"),
        place=None, precision=first.precision,
    )  # fmt: skip
    whole.inflation = max(own.inflation for own in samples)
    return whole


def _rows_of_classes(chosen: Array, rows: Rows) -> Array:
    return np.flatnonzero(chosen[rows.y.astype(np.intp)])


def _rows_other_than(usual: int, rows: Rows) -> Array:
    return np.flatnonzero(rows.y != usual)


def _count_varying(batch: Batch) -> Array:
    assert not is_sparse(batch.X)
    return batch.X.count_nonzero()


def _rows_off_centre(columns: Array, rows: Rows) -> Array:
    if not isinstance(rows.X, np.ndarray):
        thin, ones = rows.with_columns(columns).like(intercept=False), np.ones(len(columns))
        sizes = thin.reduce(lambda batch: [batch.X.absolute().product(ones)])
        return np.flatnonzero(np.concatenate(sizes))
    found = np.zeros(rows.n_rows, bool)
    height = _SCAN_CELLS // rows.n_columns + 1
    for first in range(0, rows.n_rows, height):
        part = slice(first, first + height)
        found[part] = (rows.X[part, columns] != rows.centre[columns]).any(axis=1)
    return np.flatnonzero(found)


def _spread(n: int, size: int) -> Array:
    """One position in each of `size` equal stretches of range(n); at random, as rows may cycle."""
    edges = np.arange(size + 1) * n // size
    jitter = np.random.default_rng(0).random(size) * np.diff(edges)
    return edges[:-1] + jitter.astype(np.intp)
