"""A random problem from a seed, and logitkit's answer to it through one of its doors."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse as sp

import logitkit as lk

METHODS = {"plain": 0.46, "firth": 0.08, "ridge": 0.11, "lasso": 0.13, "net": 0.07, "bounds": 0.08,
           "path": 0.07}  # fmt: skip
SIZES = {"tiny": 0.24, "small": 0.5, "medium": 0.14, "wide": 0.1, "large": 0.02}
DOORS = {"C": 0.25, "F": 0.1, "float32": 0.1, "int": 0.05, "csr": 0.15, "csc": 0.05,
         "formula": 0.2, "sklearn": 0.1}  # fmt: skip


@dataclass
class Problem:
    seed: int
    method: str
    size: str
    door: str
    X: np.ndarray  # the exact values that the door is given, without the column of ones
    y: np.ndarray  # class numbers, or successes
    n_classes: int
    factors: dict = field(default_factory=dict)  # the number of dummies that start at a column
    keywords: dict = field(default_factory=dict)

    def __str__(self):
        shown = {key: "..." if np.ndim(v) else v for key, v in self.keywords.items()}
        return f"{self.method} {self.door} {self.X.shape} {self.n_classes} classes {shown}"

    @property
    def intercept(self):
        return self.keywords.get("intercept", True)

    def weights(self):
        """Of each row, with its trials."""
        given = [self.keywords.get(key, 1.0) for key in ("weights", "sampling_weights", "trials")]
        return np.ones(len(self.y)) * given[0] * given[1] * given[2]

    def counts(self):
        """A column for each class."""
        if "trials" not in self.keywords:
            return np.eye(self.n_classes)[self.y] * self.weights()[:, None]
        both = np.column_stack([self.keywords["trials"] - self.y, self.y])
        return both * (self.weights() / self.keywords["trials"])[:, None]

    def solve(self):
        """A model, or a path."""
        fit = lk.path if self.method == "path" else lk.fit
        keywords = self.keywords | ({"progress": False} if self.method == "path" else {})
        if self.door == "sklearn":
            weights = keywords.get("weights", keywords.get("sampling_weights"))
            C = 1 / (keywords["alpha"] * self.weights().sum())
            classifier = lk.LogisticRegression(
                C=C, l1_ratio=keywords["l1_ratio"], fit_intercept=self.intercept
            )
            return classifier.fit(self.X, self.y, weights)
        if self.door == "formula":
            return fit(*self._as_formula(keywords), **keywords)
        convert = {"C": np.array, "F": np.asfortranarray, "float32": np.float32, "int": np.int64,
                   "csr": sp.csr_array, "csc": sp.csc_matrix}[self.door]  # fmt: skip
        y = self.y if self.n_classes == 2 else pd.Series(pd.Categorical(self.y))
        return fit(convert(self.X), y, **keywords)

    def _as_formula(self, keywords):
        frame, names = {}, []
        while (j := len(names)) < self.X.shape[1]:
            if count := self.factors.get(j):
                codes = self.X[:, j : j + count] @ np.arange(1, count + 1)
                frame[f"g{j}"] = pd.Categorical([f"L{code:03.0f}" for code in codes])
                names += [f"g{j}[T.L{level:03}]" for level in range(1, count + 1)]
            else:
                frame[f"x{j}"] = self.X[:, j]
                names.append(f"x{j}")
        for key in {"penalty_factor", "bounds"} & set(keywords):
            keywords[key] = dict(zip(names, keywords[key], strict=True))
        outcome = "y" if self.n_classes == 2 else "C(y)"
        return f"{outcome} ~ {' + '.join(frame)}", pd.DataFrame({**frame, "y": self.y})


def random_problem(seed, sizes=SIZES):
    rng = np.random.default_rng(seed)
    while True:
        problem = _draw(rng, seed, sizes)
        counts = problem.counts()
        if counts.sum(axis=0).all() and problem.X[counts.any(axis=1)].any():
            return problem


def _pick(rng, shares):
    return str(rng.choice(list(shares), p=np.array([*shares.values()]) / sum(shares.values())))


def _draw(rng, seed, sizes):
    method, size, door = (_pick(rng, shares) for shares in (METHODS, sizes, DOORS))
    if door == "sklearn" and method not in ("ridge", "lasso", "net"):
        door = "C"
    k = int(rng.choice([2, 3, 4, 6], p=[0.65, 0.24, 0.08, 0.03]))
    n, p = _shape(rng, size, method, k)
    X, factors = _columns(rng, n, p, is_sparse=door in ("csr", "csc"))
    keywords = _row_keywords(rng, n, k, door)
    y = _outcomes(rng, X, k, keywords)
    X = _disguised(rng, X, factors, door)
    if door != "formula" and rng.random() < 0.15:
        keywords["intercept"] = False
    keywords |= _method_keywords(rng, method, door, X)
    if method == "firth":
        keywords.pop("sampling_weights", None)
    return Problem(seed, method, size, door, X, y, k, factors, keywords)


def _shape(rng, size, method, k):
    if size == "large":  # past the thresholds of the sampled Hessian, and often of the kernels
        p = int(rng.integers(8, 40 if k == 2 else 12))
        cells = rng.choice([3e5, 2.2e6 if k == 2 and method != "firth" else 3e5])
        return int(cells / p), p
    if size == "wide":
        is_penalised = method not in ("plain", "firth", "bounds")
        n = int(rng.integers(6, 50 if is_penalised else 14))
        return n, int(n * rng.uniform(0.8, 12 / k if is_penalised else 1.5))
    rows, columns = {"tiny": (14, 3), "small": (120, 6), "medium": (2500, 24 // k)}[size]
    return int(rng.integers(rows // 6 + 1, rows)), int(rng.integers(1, columns + 1))


def _columns(rng, n, p, is_sparse):
    """Of about unit size, and correlated through one shared column."""
    shared, columns, factors = rng.normal(size=n) * rng.choice([0, 0, 1, 5]), [], {}
    while len(columns) < p:
        kind = rng.integers(10)
        if kind == 0:
            levels = rng.integers(2, 6)
            codes = rng.choice(levels, n, p=rng.dirichlet(np.ones(levels)))
            dummies = [codes == level for level in np.unique(codes)[1:]]
            factors |= {len(columns): len(dummies)} if dummies else {}
            columns += dummies
            continue
        if kind == 1:
            column = rng.integers(-2, 3, n)
        elif kind == 2:
            column = rng.random(n) < rng.choice([0.5, 0.1, 3 / n])
        elif kind == 3:
            column = rng.standard_t(rng.choice([1, 2]), n)
        elif kind == 4:
            column = np.exp(rng.normal(size=n) * rng.choice([1, 3]))
        else:
            column = (rng.normal(size=n) + shared) / np.hypot(1, shared.std())
        columns.append(column * (rng.random(n) < rng.choice([0.1, 0.4])) if is_sparse else column)
    return np.column_stack(columns).astype(float), factors


def _row_keywords(rng, n, k, door):
    keywords, kind = {}, rng.integers(10)
    if kind == 0:
        keywords["weights"] = rng.integers(door == "formula", 5, n)
    elif kind == 1:
        keywords["weights"] = np.ceil(10 ** rng.uniform(-1, rng.choice([2, 6]), n))
    elif kind == 2:
        spread = np.exp(rng.normal(size=n) * rng.choice([0.5, 3]))
        keywords["sampling_weights"] = spread * 10 ** rng.uniform(-6, 6)
    if k == 2 and door != "sklearn":
        if kind != 2 and rng.random() < 0.12:
            keywords["trials"] = rng.integers(1, rng.choice([4, 1000]), n)
        if rng.random() < 0.15:
            keywords["offset"] = rng.normal(rng.choice([0, 0, -20]), rng.choice([0.3, 2, 8]), n)
    return keywords


def _outcomes(rng, X, k, keywords):
    n, p = X.shape
    effects = rng.normal(size=(p, k)) * (rng.random((p, 1)) < 0.8) / np.sqrt(p)
    scores = X @ effects * rng.choice([0, 0.5, 1, 1, 3, 10, 50])
    scores[:, 0] += rng.choice([0, 0, 2, np.log(n / 3)])
    if "offset" in keywords:
        scores[:, 1] += keywords["offset"] - keywords["offset"].mean()
    if "trials" in keywords:
        return rng.binomial(keywords["trials"], (1 + np.tanh(np.diff(scores)[:, 0] / 2)) / 2)
    return (scores + rng.gumbel(size=(n, k))).argmax(axis=1)


def _disguised(rng, X, factors, door):
    """With repeated columns, outliers, and other units and origins."""
    n, p = X.shape
    dummies = [j for first, count in factors.items() for j in range(first, first + count)]
    numeric = np.setdiff1d(np.arange(p), dummies)
    if not len(numeric):
        return X
    j, kind = rng.choice(numeric), rng.integers(12)
    if kind < 2 and j:
        X[:, j] = X[:, rng.integers(j)] + 10 ** rng.uniform(-7, -1) * rng.normal(size=n)
    elif kind == 2:
        X = np.rint(X * 2**12) / 2**12  # so that the sum is exact, even among some of the rows
        X[:, j] = X[:, :j] @ rng.integers(-2, 3, j) + rng.integers(2)
    if door == "int":
        X[:, numeric] = np.rint(X[:, numeric] * rng.choice([1, 10, 1000], len(numeric)))
    for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 1, 3])):
        outlier = rng.choice([-1, 1]) * np.rint(10 ** rng.uniform(2, 15))
        X[rng.integers(n), rng.choice(numeric)] = outlier
    moves, scales = rng.random() < 0.25 and door not in ("csr", "csc"), rng.random() < 0.4
    for j in numeric:
        if moves and rng.random() < 0.5:
            X[:, j] += np.rint(10 ** rng.uniform(1, 4 if door == "float32" else 7))
        if scales and door != "int":
            # Powers of two keep ties exact, so that "separated" has one right answer.
            is_whole, power = (X[:, j] == np.rint(X[:, j])).mean() > 0.3, rng.uniform(-26.6, 26.6)
            X[:, j] *= 2.0 ** (np.rint(power) if is_whole or kind == 2 else power)
    return np.float32(X).astype(float) if door == "float32" else X


def _method_keywords(rng, method, door, X):
    if method in ("plain", "firth"):
        return {"firth": True} if method == "firth" else {}
    keywords, p = {}, X.shape[1]
    if method != "bounds":
        ratios = {"ridge": [0], "lasso": [1], "net": [0.05, 0.5, 0.95], "path": [0, 0.5, 1, 1]}
        keywords["l1_ratio"] = float(rng.choice(ratios[method]))
        keywords["standardize"] = door != "sklearn" and bool(rng.random() < 0.75)
        if method == "path":
            keywords["alphas"] = int(rng.choice([4, 20, 100]))
        else:
            keywords["alpha"] = float(10 ** rng.uniform(rng.choice([-3, -3, -8]), 0))
        if door != "sklearn" and rng.random() < 0.2:
            shares = [min(0.2, 2 / p), 0.2, 0.2]
            keywords["penalty_factor"] = rng.choice([0, 0.1, 7, 1], p, p=[*shares, 1 - sum(shares)])
    if method == "bounds" or (door != "sklearn" and rng.random() < 0.15):
        kinds = np.array([(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (-0.5, 0.5), (0.1, 2)])
        chosen = kinds[rng.choice(5, p, p=[0.4, 0.25, 0.15, 0.15, 0.05])]
        extent = np.abs(X - np.median(X, axis=0)).max(axis=0) + 0.1 * np.abs(X).max(axis=0)
        keywords["bounds"] = [tuple(pair) for pair in chosen / np.where(extent, extent, 1)[:, None]]
    return keywords
