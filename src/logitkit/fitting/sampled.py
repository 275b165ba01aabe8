"""The fast path for large problems: fit a sample, then finish on all rows with its Hessian."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.data.sampling import draw, rare_strata
from logitkit.loss import Loss
from logitkit.solvers.loop import Solution, Status, run
from logitkit.solvers.quasi_newton import Guide, quasi_newton
from logitkit.typedefs import Array

_MAX_STEPS = 80
_SPARE_BYTES = 50_000_000


def is_worth_sampling(loss: Loss) -> bool:
    """Whether a few exact Hessians would cost more than setting a sample up."""
    n, p = loss.rows.n_rows, loss.rows.n_columns
    return n * (p * p + 300) > 12_000_000


def fit_with_sample(loss: Loss, start: Array) -> Solution:
    """CONVERGED is a proof. Any other status means only that the sample was not enough."""
    solution = Solution(start, np.inf, Status.ILL_CONDITIONED, 0)
    # A basis is there to recover digits, which float32 would already have lost.
    for precision in (np.float32, np.float64) if loss.basis is None else (np.float64,):
        if solution.status in (Status.ILL_CONDITIONED, Status.NOT_FINITE):
            solution = _fit_at(precision, loss, start)
    return solution


def _fit_at(precision: Any, loss: Loss, start: Array) -> Solution:
    rows = loss.rows
    n, p = rows.n_rows, rows.n_columns

    def guide(size: int, strata: list[Array]) -> Guide:
        sample, inflation = draw(rows, size, strata, precision)
        return Guide(replace(loss, rows=sample), inflation, precision)

    # A sample of m rows cuts the error by about sqrt(p / m) a pass, and costs m p² to use.
    affordable = (rows.X.nbytes // 8 + _SPARE_BYTES) // (p * np.dtype(precision).itemsize)
    size = min(max(n // 16, 40 * p, 4000), max(affordable, 4 * p))
    pilot_size = min(max(size // 8, 10 * p, 2000), size)
    if 2 * size > n and n <= affordable:
        size = n
    even = draw(rows, pilot_size, [], precision)
    strata = rare_strata(rows, even[0]) if pilot_size < n else []
    pilot = (
        guide(pilot_size, strata)
        if strata
        else Guide(replace(loss, rows=even[0]), even[1], precision)
    )
    main = pilot if pilot_size >= n else guide(size, strata)

    # The sample's own optimum is off by a decrement of about p times the inflation.
    noise = p * max(main.inflation - 1, 0.1)
    rough = run(quasi_newton(main.loss, pilot, start, rough=0.5 * noise), _MAX_STEPS)
    if rough.status is not Status.CONVERGED:
        return Solution(start, np.inf, rough.status, 0)
    return run(quasi_newton(loss, main, rough.theta), _MAX_STEPS)
