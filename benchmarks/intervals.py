"""Draws data from known models and counts how often 95% intervals hold the truth.

    python benchmarks/intervals.py [--draws N] [--seed N]

Each design sets the interval that suits it beside the one that would be used without thought.
"""

import argparse

import numpy as np
from scipy.special import expit, logit, ndtr

import logitkit as lk


def outcomes(rng, X, coef):
    return rng.random(len(X)) < expit(coef[0] + X @ coef[1:])


def moderate_sample(rng, n=250):
    """250 rows, three normal columns, and an exposure in a fifth of the rows with a slope of 2"""
    X = np.column_stack([np.arange(n) < n / 5, rng.normal(size=(n, 3))])
    model = lk.fit(X, outcomes(rng, X, np.array([-0.5, 2, 0.5, -0.5, 0])))
    return 2, {"profile": model.conf_int(method="profile")[1], "Wald": model.conf_int()[1]}


def small_sample(rng):
    """the same with 60 rows"""
    return moderate_sample(rng, 60)


def rare_events(rng):
    """500 rows with about 11 events, two normal columns, and an exposure in a tenth of the rows"""
    X = np.column_stack([np.arange(500) < 50, rng.normal(size=(500, 2))])
    y = outcomes(rng, X, np.array([-4.1, 0.7, 0.5, -0.5]))
    return 0.7, {
        "Firth": lk.fit(X, y, firth=True).conf_int()[1],
        "Wald": lk.fit(X, y).conf_int()[1],
    }


def clusters(rng):
    """80 clusters of 15 rows with a latent correlation of 0.3; whole clusters are treated"""
    ids = np.repeat(np.arange(80), 15)
    X = np.column_stack([ids % 2, rng.normal(size=len(ids))])
    latent = np.sqrt(0.3) * rng.normal(size=80)[ids] + np.sqrt(0.7) * rng.normal(size=len(ids))
    model = lk.fit(X, logit(ndtr(latent)) < -0.5 + X @ [0.6, 0.5])
    robust = model.with_cov(cluster=ids)
    return 0.6, {"cluster": robust.conf_int()[1], "classical": model.conf_int()[1]}


def survey(rng):
    """about 1,200 of 20,000 rows, drawn with chances that depend on the outcome and the exposure"""
    X = np.column_stack([rng.random(20_000) < 0.4, rng.normal(size=20_000)])
    y = outcomes(rng, X, np.array([-1.5, 0.6, 0.5]))
    chance = 0.03 * (1 + 2 * y + 3 * y * X[:, 0])
    drawn = rng.random(len(y)) < chance
    X, y, weights = X[drawn], y[drawn], 1 / chance[drawn]
    weighted = lk.fit(X, y, sampling_weights=weights)
    return 0.6, {
        "sampling weights": weighted.conf_int()[1],
        "unweighted": lk.fit(X, y).conf_int()[1],
    }


def marginal_effect(rng):
    """400 rows, and the average slope of a normal x through `x + I(x**2)`"""
    x = rng.normal(size=400)
    h = expit(-0.5 + 0.8 * x - 0.3 * x**2)
    effects = lk.fit("y ~ x + I(x**2)", {"x": x, "y": rng.random(400) < h}).margins()
    truth = np.mean(h * (1 - h) * (0.8 - 0.6 * x))
    return truth, {"margins": (effects.lower[0], effects.upper[0])}


def coverage(design, draws, seed):
    """An interval that does not exist, as Wald's under separation, counts as a miss."""
    rng, hits, n_refused = np.random.default_rng(seed), {}, 0
    for _ in range(draws):
        try:
            truth, intervals = design(rng)
        except lk.SeparationError:
            n_refused += 1
            continue
        for name, (lower, upper) in intervals.items():
            hits[name] = hits.get(name, 0) + (lower <= truth <= upper)
    shares = [f"{name} {100 * count / draws:.1f}%" for name, count in hits.items()]
    return shares, n_refused


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| design | coverage | beside |\n| --- | --- | --- |")
    for design in (moderate_sample, small_sample, rare_events, clusters, survey, marginal_effect):
        (own, *others), n_refused = coverage(design, arguments.draws, arguments.seed)
        refused = f" ({n_refused} completely separated, counted as misses)" * bool(n_refused)
        print(f"| {design.__doc__} | {own}{refused} | {', '.join(others)} |", flush=True)


if __name__ == "__main__":
    main()
