"""Fits large files under a memory budget, and prints a Markdown table of time and peak memory.

    python benchmarks/disk.py FOLDER [--gigabytes 4] [--memory 1GB]

The files are made in FOLDER, unless they are there already. The method is in docs/benchmarks.md.
The fit in memory needs about three times the file's size. Run nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.special import expit
from timing import timed

import logitkit as lk

FORMULA, N_NUMBERS, N_LEVELS = "y ~ .", 40, 20
BATCH_ROWS, ROUNDS = 100_000, 3


def batches(decimals):
    """Without end: columns in raw units, a factor, and an outcome from a logistic model."""
    rng = np.random.default_rng(0)
    scales, slopes = np.geomspace(0.1, 1000, N_NUMBERS), rng.normal(size=N_NUMBERS) / 6
    effects, labels = rng.normal(size=N_LEVELS) / 2, pa.array(f"shop {i}" for i in range(N_LEVELS))
    while True:
        Z, codes = rng.normal(size=(N_NUMBERS, BATCH_ROWS)), rng.integers(0, N_LEVELS, BATCH_ROWS)
        y = rng.random(BATCH_ROWS) < expit(slopes @ Z + effects[codes] - 1)
        X = (Z + 2) * scales[:, None]
        numbers = {f"x{j}": x if decimals is None else x.round(decimals) for j, x in enumerate(X)}
        yield pa.table({"y": y.astype(np.int8), "shop": labels.take(codes), **numbers})


def make(path, size):
    source = batches(6 if path.suffix == ".csv" else None)
    batch = next(source)
    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, batch.schema) as writer:
        while path.stat().st_size < size:
            writer.write_table(batch)
            batch = next(source)


def duckdb_seconds(path):
    duckdb.sql("SET enable_progress_bar = false")

    def read():
        for _ in duckdb.sql("FROM query_table(?)", params=[str(path)]).to_arrow_reader(BATCH_ROWS):
            pass

    return timed(read)[0]


def in_memory(path):
    """The time of a warm fit to a table that is already read, and its answers."""
    table = csv.read_csv(path) if path.suffix == ".csv" else parquet.read_table(path)
    model = lk.fit(FORMULA, table)
    seconds = statistics.median(timed(lambda: lk.fit(FORMULA, table))[0] for _ in range(ROUNDS))
    return seconds, model.coef, model.se


def streamed(path, memory):
    """The whole command: its seconds, its peak resident memory, and its answers."""
    command = [sys.executable, "-m", "logitkit", "fit", path, FORMULA, "--memory", memory, "--json"]

    def run():
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        return json.load(process.stdout), os.wait4(process.pid, 0)[2].ru_maxrss * 1024

    seconds, (found, peak) = timed(run)
    return seconds, peak, found


def apart(function, *arguments):
    """A child starts with its parent's peak memory, so the parent must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def measure(path, memory):
    fit_seconds, coef, se = apart(in_memory, path)
    streamed(path, memory)  # fills the compiler's cache
    rounds = [(apart(duckdb_seconds, path), *streamed(path, memory)) for _ in range(ROUNDS)]
    reads, times, peaks, answers = zip(*rounds, strict=True)
    found = answers[0]
    np.testing.assert_allclose(found["coef"] / se, coef / se, atol=1e-3)
    np.testing.assert_allclose(found["se"], se, rtol=1e-6)
    read, own = statistics.median(reads), statistics.median(times)
    print(
        f"| {path.stat().st_size / 1e9:.1f} GB {path.suffix[1:]} | {found['n_used']:,} | "
        f"{own:.1f} s | {max(peaks) / 1e6:.0f} MB | {read:.1f} s | {fit_seconds:.1f} s | "
        f"{own / (read + fit_seconds):.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--memory", default="1GB")
    arguments = parser.parse_args()
    print("| file | rows | fit | peak memory | DuckDB's read | fit in memory | times their sum |")
    print("| --- " * 7 + "|")
    for suffix in ("parquet", "csv"):
        for size in (arguments.gigabytes / 10, arguments.gigabytes):
            path = arguments.folder / f"rows-{size:g}.{suffix}"
            if not path.exists():
                apart(make, path, size * 1e9)
            measure(path, arguments.memory)


if __name__ == "__main__":
    main()
