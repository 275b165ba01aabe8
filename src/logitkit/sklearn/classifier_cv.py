"""`LogisticRegressionCV`."""

import copy
import inspect
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils import metadata_routing as routing

from logitkit.design.limits import MAX_ALPHAS, check_memory
from logitkit.devices import to_host
from logitkit.errors import InputError, listed, quoted
from logitkit.fitting import cross_validation
from logitkit.fitting.estimate import computing
from logitkit.fitting.folds import Fold, Part, check_fold_count, make_folds
from logitkit.fitting.options import Options
from logitkit.fitting.path.tracing import trace
from logitkit.matrix.device import DeviceMatrix
from logitkit.sklearn.base import (
    UNSET,
    Classifier,
    Training,
    for_metrics,
    in_this_door,
    l1_ratio_of,
    with_every_class,
)
from logitkit.typedefs import Array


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
        As in scikit-learn.
    model_ : Model
        The logitkit model fitted on all rows, if `refit`.

    Examples
    --------
    >>> import logitkit as lk
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["a", "a", "a", "b", "b", "b"]
    >>> lk.LogisticRegressionCV(cv=3).fit(X, y).predict([[0.5], [4.5]]).tolist()
    ['a', 'b']
    """

    # Under metadata routing, it is the scorer that asks for the weights of `score`.
    __metadata_request__score: ClassVar = {"sample_weight": routing.UNUSED}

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
        with in_this_door():
            grid, ratios = self._grid(), self._l1_ratios()
            training = self._read(X, y, sample_weight)
        split_params, score_params = self._routed("fit", training.weights, params)
        self.Cs_, self.alphas_ = grid
        with in_this_door():
            splitter = check_cv(self.cv, training.y, classifier=True)
            check_fold_count(splitter, training.y, split_params.get("groups"))
            splits = list(splitter.split(X, training.y, **split_params))
            with computing(training.design):
                paths, scores = self._search(training, splits, ratios)
            if not self._is_by_log_loss():
                scores = self._scored(paths, X, training.y, splits, score_params)
            best = self._choose(training, paths, scores, ratios)
        self._describe(paths, scores, ratios, *best)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring` if that was given, and else the accuracy."""
        params = self._routed("score", sample_weight, params)[1]
        self._dense_coef()  # a scorer would not say that the fit is missing
        return float(self._scorer()(self, for_metrics(X), to_host(y), **params))

    def get_metadata_routing(self) -> Any:
        """Where scikit-learn's metadata routing sends the keywords of `fit` and `score`."""
        owner, scorer = type(self).__name__, self._scorer()
        if _is_unset(self.scoring):
            scorer = routing.MetadataRequest(owner=owner)
            scorer.score.add_request(param="sample_weight", alias=True)
        to_splitter = routing.MethodMapping().add(caller="fit", callee="split")
        to_scorer = routing.MethodMapping().add(caller="fit", callee="score")
        return (
            routing.MetadataRouter(owner=owner)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=to_splitter)
            .add(scorer=scorer, method_mapping=to_scorer.add(caller="score", callee="score"))
        )

    def _search(
        self, training: Training, splits: list[Any], ratios: list[float]
    ) -> tuple[Array, Array]:
        """Coefficients and negative log losses, by fold, ratio and strength."""
        strengths, weights = self.alphas_, training.weights
        design, order = training.design, np.argsort(-strengths, kind="stable")
        y, n_scores = design.response.y, len(design.response.class_shares) or 1
        shape = (len(splits), len(ratios), len(strengths), n_scores)
        n_terms = design.X.shape[1] + design.encoding.intercept
        check_memory(int(np.prod(shape)) * n_terms, "The coefficients of all folds")
        paths, scores = np.empty((*shape, n_terms)), np.empty(shape[:3])
        folds = make_folds(design, splits, 0)
        for i, (fold, (_, test)) in enumerate(zip(folds, splits, strict=True)):
            held_out = np.zeros(len(y))
            held_out[test] = 1.0 if weights is None else weights[test]
            trained = fold.training.weights
            if n_scores > 1:  # a class that was not trained on has an endless loss at any C
                codes = y.astype(np.intp)
                held_out[np.bincount(codes, trained)[codes] == 0] = 0.0
                trained = with_every_class(codes, trained)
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
                paths[i, j, order] = problem.all_terms(coefs).reshape(len(coefs), n_scores, -1)
                scores[i, j, order] = -losses / (held_out.weights.sum() or 1.0)

        list(cross_validation.each_fold(design, fill, range(len(folds))))
        return paths, scores

    def _scored(
        self, paths: Array, X: Any, y: Array, splits: list[Any], params: dict[str, Any]
    ) -> Array:
        scores, trial = np.empty(paths.shape[:3]), copy.copy(self)
        scorer = _knowing_classes(self._scorer(), self.classes_)
        X = X.tocsr() if hasattr(X, "tocsr") else for_metrics(X)
        for i, (_, test) in enumerate(splits):
            rows = X[np.asarray(test)] if isinstance(X, DeviceMatrix) else _safe_indexing(X, test)
            own = {
                name: _safe_indexing(value, test) if np.shape(value)[:1] == y.shape else value
                for name, value in params.items()
            }
            for place in np.ndindex(paths.shape[1:3]):
                trial._set_coef(paths[i][place])
                scores[i][place] = scorer(trial, rows, y[test], **own)
        return scores

    def _choose(
        self, training: Training, paths: Array, scores: Array, ratios: list[float]
    ) -> tuple[float, float, float]:
        """Sets the coefficients. Returns C, alpha and the ratio; ties go to the earliest C."""
        by_strength = np.nan_to_num(scores, nan=-np.inf).swapaxes(1, 2).reshape(len(scores), -1)
        best = by_strength.sum(axis=0).argmax() if self.refit else by_strength.argmax(axis=1)
        k, j = np.divmod(best, len(ratios))
        if self.refit:
            self._fit(training, float(self.alphas_[k]), ratios[j])
        else:
            self.__dict__.pop("model_", None)
            self._set_coef(paths[np.arange(len(paths)), j, k].mean(axis=0))
        C: Any = self.Cs_[k].mean()
        alpha: Any = self.alphas_[k].mean()
        if not self.refit:  # scikit-learn averages whichever was given
            C, alpha = (_inverse(alpha), alpha) if self._is_by_alpha() else (C, _inverse(C))
        return float(C), float(alpha), float(np.mean(np.array(ratios)[j]))

    def _describe(
        self, paths: Array, scores: Array, ratios: list[float], C: float, alpha: float, ratio: float
    ) -> None:
        self.l1_ratios_ = np.array(ratios)
        if self.fit_intercept:  # scikit-learn has it last
            paths = np.roll(paths, -1, axis=-1)
        best: list[Any] = [C, alpha, ratio]
        results: list[Any] = [paths, scores, np.ones(scores.shape, np.int32)]
        if self.use_legacy_attributes not in UNSET and self.use_legacy_attributes:
            labels = self.classes_[-paths.shape[3] :]
            best = [np.array([value] * len(labels)) for value in best]
            paths, scores, steps = (result.swapaxes(1, 2) for result in results)
            by_class = {label: paths[..., k, :] for k, label in enumerate(labels)}
            results = [by_class, dict.fromkeys(labels, scores), steps[None]]
        self.C_, self.alpha_, self.l1_ratio_ = best
        self.coefs_paths_, self.scores_, self.n_iter_ = results

    def _grid(self) -> tuple[Array, Array]:
        """The values of C and of 1 / C. Those that were given are kept to the last digit."""
        if _is_given(self.Cs) and _is_given(self.alphas):
            raise InputError("Set Cs or alphas, which are 1 / Cs, but not both.")
        by_alpha = self._is_by_alpha()
        name, given = ("alphas", self.alphas) if by_alpha else ("Cs", self.Cs)
        given = 10 if _is_unset(given) else given
        if isinstance(given, Integral) and 0 < int(given) <= MAX_ALPHAS:
            given = np.logspace(*((4, -4) if by_alpha else (-4, 4)), int(given))
        values = np.array(given, np.float64)
        Cs, alphas = (_inverse(values), values) if by_alpha else (values, _inverse(values))
        if not (values.ndim == 1 and len(values) and (Cs > 0).all()):
            raise InputError(f"{name} must be a count or positive numbers, not {quoted(given)}.")
        return Cs, alphas

    def _l1_ratios(self) -> list[float]:
        given: Any = [None] if _is_unset(self.l1_ratios) else self.l1_ratios
        if np.ndim(given) != 1:
            raise InputError(f"l1_ratios must be a list of numbers, not {quoted(given)}.")
        if not len(given) or self.penalty is None:
            raise InputError("There is nothing to choose from: give l1_ratios and a penalty.")
        return [l1_ratio_of(self.penalty, ratio) for ratio in given]

    def _is_by_alpha(self) -> bool:
        return _is_given(self.alphas) or not _is_given(self.Cs)

    def _is_by_log_loss(self) -> bool:
        """Whether the scores are those that the search gets for nothing."""
        return _is_unset(self.scoring) or self.scoring == "neg_log_loss"

    def _scorer(self) -> Any:
        with in_this_door():
            return get_scorer("accuracy" if _is_unset(self.scoring) else self.scoring)

    def _routed(
        self, method: str, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the splitter and for the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": to_host(sample_weight)}
        params = {name: to_host(value) for name, value in params.items()}
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = routing.process_routing(self, method, **weights, **params)
            return routed.splitter.split if method == "fit" else {}, routed.scorer.score
        if unknown := set(params) - ({"groups"} if method == "fit" else set()):
            raise InputError(
                f"Passing {listed(sorted(unknown))} to {method} is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return params, weights


def _knowing_classes(scorer: Any, classes: Array) -> Any:
    """Tells a metric the classes, as scikit-learn does, because a held-out fold may lack one."""
    takes = inspect.signature(scorer._score_func).parameters if hasattr(scorer, "_kwargs") else ()
    if "labels" not in takes:
        return scorer
    event = {"pos_label": classes[1]} if len(classes) == 2 and "pos_label" in takes else {}
    scorer = copy.copy(scorer)
    scorer._kwargs = {"labels": classes, **event, **scorer._kwargs}
    return scorer


def _is_given(grid: Any) -> bool:
    return not (_is_unset(grid) or (isinstance(grid, Integral) and grid == 10))


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in UNSET)


def _inverse(values: Any) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(1 / values)
