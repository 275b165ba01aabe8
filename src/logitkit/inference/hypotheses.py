"""Linear hypotheses about the coefficients, and their Wald tests."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.design.encoding import Encoding
from logitkit.design.limits import MAX_FORMULA_CHARACTERS
from logitkit.errors import InferenceError, InputError, first_line, listed, quoted, suggestion
from logitkit.fitting.record import Fit
from logitkit.typedefs import Array

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


@dataclass(frozen=True)
class ChiSquared:
    """The result of a test whose statistic is chi-squared if the hypothesis holds.

    Attributes
    ----------
    statistic : float
    df : int
    p_value : float
        NaN if there is nothing to test, and `df` is 0.
    """

    statistic: float
    df: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, df: int) -> ChiSquared:
        from scipy.special import chdtrc

        return cls(float(statistic), df, float(chdtrc(df, statistic)) if df else math.nan)


def of_columns(fit: Fit, columns: list[int], combinations: Array | None = None) -> Array:
    """Combinations of some columns' coefficients, in each class. By default, those not dropped."""
    if combinations is None:
        dropped = [alias.column for alias in fit.aliases]
        combinations = np.eye(len(columns))[~np.isin(columns, dropped)]
    placed = np.zeros((len(combinations), fit.coef.shape[-1]))
    placed[:, columns] = combinations
    return np.kron(np.eye(len(np.atleast_2d(fit.coef))), placed)


def read_hypotheses(
    given: Any, fit: Fit, encoding: Encoding, names: list[str]
) -> tuple[Array, Array]:
    """A and b, for the hypothesis A @ coef.ravel() = b. `names` follow the flat coefficients."""
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        return _from_numbers(given, fit.coef.size)
    columns = {term: [j] for j, term in enumerate(encoding.terms())} | encoding.columns_by_term()
    parts = []
    for text in texts:
        if text.strip() in columns and (len(columns[text.strip()]) > 1 or fit.coef.ndim > 1):
            matrix = of_columns(fit, columns[text.strip()])
            parts.append((matrix, np.zeros(len(matrix))))
        else:
            only = {term: own[0] for term, own in columns.items() if len(own) == fit.coef.ndim == 1}
            parts.append(_from_text(text, only | {name: j for j, name in enumerate(names)}, names))
    return np.vstack([matrix for matrix, _ in parts]), np.concatenate([b for _, b in parts])


def wald_test(fit: Fit, root: Array, matrix: Array, values: Array, names: list[str]) -> ChiSquared:
    involved = matrix.any(axis=0)
    dropped = np.isin(np.arange(len(names)) % fit.coef.shape[-1], [a.column for a in fit.aliases])
    if (involved & dropped).any():
        unknown = listed(np.array(names)[involved & dropped].tolist())
        raise InferenceError(f"{unknown} was dropped as aliased, so it has no coefficient to test.")
    if is_infinite(fit, matrix).any():
        unknown = listed(np.array(names)[involved & ~np.isfinite(fit.coef).ravel()].tolist())
        raise InferenceError(
            f"A Wald test needs finite estimates, but the data are separated through {unknown}. "
            "Use a likelihood-ratio test (drop1, compare) or firth=True."
        )
    # In units of each coefficient's error, so that the columns' own units decide no rank.
    units = np.linalg.norm(root, axis=0)
    scaled = matrix * np.where(units > 0, units, 1.0)
    lengths = np.linalg.norm(scaled, axis=1) + 1e-300
    axes, sizes, _ = np.linalg.svd(scaled / lengths[:, None], full_matrices=False)
    axes, values, matrix = axes[:, sizes > 1e-12], values / lengths, matrix / lengths[:, None]
    if np.linalg.norm(values - axes @ (axes.T @ values)) > 1e-9 * np.linalg.norm(values):
        raise InputError("These hypotheses contradict each other.")
    _, errors, turn = np.linalg.svd(root @ matrix.T @ axes, full_matrices=False)
    if len(errors) and errors[-1] <= 1e-13 * errors[0]:
        raise InferenceError(
            f"The covariance is singular, so {len(errors):,} hypotheses cannot be tested at once. "
            "With clusters, there must be more clusters than hypotheses."
        )
    distance = turn @ (axes.T @ (matrix @ fit.finite_coef().ravel() - values)) / errors
    return ChiSquared.of(distance @ distance, len(errors))


def is_infinite(fit: Fit, matrix: Array) -> Array:
    """Which combinations of the flat coefficients a separating direction moves."""
    if fit.limit is None:
        return np.zeros(len(matrix), bool)
    direction = fit.limit.direction.ravel()
    noise = fit.limit.tolerance * np.abs(matrix) @ np.abs(direction)
    return np.asarray(np.abs(matrix @ direction) > noise)


def _from_numbers(given: Any, size: int) -> tuple[Array, Array]:
    is_pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
    try:
        matrix = np.array(given[0] if is_pair else given, np.float64, ndmin=2)
        values = np.broadcast_to(np.array(given[1] if is_pair else 0, np.float64), len(matrix))
    except (TypeError, ValueError):
        matrix = values = np.empty(0)
    is_finite = np.isfinite(matrix).all() and np.isfinite(values).all()
    if not (matrix.shape[1:] == (size,) and is_finite and matrix.any()):
        raise InputError(
            "A hypothesis is text such as 'a = b, c = 0', a matrix A with a column for each of "
            f"the {size:,} coefficients, or a pair (A, b) for A @ coef = b."
        )
    return matrix, values


def _from_text(text: str, places: dict[str, int], names: list[str]) -> tuple[Array, Array]:
    """Terms may be spelled in any way, so they are given plain names before formulaic sees them."""
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    terms = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    piece = rf"`(?P<quoted>{terms})`|(?P<term>{terms})(?![\w.\[])|(?P<number>{_NUMBER})"

    def plain(match: re.Match[str]) -> str:
        if match["other"]:
            hint = suggestion(match["other"], places) or f" They are {listed(names)}."
            raise InputError(f"{quoted(match['other'])} is not one of the coefficients.{hint}")
        if match["number"]:
            return np.format_float_positional(float(match["number"]), trim="-")
        return f" b{places[match['quoted'] or match['term']]} "

    if len(text) > MAX_FORMULA_CHARACTERS:
        raise InputError(f"The hypothesis is over {MAX_FORMULA_CHARACTERS:,} characters long.")
    spelled = re.sub(rf"{piece}|(?P<other>[^\s=,+*/()-]+)", plain, text).replace("==", "=")
    try:
        read = LinearConstraints.from_spec(spelled, [f"b{j}" for j in range(len(names))])
    except (FormulaicError, RuntimeError, ValueError, TypeError, LookupError, ArithmeticError,
            AttributeError) as error:  # fmt: skip
        raise InputError(
            f"Cannot read {quoted(text)} as a linear hypothesis: {first_line(error)}"
        ) from error
    return _from_numbers((read.constraint_matrix, read.constraint_values), len(names))
