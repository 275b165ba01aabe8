"""What a user can say about a file that the file itself leaves open."""

from dataclasses import dataclass

from logitkit.arguments import check_choice, check_whole
from logitkit.errors import InputError, quoted

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, slots=True)
class FileOptions:
    """`logitkit.read` describes them. None leaves the choice to the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    units_row: bool = False
    footer_rows: int | None = None
    strict: bool = True  # whether a malformed line is an error, or a row without values

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{quoted(self.encoding)} is not an encoding. Usual ones are utf-8, cp1252 and "
                "utf-16."
            ) from error
        check_choice("decimal", self.decimal, (".", ",", None))
        for name, least in (("header_row", 1), ("footer_rows", 0)):
            if (value := getattr(self, name)) is not None:
                check_whole(name, value, least)
        if self.delimiter is not None:
            one = _NAMED_DELIMITERS.get(str(self.delimiter), str(self.delimiter))
            if len(one) != 1 or not one.isascii() or one in '"\r\n\0':
                raise InputError(
                    f"delimiter must be one ASCII character, tab or space, not {quoted(one)}."
                )
            object.__setattr__(self, "delimiter", one)


def reading_with(option: str, value: object) -> str:
    """How to set an option, for a message. The command line respells it as a flag."""
    return f"lk.read(path, {option}={value!r})"
