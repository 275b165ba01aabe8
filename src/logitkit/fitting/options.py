"""How to fit, as checked at the door."""

from __future__ import annotations

from dataclasses import dataclass

from logitkit.solvers.gradient_descent import GradientDescent


@dataclass(frozen=True, slots=True)
class Options:
    alpha: float = 0.0
    standardize: bool = True
    descent: GradientDescent | None = None
    # scikit-learn's contract: on separated data, finite coefficients and a warning.
    allow_separation: bool = False
