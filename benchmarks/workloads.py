"""The problems that are raced. Each is drawn from a logistic model, with a seed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    columns: int
    correlation: float  # between neighbouring columns
    raw_units: bool
    target: float  # times the fastest peer

    def draw(self, seed, scale=1.0):
        rng = np.random.default_rng(seed)
        n, p = round(self.rows * scale), self.columns
        X = rng.standard_normal((p, n))
        for j in range(1, p):
            X[j] = self.correlation * X[j - 1] + np.sqrt(1 - self.correlation**2) * X[j]
        X = np.ascontiguousarray(X.T)
        scores = X @ rng.standard_normal(p)
        y = (rng.random(n) < expit(1.5 * scores / scores.std() - 0.5)).astype(np.int64)
        if self.raw_units:
            X += rng.uniform(0, 5, p)
            X *= 10 ** rng.uniform(-2, 4, p)
        return X, y


WORKLOADS = {
    "small": Workload("small, raw units", 1_000, 10, 0.3, True, 3),
    "raw": Workload("tall, raw units", 1_000_000, 50, 0.3, True, 10),
    "scaled": Workload("tall, scaled", 1_000_000, 50, 0.05, False, 4),
    "correlated": Workload("many correlated columns", 100_000, 500, 0.9, False, 8),
}
