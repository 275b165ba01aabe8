"""Draws a plot as SVG for the page, whatever the user's Matplotlib settings are."""

import io
import re
import warnings
from collections.abc import Callable

from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.style import context

from logitkit.report.words import text

# In inches. A plot of this width fills a phone's screen with its text at its own size.
NARROW, WIDE, HEIGHT = 3.5, 8.0, 2.6
MOST_CLASSES = 4  # whose curves can be told apart in a narrow plot
_INK = "#39434f"
_COLOURS = "#1f66b3 #d9730d #1d8a63 #b8377a #7856c4 #8a6a2f #1494ad #c43d32 #7c8a1c #5d6773"
_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the reader's fonts and any script
    "svg.hashsalt": "logitkit",  # the same report every time
    "font.size": 10,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],  # to measure the text by
    "axes.prop_cycle": cycler(color=_COLOURS.split()),
    "axes.edgecolor": "#aab2bc",
    "axes.formatter.useoffset": False,
    **dict.fromkeys(["xtick.color", "ytick.color"], "#aab2bc"),
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK
    ),
}


def figure(
    draw: Callable[[Axes], object], description: str, width: float = NARROW, height: float = HEIGHT
) -> Markup:
    """`description` stands in for the picture in a screen reader."""
    with context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        page = Figure(figsize=(width, height), layout="constrained")
        FigureCanvasSVG(page)
        draw(page.add_subplot())
        page.savefig(buffer := io.StringIO(), format="svg", transparent=True)
    svg = buffer.getvalue()
    size = re.search(r'viewBox="[^"]*"', svg)
    assert size is not None
    # Matplotlib has escaped the text. Its groups' ids would repeat from one plot to the next.
    body = re.sub(r'<g id="[^"]*"', "<g", svg.partition("</metadata>")[2])
    return text('<svg role="img" aria-label="{}" {}>{}', description, Markup(size[0]), Markup(body))
