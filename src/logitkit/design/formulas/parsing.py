"""From a formula's text to its terms, through formulaic's parser."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from formulaic import Formula as Parsed
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, Token

from logitkit.design import limits
from logitkit.design.formulas.expressions import column_source, parse_expression
from logitkit.errors import FormulaError, first_line, quoted

_PIECE = re.compile(
    r"""(?P<text>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`(?P<quoted>[^`]*)`|\^|\*\*"""
    r"|(?P<word>\w+)"
)


class Source(NamedTuple):
    """A factor of a term: its name in results, and the expression that computes it."""

    name: str
    expression: str


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: Source
    intercept: bool
    terms: tuple[tuple[Source, ...], ...]
    mentioned: tuple[str, ...] = ()  # every column that it names, even to take it out

    @property
    def sources(self) -> list[Source]:
        """The factors of its terms, each once."""
        return list(dict.fromkeys(source for term in self.terms for source in term))


@contextmanager
def _reading(text: str) -> Iterator[_Spelling]:
    if len(text) > limits.MAX_FORMULA_CHARACTERS:
        raise FormulaError(
            f"The formula is over {limits.MAX_FORMULA_CHARACTERS:,} characters long."
        )
    try:
        yield _Spelling(text)
    except FormulaError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError, LookupError, AttributeError,
            StopIteration, RecursionError) as error:  # fmt: skip
        raise FormulaError(
            f"Cannot read the formula {quoted(text)}: {first_line(error)}"
        ) from error


def has_dot(text: str) -> bool:
    with _reading(text):
        return any(token.token == "." for token in tokenize(text))


def mentioned_columns(text: str) -> list[str]:
    with _reading(text) as spelling:
        return spelling.mentioned


@functools.lru_cache(maxsize=64)
def parse_formula(text: str, columns: tuple[str, ...]) -> Formula:
    """`columns` are those that `.` may stand for."""
    with _reading(text) as spelling:
        unused = [spelling.safe(name) for name in columns if name not in spelling.outcome_columns]
        _check_expansion(DefaultFormulaParser().get_ast(spelling.plain), len(unused))
        parsed: Any = Parsed(spelling.plain, _context={"__formulaic_variables_available__": unused})
    outcomes = list(getattr(parsed, "lhs", ()))
    if (
        len(outcomes) != 1
        or isinstance(parsed.rhs, tuple)
        or len(getattr(outcomes[0], "factors", ())) != 1
    ):
        raise FormulaError(
            f"A formula has one outcome, then ~, then its terms, as in 'y ~ a + b'; "
            f"{quoted(text)} does not."
        )
    terms = [term.factors for term in parsed.rhs if str(term) != "1" or term.degree]
    if any(len(factors) > limits.MAX_INTERACTION_ORDER for factors in terms):
        raise FormulaError(
            f"An interaction can join at most {limits.MAX_INTERACTION_ORDER} factors."
        )
    return Formula(
        text,
        spelling.source(outcomes[0].factors[0]),
        len(terms) < len(parsed.rhs),
        tuple(tuple(spelling.source(factor) for factor in factors) for factors in terms),
        tuple(dict.fromkeys(spelling.mentioned)),
    )


class _Spelling:
    """Respells a formula before formulaic reads it, and spells its factors back afterwards.

    Formulaic would give `^` the low precedence of XOR, take a column named 1 for the intercept,
    and garble one back-quoted name that is the start of another. Each Python-like piece is
    also checked against the allow-list first.
    """

    def __init__(self, text: str) -> None:
        self._hidden: dict[str, str] = {}  # stand-ins, by column name
        self._names: dict[str, str] = {}  # the other way round
        self._powers: set[str] = set()
        self.mentioned: list[str] = []
        self.outcome_columns: set[str] = set()
        pieces, done = [], 0
        for token in tokenize(text):
            plain = token.token
            if token.kind is Token.Kind.OPERATOR and "~" in plain:
                self.outcome_columns = set(self.mentioned)
            elif token.kind is Token.Kind.PYTHON:
                plain = _PIECE.sub(self._hide, plain)
                source = self._restore(plain, column_source, "**")
                self.mentioned += parse_expression(source).variables
            elif token.kind is Token.Kind.NAME and plain != ".":
                self.mentioned.append(plain)
                plain = self.safe(plain)
            if plain != token.token:
                start = text.index(token.token, token.source_start)
                pieces += [text[done:start], plain]
                done = start + len(token.token)
        self.plain = "".join(pieces) + text[done:]

    def safe(self, name: str) -> str:
        return name if name.isidentifier() else self._stand_in(name)

    def source(self, factor: Any) -> Source:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            name = self._names.get(factor.expr, factor.expr)
            return Source(name, column_source(name))
        if factor.eval_method is Factor.EvalMethod.LITERAL:
            raise FormulaError(
                f"The number {factor.expr} is not a term. Write I({factor.expr} * x)."
            )
        power = "^" if self._powers == {"^"} else "**"
        name = self._restore(factor.expr, "`{}`".format, power)
        return Source(name, self._restore(factor.expr, column_source, "**"))

    def _stand_in(self, name: str) -> str:
        stand_in = self._hidden.setdefault(name, f"_quoted_{len(self._hidden)}_")
        self._names[stand_in] = name
        return stand_in

    def _hide(self, match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return f" {self._stand_in(match['quoted'])} "
        # Python would read the name µg as another name that looks the same.
        if match["word"] and not unicodedata.is_normalized("NFKC", match["word"]):
            return self._stand_in(match["word"])
        if match[0] in ("^", "**"):
            self._powers.add(match[0])
            return "**"
        return match[0]

    def _restore(self, plain: str, quote: Callable[[str], str], power: str) -> str:
        def reveal(match: re.Match[str]) -> str:
            if match[0] in self._names:
                return quote(self._names[match[0]])
            return power if match[0] == "**" else match[0]

        return _PIECE.sub(reveal, plain)


def _check_expansion(tree: Any, n_columns: int) -> None:
    """Refuse a formula such as (a + ... + z)**20 before it is multiplied out."""
    nodes = [tree]
    for node in nodes:  # parents come before their children
        nodes.extend(node.args if isinstance(node, ASTNode) else ())
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        size = 1
        if isinstance(node, ASTNode):
            symbol, parts = node.operator.symbol, [sizes[id(part)] for part in node.args]
            size = n_columns if symbol == "." else sum(parts)
            if symbol in ("*", ":"):
                size = size * (symbol == "*") + parts[0] * parts[1]
            elif symbol in ("**", "^") and str(node.args[1]).isdecimal():
                size = max(parts[0], 2) ** min(int(str(node.args[1])), 64)
        if size > limits.MAX_FORMULA_TERMS:
            raise FormulaError(
                f"The formula expands to too many terms; the limit is {limits.MAX_FORMULA_TERMS:,}."
            )
        sizes[id(node)] = size
