"""A design as the solvers take it: centred rows, the null model, and the penalty's shape."""

import math
from typing import Literal, NamedTuple, cast

import numpy as np

from logitkit.data.device_rows import rows_for
from logitkit.data.rows import SMALL_CELLS, Rows, typical_row
from logitkit.design.design import Design
from logitkit.design.limits import check_size
from logitkit.design.term_settings import read_bounds, read_penalty_factors
from logitkit.errors import ConvergenceError, NonFiniteError
from logitkit.family import BINOMIAL, Multinomial, binomial
from logitkit.fitting.aliasing import aliases
from logitkit.fitting.optimum import Optimum, find_optimum
from logitkit.fitting.options import Options
from logitkit.fitting.record import Alias
from logitkit.fitting.room import check_budget, check_coefficients, check_hessian
from logitkit.fitting.row_space import RowSpace, suits_row_space
from logitkit.loss import Loss
from logitkit.matrix import Matrix, is_sparse
from logitkit.penalty import Penalty
from logitkit.solvers.loop import State, Status, run
from logitkit.solvers.newton import newton
from logitkit.typedefs import Array

# So that a coefficient whose gradient equals its penalty, but for rounding, is exactly zero.
_TIES_TO_ZERO = 1 + 1e-12
_CONVERTED_CELLS, _NARROW = 6_000_000, 100


class Problem(NamedTuple):
    design: Design
    rows: Rows
    null: State  # its theta is centred coefficients, with 0 for the first class
    columns: Array | None = None  # the terms that `rows` has, if empty ones are left out
    unit: Penalty | None = None  # per column, at alpha = 1
    aliases: tuple[Alias, ...] = ()  # among the unpenalised columns of a penalised model

    def loss(self, coding: Literal["reference", "sum", "free"], ridge: Array | None = None) -> Loss:
        n_classes = self.rows.n_scores
        family = BINOMIAL if n_classes == 1 else Multinomial(n_classes, coding)
        return Loss(self.rows, ridge, None, family)

    def terms(self) -> list[str]:
        terms = self.design.encoding.terms()
        return terms if self.columns is None else [terms[j] for j in self.columns]

    def optimum(self, loss: Loss, start: State | None = None) -> Optimum:
        """Of a smooth loss, from the null model unless a better start is known."""
        if start is None and loss.ridge is not None and suits_row_space(loss):
            start = RowSpace(loss, self.null).start(1.0)
        null = State(loss.coded(self.null.theta), self.null.loss)
        return find_optimum(
            loss, start or null, self.terms, 0 if start else self.design.response.total
        )

    def all_terms(self, coef: Array) -> Array:
        """With zeros for the empty columns."""
        if self.columns is None:
            return coef
        encoding = self.design.encoding
        full = np.zeros((*coef.shape[:-1], encoding.n_columns + encoding.intercept))
        full[..., self.columns] = coef
        return full

    def unpenalised_fit(self, chosen: Array) -> Optimum:
        """The fit of some columns of X alone, beside the intercept. Separation is an error."""
        skip = int(self.rows.intercept)
        kept = np.concatenate([np.arange(skip), chosen + skip])
        check_size(len(kept) * max(self.rows.n_scores - 1, 1), penalised=False)
        rows = self.rows.with_columns(chosen)
        part = self._replace(
            rows=rows, null=self.null._replace(theta=self.null.theta[..., kept]),
            columns=kept if self.columns is None else self.columns[kept],
        )  # fmt: skip
        optimum = part.optimum(part.loss("reference"))
        if optimum.separation:
            raise optimum.separation.error(
                part.terms(), self.design.outcome, "penalise or bound it"
            )
        return optimum


def pose(design: Design, options: Options, penalised: bool) -> Problem:
    X, response, intercept = design.X, design.response, design.encoding.intercept
    n_scores, n_terms = len(response.class_shares) or 1, X.shape[1] + intercept
    size = n_terms * max(n_scores - (not penalised), 1)
    check_size(size, penalised or options.allow_separation, design.size_cause)
    if design.pieces and not penalised:
        check_budget(size, design.pieces.parts.spare_bytes, design.size_cause)
    if not penalised and options.bounds is None and options.penalty_factor is None:
        problem = _posed(design, X, None)
        check_hessian(problem.rows, size)
        return problem
    factors = read_penalty_factors(options.penalty_factor, design)
    bounds, columns = read_bounds(options.bounds, design), None
    if penalised and is_sparse(X) and not design.pieces and 4 * X.shape[1] > X.size:
        needed = (bounds[0] > 0) | (bounds[1] < 0)
        needed[: int(intercept) + 1] = True
        needed[int(intercept) :] |= X.used_columns()
        if needed.mean() < 0.75:
            columns = np.flatnonzero(needed)
            X = X.columns(columns[int(intercept) :] - intercept)
            factors, bounds = factors[columns], bounds[:, columns]
    problem = _posed(design, X, columns)
    if penalised:
        check_coefficients(problem.rows)
    else:
        check_hessian(problem.rows, size)
    return _with_penalty(problem, options, factors, bounds, penalised)


def _posed(design: Design, X: Matrix, columns: Array | None) -> Problem:
    response, intercept = design.response, design.encoding.intercept
    n_scores = len(response.class_shares) or 1
    if design.pieces:
        parted = design.pieces.rows(X, intercept, n_scores, design.may_compile)
        return Problem(design, parted, _null_model(design, parted), columns)
    if is_sparse(X) and X.shape[1] <= _NARROW and len(X) * X.shape[1] <= SMALL_CELLS:
        X = X.toarray()  # SciPy's calls would cost more than the zeros
    # BLAS reads only floats, and converting batch by batch would be most of each pass.
    if (
        isinstance(X, np.ndarray)
        and X.dtype.kind != "f"
        and SMALL_CELLS < X.size < _CONVERTED_CELLS
    ):
        X = X.astype(np.float64)
    centre = typical_row(X, response.weights) if intercept else np.zeros(X.shape[1])
    rows = rows_for(X)(
        X, response.y, response.weights, design.offset, centre, intercept,
        n_scores=n_scores, may_compile=design.may_compile, trials=response.trials,
    )  # fmt: skip
    return Problem(design, rows, _null_model(design, rows), columns)


def _with_penalty(
    problem: Problem, options: Options, factors: Array, bounds: Array, penalised: bool
) -> Problem:
    rows, total, skip = problem.rows, problem.design.response.total, int(problem.rows.intercept)
    scale = _standard_deviations(problem) if options.standardize and penalised else 1.0
    found: tuple[Alias, ...] = ()
    has_unpenalised = not (penalised and (factors * scale)[skip:].all())
    if has_unpenalised and (penalised or options.bounds is not None):
        scale = scale * np.ones(rows.n_columns)
        is_free = (factors * scale * penalised == 0) & np.isinf(bounds).all(axis=0)
        loose = np.flatnonzero(is_free[skip:])
        term = np.arange(rows.n_columns) if problem.columns is None else problem.columns
        for alias in _aliases_among(problem, loose) if len(loose) else ():
            # Any penalty takes a column to zero if others can do its work for nothing.
            factors[alias.column] = scale[alias.column] = 1.0
            if not penalised:
                bounds[:, alias.column] = 0.0
            found += (Alias(int(term[alias.column]), tuple(term[list(alias.repeats)].tolist())),)
    lasso = total * options.l1_ratio * _TIES_TO_ZERO * factors * scale
    ridge = total * (1 - options.l1_ratio) * factors * scale**2
    return problem._replace(unit=Penalty(lasso, ridge, bounds[0], bounds[1]), aliases=found)


def _aliases_among(problem: Problem, chosen: Array) -> list[Alias]:
    """Fits some columns of X alone, which also shows whether they separate the data."""
    skip = int(problem.rows.intercept)
    place = np.concatenate([np.arange(skip), chosen + skip]).tolist()
    if not (skip or problem.rows.with_columns(chosen).moments()[1].any()):
        return [Alias(column, ()) for column in place]
    loss, _, rank, _ = problem.unpenalised_fit(chosen)
    found = () if rank is None else aliases(rank, loss)
    return [Alias(place[a.column], tuple(place[j] for j in a.repeats)) for a in found]


def _standard_deviations(problem: Problem) -> Array:
    """A constant column gets 0, and no penalty, unless it adds nothing and must be held at 0."""
    centred = rows = problem.rows
    if not rows.intercept:
        pieces = problem.design.pieces
        centre = pieces.typical_row if pieces else typical_row(rows.X, rows.weights)
        centred = rows.like(centre=centre)
    mean, mean_square = centred.moments()[:2] / problem.design.response.total
    if not np.isfinite(mean_square).all():
        raise NonFiniteError
    variance = mean_square - mean**2
    is_constant = variance <= 1e-13 * mean_square
    is_idle = rows.intercept | (centred.centre + mean[int(rows.intercept) :] == 0)
    scale = np.sqrt(np.where(is_constant, 0.0, variance))
    scale[int(rows.intercept) :][is_constant[int(rows.intercept) :] & is_idle] = 1.0
    return np.asarray(scale)


def _null_model(design: Design, rows: Rows) -> State:
    """The model that has only the intercept and the offset."""
    response, offset, intercept = design.response, design.offset, design.encoding.intercept
    if response.class_shares:
        shares = np.array(response.class_shares)
        fitted = np.log(shares if intercept else np.full(len(shares), 1 / len(shares)))
        by_class = np.zeros((len(shares), rows.n_columns))
        by_class[:, 0] = fitted - fitted[0]
        return State(by_class, -response.total * float(shares.dot(fitted)))
    rate, coef = response.event_rate, np.zeros(rows.n_columns)
    coef[0] = start = math.log(rate) - math.log1p(-rate) if intercept else 0.0
    if offset is None:
        # With one score for all rows, they add up to one row whose outcome is the event rate.
        return State(coef, response.total * float(binomial.row_terms(start, rate)[0]))
    loss = Loss(rows.changed(lambda part: part.intercept_alone()))
    if not intercept:
        return State(coef, loss.evaluate(np.zeros(1)).loss)
    total = rows.over_parts(lambda part: float(cast("Array", part.offset).sum()))
    guess = loss.evaluate(np.array([start - total / rows.n_rows]), hessian=True)
    solution = run(newton(loss, guess, persist=True), 200)
    # Where the offsets leave no curvature at all, the loss is flat and any intercept will do.
    if solution.status not in (Status.CONVERGED, Status.ILL_CONDITIONED):
        raise ConvergenceError("The fit did not converge. Is the offset on the log-odds scale?")
    coef[0] = solution.theta[0]
    return State(coef, solution.loss)
