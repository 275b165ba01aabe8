"""Tests of terms and of nested models: which test applies, and to what."""

import math
from typing import Any

import numpy as np

from logitkit.arguments import check_choice
from logitkit.errors import InferenceError, listed
from logitkit.inference import likelihood_ratio, refusals
from logitkit.inference.hypotheses import ChiSquared, is_infinite, of_columns, wald_test
from logitkit.inference.results import Results

_SUBJECT = "A likelihood-ratio test"
_SAME_ROWS = (
    "Leave out the rows that have a gap in either model's columns, and fit both to the rest, in "
    "one order and with the same outcome and weights."
)


def drop1(results: Results, test: str | None) -> tuple[dict[str, Any], str]:
    """The columns of the table, and which test it holds."""
    fit, terms = results.fit, results.encoding.outermost_terms()
    check_choice("test", test, (None, "lr", "wald"))
    if test is None:
        test = "lr" if results.covariance.choice is None else "wald"
    if test == "wald":
        tests = [_wald_test_of(results, columns) for columns in terms.values()]
    else:
        way_on = 'Use drop1(test="wald")'
        refusals.require_likelihood(fit, results.covariance.is_robust, _SUBJECT, f"{way_on}.")
        with results.training.rows(_SUBJECT, f", or {way_on.lower()}") as fitted:
            tests = likelihood_ratio.without(fitted, list(terms.values()))
    return {
        "term": list(terms),
        "df": np.array([own.df for own in tests], int),
        "statistic": np.array([own.statistic for own in tests]),
        "p_value": np.array([own.p_value for own in tests]),
    }, test


def _wald_test_of(results: Results, columns: list[int]) -> ChiSquared:
    """NaN where there is none, so that one term does not cost the table."""
    fit, root = results.fit, results.covariance.spread().root
    matrix = of_columns(fit, columns)
    if not len(matrix):
        return ChiSquared.of(0.0, 0)
    try:
        if not is_infinite(fit, matrix).any():
            return wald_test(fit, root, matrix, np.zeros(len(matrix)), results.flat_names())
    except InferenceError:
        pass
    return ChiSquared.of(np.nan, len(matrix))


def compare(first: Results, second: Results) -> ChiSquared:
    small, big = sorted([first, second], key=lambda results: results.fit.rank)
    for own in (small, big):
        way_on = "Use wald_test on the larger model."
        refusals.require_likelihood(own.fit, own.covariance.is_robust, _SUBJECT, way_on)
    if small.fit.firth != big.fit.firth:
        raise InferenceError("Only one of these models is Firth's. Fit both in the same way.")
    by_rows = all(own.training.has_rows and not own.training.is_parted for own in (small, big))
    same_offsets = _require_same_rows(small, big, by_rows)
    _require_nesting(small, big, by_rows, same_offsets)
    df = big.fit.rank - small.fit.rank
    if not big.fit.firth:
        return ChiSquared.of(max(2 * (big.fit.loglik - small.fit.loglik), 0.0), df)
    # The two penalties differ, so the smaller model is fitted again under the larger one's.
    shared = set(small.encoding.terms())
    extra = [j for j, term in enumerate(big.encoding.terms()) if term not in shared]
    with big.training.rows("A penalised likelihood-ratio test") as fitted:
        test = likelihood_ratio.without(fitted, [extra])[0]
    if test.df != df or not same_offsets:
        raise InferenceError(
            "After Firth's fit, the smaller model must be the larger one less some of its terms."
        )
    return test


def _require_same_rows(small: Results, big: Results, by_rows: bool) -> bool:
    """Returns whether their offsets are the same too."""
    if small.fit.n_used != big.fit.n_used:
        raise InferenceError(
            f"The models were fitted on different rows: {small.fit.n_used:,} and "
            f"{big.fit.n_used:,} of them. {_SAME_ROWS}"
        )
    one, other = small.training.checksums(), big.training.checksums()
    if one is None or other is None:
        raise InferenceError(
            "One model has no record of its rows, as those in older files do not. Fit it again."
        )
    # Where the counts differ, one was given data that had been cleaned already.
    has_other_gaps = small.fit.n_missing == big.fit.n_missing > 0 and one.gaps != other.gaps
    shared = [
        (total, other.totals[name]) for name, total in one.totals.items() if name in other.totals
    ]
    has_other_values = not all(math.isclose(*pair, rel_tol=1e-9, abs_tol=1e-9) for pair in shared)
    if one.outcomes != other.outcomes or has_other_gaps or (has_other_values and not by_rows):
        raise InferenceError(f"The models were fitted on different rows or outcomes. {_SAME_ROWS}")
    return one.offsets == other.offsets


def _require_nesting(small: Results, big: Results, by_rows: bool, same_offsets: bool) -> None:
    known = set(big.encoding.terms())
    lacking = [term for term in small.encoding.terms() if term not in known]
    if by_rows:
        with small.training.rows(_SUBJECT) as inner, big.training.rows(_SUBJECT) as outer:
            is_nested = likelihood_ratio.lies_within(inner, outer)
    else:  # names are all that there is to go by
        is_nested = same_offsets and not lacking
    if not is_nested or (big.fit.loglik < small.fit.loglik - 1e-5 and not big.fit.firth):
        cause = "their columns or offsets hold different values, as on different rows"
        cause = f"the larger lacks {listed(lacking)}" if lacking else cause
        raise InferenceError(
            f"The models are not nested: {cause}. "
            "Fit the larger with all of the smaller one's terms, or compare their aic."
        )
    if small.fit.rank == big.fit.rank:
        raise InferenceError("The two models are the same in effect, so there is nothing to test.")
