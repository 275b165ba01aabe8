"""The scores and outcomes of the training rows, or of rows that are given."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from logitkit.data.device_rows import rows_for
from logitkit.design.design import Design
from logitkit.design.response import Response, Weighting
from logitkit.family import BINOMIAL, Multinomial, binomial
from logitkit.family.multinomial import log_softmax
from logitkit.fitting.record import Fit
from logitkit.inference.evaluation.given import Given, read_rows
from logitkit.inference.prediction import scores_of
from logitkit.inference.results import Results
from logitkit.typedefs import Array

Origin = Literal["training", "given", "cross-validated"]
_MOST_LOSS = -math.log(np.finfo(float).eps)


class Scored(NamedTuple):
    origin: Origin
    scores: Array  # with a row per class past two; ±AT_THE_LIMIT for certainty
    y: Array
    weights: Array  # all above 0
    sizes: Array  # the sampling weight of one of the row's observations
    n_used: int
    n_missing: int
    weighting: Weighting


def of_training_rows(results: Results) -> Scored:
    with results.training.whole_rows(
        "Evaluating", ", or pass the rows to evaluate as data"
    ) as fitted:
        design = fitted.design
        z = design_scores(results.fit, design)
    return scored_from("training", z, design.response, design.n_missing)


def of_data(results: Results, given: Given) -> Scored:
    rows = read_rows(results, given)
    scored = scored_from("given", rows.scores, rows.response, rows.n_missing)
    return scored._replace(origin="training") if _is_training(results.fit, scored) else scored


def row_losses(scores: Array, y: Array) -> Array:
    """As in scikit-learn, no probability is taken to be under the precision of a float."""
    if scores.ndim == 1:
        return np.asarray(binomial.row_terms(np.clip(scores, -_MOST_LOSS, _MOST_LOSS), y)[0])
    return np.minimum(-log_softmax(scores)[y.astype(np.intp), np.arange(len(y))], _MOST_LOSS)


def design_scores(fit: Fit, design: Design) -> Array:
    X, coef = design.X, fit.scoring_coef()
    rows = rows_for(X)(
        X, design.response.y, None, None, np.zeros(X.shape[1]), design.encoding.intercept,
        may_compile=False,
    )  # fmt: skip
    z = np.concatenate(rows.reduce(lambda batch: [scores_of(fit, batch.X, coef)]), axis=-1)
    return z if design.offset is None else np.asarray(z + design.offset)


def scored_from(origin: Origin, z: Array, response: Response, n_missing: int) -> Scored:
    weights = np.ones(len(response.y)) if response.weights is None else response.weights
    sizes, used = np.ones(len(weights)), weights > 0
    if response.weighting in ("sampling", "relative"):
        sizes = weights if response.trials is None else weights / np.maximum(response.trials, 1)
    return Scored(
        origin, z[..., used], response.y[used], weights[used], sizes[used], response.n_used,
        n_missing, response.weighting,
    )  # fmt: skip


def _is_training(fit: Fit, scored: Scored) -> bool:
    """By their count and their deviance, which their order does not change."""
    if scored.n_used != fit.n_used:
        return False
    family = BINOMIAL if scored.scores.ndim == 1 else Multinomial(len(scored.scores), "free")
    losses = family.row_terms(scored.scores - fit.prevalence_shift(), scored.y)[0]
    if scored.scores.ndim == 1 and (scored.y % 1).any():
        losses = losses - binomial.saturated_loss(scored.y)
    return math.isclose(2 * scored.weights @ losses, fit.deviance, rel_tol=1e-7, abs_tol=1e-6)
