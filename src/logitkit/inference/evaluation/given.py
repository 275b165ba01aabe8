"""The rows that are given for evaluation, read as the fit read its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.parts import Parts
from logitkit.design.columns import Column, Levels, positions
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import ArrayEncoding, Encoding, FormulaEncoding
from logitkit.design.formulas.evaluation import Evaluator
from logitkit.design.formulas.expressions import Expression, Variable, parse_expression
from logitkit.design.from_arrays import as_matrix
from logitkit.design.gaps import ADVICE_AT_FIT, ADVICE_AT_PREDICTION, find_faults
from logitkit.design.response import (
    Outcome,
    Response,
    Weighting,
    check_counts,
    chosen_weights,
    reweighted,
    trial_shares,
)
from logitkit.design.scoring import new_rows, read_variables
from logitkit.design.streams.mapping import mapped, needed_columns
from logitkit.design.tables import Table, as_column, is_table, open_table, per_row_numbers
from logitkit.devices import to_host
from logitkit.errors import InputError, counted, listed, quoted
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.prediction import Scorer
from logitkit.inference.results import Results, RowColumns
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


class Judged(NamedTuple):
    """As much of a model as reading rows takes. It may be sent to workers."""

    fit: Fit
    encoding: Encoding
    outcome: Outcome
    row_columns: RowColumns

    @classmethod
    def of(cls, results: Results) -> Judged:
        return cls(results.fit, results.encoding, results.outcome, results.row_columns)


class GivenRows(NamedTuple):
    """The rows of the user's data that count, as the model sees them."""

    scores: Array
    response: Response
    kept: Array  # which they are
    n_missing: int
    table: Table | None
    offset: Any  # as it was given, or the name of its column


def no_rows() -> InputError:
    return InputError("The data has no rows that can be evaluated.")


def read_rows(results: Results | Judged, given: Given, is_whole: bool = True) -> GivenRows:
    """A piece may be left without rows, and its sampling weights are not scaled."""
    encoding, scorer = results.encoding, Scorer.of(results.fit, results.encoding)
    table = open_table(given.data, given.invalid == "error") if is_table(given.data) else None
    data, reading = table or given.data, _reading(results, given, table)
    is_lenient = reading.missing == "drop" or given.invalid == "nan"

    def scores_for(data: Any, offset: Any, strict: bool) -> Array:
        try:
            return scorer.scores(data, offset, strict)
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
    complete, faults = find_faults(named, exists)
    (faults if is_whole else faults._replace(has_rows_left=True)).refuse(is_lenient, ADVICE_AT_FIT)
    kept = exists & ~unscored & (True if complete is None else complete)
    if is_whole and not kept.any():
        raise no_rows()
    weights, trials = (
        per_row[role].values[kept] if role in per_row else None for role in ("weights", "trials")
    )
    response = _response(
        results, named[0][0], outcome.take(kept), weights, trials, reading.weighting, is_whole
    )
    n_missing = int(np.count_nonzero(exists & ~kept))
    return GivenRows(z[..., kept], response, kept, n_missing, table, reading.offset)


def kept_data(encoding: Encoding, data: Any, rows: GivenRows) -> tuple[Any, Array | None]:
    """The rows that count, in a form that `new_rows` takes; and their offset."""
    _, _, kept, _, table, offset = rows
    if offset is not None:
        offset = per_row_numbers(offset, "offset", table, len(kept), strict=False).values[kept]
    if table is None:
        X = as_matrix(data, encoding.n_columns)
        return _plain(X if kept.all() else X[kept]), offset
    return table if kept.all() else some_rows(read_variables(encoding, table, False), kept), offset


def over_pieces[Value](
    results: Results, given: Given, function: Callable[[Any, GivenRows], Value]
) -> Parts[Value]:
    """`function` of each piece of a stream, and of its rows that count."""
    model, stream, y = Judged.of(results), given.data, given.y
    reading = _reading(model, given, stream.head if isinstance(stream.head, Table) else None)
    outcome = _outcome_expression(model, y)[1].variables if isinstance(y, str | None) else ()
    names = needed_columns(model.encoding, stream.head, *outcome, *reading.per_row().values())
    by_role = given._asdict()
    del by_role["data"]

    def read(piece: Any, own: dict[str, Any]) -> Value:
        return function(piece, read_rows(model, Given(piece, **own), is_whole=False))

    return mapped(stream, read, names, by_role)


def design_of(results: Results, given: Given) -> Design:
    """Under the model's own encoding, so that a fit to it is a fit of the same model."""
    encoding, rows = results.encoding, read_rows(results, given)
    _, response, kept, n_missing, table, _ = rows
    data, offset = kept_data(encoding, given.data, rows)
    X, columns, _, _ = new_rows(encoding, data, offset)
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


def outcome_name(results: Results | Judged, given: Given) -> str:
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


def _reading(results: Results | Judged, given: Given, table: Table | None) -> Reading:
    """What is not given is taken from the columns that the fit used, if the data has them."""
    fit, outcome, known = results.fit, results.outcome, results.row_columns

    def usual(name: str | None) -> str | None:
        return name if table is not None and name is not None and table.has(name) else None

    weights, weighting = chosen_weights(given.weights, given.sampling_weights)
    if weights is None:
        weights, weighting = usual(known.weights), fit.weighting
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


def _outcome_expression(results: Results | Judged, y: Any) -> tuple[str, Expression]:
    """Its name, and how it comes from a table's columns. `y` is a column's name, or None."""
    encoding = results.encoding
    if y is None and isinstance(encoding, FormulaEncoding) and encoding.formula:
        from logitkit.design.formulas.parsing import parse_formula

        source = parse_formula(encoding.formula, tuple(encoding.variables)).outcome
        if (expression := parse_expression(source.expression)).learns:
            raise InputError(
                f"The outcome {quoted(source.name)} depends on what it learned from the training "
                "rows, which a model does not keep. Write it with fixed numbers, or put the "
                "outcomes in a column and name that with y=."
            )
        return source.name, expression
    name = y or results.outcome.name
    return name, Expression(Variable(name), (name,), None)


def _outcome_column(results: Results | Judged, y: Any, table: Table | None, n_rows: int) -> Column:
    if y is not None and not isinstance(y, str):
        column = as_column(y, "y")
        if len(column) != n_rows:
            raise InputError(f"The data has {n_rows:,} rows, but y has {len(column):,} values.")
        return column
    if table is None:
        raise InputError("Evaluating needs the outcomes: call evaluate(X, y).")
    name, expression = _outcome_expression(results, y)
    if isinstance(root := expression.root, Variable):
        is_text = isinstance(results.outcome.classes[0], str)
        return table.levels(root.name) if is_text else table.column(root.name)
    columns = {own: table.column(own) for own in expression.variables}
    values = Evaluator(name, columns, {}).values(root)
    assert not isinstance(values, dict)
    return values


def _response(
    results: Results | Judged,
    name: str,
    column: Column,
    weights: Array | None,
    trials: Array | None,
    kind: Weighting,
    is_whole: bool,
) -> Response:
    """Unlike a fit's, it has the model's classes, and may lack some of them."""
    outcome = results.outcome
    for role, values in (("weights", weights), ("trials", trials)):
        if values is not None:
            check_counts(role, values, kind)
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
    if is_whole and not weights.any():
        raise no_rows()
    if is_whole and kind in ("sampling", "relative"):
        weights = weights * (np.count_nonzero(weights) / weights.sum())
    n_used = round(float(weights.sum()))
    weights = weights if trials is None else weights * trials
    like_the_fit = Response(y, weights, trials, 0.0, 0.0, n_used, kind, results.fit.class_shares)
    return reweighted(like_the_fit, y, weights)
