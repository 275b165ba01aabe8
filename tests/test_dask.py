"""Dask collections and `--scheduler`, on a real cluster of two processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from parted import CASES, MAIN, assert_same_model, in_memory, partitioned, table
from scipy import sparse

import logitkit as lk
from logitkit import progress
from logitkit.data import cluster as clusters

NUMERIC = ["a", "income", "year"]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "logitkit", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.parametrize("case", CASES)
def test_a_data_frame_gives_the_model_of_the_whole(client, case):
    formula, keywords = CASES[case]
    assert_same_model(lk.fit(formula, partitioned(), **keywords), in_memory(case))


@pytest.mark.parametrize("case", ["levels", "transforms", "separated"])
def test_no_cluster_is_needed(case):
    formula, keywords = CASES[case]
    assert_same_model(lk.fit(formula, partitioned(), **keywords), in_memory(case))


def test_arrays_in_any_chunks(client):
    data = table()
    X, y, weights = data[NUMERIC].to_numpy(), data.kind.to_numpy(str), data.sw.to_numpy()
    found = lk.fit(
        da.from_array(X, (250, 2)), da.from_array(y, 5000),
        sampling_weights=da.from_array(weights, 700), cluster=data.site.to_numpy(),
    )  # fmt: skip
    assert_same_model(found, lk.fit(X, y, sampling_weights=weights, cluster=data.site))


def test_sparse_chunks(client):
    X = sparse.random_array((3000, 40), density=0.1, rng=1).toarray()
    y = table().other[:3000].to_numpy()
    found = lk.fit(da.from_array(X, (700, 40)).map_blocks(sparse.csr_matrix), y)
    assert_same_model(found, lk.fit(X, y))


def test_a_frame_as_x(client):
    data = partitioned()
    for columns in (NUMERIC, [*NUMERIC, "g"]):
        found = lk.fit(data[columns], data.word, weights=data.w)
        assert_same_model(found, lk.fit(table()[columns], table().word, weights=table().w))
    found = lk.fit(data[NUMERIC].to_dask_array(), data.y)
    assert_same_model(found, lk.fit(table()[NUMERIC].to_numpy(), table().y))


def test_categories_that_each_partition_found_for_itself(client):
    data = partitioned().astype({"zone": "category"})
    assert_same_model(lk.fit("other ~ a + zone", data), in_memory("level in the last rows"))


def test_work_after_the_fit(client):
    found, expected = lk.fit(MAIN, partitioned()), lk.fit(MAIN, table())
    assert_same_model(found.with_cov("HC3"), expected.with_cov("HC3"))
    assert_same_model(found.with_cov(cluster="shop"), expected.with_cov(cluster="shop"))
    assert_allclose(found.drop1().statistic, expected.drop1().statistic, 1e-6)
    paths = [lk.path(MAIN, data, alphas=5, progress=False) for data in (partitioned(), table())]
    assert_allclose(paths[0].coefs, paths[1].coefs, rtol=1e-3, atol=1e-7)


def test_only_sums_reach_the_client(client, monkeypatch):
    rng = da.random.default_rng(0)
    X, y = (
        rng.normal(size=(200_000, 8), chunks=(50_000, 8)),
        rng.random(200_000, chunks=50_000) < 0.3,
    )
    received, gather = [], Client.gather

    def counted(self, futures):
        outcomes = gather(self, futures)
        received.extend(len(clusters.pickle.dumps(outcome)) for outcome in outcomes)
        return outcomes

    monkeypatch.setattr(Client, "gather", counted)
    found = lk.fit(X, y)
    assert 0 < max(received) < 10_000
    monkeypatch.undo()
    assert_same_model(found, lk.fit(X.compute(), y.compute()))


def test_a_killed_worker_changes_nothing(client):
    formula, keywords = CASES["multinomial"]
    undisturbed, killed = lk.fit(formula, partitioned(), **keywords), []

    def kill_one(stage, done, total):
        if stage.startswith("Fitting") and done and not killed:
            holder = max(client.has_what().items(), key=lambda own: len(own[1]))[0]
            killed.append(client.run(os.getpid)[holder])
            os.kill(killed[0], signal.SIGKILL)

    with progress.listening(kill_one):
        found = lk.fit(formula, partitioned(), **keywords)
    assert killed
    assert_array_equal([found.coef, found.se], [undisturbed.coef, undisturbed.se])
    client.wait_for_workers(2)


def test_bad_rows_are_named_across_partitions(client):
    with pytest.raises(lk.InputError, match=r"'a' \(1 row, first at row 11,001\)"):
        lk.fit(MAIN, partitioned(table().assign(a=table().a.mask(table().index == 11_000))))
    X = table()[NUMERIC].to_numpy().copy()
    X[7000, 2] = np.inf
    with pytest.raises(lk.InputError, match=r"Infinite values in 'x2' .* row 7,001"):
        lk.fit(da.from_array(X, (1000, 3)), table().y)
    with pytest.raises(lk.InputError, match="Take both from one"):
        lk.fit(partitioned()[NUMERIC], dd.from_pandas(table().y, 2))
    with pytest.raises(lk.InputError, match="no rows"):
        lk.fit(MAIN, partitioned(cuts=(0, 0, 0)))


def test_the_model_outlives_the_client_and_holds_nothing_there(cluster):
    with Client(cluster) as client:
        data = partitioned()
        model = lk.fit(data[NUMERIC], data.y)
        deadline = time.monotonic() + 20  # the client lets go in its own thread
        while client.futures and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not client.futures
    assert_same_model(model, in_memory("numbers"))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_workers_read_the_files(cluster, tmp_path, suffix):
    for i, rows in enumerate([slice(0), slice(7000), slice(7000, None)]):
        part, path = table()[rows], tmp_path / f"part{i}.{suffix}"
        if suffix == "parquet":
            part.to_parquet(path, index=False, row_group_size=900)
        else:
            part.to_csv(path, index=False)
    rows = lk.read(tmp_path / f"part*.{suffix}", memory="8MB", scheduler=cluster.scheduler_address)
    assert_same_model(lk.fit("other ~ a + zone", rows), in_memory("level in the last rows"))


def test_the_command_on_a_cluster(cluster, tmp_path):
    table().to_csv(path := tmp_path / "rows.csv", index=False)
    address = ("--scheduler", cluster.scheduler_address)
    done = command("fit", path, MAIN, "--cluster", "site", "--json", *address)
    assert done.returncode == 0, done.stderr
    assert_allclose(json.loads(done.stdout)["se"], in_memory("cluster").se, 1e-6)
    table().assign(a=table().a.astype(str).mask(table().index == 11_000, "oops")).to_csv(path)
    done = command("fit", path, MAIN, *address)
    assert (done.returncode, "data row 11,001 holds 'oops'" in done.stderr) == (1, True)


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(lk.ClusterError, match=f"No Dask scheduler answers at '{address}'"):
            lk.read("rows.csv", scheduler=address)


def test_a_scheduler_without_workers_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(clusters, "_SECONDS_WITHOUT_WORKERS", 0.5)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as idle,
        pytest.raises(lk.ClusterError, match=r"no worker .* dask worker tcp://"),
    ):
        lk.read("rows.csv", scheduler=idle.scheduler_address)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("step", ["shuffle", "set_index", "sort_values"])
def test_columns_of_a_shuffled_frame_stay_with_their_rows(request, tmp_path, step, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    dd.from_pandas(table(), 7).to_parquet(tmp_path)
    rows, data = getattr(dd.read_parquet(tmp_path), step)("site"), table()
    expected = lk.fit(data[NUMERIC], data.y, weights=data.w)
    assert_same_model(lk.fit(rows[NUMERIC], rows.y, weights=rows.w), expected)
    assert expected.evaluate(rows, rows.y).auc == pytest.approx(expected.evaluate(data, data.y).auc)
    with pytest.raises(lk.InputError, match=r"rows would not match|partitions"):
        lk.fit(rows[NUMERIC].values, rows.y.values)
    rows = rows.persist()
    found = lk.fit(rows[NUMERIC].values, rows.y.values, weights=rows.w)
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-9)
