"""Messages, on standard error."""

import ast
import re
import shlex
import sys

from logitkit.errors import reworded
from logitkit.output.text import printable

# Advice in the library's messages, as it is typed on the command line.
_AS_FLAGS = {
    'missing="drop"': "--missing drop",
    'invalid="nan"': "--invalid nan",
    "alpha=0.01, l1_ratio=0": "--alpha 0.01 --l1-ratio 0",
    "Leave the solver out": "Leave --solver out",
    "firth=True": "--firth",
    "fit without firth": "fit without --firth",
    'method="wald"': "--ci wald",
    "Use HC1": "Use --cov HC1",
    "with weights=": "with --weights",
    'drop1(test="wald")': "--drop1 --test wald",
    "penalty_factor": "--penalty-factor",
    "l1_ratio=0": "--l1-ratio 0",
    "use sampling_weights": "use --sampling-weights",
    "give trials too": "give --trials too",
    "offset='column'": "--offset COLUMN",
    "pass offset=": "pass --offset",
    "name that with y=": "name that with --outcome",
}
_READ_OPTION = re.compile(
    r"""lk\.read\(path, (\w+)=(True|\d+|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")\)"""
)


def _as_flag(found: re.Match[str]) -> str:
    flag = "--" + found[1].replace("_", "-")
    try:
        value = ast.literal_eval(found[2])
    except SyntaxError, ValueError:  # a cell that only looks like advice
        return found[0]
    if value is True:
        return flag
    return f"{flag} '{value}'" if value in (".", ",") else f"{flag} {shlex.quote(str(value))}"


def say(message: str) -> None:
    message = reworded(_READ_OPTION.sub(_as_flag, message), _AS_FLAGS)
    print(printable(message.strip()), file=sys.stderr, flush=True)
