"""From the values of a formula's factors to its encoding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from logitkit.design.columns import Column, Numbers, positions
from logitkit.design.contrasts import Coding, learn_contrast
from logitkit.design.design import Reading
from logitkit.design.encoding import Factor, FormulaEncoding
from logitkit.design.formulas.evaluation import Evaluator, Values
from logitkit.design.formulas.expressions import parse_expression
from logitkit.design.formulas.parsing import Formula, Source
from logitkit.design.formulas.structure import full_rank_blocks
from logitkit.design.limits import MAX_CONTRAST_LEVELS, check_size
from logitkit.errors import FormulaError, InputError, listed, quoted
from logitkit.typedefs import Label

_IDENTIFIER_LEVELS = 50
# Reading and encoding a smaller table takes about as long as loading Numba does.
_COMPILE_CELLS, _COMPILE_ENTRIES = 30_000_000, 500_000


def computed(source: Source, evaluator: Evaluator) -> tuple[Values, Factor]:
    """The factor has the evaluator's states, but no levels yet."""
    expression = parse_expression(source.expression)
    values = evaluator.values(expression.root)
    if isinstance(values, dict) and (expression.coding or not values):
        raise FormulaError(f"{quoted(source.name)} does not give a column that can be used.")
    fields = tuple(values) if isinstance(values, dict) else None
    return values, Factor(source.name, source.expression, evaluator.states, fields)


def as_declared(source: Source | Factor, values: Values) -> Values:
    """Inside C(), as levels; in the order that it lists, if it does."""
    coding = parse_expression(source.expression).coding
    if coding is None or isinstance(values, dict):
        return values
    if coding.levels is None:
        return values.as_levels()
    found = values.as_levels()
    declared = found.coded_as(tuple(dict.fromkeys(coding.levels)))
    if (unlisted := declared.gaps()).any():
        others = found.take(unlisted).used_labels()
        raise FormulaError(f"The levels of {quoted(source.name)} leave out {listed(others)}.")
    return declared


def as_outcome(source: Source | Factor, values: Values) -> Column:
    if isinstance(values, dict):
        raise FormulaError(f"The outcome {quoted(source.name)} must be one column.")
    return values


def with_levels(factor: Factor, levels: tuple[Label, ...], is_fold: bool = False) -> Factor:
    coding = parse_expression(factor.expression).coding or Coding()
    if coding.kind != "treatment" and len(levels) > MAX_CONTRAST_LEVELS:
        raise FormulaError(
            f"{quoted(factor.name)} has {len(levels):,} levels; the limit for this contrast is "
            f"{MAX_CONTRAST_LEVELS:,}."
        )
    reference = 0 if coding.reference is None else positions([str(coding.reference)], levels)[0]
    if is_fold:
        reference = max(reference, 0)
    if reference < 0:
        raise FormulaError(
            f"The reference of {quoted(factor.name)} is not among its levels, {listed(levels)}."
        )
    contrast = learn_contrast(coding.kind, levels)
    return replace(factor, levels=levels, reference=reference, contrast=contrast)


def formula_encoding(
    formula: Formula, factors: Sequence[Factor], columns: Mapping[str, Column], reading: Reading
) -> FormulaEncoding:
    """`factors` are those of `formula.sources`. Of `columns`, only the kinds matter."""
    number = {source: i for i, source in enumerate(formula.sources)}
    blocks = full_rank_blocks(
        [[number[source] for source in term] for term in formula.terms],
        [factor.levels is not None and not reading.as_classifier for factor in factors],
        formula.intercept,
    )
    variables: dict[str, Literal["number", "level"]] = {
        name: "number" if isinstance(columns[name], Numbers) else "level"
        for source in number
        for name in parse_expression(source.expression).variables
    }
    return FormulaEncoding(
        formula.intercept, formula.text or None, variables, tuple(factors), tuple(blocks),
        reading.stored_offset(),
    )  # fmt: skip


def repays_compiling(cells: int, is_dense: bool) -> bool:
    return cells > (_COMPILE_CELLS if is_dense else _COMPILE_ENTRIES)


def check_width(encoding: FormulaEncoding, total_weight: float) -> str:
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
    return cause
