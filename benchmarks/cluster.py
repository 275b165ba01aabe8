"""Races logitkit against dask-ml on two workers, and counts a fit's rounds and bytes.

    python benchmarks/cluster.py [--rows N] [--seed N]

The method is in docs/benchmarks.md. Run nothing else meanwhile.
"""

import argparse
import pickle
import statistics
import warnings
from functools import partial
from unittest import mock

import cloudpickle
import dask.array as da
import numpy as np
from dask_ml.linear_model import LogisticRegression
from distributed import Client, wait
from scipy.optimize import fmin_l_bfgs_b
from scipy.special import expit
from timing import ms, timed

import logitkit as lk
from logitkit.data.cluster import Cluster

N_COLUMNS, N_CHUNKS, ROUNDS, ACCURACY = 50, 8, 3, 1e-6
SOLVERS = ("newton", "lbfgs", "gradient_descent", "proximal_grad", "admm")
STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 30, 50, 100)


def draw(seed, n_rows, is_raw):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=N_COLUMNS) / np.sqrt(N_COLUMNS)
    lazy, height = da.random.default_rng(seed), n_rows // N_CHUNKS
    Z = lazy.normal(size=(n_rows, N_COLUMNS), chunks=(height, N_COLUMNS))
    y = (lazy.random(n_rows, chunks=height) < (Z @ slopes - 1).map_blocks(expit)).astype(float)
    X = (Z + 2) * np.geomspace(0.01, 10_000, N_COLUMNS) if is_raw else Z
    X, y = X.persist(), y.persist()
    wait([X, y])
    return X, y


def loss(X, y, intercept, slopes):
    z = X @ slopes + intercept
    return float((da.logaddexp(0, z) - y * z).sum())


def peer(X, y, solver, steps):
    # It has no way to leave the penalty out.
    model = LogisticRegression(solver=solver, C=1e12, tol=1e-12, max_iter=steps)
    with mock.patch("dask_glm.algorithms.fmin_l_bfgs_b", lbfgs):
        return model.fit(X, y)


def lbfgs(*arguments, iprint=None, **keywords):
    """dask-ml still passes `iprint`, which SciPy has dropped."""
    return fmin_l_bfgs_b(*arguments, **keywords)


def fastest_setting(X, y, solver, best, limit):
    """The fewest steps that reach the accuracy. No tolerance could stop it sooner."""
    for steps in STEPS:
        run = partial(peer, X, y, solver, steps)
        seconds, model = timed(run)
        if loss(X, y, model.intercept_, model.coef_) < best * (1 + ACCURACY):
            return run, seconds
        if seconds > limit:
            break
    return None, np.inf


def race(name, X, y):
    ours = partial(lk.fit, X, y)
    best, found, limit = -ours().loglik, {}, 60.0
    for solver in SOLVERS:
        run, seconds = fastest_setting(X, y, solver, best, limit)
        if run is not None:
            found[solver], limit = run, min(limit, seconds)
    rounds = [[timed(run)[0] for run in (ours, *found.values())] for _ in range(ROUNDS)]
    own, *others = map(statistics.median, zip(*rounds, strict=True))
    other, solver = min(zip(others, found, strict=True))
    print(f"| {name} | {solver} | {ms(other)} | {ms(own)} | {other / own:.1f}× |", flush=True)


def traffic(X, y):
    sent, received, start, results = [], [], Cluster.start, Cluster.results

    def counted_start(self, function, *arguments):
        sent.append(len(cloudpickle.dumps(function)))
        return start(self, function, *arguments)

    def counted_results(self, futures):
        found = list(results(self, futures))
        received.append(len(pickle.dumps(found)) / len(found))
        return iter(found)

    with mock.patch.multiple(Cluster, start=counted_start, results=counted_results):
        seconds = timed(partial(lk.fit, X, y))[0]
    print(
        f"| {len(y):,} | {ms(seconds)} | {len(received)} | {len(sent)} | "
        f"{sum(sent) / 1000:.0f} kB | {sum(received) / 1000:.0f} kB |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
        print(
            "| columns | its fastest solver | dask-ml | logitkit | ratio |\n" + "| --- " * 5 + "|"
        )
        for name in ("scaled", "raw units"):
            race(name, *draw(arguments.seed, arguments.rows, name != "scaled"))
        print("\n| rows | fit | rounds | tasks a part | sent to a part | received from it |")
        print("| --- " * 6 + "|")
        for n_rows in (arguments.rows // 10, arguments.rows):
            traffic(*draw(arguments.seed, n_rows, True))


if __name__ == "__main__":
    main()
