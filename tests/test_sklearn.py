"""lk.LogisticRegression against scikit-learn's own."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from oracles import T_SE, random_classes, random_frame, random_problem
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")

LEVELS = {"g": ["c", "a", "b"], "h": ["off", "on"]}


def converged(**parameters):
    solver = "saga" if parameters.get("l1_ratio") else "newton-cholesky"
    return LogisticRegression(
        solver=solver, tol=1e-11, max_iter=10_000, random_state=0, **parameters
    )


def assert_same_model(ours, theirs, our_X, their_X):
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        expected = getattr(theirs, name)(their_X)
        assert_allclose(getattr(ours, name)(our_X), expected, atol=5e-5, strict=True)
    assert np.array_equal(ours.predict(our_X), theirs.predict(their_X))
    assert np.array_equal(ours.classes_, theirs.classes_)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "penalty",
    [{}, {"C": 0.1, "l1_ratio": 1}, {"C": 0.1, "l1_ratio": 0.4}, {"C": np.inf}],
    ids=["ridge", "lasso", "elastic net", "none"],
)
@pytest.mark.parametrize(
    ("weights", "class_weight"),
    [(None, None), (None, "balanced"), ("whole", None), ("whole", {"a": 0.5, "b": 2}),
     ("fractional", None), ("fractional", "balanced")],
)  # fmt: skip
def test_same_model_as_scikit_learn(n_classes, fit_intercept, penalty, weights, class_weight):
    X, y = random_classes(0, n=200, k=n_classes)
    X, y, rng = X * (np.abs(X) > 0.5), np.array(["b", "a", "c"])[y], np.random.default_rng(0)
    weights = {"whole": rng.integers(0, 4, 200), "fractional": 2 * rng.random(200)}.get(weights)
    parameters = {"fit_intercept": fit_intercept, "class_weight": class_weight, **penalty}
    # saga's steps ignore the weights, and are only safe up to a weight of 1.
    shrunk = {**parameters, "C": penalty.get("C", 1) * 8}
    theirs = converged(**shrunk).fit(X, y, (np.ones(200) if weights is None else weights) / 8)
    for given in (X, sparse.csr_array(X)):
        ours = lk.LogisticRegression(**parameters).fit(given, y, weights)
        assert_same_model(ours, theirs, given, X)
        assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_columns_of_unlike_scales():
    X, y = random_problem(0)
    X = X * [1, 10, 0.1, 3] + 2
    assert_same_model(lk.LogisticRegression().fit(X, y), converged().fit(X, y), X, X)


def with_levels(frame, library, levels):
    """g is categorical, with its categories out of order, and h is text."""
    frame = frame[["g", "x", "h", "u"]]
    if library == "pandas":
        return frame.assign(g=pd.Categorical(frame.g, levels))
    columns = {name: frame[name].tolist() for name in frame}
    return pl.DataFrame(columns, schema_overrides={"g": pl.Enum(levels)})


def one_hot(frame, levels):
    g, h = (frame[[name]].to_numpy() == own for name, own in (("g", levels), ("h", LEVELS["h"])))
    return np.column_stack([g, frame.x, h, frame.u])


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("levels", [LEVELS["g"], ["unused", "c", "a", "spare", "b"]])
@pytest.mark.parametrize("outcome", ["y", "k"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_levels_are_one_hot_encoded(library, levels, outcome, fit_intercept):
    frame = random_frame(0)
    X, encoded, y = with_levels(frame, library, levels), one_hot(frame, levels), frame[outcome]
    ours = lk.LogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    theirs = converged(fit_intercept=fit_intercept).fit(encoded, y)
    assert_same_model(ours, theirs, X, encoded)
    assert (ours.n_features_in_, list(ours.feature_names_in_)) == (4, ["g", "x", "h", "u"])
    # Levels are matched by name, whatever the new frame declares.
    new = frame[:5].assign(g=levels[0])
    assert_same_model(ours, theirs, with_levels(new, library, levels[::-1]), one_hot(new, levels))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("column", ["g", "h"])
def test_unseen_level_is_named(library, column):
    frame = random_frame(0)
    classifier = lk.LogisticRegression().fit(with_levels(frame, library, LEVELS["g"]), frame.y)
    new = with_levels(frame.assign(**{column: "new"}), library, [*LEVELS["g"], "new"])
    with pytest.raises(lk.InputError, match="'new'") as caught:
        classifier.predict(new)
    assert f"'{column}'" in str(caught.value)


def test_numbers_in_an_object_column_stay_numbers():
    frame = random_frame(0)
    X = frame[["x", "k"]].astype(object)
    assert_same_model(lk.LogisticRegression().fit(X, frame.y), converged().fit(X, frame.y), X, X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_class_without_weight_is_never_predicted(n_classes, class_weight):
    X, y = random_classes(1, k=n_classes)
    with pytest.warns(ConvergenceWarning, match="No row of class 0 has any weight"):
        classifier = lk.LogisticRegression(class_weight=class_weight).fit(X, y, 1.0 * (y > 0))
    assert classifier.predict_proba(X).shape == (300, n_classes)
    assert classifier.predict_proba(X)[:, 0].max() < 1e-6


@pytest.mark.filterwarnings("ignore:No row of class")
def test_bagging_survives_a_bootstrap_that_misses_a_class():
    X, y = random_problem(1, n=40)[0], np.arange(40) < 1
    ours, theirs = (
        BaggingClassifier(own, random_state=0).fit(X, y).predict_proba(X)
        for own in (lk.LogisticRegression(), LogisticRegression(tol=1e-10))
    )
    assert_allclose(ours, theirs, atol=1e-5)


def test_fits_from_several_threads():
    problems = [random_classes(seed, k=2 + seed % 2) for seed in range(12)]
    ratios = [0, 0, 0.5, 0.5] * 3

    def fit(problem, ratio):
        return lk.LogisticRegression(l1_ratio=ratio).fit(*problem)

    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(fit, problems, ratios))
    for ours, (X, y), ratio in zip(fits, problems, ratios, strict=True):
        assert_same_model(ours, converged(l1_ratio=ratio).fit(X, y), X, X)


def test_clone_pickle_and_sparsify_with_levels():
    frame = random_frame(0)
    X, encoded = with_levels(frame, "pandas", LEVELS["g"]), one_hot(frame, LEVELS["g"])
    ours = clone(lk.LogisticRegression(C=0.3)).fit(X, frame.k).sparsify()
    theirs = converged(C=0.3).fit(encoded, frame.k)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(encoded), atol=1e-5)
    assert_same_model(pickle.loads(pickle.dumps(ours)).densify(), theirs, X, encoded)
    assert not hasattr(clone(ours), "coef_")


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
def test_the_older_penalty_overrules_l1_ratio(penalty, l1_ratio):
    X, y = random_problem(1)
    ours = lk.LogisticRegression(penalty, l1_ratio=0.5).fit(X, y)
    assert_same_model(ours, converged(l1_ratio=l1_ratio).fit(X, y), X, X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:No row of")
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

    def search(classifier, n_jobs=None):
        grid = {"logisticregression__C": [0.01, 1]}
        return GridSearchCV(
            make_pipeline(StandardScaler(), classifier), grid, scoring="neg_log_loss", n_jobs=n_jobs
        )

    ours = pickle.loads(pickle.dumps(search(lk.LogisticRegression(), n_jobs=2).fit(X, y)))
    get_reusable_executor().shutdown()
    theirs = search(LogisticRegression(tol=1e-10)).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_separated_data_warns_and_stays_finite(Q):
    with pytest.warns(ConvergenceWarning, match="separated through 'x'"):
        classifier = lk.LogisticRegression(C=np.inf).fit(Q[["x"]], Q.y)
    assert_allclose(classifier.predict_proba(Q[["x"]])[[0, -1], 1], [0.25, 1], atol=1e-4)
    assert np.isfinite(classifier.coef_).all()
    assert classifier.model_.infinite == ["x"]


def test_predicting_before_fitting():
    X, _ = random_problem(3)
    with pytest.raises(NotFittedError):
        lk.LogisticRegression().predict(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [("C", 0), ("l1_ratio", 1.5), ("penalty", "l3"), ("class_weight", "even"), ("solver", "lbgfs"),
     ("fit_intercept", "no"), ("tol", -1), ("max_iter", "many")],
)  # fmt: skip
def test_bad_parameter_is_named(name, value):
    with pytest.raises(lk.InputError, match=name):
        lk.LogisticRegression(**{name: value}).fit(*random_problem(3))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_class_weight_is_refused(weight):
    with pytest.raises(lk.InputError, match="weights"):
        lk.LogisticRegression(class_weight={0: weight}).fit(*random_classes(3))


def test_numerals_stored_as_text_are_numbers_as_in_scikit_learn():
    frame = random_frame(0)
    X = frame[["x", "k"]].astype({"k": str})
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, frame.y)
    assert_allclose(lk.LogisticRegression().fit(X, frame.y).coef_, theirs.coef_, atol=1e-6)
