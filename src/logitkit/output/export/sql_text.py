"""Spells a graph as an SQL expression."""

import math
from collections.abc import Sequence
from itertools import batched

from logitkit.output.export.dialects import Dialect
from logitkit.output.export.graph import Keys, Op
from logitkit.typedefs import Array

_BINDING = {"+": 1, "-": 1, "dot": 1, "*": 2, "/": 2}
# The engines parse a + b + c as a tree, and refuse one that is 1,000 deep.
_CHAIN = 32


class SqlText:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._spelled: dict[Op, str] = {}

    def of(self, op: Op, binding: int = 0) -> str:
        """In brackets, if it binds less tightly than `binding`."""
        if op not in self._spelled:
            self._spelled[op] = self._spell(op)
        text = self._spelled[op]
        return f"({text})" if _BINDING.get(op.kind, 3) < binding else text

    def _spell(self, op: Op) -> str:
        dialect, operands = self._dialect, op.operands
        match op.kind:
            case "constant":
                return dialect.number(op.detail)
            case "number":
                return dialect.read_number.format(dialect.name(op.detail))
            case "+" | "-" | "*" | "/":
                own = _BINDING[op.kind]
                return f"{self.of(operands[0], own)} {op.kind} {self.of(operands[1], own + 1)}"
            case "<" | "<=" | "=":
                left, right = map(self._comparable, operands)
                if operands[0].value is not None:  # people read x > 0 more easily than 0 < x
                    return f"{right} {op.kind.replace('<', '>')} {left}"
                return f"{left} {op.kind} {right}"
            case "flush":
                return self._flushed(operands[0])
            case "dot":
                return self._dot(operands, *op.detail)
            case "lookup":
                return self._lookup(operands, *op.detail)
            case "case":
                return self._case(operands)
            case "all":
                return chain("\n  AND ", [f"({self.of(x)})" for x in operands])
            case "within":
                return chain("\n  AND ", [self._within(x, op.detail) for x in operands])
            case "among":
                keys = ", ".join(map(dialect.label, op.detail))
                return f"{self._subject(operands[0], op.detail)} IN ({keys})"
            case "present":
                return f"TRIM({dialect.read_text.format(dialect.name(operands[0].detail))}) <> ''"
        return f"{op.kind.upper()}({', '.join(map(self.of, operands))})"

    def _comparable(self, x: Op) -> str:
        """Inputs are checked before anything is computed, but ∞ − ∞ can still make a NaN."""
        inner = x.operands[0] if x.kind == "abs" else x
        if inner.kind in ("constant", "number"):
            return self.of(x)
        return self._dialect.nan_as_null.format(self.of(x))

    def _flushed(self, x: Op) -> str:
        return self._dialect.flushed.format(self.of(x, 3))

    def _within(self, x: Op, bound: float) -> str:
        test = f"ABS({self.of(x)}) < {self._dialect.number(bound)}"
        if x.kind == "number" and (is_number := self._dialect.is_number):
            return f"{is_number.format(self._dialect.name(x.detail))} AND {test}"
        return test

    def _dot(self, terms: Sequence[Op], intercept: float, weights: Sequence[float]) -> str:
        number = self._dialect.number
        parts = [
            self.of(x, 2) if weight == 1 else f"{number(weight)} * {self._flushed(x)}"
            for weight, x in zip(weights, terms, strict=True)
        ]
        return chain("\n    + ", [number(intercept)] * bool(intercept) + parts)

    def _lookup(self, subjects: Sequence[Op], keys: Sequence[Keys], table: Array) -> str:
        dialect = self._dialect
        if not subjects:
            return dialect.number(float(table))
        branches = " ".join(
            f"WHEN {dialect.label(key)} THEN {self._lookup(subjects[1:], keys[1:], part)}"
            for key, part in zip(keys[0], table, strict=True)
            if part.any()
        )
        zero = dialect.as_double.format("0e0")
        if not branches:
            return zero
        return f"CASE {self._subject(subjects[0], keys[0])} {branches} ELSE {zero} END"

    def _subject(self, x: Op, keys: Keys) -> str:
        return self._dialect.read_levels(x.detail, keys) if x.kind == "text" else self.of(x)

    def _case(self, operands: Sequence[Op]) -> str:
        *parts, last = map(self.of, operands)
        # One double among the results gives its type to the rest.
        if operands[1].value is not None:
            parts[1] = self._dialect.as_double.format(parts[1])
        pairs = zip(parts[::2], parts[1::2], strict=True)
        branches = " ".join(f"WHEN {condition} THEN {result}" for condition, result in pairs)
        is_null = math.isnan(operands[-1].value or 0)
        return f"CASE {branches} END" if is_null else f"CASE {branches} ELSE {last} END"


def chain(operator: str, parts: list[str]) -> str:
    """Joins any number of parts, in groups that keep the tree shallow."""
    while len(parts) > _CHAIN:
        parts = [f"({operator.join(group)})" for group in batched(parts, _CHAIN, strict=False)]
    return operator.join(parts)
