"""How one variable's association differs with another, since an average can hide a reversal."""

from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from logitkit.errors import InputError
from logitkit.model import Model
from logitkit.plot.effects import is_categorical, split_curve
from logitkit.report.sample import Sample
from logitkit.report.values import grids
from logitkit.report.words import name, percent, quantity, text
from logitkit.typedefs import Array


class Change(NamedTuple):
    """What a variable's own sentence spoke of."""

    variable: str
    values: list[Any]  # its levels, or the two ends of its range
    of_class: int


def extremes(model: Model, change: Change, other: str, sample: Sample) -> list[Markup]:
    """The change that depends most on `other`, where it is greatest and least."""
    assert sample.columns is not None
    grid = next(grids(model, other, sample.columns[other], sample))
    is_number = not is_categorical(model, other)
    held = [grid.values[i] for i in (grid.quoted[[0, -1]] if is_number else grid.quoted)]
    try:
        chances = np.array([_chances(model, change, other, value, sample) for value in held])
    except InputError:  # the formula refuses some pair of values
        return []
    starts, ends = np.triu_indices(len(change.values), 1)
    rises = chances[:, ends] - chances[:, starts]
    spreads = np.nan_to_num(np.fmax.reduce(rises) - np.fmin.reduce(rises))
    if not spreads[pair := int(spreads.argmax())]:
        return []
    rows, columns = [np.nanargmax(rises[:, pair]), np.nanargmin(rises[:, pair])], (starts, ends)
    shown = [[percent(chances[row, own[pair]]) for own in columns] for row in rows]
    if shown[0] == shown[1] or all(start == end for start, end in shown):
        return []
    places = [name(f"{other} = {quantity(held[row]) if is_number else held[row]}") for row in rows]
    subject = text("The same change")
    if is_categorical(model, change.variable):
        subject = text("Going from {} to {}", *(name(change.values[own[pair]]) for own in columns))
    template = "{} takes the chance from {} to {} at {}, and from {} to {} at {}."
    return [text(template, subject, *shown[0], places[0], *shown[1], places[1])]


def _chances(model: Model, change: Change, other: str, value: Any, sample: Sample) -> Array:
    """At each of the change's values, if every row had that `value` of `other`."""
    data, offset, weights = sample.population
    data = {**data, other: np.full(len(weights), value, data[other].dtype)}
    curve = model.effect_curve(
        change.variable, change.values, data=data, offset=offset, weights=weights
    )
    return np.asarray(split_curve(model, curve)[1][0, change.of_class])
