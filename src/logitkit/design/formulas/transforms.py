"""The formula functions that learn from the training rows, with those rows' weights.

A transform's options come from the formula. `learn` gives its state, which is plain
numbers, and `apply` gives named columns from a column and that state. `slope` gives their
derivatives, or None if they move only in steps.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from logitkit.design.formulas.sample import Sample
from logitkit.design.limits import MAX_BASIS_COLUMNS
from logitkit.typedefs import Array

type State = dict[str, list[float]]


class Transform(Protocol):
    def learn(self, sample: Sample) -> State: ...

    def apply(self, x: Array, state: State) -> Array | dict[str, Array]: ...

    def slope(self, x: Array, state: State) -> Array | dict[str, Array] | None: ...


@dataclass(frozen=True)
class Scale:
    """`center` and `scale` are True (learn it), False (skip it) or the number to use."""

    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    def learn(self, sample: Sample) -> State:
        total, moment = sample.sums(lambda x: [1.0, x])
        center = moment / total if self.center is True else float(self.center)
        scale = 1.0 if self.scale is False else float(self.scale)
        if self.scale is True and len(set(sample.bounds())) > 1:
            (squares,) = sample.sums(lambda x: [(x - center) ** 2])
            scale = math.sqrt(squares / (total - self.ddof))
        return {"center": [float(center)], "scale": [scale]}

    def apply(self, x: Array, state: State) -> Array:
        return (x - state["center"][0]) / state["scale"][0]

    def slope(self, x: Array, state: State) -> Array:
        return np.full(len(x), 1 / state["scale"][0])


def _center() -> Scale:
    return Scale(scale=False)


def _standardize(center: bool = True, rescale: bool = True, ddof: float = 0) -> Scale:
    return Scale(center, rescale, ddof)


@dataclass(frozen=True)
class Polynomial:
    """Orthonormal polynomials, as in R, by their three-term recurrence."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _check_count("degree", self.degree, 1)

    def learn(self, sample: Sample) -> State:
        if self.raw:
            return {}
        if len(sample.least_distinct(self.degree + 1)) <= self.degree:
            raise ValueError("the degree must be less than the number of distinct values")
        state: State = {"alpha": [], "norms": []}

        def moments(x: Array) -> list[Array | float]:
            squares = _monic_polynomials(x, state)[-1] ** 2
            return [squares, x * squares]

        for k in range(self.degree + 1):
            norm, moment = sample.sums(moments)
            state["norms"].append(norm)
            if k < self.degree:
                state["alpha"].append(moment / norm)
        return state

    def apply(self, x: Array, state: State) -> dict[str, Array]:
        if self.raw:
            return {str(k): x ** (k + 1) for k in range(self.degree)}
        monic = _monic_polynomials(x, state)
        return {str(k): monic[k] / math.sqrt(state["norms"][k]) for k in range(1, self.degree + 1)}

    def slope(self, x: Array, state: State) -> dict[str, Array]:
        if self.raw:
            return {str(k): (k + 1) * x**k for k in range(self.degree)}
        return _central_difference(self, x, state, math.sqrt(state["norms"][1] / state["norms"][0]))


def _monic_polynomials(x: Array, state: State) -> list[Array]:
    """From degree 0 up to the highest that the state defines."""
    found, norms = [np.zeros_like(x), np.ones_like(x)], state["norms"]
    for k, alpha in enumerate(state["alpha"]):
        beta = norms[k] / norms[k - 1] if k else 0.0
        found.append((x - alpha) * found[-1] - beta * found[-2])
    return found[1:]


@dataclass(frozen=True)
class _Spline:
    df: int | None = None
    knots: list[float] | None = None

    def __post_init__(self) -> None:
        if self.df is not None and self.knots is not None:
            raise ValueError("give df or knots, not both")
        _check_count("df", 1 if self.df is None else self.df, 1)
        _check_count("the number of knots", len(self.knots or ()), 0)

    def slope(self, x: Array, state: State) -> dict[str, Array] | None:
        if not getattr(self, "degree", 3):
            return None
        return _central_difference(self, x, state, np.diff(np.unique(state["knots"])).min())


@dataclass(frozen=True)
class BSpline(_Spline):
    """B-splines, whose end pieces continue past the training range."""

    degree: int = 3
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("degree", self.degree, 0)
        _check_count("df", self.degree if self.df is None else self.df, self.degree)

    def learn(self, sample: Sample) -> State:
        low, high = sample.bounds()
        low = low if self.lower_bound is None else float(self.lower_bound)
        high = high if self.upper_bound is None else float(self.upper_bound)
        inner = sorted(float(knot) for knot in self.knots or ())
        if self.df is not None:
            shares = np.linspace(0, 1, self.df - self.degree + 2)[1:-1]
            inner = _quantiles(sample, shares, low, high).tolist()
        if not (low < high and all(low <= knot <= high for knot in inner)):
            raise ValueError(f"the column must vary, and knots must lie from {low:g} to {high:g}")
        # Ties can put a knot on a bound, where it adds nothing but a jump.
        inner = [knot for knot in inner if low < knot < high]
        return {"knots": [low] * (self.degree + 1) + inner + [high] * (self.degree + 1)}

    def apply(self, x: Array, state: State) -> dict[str, Array]:
        from formulaic.transforms import basis_spline

        knots = state["knots"]
        known = {"knots": knots, "lower_bound": knots[0], "upper_bound": knots[-1]}
        return _named(basis_spline(x, degree=self.degree, extrapolation="extend", _state=known))


@dataclass(frozen=True)
class NaturalSpline(_Spline):
    """Cubic regression splines, which are straight lines past the training range."""

    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None
    cyclic: ClassVar[bool] = False

    def learn(self, sample: Sample) -> State:
        from formulaic.transforms.cubic_spline import cubic_spline

        if self.constraints not in (None, "center"):
            raise ValueError("constraints can only be 'center'")
        centred = self.constraints == "center"
        # Knots go by the distinct values, so only the centring depends on the weights.
        found: dict[str, Any] = {}
        df = None if self.df is None else self.df + centred
        x = sample.distinct() if self.knots is None else np.array(sample.bounds())
        cubic_spline(
            x, df, self.knots, self.lower_bound, self.upper_bound, cyclic=self.cyclic, _state=found
        )
        free: State = {"knots": found["knots"], "means": []}
        if not centred:
            return free
        total, *sums = sample.sums(lambda x: [1.0, *self.apply(x, free).values()])
        return free | {"means": [own / total for own in sums]}

    def apply(self, x: Array, state: State) -> dict[str, Array]:
        from formulaic.transforms.cubic_spline import cubic_spline

        knots, means = state["knots"], state["means"]
        known = {"knots": knots, "lower_bound": knots[0], "upper_bound": knots[-1]}
        constraints = np.array([means]) if means else None
        return _named(
            cubic_spline(x, cyclic=self.cyclic, _state={**known, "constraints": constraints})
        )


class CyclicSpline(NaturalSpline):
    cyclic = True


TRANSFORMS: dict[str, Any] = {
    "scale": Scale,
    "center": _center,
    "standardize": _standardize,
    "poly": Polynomial,
    "bs": BSpline,
    "cr": NaturalSpline,
    "cs": NaturalSpline,
    "cc": CyclicSpline,
}


def _central_difference(basis: Any, x: Array, state: State, scale: float) -> dict[str, Array]:
    """Of polynomial pieces that bend over a distance of `scale`; good to about ten digits."""
    step = np.maximum(1e-6 * scale, 4 * np.spacing(np.abs(x)))
    above, below = basis.apply(x + step, state), basis.apply(x - step, state)
    return {field: (above[field] - below[field]) / ((x + step) - (x - step)) for field in above}


def _quantiles(sample: Sample, shares: Array, low: float, high: float) -> Array:
    """NumPy's default quantiles, of the rows from `low` to `high` repeated by their weights."""
    (total,) = sample.sums(lambda x: [(x >= low) & (x <= high)])
    if not total:
        raise ValueError(f"no value lies from {low:g} to {high:g}")
    position = shares * (total - 1)
    # The margin keeps the order in which fractional weights are added from choosing the row.
    ranks = np.floor(position) + np.array([[0], [1]]) + 1e-12 * total
    below, above = sample.at_ranks(ranks.ravel(), low, high).reshape(2, -1)
    quantiles: Array = below + (position % 1) * (above - below)
    return quantiles


def _named(basis: Any) -> dict[str, Array]:
    return {str(field): np.asarray(column, np.float64) for field, column in basis.items()}


def _check_count(what: str, value: object, least: int) -> None:
    if not (isinstance(value, int) and least <= value <= MAX_BASIS_COLUMNS):
        raise ValueError(f"{what} must be a whole number from {least} to {MAX_BASIS_COLUMNS}")
