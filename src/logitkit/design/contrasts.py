"""How a categorical factor's levels become columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.typedefs import Label


@dataclass(frozen=True)
class Coding:
    """What C(...) asks for."""

    kind: str = "treatment"  # or the name of one of formulaic's contrasts
    reference: Any = None
    levels: tuple[Label, ...] | None = None


@dataclass(frozen=True)
class Contrast:
    """A coding other than treatment: a row for each level, and a name for each column."""

    fields: tuple[str, ...]
    matrix: np.ndarray


def _treatment(base: Any = None, *, reference: Any = None) -> tuple[str, Any]:
    return "treatment", reference if base is None else base


def _fixed(kind: str) -> Callable[[], tuple[str, Any]]:
    return lambda: (kind, None)


CONTRASTS: dict[str, Callable[..., tuple[str, Any]]] = {
    "contr.treatment": _treatment,
    "Treatment": _treatment,
    **{
        spelling: _fixed(kind)
        for kind in ("sum", "helmert", "diff", "poly")
        for spelling in (f"contr.{kind}", kind.title())
    },
}


def learn_contrast(kind: str, levels: tuple[Label, ...]) -> Contrast | None:
    if kind == "treatment" or len(levels) < 2:
        return None
    from formulaic.transforms import ContrastsRegistry

    contrasts = getattr(ContrastsRegistry, kind)()
    matrix = contrasts.get_coding_matrix(list(levels))
    pattern = contrasts.get_factor_format(levels)
    fields = tuple(pattern.format(name="", field=field)[1:-1] for field in matrix.columns)
    return Contrast(fields, matrix.to_numpy(np.float64))
