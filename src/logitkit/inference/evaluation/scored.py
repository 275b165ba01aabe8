"""The scores and outcomes of the training rows, or of rows that are given."""

import math
import sys
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.data.device_rows import rows_for
from logitkit.data.parts import LocalParts, Parts, each
from logitkit.design.design import Design
from logitkit.design.pieces import Piece
from logitkit.design.response import Response, Weighting
from logitkit.design.streams.stream import Stream
from logitkit.family import BINOMIAL, Multinomial, binomial
from logitkit.family.multinomial import log_softmax
from logitkit.fitting.record import Fit
from logitkit.inference.evaluation.given import (
    Given,
    GivenRows,
    no_rows,
    over_pieces,
    read_rows,
)
from logitkit.inference.prediction import scores_of
from logitkit.inference.results import Results
from logitkit.typedefs import Array

Origin = Literal["training", "given", "cross-validated"]
_MOST_LOSS = -math.log(np.finfo(float).eps)


class Scored(NamedTuple):
    scores: Array  # with a row per class past two; ±AT_THE_LIMIT for certainty
    y: Array
    weights: Array  # all above 0
    sizes: Array  # the sampling weight of one of the row's observations


class ScoredRows(NamedTuple):
    parts: Parts[Scored]
    origin: Origin
    n_used: int
    n_missing: int
    weighting: Weighting
    is_whole: bool = False  # they are one part, in memory

    @classmethod
    def whole(
        cls, scored: Scored, origin: Origin, response: Response, n_missing: int
    ) -> ScoredRows:
        parts = LocalParts[Scored]([scored], sys.maxsize)
        return cls(parts, origin, response.n_used, n_missing, response.weighting, True)


def of_training_rows(results: Results) -> ScoredRows:
    fit = results.fit
    with results.training.rows("Evaluating", ", or pass the rows to evaluate as data") as fitted:
        design, response = fitted.design, fitted.design.response
        if design.pieces is None:
            scored = scored_from(design_scores(fit, design), response)
            return ScoredRows.whole(scored, "training", response, design.n_missing)
        shape = Design(*design[:6])  # without its ways back to the rows
        parts = design.pieces.parts.changed(partial(_of_piece, fit, shape))
    return ScoredRows(parts, "training", response.n_used, design.n_missing, response.weighting)


def of_data(results: Results, given: Given) -> ScoredRows:
    if isinstance(given.data, Stream):
        rows = _of_stream(results, given)
    else:
        z, response, _, n_missing, _, _ = read_rows(results, given)
        rows = ScoredRows.whole(scored_from(z, response), "given", response, n_missing)
    return rows._replace(origin="training") if _is_training(results.fit, rows) else rows


def _of_piece(fit: Fit, shape: Design, piece: Piece) -> Scored:
    response = shape.response._replace(y=piece.y, weights=piece.weights, trials=piece.trials)
    design = shape._replace(X=piece.X, response=response, offset=piece.offset)
    return scored_from(design_scores(fit, design), response)


def _of_stream(results: Results, given: Given) -> ScoredRows:
    def read(_: Any, rows: GivenRows) -> tuple[Scored, list[float], Weighting]:
        scored, response = scored_from(rows.scores, rows.response), rows.response
        counts = [len(scored.y), response.n_used, rows.n_missing, scored.sizes.sum()]
        return scored, counts, response.weighting

    both = over_pieces(results, given, read)
    weighting = both.reduce(lambda own: own[2], lambda first, _: first)
    counts = np.array(each(both, lambda own: own[1]), np.float64)
    n_rows, n_used, n_missing, size = counts.sum(axis=0)
    if not n_rows:
        raise no_rows()
    factor = n_rows / size  # which gives sampling weights a mean of 1

    def scaled(found: tuple[Scored, Any, Any], _: None) -> Scored:
        own = found[0]
        return own if factor == 1 else Scored(*own[:2], own.weights * factor, own.sizes * factor)

    parts = both.mapped(scaled, [(int(i), None) for i in np.flatnonzero(counts[:, 0])])
    n_used = n_rows if weighting in ("sampling", "relative") else n_used
    return ScoredRows(parts, "given", int(n_used), int(n_missing), weighting)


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


def scored_from(z: Array, response: Response) -> Scored:
    weights = np.ones(len(response.y)) if response.weights is None else response.weights
    sizes, used = np.ones(len(weights)), weights > 0
    if response.weighting in ("sampling", "relative"):
        sizes = weights if response.trials is None else weights / np.maximum(response.trials, 1)
    return Scored(z[..., used], response.y[used], weights[used], sizes[used])


def _is_training(fit: Fit, rows: ScoredRows) -> bool:
    """By their count and their deviance, which their order does not change."""

    def deviance(scored: Scored) -> float:
        family = BINOMIAL if scored.scores.ndim == 1 else Multinomial(len(scored.scores), "free")
        losses = family.row_terms(scored.scores - fit.prevalence_shift(), scored.y)[0]
        if scored.scores.ndim == 1 and (scored.y % 1).any():
            losses = losses - binomial.saturated_loss(scored.y)
        return float(2 * scored.weights @ losses)

    return rows.n_used == fit.n_used and math.isclose(
        rows.parts.reduce(deviance), fit.deviance, rel_tol=1e-7, abs_tol=1e-6
    )
