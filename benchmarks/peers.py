"""The other libraries, as functions (X, y, tolerance, threads) -> coefficients, intercept first."""

import importlib.util
from functools import partial

import numpy as np

MAX_ITERATIONS = 2000


def _coefficients(estimator):
    return np.concatenate([np.ravel(estimator.intercept_), np.ravel(estimator.coef_)])


def _scikit_learn(solver, X, y, tolerance, threads):
    from sklearn.linear_model import LogisticRegression

    # liblinear cannot go without a penalty, so it gets one too weak to matter.
    C = 1e12 if solver == "liblinear" else np.inf
    iterations = 100 if solver in ("sag", "saga") else MAX_ITERATIONS
    model = LogisticRegression(C=C, solver=solver, tol=tolerance, max_iter=iterations)
    return _coefficients(model.fit(X, y))


def _intelex(solver, X, y, tolerance, threads):
    from sklearnex.linear_model import LogisticRegression

    model = LogisticRegression(
        C=1e12, solver=solver, tol=tolerance, max_iter=MAX_ITERATIONS, n_jobs=threads
    )
    return _coefficients(model.fit(X, y))


def _glum(solver, X, y, tolerance, threads):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, solver=solver, gradient_tol=tolerance, max_iter=MAX_ITERATIONS
    )
    return _coefficients(model.fit(X, y))


def _skglm(X, y, tolerance, threads):
    from skglm import SparseLogisticRegression

    return _coefficients(SparseLogisticRegression(alpha=1e-14, tol=tolerance).fit(X, y))


def _statsmodels(method, X, y, tolerance, threads, extras=True):
    from statsmodels.api import Logit

    model = Logit(y, np.column_stack([np.ones(len(X)), X]), check_rank=extras)
    stop = {"tol": tolerance} if method == "newton" else {"pgtol": tolerance, "factr": 10}
    return model.fit(
        method=method, maxiter=MAX_ITERATIONS, disp=0, skip_hessian=not extras, **stop
    ).params


# The likely winners come first, so that the others can be cut short.
_PEERS = [
    ("sklearn", "scikit-learn newton-cholesky", partial(_scikit_learn, "newton-cholesky")),
    ("glum", "glum irls-ls", partial(_glum, "irls-ls")),
    ("sklearn", "scikit-learn lbfgs", partial(_scikit_learn, "lbfgs")),
    ("sklearnex", "scikit-learn-intelex lbfgs", partial(_intelex, "lbfgs")),
    ("sklearnex", "scikit-learn-intelex newton-cg", partial(_intelex, "newton-cg")),
    ("sklearn", "scikit-learn newton-cg", partial(_scikit_learn, "newton-cg")),
    ("glum", "glum lbfgs", partial(_glum, "lbfgs")),
    ("statsmodels", "statsmodels newton", partial(_statsmodels, "newton")),
    # "Bare" is without the rank check and the covariance.
    ("statsmodels", "statsmodels newton, bare", partial(_statsmodels, "newton", extras=False)),
    ("statsmodels", "statsmodels lbfgs, bare", partial(_statsmodels, "lbfgs", extras=False)),
    ("sklearn", "scikit-learn liblinear", partial(_scikit_learn, "liblinear")),
    ("sklearn", "scikit-learn sag", partial(_scikit_learn, "sag")),
    ("sklearn", "scikit-learn saga", partial(_scikit_learn, "saga")),
    ("skglm", "skglm", _skglm),
]

INSTALLED = {name: fit for module, name, fit in _PEERS if importlib.util.find_spec(module)}
MISSING = [name for _, name, _ in _PEERS if name not in INSTALLED]
