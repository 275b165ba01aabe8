"""One batch of a design on a device."""

from typing import Any

import numpy as np

from logitkit.devices import Device, to_host
from logitkit.typedefs import Array


class Tile:
    """Has the operations of `Dense`, whose arguments may lie on the host or on the device.

    Their results stay on the device unless it `fetches` them. An intercept's column of ones is
    not stored, since putting it beside the others would copy them again in every pass.
    """

    def __init__(self, xp: Device, slopes: Any, has_ones: bool, fetches: bool = False) -> None:
        self.xp, self.slopes, self._has_ones, self._fetches = xp, slopes, has_ones, fetches

    def fetching(self, fetches: bool = True) -> Tile:
        """The same tile, for code that works in NumPy."""
        return Tile(self.xp, self.slopes, self._has_ones, fetches)

    def delivered(self, result: Any) -> Array:
        delivered: Array = to_host(result) if self._fetches else result
        return delivered

    def __len__(self) -> int:
        return int(self.slopes.shape[0])

    def __getitem__(self, rows: slice | Array) -> Tile:
        if isinstance(rows, slice):
            return self._like(self.slopes[slice(*rows.indices(len(self))), :], self._has_ones)
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return self._like(self.xp.take(self.slopes, places), self._has_ones)

    def columns(self, chosen: Array) -> Tile:
        return self._like(self.xp.take(self._values(), chosen, axis=1), False)

    def scaled(self, factors: Array, which: Array) -> Tile:
        return self._like(self._values() * self.xp.take(self.xp.floats(factors), which).T, False)

    def absolute(self) -> Tile:
        return self._like(self.xp.abs(self.slopes), self._has_ones)

    def product(self, coef: Array) -> Array:
        coef = self.xp.floats(coef)
        if not self._has_ones:
            return self.delivered(coef @ self.slopes.T)
        return self.delivered(coef[..., 1:] @ self.slopes.T + coef[..., :1])

    def transposed_product(self, per_row: Array) -> Array:
        xp = self.xp
        per_row = xp.floats(per_row)
        sums = per_row @ self.slopes
        if self._has_ones:
            sums = xp.concat([xp.sum(per_row, axis=-1)[..., None], sums], axis=-1)
        return self.delivered(sums)

    def gram(self, weights: Array, basis: Array | None = None) -> Array:
        scaled = self._weighted(self._values(basis), weights)
        return self.delivered(scaled.T @ scaled)

    def grams(self, weights: Array, basis: Array | None = None) -> Array:
        values, weights = self._values(basis), self.xp.floats(weights)
        each = (self._weighted(values, weights[i, :]) for i in range(weights.shape[0]))
        return self.delivered(self.xp.stack([scaled.T @ scaled for scaled in each]))

    def gram_root(self, weights: Array) -> Array:
        scaled = self._weighted(self._values(), weights)
        return self.delivered(self.xp.linalg.qr(scaled)[1] if len(self) else scaled)

    def moments(self, weights: Array) -> Array:
        xp, values = self.xp, self._values()
        weights, largest = xp.floats(weights), xp.max(xp.abs(values), axis=0)
        return self.delivered(xp.stack([weights @ values, weights @ (values * values), largest]))

    def count_nonzero(self) -> Array:
        """In each column."""
        return self.delivered(self.xp.sum(self._values() != 0.0, axis=0))

    def group_sums(self, per_row: Array, groups: Array) -> Array:
        """Xᵀr over the rows of each group, on the host.

        The array API cannot add at given places, and GPUs do that in no fixed order. So groups
        of about one size are padded to the same, and summed together.
        """
        xp, values = self.xp, self._values()
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        starts, powers = np.cumsum(sizes) - sizes, np.frexp(sizes)[1]
        sums = np.zeros((len(sizes), values.shape[1]))
        for power in np.unique(powers[sizes > 0]):
            alike = np.flatnonzero(powers == power)
            steps, own = np.arange(sizes[alike].max()), sizes[alike, None]
            members = order[starts[alike, None] + np.minimum(steps, own - 1)]
            padded = xp.reshape(xp.take(values, members.ravel()), (*members.shape, -1))
            factors = xp.floats(per_row[members] * (steps < own))
            sums[alike] = to_host((factors[:, None, :] @ padded)[:, 0, :])
        return sums

    def _like(self, slopes: Any, has_ones: bool) -> Tile:
        return Tile(self.xp, slopes, has_ones, self._fetches)

    def _values(self, basis: Array | None = None) -> Any:
        xp, values = self.xp, self.slopes
        if self._has_ones:
            values = xp.concat([xp.filled((len(self), 1), 1.0), values], axis=1)
        return values if basis is None else values @ xp.floats(basis)

    def _weighted(self, values: Any, weights: Array) -> Any:
        return values * self.xp.sqrt(self.xp.floats(weights))[:, None]
