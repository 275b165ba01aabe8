"""The DATA argument, with the options that say how to read it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

if TYPE_CHECKING:
    from logitkit.design.tables import Table


@dataclass(frozen=True)
class DataFile:
    """The first field is the argument, and each further one an option of every command."""

    path: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A CSV (perhaps compressed), TSV or Parquet file, or a quoted pattern for several.",
        ),
    ]

    def open(self) -> "Table":
        from logitkit.design.tables import open_table

        return open_table(self.path)


def with_data_file(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of a `DataFile` in place of the command's parameter `data`."""
    own = inspect.signature(command).parameters
    if "data" not in own:
        return command
    fields = inspect.signature(DataFile).parameters
    argument, *options = fields.values()
    parameters = [argument if name == "data" else p for name, p in own.items()] + options

    @functools.wraps(command)
    def run(**given: Any) -> None:
        data = DataFile(**{name: given.pop(name) for name in fields})
        command(data=data, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
