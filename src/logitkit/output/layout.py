"""A summary as terminal text or as HTML. Users' names stay text in both."""

import html
import textwrap
import unicodedata

from logitkit.output.summary import Summary
from logitkit.output.text import printable

_WIDTH = 88


def as_text(summary: Summary) -> str:
    terms, *numbers = (
        [printable(cell) for cell in column] for column in zip(*summary.rows, strict=True)
    )
    width = max(map(_width, [summary.header[0], *terms]))
    columns = [[cell + " " * (width - _width(cell)) for cell in [summary.header[0], *terms]]]
    for heading, cells in zip(summary.header[1:], numbers, strict=True):
        aligned = [heading, *_on_the_point(cells)]
        width = max(map(len, aligned))
        columns.append([cell.rjust(width) for cell in aligned])
    heading, *rows = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    rule = "-" * _width(heading)

    def wrapped(lines: list[str]) -> list[str]:
        return [
            textwrap.fill(
                printable(line),
                max(len(rule), _WIDTH),
                subsequent_indent="  ",
                break_on_hyphens=False,
            )
            for line in lines
        ]

    top = wrapped([summary.title, *summary.warnings, *summary.description])
    return "\n".join([*top, "", heading, rule, *rows, rule, *wrapped(summary.notes)])


def as_html(summary: Summary) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ["left"] + ["right"] * (len(cells) - 1)
        inner = (
            f'<{tag} style="text-align:{side};padding:0.2em 0.6em">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    def lines(texts: list[str]) -> str:
        return "<br>".join(map(html.escape, texts))

    warnings = f'<p style="color:#d33"><strong>{lines(summary.warnings)}</strong></p>'
    # The classes stop a notebook from reading $...$ in a name as mathematics.
    return (
        '<div class="logitkit tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{html.escape(summary.title)}</strong></p>"
        f"{warnings if summary.warnings else ''}<p>{lines(summary.description)}</p>"
        '<table style="font-variant-numeric:tabular-nums">'
        f"<thead>{row('th', summary.header)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in summary.rows)}</tbody></table>"
        f"<p>{lines(summary.notes)}</p></div>"
    )


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad on the right, so that decimal points line up once the cells are right-aligned."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails)
    return [
        cell if cell.lstrip("+-").isalpha() else cell + " " * (longest - tail)
        for cell, tail in zip(cells, tails, strict=True)
    ]


def _width(text: str) -> int:
    """Terminal cells: East Asian characters take two, combining marks none."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
