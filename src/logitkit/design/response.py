"""The outcome as 0 and 1, a share of trials or a class number, and the weight of each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.data.rows import Rows
from logitkit.design.classes import check_classes
from logitkit.design.columns import Column, Numbers, positions
from logitkit.devices import NUMPY, namespace, to_host
from logitkit.errors import InputError, listed, quoted
from logitkit.typedefs import Array, Label

# "relative" weights are scikit-learn's, which do not say what they stand for.
type Weighting = Literal["none", "frequency", "sampling", "relative"]


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    classes: tuple[Label, ...]  # in the order of their levels
    event: Literal[0, 1] | None  # which of two is modelled
    counts: bool = False  # successes out of trials

    @property
    def positive(self) -> Label | None:
        """The class that is modelled, if there are two."""
        return None if self.event is None else self.classes[self.event]


class Response(NamedTuple):
    y: Array
    weights: Array | None  # of each row in the loss: its weight times its trials
    trials: Array | None
    total: float  # the sum of those weights
    event_rate: float
    n_used: int
    weighting: Weighting
    class_shares: tuple[float, ...] = ()  # if there are more than two classes


def observations(rows: Response | Rows, weighting: Weighting) -> tuple[Array, Array]:
    """How often each row occurred, and the weight of one such observation in the loss."""
    ones = np.ones(len(rows.y))
    weights = ones if rows.weights is None else rows.weights
    if weighting != "frequency":
        return ones * (weights > 0), weights
    sizes = ones if rows.trials is None else rows.trials
    return weights / np.maximum(sizes, 1.0), sizes


def chosen_weights(weights: Any, sampling_weights: Any) -> tuple[Any, Weighting]:
    """Whichever of the two the user gave."""
    if sampling_weights is None:
        return weights, "none" if weights is None else "frequency"
    if weights is not None:
        raise InputError("Give weights or sampling_weights, not both.")
    return sampling_weights, "sampling"


def check_weights(weights: Array | None, trials: Array | None, weighting: Weighting) -> None:
    for role, values in (("weights", weights), ("trials", trials)):
        if values is not None:
            check_counts(role, values, weighting)
            if not values.any():
                raise all_zero(role)


def check_counts(role: str, values: Array, weighting: Weighting) -> None:
    """Of weights or trials."""
    _refuse_rows(values < 0, values, f"{role} cannot be negative")
    if role == "trials" or weighting == "frequency":
        advice = " For survey or inverse-probability weights, use sampling_weights."
        rule = f"{role} are counts and must be whole numbers"
        _refuse_rows(values != np.rint(values), values, rule, advice * (role == "weights"))


def all_zero(role: str) -> InputError:
    return InputError(f"There are no rows to use: all {role} are zero.")


def encode_response(
    column: Column,
    name: str,
    positive: Any,
    weights: Array | None,
    trials: Array | None,
    weighting: Weighting,
    any_classes: bool,
    has_offset: bool,
) -> tuple[Response, Outcome]:
    """Rows of weight zero stay in place, but have no say in the classes.

    Unless `any_classes`, labels that look like a quantity or a slip are refused.
    """
    if trials is not None:
        y, outcome = trial_shares(column, name, positive, trials), Outcome(name, (0, 1), 1, True)
    elif weights is None or weights.all():
        y, outcome = _events(column, name, positive)
    else:
        y = np.zeros(len(column))
        y[weights > 0], outcome = _events(column.take(weights > 0), name, positive)
    if outcome.event is None:
        if has_offset:
            raise InputError(
                f"An offset needs two classes, but {quoted(name)} has {len(outcome.classes):,}: "
                "added to the score of every class, it would change nothing."
            )
        counts = np.bincount(y.astype(np.intp), weights if weighting == "frequency" else None)
        check_classes(outcome.classes, counts, name, any_classes)
    elif isinstance(outcome.classes[0], str):
        check_classes(outcome.classes, np.bincount(y.astype(np.intp)), name, any_classes)

    n_used = len(y)
    if weights is not None or trials is not None:
        weights = observation_weights(weights, trials)
        if weighting in ("sampling", "relative") and weights.any():
            weights /= weights.max()
            weights *= np.count_nonzero(weights) / weights.sum()
        n_used = round(float(weights.sum()))
        if trials is not None:
            weights *= trials
    response = Response(y, weights, trials, 0.0, 0.0, n_used, weighting)
    return with_totals(response, outcome, *outcome_totals(y, weights, outcome)), outcome


def observation_weights(weights: Array | None, trials: Array | None) -> Array:
    """A new array, from at least one of the two. A row without trials is no observation."""
    return np.multiply(1.0 if weights is None else weights, 1.0 if trials is None else trials > 0)


def outcome_totals(y: Array, weights: Array | None, outcome: Outcome) -> tuple[float, Any]:
    """The weight of all rows, and that of the events or of each class."""
    total = float(len(y) if weights is None else weights.sum())
    if outcome.event is None:
        return total, np.bincount(y.astype(np.intp), weights, len(outcome.classes))
    return total, float(np.add.reduce(y if weights is None else weights * y))


def with_totals(response: Response, outcome: Outcome, total: float, events: Any) -> Response:
    y, weights, trials, _, _, n_used, weighting, _ = response
    if outcome.event is None:
        shares = tuple((events / events.sum()).tolist())
        return Response(y, weights, None, total, shares[0], n_used, weighting, shares)
    if not 0 < events < total:
        every = "success" if events else "failure"
        raise InputError(
            f"The outcome {quoted(outcome.name)} has one class: every trial is a {every}."
        )
    return Response(y, weights, trials, total, events / total, n_used, weighting)


def reweighted(response: Response, y: Array, weights: Array) -> Response:
    """The response of a part of the data, outside which the weights are zero."""
    total = float(weights.sum())
    shares = _class_shares(y, weights, len(response.class_shares)) if response.class_shares else ()
    rate = shares[0] if shares else float(weights.dot(y)) / (total or 1.0)
    return response._replace(
        y=y, weights=weights, total=total, event_rate=rate, class_shares=shares
    )


def _class_shares(y: Array, weights: Array | None, n_classes: int) -> tuple[float, ...]:
    totals = np.bincount(y.astype(np.intp), weights, n_classes)
    return tuple((totals / (totals.sum() or 1.0)).tolist())


def response_as_given(
    column: Numbers, name: str, weights: Array | None, weighting: Weighting
) -> tuple[Response, Outcome]:
    """For an outcome that already lies from 0 to 1, whatever classes it has."""
    y = column.values.astype(np.float64)
    rate, total = np.average(y, weights=weights, returned=True)
    response = Response(y, weights, None, float(total), float(rate), round(total), weighting)
    return response, Outcome(name, (0, 1), 1)


def predicted_classes(
    probability: Array, threshold: float, classes: Sequence[Label], positive: Label | None
) -> Array:
    """`positive` where the probability reaches the threshold, else the other class.

    Without an event, `probability` has a column per class, and the largest wins.
    """
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(f"threshold must lie between 0 and 1, not {quoted(threshold)}.")
    if positive is None:
        if threshold != 0.5:
            raise InputError(f"threshold needs two classes, but this model has {len(classes):,}.")
        return labels_at(np.array(classes), namespace(probability).argmax(probability, axis=1))
    other = classes[1 - classes.index(positive)]
    return labels_at(np.array([other, positive]), probability >= float(threshold))


def labels_at(labels: Array, places: Array) -> Array:
    """They lie where the places do, unless they are words, which no device holds."""
    xp = namespace(places)
    if xp is NUMPY or labels.dtype.kind not in "biuf":
        return np.asarray(labels.take(to_host(places)))
    chosen: Array = xp.asarray(labels)[xp.astype(places, xp.int64)]
    return chosen


def _events(column: Column, name: str, positive: Any) -> tuple[Array, Outcome]:
    pair = _numeric_pair(column, name) if isinstance(column, Numbers) else None
    if pair is not None:
        classes, is_later = pair
    else:
        levels = column.as_levels()
        classes = levels.used_labels()
        if len(classes) == 1:
            raise InputError(
                f"The outcome {quoted(name)} has only one class, {quoted(classes[0])}; two are "
                "needed."
            )
        if len(classes) > 2:
            if positive is not None:
                raise InputError(
                    f"positive needs two classes, but {quoted(name)} has {len(classes):,}: "
                    f"{listed(classes)}. For one against the rest, write I(y == 'value')."
                )
            return levels.coded_as(classes).codes.astype(np.float64), Outcome(name, classes, None)
        is_later = levels.codes == levels.labels.index(classes[1])
    if positive is not None:
        positive = positive.item() if isinstance(positive, np.generic) else positive
        found = positions([positive], classes)[0] if isinstance(positive, Label) else -1
        if found < 0:
            raise InputError(
                f"positive is {quoted(positive)}, but the outcome {quoted(name)} holds "
                f"{quoted(classes[0])} and {quoted(classes[1])}."
            )
        if found == 0:
            return (~is_later).astype(np.float64), Outcome(name, classes, 0)
    return is_later.astype(np.float64), Outcome(name, classes, 1)


def _numeric_pair(column: Numbers, name: str) -> tuple[tuple[Label, ...], Array] | None:
    """The two classes, and the rows of the later one; None if there are not two."""
    values = column.values
    low, high, is_high = 0, 1, values == 1
    two = 0 < np.count_nonzero(is_high) == np.count_nonzero(values) < len(values)
    if not two:  # coded some other way than 0 and 1
        low, high = values.min().item(), values.max().item()
        is_high = values == high
        two = np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values)
    if not (two and low % 1 == 0 and high % 1 == 0):
        advice = " If it counts successes, give trials too; a condition is written I(y > 0.5)."
        rule = f"The outcome {quoted(name)} looks continuous"
        if values.dtype.kind == "f":
            _refuse_rows(values != np.rint(values), values, rule, advice)
        return None
    label = bool if column.boolean else int
    return (label(low), label(high)), is_high


def trial_shares(column: Column, name: str, positive: Any, trials: Array) -> Array:
    if positive is not None:
        raise InputError("positive does not apply with trials: the outcome counts the events.")
    rule = f"With trials, the outcome {quoted(name)} must be a whole count from 0 to the trials"
    if not isinstance(column, Numbers):
        raise InputError(f"{rule}, but it is categorical.")
    counts = column.values
    _refuse_rows((counts < 0) | (counts > trials) | (counts % 1 != 0), counts, rule)
    shares: Array = counts / np.maximum(trials, 1.0)
    return shares


def _refuse_rows(bad: Array, values: Array, rule: str, advice: str = "") -> None:
    if bad.any():
        raise InputError(f"{rule}: found {values[np.argmax(bad)]:.10g}.{advice}")
