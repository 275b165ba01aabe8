"""The largest problems that are accepted. Anything beyond is refused before it allocates."""

import os

from logitkit.design.streams.budget import available_bytes
from logitkit.errors import InputError, TooLargeError

# Coefficients, over all classes. Without a penalty the whole Hessian must be factored.
MAX_UNPENALISED, MAX_PENALISED = 10_000, 200_000_000
MAX_FILE_COLUMNS, MAX_SVMLIGHT_INDEX = 100_000, 2**24
MAX_SVMLIGHT_TERMS = 1000  # where a formula makes each feature a dense column
MAX_CLASSES = 1000
MAX_ALPHAS = 10_000
MAX_FORMULA_TERMS = 200_000  # as multiplied out, before repeats are merged
MAX_FORMULA_CHARACTERS = 200_000
MAX_EXPRESSION_CHARACTERS = 2_000
MAX_INTERACTION_ORDER = 8
MAX_BASIS_COLUMNS = 100
MAX_CONTRAST_LEVELS = 2000
_SURELY_FITS = 200_000_000  # bytes; asking what is free would cost a small fit more than its work


def check_size(n_coefficients: int, penalised: bool, cause: str = "") -> None:
    """`cause` is a sentence for the message."""
    most = MAX_PENALISED if penalised else MAX_UNPENALISED
    if n_coefficients > most:
        way_on = "" if penalised else " without a penalty (alpha=0.01, l1_ratio=0)"
        message = f"The model would have {n_coefficients:,} coefficients; the limit is {most:,}"
        raise InputError(f"{message}{way_on}. {cause}".strip())


def check_memory(n_values: int, what: str, copies: int = 1, way_on: str = "") -> None:
    """`what` is the plural subject of the message. The work holds `copies` of them at once."""
    size, fault = 8 * n_values, ""
    if hasattr(os, "sysconf") and 3 * size > os.sysconf("SC_PAGE_SIZE") * os.sysconf(
        "SC_PHYS_PAGES"
    ):
        fault = f"{size / 1e9:.1f} GB, over a third of this machine's memory"
    elif copies * size > _SURELY_FITS and copies * size > (free := available_bytes()):
        fault = f"{copies * size / 1e9:.1f} GB, but only {free / 1e9:.1f} GB is free"
    if fault:
        raise TooLargeError(f"{what} need {fault}. {way_on}".strip())
