"""`logitkit predict`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

import logitkit as lk
from logitkit.cli.console import say
from logitkit.cli.data_file import DataFile
from logitkit.cli.options import Invalid, ModelFile, check_output, column
from logitkit.errors import counted, listed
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
    ] = Invalid.error,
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
    with showing_progress():
        import numpy as np
        import pyarrow as pa

        from logitkit.design.response import predicted_classes
        from logitkit.design.tables import open_table
        from logitkit.output.table_file import check_writable, write_table, write_text

        if output is not None:
            check_writable(output)
        model = lk.load(model_file)
        rows = open_table(data.open(strict=invalid is Invalid.error))
        table = rows.grid.cells if rows.grid else pa.table({"y": rows.numbers("y").values})
        names = [f"{prefix}probability", f"{prefix}prediction"]
        if model.positive is None:
            names += [f"{prefix}probability_{label}" for label in model.classes]
        if taken := [name for name in names if name in table.column_names]:
            raise lk.InputError(
                f"The data already has {listed(taken)}. Name the new columns with --prefix."
            )
        with warnings.catch_warnings(
            record=True, action="always", category=lk.LogitkitWarning
        ) as told:
            probability = model.predict_proba(rows, offset, invalid=invalid.value)
        labels = predicted_classes(probability, threshold, model.classes, model.positive)
        results = [probability, labels]
        if probability.ndim == 2:
            results = [probability.max(axis=1), labels, *probability.T]
        unscored = np.isnan(results[0])
        for name, values in zip(names, results, strict=True):
            table = table.append_column(name, pa.array(values, mask=unscored))
        if output is not None:
            n_marked = write_table(table, output, rows, verbatim)
    if output is None:
        n_marked = write_text(table, sys.stdout.buffer, None, rows, verbatim)
    for message in dict.fromkeys(str(warning.message) for warning in told or ()):
        say(message.replace(" and got NaN", ""))
    if n_marked:
        say(f"Put ' before {counted(n_marked, 'cell')} that a spreadsheet would run (--verbatim).")
