"""The arguments of `fit`, which `path` and `cv` share, as a design and options."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.arguments import check_choice, checked_alpha, checked_l1_ratio
from logitkit.design.design import Design, Reading
from logitkit.design.from_arrays import design_from_arrays
from logitkit.design.response import Weighting, chosen_weights
from logitkit.design.streams.budget import Budget
from logitkit.design.streams.opening import as_stream, can_be_streamed
from logitkit.design.streams.stream import is_streamed
from logitkit.errors import IN_PARTS, InputError, TooLargeError, quoted
from logitkit.fitting.options import Options
from logitkit.solvers.gradient_descent import GradientDescent


def read_request(given: Mapping[str, Any], name: str = "fit") -> tuple[Design, Options]:
    """`given` has every parameter of `fit`, and perhaps `groups`."""
    first = _only(name, given["formula_or_X"], given["formula"], given["X"])
    second = _only(name, given["data_or_y"], given["data"], given["y"])
    check_choice("missing", given["missing"], ("error", "drop"))
    weights, weighting = chosen_weights(given["weights"], given["sampling_weights"])
    reading = Reading(
        given["positive"], weights, given["trials"], given["offset"], weighting, given["missing"],
        _flag("intercept", given["intercept"]), groups=given.get("groups", given["cluster"]),
        groups_role="groups" if "groups" in given else "cluster",
    )  # fmt: skip
    options = Options(
        checked_alpha(given["alpha"]), checked_l1_ratio(given["l1_ratio"]),
        _flag("standardize", given["standardize"]), given["penalty_factor"], given["bounds"],
        _descent(given["solver"]), _flag("firth", given["firth"]),
    )  # fmt: skip
    if options.firth:
        _check_firth(options, weighting)
    is_formula = isinstance(first, str) and given["X"] is None
    if is_formula and not reading.intercept:
        raise InputError("In a formula, leave the intercept out with - 1, as in 'y ~ x - 1'.")
    rows = second if is_formula else first
    # Cross-validation needs the rows in memory, so for it a file is not streamed unasked.
    if name == "cv" and (given["memory"] is not None or is_streamed(rows)):
        raise InputError(
            f"Cross-validation does not work on {IN_PARTS}. Choose alpha on a sample that fits in "
            "memory, or fit a path and evaluate it on other rows."
        )
    text, y = (first, None) if is_formula else (None, second)
    stream = None if name == "cv" else as_stream(rows, given["memory"])
    if stream is None:
        try:
            return _in_memory(text, rows, y, reading), options
        except TooLargeError:  # a small file can have a large design
            if name == "cv" or not can_be_streamed(rows):
                raise
        stream = as_stream(rows, Budget.available().total)
        assert stream is not None
    from logitkit.design.streams.design import design_from_stream

    return design_from_stream(stream, text, y, reading), options


def _in_memory(text: str | None, rows: Any, y: Any, reading: Reading) -> Design:
    if text is None:
        return design_from_arrays(rows, y, reading)
    from logitkit.design.from_formula import design_from_formula

    return design_from_formula(text, rows, reading)


def _check_firth(options: Options, weighting: Weighting) -> None:
    if options.alpha or options.bounds is not None or options.penalty_factor is not None:
        raise InputError(
            "Firth's estimate has its own penalty. Give it no alpha, factors or bounds."
        )
    if options.descent is not None:
        raise InputError("Firth's estimate is not found by gradient descent. Leave the solver out.")
    if weighting == "sampling":
        raise InputError(
            "Firth's correction does not hold under sampling weights, because the weighted "
            "likelihood is not that of the data. Leave one of the two out."
        )


def _only(name: str, *spellings: Any) -> Any:
    given = [value for value in spellings if value is not None]
    if len(given) != 1:
        raise InputError(f"Call {name}(formula, data) or {name}(X, y).")
    return given[0]


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {quoted(value)}.")
    return bool(value)


def _descent(solver: Any) -> GradientDescent | None:
    if solver is None or isinstance(solver, GradientDescent):
        return solver
    if solver not in ("auto", "gd"):
        raise InputError(
            f"solver must be 'auto', 'gd' or a GradientDescent(...), not {quoted(solver)}."
        )
    return GradientDescent() if solver == "gd" else None
