"""The rank of some rows and pairs of classes, whose null space holds any separating direction."""

from collections.abc import Callable

import numpy as np

from logitkit.data.roots import gram_root
from logitkit.data.rows import Batch
from logitkit.fitting.aliasing import Rank, find_rank
from logitkit.loss import Loss
from logitkit.matrix.dense import stack_roots, triangle_of
from logitkit.matrix.elimination import clean_product, leading_rows
from logitkit.typedefs import Array

# A value this many times its column's typical size hides the other rows from a Gram root.
_OUTLIER = 1e5
_ELIMINATION_WORK = 1e8


def needs_elimination(loss: Loss, rank: Rank) -> bool:
    """Whether a Gram root would take real differences for rounding, and elimination is quick."""
    rows, n_scores = loss.rows, loss.family.pair_directions.shape[1]
    if rows.n_rows * n_scores * (n_scores * rows.n_columns) ** 2 > _ELIMINATION_WORK:
        return False
    if rows.on_device:  # elimination would fetch the rows themselves
        return False
    if not rank.is_well_conditioned():
        return True

    def logs(batch: Batch) -> Array:
        sizes = np.abs(batch.X.product(np.eye(rows.n_columns)))
        return np.array([np.log(np.where(sizes > 0, sizes, 1.0)).sum(1), (sizes > 0).sum(1)])

    total, count = rows.reduce(logs)
    return bool((rows.moments()[2] > _OUTLIER * np.exp(total / np.maximum(count, 1))).any())


def rank_of_pairs(
    loss: Loss, weights: Callable[[Batch], Array], movable: Array, by_elimination: bool
) -> Rank:
    """Over the solver's scores, of which only the `movable` count. `weights` has a row per pair."""
    root = _root_of_pairs(loss, weights) * movable
    rank = find_rank(root, loss)
    if not by_elimination:
        return rank

    def spanning(*stacks: Array) -> Array:
        rows = np.vstack(stacks)
        return np.asarray(rows[leading_rows(rows).chosen])

    def margins(batch: Batch) -> Array:
        X = batch.X.product(np.eye(loss.rows.n_columns)).T
        pairs = zip(loss.family.pair_directions, weights(batch), strict=True)
        return np.vstack([np.kron(pair, X[own > 0]) * movable for pair, own in pairs])

    span = leading_rows(loss.rows.reduce(lambda batch: spanning(margins(batch)), spanning))
    # Among near repeats, elimination can magnify rounding into a pivot. Directions that move no
    # single row by more than rounding are null, whatever it says.
    if len(span.chosen) > len(rank.kept):
        null = rank.null_space()
        if not loss.rows.reduce(lambda batch: clean_product(margins(batch), null).any(), max):
            return rank
    kept = np.setdiff1d(np.arange(len(movable)), span.spare)
    parts = np.eye(len(movable))[kept]
    parts[:, span.spare] = -span.null_space[kept]
    return Rank(kept, triangle_of(root[:, kept]), parts, rank.lengths)


def _root_of_pairs(loss: Loss, weights: Callable[[Batch], Array]) -> Array:
    rows, directions = loss.rows, loss.family.pair_directions
    if rows.n_scores == 1:
        return gram_root(rows, lambda batch: weights(batch)[0])

    def of_batch(batch: Batch) -> list[Array]:
        return [batch.X[own > 0].gram_root(own[own > 0]) for own in weights(batch)]

    roots = rows.reduce(
        of_batch, lambda first, second: [*map(stack_roots, first, second, strict=True)]
    )
    n_scores = directions.shape[1]
    square = np.zeros((n_scores * rows.n_columns,) * 2)
    for first in range(0, len(roots), n_scores):
        pairs = zip(directions[first : first + n_scores], roots[first:], strict=False)
        square = stack_roots(square, np.vstack([np.kron(*pair) for pair in pairs]))
    return square
