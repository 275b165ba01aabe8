"""A long run: python -m tests.stress {fits,files,formulas} COUNT [--seed FIRST]."""

import argparse
import collections
import resource
import signal
import sys
import traceback
from contextlib import suppress

from . import formulas, model_files
from .guard import Verdict
from .judge import judge
from .problems import random_problem

JUDGES = {
    "fits": lambda seed: judge(random_problem(seed)),
    "files": model_files.judge,
    "formulas": formulas.judge,
}
_MOST_BYTES, _MOST_SECONDS = 4 * 2**30, 12


class _Expired(BaseException):
    pass


def _expire(signal_number, frame):
    raise _Expired


def _in_time(function, seed):
    """Exact arithmetic can take very long on a hard case."""
    signal.signal(signal.SIGPROF, _expire)
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    try:
        return function(seed)
    except _Expired as error:
        names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        return Verdict("undecided" if "verdict" in names else "too slow", "out of time")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=JUDGES)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the rest count up")
    options = parser.parse_args()
    if options.target != "fits":  # so that a huge allocation is a fault, and not a stalled machine
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    kinds, peers = collections.Counter(), collections.Counter()
    with suppress(KeyboardInterrupt):
        for seed in range(options.seed, options.seed + options.count):
            kind, detail, peer = _in_time(JUDGES[options.target], seed)
            kinds[kind] += 1
            peers[f"{peer} agrees"] += bool(peer)
            if detail:
                print(
                    f"seed {seed}: {kind}: {detail}".encode("ascii", "replace").decode(), flush=True
                )
    for name, count in (*sorted(kinds.items()), *sorted((+peers).items())):
        print(f"{count:7,}  {name}")
    return int("WRONG" in kinds)


if __name__ == "__main__":
    sys.exit(main())
