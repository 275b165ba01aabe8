"""A problem as numbers, ready to fit."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from logitkit.design.columns import Column
from logitkit.design.encoding import Encoding, Offset
from logitkit.design.pieces import Pieces
from logitkit.design.response import Outcome, Response, Weighting
from logitkit.design.tables import Table
from logitkit.matrix import Matrix
from logitkit.typedefs import Array


class Reading(NamedTuple):
    """How to read the data, as checked at the door."""

    positive: Any = None
    weights: Any = None  # this and the next two: a column name, an array or None
    trials: Any = None
    offset: Any = None
    weighting: Weighting = "none"
    missing: Literal["error", "drop"] = "error"
    intercept: bool = True
    y_as_given: bool = False  # y is known to lie from 0 to 1, and need not have two classes
    groups: Any = None  # rows that belong together: a column name or an array
    # As scikit-learn's users expect: any labels are classes, and each category gets a column.
    as_classifier: bool = False
    groups_role: str = "groups"  # what the user calls them

    def per_row(self) -> dict[str, Any]:
        """The per-row inputs that were given, by role."""
        roles = {"weights": self.weights, "trials": self.trials, "offset": self.offset}
        return {role: source for role, source in roles.items() if source is not None}

    def named_columns(self) -> list[str]:
        sources = (*self.per_row().values(), self.groups)
        return [source for source in sources if isinstance(source, str)]

    def predictors(self, columns: Sequence[str]) -> list[str]:
        """The columns that do not already serve as weights, trials, offset or groups."""
        taken = self.named_columns()
        return [name for name in columns if name not in taken]

    def stored_offset(self) -> Offset | None:
        if self.offset is None:
            return None
        return Offset(self.offset if isinstance(self.offset, str) else None)


class Design(NamedTuple):
    X: Matrix  # without a column for the intercept; may be the user's own array
    response: Response
    offset: Array | None
    encoding: Encoding
    outcome: Outcome
    n_missing: int
    # False where loading compiled kernels would take longer than they could save.
    may_compile: bool = True
    size_cause: str = ""  # a sentence on why there are so many terms
    groups: Array | None = None
    kept_rows: Array | None = None  # which rows of the data these are, if not all
    # Makes the design again, with levels and transforms learned under other weights.
    relearn: Callable[[Response], Design] | None = None
    is_fold: bool = False
    # Makes the design again from the user's own objects or file, as they are by then.
    reread: Callable[[], Design] | None = None
    table: Table | None = None
    columns: dict[str, Column] | None = None  # a formula's variables, in these rows
    # If there are any, X and the arrays above have no rows, and the response has the totals.
    pieces: Pieces | None = None

    def relearned(self, response: Response) -> Design:
        """The same rows, of which only those that have weight in `response` teach anything."""
        return self._replace(response=response) if self.relearn is None else self.relearn(response)
