"""`logitkit report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import logitkit as lk
from logitkit.cli.data_file import DataFile
from logitkit.cli.evaluate import _FOLDS
from logitkit.cli.options import Missing, ModelFile, check_output, column
from logitkit.cli.predict import Invalid
from logitkit.output.progress_line import showing_progress


def report(
    model_file: ModelFile,
    data: DataFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="REPORT.html", help="The file to write.")
    ],
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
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
    """Write one HTML page: what a model found, how it does on DATA, and what to beware of."""
    check_output(output, model_file, data.path)
    with showing_progress():
        from logitkit.report import write_report

        write_report(
            lk.load(model_file), output, data.open(), outcome, title=title,
            folds=_FOLDS if cv and folds is None else folds, groups=groups, seed=seed,
            cost_fp=cost_fp, cost_fn=cost_fn, missing=missing and missing.value,
            invalid=invalid.value, weights=weights, sampling_weights=sampling_weights,
            trials=trials, offset=offset,
        )  # fmt: skip
