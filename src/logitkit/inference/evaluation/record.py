"""What an evaluation found, and its summary."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from logitkit.errors import counted, quoted
from logitkit.inference.evaluation.scored import Origin
from logitkit.typedefs import Label

if TYPE_CHECKING:
    import pandas as pd

_ROWS = {
    "training": "the training rows, so the figures are optimistic",
    "given": "the rows given",
    "cross-validated": "held-out rows, by cross-validation",
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `Model.evaluate` found. Printing it gives a summary.

    Attributes
    ----------
    rows : {"training", "given", "cross-validated"}
    auc, average_precision, calibration_slope, calibration_intercept : float
        Past two classes, a mean over `by_class`. NaN if the rows lack a class.
    auc_interval : tuple
        DeLong's, at `level`.
    log_loss, null_log_loss, brier, accuracy : float
        Means per observation. The null loss is that of predicting the rows' own shares.
    n_surprises : int
        Rows whose outcome a separated fit had ruled out.
    roc, calibration, thresholds : DataFrame or None
        For rows that are streamed, `roc` has only a few thousand of the curve's points.
    best_threshold : float
        The cheapest for `costs`, which are those of a false positive and of a false negative.
    by_class : dict
        Past two classes, the evaluation of each against the rest, with its tables.
    """

    rows: Origin
    outcome: str
    positive: Label | None
    n_used: int
    n_missing: int
    weighting: str
    event_rate: float
    level: float
    auc: float
    auc_interval: tuple[float, float]
    average_precision: float
    n_surprises: int
    log_loss: float
    null_log_loss: float
    brier: float
    accuracy: float
    calibration_slope: float
    calibration_intercept: float
    costs: tuple[float, float]
    best_threshold: float = math.nan
    roc: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    thresholds: pd.DataFrame | None = None
    by_class: dict[Label, Evaluation] = field(default_factory=dict)

    def __repr__(self) -> str:
        event = "" if self.positive is None else f" = {quoted(self.positive)}"
        weighted = {"none": "", "frequency": ", counted by weight"}.get(
            self.weighting, ", weighted"
        )
        left_out = f" Left out: {counted(self.n_missing, 'row')}." * bool(self.n_missing)
        low, high = self.auc_interval
        figures = {
            "AUC": f"{self.auc:.4f}  ({100 * self.level:.4g}% interval {low:.4f} to {high:.4f})",
            "average precision": f"{self.average_precision:.4f}",
            "log loss": f"{self.log_loss:.4f}  ({self.null_log_loss:.4f} with no predictors)",
            "Brier score": f"{self.brier:.4f}",
            "accuracy": f"{self.accuracy:.4f}",
            "calibration slope": f"{self.calibration_slope:.4f}  (best at 1)",
            "calibration intercept": f"{round(self.calibration_intercept, 4) + 0:.4f}  (best at 0)",
        }
        lines = [
            f"Evaluation of {quoted(self.outcome)}{event} on {_ROWS[self.rows]}.",
            f"{counted(self.n_used, 'row')}{weighted}.{left_out}",
            "",
            *(f"{name:<23}{value}" for name, value in figures.items()),
            "",
        ]
        if self.n_surprises:
            lines += [
                f"A separated fit had ruled out the outcome of {counted(self.n_surprises, 'row')}. "
                "Each adds 36 to the summed loss,",
                "and is not in the calibration slope. Firth's estimate or a penalty avoids that.",
                "",
            ]
        if self.thresholds is None:
            lines.append("The AUC, precision and calibration are means over the classes.")
            lines += [
                f"AUC of {quoted(k)}: {own.auc:.4f}; cheapest threshold {own.best_threshold:.4f}"
                for k, own in self.by_class.items()
            ]
            return "\n".join(lines)
        table = self.thresholds.drop(columns="negative_predictive_value")
        table["cheapest"] = np.where(table["cheapest"], "<", "")
        lines.append(table.to_string(index=False, na_rep="", float_format="{:.4f}".format))
        lines.append("A false positive costs {:g}, and a false negative {:g}.".format(*self.costs))
        return "\n".join(line.rstrip() for line in "\n".join(lines).splitlines())
