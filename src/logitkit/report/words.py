"""Numbers and names as the report's sentences show them.

Sentences are `Markup`, whose `format` escapes every argument that is not itself `Markup`.
"""

import math
from collections.abc import Sequence

from markupsafe import Markup

from logitkit.design.response import Outcome
from logitkit.output.text import printable

_MOST_NAMED = 6
_CERTAIN = 1 - 1e-13  # a weighted mean of ones can fall short of 1 by rounding
_ONE_LINE = 16  # characters of a name that fit in a line on any screen


def text(template: str, *arguments: object) -> Markup:
    """`template` is the report's own HTML; users' text goes only in the arguments."""
    return Markup(template).format(*arguments)


def joined(sentences: Sequence[str]) -> Markup:
    return Markup(" ").join(filter(None, sentences))


def name(given: object) -> Markup:
    shown = printable(str(given))
    return text("<code{}>{}</code>", Markup(' class="long"' * (len(shown) > _ONE_LINE)), shown)


def names(given: Sequence[object]) -> Markup:
    shown = [name(own) for own in given[:_MOST_NAMED]]
    if len(given) > _MOST_NAMED:
        shown.append(text("{:,} more", len(given) - _MOST_NAMED))
    return Markup(" and ").join(filter(None, [Markup(", ").join(shown[:-1]), *shown[-1:]]))


def event(outcome: Outcome, label: object = None) -> Markup:
    """What a probability is the probability of: `label`, or else the modelled class."""
    if outcome.counts:
        return text("a success in {}", name(outcome.name))
    return name(f"{outcome.name} = {outcome.positive if label is None else label}")


def percent(share: float) -> str:
    """Two significant digits; and more near 100%, since only certainty may be shown as that."""
    if math.isnan(share):
        return "–"
    if 0 < share < 1e-5 or 0.999 < share < _CERTAIN:
        return "<0.001%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.{2 if share < 0.99 else 3}g}%"


def quantity(value: float) -> str:
    """A variable's value. Years get no comma."""
    return f"{value:{',' * (abs(value) >= 10_000)}.15g}".replace("-", "−")


def units(outcome: Outcome) -> str:
    """What the shares are shares of."""
    return "trials" if outcome.counts else "rows"


def decimal(value: float, digits: int = 2) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    return f"{round(value, digits) + 0.0:,.{digits}f}".replace("-", "−")


def odds_ratio(log_ratio: float) -> str:
    if not math.isfinite(log_ratio):
        return "–" if math.isnan(log_ratio) else "∞" if log_ratio > 0 else "0"
    if abs(log_ratio) > math.log(1e6):
        return "over 1,000,000" if log_ratio > 0 else "under 0.000001"
    ratio = math.exp(log_ratio)
    gap = abs(ratio - 1)
    if 0 < gap < 0.01:  # the digits that tell it from 1
        return decimal(ratio, min(-math.floor(math.log10(gap)), 8))
    magnitude = math.floor(math.log10(ratio))
    return decimal(ratio, max(2 - magnitude, 0) if ratio >= 1 else 1 - magnitude)


def auc(value: float) -> str:
    """Only a perfect one is shown as 1."""
    return decimal(min(value, 0.999), 3) if 0.99 < value < 1 else decimal(value)
