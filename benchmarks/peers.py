"""The other libraries, as functions (problem, tolerance, threads) -> coefficients."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from problem import coefficients, log_loss, stack
from scipy import sparse

MAX_ITERATIONS = 2000


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    fit: object
    guess: float = 1e-4  # a tolerance near the one that passes, on a penalised problem
    serial: bool = False  # search for that tolerance on one thread, as more slow it down
    tight: float = 1e-10  # the tolerance at which it gives the best value
    python: str | None = None  # its own interpreter, if it cannot share logitkit's


def _scikit_learn(solver, problem, tolerance, threads, **options):
    from sklearn.linear_model import LogisticRegression

    options |= {"C": problem.C, "max_iter": 100 if solver in ("sag", "saga") else MAX_ITERATIONS}
    if problem.l1_ratio:
        options["l1_ratio"] = problem.l1_ratio
    if solver == "liblinear" and np.inf == problem.C:
        options["C"] = 1e12  # it cannot go without a penalty, so it gets one too weak to matter
    elif solver == "liblinear":
        # It penalises the intercept. A large scaling undoes that, but stalls the dual solver.
        options |= {"intercept_scaling": 1 if "dual" in options else 1000, "random_state": 0}
    model = LogisticRegression(solver=solver, tol=tolerance, **options)
    return coefficients(model.fit(problem.matrix(), problem.y))


def _intelex(solver, problem, tolerance, threads):
    from sklearnex.linear_model import LogisticRegression

    C = min(problem.C, 1e12)
    model = LogisticRegression(
        C=C, solver=solver, tol=tolerance, max_iter=MAX_ITERATIONS, n_jobs=threads
    )
    return coefficients(model.fit(problem.X, problem.y))


def _glum(solver, problem, tolerance, threads):
    from glum import GeneralizedLinearRegressor

    is_path = problem.grid is not None
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=problem.grid if is_path else problem.alphas[0],
        alpha_search=is_path,
        l1_ratio=problem.l1_ratio,
        solver=solver,
        gradient_tol=tolerance,
        max_iter=MAX_ITERATIONS,
    ).fit(problem.X, problem.y)
    return stack(model.intercept_path_, model.coef_path_) if is_path else coefficients(model)


def _skglm(problem, tolerance, threads):
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(tol=tolerance, warm_start=True)
    rows = []
    for alpha in problem.alphas:
        model.alpha = max(alpha, 1e-14)
        rows.append(coefficients(model.fit(problem.X, problem.y)))
    return np.vstack(rows)


def _statsmodels(method, problem, tolerance, threads, extras=True):
    from statsmodels.api import Logit

    X, y = problem.X, problem.y
    model = Logit(y, np.column_stack([np.ones(len(X)), X]), check_rank=extras)
    stop = {"tol": tolerance} if method == "newton" else {"pgtol": tolerance, "factr": 10}
    return model.fit(
        method=method, maxiter=MAX_ITERATIONS, disp=0, skip_hessian=not extras, **stop
    ).params


def _adelie_path(X, y, alphas, threads, **options):
    import adelie

    if sparse.issparse(X):
        X = adelie.matrix.sparse(X.tocsc(), method="naive", n_threads=threads)
    outcome = adelie.glm.binomial(y.astype(float))
    return adelie.grpnet(
        X,
        outcome,
        lmda_path=alphas,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
        **options,
    )


def _adelie(problem, tolerance, threads):
    options = {"alpha": problem.l1_ratio, "tol": tolerance, "irls_tol": tolerance}
    path = _adelie_path(problem.X, problem.y, problem.alphas, threads, **options)
    if len(path.intercepts) != len(problem.alphas):
        raise RuntimeError("the path stopped early")
    return stack(path.intercepts, path.betas.toarray())


def _adelie_cv(problem, tolerance, threads):
    """The whole job at adelie's defaults. Returns the held-out loss at each alpha.

    Its own `cv_grpnet` takes neither folds nor alphas.
    """
    X, y, alphas = problem.X, problem.y, problem.alphas
    losses = []
    for train, test in problem.folds.split(X, y):
        path = _adelie_path(X.T.take(train, axis=1).T, y[train], alphas, threads)
        used = np.unique(path.betas.indices)
        z = X[:, used][test] @ path.betas[:, used].toarray().T + path.intercepts
        losses.append(log_loss(z, y[test]))
    mean_loss = np.mean(losses, axis=0)
    _adelie_path(X, y, alphas[: mean_loss.argmin() + 1], threads)
    return mean_loss


def _solver(library, module, fit, solver, guess):
    return Peer(f"{library} {solver}", module, partial(fit, solver), guess)


_SCIKIT_LEARN = partial(_solver, "scikit-learn", "sklearn", _scikit_learn)
_INTELEX = partial(_solver, "scikit-learn-intelex", "sklearnex", _intelex)
_GLUM = partial(_solver, "glum", "glum", _glum)

CHOLESKY = _SCIKIT_LEARN("newton-cholesky", 1e-1)
NEWTON_CG = _SCIKIT_LEARN("newton-cg", 1e-5)
LBFGS = replace(_SCIKIT_LEARN("lbfgs", 1e-5), serial=True)
LIBLINEAR = _SCIKIT_LEARN("liblinear", 1e-4)
DUAL = Peer("scikit-learn liblinear, dual", "sklearn", partial(LIBLINEAR.fit, dual=True), 1)
NEWTON_CD = _SCIKIT_LEARN("newton-cd", 1e-5)
GRAM_CD = _SCIKIT_LEARN("newton-cd-gram", 1e-3)
SAG = _SCIKIT_LEARN("sag", 1e-3)
SAGA = _SCIKIT_LEARN("saga", 1e-3)
INTEL_LBFGS = _INTELEX("lbfgs", 1e-1)
INTEL_CG = _INTELEX("newton-cg", 1e-4)
GLUM_LS = _GLUM("irls-ls", 1e-2)
GLUM_CD = _GLUM("irls-cd", 1e-4)
GLUM_LBFGS = replace(_GLUM("lbfgs", 1e-4), serial=True)
SKGLM = Peer("skglm", "skglm", _skglm, guess=1e-5, tight=1e-8)
ADELIE = Peer("adelie", "adelie", _adelie, guess=1e-7, tight=1e-13)
ADELIE_CV = Peer("adelie", "adelie", _adelie_cv)
# "Bare" is without the rank check and the covariance.
_bare = partial(_statsmodels, extras=False)
STATSMODELS = [
    Peer("statsmodels newton", "statsmodels", partial(_statsmodels, "newton")),
    Peer("statsmodels newton, bare", "statsmodels", partial(_bare, "newton")),
    Peer("statsmodels lbfgs, bare", "statsmodels", partial(_bare, "lbfgs")),
]

# The likely winners come first, so that the others can be cut short. The first that is installed
# also gives the best value. Solvers that form the whole Hessian are left off the sparse problems,
# where it would take 20 GB or more, and intelex hands sparse input back to scikit-learn.
UNPENALISED = [
    replace(CHOLESKY, tight=1e-12), GLUM_LS, LBFGS, INTEL_LBFGS, INTEL_CG, NEWTON_CG, GLUM_LBFGS,
    *STATSMODELS, GRAM_CD, LIBLINEAR, SAG, SAGA, SKGLM,
]  # fmt: skip
FRAME = [GLUM_LS, CHOLESKY, GLUM_LBFGS, NEWTON_CG, LIBLINEAR, LBFGS, SAG, SAGA]
MULTINOMIAL = [INTEL_LBFGS, INTEL_CG, LBFGS, NEWTON_CG, CHOLESKY, SAG, SAGA]
SPARSE_RIDGE = [NEWTON_CG, GLUM_LBFGS, LIBLINEAR, DUAL, LBFGS, NEWTON_CD, SAG, SAGA, ADELIE]
SPARSE_LASSO = [ADELIE, SKGLM, NEWTON_CD, LIBLINEAR, SAGA]
PATH = [ADELIE, SKGLM, GLUM_CD]


def led_by(leader, peers):
    return [leader, *(peer for peer in peers if peer is not leader)]
