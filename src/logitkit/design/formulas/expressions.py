"""Parses the Python-like pieces of a formula into a tree of allowed operations.

Nothing is ever passed to `eval`: what is not listed here cannot be expressed, which is
what makes a model file from elsewhere safe to apply.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitkit.design.contrasts import CONTRASTS, Coding
from logitkit.design.formulas.transforms import TRANSFORMS, Transform
from logitkit.design.limits import MAX_EXPRESSION_CHARACTERS
from logitkit.errors import FormulaError, first_line, quoted
from logitkit.typedefs import Label

_UNARY = (
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt square abs absolute sign floor ceil trunc "
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh logical_not"
)
_BINARY = "power minimum maximum hypot arctan2 mod logical_and logical_or"

# Row-wise functions, each with its number of arguments. All are also known as np.name.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    **{name: (getattr(np, name), 2) for name in _BINARY.split()},
    "round": (np.rint, 1),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power,
    ast.USub: np.negative, ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and, ast.And: np.logical_and, ast.BitOr: np.logical_or,
    ast.Or: np.logical_or, ast.Invert: np.logical_not, ast.Not: np.logical_not,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
LOGICAL = (np.logical_and, np.logical_or, np.logical_not)
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Apply:
    function: Callable[..., Any]
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class IsIn:
    argument: Node
    values: tuple[Label, ...]


@dataclass(frozen=True)
class Learned:
    transform: Transform
    argument: Node
    slot: int  # where its state is kept


type Node = float | Variable | Apply | IsIn | Learned


@dataclass(frozen=True)
class Expression:
    root: Node
    variables: tuple[str, ...]
    coding: Coding | None  # present if the whole is wrapped in C()

    @property
    def learns(self) -> bool:
        return _learns(self.root)


def _learns(node: Node) -> bool:
    if isinstance(node, Apply):
        return any(map(_learns, node.arguments))
    return _learns(node.argument) if isinstance(node, IsIn) else isinstance(node, Learned)


def column_source(name: str) -> str:
    """The expression for a column, whatever its name."""
    return f"Q({name!r})"


@functools.lru_cache(maxsize=16_384)
def parse_expression(source: str) -> Expression:
    try:
        if len(source) > MAX_EXPRESSION_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_EXPRESSION_CHARACTERS:,} characters")
        tree, coding = ast.parse(source.strip(), mode="eval").body, None
        if isinstance(tree, ast.Call) and _dotted(tree.func) == "C" and tree.args:
            coding = _coding(tree)
            tree = tree.args[0]
        parser = _Parser()
        root = parser.parse(tree, 0)
        if not parser.variables:
            raise ValueError("it uses no column")
    except (
        SyntaxError,
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
        MemoryError,
    ) as error:
        reason = error.msg if isinstance(error, SyntaxError) else " ".join(map(str, error.args))
        raise FormulaError(
            f"Cannot use {quoted(source)}: {reason or first_line(error)}."
        ) from error
    return Expression(root, tuple(parser.variables), coding)


@dataclass
class _Parser:
    variables: dict[str, None] = field(default_factory=dict)
    slots: int = 0

    def parse(self, tree: ast.expr, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        inner = functools.partial(self.parse, depth=depth + 1)
        match tree:
            case ast.Constant(value=bool() | int() | float() as number):
                return float(number)
            case ast.Name(id=name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                self.variables[name] = None
                return Variable(name)
            case ast.Attribute() if _dotted(tree) in _CONSTANTS:
                return _CONSTANTS[_dotted(tree)]
            case ast.Attribute() if _dotted(tree):  # a name as R spells them, such as body.mass
                return inner(ast.Name(_dotted(tree)))
            case ast.Call(function, [x, ast.Constant(int(digits))], []) if (
                _function_name(function) == "round"
            ):
                return Apply(functools.partial(np.round, decimals=min(digits, 300)), (inner(x),))
            case ast.Call(function, [x, low, high], []) if _function_name(function) == "clip":
                ends = zip((low, high), (-np.inf, np.inf), strict=True)
                bounds = (free if ast.unparse(end) == "None" else inner(end) for end, free in ends)
                return Apply(np.clip, (inner(x), *bounds))
            case ast.Call(ast.Name("I"), [argument], []):
                return inner(argument)
            case ast.UnaryOp(operator, operand):
                return Apply(_OPERATORS[type(operator)], (inner(operand),))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return Apply(_OPERATORS[type(operator)], (inner(left), inner(right)))
            case ast.BoolOp(operator, [first, *rest]):
                right = rest[0] if len(rest) == 1 else ast.BoolOp(operator, rest)
                return Apply(_OPERATORS[type(operator)], (inner(first), inner(right)))
            case ast.Compare(left, [operator], [right]):
                return _comparison(left, operator, right, inner)
            case ast.Compare():
                raise ValueError("write each comparison in brackets, as in (a < x) & (x < b)")
            case ast.Call(function, [argument, values], []) if _dotted(function) == "np.isin":
                return IsIn(inner(argument), _labels(values))
            case ast.Call(ast.Attribute(argument, "isin"), [values], []):
                return IsIn(inner(argument), _labels(values))
            case ast.Call(ast.Name(name), [argument, *options], keywords) if name in TRANSFORMS:
                transform = _construct(name, TRANSFORMS[name], options, keywords)
                self.slots += 1
                slot = self.slots - 1
                return Learned(transform, inner(argument), slot)
            case ast.Call(function, arguments, []) if _function_name(function) in FUNCTIONS:
                operation, count = FUNCTIONS[_function_name(function)]
                if len(arguments) != count:
                    raise ValueError(f"{_dotted(function)} takes {count} argument(s) here")
                return Apply(operation, tuple(inner(argument) for argument in arguments))
        raise ValueError(_refusal(tree))


def _comparison(
    left: ast.expr, operator: ast.cmpop, right: ast.expr, parse: Callable[[ast.expr], Node]
) -> Node:
    if isinstance(operator, ast.Eq | ast.NotEq):
        if isinstance(left, ast.Constant):
            left, right = right, left
        if isinstance(right, ast.Constant):  # so that levels can be compared too
            operator = ast.In() if isinstance(operator, ast.Eq) else ast.NotIn()
            right = ast.List([right])
    if isinstance(operator, ast.In | ast.NotIn):
        test = IsIn(parse(left), _labels(right))
        return test if isinstance(operator, ast.In) else Apply(np.logical_not, (test,))
    if type(operator) not in _OPERATORS:
        raise ValueError("compare with == or !=")
    return Apply(_OPERATORS[type(operator)], (parse(left), parse(right)))


def _refusal(tree: ast.expr) -> str:
    called = _dotted(tree.func) if isinstance(tree, ast.Call) else ""
    if called == "offset":
        return "give the offset beside the formula, as offset='column'"
    if called in ("C", "factor", "as.factor"):
        return "a categorical term is written C(column), with nothing round it"
    return (
        f"{quoted(ast.unparse(tree))} is not allowed in a formula. A term may use arithmetic, "
        "comparisons and row-wise functions such as np.log. To learn from the whole column, use "
        f"one of {', '.join(TRANSFORMS)}. Anything else can be added to the data as a column"
    )


def _coding(call: ast.Call) -> Coding:
    given = dict(zip(["contrasts"], call.args[1:], strict=False))
    given.update((keyword.arg or "**", keyword.value) for keyword in call.keywords)
    if len(call.args) > 2 or set(given) - {"contrasts", "levels"}:
        raise ValueError("C takes a column, then optionally contrasts and levels=[...]")
    levels = _labels(given["levels"]) if "levels" in given else None
    contrast = given.get("contrasts", ast.Name("Treatment"))
    contrast = contrast if isinstance(contrast, ast.Call) else ast.Call(contrast, [], [])
    name = _dotted(contrast.func)
    if name not in CONTRASTS:
        raise ValueError(f"contrasts must be one of {', '.join(CONTRASTS)}")
    kind, reference = _construct(name, CONTRASTS[name], contrast.args, contrast.keywords)
    return Coding(kind, reference, levels)


def _construct(
    name: str, maker: Any, arguments: list[ast.expr], keywords: list[ast.keyword]
) -> Any:
    """Call `maker` with literal options."""
    options = [_literal(argument) for argument in arguments]
    named = {keyword.arg or "**": _literal(keyword.value) for keyword in keywords}
    signature = inspect.signature(maker)
    try:
        signature.bind(*options, **named)
    except TypeError:
        known = ", ".join(signature.parameters) or "none"
        raise ValueError(f"the options of {name} are: {known}") from None
    return maker(*options, **named)


def _literal(tree: ast.expr) -> Any:
    if any(isinstance(getattr(node, "value", None), complex | bytes) for node in ast.walk(tree)):
        raise ValueError(f"{quoted(ast.unparse(tree))} must be a real number or a text")
    try:
        return ast.literal_eval(tree)
    except ValueError:
        raise ValueError(f"{quoted(ast.unparse(tree))} must be written out as a value") from None


def _labels(tree: ast.expr) -> tuple[Label, ...]:
    values = _literal(tree)
    if not (isinstance(values, list | tuple) and all(isinstance(v, Label) for v in values)):
        raise ValueError(f"{quoted(ast.unparse(tree))} must be a list of numbers or texts")
    return tuple(values)


def _function_name(tree: ast.expr) -> str:
    return _dotted(tree).removeprefix("np.")


def _dotted(tree: ast.expr) -> str:
    match tree:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name) if _dotted(owner):
            return f"{_dotted(owner)}.{name}"
    return ""
