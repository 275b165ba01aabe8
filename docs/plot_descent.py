"""Draws the figure in model.md: python docs/plot_descent.py docs/descent.svg"""

import sys

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

import logitkit as lk

X = np.repeat([0, 1], 40)
Y = np.repeat([1, 0, 1, 0], [10, 30, 30, 10])
RATES = {"small": 0.003, "good": 0.05, "too large": 0.16}


def history(rate):
    try:
        return lk.fit(X, Y, solver=lk.GradientDescent(rate, steps=50)).history
    except lk.ConvergenceError as error:
        return error.history


def main(path):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    losses, paths = figure.subplots(1, 2)
    J, best = lk.objective(X, Y), lk.fit(X, Y)
    intercepts, slopes = np.linspace(-3, 1.5, 50), np.linspace(-0.3, 4, 50)
    surface = [[J.loss([a, b]) for a in intercepts] for b in slopes]
    paths.contour(
        intercepts, slopes, surface, [46, 48, 52, 58, 66, 76], colors="0.8", linewidths=0.8
    )
    for (name, rate), layer in zip(RATES.items(), (4, 3, 2), strict=True):
        run = history(rate)
        losses.plot(run.loss, label=f"{name}: {rate}", zorder=layer)
        paths.plot(*run.coef.T, marker=".", markersize=4, linewidth=0.7, zorder=layer)
    losses.axhline(-best.loglik, color="0.4", linestyle=":", label="minimum")
    losses.set(xlabel="step", ylabel="loss J")
    paths.plot(*best.coef, "k+", markersize=10, zorder=5)
    paths.set(xlabel="intercept", ylabel="slope")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with mpl.rc_context({"svg.hashsalt": "descent", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1])
