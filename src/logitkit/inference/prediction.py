"""Scores of new rows where they may be infinite, and intervals for their probabilities."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.encoding import Encoding
from logitkit.design.response import predicted_classes
from logitkit.design.scoring import map_rows, plus_offset
from logitkit.design.scoring import scores as linear_scores
from logitkit.devices import namespace, rows_first, to_host, total
from logitkit.family import probabilities
from logitkit.family.binomial import sigmoid
from logitkit.family.multinomial import softmax
from logitkit.fitting.limit import limit_scores, pull_of
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.covariance import by_class
from logitkit.matrix import Block
from logitkit.matrix.blocks import row_forms
from logitkit.typedefs import Array, Label

_PIECE_CELLS = 10_000_000
# From data, its offset and whether to be strict: scores, with the rows as their last axis.
type Score = Callable[[Any, Any, bool], Array]
type Finish = Callable[[Array], Array]  # from scores to what the user asked for


class Scorer(NamedTuple):
    """The part of a model that scores rows."""

    fit: Fit
    encoding: Encoding
    coef: Array

    @classmethod
    def of(cls, fit: Fit, encoding: Encoding) -> Scorer:
        return cls(fit, encoding, fit.scoring_coef())

    def scores(self, data: Any, offset: Any, strict: bool) -> Array:
        """A score at its limit is infinite."""
        fit, encoding, coef = self
        if fit.limit is None:
            return linear_scores(encoding, coef, data, offset, strict)
        z, offset = map_rows(encoding, lambda X: scores_of(fit, X, coef), data, offset, strict)
        xp = namespace(z)
        return plus_offset(xp.where(abs(z) == AT_THE_LIMIT, xp.copysign(math.inf, z), z), offset)


def scores_of(fit: Fit, X: Block, coef: Array) -> Array:
    """`coef` is the fit's `scoring_coef`. A score at its limit is ±AT_THE_LIMIT."""
    return X.product(coef) if fit.limit is None else limit_scores(X, fit.limit)


def unscored(scores: Array) -> Array:
    """Which rows have NaN for scores."""
    while scores.ndim > 1:
        scores = scores[0, ...]
    gaps: Array = namespace(scores).isnan(scores)
    return gaps


def labels(
    threshold: float, classes: Sequence[Label], positive: Label | None, strict: bool, scores: Array
) -> Array:
    """With NaN for the rows that have no scores, if there are any."""
    found = predicted_classes(probabilities(scores), threshold, classes, positive)
    if strict or not int(total(gaps := unscored(scores))):
        return found
    if isinstance(found, np.ndarray):
        return np.where(to_host(gaps), math.nan, found.astype(object))
    marked: Array = namespace(found).where(gaps, math.nan, found)
    return marked


def idle_direction(fit: Fit, encoding: Encoding) -> Array:
    """A change in the coefficients that moves no training row, as an empty cell's does not.

    What it moves, the data do not decide. A term that is dropped whole is not part of the model,
    and adds nothing to it.
    """
    dropped, direction = set(fit.dropped), np.zeros(fit.coef.shape[-1])
    terms = encoding.columns_by_term().values() if dropped and not fit.alpha else ()
    partly = {j for columns in terms if not dropped.issuperset(columns) for j in columns}
    for i, alias in enumerate(fit.aliases):
        if alias.column in partly and len(alias.multiples) == len(alias.repeats):
            direction[alias.column] = share = math.log(2 + i)  # unlike, so that none cancel
            direction[list(alias.repeats)] -= share * np.array(alias.multiples)
    return direction


def is_moved(pull: Array, size: Array) -> Array:
    """By the idle direction, beyond the accuracy of an alias."""
    moved: Array = abs(pull) > 1e-6 * size + 1e-9
    return moved


def scores_and_errors(
    fit: Fit, encoding: Encoding, root: Array, data: Any, offset: Any, strict: bool
) -> Array:
    """The log odds of the event, or of each class, stacked on their standard errors."""
    coef, root = fit.scoring_coef(), by_class(fit, root)
    idle = idle_direction(fit, encoding)

    def in_pieces(X: Block) -> Array:
        """Each row has a covariance between its classes."""
        if len(X) <= (height := _PIECE_CELLS // len(np.atleast_2d(coef)) ** 2):
            return log_odds_and_errors(X)
        pieces = [log_odds_and_errors(X[i : i + height]) for i in range(0, len(X), height)]
        joined: Array = namespace(pieces[0]).concat(pieces, axis=-1)
        return joined

    def log_odds_and_errors(X: Block) -> Array:
        z, variances = scores_of(fit, X, coef), row_forms(X, root)
        xp = namespace(z)
        if z.ndim == 2:
            z, variances = _against_the_rest(z, variances)
        if idle.any():
            variances = xp.where(is_moved(*pull_of(X, idle)), AT_THE_LIMIT, variances)
        both: Array = xp.stack([z, xp.sqrt(xp.maximum(variances, 0.0))])
        return both

    both, offset = map_rows(encoding, in_pieces, data, offset, strict)
    if offset is not None:
        both = namespace(both).stack([plus_offset(both[0, ...], offset), both[1, ...]])
    return both


def intervals(reach: float, both: Array) -> Array:
    """Wald's, on the log odds. For a probability at its limit, or undecided, they span 0 to 1."""
    xp = namespace(both)
    z, se = (rows_first(both[i, ...])[..., None] for i in range(2))
    bounds = sigmoid(z + float(reach) * se * xp.asarray(np.array([-1.0, 1.0])))
    widened: Array = xp.where(abs(z) > AT_THE_LIMIT / 2, np.array([0.0, 1.0]), bounds)
    return widened


def log_odds_against_the_rest(scores: Array, k: int) -> Array:
    xp, others = namespace(scores), _others(scores, k)
    top = xp.max(others, axis=0)
    log_odds: Array = scores[k, :] - top - xp.log(xp.sum(xp.exp(others - top), axis=0))
    return log_odds


def _others(scores: Array, k: int) -> Array:
    others: Array = namespace(scores).concat([scores[:k, :], scores[k + 1 :, :]])
    return others


def _against_the_rest(scores: Array, covariances: Array) -> tuple[Array, Array]:
    """The log odds of each class against all others, and their variances."""
    xp, log_odds, variances = namespace(scores), [], []
    for k in range(scores.shape[0]):
        log_odds.append(log_odds_against_the_rest(scores, k))
        rest = -softmax(_others(scores, k))
        gradient = xp.concat([rest[:k, :], xp.ones_like(rest[:1, :]), rest[k:, :]])
        variances.append(xp.einsum("ki,kli,li->i", gradient, covariances, gradient))
    return xp.stack(log_odds), xp.stack(variances)
