"""What was learned about the columns, as plain data. The model file stores these records."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from logitkit.design.contrasts import Contrast
from logitkit.design.formulas.transforms import State
from logitkit.typedefs import Label

INTERCEPT = "Intercept"


@dataclass(frozen=True, slots=True)
class Offset:
    column: str | None  # None if it was given as an array


@dataclass(frozen=True, slots=True)
class ArrayEncoding:
    """Numeric columns used as they are, found by name if they had names."""

    intercept: bool
    n_columns: int
    names: tuple[str, ...] | None
    offset: Offset | None

    def column_names(self) -> list[str]:
        return [f"x{j}" for j in range(self.n_columns)] if self.names is None else list(self.names)

    def terms(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.column_names()

    def columns_by_term(self) -> dict[str, list[int]]:
        return {name: [j] for j, name in enumerate(self.column_names(), self.intercept)}

    def outermost_terms(self) -> dict[str, list[int]]:
        return self.columns_by_term()


@dataclass(frozen=True, slots=True)
class Factor:
    """One expression of a formula: a number, a basis (`fields`) or categorical (`levels`)."""

    name: str
    expression: str
    states: dict[int, State] = field(default_factory=dict)
    fields: tuple[str, ...] | None = None
    levels: tuple[Label, ...] | None = None
    reference: int = 0
    contrast: Contrast | None = None

    def coded_levels(self, reduced: bool) -> list[int]:
        """The levels that get a 0/1 column."""
        return [i for i in range(len(self.levels or ())) if not reduced or i != self.reference]

    def has_dummies(self, reduced: bool) -> bool:
        return self.levels is not None and not (reduced and self.contrast is not None)

    def width(self, reduced: bool) -> int:
        if self.has_dummies(reduced):
            return len(self.levels or ()) - reduced
        return len(self.column_names(reduced))

    def column_names(self, reduced: bool) -> list[str]:
        fields: Iterable[str] | None = self.fields
        if reduced and self.contrast is not None:
            fields = self.contrast.fields
        elif self.levels is not None:
            fields = [f"{'T.' * reduced}{self.levels[i]}" for i in self.coded_levels(reduced)]
        return [self.name] if fields is None else [f"{self.name}[{field}]" for field in fields]


@dataclass(frozen=True, slots=True)
class Part:
    factor: int
    reduced: bool  # without the reference level


# The columns of a block are all products of one column from each of its parts.
type Block = tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class FormulaEncoding:
    intercept: bool
    formula: str | None  # None where X was a data frame
    variables: dict[str, Literal["number", "level"]]
    factors: tuple[Factor, ...]
    blocks: tuple[tuple[Block, ...], ...]  # of each term of the formula
    offset: Offset | None

    def all_blocks(self) -> Iterator[Block]:
        return itertools.chain.from_iterable(self.blocks)

    @property
    def n_columns(self) -> int:
        return sum(map(self.width, self.all_blocks()))

    def width(self, block: Block) -> int:
        return math.prod(self.factors[part.factor].width(part.reduced) for part in block)

    def columns_by_term(self) -> dict[str, list[int]]:
        """The positions in `terms()` of each term of the formula, such as a whole factor."""
        found, start = {}, int(self.intercept)
        for blocks in filter(None, self.blocks):
            name = ":".join(self.factors[part.factor].name for part in max(blocks, key=len))
            found[name] = [*range(start, start := start + sum(map(self.width, blocks)))]
        return found

    def outermost_terms(self) -> dict[str, list[int]]:
        """`columns_by_term`, without the terms that lie inside an interaction."""
        sets = [{p.factor for b in blocks for p in b} for blocks in filter(None, self.blocks)]
        interactions = [factors for factors in sets if len(factors) > 1]
        pairs = zip(self.columns_by_term().items(), sets, strict=True)
        return dict(term for term, own in pairs if not any(own < other for other in interactions))

    def column_names(self) -> list[str]:
        blocks = map(self._names, self.all_blocks())
        return [":".join(choice) for parts in blocks for choice in first_fastest(parts)]

    def terms(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.column_names()

    def single_level_factors(self) -> list[Factor]:
        """Those that have no column at all, because their one level is the reference."""
        coded = {p.factor for block in self.all_blocks() if self.width(block) for p in block}
        single = [i for i, factor in enumerate(self.factors) if len(factor.levels or ()) == 1]
        return [self.factors[i] for i in single if i not in coded]

    def _names(self, block: Block) -> list[list[str]]:
        return [self.factors[part.factor].column_names(part.reduced) for part in block]


type Encoding = ArrayEncoding | FormulaEncoding


def first_fastest[Item](parts: Sequence[Sequence[Item]]) -> Iterator[tuple[Item, ...]]:
    """Every choice of one item per part, in R's order of an interaction's columns."""
    return (choice[::-1] for choice in itertools.product(*reversed(parts)))
