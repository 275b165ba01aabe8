"""The options that say how to evaluate a model, which `evaluate` and `report` share."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from logitkit.cli.options import Invalid, Missing, column

_FOLDS = 10


@dataclass(frozen=True)
class Judging:
    cv: Annotated[
        bool,
        Option("--cv", help="Fit the model again to folds of DATA, and score the held-out rows."),
    ] = False
    folds: Annotated[int | None, Option(help=f"Implies --cv. Default: {_FOLDS}.")] = None
    groups: Annotated[str | None, column("For --cv: rows that stay in one fold.")] = None
    seed: Annotated[int, Option(help="For --cv: draws other folds.")] = 0
    cost_fp: Annotated[float, Option(help="The cost of a false positive.")] = 1.0
    cost_fn: Annotated[float, Option(help="The cost of a false negative.")] = 1.0
    missing: Annotated[
        Missing | None, Option(help="Rows with gaps. Default: drop if the fit dropped any.")
    ] = None
    invalid: Annotated[Invalid, Option(help="nan leaves out every row that cannot be scored.")] = (
        "error"
    )
    outcome: Annotated[str | None, column("The outcome, if not named as in the fit.")] = None
    weights: Annotated[str | None, column("How often each row occurred.")] = None
    sampling_weights: Annotated[str | None, column("Survey weights.")] = None
    trials: Annotated[str | None, column("The outcome counts successes out of this many.")] = None
    offset: Annotated[str | None, column("The offset, if not named as in the fit.")] = None

    def keywords(self) -> dict[str, Any]:
        """For `Model.evaluate`."""
        given = dict(vars(self))
        if given.pop("cv") and self.folds is None:
            given["folds"] = _FOLDS
        given["y"] = given.pop("outcome")
        return given
