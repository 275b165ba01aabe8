"""The `logitkit` command. Heavy imports wait until one of its commands needs them."""

import os
import sys
from typing import Annotated

import typer
from typer import Option

import logitkit as lk
from logitkit.cli.console import say
from logitkit.cli.evaluate import evaluate
from logitkit.cli.export import export
from logitkit.cli.fit import fit
from logitkit.cli.groups import with_groups_spread
from logitkit.cli.interrupts import stop_on_signals
from logitkit.cli.predict import predict
from logitkit.cli.report import report

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


for command in (fit, predict, evaluate, export, report):
    app.command()(with_groups_spread(command))


def main() -> None:
    stop_on_signals()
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
