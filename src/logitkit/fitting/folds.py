"""Divides the rows into folds, and gives each fold's training and held-out parts."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.design import Design
from logitkit.design.limits import check_memory
from logitkit.design.response import Response
from logitkit.errors import InputError, counted, first_line, quoted
from logitkit.typedefs import Array


class Part(NamedTuple):
    """The rows' outcomes and weights in one part of a fold. Rows outside it weigh nothing."""

    y: Array
    weights: Array


class Fold(NamedTuple):
    training: Part
    held_out: Part


def make_folds(design: Design, folds: Any, seed: int) -> list[Fold]:
    """`folds` is a number, a scikit-learn splitter, or pairs of training and held-out rows."""
    response, groups = design.response, design.groups
    check_fold_count(folds, response.y, groups)
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        if folds < 2:
            raise InputError(f"folds must be 2 or more, not {quoted(folds)}.")
        if groups is None:
            return list(_stratified(response, int(folds), seed))
        fold_of = _by_group(response, groups, int(folds), seed)
        return [_of_rows(response, fold_of != k, fold_of == k) for k in range(int(folds))]
    n_rows = len(response.y)
    try:
        if design.kept_rows is not None and hasattr(folds, "test_fold"):
            folds, groups = folds.split(), None  # a PredefinedSplit counts all rows
        if hasattr(folds, "split") and not isinstance(folds, str):
            folds = folds.split(np.empty((n_rows, 1)), _classes(response), groups)
        elif groups is not None:
            raise ValueError("groups have no effect on folds that are given as rows")
        elif design.kept_rows is not None:  # the pairs count the rows that were left out too
            kept = design.kept_rows
            folds = [[_mask(rows, len(kept))[kept] for rows in pair] for pair in folds]
        made = [_of_rows(response, training, held_out) for training, held_out in folds]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "folds must be a number, a scikit-learn splitter, or pairs of training and held-out "
            f"rows that suit the data: {first_line(error)}"
        ) from error
    if not made:
        raise InputError("folds gives no folds.")
    return made


def check_fold_count(folds: Any, y: Array, groups: Any) -> None:
    """Each fold has two weights for every row, so leaving one out takes the square of the rows."""
    count = min(int(folds), len(y)) if isinstance(folds, Integral) else 0
    with suppress(AttributeError, TypeError, ValueError):  # splitting says what is wrong
        count = folds.get_n_splits(y, y, groups)
    check_memory(2 * int(count) * len(y), f"The weights of {count:,} folds", 1, "Use fewer.")


def _of_rows(response: Response, training: Any, held_out: Any) -> Fold:
    y, weights = response.y, 1.0 if response.weights is None else response.weights
    parts = (
        np.bincount(np.arange(len(y))[rows], minlength=len(y)) for rows in (training, held_out)
    )
    return Fold(*(Part(y, weights * times) for times in parts))


def _mask(rows: Any, n_rows: int) -> Array:
    mask = np.zeros(n_rows, bool)
    mask[rows] = True
    return mask


def _classes(response: Response) -> Array:
    return np.rint(response.y).astype(np.intp)


def _stratified(response: Response, n_folds: int, seed: int) -> Iterator[Fold]:
    """Deals the observations of each class out to the folds, so that each gets its share.

    A row with a frequency weight, or with trials, is that many observations.
    """
    y, n_rows = response.y, len(response.y)
    weights = np.ones(n_rows) if response.weights is None else response.weights
    is_counted = response.weighting in ("none", "frequency")
    splits_trials = is_counted and response.trials is not None
    if splits_trials:
        events = np.rint(y * weights)
        counts, classes = np.append(weights - events, events), np.repeat([0, 1], n_rows)
    else:
        counts, classes = weights if is_counted else weights > 0, _classes(response)
    order = np.argsort(classes.astype(np.int16), kind="stable")
    ends = np.append(0, np.cumsum(counts[order].astype(np.int64)))
    if ends[-1] < n_folds:
        raise InputError(f"{n_folds:,} folds need as many rows, but there are {ends[-1]:,}.")
    # Each run of n_folds observations goes round the folds, from a start of its own.
    rounds, rest = np.divmod(ends, n_folds)
    starts = (_scrambled(rounds, seed) % np.uint64(n_folds)).astype(np.int64)
    for fold in range(n_folds):
        held = np.empty(len(counts))
        held[order] = np.diff(rounds + ((fold - starts) % n_folds < rest))
        if splits_trials:
            yield Fold(*(_shares(*part.reshape(2, -1)) for part in (counts - held, held)))
        else:
            held *= 1.0 if is_counted else weights
            yield Fold(Part(y, weights - held), Part(y, held))


def _shares(failures: Array, successes: Array) -> Part:
    return Part(successes / np.maximum(failures + successes, 1.0), failures + successes)


def _scrambled(numbers: Array, seed: int) -> Array:
    """A random number that depends on each number alone."""
    state = numbers.astype(np.uint64)
    for key in np.random.default_rng(seed).integers(2**63, size=3, dtype=np.uint64):
        state = (state + key) * (2 * key + 1)
        state ^= state >> np.uint64(32)
    return state


def _by_group(response: Response, groups: Array, n_folds: int, seed: int) -> Array:
    """Each row's fold. Groups are dealt out by their rarest class, and then by size."""
    groups = np.unique(groups, return_inverse=True)[1]
    classes, sizes = _classes(response), np.bincount(groups, response.weights)
    if np.count_nonzero(sizes) < n_folds:
        found = counted(int(np.count_nonzero(sizes)), "group")
        raise InputError(f"{n_folds:,} folds need as many groups, but the data has {found}.")
    rarest = np.full(len(sizes), len(classes))
    np.minimum.at(rarest, groups, np.bincount(classes)[classes])
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -sizes, rarest, sizes == 0))
    laps, place = np.divmod(np.arange(len(sizes)), n_folds)
    fold_of = np.empty(len(sizes), np.intp)
    fold_of[order] = np.where(laps % 2, n_folds - 1 - place, place)
    return fold_of[groups]
