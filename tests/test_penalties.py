"""Lasso, elastic net, penalty factors and bounds, against the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE, ElasticNet, random_classes, random_frame, random_problem
from scipy import sparse
from scipy.special import expit, logit

import logitkit as lk


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    n, p, k = rng.choice([30, 200]), rng.choice([2, 15, 90]), rng.choice([2, 2, 4])
    X, y = random_classes(seed, n, p, k)
    y[:k] = range(k)
    X = X * (rng.random((n, p)) < rng.choice([0.3, 1])) * 10 ** rng.uniform(-2, 3, p)
    shared = {
        "alpha": rng.choice([0.1, 0.01, 0.001]),
        "l1_ratio": rng.choice([0, 0.3, 1, 1]),
        "standardize": bool(seed % 2),
        "intercept": bool(seed % 7),
        "weights": rng.integers(1, 4, n) if seed % 3 else None,
        **({"offset": rng.standard_normal(n)} if k == 2 and seed % 5 else {}),
    }
    factors = rng.uniform(0.3, 3, p)
    low = np.where(rng.random(p) < rng.choice([0, 0.4]), 0.0, -np.inf)
    high = np.where(rng.random(p) < rng.choice([0, 0.4]), 0.1 / X.std(axis=0), np.inf)
    stored = sparse.csr_array(X) if seed % 4 == 0 else X
    model = lk.fit(stored, y, penalty_factor=factors, bounds=np.column_stack([low, high]), **shared)
    objective = ElasticNet(X, y, factors=factors, low=low, high=high, **shared)
    assert objective.violation(model.coef) < 1e-7


@pytest.mark.parametrize(
    ("n", "p", "k", "density", "l1_ratio"),
    [
        (60_000, 40, 2, 1, 1),  # compiled passes and a float32 Gram
        (150, 3000, 2, 1, 0.02),  # far more non-zeros than rows
        (150, 3000, 2, 1, 0),  # in the space of the rows
        (150, 9000, 3, 0.1, 0),
        (600, 900, 2, 1, 0),  # conjugate gradients
        (3000, 20_000, 2, 0.004, 1),  # descent on columns
        (2000, 5000, 3, 0.02, 0.5),
        (2000, 5000, 3, 0.02, 0),
        (800, 400, 5, 1, 1),
        (400, 300, 6, 1, 0),
    ],
)
def test_each_method_for_large_problems_reaches_the_minimum(n, p, k, density, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    if density < 1:
        X = sparse.random_array((n, p), density=density, format="csr", random_state=rng)
    scores = X @ (rng.standard_normal((p, k)) * (rng.random((p, 1)) < 0.2))
    y = np.argmax(2 * scores / scores.std() + rng.gumbel(size=(n, k)), axis=1)
    model = lk.fit(X, y, alpha=0.004, l1_ratio=l1_ratio)
    assert ElasticNet(X, y, 0.004, l1_ratio).gap(model.coef, steps=40) < 1e-7


def test_the_lasso_of_one_column_has_a_closed_form(T):
    # At the optimum each group's fitted rate is 2 alpha nearer the middle than its own.
    model = lk.fit("y ~ x", T, alpha=0.05, standardize=False)
    assert_allclose(expit(np.cumsum(model.coef)), [0.35, 0.65])
    assert "Lasso penalty: alpha = 0.05" in str(model)
    with pytest.raises(lk.InferenceError, match="penalised"):
        model.se  # noqa: B018


@pytest.mark.parametrize("options", [{"alpha": 5}, {"alpha": 1e9, "l1_ratio": 0.5}])
def test_a_penalty_that_zeroes_every_slope_leaves_the_log_odds(options):
    X, y = random_problem(0)
    coef = lk.fit(X + 2020, y, **options).coef
    assert not coef[1:].any()
    assert_allclose(coef[0], logit(y.mean()), rtol=1e-12)


@pytest.mark.parametrize(("scale", "origin"), [(1e-4, 0), (1e9, 0), (86_400, 1.7e9)])
def test_units_and_origin_change_nothing(scale, origin):
    X, y = random_problem(1, p=6)
    moved = X * scale + origin
    expected = lk.fit(X, y, alpha=0.03).predict_proba(X)
    for stored in (moved, sparse.csr_array(moved)):
        assert_allclose(lk.fit(stored, y, alpha=0.03).predict_proba(stored), expected, atol=1e-8)


def test_weights_and_trials_equal_repeated_rows():
    frame = random_frame(0).assign(events=lambda d: d.y * (d.k - 1), o=lambda d: d.u / 9)
    repeated = frame.loc[frame.index.repeat(frame.k)]
    is_first = ~repeated.index.duplicated()
    options = {"alpha": 0.02, "l1_ratio": 0.7, "offset": "o"}
    by_weight = lk.fit("y ~ x + u + g", frame, weights="k", **options)
    assert_allclose(by_weight.coef, lk.fit("y ~ x + u + g", repeated, **options).coef, atol=1e-9)
    by_trial = lk.fit("events ~ x + u + g", frame, trials="k", **options)
    one_each = lk.fit("y ~ x + u + g", repeated.assign(y=repeated.y * ~is_first), **options)
    assert_allclose(by_trial.coef, one_each.coef, atol=1e-9)


def test_a_factor_of_zero_leaves_a_term_alone():
    frame = random_frame(0)
    model = lk.fit("y ~ x + g + u", frame, alpha=5, penalty_factor={"g": 0})
    assert_allclose(model.coef[:4:2], lk.fit("y ~ g", frame).coef[:2], atol=1e-8)
    assert model.coef[1] == model.coef[4] == 0
    one_level = lk.fit("y ~ x + g", frame, alpha=5, penalty_factor={"g[T.b]": 1, "g": 0})
    assert (one_level.coef != 0).tolist() == [True, False, False, True]


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unpenalised_terms_can_still_be_aliased_or_separate(T, Q, l1_ratio):
    options = {"alpha": 0.1, "l1_ratio": l1_ratio}
    twice = lk.fit("y ~ x + z", T.assign(z=T.x), penalty_factor={"x": 0, "z": 0}, **options)
    assert_allclose(twice.coef, [*T_COEF, np.nan], atol=1e-6)
    assert twice.dropped == ["z"]
    with pytest.raises(lk.SeparationError, match="'x'"):
        lk.fit("y ~ x + z", Q.assign(z=Q.index % 3), penalty_factor={"x": 0}, **options)


def test_bounds_without_a_penalty(T):
    held = lk.fit("y ~ x", T, bounds={"x": (None, 1)})
    assert held.coef[1] == 1
    assert_allclose(held.coef[0], -0.5)  # by symmetry
    assert "Held at a bound: x" in str(held)
    with pytest.raises(lk.InferenceError, match="bound"):
        held.conf_int()
    assert_allclose(lk.fit("y ~ x", T, bounds={"x": (0, None)}).se, T_SE, rtol=1e-6)
    assert lk.fit("y ~ x", T, alpha=9, bounds={"x": (0.5, 3)}).coef[1] == 0.5


def test_a_bound_stops_separation_only_on_its_own_side(Q):
    assert lk.fit("y ~ x", Q, bounds={"x": (0, 4)}).coef[1] == 4
    assert lk.fit("y ~ x", Q, bounds={"x": (0, None)}).coef[1] == np.inf
    with pytest.raises(lk.SeparationError):
        lk.fit("y ~ x", Q, bounds={"x": (0, None)}, alpha=0.1, penalty_factor={"x": 0})
    with pytest.raises(lk.SeparationError):
        lk.path(
            "y ~ x + z", Q.assign(z=Q.index % 3), bounds={"x": (0, None)}, penalty_factor={"x": 0}
        )


def test_a_constant_column_gets_zero():
    X, y = random_problem(0)
    for l1_ratio in (0, 1):
        assert (
            lk.fit(np.column_stack([X, X[:, 0] * 0 + 0.1]), y, alpha=0.01, l1_ratio=l1_ratio).coef[
                -1
            ]
            == 0
        )


def test_a_long_summary_shows_the_non_zeros():
    X, y = random_problem(0, p=200)
    model = lk.fit(X, y, alpha=0.06)
    lines = [line.split()[0] for line in str(model).splitlines() if line.startswith("x")]
    assert lines == [term for term, c in zip(model.terms[1:], model.coef[1:], strict=True) if c]
    assert f"{np.sum(model.coef == 0)} of the 201 coefficients are exactly 0" in str(model)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"penalty_factor": {"xx": 1}}, "Did you mean 'x'|The terms are 'x'"),
        ({"penalty_factor": {"x": -1}}, "0 or more"),
        ({"penalty_factor": {"Intercept": 1}}, "never penalised"),
        ({"penalty_factor": [1]}, "dict"),
        ({"bounds": {"x": (1, 0)}}, "low no larger"),
        ({"bounds": {"x": 0}}, r"\(low, high\)"),
        ({"bounds": {"x": (np.nan, 1)}}, r"\(low, high\)"),
        ({"bounds": {"Intercept": (0, 1)}}, "cannot be bounded"),
        ({"l1_ratio": 2}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_named(T, options, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ x", T, alpha=0.1, **options)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_is_named(standardize, value):
    X, y = random_problem(0)
    X[5, 2] = value
    for function, options in ((lk.fit, {"alpha": 0.1}), (lk.path, {}), (lk.cv, {})):
        with pytest.raises(lk.InputError, match=r"'x2'.*row 6"):
            function(X, y, standardize=standardize, **options)


def test_lists_go_by_position_whatever_the_columns_are_called():
    X, y = random_problem(0, p=3)
    frame, bounds = pd.DataFrame(X, columns=[1, 2, 3]), [(0, 0), (None, None), (None, None)]
    assert_allclose(lk.fit(frame, y, bounds=bounds).coef[[0, 2, 3]], lk.fit(X[:, 1:], y).coef, 1e-5)
    assert (lk.fit(frame, y, alpha=9, penalty_factor=[0, 1, 1]).coef[1:] != 0).tolist() == [1, 0, 0]
    assert lk.fit(frame, y, bounds=(0, None)).coef[1:].min() == 0


def test_a_repeated_column_is_dropped_beside_an_active_bound(T):
    frame = T.assign(z=T.x, w=T.y * (T.index % 2) + T.index % 3)
    model = lk.fit("y ~ x + z + I(w*2)", frame, bounds={"I(w*2)": (None, 0)})
    assert_allclose(model.coef, [*T_COEF, np.nan, 0], atol=1e-6)


def test_a_weak_lasso_on_rare_words():
    rng, n, p = np.random.default_rng(0), 3000, 20_000
    cells = (np.repeat(np.arange(n), 60), rng.zipf(1.2, n * 60) % p)
    X = sparse.csr_array((np.ones(n * 60), cells), shape=(n, p))
    y = np.argmax(X @ (rng.normal(size=(p, 2)) * 0.2) + rng.gumbel(size=(n, 2)), axis=1)
    coef = lk.fit(X, y, alpha=1e-3 / n, standardize=False).coef
    assert ElasticNet(X, y, 1e-3 / n, standardize=False).gap(coef, steps=30) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("side", [1, -1])
def test_one_huge_value_does_not_hold_a_wide_fit_back(l1_ratio, side):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 12_000), density=0.003, format="lil", random_state=rng)
    X[:, 0] = signal = rng.standard_normal(1500)
    y = (rng.random(1500) < expit(2 * signal)).astype(int)
    options = {"alpha": 1e-3, "l1_ratio": l1_ratio, "standardize": False}
    # The row is predicted perfectly, so it changes nothing but the mean's denominator.
    X[0, 0], y[0] = side * 1e10, side > 0
    without = lk.fit(X[1:], y[1:], **{**options, "alpha": 1e-3 * 1500 / 1499})
    assert_allclose(lk.fit(X, y, **options).coef[1], without.coef[1], rtol=2e-3)


@pytest.mark.parametrize("seed", range(6))
def test_nearly_equal_columns_outside_the_working_set(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((600, 1)) + 0.01 * rng.standard_normal((600, 250))
    y = np.argmax(X[:, :1] * [0, 1, -1] + rng.gumbel(size=(600, 3)), axis=1)
    assert ElasticNet(X, y, 1e-4).violation(lk.fit(X, y, alpha=1e-4).coef) < 1e-6
