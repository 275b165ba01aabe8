"""Puts users' names on a plot as the text that they are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from logitkit.output.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Matplotlib would otherwise typeset what lies between dollar signs.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_CHARACTERS_PER_INCH = 13
_ROW_SHARE = 0.42
_LEAST_ROOM = 12
_CONTEXT = 4  # characters kept before the place where names differ


def label(ax: Axes, name: object, share: float = 0.8) -> str:
    """`name`, short enough for that share of the figure's width, in glyphs that can be drawn."""
    return _shortened([_spelled(ax, name)], _room(ax, share))[0]


def _spelled(ax: Axes, name: object) -> str:
    text = printable(str(name))
    if not (text.isascii() or _viewer_draws_text(ax)):
        known = _drawable(_font_files())
        text = "".join(c if ord(c) in known else ascii(c)[1:-1] for c in text)
    return text


def _shortened(texts: list[str], room: int) -> list[str]:
    """Cut in the middle, since most names differ at their ends; or so as to tell them apart."""
    head, tail, stub = room // 2 - 1, room // 2, room // 4
    cut = {text: text if len(text) <= room else f"{text[:head]}…{text[-tail:]}" for text in texts}
    alike: dict[str, list[str]] = {}
    for text, short in cut.items():
        alike.setdefault(short, []).append(text)
    for group in alike.values():
        if len(group) > 1 and room >= _LEAST_ROOM:
            same = next(i for i, own in enumerate(zip_longest(*group)) if len(set(own)) > 1)
            start = max(same - _CONTEXT, stub + 1)
            rests = _shortened([text[start:] for text in group], room - stub - 1)
            cut |= {text: f"{text[:stub]}…{rest}" for text, rest in zip(group, rests, strict=True)}
    return [cut[text] for text in texts]


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Labels the rows at y = 0, 1, ..., from the top down."""
    room = _room(ax, _ROW_SHARE)
    texts = _shortened([_spelled(ax, name) for name in names], _room(ax, 2 * _ROW_SHARE))
    ax.set_yticks(range(len(names)), [_folded(text, room) for text in texts], **LITERAL)
    for text in ax.get_yticklabels():
        if "\n" in text.get_text():
            text.set(fontsize="small", linespacing=1.1)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, pad=6)


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], **placement: Any) -> None:
    """Of pairs (artist, name)."""
    if not entries:
        return
    # Names are set afterwards, because a legend skips those that start with an underscore.
    artists = [artist for artist, _ in entries]
    names = ["name"] * len(entries)
    box = ax.legend(artists, names, fontsize="small", frameon=False, handlelength=1.2, **placement)
    names = _shortened([_spelled(ax, name) for _, name in entries], _room(ax, 0.55))
    for text, name in zip(box.get_texts(), names, strict=True):
        text.update({"text": name, **LITERAL})


def legend_above(ax: Axes, entries: Sequence[tuple[Any, object]]) -> None:
    """For plots whose marks can lie anywhere."""
    longest = max((len(label(ax, name, 0.55)) for _, name in entries), default=0)
    legend(
        ax, entries, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0, columnspacing=1,
        ncols=max(_room(ax, 0.6) // (longest + 4), 1),
    )  # fmt: skip


def _room(ax: Axes, share: float) -> int:
    """How many characters fit in that share of the figure's width."""
    return max(
        int(share * ax.figure.bbox.width / ax.figure.dpi * _CHARACTERS_PER_INCH), _LEAST_ROOM
    )


def _folded(text: str, room: int) -> str:
    """In two lines if it needs them, broken at a space if there is one near the middle."""
    if len(text) <= room:
        return text
    spaces = [i for i in range(len(text) - room - 2, room + 2) if text[i : i + 1] == " " and i > 0]
    at = min(spaces, key=lambda i: abs(2 * i - len(text)), default=len(text) // 2)
    return f"{text[:at]}\n{text[at:].removeprefix(' ')}"


def _viewer_draws_text(ax: Axes) -> bool:
    import matplotlib

    is_svg = ax.figure.canvas.get_default_filetype() == "svg"
    return is_svg and matplotlib.rcParams["svg.fonttype"] == "none"


def _font_files() -> tuple[str, ...]:
    """Matplotlib falls back through the families in its settings."""
    from matplotlib.font_manager import FontProperties, findfont

    return tuple(findfont(FontProperties(family=[own])) for own in FontProperties().get_family())


@functools.lru_cache(maxsize=4)
def _drawable(font_files: tuple[str, ...]) -> frozenset[int]:
    from matplotlib.font_manager import get_font

    return frozenset(code for file in font_files for code in get_font(file).get_charmap())
