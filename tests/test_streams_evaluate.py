"""Evaluations, effects and reports from pieces are those for the same rows in memory."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from parted import CASES, MAIN, in_memory, partitioned, table
from sklearn import metrics
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.commands import app
from logitkit.inference.evaluation import tally

SMALL = "4MB"
NUMERIC = ["a", "income", "year"]
EXACT = [
    "event_rate", "auc", "average_precision", "log_loss", "null_log_loss", "brier", "accuracy",
    "best_threshold", "n_used", "n_missing", "n_surprises",
]  # fmt: skip


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    table().to_csv(own := tmp_path_factory.mktemp("rows") / "all.csv", index=False)
    return own


@pytest.fixture(scope="module")
def rows(path):
    return lk.read(path, memory="12MB")


def assert_same_evaluation(found, expected):
    assert (found.rows, found.weighting) == (expected.rows, expected.weighting)
    for name in EXACT:
        assert_allclose(getattr(found, name), getattr(expected, name), 1e-9, err_msg=name)
    for name in ("auc_interval", "calibration_slope", "calibration_intercept"):
        assert_allclose(getattr(found, name), getattr(expected, name), 0, 1e-6, err_msg=name)
    for label, own in expected.by_class.items():
        assert_same_evaluation(found.by_class[label], own)
    if not expected.by_class:
        pd.testing.assert_frame_equal(found.thresholds, expected.thresholds, rtol=1e-9)
        pd.testing.assert_frame_equal(found.calibration, expected.calibration, rtol=1e-9)


@pytest.mark.parametrize(
    "case",
    ["levels", "only an intercept", "weights", "sampling weights", "trials", "offset", "gaps",
     "multinomial", "separated"],
)  # fmt: skip
def test_a_file_in_pieces_gives_the_evaluation_of_the_whole(rows, case):
    model = in_memory(case)
    assert_same_evaluation(model.evaluate(rows, cost_fn=3), model.evaluate(table(), cost_fn=3))


def test_against_scikit_learn_with_arrays_beside_the_file(path):
    model, y, weights = in_memory("numbers"), table().other, table().sw.to_numpy()
    found = model.evaluate(path, y, sampling_weights=weights, memory=SMALL)
    h, given = model.predict_proba(table()), {"sample_weight": weights}
    scorers = metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss
    expected = [scorer(y, h, **given) for scorer in scorers]
    assert_allclose([found.auc, found.average_precision, found.log_loss], expected, 1e-11)
    alarms, hits, thresholds = metrics.roc_curve(y, h, drop_intermediate=False, **given)
    at = np.searchsorted(-thresholds, -found.roc.threshold * (1 - 1e-13), "right") - 1
    assert_allclose(found.roc.iloc[:, 1:].T, [alarms[at], hits[at]], atol=1e-12)


@pytest.mark.parametrize("case", ["sampling weights", "trials", "gaps"])
def test_a_model_fitted_in_pieces_finds_its_rows_again(path, case):
    formula, keywords = CASES[case]
    model = lk.fit(formula, path, memory="12MB", **keywords).with_prevalence(0.05)
    expected = in_memory(case).with_prevalence(0.05)
    found, whole = model.evaluate(), expected.evaluate()
    assert (found.rows, found.n_used, found.n_missing) == (
        "training",
        whole.n_used,
        whole.n_missing,
    )
    for name in ("auc", "auc_interval", "log_loss", "calibration_slope"):
        assert_allclose(getattr(found, name), getattr(whole, name), 1e-5)
    pd.testing.assert_frame_equal(model.margins(), expected.margins(), rtol=1e-3)


def test_the_commands(path, tmp_path):
    def printed(*arguments):
        arguments = [*map(str, arguments), "--json", "--memory", "12MB"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    expected, saved = lk.fit(MAIN, table()), tmp_path / "model.json"
    found = printed("fit", path, MAIN, "--margins", "-o", saved)
    assert_allclose(found["margins"]["effect"], expected.margins().effect, 1e-4)
    found = printed("evaluate", saved, path, "--missing", "drop")
    assert (found["rows"], found["auc"]) == ("training", pytest.approx(expected.evaluate().auc))


def test_rows_of_one_class_and_no_rows():
    model, events = in_memory("numbers"), table().assign(y=1)
    assert_same_evaluation(model.evaluate(partitioned(events)), model.evaluate(events))
    with pytest.raises(lk.InputError, match="no rows that can be evaluated"):
        model.evaluate(partitioned(table().assign(y=np.nan)), missing="drop")
    with pytest.raises(lk.InputError, match="no column 'y'"):
        model.evaluate(partitioned().drop(columns="y"))


def test_only_sums_reach_the_client(client, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 2))
    y = rng.logistic(size=len(X)) < X[:, 0]
    model, received, gather = lk.fit(X[:500], y[:500]), [], Client.gather

    def counted(self, futures):
        outcomes = gather(self, futures)
        received.append(len(pickle.dumps(outcomes)))
        return outcomes

    monkeypatch.setattr(Client, "gather", counted)
    monkeypatch.setattr(tally, "_MOST_SCORES", 200_000)
    found = model.evaluate(da.from_array(X, 150_000), da.from_array(y, 70_000))
    assert 0 < sum(received) < 1_000_000
    assert_same_evaluation(found, model.evaluate(X, y))


def test_what_cannot_be_done_in_pieces_is_refused_by_name(rows, tmp_path):
    model = in_memory("numbers")
    for data in (rows, partitioned()):
        with pytest.raises(lk.InputError, match="Cross-validation does not work"):
            model.evaluate(data, folds=3)
    with pytest.raises(lk.InputError, match="Cross-validation does not work"):
        model.report(tmp_path / "report.html", rows, folds=3)
    with pytest.raises(lk.InputError, match="objective does not work"):
        lk.objective(partitioned()[NUMERIC], table().y)


@pytest.mark.parametrize("case", ["transforms", "offset", "multinomial", "separated", "aliased"])
def test_effects_over_given_rows(rows, case):
    model = in_memory(case)
    found, expected = (model.margins(data, weights="w") for data in (rows, table()))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)
    found, expected = (model.effect_curve("a", 3, data=data) for data in (rows, table()))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


def test_effects_on_a_cluster(client):
    model, expected = lk.fit(MAIN, partitioned()), lk.fit(MAIN, table())
    pd.testing.assert_frame_equal(model.effect_curve("g"), expected.effect_curve("g"), rtol=1e-4)
    X, y = table()[NUMERIC].to_numpy(), table().y
    model = lk.fit(da.from_array(X, 5000), y)
    pd.testing.assert_frame_equal(model.margins(), lk.fit(X, y).margins(), rtol=1e-3)


def test_a_report_takes_a_sample_from_all_pieces(rows, tmp_path):
    from logitkit.report import sample

    model = lk.fit("y ~ a + g", rows, weights="w")
    drawn = sample.of_training_rows(model._results)
    assert (drawn.n_available, drawn.weights.sum()) == ((table().w > 0).sum(), sample.MOST_ROWS)
    mean = np.average(drawn.columns["a"].values, weights=drawn.weights)
    assert mean == pytest.approx(np.average(table().a, weights=table().w), abs=0.04)
    model.report(page := tmp_path / "report.html", partitioned())
    assert f"sample of 5,000 of the {drawn.n_available:,} rows" in page.read_text("utf-8")


def test_an_outcome_that_learns_must_be_given(rows):
    model, a = in_memory("computed outcome"), table().a
    y = (a - a.mean()) / a.std() > 0.5
    expected = metrics.roc_auc_score(y, model.predict_proba(table()))
    for data in (table(), rows):
        with pytest.raises(lk.InputError, match=r"learned from the training rows.* y="):
            model.evaluate(data)
        assert model.evaluate(data, y).auc == pytest.approx(expected)
