"""Scores of new rows where they may be infinite, and intervals for their probabilities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from logitkit.design.encoding import Encoding
from logitkit.design.scoring import map_rows, plus_offset
from logitkit.family.binomial import sigmoid
from logitkit.family.multinomial import softmax
from logitkit.fitting.limit import limit_scores, pull_of
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference import wald
from logitkit.inference.covariance import by_class
from logitkit.matrix import Block
from logitkit.matrix.blocks import row_forms
from logitkit.typedefs import Array


def scores_of(fit: Fit, X: Block, coef: Array) -> Array:
    """`coef` is the fit's `scoring_coef`. A score at its limit is ±AT_THE_LIMIT."""
    return X.product(coef) if fit.limit is None else limit_scores(X, fit.limit)


def separated_scores(fit: Fit, encoding: Encoding, data: Any, offset: Any, strict: bool) -> Array:
    coef = fit.scoring_coef()
    z, offset = map_rows(encoding, lambda X: scores_of(fit, X, coef), data, offset, strict)
    return plus_offset(np.where(np.abs(z) == AT_THE_LIMIT, np.copysign(math.inf, z), z), offset)


def idle_direction(fit: Fit, encoding: Encoding) -> Array:
    """A change in the coefficients that moves no training row, as an empty cell's does not.

    What it moves, the data do not decide. A term that is dropped whole is not part of the model,
    and adds nothing to it.
    """
    dropped, direction = {alias.column for alias in fit.aliases}, np.zeros(fit.coef.shape[-1])
    terms = encoding.columns_by_term().values() if dropped and not fit.alpha else ()
    partly = {j for columns in terms if not dropped.issuperset(columns) for j in columns}
    for i, alias in enumerate(fit.aliases):
        if alias.column in partly and len(alias.multiples) == len(alias.repeats):
            direction[alias.column] = share = math.log(2 + i)  # unlike, so that none cancel
            direction[list(alias.repeats)] -= share * np.array(alias.multiples)
    return direction


def is_moved(pull: Array, size: Array) -> Array:
    """By the idle direction, beyond the accuracy of an alias."""
    return np.asarray(np.abs(pull) > 1e-6 * size + 1e-9)


def intervals(
    fit: Fit, encoding: Encoding, root: Array, level: float, data: Any, offset: Any, strict: bool
) -> Array:
    """Wald's, on the log odds. For a probability at its limit, or undecided, they span 0 to 1."""
    coef, root, reach = fit.scoring_coef(), by_class(fit, root), wald.quantile(level)
    idle = idle_direction(fit, encoding)

    def log_odds_and_errors(X: Block) -> Array:
        z, variances = scores_of(fit, X, coef), row_forms(X, root)
        if z.ndim == 2:
            z, variances = _against_the_rest(z, variances)
        if idle.any():
            variances[..., is_moved(*pull_of(X, idle))] = AT_THE_LIMIT
        return np.array([z, np.sqrt(np.maximum(variances, 0.0))])

    (z, se), offset = map_rows(encoding, log_odds_and_errors, data, offset, strict)
    z = plus_offset(z, offset).T
    bounds = sigmoid(z[..., None] + reach * se.T[..., None] * np.array([-1.0, 1.0]))
    bounds[np.abs(z) > AT_THE_LIMIT / 2] = 0.0, 1.0
    return bounds


def log_odds_against_the_rest(scores: Array, k: int) -> Array:
    others = np.delete(scores, k, axis=0)
    top = others.max(axis=0)
    return np.asarray(scores[k] - top - np.log(np.exp(others - top).sum(axis=0)))


def _against_the_rest(scores: Array, covariances: Array) -> tuple[Array, Array]:
    """The log odds of each class against all others, and their variances."""
    log_odds, variances = np.empty((2, *scores.shape))
    for k in range(len(scores)):
        log_odds[k] = log_odds_against_the_rest(scores, k)
        gradient = np.insert(-softmax(np.delete(scores, k, axis=0)), k, 1.0, axis=0)
        variances[k] = np.einsum("ki,kli,li->i", gradient, covariances, gradient)
    return log_odds, variances
