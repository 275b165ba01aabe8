"""Requests that cannot fit in memory are refused before they allocate.

They run in one child process, whose address space is limited as by `ulimit -v`. A request that
is not refused ends there in a MemoryError, and does the machine no harm.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse

import logitkit as lk

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a working RLIMIT_AS")

WIDE, ROOM = 200_000, 1_500_000_000
RIDGE = {"alpha": 0.01, "l1_ratio": 0}


@functools.cache
def rows(n_rows, n_columns, n_classes=2):
    """Sparse unless narrow. Each row occurs twice, with outcomes that no fit can separate."""
    rng, half = np.random.default_rng(0), n_rows // 2
    if n_columns < 10:
        X = np.tile(rng.normal(size=(half, n_columns)), (2, 1))
    else:
        X = sparse.random_array((half, n_columns), density=20 / n_columns, rng=rng)
        X = sparse.vstack([X, X], "csr")
    y = np.arange(half) % n_classes
    return X, np.append(y, (y + 1) % n_classes)


@functools.cache
def ridge(n_classes=2):
    X, y = rows(400, WIDE, n_classes)
    return lk.fit(X, np.append(y[:200], y[:200]), **RIDGE)


@functools.cache
def separated(scale=1.0):
    X, y = rows(400, WIDE)
    return lk.LogisticRegression(C=np.inf).fit(X[:200], y[:200], np.full(200, scale)).model_


def report(model):
    with tempfile.TemporaryDirectory() as folder:
        model.report(f"{folder}/report.html", *rows(400, WIDE, len(model.classes)))


def many_clusters():
    X, y = rows(200_000, 600)
    return lk.fit(X, y).with_cov(cluster=np.arange(len(y)))


def leave_one_out():
    from sklearn.model_selection import LeaveOneOut

    return LeaveOneOut()


def dense_classes():
    X = np.random.default_rng(0).normal(size=(4000, 1000))
    return lk.LogisticRegression().fit(X, np.arange(4000) % 500)


LIMIT, MEMORY, NO_ERRORS = "the limit is 10,000", " GB, ", "standard errors"
REFUSED = {
    "fit": (lambda: lk.fit(*rows(400, WIDE)), LIMIT),
    "Firth": (lambda: lk.fit(*rows(400, WIDE), firth=True), LIMIT),
    "descent": (lambda: lk.fit(*rows(400, WIDE), solver="gd", **RIDGE), "up to 10,000"),
    "fit within the limit": (lambda: lk.fit(*rows(40_000, 9000)), MEMORY),
    "cov": (lambda: ridge().cov, NO_ERRORS),
    "se": (lambda: ridge().se, NO_ERRORS),
    "profile": (lambda: ridge().conf_int(method="profile"), NO_ERRORS),
    "with_cov": (lambda: ridge().with_cov("HC3"), NO_ERRORS),
    "predict_interval": (lambda: ridge().predict_interval(rows(400, WIDE)[0]), NO_ERRORS),
    "vif": (lambda: ridge().vif(), NO_ERRORS),
    "influence": (lambda: ridge().influence(), NO_ERRORS),
    "drop1": (lambda: ridge().drop1(test="wald"), NO_ERRORS),
    "wald_test": (lambda: ridge().wald_test("x0 = 0"), NO_ERRORS),
    "hessian": (lambda: lk.objective(*rows(400, WIDE)).hessian(np.zeros(WIDE + 1)), MEMORY),
    "smaller hessian": (lambda: lk.objective(*rows(400, 20_000)).hessian(np.zeros(20_001)), MEMORY),
    "long path": (lambda: lk.path(*rows(40_000, WIDE), alphas=10_000), MEMORY),
    "path to 0": (lambda: lk.path(*rows(400, WIDE), alphas=[0.1, 0]), LIMIT),
    "cv to 0": (lambda: lk.cv(*rows(400, WIDE), alphas=[0.1, 0]), LIMIT),
    "a fold per row": (lambda: lk.cv(*rows(40_000, 2), folds=40_000), MEMORY),
    "leave one out": (lambda: lk.fit(*rows(40_000, 2)).evaluate(folds=leave_one_out()), MEMORY),
    "C=inf": (lambda: lk.LogisticRegression(C=np.inf).fit(*rows(400, WIDE)), LIMIT),
    "C=inf, separated": (lambda: separated().cov, "separated"),
    "C=inf, separated and heavy": (lambda: separated(1e6).cov, "separated"),
    "Cs=inf": (lambda: lk.LogisticRegressionCV(Cs=[np.inf]).fit(*rows(400, WIDE)), LIMIT),
    "class with leave one out": (
        lambda: lk.LogisticRegressionCV(cv=leave_one_out()).fit(*rows(40_000, 2)),
        MEMORY,
    ),
    "pairs of classes": (lambda: lk.fit(*rows(10_000, 1, 1000)).se, MEMORY),
    "wide classes": (lambda: lk.LogisticRegression().fit(*rows(40_000, WIDE, 500)), MEMORY),
    "a block per class": (dense_classes, MEMORY),
    "clusters": (many_clusters, MEMORY),
}
# These need nothing of the square of the terms or classes.
ANSWERED = {
    "table": lambda: ridge().table(),
    "summary": lambda: ridge().summary(),
    "margins": lambda: ridge().margins(),
    "report": lambda: report(ridge()),
    "summary, separated": lambda: separated().summary(),
    "margins of classes": lambda: ridge(12).margins(),
}


@pytest.fixture(scope="module")
def outcomes():
    # Threads reserve address space of their own.
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MALLOC_ARENA_MAX": "2"}
    done = subprocess.run(
        [sys.executable, __file__], capture_output=True, text=True, env=environment, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", REFUSED)
def test_a_request_that_cannot_fit_is_refused(outcomes, name):
    assert outcomes[name].startswith("refused")
    assert REFUSED[name][1] in outcomes[name]


@pytest.mark.parametrize("name", ANSWERED)
def test_a_request_that_needs_no_square_is_answered(outcomes, name):
    assert outcomes[name] == "answered"


def test_intervals_of_many_classes_are_found_a_few_rows_at_a_time(monkeypatch):
    model, new = lk.fit(*rows(600, 1, 10)), np.linspace(-2, 2, 20_000)[:, None]
    expected = model.predict_interval(new)
    monkeypatch.setattr("logitkit.inference.prediction._PIECE_CELLS", 30_000)
    tracemalloc.start()
    try:
        found, peak = model.predict_interval(new), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    assert peak < 8 * 10**2 * len(new)  # the covariances of all rows


def outcome_of(request):
    import resource

    import psutil

    most = psutil.Process().memory_info().vms + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        request()
    except lk.LogitkitError as error:
        return f"refused: {error}"
    except MemoryError as error:
        return f"out of memory: {error}"
    return "answered"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    requests = {name: request for name, (request, _) in REFUSED.items()} | ANSWERED
    print(json.dumps({name: outcome_of(request) for name, request in requests.items()}))
