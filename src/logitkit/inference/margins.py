"""Probabilities and their derivatives, averaged over rows, with errors by the delta method.

Probabilities have a row per class here. Of two classes only the event has one, and the same
formulas hold. Every result is a sum over rows, so those of several pieces add up.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.device_rows import rows_for
from logitkit.data.rows import Batch, add_each
from logitkit.design.columns import Column
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.formulas.varying import Change, Slope, Varying
from logitkit.design.limits import check_memory
from logitkit.family.binomial import sigmoid
from logitkit.family.multinomial import softmax
from logitkit.fitting.limit import pull_of
from logitkit.fitting.record import Fit
from logitkit.inference.covariance import by_class
from logitkit.inference.prediction import idle_direction, is_moved, scores_of
from logitkit.matrix import Matrix
from logitkit.matrix.blocks import Patched, as_block
from logitkit.typedefs import Array


class Average(NamedTuple):
    values: Array  # one per class; NaN if the data do not decide it
    gradients: Array  # of each, in the flat `scoring_coef`; NaN if it has no error


class Averages:
    def __init__(
        self, fit: Fit, encoding: Encoding, X: Matrix, columns: dict[str, Column] | None,
        shares: Array, offset: Array | None, root: Array | None,
    ) -> None:  # fmt: skip
        """`shares` are of all rows' weight.

        Without a `root` of the covariance, errors are NaN and gradients are empty: those of a wide
        model with many classes would not fit in memory.
        """
        self._fit, self._encoding, self._coef = fit, encoding, fit.scoring_coef()
        self._n_classes = len(np.atleast_2d(self._coef))
        self._root = None if root is None else by_class(fit, root).reshape(len(root), -1)
        self.columns, self._n_spreads = columns, 1 if root is None else len(root)
        self.rows = rows_for(X)(
            X, shares, shares, offset, np.zeros(X.shape[1]), encoding.intercept,
            n_scores=self._n_classes, may_compile=False,
        )  # fmt: skip
        self._idle, self.varying = idle_direction(fit, encoding), None
        if isinstance(encoding, FormulaEncoding) and columns is not None:
            self.varying = Varying(encoding, columns, len(X))

    def effects(self) -> tuple[list[str], Array, Array]:
        """The names, and for each the effects and their `spreads`, by class."""
        if self.varying is None:
            return self._encoding.column_names(), *self._of_columns()
        names: list[str] = []
        effects, spreads = [], []
        for name, average in self._of_variables(self.varying):
            progress.report("Marginal effects", len(names), None)
            names.append(name)
            effects.append(average.values)
            spreads.append(self.spreads(average))
        shape = len(names), self._n_classes
        return names, np.reshape(effects, shape), np.reshape(spreads, (*shape, self._n_spreads))

    def probability(self, change: Change) -> tuple[Average, Array]:
        """With some columns replaced; and its complement, which keeps the digits near 1."""

        def sums(batch: Batch) -> tuple[Any, ...]:
            X = Patched(batch.X, change.columns, as_block(change.values[batch.rows], False))
            h, rest = self._probabilities(batch._replace(X=X))  # type: ignore[arg-type]
            gradients = np.empty((len(h), 0))
            if self._root is not None:
                gradients = X.transposed_product(batch.weighted(_by_row(_curvatures(h, rest))))
                gradients = gradients.reshape(len(h), -1)
            if self._fit.limit is not None:  # a row that the change takes to a limit has no error
                now, before = _limits(h, rest), _limits(*self._probabilities(batch))
                gradients[batch.weighted(now * (now != before)).any(axis=1)] = math.nan
            values = batch.weighted(h).sum(axis=-1)
            if self._idle.any() and batch.weighted(is_moved(*pull_of(X, self._idle))).any():  # type: ignore[arg-type]
                values, gradients = values * math.nan, gradients * math.nan
            return values, gradients, batch.weighted(rest).sum(axis=-1)

        values, gradients, complement = self.rows.reduce(sums, add_each)
        return Average(values, gradients), complement

    def spreads(self, average: Average) -> Array:
        """For each class, a vector whose length is the standard error."""
        if self._root is None:
            return np.full((len(average.values), 1), math.nan)
        return np.asarray(average.gradients @ self._root.T)

    def _of_variables(self, varying: Varying) -> Iterator[tuple[str, Average]]:
        for effect in varying.effects():
            if isinstance(effect, Slope):
                is_known = effect.parts and not self._is_dropped(effect.parts)
                yield effect.name, self._slope(effect.parts) if is_known else self._unknown()
                continue
            base = self.probability(effect.settings[0]())[0]
            for name, setting in zip(effect.names, effect.settings[1:], strict=True):
                own = self.probability(change := setting())[0]
                difference = Average(own.values - base.values, own.gradients - base.gradients)
                yield name, self._unknown() if self._is_dropped([change]) else difference

    def _is_dropped(self, changes: Sequence[Change]) -> bool:
        """An effect that only aliased columns could carry is unknown, not 0."""
        columns = np.concatenate([change.columns for change in changes])
        return bool(np.isin(columns, self._fit.dropped).all())

    def _unknown(self) -> Average:
        k, width = self._n_classes, 0 if self._root is None else self._coef.size
        return Average(np.full(k, math.nan), np.full((k, width), math.nan))

    def _slope(self, parts: Sequence[Change]) -> Average:
        coef, limit = np.atleast_2d(self._coef), self._fit.limit

        def sums(batch: Batch) -> tuple[Any, ...]:
            blocks = [(part.columns, as_block(part.values[batch.rows], False)) for part in parts]
            slopes = sum(D.product(coef[:, columns]) for columns, D in blocks)
            h, rest = self._probabilities(batch)
            values, gradients = self._moved_by(batch, h, rest, np.asarray(slopes))
            if self._root is not None:
                curvatures = batch.weighted(_by_row(_curvatures(h, rest)))
                for columns, D in blocks:
                    gradients[:, columns] += D.transposed_product(curvatures)

            def pulled(direction: Array) -> tuple[Any, Any]:
                pulls = [pull_of(D, direction[..., columns]) for columns, D in blocks]
                return sum(pull for pull, _ in pulls), sum(size for _, size in pulls)

            is_unknown = self._idle.any() and batch.weighted(is_moved(*pulled(self._idle))).any()
            if limit is not None:  # a row short of its limit would jump there
                pull, size = pulled(limit.direction)
                jumps = np.abs(pull - (h * pull).sum(axis=0)) > limit.tolerance * size
                is_unknown |= batch.weighted(jumps & (h > 0)).any()
            return values * (math.nan if is_unknown else 1.0), gradients

        values, gradients = self.rows.reduce(sums, add_each)
        if not np.isfinite(values).all():
            return self._unknown()
        return Average(values, gradients.reshape(len(values), -1))

    def _of_columns(self) -> tuple[Array, Array]:
        """A column's slope is its coefficient, so one pass for each class serves all columns."""
        k, skip = self._n_classes, int(self._encoding.intercept)
        if self._root is not None:
            check_memory(k * k * self._coef.size, f"The errors of {k:,} classes' effects", 4)

        def sums(batch: Batch) -> tuple[Any, ...]:
            h, rest = self._probabilities(batch)
            each = [self._moved_by(batch, h, rest, unit[:, None]) for unit in np.eye(k)]
            return np.array([values for values, _ in each]), np.array([g for _, g in each])

        per_unit, gradients = self.rows.reduce(sums, add_each)
        slopes = np.atleast_2d(self._coef)[:, skip:].T
        effects, spreads = slopes @ per_unit, np.full((*slopes.shape, self._n_spreads), math.nan)
        if self._root is not None:
            through_scores = gradients.reshape(k, k, -1) @ self._root.T
            root = self._root.reshape(len(self._root), k, -1)
            for j, own in enumerate(slopes):
                spreads[j] = np.tensordot(own, through_scores, 1)
                spreads[j] += per_unit.T @ root[:, :, j + skip].T
        unknown = ~np.isfinite(np.atleast_2d(self._fit.coef)).all(axis=0)[skip:]
        effects[unknown] = spreads[unknown] = math.nan
        return effects, spreads

    def _moved_by(self, batch: Batch, h: Array, rest: Array, slopes: Array) -> tuple[Array, Array]:
        """The sums of dh, where scores move by `slopes`; and their gradients through the scores."""
        relative = slopes - (h * slopes).sum(axis=0)
        moves, gradients = h * relative, np.empty((len(h), 0))
        if self._root is not None:
            in_scores = _curvatures(h, rest) * relative[:, None] - h[:, None] * moves
            gradients = batch.X.transposed_product(batch.weighted(_by_row(in_scores)))
        return batch.weighted(moves).sum(axis=-1), gradients

    def _probabilities(self, batch: Batch) -> tuple[Array, Array]:
        """h, and 1 - h."""
        z = scores_of(self._fit, batch.X, self._coef)
        if z.ndim == 2:
            h = softmax(z)
            return h, (1 - np.eye(len(h))) @ h
        z = z[None] if batch.offset is None else z[None] + batch.offset
        return sigmoid(z), sigmoid(-z)


def _curvatures(h: Array, rest: Array) -> Array:
    """The derivative of hₖ in the score of class l."""
    curvatures: Array = -h[:, None] * h
    curvatures[range(len(h)), range(len(h))] = h * rest
    return curvatures


def _by_row(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def _limits(h: Array, rest: Array) -> Array:
    return np.asarray(1.0 * (rest == 0) - (h == 0))
