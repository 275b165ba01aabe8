"""The HTML report. Only `page` and what it imports need the extra's libraries."""

import os
from typing import Any

from logitkit import extras
from logitkit.arguments import as_path, check_keyword, checked_call
from logitkit.design.streams.opening import as_stream
from logitkit.design.streams.stream import is_streamed
from logitkit.design.tables import is_table, open_table
from logitkit.errors import InputTypeError
from logitkit.inference.evaluation.given import Given
from logitkit.model import Model
from logitkit.output.atomic import replacing
from logitkit.report import sample

__all__ = ["write_report"]

_OF_ROWS = ("weights", "sampling_weights", "trials", "offset")
_KEYWORDS = (
    "title",
    "folds",
    "missing",
    "invalid",
    "groups",
    "seed",
    "cost_fp",
    "cost_fn",
    "memory",
)


@checked_call
def write_report(
    model: Model, path: str | os.PathLike[str], data: Any = None, y: Any = None, *,
    title: str | None = None, folds: Any = None, missing: str | None = None, **keywords: Any,
) -> None:  # fmt: skip
    """Write one HTML file: what the model found, how well it does, and what to beware of.

    Parameters
    ----------
    data, y : optional
        The rows to judge the model on, and to average its effects over. By default the training
        rows. A loaded model has none, so its report without `data` says what is left out.
    title : str, optional
    folds, missing, **keywords : optional
        Those of `Model.evaluate`, except `level`.

    Examples
    --------
    >>> import pathlib, tempfile, logitkit as lk
    >>> model = lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(model, path := pathlib.Path(folder, "report.html"))
    ...     "9.00 times the odds" in path.read_text(encoding="utf-8")
    True
    """
    extras.require("report", "The report", "jinja2", "matplotlib")
    from logitkit.report.page import render

    if not isinstance(model, Model):
        raise InputTypeError(f"A report is of a fitted model, not of {type(model).__name__}.")
    if not isinstance(title, str | None):
        raise InputTypeError(f"title must be text, not {type(title).__name__}.")
    for keyword in keywords:
        check_keyword("report", keyword, _KEYWORDS + _OF_ROWS)
    with replacing(as_path(path)) as draft:  # a path that cannot be written fails before the work
        evaluation, rows, invalid = None, None, keywords.get("invalid", "error")
        per_row = [keywords.get(name) for name in _OF_ROWS]
        if model._results.training.has_rows or any(v is not None for v in (data, y, folds)):
            strict, memory = invalid == "error", keywords.pop("memory", None)
            # Cross-validation needs the rows in memory, so for it a file is not streamed unasked.
            if folds is None or memory is not None or is_streamed(data):
                data = as_stream(data, memory, strict) or data
            if is_table(data) and not is_streamed(data):
                data = open_table(data, strict)
            evaluation = model.evaluate(data, y, folds=folds, missing=missing, **keywords)
            if data is None:
                rows = sample.of_training_rows(model._results)
            else:
                given = Given._make([data, y, *per_row, missing, invalid])
                rows = sample.of_data(model._results, given, evaluation)
        draft.write_text(render(model, evaluation, rows, title), encoding="utf-8")
