"""A text file means the same in pieces as whole: the same model, warnings and refusals."""

import warnings

import pytest
from parted import assert_same_model, table

import logitkit as lk

LATE = 11_000


def rows():
    return table()[["other", "a", "income", "year", "g", "w"]].astype(str)


def with_cell(column, text, at=LATE):
    data = rows()
    data.loc[at, column] = text
    return data.to_csv(index=False)


def with_line(text, at=LATE):
    lines = rows().to_csv(index=False).splitlines()
    return "\n".join([*lines[:at], text, *lines[at:]]) + "\n"


def with_column(**values):
    return rows().assign(**values).to_csv(index=False)


def outcome(path, formula, options, keywords):
    """The model or the refusal, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as told:
        try:
            found = lk.fit(formula, lk.read(path, **options), **keywords)
        except lk.LogitkitError as error:
            return str(error), []
    return found, [str(warning.message) for warning in told]


def compared(tmp_path, text, formula="other ~ .", options=None, **keywords):
    options = options or {}
    path = tmp_path / "rows.csv"
    path.write_bytes(text.encode(options.get("encoding", "utf-8")))
    whole, notes = outcome(path, formula, options, keywords)
    streamed, own_notes = outcome(path, formula, options | {"memory": "4MB"}, keywords)
    assert sorted(own_notes) == sorted(notes)
    if isinstance(whole, str) or isinstance(streamed, str):
        assert streamed == whole
    else:
        assert_same_model(streamed, whole)
    return streamed, notes


def total_line():
    return ",".join(str(table()[name].sum()) for name in ("other", "a", "income")) + ",,,"


READ = {
    "CRLF and a mark": lambda: "\ufeff" + rows().to_csv(index=False, lineterminator="\r\n"),
    "CR": lambda: rows().to_csv(index=False, lineterminator="\r"),
    "no last newline": lambda: rows().to_csv(index=False).rstrip(),
    "decimal commas": lambda: rows().to_csv(index=False, sep=";").replace(".", ","),
    "all quoted": lambda: rows().to_csv(index=False, quoting=1),
    "breaks in cells": lambda: with_column(g=rows().g + '\n"side",\nof town'),
    "an inch sign": lambda: with_cell("g", "X", 100).replace("X", 'pipe 5"'),
    "codes that end in letters": lambda: with_column(w=["01", "02"] * 5000 + ["A3"] * 2000),
    "NA as a level": lambda: with_column(g=["NA"] * 6000 + ["DE", "FR"] * 3000),
    "booleans": lambda: with_column(w=["TRUE"] * 6000 + ["true", "False"] * 3000),
    "thousands": lambda: with_column(income=table().income.map("${:,.2f}".format)),
    "coded classes": lambda: with_column(other="0" + rows().other),
}
NOTED = {
    "a title": lambda: "Sales by region\n\n" + rows().to_csv(index=False),
    "blank rows": lambda: rows().to_csv(index=False).replace("east,0\n", "east,0\n,,,,,\n"),
    "joined files": lambda: rows().to_csv(index=False) * 3,
    "a footnote": lambda: rows().to_csv(index=False) + "Source: our own records,,,,,\n",
    "totals": lambda: rows().to_csv(index=False) + total_line(),
}
REFUSED = {
    "data row 11,001 holds '#DIV/0!'": lambda: with_cell("income", "#DIV/0!"),
    "data row 11,001 holds 'n/a?'": lambda: with_cell("year", "n/a?"),
    "'North' (data row 11,001)": lambda: with_cell("g", "North"),
    "first at row 11,001": lambda: with_cell("a", ""),
    "Infinite values in 'a'": lambda: with_cell("a", "inf"),
    "Line 11001 of": lambda: with_line("1,2,3"),
    "numbers the rows": lambda: with_column(n=range(12_000)),
    "one class": lambda: with_column(other="1"),
    "looks continuous": lambda: with_cell("other", "0.5"),
    "has a header but no rows": lambda: rows()[:0].to_csv(index=False),
}


@pytest.mark.parametrize("kind", READ)
def test_files_as_people_save_them(tmp_path, kind):
    model, notes = compared(tmp_path, READ[kind]())
    assert (model.n_used, notes) == (12_000, [])


@pytest.mark.parametrize("kind", NOTED)
def test_skipped_rows_are_reported_once(tmp_path, kind):
    model, notes = compared(tmp_path, NOTED[kind]())
    assert (model.n_used % 12_000, len(notes)) == (0, 1)


@pytest.mark.parametrize("words", REFUSED)
def test_a_fault_far_down_is_named_with_its_row(tmp_path, words):
    assert words in compared(tmp_path, REFUSED[words]())[0]


def test_codes_that_numbers_would_merge_stay_apart(tmp_path):
    text = with_column(w=["1.1", "2"] * 3000 + ["1.10", "2"] * 3000)
    assert len(compared(tmp_path, text, "other ~ C(w)")[0].terms) == 3


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    text = with_column(g=rows().g + "é")
    assert "g[T.southé]" in compared(tmp_path, text, options={"encoding": encoding})[0].terms
    (tmp_path / "rows.csv").write_bytes(with_cell("g", "é").encode(encoding))
    with pytest.raises(lk.FileError, match="is not UTF-8"):
        lk.fit("other ~ g", tmp_path / "rows.csv", memory="4MB")


def test_options_apply_to_the_ends_of_the_file_alone(tmp_path):
    text = with_line("none,m,EUR,AD,,kg", 1) + "1,1,1,1,east,1\n"
    model, _ = compared(tmp_path, text, options={"units_row": True, "footer_rows": 1})
    assert model.n_used == 12_000


def test_malformed_lines_may_be_left_out(tmp_path):
    text = with_line("1,2,3").replace("east,0\n", "east,0\n4,5\n", 1)
    model, notes = compared(tmp_path, text, options={"invalid": "nan"}, missing="drop")
    assert (model.n_missing, "2 malformed lines" in notes[0]) == (2, True)


@pytest.mark.parametrize(
    ("formula", "keywords", "words"),
    [
        ("other ~ np.log(a)", {}, "undefined in"),
        ("other ~ scale(np.log(w))", {}, "undefined in"),
        ("other ~ np.log(g)", {}, "is categorical"),
        ("other ~ C(w, levels=[0, 1, 2])", {}, "leave out 3"),
        ("other ~ nothing", {}, "no column 'nothing'"),
        ("other ~ g", {"weights": "a"}, "cannot be negative"),
        ("other ~ g", {"weights": 0}, "all weights are zero"),
        ("other ~ g", {"weights": [1, 2]}, "has 2 values"),
        ("other ~ g", {"trials": "w"}, "from 0 to the trials"),
        ("other ~ g", {"positive": 7}, "positive is 7"),
    ],
)
def test_bad_requests(tmp_path, formula, keywords, words):
    assert words in compared(tmp_path, rows().to_csv(index=False), formula, **keywords)[0]


def test_a_nameless_column_cannot_start_far_down(tmp_path):
    text = "other,a,\n" + "1,2,\n0,3,\n" * 100_000 + "1,2,x\n"
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(lk.FileError, match=r"Column 3 .* Give it a name"):
        lk.fit("other ~ a", tmp_path / "rows.csv", memory="4MB")
