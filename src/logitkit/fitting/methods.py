"""Which methods suit a smooth problem, and in what order they are tried."""

import numpy as np

from logitkit.design.limits import MAX_UNPENALISED
from logitkit.fitting.sampled import fit_with_guide, is_worth_a_guide
from logitkit.loss import Loss
from logitkit.matrix import is_sparse
from logitkit.solvers.loop import (
    NO_ROW_WRONG,
    PROMISED_ERROR,
    PROMISED_GAP,
    Solution,
    State,
    Status,
    run,
)
from logitkit.solvers.newton import newton
from logitkit.solvers.newton_cg import newton_cg
from logitkit.typedefs import Array

NEWTON_STEPS, _PRODUCT_STEPS = 40, 200
_NARROW, _WIDE = 150, 3000
_PASSES_BY_PRODUCTS = 100
LARGE_HESSIAN = 1200


def attempt(loss: Loss, start: State, n_if_null: float) -> Solution:
    """The quick methods that suit the problem, each from where the last left off, then Newton."""
    rows, size, quick = loss.rows, len(start.theta), None
    has_blocks = rows.n_scores > 1 and size > LARGE_HESSIAN
    if needs_products(loss):
        quick = _by_products(loss, start.theta, by_class=False)
    elif has_blocks and rows.n_rows < size and (loss.ridge is not None or loss.basis is not None):
        quick = _by_products(loss, start.theta, by_class=True)  # likely to be nearly separated
    elif is_worth_a_guide(loss, size):
        quick = fit_with_guide(loss, start.theta)
        is_regular = quick.status is not Status.ILL_CONDITIONED or loss.basis is not None
        can_go_on = (has_blocks and is_regular) or (loss.ridge is not None and size > LARGE_HESSIAN)
        if can_go_on and quick.status not in (Status.CONVERGED, Status.NOT_FINITE):
            quick = _by_products(loss, quick.theta, by_class=has_blocks)
    if quick is not None:
        suspect_columns = quick.status is Status.ILL_CONDITIONED and not loss.is_identified
        if quick.status is Status.CONVERGED or suspect_columns or size > MAX_UNPENALISED:
            return quick
        if loss.ridge is None and (quick.status is Status.DRIFTING or quick.loss < NO_ROW_WRONG):
            return quick._replace(status=Status.DRIFTING)
        point = loss.evaluate(quick.theta, hessian=True)
        if point.loss <= start.loss * (1 + 1e-9):  # a missed outlier can make it far worse
            solution = run(newton(loss, point), NEWTON_STEPS)
            return solution._replace(steps=solution.steps + quick.steps)
    point = loss.evaluate(start.theta, hessian=True)
    return run(newton(loss, point, n_if_null=n_if_null * (loss.rows.n_scores == 1)), NEWTON_STEPS)


def needs_products(loss: Loss) -> bool:
    """Whether this is a ridge problem that conjugate gradients solve sooner than a factor."""
    rows = loss.rows
    if loss.ridge is None or loss.basis is not None or rows.n_columns <= _NARROW:
        return False
    if not is_sparse(rows.X):
        return rows.n_columns > min(rows.n_rows / 2, _WIDE)
    # A factor's own block of a binomial Hessian is diagonal, and costs nothing to factor.
    shared = rows.n_columns - len(rows.X.exclusive) * (rows.n_scores == 1)
    cost = shared**2 * rows.n_columns / 50 + rows.cells**2 / rows.n_rows
    return cost > _PASSES_BY_PRODUCTS * rows.cells or shared * rows.n_columns > _WIDE**2


def _by_products(loss: Loss, start: Array, by_class: bool) -> Solution:
    def enough(value: float) -> float:
        """The decrement is twice the loss that remains."""
        if len(start) > MAX_UNPENALISED:
            return PROMISED_GAP * value
        # Where one more step costs next to nothing, it is taken.
        return min(PROMISED_GAP * value, PROMISED_ERROR**2) * (1e-4 if loss.rows.is_small else 1.0)

    if loss.basis is not None and not by_class:
        return Solution(start, np.inf, Status.STALLED, 0)
    return run(newton_cg(loss, start, enough, by_class), _PRODUCT_STEPS)
