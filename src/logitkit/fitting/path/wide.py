"""A path on many columns, of which few are ever in the model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.data.products import rough_transposed_product
from logitkit.fitting.path.follower import Follower
from logitkit.loss import Loss, Point
from logitkit.solvers.proximal_newton import ProximalNewton
from logitkit.typedefs import Array

_BLOCK = 16


def screened(loss: Loss, start: Point, follower: Follower, alphas: Array) -> Iterator[Array]:
    """Fits several alphas on a copy of the likely columns, then checks the rest in one pass."""
    rows, unit, skip = loss.rows, follower.unit, int(loss.rows.intercept)

    def by_column(values: Array) -> Array:
        return np.asarray(values.reshape(-1, rows.n_columns).max(axis=0))

    thetas: dict[int, Array] = {}
    last, forecast, begun, given = start.theta, start.gradient, 0, 0
    again: list[int] = []
    missed = np.zeros(rows.n_columns, bool)
    while given < len(alphas):
        in_use = [by_column(theta != 0) for theta in (last, *(thetas[i] for i in again))]
        kept = missed | np.any(in_use, axis=0) | by_column(unit.lasso == 0)
        count = min(2 * int(kept.sum()) + 300, rows.n_columns)
        likelihood = np.where(kept, 0.0, by_column(unit.pull(last, forecast)))
        kept[np.argpartition(likelihood, -count)[-count:]] = True
        among = np.flatnonzero(np.tile(kept, rows.n_scores))
        part = replace(loss, rows=rows.with_columns(np.flatnonzero(kept[skip:])))
        solver = ProximalNewton(part, part.evaluate(last[among]), is_checked_later=True)
        block = [*range(begun, min(begun + _BLOCK, len(alphas)))]
        modelled = {}
        for i in block:
            thetas[i] = last = follower.next(solver, alphas[i], among)
            modelled[i] = among[solver.modelled]
        solver = ProximalNewton(part, solver.point)
        for i in again:
            thetas[i] = follower.solve(solver, alphas[i], among, thetas[i][among])
            modelled[i] = among[solver.modelled]

        checked, begun = again + block, begun + len(block)
        gradients = _gradients(loss, part, [thetas[i][among] for i in checked])
        again, missed[:] = [], False
        for i, gradient in zip(checked, gradients, strict=True):
            is_over = np.abs(gradient) > alphas[i] * unit.lasso
            is_over[modelled[i]] = False
            over = np.flatnonzero(is_over)
            over = over[unit[over].pull(thetas[i][over], gradient[over]) > 0]
            # A second try has itself checked the columns that it had.
            if len(over) if i in block else not kept[over % rows.n_columns].all():
                again.append(i)
                missed[over % rows.n_columns] = True
        if block:
            first = gradients[-len(block)] * (alphas[block[-1]] / alphas[block[0]])
            forecast = 1.7 * gradients[-1] - 0.7 * first
        while given < min(again, default=begun):
            yield thetas.pop(given)
            given += 1


def _gradients(loss: Loss, part: Loss, thetas: list[Array]) -> Array:
    """Of `loss`, at several points that `part` has the columns for."""
    rows = loss.rows
    residuals = np.array([part.family.row_terms(part.rough_scores(t), rows.y)[1] for t in thetas])
    if rows.weights is not None:
        residuals *= rows.weights
    products = rough_transposed_product(rows, residuals.reshape(-1, rows.n_rows))
    return products.reshape(len(thetas), -1)
