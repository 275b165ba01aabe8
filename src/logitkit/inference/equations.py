"""Reads linear hypotheses about the coefficients, from text or from numbers."""

import ast
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.design.encoding import Encoding
from logitkit.design.limits import MAX_FORMULA_CHARACTERS
from logitkit.errors import InputError, listed, quoted, suggestion
from logitkit.fitting.record import Fit
from logitkit.inference.hypotheses import of_columns
from logitkit.typedefs import Array

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def read_hypotheses(
    given: Any, fit: Fit, encoding: Encoding, names: list[str]
) -> tuple[Array, Array]:
    """A and b, for the hypothesis A @ coef.ravel() = b. `names` follow the flat coefficients."""
    texts, size = [given] if isinstance(given, str) else given, fit.coef.size
    if isinstance(texts, list | tuple) and texts and all(isinstance(text, str) for text in texts):
        places = {name: j for j, name in enumerate(names)}
        terms = {term: [j] for j, term in enumerate(encoding.terms())} | encoding.columns_by_term()

        def form_of(name: str) -> Array:
            if name in places:
                return np.eye(1, size + 1, places[name])
            return np.pad(of_columns(fit, terms[name]), [(0, 0), (0, 1)])

        forms = _from_text(", ".join(texts), [*places, *terms], form_of, size)
        given = forms[:, :-1], -forms[:, -1]
    return _from_numbers(given, size)


def _from_numbers(given: Any, size: int) -> tuple[Array, Array]:
    try:
        is_pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
        matrix = np.array(given[0] if is_pair else given, np.float64, ndmin=2)
        values = np.broadcast_to(np.array(given[1] if is_pair else 0, np.float64), len(matrix))
    except TypeError, ValueError, OverflowError:
        matrix = values = np.empty(0)
    is_finite = (np.abs(matrix) < 1e150).all() and (np.abs(values) < 1e150).all()
    if not (matrix.shape[1:] == (size,) and is_finite and matrix.any()):
        raise InputError(
            "A hypothesis is text such as 'a = b, c = 0', a matrix A with a column for each of "
            f"the {size:,} coefficients, or a pair (A, b) for A @ coef = b. Its numbers must be "
            "finite, and it must involve a coefficient."
        )
    return matrix, values


def _from_text(text: str, known: list[str], form_of: Callable[[str], Array], size: int) -> Array:
    """Linear forms that the hypothesis sets to 0: a row each, with the constant last."""
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise InputError(f"The hypothesis is over {MAX_FORMULA_CHARACTERS:,} characters long.")
    terms = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    piece = rf"`(?P<quoted>{terms})`|(?P<term>{terms})(?![\w.\[])|(?P<number>{_NUMBER})"
    forms: dict[str, Array] = {}

    def plain(match: re.Match[str]) -> str:
        """Terms may be spelled in any way, so they are given plain names before Python parses."""
        if match["other"]:
            hint = suggestion(match["other"], known) or f" They are {listed(known)}."
            raise InputError(f"{quoted(match['other'])} is not one of the coefficients.{hint}")
        name = f"b{len(forms)}"
        if match["number"]:
            forms[name] = np.append(np.zeros(size), float(match["number"]))[None]
        else:
            forms[name] = form_of(match["quoted"] or match["term"])
        return f" {name} "

    spelled, found = re.sub(rf"{piece}|(?P<other>[^\s=,+*/()-]+)", plain, text), []
    try:
        with np.errstate(all="ignore"):
            for equation in spelled.split(","):
                trees = (ast.parse(side.strip(), mode="eval") for side in re.split("==?", equation))
                sides = [_linear(tree.body, forms) for tree in trees]
                found += [a - b for a, b in itertools.pairwise(sides)] or sides
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"Cannot read {quoted(text)} as linear equations, such as 'a = 2 * b, c = 0'."
        ) from error
    return np.vstack(found)


def _linear(tree: ast.expr, forms: dict[str, Array]) -> Array:
    match tree:
        case ast.Name(name):
            return forms[name]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _linear(operand, forms) * (-1.0 if isinstance(sign, ast.USub) else 1.0)
        case ast.BinOp(left, operator, right):
            a, b = _linear(left, forms), _linear(right, forms)
            if isinstance(operator, ast.Add | ast.Sub):
                return np.asarray(a + b if isinstance(operator, ast.Add) else a - b)
            if isinstance(operator, ast.Mult) and b[:, :-1].any():
                a, b = b, a
            if isinstance(operator, ast.Mult | ast.Div) and not b[:, :-1].any():
                return np.asarray(
                    a * b[:, -1:] if isinstance(operator, ast.Mult) else a / b[:, -1:]
                )
    raise ValueError("it is not linear")
