"""The loop that drives every solver. A solver is a generator of states, the first its start."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np

from logitkit import progress
from logitkit.loss import Point
from logitkit.typedefs import Array

# Coefficients are promised to lie within this many standard errors of the optimum. The
# Newton decrement gᵀH⁻¹g is the square of the largest such distance.
PROMISED_ERROR = 1e-4
# Where there are no standard errors to measure by, the objective is this near its minimum.
PROMISED_GAP = 1e-7

# The decrement is believed only if its step moves no score further than this. That also
# proves that the optimum is finite: under separation some score always moves by about 1.
TRUSTED_SHIFT = 0.05

# A row on the wrong side has a loss of ln 2 or more, so a total this low suggests separation.
NO_ROW_WRONG = 0.1


class Differentiable(Protocol):
    """What a solver may ask of the function that it minimises."""

    @property
    def is_convex(self) -> bool:
        """If not, its points hold a positive stand-in for the Hessian."""

    def evaluate(self, theta: Array, hessian: bool = False) -> Point: ...


class Smooth(Differentiable, Protocol):
    """A convex one, whose steps can be measured in the rows' scores."""

    def largest_shift(self, theta: Array, step: Array, enough: float) -> float: ...


class Status(Enum):
    RUNNING = auto()  # as a final status: the steps ran out
    CONVERGED = auto()
    STALLED = auto()
    ILL_CONDITIONED = auto()
    DRIFTING = auto()  # the loss has settled, but some scores keep moving
    NOT_FINITE = auto()


class State(NamedTuple):
    theta: Array
    loss: float
    status: Status = Status.RUNNING


class Proposal(NamedTuple):
    """Where a quadratic model would go, what it expects to gain, and whether that is its best."""

    target: Array
    gain: float
    exact: bool


@dataclass(frozen=True)
class History:
    """The course of gradient descent.

    Attributes
    ----------
    loss : ndarray of shape (steps + 1,)
        J after t steps, from t = 0.
    coef : ndarray of shape (steps + 1, n_terms)
        θ after t steps, in the data's own units.
    """

    loss: Array
    coef: Array


class Solution(NamedTuple):
    theta: Array
    loss: float
    status: Status
    steps: int
    history: History | None = None
    root: Array | None = None  # of the inverse Hessian, if factoring the Hessian would lose it


def run(
    states: Iterator[State], max_steps: int, record: bool = False, quiet: bool = False
) -> Solution:
    """Take states until one is final or `max_steps` steps have been taken."""
    seen = []
    for steps, state in enumerate(states):
        if record:
            seen.append(state)
        if state.status is not Status.RUNNING or steps == max_steps:
            break
        if not quiet:
            progress.report("Fitting", steps, max_steps if record else None)
    history = None
    if record:
        history = History(np.array([s.loss for s in seen]), np.array([s.theta for s in seen]))
    return Solution(*state, steps, history)
