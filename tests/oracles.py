"""Random problems, and checks written from the mathematics without any of logitkit's code."""

import numpy as np
import pandas as pd
from scipy.special import expit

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
