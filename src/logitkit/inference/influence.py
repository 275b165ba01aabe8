"""How well each training row is fitted, and how much it sways the fit."""

import numpy as np

from logitkit.data.rows import Batch
from logitkit.design.response import observations
from logitkit.family import Multinomial, binomial
from logitkit.inference.covariance import root_at
from logitkit.inference.leverage import leverage
from logitkit.inference.training import Fitted
from logitkit.typedefs import Array

_COLUMNS = ("hat", "cooks", "probability", "pearson", "deviance", "standardized")


def influence(fitted: Fitted) -> tuple[dict[str, Array], Array]:
    """The columns of the table, and the positions in the data of its rows."""
    design, loss = fitted.design, fitted.optimum.loss
    coef = loss.centred(fitted.point.theta)
    repeats, all_sizes = observations(design.response, fitted.fit.weighting)
    root = loss.centred(root_at(fitted.optimum, fitted.point.hessian))

    def of_batch(batch: Batch) -> list[Array]:
        sizes, scores, y = all_sizes[batch.rows], batch.scores(coef), batch.y
        hat, _, shift = leverage(loss, batch, coef, root, sizes)
        value, residual, curvature = loss.family.row_terms(scores, y)
        if isinstance(loss.family, Multinomial):
            probability, pearson, sign = np.exp(-value), np.sqrt(np.expm1(value)), np.ones(1)
        else:
            probability, sign = binomial.sigmoid(scores), -np.sign(residual)
            pearson = np.where(residual != 0, -residual / np.sqrt(curvature), 0.0)
            value = value if design.response.trials is None else value - binomial.saturated_loss(y)
        deviance = sign * np.sqrt(2 * sizes * np.maximum(value, 0.0))
        standardized = np.where(np.isnan(shift), np.nan, deviance / np.sqrt(1 - hat))
        cooks = shift / fitted.fit.rank
        return [
            np.array([hat, cooks, probability, np.sqrt(sizes) * pearson, deviance, standardized])
        ]

    used = np.flatnonzero(repeats)
    values = np.concatenate(loss.rows.reduce(of_batch), axis=1)[:, used]
    columns = dict(zip(_COLUMNS, values, strict=True))
    if isinstance(loss.family, Multinomial):
        del columns["standardized"]  # a row's leverage is a matrix, of which hat is the trace
    return columns, used if design.kept_rows is None else np.flatnonzero(design.kept_rows)[used]
