"""From scores and outcomes to loss, residual and curvature. Never sees X."""

from logitkit.family.binomial import Binomial, log_sigmoid, sigmoid
from logitkit.family.multinomial import Multinomial, log_softmax, softmax
from logitkit.typedefs import Array

__all__ = ["BINOMIAL", "Family", "Multinomial", "log_probabilities", "probabilities"]

type Family = Binomial | Multinomial
BINOMIAL = Binomial()


def probabilities(scores: Array) -> Array:
    """Of the event or, from a row of scores per class, a column for each."""
    return sigmoid(scores) if scores.ndim == 1 else softmax(scores).T


def log_probabilities(scores: Array) -> Array:
    return log_sigmoid(scores) if scores.ndim == 1 else log_softmax(scores).T
