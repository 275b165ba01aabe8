"""When Numba is loaded, what it says, and where it keeps its work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import logitkit as lk

LARGE_FIT = (
    "import numpy as np, logitkit as lk; rng = np.random.default_rng(0);"
    "X, y = rng.random((150_000, 15)), rng.random(150_000) < 0.5;"
    "assert abs(lk.objective(X, y).loss(np.zeros(16)) / (150_000 * np.log(2)) - 1) < 1e-12;"
    "print(lk.__file__)"
)


def python(script, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command, environment = [sys.executable, "-c", script], inherited | environment
    done = subprocess.run(
        command, env=environment, timeout=200, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def test_small_fits_load_no_compiler():
    script = (
        "import sys, logitkit as lk; assert 'numpy' not in sys.modules;"
        "x, y = [0, 0, 1, 1, 1, 0, 1, 0], [0, 1, 0, 1, 1, 2, 2, 0];"
        "print(lk.fit(x[:5], y[:5]), lk.fit(x, y), lk.cv(x, y, folds=2));"
        "import scipy.sparse as sp; lk.fit(sp.eye(8), y, alpha=0.01);"
        "print({'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert python(script).stdout.endswith("set()\n")


def test_it_compiles_once_and_says_so(tmp_path):
    first, second = (python(LARGE_FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""


def test_it_works_where_nothing_is_writable(tmp_path):
    """Files stand where the cache folders would be, which stops root as well."""
    copy = tmp_path / "logitkit"
    shutil.copytree(Path(lk.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for package in copy.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    done = python(LARGE_FIT, PYTHONPATH=str(tmp_path), HOME=str(home), XDG_CACHE_HOME=str(home))
    assert done.stdout.startswith(str(copy))
    assert "NUMBA_CACHE_DIR" in done.stderr


def test_two_threads_can_make_the_first_large_fits():
    script = (
        "import numpy as np, logitkit as lk; from concurrent.futures import ThreadPoolExecutor;"
        "rng = np.random.default_rng(0); X, y = rng.random((70_000, 30)), rng.random(70_000) < 0.5;"
        "fit = lambda ratio: lk.LogisticRegression(l1_ratio=ratio).fit(X, y).model_.converged;"
        "print(list(ThreadPoolExecutor(2).map(fit, [0, 1])))"
    )
    assert python(script).stdout == "[True, True]\n"
