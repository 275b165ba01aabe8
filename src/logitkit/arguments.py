"""Checks of arguments that more than one door needs."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from logitkit.errors import InputError, InputTypeError, quoted, suggestion


def checked_call[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Gives a misspelt keyword the same kind of error as any other bad input.

    It looks at the arguments only after a call has failed, so that good calls pay nothing.
    """

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except TypeError:
            _refuse_mismatch(function, args, kwargs)
            raise

    return call


def _refuse_mismatch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    signature, name = inspect.signature(function), function.__qualname__.removesuffix(".__init__")
    parameters = signature.parameters.values()
    known = [p.name for p in parameters if p.kind != p.POSITIONAL_ONLY and p.name != "self"]
    for keyword in kwargs:
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            check_keyword(name, keyword, known)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputTypeError(f"{name}: {error}.") from None


def check_keyword(function: str, keyword: str, known: Collection[str]) -> None:
    if keyword not in known:
        hint = suggestion(keyword, known) or f" The keywords are {', '.join(known)}."
        raise InputTypeError(f"{function} has no keyword {quoted(keyword)}.{hint}") from None


def check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if not (isinstance(value, str | None) and value in choices):
        shown = " or ".join(repr(choice) for choice in choices if choice)
        raise InputError(f"{name} must be {shown}, not {quoted(value)}.")


def check_whole(name: str, value: Any, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {quoted(value)}.")


def is_strict(invalid: Any) -> bool:
    """Whether a row that cannot be used is an error."""
    if type(invalid) is not str or invalid != "error":  # one row's prediction must not wait
        check_choice("invalid", invalid, ("error", "nan"))
    return bool(invalid == "error")


def checked_l1_ratio(l1_ratio: Any) -> float:
    if not (isinstance(l1_ratio, float | Real) and 0 <= float(l1_ratio) <= 1):
        raise InputError(f"l1_ratio must lie between 0 and 1, not {quoted(l1_ratio)}.")
    return float(l1_ratio)


def checked_alpha(alpha: Any) -> float:
    if not (isinstance(alpha, float | Real) and 0 <= float(alpha) < math.inf):
        raise InputError(f"alpha must be a number, 0 or more, not {quoted(alpha)}.")
    return float(alpha)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"A file's path is needed here, not {type(path).__name__}.")
    return Path(os.path.expanduser(path))
