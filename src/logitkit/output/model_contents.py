"""What a model file holds, and the checks that its parts agree with each other."""

from dataclasses import dataclass, field

import numpy as np

from logitkit.design.checksums import RowChecksums
from logitkit.design.encoding import ArrayEncoding, Encoding, Factor, FormulaEncoding
from logitkit.design.formulas.expressions import Apply, IsIn, Learned, Node, parse_expression
from logitkit.design.limits import MAX_BASIS_COLUMNS
from logitkit.design.response import Outcome
from logitkit.fitting.record import Fit, Limit
from logitkit.inference.covariance import Spread
from logitkit.inference.profile import Profile
from logitkit.inference.results import RowColumns
from logitkit.inference.sandwich import Sandwich

_MOST_KNOTS = 3 * MAX_BASIS_COLUMNS + 2  # with a B-spline's repeated ends
_MOST_ROWS = 1e300


@dataclass(frozen=True)
class Contents:
    terms: list[str]
    outcome: Outcome
    fit: Fit
    formula_encoding: FormulaEncoding | None
    array_encoding: ArrayEncoding | None
    covariance: np.ndarray | None
    covariance_root: np.ndarray | None = None
    sandwich: Sandwich | None = None
    firth_profile: Profile | None = None
    rows: RowChecksums | None = None
    row_columns: RowColumns = field(default_factory=RowColumns)

    @property
    def encoding(self) -> Encoding:
        encoding = self.formula_encoding or self.array_encoding
        if encoding is None:
            raise ValueError("it has no encoding")
        return encoding


def check(contents: Contents) -> None:
    """The types are right by now. Raises ValueError, with the fault."""
    encoding, fit, size = contents.encoding, contents.fit, len(contents.terms)
    if isinstance(encoding, FormulaEncoding):
        for factor in encoding.factors:
            _check_factor(factor, encoding)
        blocks = list(encoding.all_blocks())
        known = range(len(encoding.factors))
        _require(
            all(block and all(p.factor in known for p in block) for block in blocks),
            "a term has no factor",
        )
    _require(
        0 <= encoding.n_columns == size - encoding.intercept, "terms do not match the encoding"
    )
    _require(encoding.terms() == contents.terms, "terms do not match the encoding")
    classes, shares = contents.outcome.classes, fit.class_shares
    _require(
        len(set(classes)) == len(classes) == max(len(shares), 2)
        and len({isinstance(label, str) for label in classes}) == 1
        and (len(shares) > 2 if contents.outcome.event is None else not shares),
        "the classes do not make a set",
    )
    shape = (len(shares) - (not fit.alpha), size) if shares else (size,)
    _require(fit.coef.shape == shape and size > 0, "there is not one coefficient per term")
    is_finite = np.isfinite(np.atleast_2d(fit.coef)).all(axis=0)
    infinite = () if fit.limit is None else fit.separating
    expected = sorted([*fit.dropped, *infinite])
    _require(np.flatnonzero(~is_finite).tolist() == expected, "a coefficient is not finite")
    _require(bool(np.isnan(fit.coef[..., fit.dropped]).all()), "a dropped term has a coefficient")
    repeated = (column for alias in fit.aliases for column in alias.repeats)
    named = [*fit.separating, *fit.at_bounds, *repeated]
    _require(all(column in range(size) for column in named), "it refers to a term that it lacks")
    _require(
        all(len(alias.multiples) in (0, len(alias.repeats)) for alias in fit.aliases),
        "an alias has the wrong number of multiples",
    )
    _require(
        len(fit.prevalence) in (0, len(classes)) and min(*fit.shares(), *fit.prevalence) > 0,
        "the shares of the classes are not all above 0",
    )
    _require(fit.n_used > 0, "it was fitted on no rows")
    _require(max(fit.n_used, abs(fit.n_missing)) < _MOST_ROWS, "a count of rows is out of range")
    cov = contents.covariance
    _require(cov is None or cov.shape == (fit.coef.size,) * 2, "the covariance has the wrong shape")
    _require(cov is None or not (cov.diagonal() < 0).any(), "a variance is negative")
    root, profile = contents.covariance_root, contents.firth_profile
    _require(
        root is None or (root.shape[1:] == (fit.coef.size,) and np.isfinite(root).all()),
        "the covariance's root is not a finite matrix of the right width",
    )
    if cov is not None:
        root = Spread.of_matrix(cov).root if root is None else root
        variances = np.einsum("ij,ij->j", root, root)
        agrees = np.isclose(variances, cov.diagonal(), rtol=1e-6, atol=1e-290)
        is_left_out = np.isnan(cov.diagonal()) & np.isfinite(variances)
        _require((agrees | is_left_out).all(), "the covariance does not match its root")
    _require(
        profile is None
        or (profile.z.shape, profile.intervals.shape) == ((fit.coef.size,), (fit.coef.size, 2)),
        "the profile intervals have the wrong shape",
    )
    if fit.limit is not None:
        _check_limit(fit, fit.limit, len(classes))


def _check_limit(fit: Fit, limit: Limit, n_classes: int) -> None:
    parts = (limit.finite, limit.direction)
    _require(
        not fit.alpha
        and all(part.shape == fit.coef.shape and np.isfinite(part).all() for part in parts)
        and 0 <= limit.tolerance < 1
        and all(k in range(n_classes) for k in limit.classes_apart),
        "the limit does not match the coefficients",
    )
    is_finite = np.isfinite(fit.coef)
    _require(
        (limit.finite == fit.coef)[is_finite].all() and not limit.direction[is_finite].any(),
        "the limit moves a finite coefficient",
    )


def _check_factor(factor: Factor, encoding: FormulaEncoding) -> None:
    expression = parse_expression(factor.expression)
    _require(set(expression.variables) <= set(encoding.variables), "a variable is not listed")
    _require(_fields(expression.root, factor) == factor.fields, "a basis has the wrong columns")
    levels = factor.levels
    if levels is None:
        _require(factor.contrast is None, "a contrast has no levels")
        return
    _require(factor.fields is None and len(set(levels)) == len(levels), "levels are repeated")
    _require(factor.reference in range(len(levels)), "a reference level is out of range")
    if factor.contrast is not None:
        shape = (len(levels), len(factor.contrast.fields))
        _require(factor.contrast.matrix.shape == shape, "a contrast has the wrong shape")


def _fields(node: Node, factor: Factor) -> tuple[str, ...] | None:
    """The columns of a basis, from a trial of each transform's state."""
    if isinstance(node, Apply | IsIn | Learned):
        inner = node.arguments if isinstance(node, Apply) else (node.argument,)
        _require(not any(_fields(own, factor) for own in inner), "a basis is inside a function")
    if not isinstance(node, Learned):
        return None
    try:
        state = factor.states[node.slot]
        knots = state.get("knots", [])
        _require(len(knots) <= _MOST_KNOTS, "there are too many knots")
        x = np.array(knots or state.get("alpha") or state.get("center") or [0.0])
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            columns = node.transform.apply(x, state)
        values = list(columns.values()) if isinstance(columns, dict) else [columns]
        is_sound = bool(np.isfinite(values).all()) and min(state.get("norms", [1.0])) > 0
    except LookupError, ArithmeticError, ValueError:
        is_sound = False
    _require(is_sound and knots == sorted(knots), "a transform's state is not one it could learn")
    return tuple(columns) if isinstance(columns, dict) else None


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(f"{fault}.")
