"""Why a statistic would not be valid for a fit, and what to do instead."""

from logitkit.errors import InferenceError
from logitkit.fitting.record import Fit


def of_errors(fit: Fit) -> str | None:
    """Why this fit has no valid standard errors, if it has none."""
    if fit.separating and fit.limit is None:
        return "Standard errors do not exist: the data are separated."
    if not fit.converged:
        return (
            "Standard errors are not available: they hold only at the optimum, which gradient "
            f"descent did not reach in {fit.steps:,} steps. Take more steps, or a lower "
            "rate if the loss goes up and down."
        )
    if fit.alpha:
        return (
            "A penalised model has no classical standard errors or p-values, because the "
            "penalty biases its coefficients. Fit without the penalty to get them."
        )
    if fit.at_bounds:
        return (
            "Classical standard errors and p-values do not hold where a coefficient is held at "
            "its bound. Fit without the bounds, or without that term, to get them."
        )
    if fit.weighting == "relative":
        return (
            "Standard errors depend on what the weights mean, which fractional or class weights "
            "leave open. Use logitkit.fit with weights= or sampling_weights=."
        )
    return None


def require_errors(fit: Fit) -> None:
    if reason := of_errors(fit):
        raise InferenceError(reason)


def require_likelihood(fit: Fit, is_robust: bool, subject: str, way_on: str) -> None:
    """For what rests on the likelihood being that of the data."""
    require_errors(fit)
    if fit.weighting == "sampling":
        raise InferenceError(
            f"{subject} does not hold under sampling weights, because the weighted likelihood is "
            f"not that of the data. {way_on}"
        )
    if is_robust:
        raise InferenceError(
            f"{subject} assumes that the model is right and its rows independent, which robust "
            f"errors do not. {way_on}"
        )
