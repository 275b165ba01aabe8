"""Text files as people save them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, assert_at_optimum

import logitkit as lk


@pytest.fixture
def write(tmp_path):
    def write(text, name="d.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def text(T):
    return T.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "|"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text + "  \n",
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.strip(),
        lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
        lambda text: text.replace("0", "FALSE").replace("1", "TRUE"),
        lambda text: text.replace("\n1,", "\n+1.0E0,"),
        lambda text: text.replace("\n", ',"a ""note"",\nof two lines"\n'),
    ],
)
def test_usual_spellings_give_the_clean_result(write, text, resave):
    model = lk.fit("y ~ x", write(resave(text)))
    assert model.terms == ["Intercept", "x"]
    assert_allclose(model.coef, T_COEF, atol=1e-6)


def test_a_late_fraction_is_kept(write):
    rng = np.random.default_rng(0)
    x, y = np.append(rng.integers(0, 2, 50_000), 2.6), rng.integers(0, 2, 50_001)
    path = write("x,y\n" + "".join(f"{a:g},{b}\n" for a, b in zip(x, y, strict=True)))
    model = lk.fit("y ~ x", path)
    assert_at_optimum(model, x[:, None], y)
    assert_allclose(model.decision_function(path)[-1], model.coef @ [1, 2.6])


@pytest.mark.parametrize(
    "levels", [("no", "yes"), ("F", "M"), ("F", "T"), ("EU", "NA"), ("Low", "None"), ("01", "A3")]
)
def test_words_stay_as_spelled(write, T, levels):
    words = np.array(levels)
    model = lk.fit(
        "y ~ x", write(pd.DataFrame({"x": words[T.x], "y": words[T.y]}).to_csv(index=False))
    )
    assert model.terms == ["Intercept", f"x[T.{levels[1]}]"]
    assert model.classes == list(levels)
    # Alone in a file, the first level could pass for a boolean or a number.
    assert_allclose(model.predict_proba(write(f"x\n{levels[0]}\n")), 0.25, atol=1e-6)


def test_numeric_levels_match_their_text(write, T):
    model = lk.fit("y ~ x", T.astype({"x": "category"}))
    assert_allclose(model.predict_proba(write("x\n0\n1.0\n")), [0.25, 0.75], atol=1e-6)


def test_codes_that_are_the_same_number_stay_apart(write, T):
    T["x"] = np.array(["1.1", "1.10"])[T.x]
    assert_allclose(lk.fit("y ~ C(x)", write(T.to_csv(index=False))).coef, T_COEF, atol=1e-6)


def test_a_tsv_is_split_at_tabs(write, T):
    path = write(T.assign(**{"a,b,c,d": 1}).to_csv(index=False, sep="\t"), "d.tsv")
    assert_allclose(lk.fit("y ~ x", path).coef, T_COEF, atol=1e-6)


def test_long_identifiers_stay_apart(write, T):
    T["x"] += 2**60
    for data in (T, write(T.to_csv(index=False))):
        assert_allclose(lk.fit("y ~ C(x)", data).coef, T_COEF, atol=1e-6)


@pytest.mark.parametrize("mark", ["", " ", "NA", "NaN", "#N/A", "null"])
def test_marks_for_missing_among_numbers(write, text, mark):
    model = lk.fit("y ~ x", write(f"{text}{mark},1\n"), missing="drop")
    assert (model.n_used, model.n_missing) == (80, 1)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("1,0,5\n", "Line 82 .* has 3 cells"),
        ('\n\n"1\n",0\n1\n', "Line 86 .* has 1 cell"),
        ('1,"0\n1,1\n', "Line 82 .* quote"),
        ('"1,0\n1,1\n"1",1\n', "Line 82 .* quote"),
        ('"1,0\n1,1\n1",1\n', "Line 82 .* down to line 84"),
        ("#DIV/0!,1\noops,1\n" * 9, "holds '#DIV/0!'"),
        ("?,1\n" * 200, r"holds '\?'"),
        ("n/a?,1\n", r"'x' looks numeric, but data row 81 holds 'n/a\?'"),
        ("#DIV/0!,1\n" * 9, "holds '#DIV/0!'"),
        ('"1,204",1\n', "holds '1,204'. Its mark could be for thousands"),
        ("inf,1\n", "Infinite values in 'x'"),
    ],
)
def test_a_bad_line_or_cell_is_named(write, text, ending, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ x", write(text + ending))


def test_a_point_among_semicolons_needs_evidence(write, T):
    T["x"] = np.array(["598", "1.598"])[T.x]
    with pytest.raises(lk.InputError, match="thousands or decimals"):
        lk.fit("y ~ x", write(T.to_csv(index=False, sep=";")))
    model = lk.fit("y ~ x", write(T.assign(share=0.25).to_csv(index=False, sep=";")))
    assert_allclose(model.coef[1] * (1.598 - 598), T_COEF[1], atol=1e-6)


def test_an_accent_is_one_level_however_it_is_composed(write, T):
    T["x"] = np.where(T.x, np.resize(["\u00e9", "e\u0301"], 80), "a")
    assert_allclose(lk.fit("y ~ x", write(T.to_csv(index=False))).coef, T_COEF, atol=1e-6)


def test_levels_with_spaces_are_found_in_a_file(write, T):
    T["x"] = np.array([" a", " b"])[T.x]
    scored = lk.fit("y ~ x", T).predict_proba(write(T.to_csv(index=False)))
    assert_allclose(scored[[0, -1]], [0.25, 0.75], atol=1e-6)


def test_codes_that_are_mostly_numbers_are_levels(write, flights):
    flights["stops"] = np.array(["0", "1", "2", "3+"])[flights.month % 4]
    assert lk.fit("late ~ stops", write(flights.to_csv(index=False))).terms[-1] == "stops[T.3+]"


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "d.csv", "empty"),
        ("x,y", "d.csv", "no rows"),
        ("x,y\n", "d.csv", "no rows"),
        ("x,x,y\n1,2,3\n", "d.csv", "more than one column named 'x'"),
        ("x,y\né,1\n".encode("cp1252"), "d.csv", "not UTF-8"),
        ("x,y\n1,1\n".encode("utf-16"), "d.csv", "not UTF-8"),
        ("x,y\n", "d.csv.gz", "cannot be read"),
        ("x,y\n", "d.parquet", "cannot be read"),
        ("PK", "d.xlsx", "cannot be read as a workbook"),
        ("PK", "d.zip", "not supported"),
    ],
)
def test_an_unusable_file_is_named(write, content, name, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ x", write(content, name))


def test_a_pattern_reads_several_files(write, T, tmp_path):
    write(T[:50].to_csv(index=False), "part[1].csv")
    write(T[50:].to_csv(index=False), "part[2].csv")
    assert_allclose(lk.fit("y ~ x", tmp_path / "part*.csv").coef, T_COEF, atol=1e-6)
    assert lk.fit("y ~ 1", tmp_path / "part[1].csv").n_used == 50
    with pytest.raises(lk.FileError, match="no file"):
        lk.fit("y ~ x", tmp_path / "other*.csv")
