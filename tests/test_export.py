"""Exports, run in the real engines, agree with predict_proba."""

import json
import math
import sqlite3
import warnings
from contextlib import ExitStack
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from engines import OnnxRuntime, open_engine

import logitkit as lk
from logitkit.design.formulas.expressions import FUNCTIONS
from logitkit.errors import ExportError

DIALECTS = ["duckdb", "sqlite", "postgres"]
ODD = ["<script>", "it's; --", 'a"b', "back\\slash\\", "100%s", "?", "$x$", "a`b", "{0}", "é\n\x1b"]
N = 600


@pytest.fixture(scope="module")
def engines():
    """Each is started when it is first needed, and only once."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(open_engine(name)))


@pytest.fixture(params=[*DIALECTS, "onnx"])
def engine(request, engines):
    return engines(request.param)


@pytest.fixture(params=DIALECTS)
def database(request, engines):
    return engines(request.param)


def sample(seed=0, n=N):
    rng = np.random.default_rng(seed)
    data = {
        "x": rng.normal(size=n),
        "u": rng.uniform(0.1, 0.9, n),
        "k": rng.integers(1, 6, n),
        "year": rng.integers(1990, 2020, n).astype(np.int32),
        "b": rng.random(n) < 0.4,
        "g": rng.choice(list("abcd"), n),
        "h": rng.choice(["lo", "mid", "hi"], n),
    }
    data["y"] = (rng.random(n) < 1 / (1 + np.exp(-data["x"] - (data["g"] == "b")))).astype(int)
    data["three"] = rng.choice(["p", "q", "r"], n)
    return {name: values.tolist() for name, values in data.items()}


def awkward():
    """Ordinary rows, then rows with one value that is missing, unseen, far out or on an edge."""
    rows = sample(1, 40)
    changes = {
        "x": [None, math.nan, math.inf, 0.0, -0.0, 0.5, 1.0, -1.0, 1.5, -2.5, 8.0, -27.0, 1e-9],
        "u": [None, 0.0, -1.0, 1.0, 0.1, 0.25, 3.0, 1000.0],
        "k": [None, 0, -7, 9],
        "year": [None, 1900, 2100],
        "b": [None],
        "g": [None, "new", "A"],
        "h": [None, "new"],
    }
    for changed, values in changes.items():
        for value in values:
            for name, column in rows.items():
                column.append(value if name == changed else column[0])
    return rows


def expected(model, rows, **options):
    with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
        return model.predict_proba(pa.table(rows), invalid="nan", **options)


def check(engine, model, rows):
    found, wanted = engine.score(model, rows), expected(model, rows)
    assert found.shape == wanted.shape
    assert np.isfinite(wanted).any()
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-13)
    return found


@pytest.mark.parametrize(
    "terms",
    [
        "x + u + k + b + g",
        "g * h * x + b:u",
        "g:h - 1",
        "g / x + C(k) + C(b):u",
        "C(g, contr.sum) * C(h, contr.helmert) + C(k, contr.poly):x",
        "C(g, contr.treatment('c')) + C(h, contr.diff, levels=['lo', 'mid', 'hi'])",
        "C(k / 2) + C(x > 0) + C(year // 10)",
        "C(k, levels=['5', '4', '3', '2', '1']) + x",
        "I(g == 'a') + I(h != 'lo') + k.isin([1, 3]) + I(np.floor(x) in [0, 1])",
        "g + I(g.isin(['a', 'b']) * x) + I((x > 0) & (u <= 0.5) | ~b)",
        "I(k / year) + I(year * year * year * year) + I(k // 2) + I(year % 7)",
        "scale(x) + center(year) + standardize(np.log(u))",
        "poly(year, 3) + poly(u, 2, raw=True) + poly(x, 2):g",
        "poly(u, 12)",
        "bs(x, df=6) + cr(year, df=4, constraints='center') + cc(u, df=4, constraints='center')",
        "bs(x, df=4, degree=1) * h + bs(k, knots=[2, 4], degree=0) + cr(u, df=3):b",
        "bs(x, df=3):poly(u, 2)",
        "x + I(2 * x) + g + I(g == 'b')",
        "np.where(x > 0, np.log(x), 0) + np.maximum(np.log(k - 1), -3) + minimum(1 / (k - 1), 2)",
    ],
)
def test_formulas(engine, terms):
    check(engine, lk.fit(f"y ~ {terms}", sample()), awkward())


UNARY = [name for name, (_, count) in FUNCTIONS.items() if count == 1 and "logical" not in name]
EXPRESSIONS = [
    *(f"np.{name}(u)" for name in UNARY),
    *(f"np.{name}(x)" for name in ["round", "trunc", "ceil", "sign", "cbrt", "arcsinh", "expm1"]),
    *(f"np.{name}(u, x)" for name in ["power", "minimum", "maximum", "hypot", "arctan2", "mod"]),
    *(f"I(x {sign} u)" for sign in ["<", "<=", ">", ">=", "==", "!=", "/", "//", "%"]),
    "np.arctan2(x, u - 0.5)", "np.round(u, 1)", "np.clip(x, -1, None)", "np.clip(x, -u, u)",
    "I(x % 0.1)", "I(x // 0.1)", "I(k % -3)", "I(-k // 2)", "I(x^k)", "I(x^3)", "I(u^-0.5)",
    "I(x^-1)", "I(np.log(2) * +x)", "np.floor(np.log10(u))", "np.floor(np.cbrt(u))",
    "np.sign(x // k)", "np.sign(np.arccos(u))",
    "I(np.log(u) - np.log(u) < 1)", "np.logical_or(b, np.logical_not(x > 0))",
]  # fmt: skip


@pytest.mark.parametrize("term", EXPRESSIONS)
def test_row_wise_functions(engine, term):
    # Unscaled ridge without an intercept gives even a constant column a coefficient.
    model = lk.fit(f"y ~ {term} + k - 1", sample(n=80), alpha=0.1, l1_ratio=0, standardize=False)
    rows = awkward()
    if "sinh" in term or "cosh" in term or "exp" in term:
        rows["u"] = [500.0 if u == 1000 else u for u in rows["u"]]
    check(engine, model, rows)


def test_a_gap_or_an_unseen_level_is_never_the_reference(engine):
    data = {"g": ["a", "a", "b", "b"], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    found = engine.score(lk.fit("y ~ g", data, weights="n"), {"g": ["a", "b", "c", None, ""]})
    np.testing.assert_allclose(found, [0.25, 0.75, math.nan, math.nan, math.nan])


@pytest.mark.parametrize(
    "terms", ["x", "np.exp(x)", "I(x^2)", "x:u", "I(year * u)", "poly(x, 3)", "bs(x, df=4)"]
)
def test_extreme_values_raise_no_error(engine, terms):
    model = lk.fit(f"y ~ {terms}", sample())
    x = [1e4, -1e4, 1e30, -1e30, 1e-80, 1e-200, 5e-324, 0.0]
    check(engine, model, {"x": x, "u": x, "year": [2000] * 8})
    beyond = engine.score(model, {"x": [1e308, -1e308], "u": [1e200] * 2, "year": [1e200] * 2})
    assert np.isnan(beyond).all()


def test_narrow_columns_are_computed_in_doubles(engine):
    model = lk.fit("y ~ I(year * year / k) + k:year", sample())
    check(engine, model, {"year": np.int16([1995, 2015]), "k": np.int16([2, 30])})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"offset": "u"}),
        ("y ~ x + u", {"offset": "u"}),
        ("y ~ 1", {"offset": "u"}),
        ("y ~ x + g", {"positive": 0, "firth": True}),
        ("y ~ x + u + g * h", {"alpha": 0.03}),
        ("y ~ x + g", {"alpha": 10}),
        ("three ~ x * g + bs(u, df=4)", {}),
        ("three ~ x + g", {"alpha": 0.01, "l1_ratio": 0.5}),
        ("three ~ x + g", {"alpha": 10}),
    ],
)
def test_kinds_of_fit(engine, formula, options):
    check(engine, lk.fit(formula, sample(), **options), awkward())


@pytest.mark.parametrize("terms", ["x + g", "x * C(g, contr.sum)", "g + h + poly(u, 2)"])
@pytest.mark.parametrize("outcome", ["y", "three"])
def test_separated_models(engine, terms, outcome):
    data = sample()
    for i, (g, h) in enumerate(zip(data["g"], data["h"], strict=True)):
        if g == "a":
            data["y"][i], data["three"][i] = 1, "qr"[i % 2]
        elif g == "d" or h == "lo":
            data["y"][i] = 0
    model = lk.fit(f"{outcome} ~ {terms}", data)
    assert model.infinite
    found, wanted = check(engine, model, awkward()), expected(model, awkward())
    assert (wanted == 0).any()
    np.testing.assert_array_equal(found == 0, wanted == 0)


def test_a_model_moved_to_another_prevalence(engine):
    check(engine, lk.fit("y ~ x + g", sample()).with_prevalence(0.02), awkward())


def test_arrays(engine):
    rng = np.random.default_rng(2)
    X, y, offset = rng.normal(size=(200, 3)), rng.integers(0, 2, 200), rng.normal(size=200)
    X[:, 2] = np.where(y, rng.random(200) < 0.1, 0)
    model = lk.fit(X, y, offset=offset)
    assert model.infinite == ["x2"]
    X[0, 1] = offset[1] = np.nan
    found = engine.score(model, {f"x{j}": X[:, j] for j in range(3)} | {"offset": offset})
    assert np.isnan(found[:2]).all()
    np.testing.assert_allclose(found[2:], model.predict_proba(X[2:], offset[2:]), rtol=1e-12)
    check(engine, lk.fit(X[2:], y[2:], alpha=10), {f"x{j}": X[2:, j] for j in range(3)})


def test_odd_names_and_levels_stay_text(engine):
    rng = np.random.default_rng(3)
    rows = {name: rng.normal(size=N).tolist() for name in [*ODD, "_0", "select"]}
    rows["o'; DROP TABLE t; --"] = rng.choice(ODD, N).tolist()
    model = lk.fit(pa.table(rows), rng.choice(ODD[:3], N))
    assert np.isfinite(check(engine, model, rows)).all()


def test_long_identifiers_as_levels_are_not_merged(database):
    data = {"id": [2**60, 2**60, 2**60 + 1, 2**60 + 1], "y": [0, 1, 0, 1], "n": [30, 10, 10, 30]}
    model = lk.fit("y ~ C(id)", data, weights="n")
    found = database.score(model, {"id": [2**60, 2**60 + 1, 2**60 + 2]})
    np.testing.assert_allclose(found, [0.25, 0.75, math.nan])


def test_many_levels_and_many_columns(engine):
    rng = np.random.default_rng(4)
    data = {"g": [f"level {i % 1200}" for i in range(3000)], "y": rng.integers(0, 2, 3000)}
    check(engine, lk.fit("y ~ g", data, alpha=0.01, l1_ratio=0), {"g": [*data["g"][::50], "new"]})
    X = rng.normal(size=(50, 1100))
    model = lk.fit(X, data["y"][:50], alpha=1, l1_ratio=0)
    # In single precision, a row of these fits in one of PostgreSQL's pages.
    rows = {f"x{j}": X[:5, j].round().astype(np.float32) for j in range(1100)}
    check(engine, model, rows)


def test_a_lasso_needs_only_the_columns_that_it_kept(database):
    X = np.random.default_rng(5).normal(size=(200, 300))
    model = lk.fit(X, X[:, 7] > 0, alpha=0.2)
    np.testing.assert_allclose(database.score(model, {"x7": X[:, 7]}), model.predict_proba(X))


@pytest.mark.parametrize("outcome", ["y", "b", "word", "three"])
def test_a_whole_select(database, outcome):
    data, rows = sample(), {name: awkward()[name] for name in ("g", "u")}
    data["word"] = [ODD[y] for y in data["y"]]
    model = lk.fit(f"{outcome} ~ g + u", data)
    database.load(rows)
    names, found = database.query(model.to_sql(database.dialect, table="t"))
    each = [f"probability_{label}" for label in "pqr"] * (outcome == "three")
    assert names == ["g", "u", *each, "probability", "prediction"]
    wanted = expected(model, rows).reshape(len(found), -1).max(axis=1)
    np.testing.assert_allclose(np.array([row[-2] for row in found], float), wanted)
    with pytest.warns(lk.LogitkitWarning):
        labels = model.predict(pa.table(rows), invalid="nan")
    assert [row[-1] for row in found] == [label if label == label else None for label in labels]


def test_an_intercept_alone(database):
    model = lk.fit("y ~ 1", {"y": [0, 0, 0, 1]})
    np.testing.assert_allclose(database.score(model, {"x": [1, 2]}), [0.25, 0.25])


def test_sqlite_takes_neither_text_nor_a_missing_column_for_a_number():
    model = lk.fit("y ~ x + g", sample())
    with open_engine("sqlite") as database:
        found = database.score(model, {"x": ["1.5", "", "NA", "2 kg"], "g": ["a"] * 4})
        wanted = model.predict_proba({"x": [1.5], "g": ["a"]})[0]
        np.testing.assert_allclose(found, [wanted, math.nan, math.nan, math.nan])
        with pytest.raises(sqlite3.OperationalError, match="no such column: g"):
            database.score(model, {"x": [1.0]})


@pytest.mark.parametrize("terms", ["smokes", "I(smokes == 'Yes')"])
def test_duckdb_may_read_yes_and_no_as_booleans(engines, terms, tmp_path):
    path = tmp_path / "smokers.csv"
    path.write_text("smokes,y,n\nNo,0,30\nNo,1,10\nYes,0,10\nYes,1,30\n")
    sql = lk.fit(f"y ~ {terms}", path, weights="n").to_sql()
    _, rows = engines("duckdb").query(f"SELECT smokes, round({sql}, 9) FROM '{path}'")
    assert rows == [(False, 0.25), (False, 0.25), (True, 0.75), (True, 0.75)]


def test_sqlite_gets_no_text_that_its_parser_would_reject(engines):
    term = "u"
    for _ in range(45):
        term = f"np.tanh(u + {term})"
    model = lk.fit(f"y ~ x + {term}", sample())
    check(engines("duckdb"), model, awkward())
    if sqlite3.sqlite_version_info < (3, 46):
        with pytest.raises(ExportError, match=r"'np.tanh.* is nested too deeply for SQLite"):
            model.to_sql("sqlite")


def test_onnx_inputs_and_outputs():
    model = lk.fit("y ~ x + g + C(k) + b", sample(), offset="u")
    session = OnnxRuntime().session(model)
    double, string = "tensor(double)", "tensor(string)"
    types = {"x": double, "g": string, "k": double, "b": double, "u": double}
    assert {wanted.name: wanted.type for wanted in session.get_inputs()} == types
    assert [(out.name, out.type) for out in session.get_outputs()] == [("probability", double)]
    described = session.get_modelmeta().custom_metadata_map
    assert (json.loads(described["classes"]), json.loads(described["positive"])) == ([0, 1], 1)
    empty = {name: np.array([], object if t == string else float) for name, t in types.items()}
    assert session.run(None, empty)[0].shape == (0,)


def test_refusals_name_the_cause():
    data = sample()
    data["X"] = data["probability"] = data["u"]
    data["nul"] = [f"{g}\0" + "z" for g in data["g"]]

    def fit(terms):
        return lk.fit(f"y ~ {terms}", data, alpha=0.01, l1_ratio=0)

    with pytest.raises(ExportError, match="DuckDB cannot tell the columns 'x', 'X' apart"):
        fit("x + X").to_sql()
    with pytest.raises(ExportError, match="cannot be named 'probability'"):
        fit("probability").to_onnx()
    with pytest.raises(ExportError, match="only an intercept"):
        lk.fit("y ~ 1", data).to_onnx()
    with pytest.raises(ExportError, match=r"'bs\(x, degree=11\)' accurately"):
        fit("bs(x, degree=11)").to_sql()
    with pytest.raises(ExportError, match="has a NUL"):
        fit("nul").to_sql()
    deep = fit("np.log1p(" * 12 + "u" + ")" * 12)
    with pytest.raises(ExportError, match=r"'np.log1p.* is nested too deeply for SQL"):
        deep.to_sql()
    check(OnnxRuntime(), deep, sample(1, 5))
    with pytest.raises(lk.InputError, match="not 'mysql'"):
        fit("x").to_sql("mysql")
    with pytest.raises(lk.InputError, match="table must be a name"):
        fit("x").to_sql(table="")
    assert fit("x").to_sql("postgresql") == fit("x").to_sql("postgres")
