"""Tells the classes of an outcome from slips and quantities that only seem to be classes."""

import numpy as np

from logitkit.design.columns import MISSING_WORDS, tidy
from logitkit.design.limits import MAX_CLASSES
from logitkit.design.slips import look_alikes
from logitkit.errors import InputError, listed, quoted
from logitkit.typedefs import Array, Label

_FEW_CLASSES = 20


def check_classes(classes: tuple[Label, ...], counts: Array, name: str, any_classes: bool) -> None:
    """`counts` are the rows in each class."""
    opening = f"The outcome {quoted(name)} has {len(classes):,} classes: {listed(classes)}."
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{opening} It looks continuous, and the limit is {MAX_CLASSES:,}.")
    if not any_classes and (doubt := _doubt(classes, counts)):
        raise InputError(
            f"{opening} {doubt} If they really are classes, write C(y) in a formula, or pass y as "
            "a pandas Categorical."
        )


def _doubt(classes: tuple[Label, ...], counts: Array) -> str | None:
    words = [tidy(label).casefold() for label in classes if isinstance(label, str)]
    if len(classes) == 2 and not look_alikes(classes):
        return None
    if words:
        # "None" is often a real answer, as in none, some and marked.
        if {*words} & ({*MISSING_WORDS, "", "?"} - {"none"}):
            return "If one of them stands for missing, leave those cells empty."
        if pair := look_alikes(classes):
            return f"{listed(pair)} differ only in case, spaces or a full stop: spell them alike."
        is_unique = len(classes) > max(_FEW_CLASSES, counts.sum() / 2)
        return "Most occur once, like an identifier." if is_unique else None
    values = np.array(classes, np.float64)
    is_numbering = values.min() in (0, 1) and np.ptp(values) < len(values)
    is_thin = np.mean(counts < 3) > 0.1
    if np.mean(counts < 2) > 0.5 or (len(classes) > _FEW_CLASSES and (is_thin or not is_numbering)):
        return "It looks continuous. If it counts successes, give trials too."
    return None
