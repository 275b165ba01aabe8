"""Proves separation: finds a direction that improves some rows for ever and harms none.

The unit is a row and a pair of classes, one of them the row's own. Two classes make one pair.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logitkit.data.rows import Batch
from logitkit.design.response import Outcome
from logitkit.errors import SeparationError, counted, listed
from logitkit.family import Family, Multinomial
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
    classes_apart: tuple[int, ...] = ()  # those that overlap with no other, among three or more

    def error(
        self, terms: list[str], outcome: Outcome, unpenalised_part: bool = False
    ) -> SeparationError:
        names = [terms[column] for column in self.columns]
        rows = "every row" if self.complete else counted(self.n_rows, "row")
        finding = f"the outcome of {rows} is predicted perfectly"
        if self.classes_apart and not self.complete:
            apart = listed(outcome.classes[k] for k in self.classes_apart)
            finding = f"the rows of {apart} are told perfectly from all other classes"
        elif len(outcome.classes) > 2 and not self.complete:
            finding = f"a class is ruled out perfectly for {rows}"
        merge = "" if self.complete else "merge or leave out those rows, "
        way_on = "add a ridge penalty (alpha=0.01, l1_ratio=0)"
        return SeparationError(
            f"The data are separated: {finding} through {listed(names)}, so no finite estimate "
            f"exists. Remove the term if it gives the outcome away, {merge}or "
            f"{'penalise or bound it' if unpenalised_part else way_on}.",
            names,
        )


def complete_separation(loss: Loss, coef: Array, lengths: Array) -> Separation | None:
    """If the centred `coef` put every row on its own side, without help from the offset."""
    family = loss.family

    def count_wrong(batch: Batch) -> int:
        sides, has_stake = _stakes(family, batch)
        right = sides * family.pair_margins(batch.X.product(coef)) > 0.1
        return int(np.count_nonzero(has_stake & ~right))

    if loss.rows.reduce(count_wrong):
        return None
    return Separation(_leading_columns(loss, lengths, coef, 0.1), loss.rows.n_rows, complete=True)


def find_separation(loss: Loss, rank: Rank, theta: Array) -> Separation | None:
    """`theta` is as far as Newton's method got; the rows that it predicts well are suspects."""
    rows, family, coef = loss.rows, loss.family, loss.centred(theta)

    if complete := complete_separation(loss, coef, rank.lengths):
        return complete

    def suspects(batch: Batch) -> tuple[Array, Array, Array]:
        sides, has_stake = _stakes(family, batch)
        clear = sides * family.pair_margins(batch.scores(coef)) > _SUSPECT_MARGIN
        return sides, has_stake & clear, has_stake & ~clear

    def roots_of_others(batch: Batch) -> list[Array]:
        weights = batch.weighted(np.ones(len(batch.y)))
        return [batch.X[others].gram_root(weights[others]) for others in suspects(batch)[2]]

    # A separating direction must leave the margins of all other rows as they are.
    roots = rows.reduce(roots_of_others, lambda first, second: [*map(stack_roots, first, second)])
    free = _free_directions(loss, rank, roots)
    if not free.shape[-1]:
        return None

    def gains(batch: Batch) -> list[tuple[Array, Array, Array]]:
        found = []
        for pair, (sides, chosen, _) in enumerate(zip(*suspects(batch), strict=True)):
            X, direction = batch.X[chosen], family.pair_directions[pair]
            gain = X.product(np.tensordot(direction, free, 1).T)
            noise = X.absolute().product(np.tensordot(np.abs(direction), np.abs(free), 1).T)
            gain[np.abs(gain) <= _ZERO * noise] = 0.0
            moved = gain.any(axis=0)
            at = batch.rows.start + np.flatnonzero(chosen)[moved]
            found.append(((gain * sides[chosen]).T[moved], at, np.full(len(at), pair)))
        return found

    gain, at, pairs = map(np.concatenate, zip(*rows.reduce(gains), strict=True))
    found = _harmless_direction(gain)
    if found is None:
        return None
    direction, gained = found
    columns = _leading_columns(loss, rank.lengths, free @ direction, 1e-6)
    all_stakes = rows.reduce(lambda batch: _stakes(family, batch)[1].sum(axis=1))
    overlapping = np.bincount(pairs[gained], minlength=len(roots)) < all_stakes
    apart: tuple[int, ...] = ()
    if isinstance(family, Multinomial):
        touching = {*family.first[overlapping], *family.second[overlapping]}
        apart = tuple(k for k in range(family.n_classes) if k not in touching)
    return Separation(columns, len(np.unique(at[gained])), not overlapping.any(), apart)


def _stakes(family: Family, batch: Batch) -> tuple[Array, Array]:
    sides, has_stake = family.pair_sides(batch.y)
    return sides, batch.weighted(has_stake) > 0


def _free_directions(loss: Loss, rank: Rank, roots: list[Array]) -> Array:
    """The directions that no pair's root sees, as scores × columns × directions."""
    directions, p = loss.family.pair_directions, loss.rows.n_columns
    n_scores = directions.shape[1]
    square = np.zeros((n_scores * p, n_scores * p))
    for first in range(0, len(roots), n_scores):
        pairs = zip(directions[first : first + n_scores], roots[first:], strict=False)
        square = stack_roots(square, np.vstack([np.kron(*pair) for pair in pairs]))
    square.reshape(-1, p)[:, rank.dropped()] = 0.0
    rest = find_rank(square, loss)
    free = rest.null_space()[:, np.isin(rest.dropped() % p, rank.kept)]
    return free.reshape(n_scores, p, free.shape[1])


def _harmless_direction(gains: Array) -> tuple[Array, Array] | None:
    """A u with gains @ u >= 0, positive in as many rows as can be, and which rows those are."""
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
    return (total / units, gained) if gained.any() else None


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


def _leading_columns(loss: Loss, lengths: Array, centred: Array, share: float) -> tuple[int, ...]:
    """The columns with a real part in a direction, largest first; the intercept only if alone."""
    size = np.abs(np.atleast_2d(loss.uncentred(centred))).max(axis=0) * lengths
    if loss.rows.intercept and size[1:].any():
        size[0] = 0.0
    order = np.argsort(-size, kind="stable")
    return tuple(order[size[order] > share * size.max()].tolist())
