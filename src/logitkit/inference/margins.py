"""Probabilities and their derivatives, averaged over rows, with errors by the delta method.

Probabilities have a row per class here. Of two classes only the event has one, and the same
formulas hold.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.rows import Batch, Rows, add_each
from logitkit.design.columns import Column
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.varying import Change, Slope, Varying
from logitkit.family import probabilities
from logitkit.fitting.limit import pull_of
from logitkit.fitting.record import Fit
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.covariance import by_class
from logitkit.inference.prediction import scores_of
from logitkit.matrix import Matrix
from logitkit.matrix.blocks import Patched, as_block
from logitkit.typedefs import Array


class Average(NamedTuple):
    values: Array  # one per class
    gradients: Array  # of each, in the flat `scoring_coef`
    is_sound: bool = True  # False if it rests on an infinite coefficient, which has no error


class Averages:
    def __init__(
        self, fit: Fit, encoding: Encoding, X: Matrix, columns: dict[str, Column] | None,
        weights: Array | None, offset: Array | None, root: Array | None,
    ) -> None:  # fmt: skip
        """Without a `root` of the covariance, errors are NaN."""
        self._fit, self._encoding, self._coef = fit, encoding, fit.scoring_coef()
        self._n_classes = len(np.atleast_2d(self._coef))
        self._root = None if root is None else by_class(fit, root).reshape(len(root), -1)
        shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
        self.rows = Rows(
            X, shares, shares, offset, np.zeros(X.shape[1]), encoding.intercept,
            n_scores=self._n_classes, may_compile=False,
        )  # fmt: skip
        self.varying = None
        if isinstance(encoding, FormulaEncoding) and columns is not None:
            self.varying = Varying(encoding, columns, len(X))

    def effects(self) -> tuple[list[str], Array, Array]:
        """The names, and for each the effects and errors by class."""
        if self.varying is None:
            return self._encoding.column_names(), *self._of_columns()
        names: list[str] = []
        results = []
        for name, average in self._of_variables(self.varying):
            progress.report("Marginal effects", len(names), None)
            names.append(name)
            results.append((average.values, self.errors(average)))
        pairs: Array = np.array(results).reshape(len(names), 2, self._n_classes)
        return names, pairs[:, 0], pairs[:, 1]

    def probability(self, change: Change) -> Average:
        """With some columns replaced."""

        def sums(batch: Batch) -> tuple[Any, ...]:
            X = Patched(batch.X, change.columns, as_block(change.values[batch.rows], False))
            z, h = self._probabilities(batch._replace(X=X))  # type: ignore[arg-type]
            n_moved = 0
            if self._fit.limit is not None:
                is_moved = _limits(z) != _limits(self._probabilities(batch)[0])
                n_moved = int(np.count_nonzero(batch.weighted(is_moved * _limits(z))))
            gradients = X.transposed_product(batch.weighted(_by_row(_curvatures(h))))
            return batch.weighted(h).sum(axis=-1), gradients, n_moved

        values, gradients, n_moved = self.rows.reduce(sums, add_each)
        return Average(values, gradients.reshape(len(values), -1), not n_moved)

    def errors(self, average: Average) -> Array:
        if self._root is None or not average.is_sound:
            return np.full(len(average.values), math.nan)
        return np.asarray(np.linalg.norm(self._root @ average.gradients.T, axis=0))

    def _of_variables(self, varying: Varying) -> Iterator[tuple[str, Average]]:
        for effect in varying.effects():
            if isinstance(effect, Slope):
                yield effect.name, self._unless_dropped(self._slope(effect.parts), effect.parts)
                continue
            base = self.probability(effect.settings[0]())
            for name, setting in zip(effect.names, effect.settings[1:], strict=True):
                own = self.probability(change := setting())
                difference = Average(
                    own.values - base.values, own.gradients - base.gradients,
                    own.is_sound and base.is_sound,
                )  # fmt: skip
                yield name, self._unless_dropped(difference, [change])

    def _unless_dropped(self, average: Average, changes: Sequence[Change]) -> Average:
        """An effect that only aliased columns could carry is unknown, not 0."""
        dropped = [alias.column for alias in self._fit.aliases]
        if not dropped:
            return average
        used = [c.columns[as_block(c.values, False).moments(self.rows.y)[1] > 0] for c in changes]
        columns = np.concatenate(used)
        if len(columns) and np.isin(columns, dropped).all():
            return Average(average.values * math.nan, average.gradients, False)
        return average

    def _slope(self, parts: Sequence[Change]) -> Average:
        coef, limit = np.atleast_2d(self._coef), self._fit.limit

        def sums(batch: Batch) -> tuple[Any, ...]:
            blocks = [(part.columns, as_block(part.values[batch.rows], False)) for part in parts]
            slopes = sum(D.product(coef[:, columns]) for columns, D in blocks)
            h = self._probabilities(batch)[1]
            values, gradients = _moved_by(batch, h, np.asarray(slopes))
            curvatures = batch.weighted(_by_row(_curvatures(h)))
            for columns, D in blocks:
                gradients[:, columns] += D.transposed_product(curvatures)
            if limit is not None:
                pulls = [pull_of(D, limit.direction[..., columns]) for columns, D in blocks]
                pull, size = sum(p for p, _ in pulls), sum(s for _, s in pulls)
                if batch.weighted(np.abs(pull) > limit.tolerance * size).any():
                    values *= math.nan  # infinitely steep, and flat on both sides
            return values, gradients

        values, gradients = self.rows.reduce(sums, add_each)
        is_known = bool(np.isfinite(values).all())
        return Average(
            values if is_known else values * math.nan, gradients.reshape(len(values), -1), is_known
        )

    def _of_columns(self) -> tuple[Array, Array]:
        """A column's slope is its coefficient, so one pass for each class serves all columns."""
        k, skip = self._n_classes, int(self._encoding.intercept)

        def sums(batch: Batch) -> tuple[Any, ...]:
            h = self._probabilities(batch)[1]
            each = [_moved_by(batch, h, unit[:, None]) for unit in np.eye(k)]
            return np.array([values for values, _ in each]), np.array([g for _, g in each])

        per_unit, gradients = self.rows.reduce(sums, add_each)
        slopes = np.atleast_2d(self._coef)[:, skip:].T
        effects, errors = slopes @ per_unit, np.full(slopes.shape, math.nan)
        if self._root is not None:
            through_scores = gradients.reshape(k, k, -1) @ self._root.T
            root = self._root.reshape(len(self._root), k, -1)
            for j, own in enumerate(slopes):
                spread = np.tensordot(own, through_scores, 1) + per_unit.T @ root[:, :, j + skip].T
                errors[j] = np.linalg.norm(spread, axis=1)
        unknown = ~np.isfinite(np.atleast_2d(self._fit.coef)).all(axis=0)[skip:]
        effects[unknown] = errors[unknown] = math.nan
        return effects, errors

    def _probabilities(self, batch: Batch) -> tuple[Array, Array]:
        z = scores_of(self._fit, batch.X, self._coef)
        z = z if batch.offset is None else z + batch.offset
        return z, np.atleast_2d(probabilities(z).T)


def _moved_by(batch: Batch, h: Array, slopes: Array) -> tuple[Array, Array]:
    """The sums of dh, where scores move by `slopes`; and their gradients through the scores."""
    relative = slopes - (h * slopes).sum(axis=0)
    moves = h * relative
    in_scores = _curvatures(h) * relative[:, None] - h[:, None] * moves
    gradients = batch.X.transposed_product(batch.weighted(_by_row(in_scores)))
    return batch.weighted(moves).sum(axis=-1), gradients


def _curvatures(h: Array) -> Array:
    """The derivative of hₖ in the score of class l."""
    return np.asarray(h[:, None] * (np.eye(len(h))[..., None] - h))


def _by_row(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def _limits(scores: Array) -> Array:
    return np.asarray(np.sign(scores) * (np.abs(scores) > AT_THE_LIMIT / 2))
