"""Runs one peer on one problem, in this process or in a worker that times only the fit.

The worker is this file. It may run under another interpreter, so it does not import logitkit.
"""

import copy
import os
import pickle
import subprocess
import sys
import threading
import warnings
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

from threadpoolctl import threadpool_limits
from timing import timed, warm_times

PROTOCOL = 4  # the last in which NumPy 1 reads NumPy 2's arrays


class GaveUp(Exception):
    """The peer raised, died or ran out of time."""


class Runner:
    def __init__(self, peer, problem):
        self.fit = partial(peer.fit, problem)
        peer.fit(problem.miniature(), 1e-4, 1)  # imports and compiles

    def once(self, tolerance, threads):
        with threadpool_limits(threads):
            return timed(partial(self.fit, tolerance, threads))

    def sample(self, tolerance, threads):
        return warm_times(partial(self.fit, tolerance, threads), threads)


class Worker(AbstractContextManager):
    """A Runner in another process, which is killed if a request outlasts the patience."""

    def __init__(self, peer, problem, patience=600):
        self.process = subprocess.Popen(
            [peer.python or sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._ask((peer, problem), 600)
        self.patience = patience

    def once(self, *settings):
        return self._ask(("once", settings), self.patience)

    def sample(self, *settings):
        return self._ask(("sample", settings), self.patience)

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()

    def _ask(self, request, patience):
        alarm = threading.Timer(patience, self.process.kill)
        alarm.start()
        try:
            with suppress(BrokenPipeError):  # it may have left its reason
                _send(request, self.process.stdin)
            failure, answer = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            failure = f"not there after {patience:.1f} s" if alarm.finished.wait(0.1) else "died"
        finally:
            alarm.cancel()
        if failure:
            raise GaveUp(failure)
        return answer


def runner_for(peer, problem):
    """A context manager. The peer runs in this process if it can."""
    return Worker(peer, problem) if peer.python else nullcontext(Runner(peer, problem))


def _send(message, stream):
    pickle.dump(message, stream, PROTOCOL)
    stream.flush()


def _serve():
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    try:
        # The copy moves the arrays out of the pickle, into memory that NumPy allocates.
        runner = Runner(*copy.deepcopy(pickle.load(sys.stdin.buffer)))
        _send((None, None), answers)
        while sys.stdin.buffer.peek():
            method, settings = pickle.load(sys.stdin.buffer)
            _send((None, getattr(runner, method)(*settings)), answers)
    except Exception as error:
        _send((f"raises {type(error).__name__}: {error}", None), answers)


if __name__ == "__main__":
    _serve()
