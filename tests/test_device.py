"""Arrays on a device give what NumPy's give, and stay where they lie.

array-api-strict's second device refuses NumPy's functions, arrays from another device and whatever
the standard lacks. CUDA and CuPy are tested too where there is a GPU.
"""

import contextlib
import importlib.util
import os
import pickle
import subprocess
import sys
from typing import NamedTuple

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ElasticNet, assert_at_optimum, path_coefs, random_classes, random_problem
from scipy.special import expit

import logitkit as lk
from logitkit.matrix import device as device_matrix


class Library(NamedTuple):
    put: object
    get: object

    def fetched(self, result, X):
        assert type(result) is type(X)
        assert result.device == X.device
        return self.get(result)


def import_torch():
    if importlib.util.find_spec("torch") is None:
        if os.environ.get("CI"):
            pytest.fail("PyTorch is required under CI")
        pytest.skip("needs PyTorch")
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)  # on arrays this small its threads only wait for each other
    return torch


def on_strict(values, device="device1"):
    return strict.asarray(np.array(values), device=strict.Device(device))


STRICT = Library(on_strict, lambda values: np.asarray(values.to_device(strict.Device())))


def libraries():
    """Those on a GPU are listed only where there is a driver, which spares others the imports."""
    has_driver = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg") or os.name == "nt"
    return ["strict", "torch", *(["cuda", "cupy"] if has_driver else [])]


@pytest.fixture
def torch():
    return import_torch()


@pytest.fixture(params=libraries())
def library(request):
    if request.param == "strict":
        return STRICT
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        return Library(cupy.array, cupy.asnumpy)
    torch, device = import_torch(), "cuda" if request.param == "cuda" else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    return Library(lambda v: torch.tensor(np.array(v), device=device), lambda v: v.cpu().numpy())


@pytest.fixture
def small_tiles(monkeypatch):
    """So that a few hundred rows make several."""
    monkeypatch.setattr(device_matrix, "TILE_CELLS", 2500)


def assert_same_fit(model, expected):
    """Each is within 1e-4 of a standard error of the optimum."""
    known = np.isfinite(expected.coef)
    assert_array_equal(model.coef[~known], expected.coef[~known])
    assert (np.abs(model.coef[known] - expected.coef[known]) <= 2e-4 * expected.se[known]).all()
    assert_allclose(model.se, expected.se, rtol=1e-5)
    assert model.loglik == pytest.approx(expected.loglik, rel=1e-10, abs=1e-7)
    assert model.null_deviance == pytest.approx(expected.null_deviance, rel=1e-10)
    assert (model.dropped, model.infinite) == (expected.dropped, expected.infinite)


def raw_units(n, p=6, seed=0):
    """In float32: a year, a timestamp, an income, a concentration, and ordinary columns."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, p))
    y = rng.random(n) < expit(Z @ rng.normal(size=p) / np.sqrt(p))
    Z[:, :4] = Z[:, :4] * [3, 1e5, 2e4, 1e-7] + [2015, 1.7e9, 5e4, 0]
    return Z.astype(np.float32), y


def quasi_separated(k=2):
    X, y = random_problem(3) if k == 2 else random_classes(3, k=k)
    return np.column_stack([X, (y == 1) & (np.arange(len(y)) % 9 == 0)]), y


def aliased():
    X, y = random_problem(4)
    return np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(len(y), 7.0)]), y


def ill_conditioned():
    X, y = random_problem(5)
    year = np.random.default_rng(0).integers(1990, 2020, len(y)) * 1.0
    return np.column_stack([X, year, year**2, year**3]), y


PROBLEMS = {
    "binary": lambda: random_problem(0),
    "classes": lambda: random_classes(1, k=3),
    "raw units": lambda: raw_units(400),
    "aliased": aliased,
    "ill-conditioned": ill_conditioned,
    "separated": quasi_separated,
    "separated classes": lambda: quasi_separated(3),
}


def test_two_by_two_table_has_its_closed_form(library):
    X, y, counts = map(library.put, ([0, 0, 1, 1], [0, 1, 0, 1], [30, 10, 10, 30]))
    model = lk.fit(X, y, weights=counts)
    assert_allclose(model.coef, [-np.log(3), np.log(9)], rtol=1e-6)
    assert model.se[1] == pytest.approx(np.sqrt(2 / 30 + 2 / 10), rel=1e-6)
    assert_allclose(library.fetched(model.predict_proba(X), X), [0.25, 0.25, 0.75, 0.75], rtol=1e-6)


@pytest.mark.parametrize("name", PROBLEMS)
def test_fit_and_predictions_equal_numpys(library, small_tiles, name):
    X, y = PROBLEMS[name]()
    own = library.put(X)
    model = lk.fit(own, library.put(y))
    assert_same_fit(model, lk.fit(X, y))
    for method in ["predict_proba", "predict_log_proba", "decision_function", "predict_interval"]:
        found = library.fetched(getattr(model, method)(own), own)
        assert_allclose(found, getattr(model, method)(X), rtol=1e-7, atol=1e-8)
    labels = library.fetched(model.predict(own), own)
    assert_array_equal(labels, model.predict(X), strict=True)
    assert_array_equal(library.get(own), X)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("role", ["weights", "sampling_weights", "trials", "offset", "cluster"])
def test_inputs_with_a_value_per_row(library, small_tiles, role, intercept):
    X, y = random_problem(6)
    values = np.random.default_rng(0).integers(role == "trials", 5, len(y))
    expected = lk.fit(X, y, intercept=intercept, **{role: values})
    for given in (library.put(values), values.tolist()):
        assert_same_fit(lk.fit(library.put(X), y, intercept=intercept, **{role: given}), expected)
    assert_same_fit(
        lk.fit(X, library.put(y), intercept=intercept, **{role: library.put(values)}), expected
    )


def test_prediction_with_an_offset(library):
    X, y = random_problem(7)
    offset, own = np.linspace(-1, 1, len(y)), library.put(X)
    model = lk.fit(own, y, offset=offset)
    found = library.fetched(model.predict_proba(own, library.put(offset)), own)
    assert_allclose(found, expit(model.coef[0] + X @ model.coef[1:] + offset))
    found = library.fetched(model.predict_interval(own, offset=0.5), own)
    assert_allclose(found, model.predict_interval(X, offset=0.5))


def test_many_float32_rows_in_raw_units_reach_the_optimum(library):
    """Enough for a sample to guide the fit, with a rare column that an even one would miss."""
    X, y = raw_units(40_000, 36)
    X[:, -1] = 0
    X[np.flatnonzero(y)[:7], -1] = X[np.flatnonzero(~y)[:5], -1] = 1
    model = lk.fit(library.put(X), library.put(y))
    assert_same_fit(model, lk.fit(X.astype(np.float64), y))
    spread = X.std(axis=0, dtype=np.float64)
    Z = (X - X.mean(axis=0, dtype=np.float64)) / spread
    h = library.get(model.predict_proba(library.put(X)))
    assert np.abs(Z.T @ (h - y)).max() < 1e-4 * np.sqrt(len(y) / 4)


def test_many_rows_of_several_classes(library):
    X, y = random_classes(8, n=12_000, p=12, k=4)
    assert_same_fit(lk.fit(library.put(X), y), lk.fit(X, y))


@pytest.mark.parametrize("name", ["binary", "classes", "separated"])
def test_inference_from_the_training_rows(library, small_tiles, name):
    X, y = PROBLEMS[name]()
    own, clusters = (
        library.put(X),
        np.sqrt(np.random.default_rng(0).integers(900, size=len(y))) // 1,
    )
    model, expected = lk.fit(own, y), lk.fit(X, y)
    for question in (
        lambda m: m.with_cov("HC1").cov,
        lambda m: m.with_cov("HC3").cov,
        lambda m: m.with_cov(cluster=library.put(clusters)).cov,
        lambda m: m.drop1().statistic,
        lambda m: m.margins()[["effect", "se"]],
        lambda m: m.effect_curve("x0", 3)[["probability", "se"]],
        lambda m: m.influence(),
        lambda m: m.vif().vif,
        lambda m: m.evaluate().log_loss,
    ):
        assert_allclose(question(model), question(expected), rtol=1e-5, atol=1e-9)
    assert_allclose(model.margins(own).effect, expected.margins(X).effect, rtol=1e-5)


def test_profiles_and_comparisons(library):
    X, y = random_problem(9, p=2)
    big, small = lk.fit(library.put(X), y), lk.fit(library.put(X[:, :1]), y)
    expected = lk.fit(X, y).conf_int(method="profile")
    assert_allclose(big.conf_int(method="profile"), expected, rtol=1e-5)
    assert lk.compare(small, big).statistic == pytest.approx(2 * (big.loglik - small.loglik))


@pytest.mark.parametrize("k", [2, 3])
def test_firth(library, k):
    X, y = quasi_separated(k)
    assert_same_fit(lk.fit(library.put(X), y, firth=True), lk.fit(X, y, firth=True))


def test_complete_separation_is_named(library):
    X, _ = random_problem(10)
    with pytest.raises(lk.SeparationError) as caught:
        lk.fit(library.put(X), X[:, 2] > np.median(X[:, 2]))
    assert "x2" in caught.value.terms


@pytest.mark.parametrize("rate", [None, 1e-6])
def test_gradient_descent(library, rate):
    X, y = random_problem(11)
    solver = lk.GradientDescent(rate, steps=30)
    model, expected = lk.fit(library.put(X), y, solver=solver), lk.fit(X, y, solver=solver)
    assert_allclose(model.history.coef, expected.history.coef, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", ["binary", "classes"])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1.0},
        {"l1_ratio": 0.0, "intercept": False},
        {"l1_ratio": 0.5, "penalty_factor": {"x1": 0}, "bounds": {"x0": (0, None)}},
    ],
)
def test_penalties(library, small_tiles, name, options):
    X, y = PROBLEMS[name]()
    model = lk.fit(library.put(X), y, alpha=0.02, **options)
    assert_allclose(model.coef, lk.fit(X, y, alpha=0.02, **options).coef, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_more_columns_than_rows(library, l1_ratio):
    rng = np.random.default_rng(12)
    X = rng.normal(size=(150, 1500))
    y = 1 * (rng.random(150) < expit(X[:, :4].sum(axis=1)))
    model = lk.fit(library.put(X), y, alpha=0.05, l1_ratio=l1_ratio)
    objective = ElasticNet(X, y, 0.05, l1_ratio)
    expected = lk.fit(X, y, alpha=0.05, l1_ratio=l1_ratio)
    assert objective(model.coef) == pytest.approx(objective(expected.coef), rel=1e-7)


def test_a_lasso_that_needs_its_columns_on_the_host_is_refused(monkeypatch):
    monkeypatch.setattr("logitkit.solvers.proximal_newton._MAX_GRAM", 3)
    X, y = random_problem(0)
    with pytest.raises(lk.InputError, match=r"GPU or other device.*Strengthen the penalty"):
        lk.fit(on_strict(X), y, alpha=1e-4)


@pytest.mark.parametrize("shape", [(300, 5), (60_000, 35), (700, 3000)], ids=str)
def test_paths(library, shape):
    rng = np.random.default_rng(13)
    X = rng.normal(size=shape)
    y = 1 * (rng.random(len(X)) < expit(X[:, :4] @ [1, -0.7, 0.4, 0.2]))
    alphas = np.geomspace(0.15, 0.05, 5)
    path = lk.path(library.put(X), library.put(y), alphas=alphas)
    for alpha, coef in zip(alphas, path_coefs(path), strict=True):
        objective = ElasticNet(X, y, alpha, 1.0)
        assert objective(coef) == pytest.approx(objective(lk.fit(X, y, alpha=alpha).coef), rel=1e-6)


@pytest.mark.parametrize("name", ["binary", "classes"])
def test_cross_validation(library, name):
    X, y = PROBLEMS[name]()
    options = {"alphas": [1.0, 0.05, 0.005], "folds": 3}
    groups = np.arange(len(y)) // 7
    found = lk.cv(library.put(X), y, groups=library.put(groups), **options)
    assert_allclose(found.mean_loss, lk.cv(X, y, groups=groups, **options).mean_loss, rtol=1e-6)


def test_objective(library, small_tiles):
    X, y = random_problem(14)
    found, expected = lk.objective(library.put(X), library.put(y)), lk.objective(X, y)
    for theta in (np.linspace(-0.1, 0.1, 5), np.full(5, 1e307)):
        assert found.loss(theta) == pytest.approx(expected.loss(theta))
        assert_allclose(found.gradient(theta), expected.gradient(theta))
        assert_allclose(found.hessian(theta), expected.hessian(theta))


def test_evaluation(library):
    X, y = random_problem(15)
    model = lk.fit(X, y)
    for options in ({}, {"folds": 3}):
        found = model.evaluate(library.put(X), library.put(y), **options)
        expected = model.evaluate(X, y, **options)
        assert found.auc == pytest.approx(expected.auc)
        assert found.log_loss == pytest.approx(expected.log_loss)


def test_report(tmp_path):
    X, y = random_problem(15, p=2)
    model = lk.fit(on_strict(X), y)
    model.report(tmp_path / "report.html")
    assert f"{model.evaluate(X, y).auc:.2f}" in (tmp_path / "report.html").read_text()


def test_missing_values_are_named_or_dropped(library, small_tiles):
    X, y = random_problem(16, p=12)
    X[[5, 250], 2] = np.nan
    with pytest.raises(lk.InputError, match=r"Missing values in 'x2' \(2 rows, first at row 6\)"):
        lk.fit(library.put(X), y)
    X[np.arange(20, 32), np.arange(12)], X[30, 11] = np.nan, np.inf
    model = lk.fit(library.put(X), y, missing="drop")
    assert model.n_missing == 14
    assert_same_fit(model, lk.fit(X, y, missing="drop"))
    penalised = [lk.fit(own, y, missing="drop", alpha=0.05).coef for own in (library.put(X), X)]
    assert_allclose(*penalised, rtol=1e-6)
    X[100, 1] = -np.inf
    with pytest.raises(lk.InputError, match=r"Infinite values in 'x1' \(1 row, first at row 101"):
        lk.fit(library.put(X), y, missing="drop")


@pytest.mark.parametrize("name", ["binary", "classes", "separated"])
def test_rows_that_cannot_be_scored(library, name):
    X, y = PROBLEMS[name]()
    model = lk.fit(X, y)
    X[3, 1], X[4, 0] = np.nan, np.inf
    own = library.put(X)
    with pytest.raises(lk.InputError, match="Missing values in 'x1'"):
        model.predict_proba(own)
    for method in (model.predict_proba, model.predict, model.predict_interval):
        with pytest.warns(lk.LogitkitWarning, match="2 rows of 300"):
            found, expected = method(own, invalid="nan"), method(X, invalid="nan")
        assert_allclose(library.fetched(found, own), expected.astype(float))


def test_labels_keep_their_kind(library):
    X, y = random_problem(17)
    own = library.put(X)
    flags = lk.fit(own, library.put(y == 1))
    assert_array_equal(
        library.fetched(flags.predict(own, 0.3), own), flags.predict(X, 0.3), strict=True
    )
    codes = lk.LogisticRegression().fit(own, (7 * y).astype(np.uint16))
    assert_array_equal(library.fetched(codes.predict(own), own), codes.predict(X), strict=True)
    words = lk.fit(own, np.where(y, "yes", "no"))
    assert_array_equal(words.predict(own), words.predict(X), strict=True)


@pytest.mark.parametrize("name", ["binary", "classes"])
def test_one_row_and_none(library, name):
    X, y = PROBLEMS[name]()
    model = lk.fit(X, y)
    for rows in (X[0], X[:0]):
        for method in (model.predict_proba, model.predict, model.predict_interval):
            assert_allclose(library.get(method(library.put(rows))), method(rows), strict=True)


@pytest.mark.parametrize("kind", ["bool", "uint8", "int16", "int64"])
def test_whole_numbers(library, kind):
    rng = np.random.default_rng(18)
    X, y = rng.integers(2 if kind == "bool" else 250, size=(200, 3)), rng.integers(2, size=200)
    assert_at_optimum(lk.fit(library.put(X.astype(kind)), y), X, y)


def test_bad_arrays_are_refused(library):
    X, y = random_problem(0)
    for bad, message in (
        (X + 1j, "real numbers"),
        (X[..., None], "rows and columns"),
        (X[:10], "10 rows, but y has 300"),
    ):
        with pytest.raises(lk.InputError, match=message):
            lk.fit(library.put(bad), y)
        with pytest.raises(lk.InputError, match=message):
            lk.LogisticRegression().fit(library.put(bad), y)
    with pytest.raises(lk.InputError, match="X has 2 columns, but the model has 4"):
        lk.fit(X, y).predict(library.put(X[:, :2]))
    with pytest.raises(lk.InputError, match="X has 2 features"):
        lk.LogisticRegression().fit(X, y).predict(library.put(X[:, :2]))


def test_a_device_without_float64_is_refused():
    X, y = raw_units(100)
    with pytest.raises(lk.InputError, match=r"without float64.*Move X"):
        lk.fit(on_strict(X, "no_float64"), y)
    assert_same_fit(lk.fit(on_strict(X, "device2"), y), lk.fit(X, y))  # its default is float32


def test_a_change_to_x_is_noticed_and_a_pickle_holds_none_of_it(library):
    X, y = random_problem(19, n=3000)
    own = library.put(X)
    model = lk.fit(own, y)
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 10
    assert_same_fit(pickle.loads(pickled), lk.fit(X, y))
    own[:100, 0] = 0.0
    with pytest.raises(lk.InferenceError, match="changed since the fit"):
        model.with_cov("HC0")


@pytest.mark.parametrize("name", ["binary", "classes"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: lk.LogisticRegression(class_weight="balanced"),
        lambda: lk.LogisticRegressionCV(
            Cs=2, cv=2, scoring="neg_brier_score", use_legacy_attributes=False
        ),
    ],
    ids=["plain", "cv"],
)
def test_scikit_learn_classes(library, name, make):
    X, y = PROBLEMS[name]()
    weights = np.linspace(0.5, 2, len(y))
    own, own_y, own_weights = map(library.put, (X, y, weights))
    found, expected = make().fit(own, own_y, own_weights), make().fit(X, y, weights)
    assert_allclose(found.coef_, expected.coef_, rtol=1e-5)
    assert_array_equal(found.classes_, expected.classes_, strict=True)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        result = library.fetched(getattr(found, method)(own), own)
        assert_allclose(result, getattr(found, method)(X), strict=True)
    assert found.score(own, own_y, own_weights) == pytest.approx(expected.score(X, y, weights))


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "float32", "float64"])
def test_tensors_of_any_precision_and_layout(torch, kind):
    X, y = random_problem(20, n=600, p=8)
    leaf = torch.tensor(X.T / X.std(axis=0)[:, None]).to(getattr(torch, kind)).requires_grad_()
    own, own_y = leaf.T[::2, ::2], torch.tensor(y[::2]).to(leaf.dtype).requires_grad_()
    with torch.autocast("cpu"):
        model = lk.fit(own, own_y)
        found = model.predict_proba(own)
    values = own.detach().double().numpy()
    assert_at_optimum(model, values, y[::2])
    assert (found.dtype, found.requires_grad, leaf.grad) == (torch.float64, False, None)
    assert_allclose(found, model.predict_proba(values))


def test_tensors_without_plain_values_are_refused(torch):
    X, y = random_problem(0)
    with pytest.raises(lk.InputError, match="dense tensor"):
        lk.fit(torch.tensor(X).to_sparse(), y)
    with pytest.raises(lk.InputError, match="holds no values"):
        lk.fit(torch.tensor(X).to("meta"), y)


def test_cupys_sparse_matrices_are_refused():
    lookalike = type("csr_matrix", (), {"tocsr": None, "__module__": "cupyx.scipy.sparse._csr"})
    with pytest.raises(lk.InputError, match=r"CuPy's sparse.*X\.get"):
        lk.fit(lookalike(), [0, 1])


@contextlib.contextmanager
def watching(torch, X):
    """Records what a GPU would have to send back and to allocate, and refuses what it would."""
    exits = {
        "numpy",
        "__array__",
        "__dlpack__",
        "tolist",
        "item",
        "__float__",
        "__int__",
        "__bool__",
    }
    fetched, allocated = [], []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            name, result = function.__name__, function(*args, **kwargs or {})
            if name in exits:
                fetched.append(args[0].numel())
            assert name == "asarray" or not any(isinstance(own, np.ndarray) for own in args)
            is_tensor = isinstance(result, torch.Tensor)
            if is_tensor and result.untyped_storage().data_ptr() != X.untyped_storage().data_ptr():
                allocated.append(result.untyped_storage().nbytes())
            return result

    # A tensor that is made without naming the device of X lands on this one, and has no values.
    with torch.device("meta"), Watch():
        yield fetched, allocated


@pytest.mark.parametrize("k", [2, 3])
def test_only_sums_leave_the_device(torch, monkeypatch, k):
    monkeypatch.setattr(device_matrix, "TILE_CELLS", 100_000)
    X, y = random_classes(21, n=20_000, p=50, k=k)
    own = torch.tensor(X, dtype=torch.float32)
    with watching(torch, own) as (fetched, allocated):
        model = lk.fit(own, y)
        assert np.isfinite(model.se).all()
        model.predict(own), model.predict_proba(own), model.predict_interval(own)
    assert 0 < max(fetched) < len(y)
    assert max(allocated) <= max(8 * 100_000, 8 * 2 * k * len(y)) < own.nbytes / 3


def test_a_pass_waits_for_the_device_only_at_its_end(torch, small_tiles):
    X, y = random_problem(22, n=3000)
    own = torch.tensor(X)
    objective = lk.objective(own, y)
    with watching(torch, own) as (fetched, _):
        objective.hessian(np.zeros(5))
    assert fetched == [1, 5, 25]


@pytest.mark.parametrize(
    "options",
    [
        {"intercept": True},
        {"alpha": 0.01},
        {"firth": True},
        {"missing": "drop"},
        {"cluster": np.arange(2000) % 50},
    ],
    ids=lambda options: next(iter(options)),
)
def test_rarer_work_fetches_no_more_than_a_vector_at_a_time(torch, options):
    X, y = random_problem(23, n=2000, p=20)
    X[:, 3] = (y == 1) & (np.arange(len(y)) % 40 == 0)
    if "missing" in options:
        X[0] = np.nan
    own = torch.tensor(X)
    with watching(torch, own) as (fetched, _):
        model = lk.fit(own, y, **options)
    assert max(fetched) <= len(y)
    assert_allclose(model.coef, lk.fit(X, y, **options).coef, rtol=1e-4, atol=1e-8)


def test_a_fit_that_needs_the_rows_on_the_host_says_so(torch, monkeypatch):
    """A level has one row far out on each side, and Newton's method gets too few steps for it."""
    monkeypatch.setattr("logitkit.fitting.optimum.NEWTON_STEPS", 0)
    X, y = random_problem(24, n=600, p=8)
    X[:, -1], X[:2, -1], X[:2, 0], y[:2] = 0, 1, (-20, 60), (0, 1)
    y[2:] = X[2:, 0] + np.random.default_rng(0).logistic(size=598) > 0
    own = torch.tensor(X)
    with watching(torch, own) as (fetched, _), pytest.raises(lk.ConvergenceError, match="NumPy"):
        lk.fit(own, y)
    assert max(fetched) <= 2 * len(y)
    assert lk.fit(X, y).converged


def test_numpy_fits_load_no_library_for_devices():
    code = (
        "import sys, logitkit as lk; lk.fit([0, 0, 1, 1, 1], [0, 1, 0, 1, 1]).predict([1]);"
        "print(sorted({'array_api_compat', 'cupy', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"
