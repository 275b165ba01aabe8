"""Profile intervals and likelihood-ratio tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import random_frame, random_problem, with_ones
from scipy.stats import chi2
from textbook import CHI_SQUARED_95, Likelihood, awkward_problem

import logitkit as lk


@pytest.mark.parametrize("seed", [*range(100, 116), 124, 134, 141, 217])
def test_each_limit_is_a_root_of_the_profile(seed):
    X, y, weights = awkward_problem(seed)
    truth = Likelihood(X, y, weights)
    if truth.recession()[0].sum() == len(y) * y.max():
        X, y = np.vstack([X, X[:1]]), np.append(y, (y[0] + 1) % (y.max() + 1))
        truth = Likelihood(X, y, weights := None)
    model = lk.fit(X[:, 1:], pd.Series(y, dtype="category"), weights=weights)
    least, p = truth.minimum()[1], X.shape[1]
    for j, limits in enumerate(model.conf_int(method="profile").reshape(-1, 2)):
        coef = model.coef.ravel()[j]
        assert np.isfinite(limits).tolist() == [coef > -np.inf, coef < np.inf]
        for limit in limits[np.isfinite(limits)]:
            deviance = 2 * (truth.minimum({j: limit})[1] - least)
            assert deviance == pytest.approx(CHI_SQUARED_95, abs=1e-4)
    without = [truth.minimum(dict.fromkeys(range(j, truth.size, p), 0))[1] for j in range(1, p)]
    assert_allclose(model.drop1().statistic, 2 * (np.array(without) - least), atol=1e-5)


@pytest.mark.parametrize("level", [0.2, 0.9, 0.9999])
def test_any_level(level):
    X, y = random_problem(0, 60, 2)
    model, truth = lk.fit(X, y), Likelihood(with_ones(X), y)
    for limit in model.conf_int(level, "profile")[1]:
        deviance = 2 * (truth.minimum({1: limit})[1] + model.loglik)
        assert deviance == pytest.approx(chi2.ppf(level, 1), rel=1e-5)


def test_a_large_fit_is_profiled_as_exactly():
    X, y = random_problem(1, 110_000, 20)
    model, rest = lk.fit(X, y), np.delete(X, 3, axis=1)
    for limit in model.conf_int(method="profile")[4]:
        deviance = 2 * (model.loglik - lk.fit(rest, y, offset=limit * X[:, 3]).loglik)
        assert deviance == pytest.approx(CHI_SQUARED_95, abs=1e-5)
    assert_allclose(model.drop1().statistic[3], 2 * (model.loglik - lk.fit(rest, y).loglik))


def test_a_finite_coefficient_whose_error_is_huge():
    """The level's two rows are far out on both sides, so the profile is flat for a long way."""
    X, y = random_problem(4, 300, 1)
    X, y = np.vstack([np.column_stack([X, 0 * X]), [[-300, 1], [300, 1]]]), np.append(y, [0, 1])
    y[:300] = X[:300, 0] + np.random.default_rng(0).logistic(size=300) > 0
    model = lk.fit(X, y)
    assert model.se[2] > 1e20
    for limit in model.conf_int(method="profile")[2]:
        deviance = 2 * (model.loglik - lk.fit(X[:, 0], y, offset=limit * X[:, 1]).loglik)
        assert deviance == pytest.approx(CHI_SQUARED_95, abs=1e-4)


@pytest.mark.parametrize("n", [300, 110_000])
@pytest.mark.parametrize("huge", [1e5, -1e12])
def test_one_huge_value_stops_no_refit_early(n, huge):
    X, y = random_problem(5, n, 3)
    X[0, 0] = huge
    model = lk.fit(X, y)
    without = [lk.fit(np.delete(X, j, axis=1), y).loglik for j in range(3)]
    assert_allclose(model.drop1().statistic, 2 * (model.loglik - np.array(without)), atol=1e-5)
    for limit in model.conf_int(method="profile")[3]:
        deviance = 2 * (model.loglik - lk.fit(X[:, :2], y, offset=limit * X[:, 2]).loglik)
        assert deviance == pytest.approx(CHI_SQUARED_95, abs=1e-4)


def test_a_year_and_its_square():
    frame = random_frame(2).assign(year=lambda d: 2000 + d.u.round())
    raw, centred = (lk.fit(f"y ~ I({x}) + I(({x})**2)", frame) for x in ("year", "year - 2005"))
    assert_allclose(*(m.conf_int(method="profile")[2] for m in (raw, centred)), rtol=1e-4)
    assert_allclose(raw.predict_interval(frame), centred.predict_interval(frame), rtol=1e-5)
    assert_allclose(*(m.margins().iloc[0, 1:3].tolist() for m in (raw, centred)), rtol=1e-5)


def test_a_profile_table_has_the_tests_that_match_its_intervals():
    model = lk.fit("y ~ x + u", random_frame(0, 60))
    table = model.table(method="profile")
    assert_allclose(table.p_value[1:], model.drop1().p_value, rtol=1e-6)
    assert_allclose(model.conf_int(1 - table.p_value[1], "profile")[1, 0], 0, atol=1e-5)
    assert "profile likelihood" in model.summary("profile")
    with pytest.raises(lk.InputError, match="'wald' or 'profile'"):
        model.conf_int(method="bootstrap")


def test_a_dropped_column_stands_in_for_the_term_that_it_repeats():
    frame = random_frame(3).assign(a=lambda d: d.g == "a")
    model = lk.fit("y ~ g + a + x", frame)
    tests = model.drop1()
    assert tests.df.tolist() == [1, 0, 1]
    assert_allclose(tests.statistic[0], 2 * (model.loglik - lk.fit("y ~ a + x", frame).loglik))
    assert np.isnan(tests.p_value[1])


def test_terms_inside_an_interaction_are_not_tested():
    frame = random_frame(4)
    model = lk.fit("g ~ x * h + u + I(u**2)", frame)
    tests = model.drop1()
    assert (tests.term.tolist(), tests.df.tolist()) == (["u", "I(u ** 2)", "x:h"], [2, 2, 2])
    test = lk.compare(lk.fit("g ~ x + h + u + I(u**2)", frame), model)
    assert_allclose([test.statistic, test.p_value], tests.iloc[2, 2:].tolist(), rtol=1e-6)


@pytest.mark.parametrize(
    ("small", "big", "df"),
    [("x", "x + g", 2), ("u", "bs(u, df=4)", 3), ("I(x + u)", "x + u", 1), ("x - 1", "x", 1)],
)
def test_models_are_nested_by_what_they_span(small, big, df):
    models = [lk.fit(f"y ~ {terms}", random_frame(5)) for terms in (small, big)]
    test, statistic = lk.compare(*models), 2 * (models[1].loglik - models[0].loglik)
    assert test == lk.compare(*models[::-1])
    assert_allclose(
        [test.statistic, test.df, test.p_value], [statistic, df, chi2.sf(statistic, df)]
    )


def test_an_offset_is_a_coefficient_held_at_one():
    frame = random_frame(5)
    assert lk.compare(lk.fit("y ~ 1", frame, offset="x"), lk.fit("y ~ x", frame)).df == 1
    with pytest.raises(lk.InferenceError, match="not nested"):
        lk.compare(lk.fit("y ~ 1", frame, offset="u"), lk.fit("y ~ x", frame))


def test_models_of_different_rows_are_refused(T):
    T = T.assign(z=T.index % 3.0, w=1 + T.index % 2)
    gapped = [T.assign(x=T.x.where(T.index != row)) for row in (0, 1)]
    big = lk.fit("y ~ x + z", gapped[0], missing="drop")
    for small in (
        lk.fit("y ~ x", T),
        lk.fit("y ~ x", gapped[1], missing="drop"),  # as many rows, and of the same kind
        lk.fit("y ~ x", T[:-1]),
        lk.fit("y ~ x", T[1:].assign(x=T.x.to_numpy()[:0:-1] * T.w[1:])),
        lk.fit("y ~ x", T[1:], positive=0),
    ):
        with pytest.raises(lk.InferenceError, match="different rows"):
            lk.compare(small, big)
    assert lk.compare(lk.fit("y ~ x", gapped[0].dropna()), big).df == 1


def test_a_huge_value_does_not_pass_for_nesting():
    frame = random_frame(5)
    frame.loc[frame.y.idxmax(), "x"] = 1e9
    with pytest.raises(lk.InferenceError, match="not nested"):
        lk.compare(lk.fit("y ~ x", frame), lk.fit("y ~ I(x + u / 50) + g", frame))


def test_loaded_models_of_different_rows_or_offsets_are_refused():
    frame = random_frame(5).sort_values("y")
    for small, big in [
        (lk.fit("y ~ x", frame[1:]), lk.fit("y ~ x + g", frame.drop(frame.index[1]))),
        (lk.fit("y ~ x", frame, offset=frame.u), lk.fit("y ~ x + g", frame, offset=frame.u / 9)),
    ]:
        with pytest.raises(lk.InferenceError, match="different"):
            lk.compare(*pickle.loads(pickle.dumps([small, big])))


def test_other_comparisons_that_do_not_hold():
    frame = random_frame(6)
    big = lk.fit("y ~ x + g", frame)
    for small, cause in [
        (lk.fit("y ~ u", frame), "not nested: the larger lacks 'u'"),
        (lk.fit("y ~ g + scale(x)", frame), "nothing to test"),
        (lk.fit("y ~ x", frame, alpha=0.1), "penalised"),
        (lk.fit("y ~ x", frame, firth=True), "Firth"),
        (lk.fit("y ~ x", frame, sampling_weights="u"), "sampling weights"),
        (lk.fit("y ~ x", frame, cluster="k"), "wald_test"),
        ("y ~ x", "two fitted models"),
    ]:
        with pytest.raises(lk.LogitkitError, match=cause):
            lk.compare(small, big)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"alpha": 0.1}, "Fit without the penalty"), ({"sampling_weights": "u"}, "weights.*wald")],
)
def test_where_there_is_no_likelihood_to_compare(options, cause):
    model = lk.fit("y ~ x", random_frame(7), **options)
    for call in (model.drop1, lambda: model.conf_int(method="profile")):
        with pytest.raises(lk.InferenceError, match=cause):
            call()
