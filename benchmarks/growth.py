"""Fits ten times the rows, columns, levels and classes, and prints how time and memory grow.

    python benchmarks/growth.py

The method is in docs/benchmarks.md. Run nothing else meanwhile.
"""

import statistics
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from timing import extra_memory, ms, warm_times

import logitkit as lk

RIDGE = {"alpha": 1e-3, "l1_ratio": 0}


def dense(n, p, n_classes=2, **keywords):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    scores = X @ rng.normal(size=(p, n_classes)) / np.sqrt(2 * p) + rng.gumbel(size=(n, n_classes))
    return partial(lk.fit, X, scores.argmax(axis=1), **keywords)


def thin(n, p, **keywords):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=30 / p, rng=rng, format="csr")
    return partial(lk.fit, X, X @ rng.normal(size=p) / 3 > rng.logistic(size=n), **keywords)


def levels(n, n_levels, **keywords):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, n_levels, n), rng.normal(size=n)
    y = x + rng.normal(size=n_levels)[codes] / 2 > rng.logistic(size=n)
    table = pd.DataFrame({"g": pd.Categorical(codes), "x": x, "y": y})
    return partial(lk.fit, "y ~ x + g", table, **keywords)


GROWTH = {
    "dense rows, from 400,000 × 30": lambda k: dense(400_000 * k, 30),
    "rows with a factor, from 400,000": lambda k: levels(400_000 * k, 100),
    "sparse rows, ridge, from 100,000 × 20,000": lambda k: thin(100_000 * k, 20_000, **RIDGE),
    "dense columns, from 100,000 × 100": lambda k: dense(100_000, 100 * k),
    "dense columns, lasso, from 2,000 × 2,000": lambda k: dense(2000, 2000 * k, alpha=0.02),
    "sparse columns, ridge, from 100,000 × 20,000": lambda k: thin(100_000, 20_000 * k, **RIDGE),
    "levels, from 200 in 500,000 rows": lambda k: levels(500_000, 200 * k),
    "levels, ridge, from 5,000 in 500,000 rows": lambda k: levels(500_000, 5000 * k, **RIDGE),
    "classes, from 5 on 100,000 × 20": lambda k: dense(100_000, 20, 5 * k),
}


def measure(run):
    run()
    return statistics.median(warm_times(run, budget=1.0)), extra_memory(run)


def main():
    print("| ten times the | time | grows by | extra memory | grows by |\n" + "| --- " * 5 + "|")
    for name, make in GROWTH.items():
        (seconds, memory), (later, more) = (measure(make(k)) for k in (1, 10))
        print(
            f"| {name} | {ms(seconds)} | {later / seconds:.1f} | {memory / 1e6:.0f} MB | "
            f"{more / memory:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
