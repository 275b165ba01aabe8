"""Times each feature through each interface beside its peers, and prints a Markdown table.

    python benchmarks/doors.py [WORD ...] [--seed N]

Words choose the jobs whose names contain one. The method is in docs/benchmarks.md.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse
from scipy.special import expit
from sklearn import calibration, metrics
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from timing import Entry, ms, side_by_side, warm_times

import logitkit as lk

SIZES = {"small": (1500, 8), "large": (250_000, 30)}
ROUNDS, BUDGET = 3, 0.05
FIT_SCRIPT = (
    "import sys, pandas, statsmodels.formula.api as smf;"
    "print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(disp=0).summary())"
)
PREDICT_SCRIPT = (
    "import sys, pandas, statsmodels.api as sm; rows = pandas.read_csv(sys.argv[2]);"
    "rows.assign(p=sm.load(sys.argv[1]).predict(rows)).to_csv(sys.argv[3], index=False)"
)


class Data:
    def __init__(self, seed, n, p, folder):
        rng = np.random.default_rng(seed)
        self.X = rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1))
        self.y = (rng.random(n) < expit(self.X @ rng.normal(size=p) / np.sqrt(p) - 1)).astype(int)
        self.groups = rng.integers(0, n // 30, n)
        self.frame = pd.DataFrame(self.X, columns=[f"x{j}" for j in range(p)])
        self.table = self.frame.assign(y=self.y, g=rng.choice(list("abcdefg"), n))
        self.formula = f"y ~ {' + '.join(self.frame)} + g"
        self.folder = Path(folder)
        self.table.round(5).to_csv(self.folder / "rows.csv", index=False)

    def containers(self):
        X = self.X
        return {
            "row-major": X, "column-major": np.asfortranarray(X), "float32": X.astype(np.float32),
            "sparse": sparse.csr_array(np.where(X > 1.3, X, 0.0)), "pandas": self.frame,
            "Polars": pl.from_pandas(self.frame),
        }  # fmt: skip


def scikit_fits(X, y, **keywords):
    solvers = ("lbfgs", "newton-cholesky")
    fits = {name: LogisticRegression(solver=name, **keywords).fit for name in solvers}
    return {f"scikit-learn {name}": partial(fit, X, y) for name, fit in fits.items()}


def fits_and_predictions(data):
    y = data.y
    for name, X in data.containers().items():
        yield f"fit, {name}", partial(lk.fit, X, y), scikit_fits(X, y, C=np.inf)
        yield f"class, {name}", partial(lk.LogisticRegression().fit, X, y), scikit_fits(X, y)
        peer = {"scikit-learn": partial(LogisticRegression().fit(X, y).predict_proba, X)}
        yield f"predict, {name}", partial(lk.fit(X, y).predict_proba, X), peer
        yield (
            f"class predict, {name}",
            partial(lk.LogisticRegression().fit(X, y).predict_proba, X),
            peer,
        )
    row, X = data.X[:1], data.X
    peer = {"scikit-learn": partial(LogisticRegression().fit(X, y).predict_proba, row)}
    yield "predict, one row", partial(lk.fit(X, y).predict_proba, row), peer
    yield (
        "class predict, one row",
        partial(lk.LogisticRegression().fit(X, y).predict_proba, row),
        peer,
    )


def formulas(data):
    formula, table, file = data.formula, data.table, data.folder / "model"

    def theirs(**keywords):
        return smf.logit(formula, table).fit(disp=0, **keywords)

    def beside(run):
        return {"statsmodels": run}

    model, peer = lk.fit(formula, table), theirs()
    for name, rows in {"pandas": table, "Polars": pl.from_pandas(table)}.items():
        intervals = beside(lambda: theirs().conf_int())
        yield f"formula with intervals, {name}", partial(_intervals, formula, rows), intervals
        predict = beside(partial(peer.predict, table))
        yield f"formula predict, {name}", partial(model.predict_proba, rows), predict
    one = table[:1]
    yield (
        "formula predict, one row",
        partial(model.predict_proba, one),
        beside(partial(peer.predict, one)),
    )
    yield (
        "fit with robust errors",
        lambda: lk.fit(formula, table).with_cov("HC1").se,
        beside(lambda: theirs(cov_type="HC1").bse),
    )
    yield (
        "fit with cluster errors",
        lambda: lk.fit(formula, table, cluster=data.groups).se,
        beside(lambda: theirs(cov_type="cluster", cov_kwds={"groups": data.groups}).bse),
    )
    yield (
        "intervals of predictions",
        partial(model.predict_interval, table),
        beside(lambda: peer.get_prediction(table).conf_int()),
    )
    yield (
        "marginal effects",
        model.margins,
        beside(lambda: peer.get_margeff(dummy=True).summary_frame()),
    )
    yield "influence", model.influence, beside(partial(_influence, peer))
    yield "summary", model.summary, beside(lambda: str(peer.summary()))
    yield (
        "save and load",
        lambda: (model.save(file), lk.load(file)),
        beside(lambda: (peer.save(file), sm.load(str(file)))),
    )
    yield "report", partial(model.report, file.with_suffix(".html")), {}


def _influence(result):
    """The columns that logitkit gives."""
    found = result.get_influence()
    return pd.DataFrame(
        {
            "hat": found.hat_matrix_diag, "cooks": found.cooks_distance[0],
            "probability": result.predict(), "pearson": result.resid_pearson,
            "deviance": result.resid_dev,
        }
    )  # fmt: skip


def _intervals(formula, rows):
    return lk.fit(formula, rows).conf_int()


def penalties_and_metrics(data):
    X, y = data.X, data.y
    for name, l1_ratio, solver in (("ridge", 0.0, "lbfgs"), ("lasso", 1.0, "newton-cd-gram")):
        keywords = {"cv": 5, "l1_ratios": [l1_ratio], "scoring": "neg_log_loss"}
        peer = partial(LogisticRegressionCV(solver=solver, **keywords).fit, X, y)
        ours = partial(lk.LogisticRegressionCV(**keywords).fit, X, y)
        yield f"cross-validated {name}", ours, {f"scikit-learn {solver}": peer}

    def warm_path():
        peer = LogisticRegression(warm_start=True)
        return [peer.set_params(C=1 / (alpha * len(y))).fit(X, y).coef_ for alpha in alphas]

    alphas = np.geomspace(10, 1e-4, 30)
    ours = partial(lk.path, X, y, alphas=alphas, l1_ratio=0, standardize=False, progress=False)
    yield "ridge path", ours, {"scikit-learn lbfgs": warm_path}
    fitted = LogisticRegression().fit(X, y)

    def scores():
        p = fitted.predict_proba(X)[:, 1]
        each = (
            metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss,
            metrics.brier_score_loss, metrics.roc_curve, calibration.calibration_curve,
        )  # fmt: skip
        return [metric(y, p) for metric in each]

    yield "evaluate", partial(lk.fit(X, y).evaluate, X, y), {"scikit-learn": scores}


def commands(data):
    def process(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, capture_output=True, cwd=data.folder)

    lk.fit(data.formula, data.table).save(data.folder / "model.json")
    smf.logit(data.formula, data.table).fit(disp=0).save(data.folder / "model.pickle")
    yield (
        "command: fit",
        process("-m", "logitkit", "fit", "rows.csv", data.formula),
        {"pandas and statsmodels": process("-c", FIT_SCRIPT, "rows.csv", data.formula)},
    )
    yield (
        "command: predict",
        process("-m", "logitkit", "predict", "model.json", "rows.csv", "-o", "out.csv"),
        {
            "pandas and statsmodels": process(
                "-c", PREDICT_SCRIPT, "model.pickle", "rows.csv", "out.csv"
            )
        },
    )
    peer = {"scikit-learn": process("-c", "import sklearn.linear_model")}
    yield "command: import", process("-c", "import logitkit"), peer


def race(ours, peers):
    """Our time, and the ratio to the fastest peer on the better of one thread and all."""
    entries = [Entry("", partial(warm_times, ours, None, BUDGET))]
    entries += [
        Entry(name, partial(warm_times, run, threads, BUDGET))
        for name, run in peers.items()
        for threads in ((None,) if name.startswith("pandas") else (1, None))
    ]
    ours()
    side_by_side(entries, ROUNDS)
    own = entries[0].seconds
    best = min(entries[1:], key=lambda entry: entry.seconds, default=None)
    return (
        (best.name.split()[0], f"{ms(own)} | {best.seconds / own:.1f}×")
        if best
        else ("-", f"{ms(own)} | -")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| job | peer | small | ratio | large | ratio |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        sets = [
            Data(arguments.seed, *SIZES[size], own)
            for size, own in zip(SIZES, (small, large), strict=True)
        ]
        for jobs in (fits_and_predictions, formulas, penalties_and_metrics, commands):
            for pair in zip(*map(jobs, sets), strict=True):
                name = pair[0][0]
                if not arguments.words or any(word in name for word in arguments.words):
                    (peer, first), (_, second) = (race(*job[1:]) for job in pair)
                    print(f"| {name} | {peer} | {first} | {second} |", flush=True)


if __name__ == "__main__":
    main()
