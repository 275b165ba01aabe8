"""`logitkit export`."""

import os
import subprocess
import sys

import duckdb
import numpy as np
import onnxruntime
import pytest

import logitkit as lk

FORMULA = "late ~ dep_delay + np.log(distance) + carrier + C(month)"


def run(*arguments, **environment):
    command = [sys.executable, "-m", "logitkit", "export", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)


@pytest.fixture
def saved(flights_path, tmp_path):
    lk.fit(FORMULA, flights_path).save(tmp_path / "late.json")
    return tmp_path / "late.json"


def test_sql_scores_the_file_that_the_model_was_fitted_on(saved, flights_path):
    done = run(saved, "--to", "sql", "--table", "main.flights")
    assert (done.returncode, done.stderr) == (0, b"")
    with duckdb.connect() as database:
        database.read_csv(str(flights_path)).create("flights")
        scored = database.execute(done.stdout.decode()).fetchnumpy()
    model = lk.load(saved)
    np.testing.assert_allclose(scored["probability"], model.predict_proba(flights_path), rtol=1e-12)
    np.testing.assert_array_equal(scored["prediction"], model.predict(flights_path))


def test_onnx_goes_to_a_file(saved, flights, tmp_path):
    done = run(saved, "--to", "onnx", "-o", tmp_path / "late.onnx")
    assert (done.returncode, done.stdout) == (0, b"")
    feed = {name: flights[name].to_numpy(float) for name in ("dep_delay", "distance", "month")}
    feed["carrier"] = flights["carrier"].to_numpy(object)
    (found,) = onnxruntime.InferenceSession(tmp_path / "late.onnx").run(None, feed)
    np.testing.assert_allclose(found, lk.load(saved).predict_proba(flights), rtol=1e-12)


def test_levels_do_not_change_with_the_terminal(tmp_path):
    model = lk.fit("y ~ g", {"g": ["é", "é", "東\x1b", "東\x1b", "東\x1b"], "y": [0, 1, 0, 1, 1]})
    model.save(tmp_path / "m.json")
    done = run(tmp_path / "m.json", "--to", "sql", "--dialect", "sqlite", PYTHONIOENCODING="ascii")
    assert done.stdout.decode() == model.to_sql("sqlite") + "\n"
    assert b"\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to onnx", "-o model.onnx"),
        ("--to onnx --table t -o {old}", "go with --to sql"),
        ("--to sql --dialect oracle -o {old}", "not 'oracle'"),
        ("--to sql -o {saved}", "would replace the input"),
    ],
)
def test_a_refusal_leaves_the_files_as_they_were(saved, options, message):
    old, before = saved.with_name("old"), saved.read_bytes()
    old.write_text("kept")
    done = run(saved, *(word.format(old=old, saved=saved) for word in options.split()))
    assert done.returncode == 1
    assert message in done.stderr.decode()
    assert (old.read_text(), saved.read_bytes()) == ("kept", before)
