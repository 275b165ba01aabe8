"""The likelihood of three or more classes. Scores are an array with a row per class.

`y` holds each row's class number. As in `binomial`, nothing overflows and nothing cancels.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from logitkit.devices import NUMPY, Device, namespace
from logitkit.typedefs import Array


def log_softmax(scores: Array) -> Array:
    xp = namespace(scores)
    gaps = scores - xp.max(scores, axis=0)
    is_top = gaps == 0
    rest = xp.sum(xp.where(is_top, 0.0, xp.exp(gaps)), axis=0) + (xp.sum(is_top, axis=0) - 1)
    log_h: Array = gaps - log1p(rest)
    return log_h


def softmax(scores: Array) -> Array:
    """hₖ = e^zₖ / Σ e^z."""
    xp = namespace(scores)
    h: Array = xp.exp(scores - xp.max(scores, axis=0))
    h /= xp.sum(h, axis=0)
    return h


def log1p(rest: Any) -> Any:
    """ln(1 + rest). Unlike the binomial one, it is for any size when it is compiled."""
    return namespace(rest).log1p(rest)


def own_terms(gap: Any, own: Any, others: Any) -> tuple[Any, Any]:
    """The loss -ln h, and 1 / Σ e^z, from the score and e^z of a row's own class.

    The largest score has been made 0, and `others` is the sum of e^z over the other classes.
    """
    return log1p(others + (own - 1.0)) - gap, 1.0 / (own + others)


class _OwnByPlace:
    """Each row's own class, among values with a row per class."""

    def __init__(self, y: Array) -> None:
        self._at = (y.astype(np.intp), np.arange(len(y)))

    def of(self, values: Array) -> Array:
        own: Array = values[self._at]
        return own

    def replaced(self, values: Array, own: Any, overwrite: bool = True) -> Array:
        values = values if overwrite else values.copy()
        values[self._at] = own
        return values


class _OwnByMask:
    """The same on a device, since the array API cannot assign at given places."""

    def __init__(self, xp: Device, y: Array, n_classes: int) -> None:
        self._xp, self._is_own = xp, xp.arange(n_classes, xp.float64)[:, None] == y

    def of(self, values: Array) -> Array:
        own: Array = self._xp.sum(self._xp.where(self._is_own, values, 0.0), axis=0)
        return own

    def replaced(self, values: Array, own: Any, overwrite: bool = True) -> Array:
        replaced: Array = self._xp.where(self._is_own, own, values)
        return replaced


class Multinomial:
    """A row's Hessian is diag(h) - hhᵀ, so the probabilities h describe it.

    That is also Σ hₖhₗ (eₖ - eₗ)(eₖ - eₗ)ᵀ over the pairs of classes: a sum of binomial
    Hessians, in which nothing cancels. Grams, roots and separation all work pair by pair.

    Adding one number to all scores changes nothing. `coding` maps a solver's scores to the
    classes', and settles that: the first class is 0, or they sum to 0 (where a ridge penalty
    puts them anyway), or it is left to the penalty.
    """

    def __init__(self, n_classes: int, kind: Literal["reference", "sum", "free"]) -> None:
        self.n_classes = n_classes
        self.coding = np.eye(n_classes) if kind == "free" else np.eye(n_classes)[:, 1:]
        if kind == "sum":
            self.coding = np.linalg.qr(self.coding - 1 / n_classes)[0]
        self.first, self.second = np.triu_indices(n_classes, 1)

    @cached_property
    def pair_directions(self) -> Array:
        """For each pair, the difference of its two scores in terms of the solver's."""
        directions: Array = self.coding[self.second] - self.coding[self.first]
        return directions

    def row_terms(self, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        """Per row: the loss, the residuals h - y, and h."""
        xp = namespace(scores)
        at = _OwnByPlace(y) if xp is NUMPY else _OwnByMask(xp, y, self.n_classes)
        h = scores - xp.max(scores, axis=0)
        gap = at.of(h)
        h = xp.exp(h, out=h)
        own = at.of(h)
        h = at.replaced(h, 0.0)
        others = xp.sum(h, axis=0)
        loss, inverse = own_terms(gap, own, others)
        h *= inverse
        residual = at.replaced(h, -others * inverse, overwrite=False)
        return loss, residual, at.replaced(h, own * inverse)

    def row_function(self) -> Any:
        """The loss and residuals of `row_terms`, compiled."""
        from logitkit.family.kernels import multinomial_loss

        return multinomial_loss

    def curvature(self, scores: Array) -> Array:
        """The last of `row_terms`, alone."""
        return softmax(scores)

    def variances(self, h: Array) -> Array:
        """The diagonal of each row's Hessian, h(1 - h)."""
        likely = h > 0.75
        variances: Array = h * np.where(likely, np.where(likely, 0.0, h).sum(axis=0), 1.0 - h)
        return variances

    def hessian_times(self, h: Array, change: Array) -> Array:
        product: Array = h * (change - namespace(h).einsum("ki,ki->i", h, change))
        return product

    def curvature_slope(self, scores: Array, forms: Array) -> Array:
        """The gradient in the scores of trace(form · Hessian), for each row and its own form."""
        h = softmax(scores)
        change = np.einsum("kki->ki", forms) - 2 * np.einsum("kli,li->ki", forms, h)
        return self.hessian_times(h, change)

    def pair_weights(self, h: Array) -> Array:
        """The curvature of each pair in each row."""
        xp = namespace(h)
        weights: Array = xp.take(h, self.first, axis=0) * xp.take(h, self.second, axis=0)
        return weights

    def pair_margins(self, scores: Array) -> Array:
        margins: Array = scores[self.second] - scores[self.first]
        return margins

    def pair_sides(self, y: Array) -> tuple[Array, Array]:
        """The sign that each row wants of each pair's margin, and whether it has a stake in it."""
        sides = (y == self.second[:, None]) * 1.0 - (y == self.first[:, None])
        return sides, sides != 0

    def limit_offsets(self, y: Array, rows: Array, pairs: Array, far: float) -> Array:
        """Offsets that put each of `rows` so `far` onto its own side of its pair."""
        offsets = np.zeros((self.n_classes, len(y)))
        offsets[self.first[pairs] + self.second[pairs] - y[rows].astype(np.intp), rows] = -far
        return offsets

    def spread(self, scores: Array) -> Array:
        """The largest difference between two of a row's scores."""
        xp = namespace(scores)
        spread: Array = xp.max(scores, axis=0) - xp.min(scores, axis=0)
        return spread

    def lead(self, scores: Array) -> Array:
        """How far the largest score is ahead of the next."""
        second, top = np.partition(scores, -2, axis=0)[-2:]
        lead: Array = top - second
        return lead

    def assemble(self, pair_grams: Array) -> Array:
        """The Hessian in the solver's scores, from a Gram for each pair."""
        k, p = self.n_classes, pair_grams.shape[1]
        blocks = np.zeros((k, k, p, p))
        blocks[self.first, self.second] = blocks[self.second, self.first] = -pair_grams
        blocks[range(k), range(k)] = -blocks.sum(axis=1)
        coded = self.coding.T @ (self.coding.T @ blocks.reshape(k, -1)).reshape(-1, k, p * p)
        size = len(coded)
        hessian: Array = coded.reshape(size, size, p, p).swapaxes(1, 2).reshape(size * p, -1)
        return hessian
