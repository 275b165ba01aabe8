"""Slow and direct versions of separation, Firth's fit and profiles, to check logitkit's against.

They share no code with it. Coefficients are flat, class after class, without the first class.
"""

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import log_softmax, softmax

CHI_SQUARED_95 = 3.841458820694124


class Likelihood:
    def __init__(self, X, y, weights=None, offset=None):
        """X has its column of ones, and y holds class numbers."""
        self.n, self.k = len(y), int(np.max(y)) + 1
        self.own = np.eye(self.k, dtype=bool)[np.asarray(y, int)]
        self.weights = np.ones(self.n) if weights is None else np.asarray(weights, float)
        self.offset = np.outer(np.zeros(self.n) if offset is None else offset, np.arange(self.k))
        # The design of each row's score for each class.
        self.design = np.einsum("kl,ij->iklj", np.eye(self.k)[:, 1:], X).reshape(self.n, self.k, -1)
        self.size = self.design.shape[-1]

    def scores(self, coef):
        return self.design @ coef + self.offset

    def loss(self, coef):
        return -self.weights @ log_softmax(self.scores(coef), 1)[self.own]

    def row_gradients(self, coef):
        return np.einsum("ik,ikj->ij", softmax(self.scores(coef), 1) - self.own, self.design)

    def row_hessians(self, coef):
        h = softmax(self.scores(coef), 1)
        centred = self.design - np.einsum("ik,ikj->ij", h, self.design)[:, None]
        return np.einsum("ik,ikj,ikl->ijl", h, centred, centred)

    def hessian(self, coef):
        return np.tensordot(self.weights, self.row_hessians(coef), 1)

    def minimum(self, held=None):
        """The coefficients and the least loss, which under separation is only approached."""
        coef, free = self._start(held)
        for _ in range(400):
            gradient, hessian = self.weights @ self.row_gradients(coef), self.hessian(coef)
            damping = 1e-13 + 1e-2 * min(gradient[free] @ gradient[free], 1.0)
            step = np.zeros(self.size)
            step[free] = -np.linalg.solve(
                hessian[np.ix_(free, free)] + damping * np.eye(free.sum()), gradient[free]
            )
            while self.loss(coef + step) > self.loss(coef) + 1e-12:
                step /= 2
            coef = coef + step
            if -gradient @ step < 1e-13:
                break
        return coef, self.loss(coef)

    def penalised_loss(self, coef):
        sign, log_det = np.linalg.slogdet(self.hessian(coef))
        return self.loss(coef) - log_det / 2 if sign > 0 else 1e10

    def firth(self, held=None, start=None):
        coef, free = self._start(held, start)

        def value(own):
            coef[free] = own
            return self.penalised_loss(coef)

        found = minimize(value, coef[free], method="BFGS", jac="3-point", options={"gtol": 1e-7})
        return coef, value(found.x)

    def recession(self):
        """Which classes are ruled out for each row, and each coefficient's sign: 0 if finite."""
        margins = (self.design[self.own][:, None] - self.design)[~self.own]
        count, free = len(margins), [(None, None)] * self.size
        gains = linprog(
            np.append(np.zeros(self.size), -np.ones(count)),
            np.hstack([-margins, np.eye(count)]), np.zeros(count), bounds=free + [(0, 1)] * count,
        ).x[self.size :]  # fmt: skip
        ruled_out = np.zeros(self.own.shape, bool)
        ruled_out[~self.own] = gains > 0.5

        def reaches(goal):
            return linprog(-goal, -margins, np.zeros(count), bounds=(-1, 1)).fun < -1e-7

        if not ruled_out.any():
            return ruled_out, np.zeros(self.size)
        up, down = (np.array([reaches(s * e) for e in np.eye(self.size)]) for s in (1, -1))
        return ruled_out, np.where(up & down, np.nan, 1.0 * up - down)

    def _start(self, held, start=None):
        coef = np.zeros(self.size) if start is None else np.array(start, float)
        free = np.ones(self.size, bool)
        for j, value in (held or {}).items():
            coef[j], free[j] = value, False
        return coef, free


def awkward_problem(seed):
    """A few rows with rare levels, ties and strong effects: often separated, in many ways."""
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(12, 70)), int(rng.choice([2, 2, 3]))
    columns = [np.ones(n)]
    for kind in rng.integers(5, size=rng.integers(1, 4)):
        if kind == 0:
            columns.append(rng.normal(size=n))
        elif kind == 1:
            columns.append(rng.integers(-2, 3, n))
        elif kind == 2:
            columns.append(columns[-1] * (rng.random(n) < 0.3))
        else:
            codes = rng.choice(4, n, p=rng.dirichlet(np.ones(4)))
            columns += [codes == level for level in np.unique(codes)[1:]]
    X = np.column_stack(columns).astype(float)
    scores = X @ rng.normal(size=(X.shape[1], k)) * rng.choice([0.3, 1, 2])
    y = (scores + rng.gumbel(size=(n, k))).argmax(axis=1)
    if len(set(y)) < k or not 1 < np.linalg.matrix_rank(X) == X.shape[1]:
        return awkward_problem(seed + 1_000_003)
    return X, y, rng.integers(1, 4, n) if rng.random() < 0.3 else None


def assert_limit_is_right(model, truth, X):
    """Of a model of X, without its column of ones, that is not completely separated."""
    ruled_out, signs = truth.recession()
    coef, is_finite = model.coef.ravel(), signs == 0
    assert np.array_equal(np.where(np.isfinite(coef), 0, np.sign(coef)), signs, equal_nan=True)
    best, least = truth.minimum()
    np.testing.assert_allclose(-model.loglik, least, atol=1e-6)
    h = softmax(truth.scores(best), 1) * ~ruled_out
    offset = truth.offset[:, 1] if truth.offset.any() else None
    predicted = model.predict_proba(X, offset)
    np.testing.assert_allclose(predicted, h[:, 1] if truth.k == 2 else h, atol=1e-4)
    assert not (predicted[ruled_out[:, 1]] if truth.k == 2 else predicted[ruled_out]).any()

    offset, truth.offset = truth.offset, truth.offset - 1000 * ruled_out
    se = np.sqrt(np.linalg.pinv(truth.hessian(best), 1e-11).diagonal()[is_finite])
    truth.offset = offset
    assert (np.abs(coef - best)[is_finite] < 1e-3 * se).all()
    np.testing.assert_allclose(model.se.ravel()[is_finite], se, rtol=1e-3)
    assert np.isnan(model.se.ravel()[~is_finite]).all()
