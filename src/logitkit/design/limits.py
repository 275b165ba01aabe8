"""The largest problems that are accepted. Anything beyond is refused before it allocates."""

from __future__ import annotations

import os

from logitkit.errors import InputError

MAX_TERMS = 10_000
MAX_FORMULA_CHARACTERS = 200_000
MAX_EXPRESSION_CHARACTERS = 2_000
MAX_INTERACTION_ORDER = 8
MAX_BASIS_COLUMNS = 100


def check_size(n_rows: int, n_terms: int, cause: str = "") -> None:
    """`n_rows` is 0 where the design is not copied. `cause` is a sentence for the message."""
    if n_terms > MAX_TERMS:
        raise InputError(
            f"The model would have {n_terms:,} coefficients; the limit is {MAX_TERMS:,}. {cause}"
        )
    if n_rows and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if 8 * n_rows * n_terms > memory / 3:
            raise InputError(
                f"{n_rows:,} rows by {n_terms:,} coefficients need "
                f"{8e-9 * n_rows * n_terms:.1f} GB, over a third of this machine's memory. {cause}"
            )
