"""Sandwich errors, Wald tests and intervals for predictions.

R's values are from survey 4.5, car 3.1-5 and sandwich 3.1-3, on the first 1,500 flights.
"""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import random_classes, random_frame, random_problem, with_ones
from scipy.special import expit, logit
from textbook import Likelihood

import logitkit as lk

FORMULA = "late ~ dep_delay + np.log(distance) + origin + poly(hour, 2)"
Z = 1.959963984540054


@pytest.mark.parametrize(("kind", "se"), [("HC0", 0.516398), ("HC1", 0.522976), ("HC3", 0.529639)])
def test_table_t(T, kind, se):
    for model in (lk.fit("y ~ x", T), lk.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=[30, 10, 10, 30])):
        robust = model.with_cov(kind)
        assert robust.se[1] == pytest.approx(se, abs=1e-6)
        assert (robust.cov_type, model.cov_type) == (kind, "classical")
        assert_allclose(robust.with_cov("classical").se, model.se)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "p", "k"), [(200, 3, 2), (200, 3, 3), (110_000, 20, 2)])
def test_each_kind_is_the_textbook_sandwich(storage, n, p, k):
    X, y = random_classes(0, n, p, k)
    model, truth = lk.fit(storage(X), y), Likelihood(with_ones(X), y)
    scores, bread = truth.row_gradients(model.coef.ravel()), model.cov
    groups = np.arange(n) % 17
    sums = np.array([scores[groups == g].sum(axis=0) for g in range(17)])
    hc0 = bread @ scores.T @ scores @ bread
    assert_allclose(model.with_cov("HC0").cov, hc0, rtol=1e-6)
    assert_allclose(model.with_cov("HC1").cov, hc0 * n / (n - truth.size), rtol=1e-6)
    expected = bread @ sums.T @ sums @ bread * 17 / 16
    assert_allclose(model.with_cov(cluster=groups).cov, expected, rtol=1e-5)
    if n < 1000:  # HC3 adds up the squares of the Newton steps that leaving each row out gives
        without = np.linalg.inv(bread) - truth.row_hessians(model.coef.ravel())
        steps = np.linalg.solve(without, scores[..., None])[..., 0]
        assert_allclose(model.with_cov("HC3").cov, steps.T @ steps, rtol=1e-6)
        distances = np.einsum("ij,jk,ik->i", steps, np.linalg.inv(bread), steps)
        assert_allclose(model.influence().cooks, distances / truth.size, rtol=1e-6)


def test_sampling_weights_agree_with_the_survey_package(flights):
    rows = flights[:1500].assign(w=lambda d: 250 * (1 + d.hour % 5))
    model = lk.fit("late ~ dep_delay + origin", rows, sampling_weights="w")
    assert_allclose(model.se, [0.17023782, 0.0094980083, 0.24604912, 0.23790126], rtol=1e-5)
    clustered = model.with_cov(cluster="carrier").se
    assert_allclose(clustered, [0.14986214, 0.013216032, 0.19447879, 0.34428778], rtol=1e-5)
    assert model.cov_type == "sampling"
    assert_allclose(model.drop1("wald").statistic[0], model.table().z[1] ** 2)


def test_the_choice_reaches_everything(T, tmp_path):
    model, wider = lk.fit("y ~ x", T), 40 / 39
    robust = model.with_cov("HC3")
    robust.save(tmp_path / "m.json")
    for own in (robust, lk.load(tmp_path / "m.json")):
        assert "robust (HC3)" in str(own)
        assert_allclose(own.table().z, model.table().z / wider)
        assert_allclose(np.ptp(own.conf_int(), axis=1), wider * np.ptp(model.conf_int(), axis=1))
        assert_allclose(own.margins(T).se, wider * model.margins().se)
        assert_allclose(own.effect_curve("x", data=T).se, wider * model.effect_curve("x").se)
        widths = [np.ptp(logit(m.predict_interval(T)), axis=1) for m in (own, model)]
        assert_allclose(widths[0], wider * widths[1])
        assert_allclose(own.wald_test("x").statistic, own.table().z[1] ** 2)
        assert_allclose(own.drop1().statistic, own.table().z[1] ** 2)
        assert own.drop1().attrs["test"] == "wald"
        with pytest.raises(lk.InferenceError, match='method="wald"'):
            own.conf_int(method="profile")


def test_clusters_follow_the_rows_that_were_fitted():
    frame = random_frame(1).assign(id=lambda d: d.index // 9, x=lambda d: d.x.where(d.u > 2))
    clean = frame.dropna()
    expected = lk.fit("y ~ x", clean).with_cov(cluster="id").se
    model = lk.fit("y ~ x", frame, missing="drop")
    for cluster in ("id", frame.id, clean.id, frame.id.astype(str).tolist()):
        assert_allclose(model.with_cov(cluster=cluster).se, expected)
    gapped = frame[["y", "id"]].assign(x=frame.x.fillna(0), id=frame.id.where(frame.u > 2))
    assert_allclose(lk.fit("y ~ .", gapped, cluster="id", missing="drop").se, expected)
    with pytest.raises(lk.InputError, match="Missing values in 'id'"):
        lk.fit("y ~ x", gapped).with_cov(cluster="id")


def test_weights_are_repeated_rows():
    frame = random_frame(2, 90).assign(id=lambda d: d.index % 7, k=lambda d: d.k - 1)
    weighted = lk.fit("g ~ x + h", frame, weights="k")
    repeated = lk.fit("g ~ x + h", frame.loc[frame.index.repeat(frame.k)])
    for choice in ({"kind": "HC1"}, {"kind": "HC3"}, {"cluster": "id"}):
        assert_allclose(weighted.with_cov(**choice).se, repeated.with_cov(**choice).se, rtol=1e-5)
    assert_allclose(weighted.influence(), repeated.influence().groupby(level=0).first(), rtol=1e-5)
    assert_allclose(weighted.margins().iloc[:, 2:], repeated.margins().iloc[:, 2:], rtol=1e-5)


def test_finite_terms_of_a_separated_fit_have_robust_errors(Q):
    se = lk.fit("y ~ x", Q).with_cov("HC3").se
    assert_allclose(se, [np.sqrt(1 / 10 + 1 / 30) * 40 / 39, np.nan], rtol=1e-6)


def test_errors_that_do_not_exist(T):
    model, grouped = lk.fit("y ~ x", T), lk.fit([0, 0, 1], [3, 7, 30], trials=[20, 20, 40])
    for call, cause in [
        (lambda: model.with_cov("HC2"), "'HC0', 'HC1', 'HC3'"),
        (model.with_cov, "'HC0', 'HC1', 'HC3'"),
        (lambda: model.with_cov("HC1", cluster="x"), "not both"),
        (lambda: model.with_cov(cluster="id"), "no column 'id'"),
        (lambda: model.with_cov(cluster=[1, 2]), "2 values"),
        (lambda: model.with_cov(cluster=np.ones(80)), "two clusters"),
        (lambda: model.with_cov(cluster=T.y).wald_test("x = 0, Intercept = 0"), "more clusters"),
        (lambda: grouped.with_cov("HC3"), "hat value is 1"),
        (lambda: lk.fit([0, 1], [10, 30], trials=40).with_cov("HC0"), "more rows"),
        (lambda: lk.fit("y ~ x", T, alpha=0.1).with_cov("HC0"), "penalised"),
        (lambda: lk.fit("y ~ x", T, alpha=0.1).predict_interval(T), "penalised"),
    ]:
        with pytest.raises(lk.LogitkitError, match=cause):
            call()


def test_wald_tests_agree_with_car(flights):
    model = lk.fit(FORMULA, flights[:1500])
    equations = ["origin[T.JFK] = origin[T.LGA]", "2*dep_delay + `np.log(distance)` == 3e-1"]
    matrix = [[0, 0, 0, 1, -1, 0, 0], [0, 2, 1, 0, 0, 0, 0]]
    for given in (equations, ", ".join(equations), equations * 2, (matrix, [0, 0.3])):
        test = model.wald_test(given)
        assert (test.statistic, test.df) == (pytest.approx(8.3918470192, rel=1e-5), 2)
        assert test.p_value == pytest.approx(np.exp(-test.statistic / 2))
    test = model.with_cov(cluster="carrier").wald_test("origin")
    assert test.statistic == pytest.approx(15.823622119, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "matrix", "values"),
    [
        ("x = u = 0", [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]], 0),
        ("x = -1, -(u - 1) / 2 = x * -2", [[0, 1, 0, 0, 0], [0, 2, -0.5, 0, 0]], [-1, -0.5]),
        ("g = 0, x", [[0, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]], 0),
    ],
)
def test_ways_to_write_a_hypothesis(text, matrix, values):
    model, matrix = lk.fit("y ~ x + u + g", random_frame(3)), np.array(matrix)
    gap = matrix @ model.coef - values
    expected = gap @ np.linalg.solve(matrix @ model.cov @ matrix.T, gap)
    assert model.wald_test(text).statistic == pytest.approx(expected)


def test_a_term_for_each_cluster():
    frame = random_frame(3)
    with pytest.raises(lk.InferenceError, match="scores cancel"):
        lk.fit("y ~ g", frame, cluster="g")
    assert "fits each cluster's own mean" in str(lk.fit("y ~ g + x", frame, cluster="g"))
    assert "CLUSTERS" not in str(lk.fit("y ~ h + x", frame, cluster="g"))
    both = lk.fit([[1, 0]] * 3 + [[0, 1]], [3, 7, 9, 30], trials=[20, 20, 20, 40], intercept=False)
    assert np.isnan(both.with_cov("HC0").se).tolist() == [False, True]


def test_wald_tests_between_classes():
    model = lk.fit("g ~ x", random_frame(3))
    contrast = np.array([0, 1, 0, -1])
    expected = (contrast @ model.coef.ravel()) ** 2 / (contrast @ model.cov @ contrast)
    assert model.wald_test("b: x = c: x").statistic == pytest.approx(expected)
    assert model.wald_test("x").df == 2


@pytest.mark.parametrize(
    ("hypothesis", "cause"),
    [
        ("xx = 0", "'xx' is not one of"),
        ("u * u = 1", "linear"),
        ("u = 0, u = 1", "contradict"),
        ("u = = (", "Cannot read"),
        ("", "Cannot read"),
        ("u = 1e308 * 1e308", "finite"),
        (([[1, 2], [1]], 0), "matrix"),
        ([1, 2], "4 coefficients"),
        ("I(2 * u) = 0", "aliased"),
        ("x = 0", "separated"),
    ],
)
def test_hypotheses_that_cannot_be_tested(Q, hypothesis, cause):
    with pytest.raises(lk.LogitkitError, match=cause):
        lk.fit("y ~ x + u + I(2 * u)", Q.assign(u=Q.index % 3)).wald_test(hypothesis)


def test_intervals_for_predictions_agree_with_r(flights):
    bounds = lk.fit(FORMULA, flights[:1500]).predict_interval(flights[:2], level=0.9)
    assert_allclose(bounds, [[0.094855342, 0.1872981], [0.076739489, 0.14292245]], rtol=1e-5)


@pytest.mark.parametrize(("origin", "spacing"), [(0, 1), (1.7e9, 1), (0, 1e9)])
def test_intervals_for_predictions_ignore_units(T, origin, spacing, tmp_path):
    lk.fit(origin + spacing * T.x, T.y).save(tmp_path / "m.json")
    bounds = lk.load(tmp_path / "m.json").predict_interval([origin], offset=1)
    half = Z * np.sqrt(1 / 10 + 1 / 30) * np.array([-1, 1])
    assert_allclose(bounds, [expit(1 - np.log(3) + half)], rtol=1e-5)


def test_intervals_for_the_probabilities_of_classes():
    counts = np.array([10, 20, 30, 5, 5, 5])
    model = lk.fit(np.repeat([0, 1], 3), [0, 1, 2] * 2, weights=counts)
    half = Z * np.sqrt(1 / counts[:3] + 1 / (60 - counts[:3]))[:, None] * [-1, 1]
    expected = expit(logit(counts[:3] / 60)[:, None] + half)
    with pytest.warns(lk.LogitkitWarning, match="1 row of 2"):
        bounds = model.predict_interval([0, np.nan], invalid="nan")
    assert_allclose(bounds, [expected, expected * np.nan], rtol=1e-5)


def test_intervals_for_no_rows():
    X, y = random_problem(0)
    assert lk.fit(X, y).predict_interval(X[:0]).shape == (0, 2)
