"""`logitkit evaluate`."""

import dataclasses
import json
from typing import Annotated, Any

from typer import Option

import logitkit as lk
from logitkit.cli.data_file import DataFile
from logitkit.cli.options import Missing, ModelFile, column
from logitkit.cli.predict import Invalid
from logitkit.cli.record import by_column
from logitkit.output.progress_line import showing_progress

_FOLDS = 10


def evaluate(
    model_file: ModelFile,
    data: DataFile,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    cv: Annotated[
        bool,
        Option("--cv", help="Fit the model again to folds of DATA, and score the held-out rows."),
    ] = False,
    folds: Annotated[int | None, Option(help=f"Implies --cv. Default: {_FOLDS}.")] = None,
    groups: Annotated[str | None, column("For --cv: rows that stay in one fold.")] = None,
    seed: Annotated[int, Option(help="For --cv: draws other folds.")] = 0,
    cost_fp: Annotated[float, Option(help="The cost of a false positive.")] = 1.0,
    cost_fn: Annotated[float, Option(help="The cost of a false negative.")] = 1.0,
    missing: Annotated[
        Missing | None, Option(help="Rows with gaps. Default: drop if the fit dropped any.")
    ] = None,
    invalid: Annotated[
        Invalid, Option(help="nan leaves out every row that cannot be scored.")
    ] = Invalid.error,
    outcome: Annotated[str | None, column("The outcome, if not named as in the fit.")] = None,
    weights: Annotated[str | None, column("How often each row occurred.")] = None,
    sampling_weights: Annotated[str | None, column("Survey weights.")] = None,
    trials: Annotated[str | None, column("The outcome counts successes out of this many.")] = None,
    offset: Annotated[str | None, column("The offset, if not named as in the fit.")] = None,
) -> None:
    """Say how well a model predicts the outcomes in DATA."""
    with showing_progress():
        found = lk.load(model_file).evaluate(
            data.open(), outcome, folds=_FOLDS if cv and folds is None else folds, groups=groups,
            seed=seed, cost_fp=cost_fp, cost_fn=cost_fn, missing=missing and missing.value,
            invalid=invalid.value, weights=weights, sampling_weights=sampling_weights,
            trials=trials, offset=offset,
        )  # fmt: skip
    print(json.dumps(_as_record(found)) if as_json else found)


def _as_record(evaluation: Any) -> dict[str, Any]:
    """Without the ROC curve, which has a point for each row."""
    from logitkit.output.model_file import json_numbers

    record = {}
    for name in (field.name for field in dataclasses.fields(evaluation) if field.name != "roc"):
        value = getattr(evaluation, name)
        if name == "by_class":
            value = {str(label): _as_record(own) for label, own in value.items()}
        elif isinstance(value, float | tuple):
            value = json_numbers(value)
        record[name] = by_column(value) if hasattr(value, "columns") else value
    return record
