"""A column's values with their weights, as a transform sees them when it learns."""

import operator
from collections.abc import Callable

import numpy as np

from logitkit.typedefs import Array


def least(first: Array, second: Array) -> Array:
    return np.asarray(np.minimum(first, second))


class Sample:
    """In memory. `streams.sample` answers the same questions of rows that lie in parts."""

    def __init__(self, x: Array, weights: Array) -> None:
        self._x, self._weights = x, weights

    def reduce[Result](
        self,
        function: Callable[[Array, Array], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of the values and weights of each part, which may have none."""
        return function(self._x, self._weights)

    def sums(self, function: Callable[[Array], list[Array | float]]) -> list[float]:
        """The weighted sum of each function of the values."""
        sums = self.reduce(
            lambda x, weights: np.array([np.sum(weights * own) for own in function(x)])
        )
        return list(map(float, sums))

    def bounds(self) -> tuple[float, float]:
        def ends(x: Array, _: Array) -> Array:
            return np.array([x.min(initial=np.inf), -x.max(initial=-np.inf)])

        low, high = self.reduce(ends, least)
        return float(low), -float(high)

    def least_distinct(self, most: int | None) -> Array:
        return self.reduce(lambda x, _: np.unique(x)[:most], lambda a, b: np.union1d(a, b)[:most])

    def distinct(self) -> Array:
        return self.least_distinct(None)

    def at_ranks(self, ranks: Array, low: float, high: float) -> Array:
        """Among the values from `low` to `high`, repeated by their weights and sorted."""
        inside = (self._x >= low) & (self._x <= high)
        x, weights = self._x[inside], self._weights[inside]
        order = np.argsort(x)
        at = np.searchsorted(np.cumsum(weights[order]), ranks, side="right")
        values: Array = x[order[np.minimum(at, len(x) - 1)]]
        return values
