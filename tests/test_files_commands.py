"""From a file, through `logitkit fit` and `logitkit predict`, to a file."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.commands import app


@pytest.fixture
def run(tmp_path, monkeypatch, T):
    monkeypatch.chdir(tmp_path)
    T.to_csv("T.csv", index=False)

    def run(line):
        done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.mark.parametrize("rows", ['"1,2",0\n"3,4",1\n', "a,0\nb,1\nc,1,2\n"])
def test_a_list_or_a_bad_line_brings_no_decimal_commas(run, tmp_path, rows):
    (tmp_path / "new.csv").write_text("tags,x\n" + rows)
    run("fit T.csv y~x -o m.json")
    run("predict m.json new.csv --invalid nan -o out.csv")
    assert_allclose(pd.read_csv("out.csv").probability[:2], [0.25, 0.75], atol=1e-6)


def test_fit_moves_a_model_to_a_prevalence(run):
    """T has even odds, so the intercept moves by the population's log odds."""
    shown = json.loads(run("fit T.csv y~x --prevalence 0.1 --json -o m.json"))
    assert_allclose(shown["coef"], [logit(0.25) + logit(0.1), np.log(9)], atol=1e-6)
    assert_allclose(lk.load("m.json").predict_proba({"x": [0, 1]}), [1 / 28, 0.25], atol=1e-6)
    assert "prevalence of 10%" in run("fit T.csv y~x --prevalence 0.1 --cv --folds 3")


def test_a_prevalence_for_each_class(run):
    pd.DataFrame({"x": np.repeat([0, 1], 3), "y": [*"abc"] * 2}).to_csv("d.csv", index=False)
    run("fit d.csv y~x --prevalence c=0.1 --prevalence a=0.7 --prevalence b=0.2 -o m.json")
    assert_allclose(lk.load("m.json").predict_proba({"x": [1]}), [[0.7, 0.2, 0.1]], atol=1e-6)


@pytest.mark.parametrize(("share", "cause"), [("10%", "such as 0.02"), ("10", "between 0 and 1")])
def test_a_prevalence_must_be_a_share(run, share, cause):
    with pytest.raises(lk.InputError, match=cause):
        run(f"fit T.csv y~x --prevalence {share}")


@pytest.mark.parametrize("name", ["probability", "prediction"])
def test_a_variable_named_as_a_result(run, T, name):
    T.rename(columns={"x": name}).to_csv("d.csv", index=False)
    run(f"fit d.csv y~{name} -o m.json")
    with pytest.raises(lk.LogitkitError, match=f"named '{name}'.* without a table"):
        run("export m.json --to sql --table t")
    with pytest.raises(lk.InputError, match="--prefix"):
        run("predict m.json d.csv")
    run("predict m.json d.csv --prefix new_ -o out.csv")
    assert_allclose(pd.read_csv("out.csv").new_probability, 0.25 + T.x / 2, atol=1e-6)
