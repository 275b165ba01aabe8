"""`objective`: the loss J of a data set, for users' own optimisers."""

from typing import Any

import numpy as np

from logitkit.arguments import checked_call
from logitkit.data.device_rows import rows_for
from logitkit.design.columns import Numbers
from logitkit.design.design import Reading
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.gaps import refuse_faulty
from logitkit.design.limits import check_memory
from logitkit.design.streams.stream import is_streamed
from logitkit.design.tables import as_column
from logitkit.errors import IN_PARTS, InputError
from logitkit.loss import Loss, Point
from logitkit.typedefs import Array

_LARGEST = float(np.finfo(np.float64).max)
_HUGE = 2.0**400


class Objective:
    """J(θ) = -Σ [y ln h + (1 - y) ln(1 - h)] and its derivatives. Made by `objective`.

    Attributes
    ----------
    terms : list of str
        What each entry of `theta` multiplies.
    """

    def __init__(self, loss: Loss, terms: list[str]) -> None:
        self._loss, self.terms = loss, terms

    def loss(self, theta: Any) -> float:
        """J(θ), a sum over rows."""
        return self._at(theta).loss

    __call__ = loss

    def gradient(self, theta: Any) -> Array:
        """Σ (h - y) x."""
        return self._at(theta).gradient

    def hessian(self, theta: Any) -> Array:
        """Σ h (1 - h) x xᵀ."""
        check_memory(len(self.terms) ** 2, "The entries of this Hessian", copies=3)
        hessian: Array = self._at(theta, hessian=True).hessian
        return hessian

    def _at(self, theta: Any, hessian: bool = False) -> Point:
        try:
            theta = np.array(theta, np.float64)
        except TypeError, ValueError:
            theta = np.empty(0)
        if theta.shape != (len(self.terms),) or not np.isfinite(theta).all():
            raise InputError(f"theta must hold {len(self.terms)} finite numbers, intercept first.")
        with np.errstate(all="ignore"):
            point = self._loss.evaluate(theta, hessian)
            return point if np.isfinite(point.loss) else self._saturated(theta, hessian)

    def _saturated(self, theta: Array, hessian: bool) -> Point:
        """Where scores overflow: the huge coefficients' part of each, capped, acts as an offset."""
        rows, is_huge = self._loss.rows, np.abs(theta) > _HUGE
        scaled = np.where(is_huge, theta / _HUGE**2, 0.0)
        part = np.concatenate(rows.reduce(lambda batch: [batch.X.product(scaled)]))
        offset = np.clip(part * _HUGE**2, -_LARGEST / 2, _LARGEST / 2)
        offset += 0.0 if rows.offset is None else rows.offset
        point = Loss(rows.like(offset=offset)).evaluate(np.where(is_huge, 0.0, theta), hessian)
        return point._replace(loss=min(point.loss, _LARGEST))


@checked_call
def objective(
    X: Any, y: Any, *, weights: Any = None, offset: Any = None, intercept: bool = True
) -> Objective:
    """The loss of `X, y`, with `loss`, `gradient` and `hessian` as functions of `theta`.

    The arguments are as for `fit`, but `weights` may be fractions. `theta` has the intercept first.

    Examples
    --------
    >>> import logitkit as lk
    >>> from scipy.optimize import minimize
    >>> J = lk.objective([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1])
    >>> J.gradient([0, 0]).tolist()
    [-0.5, -0.5]
    >>> best = minimize(J.loss, [0, 0], jac=J.gradient, hess=J.hessian, method="trust-exact")
    >>> round(float(best.x[1]), 3)
    0.693
    """
    column = None if isinstance(y, str) else as_column(y, "y")
    # J exists for any y from 0 to 1, even all alike, though a fit does not.
    as_given = isinstance(column, Numbers) and bool(
        ((column.values >= 0) & (column.values <= 1)).all()
    )
    reading = Reading(
        weights=weights,
        offset=offset,
        intercept=bool(intercept),
        y_as_given=as_given,
    )
    if is_streamed(X):
        raise InputError(f"objective does not work on {IN_PARTS}. Give it rows that are in memory.")
    design = design_from_arrays(X, y, reading)
    if design.outcome.event is None:
        raise InputError(f"objective needs two classes, but y has {len(design.outcome.classes):,}.")
    terms = design.encoding.terms()
    refuse_faulty(design.X, design.encoding.column_names, advice="")
    response, centre = design.response, np.zeros(design.X.shape[1])
    rows = rows_for(design.X)(
        design.X, response.y, response.weights, design.offset, centre, reading.intercept
    )
    return Objective(Loss(rows), terms)
