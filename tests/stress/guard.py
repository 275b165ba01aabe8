"""Watches a piece of work for foreign errors, slowness, and anything that runs code."""

import sys
import time
import traceback
import warnings
from typing import NamedTuple

import logitkit as lk

MOST_SECONDS = 10.0  # of the processor's time, so that a busy machine fails nothing
CANARY = "canary"  # a name that hostile input tries to run, import or open
_RUNNING = {"exec", "import", "open", "os.system", "subprocess.Popen"}
_trips = []


class Verdict(NamedTuple):
    kind: str
    detail: str = ""
    peer: str = ""  # another library that reached the same answer


def _audit(event, arguments):
    if event in _RUNNING:
        code = arguments[0]
        if CANARY in str([code.co_names, code.co_consts] if event == "exec" else code):
            _trips.append(event)


sys.addaudithook(_audit)


def attempt(work):
    """The result or the LogitkitError, and the fault if there was one."""
    _trips.clear()
    start, result, fault = time.process_time(), None, ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", lk.LogitkitWarning)
            result = work()
    except lk.LogitkitError as error:
        result = error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if "logitkit" in frame.filename or frame is frames[0]][-1]
        fault = f"{last.filename.rpartition('logitkit')[2]}:{last.lineno} {error!r:.150}"
    if time.process_time() - start > MOST_SECONDS:
        fault = "it was slow"
    return result, f"it ran code: {_trips}" if _trips else fault
