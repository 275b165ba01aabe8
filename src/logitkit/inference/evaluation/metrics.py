"""How well scores tell one event from its absence. Each trial counts as an observation."""

import math
from typing import NamedTuple

import numpy as np

from logitkit.family.binomial import sigmoid
from logitkit.inference.evaluation.tally import THRESHOLDS, Groups, calibration_bins
from logitkit.typedefs import Array


class Influence(NamedTuple):
    """On the AUC, of an observation in each group."""

    highest: Array  # score
    as_event: Array
    as_other: Array

    def of(self, scores: Array, is_event: Array) -> Array:
        at = np.maximum(np.searchsorted(-self.highest, -scores, side="right") - 1, 0)
        return np.where(is_event, self.as_event[at], self.as_other[at])


class Ranking:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._top, self._bottom = sigmoid(groups.highest), sigmoid(groups.lowest)
        # Entry i counts the first i groups.
        self._hits, self._alarms = (
            np.append(0, np.cumsum(w)) for w in (groups.events, groups.others)
        )
        self._n_events, self._n_others = self._hits[-1], self._alarms[-1]

    def auc(self) -> tuple[float, float, Influence]:
        """With its variance, by DeLong's method."""
        groups, n_events, n_others = self._groups, self._n_events, self._n_others
        beats = 1 - groups.others_above / groups.events / n_others
        is_beaten = groups.events_above / groups.others / n_events
        auc = float(groups.events @ np.nan_to_num(beats) / n_events) if n_others else math.nan

        def influence(placements: Array, weights: Array, count: float) -> Array:
            unbiased = np.sqrt(count / (count - 1)) if count > 1.5 else math.nan
            scale = float(unbiased / weights.sum())
            return np.where(weights > 0, placements - auc, 0.0) * scale

        as_event = influence(beats, groups.events, groups.event_counts.sum())
        as_other = influence(is_beaten, groups.others, groups.other_counts.sum())
        variance = groups.event_squares @ as_event**2 + groups.other_squares @ as_other**2
        return auc, float(variance), Influence(groups.highest, as_event, as_other)

    def average_precision(self) -> float:
        return float(self._groups.precisions.sum() / self._n_events)

    def roc(self) -> dict[str, Array]:
        return {
            "threshold": np.append(math.inf, self._bottom),
            "false_positive_rate": self._alarms / self._n_others,
            "true_positive_rate": self._hits / self._n_events,
        }

    def calibration(self, reach: float) -> dict[str, Array]:
        """In bins of about equal weight, from the lowest up, with Wilson's intervals."""
        groups = self._groups
        weights, counts = groups.events + groups.others, groups.event_counts + groups.other_counts
        squares = groups.event_squares + groups.other_squares
        bins = calibration_bins(weights, 0.0, weights.sum(), counts.sum())
        bins = np.unique(bins, return_inverse=True)[1]
        total, events, expected, square, count = (
            np.bincount(bins, own)
            for own in (weights, groups.events, groups.expected, squares, counts)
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
        cuts = (np.append(1.0, self._bottom) + np.append(self._top, 0.0)) / 2
        best = float(cuts[np.argmin(costs[self._flagged(cuts)])])
        thresholds = np.union1d(THRESHOLDS, best)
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
        return np.searchsorted(-self._top, -thresholds, side="right")
