"""How well a model predicts some rows."""

from logitkit.inference.evaluation.given import Given
from logitkit.inference.evaluation.measure import evaluate
from logitkit.inference.evaluation.record import Evaluation

__all__ = ["Evaluation", "Given", "evaluate"]
