"""Races logitkit against its peers to one accuracy, and prints Markdown tables.

    python benchmarks/race.py [WORKLOAD ...] [--seed N] [--scale X] [--layout C|F]

The method is in docs/benchmarks.md. Run nothing else meanwhile.
"""

import argparse
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import peers
from threadpoolctl import threadpool_info, threadpool_limits
from workloads import WORKLOADS

import logitkit as lk
from logitkit.data.threads import map_in_order, thread_count

ACCURACY = 1e-6
TOLERANCES = [10.0**-digits for digits in range(-5, 13)]
GIVE_UP = 2  # times the fastest peer so far; a tighter tolerance could only be slower
ROUNDS = 5


@dataclass
class Entry:
    name: str
    run: object = None  # None if it never got there
    threads: int = 0
    seconds: float = np.inf
    note: str = ""


def loss(X, y, coef):
    z = X @ coef[1:] + coef[0]
    return float(np.sum(np.logaddexp(0, z) - y * z))


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def warm_times(run, threads=None, budget=0.3):
    """At least one run, and more while the budget lasts."""
    time.sleep(0.3)  # the last library's idle threads spin for a while
    times = []
    with threadpool_limits(threads):
        while sum(times) < budget:
            times.append(timed(run)[0])
    return times


def search_tolerance(name, folder, best_loss, pipe):
    """In a child process: reports each try as it starts, then the loosest tolerance that passes."""
    warnings.simplefilter("ignore")
    X, y = np.load(f"{folder}/X.npy"), np.load(f"{folder}/y.npy")
    fit = peers.INSTALLED[name]

    def attempt(tolerance):
        pipe.send(("trying", tolerance))
        seconds, coef = timed(partial(fit, X, y, tolerance, thread_count()))
        return (tolerance, seconds) if loss(X, y, coef) <= best_loss * (1 + ACCURACY) else None

    try:
        fit(np.copy(X[:500, :5], order="K"), y[:500], 1e-4, 1)  # imports and compiles
        for tolerance in TOLERANCES:
            if passed := attempt(tolerance):
                pipe.send(("passed", attempt(3 * tolerance) or passed))
                return
        pipe.send(("failed", "never gets there"))
    except Exception as error:
        pipe.send(("failed", f"raises {type(error).__name__}"))


def tune(name, X, y, folder, best_loss, fastest):
    """The peer at its loosest tolerance that passes, on the better number of threads."""
    context = multiprocessing.get_context("spawn")
    listener, pipe = context.Pipe(duplex=False)
    child = context.Process(target=search_tolerance, args=(name, folder, best_loss, pipe))
    child.start()
    pipe.close()
    patience = min(GIVE_UP * fastest + 1, 600)
    try:
        state, value = listener.recv()
        while state == "trying":
            if not listener.poll(patience):
                return Entry(name, note=f"not there after {patience:.1f} s")
            state, value = listener.recv()
    finally:
        child.kill()
        child.join()
    if state == "failed":
        return Entry(name, note=value)
    tolerance, seconds = value
    if seconds > GIVE_UP * fastest + 0.1:
        return Entry(name, seconds=seconds, note=f"tol {tolerance:.0e}, one run")
    entries = []
    for threads in sorted({1, thread_count()}):
        run = partial(peers.INSTALLED[name], X, y, tolerance, threads)
        seconds = min(statistics.median(warm_times(run, threads)) for _ in range(2))
        entries.append(
            Entry(name, run, threads, seconds, f"tol {tolerance:.0e}, {threads} threads")
        )
    return min(entries, key=lambda entry: entry.seconds)


def tune_all(X, y, best_loss):
    """Every peer, fastest first."""
    field = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", X)
        np.save(f"{folder}/y.npy", y)
        for name in peers.INSTALLED:
            fastest = min((entry.seconds for entry in field), default=np.inf)
            entry = tune(name, X, y, folder, best_loss, fastest)
            print(f"  {name}: {ms(entry.seconds)}, {entry.note}", file=sys.stderr, flush=True)
            field.append(entry)
    return sorted(field, key=lambda entry: entry.seconds)


def side_by_side(entries):
    """Take turns, so that a change in the machine's load hits all alike."""
    times = [[] for _ in entries]
    for _ in range(ROUNDS):
        for entry, own in zip(entries, times, strict=True):
            own += warm_times(entry.run, entry.threads or None)
    for entry, own in zip(entries, times, strict=True):
        entry.seconds = statistics.median(own)


def extra_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def pass_and_read(X, y, coef):
    """One pass for the loss and gradient, beside the least that looks at every cell of X."""
    objective = lk.objective(X, y)
    pieces = np.array_split(X.ravel("K"), thread_count() if X.size > 1e6 else 1)
    read = partial(np.max, X) if len(pieces) == 1 else lambda: list(map_in_order(np.max, pieces))
    entries = [Entry("pass", partial(objective.gradient, coef)), Entry("read", read)]
    side_by_side(entries)
    return [entry.seconds for entry in entries]


def race(workload, X, y):
    ours = [
        Entry("fit", partial(lk.fit, X, y)),
        Entry("class", lambda: lk.LogisticRegression(C=np.inf).fit(X, y)),
        Entry("errors", lambda: lk.fit(X, y).se),
    ]
    coef = lk.fit(X, y).coef
    reference = peers.INSTALLED["scikit-learn newton-cholesky"](X, y, 1e-12, thread_count())
    best_loss = min(loss(X, y, coef), loss(X, y, reference))
    if loss(X, y, coef) > best_loss * (1 + ACCURACY):
        raise SystemExit(f"logitkit missed the accuracy on {workload.name}.")

    field = tune_all(X, y, best_loss)
    finalists = [entry for entry in field if entry.seconds < 1.5 * field[0].seconds]
    side_by_side(ours + finalists)
    peer = min(finalists, key=lambda entry: entry.seconds)

    fit, as_class, with_errors = (entry.seconds for entry in ours)
    ratio = peer.seconds / fit
    verdict = "" if ratio >= workload.target else " (missed)"
    speed = [
        workload.name, f"{len(X):,} × {X.shape[1]}", peer.name, ms(peer.seconds), ms(fit),
        f"{ratio:.1f}×", f"{workload.target:g}×{verdict}", f"{peer.seconds / as_class:.1f}×",
    ]  # fmt: skip
    allowed = X.nbytes / 4 + 8 * len(coef) ** 2 + 100e6
    detail = [
        workload.name, *map(ms, pass_and_read(X, y, coef)), ms(with_errors),
        f"{extra_memory(ours[2].run) / 1e6:.1f} MB", f"{allowed / 1e6:.0f} MB",
    ]  # fmt: skip
    return speed, detail


def first_fit_seconds():
    """A first large fit in a new process: with nothing compiled, then with the cache filled."""
    script = (
        "import time, numpy as np, logitkit as lk; rng = np.random.default_rng(0);"
        "X, y = rng.random((200_000, 20)), rng.random(200_000) < 0.5; lk.fit(X[:99], y[:99]);"
        "start = time.perf_counter(); lk.fit(X, y); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", script]
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


def ms(seconds):
    if seconds == np.inf:
        return "-"
    return f"{1000 * seconds:,.0f} ms" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--layout", choices=["C", "F"], default="C", help="row- or column-major X")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload {', '.join(unknown)}")
    warnings.simplefilter("ignore")

    results = []
    for key in arguments.workloads or WORKLOADS:
        print(WORKLOADS[key].name, file=sys.stderr, flush=True)
        X, y = WORKLOADS[key].draw(arguments.seed, arguments.scale)
        results.append(race(WORKLOADS[key], np.asarray(X, order=arguments.layout), y))

    speed, detail = zip(*results, strict=True)
    print_table(
        ["problem", "size", "fastest peer", "peer", "`fit`", "ratio", "target", "class's ratio"],
        speed,
    )
    print_table(
        ["problem", "one pass", "reading X", "`fit` with errors", "extra memory", "limit"], detail
    )
    print(
        "First large fit: {:.1f} s with compiling, {:.1f} s from the cache.".format(
            *first_fit_seconds()
        )
    )
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(
        f"{thread_count()} threads on {platform.machine()}; OpenBLAS kernels: {', '.join(kernels)}."
    )
    if peers.MISSING:
        print(f"Not installed: {', '.join(peers.MISSING)}.")


if __name__ == "__main__":
    main()
