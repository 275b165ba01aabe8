"""The rows that are given for evaluation, read as the fit read its own."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column, Levels, positions
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import ArrayEncoding, FormulaEncoding
from logitkit.design.evaluation import Evaluator
from logitkit.design.expressions import Variable, parse_expression
from logitkit.design.from_arrays import as_matrix
from logitkit.design.gaps import ADVICE_AT_FIT, ADVICE_AT_PREDICTION, complete_rows
from logitkit.design.response import Response, Weighting, check_weights, reweighted, trial_shares
from logitkit.design.scoring import new_rows, read_variables, scores
from logitkit.design.tables import Table, as_column, is_table, open_table, per_row_numbers
from logitkit.devices import to_host
from logitkit.errors import InputError, counted, listed, quoted
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.prediction import separated_scores
from logitkit.inference.results import Results
from logitkit.matrix import Matrix, is_sparse
from logitkit.typedefs import Array


class Given(NamedTuple):
    """What the user passed. `data` may be None, for the training rows."""

    data: Any
    y: Any
    weights: Any
    sampling_weights: Any
    trials: Any
    offset: Any
    missing: str | None
    invalid: str


class GivenRows(NamedTuple):
    """The rows of the user's data that count, as the model sees them."""

    scores: Array
    response: Response
    kept: Array  # which they are
    n_missing: int
    table: Table | None
    offset: Any  # as it was given, or the name of its column


def read_rows(results: Results, given: Given) -> GivenRows:
    fit, encoding = results.fit, results.encoding
    table = open_table(given.data, given.invalid == "error") if is_table(given.data) else None
    data, reading = table or given.data, _reading(results, given, table)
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

    z = np.clip(to_host(scores_for(data, given.offset, False)), -AT_THE_LIMIT, AT_THE_LIMIT)
    per_row = {
        role: per_row_numbers(source, role, table, z.shape[-1])
        for role, source in (("weights", reading.weights), ("trials", reading.trials))
        if source is not None
    }
    # As in a fit, a row that occurs zero times is not part of the data.
    exists = per_row["weights"].values != 0 if "weights" in per_row else np.ones(z.shape[-1], bool)
    unscored = np.isnan(np.atleast_2d(z)[0]) & exists
    if unscored.any() and not is_lenient:
        scores_for(data, given.offset, True)  # raises, with the cause
    if unscored.any() and given.invalid == "error" and table is not None:
        columns = read_variables(encoding, table, strict=True)
        has_gap = np.any([column.gaps() for column in columns.values()], axis=0)
        if (other := unscored & ~has_gap).any():
            scores_for(some_rows(columns, other), 0.0 if encoding.offset else None, True)

    outcome = _outcome_column(results, given.y, table, len(exists))
    named = [(outcome_name(results, given), outcome), *per_row.items()]
    whole = complete_rows(named, is_lenient, ADVICE_AT_FIT, exists)
    kept = exists & ~unscored & (True if whole is None else whole)
    if not kept.any():
        raise InputError("The data has no rows that can be evaluated.")
    weights, trials = (
        per_row[role].values[kept] if role in per_row else None for role in ("weights", "trials")
    )
    response = _response(
        results, named[0][0], outcome.take(kept), weights, trials, reading.weighting
    )
    n_missing = int(np.count_nonzero(exists & ~kept))
    return GivenRows(z[..., kept], response, kept, n_missing, table, reading.offset)


def design_of(results: Results, given: Given) -> Design:
    """Under the model's own encoding, so that a fit to it is a fit of the same model."""
    encoding, (_, response, kept, n_missing, table, offset) = (
        results.encoding,
        read_rows(results, given),
    )
    if offset is not None:
        offset = per_row_numbers(offset, "offset", table, len(kept), strict=False).values[kept]
    data: Any = table or as_matrix(given.data, encoding.n_columns)
    if not kept.all():
        if table is None:
            data = data[kept]
        else:
            data = some_rows(read_variables(encoding, table, False), kept)
    X, columns, _, _ = new_rows(encoding, data if table is not None else _plain(data), offset)
    if isinstance(encoding, ArrayEncoding) and is_sparse(X):
        from logitkit.design.sparse_input import with_dense_block

        X = with_dense_block(X)
    return Design(
        X,
        response,
        offset,
        encoding,
        results.outcome,
        n_missing,
        kept_rows=kept,
        table=table,
        columns=columns,
    )


def outcome_name(results: Results, given: Given) -> str:
    return given.y if isinstance(given.y, str) else results.outcome.name


def _plain(X: Matrix) -> Any:
    return X.csr if is_sparse(X) else X


def some_rows(columns: dict[str, Column], rows: Array) -> dict[str, Array]:
    return {
        name: own.take(rows).per_row(own.labels, None)
        if isinstance(own, Levels)
        else own.values[rows]
        for name, own in columns.items()
    }


def _reading(results: Results, given: Given, table: Table | None) -> Reading:
    """What is not given is taken from the columns that the fit used, if the data has them."""
    fit, outcome, known = results.fit, results.outcome, results.row_columns

    def usual(name: str | None) -> str | None:
        return name if table is not None and name is not None and table.has(name) else None

    if given.weights is not None and given.sampling_weights is not None:
        raise InputError("Give weights or sampling_weights, not both.")
    weights, weighting = usual(known.weights), fit.weighting
    if given.weights is not None:
        weights, weighting = given.weights, "frequency"
    elif given.sampling_weights is not None:
        weights, weighting = given.sampling_weights, "sampling"
    trials = usual(known.trials) if given.trials is None else given.trials
    if outcome.counts and trials is None:
        column = "" if known.trials is None else f"add the column {quoted(known.trials)}, or "
        raise InputError(f"The outcome counts successes: {column}give trials too.")
    if trials is not None and outcome.event is None:
        raise InputError("trials needs two classes.")
    offset = results.encoding.offset
    drops = given.missing == "drop" or (given.missing is None and fit.n_missing > 0)
    return Reading(
        weights=weights, trials=trials, weighting="none" if weights is None else weighting,
        offset=(offset and offset.column) if given.offset is None else given.offset,
        missing="drop" if drops else "error",
    )  # fmt: skip


def _outcome_column(results: Results, y: Any, table: Table | None, n_rows: int) -> Column:
    encoding, outcome = results.encoding, results.outcome
    if y is not None and not isinstance(y, str):
        column = as_column(y, "y")
        if len(column) != n_rows:
            raise InputError(f"The data has {n_rows:,} rows, but y has {len(column):,} values.")
        return column
    if table is None:
        raise InputError("Evaluating needs the outcomes: call evaluate(X, y).")
    name = y or outcome.name
    if y is None and isinstance(encoding, FormulaEncoding) and encoding.formula:
        from logitkit.design.formula import parse_formula

        source = parse_formula(encoding.formula, tuple(encoding.variables)).outcome
        expression = parse_expression(source.expression)
        if not isinstance(expression.root, Variable):
            columns = {name: table.column(name) for name in expression.variables}
            values = Evaluator(source.name, columns, {}).values(expression.root)
            assert not isinstance(values, dict)
            return values
        name = expression.root.name
    return table.levels(name) if isinstance(outcome.classes[0], str) else table.column(name)


def _response(
    results: Results,
    name: str,
    column: Column,
    weights: Array | None,
    trials: Array | None,
    kind: Weighting,
) -> Response:
    """Unlike a fit's, it has the model's classes, and may lack some of them."""
    outcome = results.outcome
    check_weights(weights, trials, kind)
    weights = np.ones(len(column)) if weights is None else weights
    if trials is not None:
        y, weights = trial_shares(column, name, None, trials), weights * (trials > 0)
    else:
        levels = column.as_levels()
        y = levels.per_row(positions(levels.labels, outcome.classes), -1).astype(np.float64)
        if (unknown := (y < 0) & (weights > 0)).any():
            strangers = listed(levels.take(unknown).used_labels())
            raise InputError(
                f"The outcome {quoted(name)} holds {strangers} "
                f"({counted(int(unknown.sum()), 'row')}), but the model's classes are "
                f"{listed(outcome.classes)}."
            )
        y = 1 - y if outcome.event == 0 else y
    if not weights.any():
        raise InputError("The data has no rows that can be evaluated.")
    if kind in ("sampling", "relative"):
        weights = weights * (np.count_nonzero(weights) / weights.sum())
    n_used = round(float(weights.sum()))
    weights = weights if trials is None else weights * trials
    like_the_fit = Response(y, weights, trials, 0.0, 0.0, n_used, kind, results.fit.class_shares)
    return reweighted(like_the_fit, y, weights)
