"""Races the fit of a tensor against PyTorch's own L-BFGS and against the fit of a NumPy array.

    python benchmarks/device.py [--rows N] [--columns N] [--rounds N]

It runs on CUDA if there is a GPU, and else on the CPU. Every entry must get as close to the
optimum as logitkit promises, and L-BFGS is given the fewest steps that do, at no charge.
"""

import argparse

import numpy as np
import torch
from scipy.special import expit
from timing import Entry, entry_for, ms, side_by_side

import logitkit as lk

PROMISE = 1e-4  # of a standard error
MOST_STEPS = 1000


def draw(n, p, raw):
    """In float32. Raw columns are correlated, and have their own units and origins."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p), np.float32)
    if raw:
        X += rng.standard_normal((n, 1), np.float32)
    y = rng.random(n) < expit(X @ (rng.standard_normal(p) / np.sqrt(p)).astype(np.float32) - 0.5)
    if raw:
        X += rng.uniform(-50, 50, p).astype(np.float32)
        X *= np.geomspace(0.01, 1000, p, dtype=np.float32)
    return X, y


def lbfgs(X, y, steps, precision):
    """The usual fit, on a standardised copy of X, without which it could not finish at all."""
    X, y = X.to(precision), y.to(precision)
    mean, spread = X.mean(dim=0), X.std(dim=0)
    Z = (X - mean) / spread
    theta = torch.zeros(X.shape[1] + 1, dtype=precision, device=X.device, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [theta], max_iter=steps, max_eval=25 * steps, tolerance_grad=0, tolerance_change=0,
        line_search_fn="strong_wolfe",
    )  # fmt: skip

    def loss():
        optimiser.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(Z @ theta[1:] + theta[0], y)
        value.backward()
        return value

    optimiser.step(loss)
    slopes = theta.detach()[1:].double() / spread
    return np.append((theta[0] - slopes @ mean.double()).item(), slopes.cpu().numpy())


def error_measure(X, y):
    """The largest error of some coefficients, in standard errors, by Newton's method in NumPy."""
    centre, coef = X.mean(axis=0, dtype=np.float64), lk.fit(X, y).coef
    to_raw = np.eye(len(coef))
    to_raw[0, 1:] = -centre
    theta = np.linalg.solve(to_raw, coef)
    for _ in range(2):
        gradient = hessian = 0.0
        for first in range(0, len(X), 50_000):
            rows = slice(first, first + 50_000)
            A = np.insert(X[rows] - centre, 0, 1.0, axis=1)
            h = expit(A @ theta)
            gradient, hessian = gradient + (h - y[rows]) @ A, hessian + (A.T * (h - h * h)) @ A
        theta -= np.linalg.solve(hessian, gradient)
    se = np.sqrt(np.diag(to_raw @ np.linalg.inv(hessian) @ to_raw.T))
    return lambda found: float(np.max(np.abs(found - to_raw @ theta) / se))


def judged(name, run, error_of):
    error = error_of(run())
    entry = entry_for(name, run) if error <= PROMISE else Entry(name)
    entry.note = f"error {error:.1e} SE" + ("" if entry.sample else ", short of the promise")
    return entry


def tuned_lbfgs(X, y, precision, error_of):
    steps, errors = 3, []
    while steps < MOST_STEPS:
        errors.append(error_of(lbfgs(X, y, steps, precision)))
        has_stalled = len(errors) > 3 and not errors[-1] < errors[-4]
        if errors[-1] <= PROMISE or has_stalled:
            break
        steps += steps // 5 + 1
    name = f"PyTorch L-BFGS, {str(precision).removeprefix('torch.')}, {steps} steps"
    return judged(name, lambda: lbfgs(X, y, steps, precision), error_of)


def race(X, y, device, rounds):
    """Each entry returns its coefficients on the host, so it has waited for the device."""
    error_of = error_measure(X, y)
    own, own_y = torch.from_numpy(X).to(device), torch.from_numpy(y).to(device)
    entries = [
        judged("logitkit, tensor", lambda: lk.fit(own, own_y).coef, error_of),
        judged("logitkit, NumPy array", lambda: lk.fit(X, y).coef, error_of),
        *(tuned_lbfgs(own, own_y, kind, error_of) for kind in (torch.float64, torch.float32)),
    ]
    side_by_side([entry for entry in entries if entry.sample], rounds)
    return entries


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000 if device == "cuda" else 200_000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(f"{arguments.rows:,} × {arguments.columns:,} in float32, with tensors on {where}\n")
    print("| columns | fit | time | accuracy |\n| --- | --- | --- | --- |")
    for name, raw in (("scaled", False), ("raw", True)):
        for entry in race(*draw(arguments.rows, arguments.columns, raw), device, arguments.rounds):
            print(f"| {name} | {entry.name} | {ms(entry.seconds)} | {entry.note} |", flush=True)


if __name__ == "__main__":
    main()
