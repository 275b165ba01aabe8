"""A model as SQL."""

import contextlib

from logitkit.design.response import Outcome
from logitkit.errors import ExportError, InputError, quoted
from logitkit.inference.results import Results
from logitkit.output.export.dialects import SQLITE, Dialect, dialect_named
from logitkit.output.export.graph import Op
from logitkit.output.export.sql_text import SqlText, chain
from logitkit.output.export.translation import Translation, refusing_deep_nesting, translate

# Operations as written out: in one factor, and in all. The second is some 50 MB of text.
_MAX_FACTOR_SIZE, _MAX_SIZE = 50_000, 1_000_000


def to_sql(results: Results, dialect: str = "duckdb", table: str | None = None) -> str:
    """An expression for the probability or, with `table`, a SELECT that scores its rows.

    Past two classes, the expression is a select list with a column for each.
    """
    spelling, outcome = dialect_named(dialect), results.outcome
    if table is not None and not (isinstance(table, str) and all(table.split("."))):
        raise InputError(f"table must be a name, or schema.name, not {quoted(table)}.")
    added = [f"probability_{label}" for label in outcome.classes] if outcome.event is None else []
    with refusing_deep_nesting("SQL"):
        model = translate(results)
        _check_size(model)
        probabilities = _probabilities(model, spelling)
    names = [x.detail for x in model.inputs]
    if table is not None and (taken := [n for n in names if n in ("probability", "prediction")]):
        raise ExportError(
            f"The model uses a column named {quoted(taken[0])}, and a SELECT adds one of that "
            "name. Export without a table, and give the result a name of your own."
        )
    spelling.check_distinct(names + added + ["probability", "prediction"] * (table is not None))
    if added:
        pairs = zip(probabilities, added, strict=True)
        sql = ",\n".join(f"{text} AS {spelling.name(name)}" for text, name in pairs)
    else:
        (sql,) = probabilities
    if table is not None:
        source = ".".join(map(spelling.name, table.split(".")))
        sql = _select(sql, source, outcome, [spelling.name(name) for name in added], spelling)
    if spelling is SQLITE:
        _check_sqlite_parses(f"SELECT {sql}" if table is None else sql, model)
    return sql


def _probabilities(model: Translation, dialect: Dialect) -> list[str]:
    text = SqlText(dialect)

    def one_over(odds_against: list[Op]) -> str:
        # As 1 / (1 + Σ exp(z_j - z_k)), an exp that overflows gives the right answer, 0.
        odds = [
            dialect.total_exp.format(
                text.of(z) if z.value is None else dialect.as_double.format(text.of(z))
            )
            for z in odds_against
        ]
        sql = f"1e0 / ({chain(' + ', ['1e0', *odds])})"
        for condition in (model.defined, model.readable):
            if condition.value is None:
                sql = f"CASE WHEN {text.of(condition)}\nTHEN {sql} END"
        return sql if sql.startswith("CASE") else f"({sql})"

    scores = model.scores
    if len(scores) == 1:
        return [one_over([-scores[0]])]
    return [one_over([z - own for z in scores if z is not own]) for own in scores]


def _select(sql: str, source: str, outcome: Outcome, names: list[str], dialect: Dialect) -> str:
    labels = [dialect.label(label) for label in outcome.classes]
    if outcome.event is not None:
        event, other = labels[outcome.event], labels[1 - outcome.event]
        prediction = f"CASE ({sql} >= 5e-1) WHEN TRUE THEN {event} WHEN FALSE THEN {other} END"
        return f"SELECT *,\n{sql} AS probability,\n{prediction} AS prediction\nFROM {source}"
    best = f"{dialect.greatest}({', '.join(names)})"
    branches = " ".join(f"WHEN {n} THEN {label}" for n, label in zip(names, labels, strict=True))
    return (
        f"SELECT *,\n{best} AS probability,\nCASE {best} {branches} END AS prediction\n"
        f"FROM (SELECT *,\n{sql}\nFROM {source}{dialect.computed_once}) AS scored"
    )


def _check_size(model: Translation) -> None:
    """An expression cannot name a part, so whatever is used twice is written twice."""
    for name, factor in model.factors.items():
        if factor.size > _MAX_FACTOR_SIZE:
            raise _too_deep(name, "SQL")
    copies = max(2 * (len(model.scores) - 1), 1)
    if (size := copies * sum(score.size for score in model.scores)) > _MAX_SIZE:
        raise ExportError(
            f"The model is too large for SQL: it would take {size:,} operations, and the limit is "
            f"{_MAX_SIZE:,}. Export it to ONNX, or fit fewer terms or classes."
        )


def _check_sqlite_parses(query: str, model: Translation) -> None:
    """Before version 3.46, SQLite's parser has room for only about 20 nested CASEs."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN {query}")
        except sqlite3.Error as error:  # that the columns are not there is found after parsing
            if model.factors and ("overflow" in str(error) or "too large" in str(error)):
                deepest = max(model.factors, key=lambda name: model.factors[name].depth)
                raise _too_deep(deepest, "SQLite") from None


def _too_deep(name: str, target: str) -> ExportError:
    return ExportError(
        f"{quoted(name)} is nested too deeply for {target}. Add it to the data as a column and fit "
        "on that, or export to ONNX."
    )
