"""The ridge penalty, on the scale of the summed loss."""

from __future__ import annotations

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.typedefs import Array


def ridge_strengths(rows: Rows, total_weight: float, alpha: float, standardize: bool) -> Array:
    """The λⱼ for which J + Σ λⱼθⱼ²/2 is total_weight times (mean loss + alpha ‖θ‖²/2)."""
    strengths = np.full(rows.n_columns, alpha * total_weight)
    if standardize:
        variance = _population_variance(rows, total_weight)
        # A constant column goes unpenalised, unless it adds nothing and must be held at zero.
        idle = (variance <= 0) & (rows.intercept or rows.centre == 0)
        strengths *= np.where(idle, 1.0, np.maximum(variance, 0.0))
    if rows.intercept:
        strengths[0] = 0.0
    return strengths


def _population_variance(centred: Rows, total_weight: float) -> Array:
    def moments(batch: Batch) -> Array:
        weights = batch.weighted(np.ones(len(batch.y)))
        return np.array([batch.X.transposed_product(weights), batch.X.squares(weights)])

    mean, mean_square = centred.reduce(moments) / total_weight
    variance: Array = mean_square - mean**2
    return variance
