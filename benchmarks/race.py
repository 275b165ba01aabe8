"""Races logitkit against its peers to one accuracy, and prints Markdown tables.

    python benchmarks/race.py [WORKLOAD ...] [--adelie PYTHON] [--older PYTHON]
        [--without WORD ...] [--seed N] [--scale X] [--layout C|F]

The method is in docs/benchmarks.md. Run nothing else meanwhile.
"""

import argparse
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from contests import Skipped, contest_for
from runners import GaveUp
from threadpoolctl import threadpool_info
from workloads import WORKLOADS

from logitkit.data.threads import thread_count

# These fail beside the current NumPy, SciPy or scikit-learn.
OWN_INTERPRETERS = {"adelie": "adelie", "glum": "older", "sklearnex": "older"}


def available(peers, arguments, notes):
    """The peers that can run. The others are added to the notes."""
    for peer in peers:
        if any(word in peer.name for word in arguments.without):
            notes.add(f"Left out: {peer.name}.")
        elif option := OWN_INTERPRETERS.get(peer.module):
            if python := getattr(arguments, option):
                yield replace(peer, python=python)
            else:
                notes.add(f"{peer.module} did not run: give its interpreter with --{option}.")
        elif importlib.util.find_spec(peer.module):
            yield peer
        else:
            notes.add(f"Not installed: {peer.module}.")


def race(workload, arguments, notes):
    if not (peers := list(available(workload.peers, arguments, notes))):
        raise Skipped("none of its peers can run")
    try:
        problem = workload.draw(arguments.seed, arguments.scale, arguments.layout)
    except FileNotFoundError as error:
        raise Skipped(f"{error.filename} is absent") from error
    try:
        with ExitStack() as workers:
            return contest_for(problem)(workload, problem, peers, workers)
    except GaveUp as reason:
        raise Skipped(f"{peers[0].name} {reason}") from reason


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


def print_tables(rows):
    """Rows with the same headings make a table."""
    tables = defaultdict(list)
    for row in rows:
        tables[tuple(row)].append(row.values())
    for header, body in tables.items():
        for cells in (header, ["---"] * len(header), *body):
            print("| " + " | ".join(cells) + " |")
        print()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    parser.add_argument("--older", metavar="PYTHON", help="has glum and scikit-learn-intelex")
    parser.add_argument("--without", nargs="+", default=[], help="words in peers' names")
    parser.add_argument("--adelie", metavar="PYTHON", help="an interpreter that has adelie")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows drawn")
    parser.add_argument(
        "--layout", choices=["C", "F"], help="row- or column-major X; default F for paths, else C"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"no workload {', '.join(unknown)}")
    if arguments.adelie and not shutil.which(arguments.adelie):
        parser.error(f"no interpreter {arguments.adelie}")
    return arguments


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")

    rows, notes = [], set()
    try:
        for key in arguments.workloads or WORKLOADS:
            workload = WORKLOADS[key]
            print(workload.name, file=sys.stderr, flush=True)
            try:
                rows += [
                    {"problem": workload.name} | row for row in race(workload, arguments, notes)
                ]
            except Skipped as reason:
                notes.add(f"Skipped {key}: {reason}.")
    finally:
        print_tables(rows)  # a failure does not lose the races before it

    print(
        "First large fit: {:.1f} s with compiling, {:.1f} s from the cache.".format(
            *first_fit_seconds()
        )
    )
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(
        f"{thread_count()} threads on {platform.machine()}; OpenBLAS kernels: {', '.join(kernels)}."
    )
    for note in sorted(notes):
        print(note)


if __name__ == "__main__":
    main()
