"""Which columns a formula needs of a table, and as what."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from logitkit.design.columns import Column
from logitkit.design.design import Reading
from logitkit.design.formulas.expressions import Variable, column_source, parse_expression
from logitkit.design.formulas.parsing import Formula, Source, mentioned_columns, parse_formula
from logitkit.design.tables import Table
from logitkit.errors import FormulaError, quoted


class Wanted(NamedTuple):
    name: str
    is_label: bool = False  # it is the outcome, as it stands
    as_levels: bool = False  # it occurs only as C(name)

    def read(self, table: Table) -> Column:
        return (table.classes if self.is_label else table.column)(self.name, self.as_levels)


def formula_on(table: Table, text: str, reading: Reading) -> Formula:
    features = table.features
    if table.grid:  # `.` must not take in LATE when the formula calls it late
        features = table.features_as([*mentioned_columns(text), *reading.named_columns()])
    formula = parse_formula(text, tuple(reading.predictors(features)))
    table.require(formula.mentioned)
    if formula.outcome in formula.sources:
        raise FormulaError(f"The outcome {quoted(formula.outcome.name)} is also among the terms.")
    if any(not source.name for source in (formula.outcome, *formula.sources)):
        raise FormulaError(
            "`.` takes in a column that has no name. Name or remove it, or list the terms."
        )
    return formula


def formula_of_columns(names: Sequence[str], outcome: str, intercept: bool) -> tuple[Formula, str]:
    """For `X, y`: each column is a term. Also gives the name under which it looks for y."""
    key = max(names, key=len, default="y") + "_"  # a name that no column has
    terms = tuple((Source(name, column_source(name)),) for name in names)
    return Formula("", Source(outcome, column_source(key)), intercept, terms), key


def wanted_columns(formula: Formula, reading: Reading) -> list[Wanted]:
    only_in_c: dict[str, bool] = {}
    for source in (formula.outcome, *formula.sources):
        expression = parse_expression(source.expression)
        bare = expression.coding is not None and isinstance(expression.root, Variable)
        for name in expression.variables:
            only_in_c[name] = bare and only_in_c.get(name, True)
    outcome = parse_expression(formula.outcome.expression)
    is_label = isinstance(outcome.root, Variable) and reading.trials is None
    return [
        Wanted(name, is_label and name in outcome.variables, own) for name, own in only_in_c.items()
    ]


def predictors(formula: Formula) -> tuple[str, ...]:
    """The columns that its terms use."""
    expressions = (parse_expression(source.expression) for source in formula.sources)
    return tuple(dict.fromkeys(name for own in expressions for name in own.variables))


def meant_as_levels(formula: Formula) -> set[str]:
    """Inside C(), levels are taken as meant. A bare outcome is checked as classes."""
    outcome = parse_expression(formula.outcome.expression)
    expressions = [outcome, *(parse_expression(source.expression) for source in formula.sources)]
    meant = {name for own in expressions if own.coding for name in own.variables}
    return meant | set(outcome.variables if isinstance(outcome.root, Variable) else ())


def declares_classes(formula: Formula) -> bool:
    return parse_expression(formula.outcome.expression).coding is not None


def swept_in(formula: Formula, names: Iterable[str]) -> list[str]:
    """The columns that only `.` brings in."""
    mentioned = set(formula.mentioned)
    return [name for name in names if formula.text and name not in mentioned]
