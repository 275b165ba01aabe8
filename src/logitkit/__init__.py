"""Logistic regression that is right at its defaults, fast, and reports what R reports."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from logitkit.errors import (
    ClusterError,
    ConvergenceError,
    ExportError,
    FileError,
    FormulaError,
    InferenceError,
    InputError,
    LogitkitError,
    LogitkitWarning,
    MissingExtraError,
    SeparationError,
)

if TYPE_CHECKING:
    from logitkit import plot
    from logitkit.api import fit
    from logitkit.inference.evaluation import Evaluation
    from logitkit.inference.hypotheses import ChiSquared
    from logitkit.likelihood import Objective, objective
    from logitkit.model import Model, compare, load
    from logitkit.paths import CrossValidation, Path, cv, path
    from logitkit.reading import read
    from logitkit.sklearn import LogisticRegression, LogisticRegressionCV
    from logitkit.solvers.gradient_descent import GradientDescent
    from logitkit.solvers.loop import History

__version__ = "0.3.0"

__all__ = [
    "ChiSquared",
    "ClusterError",
    "ConvergenceError",
    "CrossValidation",
    "Evaluation",
    "ExportError",
    "FileError",
    "FormulaError",
    "GradientDescent",
    "History",
    "InferenceError",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LogitkitError",
    "LogitkitWarning",
    "MissingExtraError",
    "Model",
    "Objective",
    "Path",
    "SeparationError",
    "compare",
    "cv",
    "fit",
    "load",
    "objective",
    "path",
    "plot",
    "read",
]

# Imported on first use: scikit-learn alone takes most of a second.
_HOMES = {
    "fit": "api",
    "objective": "likelihood",
    "Objective": "likelihood",
    "read": "reading",
    "load": "model",
    "Model": "model",
    "compare": "model",
    "Evaluation": "inference.evaluation",
    "ChiSquared": "inference.hypotheses",
    "path": "paths",
    "Path": "paths",
    "cv": "paths",
    "CrossValidation": "paths",
    "LogisticRegression": "sklearn",
    "LogisticRegressionCV": "sklearn",
    "GradientDescent": "solvers.gradient_descent",
    "History": "solvers.loop",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("logitkit.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"logitkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
