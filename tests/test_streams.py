"""Files that are read in pieces give the model of the whole table."""

import re
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from parted import CASES, MAIN, N_ROWS, assert_same_model, in_memory, table
from pyarrow import parquet

import logitkit as lk
from logitkit import progress
from logitkit.design.streams import budget

SMALL = "4MB"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    table().to_csv(folder / "all.csv", index=False, na_rep="NA")
    table().to_parquet(folder / "all.parquet", row_group_size=5000)
    return folder


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["all.csv", "all.parquet"])
def test_the_model_is_that_of_the_table_in_memory(files, name, case):
    formula, keywords = CASES[case]
    assert_same_model(lk.fit(formula, files / name, memory=SMALL, **keywords), in_memory(case))


@pytest.fixture(scope="module")
def both(files):
    return lk.fit(MAIN, files / "all.csv", memory=SMALL), lk.fit(MAIN, table())


@pytest.mark.parametrize(
    "choice",
    [{"kind": "HC1"}, {"kind": "HC3"}, {"cluster": "shop"}, {"cluster": np.arange(N_ROWS) // 7}],
)
def test_errors_can_be_chosen_after_the_fit(both, choice):
    assert_same_model(*(model.with_cov(**choice) for model in both))


def test_refits_work_from_disk(both, files):
    streamed, whole = both
    assert_allclose(streamed.conf_int(method="profile"), whole.conf_int(method="profile"), 1e-4)
    assert_allclose(streamed.drop1().statistic, whole.drop1().statistic, 1e-6)
    small = lk.fit("y ~ a", table())
    assert lk.compare(small, streamed).statistic == pytest.approx(
        lk.compare(small, whole).statistic
    )


def test_a_path_is_that_of_the_table(files):
    keywords = {"alphas": 8, "progress": False}
    found = lk.path(MAIN + " + shop", files / "all.parquet", memory=SMALL, **keywords)
    expected = lk.path(MAIN + " + shop", table(), **keywords)
    assert_allclose(found.alphas, expected.alphas, 1e-9)
    assert_allclose(found.coefs, expected.coefs, rtol=1e-3, atol=1e-5)


def test_a_streamed_model_is_saved_whole(both, tmp_path):
    both[0].save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert_same_model(loaded, both[1])
    assert_allclose(loaded.predict_proba(table()), both[1].predict_proba(table()), 1e-6)


def test_arrays_in_memory_go_with_a_file(tmp_path):
    data, columns = table(), ["a", "income", "g"]
    data[columns].to_csv(tmp_path / "x.csv", index=False)
    data[columns[:2]].to_parquet(tmp_path / "x.parquet")
    keywords = {"weights": data.w, "offset": data["shift"].to_numpy(), "cluster": data.shop}
    for name, used in (("x.csv", columns), ("x.parquet", columns[:2])):
        found = lk.fit(tmp_path / name, data.word, memory=SMALL, **keywords)
        assert_same_model(found, lk.fit(data[used], data.word, **keywords))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_a_pattern_may_match_files_without_rows(tmp_path, suffix):
    for i, rows in enumerate([slice(0), slice(7000), slice(0), slice(7000, None), slice(0)]):
        part, path = table()[rows], tmp_path / f"part{i}.{suffix}"
        part.to_parquet(path, index=False) if suffix == "parquet" else part.to_csv(
            path, index=False
        )
    formula, expected = CASES["level in the last rows"][0], in_memory("level in the last rows")
    for memory in (SMALL, None):
        assert_same_model(lk.fit(formula, tmp_path / f"part*.{suffix}", memory=memory), expected)


def test_a_declared_order_of_levels_is_kept(tmp_path):
    data = table().assign(g=pd.Categorical(table().g, ["south", "unused", "north", "east"]))
    data.to_parquet(tmp_path / "ordered.parquet", row_group_size=1000)
    assert_same_model(lk.fit(MAIN, tmp_path / "ordered.parquet", memory=SMALL), lk.fit(MAIN, data))


def test_a_file_that_would_not_fit_is_streamed_unasked(files, monkeypatch):
    monkeypatch.setattr(budget, "available_bytes", lambda: 3_000_000)
    monkeypatch.setattr(budget, "_SURELY_SMALL", 0)
    for name in ("all.csv", "all.parquet"):
        assert "Stream" in repr(lk.read(files / name))
        model = lk.fit(CASES["numbers"][0], files / name)
        assert model._results.training.is_parted
        assert_same_model(model, in_memory("numbers"))


def test_a_change_of_threads_is_no_change_of_the_file(files, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    model = lk.fit(MAIN, files / "all.parquet", memory=SMALL)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_same_model(model.with_cov("HC1"), lk.fit(MAIN, table()).with_cov("HC1"))


def test_a_changed_file_is_noticed(tmp_path):
    table().to_csv(path := tmp_path / "rows.csv", index=False)
    model = lk.fit(MAIN, path, memory=SMALL)
    table()[1:].to_csv(path, index=False)
    with pytest.raises(lk.InferenceError, match="changed since the fit"):
        model.with_cov("HC1")


def test_what_needs_all_rows_at_once_is_refused_by_name(both, files):
    with pytest.raises(lk.InferenceError, match=r"Influence does not work on .* from disk"):
        both[0].influence()
    with pytest.raises(lk.InputError, match="Cross-validation does not work"):
        lk.cv(MAIN, files / "all.csv", memory=SMALL)


def test_a_spline_that_cannot_be_learned_is_refused_by_name(files, monkeypatch):
    monkeypatch.setattr("logitkit.design.streams.sample.MAX_DISTINCT", 1000)
    with pytest.raises(lk.FormulaError, match=r"cr\(a, df=4\).*knots=.*bs\(\)"):
        lk.fit("y ~ cr(a, df=4)", files / "all.parquet", memory=SMALL)
    formula = "y ~ cr(a, knots=[-1, 0, 1]) - 1"
    assert_same_model(
        lk.fit(formula, files / "all.parquet", memory=SMALL), lk.fit(formula, table())
    )


@pytest.mark.parametrize(
    ("text", "size"), [("1GB", 10**9), ("1.5 GiB", 3 * 2**29), ("200m", 2 * 10**8), (10**7, 10**7)]
)
def test_sizes(text, size):
    assert budget.Budget.of(text).total == size


@pytest.mark.parametrize("memory", ["lots", "1", "-1GB", "1kB", 0, 1.5, True])
def test_a_bad_budget_is_refused(files, memory):
    with pytest.raises(lk.InputError, match="such as 1GB"):
        lk.fit(MAIN, files / "all.csv", memory=memory)


def test_a_budget_needs_a_file_that_can_be_cut(tmp_path):
    with pytest.raises(lk.InputError, match="goes with a path"):
        lk.fit(MAIN, table(), memory="1GB")
    (tmp_path / "rows.svm").write_text("1 1:2\n0 1:3\n")
    with pytest.raises(lk.FileError, match="only CSV, TSV and Parquet"):
        lk.fit("y ~ .", tmp_path / "rows.svm", memory="1GB")


def test_a_small_file_with_a_large_design_is_streamed_unasked(files, monkeypatch):
    formula = "y ~ bs(a, df=20) + poly(year, 4)"
    expected = lk.fit(formula, table())
    monkeypatch.setattr("os.sysconf", lambda name: 1000)
    assert_same_model(lk.fit(formula, files / "all.parquet"), expected)


def test_a_hessian_past_the_budget_is_refused_at_once(files):
    with pytest.raises(lk.InputError, match=r"coefficients needs .* Raise the memory budget"):
        lk.fit("y ~ C(site):shop", files / "all.parquet", memory=SMALL)


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    """Enough rows for a sample to guide the fit, with a level and events that it could miss."""
    rng, n = np.random.default_rng(3), 150_000
    data = pd.DataFrame(rng.normal(size=(n, 16)) * np.geomspace(0.01, 1e4, 16) + 5).add_prefix("x")
    data["g"] = np.where(np.arange(n) < n - 30, rng.integers(0, 20, n), 20).astype(str)
    z = 50 * (data.x0 - 5) + rng.logistic(size=n)
    data = data.assign(y=z > 0, rare=z > 4.5, kind=np.digitize(z, [-1, 1]))
    data.loc[n - 1, "rare"] = True
    data.to_parquet(path := tmp_path_factory.mktemp("tall") / "rows.parquet")
    return data, path


@pytest.mark.parametrize("outcome", ["y", "rare", "kind"])
@pytest.mark.parametrize("factor", ["", " + g"])
def test_tall_data_reaches_the_optimum(tall, outcome, factor):
    data, path = tall
    formula = f"{outcome} ~ {' + '.join(data.columns[:16])}{factor}"
    found = lk.fit(formula, path, memory="60MB")
    assert_same_model(found, lk.fit(formula, data))
    if outcome != "kind":
        residuals = found.predict_proba(data) - data[outcome]
        columns = data[["x0", "x15"]].join(pd.get_dummies(data.g) if factor else data.x1)
        centred = columns - columns.mean()
        assert np.abs(residuals @ centred / np.sqrt((centred**2).sum())).max() < 1e-4


@pytest.mark.parametrize("memory", [SMALL, None])
@pytest.mark.parametrize("name", ["", "*.parquet"])
def test_parts_that_dask_wrote_keep_their_order(tmp_path, name, memory):
    dd.from_pandas(table(), 12).to_parquet(tmp_path, write_metadata_file=True)
    assert_same_model(lk.fit(MAIN, tmp_path / name, memory=memory), model := lk.fit(MAIN, table()))
    found = model.predict_proba(tmp_path / name, memory=memory)
    assert_allclose(found, model.predict_proba(table()), 1e-12)


def test_no_part_of_a_folder_is_left_out_unsaid(files, tmp_path):
    with pytest.raises(lk.FileError, match="not one of Parquet files alone"):
        lk.fit(MAIN, files)
    table().to_parquet(tmp_path, partition_cols=["g"])
    with pytest.raises(lk.FileError, match="column in the names of its folders"):
        lk.fit("y ~ .", tmp_path)


@pytest.mark.parametrize(("name", "encoding"), [("rows.csv.gz", "utf-8"), ("rows.csv", "utf-16")])
def test_progress_goes_by_the_bytes_as_they_are_stored(tmp_path, name, encoding):
    table().to_csv(tmp_path / name, index=False, encoding=encoding)
    seen = []
    with progress.listening(lambda *state: seen.append(state)):
        lk.fit(MAIN, lk.read(tmp_path / name, encoding=encoding, memory="8MB"))
    read = [(int(re.sub(r"\D", "", stage)), done) for stage, done, _ in seen if "Read " in stage]
    assert len(read) > 10
    assert_allclose([done for _, done in read], [100 * n / N_ROWS for n, _ in read], atol=25)


def most_held_by_arrow(path, memory):
    """While the file is read, and the table that its pieces add up to."""
    stream, before = lk.read(path, memory=memory), pa.total_allocated_bytes()
    width = len(stream.head.names)
    held = max(stream.each_table(lambda _: pa.total_allocated_bytes(), None, width)) - before
    return held, pa.concat_tables(stream.each_table(lambda own: own.grid.cells, None, width))


@pytest.mark.parametrize("shape", ["wide", "long text", "long text that repeats"])
def test_the_shape_of_a_parquet_file_does_not_break_the_budget(tmp_path, shape):
    n, rng = 20_000, np.random.default_rng(0)
    columns = {"g": table().g.to_numpy()[rng.integers(0, 99, n)], "nested": [{"a": [1, 2]}] * n}
    if shape == "wide":
        columns |= {f"x.{j}": x for j, x in enumerate(rng.normal(size=(200, n)))}
    else:
        columns["note"] = [f"{i % (3 if 'repeats' in shape else n):>2000}" for i in range(n)]
    parquet.write_table(whole := pa.table(columns), path := tmp_path / "rows.parquet")
    held, found = most_held_by_arrow(path, "100MB")
    assert held < budget.Budget.of("100MB").working
    assert found.equals(whole)


def test_many_bands_of_columns_hold_no_files_open(tmp_path):
    process, whole = psutil.Process(), pd.DataFrame(np.random.default_rng(0).random((3000, 100)))
    whole.rename(columns=str).to_parquet(path := tmp_path / "rows.parquet")
    stream, before = lk.read(path, memory="1MB"), process.num_fds()
    assert max(stream.each_table(lambda _: process.num_fds(), None, 1)) < before + 20


def test_saving_does_not_multiply_the_covariance_in_memory(tmp_path):
    model = lk.fit("y ~ C(site) + shop", table())
    size = model.cov.nbytes
    tracemalloc.start()
    model.save(tmp_path / "model.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * size
    assert_allclose(lk.load(tmp_path / "model.json").cov, model.cov, rtol=0)
