"""`logitkit export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import logitkit as lk
from logitkit.cli.options import ModelFile, check_output


def export(
    model_file: ModelFile,
    to: Annotated[Literal["sql", "onnx"], Option(help="The format.")],
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="duckdb (the default), sqlite or postgres.")
    ] = None,
    table: Annotated[
        str | None,
        Option(metavar="NAME", help="Write a SELECT that scores this table, not an expression."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Needed for ONNX. Default: print the SQL."),
    ] = None,
) -> None:
    """Write the model as SQL or ONNX, to score rows without logitkit."""
    from logitkit.output.atomic import replacing

    if to == "onnx" and (dialect is not None or table is not None):
        raise lk.InputError("--dialect and --table go with --to sql.")
    if to == "onnx" and output is None:
        raise lk.InputError("An ONNX model is binary: name its file, as in -o model.onnx.")
    check_output(output, model_file)
    model = lk.load(model_file)
    if to == "onnx":
        content = model.to_onnx().SerializeToString()
    else:
        # Bytes, because a level must not change with the terminal's encoding.
        content = (
            f"{model.to_sql('duckdb' if dialect is None else dialect, table=table)}\n".encode()
        )
    if output is None:
        sys.stdout.buffer.write(content)
        return
    with replacing(output) as draft:
        draft.write_bytes(content)
