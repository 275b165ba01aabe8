"""The objective and its minimum, in long doubles or in 330 digits, with none of logitkit's code.

Coefficients have a row for every class. A lasso and bounds are smoothed by a logarithmic barrier
of weight `mu`, whose minimum is within `mu` per constraint of the true one.
"""

import decimal
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

DIGITS = decimal.Context(prec=330, traps=[])
# An error in one probability, unlike one in a sum, is as harmless as a change in its row's weight.
_FUNCTIONS = decimal.Context(prec=30, Emin=-2000, traps=[])
# In a column's own units. A variance much above its inverse is not a float64.
LEAST_CURVATURE = 1e-280
_NO_CURVATURE = -700  # a log probability


class Point(NamedTuple):
    coef: np.ndarray  # for the centred columns
    value: object
    gradient: np.ndarray
    log_h: np.ndarray
    h: np.ndarray
    stiffness: np.ndarray  # the penalty's curvature


class Objective:
    def __init__(self, A, counts, offset, intercept, in_digits):
        self.in_digits, self.mu, self.shape = in_digits, 0, (counts.shape[1], A.shape[1])
        centre = np.median(A, axis=0) * intercept * (np.arange(A.shape[1]) > 0)
        self.centre, self.counts, self.offset = map(self.number, (centre, counts, offset))
        self.A, self.weights = self.number(A) - self.centre, self.counts.sum(axis=1)
        self._floor = self.number(LEAST_CURVATURE) * self.number(np.abs(A).max(axis=0)) ** 2
        self.free = np.ones(self.shape, bool)
        self.possible = np.ones(counts.shape, bool)
        self.penalise(0.0, 0.0, -np.inf, np.inf)

    def number(self, values):
        if not self.in_digits:
            return np.asarray(values, np.longdouble)
        return np.frompyfunc(decimal.Decimal, 1, 1)(np.asarray(values, float))

    def penalise(self, *parts):
        parts = [np.broadcast_to(part, self.shape) for part in parts]
        self.lasso, self.ridge, self.low, self.high = map(self.number, parts)
        self.kinked, self.has_low, self.has_high = parts[0] > 0, *np.isfinite(parts[2:])

    def centred(self, raw):
        coef = self.number(raw).copy()
        coef[:, 0] += coef @ self.centre
        return coef

    def raw(self, coef):
        """Of coefficients, or of a stack of them."""
        raw = coef.copy()
        raw[..., 0] -= coef @ self.centre
        return raw.astype(float)

    def at(self, coef):
        scores = np.where(self.possible, self.A @ coef.T + self.offset, self.number(-1e200))
        top = np.eye(len(coef), dtype=bool)[scores.argmax(axis=1)]
        gaps = scores - scores[top][:, None]
        h = np.frompyfunc(_exp, 1, 1)(gaps) if self.in_digits else np.exp(gaps)
        rest = np.where(top, 0, h).sum(axis=1, keepdims=True)
        log_h, h = gaps - self._log1p(rest), h / (1 + rest)
        residual = np.where(top, 0, self.weights[:, None] * h - self.counts)
        residual[top] = -residual.sum(axis=1)
        value = -(self.counts * log_h).sum() + (self.ridge * coef**2).sum() / 2
        gradient, stiffness = residual.T @ self.A + self.ridge * coef, self.ridge.copy()
        if mu := self.mu:
            x, lasso = coef[self.kinked], self.lasso[self.kinked]
            root = np.sqrt(mu**2 + (lasso * x) ** 2)
            value += (root - mu * self._log(1 + root / mu)).sum()
            gradient[self.kinked] += lasso**2 * x / (mu + root)
            stiffness[self.kinked] += lasso**2 * mu / (root * (mu + root))
            for side, ends, has in ((1, self.low, self.has_low), (-1, self.high, self.has_high)):
                room = side * (coef - ends)[has & self.free]
                if not (room > 0).all():
                    return None
                value -= mu * self._log(room).sum()
                gradient[has & self.free] -= side * mu / room
                stiffness[has & self.free] += mu / room**2
        else:
            value += (self.lasso * np.abs(coef)).sum()
        return Point(coef, value, gradient, log_h, h, stiffness)

    def inverse_root(self, point):
        """A stack of directions whose outer products add up to the inverse Hessian."""
        k, free = self.shape[0], self.free.ravel()
        if not free.any():
            return self.number(np.zeros((1, *self.shape)))
        kind = object if self.in_digits else float
        A, h, weights = (part.astype(kind) for part in (self.A, point.h, self.weights))
        stiffness = (point.stiffness + self._floor)[self.free].astype(kind)
        # The Hessian is a sum over pairs of classes, in which nothing cancels.
        pieces = [np.diag(np.sqrt(stiffness))]
        for a, b in zip(*np.triu_indices(k, 1), strict=True):
            piece = A * np.sqrt(weights * h[:, a] * h[:, b])[:, None]
            if not self.in_digits and len(A) > 2 * A.shape[1]:
                piece = _triangle(piece)
            pair = np.eye(k, dtype=int)[a] - np.eye(k, dtype=int)[b]
            pieces.append(np.kron(pair[None].astype(kind), piece)[:, free])
        root = np.vstack(pieces)
        inverse = _inverse_factor(root.T @ root) if self.in_digits else _inverse_triangle(root)
        directions = np.zeros((len(inverse), free.size), self.A.dtype)
        directions[:, free] = inverse.T
        return directions.reshape(len(inverse), *self.shape)

    def newton_step(self, point, gradient):
        root = self.inverse_root(point)
        pulls = (root * gradient).sum(axis=(1, 2))
        return -(pulls[:, None, None] * root).sum(axis=0), pulls @ pulls, root

    def minimum(self, coef, aim, steps=150):
        """A small decrement, whose step moves no score far, proves that the minimum is near."""
        point = self.at(coef)
        for _ in range(steps):
            step, decrement, _ = self.newton_step(point, point.gradient)
            if decrement < aim and self._is_short(point, step):
                return self.at(point.coef + step) or point
            point = self._search(point, step, decrement)
        raise ArithmeticError("Newton's method did not converge")

    def firth_gradient(self, point):
        """Of the loss less half the log determinant, whose slope is a third cumulant."""
        moves, h = np.tensordot(self.inverse_root(point), self.A, (2, 1)), point.h.T
        moves = moves - np.take_along_axis(moves, h.argmax(axis=0)[None, None], 1)
        squares = ((moves - (moves * h).sum(axis=1, keepdims=True)) ** 2).sum(axis=0)
        slopes = self.weights * h * (squares - (h * squares).sum(axis=0))
        return point.gradient - slopes @ self.A / 2

    def _is_short(self, point, step):
        moves = self.A @ step.T
        moves -= np.take_along_axis(moves, point.log_h.argmax(axis=1)[:, None], 1)
        is_curved = point.log_h + np.abs(moves) > _NO_CURVATURE
        return not (is_curved & (np.abs(moves) > 0.01)).any()

    def _search(self, point, step, decrement):
        rounding = self.number(1e-25 if self.in_digits else 1e-15) * abs(point.value)
        for halvings in range(120):
            trial = self.at(point.coef + step)
            if trial is not None and trial.value <= point.value + rounding:
                break
            step = step / 2 ** (1 + halvings // 4)
        else:
            raise ArithmeticError("there is no way down")
        while not halvings and (trial.gradient * step).sum() < -decrement / 4:
            step = 2 * step  # along the tail of a row that is predicted well
            further = self.at(point.coef + step)
            if further is None or not (further.gradient * step).sum() < 0:
                break
            trial, decrement = further, 0
            if np.abs(self.A @ step.T).max() > 100:
                break
        return trial

    def _log(self, x):
        return np.frompyfunc(_ln, 1, 1)(x) if self.in_digits else np.log(x)

    def _log1p(self, x):
        return np.where(x < 1e-30, x, self._log(1 + x)) if self.in_digits else np.log1p(x)


def _exp(x):
    return _FUNCTIONS.exp(_FUNCTIONS.plus(x))


def _ln(x):
    return _FUNCTIONS.ln(decimal.Context(prec=60).plus(x))


def _triangle(matrix):
    """With the largest rows first, Householder's method keeps the digits of the small ones."""
    order = np.argsort(-np.abs(matrix).max(axis=1)) if len(matrix) < 5000 else slice(None)
    return np.linalg.qr(matrix[order], "r")


def _inverse_triangle(root):
    lengths = np.linalg.norm(root, axis=0)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ArithmeticError("there is no curvature")
    triangle = _triangle(root / lengths)
    if not lapack.dtrcon(triangle)[0] > 1e-11:
        raise ArithmeticError("the Hessian is singular")
    return solve_triangular(triangle, np.eye(len(triangle))) / lengths[:, None]


def _inverse_factor(matrix):
    size, diagonal = len(matrix), matrix.diagonal().copy()
    both = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        if not both[j, j] > diagonal[j] / 10**315:
            raise ArithmeticError("the Hessian is singular")
        both[j] = both[j] / both[j, j].sqrt()
        both[j + 1 :] -= np.outer(both[j, j + 1 : size], both[j])
    return both[:, size:].T
