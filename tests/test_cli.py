"""The command line, in a process of its own."""

import io
import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from numpy.testing import assert_allclose
from oracles import T_COEF, ElasticNet

import logitkit as lk
from logitkit import progress
from logitkit.output.progress_line import showing_progress

FORMULA = "late ~ dep_delay + np.log(distance) + carrier + origin + weekday"


@pytest.fixture
def cli(tmp_path, T):
    T.to_csv(tmp_path / "T.csv", index=False)
    lk.fit("y ~ x", T).save(tmp_path / "T.json")

    def run(*arguments, status=0):
        command = [sys.executable, "-m", "logitkit", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def test_fit_then_predict_agrees_with_statsmodels(cli, tmp_path, flights, flights_path):
    other = smf.logit(FORMULA, flights).fit(disp=0)
    assert "The event is 1" in cli("fit", flights_path, FORMULA, "-o", "late.json").stdout
    cli("predict", "late.json", flights_path, "-o", "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert scored[flights.columns].equals(flights)
    assert_allclose(scored.probability, other.predict(), atol=1e-5)
    assert np.array_equal(scored.prediction, other.predict() >= 0.5)

    descent = json.loads(
        cli("fit", flights_path, FORMULA, "--json", "--solver", "gd", "--steps", 20_000).stdout
    )
    se = other.bse[descent["terms"]]
    assert np.abs((descent["coef"] - other.params[descent["terms"]]) / se).max() < 1e-4
    assert_allclose(descent["se"], se, rtol=1e-4)
    assert_allclose([descent["loglik"], descent["n_used"]], [other.llf, 5000])


def test_fit_options(cli, tmp_path):
    (tmp_path / "w.csv").write_text("x,y,n,o\n0,1,10,0\n0,0,30,0\n1,1,30,1\n1,0,10,1\n,0,1,0\n")
    options = ["--weights", "n", "--offset", "o", "--positive", "0", "--missing", "drop", "--json"]
    done = cli("fit", "w.csv", "y ~ x + I(2 * x)", *options)
    coef = json.loads(done.stdout)["coef"]
    assert_allclose(coef[:2], [-T_COEF[0], -T_COEF[1] - 1], atol=1e-6)
    assert coef[2] is None
    assert "1 row with missing values" in done.stderr


def test_predict_keeps_every_row_and_cell(cli, tmp_path):
    rows = 'id,x,note\n007,0,"a, ""b""\nc"\n1e3,oops,NA\n-5,1.00,\n'
    (tmp_path / "new.csv").write_text(rows)
    assert (
        "1 row of 3"
        in cli("predict", "T.json", "new.csv", "-o", "out.csv.gz", "--invalid", "nan").stderr
    )
    scored, given = (
        pd.read_csv(tmp_path / name, dtype=str, na_filter=False)
        for name in ("out.csv.gz", "new.csv")
    )
    assert scored[given.columns].equals(given)
    assert scored.prediction.tolist() == ["0", "", "1"]


def test_parquet_output_has_types(cli, tmp_path):
    (tmp_path / "new.csv").write_text("id,x,code\n007,0,1E3\n008,1,2\n")
    cli("predict", "T.json", "new.csv", "-o", "out.parquet")
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert scored.code.tolist() == ["1E3", "2"]
    assert (scored.id.tolist(), scored.x.tolist()) == (["007", "008"], [0, 1])
    assert_allclose(scored.probability, [0.25, 0.75], atol=1e-6)


def test_cells_stay_text_in_a_spreadsheet(cli, tmp_path):
    (tmp_path / "new.csv").write_text("=h,x\n=1+1,0\n@SUM(A1),0\n-2+3,0\n-2.5,0\n-,0\n")

    def first_column(*options):
        lines = cli("predict", "T.json", "new.csv", *options).stdout.splitlines()
        return [line.split(",")[0] for line in lines]

    assert first_column() == ["'=h", "'=1+1", "'@SUM(A1)", "'-2+3", "-2.5", "-"]
    assert first_column("--verbatim")[:2] == ["=h", "=1+1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv", "y ~ x"], "no file absent.csv"),
        (["fit", "T.csv", "y ~ z\x1b[2J"], "Cannot read the formula"),
        (["fit", "bad.csv", "y ~ x"], "--missing drop"),
        (["fit", "T.csv", "y ~ I(2 * y)"], "separated"),
        (["fit", "T.csv", "y ~ x", "--solver", "gd", "--learning-rate", "5"], "is safe"),
        (["fit", "T.csv", "y ~ x", "--steps", "5"], "--solver gd"),
        (["predict", "T.csv", "T.csv"], "not a logitkit model"),
        (["predict", "T.json", "bad.csv"], "--invalid nan"),
        (["predict", "T.json", "scored.csv"], "--prefix"),
    ],
)
def test_bad_input_gets_one_line_and_damages_nothing(cli, tmp_path, arguments, cause):
    (tmp_path / "bad.csv").write_text("x,y\n1,0\n,1\n")
    (tmp_path / "scored.csv").write_text("x,probability\n1,0\n")
    (tmp_path / "out").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(*arguments, "-o", "out", status=1)
    assert cause in done.stderr.splitlines()[-1]
    assert "\x1b" not in done.stderr
    assert not done.stdout
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_output_cannot_replace_an_input(cli):
    assert "replace the input" in cli("fit", "T.csv", "y ~ x", "-o", "./T.csv", status=1).stderr
    assert "replace the input" in cli("predict", "T.json", "T.csv", "-o", "T.json", status=1).stderr


def test_predict_refuses_its_own_data_and_unknown_formats_as_output(cli):
    for output, cause in ("T.csv", "replace the input"), ("out.csv.zip", "not supported"):
        assert cause in cli("predict", "T.json", "T.csv", "-o", output, status=1).stderr


def test_help_and_usage(cli):
    assert "np.log(a)" in cli("fit", "--help").stdout
    assert "--missing" in cli("fit", "T.csv", "y ~ x", "--mising", "drop", status=2).stderr


def test_long_work_shows_progress_on_standard_error(capsys):
    said = ""
    with showing_progress():
        progress.report("Fitting", 20, 1000)
        for _ in range(300):
            time.sleep(0.1)
            if said := capsys.readouterr().err:
                break
    assert said.startswith("Fitting: 20 of 1,000")


def test_penalties(cli, flights, flights_path):
    options = ["--alpha", 0.01, "--l1-ratio", 0.5, "--no-standardize", "--json"]
    settings = ["--penalty-factor", "origin=0", "--bounds", "dep_delay=:0.05"]
    record = json.loads(cli("fit", flights_path, FORMULA, *options, *settings).stdout)
    X = model_matrix(FORMULA, flights).rhs[record["terms"][1:]]
    factors, high = (
        ~X.columns.str.startswith("origin"),
        np.where(X.columns == "dep_delay", 0.05, np.inf),
    )
    objective = ElasticNet(X, flights.late, 0.01, 0.5, False, factors=1.0 * factors, high=high)
    assert objective.violation(record["coef"]) < 1e-6
    assert (record["alpha"], record["l1_ratio"], record["se"][0]) == (0.01, 0.5, None)


def test_cross_validation(cli, flights_path):
    options = [flights_path, FORMULA, "--cv", "--folds", 3, "--groups", "month"]
    record = json.loads(cli("fit", *options, "--json", "-o", "m.json").stdout)
    search = record["cv"]
    assert (
        record["alpha"] == search["alpha_min"] == search["alphas"][np.argmin(search["mean_loss"])]
    )
    assert "3-fold cross-validation chose alpha" in cli("fit", *options).stdout
    assert cli("predict", "m.json", flights_path).stdout.count("\n") == 5001


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cv", "--alpha", 1], "not both"),
        (["--l1-ratio", 0], "need --alpha or --cv"),
        (["--folds", 3], "need --cv"),
        (["--alpha", 1, "--penalty-factor", "x"], "TERM=FACTOR"),
        (["--bounds", "x=1"], "TERM=LOW:HIGH"),
        (["--bounds", "z=0:1"], "'z', which is not a term"),
    ],
)
def test_penalty_options_that_cannot_work(cli, options, cause):
    assert cause in cli("fit", "T.csv", "y ~ x", *options, status=1).stderr


def test_three_classes(cli, tmp_path):
    counts = {"x": [0, 0, 0, 1, 1, 1], "y": [*"abcabc"], "n": [10, 20, 10, 10, 10, 30]}
    pd.DataFrame(counts).to_csv(tmp_path / "k.csv", index=False)
    record = json.loads(
        cli("fit", "k.csv", "y ~ x", "--weights", "n", "--json", "-o", "k.json").stdout
    )
    assert_allclose(record["coef"], np.log([[2, 1 / 2], [1, 3]]), atol=1e-6)
    assert np.shape(record["se"]) == (2, 2)
    cli("predict", "k.json", "k.csv", "-o", "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv").iloc[[0, -1], 3:]
    assert scored.pop("prediction").tolist() == ["b", "c"]
    assert list(scored) == ["probability", "probability_a", "probability_b", "probability_c"]
    assert_allclose(scored, [[0.5, 0.25, 0.5, 0.25], [0.6, 0.2, 0.2, 0.6]], atol=1e-6)


def test_firth_with_effects_and_tests(cli, tmp_path, Q):
    Q.to_csv(tmp_path / "Q.csv", index=False)
    arguments = ("fit", "Q.csv", "y ~ C(x)", "--firth", "--margins", "--drop1")
    record = json.loads(cli(*arguments, "--json", "-o", "Q.json").stdout)
    assert_allclose(record["coef"][1], np.log(61), rtol=1e-6)
    assert_allclose(record["margins"]["effect"], [10.5 / 11 - 10.5 / 41], rtol=1e-6)
    assert_allclose(record["drop1"]["p_value"], record["p_value"][1:], rtol=1e-6)
    text = cli(*arguments).stdout
    assert text.startswith(str(lk.load(tmp_path / "Q.json")))
    assert "Average marginal effects" in text
    assert "Penalised likelihood-ratio tests" in text


def test_a_separated_model_from_fit_to_predict(cli, tmp_path, Q):
    Q.to_csv(tmp_path / "Q.csv", index=False)
    done = cli("fit", "Q.csv", "y ~ x", "--ci", "profile", "--json", "-o", "Q.json")
    record = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (record["coef"][1], record["se"][1], record["upper"][1]) == ("inf", None, "inf")
    assert (record["infinite"], f"{record['p_value'][1]:.1e}") == (["x"], "2.3e-06")
    assert "separated" in done.stderr
    assert cli("predict", "Q.json", "Q.csv").stdout.splitlines()[-1] == "1,1,1,1"


def test_robust_errors(cli, tmp_path, T):
    record = json.loads(cli("fit", "T.csv", "y ~ x", "--cov", "hc3", "--drop1", "--json").stdout)
    assert_allclose(record["se"][1], 0.529639, atol=1e-6)
    assert (record["cov_type"], record["drop1"]["test"]) == ("HC3", "wald")
    T.assign(id=T.index).to_csv(tmp_path / "ids.csv", index=False)
    cli("fit", "ids.csv", "y ~ .", "--cluster", "id", "-o", "m.json")
    assert_allclose(lk.load(tmp_path / "m.json").se[1], 0.516398 * np.sqrt(80 / 79), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--cov", "HC1", "--ci", "profile"], "--ci wald"),
        (["--cov", "HC1", "--cluster", "x"], "or else --cluster"),
        (["--sampling-weights", "w", "--drop1"], "--test wald"),
        (["--alpha", "0.1", "--drop1"], "penalised"),
    ],
)
def test_refused_inference_writes_no_model(cli, tmp_path, T, options, advice):
    T.assign(w=2).to_csv(tmp_path / "T.csv", index=False)
    assert advice in cli("fit", "T.csv", "y ~ x", *options, "-o", "m.json", status=1).stderr
    assert not (tmp_path / "m.json").exists()


def test_predict_answers_in_the_marks_of_its_input(cli, tmp_path):
    (tmp_path / "new.csv").write_bytes("Büro\nOrt;X\nKöln;0,0\nBonn;1,00\n".encode("cp1252"))
    assert "--encoding cp1252" in cli("predict", "T.json", "new.csv", status=1).stderr
    done = cli("predict", "T.json", "new.csv", "--encoding", "cp1252")
    assert "'Büro'. If that is the header, use --header-row 1." in done.stderr
    scored = pd.read_csv(io.StringIO(done.stdout), sep=";", decimal=",", dtype={"X": str})
    assert scored[["Ort", "X"]].to_numpy().tolist() == [["Köln", "0,0"], ["Bonn", "1,00"]]
    assert_allclose(scored.probability, [0.25, 0.75], atol=1e-6)


def test_predict_goes_on_past_malformed_lines(cli, tmp_path):
    (tmp_path / "new.csv").write_text('id,x\na,0\nb,1,5\n"c,1\nd\ne,1\n')
    done = cli("predict", "T.json", "new.csv", "--invalid", "nan")
    scored = pd.read_csv(io.StringIO(done.stdout), dtype=str, na_filter=False)
    assert scored.id.tolist() == ["a", "b", '"c', "d", "e"]
    assert scored.x.tolist() == ["0", "1,5", "1", "", "1"]
    assert scored.prediction.tolist() == ["0", "", "", "", "1"]
    assert "Line 3" in done.stderr
    assert "3 rows of 5 could not be scored." in done.stderr


def test_a_workbook_whose_names_look_like_markup(cli, tmp_path, T):
    T = pd.DataFrame({"[red]": np.array(["<b>", "=1+1"])[T.x], "y": np.array(["[b]", "=2"])[T.y]})
    as_text = {"options": {"strings_to_formulas": False}}
    with pd.ExcelWriter(tmp_path / "d.xlsx", engine="xlsxwriter", engine_kwargs=as_text) as book:
        for name in ("May (old)", "June"):
            T.to_excel(book, sheet_name=name, index=False)
    assert "--sheet 'May (old)'." in cli("fit", "d.xlsx", "y ~ .", status=1).stderr
    summary = cli("fit", "d.xlsx", "y ~ .", "--sheet", "June", "-o", "m.json").stdout
    assert "[red][T.=1+1]" in summary
    assert "[b]" in summary
    lines = cli("predict", "m.json", "d.xlsx", "--sheet", 2).stdout.splitlines()
    assert lines[0] == "[red],y,probability,prediction"
    cells = lines[-1].split(",")
    assert (cells[:2], cells[3]) == (["'=1+1", "[b]"], "'=2")


def test_svmlight_from_fit_to_predict(cli, tmp_path, T):
    (tmp_path / "T.svm").write_text("".join(f"{y} 1:{x}\n" for x, y in T.to_numpy()))
    cli("fit", "T.svm", "y ~ .", "-o", "m.json")
    scored = pd.read_csv(io.StringIO(cli("predict", "m.json", "T.svm").stdout))
    assert scored.y.equals(T.y)
    assert_allclose(scored.probability, 0.25 + T.x / 2, atol=1e-6)
