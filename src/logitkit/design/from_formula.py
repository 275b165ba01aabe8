"""Learns an encoding from a table in memory and builds the design of its rows."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from logitkit import progress
from logitkit.design.columns import Column, Levels
from logitkit.design.design import Design, Reading
from logitkit.design.encoding import Factor
from logitkit.design.files.svmlight import SparseTable
from logitkit.design.formulas import learning, wanted
from logitkit.design.formulas.assembly import assemble, stored_per_row
from logitkit.design.formulas.evaluation import Evaluator, Values, refuse_undefined, undefined_rows
from logitkit.design.formulas.expressions import Variable, parse_expression
from logitkit.design.formulas.parsing import Formula, Source, has_dot
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.limits import MAX_SVMLIGHT_TERMS, check_memory
from logitkit.design.response import Response
from logitkit.design.row_inputs import RowInputs
from logitkit.design.slips import Variety, check_levels, refuse_identifier
from logitkit.design.tables import Table, lasting_reference, open_table
from logitkit.errors import FormulaError
from logitkit.typedefs import Array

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
    formula, reference = wanted.formula_on(table, text, reading), lasting_reference(data, table)

    def design(table: Table) -> Design:
        columns = {own.name: own.read(table) for own in wanted.wanted_columns(formula, reading)}
        return _design(formula, columns, table, reading, wanted.declares_classes(formula))

    # The formula is not read again, so `.` does not take in columns that were added since.
    return design(table)._replace(reread=lambda: design(open_table(reference)))


def design_from_frame(
    columns: dict[str, Column], y: Column, name: str, table: Table, reading: Reading, declared: bool
) -> Design:
    """For an X with categorical columns."""
    formula, key = wanted.formula_of_columns(list(columns), name, reading.intercept)
    return _design(formula, {**columns, key: y}, table, reading, declared, shown={key: name})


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
        meant = wanted.meant_as_levels(formula)
        for name, column in columns.items():
            if isinstance(column, Levels) and name not in meant:
                check_levels(column, name)
    named = [((shown or {}).get(name, name), column) for name, column in columns.items()]
    inputs, keep = inputs.without_gaps(named, drop_weightless=True)
    if keep is not None:
        columns = {name: column.take(keep) for name, column in columns.items()}

    n_rows = inputs.n_rows
    y = _learn_values(formula.outcome, columns, np.ones(n_rows))[0]
    y = learning.as_outcome(formula.outcome, y)
    response, outcome = inputs.response(y, formula.outcome.name, declared)
    for name in wanted.swept_in(formula, columns):
        refuse_identifier(Variety.of(columns[name]), name, response.total)

    def design(response: Response, is_fold: bool) -> Design:
        weights = np.ones(n_rows) if response.weights is None else response.weights
        learned = [
            _learn_factor(source, columns, weights, reading.as_classifier, is_fold)
            for source in formula.sources
        ]
        encoding = learning.formula_encoding(formula, [f for f, _ in learned], columns, reading)
        is_checked = not (is_fold or reading.as_classifier)
        cause = learning.check_width(encoding, response.total if is_checked else math.inf)
        size = n_rows * stored_per_row(encoding, n_rows)
        check_memory(size, f"The {n_rows:,} rows of this design")
        with np.errstate(over="ignore"):
            X = assemble(encoding, [values for _, values in learned], slice(0, n_rows))
        may_compile = learning.repays_compiling(X.size, isinstance(X, np.ndarray))
        return Design(
            X, response, inputs.offset, encoding, outcome, inputs.n_missing, may_compile, cause,
            inputs.groups, keep, is_fold=is_fold, table=table, columns=columns,
        )  # fmt: skip

    whole = design(response, False)
    return whole if reading.as_classifier else whole._replace(relearn=partial(design, is_fold=True))


def _learn_values(
    source: Source, columns: Mapping[str, Column], weights: Array
) -> tuple[Values, Factor]:
    values, factor = learning.computed(source, Evaluator(source.name, columns, {}, weights))
    if not isinstance(parse_expression(source.expression).root, Variable):
        refuse_undefined(source.name, undefined_rows(values))
    return learning.as_declared(source, values), factor


def _learn_factor(
    source: Source, columns: Mapping[str, Column], weights: Array, all_levels: bool, is_fold: bool
) -> tuple[Factor, Values]:
    values, factor = _learn_values(source, columns, weights)
    if not isinstance(values, Levels):
        return factor, values
    levels = values.labels
    if not all_levels:
        levels = (values if weights.all() else values.take(weights > 0)).used_labels()
    return learning.with_levels(factor, levels, is_fold), values.coded_as(levels)
