"""Lets commands share a group of options, as a parameter whose type is a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each group's fields. One that has no default takes the group's place."""
    own = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in own.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }
    first: list[inspect.Parameter] = []
    last: list[inspect.Parameter] = []
    for name, parameter in own.items():
        for field in groups[name].values() if name in groups else [parameter]:
            is_shared_option = name in groups and field.default is not field.empty
            (last if is_shared_option else first).append(field)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {
            name: own[name].annotation(**{field: given.pop(field) for field in fields})
            for name, fields in groups.items()
        }
        command(**made, **given)

    run.__signature__ = inspect.Signature(first + last)  # type: ignore[attr-defined]
    run.__annotations__ = {field.name: field.annotation for field in first + last}
    return run
