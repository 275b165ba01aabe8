"""The cone of directions u that harm no row, gains @ u >= 0, and what can be said of it."""

from collections.abc import Callable

import numpy as np

from logitkit.fitting.simplex import Tableau, widest_ray
from logitkit.typedefs import Array

ZERO = 1e-9
_ROWS_PER_ROUND = 500
_MAX_ROUNDS = 100
# Gains this much smaller than others in their row come near to HiGHS's tolerances.
_FAINT = 1e-4
_SIMPLEX_WORK = 1e7


class Cone:
    """`gains` has a row for each constraint, and none of them is all zero."""

    def __init__(self, gains: Array, is_thin: bool = False) -> None:
        """`is_thin` if the columns are so alike that the cone may be."""
        self._units = np.array([np.median(np.abs(g[g != 0])) if g.any() else 1.0 for g in gains.T])
        self._gains, self._copy_of = _distinct(gains / self._units)
        self._norms = np.linalg.norm(self._gains, axis=1)
        sizes = np.abs(self._gains)
        is_affordable = sizes.size * sizes.shape[1] < _SIMPLEX_WORK
        self._is_uneven = is_affordable and (is_thin or ((sizes > 0) & (sizes < _FAINT)).any())

    def widest_direction(self) -> tuple[Array, Array]:
        """A direction that gains in as many rows as any can, and which rows those are."""
        gains = self._gains
        direction = _on_violated_rows(_central, gains, 0.9)
        gained = np.full(len(gains), direction is not None)
        if direction is None:
            direction, gained = (widest_ray if self._is_uneven else _widest_vertices)(gains)
        if gained.all():
            # Off every tie, so that only what is 0 on the whole cone is 0 in this direction.
            nudge = np.random.default_rng(0).uniform(-1, 1, len(direction))
            direction += 0.01 * nudge * (gains @ direction / (np.abs(gains) @ np.abs(nudge))).min()
        return direction / self._units, gained[self._copy_of]

    def signs(self, functions: Array, inside: Array) -> Array:
        """The sign that each linear function has throughout the cone; NaN if it has both."""
        oriented = functions * (signs := np.where(functions @ inside < 0, -1.0, 1.0))[:, None]
        distinct, copy_of = _distinct(oriented / self._units)
        if self._is_uneven:
            tableau = Tableau(self._gains)
            turns = np.array([tableau.reaches(-function) for function in distinct])
            return np.where(turns[copy_of], np.nan, signs)
        holds = np.ones(len(distinct), bool)  # one counterexample may refute many
        for i, function in enumerate(distinct):
            if holds[i] and not self._is_sum_of_gains(function):
                lowest = _on_violated_rows(_maximiser(-function), self._gains, -ZERO)
                if lowest is None:
                    holds[i] = False
                else:
                    holds &= distinct @ lowest >= -100 * ZERO
        return np.where(holds[copy_of], signs, np.nan)

    def _is_sum_of_gains(self, function: Array) -> bool:
        """A quick proof, from the most alike of them, that it is never negative in the cone."""
        alike = np.argsort(self._gains @ -function / self._norms)[: 3 * np.count_nonzero(function)]
        remainder = _nearest_sum(self._gains[alike].T, function) - function
        return bool(np.abs(remainder).max() < ZERO)


def _widest_vertices(gains: Array) -> tuple[Array, Array]:
    """One vertex of the program may leave some separable rows at zero, so this asks again."""
    direction, gained = np.zeros(gains.shape[1]), np.zeros(len(gains), bool)
    while not gained.all():
        vertex = _on_violated_rows(_maximiser(gains[~gained].sum(axis=0)), gains, -ZERO)
        if vertex is None or not (newly := (gains @ vertex > 100 * ZERO) & ~gained).any():
            break
        direction, gained = direction + vertex, gained | newly
    return direction, gained


def distinct_directions(rows: Array) -> tuple[Array, Array]:
    """The first of the rows that differ by only a positive factor, and which each row is like."""
    rows = _at_unit_size(rows)
    key = rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    _, first, copy_of = np.unique(key, return_index=True, return_inverse=True)
    if (rows[first][copy_of] != rows).any():
        first = copy_of = np.arange(len(rows))
    return first, copy_of


def _distinct(rows: Array) -> tuple[Array, Array]:
    first, copy_of = distinct_directions(rows)
    return _at_unit_size(rows[first]), copy_of


def _at_unit_size(rows: Array) -> Array:
    return np.asarray(rows / np.abs(rows).max(axis=1, keepdims=True))


def _on_violated_rows(
    solve: Callable[[Array], Array | None], gains: Array, least: float
) -> Array | None:
    """Solves for some of the rows, and adds others only as they gain less than `least`."""
    size = max(_ROWS_PER_ROUND, 2 * gains.shape[1])
    active = np.arange(0, len(gains), max(len(gains) // size, 1))
    for _ in range(_MAX_ROUNDS):
        if (direction := solve(gains[active])) is None:
            break
        slack = gains @ direction
        worst = np.argsort(slack)[:size]
        if slack[worst[0]] >= least:
            return direction
        if np.isin(worst[slack[worst] < least], active).all():  # rounding, which more cannot mend
            break
        active = np.union1d(active, worst)
    return None


def _central(gains: Array) -> Array | None:
    """The shortest u with gains @ u >= 1, by Lawson and Hanson's least distance programming."""
    last = np.eye(1, gains.shape[1] + 1, gains.shape[1])[0]
    remainder = _nearest_sum(np.vstack([gains.T, np.ones(len(gains))]), last) - last
    return remainder[:-1] / -remainder[-1] if -remainder[-1] > 1e-13 else None


def _maximiser(target: Array) -> Callable[[Array], Array | None]:
    """Of target @ u, over the cone's part that has |u| <= 1."""
    from scipy.optimize import linprog

    def solve(gains: Array) -> Array | None:
        result = linprog(
            -target, -gains, np.zeros(len(gains)), bounds=(-1, 1),
            options={"primal_feasibility_tolerance": ZERO / 10},
        )  # fmt: skip
        return np.asarray(result.x) if result.success else None

    return solve


def _nearest_sum(columns: Array, target: Array) -> Array:
    """The sum of non-negative multiples of the columns that is nearest to the target."""
    from scipy.optimize import nnls

    return np.asarray(columns @ nnls(columns, target, maxiter=30 * columns.shape[1])[0])
