"""The values of a variable at which the report draws and quotes its average chance."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column, Numbers
from logitkit.model import Model
from logitkit.plot.effects import is_categorical
from logitkit.report.sample import Sample
from logitkit.typedefs import Array

_MOST_LEVELS, _CURVE_POINTS = 12, 40
_RARE_LEVEL = 0.01  # its estimate is too noisy to be quoted as the lowest or highest
_SHARES = (0.01, 0.1, 0.9, 0.99)  # the ends of the range that is drawn, and of the one quoted


class Grid(NamedTuple):
    values: list[Any]
    quoted: Array  # the places of those that a sentence may speak of
    scope: str = ""  # a phrase that says what was left out


def grids(model: Model, variable: str, column: Column, sample: Sample) -> Iterator[Grid]:
    """The best first. A formula may refuse a value, as log(x - z) or C(floor(x)) can."""
    if is_categorical(model, variable):
        yield _common_levels(column, sample)
    else:
        assert isinstance(column, Numbers)
        yield _usual_values(column.values, sample)
        yield _usual_values(column.values, sample, only_seen=True)


def _common_levels(column: Column, sample: Sample) -> Grid:
    levels = column.as_levels()
    shares = np.bincount(levels.codes, sample.weights) / sample.weights.sum()
    commonest = np.argsort(-shares, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(shares))]
    drawn = np.sort(commonest)
    quoted = np.flatnonzero(shares[drawn] >= _RARE_LEVEL)
    quoted = quoted if len(quoted) > 1 else np.arange(len(drawn))
    is_all = len(quoted) == np.count_nonzero(shares)
    scope = "" if is_all else f", among its {len(quoted)} most common values"
    return Grid([levels.labels[i] for i in drawn], quoted, scope)


def _usual_values(values: Array, sample: Sample, only_seen: bool = False) -> Grid:
    """Without the far tails.

    They are round numbers, so that a sentence's chance is that of the value which it names.
    `only_seen` is for a formula that cannot take others.
    """
    ends = sample.quantiles(values, _SHARES)
    seen = np.unique(values)
    if ends[1] == ends[2] and len(seen) > 1:  # mostly one value, such as 0: go by the others
        others = sample.quantiles(values, _SHARES, among=values != ends[1])
        ends = np.r_[np.minimum(others[:2], ends[1]), np.maximum(others[2:], ends[1])]
    even = np.linspace(ends[0], ends[3], _CURVE_POINTS)
    if only_seen or len(seen) <= 2:
        even = seen[np.searchsorted(seen, even)]
    else:
        spread, is_whole = ends[2] - ends[1], (seen == np.rint(seen)).all()
        even = np.rint(even) if is_whole else even
        avoids_0 = seen[0] > 0 or seen[-1] < 0
        ends, even = (
            np.array([_rounded(v, spread, avoids_0) for v in own]) for own in (ends, even)
        )
    grid = np.unique([*even, *ends[1:3]])
    return Grid(grid.tolist(), np.flatnonzero((ends[1] <= grid) & (grid <= ends[2])))


def _rounded(value: float, spread: float, avoids_0: bool) -> float:
    """To two digits of the spread. A variable that is never 0 may be under a logarithm."""
    size = min(spread, abs(value)) if avoids_0 else spread
    digits = 1 - math.floor(math.log10(size))
    return round(float(value), digits if size > 1e4 else max(digits, 0)) + 0.0
