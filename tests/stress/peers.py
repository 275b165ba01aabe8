"""Other libraries' answers, or None where they have none. They often stop short on such data."""

import warnings
from contextlib import contextmanager, suppress

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

_MOST_CELLS = 20_000


@contextmanager
def _tolerated():
    with warnings.catch_warnings(), suppress(ValueError, ArithmeticError):
        warnings.simplefilter("ignore")
        yield


def unpenalised(A, counts, offset):
    """Coefficients and classical errors, with a row for each class but the first."""
    weights, scale = counts.sum(axis=1), np.abs(A).max(axis=0)
    if A.size > _MOST_CELLS or (counts.shape[1] > 2 and (weights != 1).any()):
        return None
    with _tolerated():
        if counts.shape[1] == 2:
            fit = sm.GLM(
                counts[:, 1] / weights, A / scale, sm.families.Binomial(), offset[:, 1],
                var_weights=weights,
            ).fit(tol=1e-11, maxiter=30)  # fmt: skip
        else:
            fit = sm.MNLogit(counts.argmax(axis=1), A / scale).fit(disp=False)
        return fit.params.T / scale, fit.bse.T / scale
    return None


def penalised(A, counts, offset, skip, lasso, ridge):
    """Columns are rescaled so that one strength serves them all."""
    lasso, ridge, X = lasso[skip:], ridge[skip:], A[:, skip:]
    scale = lasso if lasso.any() else np.sqrt(ridge)
    if A.size > _MOST_CELLS or offset.any() or not scale.all():
        return None
    l1, l2 = lasso / scale, ridge / scale**2
    if not np.allclose(l2, l2[0], rtol=1e-9, atol=0):
        return None
    (row, y), centre = np.nonzero(counts), X.mean(axis=0) * skip
    peer = LogisticRegression(
        C=1 / (l1[0] + l2[0]), l1_ratio=l1[0] / (l1[0] + l2[0]), fit_intercept=bool(skip),
        solver="saga" if l1[0] else "newton-cholesky", tol=1e-9, max_iter=100, random_state=0,
    )  # fmt: skip
    with _tolerated():
        coef = peer.fit(((X - centre) / scale)[row], y, counts[row, y]).coef_ / scale
        return np.column_stack([peer.intercept_ - coef @ centre, coef])[:, 1 - skip :]
    return None
