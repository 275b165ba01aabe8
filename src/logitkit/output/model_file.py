"""The model file: versioned JSON, described in docs/model-file.md.

Its layout is that of `Contents` and the records in it. A change to any of them needs a
new VERSION and a migration from the last. Versions 2 and 3 only added fields, whose defaults
are what the earlier ones meant.
"""

import json
import math
import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from logitkit.arguments import as_path
from logitkit.design.encoding import ArrayEncoding, FormulaEncoding
from logitkit.errors import FileError, first_line
from logitkit.inference.covariance import Covariance, Spread
from logitkit.inference.results import Results
from logitkit.inference.training import Training
from logitkit.output.atomic import replacing
from logitkit.output.model_contents import Contents, check

FORMAT = "logitkit-model"
VERSION = 3


def write(path: str | os.PathLike[str], results: Results) -> None:
    encoding, covariance = results.encoding, results.covariance
    formula = encoding if isinstance(encoding, FormulaEncoding) else None
    array = encoding if isinstance(encoding, ArrayEncoding) else None
    matrix, root = covariance.settle() or (None, None)
    contents = Contents(
        encoding.terms(), results.outcome, results.fit, formula, array, None, None,
        covariance.choice, results.firth_profile, results.training.checksums(), results.row_columns,
    )  # fmt: skip
    fields = {
        "format": FORMAT,
        "version": VERSION,
        **msgspec.to_builtins(contents, enc_hook=json_numbers),
    }
    fields |= {"covariance": matrix, "covariance_root": root}
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        for i, (key, value) in enumerate(fields.items()):
            file.write(f"{',' if i else '{'}\n {json.dumps(key)}: ")
            file.writelines(_as_json(value))
        file.write("\n}\n")


def _as_json(value: Any) -> Iterator[str]:
    """A matrix comes a row at a time: as text and Python floats it is ten times as large."""
    if not isinstance(value, np.ndarray):
        yield json.dumps(value, allow_nan=False)
        return
    yield "["
    for i, row in enumerate(value):
        yield (", " if i else "") + json.dumps(json_numbers(row), allow_nan=False)
    yield "]"


def read(path: str | os.PathLike[str]) -> Results:
    saved = _contents(path)
    matrix, root, spread = saved.covariance, saved.covariance_root, None
    if matrix is not None:
        spread = Spread.of_matrix(matrix) if root is None else Spread(matrix, root)
    covariance = Covariance(saved.fit, spread, saved.sandwich)
    return Results(
        saved.fit, saved.encoding, saved.outcome, covariance, Training(saved.rows),
        saved.row_columns, saved.firth_profile,
    )  # fmt: skip


def _contents(path: str | os.PathLike[str]) -> Contents:
    name = as_path(path)
    try:
        fields = msgspec.json.decode(name.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FileError(f"Cannot read {name}: {first_line(error)}.") from error
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise FileError(f"{name} is not a logitkit model: it is not valid JSON.") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise FileError(f"{name} is not a logitkit model.")
    version = fields.get("version")
    if isinstance(version, int) and version > VERSION:
        raise FileError(
            f"{name} has format version {version}, and this logitkit reads up to version "
            f"{VERSION}. Upgrade logitkit."
        )
    try:
        if version not in range(1, VERSION + 1):
            raise ValueError("its version is unknown.")
        contents = msgspec.convert(fields, Contents, dec_hook=_array, str_keys=True)
        with np.errstate(all="ignore"):
            check(contents)
    except (ValueError, msgspec.MsgspecError) as error:
        raise FileError(f"The model in {name} is damaged: {first_line(error)}") from error
    return contents


def json_numbers(values: Any) -> Any:
    """A number or an array for JSON, which has no infinity or NaN."""
    array = np.asarray(values, np.float64)
    spelled = array.astype(object)
    spelled[np.isnan(array)] = None
    spelled[array == math.inf] = "inf"
    spelled[array == -math.inf] = "-inf"
    return spelled.tolist()


def _array(kind: type, value: Any) -> np.ndarray:
    try:
        return np.array(value, np.float64)  # reads null, "inf" and "-inf" too
    except OverflowError as error:
        raise ValueError("a number is out of range") from error
