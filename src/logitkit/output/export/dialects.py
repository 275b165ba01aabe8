"""How each database spells names, values and the reading of a column."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from logitkit.errors import ExportError, InputError, listed, quoted
from logitkit.typedefs import Label

_TRUTH = dict.fromkeys(["yes", "true", "t"], "true") | dict.fromkeys(["no", "false", "f"], "false")


@dataclass(frozen=True)
class Dialect:
    """In the templates, {0} is a column or an expression."""

    title: str
    read_number: str
    read_text: str
    infinity: str
    quote: str = '"'
    character: str = "CHR({0})"
    greatest: str = "GREATEST"
    is_number: str | None = None  # where reading a number does not fail on other text
    nan_as_null: str = "{0}"  # where NaN exists, it compares as larger than any number
    as_double: str = "{0}"  # of a literal
    flushed: str = "{0}"  # where underflow is an error
    total_exp: str = "EXP({0})"  # of any finite number, without an error
    computed_once: str = ""  # keeps a subquery from being copied into each use of its columns
    name_bytes: int | None = None  # names are cut to this length, if case tells them apart
    escapes_backslash: bool = False
    guesses_booleans: bool = False  # reads a CSV column of yes and no as true and false

    def name(self, name: str) -> str:
        if not name:
            raise ExportError("SQL cannot refer to a column or table with an empty name.")
        return self.quote + _storable(name).replace(self.quote, 2 * self.quote) + self.quote

    def text(self, text: str) -> str:
        """Control characters go by their codes, so that no editor or terminal acts on them."""
        parts = re.split(r"([\x01-\x1f\x7f-\x9f])", _storable(text))
        spelled = [
            self.character.format(ord(part)) if i % 2 else self._plain_text(part)
            for i, part in enumerate(parts)
        ]
        return spelled[0] if len(parts) == 1 else f"({' || '.join(spelled)})"

    def number(self, number: float) -> str:
        """Always with an exponent, without which DuckDB reads a DECIMAL, and all an integer."""
        if math.isnan(number):
            return self.as_double.format("NULL")
        if math.isinf(number):
            return self.infinity if number > 0 else f"(-{self.infinity})"
        digits = repr(float(number)).removesuffix(".0")
        return digits if "e" in digits else f"{digits}e0"

    def label(self, label: Label) -> str:
        if isinstance(label, str):
            return self.text(label)
        return self.number(label) if isinstance(label, float) else str(label).upper()

    def read_levels(self, name: str, levels: Iterable[Label]) -> str:
        """A text column, even if the engine has turned these levels of it into booleans."""
        column = self.name(name)
        text, levels = self.read_text.format(column), list(levels)
        # A fit trims the cells of a file, and a database that loads the same file does not.
        if all(str(level) == str(level).strip() for level in levels):
            text = f"TRIM({text})"
        words = {_TRUTH[word]: v for v in levels if (word := str(v).lower()) in _TRUTH}
        if not (self.guesses_booleans and words):
            return text
        branches = (
            f"WHEN TYPEOF({column}) = 'BOOLEAN' AND {text} = '{truth}' THEN {self.label(level)}"
            for truth, level in words.items()
        )
        return f"CASE {' '.join(branches)} ELSE {text} END"

    def check_distinct(self, names: Iterable[str]) -> None:
        seen: dict[bytes, str] = {}
        for name in names:
            spelled = _storable(name).encode()
            key = spelled.lower() if self.name_bytes is None else spelled[: self.name_bytes]
            if key in seen:
                raise ExportError(
                    f"{self.title} cannot tell the columns {listed([seen[key], name])} apart. "
                    "Rename one in the data, and fit again."
                )
            seen[key] = name

    def _plain_text(self, text: str) -> str:
        literal = "'" + text.replace("'", "''") + "'"
        # This form means the same whatever standard_conforming_strings is set to.
        is_escaped = self.escapes_backslash and "\\" in text
        return "E" + literal.replace("\\", "\\\\") if is_escaped else literal


DUCKDB = Dialect(
    "DuckDB",
    read_number="TRY_CAST({0} AS DOUBLE)",
    read_text="CAST({0} AS VARCHAR)",
    infinity="'Infinity'::DOUBLE",
    nan_as_null="NULLIF({0}, 'NaN'::DOUBLE)",
    guesses_booleans=True,
)
SQLITE = Dialect(
    "SQLite",
    read_number="CAST({0} AS REAL)",
    read_text="CAST({0} AS TEXT) COLLATE BINARY",
    infinity="9e999",
    quote="`",  # in double quotes, a misspelled name would be taken for a text
    character="CHAR({0})",
    greatest="MAX",
    is_number="{0} = CAST({0} AS NUMERIC)",  # '' and 'NA' would be cast to 0
    computed_once=" LIMIT -1 OFFSET 0",
)
POSTGRES = Dialect(
    "PostgreSQL",
    # A boolean cannot be cast to a double, and the model does not know the column's type.
    read_number="CASE {0}::text WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {0}::text::float8 END",
    read_text="{0}::text",
    infinity="'Infinity'::float8",
    nan_as_null="NULLIF({0}, 'NaN'::float8)",
    as_double="({0})::float8",
    flushed="({0} + 1e-140 - 1e-140)",
    total_exp="COALESCE(EXP(NULLIF(LEAST(GREATEST({0}, -700), 700), 700)), 'Infinity')",
    computed_once=" OFFSET 0",
    name_bytes=63,
    escapes_backslash=True,
)
_BY_NAME = {"duckdb": DUCKDB, "sqlite": SQLITE, "postgres": POSTGRES, "postgresql": POSTGRES}


def dialect_named(name: object) -> Dialect:
    if not (isinstance(name, str) and name.lower() in _BY_NAME):
        raise InputError(f"dialect must be 'duckdb', 'sqlite' or 'postgres', not {quoted(name)}.")
    return _BY_NAME[name.lower()]


def _storable(text: str) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ExportError(
            f"SQL cannot hold {quoted(text)}, which has a NUL or is not valid Unicode. Change it "
            "in the data, and fit again."
        )
    return text
