"""Scored rows as sums by score, from the highest down.

Rows that lie in parts are ranked exactly, one range of scores at a time. Of each range only
sums come back, for groups that end wherever an exact figure needs them to.
"""

import math
from bisect import bisect_right
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.parts import Parts
from logitkit.data.rows import add_each
from logitkit.design.streams.sample import PartedSample
from logitkit.family.binomial import sigmoid
from logitkit.typedefs import Array

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_BINS, _LEAST_PER_BIN = 10, 20
_TIE = 1e-12  # equal rows can get scores that differ by rounding
_STEPS = 1000  # a merged group holds under one such share of the events, and of the others
_BYTES_PER_SCORE, _MOST_SCORES = 600, 1_000_000  # of one range


class Cases(NamedTuple):
    """A row's weight is shared between `events` and `others`."""

    scores: Array  # log odds; ±AT_THE_LIMIT for certainty
    events: Array
    others: Array
    # The sampling weight of one observation, among the row's events and among its others.
    event_sizes: Array
    other_sizes: Array


class Tally(NamedTuple):
    """For each score. Counts are of observations, and squares are of their weights."""

    scores: Array
    events: Array
    others: Array
    event_counts: Array
    other_counts: Array
    event_squares: Array
    other_squares: Array

    @classmethod
    def of(cls, cases: Cases) -> Tally:
        scores, events, others, event_sizes, other_sizes = cases
        counts = events / event_sizes, others / other_sizes
        return cls(
            scores, events, others, *counts, events * event_sizes, others * other_sizes
        )._tied()

    @classmethod
    def joined(cls, tallies: list[Tally]) -> Tally:
        return cls(*map(np.concatenate, zip(*tallies, strict=True)))._tied()

    def between(self, high: float, low: float) -> Tally:
        """A copy, which does not keep the whole alive."""
        rising = self.scores[::-1]
        first, stop = (len(rising) - bisect_right(rising, edge) for edge in (high, low))
        return Tally(*(own[first:stop].copy() for own in self))

    def totals(self) -> tuple[float, ...]:
        """Of scores, events, others and observations."""
        counts = self.event_counts.sum() + self.other_counts.sum()
        return len(self.scores), self.events.sum(), self.others.sum(), counts

    def _tied(self) -> Tally:
        if not len(self.scores):
            return self
        order = np.argsort(-self.scores)
        scores = self.scores[order]
        is_new = np.append(True, -np.diff(scores) > _TIE * np.maximum(np.abs(scores[1:]), 1.0))
        starts = np.flatnonzero(is_new)
        return Tally(scores[starts], *(np.add.reduceat(own[order], starts) for own in self[1:]))


class Groups(NamedTuple):
    """Each is one score, or a run of them. After the first two fields, all are sums."""

    highest: Array
    lowest: Array
    events: Array
    others: Array
    event_counts: Array
    other_counts: Array
    event_squares: Array
    other_squares: Array
    expected: Array  # events, by the probabilities
    # Over the events, and over the others: the weight of the other kind above, with half of ties.
    others_above: Array
    events_above: Array
    precisions: Array  # over the events

    @classmethod
    def of(cls, tally: Tally, above: tuple[float, float] = (0.0, 0.0)) -> Groups:
        """`above` is the weight of the events and the others that have higher scores."""
        scores, events, others = tally[:3]
        hits, alarms = above[0] + np.cumsum(events), above[1] + np.cumsum(others)
        return cls(
            scores, *tally, (events + others) * sigmoid(scores), events * (alarms - others / 2),
            others * (hits - events / 2), events * hits / (hits + alarms),
        )  # fmt: skip

    def merged(self, starts: Array) -> Groups:
        sums = (np.add.reduceat(own, starts) for own in self[2:])
        return Groups(self.highest[starts], np.minimum.reduceat(self.lowest, starts), *sums)


def calibration_bins(weights: Array, above: float, total: float, count: float) -> Array:
    """Of about equal weight, numbered from the lowest scores up."""
    n_bins = int(np.clip(round(count) // _LEAST_PER_BIN, 2, _BINS))
    middles = 1 - (above + np.cumsum(weights) - weights / 2) / total
    return np.asarray(middles * n_bins).astype(np.intp)


def ranked_in_ranges(tallies: Parts[Tally], costs: tuple[float, float]) -> Groups:
    n_scores, *totals = tallies.reduce(Tally.totals, add_each)
    most = min(tallies.spare_bytes // _BYTES_PER_SCORE + 1, _MOST_SCORES)
    edges = np.empty(0)
    if n_scores > most:
        sample = PartedSample(tallies, lambda own: (own.scores, np.ones(len(own.scores))))
        edges = np.unique(sample.at_ranks(np.arange(most, n_scores, most), -math.inf, math.inf))
        edges -= 1000 * _TIE * np.maximum(np.abs(edges), 1.0)  # so as not to part a tie
    found, above = [], (0.0, 0.0)
    for done, (high, low) in enumerate(pairwise([math.inf, *edges[::-1], -math.inf])):
        progress.report("Ranking the scores", done, len(edges) + 1)
        one = tallies.gathered(partial(Tally.between, high=high, low=low), Tally.joined)
        found.append(groups := one.reduce(partial(_thinned, above, totals, costs)))
        above = above[0] + groups.events.sum(), above[1] + groups.others.sum()
        del one  # before the next is gathered
    return Groups(*map(np.concatenate, zip(*found, strict=True)))


def _thinned(
    above: tuple[float, float], totals: list[float], costs: tuple[float, float], tally: Tally
) -> Groups:
    groups, (n_events, n_others, count) = Groups.of(tally, above), totals
    if len(tally.scores) < 2:
        return groups
    events, others, h = tally.events, tally.others, sigmoid(tally.scores)
    hits, alarms = above[0] + np.cumsum(events), above[1] + np.cumsum(others)
    is_end = np.diff(np.searchsorted([*THRESHOLDS, 1.0], h, side="right")) != 0
    is_end |= (
        np.diff(calibration_bins(events + others, sum(above), n_events + n_others, count)) != 0
    )
    for sums, own, total in ((hits, events, n_events), (alarms, others, n_others)):
        step = (total or 1.0) / _STEPS
        crosses = sums // step != (sums - own) // step
        is_end |= crosses[:-1] | crosses[1:]
    cost = np.where(np.diff(h) != 0, (costs[0] * alarms - costs[1] * hits)[:-1], math.inf)
    is_end[cost.argmin()] = True
    return groups.merged(np.flatnonzero(np.append(True, is_end)))
