"""How to fit, as checked at the door."""

from typing import Any, NamedTuple

from logitkit.solvers.gradient_descent import GradientDescent


class Options(NamedTuple):
    alpha: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    # These two name terms, so they are read once the design is known.
    penalty_factor: Any = None
    bounds: Any = None
    descent: GradientDescent | None = None
    firth: bool = False
    # scikit-learn's contract: on separated data, finite coefficients and a warning.
    allow_separation: bool = False
