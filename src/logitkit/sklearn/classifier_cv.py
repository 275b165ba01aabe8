"""`LogisticRegressionCV`."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from logitkit.design.limits import MAX_ALPHAS, check_memory
from logitkit.errors import InputError, listed, quoted
from logitkit.fitting import cross_validation
from logitkit.fitting.estimate import computing
from logitkit.fitting.folds import Fold, Part, make_folds
from logitkit.fitting.options import Options
from logitkit.fitting.path import trace
from logitkit.sklearn.base import Classifier, Training, in_this_door, l1_ratio_of, with_every_class
from logitkit.typedefs import Array

# From 1.10, scikit-learn's own class has simpler attributes by default.
_HAS_LEGACY_DEFAULT = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 10)
_UNSET = ("warn", "deprecated")


class LogisticRegressionCV(Classifier):
    """scikit-learn's `LogisticRegressionCV`, solved exactly and scored by log loss.

    The parameters are scikit-learn's; see `LogisticRegression` for those that change nothing.
    `alphas` is another way to give 1 / Cs. Without `scoring`, C is chosen by log loss and `score`
    is the accuracy.

    Attributes
    ----------
    coef_, intercept_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    C_, Cs_, alpha_, alphas_, l1_ratio_, l1_ratios_, scores_, coefs_paths_, n_iter_
        In the shapes of the installed scikit-learn, unless `use_legacy_attributes` is set.
    model_ : Model
        The logitkit model fitted on all rows, if `refit`.

    Examples
    --------
    >>> import logitkit as lk
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["a", "a", "a", "b", "b", "b"]
    >>> lk.LogisticRegressionCV(cv=3).fit(X, y).predict([[0.5], [4.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        penalty: str | None = "deprecated",
        fit_intercept: bool = True,
        class_weight: Any = None,
        use_legacy_attributes: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        dual: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.Cs, self.alphas, self.l1_ratios, self.penalty = Cs, alphas, l1_ratios, penalty
        self.cv, self.scoring, self.refit = cv, scoring, refit
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.use_legacy_attributes = use_legacy_attributes
        self.solver, self.tol, self.max_iter, self.dual = solver, tol, max_iter, dual
        self.n_jobs, self.verbose = n_jobs, verbose
        self.intercept_scaling, self.random_state = intercept_scaling, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose C and `l1_ratio`, fit, and return the classifier. `groups=` goes to `cv`."""
        split_params, score_params = self._routed("fit", sample_weight, params)
        with in_this_door():
            strengths, ratios = self._strengths(), self._l1_ratios()
            training = self._read(X, y, sample_weight)
            splitter = check_cv(self.cv, training.y, classifier=True)
            splits = list(splitter.split(X, training.y, **split_params))
            with computing(training.design):
                paths, scores = self._search(training, splits, strengths, ratios)
            if self._scorer() is not None:
                scores = self._scored(paths, X, training.y, splits, score_params)
            best = self._choose(training, paths, scores, strengths, ratios)
        self._describe(paths, scores, strengths, ratios, *best)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring` if that was given, and else the accuracy."""
        scorer = self._scorer() or get_scorer("accuracy")
        return float(scorer(self, X, y, **self._routed("score", sample_weight, params)[1]))

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the keywords of `fit` and `score`."""
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(
                scorer=self._scorer(), method_mapping=to_scorer.add(caller="score", callee="score")
            )
        )

    def _search(
        self, training: Training, splits: list[Any], strengths: Array, ratios: list[float]
    ) -> tuple[Array, Array]:
        """Coefficients and negative log losses, by fold, ratio and strength."""
        design, order = training.design, np.argsort(-strengths, kind="stable")
        y, n_scores = design.response.y, len(design.response.class_shares) or 1
        shape = (len(splits), len(ratios), len(strengths), n_scores)
        n_terms = design.X.shape[1] + design.encoding.intercept
        check_memory(int(np.prod(shape)) * n_terms, "The coefficients of all folds")
        paths, scores = np.empty((*shape, n_terms)), np.empty(shape[:3])
        folds = make_folds(design, splits, 0)
        weights = np.ones(len(y)) if training.sample_weights is None else training.sample_weights
        for i, (fold, (_, test)) in enumerate(zip(folds, splits, strict=True)):
            held_out = np.zeros(len(y))  # class weights count in training only
            held_out[test] = weights[test]
            trained = with_every_class(y.astype(np.intp), fold.training.weights)
            folds[i] = Fold(Part(y, trained), Part(y, held_out))
        cross_validation.refuse_lacking_class(design, folds)

        def fill(i: int) -> None:
            part, held_out = folds[i]
            total = training.total * part.weights.sum() / design.response.total
            for j, ratio in enumerate(ratios):
                options = Options(l1_ratio=ratio, standardize=False, allow_separation=True)
                problem = cross_validation.training_problem(design, options, part)
                coefs = np.array(list(trace(problem, options, strengths[order] / total)))
                losses = cross_validation.summed_losses(problem, coefs, held_out)
                paths[i, j, order] = coefs.reshape(len(coefs), n_scores, -1)
                scores[i, j, order] = -losses / (held_out.weights.sum() or 1.0)

        list(cross_validation.each_fold(design, fill, range(len(folds))))
        return paths, scores

    def _scored(
        self, paths: Array, X: Any, y: Array, splits: list[Any], params: dict[str, Any]
    ) -> Array:
        scores, scorer, trial = np.empty(paths.shape[:3]), self._scorer(), copy.copy(self)
        X = X.tocsr() if hasattr(X, "tocsr") else X
        for i, (_, test) in enumerate(splits):
            rows = _safe_indexing(X, test)
            own = {
                name: _safe_indexing(value, test) if np.shape(value)[:1] == y.shape else value
                for name, value in params.items()
            }
            for place in np.ndindex(paths.shape[1:3]):
                trial._set_coef(paths[i][place])
                scores[i][place] = scorer(trial, rows, y[test], **own)
        return scores

    def _choose(
        self, training: Training, paths: Array, scores: Array, strengths: Array, ratios: list[float]
    ) -> tuple[float, float]:
        """Sets the coefficients. Returns C and the ratio; ties go to the earliest C."""
        by_strength = np.nan_to_num(scores, nan=-np.inf).swapaxes(1, 2).reshape(len(scores), -1)
        best = by_strength.sum(axis=0).argmax() if self.refit else by_strength.argmax(axis=1)
        k, j = np.divmod(best, len(ratios))
        if self.refit:
            self._fit(training, float(strengths[k]), ratios[j])
        else:
            self.__dict__.pop("model_", None)
            self._set_coef(paths[np.arange(len(paths)), j, k].mean(axis=0))
        return float(np.mean(_inverse(strengths)[k])), float(np.mean(np.array(ratios)[j]))

    def _describe(
        self, paths: Array, scores: Array, strengths: Array, ratios: list[float], C: float,
        ratio: float,
    ) -> None:  # fmt: skip
        is_legacy = self.use_legacy_attributes
        is_legacy = _HAS_LEGACY_DEFAULT if is_legacy in _UNSET else is_legacy
        no_ratios = _HAS_LEGACY_DEFAULT and _is_unset(self.l1_ratios)
        self.alphas_, self.Cs_ = strengths, _inverse(strengths)
        self.l1_ratios_ = np.array([None] if no_ratios else ratios)
        if self.fit_intercept:  # scikit-learn has it last
            paths = np.roll(paths, -1, axis=-1)
        best: list[Any] = [C, float(_inverse(np.array(C))), ratio]
        results: list[Any] = [paths, scores, np.ones(scores.shape, np.int32)]
        if is_legacy:
            labels = self.classes_[-paths.shape[3] :]
            best[2] = None if no_ratios and self.refit else ratio
            best = [np.array([value] * len(labels)) for value in best]
            paths, scores, steps = (r[:, 0] if no_ratios else r.swapaxes(1, 2) for r in results)
            by_class = {label: paths[..., k, :] for k, label in enumerate(labels)}
            results = [by_class, dict.fromkeys(labels, scores), steps[None]]
        self.C_, self.alpha_, self.l1_ratio_ = best
        self.coefs_paths_, self.scores_, self.n_iter_ = results

    def _strengths(self) -> Array:
        """The values of 1 / C."""
        has_cs, has_alphas = (
            not (_is_unset(given) or (isinstance(given, Integral) and given == 10))
            for given in (self.Cs, self.alphas)
        )
        if has_cs and has_alphas:
            raise InputError("Set Cs or alphas, which are 1 / Cs, but not both.")
        given = self.Cs if has_cs else self.alphas if has_alphas else 10
        if isinstance(given, Integral) and 0 < int(given) <= MAX_ALPHAS:
            return _inverse(np.logspace(-4, 4, int(given)))
        values = np.array(given, np.float64)
        strengths = _inverse(values) if has_cs else values
        if values.ndim != 1 or not (
            len(values) and ((strengths >= 0) & (strengths < np.inf)).all()
        ):
            name = "Cs" if has_cs else "alphas"
            raise InputError(f"{name} must be a count or positive numbers, not {quoted(given)}.")
        return strengths

    def _l1_ratios(self) -> list[float]:
        given = [None] if _is_unset(self.l1_ratios) else list(self.l1_ratios)
        if not given or self.penalty is None:
            raise InputError("There is nothing to choose from: give l1_ratios and a penalty.")
        return [l1_ratio_of(self.penalty, ratio) for ratio in given]

    def _scorer(self) -> Any:
        return None if _is_unset(self.scoring) else get_scorer(self.scoring)

    def _routed(
        self, method: str, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the splitter and for the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            to_scorer = weights if self._scorer() is None else routed.scorer.score
            return routed.splitter.split if method == "fit" else {}, to_scorer
        if unknown := set(params) - ({"groups"} if method == "fit" else set()):
            raise InputError(
                f"Passing {listed(sorted(unknown))} to {method} is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return params, weights


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in _UNSET)


def _inverse(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / values)
