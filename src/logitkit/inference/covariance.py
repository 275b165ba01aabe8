"""The covariance of the coefficients, computed from the rows when it is first needed."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.parted_rows import PartedRows
from logitkit.data.rows import Rows
from logitkit.data.threads import single_threaded_blas
from logitkit.design.columns import Numbers
from logitkit.design.design import Design
from logitkit.design.encoding import FormulaEncoding
from logitkit.design.gaps import ADVICE_ON_CLUSTERS, complete_rows
from logitkit.design.row_inputs import group_numbers
from logitkit.devices import to_host
from logitkit.errors import InferenceError
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.record import Fit
from logitkit.inference import refusals, sandwich
from logitkit.inference.sandwich import Kind, Sandwich
from logitkit.inference.training import Fitted, is_unchanged
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.typedefs import Array

_MOST_AT_ONCE = 500
_COLLAPSED = 1e-4  # of the classical error
_ROWS_CHANGED = (
    "Standard errors are not available: X was changed after the fit, before they were first "
    "asked for. Fit again, and read model.se before changing X."
)


class Spread(NamedTuple):
    matrix: Array  # NaN where a coefficient is not finite
    # Its rootᵀroot is the covariance of the finite parts. The variance of a sum of terms keeps
    # through the root the digits that cancel in the matrix, as for a year and its square.
    root: Array

    @classmethod
    def of_matrix(cls, matrix: Array) -> Spread:
        """For a model file that has no root."""
        known = np.nan_to_num(matrix, posinf=0.0, neginf=0.0)
        se = np.sqrt(known.diagonal())
        scale = np.where(se > 0, se, 1.0)
        strengths, axes = np.linalg.eigh(np.clip(known / scale / scale[:, None], -1, 1))
        return cls(matrix, (axes * np.sqrt(np.maximum(strengths, 0.0))).T * se)


class Covariance:
    """Holds the matrix, or the rows to compute it from, or neither.

    The exact Hessian of a large X costs more than the whole fit, so it waits until it is
    wanted. The rows are let go once it is computed, and are never pickled.
    """

    def __init__(
        self, fit: Fit, source: Spread | Optimum | None, choice: Sandwich | None = None
    ) -> None:
        self._fit, self._source, self.choice = fit, source, choice

    @classmethod
    def of(cls, fit: Fit, optimum: Optimum, design: Design) -> Covariance:
        covariance = cls(fit, None if refusals.of_errors(fit) else optimum)
        # A formula's matrix is ours alone, and not kept unless the wait for errors would be long.
        is_ours = isinstance(design.encoding, FormulaEncoding) or design.pieces is not None
        if (is_ours and fit.coef.size <= _MOST_AT_ONCE) or fit.firth:
            covariance.settle()
        return covariance

    @classmethod
    def chosen(cls, fitted: Fitted, kind: Kind | None, cluster: Any = None) -> Covariance:
        """Without a `kind`, it is the one that a fit starts with."""
        fit, loss = fitted.fit, fitted.optimum.loss
        theta, root = fitted.point.theta, root_at(fitted.optimum, fitted.point.hessian)
        classical = _least_errors(fit, loss, root)
        choice = None if kind is None else Sandwich(kind)
        if kind == "cluster":
            name = cluster if isinstance(cluster, str) else None
            grouped = replace(loss, rows=_in_clusters(loss.rows, fitted.design, cluster))
            root, choice = sandwich.by_cluster(grouped, theta, root, name)
        elif kind is not None or fit.weighting == "sampling":
            root = sandwich.by_observation(fit, loss, theta, root, kind)
        spread = _spread(fit, loss, root)
        was_known = ~np.isnan(spread.matrix.diagonal())
        spread = _without_collapsed(spread, classical)
        if was_known.any() and np.isnan(spread.matrix).all():
            raise InferenceError(
                "These robust errors do not exist: the model fits each cluster or row exactly, so "
                "their scores cancel. Use other clusters, or a model without a term for each."
            )
        return cls(fit, spread, choice)

    @property
    def is_robust(self) -> bool:
        return self.choice is not None or self._fit.weighting == "sampling"

    def settle(self) -> Spread | None:
        """If there is or can be one."""
        source = self._source
        if isinstance(source, Optimum):
            source = self._source = _compute(self._fit, source)
        return source

    def spread(self) -> Spread:
        spread = self.settle()
        if spread is None:
            raise InferenceError(refusals.of_errors(self._fit) or _ROWS_CHANGED)
        return spread

    def __reduce__(self) -> tuple[type, tuple[Fit, Spread | None, Sandwich | None]]:
        return Covariance, (self._fit, self.settle(), self.choice)


def information_root(loss: Loss, hessian: Array) -> Array:
    """R, for which RᵀR is the inverse Hessian. Its rows are thetas."""
    return loss.unpinned(Cholesky(hessian).inverse_root())


def root_at(optimum: Optimum, hessian: Array) -> Array:
    """`information_root` at a solution, which may have brought a better one."""
    known = optimum.solution.root
    return information_root(optimum.loss, hessian) if known is None else known


def to_raw(loss: Loss, thetas: Array) -> Array:
    """Each row as flat raw coefficients, without those of a reference class."""
    raw = loss.raw(thetas)
    return raw if raw.ndim == 2 else raw[:, 1:].reshape(len(raw), -1)


def by_class(fit: Fit, root: Array) -> Array:
    """Each row of a root in the shape of `scoring_coef`."""
    if fit.coef.ndim == 1:
        return root
    return np.pad(root.reshape(-1, *fit.coef.shape), [(0, 0), (1, 0), (0, 0)])


def _compute(fit: Fit, optimum: Optimum) -> Spread | None:
    """The inverse of the exact Hessian at the estimate; a sandwich under sampling weights."""
    loss, theta = optimum.loss, optimum.solution.theta
    progress.report("Computing standard errors")
    with single_threaded_blas(), np.errstate(all="ignore"):
        point = loss.evaluate(theta, hessian=True)
        may_differ = loss.rows.is_borrowed and not fit.firth
        if may_differ and not is_unchanged(point, optimum.solution):
            return None
        root = root_at(optimum, point.hessian)
        if fit.weighting != "sampling":
            return _spread(fit, loss, root)
        robust = sandwich.by_observation(fit, loss, theta, root, None)
        return _without_collapsed(_spread(fit, loss, robust), _least_errors(fit, loss, root))


def _least_errors(fit: Fit, loss: Loss, root: Array) -> Array:
    """The classical errors, less what light sampling weights can rightly take off a sandwich."""
    errors: Array = np.linalg.norm(to_raw(loss, root), axis=0)
    if fit.weighting != "sampling":
        return errors

    def lightest(part: Rows) -> float:
        weights = part.weights
        return 1.0 if weights is None else float(weights.min(where=weights > 0, initial=1.0))

    return errors * math.sqrt(loss.rows.over_parts(lightest, min))


def _spread(fit: Fit, loss: Loss, root: Array) -> Spread:
    root = to_raw(loss, root)
    matrix = root.T.dot(root)
    if fit.aliases or fit.limit:
        unknown = ~np.isfinite(fit.coef).ravel()
        matrix[unknown, :] = matrix[:, unknown] = math.nan
    return Spread(matrix, root)


def _without_collapsed(spread: Spread, classical: Array) -> Spread:
    """A sandwich error is 0, and means nothing, where the fit itself makes the scores cancel."""
    matrix, root = spread.matrix.copy(), spread.root.copy()
    collapsed = matrix.diagonal() < (_COLLAPSED * classical) ** 2
    matrix[collapsed, :] = matrix[:, collapsed] = math.nan
    root[:, collapsed] = 0.0
    return Spread(matrix, root)


def _in_clusters(rows: Rows, design: Design, source: Any) -> Rows:
    """An array may have a value for each row of the data, or for each that was fitted."""
    if design.pieces:
        assert isinstance(rows, PartedRows)
        return rows.on(design.pieces.regrouped(source))
    kept, n_fitted = design.kept_rows, len(design.response.y)
    if kept is None or (not isinstance(source, str) and np.size(to_host(source)) == n_fitted):
        clusters = group_numbers(source, "cluster", design.table, n_fitted)
    else:
        clusters = group_numbers(source, "cluster", design.table, len(kept))[kept]
    name = source if isinstance(source, str) else "cluster"
    complete_rows([(name, Numbers(clusters))], False, ADVICE_ON_CLUSTERS)
    return rows.like(groups=clusters)
