"""Cases that must give the same model from disk, on Dask and in memory."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk

N_ROWS = 12_000


@cache
def table():
    """Sorted by outcome, with a level that only the last rows have."""
    rng = np.random.default_rng(11)
    n = N_ROWS
    data = pd.DataFrame(
        {
            "a": rng.normal(size=n).round(6),
            "income": rng.lognormal(10, 1, n).round(2),
            "year": rng.integers(1990, 2030, n),
            "flag": rng.random(n) < 0.3,
            "g": rng.choice(["north", "south", "east"], n),
            "shop": rng.choice([f"s{i:02}" for i in range(40)], n),
            "site": rng.integers(0, 150, n),
            "w": rng.integers(0, 4, n),
            "sw": rng.uniform(0.2, 5, n).round(3),
            "shift": rng.normal(0, 0.3, n).round(4),
            "tries": rng.integers(0, 6, n),
        }
    )
    z = 0.8 * data.a + 1e-5 * data.income + 0.02 * (data.year - 2010) + 0.5 * (data.g == "east") - 1
    data["y"] = (rng.random(n) < expit(z)).astype(int)
    data["word"] = np.where(data.y, "yes", "no")
    data["wins"] = rng.binomial(data.tries, expit(z))
    data["kind"] = np.array(["low", "mid", "top"])[np.digitize(z + rng.logistic(size=n), [-1, 0.5])]
    data["twice"] = 2 * data.a
    data["holed"] = data.a.where(rng.random(n) > 0.1) ** 2
    data["late_start"] = data.income.copy()
    data = data.sort_values("y", kind="stable", ignore_index=True)
    data.loc[: n // 4, "late_start"] = np.nan
    data["zone"] = data.g.where(data.index < n - 40, "west")  # whose outcomes are all 1
    data["other"] = (rng.random(n) < expit(data.a)).astype(int)
    return data


def partitioned(data=None, cuts=(0, 0, 3000, 3000, 9000, 11_900, 12_000, 12_000)):
    """With empty partitions first, last and in between."""
    import dask.dataframe as dd

    data = table() if data is None else data
    parts = [data[start:stop] for start, stop in pairwise(cuts)]
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=data[:0])


MAIN = "y ~ a + income + year + g"
CASES = {
    "numbers": ("y ~ a + income + year", {}),
    "levels": ("word ~ a + flag + g + shop", {"positive": "no"}),
    "level in the last rows": ("other ~ a + zone", {}),
    "interactions": ("y ~ a * g + C(site) + np.log(income):flag", {}),
    "contrasts": ("y ~ C(g, Sum) + C(tries, levels=[5, 4, 3, 2, 1, 0]) + C(a > 0)", {}),
    "no intercept": ("y ~ g + a - 1", {}),
    "only an intercept": ("y ~ 1", {}),
    "transforms": ("y ~ scale(np.log(income)) + poly(year, 3) + bs(a, df=6)", {"weights": "w"}),
    "splines": (
        "y ~ cr(a, df=4, constraints='center') + bs(scale(income), df=5)",
        {"sampling_weights": "sw"},
    ),
    "computed outcome": ("I(scale(a) > 0.5) ~ income + y", {}),
    "weights": (MAIN, {"weights": "w"}),
    "sampling weights": (MAIN, {"sampling_weights": "sw"}),
    "trials": ("wins ~ a + g", {"trials": "tries", "weights": "w"}),
    "offset": (MAIN, {"offset": "shift"}),
    "cluster": (MAIN, {"cluster": "site"}),
    "cluster by name": (MAIN, {"cluster": "shop", "weights": "w"}),
    "gaps": ("other ~ holed + late_start + g", {"missing": "drop"}),
    "multinomial": ("kind ~ a + income + g", {"weights": "w"}),
    "numbered classes": ("tries ~ a + shop", {}),
    "aliased": ("y ~ a + twice + year", {}),
    "separated": ("y ~ a + zone", {}),
    "firth": ("y ~ a + zone", {"firth": True}),
    "ridge": (MAIN + " + shop", {"alpha": 0.01, "l1_ratio": 0}),
    "lasso": (MAIN + " + shop", {"alpha": 0.002}),
    "multinomial net": ("kind ~ a + income + g", {"alpha": 0.01, "l1_ratio": 0.5}),
    "bounds": (MAIN, {"bounds": {"a": (None, 0.5)}}),
    "descent": ("y ~ a + g", {"solver": "gd"}),
    "fixed descent": ("y ~ a + g", {"solver": lk.GradientDescent(1e-4, 20)}),
}


@cache
def in_memory(case):
    formula, keywords = CASES[case]
    return lk.fit(formula, table(), **keywords)


def assert_same_model(found, expected):
    assert (found.terms, found.classes) == (expected.terms, expected.classes)
    assert (found.n_used, found.n_missing) == (expected.n_used, expected.n_missing)
    assert (found.dropped, found.infinite) == (expected.dropped, expected.infinite)
    assert found.cov_type == expected.cov_type
    assert_allclose(
        [found.loglik, found.null_deviance, found.aic],
        [expected.loglik, expected.null_deviance, expected.aic],
        rtol=1e-7 if found.alpha else 1e-9,
    )
    try:
        se = expected.se
    except lk.InferenceError:
        assert_allclose(found.coef, expected.coef, rtol=1e-4, atol=1e-6)
        return
    assert_allclose(found.se, se, rtol=1e-6)
    unit = np.where(se > 0, se, 1.0)
    assert_allclose(found.coef / unit, expected.coef / unit, atol=1e-4, rtol=0)
