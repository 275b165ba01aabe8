"""lk.LogisticRegression against scikit-learn's own."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import T_SE, random_frame, random_problem
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import logitkit as lk


@pytest.mark.parametrize("weights", [None, "whole", "fractional"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"C": 0.01}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"},
     {"class_weight": {"no": 0.2, "yes": 3}}],
)  # fmt: skip
def test_same_model_as_scikit_learn(parameters, weights):
    X, y = random_problem(0)
    X, y, rng = X * [1, 10, 0.1, 3] + 2, np.array(["no", "yes"])[y], np.random.default_rng(0)
    weights = {None: None, "whole": rng.integers(0, 4, 300), "fractional": rng.random(300) / 9}[
        weights
    ]
    ours = lk.LogisticRegression(**parameters).fit(X, y, weights)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12, **parameters).fit(
        X, y, weights
    )
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-5, strict=True)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert np.array_equal(ours.classes_, theirs.classes_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks():
    results = check_estimator(lk.LogisticRegression(), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_same_parameters_as_scikit_learn():
    assert set(lk.LogisticRegression().get_params()) >= set(LogisticRegression().get_params())


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, C):
    X, y = random_problem(1)
    theirs = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(lk.LogisticRegression(alpha=alpha).fit(X, y).coef_, theirs.coef_, atol=1e-6)
    with pytest.raises(lk.InputError, match="not both"):
        lk.LogisticRegression(alpha=alpha, C=C).fit(X, y)


def test_solver_settings_change_nothing():
    X, y = random_problem(1)
    careless = lk.LogisticRegression(solver="saga", tol=10, max_iter=1).fit(X, y)
    assert np.array_equal(careless.coef_, lk.LogisticRegression().fit(X, y).coef_)


def test_model_has_the_names_and_errors(T):
    model = lk.LogisticRegression(penalty=None).fit(T[["x"]], T.y).model_
    assert model.terms == ["Intercept", "x"]
    assert_allclose(model.se, T_SE, rtol=1e-6)


def test_other_columns_are_refused_as_in_scikit_learn():
    frame = random_frame(0)
    classifier = lk.LogisticRegression().fit(frame[["x", "u"]], frame.y)
    for columns in (["u", "x"], ["x", "k"]):
        with pytest.raises(lk.InputError, match="feature names should match"):
            classifier.predict(frame[columns])


def test_in_a_pipeline_search_and_pickle():
    X, y = random_problem(2)

    def search(classifier):
        grid = {"logisticregression__C": [0.01, 1]}
        return GridSearchCV(
            make_pipeline(StandardScaler(), classifier), grid, scoring="neg_log_loss"
        )

    ours = pickle.loads(pickle.dumps(search(lk.LogisticRegression()).fit(X, y)))
    theirs = search(LogisticRegression(tol=1e-10)).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_separated_data_warns_and_stays_finite(Q):
    with pytest.warns(ConvergenceWarning, match="separated through 'x'"):
        classifier = lk.LogisticRegression(C=np.inf).fit(Q[["x"]], Q.y)
    assert_allclose(classifier.predict_proba(Q[["x"]])[[0, -1], 1], [0.25, 1], atol=1e-4)
    assert not classifier.model_.converged


def test_errors():
    X, y = random_problem(3)
    with pytest.raises(NotFittedError):
        lk.LogisticRegression().predict(X)
    for parameters in ({"C": 0}, {"l1_ratio": 1.5}, {"penalty": "l3"}, {"class_weight": "even"}):
        with pytest.raises(lk.InputError):
            lk.LogisticRegression(**parameters).fit(X, y)
