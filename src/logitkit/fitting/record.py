"""What a fit found, as plain data. The model file stores these records as they are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitkit.design.response import Weighting


@dataclass(frozen=True, slots=True)
class Alias:
    """A column left out because it is a combination of the earlier columns `repeats`."""

    column: int
    repeats: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Fit:
    coef: np.ndarray  # NaN where a column is aliased
    aliases: tuple[Alias, ...]
    separating: tuple[int, ...]  # columns whose coefficients would grow without bound
    converged: bool
    solver: Literal["newton", "gradient descent"]
    steps: int
    loglik: float
    deviance: float
    null_deviance: float
    n_used: int
    n_missing: int
    event_rate: float
    weighting: Weighting
    alpha: float
    standardize: bool

    @property
    def rank(self) -> int:
        return len(self.coef) - len(self.aliases)

    @property
    def df_residual(self) -> int:
        return self.n_used - self.rank

    @property
    def aic(self) -> float:
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        return self._criterion(math.log(self.n_used))

    def _criterion(self, cost_per_term: float) -> float:
        # Both count free parameters against a true likelihood, which these fits do not have.
        if self.alpha or self.weighting in ("sampling", "relative"):
            return math.nan
        return cost_per_term * self.rank - 2 * self.loglik
