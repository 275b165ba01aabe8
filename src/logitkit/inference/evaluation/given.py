"""The outcomes and weights of rows that are given for evaluation, read as the fit read its own."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column, positions
from logitkit.design.design import Reading
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.evaluation import Evaluator
from logitkit.design.expressions import Variable, parse_expression
from logitkit.design.response import Response, Weighting, _shares, check_weights
from logitkit.design.tables import Table, as_column
from logitkit.errors import InputError, counted, listed, quoted
from logitkit.inference.results import Results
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


def reading_for(results: Results, given: Given, table: Table | None) -> Reading:
    """What is not given is taken from the columns that the fit used, if the data has them."""
    fit, outcome, known = results.fit, results.outcome, results.row_columns

    def usual(name: str | None) -> str | None:
        return name if table is not None and name is not None and _has(table, name) else None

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
    return Reading(
        None if outcome.event is None or trials is not None else outcome.classes[outcome.event],
        weights, trials, (offset and offset.column) if given.offset is None else given.offset,
        "none" if weights is None else weighting,
        "drop" if given.missing == "drop" or (given.missing is None and fit.n_missing) else "error",
        results.encoding.intercept,
    )  # fmt: skip


def _has(table: Table, name: str) -> bool:
    try:
        table.require([name])
    except InputError:
        return False
    return True


def outcome_column(results: Results, y: Any, table: Table | None, n_rows: int) -> Column:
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


def response_for(
    results: Results, column: Column, weights: Array | None, trials: Array | None, kind: Weighting
) -> Response:
    """Unlike a fit's, it has the model's classes, and may lack some of them."""
    outcome = results.outcome
    check_weights(weights, trials, kind)
    weights = np.ones(len(column)) if weights is None else weights
    if trials is not None:
        y, weights = _shares(column, outcome.name, None, trials), weights * (trials > 0)
    else:
        levels = column.as_levels()
        y = levels.per_row(positions(levels.labels, outcome.classes), -1).astype(np.float64)
        if (unknown := (y < 0) & (weights > 0)).any():
            strangers = listed(levels.take(unknown).used_labels())
            raise InputError(
                f"The outcome {quoted(outcome.name)} holds {strangers} "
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
    return Response(y, weights, trials, float(weights.sum()), math.nan, n_used, kind)
