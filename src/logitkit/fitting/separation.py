"""Proves separation: finds a direction that improves some rows for ever and harms none."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logitkit.data.rows import Batch
from logitkit.errors import SeparationError, counted, listed
from logitkit.fitting.aliasing import Rank, find_rank
from logitkit.loss import Loss
from logitkit.matrix.dense import stack_roots
from logitkit.typedefs import Array

# By the time Newton's method drifts, every separated row is this far onto its own side.
_SUSPECT_MARGIN = 5.0
_ZERO = 1e-9
_ROWS_PER_ROUND = 500
_MAX_ROUNDS = 100


@dataclass(frozen=True)
class Separation:
    columns: tuple[int, ...]
    n_rows: int
    complete: bool

    def error(self, terms: list[str]) -> SeparationError:
        names = [terms[column] for column in self.columns]
        rows = "every row" if self.complete else counted(self.n_rows, "row")
        merge = "" if self.complete else "merge or leave out those rows, "
        return SeparationError(
            f"The data are separated: the outcome of {rows} is predicted perfectly through "
            f"{listed(names)}, so no finite estimate exists. Remove the term if it gives the "
            f"outcome away, {merge}or add a ridge penalty (alpha=0.01, l1_ratio=0).",
            names,
        )


def find_separation(loss: Loss, rank: Rank, theta: Array) -> Separation | None:
    """`theta` is as far as Newton's method got; the rows that it predicts well are suspects."""
    rows, coef = loss.rows, loss.centred(theta)
    n_rows = rows.n_rows if rows.weights is None else int(np.count_nonzero(rows.weights))
    if rows.reduce(lambda batch: _count_right(batch, coef)) == n_rows:
        return Separation(_leading_columns(loss, rank, coef, 0.1), n_rows, complete=True)

    def suspects(batch: Batch) -> Array:
        found: Array = _sides(batch) * batch.scores(coef) > _SUSPECT_MARGIN
        return found

    # A separating direction must leave the scores of all other rows as they are.
    others = rows.reduce(
        lambda batch: batch.X.gram_root(batch.weighted(1.0 - suspects(batch))), stack_roots
    )
    square = np.zeros((rows.n_columns, rows.n_columns))
    square[: len(others)] = others
    square[:, rank.dropped()] = 0.0
    rest = find_rank(square, loss)
    free = rest.null_space()[:, np.isin(rest.dropped(), rank.kept)]
    if not free.shape[1]:
        return None

    def gains(batch: Batch) -> list[Array]:
        chosen = suspects(batch)
        values = batch.X.values[chosen]
        gain = values @ free
        gain[np.abs(gain) <= _ZERO * (np.abs(values) @ np.abs(free))] = 0.0
        return [(gain * _sides(batch)[chosen, None])[gain.any(axis=1)]]

    found = _harmless_direction(np.vstack(rows.reduce(gains)))
    if found is None:
        return None
    direction, n_separated = found
    columns = _leading_columns(loss, rank, free @ direction, 1e-6)
    return Separation(columns, n_separated, complete=n_separated == n_rows)


def _sides(batch: Batch) -> Array:
    """+1 for rows of events only, -1 for rows without any, 0 for mixed or weightless rows."""
    sides: Array = np.sign(batch.weighted((batch.y == 1) * 1.0 - (batch.y == 0)))
    return sides


def _count_right(batch: Batch, coef: Array) -> int:
    """Rows on their own side by a clear margin, without help from the offset."""
    return int(np.count_nonzero(_sides(batch) * batch.X.product(coef) > 0.1))


def _harmless_direction(gains: Array) -> tuple[Array, int] | None:
    """A u with gains @ u >= 0, positive in as many rows as can be, and their number."""
    if not len(gains):
        return None
    units = np.array([np.median(np.abs(g[g != 0])) if g.any() else 1.0 for g in gains.T])
    gains = gains / units
    gains /= np.abs(gains).max(axis=1, keepdims=True)
    total, gained = np.zeros(len(units)), np.zeros(len(gains), bool)
    # One vertex of the program may leave some separable rows at zero; ask again for those.
    while not gained.all():
        direction = _maximise(gains[~gained].sum(axis=0), gains)
        newly = (gains @ direction > 100 * _ZERO) & ~gained
        if not newly.any():
            break
        total += direction
        gained |= newly
    return (total / units, int(gained.sum())) if gained.any() else None


def _maximise(target: Array, gains: Array) -> Array:
    """max target @ u over gains @ u >= 0 and |u| <= 1, adding rows only as they are violated."""
    from scipy.optimize import linprog

    active = np.arange(0, len(gains), max(len(gains) // _ROWS_PER_ROUND, 1))
    for _ in range(_MAX_ROUNDS):
        result = linprog(
            -target, -gains[active], np.zeros(len(active)), bounds=(-1, 1),
            options={"primal_feasibility_tolerance": _ZERO / 10},
        )  # fmt: skip
        if not result.success:
            break
        slack = gains @ result.x
        worst = np.argsort(slack)[:_ROWS_PER_ROUND]
        if slack[worst[0]] >= -_ZERO:
            return np.asarray(result.x)
        active = np.union1d(active, worst)
    return np.zeros(len(target))


def _leading_columns(loss: Loss, rank: Rank, centred: Array, share: float) -> tuple[int, ...]:
    """The columns with a real part in a direction, largest first; the intercept only if alone."""
    size = np.abs(replace(loss, basis=None).raw(centred)) * rank.lengths
    if loss.rows.intercept and size[1:].any():
        size[0] = 0.0
    order = np.argsort(-size, kind="stable")
    return tuple(order[size[order] > share * size.max()].tolist())
