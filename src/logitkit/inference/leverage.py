"""Each observation's score, and how far the fit would move without it.

An observation is one repeat of a row: all of its trials, at its sampling weight.
"""

from typing import NamedTuple

import numpy as np

from logitkit.data.rows import Batch
from logitkit.loss import Loss
from logitkit.matrix.blocks import row_forms
from logitkit.typedefs import Array

_FULL_LEVERAGE = 1 - 1e-9


class Leverage(NamedTuple):
    hat: Array
    deleted: Array  # the residual under the fit without it, to one Newton step; NaN if hat is 1
    shift: Array  # the square of that step, in standard errors


def leverage(loss: Loss, batch: Batch, coef: Array, root: Array, sizes: Array) -> Leverage:
    """`coef`, and `root` of the inverse Hessian, are centred."""
    family, forms = loss.family, row_forms(batch.X, root)
    _, residual, curvature = family.row_terms(batch.scores(coef), batch.y)
    if residual.ndim == 1:
        hat = sizes * curvature * forms
        deleted = sizes * residual / np.where(hat < _FULL_LEVERAGE, 1 - hat, np.nan)
        return Leverage(hat, deleted, deleted**2 * forms)
    hats = np.array([sizes * family.hessian_times(curvature, form) for form in forms]).T
    rest = np.eye(len(forms)) - _FULL_LEVERAGE * hats
    deleted = np.linalg.solve(rest, (sizes * residual).T[..., None])[..., 0].T
    shift = np.einsum("ki,kli,li->i", deleted, forms, deleted)
    return Leverage(np.einsum("ikk->i", hats), deleted, shift)
