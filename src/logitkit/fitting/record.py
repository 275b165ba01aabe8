"""What a fit found, as plain data. The model file stores these records as they are."""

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
    multiples: tuple[float, ...] = ()  # of those; not known under a penalty, or before version 3


@dataclass(frozen=True, slots=True)
class Limit:
    """A quasi-separated model is `finite` + t · `direction`, as t grows without bound."""

    finite: np.ndarray
    direction: np.ndarray  # only what no separating direction moves is left as it is by this one
    tolerance: float  # a row's pull is rounding if it is under this share of its terms' size
    n_rows: int
    classes_apart: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Fit:
    coef: np.ndarray  # NaN where a column is aliased; a row per class if there are more than two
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
    # Version 1 of the model file had none of these.
    l1_ratio: float = 0.0
    has_penalty_factors: bool = False
    at_bounds: tuple[int, ...] = ()
    class_shares: tuple[float, ...] = ()  # if there are more than two classes
    # Nor had version 2 these.
    limit: Limit | None = None
    firth: bool = False
    n_trials: float = 0.0  # if the outcome counts successes
    saturated_loss: float = 0.0
    prevalence: tuple[float, ...] = ()  # the `shares` that the intercept has been moved to

    @property
    def dropped(self) -> list[int]:
        """The aliased columns."""
        return [alias.column for alias in self.aliases]

    @property
    def rank(self) -> int:
        return int(self.coef.size - len(self.aliases) * (self.coef.size // self.coef.shape[-1]))

    @property
    def df_residual(self) -> int:
        return self.n_used - self.rank

    @property
    def aic(self) -> float:
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        return self._criterion(math.log(self.n_used))

    def shares(self) -> np.ndarray:
        """Of each class in the training rows; of two, the event's is the second."""
        return np.array(self.class_shares or (1 - self.event_rate, self.event_rate))

    def intercept_shift(self) -> np.ndarray:
        """What `prevalence` has added to the intercept in each row of `coef`."""
        logs = np.log(np.array(self.prevalence or self.shares()) / self.shares())
        if len(logs) == len(self.coef) > 2 and self.coef.ndim == 2:
            return np.asarray(logs - logs.mean())
        return np.asarray(logs[1:] - logs[0]).reshape(self.coef.shape[:-1])

    def prevalence_shift(self) -> np.ndarray:
        """The same, as an addition to scores."""
        shift = self.intercept_shift()[..., None]
        return shift if self.alpha else with_reference(shift)

    def finite_coef(self) -> np.ndarray:
        """With 0 for a dropped term, and the finite part of an infinite one."""
        if self.limit is not None:
            return self.limit.finite.copy()
        return np.where(np.isnan(self.coef), 0.0, self.coef) if self.aliases else self.coef.copy()

    def scoring_coef(self) -> np.ndarray:
        """`finite_coef`, with a row of zeros for a reference class."""
        return self.finite_coef() if self.alpha else with_reference(self.finite_coef())

    def symmetric_coef(self) -> np.ndarray:
        """Finite, far along any direction of separation, and summing to zero over the classes."""
        coef = self.scoring_coef()
        if self.limit is not None:
            coef += with_reference(self.limit.direction)
        return coef if len(coef) == len(self.coef) else coef - coef.mean(axis=0)

    def _criterion(self, cost_per_term: float) -> float:
        # Both count free parameters against a true likelihood, which these fits do not have.
        if self.alpha or self.at_bounds or self.weighting in ("sampling", "relative"):
            return math.nan
        return cost_per_term * self.rank - 2 * self.loglik


def less_reference(coef: np.ndarray) -> np.ndarray:
    return coef if coef.ndim == 1 else coef[1:]


def with_reference(coef: np.ndarray) -> np.ndarray:
    return coef if coef.ndim == 1 else np.vstack([np.zeros_like(coef[0]), coef])
