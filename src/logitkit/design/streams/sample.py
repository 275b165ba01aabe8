"""What a transform needs to know of a column that lies in parts."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.data.parts import Parts
from logitkit.design.formulas.sample import Sample
from logitkit.typedefs import Array

MAX_DISTINCT = 1_000_000
_DIGIT_BITS = (9, 11, 11, 11, 11, 11)
_SIGN = np.uint64(1 << 63)


class PartedSample(Sample):
    def __init__(self, parts: Parts[Any], of_part: Callable[[Any], tuple[Array, Array]]) -> None:
        """`of_part` gives a part's values and their weights, which are positive."""
        self._parts, self._of_part = parts, of_part

    def reduce[Result](
        self,
        function: Callable[[Array, Array], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        of_part = self._of_part
        return self._parts.reduce(lambda part: function(*of_part(part)), combine)

    def distinct(self) -> Array:
        if len(found := self.least_distinct(MAX_DISTINCT + 1)) > MAX_DISTINCT:
            raise ValueError(
                f"its knots go by the distinct values, and over {MAX_DISTINCT:,} of those cannot "
                "be gathered from disk or a cluster. Give it knots=[...], or use bs()."
            )
        return found

    def at_ranks(self, ranks: Array, low: float, high: float) -> Array:
        """Exact, from histograms alone: each pass finds a few more bits of every value."""
        prefixes, left, unknown = np.zeros(len(ranks), np.uint64), ranks.astype(np.float64), 64
        for bits in _DIGIT_BITS:
            unknown -= bits
            sought, of_rank = np.unique(prefixes, return_inverse=True)
            weights = self.reduce(_histogram(sought, bits, unknown, low, high))[of_rank]
            ends = weights.cumsum(axis=1)
            last = weights.shape[1] - 1 - (weights[:, ::-1] > 0).argmax(axis=1)
            digits = np.minimum((ends <= left[:, None]).sum(axis=1), last)
            left -= (ends - weights)[np.arange(len(ranks)), digits]
            prefixes = (prefixes << np.uint64(bits)) | digits.astype(np.uint64)
        return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)


def _histogram(
    prefixes: Array, bits: int, unknown: int, low: float, high: float
) -> Callable[[Array, Array], Array]:
    """For each prefix, the weight of each digit that follows it."""

    def of_part(x: Array, weights: Array) -> Array:
        raw = (x + 0.0).view(np.uint64)  # a copy in which -0 is 0
        known = np.where(raw & _SIGN, ~raw, raw | _SIGN) >> np.uint64(unknown)  # sorts as x does
        own = known >> np.uint64(bits)
        at = np.minimum(np.searchsorted(prefixes, own), len(prefixes) - 1)
        counted = (prefixes[at] == own) & (x >= low) & (x <= high)
        bins = (at[counted] << bits) + (known[counted] % np.uint64(1 << bits)).astype(np.intp)
        return np.bincount(bins, weights[counted], len(prefixes) << bits).reshape(-1, 1 << bits)

    return of_part
