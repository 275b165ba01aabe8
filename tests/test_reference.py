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


@pytest.mark.parametrize("name", ["endometrial", "iris"])
def test_separated_cases_name_the_terms(shared, name):
    case, path, options = read_case(shared, name)
    with pytest.raises(lk.SeparationError) as caught:
        lk.fit(case["formula"], path, **options)
    assert caught.value.terms == [t for t in case["expected"]["infinite_terms"] if t != "Intercept"]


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
    with pytest.raises(lk.SeparationError, match=r"1 row .* 'dest\[T.LEX\]'"):
        lk.fit("late ~ dest + hour", shared / "data" / "flights.csv.gz")
