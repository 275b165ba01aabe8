"""Saving and loading."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE, random_frame
from scipy.special import logit

import logitkit as lk

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    formula = "y ~ scale(x) + x + bs(u, df=4) + C(g, Sum) * h"
    lk.fit(formula, random_frame(0), offset="k").save(tmp_path / "m.json")
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0.1, "l1_ratio": 0}, {"sampling_weights": "u"}, {"trials": "k"}, {"positive": 0},
     {"firth": True}, {"cluster": "k"},
     {"solver": lk.GradientDescent(steps=1)}],
)  # fmt: skip
@pytest.mark.parametrize("door", ["formula", "frame", "array"])
def test_a_model_comes_back_whole(tmp_path, door, options):
    frame = random_frame(1).assign(z=lambda d: 2 * d.x)
    data = frame[["x", "z"]].to_numpy() if door == "array" else frame[["x", "z"]]
    options = {key: frame[v] if isinstance(v, str) else v for key, v in options.items()}
    model = lk.fit(*(("y ~ x + z", frame) if door == "formula" else (data, frame.y)), **options)
    model.save(tmp_path / "m.json")
    json.loads((tmp_path / "m.json").read_text(), parse_constant=pytest.fail)
    loaded = lk.load(tmp_path / "m.json")
    assert str(loaded) == str(model)
    assert loaded.table().equals(model.table())
    assert np.array_equal(loaded.predict_proba(data), model.predict_proba(data))
    assert np.array_equal(loaded.predict(data), model.predict(data))


@pytest.mark.parametrize("options", [{}, {"alpha": 0.02}, {"bounds": {"x": (0, 0.01)}}])
def test_a_multinomial_model_comes_back_whole(tmp_path, options):
    frame = random_frame(1)
    model = lk.fit("g ~ x + I(2 * u) + u + h", frame, **options)
    model.save(tmp_path / "m.json")
    loaded = lk.load(tmp_path / "m.json")
    assert str(loaded) == str(model)
    assert loaded.table().equals(model.table())
    assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize("outcome", ["y", "g"])
def test_a_separated_model_comes_back_whole(tmp_path, outcome):
    frame = random_frame(1).assign(z=lambda d: np.where((d.y == 1) & (d.g == "a"), "a", d.h))
    model = lk.fit(f"{outcome} ~ x + z", frame)
    model.save(tmp_path / "m.json")
    loaded = lk.load(tmp_path / "m.json")
    assert "Intercept" in loaded.infinite
    assert str(loaded) == str(model)
    assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert np.array_equal(loaded.predict_interval(frame), model.predict_interval(frame))


def test_version_3_of_the_format_opens():
    """The files hold table Q: with the perfect level as the reference and HC3, and Firth's fit."""
    model = lk.load(FIXTURES / "model-v3.json")
    assert (model.coef.tolist(), model.cov_type) == ([np.inf, -np.inf], "HC3")
    assert_allclose(model.predict_proba({"g": ["a", "b"]}), [1, 0.25], rtol=1e-6)
    width = np.ptp(logit(model.predict_interval({"g": ["b"]})))
    assert_allclose(width, 2 * 1.959964 * T_SE[0] * 40 / 39, rtol=1e-6)
    firth = lk.load(FIXTURES / "model-v3-firth.json")
    assert_allclose(firth.coef[1], np.log(61), rtol=1e-6)
    assert "penalised profile" in str(firth)
    assert firth.conf_int()[1].mean() > firth.coef[1] + 0.5


def test_version_2_of_the_format_opens():
    """The file holds classes a, b and c, counted 10, 20, 10 at x = 0 and 10, 10, 30 at x = 1."""
    model = lk.load(FIXTURES / "model-v2.json")
    assert_allclose(model.coef, np.log([[2, 1 / 2], [1, 3]]), atol=1e-6)
    assert_allclose(model.se[:, 0], np.sqrt([1 / 10 + 1 / 20, 2 / 10]), rtol=1e-6)
    assert model.predict({"x": [0, 1]}).tolist() == ["b", "c"]


def test_a_penalty_in_version_1_is_ridge(tmp_path):
    fields = json.loads((FIXTURES / "model-v1.json").read_text())
    fields["fit"]["alpha"], fields["covariance"] = 0.5, None
    (tmp_path / "m.json").write_text(json.dumps(fields))
    assert "Ridge penalty: alpha = 0.5" in str(lk.load(tmp_path / "m.json"))


def test_version_1_of_the_format_opens():
    """The file holds table T with x as a level, and a second copy of x through scale()."""
    model = lk.load(FIXTURES / "model-v1.json")
    assert model.terms == ["Intercept", "g[T.b]", "scale(x)"]
    assert_allclose(model.coef, [*T_COEF, np.nan], atol=1e-6)
    assert_allclose(model.se, [*T_SE, np.nan], rtol=1e-6)
    assert_allclose(model.loglik, 20 * np.log(0.25) + 60 * np.log(0.75))
    assert model.predict({"g": ["a", "b"], "x": [0, 1]}).tolist() == ["no", "yes"]
    width = np.ptp(logit(model.predict_interval({"g": ["a"], "x": [0]})))
    assert_allclose(width, 2 * 1.959964 * T_SE[0], rtol=1e-6)
    with pytest.raises(lk.InferenceError, match="no record of its rows"):
        lk.compare(model, model)


def test_code_in_a_file_is_never_run(saved, tmp_path):
    fields, marker = json.loads(saved.read_text()), tmp_path / "ran"
    fields["formula_encoding"]["factors"][0]["expression"] = f"x + open({str(marker)!r}, 'w')"
    saved.write_text(json.dumps(fields))
    with pytest.raises(lk.FileError, match="damaged"):
        lk.load(saved)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("late,x\n", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("{}", "not a logitkit model"),
        ('{"format": "logitkit-model", "version": 4}', "Upgrade"),
        ('{"format": "logitkit-model", "version": 1}', "damaged"),
    ],
    ids=range(5),
)
def test_other_files_are_refused(tmp_path, text, cause):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(lk.FileError, match=cause):
        lk.load(tmp_path / "m.json")


def slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in list(keys)[:12]:
        yield value, key
        if not (isinstance(value, list) and key and isinstance(value[key], list)):
            yield from slots(value[key])


@pytest.mark.parametrize(
    ("name", "least"), [("", 500), ("v2", 200), ("v3", 200), ("v3-firth", 200)]
)
def test_any_damaged_field_gives_only_our_errors(saved, name, least):
    source = FIXTURES / f"model-{name}.json" if name else saved
    fields, frame, refused = json.loads(source.read_text()), random_frame(0, 5), 0
    frame = frame.assign(g="b")
    for holder, key in slots(fields):
        original = holder[key]
        for holder[key] in (None, -1, 10**400, "x", [], {}, True):
            saved.write_text(json.dumps(fields))
            try:
                model = lk.load(saved)
                model.predict(frame)
                str(model)
            except lk.LogitkitError:
                refused += 1
        holder[key] = original
    assert refused > least


def test_a_failed_save_leaves_the_old_file(saved, T, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lk.FileError, match="No space left"):
        lk.fit("y ~ x", T).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(saved, T):
    link = saved.with_name("link.json")
    link.symlink_to(saved)
    saved.chmod(0o600)
    lk.fit("y ~ x", T).save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert lk.load(saved).terms == ["Intercept", "x"]
