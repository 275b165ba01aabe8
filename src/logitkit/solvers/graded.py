"""Newton's method for a Hessian whose curvatures lie further apart than float64 can hold.

A huge value can tie two classes' slopes together with a curvature of 1e15, and rows that are
predicted well can leave a sum of coefficients with 1e-100. Adding up either with ordinary rows
loses the smaller. So the unknowns here are the margins of the heaviest rows that span all
others. A heavy row has exact zeros for the lighter unknowns, and leaves no rounding in them.

A margin is a rival class's score less that of the row's own. Each step forms them all, which
makes this the last resort.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.rows import Batch, add_each
from logitkit.family.multinomial import log_softmax
from logitkit.loss import Loss, Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.matrix.elimination import clean_difference, clean_product, leading_rows
from logitkit.solvers.loop import PROMISED_GAP, Solution, Status, run
from logitkit.solvers.newton import newton
from logitkit.typedefs import Array

_ROUNDS, _STEPS = 25, 6
_PIECE_CELLS, _MOST_WORK = 500_000, 3e9
# Curvatures are at least this, since variances much above its inverse are not float64s.
_LEAST_CURVATURE = 1e-240
_LOG_LEAST = -800.0
_NOISE = 8 * np.finfo(float).eps
_RULED_OUT = -1e99  # an offset that takes a class out of a row


class _Piece(NamedTuple):
    """Some rows. Arrays go by class and then by row."""

    slopes: Array  # of the margins, in the coefficients that are not pinned
    offsets: Array
    counts: Array


@dataclass(frozen=True)
class _Margins:
    """The loss as a function of some rows' margins, which `inverse` takes to coefficients."""

    loss: Loss
    inverse: Array
    is_convex = True

    def evaluate(self, theta: Array, hessian: bool = False) -> Point:
        def sums(piece: _Piece) -> tuple[Any, ...]:
            slopes, log_h = self._at(piece, theta)
            h, weights = np.exp(log_h), piece.counts.sum(axis=0)
            gradient = np.tensordot(weights * h - piece.counts, slopes, 2)
            matrix: Any = 0.0
            if hessian:
                slopes = clean_difference(slopes, slopes[h.argmax(axis=0), range(len(weights))])
                slopes -= np.einsum("ki,kij->ij", h, slopes)
                root = (slopes * np.sqrt(weights * h)[..., None]).reshape(-1, len(theta))
                matrix = root.T.dot(root)
            return -float(np.vdot(piece.counts, log_h)), gradient, matrix

        value, gradient, matrix = _over_pieces(self.loss, sums, add_each)
        floored = matrix + _LEAST_CURVATURE * np.eye(len(theta)) if hessian else None
        return Point(theta, float(value), gradient, floored)

    def largest_shift(self, theta: Array, step: Array, enough: float) -> float:
        def largest(piece: _Piece) -> float:
            slopes, log_h = self._at(piece, theta)
            moves = slopes.dot(step)
            moves -= moves[log_h.argmax(axis=0), range(moves.shape[1])]
            return float(np.abs(moves).max(where=log_h + moves > _LOG_LEAST, initial=0.0))

        return float(_over_pieces(self.loss, largest, max))

    def renewed(self, theta: Array, is_wary: bool) -> tuple[_Margins, Array, Array]:
        """For the rows that are heaviest at `theta`. Also their margins, and those rows."""

        def heaviest(rows: Array, log_weights: Array) -> tuple[Array, Array]:
            chosen = leading_rows(rows, log_weights).chosen
            return rows[chosen], log_weights[chosen]

        def of_piece(piece: _Piece) -> tuple[Array, Array]:
            slopes, log_h = self._at(piece, theta)
            if is_wary:  # of a margin that only seems far, because it is lost in rounding
                log_h = np.minimum(log_h + _NOISE * np.abs(slopes).dot(np.abs(theta)), 0.0)
            log_weights = np.maximum(log_h, _LOG_LEAST) + np.log(piece.counts.sum(axis=0))
            is_open = (piece.offsets > _RULED_OUT) & piece.slopes.any(axis=2)
            return heaviest(piece.slopes[is_open], log_weights[is_open] / 2)

        rows, log_weights = _over_pieces(
            self.loss, of_piece, lambda *two: heaviest(*map(np.concatenate, zip(*two, strict=True)))
        )
        chosen, inverse, *_ = leading_rows(rows, log_weights)
        rows = rows[chosen]
        return _Margins(self.loss, inverse), clean_product(rows, self.inverse).dot(theta), rows

    def _at(self, piece: _Piece, theta: Array) -> tuple[Array, Array]:
        slopes = clean_product(piece.slopes, self.inverse)
        return slopes, log_softmax(slopes.dot(theta) + piece.offsets)


def suits_graded(loss: Loss, size: int) -> bool:
    work = loss.rows.n_rows * max(loss.rows.n_scores, 2) * size * (size + 50)
    # It reads the rows themselves, which never leave a device.
    return loss.ridge is None and work < _MOST_WORK and not loss.rows.on_device


def fit_graded(loss: Loss, start: Array) -> Solution:
    """For a loss with neither a ridge nor a basis. A converged solution has its `root`."""
    first = _fit(loss, start, is_wary=False)
    return first if first.status is Status.CONVERGED else _fit(loss, start, is_wary=True)


def _fit(loss: Loss, start: Array, is_wary: bool) -> Solution:
    """It turns wary, or stops being so, whenever a round gains nothing."""
    free = _free(loss)
    margins, theta, steps = _Margins(loss, np.eye(len(free))), start[free], 0
    last_loss = np.inf
    for _ in range(_ROUNDS):
        margins, theta, rows = margins.renewed(theta, is_wary)
        if len(theta) < len(free):
            return Solution(start, np.inf, Status.ILL_CONDITIONED, steps)
        found = run(newton(margins, margins.evaluate(theta, hessian=True), persist=True), _STEPS)
        theta, steps = found.theta, steps + found.steps
        is_wary ^= found.loss > last_loss * (1 - 1e-12)
        last_loss = found.loss
        if found.status is Status.CONVERGED or not (found.steps and np.isfinite(theta).all()):
            break
    directions = np.zeros((len(free), len(start)))
    directions[:, free] = margins.inverse.T
    if found.status is not Status.CONVERGED:
        return Solution(theta @ directions, found.loss, found.status, steps)
    root = Cholesky(margins.evaluate(theta, hessian=True).hessian).inverse_root() @ directions
    # Rounding the coefficients must not throw a row with a huge value onto the wrong side.
    rounding = _NOISE * np.abs(rows) @ np.abs(theta @ margins.inverse.T)
    theta = (theta - rounding * (rounding > 0.1)) @ directions
    is_kept = loss.evaluate(theta).loss <= found.loss + PROMISED_GAP / 10 * found.loss
    return Solution(
        theta, found.loss, found.status if is_kept else Status.STALLED, steps, root=root
    )


def _free(loss: Loss) -> Array:
    size = loss.rows.n_columns * max(loss.rows.n_scores - 1, 1)
    return np.setdiff1d(np.arange(size), () if loss.pinned is None else loss.pinned)


def _over_pieces(loss: Loss, function: Callable[[_Piece], Any], combine: Any) -> Any:
    free, n_columns, k = _free(loss), loss.rows.n_columns, max(loss.rows.n_scores, 2)
    of_class = np.arange(k)[:, None] == free // n_columns + 1
    height = _PIECE_CELLS // (k * len(free)) + len(free)

    def of_rows(batch: Batch, at: Array) -> Any:
        y, X = batch.y[at], batch.X[at].product(np.eye(n_columns))[free % n_columns].T
        shares = np.array([1 - y, y]) if k == 2 else np.arange(k)[:, None] == y
        own, offsets = shares.argmax(axis=0), np.zeros(shares.shape)
        if batch.offset is not None:
            offsets[int(k == 2) :] = batch.offset[..., at]
        return function(
            _Piece(
                (1.0 * of_class[:, None] - of_class[own]) * X,
                offsets - offsets[own, range(len(at))],
                shares * (1.0 if batch.weights is None else batch.weights[at]),
            )
        )

    def of_batch(batch: Batch) -> Any:
        used = np.flatnonzero(batch.weighted(np.ones(len(batch.y))))
        pieces = np.array_split(used, len(used) // height + 1)
        return functools.reduce(combine, (of_rows(batch, at) for at in pieces))

    return loss.rows.reduce(of_batch, combine)
