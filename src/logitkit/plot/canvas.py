"""What all plots share: the checks at the door, the axes, and their look."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit import extras
from logitkit.errors import InputTypeError
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "linestyle": "--", "zorder": 1}
MUTED = "0.45"
WIDTH, HEIGHT = 6.4, 4.2  # inches


def check_plot(name: str, given: object, kind: Any, wanted: str, ax: object) -> None:
    """Runs before a figure is made, so that a refusal leaves no empty one behind."""
    extras.require("report", "Plotting", "matplotlib")
    from matplotlib.axes import Axes

    if not isinstance(given, kind):
        raise InputTypeError(f"plot.{name} takes {wanted}, not {type(given).__name__}.")
    if not (ax is None or isinstance(ax, Axes)):
        raise InputTypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")


def prepared(ax: Axes | None, height: float = HEIGHT, grid: Literal["both", "x"] = "both") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(True, axis=grid, alpha=0.3, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def height_for(n_rows: float) -> float:
    """Of a plot with a line of text for each row, in inches."""
    return 0.95 + 0.25 * max(n_rows, 2)


def as_percent(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.10g}%")


def dodged(n_rows: int, own: int, n_sets: int) -> Array:
    """The heights of one of several sets of marks that share their rows."""
    return np.arange(n_rows) + 0.7 * ((own + 0.5) / n_sets - 0.5)
