"""`logitkit evaluate`."""

import dataclasses
import json
from typing import Annotated, Any

from typer import Option

import logitkit as lk
from logitkit.cli.data_file import DataFile
from logitkit.cli.judging import Judging
from logitkit.cli.options import ModelFile
from logitkit.cli.record import by_column
from logitkit.output.progress_line import showing_progress


def evaluate(
    model_file: ModelFile,
    data: DataFile,
    judging: Judging,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say how well a model predicts the outcomes in DATA."""
    with showing_progress():
        table = data.open(strict=judging.invalid == "error")
        found = lk.load(model_file).evaluate(table, **judging.keywords())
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
