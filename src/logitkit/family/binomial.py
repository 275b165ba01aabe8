"""The Bernoulli likelihood, as functions of the score z = θᵀx and the outcome y.

Each is written in e^-|z|, which cannot overflow, and so that nothing cancels: a
probability of 1 - 1e-30 still has a loss of 1e-30. `y` may be a share of successes.
"""

from typing import Any

import numpy as np

from logitkit.devices import namespace
from logitkit.typedefs import Array

# g' = g(1 - g) is largest at z = 0.
MAX_CURVATURE = 0.25
_CERTAIN = 40.0  # from this score up, h rounds to 1
_LARGEST_EXPONENT = 709.0


def decay(z: Any) -> Any:
    """e^-|z|."""
    xp = namespace(z)
    return xp.exp(-xp.abs(z))


def log1p(small: Any) -> Any:
    """ln(1 + small), for values from 0 to 1."""
    return namespace(small).log1p(small)


def copysign(size: Any, z: Any) -> Any:
    return namespace(z).copysign(size, z)


def sigmoid(z: Array) -> Array:
    """h = g(z) = 1 / (1 + e^-z)."""
    xp = namespace(z)
    odds: Array = xp.exp(xp.minimum(z, _CERTAIN))
    odds /= 1.0 + odds
    return odds


def both_sides(z: Array) -> Array:
    """The columns 1 - h and h, each accurate down to 1e-308, from one exponential."""
    xp = namespace(z)
    odds = xp.exp(xp.minimum(z, _LARGEST_EXPONENT))
    total = 1.0 + odds
    sides: Array = xp.reshape(xp.concat((1.0 / total, odds / total)), (2, -1)).T
    return sides


def log_sigmoid(z: Array) -> Array:
    """ln h, accurate where h itself rounds to 0 or 1."""
    log_h: Array = namespace(z).minimum(z, 0.0) - log1p(decay(z))
    return log_h


def row_terms(z: Any, y: Any) -> tuple[Any, Any, Any]:
    """Per row: the loss -[y ln h + (1 - y) ln(1 - h)], the residual h - y, and h(1 - h).

    Runs on arrays, of NumPy or on a device, and on single numbers inside the compiled kernel.
    """
    small = decay(z)
    tail = small / (1.0 + small)  # min(h, 1 - h)
    miss = copysign(0.5, z) + 0.5 - y  # h rounded to 0 or 1, minus y
    return log1p(small) + miss * z, miss - copysign(tail, z), tail * (1.0 - tail)


class Binomial:
    """One score per row. What `row_terms` gives last, the curvature, describes a row's Hessian.

    `Multinomial` has the same members, and says what they are for.
    """

    coding = None
    pair_directions = np.ones((1, 1))
    row_terms = staticmethod(row_terms)

    def row_function(self) -> Any:
        from logitkit.family.kernels import binomial_loss

        return binomial_loss

    def curvature(self, z: Array) -> Array:
        small = decay(z)
        curvature: Array = small / (1.0 + small) ** 2
        return curvature

    def variances(self, curvature: Array) -> Array:
        return curvature

    def hessian_times(self, curvature: Array, change: Array) -> Array:
        product: Array = curvature * change
        return product

    def curvature_slope(self, z: Array, forms: Array) -> Array:
        small = decay(z)
        slope: Array = np.copysign(small * (1.0 - small), -z) * forms / (1.0 + small) ** 2
        slope /= 1.0 + small
        return slope

    def pair_weights(self, curvature: Array) -> Array:
        return curvature[None]

    def pair_margins(self, scores: Array) -> Array:
        return scores[None]

    def pair_sides(self, y: Array) -> tuple[Array, Array]:
        return ((y == 1) * 1.0 - (y == 0))[None], np.ones((1, len(y)), bool)

    def limit_offsets(self, y: Array, rows: Array, pairs: Array, far: float) -> Array:
        offsets = np.zeros(len(y))
        offsets[rows] = np.where(y[rows] == 1, far, -far)
        return offsets

    def spread(self, scores: Array) -> Array:
        sizes: Array = abs(scores)
        return sizes

    def lead(self, scores: Array) -> Array:
        return self.spread(scores)


def saturated_loss(share: Array) -> Array:
    """The loss per trial where h equals the row's own share of successes."""
    from scipy.special import entr

    loss: Array = entr(share) + entr(1.0 - share)
    return loss


def log_binomial_coefficient(trials: Array, share: Array) -> Array:
    """ln C(trials, successes): the part of the likelihood that θ does not touch."""
    from scipy.special import gammaln

    successes = np.rint(share * trials)
    value: Array = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
    return value
