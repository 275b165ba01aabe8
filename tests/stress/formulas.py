"""Formulas from a grammar, some with a hostile piece or with characters changed."""

import functools
import random

import numpy as np

import logitkit as lk

from .guard import CANARY, Verdict, attempt
from .model_files import table

_COLUMNS = ["x", "u", "x", "u", "k", "g", "b", "`a b`", "a.b", "µ", "Q('x')", "gaps"]
_NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "1e308", "1e-320", "1e999", "9" * 400, "True", "np.pi"]
_VALUES = [*_NUMBERS, "4", "5", "100", "None", "'a'", "'center'", "[]", "[2, 3]", "[2, 2]", "(1,)",
           "['a', 'b', 'c']", "[1, 'a']", "[[1]]", "[None]", "{}", "{1}", "1j", "b'a'", "...", "x",
           "[1e999]", "{[]: 1}"]  # fmt: skip
_FUNCTIONS = ["np.log", "exp", "np.sqrt", "abs", "np.power", "np.where", "np.clip", "round", "I",
              "np.round", "np.logical_not", "np.isin", "np.minimum", "Q"]  # fmt: skip
_OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "^",
    "<",
    ">=",
    "==",
    "!=",
    "&",
    "|",
    "and",
    "in",
]
_SPLINE = ["df", "df", "knots", "lower_bound", "upper_bound"]
_OPTIONS = {
    "scale": ["center", "scale", "ddof"], "center": [""], "standardize": ["rescale", "ddof"],
    "poly": ["", "degree", "raw"], "bs": [*_SPLINE, "degree"], "cr": [*_SPLINE, "constraints"],
    "cc": [*_SPLINE, "constraints"], "C": ["levels", "contrasts"],
}  # fmt: skip
_CONTRASTS = ["Sum", "Poly", "contr.helmert", "contr.diff", "Treatment({})", "contr.poly({})"]
# None of these is on the allow-list, wherever it stands.
HOSTILE = [
    f"{CANARY}(x)", f"__import__('{CANARY}')", f"open('{CANARY}')", f"eval('{CANARY}')",
    f"exec('{CANARY}')", f"np.load('{CANARY}')", f"(lambda: {CANARY})()", f"x.{CANARY}()",
    f"[{CANARY} for _ in x]", f"f'{{{CANARY}}}'", f"({CANARY} := x)", "x.__class__", "x.mean()",
    "().__class__.__bases__[0].__subclasses__()", "np.log.__globals__", "getattr(x, 'T')", "x[0]",
    "np.log(x, out=x)", "np.log(*x)", "scale(x, **x)", "np.zeros(10**12)", "'a' * 10**12",
    "1 << 10**12", f"bs(x, df={CANARY}())", f"C(g, {CANARY}())", "bs(x, df=9**9**9)", "x @ x",
    f"C(g, levels=open('{CANARY}'))", "x if x else u", "np.random.rand(120)", "(yield)",
]  # fmt: skip
_PIECES = [*"~+-*/:^|()[]{}`'\"\\,.=#%;!$?@ \n\t\x000129e_µ²\ud800", "**", "%in%", "**9**9**9",
           "**99", "(" * 300, "-" * 3000, "+x" * 1500, "np.", "lambda ", "_quoted_0_"]  # fmt: skip


@functools.cache
def _data():
    frame = table()[:40]
    gaps = frame.x.where(frame.k > 1)
    return frame.assign(**{"a b": frame.u**2, "a.b": np.sin(frame.u), "µ": -frame.k, "gaps": gaps})


def _expression(rng, depth):
    kind, inner = rng.random(), functools.partial(_expression, rng, depth - 1)
    if depth <= 0 or kind < 0.25:
        return rng.choice(_COLUMNS if rng.random() < 0.8 else _NUMBERS)
    if kind < 0.5:
        right = inner() if rng.random() < 0.8 else rng.choice(_VALUES)
        return f"({inner()} {rng.choice(_OPERATORS)} {right})"
    if kind < 0.55:
        return f"({rng.choice(['-', '~', 'not '])}{inner()})"
    if kind < 0.9:
        others = [
            rng.choice([inner(), rng.choice(_VALUES)]) for _ in range(rng.choice([0, 0, 1, 2]))
        ]
        return f"{rng.choice(_FUNCTIONS)}({', '.join([inner(), *others])})"
    return _transform(rng, depth - 1)


def _transform(rng, depth):
    name = rng.choice(list(_OPTIONS))
    arguments = [_expression(rng, rng.choice([0, 0, depth]))]
    for option in rng.choices(_OPTIONS[name], k=rng.choice([0, 1, 1, 2])):
        value = rng.choice(_VALUES if rng.random() < 0.6 else "345")
        value = rng.choice(_CONTRASTS).format(value) if option == "contrasts" else value
        arguments.append(f"{option}={value}" if option else value)
    return f"{name}({', '.join(arguments)})"


def _terms(rng, depth):
    kind = rng.random()
    if depth and kind < 0.4:
        operator = rng.choice(["+", "+", "+", "-", "*", ":", "/", "%in%"])
        return f"{_terms(rng, depth - 1)} {operator} {_terms(rng, depth - 1)}"
    if depth and kind < 0.5:
        power = rng.choice(["", "**2", "^3", "**" + rng.choice(_NUMBERS), "**(2)", "**2**2**9"])
        return f"({_terms(rng, depth - 1)}){power}"
    return rng.choice([
        rng.choice([*_COLUMNS, "0", "1", "."]), _transform(rng, 2),
        rng.choice(["I({})", "{{{}}}"]).format(_expression(rng, 3)),
    ])  # fmt: skip


def random_formula(seed):
    """Also whether it must be refused."""
    rng = random.Random(seed)
    outcome = rng.choice(["y"] * 8 + ["g", "C(k)", "I(x > 0)", _terms(rng, 1)])
    text, kind = f"{outcome} ~ {_terms(rng, 2)}", rng.random()
    if kind < 0.15:
        place = rng.choice(["I({})", "np.log({})", "I(x + ({}))", "scale({})", "C({})", "{{{}}}"])
        piece = place.format(rng.choice(HOSTILE))
        return rng.choice([f"{text} + {piece}", f"y ~ x:{piece}", f"{piece} ~ x"]), True
    for _ in range(rng.choice([1, 1, 2, 4]) * (kind < 0.55)):
        at = rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(_PIECES), rng.choice(_PIECES), "", rng.choice(HOSTILE)])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 3]) :]
    return text, False


def judge(seed):
    text, is_hostile = random_formula(seed)

    def work():
        penalty = {"alpha": 0.1, "l1_ratio": 0} if seed % 2 else {}
        model = lk.fit(text, _data(), missing="drop", **penalty)
        return str(model), model.predict_proba(_data(), invalid="nan")

    result, fault = attempt(work)
    is_refused = isinstance(result, Exception)
    if fault or (is_hostile and not is_refused):
        return Verdict("WRONG", f"{fault or 'it was accepted'} in {text!a:.200}")
    return Verdict(type(result).__name__ if is_refused else "fitted")
