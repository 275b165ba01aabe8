"""What `logitkit fit` prints: text, or one JSON object."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.inference.results import Method
    from logitkit.model import Model
    from logitkit.paths import CrossValidation

_SCALARS = ("loglik", "deviance", "null_deviance", "aic", "bic", "alpha", "l1_ratio")
_PLAIN = (
    "df_residual", "n_used", "n_missing", "converged", "classes", "positive", "dropped",
    "infinite", "firth", "cov_type",
)  # fmt: skip
_OF_SEARCH = ("alphas", "mean_loss", "se_loss", "alpha_min", "alpha_1se")


class Findings(NamedTuple):
    model: Model
    method: Method | None
    search: CrossValidation | None
    margins: pd.DataFrame | None
    drop1: pd.DataFrame | None

    def as_text(self) -> str:
        from logitkit.output import layout, side_tables

        parts = [str(self.search) if self.search else self.model.summary(self.method)]
        if self.margins is not None:
            parts.append(layout.as_text(side_tables.of_margins(self.margins)))
        if self.drop1 is not None:
            parts.append(layout.as_text(side_tables.of_term_tests(self.drop1, self.model.firth)))
        return "\n\n".join(parts)

    def as_json(self) -> str:
        """The columns of the table have the shape of `coef`."""
        from logitkit.output.model_file import json_numbers

        model, table = self.model, self.model.table(method=self.method)
        columns = table.loc[:, "coef":].items()
        record = {
            "terms": model.terms,
            **{key: json_numbers(own.to_numpy().reshape(model.coef.shape)) for key, own in columns},
            **{name: json_numbers(getattr(model, name)) for name in _SCALARS},
            **{name: getattr(model, name) for name in _PLAIN},
            **table.attrs,
        }
        if self.search is not None:
            record["cv"] = {name: json_numbers(getattr(self.search, name)) for name in _OF_SEARCH}
        for name, side in (("margins", self.margins), ("drop1", self.drop1)):
            if side is not None:
                record[name] = by_column(side) | side.attrs
        return json.dumps(record)


def by_column(table: pd.DataFrame) -> dict[str, Any]:
    from logitkit.output.model_file import json_numbers

    return {
        name: json_numbers(own) if own.dtype.kind == "f" else own.tolist()
        for name, own in table.items()
    }
