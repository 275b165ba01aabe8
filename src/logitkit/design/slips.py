"""Columns that would give a model, but not the one that was meant."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from logitkit.design.columns import Column, Levels, in_formula
from logitkit.errors import InputError, quoted, row_number
from logitkit.typedefs import Array, Label

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "identifier", "ssn", "mrn", "seqn"}
# Joined to "id" without a break, as in SUBJID. Any other ending could be a word: paid, lipid.
_JOINED_IDENTIFIER = re.compile(
    "(account|acct|case|client|cust(omer)?|emp(loyee)?|hh|household|item|loan|member|order|"
    "participant|passenger|pat(ient)?|person|product|rec(ord)?|resp(ondent)?|row|sample|session|"
    "student|u?subj(ect)?|transaction|user|visit)id"
)
# These name an identifier only if nearly every row has its own value.
_NUMBERING_WORDS = {
    "index", "idx", "key", "row", "rownames", "no", "nr", "num", "number", "code", "serial",
    "account", "case", "customer", "patient", "record", "respondent", "subject", "phone",
}  # fmt: skip
# These often rise by one from row to row.
_SCALE_WORDS = {
    "x", "t", "time", "year", "month", "week", "day", "hour", "minute", "age", "dose", "rank",
    "trial", "period", "score", "years", "months", "weeks", "days", "hours", "minutes",
}  # fmt: skip
_FEWEST_NAMED, _FEWEST_UNNAMED = 10, 20
_NEARLY_ALL = 0.9
_YEARS = (1500, 2100)
_MANY_LEVELS = 50
_GLANCE = 64


def look_alikes(labels: Iterable[Label]) -> tuple[str, str] | None:
    """Two labels that differ only in case, spaces, the width of letters or a final full stop."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
            if (other := seen.setdefault(key.rstrip(".\0") or key, label)) != label:
                return other, label
    return None


def check_levels(column: Levels, name: str) -> None:
    """Unless the user has declared the column to be categorical."""
    if column.declared:
        return
    if look_alikes(column.labels) and (pair := look_alikes(column.used_labels())):
        rows = {label: np.argmax(column.codes == column.labels.index(label)) for label in pair}
        first, second = (f"{quoted(word)} (data row {row_number(at)})" for word, at in rows.items())
        raise InputError(
            f"{quoted(name)} holds both {first} and {second}, which differ only in case, spaces "
            f"or a full stop. Spell them alike or, if they really differ, write "
            f"C({in_formula(name)}) in the formula."
        )
    if len(column.labels) > _MANY_LEVELS:
        from logitkit.design.files.cells import refuse_spoilt_numbers

        refuse_spoilt_numbers(column, name)


class Variety(NamedTuple):
    """How a column's values differ from row to row."""

    n_rows: int
    span: tuple[float, float] | None  # of numbers; None for levels
    count_distinct: Callable[[], int]  # 0 for numbers that are not all whole

    @classmethod
    def of(cls, column: Column) -> Variety:
        if isinstance(column, Levels):
            return cls(len(column), None, lambda: len(column.used_labels()))
        x = column.values
        return cls(len(x), whole_span(x), lambda: len(np.unique(x)) * are_whole(x))


def are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def whole_span(values: Array) -> tuple[float, float]:
    """The least and the greatest, or NaN if a glance shows fractions."""
    if not are_whole(values[:_GLANCE]):
        return np.nan, np.nan
    return float(values.min()), float(values.max())


def refuse_identifier(variety: Variety, name: str, n_observations: float) -> None:
    """For a column that only `.` brings in. A row may stand for many observations."""
    if reason := _as_identifier(variety, name, n_observations):
        source = in_formula(name)
        raise InputError(
            f"`.` takes in {quoted(name)}, which looks like an identifier: {reason}. Leave it out "
            f"with . - {source}, or keep it with . + {source}."
        )


def _as_identifier(variety: Variety, name: str, n_observations: float) -> str | None:
    if re.fullmatch(r"Unnamed: \d+", name):
        return "it has no name, like a saved row index"
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    is_named = any(
        word in _IDENTIFIER_WORDS or _JOINED_IDENTIFIER.fullmatch(word)
        for word in (words[0], words[-1])
    )
    n_rows = variety.n_rows
    if variety.span is None:
        n_distinct = variety.count_distinct()
        if is_named and n_distinct > _MANY_LEVELS:
            return f"its name says so, and it has {n_distinct:,} different values"
        if n_distinct >= max(_FEWEST_UNNAMED, _NEARLY_ALL * n_observations):
            return f"it has {n_distinct:,} different values in {n_rows:,} rows"
        return None
    low, high = variety.span
    is_numbering, span = words[-1] in _NUMBERING_WORDS, high - low + 1
    # A counter, perhaps with a few rows taken out.
    is_counter = _NEARLY_ALL * span <= n_rows and _NEARLY_ALL * n_rows <= span
    if np.isnan(span) or not (is_named or is_numbering or is_counter):
        return None
    n_distinct = variety.count_distinct()
    is_distinct = n_distinct >= _NEARLY_ALL * n_observations
    if n_distinct >= _FEWEST_NAMED and (is_named or (is_numbering and is_distinct)):
        return f"its name says so, and it has {n_distinct:,} different whole numbers"
    is_scale = {*words} & _SCALE_WORDS or _YEARS[0] <= low <= high <= _YEARS[1]
    if is_counter and is_distinct and n_distinct >= _FEWEST_UNNAMED and not is_scale:
        return f"it numbers the rows, from {low:.0f} to {high:.0f}"
    return None
