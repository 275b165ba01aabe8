"""A text file's rows one at a time, with their line numbers. Arrow is faster, but counts none."""

import csv
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from logitkit.design.files.grid import Row, is_number


class Record(NamedTuple):
    row: Row
    last_line: int
    fault: str = ""  # what is wrong with it, to follow "Line 5 of the file"


def read_records(lines: Iterator[str], delimiter: str, number: int = 1) -> Iterator[Record]:
    """A stray quote spoils its own line only: those that it swallowed are read again.

    `number` is that of the first line.
    """
    waiting: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := waiting.popleft() if waiting else next(lines, ""):
            taken.append(line)
            yield line

    def split(source: Iterator[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)

    reader = split(feed(), True)
    while True:
        taken.clear()
        fault = ""
        try:
            cells = next(reader, None)
            if cells is None:
                return
            if len(taken) > 1 and _is_several_rows(cells, delimiter):
                fault = (
                    f"has a quote that takes in the rows down to line {number + len(taken) - 1} "
                    "as one cell. Remove or double the stray quotes"
                )
        except csv.Error as error:
            if len(taken) == 1 and taken[0].count('"') % 2 == 0:  # as in "a" , "b"
                cells = next(split(iter(taken), False))
            else:
                fault = f"has a quote that is not closed properly ({error})"
        if fault:
            waiting.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, reader = taken[0].rstrip("\r\n").split(delimiter), split(feed(), True)
        yield Record(Row(number, cells or []), number + len(taken) - 1, fault)
        number += len(taken)


def _is_several_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a record is a whole row, with its numbers in the same places."""
    rows = [line.split(delimiter) for line in delimiter.join(cells).splitlines()]
    if len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    return any(all(map(is_number, column)) for column in zip(*rows, strict=True))
