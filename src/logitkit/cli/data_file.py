"""The DATA argument, with the options that say how to read it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from logitkit.cli.console import say

if TYPE_CHECKING:
    from logitkit.design.streams.stream import Stream
    from logitkit.design.tables import Table


@dataclass(frozen=True)
class DataFile:
    """The first field is the argument, and each further one an option of every command."""

    path: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A CSV, TSV, xlsx, Parquet or svmlight file, or a quoted pattern for several.",
        ),
    ]
    encoding: Annotated[
        str, Option(metavar="NAME", help="Of a text file, such as cp1252 or utf-16.")
    ] = "utf-8"
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="Between cells. Default: , ; | or tab, as fits.")
    ] = None
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, . or , if the file is unclear.")
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number from 1.")
    ] = None
    header_row: Annotated[
        int | None, Option(metavar="N", min=1, help="The row with the names, counting from 1.")
    ] = None
    units_row: Annotated[bool, Option("--units-row", help="Skip the row under the header.")] = False
    footer_rows: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Rows to skip at the end. Default: totals and footnotes."),
    ] = None
    memory: Annotated[
        str | None,
        Option(metavar="SIZE", help="Read in pieces, within such as 1GB. Default: if need be."),
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Of a Dask cluster, whose workers read DATA.")
    ] = None

    def open(self, strict: bool = True) -> Table | Stream:
        """Unless `strict`, a malformed line is a row without values."""
        from logitkit.design.files.options import FileOptions
        from logitkit.design.files.reading import read_table
        from logitkit.design.streams.opening import file_stream

        given = asdict(self)
        path, memory, scheduler = (given.pop(name) for name in ("path", "memory", "scheduler"))
        options = FileOptions(**given, strict=strict)
        if stream := file_stream(path, options, memory, scheduler):
            stream.tell = say
            return stream
        table = read_table(path, options)
        for note in table.notes:
            say(note)
        return table
