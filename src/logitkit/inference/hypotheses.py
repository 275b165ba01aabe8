"""Wald tests of linear hypotheses about the coefficients."""

import math
from dataclasses import dataclass

import numpy as np

from logitkit.errors import InferenceError, InputError, listed
from logitkit.fitting.record import Fit
from logitkit.typedefs import Array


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
        combinations = np.eye(len(columns))[~np.isin(columns, fit.dropped)]
    placed = np.zeros((len(combinations), fit.coef.shape[-1]))
    placed[:, columns] = combinations
    return np.kron(np.eye(len(np.atleast_2d(fit.coef))), placed)


@np.errstate(over="ignore")  # an infinite statistic has a p-value of 0
def wald_test(fit: Fit, root: Array, matrix: Array, values: Array, names: list[str]) -> ChiSquared:
    involved = matrix.any(axis=0)
    dropped = np.isin(np.arange(len(names)) % fit.coef.shape[-1], fit.dropped)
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
    lengths = np.linalg.norm(scaled, axis=1)
    lengths[lengths == 0] = 1.0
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
