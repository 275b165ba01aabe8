"""Predictions from files in pieces and on Dask are those for the same rows in memory."""

import gc
import gzip
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parted import in_memory, partitioned, table
from pyarrow import parquet
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.commands import app
from logitkit.design.streams import opening

SMALL = "4MB"
NUMERIC = ["a", "income", "year"]
METHODS = ["predict_proba", "predict_log_proba", "decision_function", "predict_interval", "predict"]
MODELS = ["levels", "transforms", "offset", "multinomial", "separated", "only an intercept"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    table().to_csv(folder / "all.csv", index=False)
    table().to_parquet(folder / "all.parquet", row_group_size=5000)
    return folder


def assert_same(found, expected):
    assert np.shape(found) == expected.shape
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-11, atol=1e-13)
    else:
        assert_array_equal(found, expected)


def spoilt():
    return table().assign(a=table().a.mask(table().index.isin([5, 11_000])))


@pytest.mark.parametrize("case", MODELS)
def test_a_file_gives_one_array(files, case):
    model = in_memory(case)
    for method in METHODS:
        path = files / ("all.csv" if method == "predict_proba" else "all.parquet")
        found = getattr(model, method)(path, memory=SMALL)
        assert_same(found, getattr(model, method)(table()))


def test_a_file_that_would_not_fit_is_streamed_unasked(files, monkeypatch):
    monkeypatch.setattr(opening, "fits_in_memory", lambda *_: False)
    monkeypatch.setattr("logitkit.design.files.reading.read_table", None)
    model, path = in_memory("levels"), files / "all.csv"
    assert_same(model.predict_proba(path), model.predict_proba(table()))
    assert model.evaluate(path).auc == pytest.approx(model.evaluate().auc, abs=1e-12)


def test_an_offset_in_memory_is_cut_to_the_pieces(files):
    model, offset = in_memory("offset"), table().a.to_numpy()
    rows = lk.read(files / "all.csv", memory=SMALL)
    assert_same(model.predict_proba(rows, offset), model.predict_proba(table(), offset))
    with pytest.raises(lk.InputError, match="12,000 rows, but offset has 10 values"):
        model.predict_proba(rows, offset[:10])
    with pytest.raises(lk.InputError, match="first at row 11,001"):
        model.predict_proba(rows, spoilt().a.fillna({5: 0}))


def test_bad_rows_are_named_or_counted_once(tmp_path):
    spoilt().to_csv(path := tmp_path / "rows.csv", index=False)
    model = in_memory("levels")
    with pytest.raises(lk.InputError, match=r"'a' \(at least 1 row, first at row 6\)"):
        model.predict(path, memory=SMALL)
    with pytest.warns(lk.LogitkitWarning, match="2 rows of 12,000") as told:
        labels = model.predict(path, memory=SMALL, invalid="nan")
    assert [warning.filename for warning in told] == [__file__]
    assert np.flatnonzero(pd.isna(labels)).tolist() == [5, 11_000]
    with pytest.raises(lk.InputError, match="goes with a path"):
        model.predict(table(), memory=SMALL)


@pytest.mark.parametrize("case", MODELS)
def test_a_dask_frame_gives_a_frame_or_series_with_its_index(case):
    model, data = in_memory(case), table().set_axis(np.arange(12_000)[::-1] // 2)
    for method in METHODS:
        lazy, expected = getattr(model, method)(partitioned(data)), getattr(model, method)(data)
        assert isinstance(lazy, dd.Series if expected.ndim == 1 else dd.DataFrame)
        found = lazy.compute()
        assert_array_equal(found.index, data.index)
        assert_array_equal(found.dtypes, lazy.dtypes if found.ndim == 2 else lazy.dtype)
        assert_same(found.to_numpy().reshape(expected.shape), expected)


def test_nothing_is_computed_until_asked_but_columns_are_checked():
    def never(_):
        raise AssertionError

    data, model = dd.from_map(never, range(3), meta=table()[:0]), in_memory("multinomial")
    assert list(model.predict_proba(data).columns) == model.classes
    assert list(model.predict_interval(data).columns)[:2] == ["lower_low", "upper_low"]
    with pytest.raises(lk.InputError, match="no column 'income'"):
        model.predict(data.drop(columns="income"))
    with pytest.raises(lk.InputError, match="partitions of unknown length"):
        in_memory("offset").predict(data, offset=np.zeros(5))


def test_a_dask_frame_with_offsets_and_bad_rows():
    model, data = in_memory("offset"), partitioned()
    expected = model.predict_proba(table(), "a")
    for offset in ("a", data.a):
        scored = data.assign(p=model.predict_proba(data, offset))
        assert_same(scored.p.compute(), expected)
    assert_same(model.predict_proba(data, partitioned().a.to_dask_array()).compute(), expected)
    with pytest.raises(lk.InputError, match=r"row 2,001\).* within partition 4"):
        model.predict(partitioned(spoilt().fillna({"a": {5: 0}}))).compute()
    labels = in_memory("levels").predict(partitioned(spoilt()), invalid="nan").compute()
    assert np.flatnonzero(labels.isna()).tolist() == [5, 11_000]


def test_a_dask_array_gives_an_array(client):
    X, shift = table()[NUMERIC].to_numpy().copy(), table()["shift"].to_numpy()
    model, lazy = lk.fit(X, table().word, offset=shift), da.from_array(X, ((0, 5000, 7000), 2))
    for method, offset in zip(METHODS[2:], (shift, da.from_array(shift, 700), 0.5), strict=True):
        found = getattr(model, method)(lazy, offset=offset)
        expected = getattr(model, method)(X, offset=np.asarray(offset)[()])
        assert (type(found), found.shape, found.dtype) == (da.Array, expected.shape, expected.dtype)
        assert_same(found.compute(), expected)
    unknown = partitioned()[NUMERIC].to_dask_array()
    assert_same(model.predict_proba(unknown, 0.0).compute(), model.predict_proba(X, 0.0))
    X[7000, 2] = np.nan
    with pytest.raises(lk.InputError, match="row 7,001"):
        model.predict(da.from_array(X, 3000), offset=0.0).compute()


def test_the_scikit_learn_class_predicts_lazily_and_refuses_to_fit():
    X, y = table()[[*NUMERIC, "g"]], table().word
    classifier = lk.LogisticRegression().fit(X, y)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        found = getattr(classifier, method)(partitioned(X)).compute()
        assert_same(found.to_numpy(), getattr(classifier, method)(X))
    with pytest.raises(lk.InputError, match=r"LogisticRegression.fit does not work .* on Dask"):
        classifier.fit(partitioned(X), y)


def predicted(model, source, output, *options):
    """What the command wrote, and what it said."""
    model.save(saved := source.with_name("model.json"))
    target = () if output is None else ("-o", source.with_name(output))
    with warnings.catch_warnings(action="error", category=lk.LogitkitWarning):
        done = CliRunner().invoke(
            app, [*map(str, ("predict", saved, source, *target, *options))], catch_exceptions=False
        )
    said = [line for line in done.stderr.splitlines() if not line.endswith(" s)")]
    if output is None:
        return done.stdout_bytes, said
    if output.endswith("parquet"):
        return parquet.read_table(target[1]).to_pandas(), said
    written = target[1].read_bytes()
    return gzip.decompress(written) if output.endswith("gz") else written, said


def awkward(path, **style):
    """Each thing that could change how a column is written comes only in a late piece."""
    data = spoilt()[["a", "income", "year", "g"]].assign(note="plain", code="7", late=None, n="1")
    data.loc[11_500, ["note", "code", "late", "n"]] = 'a "b", c; d', "007", "3", "2.5"
    data.loc[[40, 11_600], "note"] = "=1+1"
    lines = data.to_csv(index=False, **style).splitlines()
    path.write_text("\n".join([*lines[:9000], "a short line", *lines[9000:]]) + "\n")
    return path


@pytest.mark.parametrize("output", [None, "out.tsv", "out.csv.gz"])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_the_command_writes_the_same_bytes(tmp_path, output, style):
    job = in_memory("numbers"), awkward(tmp_path / "rows.csv", **style), output, "--invalid", "nan"
    written, said = predicted(*job, "--memory", SMALL)
    assert (written, said) == predicted(*job)
    assert said[1:] == [
        "3 rows of 12,001 could not be scored.",
        "Put ' before 2 cells that a spreadsheet would run (--verbatim).",
    ]
    assert written.count(b'"') == 6


def test_the_types_of_parquet_output_hold_for_all_pieces(tmp_path):
    job = in_memory("numbers"), awkward(tmp_path / "rows.csv"), "out.parquet", "--invalid", "nan"
    written = predicted(*job, "--memory", SMALL)[0]
    types = parquet.read_schema(tmp_path / "out.parquet").types
    assert [str(own) for own in types[5:8]] == ["string", "int64", "double"]
    pd.testing.assert_frame_equal(written, predicted(*job)[0], check_exact=True)


@pytest.mark.parametrize("source", ["all.csv", "all.parquet"])
def test_the_command_has_workers_score(files, cluster, source):
    job = in_memory("multinomial"), files / source, "out.parquet"
    expected = predicted(*job)[0]
    for options in ((), ("--scheduler", cluster.scheduler_address)):
        pd.testing.assert_frame_equal(predicted(*job, "--memory", SMALL, *options)[0], expected)
    gc.collect()  # which closes the command's client while its scheduler still runs


def test_a_late_error_leaves_the_earlier_output(tmp_path):
    spoilt().fillna({"a": {5: 0}}).to_csv(path := tmp_path / "rows.csv", index=False)
    (tmp_path / "out.parquet").write_text("earlier")
    with pytest.raises(lk.InputError, match="first at row 11,001"):
        predicted(in_memory("numbers"), path, "out.parquet", "--memory", SMALL)
    assert (tmp_path / "out.parquet").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3
