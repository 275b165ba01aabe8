"""What each coefficient means: its variables, and a unit in which its odds ratio reads well."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from logitkit.design.encoding import ArrayEncoding, Block, FormulaEncoding
from logitkit.design.formulas.expressions import Apply, Variable, parse_expression
from logitkit.model import Model
from logitkit.report.sample import Sample
from logitkit.typedefs import Array, Label

# Of a wider model, the report looks at this many coefficients: the largest.
MOST_TERMS = 1000
_MOST_CONDITIONS, _APART = 2, "apart from its interactions"
_DOUBLING = {np.log: math.log(2), np.log2: 1.0, np.log10: math.log10(2)}


@dataclass(frozen=True)
class Term:
    place: int  # in `model.terms`
    name: str
    variables: tuple[str, ...]
    kind: Literal["number", "switch", "logarithm", "level", "odds", "curve", "other"]
    step: float = 1.0  # in the term's own units
    levels: tuple[Label, Label] | None = None  # its own, and the reference
    condition: str = ""  # under which its ratio holds, if it is also part of an interaction

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self._subject(), self.condition]))

    def _subject(self) -> str:
        if self.kind == "odds":
            return f"{self.name} (odds, not a ratio)"
        if self.levels is not None:
            return f"{self.variables[0]}: {self.levels[0]} vs {self.levels[1]}"
        if self.kind == "logarithm":
            return f"{self.variables[0]}, per doubling"
        return f"{self.name}, per {self.step:,.10g}" if self.kind == "number" else self.name


def described_terms(model: Model, sample: Sample | None) -> list[Term]:
    """All but the intercept, in the model's order; or `MOST_TERMS` of them."""
    encoding, names = model._results.encoding, model.terms
    first = int(encoding.intercept)
    sizes = np.nan_to_num(np.abs(np.atleast_2d(model.coef)), nan=np.inf).max(axis=0)[first:]
    places = first + np.sort(np.argsort(-sizes, kind="stable")[:MOST_TERMS])
    if isinstance(encoding, ArrayEncoding):
        terms = [Term(j, names[j], (names[j],), "number") for j in places.tolist()]
    else:
        joint = [block for block in encoding.all_blocks() if len(block) > 1]
        every = [
            own for block in encoding.all_blocks() for own in _of_block(encoding, block, joint)
        ]
        terms = [replace(every[j - first], place=j, name=names[j]) for j in places.tolist()]
    if sample is None:
        return terms
    columns = sample.design_columns(places - first)
    return [
        _with_step(term, sample, values) if term.kind == "number" else term
        for term, values in zip(terms, columns.T, strict=True)
    ]


def by_variable(terms: list[Term]) -> dict[str, list[Term]]:
    found: dict[str, list[Term]] = {}
    for term in terms:
        for variable in term.variables:
            found.setdefault(variable, []).append(term)
    return found


def _of_block(encoding: FormulaEncoding, block: Block, joint: list[Block]) -> Iterator[Term]:
    factors = [encoding.factors[part.factor] for part in block]
    expressions = [parse_expression(factor.expression) for factor in factors]
    variables = tuple(dict.fromkeys(name for own in expressions for name in own.variables))
    term = Term(0, "", variables, "curve" if any(f.fields for f in factors) else "other")
    if len(block) == 1:
        factor, root = factors[0], expressions[0].root
        term = replace(term, condition=_condition(encoding, block, joint))
        if factor.levels is not None and not block[0].reduced:  # it stands in for the intercept
            term = replace(term, kind="odds")
        elif isinstance(root, Variable) and factor.levels is None:
            term = replace(term, kind="number")
        elif isinstance(root, Variable) and block[0].reduced and factor.has_dummies(True):
            levels = factor.levels or ()
            for own in factor.coded_levels(True):
                yield replace(term, kind="level", levels=(levels[own], levels[factor.reference]))
            return
        elif (
            isinstance(root, Apply)
            and root.function in _DOUBLING
            and isinstance(root.arguments[0], Variable)
            and factor.levels is None
        ):
            term = replace(term, kind="logarithm", step=_DOUBLING[root.function])
    yield from [term] * encoding.width(block)


def _condition(encoding: FormulaEncoding, block: Block, joint: list[Block]) -> str:
    """A main effect is the whole effect only where its interactions' other factors are 0."""
    own = block[0].factor
    partners = dict.fromkeys(
        part
        for parts in joint
        if any(part.factor == own for part in parts)
        for part in parts
        if part.factor != own
    )
    zeros = []
    for part in partners:
        factor = encoding.factors[part.factor]
        root = parse_expression(factor.expression).root
        name = root.name if isinstance(root, Variable) else factor.expression
        if factor.levels is None and not factor.fields:
            zeros.append(f"{name} = 0")
        elif factor.levels is not None and part.reduced and factor.has_dummies(True):
            zeros.append(f"{name} = {factor.levels[factor.reference]}")
        else:
            return _APART
    return _APART if len(zeros) > _MOST_CONDITIONS else "at " * bool(zeros) + " and ".join(zeros)


def _with_step(term: Term, sample: Sample, values: Array) -> Term:
    """A power of ten that fits at least twice into the usual range."""
    if np.isin(values, (0, 1)).all() and np.ptp(values):
        return replace(term, kind="switch")
    low, high = sample.quantiles(values, [0.1, 0.9])
    spread = float(high - low or np.ptp(values))
    step = 10.0 ** math.floor(math.log10(spread / 2)) if 0 < spread < math.inf else 1.0
    return replace(term, step=max(step, 1.0) if (values == np.rint(values)).all() else step)
