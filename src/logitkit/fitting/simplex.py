"""The simplex method on a cone, gains @ u >= 0, for gains of very different sizes.

HiGHS has absolute tolerances, under which a row with one huge value loses all its others.
"""

import numpy as np

from logitkit.matrix.elimination import clean_product, leading_rows, pivot
from logitkit.typedefs import Array

_PIVOTS_PER_COLUMN = 50


class Tableau:
    """The gains, and then u, as combinations of the gains that are held at their bounds."""

    def __init__(self, gains: Array) -> None:
        gains = gains.astype(np.longdouble)
        _, inverse, self._flat, _ = leading_rows(gains)
        self._table = np.vstack([clean_product(gains, inverse), inverse])
        self._count = len(gains)

    def reaches(self, function: Array) -> bool:
        """Whether it is positive anywhere in the cone."""
        if clean_product(function[None], self._flat).any():
            return True
        return self.ray(clean_product(function[None], self._table[self._count :])[0]) is not None

    def ray(self, goal: Array | None = None) -> tuple[Array, Array] | None:
        """A direction that raises the goal, or by default any gain, and the gains along it."""
        count, width = self._count, self._table.shape[1]
        table = np.vstack([self._table, np.ones(width) if goal is None else goal])
        # Some room in each constraint keeps the method from circling at the cone's tip.
        room = np.abs(table[:count]).max(axis=1) * np.random.default_rng(0).uniform(1, 2, count)
        for _ in range(_PIVOTS_PER_COLUMN * width):
            column = int(table[-1].argmax())
            if not table[-1, column] > 0:
                break
            along = table[:count, column]
            if not (along < 0).any():
                return table[count:-1, column].astype(np.float64), along.astype(np.float64)
            lengths = np.where(along < 0, room / -along, np.inf)
            row = int(lengths.argmin())
            room = np.maximum(room + lengths[row] * along, 0.0)
            room[row], table = 0.0, pivot(table, row, column)
        return None


def widest_ray(gains: Array) -> tuple[Array, Array]:
    """A direction that gains in as many rows as any can, and which rows those are."""
    direction, gained = np.zeros(gains.shape[1]), np.zeros(len(gains), bool)
    while not gained.all() and (found := Tableau(gains[~gained]).ray()) is not None:
        ray, along = found[0] / found[1].max(), found[1]
        # Enough of the earlier direction outweighs any harm to the rows that it has gained.
        harm = -(gains[gained] @ ray) / (gains[gained] @ direction)
        direction = ray + max(2 * harm.max(initial=0.0), 1.0) * direction
        gained[~gained] = along > 0
    return direction, gained
