import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
THREADS = os.environ.get("OMP_NUM_THREADS", "")


@pytest.fixture(autouse=True)
def own_threads(monkeypatch):
    """Starting a Dask worker sets this to 1 here too, which would leave the pool untested."""
    monkeypatch.setenv("OMP_NUM_THREADS", THREADS or str(os.process_cpu_count()))


@pytest.fixture(scope="session")
def shared():
    """The folder of R's answers and the full data sets, which is kept beside the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        if os.environ.get("CI"):
            pytest.fail("../shared is required under CI")
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session")
def flights_path():
    return ROOT / "examples" / "flights.csv"


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as own:
        yield own


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as own:
        yield own


@pytest.fixture
def flights(flights_path):
    return pd.read_csv(flights_path)


@pytest.fixture
def T():
    """10 events in 40 at x = 0, and 30 in 40 at x = 1."""
    return pd.DataFrame({"x": [0] * 40 + [1] * 40, "y": [1] * 10 + [0] * 30 + [1] * 30 + [0] * 10})


@pytest.fixture
def Q():
    """10 events in 40 at x = 0, and 10 in 10 at x = 1."""
    return pd.DataFrame({"x": [0] * 40 + [1] * 10, "y": [1] * 10 + [0] * 30 + [1] * 10})
