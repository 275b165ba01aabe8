"""How well scores tell one event from its absence. Each trial counts as an observation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from logitkit.design.design import Reading
from logitkit.design.from_arrays import design_from_arrays
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.family.binomial import sigmoid
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import Options
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.typedefs import Array

_BINS, _LEAST_PER_BIN = 10, 20
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_TIE = 1e-12  # equal rows can get scores that differ by rounding


class Cases(NamedTuple):
    """A row's weight is shared between `events` and `others`."""

    scores: Array  # log odds; ±AT_THE_LIMIT for certainty
    events: Array
    others: Array
    # The sampling weight of one observation, among the row's events and among its others.
    event_sizes: Array
    other_sizes: Array


class Ranking:
    """The rows in groups of one score, from the highest down."""

    def __init__(self, cases: Cases) -> None:
        self._cases, order = cases, np.argsort(-cases.scores)
        scores = cases.scores[order]
        is_new = np.append(True, -np.diff(scores) > _TIE * np.maximum(np.abs(scores[1:]), 1.0))
        self._group = np.empty(len(order), np.intp)
        self._group[order] = np.cumsum(is_new) - 1
        self._h = sigmoid(scores[is_new])
        self._events, self._others = (self._sums(own) for own in (cases.events, cases.others))
        # Entry i counts the first i groups.
        self._hits, self._alarms = (
            np.append(0, np.cumsum(w)) for w in (self._events, self._others)
        )
        self._n_events, self._n_others = self._hits[-1], self._alarms[-1]

    def auc(self) -> tuple[float, Array, Array]:
        """With each row's influence on it, as an event and as another. This is DeLong's method."""
        cases = self._cases
        beats = 1 - (self._alarms[1:] - self._others / 2) / self._n_others
        is_beaten = (self._hits[1:] - self._events / 2) / self._n_events
        auc = float(self._events @ beats / self._n_events)

        def influence(placements: Array, weights: Array, sizes: Array) -> Array:
            count = (weights / sizes).sum()
            unbiased = np.sqrt(count / (count - 1)) if count > 1.5 else math.nan
            return np.asarray((placements - auc)[self._group] * (unbiased / weights.sum()))

        return (
            auc,
            influence(beats, cases.events, cases.event_sizes),
            influence(is_beaten, cases.others, cases.other_sizes),
        )

    def average_precision(self) -> float:
        precision = self._hits[1:] / (self._hits[1:] + self._alarms[1:])
        return float(self._events @ precision / self._n_events)

    def roc(self) -> dict[str, Array]:
        return {
            "threshold": np.append(math.inf, self._h),
            "false_positive_rate": self._alarms / self._n_others,
            "true_positive_rate": self._hits / self._n_events,
        }

    def calibration(self, reach: float) -> dict[str, Array]:
        """In bins of about equal weight, from the lowest up, with Wilson's intervals."""
        cases, weights = self._cases, self._events + self._others
        counts = self._sums(cases.events / cases.event_sizes + cases.others / cases.other_sizes)
        squares = self._sums(cases.events * cases.event_sizes + cases.others * cases.other_sizes)
        n_bins = int(np.clip(counts.sum() // _LEAST_PER_BIN, 2, _BINS))
        middles = 1 - (np.cumsum(weights) - weights / 2) / weights.sum()
        bins = np.unique((middles * n_bins).astype(np.intp), return_inverse=True)[1]
        total, events, expected, square, count = (
            np.bincount(bins, own)
            for own in (weights, self._events, weights * self._h, squares, counts)
        )
        observed, pull = np.minimum(events / total, 1.0), reach**2 * square / total**2
        centre = (observed + pull / 2) / (1 + pull)
        half = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
        return {
            "predicted": expected / total,
            "observed": observed,
            "lower": np.clip(centre - half, 0.0, observed),
            "upper": np.clip(centre + half, observed, 1.0),
            "n": np.rint(count).astype(np.int64),
        }

    def thresholds(self, false_alarm: float, miss: float) -> tuple[dict[str, Array], float]:
        """A table of usual ones and the cheapest of all, which lies midway between two rows."""
        total = self._n_events + self._n_others
        costs = (false_alarm * self._alarms + miss * (self._n_events - self._hits)) / total
        edges = np.concatenate([[1.0], self._h, [0.0]])
        cuts = (edges[:-1] + edges[1:]) / 2
        cuts[-1] = 0.0 if self._h[-1] == 0 else cuts[-1]
        best = float(cuts[np.argmin(costs[self._flagged(cuts)])])
        thresholds = np.union1d(_THRESHOLDS, best)
        at = self._flagged(thresholds)
        hits, alarms = self._hits[at], self._alarms[at]
        cleared = self._n_others - alarms
        return {
            "threshold": thresholds,
            "sensitivity": hits / self._n_events,
            "specificity": cleared / self._n_others,
            "precision": hits / (hits + alarms),
            "negative_predictive_value": cleared / (cleared + self._n_events - hits),
            "accuracy": (hits + cleared) / total,
            "flagged": (hits + alarms) / total,
            "cost": costs[at],
            "cheapest": thresholds == best,
        }, best

    def _flagged(self, thresholds: Array) -> Array:
        """How many groups have a probability that reaches each threshold."""
        return np.searchsorted(-self._h, -thresholds, side="right")

    def _sums(self, per_row: Array) -> Array:
        return np.bincount(self._group, per_row)


def recalibration(cases: Cases) -> tuple[float, float]:
    """The slope of the outcome on the log odds; and the intercept where that slope is held at 1."""
    rows = np.abs(cases.scores) < AT_THE_LIMIT / 2
    scores, events = cases.scores[rows], cases.events[rows]
    weights = events + cases.others[rows]
    if not 0 < events.sum() < weights.sum():
        return math.nan, math.nan

    def last_coefficient(X: Array, offset: Array | None) -> float:
        reading = Reading(weights=weights, offset=offset, weighting="relative", y_as_given=True)
        design = design_from_arrays(X, events / weights, reading)._replace(may_compile=False)
        try:
            return float(estimate(design, Options())[0].coef[-1])
        except SeparationError:
            return math.copysign(math.inf, np.cov(scores, events / weights)[0, 1])
        except ConvergenceError:
            return math.nan

    return last_coefficient(scores, None), last_coefficient(np.empty((len(scores), 0)), scores)
