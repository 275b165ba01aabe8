"""Predictions for rows that are not in memory: one array from files, and lazy ones on Dask."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.parts import each
from logitkit.design.encoding import Encoding
from logitkit.design.streams.mapping import mapped, needed_columns
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table
from logitkit.inference.prediction import Finish, Score, unscored
from logitkit.typedefs import Array, Label


class Question(NamedTuple):
    """What is asked of each row. It holds no training rows, so that it can be sent to workers."""

    encoding: Encoding
    score: Score
    finish: Finish
    strict: bool


def from_files(question: Question, stream: Stream, offset: Any) -> tuple[Array, int]:
    """With the number of rows that could not be scored."""
    encoding, score, finish, strict = question

    def answer(piece: Any, given: dict[str, Any]) -> tuple[Array, int]:
        z = score(piece, given["offset"], strict)
        return finish(z), int(unscored(z).sum())

    parts = mapped(
        stream, answer, needed_columns(encoding, stream.head, offset), {"offset": offset}
    )
    # Without the copy, each piece would keep a mapping of the temporary file open.
    answers = each(parts, lambda pair: (pair[0].copy(), pair[1]))
    return np.concatenate([values for values, _ in answers]), sum(count for _, count in answers)


def on_dask(
    question: Question, stream: Stream, offset: Any, name: str, classes: Sequence[Label]
) -> Any:
    """`name` is that of a Series. A DataFrame's columns are named by class, or by side."""
    from logitkit.design.streams.lazy import lazily

    encoding, score, finish, strict = question
    head, is_named = stream.head, offset is None or isinstance(offset, str)
    # A missing column or a bad option is refused now, and not when the result is computed.
    example = finish(score(head, offset if is_named else 0.0, strict))
    if name == "prediction" and not strict:  # any partition may need room for NaN
        example = example.astype(object)
    labels: Any = name if example.ndim == 1 else list(classes)
    if name == "interval":
        owners = [""] if example.ndim == 2 else [f"_{label}" for label in classes]
        labels = [side + owner for owner in owners for side in ("lower", "upper")]
    names = needed_columns(encoding, head, offset) if isinstance(head, Table) else None
    return lazily(
        lambda rows, own: finish(score(rows, own, strict)), stream, example, labels, offset, names
    )
