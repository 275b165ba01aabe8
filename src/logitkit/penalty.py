"""The elastic net and the bounds: a sum of functions of one coefficient each."""

from dataclasses import dataclass

import numpy as np

from logitkit.typedefs import Array


@dataclass(frozen=True, slots=True)
class Penalty:
    """Σ lassoⱼ |θⱼ| + ridgeⱼ θⱼ² / 2 for lower ≤ θ ≤ upper, on the scale of the summed loss."""

    lasso: Array
    ridge: Array
    lower: Array
    upper: Array

    def __getitem__(self, chosen: Array) -> Penalty:
        return Penalty(*(values[chosen] for values in self.arrays()))

    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.lasso, self.ridge, self.lower, self.upper

    def times(self, strength: float) -> Penalty:
        return Penalty(strength * self.lasso, strength * self.ridge, self.lower, self.upper)

    def is_unbounded(self) -> Array:
        unbounded: Array = np.isinf(self.lower) & np.isinf(self.upper)
        return unbounded

    def is_unpenalised(self) -> Array:
        unpenalised: Array = (self.lasso == 0) & (self.ridge == 0)
        return unpenalised

    def value(self, theta: Array) -> float:
        return float(self.lasso.dot(np.abs(theta)) + 0.5 * (self.ridge * theta).dot(theta))

    def change(self, theta: Array, target: Array) -> float:
        """value(target) - value(theta), without the rounding of either."""
        sizes = self.lasso.dot(np.abs(target) - np.abs(theta))
        return float(sizes + 0.5 * (self.ridge * (target + theta)).dot(target - theta))

    def slope(self, theta: Array, gradient: Array) -> Array:
        """The least subgradient of loss plus penalty. It is zero at the optimum, and only there."""
        smooth = gradient + self.ridge * theta
        upwards = smooth + np.where(theta >= 0, self.lasso, -self.lasso)
        downwards = smooth + np.where(theta > 0, self.lasso, -self.lasso)
        slope: Array = np.minimum(upwards, 0.0) * (theta < self.upper)
        slope += np.maximum(downwards, 0.0) * (theta > self.lower)
        return slope

    def pull(self, theta: Array, gradient: Array) -> Array:
        """How hard the loss pulls each zero in a direction that it may go, against its lasso."""
        allowed = np.where(gradient < 0, self.upper > 0, self.lower < 0)
        held = (theta == 0) & (self.lasso > 0) & allowed
        return np.where(held, np.abs(gradient) / self.lasso, 0.0)

    def cell(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """The intervals, downhill from `theta`, on which the penalty is smooth."""
        side = np.where(theta == 0, -slope, theta)
        kinked = self.lasso > 0
        low = np.where(kinked & (side >= 0), np.maximum(self.lower, 0.0), self.lower)
        high = np.where(kinked & (side <= 0), np.minimum(self.upper, 0.0), self.upper)
        return low, high
