"""`lk.path` and `lk.cv`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import ElasticNet, path_coefs, random_classes, random_frame, random_problem
from scipy import sparse
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

import logitkit as lk
from logitkit import progress
from logitkit.design.design import Reading
from logitkit.design.from_arrays import design_from_arrays
from logitkit.fitting.folds import make_folds


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_the_default_alphas_start_where_every_coefficient_is_zero(l1_ratio):
    X, y = random_problem(0)
    path = lk.path(X * [1, 10, 100, 0.1], y, l1_ratio=l1_ratio)
    largest = np.abs((y - y.mean()) @ (X / X.std(axis=0))).max() / len(y) / l1_ratio
    assert_allclose(path.alphas, largest * np.geomspace(1, 1e-4, 100))
    assert (path.coefs.shape, path.terms) == ((100, 4), ["x0", "x1", "x2", "x3"])
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    assert_allclose(path.intercepts[0], logit(y.mean()))


def test_unpenalised_terms_are_fitted_from_the_first_alpha():
    frame = random_frame(0)
    path = lk.path("y ~ x + g + u", frame, penalty_factor={"x": 0}, offset="k")
    assert_allclose(path_coefs(path)[0], [*lk.fit("y ~ x", frame, offset="k").coef, 0, 0, 0], 1e-6)
    assert path.n_nonzero[1] > 1


@pytest.mark.parametrize(
    ("n", "p", "k", "options"),
    [
        (200, 30, 2, {"l1_ratio": 0.5, "standardize": False}),
        (200, 30, 4, {}),
        (200, 80, 4, {"l1_ratio": 0}),
        (40, 400, 2, {"l1_ratio": 0}),
        (80, 3000, 3, {"l1_ratio": 0, "standardize": False}),
        (200, 12_000, 2, {}),  # screened
        (100, 8000, 3, {"intercept": False}),
        (40_000, 60, 2, {}),  # with interpolated gradients, in float32
        (25_000, 30, 3, {"l1_ratio": 0.5}),
    ],
)
def test_a_path_is_at_the_minimum_throughout(n, p, k, options):
    X, y = random_classes(0, n, p, k)
    X = X * 10.0 ** (np.arange(p) % 3) + 3 * options.get("intercept", True)
    path = lk.path(X, y, **options)
    coefs = path_coefs(path)[..., 1 - options.get("intercept", True) :]
    for i in (1, 22, 47, 64, 83, 99):
        assert ElasticNet(X, y, path.alphas[i], **options).gap(coefs[i], steps=15) < 1e-6


def test_given_alphas_keep_their_order():
    (X, y), alphas = random_problem(0), [0.01, 0, 0.1, 0.01]
    path = lk.path(sparse.csr_array(X), y, alphas=alphas)
    assert path.alphas.tolist() == alphas
    assert_allclose(path_coefs(path), [lk.fit(X, y, alpha=a).coef for a in alphas], atol=1e-4)


@pytest.mark.parametrize(
    "formula", ["y ~ x + u + g * h", "g ~ x + scale(u)", "y ~ bs(u, df=5) + x"]
)
def test_cv_equals_fitting_each_fold_from_scratch(formula):
    frame, alphas, splitter = random_frame(0, 300), [0.05, 0.01, 0.002], KFold(3)
    result = lk.cv(formula, frame, alphas=alphas, folds=splitter, weights="k")
    losses, sizes = [], []
    for train, test in splitter.split(frame):
        held = frame.iloc[test]
        models = [lk.fit(formula, frame.iloc[train], alpha=a, weights="k") for a in alphas]
        y = held[formula[0]]
        losses.append([log_loss(y, m.predict_proba(held), sample_weight=held.k) for m in models])
        sizes.append(held.k.sum())
    mean = np.average(losses, 0, sizes)
    se = np.sqrt(np.average((losses - mean) ** 2, 0, sizes) / 2)
    assert_allclose([result.mean_loss, result.se_loss], [mean, se], atol=1e-5)
    assert result.alpha_min == alphas[mean.argmin()]
    assert result.alpha_1se == alphas[np.argmax(mean <= mean.min() + se[mean.argmin()])]
    assert_allclose(
        result.model.coef, lk.fit(formula, frame, alpha=result.alpha_min, weights="k").coef
    )


def test_cv_keeps_a_rare_events_slope():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [196, 4, 164, 36]})
    rows = frame.loc[frame.index.repeat(frame.n)]
    result = lk.cv("y ~ x", rows.sample(frac=1, random_state=0))
    assert abs(result.model.coef[1] - 2.3) < 0.25
    assert "10-fold cross-validation chose" in str(pickle.loads(pickle.dumps(result)))
    in_order = lk.cv("y ~ x", rows).mean_loss
    assert_allclose(lk.cv("y ~ x", frame, weights="n").mean_loss, in_order, atol=1e-6)
    by_trial = lk.cv("y ~ x", {"x": [0, 1], "y": [4, 36], "n": [200, 200]}, trials="n")
    assert_allclose(by_trial.mean_loss, in_order, atol=1e-6)


def test_a_class_that_a_fold_lacks_is_named():
    X, y = random_problem(0)
    for rare, labels in (
        ("'b'", np.where(np.arange(300) == 7, "b", "a")),
        ("2", np.append(y[1:], 2)),
    ):
        with pytest.raises(lk.InputError, match=f"no row of class {rare} to train on"):
            lk.cv(X, labels)
    assert np.isfinite(lk.cv(X, np.arange(300) < 2).mean_loss).all()


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "C(g, Treatment('A1'))"])
def test_a_level_with_one_row_has_no_effect_where_it_is_unseen(term):
    frame = random_frame(0)
    frame.loc[0, "g"] = "A1"  # which sorts first, and so is the reference
    result = lk.cv(f"y ~ x + {term}", frame, alphas=[0.01], folds=[(np.arange(1, 400), [0])])
    others = lk.fit(f"y ~ x + {term.replace('A1', 'a')}", frame[1:], alpha=0.01).coef
    h = expit(others[0] + others[1] * frame.x[0])
    assert_allclose(result.mean_loss, -np.log(h if frame.y[0] else 1 - h), rtol=1e-4)
    assert np.isfinite(lk.cv(f"y ~ {term}", frame, alphas=5).mean_loss).all()


def test_folds_are_stratified_seeded_and_keep_groups_whole():
    X, y = random_classes(0, 503)

    def held_out(seed, groups=None):
        folds = make_folds(design_from_arrays(X, y, Reading(groups=groups)), 10, seed)
        assert all((fold.training.weights + fold.held_out.weights == 1).all() for fold in folds)
        return np.array([fold.held_out.weights for fold in folds])

    assert (held_out(0).sum(axis=0) == 1).all()
    assert np.ptp(held_out(0) @ np.eye(3)[y], axis=0).max() <= 2
    assert np.array_equal(held_out(0), held_out(0))
    assert (held_out(0) != held_out(1)).any()
    groups = np.arange(503) % 37
    assert (np.count_nonzero(held_out(0, groups) @ np.eye(37)[groups], axis=0) == 1).all()


def test_groups_and_given_folds_follow_dropped_rows():
    frame = random_frame(0).assign(site=lambda d: d.index % 8)[["y", "x", "u", "site"]]
    gappy = frame.assign(x=frame.x.mask(frame.index < 30))
    options = {"alphas": [0.02], "folds": GroupKFold(4), "groups": "site"}
    result = lk.cv("y ~ .", gappy, missing="drop", **options)
    assert result.model.terms == ["Intercept", "x", "u"]
    assert_allclose(result.mean_loss, lk.cv("y ~ .", frame[30:], **options).mean_loss)
    whole = lk.cv(
        "y ~ x", gappy, missing="drop", alphas=[0.02], folds=[(range(200), range(200, 400))]
    )
    cut = lk.cv("y ~ x", frame[30:], alphas=[0.02], folds=[(range(170), range(170, 370))])
    assert_allclose(whole.mean_loss, cut.mean_loss)


def test_folds_on_threads_change_no_digit(monkeypatch):
    X, y = random_problem(0, 150, 4000)
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(lk.cv(X, y, folds=3, alphas=10).mean_loss)
    assert np.array_equal(*results)


def test_progress_is_reported():
    (X, y), seen = random_problem(0), []
    with progress.listening(lambda *state: seen.append(state)):
        lk.path(X, y, alphas=5, progress=False)
        lk.cv(X, y, alphas=5, folds=3, progress=False)
    assert {("Fitting the path", 5, 5), ("Cross-validating", 2, 3)} <= set(seen)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpha": 0.1}, "Did you mean 'alphas'"),
        ({"wieghts": 1}, "Did you mean 'weights'"),
        ({"alphas": [0.1, -1]}, "0 or more"),
        ({"alphas": 0}, "alphas must be"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 81}, "81 folds need as many rows"),
        ({"folds": "five"}, "folds must be"),
        ({"groups": "x"}, "has 2 groups"),
        ({"folds": GroupKFold()}, "groups"),
        ({"solver": "gd"}, "gradient descent"),
    ],
)
def test_bad_options_are_named(T, options, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.cv("y ~ x", T, **options)


def test_predefined_folds_and_dates_as_groups():
    frame, fold = random_frame(0).assign(w=lambda d: 1 * (d.index > 9)), np.arange(400) % 4
    options = {"alphas": [0.02], "weights": "w"}
    by_date = lk.cv("y ~ x", frame, folds=4, groups=fold.astype("datetime64[D]"), **options)
    given = lk.cv("y ~ x", frame, folds=PredefinedSplit(fold), **options)
    assert_allclose(by_date.mean_loss, given.mean_loss)
