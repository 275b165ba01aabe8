"""`logitkit report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import logitkit as lk
from logitkit.cli.data_file import DataFile
from logitkit.cli.judging import Judging
from logitkit.cli.options import ModelFile, check_output
from logitkit.output.progress_line import showing_progress


def report(
    model_file: ModelFile,
    data: DataFile,
    judging: Judging,
    output: Annotated[
        Path, Option("--output", "-o", metavar="REPORT.html", help="The file to write.")
    ],
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Write one HTML page: what a model found, how it does on DATA, and what to beware of."""
    check_output(output, model_file, data.path)
    with showing_progress():
        table = data.open(strict=judging.invalid == "error")
        lk.load(model_file).report(output, table, title=title, **judging.keywords())
