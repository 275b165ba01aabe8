"""The main job, for a new install. `.ci/installs` runs it in a folder that holds flights.csv.

The argument says which extras are installed: `none` or `all`.
"""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import sparse, special

import logitkit as lk

FORMULA = "late ~ dep_delay + np.log(distance) + origin"
COEF = [-3.370, 0.1119, 0.1214, 0.2026, 0.4839]


def command(*arguments, status=0, **environment):
    program = Path(sys.executable).with_name("logitkit")
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    assert "Warning: " not in done.stderr, done.stderr
    return done


def small_fits():
    fit = ("fit", "flights.csv", FORMULA, "--json")
    done = command(*fit, "-o", "late.json", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert "numba" not in imported, "a small fit on the command line loaded Numba"
    assert_allclose(json.loads(done.stdout)["coef"], COEF, rtol=1e-3)

    model = lk.fit(FORMULA, "flights.csv")
    assert "Reference levels" in str(model)
    lk.fit([0, 0, 1, 1, 1], [0, 1, 0, 1, 1])
    assert "numba" not in sys.modules, "a small fit loaded Numba"

    command("predict", "late.json", "flights.csv", "-o", "scored.csv")
    assert_allclose(pd.read_csv("scored.csv").probability, model.predict_proba("flights.csv"))
    evaluation = json.loads(command("evaluate", "late.json", "flights.csv", "--json").stdout)
    assert 0.89 < evaluation["auc"] < 0.92
    streamed = json.loads(command(*fit, "--memory", "1MB").stdout)
    assert_allclose(streamed["coef"], model.coef, atol=1e-4)
    pd.read_csv("flights.csv").to_parquet("flights.parquet")
    assert_allclose(lk.fit(FORMULA, "flights.parquet", memory="1MB").coef, model.coef, atol=1e-4)
    assert "\\[" not in command("fit", "--help").stdout
    return model


def check_fit(X, rng):
    y = rng.random(X.shape[0]) < special.expit(X @ rng.normal(0, 0.3, X.shape[1]))
    coef = lk.fit(X, y).coef
    residual = special.expit(coef[0] + X @ coef[1:]) - y
    assert_allclose(X.T @ residual, 0, atol=0.1)


def large_fits():
    rng = np.random.default_rng(0)
    check_fit(rng.normal(size=(200_000, 20)), rng)
    assert any(Path(lk.__file__).parent.rglob("*.nbi")), "no kernel was compiled and kept"
    check_fit(sparse.random_array((20_000, 100), density=0.05, format="csr", rng=rng), rng)


def scikit_learn_class(flights):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = flights[["dep_delay", "distance"]], flights["late"]
    pipeline = make_pipeline(StandardScaler(), lk.LogisticRegression()).fit(X, y)
    assert pipeline.score(X, y) > 0.88


def missing_extras(model):
    for extra, arguments in [
        ("report", ("report", "late.json", "flights.csv", "-o", "late.html")),
        ("onnx", ("export", "late.json", "--to", "onnx", "-o", "late.onnx")),
        ("dask", ("fit", "flights.csv", FORMULA, "--scheduler", "inproc://absent")),
    ]:
        assert f"pip install 'logitkit[{extra}]'" in command(*arguments, status=1).stderr
    message = "Plotting worked without Matplotlib."
    try:
        lk.plot.odds_ratios(model)
    except lk.MissingExtraError as error:
        message = str(error)
    assert "pip install 'logitkit[report]'" in message, message


def all_extras(model, flights):
    import dask.dataframe as dd
    import distributed  # noqa: F401
    import onnx

    command("report", "late.json", "flights.csv", "-o", "late.html")
    assert "<svg" in Path("late.html").read_text(encoding="utf-8")
    command("export", "late.json", "--to", "onnx", "-o", "late.onnx")
    onnx.checker.check_model("late.onnx", full_check=True)
    parted = dd.from_pandas(flights, npartitions=3)
    assert_allclose(lk.fit(FORMULA, parted).coef, model.coef, atol=1e-4)


def main(extras):
    assert Path(lk.__file__).is_relative_to(sys.prefix), lk.__file__
    names = ["numpy", "scipy", "pandas", "pyarrow", "numba", "scikit-learn", "typer"]
    names += ["matplotlib", "onnx", "dask"] if extras == "all" else []
    print(", ".join(f"{name} {version(name)}" for name in names), flush=True)
    model, flights = small_fits(), pd.read_csv("flights.csv")
    large_fits()
    scikit_learn_class(flights)
    if extras == "all":
        all_extras(model, flights)
    else:
        missing_extras(model)
    print("passed")


if __name__ == "__main__":
    main(sys.argv[1])
