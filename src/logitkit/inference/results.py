"""All that is known of a fit, and the choice between its kinds of errors and intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.arguments import check_choice
from logitkit.design.encoding import Encoding
from logitkit.design.response import Outcome
from logitkit.errors import ConvergenceError, InferenceError, InputError, quoted
from logitkit.fitting.record import Fit
from logitkit.inference import profile, refusals, wald
from logitkit.inference.covariance import Covariance, root_at, to_raw
from logitkit.inference.profile import Profile
from logitkit.inference.sandwich import Kind
from logitkit.inference.training import Training
from logitkit.typedefs import Array, Label

Method = Literal["wald", "profile"]
USUAL_LEVEL = 0.95
_KINDS: dict[str, Kind | None] = {"hc0": "HC0", "hc1": "HC1", "hc3": "HC3", "classical": None}


class Uncertainty(NamedTuple):
    """For each flat coefficient; NaN where it is refused, and then `note` says why."""

    se: Array
    z: Array
    bounds: Array
    method: Method
    note: str | None


@dataclass(frozen=True, slots=True)
class RowColumns:
    """The columns that a fit took these from, if it was given names. The model file stores it."""

    weights: str | None = None
    trials: str | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> RowColumns:
        weights, sampling, trials = (
            name if isinstance(name := keywords.get(role), str) else None
            for role in ("weights", "sampling_weights", "trials")
        )
        return cls(weights or sampling, trials)


@dataclass
class Results:
    fit: Fit
    encoding: Encoding
    outcome: Outcome
    covariance: Covariance
    training: Training
    row_columns: RowColumns
    firth_profile: Profile | None = None  # at the usual level, once it has been needed

    def coefficient_classes(self) -> list[Label]:
        """The class of each row of a multinomial `coef`."""
        return list(self.outcome.classes[-len(self.fit.coef) :])

    def flat_names(self) -> list[str]:
        terms = self.encoding.terms()
        if self.fit.coef.ndim == 1:
            return terms
        return [f"{label}: {term}" for label in self.coefficient_classes() for term in terms]

    def se(self) -> Array:
        return np.asarray(np.sqrt(self.covariance.spread().matrix.diagonal()))

    def intervals(self, level: float, method: str | None) -> Array:
        if self._method(method) == "wald":
            return wald.interval(self.fit.coef.ravel(), self.se(), level)
        if (
            self.firth_profile is not None
            and level == USUAL_LEVEL
            and not self.covariance.is_robust
        ):
            return self._moved(self.firth_profile.intervals)
        with self._rows_for_profile(level) as fitted:
            return self._moved(profile.intervals(fitted, level))

    def uncertainty(self, level: float, asked: str | None) -> Uncertainty:
        """A method that is asked for is given or refused; the default is given as far as can be."""
        coef, method = self.fit.coef.ravel(), self._method(asked)
        se = np.full(coef.size, math.nan)
        unknown = wald.interval(coef, se, level)
        try:
            se = self.se()
            if method == "wald":
                with np.errstate(all="ignore"):
                    return Uncertainty(se, coef / se, wald.interval(coef, se, level), method, None)
            found = self._profile(level)
            z = found.z.copy()
            if self.fit.prevalence:  # the test was of the sample's intercept
                z[:: self.fit.coef.shape[-1]] = math.nan
            return Uncertainty(se, z, self._moved(found.intervals), method, None)
        except (InferenceError, ConvergenceError) as refusal:
            if asked is not None and method == "profile":
                raise
            return Uncertainty(se, unknown[:, 0], unknown, method, str(refusal))

    def settle(self) -> str | None:
        """Computes what the summary needs the rows for. If that is lost, says why."""
        return None if refusals.of_errors(self.fit) else self.uncertainty(USUAL_LEVEL, None).note

    def with_cov(self, kind: Any, cluster: Any) -> Results:
        chosen = _checked_kind(kind, cluster)
        refusals.require_errors(self.fit)
        if chosen is None and self.covariance.choice is None:
            return self
        with self.training.rows("Changing the errors") as fitted:
            if self.fit.firth and chosen is not None and fitted.is_separated_without_firth():
                raise InferenceError(
                    "Robust errors do not hold on separated data, even after Firth's fit: the "
                    "separated rows have no residuals to show their variance. Use its profile "
                    "intervals, or fit without firth to get robust errors for the finite terms."
                )
            return replace(self, covariance=Covariance.chosen(fitted, chosen, cluster))

    def information_root(self) -> Array:
        """A root of the classical covariance, whichever errors are chosen."""
        if not self.covariance.is_robust or refusals.of_errors(self.fit):
            return self.covariance.spread().root
        with self.training.rows("With robust errors, this") as fitted:
            loss = fitted.optimum.loss
            return to_raw(loss, root_at(fitted.optimum, fitted.point.hessian))

    def _moved(self, intervals: Array) -> Array:
        """From those of the fit itself, to any prevalence that it has been moved to."""
        moved = intervals.copy()
        moved[:: self.fit.coef.shape[-1]] += self.fit.intercept_shift()[..., None]
        return moved

    def _method(self, asked: str | None) -> Method:
        if asked is None:
            return "profile" if self.fit.firth and not self.covariance.is_robust else "wald"
        check_choice("method", asked, ("wald", "profile"))
        return "wald" if asked == "wald" else "profile"

    def _profile(self, level: float) -> Profile:
        is_kept = self.fit.firth and level == USUAL_LEVEL and not self.covariance.is_robust
        if is_kept and self.firth_profile is not None:
            return self.firth_profile
        with self._rows_for_profile(level) as fitted:
            found = profile.profile(fitted, level)
        if is_kept:
            self.firth_profile = found
        return found

    def _rows_for_profile(self, level: float) -> Any:
        wald.quantile(level)
        subject, way_on = "A profile interval", 'Use method="wald"'
        refusals.require_likelihood(self.fit, self.covariance.is_robust, subject, f"{way_on}.")
        return self.training.rows(subject, f", or {way_on.lower()}")

    def __getstate__(self) -> dict[str, Any]:
        if self.fit.firth:
            self.settle()
        return self.__dict__


def _checked_kind(kind: Any, cluster: Any) -> Kind | None:
    spelled = kind.lower() if isinstance(kind, str) else kind
    if cluster is not None:
        if spelled is not None and not (isinstance(spelled, str) and spelled == "cluster"):
            raise InputError("Give a kind of errors or a cluster, not both.")
        return "cluster"
    if not (isinstance(spelled, str) and spelled in _KINDS):
        raise InputError(
            "with_cov takes 'HC0', 'HC1', 'HC3' or 'classical', or else cluster= with a column; "
            f"not {quoted(kind)}."
        )
    return _KINDS[spelled]
