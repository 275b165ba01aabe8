"""The way back to the rows of a fit: a reference to them, and proof that they are the same."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.rows import Batch
from logitkit.design.columns import Numbers
from logitkit.design.design import Design
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.errors import InferenceError, InputError
from logitkit.fitting.aliasing import identified
from logitkit.fitting.estimate import computing
from logitkit.fitting.firth import Jeffreys
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.options import Options
from logitkit.fitting.problem import Problem, pose
from logitkit.fitting.record import Fit
from logitkit.loss import Loss, Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.loop import PROMISED_ERROR, PROMISED_GAP, Differentiable
from logitkit.typedefs import Array


@dataclass(frozen=True, slots=True)
class RowChecksums:
    """They tell whether two models were fitted on the same rows. The model file stores them."""

    outcomes: int  # with their weights, in order
    gaps: int  # which rows of the data were left out
    offsets: int
    totals: dict[str, float]  # of a formula's numeric variables


class Fitted(NamedTuple):
    """A fit with its rows at hand."""

    fit: Fit
    options: Options
    optimum: Optimum
    problem: Problem
    point: Point  # of the `objective`; it has a Hessian unless the fit has no standard errors

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def objective(self) -> Differentiable:
        return _objective(self.fit, self.optimum.loss)

    def is_separated_without_firth(self) -> bool:
        return self.problem.optimum(self.problem.loss("reference")).separation is not None

    def without_limits(self, centred: Array) -> tuple[Loss, Array]:
        """The loss of a separated fit in which all rows count again, and a point in it."""
        loss, rank = self.optimum.loss, self.optimum.rank
        assert rank is not None
        whole = replace(loss, rows=loss.rows.like(offset=self.design.offset))
        return identified(whole, rank, centred)


class Training:
    """A loaded or unpickled model has only the checksums."""

    def __init__(self, source: _Source | RowChecksums | None) -> None:
        self._source = source

    @classmethod
    def of(cls, fit: Fit, design: Design, options: Options, optimum: Optimum) -> Training:
        return cls(None if design.reread is None else _Source(fit, design, options, optimum))

    @property
    def has_rows(self) -> bool:
        return isinstance(self._source, _Source)

    def checksums(self) -> RowChecksums | None:
        return self._source.checksums() if isinstance(self._source, _Source) else self._source

    @contextmanager
    def rows(self, purpose: str, way_on: str = "") -> Iterator[Fitted]:
        """The setting for numerical work on them. `purpose` is the subject of a refusal."""
        advice = f"Fit the model again with logitkit.fit{way_on}."
        if not isinstance(self._source, _Source):
            raise InferenceError(
                f"{purpose} needs the training rows, which this model does not hold: no saved or "
                f"pickled one does, nor that of a penalised scikit-learn class. {advice}"
            )
        try:
            fitted, cause = self._source.restore(), ""
        except InputError as error:
            fitted, cause = None, f" ({str(error).partition('. ')[0].rstrip('.')})"
        if fitted is None:
            raise InferenceError(
                f"{purpose} needs the training rows, but they have changed since the fit{cause}. "
                + advice
            )
        with computing(fitted.design):
            yield fitted

    def __deepcopy__(self, memo: dict[int, Any]) -> Training:
        return self

    def __reduce__(self) -> tuple[type, tuple[RowChecksums | None]]:
        return Training, (self.checksums(),)


class _Source:
    """Everything of a fit but its X."""

    def __init__(self, fit: Fit, design: Design, options: Options, optimum: Optimum) -> None:
        assert design.reread is not None
        loss = optimum.loss
        self._fit, self._options, self._reread = fit, options, design.reread
        self._response, self._kept, self._findings = design.response, design.kept_rows, optimum[1:]
        self._encoding, self._offset, self._totals = design.encoding, design.offset, _totals(design)
        self._centre = loss.rows.centre
        self._loss_of = partial(
            Loss, ridge=loss.ridge, basis=loss.basis, family=loss.family, pinned=loss.pinned
        )
        self._probe = _separated_probe(optimum)

    def checksums(self) -> RowChecksums:
        weights = self._response.weights
        counted = slice(None) if weights is None else weights > 0

        def checksum(values: Array | None, start: int = 0) -> int:
            return (
                start if values is None else zlib.crc32(values[counted].astype("<f4").data, start)
            )

        is_plain = weights is None or (weights[counted] == 1).all()
        outcomes = checksum(None if is_plain else weights, checksum(self._response.y))
        gaps = 0 if self._kept is None else zlib.crc32(self._kept.data)
        totals = {name: total for name, total in self._totals.items() if math.isfinite(total)}
        return RowChecksums(outcomes, gaps, checksum(self._offset), totals)

    def restore(self) -> Fitted | None:
        """None if the rows have changed."""
        fit, design = self._fit, self._reread()
        now: tuple[Any, ...] = (design.kept_rows, design.offset, *design.response)
        before: tuple[Any, ...] = (self._kept, self._offset, *self._response)
        if not (
            all(map(np.array_equal, now, before))
            and _learned(design.encoding) == _learned(self._encoding)
            and _totals(design) == self._totals
        ):
            return None
        with computing(design):
            problem = pose(design, self._options, penalised=fit.alpha > 0)
            solution, _, separation = self._findings
            rows, recession = problem.rows, separation and separation.recession
            loss = self._loss_of(recession.rows_at_limit(rows) if recession else rows)
            if not np.array_equal(rows.centre, self._centre):
                return None
            optimum = Optimum(loss, *self._findings)
            is_stationary = fit.converged and not (fit.alpha or fit.at_bounds)
            point = _objective(fit, loss).evaluate(solution.theta, is_stationary)
            value = loss.evaluate(solution.theta).loss if fit.firth else point.loss
            if not is_unchanged(point._replace(loss=value), solution.loss):
                return None
            if not np.allclose(_separated_probe(optimum), self._probe, rtol=1e-10, atol=0):
                return None
        return Fitted(fit, self._options, optimum, problem, point)


def is_unchanged(point: Point, fitted_loss: float) -> bool:
    """The loss and the vanishing gradient are a fingerprint of the rows that a fit has for free."""
    if point.hessian is None:
        return math.isclose(point.loss, fitted_loss, rel_tol=10 * PROMISED_GAP)
    factor = Cholesky(point.hessian)
    return bool(
        factor.exists
        and math.isclose(point.loss, fitted_loss, rel_tol=1e-11, abs_tol=1e-6)
        and point.gradient @ factor.solve(point.gradient) < 2 * PROMISED_ERROR**2
    )


def _objective(fit: Fit, loss: Loss) -> Differentiable:
    return Jeffreys(loss) if fit.firth else loss


def _separated_probe(optimum: Optimum) -> Array:
    """Rows at their limit add nothing to the loss, so they need a fingerprint of their own."""
    recession = optimum.separation and optimum.separation.recession
    if not recession:
        return np.zeros(0)
    is_separated = recession.separated_rows()

    def sums(batch: Batch) -> Array:
        at = np.flatnonzero(is_separated[batch.rows])
        return np.asarray(batch.X[at].transposed_product(np.sqrt(2.0 + at)))

    return optimum.loss.rows.reduce(sums)


def _learned(encoding: Encoding) -> tuple[list[str], list[Any]]:
    factors = encoding.factors if isinstance(encoding, FormulaEncoding) else ()
    return encoding.terms(), [(factor.levels, factor.states) for factor in factors]


def _totals(design: Design) -> dict[str, float]:
    """A variable can change in ways that its terms hide, as x does from x² when its sign turns."""
    if not (isinstance(design.encoding, FormulaEncoding) and design.columns):
        return {}
    columns = ((name, design.columns[name]) for name in design.encoding.variables)
    numeric = {name: own for name, own in columns if isinstance(own, Numbers)}
    with np.errstate(over="ignore"):
        return {name: float(own.values.sum(dtype=np.float64)) for name, own in numeric.items()}
