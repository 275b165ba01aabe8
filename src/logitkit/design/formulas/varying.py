"""How the design changes when one variable does, in every row at once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.design.columns import Column, Levels, Numbers
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.formulas.assembly import assemble
from logitkit.design.formulas.evaluation import Evaluator, Values, undefined_rows
from logitkit.design.formulas.expressions import Variable, parse_expression
from logitkit.design.formulas.slopes import slope
from logitkit.design.scoring import factor_values
from logitkit.errors import InputError, quoted
from logitkit.matrix import Matrix
from logitkit.typedefs import Array, Label


class Change(NamedTuple):
    columns: Array  # positions among the terms
    values: Matrix  # what those columns become, or their derivative


class Slope(NamedTuple):
    name: str
    parts: list[Change]  # the design's derivative is their sum; none if it moves only in steps


class Differences(NamedTuple):
    names: list[str]
    settings: list[Callable[[], Change]]  # the reference, then one for each name


class Varying:
    def __init__(self, encoding: FormulaEncoding, columns: dict[str, Column], n_rows: int) -> None:
        self._encoding, self._columns, self._n_rows = encoding, columns, n_rows
        self._values = [factor_values(factor, columns, False) for factor in encoding.factors]
        self._expressions = [parse_expression(factor.expression) for factor in encoding.factors]

    def effects(self) -> Iterator[Slope | Differences]:
        """For each variable, in the order of the formula.

        An expression that moves only in steps, such as I(age > 65), counts as a variable itself.
        """
        slopes = {
            variable: {i: self._slope(i, variable) for i in self._factors_of(variable)}
            for variable in self._variables()
        }
        steps = set(range(len(self._expressions)))
        for variable, own in slopes.items():
            is_categorical = self.levels(variable) is not None
            steps -= {i for i, values in own.items() if is_categorical or values is not None}
        shown: set[int] = set()
        for variable, own in slopes.items():
            if (i := self._categorical_factor(variable)) is not None:
                yield self._differences(i, partial(self.setting, variable))
                continue
            parts = [self._change({i: values}) for i, values in own.items() if values is not None]
            if parts or steps.isdisjoint(own):
                yield Slope(variable, parts)
            yield from (self._of_steps(i) for i in own if i in steps - shown)
            shown.update(own)

    def levels(self, variable: str) -> tuple[Label, ...] | None:
        """If the variable is categorical."""
        i = self._categorical_factor(variable)
        return None if i is None else self._encoding.factors[i].levels

    def setting(self, variable: str, value: Label) -> Change:
        """With the variable at that value in every row."""
        column: Column = Levels(np.zeros(self._n_rows, np.int32), (value,))
        if self._encoding.variables[variable] == "number":
            column = Numbers(np.full(self._n_rows, value))
        columns, factors = self._columns | {variable: column}, self._encoding.factors
        new = {i: factor_values(factors[i], columns, False) for i in self._factors_of(variable)}
        for i, values in new.items():
            if undefined_rows(values).any():
                raise InputError(
                    f"{quoted(factors[i].name)} is undefined, or a level that the fit never saw, "
                    f"where {quoted(variable)} is {quoted(value)}."
                )
        return self._change(new)

    def _variables(self) -> list[str]:
        """The terms are sorted by degree, so the order of first appearance is in the text alone."""
        from logitkit.design.formulas.parsing import parse_formula

        text, known = self._encoding.formula, tuple(self._encoding.variables)
        mentioned = parse_formula(text, known).mentioned if text else ()
        return [name for name in dict.fromkeys([*mentioned, *known]) if name in known]

    def _factors_of(self, variable: str) -> list[int]:
        return [i for i, own in enumerate(self._expressions) if variable in own.variables]

    def _categorical_factor(self, variable: str) -> int | None:
        bare = (i for i, own in enumerate(self._expressions) if own.root == Variable(variable))
        return next((i for i in bare if self._encoding.factors[i].levels is not None), None)

    def _slope(self, i: int, variable: str) -> Values | None:
        factor = self._encoding.factors[i]
        if factor.levels is not None:
            return None
        evaluator = Evaluator(factor.name, self._columns, factor.states)
        found = slope(evaluator, self._expressions[i].root, variable)
        return Numbers(found) if isinstance(found, np.ndarray) else found

    def _of_steps(self, i: int) -> Slope | Differences:
        factor, values, ones = self._encoding.factors[i], self._values[i], np.ones(self._n_rows)
        if isinstance(values, Levels):
            single = np.zeros(self._n_rows, np.int32)
            return self._differences(
                i, lambda level: self._change({i: Levels(single, (level,)).coded_as(values.labels)})
            )
        if not isinstance(values, Numbers):
            return Slope(factor.name, [])
        if not values.boolean:
            return Slope(factor.name, [self._change({i: Numbers(ones)})])
        settings = [partial(self._change, {i: Numbers(ones * value)}) for value in (0, 1)]
        return Differences([factor.name], [*settings])

    def _differences(self, i: int, setting: Callable[[Label], Change]) -> Differences:
        factor = self._encoding.factors[i]
        assert factor.levels is not None
        order = [factor.levels[k] for k in (factor.reference, *factor.coded_levels(True))]
        names = [f"{factor.name}[T.{level}]" for level in order[1:]]
        return Differences(names, [partial(setting, level) for level in order])

    def _change(self, new: Mapping[int, Values]) -> Change:
        """The columns that hold any of these factors, with those values in their place."""
        encoding, blocks = self._encoding, list(self._encoding.all_blocks())
        is_changed = [any(part.factor in new for part in block) for block in blocks]
        columns = np.flatnonzero(np.repeat(is_changed, [encoding.width(b) for b in blocks]))
        changed = tuple(block for block, own in zip(blocks, is_changed, strict=True) if own)
        values = [new.get(i, old) for i, old in enumerate(self._values)]
        X = assemble(replace(encoding, blocks=(changed,)), values, slice(0, self._n_rows))
        return Change(columns + encoding.intercept, X)
