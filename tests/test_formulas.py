"""Formulas: formulaic's names and columns, from an allow-list."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from oracles import assert_at_optimum, random_frame

import logitkit as lk


@pytest.mark.parametrize(
    "terms",
    [
        "x + g + h", ".", ". - u", "g * h", "g:h", "g:h:x", "x:g + h", "g / x", "0 + g + h",
        "0 + g:h + x", "(x + g + h) ** 2", "g * h * x", "h + g:C(k)", "np.log(u):g + I(x ** 2)",
        "{x + u} + log(u) + np.sqrt(u)", "np.maximum(x, 0) + np.where(u > 3, x, 0)",
        "scale(x) + center(u)", "standardize(u)", "I(scale(u) ** 2)", "poly(u, 3) + x",
        "poly(u, 2, raw=True)", "bs(u, df=5):h", "bs(u, knots=[3, 6], degree=2)",
        "cr(u, df=4, constraints='center')", "0 + cc(u, df=4)", "C(g, contr.treatment('b'))",
        "C(k, Treatment(reference=3))", "C(g, contr.sum) * h", "C(g, Helmert)", "C(g, contr.diff)",
        "C(k, contr.poly)", "C(g, levels=['c', 'b', 'a'])", "C(u > 5)", "Q('x')",
    ],
)  # fmt: skip
def test_columns_are_formulaics(terms):
    frame = random_frame(0, 900)
    model = lk.fit(f"y ~ {terms}", frame)
    expected = formulaic.model_matrix(f"y ~ {terms}", frame).rhs
    assert model.terms == list(expected.columns)
    other = lk.fit(expected.to_numpy(float), frame.y, intercept=False)
    assert_allclose(model.coef, other.coef, atol=1e-5)
    assert_allclose(
        model.predict_proba(frame), other.predict_proba(expected.to_numpy(float)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(x^2 + u)", lambda d: d.x**2 + d.u),
        ("I((x + u)^2)", lambda d: (d.x + d.u) ** 2),
        ("I(-u^(1/2)*3)", lambda d: -(d.u**0.5) * 3),
        ("I(k^-1)", lambda d: 1 / d.k),
        ("I((x > 0) + (u > 5))", lambda d: 1.0 * (d.x > 0) + (d.u > 5)),
        ("I((g == 'a') & ~(u < 5))", lambda d: (d.g == "a") & (d.u >= 5)),
        ("I(g != 'a^b')", None),
        ("I(g in ['a', 'c'] or k == 2)", lambda d: (d.g != "b") | (d.k == 2)),
        ("np.clip(np.round(x, 1), 0, None)", lambda d: d.x.round(1).clip(0)),
        ("np.sin(2 * np.pi * u / 8)", lambda d: np.sin(np.pi * d.u / 4)),
    ],
)
def test_arithmetic(term, values):
    frame = random_frame(1)
    model = lk.fit(f"y ~ {term}", frame)
    if values is None:  # true in every row
        assert model.dropped == [term]
    else:
        assert_at_optimum(model, values(frame).to_frame(), frame.y)


def test_awkward_names():
    names = {"x": "a", "u": "a b", "k": "a b (€)", "g": "class", "y": "it's late"}
    frame = random_frame(2).rename(columns=names)
    model = lk.fit("`it's late` ~ I(`a` * `a b`) + np.log(`a b (€)`) + class", frame)
    assert model.terms[1:] == ["I(`a` * `a b`)", "np.log(`a b (€)`)", "class[T.b]", "class[T.c]"]
    assert len(lk.fit("`it's late` ~ . - `a b`", frame).terms) == 6


def test_names_that_look_like_something_else():
    frame = random_frame(2)[["x", "u", "k", "y"]].set_axis([0, 1, "log(u)", "y"], axis=1)
    assert lk.fit("y ~ .", frame).terms == ["Intercept", "0", "1", "log(u)"]
    assert lk.fit("y ~ `1` - 1", frame).terms == ["1"]
    frame["u"] = frame["\u00b5g"] = frame["a.b"] = frame[1]
    assert len(lk.fit("y ~ `log(u)` + log(u) + sqrt(\u00b5g) + exp(a.b) + a.b", frame).terms) == 6


def test_a_stored_index_is_no_predictor(tmp_path):
    frame = random_frame(2)[["x", "k", "y"]].astype({"k": "category"}).sort_values("y")
    frame.to_parquet(tmp_path / "d.parquet")
    for holder in (frame, pa.Table.from_pandas(frame), tmp_path / "d.parquet"):
        assert lk.fit("y ~ .", holder).terms == ["Intercept", "x", "k[T.2]", "k[T.3]"]


def test_periods_can_be_levels():
    frame = random_frame(2)
    frame["month"] = pd.period_range("2020-01", periods=4, freq="M")[frame.k]
    assert lk.fit("y ~ C(month)", frame).terms[1:] == ["C(month)[T.2020-03]", "C(month)[T.2020-04]"]


def test_the_outcome_can_be_a_condition():
    frame = random_frame(3)
    model = lk.fit("I(u > 5) ~ x", frame)
    assert model.classes == [False, True]
    assert_at_optimum(model, frame[["x"]], frame.u > 5)


def test_the_same_values_give_the_same_model_in_every_holder(tmp_path):
    frame = random_frame(4).assign(b=lambda d: d.x > d.k - 2)
    frame.to_csv(tmp_path / "d.csv.gz", index=False)
    frame.to_csv(tmp_path / "d.tsv", sep="\t", index=False)
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=7)
    polars = pl.from_pandas(frame)
    arrow = pa.table(frame)
    holders = [
        frame.convert_dtypes(), frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"g": "category", "k": float}), frame.set_index(frame.index[::-1]),
        frame.to_records(), polars, polars.lazy(), polars.cast({"g": pl.Categorical}), arrow,
        pa.table({**arrow.to_pydict(), "g": arrow["g"].dictionary_encode()}),
        pa.concat_tables([arrow[:5], arrow[5:5], arrow[5:]]), *tmp_path.iterdir(),
    ]  # fmt: skip
    formula = "y ~ x + g * h + C(k) + b"
    expected = lk.fit(formula, frame)
    for holder in holders:
        model = lk.fit(formula, holder)
        assert model.terms == expected.terms
        assert np.array_equal(model.coef, expected.coef)
        assert np.array_equal(expected.predict_proba(holder), expected.predict_proba(frame))


def test_a_declared_order_of_levels_is_kept(tmp_path):
    frame = random_frame(5).astype({"g": pd.CategoricalDtype(["c", "a", "b"])})
    frame.to_parquet(tmp_path / "d.parquet")
    polars = pl.from_pandas(random_frame(5)).cast({"g": pl.Enum(["c", "a", "b"])})
    for holder in (frame, pa.table(frame), tmp_path / "d.parquet", polars):
        assert lk.fit("y ~ g", holder).terms == ["Intercept", "g[T.a]", "g[T.b]"]


def test_text_that_spells_numbers_is_still_text():
    frame = random_frame(6).astype({"k": "string"})
    assert lk.fit("y ~ k", frame).terms == ["Intercept", "k[T.2]", "k[T.3]"]


def test_intervals_can_be_levels():
    frame = random_frame(6).assign(band=lambda d: pd.cut(d.u, [0, 5, 10]))
    model = lk.fit("y ~ band", frame)
    assert model.terms == ["Intercept", "band[T.(5, 10]]"]
    assert_allclose(
        model.predict_proba(frame), frame.groupby(frame.u > 5).y.transform("mean"), atol=1e-6
    )


def test_a_frame_as_x_has_a_term_per_column():
    frame = random_frame(7)
    model = lk.fit(frame.drop(columns="y"), frame.y)
    expected = lk.fit("y ~ .", frame)
    assert model.terms == expected.terms
    assert np.array_equal(model.predict_proba(frame), expected.predict_proba(frame))


def test_a_gap_drops_only_its_row_before_transforms_learn():
    frame = random_frame(8)
    frame.loc[5, "x"], frame.loc[6, "g"], frame.loc[7, "u"] = np.nan, None, np.nan
    model = lk.fit("y ~ scale(x) + g", frame, missing="drop")
    assert np.array_equal(model.coef, lk.fit("y ~ scale(x) + g", frame.drop([5, 6])).coef)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ I(x - x.mean())", r"'x.mean\(\)' is not allowed.*scale, center"),
        ("y ~ np.cumsum(x)", "not allowed"),
        ("y ~ lag(x)", "not allowed"),
        ("y ~ I(x[::-1])", "not allowed"),
        ("y ~ I(x.__class__)", "no column 'x.__class__'"),
        ("y ~ . - xx", "no column 'xx'"),
        ("y ~ I(k & 1)", "take conditions"),
        ("print(y) ~ x", "not allowed"),
        ("y ~ np.log(x, u)", "takes 1 argument"),
        ("y ~ bs(x, df=len(x))", "written out"),
        ("y ~ bs(x, dff=4)", "options of bs are"),
        ("y ~ bs(x, df=100000)", "from 1 to 100"),
        ("y ~ poly(k, 5)", "distinct values"),
        ("y ~ np.log(poly(x, 2))", "inside another"),
        ("y ~ offset(x)", "offset="),
        ("y ~ np.log(x)", "undefined in"),
        ("y ~ I(np.log(x) > 0)", "undefined in"),
        ("y ~ np.log(g)", "'g' is categorical"),
        ("y ~ I(x == 'a')", "compares numbers"),
        ("y ~ C(g, Treatment('z'))", "not among its levels"),
        ("y ~ C(g, levels=['a', 'b'])", "leave out 'c'"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ y + x", "also among the terms"),
        ("y ~ 0", "no terms"),
        ("y ~ 2:x", "not a term"),
        ("x + u", "one outcome"),
        ("y + k ~ x", "one outcome"),
        ("y ~ x | g", "one outcome"),
        ("", "one outcome"),
        ("y ~ (x", "Cannot read"),
        ("y ~ x u", "Cannot read"),
        ("y ~ I(x +)", "invalid syntax"),
        ("y ~ (x + u + g + h + k) ** 30", "too many terms"),
        ("y ~ C(x)", "identifier"),
    ],
)
def test_a_refusal_names_the_cause(formula, cause):
    with pytest.raises(lk.InputError, match=cause):
        lk.fit(formula, random_frame(9))
