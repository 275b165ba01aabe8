"""Weighted samples of rows whose sums estimate those of all rows.

A sample only ever speeds a fit up. The same data always gives the same sample.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.matrix.dense import Dense
from logitkit.typedefs import Array

_RARE_OUTCOME_SHARE = 0.05
_THIN_COLUMN_ROWS = 12
_SCAN_CELLS = 500_000


def draw(rows: Rows, size: int, strata: list[Array], precision: Any) -> tuple[Rows, float]:
    """About `size` evenly spread rows plus rows of each stratum, and the largest inflation."""
    assert isinstance(rows.X, np.ndarray)
    if size >= rows.n_rows:
        return rows.take(np.arange(rows.n_rows), np.ones(rows.n_rows), precision), 1.0
    # In a column-major matrix, eight neighbours cost as much to fetch as one row.
    run = 8 if abs(rows.X.strides[0]) < abs(rows.X.strides[1]) else 1
    picks = (_spread(rows.n_rows // run, size // run)[:, None] * run + np.arange(run)).ravel()
    inflation = np.full(len(picks), rows.n_rows / len(picks))
    for stratum in strata:
        outside = ~np.isin(picks, stratum, kind="table")
        chosen = stratum[_spread(len(stratum), min(len(stratum), size // 2))]
        picks = np.concatenate([picks[outside], chosen])
        inflation = np.append(inflation[outside], np.full(len(chosen), len(stratum) / len(chosen)))
    return rows.take(picks, inflation, precision), float(inflation.max())


def rare_strata(rows: Rows, pilot: Rows) -> list[Array]:
    """The informative rows that an even sample, such as `pilot`, holds too few of.

    They are those with a rare outcome, and those where a nearly constant column varies.
    """
    strata = []
    if rows.n_scores > 1:
        counts = np.bincount(pilot.y.astype(np.intp), minlength=rows.n_scores)
        rare = counts < 2 * _RARE_OUTCOME_SHARE * counts.mean()
        strata.append(np.flatnonzero(rare[rows.y.astype(np.intp)]) if rare.any() else counts[:0])
    elif min(share := pilot.y.mean(), 1 - share) < _RARE_OUTCOME_SHARE:
        strata.append(np.flatnonzero(rows.y != round(share)))
    varying = pilot.reduce(_count_varying)
    thin = np.flatnonzero(varying[int(rows.intercept) :] < _THIN_COLUMN_ROWS)
    if len(thin):
        strata.append(_rows_off_centre(rows, thin))
    return [stratum for stratum in strata if len(stratum)]


def _count_varying(batch: Batch) -> Array:
    assert isinstance(batch.X, Dense)
    counts: Array = (batch.X.values != 0).sum(axis=0, dtype=np.int32)
    return counts


def _rows_off_centre(rows: Rows, columns: Array) -> Array:
    assert isinstance(rows.X, np.ndarray)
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
