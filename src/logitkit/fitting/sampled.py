"""The fast path for large problems: cheap passes over all rows, guided by a sample's Hessian."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.data.rows import Rows
from logitkit.data.sampling import Stratum, draw, rare_strata
from logitkit.loss import Loss
from logitkit.matrix import is_sparse
from logitkit.solvers.loop import PROMISED_ERROR, Solution, Status, run
from logitkit.solvers.quasi_newton import ClassGuide, Guide, quasi_newton
from logitkit.typedefs import Array

_MAX_STEPS, _MAX_CLASS_STEPS = 80, 200
_TRUSTY_ROWS = 30
# Under NumPy, a pass costs so much more than this narrow a Hessian that Newton should finish.
_CHEAP_HESSIAN_COLUMNS = 32
_SPARE_BYTES = 50_000_000
_MOST_WIDENING, _ROWS_PER_COLUMN = 8, 2000


def is_worth_a_guide(loss: Loss, n_coefficients: int) -> bool:
    """Whether a few exact Hessians would cost more than setting a guide up."""
    rows = loss.rows
    if is_sparse(rows.X):
        return rows.compiled or n_coefficients > 300
    return rows.n_rows * (n_coefficients**2 + 400) > 40_000_000 / rows.n_scores


def fit_with_guide(loss: Loss, start: Array) -> Solution:
    """CONVERGED is a proof. With any other status, `theta` may still be a good start."""
    is_dense, has_classes = not is_sparse(loss.rows.X), loss.rows.n_scores > 1
    if not (is_dense or has_classes):
        if _is_tall_and_narrow(loss):
            solution = _fit_at(np.float32, loss, start)
            if solution.status in (Status.CONVERGED, Status.DRIFTING):
                return solution
        return run(quasi_newton(loss, Guide(loss, 1.0, np.float64), start), _MAX_STEPS)
    solution = Solution(start, np.inf, Status.ILL_CONDITIONED, 0)
    # A basis is there to recover digits, which float32 would already have lost.
    may_round = is_dense and loss.basis is None and not loss.rows.on_device
    for precision in (np.float32, np.float64) if may_round else (np.float64,):
        if solution.status in (Status.ILL_CONDITIONED, Status.NOT_FINITE):
            solution = (_fit_classes if has_classes else _fit_at)(precision, loss, start)
    return solution


def _is_tall_and_narrow(loss: Loss) -> bool:
    """Whether a dense sample of sparse rows is cheap, and would have enough of each column."""
    rows = loss.rows
    is_narrow = rows.n_columns <= _MOST_WIDENING * rows.cells / rows.n_rows
    is_tall = rows.compiled and rows.n_rows >= _ROWS_PER_COLUMN * rows.n_columns
    return is_narrow and is_tall and loss.basis is None and loss.pinned is None


def _fit_classes(precision: Any, loss: Loss, start: Array) -> Solution:
    rows, guide = loss.rows, ClassGuide(loss, 1.0, np.float64)
    if not is_sparse(rows.X):
        wanted = max(90 * rows.n_columns, rows.n_rows // 8, 2000)
        size = min(wanted, _affordable(rows, precision))
        sample = draw(rows, size, [], precision)
        if size < rows.n_rows and (strata := rare_strata(rows, sample)):
            sample = draw(rows, size, strata, precision)
        guide = ClassGuide(replace(loss, rows=sample), sample.inflation, precision)
        if guide.inflation > 3:
            rough = _roughly(guide, guide, start, len(start) * guide.inflation, 10)
            start = rough.theta if rough.status is Status.CONVERGED else start
    return run(quasi_newton(loss, guide, start), _MAX_CLASS_STEPS)


def _affordable(rows: Rows, precision: Any) -> int:
    """The most rows that a sample may copy."""
    row_bytes = (rows.n_columns + 8 * (rows.n_scores - 1)) * np.dtype(precision).itemsize
    if is_sparse(rows.X):  # its rows are made dense first
        row_bytes, eighth = row_bytes + 8 * rows.n_columns, rows.cells
    else:
        eighth = rows.n_rows * rows.X.shape[1] * rows.X.itemsize // 8
    spare = min(eighth + _SPARE_BYTES, rows.spare_bytes // 4)  # a part's sample is copied again
    return int(max(spare // row_bytes, 4 * rows.n_columns))


def _roughly(stage: Guide, guide: Guide, start: Array, enough: float, steps: int) -> Solution:
    """Fits a sample where it lies, so that its steps cost a cluster no rounds."""

    def solve(loss: Loss, own: Guide) -> Solution:
        return run(quasi_newton(loss, own, start, rough=enough), steps)

    if not stage.loss.rows.is_parted:
        return solve(stage.loss, guide)
    return stage.loss.over_parts(lambda loss: solve(loss, replace(stage, loss=loss)))


def _fit_at(precision: Any, loss: Loss, start: Array) -> Solution:
    rows = loss.rows
    n, p = rows.n_rows, rows.n_columns

    def guide(size: int, strata: list[Stratum]) -> Guide:
        sample = draw(rows, size, strata, precision)
        return Guide(replace(loss, rows=sample), sample.inflation, precision)

    size = _best_size(n, p, _affordable(rows, precision))
    # Drawing from parts costs about a pass, however few rows are drawn.
    pilot_size = size if rows.is_parted else min(max(size // 12, 10 * p, 2000), size)
    pilot = guide(pilot_size, [])
    strata = rare_strata(rows, pilot.loss.rows) if pilot_size < n else []
    if strata:
        pilot = guide(pilot_size, strata)
    main = pilot if pilot_size == size else guide(size, strata)

    # A sample's own optimum is off by a decrement of about p times its inflation, so there
    # is no use in finding it more exactly. A pilot with few rows per column is no use at all.
    stages = [pilot, main] if main is not pilot and pilot_size > _TRUSTY_ROWS * p else [main]
    theta = start
    for stage in stages:
        enough = p * max(stage.inflation - 1, 0.1)
        if strata:  # rare rows are in the sample uninflated, and their coefficients are exact
            enough = 0.1
        elif stage is not pilot:  # the last step, which is not evaluated, gains about this much
            enough *= max(0.35 / (1.5 * p / pilot_size + 0.005), 1.0)
        rough = _roughly(stage, stage if strata else pilot, theta, enough, _MAX_STEPS)
        if rough.status is not Status.CONVERGED:
            return Solution(start, np.inf, rough.status, 0)
        theta = rough.theta
    if not rows.compiled and p <= _CHEAP_HESSIAN_COLUMNS:
        return Solution(theta, np.inf, Status.RUNNING, 0)
    return run(quasi_newton(loss, main, theta), _MAX_STEPS)


def _best_size(n: int, p: int, most: int) -> int:
    """The sample size with the least estimated cost, counted in passes over all rows."""

    def cost(size: int) -> float:
        inflation = n / size
        first_error = math.sqrt(p * max(inflation - 1, 0.1))
        last_error = PROMISED_ERROR / math.sqrt(2 * inflation)
        rate = min(1.1 * math.sqrt(p / size * (1 - 1 / inflation)) + 0.002, 0.9)
        passes = math.ceil(math.log(last_error / first_error) / math.log(rate))
        return max(passes, 3) + (8 + p / 50) / inflation

    least = min(max(20 * p, 4000), n, most)
    sizes = (round(n * 0.85**k) for k in range(40))
    return min({min(max(size, least), most) for size in sizes}, key=cost)
