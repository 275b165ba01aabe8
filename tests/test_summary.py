"""The table and the summary."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE
from scipy.stats import norm

import logitkit as lk


def test_table(T):
    table = lk.fit("y ~ x", T).table()
    assert list(table) == ["term", "coef", "se", "z", "p_value", "odds_ratio", "lower", "upper"]
    coef, se = T_COEF[1], T_SE[1]
    bounds = np.exp(coef + np.array([-1, 1]) * norm.ppf(0.975) * se)
    expected = [coef, se, coef / se, 2 * norm.sf(coef / se), 9, *bounds]
    assert_allclose(table.iloc[1, 1:].to_numpy(float), expected, rtol=1e-5)


def test_summary(T):
    lines = str(lk.fit("y ~ x", T)).splitlines()
    assert lines[0] == "Logistic regression for the probability that y = 1"
    assert lines[7].split() == [
        "x",
        "2.197",
        "0.5164",
        "4.25",
        "<0.0001",
        "9.000",
        "3.271",
        "24.76",
    ]


def test_an_odds_ratio_near_one_keeps_its_digits(T):
    assert "1.000022" in str(lk.fit("y ~ x", T.assign(x=1e5 * T.x)))


def test_names_stay_text(T):
    model = lk.fit("y ~ g", T.assign(g=np.array(["!", "<script>\x1b[31m\n"])[T.x]))
    assert "g[T.<script>\\x1b[31m\\n]" in str(model)
    assert "&lt;script&gt;" in model._repr_html_()
    assert "<script>" not in model._repr_html_()


def test_a_penalised_model_refuses_errors_and_says_why(T):
    model = lk.fit("y ~ x", T, alpha=0.1, l1_ratio=0)
    for ask in (lambda: model.se, lambda: model.cov, model.conf_int):
        with pytest.raises(lk.InferenceError, match="penalty biases"):
            ask()
    assert model.table().p_value.isna().all()
    assert "no classical standard errors" in str(model)


def test_an_overwhelming_penalty_leaves_the_event_rate(Q):
    model = lk.fit("y ~ x + c", Q.assign(c=3), alpha=1e12, l1_ratio=0)
    assert_allclose(model.coef, [np.log(20 / 30), 0, 0], atol=1e-9)


def test_ones_in_place_of_the_intercept_go_unpenalised(T):
    ridge = {"alpha": 0.1, "l1_ratio": 0}
    own = lk.fit("y ~ 0 + c + x", T.assign(c=100), **ridge)
    assert_allclose(own.coef * [100, 1], lk.fit("y ~ x", T, **ridge).coef, atol=1e-6)


def test_a_bad_level(T):
    with pytest.raises(lk.InputError, match="between 0 and 1"):
        lk.fit("y ~ x", T).conf_int(95)
