"""Random problems, and checks written from the mathematics without any of logitkit's code."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

T_COEF = [-np.log(3), np.log(9)]
T_SE = [np.sqrt(1 / 10 + 1 / 30), np.sqrt(2 / 10 + 2 / 30)]


def random_problem(seed, n=300, p=4):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    y = (rng.random(n) < expit(X @ rng.standard_normal(p) / np.sqrt(p) - 0.3)).astype(int)
    return X, y


def random_frame(seed, n=400):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.standard_normal(n),
            "u": rng.uniform(1, 9, n),
            "k": rng.integers(1, 4, n),
            "g": rng.choice(["b", "a", "c"], n),
            "h": rng.choice(["on", "off"], n),
        }
    )
    frame["y"] = (rng.random(n) < expit(0.6 * frame.x + 0.4 * (frame.g == "a"))).astype(int)
    return frame


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def assert_at_optimum(model, X, y, weights=1.0, offset=0.0):
    """Every coefficient is within 1e-4 standard errors of the optimum, and the errors are right."""
    kept = ~np.isnan(model.coef[1:])
    X = np.asarray(X, float)[:, kept]
    centre, slopes = np.median(X, axis=0), model.coef[1:][kept]
    A = with_ones(X - centre)
    z = A[:, 1:] @ slopes + (model.coef[0] + centre @ slopes) + offset
    gradient = A.T @ (weights * np.where(y == 1, -expit(-z), expit(z)))
    root = np.linalg.inv(np.linalg.qr(A * np.sqrt(weights * expit(z) * expit(-z))[:, None], "r"))
    assert model.converged
    assert np.linalg.norm(root.T @ gradient) < 1e-4
    np.testing.assert_allclose(model.se[1:][kept], np.linalg.norm(root, axis=1)[1:], rtol=1e-5)
    loss = np.sum(weights * np.logaddexp(0, np.where(y == 1, -z, z)))
    np.testing.assert_allclose(model.loglik, -loss, rtol=1e-8)


def random_classes(seed, n=300, p=4, k=3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    scores = X @ rng.standard_normal((p, k)) / np.sqrt(p)
    return X, np.argmax(scores + rng.gumbel(size=(n, k)), axis=1)


class ElasticNet:
    """glmnet's objective. Coefficients have the intercept first, and a row per class past two."""

    def __init__(
        self, X, y, alpha, l1_ratio=1.0, standardize=True, weights=None, offset=0.0, factors=1.0,
        low=-np.inf, high=np.inf, intercept=True,
    ):  # fmt: skip
        self.y, self.offset, self.intercept = np.asarray(y), offset, intercept
        self.w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        self.w = self.w / self.w.sum()
        if hasattr(X, "toarray"):
            spread = np.sqrt(self.w @ X.power(2) - (self.w @ X) ** 2)
            spread[spread == 0], mean = 1.0, np.zeros(X.shape[1])
            self.Z = X.multiply(1 / spread).tocsr()
        else:
            X = np.asarray(X, float)
            spread = np.sqrt(self.w @ (X - self.w @ X) ** 2)
            spread[spread <= 1e-13 * np.abs(self.w @ X)], mean = 1.0, self.w @ X * intercept
            self.Z = (X - mean) / spread
        self.mean, self.spread = mean, spread
        unit = np.ones(len(mean)) if standardize else 1 / spread
        self.lasso = alpha * l1_ratio * factors * unit
        self.ridge = alpha * (1 - l1_ratio) * factors * unit**2
        self.low, self.high = low * spread, high * spread

    def __call__(self, coef):
        b, w = self._scaled(coef)
        return self._smooth(b, w)[0] + np.sum(np.abs(w) @ self.lasso)

    def violation(self, coef):
        """The largest breach of the optimality conditions, on standardised columns."""
        b, w = self._scaled(coef)
        assert ((w >= self.low - 1e-12) & (w <= self.high + 1e-12)).all()
        _, db, dw = self._smooth(b, w)
        up = np.where(w < self.high - 1e-12, dw + np.where(w >= 0, 1, -1) * self.lasso, 0)
        down = np.where(w > self.low + 1e-12, dw + np.where(w > 0, 1, -1) * self.lasso, 0)
        return max(np.abs(db).max(), -up.min(), down.max())

    def gap(self, coef, steps=300):
        """The share of the objective that L-BFGS-B can still remove, starting from `coef`."""
        b, w = self._scaled(coef)
        start, k = self(coef), len(b)

        def value(v):
            plus, minus = v[k:].reshape(2, *w.shape)
            smooth, db, dw = self._smooth(v[:k], plus - minus)
            slopes = np.concatenate([db, (self.lasso + dw).ravel(), (self.lasso - dw).ravel()])
            return (smooth + np.sum((plus + minus) @ self.lasso)) / start, slopes / start

        def split(b, positive, negative):
            parts = [np.broadcast_to(np.maximum(v, 0), w.shape) for v in (positive, negative)]
            return np.append(np.broadcast_to(b, k), parts)

        bounds = [split(-np.inf, self.low, -self.high), split(np.inf, self.high, -self.low)]
        best = minimize(
            value, split(b, w, -w), jac=True, method="L-BFGS-B", bounds=np.transpose(bounds),
            options={"ftol": 1e-16, "gtol": 1e-13, "maxiter": steps},
        )  # fmt: skip
        return 1 - best.fun

    def _scaled(self, coef):
        coef = np.atleast_2d(np.nan_to_num(coef))
        slopes = coef[:, int(self.intercept) :]
        return coef[:, 0] * self.intercept + slopes @ self.mean, slopes * self.spread

    def _smooth(self, b, w):
        z = self.Z @ w.T + b
        if len(b) == 1:
            z = z[:, 0] + self.offset
            loss = self.y * np.logaddexp(0, -z) + (1 - self.y) * np.logaddexp(0, z)
            residual = (expit(z) - self.y)[:, None]
        else:
            own = np.eye(len(b), dtype=bool)[self.y]
            loss = np.logaddexp(0, logsumexp(np.where(own, -np.inf, z), axis=1) - z[own])
            residual = softmax(z, axis=1) - own
        residual *= self.w[:, None]
        value = self.w @ loss + np.sum(w**2 @ self.ridge) / 2
        return value, residual.sum(axis=0) * self.intercept, residual.T @ self.Z + self.ridge * w


def path_coefs(path):
    """Each alpha's coefficients, intercept first."""
    return np.concatenate([path.intercepts[..., None], path.coefs], axis=-1)


def assert_classes_at_optimum(model, X, y, weights=1.0):
    """`assert_at_optimum` for an unpenalised multinomial model."""
    centre, k, weights = np.median(X, axis=0), len(model.classes), np.broadcast_to(weights, len(X))
    A, slopes, classes = with_ones(X - centre), model.coef[:, 1:], np.eye(k)
    z = np.zeros((len(X), k))
    z[:, 1:] = A[:, 1:] @ slopes.T + (model.coef[:, 0] + slopes @ centre)
    h = softmax(z, axis=1)
    wrong = h * (1 - classes[y])
    gradient = ((wrong - classes[y] * wrong.sum(axis=1)[:, None]).T * weights @ A)[1:].ravel()
    # The Hessian is a sum over pairs of classes, whose roots lose no digits.
    roots = []
    for a, b in zip(*np.triu_indices(k, 1), strict=True):
        root = np.linalg.qr(A * np.sqrt(weights * h[:, a] * h[:, b])[:, None], "r")
        roots.append(np.kron((classes[a] - classes[b])[1:], root))
    inverse = np.linalg.inv(np.linalg.qr(np.vstack(roots), "r"))
    errors = np.linalg.norm(inverse, axis=1).reshape(k - 1, -1)
    assert model.converged
    assert np.linalg.norm(gradient @ inverse) < 1e-4
    np.testing.assert_allclose(model.se[:, 1:], errors[:, 1:], rtol=1e-5)
    np.testing.assert_allclose(model.loglik, weights @ np.log(h[np.arange(len(X)), y]), rtol=1e-8)
