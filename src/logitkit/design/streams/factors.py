"""Learns a formula's transforms and levels from rows that lie in parts."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.data.parts import Parts
from logitkit.design.columns import Column, Levels, Numbers
from logitkit.design.encoding import Factor
from logitkit.design.formulas import learning
from logitkit.design.formulas.evaluation import Evaluator, Values, refuse_undefined, undefined_rows
from logitkit.design.formulas.expressions import Node, Variable, parse_expression
from logitkit.design.formulas.parsing import Source
from logitkit.design.formulas.sample import Sample
from logitkit.design.streams.census import Census, merged
from logitkit.design.streams.sample import PartedSample
from logitkit.design.streams.slab import Slab
from logitkit.typedefs import Array

Weigher = Callable[[Slab], Array | None]


class Learned(NamedTuple):
    factor: Factor  # without levels
    example: Values  # its value in the example
    census: Census | None


def learn_factors(
    parts: Parts[Slab], example: Mapping[str, Column], sources: Sequence[Source],
    weigher: Weigher, counter: Weigher, as_levels: bool = False,
) -> list[Learned]:  # fmt: skip
    """Transforms learn with the weights from `weigher`, and levels are counted by `counter`.

    `example` is a row of the columns' kinds. With `as_levels`, numbers get a census too.
    """
    found = [learning.computed(own, _Learner(own.name, example, parts, weigher)) for own in sources]
    factors = [
        factor
        for values, factor in found
        if as_levels or not isinstance(values, Numbers) or not _is_bare(factor)
    ]

    def survey(slab: Slab) -> tuple[Array, dict[str, Census]]:
        undefined, censuses = np.zeros(len(factors), np.intp), {}
        for i, factor in enumerate(factors):
            values = _evaluated(factor, slab)
            undefined[i] = undefined_rows(values).sum()
            if not undefined[i]:
                values = learning.as_declared(factor, values)
                if isinstance(values, Levels) or (as_levels and isinstance(values, Numbers)):
                    levels = values.as_levels()
                    censuses[factor.name] = Census.of(factor.name, levels, counter(slab), True)
        return undefined, censuses

    censuses: dict[str, Census] = {}
    if factors:
        undefined, censuses = parts.reduce(survey, lambda a, b: (a[0] + b[0], merged(a[1], b[1])))
        for factor, count in zip(factors, undefined, strict=True):
            refuse_undefined(factor.name, count)
    return [Learned(factor, values, censuses.get(factor.name)) for values, factor in found]


def values_of(factor: Factor, slab: Slab) -> Values:
    values = learning.as_declared(factor, _evaluated(factor, slab))
    if isinstance(values, Levels) and factor.levels is not None:
        return values.coded_as(factor.levels)
    return values


def _evaluated(factor: Factor, slab: Slab) -> Values:
    evaluator = Evaluator(factor.name, slab.columns, factor.states)
    return evaluator.values(parse_expression(factor.expression).root)


def _is_bare(factor: Factor) -> bool:
    expression = parse_expression(factor.expression)
    return isinstance(expression.root, Variable) and expression.coding is None


class _Learner(Evaluator):
    """Evaluates one row, and sends for the others whenever a transform must learn."""

    def __init__(
        self, name: str, example: Mapping[str, Column], parts: Parts[Slab], weigher: Weigher
    ) -> None:
        super().__init__(name, example, {})
        self._parts, self._weigher = parts, weigher

    def _sample(self, node: Node, x: Array) -> Sample:
        name, states, weigher = self.name, dict(self.states), self._weigher

        def numbers(slab: Slab) -> Array:
            values = Evaluator(name, slab.columns, states).values(node)
            assert isinstance(values, Numbers)
            return values.values.astype(np.float64, copy=False)

        def counted(slab: Slab) -> tuple[Array, Array]:
            x, weights = numbers(slab), weigher(slab)
            return (
                (x, np.ones(len(x))) if weights is None else (x[weights > 0], weights[weights > 0])
            )

        if not isinstance(node, Variable):
            refuse_undefined(
                name, self._parts.reduce(lambda slab: (~np.isfinite(numbers(slab))).sum())
            )
        return PartedSample(self._parts, counted)
