"""`logitkit predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

import logitkit as lk
from logitkit.cli.console import say
from logitkit.cli.data_file import DataFile
from logitkit.cli.options import Invalid, ModelFile, check_output, column
from logitkit.errors import counted
from logitkit.output.progress_line import showing_progress


def predict(
    model_file: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv or .parquet file. Default: print CSV.",
        ),
    ] = None,
    threshold: Annotated[float, Option(help="Predict the event from this probability up.")] = 0.5,
    invalid: Annotated[
        Invalid,
        Option(help="A gap, an unseen level or a bad line: stop, or leave its results empty."),
    ] = "error",
    offset: Annotated[str | None, column("The offset, if not named as in the fit.")] = None,
    prefix: Annotated[str, Option(metavar="TEXT", help="Put before the new columns' names.")] = "",
    verbatim: Annotated[
        bool, Option("--verbatim", help="Do not put ' before cells that a spreadsheet would run.")
    ] = False,
) -> None:
    """Write every row of DATA again, with `probability` and `prediction` added.

    Past two classes, `probability` is that of the prediction, and each class gets a column too.
    """
    check_output(output, model_file, data.path)
    # A bar would be drawn over the rows that are printed.
    with nullcontext() if output is None and sys.stdout.isatty() else showing_progress():
        from logitkit.output.scored_file import Scoring, write_scored
        from logitkit.output.table_file import check_writable

        if output is not None:
            check_writable(output)
        strict = invalid == "error"
        scoring = Scoring.of(lk.load(model_file)._results, threshold, offset, strict, prefix)
        n_rows, n_unscored, n_marked = write_scored(data.open(strict), scoring, output, verbatim)
    if n_unscored:
        say(f"{counted(n_unscored, 'row')} of {n_rows:,} could not be scored.")
    if n_marked:
        say(f"Put ' before {counted(n_marked, 'cell')} that a spreadsheet would run (--verbatim).")
