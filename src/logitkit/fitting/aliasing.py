"""Finds the columns that repeat earlier ones, and a basis in which the others are orthonormal."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from logitkit.errors import InputError, NonFiniteError, quoted
from logitkit.fitting.record import Alias
from logitkit.loss import Loss
from logitkit.typedefs import Array

# A column is aliased if less than this share of its spread is new, or if what is new
# is no more than the rounding of the stored numbers.
_NEW_SHARE = 1e-10
_ROUNDING = 4 * np.finfo(float).eps
_NEGLIGIBLE_PART = 1e-7

# Beyond these spreads a coefficient's variance is not a float64.
_SMALLEST, _LARGEST = 1e-140, 1e140


@dataclass(frozen=True)
class Rank:
    kept: Array  # the columns that are not aliased
    triangle: Array  # their Gram root
    parts: Array  # column j is the kept columns times parts[:, j]
    lengths: Array

    def basis(self) -> Array:
        """Maps whitened coefficients to centred ones."""
        basis = np.zeros(self.parts.T.shape)
        basis[self.kept] = solve_triangular(self.triangle, np.eye(len(self.kept)))
        return basis

    def whiten(self, centred: Array) -> Array:
        """The whitened coefficients that give the same scores, score after score."""
        by_score = centred.reshape(-1, len(self.lengths))
        return np.ravel(by_score @ self.parts.T @ self.triangle.T)

    def dropped(self) -> Array:
        return np.setdiff1d(np.arange(len(self.lengths)), self.kept)

    def null_space(self) -> Array:
        """Centred directions that move no score, one for each aliased column."""
        dropped = self.dropped()
        directions = np.zeros((len(self.lengths), len(dropped)))
        directions[self.kept] = -self.parts[:, dropped]
        directions[dropped, np.arange(len(dropped))] = 1.0
        return directions


def find_rank(root: Array, loss: Loss) -> Rank:
    """Goes through the columns of a Gram root in order, as R does, keeping those that are new."""
    size = len(root)
    lengths = np.hypot.reduce(root, axis=0)
    stored = lengths.copy()  # lengths before centring, which set the rounding
    if loss.rows.intercept:
        by_score = stored.reshape(-1, loss.rows.n_columns)
        by_score[:, 1:] += np.abs(loss.rows.centre) * by_score[:, :1]
    kept: list[int] = []
    axes, triangle, parts = np.zeros((3, size, size))
    for j in range(size):
        k = len(kept)
        along, rest = _project(axes[:k, : j + 1], root[: j + 1, j])
        new = np.hypot.reduce(rest)
        if new <= 1e-3 * stored[j]:
            part = solve_triangular(triangle[:k, :k], along, check_finite=False) if k else along
            rounding = _ROUNDING * (stored[j] + np.abs(part) @ stored[kept])
            if new <= max(_NEW_SHARE * lengths[j], rounding):
                noise = max(_NEGLIGIBLE_PART * lengths[j], rounding)
                parts[:k, j] = np.where(np.abs(part) * lengths[kept] > noise, part, 0.0)
                continue
        axes[k, : j + 1], triangle[:k, k], triangle[k, k], parts[k, j] = rest / new, along, new, 1.0
        kept.append(j)
    k = len(kept)
    return Rank(np.array(kept, np.intp), triangle[:k, :k].copy(), parts[:k].copy(), lengths)


def whitened(loss: Loss, terms: list[str]) -> tuple[Loss, Rank]:
    """`loss` without its aliased columns, in a basis where its Hessian is at most the identity."""
    root = loss.hessian_root(None)
    if np.isnan(root).any():
        raise NonFiniteError
    rank = find_rank(root, loss)
    for term, length in zip(terms, rank.lengths, strict=True):
        if length and not _SMALLEST < length < _LARGEST:
            raise InputError(
                f"The values of {quoted(term)} are too {'large' if length > 1 else 'small'} to "
                f"compute with. Rescale them to between {_SMALLEST:.0e} and {_LARGEST:.0e}."
            )
    if not len(rank.kept):
        raise InputError("There is nothing to fit: every column is zero and there is no intercept.")
    return replace(loss, basis=rank.basis()), rank


def aliases(rank: Rank, loss: Loss) -> tuple[Alias, ...]:
    """Each aliased column, with the user's columns that it is a combination of."""
    centred = rank.null_space()
    raw = loss.uncentred(centred.T).T
    if loss.rows.intercept:
        scale = np.abs(centred[0]) + np.abs(loss.rows.centre) @ np.abs(centred[1:])
        raw[0, np.abs(raw[0]) <= _NEGLIGIBLE_PART * scale] = 0.0
    return tuple(
        Alias(column, tuple(j for j in np.flatnonzero(direction).tolist() if j != column))
        for column, direction in zip(rank.dropped().tolist(), raw.T, strict=True)
    )


def _project(axes: Array, vector: Array) -> tuple[Array, Array]:
    """Gram-Schmidt, twice, which makes it as accurate as Householder's method."""
    along = axes @ vector
    rest = vector - along @ axes
    again = axes @ rest
    return along + again, rest - again @ axes
