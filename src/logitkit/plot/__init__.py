"""Plots of models, evaluations and paths. Each takes `ax=` and returns the Matplotlib axes."""

from logitkit.plot.effects import effect_curve
from logitkit.plot.fitting import cross_validation, descent, path
from logitkit.plot.odds import odds_ratios
from logitkit.plot.performance import calibration, roc

__all__ = [
    "calibration",
    "cross_validation",
    "descent",
    "effect_curve",
    "odds_ratios",
    "path",
    "roc",
]
