"""Options and checks that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import logitkit as lk
from logitkit.arguments import as_path

ModelFile = Annotated[Path, Argument(metavar="MODEL.json", help="A model saved by fit.")]
Missing = Literal["error", "drop"]
Invalid = Literal["error", "nan"]


def column(description: str) -> Any:
    return Option(metavar="COLUMN", help=description)


def check_output(output: Path | None, *sources: str | Path) -> None:
    """Fail before the work, not after it; and never write over an input."""
    from logitkit.design.files.reading import matching_paths

    if output is None:
        return
    output = as_path(output)
    if not output.parent.is_dir():
        raise lk.FileError(f"Cannot write {output}: there is no folder {output.parent}.")
    inputs = (path for source in sources for path in matching_paths(source))
    if output.is_file() and any(map(output.samefile, inputs)):
        raise lk.FileError(f"The output would replace the input {output}. Choose another name.")
