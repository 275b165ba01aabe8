"""Times whole jobs of inference, each side at its defaults, and prints Markdown tables.

    python benchmarks/jobs.py [--seed N]

The method is in docs/benchmarks.md. Run nothing else meanwhile.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from firthmodels import FirthLogisticRegression
from scipy.special import expit
from timing import Entry, entry_for, ms, side_by_side, warm_times

import logitkit as lk

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
ROUNDS = 5
AGREEMENT = 2e-3  # in standard errors; firthmodels stops at about a tenth of this


def gaussian(seed, n, p, intercept=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, (rng.random(n) < expit(intercept + X @ rng.normal(size=p) / np.sqrt(p))).astype(int)


def formula_job(formula, frame):
    def ours():
        model = lk.fit(formula, frame)
        return model.terms, model.coef, model.se

    def peer():
        result = smf.logit(formula, frame).fit(disp=0)
        return result.params, result.bse

    (terms, coef, se), (params, _) = ours(), peer()
    return ours, peer, np.abs(coef - params[terms].to_numpy()) / se


def firth_job(X, y):
    def ours():
        return lk.fit(X, y, firth=True).conf_int()

    def peer():
        return FirthLogisticRegression().fit(X, y).conf_int(method="pl")

    gaps = np.abs(ours() - np.roll(peer(), 1, axis=0)).T  # its intercept comes last
    return ours, peer, gaps / lk.fit(X, y, firth=True).se


def against_peer(name, peer_name, target, job):
    ours, peer, gaps = job
    if not gaps.max() < AGREEMENT:
        raise SystemExit(f"{name}: {peer_name} differs by {gaps.max():.1e} standard errors.")
    entries = [entry_for("logitkit", ours)]
    entries += [Entry(peer_name, partial(warm_times, peer, threads)) for threads in (1, None)]
    side_by_side(entries, ROUNDS)
    own, other = entries[0].seconds, min(entry.seconds for entry in entries[1:])
    goal = f"{target}×{' (missed)' * (other / own < target)}" if target else "-"
    print(f"| {name} | {peer_name} | {ms(other)} | {ms(own)} | {other / own:.1f}× | {goal} |")


def against_itself(name, job, baseline_name, baseline):
    entries = [entry_for(name, job), entry_for(baseline_name, baseline)]
    side_by_side(entries, ROUNDS)
    own, base = (entry.seconds for entry in entries)
    print(f"| {name} | {ms(own)} | {baseline_name} | {ms(base)} | {own / base:.1f} |")


def without_pure_levels(frame, outcome, columns):
    for column in columns:
        frame = frame[frame.groupby(column)[outcome].transform("nunique") > 1]
    return frame.reset_index(drop=True)


def separation(name, formula, frame, like_formula, like_frame):
    assert lk.fit(formula, frame).infinite
    like = lk.fit(like_formula, like_frame)
    assert not like.infinite + like.dropped
    against_itself(
        name, lambda: lk.fit(formula, frame).se,
        "without them", lambda: lk.fit(like_formula, like_frame).se,
    )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore")
    flights = pd.read_csv(SHARED / "flights.csv.gz")
    adult = pd.read_csv(SHARED / "adult.csv.gz").drop(columns="split").dropna()

    print("| job | peer | its time | logitkit | ratio | target |\n" + "| --- " * 6 + "|")
    sample = pd.read_csv(ROOT / "examples" / "flights.csv")
    formula = "late ~ dep_delay + np.log(distance) + origin"
    job = formula_job(formula, sample)
    against_peer("formula with errors, 5,000 rows", "statsmodels", 5, job)
    job = formula_job(f"{formula} + carrier + weekday", flights)
    against_peer("formula with errors, 327,346 rows, 3 factors", "statsmodels", 20, job)
    for name, target, shape in [
        ("1,000 × 50", 2, (1000, 50)),
        ("1,000 × 50, rare events", 2, (1000, 50, -3.0)),
        ("100 × 5", None, (100, 5)),
    ]:
        job = firth_job(*gaussian(seed, *shape))
        against_peer(f"Firth with profile intervals, {name}", "firthmodels", target, job)

    print("\n| job | its time | beside | its time | times as long |\n" + "| --- " * 5 + "|")
    X, y = gaussian(seed, 100_000, 49)
    model, cold = lk.fit(X, y), partial(lk.fit, X, y)
    profile = partial(model.conf_int, method="profile")
    against_itself("profile intervals, 50 terms on 100,000 rows", profile, "one cold fit", cold)
    against_itself("`drop1` of the same", model.drop1, "one cold fit", cold)
    formula, like = "late ~ dest + hour", without_pure_levels(flights, "late", ["dest"])
    separation("flights, with a separated destination", formula, flights, formula, like)
    like = without_pure_levels(adult, "over_50k", adult.select_dtypes(exclude="number"))
    name = "adult, with an aliased column and a separated level"
    separation(name, "over_50k ~ .", adult, "over_50k ~ . - education_num", like)
    rng, n = np.random.default_rng(seed), 200_000
    levels = pd.Categorical(rng.zipf(1.3, n) % 1000)
    frame = pd.DataFrame({"g": levels, "x": rng.normal(size=n), "y": rng.random(n) < 0.04})
    like, name = without_pure_levels(frame, "y", ["g"]), "1,000 levels, many of them separated"
    separation(name, "y ~ g + x", frame, "y ~ g + x", like)


if __name__ == "__main__":
    main()
