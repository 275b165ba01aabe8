"""The exceptions that users can meet, and the wording they share."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

IN_PARTS = "rows that are streamed from disk or lie on Dask"

_spelling: ContextVar[Callable[[int], str] | None] = ContextVar("spelling", default=None)
# Users' text cannot hold this in a message, since `quoted` escapes it.
_PENDING = "\ue000"


class LogitkitError(Exception):
    """Base of every error that logitkit raises on purpose."""


class InputError(LogitkitError, ValueError):
    """The data or an option cannot be used as given."""


class FormulaError(InputError):
    """The formula cannot be read, or uses something that is not allowed."""


class InputTypeError(InputError, TypeError):
    """An argument is unknown or of the wrong type. Also a TypeError, as Python's own would be."""


class FileError(InputError):
    """A file cannot be read or written."""


class TooLargeError(InputError):
    """The work would need more memory than there is."""


class ClusterError(LogitkitError):
    """A Dask scheduler cannot be reached, or its workers cannot do the work."""


class NonFiniteError(InputError):
    """The loss is not finite at the start of a fit."""

    def __init__(self, message: str = "The data holds values too large to compute with.") -> None:
        super().__init__(message)


class MissingExtraError(LogitkitError, ImportError):
    """A feature needs a library that is not installed."""


class ExportError(LogitkitError):
    """The model has a part that the format cannot express."""


class InferenceError(LogitkitError):
    """The statistic asked for would not be valid for this model."""


class SeparationError(InputError):
    """Some rows are predicted perfectly, so no finite estimate exists.

    Attributes
    ----------
    terms : list of str
        The terms that separate the outcomes.
    """

    def __init__(self, message: str, terms: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)


class ConvergenceError(LogitkitError):
    """The solver did not reach the optimum.

    Attributes
    ----------
    history : History or None
        After gradient descent, the loss and the coefficients at each step.
    safe_rate : float or None
        After gradient descent, a learning rate at which every step lowers the loss.
    """

    def __init__(self, message: str, history: Any = None, safe_rate: float | None = None) -> None:
        super().__init__(message)
        self.history = history
        self.safe_rate = safe_rate


class LogitkitWarning(UserWarning):
    """Something was done that the user should know about."""


def quoted(value: object, width: int = 60) -> str:
    """A user's name or value for a message: short, and with control characters escaped."""
    if isinstance(value, str):
        return repr(str(value if len(value) <= width else value[:width] + "..."))
    return str(value)[:width]


def listed(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    shown = ", ".join(quoted(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row_number(position: Any) -> str:
    """As users count, among all the rows of their data."""
    spell = _spelling.get()
    return f"{int(position) + 1:,}" if spell is None else spell(int(position))


@contextmanager
def numbering(in_the_data: Callable[[int], int] | None) -> Iterator[None]:
    """For work on some of the rows: gives the position of each among all of them.

    If that is not known yet, an error must pass through `numbered` once it is.
    """
    token = _spelling.set(
        lambda at: (
            f"{_PENDING}{at}{_PENDING}" if in_the_data is None else f"{in_the_data(at) + 1:,}"
        )
    )
    try:
        yield
    finally:
        _spelling.reset(token)


def numbered(error: Exception, rows_before: int) -> Exception:
    pattern = rf"{_PENDING}(\d+){_PENDING}"
    error.args = (re.sub(pattern, lambda at: f"{rows_before + int(at[1]) + 1:,}", str(error)),)
    return error


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or nothing if none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {quoted(by_folded[close[0]])}?" if close else ""


def reworded(message: str, advice: Mapping[str, str]) -> str:
    """With each piece of advice as another door spells it. Of two that overlap, the first wins."""
    return re.sub("|".join(map(re.escape, advice)), lambda found: advice[found[0]], message)


def first_line(error: BaseException) -> str:
    """What a library's exception says, without the pages that may follow."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]
