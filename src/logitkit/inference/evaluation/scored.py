"""The scores and outcomes of the training rows, or of rows that are given."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.data.rows import Rows
from logitkit.design.columns import Levels
from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.gaps import ADVICE_AT_FIT, ADVICE_AT_PREDICTION, complete_rows
from logitkit.design.response import Response, Weighting
from logitkit.design.scoring import scores
from logitkit.design.tables import Table, is_table, open_table, per_row_numbers
from logitkit.errors import InputError
from logitkit.family import binomial
from logitkit.family.multinomial import log_softmax
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.evaluation.given import Given, outcome_column, reading_for, response_for
from logitkit.inference.prediction import scores_of, separated_scores
from logitkit.inference.results import Results
from logitkit.typedefs import Array

Origin = Literal["training", "given", "cross-validated"]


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
    with results.training.rows("Evaluating", ", or pass the rows to evaluate as data") as fitted:
        design = fitted.design
        z = design_scores(results.fit, design)
    return scored_from("training", z, design.response, design.n_missing)


def of_data(results: Results, given: Given) -> Scored:
    fit, encoding = results.fit, results.encoding
    table = open_table(given.data) if is_table(given.data) else None
    data, reading = table or given.data, reading_for(results, given, table)
    is_lenient = reading.missing == "drop" or given.invalid == "nan"

    def scores_for(data: Any, offset: Any, strict: bool) -> Array:
        try:
            if fit.limit is None:
                return scores(encoding, fit.scoring_coef(), data, offset, strict)
            return separated_scores(fit, encoding, data, offset, strict)
        except InputError as error:
            advice = 'To leave such rows out, use invalid="nan".'
            error.args = (str(error).replace(ADVICE_AT_PREDICTION, advice),)
            raise

    z = np.clip(scores_for(data, given.offset, not is_lenient), -AT_THE_LIMIT, AT_THE_LIMIT)
    is_scored = ~np.isnan(np.atleast_2d(z)[0])
    if given.invalid == "error" and table is not None and not is_scored.all():
        for record in _first_whole_row(results, table, ~is_scored):
            scores_for(record, 0.0 if encoding.offset else None, True)  # raises, with the cause
    outcome = outcome_column(results, given.y, table, len(is_scored))
    per_row = {
        role: per_row_numbers(source, role, table, len(is_scored))
        for role, source in (("weights", reading.weights), ("trials", reading.trials))
        if source is not None
    }
    named = [(results.outcome.name, outcome), *per_row.items()]
    whole = complete_rows(named, is_lenient, ADVICE_AT_FIT)
    keep = is_scored if whole is None else is_scored & whole
    if not keep.any():
        raise InputError("The data has no rows that can be evaluated.")
    weights, trials = (
        per_row[role].values[keep] if role in per_row else None for role in ("weights", "trials")
    )
    response = response_for(results, outcome.take(keep), weights, trials, reading.weighting)
    scored = scored_from("given", z[..., keep], response, int(np.count_nonzero(~keep)))
    return scored._replace(origin="training") if _is_training(fit, scored) else scored


def row_losses(scores: Array, y: Array) -> Array:
    """Infinite where a certain prediction is wrong."""
    if scores.ndim == 1:
        losses = binomial.row_terms(scores, y)[0]
    else:
        losses = -log_softmax(scores)[y.astype(np.intp), np.arange(len(y))]
    return np.where(losses > math.sqrt(AT_THE_LIMIT), math.inf, losses)


def design_scores(fit: Fit, design: Design) -> Array:
    X, coef = design.X, fit.scoring_coef()
    rows = Rows(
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
    losses = row_losses(scored.scores - fit.prevalence_shift(), scored.y)
    if scored.scores.ndim == 1 and (scored.y % 1).any():
        losses = losses - binomial.saturated_loss(scored.y)
    return math.isclose(2 * scored.weights @ losses, fit.deviance, rel_tol=1e-7, abs_tol=1e-6)


def _first_whole_row(results: Results, table: Table, among: Array) -> list[dict[str, Any]]:
    """Of those that could not be scored, the first for which a gap is not the cause."""
    encoding = results.encoding
    if not isinstance(encoding, FormulaEncoding):
        for name in encoding.names or table.features:
            table.numbers(name)
        return []
    columns = {
        name: table.numbers(name) if kind == "number" else table.levels(name)
        for name, kind in encoding.variables.items()
    }
    for column in columns.values():
        among = among & ~column.gaps()
    return [
        {
            name: own.labels[own.codes[row]] if isinstance(own, Levels) else own.values[row]
            for name, own in columns.items()
        }
        for row in np.flatnonzero(among)[:1]
    ]
