"""Methods that need the training rows hold a reference to them, and notice a change."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import random_frame, random_problem

import logitkit as lk

METHODS = [
    lambda model: model.conf_int(0.9, "profile"),
    lambda model: model.drop1(),
    lambda model: model.margins(),
    lambda model: model.influence(),
    lambda model: model.with_cov("HC0"),
    lambda model: model.effect_curve(model.terms[1]),
]


def assert_all_refuse(model, cause):
    for method in METHODS:
        with pytest.raises(lk.InferenceError, match=cause):
            method(model)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("column", ["x", "y", "k", "g"])
def test_a_changed_cell_of_a_frame(column, firth):
    frame = random_frame(0)
    model = lk.fit("y ~ x + g", frame, weights="k", firth=firth)
    se = model.se
    frame.loc[5, column] = frame[column][frame[column] != frame[column][5]].iloc[0]
    assert_all_refuse(model, "changed since the fit")
    assert np.array_equal(model.se, se)


@pytest.mark.parametrize("n", [300, 110_000])
def test_a_changed_cell_of_an_array(n):
    X, y = random_problem(1, n, 20)
    model = lk.fit(X, y)
    X[7, 3] += 1
    assert_all_refuse(model, "changed since the fit")


@pytest.mark.parametrize(
    ("terms", "scale", "shift"), [("x", 1, 5), ("bs(x, df=4)", 2, 5), ("I(x**2)", -1, 0)]
)
def test_a_change_that_leaves_the_loss_as_it_was(terms, scale, shift):
    frame = random_frame(0)
    model = lk.fit(f"y ~ {terms}", frame)
    frame["x"] = scale * frame.x + shift
    with pytest.raises(lk.InferenceError, match="changed since the fit"):
        model.margins()


def test_a_shifted_column_of_an_array():
    X, y = random_problem(1)
    model = lk.fit(X, y)
    assert copy.deepcopy(model).drop1().equals(model.drop1())
    X[:, 0] += 10
    assert_all_refuse(model, "changed since the fit")


def test_a_changed_row_that_was_at_its_limit(Q):
    model = lk.fit("y ~ x", Q)
    Q.loc[45, "x"] = -1
    assert_all_refuse(model, "changed since the fit")


def test_new_columns_are_no_change():
    frame = random_frame(2)[["x", "g", "y"]].copy()
    X = frame[["x"]].copy()
    models = [lk.fit("y ~ .", frame), lk.fit(X, frame.y.to_numpy())]
    before = [model.drop1() for model in models]
    frame["predicted"] = X["predicted"] = models[0].predict_proba(frame)
    assert all(model.drop1().equals(old) for model, old in zip(models, before, strict=True))


def test_a_file_is_read_again(T, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    T.to_csv("T.csv")
    model = lk.fit("y ~ x", "T.csv")
    monkeypatch.chdir(tmp_path.parent)
    assert_allclose(model.influence().hat, 1 / 40, rtol=1e-6)
    T[1:].to_csv(tmp_path / "T.csv")
    assert_all_refuse(model, "changed since the fit")
    (tmp_path / "T.csv").unlink()
    assert_all_refuse(model, "no file")


@pytest.mark.parametrize("firth", [False, True])
def test_files_and_pickles_hold_no_rows(tmp_path, firth):
    frame = random_frame(3, 5000)
    small, model = (lk.fit(f, frame, firth=firth) for f in ("y ~ x", "y ~ x + g"))
    pickled = pickle.dumps(model)
    model.save(tmp_path / "m.json")
    assert max(len(pickled), (tmp_path / "m.json").stat().st_size) < 4000
    for own in (lk.load(tmp_path / "m.json"), pickle.loads(pickled)):
        assert str(own) == str(model)
        assert np.array_equal(own.conf_int(), model.conf_int())
        assert_allclose(own.margins(frame).iloc[:, 1:], model.margins().iloc[:, 1:])
        assert_all_refuse(own, "does not hold.*Fit the model again")
        if not firth:
            assert lk.compare(small, own) == lk.compare(small, model)


def test_firths_table_is_not_made_from_other_rows(Q, tmp_path):
    model = lk.fit("y ~ x", Q, firth=True)
    Q.loc[0, "x"] = 1
    assert model.table().p_value.isna().all()
    assert "changed since the fit" in " ".join(str(model).split())
    with pytest.warns(lk.LogitkitWarning, match="Saving without"):
        model.save(tmp_path / "m.json")


def test_a_model_keeps_no_copy_of_the_rows():
    frame = random_frame(4, 50_000)
    lk.fit("y ~ x * g * u", frame[:999])
    tracemalloc.start()
    model = lk.fit("y ~ x * g * u", frame)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 2 * 8 * len(frame) < 8 * len(frame) * len(model.terms)


def test_a_penalised_classifier_lets_its_rows_go():
    X, y = random_problem(5)
    classifier, reference = lk.LogisticRegression().fit(X, y), weakref.ref(X)
    del X
    assert reference() is None
    assert classifier.model_.converged
