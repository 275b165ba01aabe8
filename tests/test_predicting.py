"""Applying a model to new data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import random_frame, random_problem

import logitkit as lk


@pytest.fixture
def frame():
    return random_frame(0)


@pytest.mark.parametrize("door", ["formula", "frame"])
def test_columns_are_found_by_name(frame, door):
    model = lk.fit("y ~ x + u", frame) if door == "formula" else lk.fit(frame[["x", "u"]], frame.y)
    expected = model.coef[0] + frame[["x", "u"]] @ model.coef[1:]
    assert_allclose(model.decision_function(frame[["g", "u", "x"]]), expected)
    with pytest.raises(lk.InputError, match="no column 'u'"):
        model.predict_proba(frame[["x", "k"]])


@pytest.mark.parametrize(
    "terms",
    ["scale(x)", "bs(x, df=4)", "g", "C(k)", "poly(x, 2):h", "cr(u, df=3) - 1", "C(g, Sum)"],
)
def test_one_row_gets_what_it_got_in_training(frame, terms, tmp_path):
    model = lk.fit(f"y ~ {terms}", frame)
    model.save(tmp_path / "m.json")
    expected = model.predict_proba(frame)
    for copy in (model, lk.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(frame), expected)
        for row in (0, 7):
            assert_allclose(copy.predict_proba(frame.iloc[[row]]), expected[row], rtol=1e-14)
        assert_allclose(copy.predict_proba(frame.iloc[3].to_dict()), expected[3], rtol=1e-14)
        assert copy.predict(frame.head(0)).shape == (0,)


def test_splines_continue_past_the_training_range(frame):
    beyond = {"u": [20, 21, 22, 23, 24]}
    cubic = lk.fit("y ~ bs(u, df=5)", frame).decision_function(beyond)
    straight = lk.fit("y ~ cr(u, df=4) - 1", frame).decision_function(beyond)
    assert_allclose(np.diff(cubic, 4), 0, atol=1e-9)
    assert abs(np.diff(cubic, 3)[0]) > 1e-6
    assert_allclose(np.diff(straight, 2), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("g", "zebra", "'g' has a level that the fit never saw: 'zebra'"),
        ("k", 9, r"'C\(k\)' has a level that the fit never saw: 9"),
        ("g", None, "Missing values in 'g'"),
        ("x", np.nan, "Missing values in 'x'"),
        ("x", np.inf, "Infinite values in 'x'"),
        ("u", -1.0, r"'np.log\(u\)' is infinite or undefined"),
    ],
)
def test_a_bad_row_is_named_or_gets_nan(frame, column, value, cause):
    model = lk.fit("y ~ bs(x, df=4) + I(x > 0) + np.log(u) + g + C(k)", frame)
    expected = model.predict_proba(frame)
    frame.loc[2, column], expected[2] = value, np.nan
    with pytest.raises(lk.InputError, match=cause):
        model.predict_proba(frame)
    with pytest.warns(lk.LogitkitWarning, match="1 row of 400"):
        assert_allclose(model.predict_proba(frame, invalid="nan"), expected)
    with pytest.warns(lk.LogitkitWarning):
        assert pd.isna(model.predict(frame, invalid="nan")[:4]).tolist() == [
            False,
            False,
            True,
            False,
        ]


def test_a_spline_does_not_jump_where_values_pile_up(frame):
    model = lk.fit("y ~ bs(x, df=6)", frame.assign(x=frame.x.clip(0)))
    assert np.ptp(model.predict_proba({"x": [-1e-9, 0, 1e-9]})) < 1e-5


def test_a_series_is_matched_by_name(frame):
    model = lk.fit(frame[["x", "u"]], frame.y)
    assert_allclose(model.predict_proba(frame.loc[0, ["u", "x"]]), model.predict_proba(frame)[0])
    with pytest.raises(lk.InputError, match="no column 'x'"):
        lk.fit(frame[["x"]], frame.y).predict_proba(frame.u)


@pytest.mark.parametrize("terms", ["v", "I(v == '01')"])
def test_codes_that_another_program_read_as_numbers(T, terms):
    model = lk.fit(f"y ~ {terms}", T.assign(v=np.array(["01", "A3"])[T.x]))
    assert_allclose(model.predict_proba({"v": [1]}), 0.25, atol=1e-6)


def test_arrays():
    X, y = random_problem(0)
    model = lk.fit(X, y)
    assert_allclose(model.predict_proba(X[0]), model.predict_proba(X)[:1])
    with pytest.raises(lk.InputError, match="3 columns, but the model has 4"):
        model.predict_proba(X[:, :3])
    X[1, 2] = -np.inf
    with pytest.raises(lk.InputError, match="Infinite values in 'x2'"):
        model.predict_proba(X)
    with pytest.warns(lk.LogitkitWarning):
        assert np.flatnonzero(np.isnan(model.predict_proba(X, invalid="nan"))).tolist() == [1]


def test_an_offset_is_needed_again(frame):
    named, unnamed = lk.fit("y ~ g", frame, offset="x"), lk.fit("y ~ g", frame, offset=frame.x)
    bare = frame[["g"]]
    assert_allclose(
        named.decision_function(frame) - named.decision_function(bare, offset=0), frame.x
    )
    assert_allclose(unnamed.predict_proba(bare, offset=frame.x), named.predict_proba(frame))
    with pytest.raises(lk.InputError, match="offset: add the column 'x'"):
        named.predict_proba(bare)
    with pytest.raises(lk.InputError, match="offset"):
        unnamed.predict(frame)


def test_log_probabilities_do_not_underflow(T):
    z = -np.log(3) + 25 * np.log(9)
    classifier = lk.LogisticRegression(C=np.inf).fit(T[["x"]].to_numpy(), T.y)
    assert_allclose(classifier.predict_log_proba([[25]]), [[-z, -np.exp(-z)]], rtol=1e-4)
    assert_allclose(
        lk.fit("y ~ x", T, positive=0).predict_log_proba({"x": 500}), -499.5 * np.log(9), rtol=1e-6
    )


@pytest.mark.parametrize("options", [{"threshold": 2}, {"threshold": "high"}, {"invalid": "skip"}])
def test_bad_options(T, options):
    with pytest.raises(lk.InputError, match="must"):
        lk.fit("y ~ x", T).predict(T, **options)
