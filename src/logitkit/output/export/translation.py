"""Walks a fitted model once, and gives its scores as a graph that any target can spell."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

import numpy as np

from logitkit.design.encoding import ArrayEncoding, Block, Factor, FormulaEncoding
from logitkit.design.formulas.expressions import parse_expression
from logitkit.errors import ExportError
from logitkit.fitting.record import Fit, with_reference
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.results import Results
from logitkit.output.export.factors import Coded, Factors, order_of
from logitkit.output.export.graph import Op, case, dot, every, lookup
from logitkit.typedefs import Array

Terms = list[tuple[float, Op]]
_LEAST_DIGITS = 20


@dataclass(frozen=True)
class Translation:
    """Where the inputs are `readable`, and then the terms `defined`, the scores are finite."""

    inputs: list[Op]  # the offset is last
    readable: Op
    defined: Op
    scores: list[Op]  # the log odds of the event, or one for each class
    factors: dict[str, Op]  # what each is computed from, to say which one a target cannot take


def translate(results: Results) -> Translation:
    fit, encoding = results.fit, results.encoding
    design = _Formula(encoding) if isinstance(encoding, FormulaEncoding) else _Array(encoding, fit)

    def product(coef: Array, absolute: bool = False) -> Op:
        skip = int(encoding.intercept)
        return dot(coef[0] if skip else 0, design.terms(coef[skip:], absolute))

    scores = [product(coef) for coef in np.atleast_2d(fit.scoring_coef())]
    if (limit := fit.limit) is not None:
        pulls = [product(row) for row in np.atleast_2d(with_reference(limit.direction))]
        sizes = np.abs(np.atleast_2d(limit.direction)).sum(axis=0)
        scores = _at_the_limit(scores, pulls, product(limit.tolerance * sizes, absolute=True))

    # Beyond this size a number counts as infinite, so that no product can overflow.
    largest = float(np.abs(fit.symmetric_coef()).max(initial=1))
    digits = max((290 - math.ceil(math.log10(largest))) // design.order, _LEAST_DIGITS)
    inputs, read = list(design.inputs), list(design.read)
    if encoding.offset is not None:
        offset = _offset(encoding.offset.column, inputs)
        scores = [scores[0] + offset]
        inputs, read = [*dict.fromkeys([*inputs, offset])], [*dict.fromkeys([*read, offset])]
    numbers = [x for x in read if x.kind == "number"]
    readable = [Op("within", numbers, float(f"1e{digits}"))] if numbers else []
    readable += design.present()
    return Translation(
        inputs, every(readable), every(design.defined(digits)), scores, design.subjects()
    )


@contextmanager
def refusing_deep_nesting(target: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ExportError(
            f"A term of the formula is nested too deeply for {target}. Add it to the data as a "
            "column, and fit on that."
        ) from None


def _offset(column: str | None, inputs: Sequence[Op]) -> Op:
    by_name = {x.detail: x for x in inputs}
    if column is None:
        column = "offset"
        while column in by_name:
            column += "_"
    return by_name.get(column) or Op("number", detail=column)


def _at_the_limit(scores: list[Op], pulls: list[Op], noise: Op) -> list[Op]:
    """As `limit_scores`: a pull beyond rounding decides the event, or rules a class out."""
    if len(scores) == 1:
        decided = (pulls[0] > noise, AT_THE_LIMIT), (pulls[0] < -noise, -AT_THE_LIMIT)
        return [case(*decided, otherwise=scores[0])]
    return [
        case(*((p - own > noise, -AT_THE_LIMIT) for p in pulls if p is not own), otherwise=score)
        for score, own in zip(scores, pulls, strict=True)
    ]


class _Array:
    """Only the columns that have a coefficient are read: a lasso may keep ten of thousands."""

    order = 1

    def __init__(self, encoding: ArrayEncoding, fit: Fit) -> None:
        self.inputs = [Op("number", detail=name) for name in encoding.column_names()]
        used = np.count_nonzero(np.atleast_2d(fit.finite_coef()), axis=0)
        if fit.limit is not None:
            used += np.count_nonzero(np.atleast_2d(fit.limit.direction), axis=0)
        self.read = [self.inputs[j] for j in np.flatnonzero(used[int(encoding.intercept) :])]

    def terms(self, slopes: Array, absolute: bool) -> Terms:
        pairs = ((slopes[j], self.inputs[j]) for j in np.flatnonzero(slopes))
        return [(slope, abs(x) if absolute else x) for slope, x in pairs]

    def present(self) -> list[Op]:
        return []

    def defined(self, digits: int) -> list[Op]:
        return []

    def subjects(self) -> dict[str, Op]:
        return {}


class _Formula:
    def __init__(self, encoding: FormulaEncoding) -> None:
        self._encoding, self._factors = encoding, Factors(encoding)
        self._values = [self._factors.translate(factor) for factor in encoding.factors]
        self.inputs = self.read = list(self._factors.inputs.values())
        # The most inputs that one term multiplies together.
        orders = [order_of(parse_expression(f.expression).root) for f in encoding.factors]
        self.order = max([1, *(sum(orders[p.factor] for p in b) for b in encoding.all_blocks())])

    def terms(self, slopes: Array, absolute: bool) -> Terms:
        """With `absolute`, of the size of each of the design's columns."""
        terms: Terms = []
        start = 0
        for block in self._encoding.all_blocks():
            own = slopes[start : (start := start + self._encoding.width(block))]
            if own.any():
                terms += self._block_terms(block, own, absolute)
        return terms

    def present(self) -> list[Op]:
        coded = {value.subject for value in self._values if isinstance(value, Coded)}
        texts = (x for x in self.inputs if x.kind == "text" and x not in coded)
        return [Op("present", [x], self._factors.labels[x.detail]) for x in texts]

    def defined(self, digits: int) -> list[Op]:
        conditions = []
        for value in self._values:
            if isinstance(value, Coded):
                conditions.append(Op("among", [value.subject], value.keys))
            elif value.subject.kind != "number" or value.degree > 1:
                bound = float(f"1e{max(digits // max(value.degree, 1), 2)}")
                conditions.append(Op("within", [value.subject], bound))
        return conditions

    def subjects(self) -> dict[str, Op]:
        pairs = zip(self._encoding.factors, self._values, strict=True)
        return {factor.name: value.subject for factor, value in pairs}

    def _block_terms(self, block: Block, coef: Array, absolute: bool) -> Iterator[tuple[float, Op]]:
        factors = [self._encoding.factors[part.factor] for part in block]
        widths = [factor.width(part.reduced) for factor, part in zip(factors, block, strict=True)]
        table = coef.reshape(widths, order="F")
        coded, numeric, axes = [], [], []
        for axis, (factor, part) in enumerate(zip(factors, block, strict=True)):
            if isinstance(value := self._values[part.factor], Coded):
                table = _by_level(table, axis, factor, part.reduced, absolute)
                coded.append(value)
            else:
                numeric.append(value)
                axes.append(axis)
        # The numeric factors' columns come first, and then a table over the levels.
        table = np.moveaxis(table, axes, range(len(axes)))
        if not (coded or absolute) and len(numeric) == 1 and table.size > 1:
            yield 1.0, numeric[0].combined(table)
            return
        for index in np.ndindex(table.shape[: len(numeric)]):
            if (cell := table[index]).any():
                columns = [value.columns[j] for value, j in zip(numeric, index, strict=True)]
                parts = [abs(x) if absolute else x for x in columns]
                parts += [lookup(coded, cell)] if coded else []
                yield 1.0 if coded else float(cell), reduce(_times, parts)


def _times(x: Op, y: Op) -> Op:
    return Op("flush", [x]) * (y if y.kind == "lookup" else Op("flush", [y]))


def _by_level(table: Array, axis: int, factor: Factor, reduced: bool, absolute: bool) -> Array:
    """Turns an axis over the factor's columns into one over its levels."""
    if not reduced:
        return table
    if factor.contrast is None:
        return np.insert(table, factor.reference, 0.0, axis)
    matrix = np.abs(factor.contrast.matrix) if absolute else factor.contrast.matrix
    return np.moveaxis(np.tensordot(matrix, table, (1, axis)), 0, axis)
