"""How well the model does, in words, figures and two plots."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from logitkit import plot
from logitkit.design.response import Outcome
from logitkit.inference.evaluation.record import Evaluation
from logitkit.report import words
from logitkit.report.figures import MOST_CLASSES, figure
from logitkit.report.words import decimal, percent, text

_GRADES = {0.9: "very well", 0.8: "well", 0.7: "fairly well", 0.6: "weakly", 0.0: "poorly"}
# A group's gap counts once it is this many times the reach of its 95% interval, which allows
# for there being ten groups; and this share of the predicted chance, so that it matters.
_BEYOND_CHANCE, _MATTERS = 1.5, 0.15
_GOOD_SLOPES, _ERRORS_FROM_1 = (0.8, 1.25), 3
_SQUARE = 3.3  # inches


@dataclass(frozen=True)
class Gap:
    """A group of rows whose outcomes are at odds with their predicted chance."""

    label: object
    predicted: float
    observed: float

    def sentence(self, outcome: Outcome) -> Markup:
        return text(
            "Among {} given a chance of about {} for {}, it happened in {}.",
            words.units(outcome), percent(self.predicted), words.event(outcome, self.label),
            percent(self.observed),
        )  # fmt: skip


@dataclass(frozen=True)
class Performance:
    verdict: Markup
    ranking: Markup
    roc: Markup | None
    agreement: Markup
    calibration: Markup
    decision: Markup
    table: list[list[str]]  # the first row is its header
    marked: int | None  # the row of the cheapest threshold
    measures: list[tuple[str, str, str]]


def performance(evaluation: Evaluation, outcome: Outcome) -> Performance:
    parts = evaluation.by_class
    commonest = sorted(parts, key=lambda label: -parts[label].event_rate)[:MOST_CLASSES]
    drawn = replace(evaluation, by_class={k: own for k, own in parts.items() if k in commonest})

    def draw_roc(ax: Axes) -> None:
        plot.roc(drawn, ax).set(xlabel="False alarms", ylabel="Cases caught")

    def draw_calibration(ax: Axes) -> None:
        plot.calibration(drawn, ax).set(xlabel="Predicted chance", ylabel="What happened")

    has_roc = any(not math.isnan(own.auc) for own in _parts(drawn))
    agreement = text(
        "Nothing here speaks against it: no group of rows is clearly far from the chance that the "
        "model gave it.{}",
        " Training rows are an easy test of that." * (evaluation.rows == "training"),
    )
    if gap := worst_gap(evaluation):
        agreement = words.joined([text("Not everywhere."), gap.sentence(outcome)])
    elif (slope := faulty_slope(evaluation)) is not None:
        agreement = text("Not quite: on the whole they are too {}.", slope_fault(slope))
    decision, table, marked = (_by_class if evaluation.by_class else _thresholds)(
        evaluation, outcome
    )
    return Performance(
        _verdict(evaluation),
        _ranking(evaluation, outcome),
        figure(draw_roc, "The ROC curve", height=_SQUARE) if has_roc else None,
        agreement,
        figure(draw_calibration, "Observed shares against predicted chances", height=_SQUARE),
        decision,
        table,
        marked,
        _measures(evaluation),
    )


def worst_gap(evaluation: Evaluation) -> Gap | None:
    gaps = []
    for own in _parts(evaluation):
        table: Any = own.calibration
        predicted, observed = table["predicted"].to_numpy(), table["observed"].to_numpy()
        reach = np.abs(np.where(predicted > observed, table["upper"], table["lower"]) - observed)
        least = np.maximum(_BEYOND_CHANCE * reach, _MATTERS * np.minimum(predicted, 1 - predicted))
        is_off = np.abs(predicted - observed) > least + 1e-9
        label = own.positive if evaluation.by_class else None
        gaps += [Gap(label, predicted[i], observed[i]) for i in np.flatnonzero(is_off)]
    return max(gaps, key=lambda gap: abs(gap.predicted - gap.observed), default=None)


def faulty_slope(evaluation: Evaluation) -> float | None:
    """A calibration slope that is far from 1, and further than luck would put it."""
    for own in _parts(evaluation):
        table: Any = own.calibration
        table = table[(table["predicted"] > 0) & (table["predicted"] < 1)]
        h, slope = table["predicted"].to_numpy(), own.calibration_slope
        if len(h) < 2 or not math.isfinite(slope) or _GOOD_SLOPES[0] <= slope <= _GOOD_SLOPES[1]:
            continue
        # The information on a slope of 1, as far as the groups hold it.
        scores, weights = np.log(h / (1 - h)), table["n"].to_numpy() * h * (1 - h)
        information = weights @ (scores - np.average(scores, weights=weights)) ** 2
        if abs(slope - 1) * math.sqrt(information) > _ERRORS_FROM_1:
            return slope
    return None


def slope_fault(slope: float) -> str:
    return "extreme" if slope < 1 else "timid"


def _parts(evaluation: Evaluation) -> list[Evaluation]:
    return [*evaluation.by_class.values()] or [evaluation]


def _verdict(evaluation: Evaluation) -> Markup:
    if math.isnan(evaluation.auc):
        return text("Not every outcome occurs in these rows, so the model gets no overall score.")
    grade = next(word for least, word in _GRADES.items() if round(evaluation.auc, 2) >= least)
    if evaluation.auc_interval[1] < 0.5:
        grade = "worse than chance"
    elif not evaluation.auc_interval[0] > 0.5:  # there is no interval with a single case
        grade = "no better than luck might"
    return text(
        "The model tells the outcomes apart <strong>{}</strong>: its AUC is {}, where 0.5 is a "
        "coin toss and 1 is perfect.{}",
        grade, words.auc(evaluation.auc),
        " Expect less on new rows." * (evaluation.rows == "training"),
    )  # fmt: skip


def _ranking(evaluation: Evaluation, outcome: Outcome) -> Markup:
    if math.isnan(evaluation.auc):
        return text("That takes rows of every outcome, and these rows lack one.")
    pair = text("one case of {} and one other", words.event(outcome))
    if evaluation.by_class:
        pair = text("a row of some class and a row of any other")
    low, high = evaluation.auc_interval
    return text(
        "Pick {} at random. The model ranks the pair correctly <strong>{}</strong> of the time{}. "
        "That share{} is the AUC.",
        pair, percent(evaluation.auc),
        "" if math.isnan(low) else f" (plausibly {percent(low)} to {percent(high)})",
        ", with every class picked equally often," * bool(evaluation.by_class),
    )  # fmt: skip


def _thresholds(
    evaluation: Evaluation, outcome: Outcome
) -> tuple[Markup, list[list[str]], int | None]:
    table: Any = evaluation.thresholds
    # Of thresholds that flag the same rows, one says it all.
    table = table.sort_values("cheapest", kind="stable").drop_duplicates("flagged", keep="last")
    table = table.sort_index()
    columns = ["threshold", "flagged", "sensitivity", "precision", "accuracy"]
    units, marked = words.units(outcome), int(np.argmax(table["cheapest"]))
    header = [
        "Flag from",
        f"{units.title()} flagged",
        "Cases caught",
        "Flags right",
        "Right overall",
    ]
    rows = [[percent(value) for value in row] for row in table[columns].to_numpy()]
    others = [row[0] for i, row in enumerate(rows) if i != marked]
    rows[marked][0] = _best_threshold(evaluation, others)
    best, flagged = f"a threshold of {rows[marked][0]}", table["flagged"].iloc[marked]
    if flagged == 0 or flagged > 1 - 1e-12:
        best = f"flagging {'every' if flagged else 'no'} row"
    false_alarm, miss = evaluation.costs
    aim = "makes the fewest mistakes"
    if false_alarm != miss:
        aim = f"costs least, if a false alarm costs {false_alarm:,g} and a miss {miss:,g}"
    sentence = text(
        "To act on the model, flag each row whose chance of {} reaches a threshold. A lower one "
        "catches more cases and raises more false alarms. On these rows, <strong>{}</strong> {}. "
        "For comparison, always guessing the commoner outcome is right {} of the time.",
        words.event(outcome), best, aim,
        percent(max(evaluation.event_rate, 1 - evaluation.event_rate)),
    )  # fmt: skip
    return sentence, [header, *rows], marked


def _best_threshold(evaluation: Evaluation, taken: list[str]) -> str:
    """With the fewest digits that flag much the same rows, and tell it from the table's others."""
    roc: Any = evaluation.roc
    rates = np.nan_to_num(roc[["false_positive_rate", "true_positive_rate"]].to_numpy())
    best, falling = evaluation.best_threshold, -roc["threshold"].to_numpy()
    for digits in range(2, 12):
        rounded = float(f"{best:.{digits}g}")
        shown = np.format_float_positional(100 * rounded, digits, fractional=False, trim="-") + "%"
        exact, near = rates[np.searchsorted(falling, [-best, -rounded], side="right") - 1]
        if np.allclose(near, exact, rtol=0.01, atol=0) and shown not in taken:
            break
    return shown


def _by_class(
    evaluation: Evaluation, outcome: Outcome
) -> tuple[Markup, list[list[str]], int | None]:
    rows = [
        [str(label), percent(own.event_rate), words.auc(own.auc)]
        for label, own in evaluation.by_class.items()
    ]
    sentence = text(
        "The class that the model finds likeliest is the right one in <strong>{}</strong> of rows. "
        "For comparison, always guessing the commonest class is right in {}.",
        percent(evaluation.accuracy), percent(max(own.event_rate for own in _parts(evaluation))),
    )  # fmt: skip
    return sentence, [[outcome.name, "Share of rows", "AUC against the rest"], *rows], None


def _measures(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    null = decimal(evaluation.null_log_loss, 3)
    measures = [
        ("AUC", evaluation.auc, "1 is best"),
        ("Average precision", evaluation.average_precision, "1 is best"),
        ("Log loss", evaluation.log_loss, f"0 is best; {null} with no predictors"),
        ("Brier score", evaluation.brier, "0 is best"),
        ("Calibration slope", evaluation.calibration_slope, "1 is best"),
        ("Calibration intercept", evaluation.calibration_intercept, "0 is best"),
    ]
    return [(name, decimal(value, 3), aim) for name, value, aim in measures]
