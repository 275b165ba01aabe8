"""The covariance of the coefficients, computed from the rows when it is first needed."""

from __future__ import annotations

import math

import numpy as np

from logitkit import progress
from logitkit.data.rows import Batch
from logitkit.data.threads import single_threaded_blas
from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.errors import InferenceError
from logitkit.family import Multinomial
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.record import Fit
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.loop import PROMISED_ERROR
from logitkit.typedefs import Array

_MOST_AT_ONCE = 500
_ROWS_CHANGED = (
    "Standard errors are not available: X was changed after the fit, before they were first "
    "asked for. Fit again, and read model.se before changing X."
)


class Covariance:
    """Holds the matrix, or the rows to compute it from, or neither.

    The exact Hessian of a large X costs more than the whole fit, so it waits until it is
    wanted. The rows are let go once it is computed, and are never pickled.
    """

    def __init__(self, fit: Fit, source: Array | Optimum | None) -> None:
        self._fit, self._source = fit, source

    @classmethod
    def of(cls, fit: Fit, optimum: Optimum, design: Design) -> Covariance:
        covariance = cls(fit, None if _refusal(fit) else optimum)
        # A formula's matrix is ours alone, and not kept unless the wait for errors would be long.
        if isinstance(design.encoding, FormulaEncoding) and fit.coef.size <= _MOST_AT_ONCE:
            covariance.settle()
        return covariance

    def settle(self) -> Array | None:
        """The matrix, if there is or can be one."""
        source = self._source
        if isinstance(source, Optimum):
            source = self._source = _compute(self._fit, source)
        return source

    def is_lost(self) -> bool:
        return self.settle() is None and _refusal(self._fit) is None

    def matrix(self) -> Array:
        matrix = self.settle()
        if matrix is None:
            raise InferenceError(_refusal(self._fit) or _ROWS_CHANGED)
        return matrix

    def __reduce__(self) -> tuple[type, tuple[Fit, Array | None]]:
        return Covariance, (self._fit, self.settle())


def _refusal(fit: Fit) -> str | None:
    """Why this fit has no valid standard errors, if it has none."""
    if fit.separating:
        return "Standard errors do not exist: the data are separated."
    if not fit.converged:
        return (
            "Standard errors are not available: they hold only at the optimum, which gradient "
            f"descent did not reach in {fit.steps:,} steps. Take more steps, or a lower "
            "rate if the loss goes up and down."
        )
    if fit.alpha:
        return (
            "A penalised model has no classical standard errors or p-values, because the "
            "penalty biases its coefficients. Fit without the penalty to get them."
        )
    if fit.at_bounds:
        return (
            "Classical standard errors and p-values do not hold where a coefficient is held at "
            "its bound. Fit without the bounds, or without that term, to get them."
        )
    if fit.weighting == "relative":
        return (
            "Standard errors depend on what the weights mean, which fractional or class weights "
            "leave open. Use logitkit.fit with weights= or sampling_weights=."
        )
    return None


def _compute(fit: Fit, optimum: Optimum) -> Array | None:
    """The inverse of the exact Hessian at the estimate; a sandwich under sampling weights."""
    loss, theta = optimum.loss, optimum.solution.theta
    progress.report("Computing standard errors")
    with single_threaded_blas(), np.errstate(all="ignore"):
        point = loss.evaluate(theta, hessian=True)
        factor = Cholesky(point.hessian)
        # The loss and the vanishing gradient are a fingerprint of the rows that costs nothing.
        if optimum.loss.rows.is_borrowed and not (
            factor.exists
            and math.isclose(point.loss, optimum.solution.loss, rel_tol=1e-9, abs_tol=1e-6)
            and point.gradient @ factor.solve(point.gradient) < 2 * PROMISED_ERROR**2
        ):
            return None
        inner = factor.inverse()
        if fit.weighting == "sampling":
            inner = inner @ _meat(loss, theta) @ inner * (fit.n_used / max(fit.n_used - 1, 1))
        product = _to_raw(loss, _to_raw(loss, inner).T)
    cov: Array = (product + product.T) / 2
    dropped = np.isnan(fit.coef).ravel()
    cov[dropped, :] = cov[:, dropped] = math.nan
    return cov


def _to_raw(loss: Loss, thetas: Array) -> Array:
    """Each row as flat raw coefficients, without those of a reference class."""
    raw = loss.raw(thetas)
    return raw if raw.ndim == 2 else raw[:, 1:].reshape(len(raw), -1)


def _meat(loss: Loss, theta: Array) -> Array:
    """The sum of the outer products of the rows' weighted scores."""
    coef, family = loss.centred(theta), loss.family

    def grams(batch: Batch) -> Array:
        residual = batch.weighted(family.row_terms(batch.scores(coef), batch.y)[1])
        if not isinstance(family, Multinomial):
            return batch.X.gram(residual**2, loss.basis)
        # Residuals sum to zero, so rrᵀ is a sum over pairs as the Hessian is, with signs turned.
        weights = family.pair_weights(residual)
        rising, falling = np.maximum(-weights, 0.0), np.maximum(weights, 0.0)
        return np.asarray(batch.X.grams(rising, loss.basis) - batch.X.grams(falling, loss.basis))

    total = loss.rows.reduce(grams)
    return family.assemble(total) if isinstance(family, Multinomial) else total
