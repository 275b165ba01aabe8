"""Refuses a fit that memory cannot hold. Where that is in doubt, the fit is tried."""

from logitkit.data.rows import Rows
from logitkit.data.threads import thread_count
from logitkit.design.limits import MAX_UNPENALISED, check_memory
from logitkit.errors import TooLargeError

_LEAST_SPARE_BYTES = 100_000_000
_SURELY_FITS = 1_000_000  # values
_WAY_ON = "Use a penalty (alpha=0.01, l1_ratio=0)."


def check_budget(n_coefficients: int, spare_bytes: int, cause: str) -> None:
    """Each thread adds up a Hessian of its own, and a few more wait or are being factored."""
    needed = 8 * n_coefficients**2 * (2 * thread_count() + 4)
    if needed > max(spare_bytes, _LEAST_SPARE_BYTES):
        raise TooLargeError(
            f"Fitting {n_coefficients:,} coefficients needs {needed / 1e9:.1f} GB beside the rows. "
            f"Raise the memory budget, or use a penalty (alpha=0.01, l1_ratio=0). {cause}".strip()
        )


def check_hessian(rows: Rows, size: int) -> None:
    """Without a penalty, the errors need it whole even where the solver does not."""
    # A larger model is fitted only if it is completely separated, which takes no Hessian.
    if size**2 > _SURELY_FITS and size <= MAX_UNPENALISED:
        check_memory(size**2, f"The variances and covariances of {size:,} coefficients", 5, _WAY_ON)
    n_pairs = rows.n_scores * (rows.n_scores - 1) // 2
    if n_pairs * rows.n_rows > _SURELY_FITS and not (rows.on_device or rows.is_parted):
        what = f"The pairs of {rows.n_scores:,} classes"
        check_memory(n_pairs * rows.batch_height(), what, 3, _WAY_ON)


def check_coefficients(rows: Rows) -> None:
    """A penalised fit needs no Hessian, but its solver holds many vectors of them."""
    if (size := rows.n_scores * rows.n_columns) > _SURELY_FITS:
        check_memory(size, f"The {size:,} coefficients of this fit", copies=10)


def check_class_blocks(rows: Rows) -> None:
    """For the methods that factor a Gram for each class."""
    what = f"The Hessians of {rows.n_scores:,} classes on {rows.n_columns:,} columns"
    check_memory(rows.n_scores * rows.n_columns**2, what, 3, "Use fewer of either, or the lasso.")
