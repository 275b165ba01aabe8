"""Holds logitkit's answer to a problem against the promises in docs/fitting.md."""

import decimal
import warnings

import numpy as np
from scipy.special import gammaln

import logitkit as lk

from . import cones, peers
from .guard import Verdict
from .reference import DIGITS, Objective

PROMISED_ERROR, PROMISED_GAP, PATH_GAP = 1e-4, 1e-7, 1e-6
SE_TOLERANCE = 1e-3
_NO_INFORMATION = 1e100  # a standard error that need only be at least this
_COLLAPSED = 1e-4
_WORK_IN_DIGITS = 3e6


class WrongError(Exception):
    pass


def judge(problem):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            answer = problem.solve()
    except lk.LogitkitError as error:
        answer = error
    except Exception as error:
        return Verdict("WRONG", f"raised {error!r}")
    rows, k = len(problem.y), problem.n_classes
    work = rows * k * (k - 1) / 2 * ((k - 1) * (problem.X.shape[1] + 1)) ** 2
    # Where long doubles object or cannot tell, decimals have the last word.
    for in_digits in (False, True)[: 1 + (work < _WORK_IN_DIGITS)]:
        try:
            with decimal.localcontext(DIGITS), np.errstate(all="ignore"):
                return _Case(problem, in_digits).verdict(answer)
        except WrongError as error:
            verdict = Verdict("WRONG", str(error))
        except ArithmeticError as error:
            verdict = Verdict("undecided", str(error))
    return verdict


def _require(holds, fault):
    if not holds:
        raise WrongError(fault)


class _Case:
    def __init__(self, problem, in_digits):
        self.problem, self.in_digits, self.keywords = problem, in_digits, problem.keywords
        counts, self.skip, self.k = problem.counts(), int(problem.intercept), problem.n_classes
        self.used = counts.any(axis=1)
        if "sampling_weights" in self.keywords and problem.door != "sklearn":
            counts /= counts.sum() / len(counts)
        self.counts, self.weights = counts[self.used], counts[self.used].sum(axis=1)
        self.A = np.column_stack([np.ones((len(counts), self.skip)), problem.X])[self.used]
        offset = self.keywords.get("offset", np.zeros(len(counts)))
        self.offset = np.outer(offset[self.used], np.arange(self.k))
        pairs = self.keywords.get("bounds", [(-np.inf, np.inf)] * problem.X.shape[1])
        self.low, self.high = np.transpose([(-np.inf, np.inf)] * self.skip + pairs)
        self.is_unbounded = np.isinf(self.low) & np.isinf(self.high)

    def verdict(self, answer):
        method = self.problem.method
        if isinstance(answer, lk.SeparationError):
            self._check_refusal()
            return Verdict("separated, and refused")
        if isinstance(answer, lk.ConvergenceError):
            return Verdict("ConvergenceError", str(answer)[:45])
        if isinstance(answer, Exception):
            raise WrongError(f"refused: {answer}")
        if method == "path":
            coefs = np.concatenate([answer.intercepts[..., None], answer.coefs], axis=-1)
            drawn = np.random.default_rng(self.problem.seed).integers(len(coefs) - 1, size=2)
            for i in sorted({*drawn, len(coefs) - 1}):
                self._check_penalised(coefs[i][..., 1 - self.skip :], answer.alphas[i], PATH_GAP)
            return Verdict("right: path")
        if self.problem.door == "sklearn":
            coef = np.column_stack([answer.intercept_, answer.coef_])[:, 1 - self.skip :]
        else:
            _require(answer.converged, "returned without converging")
            coef = answer.coef
        if method in ("plain", "firth") or (method == "bounds" and answer.infinite):
            return self._check_unpenalised(answer)
        peer = self._check_penalised(coef, self.keywords.get("alpha", 0.0), PROMISED_GAP)
        return Verdict("right: penalty or bounds", peer=peer)

    def _separated(self, margins):
        return cones.separated(margins, is_patient=self.in_digits)

    def _objective(self):
        return Objective(self.A, self.counts, self.offset, self.skip, self.in_digits)

    def _all_classes(self, coef):
        coef = np.atleast_2d(coef)
        return np.vstack([np.zeros((self.k - len(coef), coef.shape[1])), coef])

    def _margins(self, free):
        """A row for each observed class of a row against each other class; its row; that other."""
        row, own, other = np.nonzero((self.counts > 0)[:, :, None] & ~np.eye(self.k, dtype=bool))
        pair = np.eye(self.k)[own] - np.eye(self.k)[other]
        classes, columns = np.nonzero(free)
        return pair[:, classes] * self.A[row][:, columns], row, other

    def _new_shares(self, kept):
        """Yields, for each column, how much the kept ones before it leave, and the rounding."""
        A = self.A.astype(np.longdouble)
        centred = A - np.median(A, axis=0) * self.skip * (np.arange(A.shape[1]) > 0)
        root = np.linalg.qr((centred * np.sqrt(self.weights)[:, None]).astype(float), "r")
        lengths = np.maximum(np.linalg.norm(root, axis=0), 1e-300)
        stored, unit = np.sqrt(self.weights @ self.A**2) / lengths, root / lengths
        for j in range(A.shape[1]):
            before = np.flatnonzero(kept[:j])
            parts = np.linalg.lstsq(unit[:, before], unit[:, j], rcond=1e-15)[0]
            new = np.linalg.norm(unit[:, j] - unit[:, before] @ parts)
            yield new, max(1e-10, 1e-15 * (stored[j] + np.abs(parts) @ stored[before]))

    def _kept_columns(self):
        kept = np.zeros(self.A.shape[1], bool)
        for j, (new, least) in enumerate(self._new_shares(kept)):
            kept[j] = new > least
        return kept

    def _check_refusal(self):
        if self.problem.method in ("plain", "firth"):
            _require(self.problem.method == "plain", "Firth's fit was refused as separated")
            free = np.outer(np.arange(self.k) > 0, self._kept_columns())
            _require(self._separated(self._margins(free)[0]).all(), "not completely separated")
        else:
            _require(self._runs_off(self.problem.method != "bounds"), "refused, but not separated")

    def _penalty(self, alpha):
        """The lasso and the ridge of each column, against the summed loss."""
        shares, ratio = self.weights / self.weights.sum(), self.keywords.get("l1_ratio", 1.0)
        centred = self.A - np.median(self.A, axis=0)
        scale = np.sqrt(shares @ (centred - shares @ centred) ** 2)
        scale[(scale == 0) & (self.problem.intercept | ~self.A.any(axis=0))] = 1.0
        scale = scale if self.keywords.get("standardize") else np.ones_like(scale)
        strength = np.full(len(scale), alpha * self.weights.sum())
        strength[: self.skip] = 0.0
        strength[self.skip :] *= self.keywords.get("penalty_factor", 1.0)
        return strength * ratio * scale, strength * (1 - ratio) * scale**2

    def _free(self, alpha):
        """The first class is held at 0 wherever nothing else decides."""
        free, is_loose = np.ones((self.k, len(self.low)), bool), sum(self._penalty(alpha)) == 0
        free[0] = ~(is_loose & self.is_unbounded) & bool(alpha) & (self.k > 2)
        return free, is_loose

    def _runs_off(self, alpha):
        """Whether some row gains for ever in a direction that no penalty or bound stops."""
        free, is_loose = self._free(alpha)
        free &= is_loose & (np.isinf(self.low) | np.isinf(self.high))
        if not free[:, self.skip :].any():
            return False
        margins = self._margins(free)[0]
        sides = np.broadcast_to(1.0 * np.isfinite(self.low) - np.isfinite(self.high), free.shape)
        walls = np.diag(sides[free])[sides[free] != 0]
        return self._separated(np.vstack([margins, walls]))[: len(margins)].any()

    def _check_penalised(self, coef, alpha, promise):
        objective, (free, is_loose) = self._objective(), self._free(alpha)
        is_dropped, coef = np.isnan(coef), self._all_classes(np.nan_to_num(coef))
        is_dropped = np.atleast_2d(is_dropped).any(axis=0)
        _require(np.isfinite(coef).all(), "a coefficient is infinite")
        is_within = (self.low <= coef) & (coef <= self.high)
        _require(is_within[free].all(), "a coefficient is out of bounds")
        coef = coef - coef[0] * ~free[0]
        lasso, ridge = self._penalty(alpha)
        objective.penalise(lasso, ridge, self.low, self.high)
        ours = objective.at(objective.centred(coef)).value
        plain = is_loose & self.is_unbounded
        if plain.sum() > self.skip:
            kept = plain.copy()
            for j, (new, least) in enumerate(self._new_shares(kept)):
                kept[j] &= new > least or (not is_dropped[j] and new > least / 10)
                _require(not is_dropped[j] or new < 10 * least, f"column {j} is no alias")
            free &= ~plain | (kept & ~is_dropped)
        objective.free = free
        _require(len(self.A) > 5000 or not self._runs_off(alpha), "separated, but not refused")
        is_smooth = not lasso.any() and self.is_unbounded.all()
        if is_smooth:
            best = objective.minimum(
                objective.centred(coef), objective.number(1e-12) * min(ours, 1)
            )
            if promise == PROMISED_GAP:
                self._check_distance(objective, best, coef, free)
        else:
            best = self._barrier_minimum(objective, coef, ours)
        gap = float(1 - best.value / ours)
        _require(gap < promise, f"the objective is {gap:.1e} above its minimum at {alpha=:.3g}")
        if promise == PATH_GAP or not self.is_unbounded.all() or self.in_digits:
            return ""
        other = peers.penalised(self.A, self.counts, self.offset, self.skip, lasso, ridge)
        if other is None:
            return ""
        theirs = objective.at(objective.centred(self._all_classes(other))).value
        _require(not theirs < ours * (1 - promise), "scikit-learn's objective is lower")
        return "scikit-learn" if theirs < ours * (1 + 1e-6) else ""

    def _barrier_minimum(self, objective, coef, ours):
        extents = np.abs(self.A).max(axis=0)
        inset = 1e-6 * np.minimum(self.high - self.low, 1 / np.where(extents, extents, 1.0))
        inside = np.clip(coef, self.low + inset, self.high - inset)
        coef = objective.centred(np.where(objective.free, inside, coef))
        # A bound on one side would push a coefficient that costs nothing away for ever.
        far = 1e6 * (np.abs(inside).max(axis=0) + 1e6 * inset)
        has_one = np.isinf(self.low) != np.isinf(self.high)
        low = np.where(has_one & np.isinf(self.low), -far, self.low)
        high = np.where(has_one & np.isinf(self.high), far, self.high)
        objective.penalise(objective.lasso, objective.ridge, low, high)
        for share in (1e-7, 1e-9):
            objective.mu = ours * objective.number(share / (4 * objective.free.sum()))
            coef = objective.minimum(coef, objective.mu / 100).coef
        objective.mu = 0
        return objective.at(coef)

    def _check_distance(self, objective, best, coef, judged):
        """Returns the inverse root, for the user's columns."""
        root = objective.inverse_root(best)
        se = np.hypot.reduce(objective.raw(root), axis=0)
        miss = np.abs(objective.raw(best.coef) - coef) - 4 * np.spacing(np.abs(coef))
        worst = (miss / se)[judged].max(initial=0.0)
        _require(worst < PROMISED_ERROR, f"a coefficient is {worst:.1e} standard errors out")
        return root

    def _check_unpenalised(self, model):
        kept = ~np.isin(model.terms, model.dropped)
        for j, (new, least) in enumerate(self._new_shares(kept)):
            is_right = new > least / 10 if kept[j] else new < least * 10
            _require(is_right, f"column {j}, {new:.0e} new, is {'kept' if kept[j] else 'dropped'}")
        objective, coef = self._objective(), self._all_classes(model.coef)
        judged = objective.free = np.outer(np.arange(self.k) > 0, kept)
        start = np.where(judged, coef, 0.0)
        if self.problem.method == "firth":
            _require(np.isfinite(start).all(), "a coefficient is not finite")
            best = objective.at(objective.centred(start))
            step = objective.newton_step(best, objective.firth_gradient(best))[0]
            root = self._check_distance(
                objective, best._replace(coef=best.coef + step), coef, judged
            )
        else:
            if model.infinite:
                judged = self._take_to_the_limit(objective, coef)
                start = self._all_classes(model._results.fit.finite_coef())
            try:
                best = objective.minimum(objective.centred(start), objective.number(1e-12))
            except ArithmeticError:
                margins = self._margins(judged)[0]
                is_missed = not model.infinite and self._separated(margins).any()
                _require(not is_missed, "separated, but reported as finite")
                raise
            root = self._check_distance(objective, best, coef, judged)
            # Where curvature underflows, Newton's method proves nothing about separation.
            if not model.infinite and np.abs(root).max() > _NO_INFORMATION:
                is_missed = self._separated(self._margins(judged)[0]).any()
                _require(not is_missed, "separated, but reported as finite")
        self._check_errors(model, objective, best, root, judged)
        self._check_loglik(model, objective, best)
        if model.infinite:
            self._check_predictions(model, best)
            return Verdict("right: limit of separated data")
        if self.problem.method == "firth":
            return Verdict("right: Firth")
        return Verdict("right: finite", peer=self._ask_statsmodels(objective, best, kept, root))

    def _take_to_the_limit(self, objective, coef):
        """Returns which coefficients stay finite."""
        free = objective.free.copy()
        margins, row, other = self._margins(free)
        gained = self._separated(margins)
        _require(gained.any(), "infinite coefficients, but not separated")
        _require(not gained.all(), "completely separated, but not refused")
        signs, objective.free[free] = cones.limit(margins, gained)
        ours = np.where(np.isfinite(coef), 0, np.sign(coef))[free]
        off = np.flatnonzero(~np.isclose(ours, signs, equal_nan=True))
        _require(not len(off), f"the signs at {off} are {ours[off]}, not {signs[off]}")
        objective.possible[row[gained], other[gained]] = False
        # Centring mixes the intercept into every column, which may not suit the ones chosen.
        if not objective.free[1:, 0].all():
            objective.A, objective.centre = objective.number(self.A), 0 * objective.centre
        return free & np.isfinite(coef)

    def _check_errors(self, model, objective, best, root, judged):
        if not judged.any():
            return
        least = 0.0
        if "sampling_weights" in self.keywords:
            # Far below the classical error, the scores have cancelled and there is no sandwich.
            least = np.hypot.reduce(objective.raw(root), axis=0)[judged]
            least *= _COLLAPSED * np.sqrt(min(self.weights.min(), 1))
            residual = objective.weights[:, None] * best.h - objective.counts
            top = np.eye(self.k, dtype=bool)[best.h.argmax(axis=1)]
            residual[top] = -np.where(top, 0, residual).sum(axis=1)
            pulls = (np.tensordot(root, objective.A, (2, 1)) * residual.T).sum(axis=1)
            factor = objective.number(np.sqrt(len(self.A) / (len(self.A) - 1)))
            root = np.tensordot(pulls.T, root, 1) * factor
        se = np.hypot.reduce(objective.raw(root), axis=0)[judged]
        try:
            ours = self._all_classes(model.se)[judged]
        except lk.InferenceError as error:
            raise WrongError(f"no standard errors: {error}") from error
        ratios = np.minimum(ours, _NO_INFORMATION) / np.minimum(se, _NO_INFORMATION)
        worst = np.abs(ratios - 1).max(where=~(np.isnan(ours) & (se < 1.01 * least)), initial=0.0)
        _require(worst < SE_TOLERANCE, f"a standard error is out by {worst:.1e} of itself")

    def _check_loglik(self, model, objective, best):
        constant, loss = 0.0, float(best.value)
        # Firth's estimate lies on a slope of the loss, where its own rounding counts.
        slopes = best.gradient + best.gradient[:, :1] * objective.centre
        rounding = np.abs(slopes.astype(float) * np.spacing(objective.raw(best.coef))).sum()
        if "trials" in self.keywords:
            trials, y = self.keywords["trials"], self.problem.y
            ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
            constant = ways @ (self.problem.weights() / trials)
        miss = abs(constant - loss - model.loglik) - 4 * rounding
        _require(miss < PROMISED_GAP * max(loss, 1), f"loglik is out by {miss:.1e} in {loss:.1e}")

    def _check_predictions(self, model, best):
        problem = self.problem
        data = problem._as_formula({})[1] if problem.door == "formula" else problem.X
        h = model.predict_proba(data, self.keywords.get("offset"))[self.used]
        miss = np.abs((h if h.ndim == 2 else np.column_stack([1 - h, h])) - best.h.astype(float))
        _require(miss.max() < 1e-3, f"a prediction is out by {miss.max():.1e}")

    def _ask_statsmodels(self, objective, best, kept, root):
        other = peers.unpenalised(self.A[:, kept], self.counts, self.offset)
        if other is None or self.in_digits:
            return ""
        coef, se = np.zeros((2, *objective.shape))
        coef[1:, kept], se[1:, kept] = other
        theirs = objective.at(objective.centred(coef)).value
        _require(not theirs < best.value * (1 - PROMISED_GAP), "statsmodels' loss is lower")
        errors = np.hypot.reduce(objective.raw(root), axis=0)
        misses = np.abs([coef - objective.raw(best.coef), se - errors])
        return "statsmodels" if (misses <= SE_TOLERANCE * errors).all() else ""
