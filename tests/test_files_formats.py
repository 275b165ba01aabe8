"""Workbooks, Parquet and svmlight."""

import datetime
import gzip

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from oracles import T_COEF
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import logitkit as lk


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        """A cell that starts with # is written as a formula that gave this error."""
        path = tmp_path / "d.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    for j, cell in enumerate(row):
                        if str(cell).startswith("#"):
                            sheet.write_formula(i, j, "=1/0", None, cell)
                        else:
                            sheet.write(i, j, cell)
        return path

    return workbook


@pytest.fixture
def rows(T):
    return [["x", "y"], *T.to_numpy().tolist()]


def test_a_sheet_gives_the_clean_result(workbook, rows):
    assert_allclose(lk.fit("y ~ .", workbook(data=rows, empty=[])).coef, T_COEF, atol=1e-6)
    path = workbook(data=[[], [None, "Trial"], *([None, *row] for row in rows)])
    with pytest.warns(lk.LogitkitWarning, match="header_row=2"):
        assert_allclose(lk.fit("y ~ .", path).coef, T_COEF, atol=1e-6)
    assert lk.read(path, header_row=3).n_rows == 80


def test_several_sheets(workbook, rows):
    path = workbook(old=rows[:11], new=rows)
    with pytest.raises(lk.FileError, match=r"'old', 'new'. Choose one .*sheet='old'"):
        lk.fit("y ~ x", path)
    assert [lk.read(path, sheet=sheet).n_rows for sheet in ("Old", 2, "2")] == [10, 80, 80]
    with pytest.raises(lk.FileError, match="no sheet 'newer'"):
        lk.read(path, sheet="newer")
    with pytest.warns(lk.LogitkitWarning, match="and not 'notes'"):
        assert lk.read(workbook(notes=[["Made in May"]], data=rows)).n_rows == 80


def test_cells_keep_their_values(workbook):
    day = datetime.date(2024, 1, 31)
    table = lk.read(
        workbook(
            data=[
                ["small", "mixed", "code", "day", "flag", "german", "stored"],
                [1.25e-12, 1 / 3, "01", day, True, "0,5", 1.598],
                [123456789012345, "NA", 2, None, False, "1,25", 2.125],
                [-0.1, " 7", "NA", day, True, 3, 3],
            ]
        )
    )
    assert table.column("small").values.tolist() == [1.25e-12, 123456789012345, -0.1]
    assert_allclose(table.column("mixed").values, [1 / 3, np.nan, 7], rtol=1e-15)
    assert table.levels("code").labels == ("01", "2", "NA")
    assert table.column("day").labels == ("2024-01-31",)
    assert table.column("flag").boolean
    assert table.column("german").values.tolist() == [0.5, 1.25, 3]
    assert table.column("stored").values.tolist() == [1.598, 2.125, 3]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#REF!", "n/a?"])
def test_a_bad_cell_is_not_a_gap(workbook, rows, cell):
    path = workbook(data=[*rows, *rows[1:] * 20, [cell, 1]])
    with pytest.raises(lk.InputError, match=f"'x' .* data row 1,681 holds '{cell[:-1]}"):
        lk.fit("y ~ x", path, missing="drop")


def test_an_error_among_text_is_not_a_level(workbook, rows):
    path = workbook(data=[rows[0], *(["ab"[x], y] for x, y in rows[1:]), ["#N/A", 1]])
    with pytest.raises(lk.InputError, match="data row 81 holds '#N/A'"):
        lk.fit("y ~ x", path)


def test_parquet_names_are_matched_as_text_files_are(tmp_path, T):
    T.rename(columns=str.upper).to_parquet(tmp_path / "d.parquet")
    assert_allclose(lk.fit("y ~ .", tmp_path / "d.parquet").coef, T_COEF, atol=1e-6)


@pytest.fixture
def svm(tmp_path):
    def svm(text, name="new.svm"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return svm


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_features_keep_their_index(tmp_path, svm, T, first):
    path = tmp_path / "d.libsvm.gz"
    with gzip.open(path, "wb") as file:
        dump_svmlight_file(T[["x"]], 2 * T.y - 1, file, zero_based=not first)
    model = lk.fit("y ~ .", path)
    assert (model.terms, model.classes) == (["Intercept", f"x{first}"], [-1, 1])
    assert_allclose(model.coef, T_COEF, atol=1e-6)
    assert lk.fit("y ~ . - 1", path).terms == [f"x{first}"]
    assert_allclose(lk.fit(f"y ~ x{first}", path).coef, T_COEF, atol=1e-6)
    assert lk.read(path).numbers("y").values.tolist() == (2 * T.y - 1).tolist()

    assert_allclose(model.predict_proba(svm("1\n-1\n")), [0.25, 0.25], atol=1e-6)
    with pytest.warns(lk.LogitkitWarning, match="Ignored 2 values"):
        wider = model.predict_proba(svm(f"1 {first}:1 9:4\n1 {first + 1}:1\n"))
    assert_allclose(wider, [0.75, 0.25], atol=1e-6)


def test_a_matrix_model_does_not_guess_where_a_file_counts_from(svm):
    model = lk.fit(np.eye(3), [0, 1, 1], alpha=0.1, l1_ratio=0)
    expected = model.predict_proba([[0, 0, 1]])
    assert_allclose(model.predict_proba(svm("1 3:1\n")), expected)
    assert_allclose(model.predict_proba(svm("1 0:0 2:1\n")), expected)
    with pytest.raises(lk.InputError, match="from 0 or from 1"):
        model.predict_proba(svm("1 2:1\n"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ("y,x\n1,2\n", "cannot be read as svmlight"), ("1 99999999:1\n", "limit")],
)
def test_an_unusable_svmlight_file(svm, text, cause):
    with pytest.raises(lk.FileError, match=cause):
        lk.fit("y ~ .", svm(text))


def test_reviews_from_a_file_equal_those_from_a_matrix(shared):
    path = shared / "data" / "movie_reviews_unigram.svm.gz"
    X, y = load_svmlight_file(path)
    model, other = (lk.fit(*data, alpha=0.1, l1_ratio=0) for data in [("y ~ .", path), (X, y)])
    assert_allclose(model.coef, other.coef)
    assert_allclose(model.predict_proba(path), other.predict_proba(X))


def test_a_wide_svmlight_file_is_never_made_dense(svm):
    with pytest.raises(lk.FormulaError, match="over 1,000 features"):
        lk.fit("y ~ . - x1", svm("1 1:1\n0 5000:1\n"))


def test_typed_commas_among_stored_numbers(workbook):
    path = workbook(data=[["x"], [1.598], [0.5], ["2,5"]])
    with pytest.raises(lk.InputError, match="holds '2,5'"):
        lk.read(path).column("x")
    assert lk.read(path, decimal=",").column("x").values.tolist() == [1.598, 0.5, 2.5]
