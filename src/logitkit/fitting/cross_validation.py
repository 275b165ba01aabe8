"""The held-out loss of a path, fold by fold."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from logitkit import progress
from logitkit.data.threads import map_in_order
from logitkit.design.design import Design
from logitkit.design.response import reweighted
from logitkit.devices import NUMPY, namespace, to_host
from logitkit.errors import InputError, LogitkitError, quoted
from logitkit.fitting.folds import Fold, Part
from logitkit.fitting.options import Options
from logitkit.fitting.path.tracing import trace
from logitkit.fitting.problem import Problem, pose
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array

_CHUNK_CELLS = 1_000_000
_THREADED_CELLS = 500_000


def held_out_losses(design: Design, options: Options, alphas: Array, folds: list[Fold]) -> Array:
    """The summed loss, with a row per fold and a column for each of the falling alphas."""
    refuse_lacking_class(design, folds)

    def of_fold(fold: Fold) -> Array:
        problem = training_problem(design, options, fold.training)
        coefs = trace(problem, options, alphas)
        per_chunk = max(_CHUNK_CELLS // (problem.rows.n_columns * problem.rows.n_scores), 1)
        chunks = itertools.batched(coefs, per_chunk, strict=False)
        return np.concatenate([summed_losses(problem, np.array(c), fold.held_out) for c in chunks])

    return np.array(list(each_fold(design, of_fold, folds)))


def training_problem(design: Design, options: Options, training: Part) -> Problem:
    return pose(design.relearned(reweighted(design.response, *training)), options, penalised=True)


def each_fold[Item, Result](
    design: Design, function: Callable[[Item], Result], folds: Sequence[Item]
) -> Iterator[Result]:
    """`map`, on threads where one fit cannot keep them all busy. An error names its fold."""
    X = design.X
    is_tall = isinstance(X, np.ndarray) and len(X) > 20 * X.shape[1]
    is_busy = is_tall or isinstance(X, DeviceMatrix)
    side_by_side = X.size > _THREADED_CELLS and not is_busy and design.relearn is None
    results = map_in_order(function, folds) if side_by_side else map(function, folds)
    for done in range(len(folds)):
        progress.report("Cross-validating", done, len(folds))
        try:
            with progress.listening(None):
                result = next(results)
        except LogitkitError as error:
            error.args = (f"In fold {done + 1} of {len(folds)}: {error}",)
            raise
        yield result


def refuse_lacking_class(design: Design, folds: list[Fold]) -> None:
    outcome = design.outcome
    for number, fold in enumerate(folds, 1):
        response = reweighted(design.response, *fold.training)
        shares = response.class_shares or (1 - response.event_rate, response.event_rate)
        if min(shares) <= 1e-15:
            k = int(np.argmin(shares))
            label = outcome.classes[1 - k if outcome.event == 0 else k]
            name = ("failure", "success")[k] if outcome.counts else f"row of class {quoted(label)}"
            raise InputError(
                f"Fold {number} has no {name} to train on: the class is too rare for these folds. "
                "Stratified folds need two rows of each class. Merge it or leave it out."
            )


def summed_losses(problem: Problem, coefs: Array, part: Part) -> Array:
    """The summed loss on some rows, for each of several raw coefficients."""
    X, offset = problem.rows.X, problem.rows.offset
    family, skip = problem.loss("free").family, int(problem.rows.intercept)
    flat = coefs.reshape(-1, coefs.shape[-1])
    used = np.flatnonzero(flat[:, skip:].any(axis=0))
    slopes, rows = flat[:, used + skip], np.flatnonzero(part.weights)
    height = _CHUNK_CELLS // (len(flat) + len(used) * isinstance(X, np.ndarray)) + 1
    if isinstance(X, DeviceMatrix):
        height = X.tile_height(2 * len(flat))
    totals, near = np.zeros(len(coefs)), problem.rows.near
    for first in range(0, len(rows), height):
        chosen = rows[first : first + height]
        if isinstance(X, np.ndarray):
            scores = slopes @ X[np.ix_(chosen, used)].T
        else:
            scores = X[chosen].columns(used).product(slopes)
        scores += near(flat[:, :1] * skip)
        if offset is not None:
            scores += near(offset[chosen])
        xp, y, weights = namespace(scores), near(part.y[chosen]), near(part.weights[chosen])
        scores = xp.reshape(scores, (*coefs.shape[:-1], -1))
        losses = [family.row_terms(scores[i, ...], y)[0] @ weights for i in range(len(coefs))]
        totals += losses if xp is NUMPY else to_host(xp.stack(losses))
    return totals
