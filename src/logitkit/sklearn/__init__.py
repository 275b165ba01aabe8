"""The scikit-learn door."""

from logitkit.sklearn.classifier import LogisticRegression
from logitkit.sklearn.classifier_cv import LogisticRegressionCV

__all__ = ["LogisticRegression", "LogisticRegressionCV"]
