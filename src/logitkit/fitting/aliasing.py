"""Finds the columns that repeat earlier ones, and a basis in which the others are orthonormal."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitkit.errors import InputError, NonFiniteError, quoted
from logitkit.fitting.record import Alias
from logitkit.loss import Loss
from logitkit.matrix.dense import extended_root
from logitkit.typedefs import Array

# A column is aliased if less than this share of its spread is new, or if what is new
# is no more than the rounding of the stored numbers.
_NEW_SHARE = 1e-10
_ROUNDING = 4 * np.finfo(float).eps
_NEGLIGIBLE_PART = 1e-7
# The inverse condition number, at unit lengths, down to which columns need no basis.
_WELL_CONDITIONED = 3e-5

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

    def folded(self, centred: Array) -> Array:
        """The flat coefficients that give the same scores without the aliased columns."""
        folded = np.zeros(len(self.lengths))
        folded[self.kept] = self.parts @ centred.ravel()
        return folded

    def is_well_conditioned(self) -> bool:
        unit = self.triangle / self.lengths[self.kept]
        return not len(unit) or bool(lapack.dtrcon(unit)[0] > _WELL_CONDITIONED)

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
    size, largest = len(root), np.abs(root).max(axis=0)
    lengths = largest * np.linalg.norm(root / np.where(largest > 0, largest, 1.0), axis=0)
    stored = lengths.copy()  # lengths before centring, which set the rounding
    if loss.rows.intercept:
        by_score = stored.reshape(-1, loss.rows.n_columns)
        by_score[:, 1:] += np.abs(loss.rows.centre) * by_score[:, :1]
    triangle, parts, is_kept = np.array(root, order="F"), np.zeros((size, size)), lengths > 0
    _leave_out(triangle, np.flatnonzero(~is_kept))
    for j in np.flatnonzero(is_kept):
        new = abs(triangle[j, j])
        if new <= 1e-3 * stored[j]:
            part = triangle[:j, j]
            part = solve_triangular(triangle[:j, :j], part, check_finite=False) if j else part
            rounding = _ROUNDING * (stored[j] + np.abs(part) @ stored[:j])
            if new <= max(_NEW_SHARE * lengths[j], rounding):
                noise = max(_NEGLIGIBLE_PART * lengths[j], rounding)
                parts[:j, j] = np.where(np.abs(part) * lengths[:j] > noise, part, 0.0)
                is_kept[j] = False
                _leave_out(triangle, np.array([j]))
    kept = np.flatnonzero(is_kept)
    parts[kept, kept] = 1.0
    triangle = triangle[kept][:, kept]
    return Rank(kept, triangle * np.sign(triangle.diagonal())[:, None], parts[kept], lengths)


def column_rank(loss: Loss, terms: list[str]) -> Rank:
    """Of all rows. In its basis, the Hessian is at most the identity."""
    root = loss.hessian_root(None)
    if np.isnan(root).any():
        raise NonFiniteError
    for term, largest in zip(terms, np.abs(root).max(axis=0), strict=True):
        if largest and not _SMALLEST < largest < _LARGEST:
            raise InputError(
                f"The values of {quoted(term)} are too {'large' if largest > 1 else 'small'} to "
                f"compute with. Rescale them to between {_SMALLEST:.0e} and {_LARGEST:.0e}."
            )
    rank = find_rank(root, loss)
    if not len(rank.kept):
        raise InputError("There is nothing to fit: every column is zero and there is no intercept.")
    return rank


def identified(loss: Loss, rank: Rank, centred: Array) -> tuple[Loss, Array]:
    """The loss without its aliased columns, and the theta in it that has the same scores."""
    theta = loss.coded(centred)
    if loss.ridge is None and len(theta) == len(rank.lengths) and rank.is_well_conditioned():
        return replace(loss, basis=None, pinned=rank.dropped()), rank.folded(theta)
    return replace(loss, basis=rank.basis(), pinned=None), rank.whiten(theta)


def raw_directions(loss: Loss, centred: Array) -> Array:
    """For the user's columns, which are the last axis. An intercept that cancels is exactly 0."""
    raw = loss.uncentred(centred)
    if loss.rows.intercept:
        own = np.abs(centred[..., 0])
        noise = _NEGLIGIBLE_PART * own + 1e-10 * np.abs(centred[..., 1:]) @ np.abs(loss.rows.centre)
        raw[..., 0] *= np.abs(raw[..., 0]) > noise
    return raw


def aliases(rank: Rank, loss: Loss) -> tuple[Alias, ...]:
    """Each aliased column, with the user's columns that it is a combination of."""
    found = []
    for column, own in zip(
        rank.dropped().tolist(), raw_directions(loss, rank.null_space().T), strict=True
    ):
        repeats = np.flatnonzero(own[:column])
        found.append(Alias(column, tuple(repeats.tolist()), tuple((-own[repeats]).tolist())))
    return tuple(found)


def _leave_out(triangle: Array, columns: Array) -> None:
    """Makes it the root of the other columns, with the identity's rows and columns at these."""
    if not len(columns):
        return
    triangle[:, columns] = 0.0
    later = slice(columns[0], None)
    freed = triangle[columns, later]
    triangle[columns] = 0.0
    if freed.any():
        triangle[later, later] = extended_root(triangle[later, later], freed)
    triangle[columns, columns] = 1.0
