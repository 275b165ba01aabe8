"""Small tables whose answers are known in closed form."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE, assert_at_optimum, random_problem

import logitkit as lk


def assert_is_T(model):
    assert_allclose(model.coef, T_COEF, atol=1e-6)
    assert_allclose(model.se, T_SE, rtol=1e-6)


@pytest.mark.parametrize("door", ["formula", "array"])
@pytest.mark.parametrize(
    ("origin", "spacing", "dtype"),
    [
        (2020, 1, "int64"),
        (1_700_000_000, 86_400, "int64"),
        (1_700_000_000 * 10**9, 86_400 * 10**9, "int64"),
        (0, 1e-4, "float64"),
        (0, 1e9, "float64"),
        (0, 1e-100, "float64"),
        (0, 1e100, "float64"),
        (10_000, 1, "float32"),
        (254, 1, "uint8"),
    ],
)
def test_units_origin_and_storage_change_nothing(T, door, origin, spacing, dtype):
    T["x"] = (origin + spacing * T.x).astype(dtype)
    data = T if door == "formula" else T[["x"]].to_numpy()
    model = lk.fit("y ~ x", T) if door == "formula" else lk.fit(data, T.y)
    assert_allclose(model.predict_proba(data)[[0, -1]], [0.25, 0.75], atol=1e-6)
    assert_allclose(model.coef[1] * spacing, T_COEF[1], atol=1e-6)
    assert_allclose(model.se[1] * spacing, T_SE[1], rtol=1e-6)


def test_rare_events():
    x, y = np.repeat([0, 1], 50_000), np.zeros(100_000)
    y[:5] = y[-15:] = 1
    assert_allclose(lk.fit(x, y).coef[1], np.log(15 / 49_985 * 49_995 / 5), atol=2e-5)


@pytest.mark.parametrize("door", ["formula", "array"])
@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (1, 2), (-1, 1)])
def test_the_later_label_is_the_event(T, door, labels):
    T["y"] = np.array(labels)[T.y]
    model = lk.fit("y ~ x", T) if door == "formula" else lk.fit(T[["x"]], T.y.to_numpy())
    assert_is_T(model)
    assert model.classes == list(labels)
    assert f"The event is {labels[1]}" in str(model)
    assert model.predict(T)[[0, -1]].tolist() == list(labels)


def test_positive_chooses_the_event(T):
    T["y"] = np.array(["no", "yes"])[T.y]
    model = lk.fit("y ~ x", T, positive="no")
    assert_allclose(model.coef, -np.array(T_COEF), atol=1e-6)
    assert model.predict({"x": [0, 1]}).tolist() == ["no", "yes"]
    assert model.predict({"x": [0, 1]}, threshold=0.2).tolist() == ["no", "no"]


def test_a_declared_order_decides_the_event(T):
    T["y"] = pd.Categorical(np.array(["low", "high"])[T.y], ["low", "unused", "high"])
    assert_is_T(lk.fit("y ~ x", T))
    assert_is_T(lk.fit(T[["x"]], T[["y"]]))


@pytest.mark.parametrize(
    "dtype", ["bool", "boolean", "Int8", "Float32", "int64[pyarrow]", "bool[pyarrow]", object]
)
def test_pandas_types(T, dtype):
    model = lk.fit("y ~ x", T.astype(dtype))
    assert model.terms == ["Intercept", "x"]
    assert_is_T(model)
    assert_is_T(lk.fit(T[["x"]].astype(dtype), T.y.astype(dtype)))


@pytest.mark.parametrize("holder", [pl.from_pandas, pa.table, lambda frame: frame.to_dict("list")])
def test_a_boolean_is_one_term_in_every_library(T, holder):
    model = lk.fit("y ~ x", holder(T.astype(bool)))
    assert model.terms == ["Intercept", "x"]
    assert_is_T(model)


def test_weights_and_trials_are_repeats():
    cells = {"x": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [10, 30, 30, 10]}
    weighted = lk.fit("y ~ .", cells, weights="n")
    assert_is_T(weighted)
    assert weighted.n_used == 80
    grouped = lk.fit("y ~ .", {"x": [0, 1], "y": [10, 30], "n": [40, 40]}, trials="n")
    assert_is_T(grouped)
    assert grouped.n_used == 2
    assert grouped.deviance < 1e-9


def test_rows_that_never_occur_are_not_data():
    cells = {
        "g": ["b", "b", "c", "c", "a", None],
        "y": ["n", "y", "n", "y", "maybe", "n"],
        "n": [30, 10, 10, 30, 0, 0],
    }
    assert_is_T(lk.fit("y ~ g", cells, weights="n"))
    assert_is_T(lk.fit([0, 0, 1, 1, 1e9, 5], cells["y"], weights=cells["n"]))
    assert_is_T(lk.fit("y ~ g", {"g": list("abc"), "y": [0, 10, 30]}, trials=[0, 40, 40]))
    assert_is_T(lk.fit([0, 1, 7], [10, 30, 0], trials=[40, 40, 0]))


def test_only_frequency_weights_add_information(T):
    assert_allclose(lk.fit("y ~ x", T, weights=np.full(80, 100)).se[1], T_SE[1] / 10, rtol=1e-6)
    for scale in (100, 1e-9):
        model = lk.fit("y ~ x", T, sampling_weights=np.full(80, scale))
        assert_allclose(model.coef, T_COEF, atol=1e-6)
        assert_allclose(model.se[1], T_SE[1] * np.sqrt(80 / 79), rtol=1e-6)


def test_offset(T):
    model = lk.fit("y ~ x", T.assign(o=3.0 * T.x + 50), offset="o")
    assert_allclose(model.coef, np.array(T_COEF) - [50, 3], atol=1e-6)


def test_without_an_intercept(T):
    by_formula, by_array = lk.fit("y ~ x - 1", T), lk.fit(T[["x"]], T.y, intercept=False)
    for model in (by_formula, by_array):
        assert model.terms == ["x"]
        assert_allclose(model.coef, [np.log(3)], atol=1e-6)
        assert_allclose(model.null_deviance, 160 * np.log(2))


def test_only_an_intercept(Q):
    model = lk.fit("y ~ 1", Q)
    assert_allclose(model.coef, [np.log(20 / 30)])
    assert_allclose(model.predict_proba(Q), np.full(50, 0.4))


@pytest.mark.parametrize("term", ["I(age**2)", "I(age^2)", "I(age*age)"])
def test_small_integers_do_not_overflow(T, term):
    T["age"] = (20 + 80 * T.x).astype("int8")
    assert_allclose(lk.fit(f"y ~ {term}", T).coef[1] * (100**2 - 20**2), T_COEF[1], atol=1e-6)


@pytest.mark.parametrize(
    ("copy", "reason"),
    [
        (lambda x: x, "it repeats x."),
        (lambda x: 1 - x, "it repeats a combination of Intercept and x."),
        (lambda x: 0 * x + 7.1, "it is constant"),
        (lambda x: 0 * x, "it is 0 in every row"),
        (lambda x: np.resize([0.3, 0.1 + 0.2, 0.3], 80), "it is constant"),
    ],
)
def test_an_aliased_column_is_dropped_and_named(T, copy, reason):
    T["z"] = copy(T.x)
    model = lk.fit("y ~ x + z", T)
    assert model.dropped == ["z"]
    assert_allclose(model.coef, [*T_COEF, np.nan], atol=1e-6)
    assert_allclose(model.se, [*T_SE, np.nan], rtol=1e-6)
    assert model.df_residual == 78
    assert f"Dropped z: {reason}" in str(model)
    assert_allclose(model.predict_proba(T)[0], 0.25, atol=1e-6)


def test_a_factor_with_one_level_is_named(T):
    model = lk.fit("y ~ x + g", T.assign(g="F"))
    assert_is_T(model)
    assert model.dropped == ["g"]


def test_a_level_that_no_row_has_is_ignored(T):
    T["g"] = pd.Categorical(np.array(["z", "m"])[T.x], ["unused", "z", "m"])
    model = lk.fit("y ~ g", T)
    assert model.terms == ["Intercept", "g[T.m]"]
    assert_is_T(model)


def test_nearly_collinear_columns_are_kept():
    X, y = random_problem(0, n=2000, p=1)
    year = np.round(2010 + 5 * X[:, 0])
    raw = lk.fit(np.column_stack([year, year**2, year**3]), y)
    centred = np.column_stack([(year - 2010) ** k for k in (1, 2, 3)])
    tame = lk.fit(centred, y)
    assert_at_optimum(tame, centred, y)
    assert raw.dropped == []
    assert_allclose(
        [raw.loglik, raw.coef[3], raw.se[3]], [tame.loglik, tame.coef[3], tame.se[3]], rtol=1e-5
    )


@pytest.mark.parametrize("door", ["formula", "array"])
def test_a_missing_value(T, door):
    T.loc[3, "x"] = np.nan
    arguments = ("y ~ x", T) if door == "formula" else (T[["x"]], T.y)
    with pytest.raises(lk.InputError, match=r"Missing values in 'x' \(1 row"):
        lk.fit(*arguments)
    model = lk.fit(*arguments, missing="drop")
    assert (model.n_used, model.n_missing) == (79, 1)
    assert_allclose(model.coef[0], np.log(9 / 30), atol=1e-6)
    assert "1 row with missing values" in str(model)


def test_gaps_in_the_outcome_and_the_weights_are_dropped_too(T):
    y, weights = T.y.astype(float), np.ones(80)
    y[0], weights[1] = np.nan, np.nan
    assert_allclose(
        lk.fit(T.x, y, weights=weights, missing="drop").coef[0], np.log(8 / 30), atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"wieghts": "x"}, "no keyword 'wieghts'. Did you mean 'weights'"),
        ({"weights": [-1] + [1] * 79}, "negative"),
        ({"weights": [0.5] * 80}, "sampling_weights"),
        ({"weights": [0] * 80}, "all weights are zero"),
        ({"weights": [1, 2]}, "2 values, but the data has 80 rows"),
        ({"weights": "w"}, "no column 'w'"),
        ({"weights": 1, "sampling_weights": 1}, "not both"),
        ({"offset": [np.inf] * 80}, "Infinite values in 'offset'"),
        ({"trials": "x"}, "from 0 to the trials"),
        ({"positive": "yes"}, "holds 0 and 1"),
        ({"missing": "ignore"}, "missing must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": 0.1, "solver": "gd"}, "l1_ratio=0"),
        ({"solver": "lbfgs"}, "solver must be"),
        ({"intercept": False}, "- 1"),
    ],
)
def test_a_bad_option_is_named(T, change, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit("y ~ x", T, **change)


@pytest.mark.parametrize("door", ["formula", "array"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda T: T.assign(x=T.x.replace(0, np.inf)), "Infinite values in 'x'"),
        (lambda T: T.head(0), "no rows"),
        (lambda T: T.assign(y=1), "only one class"),
        (lambda T: T.assign(y=T.y * 0.37), "looks continuous: found 0.37"),
        (lambda T: T.assign(y=T.index * 7), "looks continuous"),
        (lambda T: T.assign(x=T.x * 1e200), "'x' are too large"),
        (lambda T: T.assign(x=T.x * 1e-200), "'x' are too small"),
        (lambda T: T.assign(x=pd.Timestamp("2020-01-01")), "'x' holds timestamp"),
        (lambda T: T.assign(x=["a", 1] * 40), "'x' must hold only numbers or only text"),
    ],
)
def test_bad_data_is_named(T, door, spoil, cause):
    data = spoil(T)
    with pytest.raises(lk.InputError, match=cause) as caught:
        lk.fit(*(("y ~ x", data) if door == "formula" else (data[["x"]], data.y)))
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.ones((3, 1)), "3 rows, but y has 2"),
        (np.ones((2, 1), complex), "real numbers"),
        (np.ones((2, 1, 1)), "rows and columns"),
        ([[1], [1, 2]], "rectangle"),
        (np.ma.masked_equal([[1.0], [2.0]], 2), "Missing values"),
        (scipy.sparse.eye(2) * 1j, "real numbers"),
        (np.zeros((2, 20_000)), "the limit is 10,000"),
    ],
)
def test_a_bad_matrix_is_named(X, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit(X, [0, 1])


def test_inputs_are_not_modified():
    X, y = random_problem(0)
    weights = np.ones(len(y))
    for array in (X, y, weights):
        array.flags.writeable = False
    assert_at_optimum(lk.fit(X, y, weights=weights, offset=weights), X, y, offset=1)
