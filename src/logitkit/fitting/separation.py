"""Proves separation: finds a direction that improves some rows for ever and harms none.

The unit is a row and a pair of classes, one of them the row's own. Two classes make one pair.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.data.roots import gram_root
from logitkit.data.rows import Batch, Rows
from logitkit.design.response import Outcome
from logitkit.errors import SeparationError, counted, listed
from logitkit.family import Family, Multinomial
from logitkit.fitting.aliasing import Rank, find_rank
from logitkit.fitting.cone import ZERO, Cone
from logitkit.loss import Loss
from logitkit.matrix import Block
from logitkit.matrix.dense import stack_roots
from logitkit.typedefs import Array

# By the time Newton's method drifts, every separated row is this far onto its own side.
_SUSPECT_MARGIN = 5.0
# As good as an infinite score, without the NaN of infinity times zero.
AT_THE_LIMIT = 1e100
_SETTLED_MARGIN = 20.0


class Recession(NamedTuple):
    """The directions in which the loss falls for ever, where some rows are not separated."""

    free: Array  # a row for each centred direction, in the solver's scores, that spans them
    cone: Cone  # of the combinations of those that harm no row
    inside: Array  # one that gains in every separated pair
    offsets: Array  # they take those pairs to their limits
    rank: Rank  # of the other pairs, over all of the solver's scores

    def rows_at_limit(self, rows: Rows) -> Rows:
        return rows.like(offset=self.offsets + (0.0 if rows.offset is None else rows.offset))

    def separated_rows(self) -> Array:
        return np.asarray(np.atleast_2d(self.offsets).any(axis=0))

    def is_exceeded_by(self, other: Separation) -> bool:
        more = other.recession
        return more is None or bool(np.count_nonzero(more.offsets) > np.count_nonzero(self.offsets))

    def far_enough(self, loss: Loss, coef: Array) -> Array:
        """The multiple of `inside` that takes the centred `coef` close to the limit."""
        family, direction = loss.family, self.centred(self.inside, coef.shape)
        separated = self.separated_rows()

        def stretch(batch: Batch) -> float:
            offsets, at = self.offsets[..., batch.rows], np.flatnonzero(separated[batch.rows])
            X, sides = batch.X[at], family.pair_sides(batch.y[at])[0]
            short = _SETTLED_MARGIN - sides * family.pair_margins(X.product(coef))
            needed = short / (sides * family.pair_margins(X.product(direction)))
            is_separated = sides * family.pair_margins(offsets[..., at]) > 0
            return float(needed.max(where=is_separated, initial=1.0))

        return loss.rows.reduce(stretch, max) * self.inside

    def centred(self, combination: Array, shape: tuple[int, ...]) -> Array:
        """With a row of zeros for a reference class."""
        direction = combination @ self.free
        return np.append(np.zeros(math.prod(shape) - len(direction)), direction).reshape(shape)


@dataclass(frozen=True)
class Separation:
    columns: tuple[int, ...]  # those with a real part in it, largest first
    n_rows: int
    complete: bool
    classes_apart: tuple[int, ...] = ()  # those that overlap with no other, among three or more
    recession: Recession | None = None  # unless it is complete

    def error(self, terms: list[str], outcome: Outcome, way_on: str = "") -> SeparationError:
        names = [terms[column] for column in self.columns]
        finding = what_is_perfect(
            outcome, None if self.complete else self.n_rows, self.classes_apart
        )
        way_on = way_on or (
            "use Firth's estimate (firth=True) or add a ridge penalty (alpha=0.01, l1_ratio=0)"
        )
        return SeparationError(
            f"The data are separated: {finding} through {listed(names)}, so no finite estimate "
            f"exists. Remove the term if it gives the outcome away, or else {way_on}.",
            names,
        )


def what_is_perfect(outcome: Outcome, n_rows: int | None, classes_apart: tuple[int, ...]) -> str:
    """A clause for a message. Without `n_rows`, it is all of them."""
    if n_rows is None:
        return "the outcome of every row is predicted perfectly"
    if classes_apart:
        apart = listed(outcome.classes[k] for k in classes_apart)
        return f"the rows of {apart} are told perfectly from all other classes"
    if len(outcome.classes) > 2:
        return f"a class is ruled out perfectly for {counted(n_rows, 'row')}"
    return f"the outcome of {counted(n_rows, 'row')} is predicted perfectly"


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


def find_separation(loss: Loss, rank: Rank, coef: Array) -> Separation | None:
    """`coef` is as far as Newton's method got; the rows that it predicts well are suspects."""
    rows, family = loss.rows, loss.family
    if complete := complete_separation(loss, coef, rank.lengths):
        return complete
    if (found := _recession(rows, loss, rank, coef)) is None:
        return None
    recession, at, pairs = found
    direction = recession.centred(recession.inside, coef.shape)
    columns = _leading_columns(loss, rank.lengths, direction, 1e-6)
    all_stakes = rows.reduce(lambda batch: _stakes(family, batch)[1].sum(axis=1))
    overlapping = np.bincount(pairs, minlength=len(all_stakes)) < all_stakes
    if not overlapping.any():
        return Separation(columns, rows.n_rows, complete=True)
    apart: tuple[int, ...] = ()
    if isinstance(family, Multinomial):
        touching = {*family.first[overlapping], *family.second[overlapping]}
        apart = tuple(k for k in range(family.n_classes) if k not in touching)
    return Separation(columns, len(np.unique(at)), False, apart, recession)


def _recession(
    rows: Rows, loss: Loss, rank: Rank, coef: Array
) -> tuple[Recession, Array, Array] | None:
    """With the row and the pair of each separated unit."""
    family = loss.family

    def suspects(batch: Batch) -> tuple[Array, Array, Array]:
        sides, has_stake = _stakes(family, batch)
        clear = sides * family.pair_margins(batch.scores(coef)) > _SUSPECT_MARGIN
        return sides, has_stake & clear, has_stake & ~clear

    # A separating direction must leave the margins of all other rows as they are.
    root = _root_of_pairs(rows, family, lambda batch: batch.weighted(1.0 * suspects(batch)[2]))
    root.reshape(-1, rows.n_columns)[:, rank.dropped()] = 0.0
    rest = find_rank(root, loss)
    free = rest.null_space().T[np.isin(rest.dropped() % rows.n_columns, rank.kept)]
    if not len(free):
        return None
    by_score = free.reshape(len(free), -1, rows.n_columns)

    def gains(batch: Batch) -> list[tuple[Array, Array, Array]]:
        found = []
        for pair, (sides, chosen, _) in enumerate(zip(*suspects(batch), strict=True)):
            direction, at = family.pair_directions[pair], np.flatnonzero(chosen)
            own, sizes = direction @ by_score, np.abs(direction) @ np.abs(by_score)
            at = at[batch.X[at].absolute().product(sizes.sum(axis=0)) > 0]  # few are touched at all
            pulls = _pulls(batch.X[at], own, sizes)
            moved = pulls.any(axis=0)
            gain, at = (pulls * sides[at]).T[moved], batch.rows.start + at[moved]
            found.append((gain, at, np.full(len(at), pair)))
        return found

    gain, at, pairs = map(np.concatenate, zip(*rows.reduce(gains), strict=True))
    if not len(gain):
        return None
    cone = Cone(gain)
    inside, gained = cone.widest_direction()
    if not gained.any():
        return None
    offsets = family.limit_offsets(rows.y, at[gained], pairs[gained], AT_THE_LIMIT)
    if not gained.all():  # the suspects that are cleared rule out some of the directions
        return _recession(rows.like(offset=offsets), loss, rank, np.zeros_like(coef))
    return Recession(free, cone, inside / (gain @ inside).min(), offsets, rest), at, pairs


def _stakes(family: Family, batch: Batch) -> tuple[Array, Array]:
    sides, has_stake = family.pair_sides(batch.y)
    return sides, batch.weighted(has_stake) > 0


def _root_of_pairs(rows: Rows, family: Family, weights: Callable[[Batch], Array]) -> Array:
    """Of all pairs together, over the solver's scores. `weights` gives a row for each pair."""
    if rows.n_scores == 1:
        return gram_root(rows, lambda batch: weights(batch)[0])

    def of_batch(batch: Batch) -> list[Array]:
        return [batch.X[own > 0].gram_root(own[own > 0]) for own in weights(batch)]

    roots = rows.reduce(of_batch, lambda first, second: [*map(stack_roots, first, second)])
    directions, n_scores = family.pair_directions, rows.n_scores - 1
    square = np.zeros((n_scores * rows.n_columns,) * 2)
    for first in range(0, len(roots), n_scores):
        pairs = zip(directions[first : first + n_scores], roots[first:], strict=False)
        square = stack_roots(square, np.vstack([np.kron(*pair) for pair in pairs]))
    return square


def _pulls(X: Block, directions: Array, sizes: Array) -> Array:
    """How each row's margin moves in each direction; exactly 0 where it is only rounding."""
    pulls = X.product(directions)
    pulls[np.abs(pulls) <= ZERO * X.absolute().product(sizes)] = 0.0
    return pulls


def _leading_columns(loss: Loss, lengths: Array, centred: Array, share: float) -> tuple[int, ...]:
    """The columns with a real part in a direction, largest first; the intercept only if alone."""
    size = np.abs(np.atleast_2d(loss.uncentred(centred))).max(axis=0) * lengths
    if loss.rows.intercept and size[1:].any():
        size[0] = 0.0
    order = np.argsort(-size, kind="stable")
    return tuple(order[size[order] > share * size.max()].tolist())
