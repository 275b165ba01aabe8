"""Agreement with R on the cases in ../shared/reference, and with statsmodels on real data."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from numpy.testing import assert_allclose
from oracles import ElasticNet, path_coefs

import logitkit as lk

GLM_CASES = [
    "bacteria", "birthwt", "cowles", "credit", "greene", "menarche", "psid1976", "survey",
    "titanic", "wells",
]  # fmt: skip


def read_case(shared, name):
    case = json.loads((shared / "reference" / "cases" / f"{name}.json").read_text())
    options = {key: case.get(key) for key in ("positive", "weights", "trials", "offset")}
    return case, shared / "reference" / case["data"], {**options, "missing": "drop"}


@pytest.mark.parametrize("door", ["path", "pandas", "descent"])
@pytest.mark.parametrize("name", GLM_CASES)
def test_glm_cases(shared, name, door):
    case, path, options = read_case(shared, name)
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if door == "descent":
        options["solver"] = lk.GradientDescent(steps=20_000)
    model = lk.fit(case["formula"], frame if door == "pandas" else path, **options)
    expected = case["expected"]
    coef, se = np.array(expected["coef"], float), np.array(expected["se"], float)

    assert model.terms == case["terms"]
    assert model.dropped == expected["dropped"]
    assert (model.n_used, model.df_residual) == (case["n_used"], expected["df_residual"])
    assert model.converged
    assert np.array_equal(np.isnan(model.coef), np.isnan(coef))
    assert np.nanmax(np.abs(model.coef - coef) / se) < 1e-4
    assert_allclose(model.se, se, rtol=1e-5)
    for scalar in ("loglik", "deviance", "null_deviance", "aic", "bic"):
        assert_allclose(getattr(model, scalar), expected[scalar], rtol=1e-9, err_msg=scalar)
    used = frame.dropna(subset=[column for column in frame if column in case["formula"]])
    assert_allclose(model.predict_proba(used.head(10)), expected["fitted_first10"], atol=1e-5)


def numbers(expected, *fields):
    return np.squeeze(np.array([expected[field] for field in fields], float).T)


def assert_within_errors(found, expected, se, share=1e-4):
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(np.abs(found - expected).T / se) < share


@pytest.fixture(params=GLM_CASES)
def glm(shared, request):
    case, path, options = read_case(shared, request.param)
    return lk.fit(case["formula"], path, **options), case["expected"], case


def test_profile_intervals(glm):
    model, expected, _ = glm
    limits = numbers(expected, "profile_ci_lower", "profile_ci_upper")
    assert_within_errors(model.conf_int(method="profile"), limits, model.se, 1e-5)


def test_robust_errors(glm):
    model, expected, case = glm
    for kind in ("HC0", "HC1", "HC3"):
        assert_allclose(model.with_cov(kind).se, numbers(expected, f"se_{kind.lower()}"), rtol=1e-5)
    if "cluster" in case:
        clustered = model.with_cov(cluster=case["cluster"])
        assert_allclose(clustered.se, expected["se_cluster"], rtol=1e-5)
        assert f"in {expected['n_clusters']} clusters" in str(clustered)


def test_marginal_effects_and_tests_of_terms(glm):
    model, expected, case = glm
    assert ("ame" in expected) == ("drop1" in expected) == (case["kind"] != "aliased")
    if "ame" in expected:
        effects, tests = model.margins(), model.drop1()
        assert effects.term.tolist() == expected["ame"]["terms"]
        assert_within_errors(effects.effect, expected["ame"]["effect"], effects.se)
        assert_allclose(effects.se, expected["ame"]["se"], rtol=1e-5)
        assert tests.term.tolist() == expected["drop1"]["terms"]
        assert tests.df.tolist() == expected["drop1"]["df"]
        assert_allclose(tests.statistic, expected["drop1"]["statistic"], rtol=1e-8, atol=1e-7)
        assert_allclose(tests.p_value, expected["drop1"]["p_value"], rtol=1e-5)


def test_influence_rank_and_area_under_the_curve(shared, glm):
    model, expected, case = glm
    rows = model.influence()
    assert model.n_used - model.df_residual == expected["rank"]
    if case["kind"] != "weights":
        assert_allclose(rows.hat[:10], expected["hat_first10"], rtol=1e-4, atol=1e-10)
        assert_allclose(rows.cooks[:10], expected["cooks_first10"], rtol=1e-4, atol=1e-10)
        assert_allclose((rows.deviance**2).sum(), expected["deviance"], rtol=1e-9)
    for found in (model.evaluate(), model.evaluate(shared / "reference" / case["data"])):
        assert (found.rows, found.auc) == ("training", pytest.approx(expected["auc"], abs=1e-6))
    if "trials" in case:
        frame = pd.read_csv(shared / "reference" / case["data"])
        counts = np.append(frame.menarche, frame.total - frame.menarche)
        single = lk.fit(np.tile(frame.age, 2), np.repeat([1, 0], len(frame)), weights=counts)
        assert_allclose(model.loglik - single.loglik, expected["log_binomial_coefficients"])


def test_the_quasi_separated_case(shared):
    case, path, options = read_case(shared, "endometrial")
    model, expected = lk.fit(case["formula"], path, **options), case["expected"]
    is_finite = np.isfinite(model.coef)
    assert model.infinite == expected["infinite_terms"]
    assert np.sign(model.coef[~is_finite]).tolist() == expected["infinite_sign"]
    assert f"outcome of {expected['n_separated']} rows" in str(model)
    assert_within_errors(
        np.where(is_finite, model.coef, np.nan), numbers(expected, "coef"), model.se
    )
    assert_allclose(model.se, numbers(expected, "se"), rtol=1e-5)
    for scalar in ("loglik", "deviance", "null_deviance", "aic", "bic", "df_residual"):
        assert_allclose(getattr(model, scalar), expected[scalar], rtol=1e-9, err_msg=scalar)
    assert_allclose(model.predict_proba(path)[:10], expected["fitted_first10"], atol=1e-5)


def test_the_completely_separated_case(shared):
    case, path, options = read_case(shared, "iris")
    with pytest.raises(lk.SeparationError, match=r"every row.*firth=True.*alpha=") as caught:
        lk.fit(case["formula"], path, **options)
    assert caught.value.terms == [t for t in case["expected"]["infinite_terms"] if t != "Intercept"]


@pytest.mark.parametrize("name", ["endometrial", "iris"])
def test_firths_estimate(shared, name):
    case, path, options = read_case(shared, name)
    model, expected = (
        lk.fit(case["formula"], path, firth=True, **options),
        case["expected"]["firth"],
    )
    assert_within_errors(model.coef, expected["coef"], model.se, 1e-5)
    assert_allclose(model.se, expected["se"], rtol=1e-5)
    limits = numbers(expected, "profile_ci_lower", "profile_ci_upper")
    assert_within_errors(model.conf_int(), limits, model.se, 1e-5)
    assert_allclose(model.table()[["lower", "upper"]], np.exp(limits), rtol=1e-4)


@pytest.mark.parametrize("name", ["hmda", "golub200"])
def test_elastic_nets_reach_glmnets_objective(shared, name):
    case, path, options = read_case(shared, name)
    frame = pd.read_csv(path)
    outcome, terms = case["formula"].split(" ~ ")
    X = model_matrix(terms, frame)[case["terms"][1:]]
    y = (frame[outcome].astype(str) == str(case["positive"])).to_numpy(int)
    for fit in case["expected"]["fits"]:
        shape = {"l1_ratio": fit["alpha"], "standardize": fit["standardize"]}
        model = lk.fit(case["formula"], frame, alpha=fit["lambda"], **shape, **options)
        along = lk.path(X, y, alphas=np.array([4, 2, 1]) * fit["lambda"], **shape)
        objective = ElasticNet(X, y, fit["lambda"], **shape)
        assert model.terms == case["terms"]
        assert_allclose(objective(model.coef), fit["objective"], rtol=1e-7)
        assert_allclose(objective(path_coefs(along)[-1]), fit["objective"], rtol=1e-6)
        assert np.array_equal(model.coef == 0, np.array(fit["coef"]) == 0)
        if not fit["alpha"]:
            assert_allclose(model.coef, fit["coef"], atol=2e-4)


@pytest.mark.parametrize("solver", [None, "gd"])
def test_the_multinomial_case(shared, solver):
    case, path, options = read_case(shared, "beps")
    model, expected = lk.fit(case["formula"], path, solver=solver, **options), case["expected"]
    assert (model.terms, model.classes) == (case["terms"], expected["classes"])
    assert np.abs((model.coef - expected["coef"]) / expected["se"]).max() < 1e-4
    assert_allclose(model.se, expected["se"], rtol=1e-5)
    scalars = {"loglik", "deviance", "null_deviance", "aic", "bic", "df_residual"} & set(expected)
    assert "loglik" in scalars
    for scalar in scalars:
        assert_allclose(getattr(model, scalar), expected[scalar], rtol=1e-9, err_msg=scalar)
    assert_allclose(model.predict_proba(path)[:10], expected["fitted_first10"], atol=1e-5)


def test_all_flights_agree_with_statsmodels(shared):
    path = shared / "data" / "flights.csv.gz"
    formula = "late ~ dep_delay + np.log(distance) + carrier + origin + weekday"
    model = lk.fit(formula, path)
    other = smf.logit(formula, pd.read_csv(path)).fit(disp=0)
    se = other.bse[model.terms].to_numpy()
    assert np.abs((model.coef - other.params[model.terms]) / se).max() < 1e-4
    assert_allclose(model.se, se, rtol=1e-5)
    assert_allclose(model.predict_proba(path), other.predict(), atol=1e-5)


def test_a_separated_destination_is_named(shared):
    frame = pd.read_csv(shared / "data" / "flights.csv.gz")
    model, rest = (lk.fit("late ~ dest + hour", f) for f in (frame, frame[frame.dest != "LEX"]))
    assert model.infinite == ["dest[T.LEX]"]
    assert "no finite estimate for dest[T.LEX]" in " ".join(str(model).split())
    is_finite = np.isfinite(model.coef)
    assert model.coef[~is_finite] == -np.inf
    assert_within_errors(model.coef[is_finite], rest.coef, rest.se, 2e-4)
    assert_allclose(model.se[is_finite], rest.se, rtol=1e-4)  # each may be 1e-4 errors off


def test_adult_has_an_aliased_column_and_separated_levels(shared):
    frame = pd.read_csv(shared / "data" / "adult.csv.gz", keep_default_na=False)
    model = lk.fit("over_50k ~ . - split", frame)
    pure = [
        f"{column}[T.{level}]"
        for column in frame.select_dtypes(exclude="number")
        for level, outcomes in frame.groupby(column).over_50k
        if outcomes.nunique() == 1
    ]
    assert model.infinite == pure != []
    assert "education_num" in model.dropped
    summary = " ".join(str(model).split())
    assert all(name in summary.partition("over_50k ~")[0] for name in pure)
    assert "Dropped education_num: it repeats a combination of" in summary
    assert not np.isnan(model.predict_proba(frame)).any()
