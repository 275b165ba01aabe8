"""What `logitkit fit --json` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitkit.model import Model
    from logitkit.paths import CrossValidation

_SCALARS = ("loglik", "deviance", "null_deviance", "aic", "bic", "alpha", "l1_ratio")
_PLAIN = ("df_residual", "n_used", "n_missing", "converged", "classes", "positive", "dropped")
_OF_SEARCH = ("alphas", "mean_loss", "se_loss", "alpha_min", "alpha_1se")


def as_record(model: Model, search: CrossValidation | None) -> dict[str, Any]:
    """The columns of the table have the shape of `coef`."""
    from logitkit.output.model_file import json_numbers

    table = model.table()
    columns = table.loc[:, "coef":].items()
    record = {
        "terms": model.terms,
        **{name: json_numbers(own.to_numpy().reshape(model.coef.shape)) for name, own in columns},
        **{name: json_numbers(getattr(model, name)) for name in _SCALARS},
        **{name: getattr(model, name) for name in _PLAIN},
        **table.attrs,
    }
    if search is not None:
        record["cv"] = {name: json_numbers(getattr(search, name)) for name in _OF_SEARCH}
    return record
