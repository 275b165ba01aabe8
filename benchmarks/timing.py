"""Measures time and memory."""

import statistics
import sys
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits


@dataclass
class Entry:
    name: str
    sample: object = None  # () -> times; None if it is out of the race
    seconds: float = np.inf
    note: str = ""

    def log(self):
        print(f"  {self.name}: {ms(self.seconds)}, {self.note}", file=sys.stderr, flush=True)


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def warm_times(run, threads=None, budget=0.3):
    """At least one run, and more while the budget lasts."""
    time.sleep(0.3)  # the last library's idle threads spin for a while
    times = []
    with threadpool_limits(threads):
        while budget > 0:
            times.append(timed(run)[0])
            budget -= times[-1]
    return times


def entry_for(name, run):
    return Entry(name, lambda: warm_times(run))


def side_by_side(entries, rounds):
    """Take turns, so that a change in the machine's load hits all alike."""
    times = [[] for _ in entries]
    for _ in range(rounds):
        for entry, own in zip(entries, times, strict=True):
            own += entry.sample()
    for entry, own in zip(entries, times, strict=True):
        entry.seconds = statistics.median(own)


def extra_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def ms(seconds):
    if seconds == np.inf:
        return "-"
    return f"{1000 * seconds:,.0f} ms" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"
