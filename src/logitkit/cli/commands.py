"""`logitkit fit` and `logitkit predict`. Heavy imports wait until a command needs them."""

import os
import sys
import warnings
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

import logitkit as lk
from logitkit.arguments import as_path
from logitkit.cli.console import say
from logitkit.cli.record import Findings
from logitkit.errors import counted, listed, quoted
from logitkit.output.progress_line import showing_progress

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


class Cov(StrEnum):
    HC0 = "HC0"
    HC1 = "HC1"
    HC3 = "HC3"
    cluster = "cluster"


class Interval(StrEnum):
    wald = "wald"
    profile = "profile"


class TermTest(StrEnum):
    lr = "lr"
    wald = "wald"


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
    firth: Annotated[
        bool, Option("--firth", help="Firth's estimate, which is finite even on separated data.")
    ] = False,
    cov: Annotated[Cov | None, Option(help="Robust errors.", case_sensitive=False)] = None,
    cluster: Annotated[str | None, _column("Errors that let rows with one value be alike.")] = None,
    ci: Annotated[
        Interval | None, Option(help="Intervals and p-values. Default: wald; profile for --firth.")
    ] = None,
    margins: Annotated[bool, Option("--margins", help="Add average marginal effects.")] = False,
    drop1: Annotated[bool, Option("--drop1", help="Add a test of each term.")] = False,
    test: Annotated[
        TermTest | None, Option(help="For --drop1. Default: lr; wald for --cov and --cluster.")
    ] = None,
    alpha: Annotated[float | None, Option(help="Strength of the penalty. Default: none.")] = None,
    cv: Annotated[bool, Option("--cv", help="Choose alpha by cross-validation.")] = False,
    l1_ratio: Annotated[float | None, Option(help="1 is the lasso (default), 0 is ridge.")] = None,
    folds: Annotated[int | None, Option(help="For --cv. Default: 10.")] = None,
    groups: Annotated[str | None, _column("For --cv: rows that stay in one fold.")] = None,
    seed: Annotated[int | None, Option(help="For --cv: draws other folds. Default: 0.")] = None,
    penalty_factor: Annotated[
        list[str] | None,
        Option(metavar="TERM=F", help="Multiplies a term's penalty; 0 is none. May be repeated."),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="TERM=LOW:HIGH", help="Either side may be empty. May be repeated."),
    ] = None,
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
    given: dict[str, Any] = {"folds": folds, "groups": groups, "seed": seed}
    search = {name: value for name, value in given.items() if value is not None}
    if cv and alpha is not None:
        raise lk.InputError("Give --alpha or --cv, which chooses it, but not both.")
    if search and not cv:
        raise lk.InputError("--folds, --groups and --seed need --cv.")
    if alpha is None and not cv and (l1_ratio is not None or penalty_factor):
        raise lk.InputError("--l1-ratio and --penalty-factor need --alpha or --cv.")
    if (cv or alpha) and (firth or cov or cluster is not None or drop1 or ci is Interval.profile):
        raise lk.InputError(
            "A penalised model has no classical errors or p-values, so --alpha and --cv do not go "
            "with --firth, --cov, --cluster, --ci profile or --drop1."
        )
    if cov is not None and (cov is Cov.cluster) != (cluster is not None):
        raise lk.InputError("Give either --cov HC0, HC1 or HC3, or else --cluster with a column.")
    if test is not None and not drop1:
        raise lk.InputError("--test needs --drop1.")
    keywords: dict[str, Any] = {
        "positive": positive, "missing": missing.value, "weights": weights, "trials": trials,
        "sampling_weights": sampling_weights, "offset": offset, "standardize": standardize,
        "l1_ratio": 1.0 if l1_ratio is None else l1_ratio, "solver": descent,
        "penalty_factor": _by_term(penalty_factor, "TERM=FACTOR", float),
        "bounds": _by_term(bounds, "TERM=LOW:HIGH", _interval),
    }  # fmt: skip
    _check_output(output, data)
    with showing_progress():
        from logitkit.design.tables import open_table

        rows, chosen = open_table(data), None  # read once, for all that needs the rows
        if cv:
            chosen = lk.cv(formula, rows, progress=False, **search, **keywords)
            model = chosen.model
        else:
            model = lk.fit(
                formula, rows, alpha=alpha or 0.0, firth=firth, cluster=cluster, **keywords
            )
        if cov is not None and cluster is None:
            model = model.with_cov(cov.value)
        findings = Findings(
            model, cast(Any, ci and ci.value), chosen, model.margins() if margins else None,
            model.drop1(cast(Any, test and test.value)) if drop1 else None,
        )  # fmt: skip
        shown = findings.as_json() if as_json else findings.as_text()
        if output is not None:
            model.save(output)
    if as_json and model.n_missing:
        say(f"Left out {counted(model.n_missing, 'row')} with missing values.")
    if not model.converged:
        say("Warning: gradient descent has not converged.")
    elif as_json and model.infinite:
        say(f"The data are separated: there is no finite estimate for {listed(model.infinite)}.")
    print(shown)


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
    prefix: Annotated[str, Option(metavar="TEXT", help="Put before the new columns' names.")] = "",
    verbatim: Annotated[
        bool, Option("--verbatim", help="Do not put ' before cells that a spreadsheet would run.")
    ] = False,
) -> None:
    """Write every row of DATA again, with `probability` and `prediction` added.

    Past two classes, `probability` is that of the prediction, and each class gets a column too.
    """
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
        if model.positive is None:
            names += [f"{prefix}probability_{label}" for label in model.classes]
        if taken := [name for name in names if name in table.column_names]:
            raise lk.InputError(
                f"The data already has {listed(taken)}. Name the new columns with --prefix."
            )
        with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
            probability = model.predict_proba(
                arrow_table(table, text), offset, invalid=invalid.value
            )
        labels = predicted_classes(probability, threshold, model.classes, model.positive)
        results = [probability, labels]
        if probability.ndim == 2:
            results = [probability.max(axis=1), labels, *probability.T]
        unscored = np.isnan(results[0])
        for name, values in zip(names, results, strict=True):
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


def _by_term(settings: list[str] | None, form: str, read: Callable[[str], Any]) -> Any:
    by_term = {}
    for setting in settings or ():
        term, _, value = setting.rpartition("=")
        try:
            by_term[term.strip()] = read(value)
        except ValueError:
            term = ""
        if not term:
            raise lk.InputError(f"{quoted(setting)} does not have the form {form}.")
    return by_term or None


def _interval(text: str) -> tuple[float | None, float | None]:
    low, high = (float(side) if side.strip() else None for side in text.split(":"))
    return low, high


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
