"""Learns an encoding from a table and builds the design of its rows."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from logitkit import progress
from logitkit.design.assembly import assemble, stored_per_row
from logitkit.design.columns import Column, Levels, Numbers, positions
from logitkit.design.contrasts import Coding, learn_contrast
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import Factor, FormulaEncoding
from logitkit.design.evaluation import Evaluator, Values, refuse_undefined, undefined_rows
from logitkit.design.expressions import Variable, column_source, parse_expression
from logitkit.design.formula import Formula, Source, has_dot, mentioned_columns, parse_formula
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.limits import MAX_CONTRAST_LEVELS, MAX_SVMLIGHT_TERMS, check_memory, check_size
from logitkit.design.response import Response
from logitkit.design.row_inputs import RowInputs
from logitkit.design.slips import check_levels, refuse_identifier
from logitkit.design.structure import full_rank_blocks
from logitkit.design.svmlight import SparseTable
from logitkit.design.tables import Table, lasting_reference, open_table
from logitkit.errors import FormulaError, InputError, listed, quoted
from logitkit.typedefs import Array

# Reading and encoding a smaller table takes about as long as loading Numba does.
_COMPILE_CELLS, _COMPILE_ENTRIES = 30_000_000, 500_000
_IDENTIFIER_LEVELS = 50
_ALL_FEATURES = re.compile(r"\s*y\s*~\s*\.\s*(-\s*1|\+\s*0)?\s*")


def design_from_formula(text: str, data: Any, reading: Reading) -> Design:
    table = open_table(data)
    progress.report("Preparing the columns")
    if isinstance(table, SparseTable):
        if whole := _ALL_FEATURES.fullmatch(text):
            return design_from_arrays(table, table.labels, reading._replace(intercept=not whole[1]))
        if len(table.features) > MAX_SVMLIGHT_TERMS + 1 and has_dot(text):
            raise FormulaError(
                f"On an svmlight file with over {MAX_SVMLIGHT_TERMS:,} features, write y ~ . and "
                "nothing more, or list the terms, as in y ~ x3 + x12."
            )
    features = table.features
    if table.grid:  # `.` must not take in LATE when the formula calls it late
        features = table.features_as([*mentioned_columns(text), *reading.named_columns()])
    formula = parse_formula(text, tuple(reading.predictors(features)))
    table.require(formula.mentioned)
    sources = [formula.outcome, *(source for term in formula.terms for source in term)]
    if formula.outcome in sources[1:]:
        raise FormulaError(f"The outcome {quoted(formula.outcome.name)} is also among the terms.")
    if any(not source.name for source in sources):
        raise FormulaError(
            "`.` takes in a column that has no name. Name or remove it, or list the terms."
        )
    reference = lasting_reference(data, table)

    def design(table: Table) -> Design:
        declared = parse_expression(formula.outcome.expression).coding is not None
        return _design(formula, _read_columns(table, sources, reading), table, reading, declared)

    # The formula is not read again, so `.` does not take in columns that were added since.
    return design(table)._replace(reread=lambda: design(open_table(reference)))


def design_from_frame(
    columns: dict[str, Column], y: Column, name: str, table: Table, reading: Reading, declared: bool
) -> Design:
    """For an X with categorical columns: the formula that has each column as a term."""
    key = max(columns, key=len) + "_"  # a name that no column has
    terms = tuple((Source(column, column_source(column)),) for column in columns)
    formula = Formula("", Source(name, column_source(key)), reading.intercept, terms)
    return _design(formula, {**columns, key: y}, table, reading, declared, shown={key: name})


def _read_columns(table: Table, sources: Sequence[Source], reading: Reading) -> dict[str, Column]:
    """The first source is the outcome."""
    only_in_c: dict[str, bool] = {}
    for source in sources:
        expression = parse_expression(source.expression)
        bare = expression.coding is not None and isinstance(expression.root, Variable)
        for name in expression.variables:
            only_in_c[name] = bare and only_in_c.get(name, True)
    outcome = parse_expression(sources[0].expression)
    is_label = isinstance(outcome.root, Variable) and reading.trials is None
    return {
        name: (table.classes if is_label and name in outcome.variables else table.column)(name, own)
        for name, own in only_in_c.items()
    }


def _check_levels(formula: Formula, columns: Mapping[str, Column]) -> None:
    """Inside C(), levels are taken as meant. A bare outcome is checked as classes."""
    sources = {source for term in formula.terms for source in term}
    expressions = [parse_expression(source.expression) for source in sources]
    outcome = parse_expression(formula.outcome.expression)
    meant = {name for own in (outcome, *expressions) if own.coding for name in own.variables}
    if isinstance(outcome.root, Variable):
        meant.update(outcome.variables)
    for name, column in columns.items():
        if isinstance(column, Levels) and not column.declared and name not in meant:
            check_levels(column, name)


def _design(
    formula: Formula,
    columns: dict[str, Column],
    table: Table,
    reading: Reading,
    declared: bool,
    shown: Mapping[str, str] | None = None,
) -> Design:
    """`declared` says that the user has called the outcome categorical."""
    inputs = RowInputs.read(reading, table, table.n_rows)
    if not reading.as_classifier:
        _check_levels(formula, columns)
    named = [((shown or {}).get(name, name), column) for name, column in columns.items()]
    inputs, keep = inputs.without_gaps(named, drop_weightless=True)
    if keep is not None:
        columns = {name: column.take(keep) for name, column in columns.items()}

    y = _learn_values(formula.outcome, columns, np.ones(inputs.n_rows))[0]
    if isinstance(y, dict):
        raise FormulaError(f"The outcome {quoted(formula.outcome.name)} must be one column.")
    response, outcome = inputs.response(y, formula.outcome.name, declared)
    if formula.text:
        mentioned = set(formula.mentioned)
        for name, column in columns.items():
            if name not in mentioned:
                refuse_identifier(column, name, response.total)

    def design(response: Response, is_fold: bool) -> Design:
        weights = np.ones(inputs.n_rows) if response.weights is None else response.weights
        encoding, values = _learn_encoding(formula, columns, weights, reading, is_fold)
        cause = _check_size(
            encoding,
            inputs.n_rows,
            math.inf if is_fold or reading.as_classifier else response.total,
        )
        with np.errstate(over="ignore"):
            X = assemble(encoding, values, slice(0, inputs.n_rows))
        may_compile = X.size > (_COMPILE_CELLS if isinstance(X, np.ndarray) else _COMPILE_ENTRIES)
        return Design(
            X, response, inputs.offset, encoding, outcome, inputs.n_missing, may_compile, cause,
            inputs.groups, keep, is_fold=is_fold, table=table, columns=columns,
        )  # fmt: skip

    whole = design(response, False)
    return whole if reading.as_classifier else whole._replace(relearn=partial(design, is_fold=True))


def _learn_encoding(
    formula: Formula, columns: dict[str, Column], weights: Array, reading: Reading, is_fold: bool
) -> tuple[FormulaEncoding, list[Values]]:
    sources = list(dict.fromkeys(source for term in formula.terms for source in term))
    learned = [_learn_factor(s, columns, weights, reading.as_classifier, is_fold) for s in sources]
    factors = tuple(factor for factor, _ in learned)
    number = {source: i for i, source in enumerate(sources)}
    blocks = full_rank_blocks(
        [[number[source] for source in term] for term in formula.terms],
        [factor.levels is not None and not reading.as_classifier for factor in factors],
        formula.intercept,
    )
    variables: dict[str, Literal["number", "level"]] = {
        name: "number" if isinstance(columns[name], Numbers) else "level"
        for source in sources
        for name in parse_expression(source.expression).variables
    }
    encoding = FormulaEncoding(
        formula.intercept,
        formula.text or None,
        variables,
        factors,
        tuple(blocks),
        reading.stored_offset(),
    )
    return encoding, [values for _, values in learned]


def _learn_values(
    source: Source, columns: Mapping[str, Column], weights: Array
) -> tuple[Values, Factor]:
    expression = parse_expression(source.expression)
    factor = Factor(source.name, source.expression)
    values = Evaluator(source.name, columns, factor.states, weights).values(expression.root)
    if isinstance(values, dict) and (expression.coding or not values):
        raise FormulaError(f"{quoted(source.name)} does not give a column that can be used.")
    if not isinstance(expression.root, Variable):
        refuse_undefined(source.name, undefined_rows(values))
    if isinstance(values, dict):
        return values, replace(factor, fields=tuple(values))
    if expression.coding is None:
        return values, factor
    values = values.as_levels()
    if expression.coding.levels is not None:
        declared = values.coded_as(tuple(dict.fromkeys(expression.coding.levels)))
        if (unlisted := declared.gaps()).any():
            others = values.take(unlisted).used_labels()
            raise FormulaError(f"The levels of {quoted(source.name)} leave out {listed(others)}.")
        values = declared
    return values, factor


def _learn_factor(
    source: Source, columns: Mapping[str, Column], weights: Array, all_levels: bool, is_fold: bool
) -> tuple[Factor, Values]:
    values, factor = _learn_values(source, columns, weights)
    if not isinstance(values, Levels):
        return factor, values
    coding = parse_expression(source.expression).coding or Coding()
    levels = values.labels
    if not all_levels:
        levels = (values if weights.all() else values.take(weights > 0)).used_labels()
    if coding.kind != "treatment" and len(levels) > MAX_CONTRAST_LEVELS:
        raise FormulaError(
            f"{quoted(source.name)} has {len(levels):,} levels; the limit for this contrast is "
            f"{MAX_CONTRAST_LEVELS:,}."
        )
    reference = 0 if coding.reference is None else positions([str(coding.reference)], levels)[0]
    if is_fold:
        reference = max(reference, 0)
    if reference < 0:
        raise FormulaError(
            f"The reference of {quoted(source.name)} is not among its levels, {listed(levels)}."
        )
    contrast = learn_contrast(coding.kind, levels)
    factor = replace(factor, levels=levels, reference=reference, contrast=contrast)
    return factor, values.coded_as(levels)


def _check_size(encoding: FormulaEncoding, n_rows: int, total_weight: float) -> str:
    """Returns a sentence on what makes the design wide."""
    if not (encoding.intercept or encoding.n_columns):
        raise FormulaError("The formula has no terms and no intercept.")
    widest = max(encoding.factors, key=lambda factor: len(factor.levels or ()), default=None)
    cause = ""
    if widest is not None and widest.levels is not None:
        if len(widest.levels) >= max(total_weight, _IDENTIFIER_LEVELS):
            raise InputError(
                f"{quoted(widest.name)} has a different value in every row, like an identifier, "
                "so it can explain nothing. Leave it out."
            )
        cause = f"{quoted(widest.name)} has {len(widest.levels):,} levels."
    check_size(encoding.n_columns, True, cause)
    check_memory(n_rows * stored_per_row(encoding, n_rows), f"The {n_rows:,} rows of this design")
    return cause
