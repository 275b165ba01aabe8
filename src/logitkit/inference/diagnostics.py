"""Variance inflation factors and pseudo-R²."""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from logitkit.design.encoding import Encoding
from logitkit.errors import InferenceError
from logitkit.fitting.record import Fit
from logitkit.matrix.dense import triangle_of
from logitkit.typedefs import Array


def variance_inflation(fit: Fit, encoding: Encoding, root: Array) -> dict[str, Any]:
    """Fox and Monette's generalised factor, from a root of the inverse Hessian.

    With C the correlation of the slopes, it is det(C) · det(C⁻¹), both within the term alone.
    """
    column = np.arange(fit.coef.size) % fit.coef.shape[-1]
    slopes = np.isfinite(fit.coef).ravel() & (column >= encoding.intercept)
    unit = root[:, slopes] / np.linalg.norm(root[:, slopes], axis=0)
    triangle = triangle_of(unit)
    inverse = solve_triangular(triangle, np.eye(len(triangle))).T if slopes.any() else triangle
    terms, counts, factors = encoding.columns_by_term(), [], []
    for columns in terms.values():
        own = np.isin(column[slopes], columns)
        counts.append(int(own.sum()))
        factors.append(_log_det(triangle[:, own]) + _log_det(inverse[:, own]))
    df, logs = np.array(counts, int), np.where(counts, factors, math.nan)
    return {
        "term": list(terms),
        "df": df,
        "vif": np.exp(logs),
        "se_factor": np.exp(logs / (2 * df)),
    }


def _log_det(root: Array) -> float:
    """Of rootᵀroot."""
    return 2 * float(np.log(np.abs(triangle_of(root).diagonal())).sum())


def pseudo_r2(fit: Fit, has_counts: bool) -> dict[str, float]:
    """Of the single trials, so that grouping rows changes nothing."""
    if has_counts and not fit.n_trials:
        raise InferenceError(
            "Pseudo-R² needs the number of trials, which this older model file lacks. Fit the "
            "model again."
        )
    n = fit.n_trials or fit.n_used
    null = fit.null_deviance + 2 * fit.saturated_loss
    explained = fit.null_deviance - fit.deviance
    cox_snell = -math.expm1(-explained / n) if explained > -700 * n else -math.inf
    return {
        "mcfadden": explained / null if null else math.nan,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -math.expm1(-null / n) if null else math.nan,
    }
