"""Proves separation: finds a direction that improves some rows for ever and harms none.

The unit is a row and a pair of classes, one of them the row's own. Two classes make one pair.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.rows import Batch, Rows, add_each
from logitkit.design.response import Outcome
from logitkit.errors import InputError, SeparationError, counted, listed
from logitkit.family import Family, Multinomial
from logitkit.fitting.aliasing import Rank
from logitkit.fitting.cone import ZERO, Cone, distinct_directions
from logitkit.fitting.overlap import needs_elimination, rank_of_pairs
from logitkit.loss import Loss
from logitkit.matrix import Block
from logitkit.matrix.elimination import ROUNDING
from logitkit.typedefs import Array

# By the time Newton's method drifts, every separated row is this far onto its own side.
_SUSPECT_MARGIN = 5.0
# As good as an infinite score, without the NaN of infinity times zero.
AT_THE_LIMIT = 1e100
_SETTLED_MARGIN = 20.0
_BYTES_PER_GAIN, _FEW_GAINS = 40, 1_000_000  # with the copies that the cone makes


class Marks(NamedTuple):
    """Some units of one part of the rows, compressed, each with the number of its constraint."""

    packed: bytes
    holds: Array  # for each constraint, whether its units are marked

    @classmethod
    def of(cls, at: Array, pairs: Array, constraints: Array, count: int) -> Marks:
        table = np.array([np.diff(at, prepend=0), pairs, constraints], np.int64)
        return cls(zlib.compress(table.data, 1), np.ones(count, bool))

    def units(self) -> tuple[Array, Array]:
        """The row and the pair of each."""
        table = np.frombuffer(zlib.decompress(self.packed), np.int64).reshape(3, -1)
        is_marked = self.holds[table[2]]
        return np.cumsum(table[0])[is_marked], table[1][is_marked]


class Recession(NamedTuple):
    """The directions in which the loss falls for ever, where some rows are not separated."""

    free: Array  # a row for each centred direction, in the solver's scores, that spans them
    cone: Cone  # of the combinations of those that harm no row
    inside: Array  # one that gains in every separated pair
    marks: list[Marks]  # those pairs, in each part of the rows
    family: Family
    rank: Rank  # of the other pairs, over all of the solver's scores

    def rows_at_limit(self, rows: Rows) -> Rows:
        marks, family = self.marks, self.family

        def at_limit(part: Rows) -> Rows:
            offsets = _limit_offsets(family, marks, part)
            return part.like(offset=offsets + (0.0 if part.offset is None else part.offset))

        return rows.changed(at_limit)

    def n_units(self) -> int:
        return sum(len(own.units()[0]) for own in self.marks)

    def over_separated[Result](
        self, rows: Rows, function: Callable[[Rows, Array], Result]
    ) -> Result:
        """The sum of `function` of each part, and of the positions of its separated rows."""
        marks = self.marks
        return rows.over_parts(
            lambda part: function(part, np.unique(marks[part.number].units()[0]))
        )

    def is_exceeded_by(self, other: Separation) -> bool:
        return other.recession is None or other.recession.n_units() > self.n_units()

    def far_enough(self, loss: Loss, coef: Array) -> Array:
        """The multiple of `inside` that takes the centred `coef` close to the limit."""
        family, direction = loss.family, self.centred(self.inside, coef.shape)

        def stretch(batch: Batch) -> float:
            assert batch.offset is not None
            is_far = np.abs(np.atleast_2d(batch.offset)) > AT_THE_LIMIT / 2
            at = np.flatnonzero(is_far.any(axis=0))
            X, sides = batch.X[at], family.pair_sides(batch.y[at])[0]
            short = _SETTLED_MARGIN - sides * family.pair_margins(X.product(coef))
            needed = short / (sides * family.pair_margins(X.product(direction)))
            is_separated = sides * family.pair_margins(batch.offset[..., at]) > AT_THE_LIMIT / 2
            return float(needed.max(where=is_separated, initial=1.0))

        return self.rows_at_limit(loss.rows).reduce(stretch, max) * self.inside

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


def find_separation(
    loss: Loss, rank: Rank, coef: Array, known: Recession | None = None
) -> Separation | None:
    """`coef` is as far as Newton's method got; the rows that it predicts well are suspects.

    So are those that are `known`, however rounding leaves their scores.
    """
    rows, family = loss.rows, loss.family
    if complete := complete_separation(loss, coef, rank.lengths):
        return complete
    suspecting = replace(loss, rows=known.rows_at_limit(rows)) if known else loss
    if (recession := _recession(suspecting, rank, coef)) is None:
        return None
    direction = recession.centred(recession.inside, coef.shape)
    columns = _leading_columns(loss, rank.lengths, direction, 1e-6)
    all_stakes = rows.reduce(lambda batch: _stakes(family, batch)[1].sum(axis=1))
    by_pair, n_rows = np.zeros_like(all_stakes), 0
    for at, pairs in (own.units() for own in recession.marks):
        by_pair += np.bincount(pairs, minlength=len(all_stakes))
        n_rows += len(np.unique(at))
    overlapping = by_pair < all_stakes
    if not overlapping.any():
        return Separation(columns, rows.n_rows, complete=True)
    apart: tuple[int, ...] = ()
    if isinstance(family, Multinomial):
        touching = {*family.first[overlapping], *family.second[overlapping]}
        apart = tuple(k for k in range(family.n_classes) if k not in touching)
    return Separation(columns, n_rows, False, apart, recession)


def separation_within(loss: Loss, movable: Array, sides: Array) -> Separation | None:
    """Through the `movable` of a solver's coefficients, each only towards its side if it has one.

    The rows' offsets hold the scores that the solver has reached.
    """
    rows = loss.rows
    coef = np.zeros((rows.n_scores, rows.n_columns))
    _, free, found = _suspect_gains(loss, coef, movable, is_fine=False)
    if not (count := sum(len(own) for own, _ in found)):
        return None
    walls = (free * sides).T
    gain = np.concatenate([*(own for own, _ in found), walls[walls.any(axis=1)]])
    inside, gained = Cone(gain).widest_direction()
    if not gained[:count].any():
        return None
    direction = loss.centred(inside @ free)
    lengths = np.sqrt(rows.moments()[1])
    n_rows = sum(len(np.unique(own.units()[0])) for own in _marked(found, gained))
    return Separation(_leading_columns(loss, lengths, direction, 1e-6), n_rows, complete=False)


def _recession(loss: Loss, rank: Rank, coef: Array) -> Recession | None:
    family, n_columns = loss.family, loss.rows.n_columns
    movable = np.isin(np.arange(len(loss.coded(coef))) % n_columns, rank.kept)
    is_fine = needs_elimination(loss, rank)
    rest, free, found = _suspect_gains(loss, coef, movable, is_fine)
    if not any(len(own) for own, _ in found):
        return None
    cone = Cone(gain := np.concatenate([own for own, _ in found]), is_fine)
    inside, gained = cone.widest_direction()
    if not gained.any():
        return None
    marks = _marked(found, gained)
    if not gained.all():  # the suspects that are cleared rule out some of the directions
        rows = loss.rows.changed(lambda part: part.like(offset=_limit_offsets(family, marks, part)))
        return _recession(replace(loss, rows=rows), rank, np.zeros_like(coef))
    return Recession(free, cone, inside / (gain @ inside).min(), marks, family, rest)


def _suspect_gains(
    loss: Loss, coef: Array, movable: Array, is_fine: bool
) -> tuple[Rank, Array, list[tuple[Array, Marks]]]:
    """The rank of the other units, the directions that it leaves, and each part's gains."""
    rows, family = loss.rows, loss.family

    def suspects(batch: Batch) -> tuple[Array, Array, Array]:
        sides, has_stake = _stakes(family, batch)
        clear = sides * family.pair_margins(batch.scores(coef)) > _SUSPECT_MARGIN
        return sides, has_stake & clear, has_stake & ~clear

    # A separating direction must leave the margins of all other rows as they are.
    rest = rank_of_pairs(
        loss, lambda batch: batch.weighted(1.0 * suspects(batch)[2]), movable, is_fine
    )
    free = rest.null_space().T[movable[rest.dropped()]]
    if not len(free):
        return rest, free, []
    by_score = free.reshape(len(free), -1, rows.n_columns)

    def gains(batch: Batch) -> list[tuple[Array, Array, Array]]:
        found = []
        for pair, (sides, chosen, _) in enumerate(zip(*suspects(batch), strict=True)):
            direction, at = family.pair_directions[pair], np.flatnonzero(chosen)
            own, sizes = direction @ by_score, np.abs(direction) @ np.abs(by_score)
            at = at[batch.X[at].absolute().product(sizes.sum(axis=0)) > 0]  # few are touched at all
            pulls = _pulls(batch.X[at], own, sizes, ROUNDING if is_fine else ZERO)
            moved = pulls.any(axis=0)
            gain, at = (pulls * sides[at]).T[moved], batch.rows.start + at[moved]
            found.append((gain, at, np.full(len(at), pair)))
        return found

    def constraints(part: Rows) -> tuple[int, list[tuple[Array, Marks]]]:
        """Of the units whose gains differ by a factor, the least stands for all."""
        gain, at, pairs = map(np.concatenate, zip(*part.reduce(gains), strict=True))
        order = np.argsort(np.abs(gain).max(axis=1), kind="stable")
        first, copy_of = distinct_directions(gain[order])
        marks = Marks.of(at, pairs, copy_of[np.argsort(order)], len(first))
        return first.size * len(free), [(gain[order[first]], marks)]

    def together(
        first: tuple[int, list[Any]], second: tuple[int, list[Any]]
    ) -> tuple[int, list[Any]]:
        return add_each(first, second) if first[0] <= most else (first[0] + second[0], [])

    most = max(rows.spare_bytes // _BYTES_PER_GAIN, _FEW_GAINS)
    size, found = rows.over_parts(constraints, together)
    if size > most:
        raise InputError(
            "Some rows may be separated, but settling that needs "
            f"{size * _BYTES_PER_GAIN / 1e9:.1f} GB in one place. Raise the memory budget, or use "
            "Firth's estimate (firth=True) or a ridge penalty (alpha=0.01, l1_ratio=0)."
        )
    return rest, free, found


def _marked(found: list[tuple[Array, Marks]], gained: Array) -> list[Marks]:
    by_part = np.split(gained, np.cumsum([len(own) for own, _ in found]))
    return [own._replace(holds=holds) for (_, own), holds in zip(found, by_part, strict=False)]


def _limit_offsets(family: Family, marks: list[Marks], part: Rows) -> Array:
    return family.limit_offsets(part.y, *marks[part.number].units(), AT_THE_LIMIT)


def _stakes(family: Family, batch: Batch) -> tuple[Array, Array]:
    sides, has_stake = family.pair_sides(batch.y)
    return sides, batch.weighted(has_stake) > 0


def _pulls(X: Block, directions: Array, sizes: Array, rounding: float) -> Array:
    """How each row's margin moves in each direction; exactly 0 where it is only rounding."""
    pulls = X.product(directions)
    pulls[np.abs(pulls) <= rounding * X.absolute().product(sizes)] = 0.0
    return pulls


def _leading_columns(loss: Loss, lengths: Array, centred: Array, share: float) -> tuple[int, ...]:
    """The columns with a real part in a direction, largest first; the intercept only if alone."""
    size = np.abs(np.atleast_2d(loss.uncentred(centred))).max(axis=0) * lengths
    if loss.rows.intercept and size[1:].any():
        size[0] = 0.0
    order = np.argsort(-size, kind="stable")
    return tuple(order[size[order] > share * size.max()].tolist())
