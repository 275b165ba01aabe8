"""The way back to the rows of a fit: a reference to them, and proof that they are the same."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.design.checksums import Crc, Fingerprint, RowChecksums, variable_totals
from logitkit.design.design import Design
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.errors import IN_PARTS, InferenceError, InputError, TooLargeError
from logitkit.fitting.aliasing import identified
from logitkit.fitting.estimate import computing
from logitkit.fitting.firth import Jeffreys
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.options import Options
from logitkit.fitting.problem import Problem, pose
from logitkit.fitting.record import Fit
from logitkit.loss import Loss, Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.loop import PROMISED_ERROR, PROMISED_GAP, Differentiable, Solution
from logitkit.typedefs import Array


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
        return identified(replace(loss, rows=self.problem.rows), rank, centred)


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

    @property
    def is_parted(self) -> bool:
        return isinstance(self._source, _Source) and self._source.of_pieces is not None

    def checksums(self) -> RowChecksums | None:
        return self._source.checksums() if isinstance(self._source, _Source) else self._source

    def whole_rows(self, purpose: str, way_on: str = "") -> AbstractContextManager[Fitted]:
        """`rows`, for work that needs them in one place."""
        if self.is_parted:
            raise InferenceError(
                f"{purpose} does not work on {IN_PARTS}. Fit a sample that is in memory{way_on}."
            )
        return self.rows(purpose, way_on)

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
        except TooLargeError:
            raise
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
        self._encoding, self._offset = design.encoding, design.offset
        self._totals = variable_totals(design.encoding, design.columns)
        self.of_pieces = design.pieces.checksums if design.pieces else None
        self._centre = loss.rows.centre
        self._loss_of = partial(
            Loss, ridge=loss.ridge, basis=loss.basis, family=loss.family, pinned=loss.pinned
        )
        self._probe = _separated_probe(optimum)

    def checksums(self) -> RowChecksums:
        if self.of_pieces is not None:
            return self.of_pieces
        fingerprint = Fingerprint.of(self._response.y, self._response.weights, self._offset)
        gaps = Crc() if self._kept is None else Crc.of(self._kept)
        return fingerprint.checksums(gaps, self._totals)

    def restore(self) -> Fitted | None:
        """None if the rows have changed."""
        fit, design = self._fit, self._reread()
        now: tuple[Any, ...] = (design.kept_rows, design.offset, *design.response)
        before: tuple[Any, ...] = (self._kept, self._offset, *self._response)
        if not (
            all(map(np.array_equal, now, before, strict=True))
            and _learned(design.encoding) == _learned(self._encoding)
            and variable_totals(design.encoding, design.columns) == self._totals
            and (design.pieces.checksums if design.pieces else None) == self.of_pieces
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
            if not is_unchanged(point._replace(loss=value), solution):
                return None
            if not np.allclose(_separated_probe(optimum), self._probe, rtol=1e-10, atol=0):
                return None
        return Fitted(fit, self._options, optimum, problem, point)


def is_unchanged(point: Point, solution: Solution) -> bool:
    """The loss and the vanishing gradient are a fingerprint of the rows that a fit has for free."""
    if point.hessian is None or solution.root is not None:
        return math.isclose(point.loss, solution.loss, rel_tol=10 * PROMISED_GAP)
    factor = Cholesky(point.hessian)
    return bool(
        factor.exists
        and math.isclose(point.loss, solution.loss, rel_tol=1e-11, abs_tol=1e-6)
        and point.gradient @ factor.solve(point.gradient) < 2 * PROMISED_ERROR**2
    )


def _objective(fit: Fit, loss: Loss) -> Differentiable:
    return Jeffreys(loss) if fit.firth else loss


def _separated_probe(optimum: Optimum) -> Array:
    """Rows at their limit add nothing to the loss, so they need a fingerprint of their own."""
    recession = optimum.separation and optimum.separation.recession
    if not recession:
        return np.zeros(0)

    def of_part(part: Rows, separated: Array) -> Array:
        def sums(batch: Batch) -> Array:
            first, stop = np.searchsorted(separated, [batch.rows.start, batch.rows.stop])
            at = separated[first:stop] - batch.rows.start
            return np.asarray(batch.X[at].transposed_product(np.sqrt(2.0 + at)))

        return part.reduce(sums)

    return recession.over_separated(optimum.loss.rows, of_part)


def _learned(encoding: Encoding) -> tuple[list[str], list[Any]]:
    factors = encoding.factors if isinstance(encoding, FormulaEncoding) else ()
    return encoding.terms(), [(factor.levels, factor.states) for factor in factors]
