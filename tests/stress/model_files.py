"""Damages real saved models, and uses whatever still loads."""

import functools
import json
import pickle
import random
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import logitkit as lk

from .guard import CANARY, Verdict, attempt

_NUMBERS = [0, -1, 1, 2, 3, 0.5, -0.0, 1e-320, 1e-200, 1e200, 1e308, -1e308, 2**31, 2**63, 10**400]
_TEXTS = ["", "inf", "-inf", "nan", "1e999", "x", "g", "a", "level", "number", "\x00", "\ud800",
          "'; --", "{0}", "%s", "<b>", "x" * 5000, "Q('g')", "Q('x')", "bs(x, df=4)", "scale(u)",
          "poly(x, 100)", "cr(u, df=3)", "C(x)", "x ** 9 ** 9 ** 9", f"__import__('{CANARY}')",
          f"x + open('{CANARY}')", "sampling", "cluster", "gradient descent"]  # fmt: skip
_SHAPES = [None, True, False, [], {}, [[]], [None], [[1, 2], [3]], {"0": {}}, [0] * 3000]
_DEEP = "a deep list"


def table():
    rng, n = np.random.default_rng(0), 120
    frame = pd.DataFrame({"x": rng.normal(size=n), "u": rng.uniform(1, 9, n)})
    frame = frame.assign(k=rng.integers(1, 4, n), g=rng.choice([*"abc"], n), b=rng.random(n) < 0.5)
    frame["y"] = (rng.logistic(size=n) < frame.x).astype(int)
    return frame.assign(z=np.where((frame.y == 1) & (frame.g == "a"), "p", "q"), t=2 * frame.x)


@functools.cache
def saved_models():
    """The text of one of each kind, with some rows that it can predict."""
    frame = table()
    array, columns = frame[["x", "u", "t"]].to_numpy(), frame[["x", "u"]]
    by_formula = [
        lk.fit("y ~ scale(x) + t + bs(u, df=4) + C(g, Sum) * b", frame, offset="k"),
        lk.fit("y ~ poly(x, 2) + cr(u, df=3, constraints='center') + I(g == 'a')", frame),
        lk.fit("y ~ np.log(u) + cc(x, df=3) + C(k) - 1", frame, alpha=0.01, l1_ratio=0.5),
        lk.fit("y ~ x + g", frame, trials="k", cluster="k").with_prevalence(0.1),
        lk.fit("y ~ x + z", frame, weights="k"),
        lk.fit("y ~ z", frame, firth=True),
        lk.fit("y ~ x + u", frame, sampling_weights="u"),
        lk.fit("y ~ x + u", frame, bounds={"x": (0, 0.1)}),
        lk.fit("y ~ x", frame, solver=lk.GradientDescent(0.001, 3)),
        lk.fit("g ~ x + t + b", frame).with_cov("HC1"),
        lk.fit("g ~ x + z", frame),
        lk.fit("g ~ x + u", frame, alpha=0.02),
        lk.fit(frame[["x", "g"]], frame.b),
    ]
    pairs = [(model, frame) for model in by_formula]
    pairs += [(lk.fit(array, frame.y), array), (lk.fit(columns, frame.g), columns)]
    with tempfile.TemporaryDirectory() as folder:
        for i, (model, _) in enumerate(pairs):
            model.save(Path(folder, str(i)))
        texts = [Path(folder, str(i)).read_text() for i in range(len(pairs))]
    saved = [(text, data[:30]) for text, (_, data) in zip(texts, pairs, strict=True)]
    older = sorted((Path(__file__).parents[1] / "fixtures").glob("model-v[12].json"))
    return saved + [(path.read_text(), frame[:30].assign(g="b")) for path in older]


def damaged(seed):
    """The bytes of a file, the rows for it, and what was done to it."""
    rng = random.Random(seed)
    text, data = rng.choice(saved_models())
    if rng.random() < 0.1:
        raw, at = bytearray(text.encode()), rng.randrange(len(text))
        length = rng.choice([0, 1, 1, 1, 9, len(text)])
        raw[at : at + length] = rng.choice([b"", b"NaN", b"e999", b"-", rng.randbytes(1)])
        return bytes(raw), data, f"bytes at {at}"
    fields = json.loads(text)
    changes = [_change(rng, fields) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    depth = rng.choice([40, 70, 900, 100_000])
    text = json.dumps(fields).replace(json.dumps(_DEEP), "[" * depth + "]" * depth)
    return text.encode(), data, "; ".join(changes)


def _slots(holder, path=""):
    """Only the ends of a long list, so that arrays do not crowd out the other fields."""
    keys = list(holder) if isinstance(holder, dict) else sorted({0, len(holder) - 1})
    if isinstance(holder, list) and (not holder or isinstance(holder[0], dict)):
        keys = range(len(holder))
    for key in keys:
        yield holder, key, f"{path}/{key}"
        if isinstance(holder[key], dict | list):
            yield from _slots(holder[key], f"{path}/{key}")


def _change(rng, fields):
    slots = list(_slots(fields))
    holder, key, path = rng.choice(slots)
    old, kind = holder[key], rng.random()
    if kind < 0.08:
        del holder[key]
        return f"{path} deleted"
    if kind < 0.2:
        new = rng.choice([*_NUMBERS, *_TEXTS, *_SHAPES, _DEEP, float("nan")])
    elif kind < 0.35:  # the same field of another model, which has the right type
        others = list(_slots(json.loads(rng.choice(saved_models())[0])))
        other, at, _ = rng.choice([slot for slot in others if slot[1] == key] or others)
        new = other[at]
    elif isinstance(old, bool):
        new = not old
    elif isinstance(old, int | float):
        new = rng.choice([*_NUMBERS, None, "inf", "-inf"])
    elif isinstance(old, list):
        new = rng.choice([old[1:], old[::-1], old + old[-1:], old[:1] * len(old), [old], []])
    else:
        new = rng.choice(_TEXTS if isinstance(old, str) else _SHAPES)
    holder[key] = json.loads(json.dumps(new))
    return f"{path} = {new!r:.40}"


def uses(model, data, folder):
    def save():
        model.save(folder / "again.json")
        if isinstance(again := attempt(lambda: lk.load(folder / "again.json"))[0], Exception):
            raise AssertionError(f"it saved what it cannot load: {again}")

    return {
        "print": lambda: (str(model), model._repr_html_()),
        "statistics": lambda: (model.aic, model.bic, model.dropped, model.pseudo_r2()),
        "table": model.table,
        "conf_int": model.conf_int,
        "drop1": lambda: model.drop1("wald"),
        "predict": lambda: (model.predict(data), model.predict_log_proba(data)),
        "predict_interval": lambda: model.predict_interval(data),
        "margins": lambda: model.margins(data),
        "with_prevalence": lambda: str(model.with_prevalence(0.2)),
        "to_sql": model.to_sql,
        "to_onnx": model.to_onnx,
        "pickle": lambda: pickle.dumps(model),
        "save": save,
    }


def judge(seed):
    raw, data, changes = damaged(seed)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.json")).write_bytes(raw)
        model, fault = attempt(lambda: lk.load(path))
        if fault:
            return Verdict("WRONG", f"load: {fault} after {changes}")
        if isinstance(model, Exception):
            return Verdict(type(model).__name__)
        for name, use in uses(model, data, Path(folder)).items():
            if fault := attempt(use)[1]:
                return Verdict("WRONG", f"{name}: {fault} after {changes}")
    return Verdict("loaded and used")
