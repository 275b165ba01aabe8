"""`logitkit fit` and `logitkit predict`. Heavy imports wait until a command needs them."""

import json
import os
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import logitkit as lk
from logitkit.arguments import as_path
from logitkit.cli.console import say, showing_progress
from logitkit.errors import counted, listed

if TYPE_CHECKING:
    from logitkit.model import Model

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV or Parquet file, or a quoted pattern for several. CSV may be compressed.",
    ),
]


class Missing(StrEnum):
    error = "error"
    drop = "drop"


class Invalid(StrEnum):
    error = "error"
    nan = "nan"


class Solver(StrEnum):
    auto = "auto"
    gd = "gd"


def _column(description: str) -> Any:
    return Option(metavar="COLUMN", help=description)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"logitkit {lk.__version__}")
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Logistic regression on CSV and Parquet files.

    \b
      logitkit fit flights.csv "late ~ dep_delay + carrier" -o late.json
      logitkit predict late.json tomorrow.csv -o scored.csv
    """


@app.command()
def fit(
    data: Data,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='In quotes: "outcome ~ term + term".')
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL.json", help="Save the model, for predict."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object instead of the summary.")
    ] = False,
    positive: Annotated[
        str | None,
        Option(
            metavar="VALUE", help="The outcome that is the event. Default: the later of the two."
        ),
    ] = None,
    missing: Annotated[
        Missing, Option(help="Refuse rows with gaps, or leave them out.")
    ] = Missing.error,
    weights: Annotated[str | None, _column("How often each row occurred.")] = None,
    sampling_weights: Annotated[
        str | None, _column("Survey weights; gives sandwich errors.")
    ] = None,
    trials: Annotated[str | None, _column("The outcome counts successes out of this many.")] = None,
    offset: Annotated[str | None, _column("Added to each row's log odds.")] = None,
    alpha: Annotated[float, Option(help="Strength of the penalty; needs --l1-ratio 0.")] = 0.0,
    l1_ratio: Annotated[float, Option(help="0 gives ridge, the only penalty so far.")] = 1.0,
    standardize: Annotated[bool, Option(help="Penalise columns scaled to unit spread.")] = True,
    solver: Annotated[Solver, Option(help="gd is gradient descent.")] = Solver.auto,
    learning_rate: Annotated[
        float | None, Option(help="For gd. Default: one that must converge, on rescaled columns.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="For gd: the most steps to take. Default: 1000.")
    ] = None,
) -> None:
    """Fit a model and print its summary.

    \b
    Text columns are categorical. In a formula:
      y ~ a + b          two terms          y ~ .        all other columns
      y ~ a * b          with interaction   y ~ C(a)     numbers as levels
      y ~ np.log(a)      a function         y ~ I(a^2)   arithmetic
      y ~ bs(a, df=4)    a spline           y ~ `a b`    a name with spaces
    """
    descent = None
    if solver is Solver.gd:
        descent = lk.GradientDescent(
            learning_rate, lk.GradientDescent.steps if steps is None else steps
        )
    elif learning_rate is not None or steps is not None:
        raise lk.InputError("--learning-rate and --steps need --solver gd.")
    _check_output(output, data)
    with showing_progress():
        model = lk.fit(
            formula, data, positive=positive, missing=missing.value, weights=weights,
            sampling_weights=sampling_weights, trials=trials, offset=offset, alpha=alpha,
            l1_ratio=l1_ratio, standardize=standardize, solver=descent,
        )  # fmt: skip
        if output is not None:
            model.save(output)
    if as_json and model.n_missing:
        say(f"Left out {counted(model.n_missing, 'row')} with missing values.")
    if not model.converged:
        say("Warning: gradient descent has not converged.")
    print(json.dumps(_as_record(model)) if as_json else model)


@app.command()
def predict(
    model_file: Annotated[Path, Argument(metavar="MODEL.json", help="A model saved by fit.")],
    data: Data,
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
        Option(help="A row with a gap or an unseen level: stop, or leave its results empty."),
    ] = Invalid.error,
    offset: Annotated[str | None, _column("The offset, if not named as in the fit.")] = None,
    prefix: Annotated[
        str, Option(metavar="TEXT", help="Put before the two new columns' names.")
    ] = "",
    verbatim: Annotated[
        bool, Option("--verbatim", help="Do not put ' before cells that a spreadsheet would run.")
    ] = False,
) -> None:
    """Write every row of DATA again, with `probability` and `prediction` added."""
    _check_output(output, model_file, data)
    with showing_progress():
        import numpy as np
        import pyarrow as pa

        from logitkit.design.files import check_format, read_files
        from logitkit.design.response import predicted_classes
        from logitkit.design.tables import arrow_table
        from logitkit.output.table_file import write_table, write_text

        if output is not None:
            check_format(output)
        model = lk.load(model_file)
        table, text = read_files(data)
        names = [f"{prefix}probability", f"{prefix}prediction"]
        if taken := [name for name in names if name in table.column_names]:
            raise lk.InputError(
                f"The data already has {listed(taken)}. Name the new columns with --prefix."
            )
        with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
            probability = model.predict_proba(
                arrow_table(table, text), offset, invalid=invalid.value
            )
        unscored = np.isnan(probability)
        labels = predicted_classes(probability, threshold, model.classes, model.positive)
        for name, values in zip(names, (probability, labels), strict=True):
            table = table.append_column(name, pa.array(values, mask=unscored))
        if output is not None:
            n_marked = write_table(table, output, text is not None, verbatim)
    if output is None:
        n_marked = write_text(table, sys.stdout.buffer, ",", verbatim)
    if unscored.any():
        say(f"{counted(int(unscored.sum()), 'row')} of {len(unscored):,} could not be scored.")
    if n_marked:
        say(f"Put ' before {counted(n_marked, 'cell')} that a spreadsheet would run (--verbatim).")


def _check_output(output: Path | None, *sources: str | Path) -> None:
    """Fail before the work, not after it; and never write over an input."""
    from logitkit.design.files import matching_paths

    if output is None:
        return
    output = as_path(output)
    if not output.parent.is_dir():
        raise lk.FileError(f"Cannot write {output}: there is no folder {output.parent}.")
    inputs = (path for source in sources for path in matching_paths(source))
    if output.is_file() and any(map(output.samefile, inputs)):
        raise lk.FileError(f"The output would replace the input {output}. Choose another name.")


def _as_record(model: "Model") -> dict[str, Any]:
    from logitkit.output.model_file import json_numbers

    table = model.table()
    scalars = ("loglik", "deviance", "null_deviance", "aic", "bic")
    plain = ("df_residual", "n_used", "n_missing", "converged", "classes", "positive", "dropped")
    return {
        "terms": model.terms,
        **{name: json_numbers(table[name]) for name in table.columns[1:]},
        **{name: json_numbers(getattr(model, name)) for name in scalars},
        **{name: getattr(model, name) for name in plain},
        **table.attrs,
    }


def main() -> None:
    # A name that the terminal's encoding lacks must not stop the summary.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="logitkit")
        finally:
            sys.stdout.flush()
    except (lk.LogitkitError, OSError, MemoryError) as error:
        if isinstance(error, OSError):  # standard output is closed or full; do not flush it again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            say(f"Error: {'Out of memory.' if isinstance(error, MemoryError) else error}")
        sys.exit(1)
