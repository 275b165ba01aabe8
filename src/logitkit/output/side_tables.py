"""Marginal effects and tests of terms, in the form of the summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

from logitkit.output.numbers import figure, p_value, shown_as
from logitkit.output.summary import Summary

if TYPE_CHECKING:
    import pandas as pd


def of_margins(table: pd.DataFrame) -> Summary:
    heading, labels = "term", list(table["term"])
    if "class" in table:
        heading = "class: term"
        labels = [f"{own}: {term}" for own, term in zip(table["class"], labels, strict=True)]
    columns = {heading: labels, "effect": shown_as(figure, table["effect"])}
    note = table.attrs.get("note")
    if note is None:
        columns |= {
            "se": shown_as(figure, table["se"]),
            "z": shown_as("{:.2f}".format, table["z"]),
            "p-value": shown_as(p_value, table["p_value"]),
            "lower 95%": shown_as(figure, table["lower"]),
            "upper 95%": shown_as(figure, table["upper"]),
        }
    notes = ["For a number, the change in probability per unit; for a level, from the reference."]
    if table["se"].isna().any() and note is None:
        notes.append("A blank has no slope, or rests on an empty cell or an infinite coefficient.")
    return _summary("Average marginal effects", columns, notes)


def of_term_tests(table: pd.DataFrame, is_firth: bool) -> Summary:
    kind = "Penalised likelihood-ratio" if is_firth else "Likelihood-ratio"
    columns = {
        "term": list(table["term"]),
        "df": [str(df) for df in table["df"]],
        "chi-squared": shown_as("{:.2f}".format, table["statistic"]),
        "p-value": shown_as(p_value, table["p_value"]),
    }
    title = f"{'Wald' if table.attrs['test'] == 'wald' else kind} tests of leaving out each term"
    return _summary(title, columns, [])


def _summary(title: str, columns: dict[str, list[str]], notes: list[str]) -> Summary:
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Summary(
        title, [], [], list(columns), rows or [["(none)"] + [""] * (len(columns) - 1)], notes
    )
