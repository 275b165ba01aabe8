"""`evaluate` and `with_prevalence`, against scikit-learn, statsmodels and the definitions."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import T_COEF, random_classes, random_frame, random_problem, with_ones
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from statsmodels.stats.proportion import proportion_confint

import logitkit as lk

FIGURES = (
    "auc", "auc_interval", "average_precision", "log_loss", "null_log_loss", "brier", "accuracy",
    "calibration_slope", "calibration_intercept",
)  # fmt: skip


def assert_same(one, other, rtol=1e-6):
    for name in FIGURES:
        assert_allclose(getattr(one, name), getattr(other, name), rtol, 1e-6, err_msg=name)


@pytest.fixture
def model():
    return lk.fit("y ~ np.round(x, 1) + g", random_frame(0))


@pytest.mark.parametrize("role", [None, "weights", "sampling_weights"])
def test_metrics_agree_with_scikit_learn(model, role):
    new = random_frame(1).assign(weights=lambda d: d.k - 1, sampling_weights=lambda d: d.u)
    found = model.evaluate(new, **{role: role} if role else {})
    h, weights = model.predict_proba(new), new[role] if role else np.ones(len(new))
    given = {"sample_weight": weights}
    assert found.rows == "given"
    assert_allclose(found.auc, metrics.roc_auc_score(new.y, h, **given))
    assert_allclose(found.average_precision, metrics.average_precision_score(new.y, h, **given))
    assert_allclose(found.log_loss, metrics.log_loss(new.y, h, **given))
    assert_allclose(found.brier, metrics.brier_score_loss(new.y, h, **given))
    assert_allclose(found.accuracy, metrics.accuracy_score(new.y, h >= 0.5, **given))
    alarms, hits, thresholds = metrics.roc_curve(new.y, h, drop_intermediate=False, **given)
    assert_allclose(found.roc, np.transpose([thresholds, alarms, hits]), atol=1e-12)
    common = {"family": sm.families.Binomial(), "var_weights": weights + 1e-12}
    slope = sm.GLM(new.y, with_ones(logit(h)), **common).fit().params.iloc[1]
    intercept = sm.GLM(new.y, np.ones(len(h)), offset=logit(h), **common).fit().params.iloc[0]
    assert_allclose(
        [found.calibration_slope, found.calibration_intercept], [slope, intercept], 1e-4
    )


def test_the_interval_is_delongs(model):
    new = random_frame(2, 150)
    h = model.predict_proba(new)
    wins = (np.sign(h[new.y == 1, None] - h[new.y == 0]) + 1) / 2
    variance = sum(own.var(ddof=1) / len(own) for own in (wins.mean(axis=0), wins.mean(axis=1)))
    expected = wins.mean() + 1.644853627 * np.sqrt(variance) * np.array([-1, 1])
    assert_allclose(model.evaluate(new, level=0.9).auc_interval, expected)


def test_weights_trials_and_repeated_rows_agree(T):
    plain = lk.fit("y ~ x", T).evaluate()
    cells = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    counts = {"x": [0, 1], "y": [10, 30], "n": [40, 40]}
    for data, role in [(cells, "weights"), (counts, "trials")]:
        model = lk.fit("y ~ x", data, **{role: "n"})
        for found in (model.evaluate(), model.evaluate(data)):
            assert_same(found, plain)
            assert_allclose(found.calibration, plain.calibration, rtol=1e-6)
            assert found.rows == "training"
    bounds = np.transpose(proportion_confint([10, 30], 40, method="wilson"))
    assert_allclose(plain.calibration[["lower", "upper"]], bounds)
    assert_allclose([plain.auc, plain.brier, plain.null_log_loss], [0.75, 0.1875, np.log(2)])
    with pytest.raises(lk.InputError, match="add the column 'n'"):
        model.evaluate({"x": [0], "y": [1]})


def test_the_scale_of_sampling_weights_changes_nothing(model):
    new = random_frame(3)
    assert_same(*(model.evaluate(new, sampling_weights=scale * new.u) for scale in (1, 1e4)))
    assert_same(model.evaluate(new, sampling_weights=7.5), model.evaluate(new))


@pytest.mark.parametrize("costs", [(1, 1), (1, 5), (3, 1), (1e6, 1), (1, 1e6)])
def test_the_cheapest_threshold(model, costs):
    new = random_frame(4)
    found, h = model.evaluate(new, cost_fp=costs[0], cost_fn=costs[1]), model.predict_proba(new)

    def cost(threshold):
        return np.mean(np.where(new.y, costs[1] * (h < threshold), costs[0] * (h >= threshold)))

    assert cost(found.best_threshold) == min(map(cost, [*h, 1]))
    assert found.thresholds.query("cheapest").threshold.tolist() == [found.best_threshold]
    assert_allclose(found.thresholds.cost, [*map(cost, found.thresholds.threshold)], atol=1e-9)
    row = found.thresholds.set_index("threshold").loc[0.4]
    scores = metrics.precision_recall_fscore_support(new.y, model.predict(new, 0.4))[:2]
    own = row[["negative_predictive_value", "precision", "specificity", "sensitivity"]]
    assert_allclose(own.tolist(), np.ravel(scores))


def test_three_classes():
    (X, y), weights = random_classes(0, 600), np.arange(300) % 3
    model = lk.fit(X[:300], np.array([*"abc"])[y[:300]])
    X, y, given = X[300:], np.array([*"abc"])[y[300:]], {"sample_weight": weights}
    found, h = model.evaluate(X, y, weights=weights), model.predict_proba(X)
    assert_allclose(found.auc, metrics.roc_auc_score(y, h, multi_class="ovr", **given))
    assert_allclose(found.average_precision, metrics.average_precision_score(y, h, **given))
    assert_allclose(found.log_loss, metrics.log_loss(y, h, **given))
    assert_allclose(found.brier, metrics.brier_score_loss(y, h, **given))
    assert_allclose(found.accuracy, metrics.accuracy_score(y, model.predict(X), **given))
    assert_allclose(found.by_class["b"].auc, metrics.roc_auc_score(y == "b", h[:, 1], **given))
    assert_same(found, model.evaluate(X.repeat(weights, 0), y.repeat(weights)))
    rng = np.random.default_rng(0)
    draws = (rng.multinomial(300, weights / 300) for _ in range(100))
    spread = np.std(
        [metrics.roc_auc_score(y, h, multi_class="ovr", sample_weight=w) for w in draws]
    )
    assert np.ptp(found.auc_interval) == pytest.approx(2 * 1.96 * spread, rel=0.2)
    assert "AUC of 'b'" in str(found)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"firth": True}, {"offset": "x"}])
def test_training_rows_are_labelled_in_any_order_and_after_loading(tmp_path, options):
    frame = random_frame(5)
    model = lk.fit("y ~ u + g", frame, **options)
    model.save(tmp_path / "m.json")
    found = lk.load(tmp_path / "m.json").evaluate(frame[::-1])
    assert_same(found, model.evaluate())
    assert (found.rows, model.evaluate(frame[1:]).rows) == ("training", "given")
    assert "training rows" in str(found)
    assert "optimistic" not in str(model.evaluate(random_frame(6)))


@pytest.mark.parametrize("k", [2, 3])
def test_cross_validation_agrees_with_scikit_learn(k):
    (X, y), folds = random_classes(1, 200, 3, k), KFold(4)
    other = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    h, model = cross_val_predict(other, X, y, cv=folds, method="predict_proba"), lk.fit(X, y)
    for found in (model.evaluate(folds=folds), model.evaluate(X, y, folds=folds)):
        assert found.rows == "cross-validated"
        assert_allclose(found.log_loss, metrics.log_loss(y, h), rtol=1e-5)


def test_cross_validation_shows_what_noise_is_worth(tmp_path):
    frame = pd.DataFrame(random_problem(0, 200, 40)[0]).add_prefix("x")
    frame["y"] = np.random.default_rng(1).choice(["no", "yes"], 200)
    model = lk.fit("y ~ .", frame, positive="no", alpha=0.001, l1_ratio=0)
    model.save(tmp_path / "m.json")
    found = model.evaluate(folds=5)
    assert found.auc < 0.6 < 0.7 < model.evaluate().auc
    assert_same(lk.load(tmp_path / "m.json").evaluate(frame.assign(leak=frame.y), folds=5), found)


def test_cross_validation_reads_data_as_the_model_does(tmp_path):
    frame = random_frame(7).assign(
        k=lambda d: pd.Categorical(d.k + 2 * d.y), y=lambda d: pd.Categorical(d.y, [1, 0])
    )
    frame.loc[:20, "y"] = 1 - frame.y[:21].astype(int)
    model = lk.fit("y ~ . - g - h - u", frame, firth=True)
    expected, rows = model.evaluate(folds=KFold(3)), frame[["x", "k"]]
    frame.rename(columns={"y": "z"}).to_csv(tmp_path / "d.csv")
    assert_same(model.evaluate(tmp_path / "d.csv", "z", folds=KFold(3)), expected)
    assert_same(model.evaluate(rows, frame.y, folds=KFold(3)), expected)
    assert model.evaluate(rows, frame.y[::-1], folds=3).auc < 0.6
    gapped = frame.assign(x=frame.x.where(frame.index > 0))
    found = model.evaluate(gapped, folds=KFold(3), invalid="nan")
    assert_same(found, model.evaluate(frame[1:], folds=KFold(3)))


@pytest.mark.parametrize("storage", [np.array, scipy.sparse.csr_array])
def test_cross_validation_of_arrays_with_gaps_and_weights(storage):
    (X, y), weights = random_problem(2), np.arange(300) % 3
    model = lk.fit(X, y, weights=weights, offset=X[:, 0] ** 2)
    offset, X[1, 0] = X[:, 0] ** 2, np.nan
    found = model.evaluate(storage(X), y, folds=3, weights=weights, offset=offset, missing="drop")
    rest = (weights > 0) & ~np.isnan(X[:, 0])
    other = lk.fit(X[rest], y[rest], weights=weights[rest], offset=offset[rest])
    assert_same(found, other.evaluate(folds=3))
    with pytest.raises(lk.InputError, match="need them too"):
        model.evaluate(X[2:], y[2:], offset=0, folds=3)


def test_a_row_that_is_held_out_again_counts_once(model):
    pairs = list(KFold(3).split(np.arange(400)))
    assert_same(model.evaluate(folds=pairs * 5), model.evaluate(folds=pairs))
    assert model.evaluate(folds=pairs[:1]).n_used == 134


def test_rows_of_no_weight_may_hold_anything():
    frame = random_frame(7).assign(k=lambda d: d.k - 1)
    frame = frame.assign(x=frame.x.where(frame.k > 0), g=frame.g.where(frame.k > 0, "z"))
    found = lk.fit("y ~ x + g", frame, weights="k").evaluate(frame)
    assert (found.rows, found.n_missing) == ("training", 0)


def test_clusters_stay_together_in_cross_validation():
    frame = random_frame(7, 60).assign(id=lambda d: d.index)
    frame = pd.concat([frame] * 3, ignore_index=True)
    grouped = lk.fit("y ~ x + u + g", frame).evaluate(folds=5, groups="id")
    assert_same(lk.fit("y ~ x + u + g", frame, cluster="id").evaluate(folds=5), grouped)
    assert grouped.log_loss > lk.fit("y ~ x + u + g", frame).evaluate(folds=5).log_loss


def test_outcomes_are_read_as_in_the_fit(tmp_path):
    frame = random_frame(8).assign(word=lambda d: np.where(d.y, "01", "NA"))
    frame.to_csv(tmp_path / "d.csv")
    expected = lk.fit("y ~ x", frame).evaluate()
    for model in (lk.fit("I(y > 0.5) ~ x", frame), lk.fit("word ~ x", frame, positive="01")):
        assert_same(model.evaluate(tmp_path / "d.csv"), expected)
    assert_same(lk.fit(frame[["x"]], frame.y).evaluate(frame), expected)


def test_gaps_and_unseen_levels(model):
    new = random_frame(9)
    gapped = new.assign(x=new.x.where(new.index != 0), y=new.y.where(new.index != 1))
    found = model.evaluate(gapped, missing="drop")
    assert_same(found, model.evaluate(new[2:]))
    assert (found.n_used, found.n_missing) == (398, 2)
    assert lk.fit("y ~ x", gapped, missing="drop").evaluate(gapped).rows == "training"
    unseen = gapped.assign(g=new.g.where(new.index != 2, "z"))
    assert model.evaluate(unseen, invalid="nan").n_missing == 3
    for data, options, cause in [
        (gapped, {}, "Missing values in 'x'"),
        (gapped[1:], {}, "Missing values in 'y'"),
        (unseen, {"missing": "drop"}, "never saw: 'z'"),
        (new.drop(columns="y"), {}, "no column 'y'"),
        (new.assign(y=new.y + 1), {}, "holds 2 .* classes are 0, 1"),
        (new[:0], {}, "no rows"),
        (new, {"cost_fp": -1}, "Costs"),
        (new, {"groups": "g"}, "Give folds"),
        (None, {"weights": "k"}, "belong to data"),
    ]:
        with pytest.raises(lk.InputError, match=cause):
            model.evaluate(data, **options)


def test_rows_of_one_class_and_certain_predictions(Q):
    model = lk.fit("y ~ x", Q)
    assert_allclose([model.evaluate().auc, model.evaluate().log_loss], [0.75, -model.loglik / 50])
    surprised = model.evaluate({"x": [0, 1], "y": [1, 0]})
    assert_allclose(surprised.log_loss, metrics.log_loss([1, 0], [0.25, 1.0]), rtol=1e-6)
    assert "ruled out the outcome of 1 row" in str(surprised)
    found = model.evaluate(Q[:10])
    assert np.isnan([found.auc, found.calibration_slope]).all()
    assert_allclose(found.log_loss, np.log(4), rtol=1e-6)
    assert "nan" in str(found)


def test_a_case_control_model_moves_to_the_population(T, tmp_path):
    """In the population, each control stands for nine."""
    population = lk.fit("y ~ x", T, sampling_weights=np.where(T.y, 1, 9))
    model = lk.fit("y ~ x", T).with_prevalence(0.5).with_prevalence(0.1)
    assert_allclose(model.coef, [T_COEF[0] - np.log(9), T_COEF[1]], rtol=1e-6)
    assert_allclose(model.margins().effect, population.margins().effect, rtol=1e-5)
    plain = lk.fit("y ~ x", T).conf_int(method="profile")
    assert_allclose(model.conf_int(method="profile"), plain - [[np.log(9)], [0]], rtol=1e-6)
    model.save(tmp_path / "m.json")
    loaded = lk.load(tmp_path / "m.json")
    assert "prevalence of 10%" in str(loaded)
    for found in (model.evaluate(), loaded.evaluate(T)):
        assert_same(found, population.evaluate(), 1e-5)
    assert model.evaluate(folds=5).event_rate == pytest.approx(0.1)
    everyone = T.loc[T.index.repeat(np.where(T.y, 1, 9))]
    assert_allclose(model.evaluate(everyone, folds=5).brier, population.evaluate().brier, 0.02)


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_so_does_one_of_three_classes(alpha):
    counts, factors = np.array([[10, 20, 30], [15, 5, 5]]), np.array([1, 4, 2])
    model = lk.fit(np.repeat([0, 1], 3), [*"abc"] * 2, weights=counts.ravel(), alpha=alpha)
    population = counts * factors
    shares = population.sum(axis=0) / population.sum()
    moved = model.with_prevalence(pd.Series(shares[::-1], [*"cba"]))
    expected = population / population.sum(axis=1, keepdims=True)
    assert_allclose(moved.predict_proba([0, 1]), expected, rtol=1e-4)
    assert moved.evaluate().by_class["b"].event_rate == pytest.approx(shares[1])
    with pytest.raises(lk.InputError, match="sum to 1"):
        model.with_prevalence([0.5, 0.5, 0.5])


def test_a_separated_model_moves_too(Q):
    moved = lk.fit("y ~ x", Q).with_prevalence(0.1)
    assert_allclose(moved.predict_proba({"x": [0, 1]}), [1 / 19, 1], rtol=1e-6)
    with pytest.raises(lk.InputError, match="between 0 and 1"):
        moved.with_prevalence(10)
    with pytest.raises(lk.InferenceError, match="intercept"):
        lk.fit("y ~ x - 1", Q).with_prevalence(0.1)


def test_the_command(tmp_path, flights, flights_path):
    model = lk.fit("late ~ dep_delay + origin", flights)
    model.save(tmp_path / "m.json")

    def run(*options):
        command = [sys.executable, "-m", "logitkit", "evaluate", tmp_path / "m.json", flights_path]
        return subprocess.run(
            [*command, *options], capture_output=True, text=True, check=True
        ).stdout

    record = json.loads(run("--json", "--cost-fn", "4"), parse_constant=pytest.fail)
    h = model.predict_proba(flights)
    assert_allclose(record["auc"], metrics.roc_auc_score(flights.late, h))
    assert_allclose(record["log_loss"], metrics.log_loss(flights.late, h))
    assert record["rows"] == "training"
    assert record["best_threshold"] == pytest.approx(0.2, abs=0.05)
    assert "by cross-validation" in run("--cv")
