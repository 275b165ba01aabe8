"""Writes every row of a file again, with a model's predictions added."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit import progress
from logitkit.design.response import predicted_classes
from logitkit.design.streams.mapping import each_in_order
from logitkit.design.streams.stream import Stream
from logitkit.design.tables import Table
from logitkit.errors import InputError, listed
from logitkit.family import probabilities
from logitkit.inference.prediction import Scorer
from logitkit.inference.results import Results
from logitkit.output.table_file import Kind, TextStyle, is_parquet, kind_of, typed, writing
from logitkit.typedefs import Label

_CELLS_PER_WRITE = 1_000_000


class Scoring(NamedTuple):
    """How to add the new columns. It may be sent to workers."""

    scorer: Scorer
    classes: tuple[Label, ...]
    positive: Label | None
    threshold: float
    offset: str | None
    strict: bool
    prefix: str

    @classmethod
    def of(
        cls, results: Results, threshold: float, offset: str | None, strict: bool, prefix: str
    ) -> Scoring:
        classes, event = results.outcome.classes, results.outcome.event
        scorer, positive = Scorer.of(results.fit, results.encoding), None
        if event is not None:
            positive = classes[event]
        return cls(scorer, classes, positive, threshold, offset, strict, prefix)

    def names(self) -> list[str]:
        by_class = [f"probability_{label}" for label in self.classes if self.positive is None]
        return [self.prefix + name for name in ("probability", "prediction", *by_class)]

    def scored(self, rows: Table) -> tuple[Any, int]:
        """The cells with the new columns, and how many rows have none."""
        probability = probabilities(self.scorer.scores(rows, self.offset, self.strict))
        labels = predicted_classes(probability, self.threshold, self.classes, self.positive)
        results = [probability, labels]
        if probability.ndim == 2:
            results = [probability.max(axis=1), labels, *probability.T]
        table, unscored = _cells(rows), np.isnan(results[0])
        for name, values in zip(self.names(), results, strict=True):
            table = table.append_column(name, pa.array(values, mask=unscored))
        return table, int(unscored.sum())


class Counts(NamedTuple):
    rows: int
    unscored: int
    marked: int  # cells that a spreadsheet would have run


def write_scored(
    data: Table | Stream, scoring: Scoring, path: Path | None, verbatim: bool
) -> Counts:
    """Without a `path`, CSV goes to standard output."""
    head = data.head if isinstance(data, Stream) else data
    assert isinstance(head, Table)
    names = _cells(head).column_names
    if taken := [name for name in scoring.names() if name in names]:
        raise InputError(
            f"The data already has {listed(taken)}. Name the new columns with --prefix."
        )
    with nullcontext(sys.stdout.buffer.write) if path is None else writing(path) as append:
        style = None if is_parquet(path) else TextStyle.of(path, head, verbatim)
        kinds = _kinds(data) if style is None and head.text else []

        def encoded(rows: Table) -> tuple[list[Any], Counts]:
            table, n_unscored = scoring.scored(rows)
            if style is None:
                return [typed(table, kinds)], Counts(len(table), n_unscored, 0)
            height = _CELLS_PER_WRITE // table.num_columns + 1
            starts = range(0, len(table), height)
            slices = (table.slice(start, height) for start in progress.passing(starts, len(starts)))
            texts = [style.lines(own) for own in slices]
            n_marked = sum(count for _, count in texts)
            return [text for text, _ in texts], Counts(len(table), n_unscored, n_marked)

        # The header waits for the first piece, so that an early error leaves nothing printed.
        header, n_marked = (None, 0) if style is None else style.header(names + scoring.names())
        counts = Counts(0, 0, n_marked)
        progress.report("Predicting")
        for chunks, own in _each(data, encoded):
            for chunk in chunks if header is None else [header, *chunks]:
                append(chunk)
            header, counts = None, Counts(*map(sum, zip(counts, own, strict=True)))
    return counts


def _kinds(data: Table | Stream) -> list[Kind]:
    """A Parquet file's types are fixed before its first row, so they take a pass of their own."""
    pieces = _each(data, lambda rows: [kind_of(column) for column in _cells(rows).columns])
    kinds = next(pieces)
    for own in pieces:
        kinds = list(map(max, kinds, own, strict=True))
    return kinds


def _each[Value](data: Table | Stream, function: Callable[[Table], Value]) -> Iterator[Value]:
    return each_in_order(data, function) if isinstance(data, Stream) else iter([function(data)])


def _cells(rows: Table) -> Any:
    return rows.grid.cells if rows.grid else pa.table({"y": rows.numbers("y").values})
