"""Finds each peer's loosest tolerance that passes, and its better number of threads."""

import statistics
import time
from functools import partial

import numpy as np
from runners import GaveUp, Worker, runner_for
from timing import Entry

from logitkit.data.threads import thread_count

ACCURACY = 1e-6
LOOSEST, TIGHTEST = 1e5, 1e-12
GIVE_UP = 2  # times the fastest peer so far; a tighter tolerance could only be slower


def tight_value(peer, problem):
    with runner_for(peer, problem) as runner:
        return problem.objective(runner.once(peer.tight, thread_count())[1])


def passes(values, best):
    return bool(np.all(values <= best * (1 + ACCURACY)))


def loosest_tolerance(worker, problem, best, start, budget, threads):
    """The tolerance, to half a decade, and the time that it took. `budget` is for failed tries."""
    deadline = time.perf_counter() + budget

    def attempt(tolerance):
        seconds, coef = worker.once(tolerance, threads)
        return (tolerance, seconds) if passes(problem.objective(coef), best) else None

    tolerance = start
    if passed := attempt(tolerance):
        while tolerance < LOOSEST and (looser := attempt(10 * tolerance)):
            passed, tolerance = looser, 10 * tolerance
    while not passed:
        if (tolerance := tolerance / 10) < TIGHTEST / 2:
            raise GaveUp("never gets there")
        if time.perf_counter() > deadline:
            raise GaveUp(f"not there after {budget:.1f} s of tries")
        passed = attempt(tolerance)
    return attempt(3 * tolerance) or passed


def on_better_threads(name, runner, tolerance=None, repeats=1):
    setting = f"tol {tolerance:.0e}" if tolerance else "defaults"
    entries = []
    for threads in sorted({1, thread_count()}):
        sample = partial(runner.sample, tolerance, threads)
        seconds = min(statistics.median(sample()) for _ in range(repeats))
        entries.append(Entry(name, sample, seconds, f"{setting}, {threads} threads"))
    return min(entries, key=lambda entry: entry.seconds)


def tune(peer, problem, best, fastest, workers):
    patience = min(GIVE_UP * fastest + 1, 600)
    start, budget, repeats, threads = LOOSEST, np.inf, 2, thread_count()
    if problem.alphas.any():  # the penalised problems are slower, so less is spent on them
        patience = min(patience, fastest + 2)
        start, budget, repeats = peer.guess, 2 * patience, 1
        threads = 1 if peer.serial else threads
    try:
        with Worker(peer, problem, patience) as worker:
            tolerance, seconds = loosest_tolerance(worker, problem, best, start, budget, threads)
    except GaveUp as reason:
        return Entry(peer.name, note=str(reason))
    if seconds > GIVE_UP * fastest + 0.1:
        return Entry(peer.name, seconds=seconds, note=f"tol {tolerance:.0e}, one run")
    runner = workers.enter_context(runner_for(peer, problem))
    return on_better_threads(peer.name, runner, tolerance, repeats)


def tune_all(peers, problem, best, workers):
    """Every peer, fastest first. Workers stay open until the stack `workers` closes."""
    field = []
    for peer in peers:
        fastest = min((entry.seconds for entry in field), default=np.inf)
        field.append(tune(peer, problem, best, fastest, workers))
        field[-1].log()
    return sorted(field, key=lambda entry: entry.seconds)
