"""lk.LogisticRegressionCV against scikit-learn's own."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from oracles import random_classes, random_frame
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

SHARED = {"Cs": [0.3, 0.03, 3.0], "cv": 3, "use_legacy_attributes": False}
ATTRIBUTES = (
    "coef_", "intercept_", "C_", "Cs_", "alpha_", "alphas_", "l1_ratio_", "l1_ratios_", "scores_",
    "coefs_paths_",
)  # fmt: skip


def our_search(**parameters):
    return lk.LogisticRegressionCV(**SHARED | parameters)


def their_search(**parameters):
    solver = "saga" if np.any(parameters.get("l1_ratios")) else "newton-cholesky"
    tight = {"solver": solver, "tol": 1e-11, "max_iter": 10_000, "random_state": 0}
    return LogisticRegressionCV(**{"scoring": "neg_log_loss"} | tight | SHARED | parameters)


def assert_same(ours, theirs, name):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), name
        ours, theirs = list(ours.values()), list(theirs.values())
    assert isinstance(ours, float) == isinstance(theirs, float), name
    ours, theirs = np.array(ours, float), np.array(theirs, float)  # None becomes NaN
    assert_allclose(ours, theirs, atol=1e-4, strict=True, err_msg=name)


def assert_same_search(ours, theirs):
    for name in ATTRIBUTES:
        if hasattr(theirs, name):
            assert_same(getattr(ours, name), getattr(theirs, name), name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert np.array_equal(ours.classes_, theirs.classes_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:No row of")
def test_scikit_learns_own_checks():
    results = check_estimator(lk.LogisticRegressionCV(cv=3), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_same_parameters_as_scikit_learn():
    assert set(lk.LogisticRegressionCV().get_params()) >= set(LogisticRegressionCV().get_params())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("refit", [True, False])
def test_same_defaults_as_scikit_learn(n_classes, refit):
    X, y = random_classes(0, k=n_classes)
    tight = {"scoring": "neg_log_loss", "solver": "newton-cholesky", "tol": 1e-11}
    theirs = LogisticRegressionCV(refit=refit, **tight).fit(X, y)
    assert_same_search(lk.LogisticRegressionCV(refit=refit).fit(X, y), theirs)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"refit": False}, {"Cs": 4},
     {"l1_ratios": np.array([0.2, 1])}, {"l1_ratios": np.array([0.2, 0.9]), "refit": False}],
)  # fmt: skip
def test_same_attributes_as_scikit_learn(n_classes, legacy, parameters):
    X, y = random_classes(1, n=240, k=n_classes)
    y, parameters = np.array(["b", "a", "c"])[y], {"use_legacy_attributes": legacy, **parameters}
    if "l1_ratios" in parameters:  # saga stops short once every slope is 0
        parameters["Cs"] = [0.3, 1.0, 3.0]
    ours = our_search(scoring="neg_log_loss", **parameters).fit(X, y)
    theirs = their_search(**parameters).fit(X, y)
    assert_same_search(ours, theirs)
    assert_allclose(ours.score(X, y), theirs.score(X, y), atol=1e-5)
    assert hasattr(ours, "model_") == ours.refit


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_weights_on_sparse_input(n_classes, scoring):
    X, y = random_classes(2, k=n_classes)
    weights = np.random.default_rng(0).random(300) * (np.arange(300) % 7 > 0)
    parameters = {"scoring": scoring, "class_weight": {0: 2}}
    ours = our_search(**parameters).fit(sparse.coo_array(X), y, weights)
    assert_same_search(ours, their_search(**parameters).fit(X, y, weights))


def test_levels_are_one_hot_encoded():
    frame = random_frame(0)
    X = frame[["x", "g", "h"]]
    encoded = pd.get_dummies(X).to_numpy(float)
    for scoring in ("neg_log_loss", "roc_auc"):
        theirs = their_search(scoring=scoring).fit(encoded, frame.y)
        assert_same_search(our_search(scoring=scoring).fit(X, frame.y), theirs)


def test_given_values_are_kept_exactly():
    X, y = random_classes(0)
    values = [0.9, 49.0]  # neither is the inverse of its inverse
    search = our_search(Cs=values).fit(X, y)
    assert search.Cs_.tolist() == values
    assert search.C_ in values
    assert our_search(Cs=10, alphas=values).fit(X, y).alphas_.tolist() == values


def test_alphas_are_the_inverses_of_cs():
    X, y = random_classes(0)
    theirs = their_search(Cs=[0.01, 0.5, np.inf]).fit(X, y)
    assert_same_search(our_search(Cs=10, alphas=[100, 2, 0]).fit(X, y), theirs)


def mean_margin(classifier, X, y):
    return np.mean(classifier.decision_function(X) * np.where(y == classifier.classes_[1], 1, -1))


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "f1", "neg_brier_score", mean_margin])
def test_scorers(scoring):
    X, y = random_classes(3, k=2)
    ours = our_search(scoring=scoring).fit(X, np.array(["no", "yes"])[y])
    theirs = their_search(scoring=scoring).fit(X, y)
    for name in ("scores_", "C_", "coef_"):
        assert_same(getattr(ours, name), getattr(theirs, name), name)


def test_scorer_keeps_its_own_event():
    X, y = random_classes(3, k=2)
    ours = our_search(scoring=make_scorer(f1_score, pos_label=0)).fit(X, y)
    assert_allclose(ours.scores_, their_search(scoring="f1").fit(X, 1 - y).scores_)


def test_chooses_by_log_loss_and_reports_accuracy():
    X = np.repeat([0.0, 1.0], 200)[:, None]
    y = np.concatenate([np.arange(200) < 4, np.arange(200) < 36])
    order = np.random.default_rng(0).permutation(400)
    search = lk.LogisticRegressionCV().fit(X[order], y[order])
    assert_allclose(search.coef_, np.log(36 / 164 * 196 / 4), atol=0.35)
    assert search.score(X, y) == 0.9


@pytest.mark.parametrize("routed", [False, True])
def test_groups(routed):
    (X, y), groups = random_classes(4), np.arange(300) // 25
    theirs = their_search(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    with sklearn.config_context(enable_metadata_routing=routed):
        assert_same_search(our_search(cv=GroupKFold(3)).fit(X, y, groups=groups), theirs)


@sklearn.config_context(enable_metadata_routing=True)
def test_routed_weights_reach_only_a_scorer_that_asks():
    (X, y), weights = random_classes(4), np.random.default_rng(0).random(300)
    for asks in (True, False):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=asks)
        ours = our_search(scoring=scorer).fit(X, y, weights)
        assert_same_search(ours, their_search(scoring=scorer).fit(X, y, weights))
    with pytest.raises(TypeError, match="sample_weight"):
        ours.score(X, y, sample_weight=weights)
    plain = our_search().fit(X, y, weights)
    accuracy = np.average(plain.predict(X) == y, weights=weights)
    assert_allclose(plain.score(X, y, sample_weight=weights), accuracy)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_class_that_a_held_out_fold_lacks(scoring):
    X, y = random_classes(5)
    y[:100] %= 2
    ours = our_search(cv=KFold(3), scoring=scoring).fit(X, y)
    assert_same_search(ours, their_search(cv=KFold(3), scoring=scoring).fit(X, y))


def test_class_that_a_training_fold_lacks_has_no_say():
    X, y = random_classes(5, k=4)
    y[100:] %= 3
    search = our_search(cv=KFold(3)).fit(X, y)
    known = np.flatnonzero(y[:100] < 3)
    for C, score in zip(search.Cs_, search.scores_[0, 0], strict=True):
        theirs = LogisticRegression(C=C, tol=1e-10).fit(X[100:], y[100:])
        assert_allclose(-score, log_loss(y[known], theirs.predict_proba(X[known])), atol=1e-5)


def test_training_fold_with_one_of_two_classes_is_refused():
    X, _ = random_classes(5)
    with pytest.raises(lk.InputError, match="Fold 1 has no row of class 1"):
        our_search(cv=KFold(3)).fit(X, 1 * (np.arange(300) < 5))


def test_in_a_pipeline_cloned_and_pickled():
    X, y = random_classes(6)
    ours = clone(make_pipeline(StandardScaler(), our_search())).fit(X, y)
    theirs = make_pipeline(StandardScaler(), their_search()).fit(X, y)
    assert_same_search(pickle.loads(pickle.dumps(ours))[-1], theirs[-1])


def test_fits_from_several_threads():
    problems = [random_classes(seed, k=2 + seed % 2) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        searches = list(pool.map(lambda problem: our_search().fit(*problem), problems))
    for ours, problem in zip(searches, problems, strict=True):
        assert_same_search(ours, their_search().fit(*problem))


@pytest.mark.parametrize(
    ("name", "value"),
    [("Cs", 0), ("Cs", []), ("Cs", [1, -1]), ("Cs", [0]), ("Cs", [np.nan]), ("alphas", [1]),
     ("l1_ratios", []), ("l1_ratios", 0.5), ("refit", "no"),
     ("use_legacy_attributes", "no"), ("scoring", "loss")],
)  # fmt: skip
def test_bad_parameter_is_named(name, value):
    with pytest.raises(lk.InputError, match=name):
        our_search(**{name: value}).fit(*random_classes(0))


def test_scoring_before_fitting():
    with pytest.raises(NotFittedError):
        our_search().score(*random_classes(0))


def test_misspelt_keyword_of_fit_is_named():
    with pytest.raises(lk.InputError, match="'group'"):
        our_search().fit(*random_classes(0), group=np.arange(300))
