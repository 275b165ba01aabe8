"""The regression of the outcome on a model's own log odds."""

import math
from typing import Any

import numpy as np

from logitkit.data.parts import Parts, each
from logitkit.design.design import Design, Reading
from logitkit.design.from_arrays import array_encoding
from logitkit.design.pieces import Piece, Pieces
from logitkit.design.response import Outcome, Response
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import Options
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.inference.evaluation.tally import Tally
from logitkit.typedefs import Array


def recalibration(tallies: Parts[Tally]) -> tuple[float, float]:
    """The slope; and the intercept where that slope is held at 1."""
    sums = np.array(each(tallies, _sums))
    n_rows, events, others, event_scores, other_scores, _ = sums.sum(axis=0).tolist()
    if not (events and others):
        return math.nan, math.nan
    filled, total, none = np.flatnonzero(sums[:, 0]), events + others, np.empty(0)
    sloped = tallies.mapped(_piece, [(int(i), number) for number, i in enumerate(filled)])
    held = sloped.changed(_with_slope_held)
    response = Response(none, none, None, total, events / total, round(total), "relative")

    def last_coefficient(parts: Parts[Piece], width: int) -> float:
        centre = np.full(width, np.median(sums[filled, -1]))
        design = Design(
            np.empty((0, width)), response, None if width else none,
            array_encoding(width, None, Reading()), Outcome("y", (0, 1), 1), 0, may_compile=False,
            pieces=Pieces(parts, int(n_rows), int(n_rows) * width, centre, None, lambda _: parts),
        )  # fmt: skip
        try:
            return float(estimate(design, Options())[0].coef[-1])
        except SeparationError:
            return math.copysign(math.inf, event_scores / events - other_scores / others)
        except ConvergenceError:
            return math.nan

    return last_coefficient(sloped, 1), last_coefficient(held, 0)


def _uncertain(tally: Tally) -> tuple[Array, Array, Array]:
    """The scores, events and others, without those that a separated fit is certain of."""
    scores = tally.scores
    rows = slice((scores >= AT_THE_LIMIT / 2).sum(), (scores > -AT_THE_LIMIT / 2).sum())
    return scores[rows], tally.events[rows], tally.others[rows]


def _sums(tally: Tally) -> list[Any]:
    scores, events, others = _uncertain(tally)
    middle = scores[len(scores) // 2] if len(scores) else 0.0
    return [len(scores), events.sum(), others.sum(), events @ scores, others @ scores, middle]


def _piece(tally: Tally, number: int) -> Piece:
    scores, events, others = _uncertain(tally)
    weights = events + others
    return Piece(number, scores[:, None], events / weights, weights, None, None, None)


def _with_slope_held(piece: Piece) -> Piece:
    assert isinstance(piece.X, np.ndarray)
    return piece._replace(X=np.empty((len(piece.y), 0)), offset=piece.X[:, 0])
