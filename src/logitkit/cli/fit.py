"""`logitkit fit`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import logitkit as lk
from logitkit.cli.console import say
from logitkit.cli.data_file import DataFile
from logitkit.cli.options import Missing, check_output, column
from logitkit.cli.record import Findings
from logitkit.errors import counted, listed, quoted
from logitkit.output.progress_line import showing_progress

Solver = Literal["auto", "gd"]
Cov = Literal["HC0", "HC1", "HC3", "cluster"]
Interval = Literal["wald", "profile"]
TermTest = Literal["lr", "wald"]


def fit(
    data: DataFile,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='In quotes: "outcome ~ term + term".')
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL.json", help="Save the model, for predict."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object instead of the summary.")
    ] = False,
    positive: Annotated[
        str | None,
        Option(
            metavar="VALUE", help="The outcome that is the event. Default: the later of the two."
        ),
    ] = None,
    missing: Annotated[Missing, Option(help="Refuse rows with gaps, or leave them out.")] = "error",
    weights: Annotated[str | None, column("How often each row occurred.")] = None,
    sampling_weights: Annotated[
        str | None, column("Survey weights; gives sandwich errors.")
    ] = None,
    trials: Annotated[str | None, column("The outcome counts successes out of this many.")] = None,
    offset: Annotated[str | None, column("Added to each row's log odds.")] = None,
    prevalence: Annotated[
        list[str] | None,
        Option(
            metavar="SHARE",
            help="For a case-control sample: the population's share of events, such as 0.02. "
            "Past two classes, repeat it as CLASS=SHARE.",
        ),
    ] = None,
    firth: Annotated[
        bool, Option("--firth", help="Firth's estimate, which is finite even on separated data.")
    ] = False,
    cov: Annotated[Cov | None, Option(help="Robust errors.", case_sensitive=False)] = None,
    cluster: Annotated[str | None, column("Errors that let rows with one value be alike.")] = None,
    ci: Annotated[
        Interval | None, Option(help="Intervals and p-values. Default: wald; profile for --firth.")
    ] = None,
    margins: Annotated[bool, Option("--margins", help="Add average marginal effects.")] = False,
    drop1: Annotated[bool, Option("--drop1", help="Add a test of each term.")] = False,
    test: Annotated[
        TermTest | None, Option(help="For --drop1. Default: lr; wald for --cov and --cluster.")
    ] = None,
    alpha: Annotated[float | None, Option(help="Strength of the penalty. Default: none.")] = None,
    cv: Annotated[bool, Option("--cv", help="Choose alpha by cross-validation.")] = False,
    l1_ratio: Annotated[float | None, Option(help="1 is the lasso (default), 0 is ridge.")] = None,
    folds: Annotated[int | None, Option(help="For --cv. Default: 10.")] = None,
    groups: Annotated[str | None, column("For --cv: rows that stay in one fold.")] = None,
    seed: Annotated[int | None, Option(help="For --cv: draws other folds. Default: 0.")] = None,
    penalty_factor: Annotated[
        list[str] | None,
        Option(metavar="TERM=F", help="Multiplies a term's penalty; 0 is none. May be repeated."),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="TERM=LOW:HIGH", help="Either side may be empty. May be repeated."),
    ] = None,
    standardize: Annotated[bool, Option(help="Penalise columns scaled to unit spread.")] = True,
    solver: Annotated[Solver, Option(help="gd is gradient descent.")] = "auto",
    learning_rate: Annotated[
        float | None, Option(help="For gd. Default: one that must converge, on rescaled columns.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="For gd: the most steps to take. Default: 1000.")
    ] = None,
) -> None:
    """Fit a model and print its summary.

    \b
    Text columns are categorical. In a formula:
      y ~ a + b          two terms          y ~ .        all other columns
      y ~ a * b          with interaction   y ~ C(a)     numbers as levels
      y ~ np.log(a)      a function         y ~ I(a^2)   arithmetic
      y ~ bs(a, df=4)    a spline           y ~ `a b`    a name with spaces
    """
    descent = None
    if solver == "gd":
        descent = lk.GradientDescent(
            learning_rate, lk.GradientDescent.steps if steps is None else steps
        )
    elif learning_rate is not None or steps is not None:
        raise lk.InputError("--learning-rate and --steps need --solver gd.")
    given: dict[str, Any] = {"folds": folds, "groups": groups, "seed": seed}
    search = {name: value for name, value in given.items() if value is not None}
    if cv and alpha is not None:
        raise lk.InputError("Give --alpha or --cv, which chooses it, but not both.")
    if search and not cv:
        raise lk.InputError("--folds, --groups and --seed need --cv.")
    if alpha is None and not cv and (l1_ratio is not None or penalty_factor):
        raise lk.InputError("--l1-ratio and --penalty-factor need --alpha or --cv.")
    if (cv or alpha) and (firth or cov or cluster is not None or drop1 or ci == "profile"):
        raise lk.InputError(
            "A penalised model has no classical errors or p-values, so --alpha and --cv do not go "
            "with --firth, --cov, --cluster, --ci profile or --drop1."
        )
    if cov is not None and (cov == "cluster") != (cluster is not None):
        raise lk.InputError("Give either --cov HC0, HC1 or HC3, or else --cluster with a column.")
    if test is not None and not drop1:
        raise lk.InputError("--test needs --drop1.")
    keywords: dict[str, Any] = {
        "positive": positive, "missing": missing, "weights": weights, "trials": trials,
        "sampling_weights": sampling_weights, "offset": offset, "standardize": standardize,
        "l1_ratio": 1.0 if l1_ratio is None else l1_ratio, "solver": descent,
        "penalty_factor": _by_term(penalty_factor, "TERM=FACTOR", float),
        "bounds": _by_term(bounds, "TERM=LOW:HIGH", _interval),
    }  # fmt: skip
    shares = _shares(prevalence) if prevalence else None
    check_output(output, data.path)
    with showing_progress():
        rows, chosen = data.open(), None  # read once, for all that needs the rows
        if cv:
            chosen = lk.cv(formula, rows, progress=False, **search, **keywords)
            model = chosen.model
        else:
            model = lk.fit(
                formula, rows, alpha=alpha or 0.0, firth=firth, cluster=cluster, **keywords
            )
        if cov is not None and cluster is None:
            model = model.with_cov(cov)
        if shares is not None:
            model = model.with_prevalence(shares)
            chosen = chosen and replace(chosen, model=model)
        findings = Findings(
            model, ci, chosen, model.margins() if margins else None,
            model.drop1(test) if drop1 else None,
        )  # fmt: skip
        shown = findings.as_json() if as_json else findings.as_text()
        if output is not None:
            model.save(output)
    if as_json and model.n_missing:
        say(f"Left out {counted(model.n_missing, 'row')} with missing values.")
    if not model.converged:
        say("Warning: gradient descent has not converged.")
    elif as_json and model.infinite:
        say(f"The data are separated: there is no finite estimate for {listed(model.infinite)}.")
    print(shown)


def _shares(settings: list[str]) -> Any:
    """One share, or a share for each class."""
    if len(settings) > 1:
        return _by_term(settings, "CLASS=SHARE", float)
    try:
        return float(settings[0])
    except ValueError:
        raise lk.InputError(
            f"--prevalence takes a share such as 0.02, not {quoted(settings[0])}. Past two "
            "classes, give CLASS=SHARE for each."
        ) from None


def _by_term(settings: list[str] | None, form: str, read: Callable[[str], Any]) -> Any:
    by_term = {}
    for setting in settings or ():
        term, _, value = setting.rpartition("=")
        try:
            by_term[term.strip()] = read(value)
        except ValueError:
            term = ""
        if not term:
            raise lk.InputError(f"{quoted(setting)} does not have the form {form}.")
    return by_term or None


def _interval(text: str) -> tuple[float | None, float | None]:
    low, high = (float(side) if side.strip() else None for side in text.split(":"))
    return low, high
