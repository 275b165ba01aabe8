"""The three kinds of race. Each returns a row for each of its tables, as {heading: cell}."""

from dataclasses import replace
from functools import partial

import numpy as np
from peers import ADELIE_CV
from runners import Worker
from timing import entry_for, extra_memory, ms, side_by_side
from tuning import on_better_threads, passes, tight_value, tune_all
from workloads import estimator, fit

import logitkit as lk
from logitkit.data.threads import map_in_order, thread_count

ROUNDS = 5
SLOW, SLOW_ROUNDS = 3, 3  # fewer rounds where a peer takes over this many seconds
LOSS_AGREEMENT = 0.01  # logitkit scales the columns inside each fold, and adelie does not


class Skipped(Exception):
    """The race cannot be run here."""


def unpenalised(workload, problem, peers, workers):
    ours = [entry_for(call.__name__, partial(call, problem)) for call in (fit, estimator, _errors)]
    coef = workload.solve(problem)
    best = _best_value(workload, problem, coef, peers[0])
    peer = _final(ours, tune_all(peers, problem, best, workers))[0]
    fit_seconds, as_class, with_errors = (entry.seconds for entry in ours)
    one_pass, read = _pass_and_read(problem.X, problem.y, coef)
    speed = _speed(workload, problem, peer, "`fit`", fit_seconds)
    detail = {"one pass": ms(one_pass), "reading X": ms(read), "`fit` with errors": ms(with_errors)}
    return [
        speed | {"class's ratio": f"{peer.seconds / as_class:.1f}×"},
        detail | _memory(problem, _errors),
    ]


def penalised(workload, problem, peers, workers):
    best = _best_value(workload, problem, workload.solve(problem), peers[0])
    return _rows(workload, problem, tune_all(peers, problem, best, workers))


def cross_validated(workload, problem, peers, workers):
    """Both at their defaults, on the alphas that logitkit chooses."""
    adelie = peers[0]
    if adelie.module != ADELIE_CV.module:
        raise Skipped("it needs --adelie")
    result = workload.call(problem)
    problem = replace(problem, grid=np.asarray(result.alphas))
    refit = replace(problem, grid=np.array([result.alpha_min]))
    _best_value(workload, refit, result.model.coef, adelie)

    worker = workers.enter_context(Worker(replace(ADELIE_CV, python=adelie.python), problem))
    held_out = worker.once(None, thread_count())[1]
    if not np.allclose(result.mean_loss, held_out, rtol=LOSS_AGREEMENT):
        raise SystemExit(f"logitkit's held-out losses are not adelie's on {workload.name}.")
    peer = on_better_threads(adelie.name, worker)
    peer.log()
    return _rows(workload, problem, [peer])


def contest_for(problem):
    if problem.folds:
        return cross_validated
    return penalised if problem.alphas.any() else unpenalised


def _errors(problem):
    return fit(problem).se


def _best_value(workload, problem, coef, peer):
    ours = problem.objective(coef)
    best = np.minimum(ours, tight_value(peer, problem))
    if not passes(ours, best):
        excess = np.max(ours / best - 1)
        raise SystemExit(f"logitkit missed the accuracy on {workload.name}: {excess:.1e} over.")
    return best


def _final(ours, field):
    """Times ours beside the leading peers, and returns the field in its new order."""
    leaders = [entry for entry in field if entry.seconds < 1.5 * field[0].seconds]
    if not leaders:
        raise Skipped("no peer reached the accuracy")
    side_by_side(ours + leaders, SLOW_ROUNDS if field[0].seconds > SLOW else ROUNDS)
    return sorted(leaders, key=lambda entry: entry.seconds) + field[len(leaders) :]


def _rows(workload, problem, field):
    calls = [workload.call] if problem.classes == 2 else [workload.call, fit]
    ours = [entry_for(call.__name__, partial(call, problem)) for call in calls]
    peer, *others = _final(ours, field)
    second = next((entry for entry in others if entry.seconds < np.inf), None)
    detail = {
        "runner-up": f"{second.name}, {ms(second.seconds)}" if second else "-",
        "unpenalised `fit`": ms(ours[1].seconds) if len(ours) > 1 else "-",
    }
    return [
        _speed(workload, problem, peer, "logitkit", ours[0].seconds),
        detail | _memory(problem, workload.call),
    ]


def _speed(workload, problem, peer, heading, seconds):
    ratio = peer.seconds / seconds
    classes = f", {problem.classes} classes" if problem.classes > 2 else ""
    return {
        "size": "{:,} × {:,}".format(*problem.X.shape) + classes,
        "fastest peer": peer.name,
        "peer": ms(peer.seconds),
        heading: ms(seconds),
        "ratio": f"{ratio:.1f}×",
        "target": f"{workload.target:g}×" + ("" if ratio >= workload.target else " (missed)"),
    }


def _memory(problem, call):
    used, limit = extra_memory(partial(call, problem)), problem.memory_limit()
    return {
        "extra memory": f"{used / 1e6:.1f} MB",
        "limit": f"{limit / 1e6:.0f} MB" + ("" if used <= limit else " (missed)"),
    }


def _pass_and_read(X, y, coef):
    """One pass for the loss and gradient, beside the least that looks at every cell of X."""
    objective = lk.objective(X, y)
    pieces = np.array_split(X.ravel("K"), thread_count() if X.size > 1e6 else 1)
    read = partial(np.max, X) if len(pieces) == 1 else lambda: list(map_in_order(np.max, pieces))
    entries = [entry_for("pass", partial(objective.gradient, coef)), entry_for("read", read)]
    side_by_side(entries, ROUNDS)
    return [entry.seconds for entry in entries]
