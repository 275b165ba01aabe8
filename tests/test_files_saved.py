"""What spreadsheets and people add to a table: titles, totals, other marks and other names."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF

import logitkit as lk


def assert_is_T(data, formula="y ~ x"):
    model = lk.fit(formula, data)
    assert model.n_used == 80
    assert_allclose(model.coef, T_COEF, atol=1e-6)


@pytest.fixture
def write(tmp_path):
    def write(text, name="d.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def text(T):
    return T.assign(site="a")[["site", "x", "y"]].to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: "\ufeffsep=|\r\n" + text.replace(",", "|"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: text.replace("\n", ",\n").replace("y,\n", "y\n"),
        lambda text: text.replace("y\n", "y,,\n"),
        lambda text: re.sub(r"a,(\d)", r'"a, b" , "\1"', text),
        lambda text: text.replace("site,x,y", " Site , X ,Y"),
    ],
)
def test_forms_that_need_no_word(write, text, resave):
    assert_is_T(write(resave(text)))


@pytest.mark.parametrize(
    ("above", "below", "note"),
    [
        ("Trial results\n\n", "", "1 row above the header .* 'Trial results'"),
        ("\r\nTrial; all sites; 2024; final\r\n", "", "1 row above"),
        ('"Two\nlines",,\n,,\nExported:,2024-01-31,\n', "", "2 rows above"),
        ("Who,,What\n", "", "1 row above"),
        ("", "Total,40,40\n", "1 row of totals .* 'Total, 40, 40'"),
        ("", ",40,40\n", "1 row of totals"),
        ("", "Gesamt,40,40\n\nSource: the trial\n", "2 rows of totals or notes"),
        ("", ",,\n , ,\n,\n", "3 rows .* every cell is empty"),
    ],
)
def test_rows_round_the_table_are_skipped_with_a_word(write, text, above, below, note):
    with pytest.warns(lk.LogitkitWarning, match=note):
        assert_is_T(write(above + text + below))


def test_a_last_row_that_may_be_data_stays(write, text):
    for row in ("Total Recall,1,1\n", ",1,1\n"):
        assert lk.fit("y ~ x", write(text + row)).n_used == 81
    with pytest.raises(lk.InputError, match="Missing values"):
        lk.fit("y ~ x", write(text + "John Smith,,\n"))
    assert lk.fit("y ~ x", lk.read(write(text + "Total,1,1\n"), footer_rows=0)).n_used == 81


def test_a_header_with_a_gap_is_not_a_title(write):
    assert lk.read(write("a,,c\nu,v,w\nu,z,w\n")).names == ["a", "Unnamed: 1", "c"]
    with pytest.raises(lk.FileError, match=r"Line 2 .* has 3 cells"):
        lk.read(write("x,y\n1,0,1\n2,1,0\n"))


def test_options_settle_what_the_file_leaves_open(write, text):
    path = write("one,two,three\n" + text.replace("y\n", "y\n-,mg,-\n") + "end\n")
    with pytest.raises(lk.FileError, match="footer_rows=1"):
        lk.read(path)
    with pytest.raises(lk.InputError, match="header_row=2"):
        lk.fit("y ~ x", lk.read(path, footer_rows=1))
    with pytest.raises(lk.InputError, match="units_row=True"):
        lk.fit("y ~ x", lk.read(path, header_row=2, footer_rows=1))
    assert_is_T(lk.read(path, header_row=2, units_row=True, footer_rows=1))
    assert_is_T(lk.read(write(text.replace(",", "  ")), delimiter="space"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write, text, encoding):
    path = write(text.replace("x", "größe"), encoding=encoding)
    with pytest.raises(lk.FileError, match=r"not UTF-8 .*encoding="):
        lk.fit("y ~ größe", path)
    assert_is_T(lk.read(path, encoding=encoding), "y ~ größe")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"encoding": "klingon"}, "not an encoding"),
        ({"delimiter": "::"}, "one ASCII character"),
        ({"decimal": ";"}, "decimal must be"),
        ({"header_row": 0}, "1 or more"),
        ({"header_row": 500}, "Row 500 .* blank"),
        ({"footer_rows": 500}, "no rows"),
        ({"sheet": "a"}, "does not apply"),
        ({"sep": ";"}, "no keyword 'sep'"),
    ],
)
def test_an_option_that_cannot_work(write, text, options, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.read(write(text), **options)


def column_file(write, delimiter, cells, other="a"):
    return write(f"x{delimiter}z\n" + "".join(f'"{cell}"{delimiter}"{other}"\n' for cell in cells))


@pytest.mark.parametrize(
    ("delimiter", "cells", "other", "values"),
    [
        (";", ["1,5", "-2", "1,204", "NA"], "a", [1.5, -2, 1.204, np.nan]),
        (";", ["1"] * 2000 + ["2,6"], "a", [1] * 2000 + [2.6]),
        (";", ["1.234,5", "7", "1.598"], "a", [1234.5, 7, 1598]),
        (";", ["1.598", "2.000", "3"], "0,5", [1598, 2000, 3]),
        (";", ["1.598", "3"], "0.5", [1.598, 3]),
        ("\t", ["1\u202f234,5", "1,5E-2", "−3"], "a", [1234.5, 0.015, -3]),
        (",", ["0,5", "12,25"], "a", [0.5, 12.25]),
        (",", ["1,234.5", "1,204", "3"], "a", [1234.5, 1204, 3]),
        (",", ["1,204", "2,500", "3"], "0.5", [1204, 2500, 3]),
        (",", ["1'204", "3"], "a", [1204, 3]),
        (",", ["1.598", "3"], "a", [1.598, 3]),
    ],
)
def test_decimal_and_thousands_marks(write, delimiter, cells, other, values):
    table = lk.read(column_file(write, delimiter, cells, other))
    assert_allclose(table.column("x").values, values)
    assert_allclose(table.numbers("x").values, values)


@pytest.mark.parametrize(
    ("delimiter", "cells", "other", "mark", "last"),
    [
        (",", ["3", "2,500", "1,204"], "a", ".", 1204),
        (";", ["3", "2,500", "1,204"], "a", ",", 1.204),
        (",", ["0.5"] * 60 + ["1,204"], "a", ".", 1204),
        (",", ["7"] * 60 + ["1,5"], "a", ",", 1.5),
        (",", ["3", "2.125", "1.598"], "1,2", ".", 1.598),
    ],
)
def test_an_unclear_mark_is_asked_about(write, delimiter, cells, other, mark, last):
    path = column_file(write, delimiter, cells, other)
    with pytest.raises(lk.InputError, match=r"'x' looks numeric, but data row .* decimal="):
        lk.read(path).column("x")
    assert lk.read(path, decimal=mark).column("x").values[-1] == last


AMOUNTS = [-1234.5, -20.25, -3.0, *np.arange(0, 3000, 250.25)]


def accounting(amount, sign="$"):
    return f"{sign}({-amount:,.2f})" if amount < 0 else f"{sign}{amount:,.2f}"


@pytest.mark.parametrize(
    ("delimiter", "style"),
    [
        (",", lambda v: f"{'-' * (v < 0)}${abs(v):,.2f}"),
        (",", lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}"),
        (",", lambda v: accounting(v, " $   ")),
        (",", lambda v: accounting(v, "")),
        (";", lambda v: f"{v:,.2f}\xa0€".translate(str.maketrans(".,", ",."))),
        (";", lambda v: f"{abs(v):.2f}{'-' * (v < 0)}".replace(".", ",")),
    ],
)
def test_amounts_of_money(write, delimiter, style):
    table = lk.read(column_file(write, delimiter, [style(float(v)) for v in AMOUNTS]))
    assert_allclose(table.column("x").values, AMOUNTS)
    assert_allclose(table.numbers("x").values, AMOUNTS)


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        ([*map(accounting, AMOUNTS), "n/a?"], 16),
        ([*range(60), "$5"], 61),
        ([*range(60), "(5)"], 61),
        ([*range(-5, 60), "(5)", "(6)", "(7)"], 66),
        (["$5", "€6"] * 9, 1),
        (["1", "1-", "2", "2-", "3", "3-"] * 9, 2),  # grades
        ([f"{v}%" for v in range(20)], 1),  # 12 or 0.12
        ([f"{v} kg" for v in range(20)], 1),
        ([f"EUR {v}.50" for v in range(20)], 1),
    ],
)
def test_a_style_that_leaves_doubt_is_asked_about(write, cells, row):
    table = lk.read(column_file(write, ",", cells))
    with pytest.raises(lk.InputError, match=f"'x' looks numeric, but data row {row} "):
        table.column("x")
    assert set(table.column("x", as_levels=True).labels) == set(map(str, cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["36 months", "60 months"],
        ["$", "$$", "$$$"],
        [f"Zone {v}" for v in range(20)],
        [f"{v}{seat}" for v in range(20) for seat in "AB"],
    ],
)
def test_codes_with_digits_or_signs_are_levels(write, cells):
    assert set(lk.read(column_file(write, ",", cells)).column("x").labels) == set(cells)


@pytest.mark.parametrize("word", ["<0.5", "not measured"])
def test_measurements_among_a_commoner_word_are_no_levels(write, word):
    table = lk.read(column_file(write, ",", [*np.arange(1, 20, 0.5), *[word] * 100]))
    with pytest.raises(lk.InputError, match=f"looks numeric, but data row 39 holds '{word}'"):
        table.column("x")


@pytest.mark.parametrize(
    ("name", "style"), [("customerid", int), ("SUBJID", int), ("mrn", int), ("patient_id", hex)]
)
def test_an_identifier_is_known_by_its_name(write, name, style):
    data = pd.DataFrame({name: [style(7 * v) for v in range(60)] * 2, "y": [0] * 60 + [1] * 60})
    with pytest.raises(lk.InputError, match=f"'{name}', which looks like an identifier"):
        lk.fit("y ~ .", write(data.to_csv(index=False)))
    for word in ("paid", "lipid"):
        assert lk.fit("y ~ .", data.rename(columns={name: word})).n_used == 120


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_joined_end_to_end(write, mark):
    part = mark + "g,y\n" + "a,no\nb,yes\n" * 3
    with pytest.warns(lk.LogitkitWarning, match="1 repeat of the header"):
        table = lk.read(write(part * 2))
    assert table.n_rows == 12
    assert set(table.column("y").labels) == {"no", "yes"}


@pytest.mark.parametrize("content", ["0,1\n0,1\n1,0\n1,0\n", "a,b\na,b\nb,b\nb,a\n"])
def test_a_row_of_data_may_look_like_the_header(write, content):
    assert lk.read(write(content)).n_rows == 3


def test_spaces_between_cells(write, text):
    assert_is_T(write(text.replace(",", "  "), "d.txt"))
    assert lk.read(write("net pay\n1 204\n2 500\n")).numbers("net pay").values[0] == 1204
    assert lk.read(write("full name\nAda King\n")).names == ["full name"]


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a9a", "+1 3:1 11:0.5 \n-1 5:1\n", r"svmlight.* \.svm"),
        ("d.xls", "x,y\n0,1\n", r"end its name in \.csv"),
        ("d.csv", "x,y\nr1,0,1\nr2,1,0\n", "row names"),
        ("d.csv", "# a, b\n# c\nx,y\n0,1\n", "header_row=3"),
    ],
)
def test_a_file_of_another_form_gets_advice(write, name, content, advice):
    with pytest.raises(lk.FileError, match=advice):
        lk.read(write(content, name))


def test_a_malformed_line_sets_no_decimal_mark(write):
    with pytest.warns(lk.LogitkitWarning):
        table = lk.read(write("x,z\n1.598,a\n2.125,b\n3,1,2\n"), invalid="nan")
    assert_allclose(table.numbers("x").values, [1.598, 2.125, np.nan])


def test_a_column_is_found_under_another_spelling(write, T):
    T["n"] = 1
    path = write(T.set_axis(["Durée Totale", "LATE", "N"], axis=1).to_csv(index=False))
    model = lk.fit("late ~ duree_totale", path)
    assert model.terms == ["Intercept", "duree_totale"]
    assert_allclose(model.predict_proba(write("DureeTotale\n1\n", "new.csv")), 0.75, atol=1e-6)
    # Neither the outcome nor the weights may come back in through the dot.
    assert lk.fit("late ~ .", path, weights="n").terms == ["Intercept", "Durée Totale"]


def test_a_spelling_must_point_to_one_column(write, T):
    path = write(T.assign(Ab=T.x, AB=0, x1_1=0).to_csv(index=False))
    assert_is_T(path, "y ~ Ab")
    for formula, cause in [("y ~ ab", "'Ab', 'AB'"), ("y ~ x + X", "both"), ("y ~ x11", "no col")]:
        with pytest.raises(lk.InputError, match=cause):
            lk.fit(formula, path)


@pytest.mark.parametrize("other", ["yes", "Yes.", "Ｙｅｓ"])
def test_levels_that_look_alike_are_asked_about(write, T, other):
    T["x"] = np.array(["Yes", other])[T.x]
    for data in (T, write(T.to_csv(index=False))):
        for formula in ("y ~ x", "y ~ I(x == 'Yes')"):
            with pytest.raises(lk.InputError, match=r"\(data row 41\).* C\(x\)"):
                lk.fit(formula, data)
        with pytest.raises(lk.InputError, match="differ only in case"):
            lk.fit("x ~ y", data)
        assert_is_T(data, "y ~ C(x)")
    assert_is_T(T.astype({"x": "category"}))


def test_a_frame_with_a_stray_cell_is_no_factor(flights):
    flights["distance"] = flights.distance.astype(str).mask(flights.index == 6, "n/a?")
    with pytest.raises(lk.InputError, match=r"data row 7 holds 'n/a\?'"):
        lk.fit("late ~ distance", flights)


SHUFFLED = np.random.default_rng(0).permutation(80)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ticket", 10_001 + SHUFFLED),
        ("PatientID", 7919 * SHUFFLED),
        ("store_id", SHUFFLED // 4),
        ("Account No", 7919 * SHUFFLED),
        ("name", [f"p{min(i, 77)}" for i in SHUFFLED]),
    ],
)
def test_the_dot_refuses_an_identifier(write, T, name, values):
    T[name] = values
    for data in (T, write(T.to_csv(index=False))):
        with pytest.raises(lk.InputError, match=f"'{name}', which looks like an identifier"):
            lk.fit("y ~ .", data)
        assert_is_T(data, f"y ~ . - `{name}`")
        assert len(lk.fit(f"y ~ . + `{name}`", data, alpha=0.1).terms) > 2


def test_the_dot_refuses_a_saved_index(write, T):
    path = write(T.to_csv())
    for data in (path, pd.read_csv(path)):
        with pytest.raises(lk.InputError, match=r"\. - `Unnamed: 0`"):
            lk.fit("y ~ .", data)
        assert_is_T(data, "y ~ . - `Unnamed: 0`")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("season", 1940 + SHUFFLED),
        ("age", 10 + SHUFFLED),
        ("income", 7919 * SHUFFLED),
        ("paid", 7919 * SHUFFLED),
        ("body_mass_index", 18 + SHUFFLED / 7),
    ],
)
def test_the_dot_keeps_honest_numbers(T, name, values):
    assert lk.fit("y ~ .", T.assign(**{name: values})).terms == ["Intercept", "x", name]


def test_an_outcome_of_codes_keeps_its_spelling(write, T):
    path = write(T.assign(y=np.array(["01", "02"])[T.y]).to_csv(index=False))
    assert_is_T(path)
    assert lk.fit("y ~ x", path).predict({"x": [0, 1]}).tolist() == ["01", "02"]
    assert lk.fit("y ~ x", path, positive=1).positive == "01"


@pytest.mark.parametrize("level", ["NA", "None", "01"])
def test_a_level_survives_a_file_that_has_no_other(write, tmp_path, T, level):
    T["x"] = np.array([level, "Z3"])[T.x]
    lk.fit("y ~ x", write(T.to_csv(index=False))).save(tmp_path / "m.json")
    path = write(f"id,x\n1,{level}\n2,{level}\n", "new.csv")
    assert_allclose(lk.load(tmp_path / "m.json").predict_proba(path), [0.25, 0.25], atol=1e-6)


@pytest.mark.parametrize("line", ["a,1,1,1", "a", 'a,"1,1', ",,"])
def test_a_malformed_line_costs_only_its_row(write, T, line):
    path = write(f"id,x,z\na,0,0\n{line}\nb,1,0\nc,0,0\n")
    with pytest.warns(lk.LogitkitWarning):
        scored = lk.fit("y ~ x", T).predict_proba(path, invalid="nan")
    assert_allclose(scored, [0.25, np.nan, 0.75, 0.25], atol=1e-6)


@pytest.mark.parametrize(
    ("below", "expected"),
    [
        (",\n", [np.nan]),
        (",\nb,0\n", [np.nan, 0.25]),
        (",\nTotal,6\n,\nSource: the trial\n", []),
    ],
)
def test_an_empty_record_keeps_its_place_unless_among_the_totals(write, T, below, expected):
    path = write("id,x\n" + "a,1\n" * 6 + below)
    with pytest.warns(lk.LogitkitWarning):
        scored = lk.fit("y ~ x", T).predict_proba(path, invalid="nan")
    assert_allclose(scored, [0.75] * 6 + expected, atol=1e-6)


def test_too_many_columns_are_refused(write):
    with pytest.raises(lk.FileError, match="100,001 columns; the limit is 100,000"):
        lk.read(write("a," * 100_000 + "a\n" + "1," * 100_000 + "1\n"))


def test_a_file_that_shows_both_marks_settles_nothing(write):
    path = write("x;a;b\n" + "1.598;0.5;0,5\n" * 9)
    with pytest.raises(lk.InputError, match="thousands or decimals"):
        lk.read(path).column("x")
