"""A slice of the long runs in tests/stress, and the cases that they have shown to be hard."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import T_COEF, T_SE
from stress import formulas, model_files
from stress.judge import judge
from stress.problems import Problem, random_problem

import logitkit as lk


def faults(verdicts):
    return {seed: verdict for seed, verdict in verdicts if verdict.detail}


def plain(X, y, **keywords):
    X = np.reshape(X, (len(y), -1)).astype(float)
    return Problem(0, "plain", "tiny", "C", X, np.array(y), max(y) + 1, keywords=keywords)


def test_random_problems_are_solved():
    sizes = {"tiny": 0.3, "small": 0.6, "wide": 0.1}
    assert not faults((seed, judge(random_problem(seed, sizes))) for seed in range(120))


def test_a_large_random_problem_is_solved():
    assert not judge(random_problem(3, {"large": 1})).detail


@pytest.mark.parametrize(
    "seed",
    [202, 220, 405, 552, 560, 917, 1130, 1249, 1486, 2324, 2332, 2682, 2830, 2855, 4530, 202308],
)
def test_hard_problems_are_solved(seed):
    verdict = judge(random_problem(seed))
    assert verdict.kind.startswith("right"), verdict


def test_damaged_files_give_only_our_errors():
    assert not faults((seed, model_files.judge(seed)) for seed in range(120))


def test_formulas_give_only_our_errors():
    assert not faults((seed, formulas.judge(seed)) for seed in range(600))


@pytest.mark.parametrize("piece", formulas.HOSTILE)
def test_nothing_outside_the_allow_list_is_accepted(T, piece):
    with pytest.raises(lk.InputError):
        lk.fit(f"y ~ I({piece})", T)


@pytest.mark.parametrize(
    ("keywords", "change"),
    [({}, {"offset": np.arange(80) * 1e-5}), ({}, {"firth": True}),
     ({"alpha": 0.05, "standardize": True}, {"alpha": 0.0502})],
)  # fmt: skip
def test_the_judge_refuses_the_answer_to_a_slightly_different_problem(T, keywords, change):
    problem = plain(T.x, T.y, **keywords)
    problem.method = "lasso" if keywords else "plain"
    assert judge(problem).kind.startswith("right")
    problem.solve = dataclasses.replace(problem, keywords=keywords | change).solve
    assert judge(problem).kind == "WRONG"


@pytest.mark.parametrize("huge", [1e11, 1e14, 1e20])
def test_a_huge_value_ties_the_slopes_of_two_classes(huge):
    """The far row is of class 1, whose slope would else be less than that of class 2.

    So the two share the slope of table T, and split their rows evenly.
    """
    x, y, counts = [0, 0, 0, 1, 1, 1, huge], [0, 1, 2, 0, 1, 2, 1], [30, 6, 4, 10, 14, 16, 1]
    model = lk.fit(np.array(x)[:, None], y, weights=counts)
    assert_allclose(model.coef, [[T_COEF[0] - np.log(2), T_COEF[1]]] * 2, atol=1e-5)
    assert_allclose(model.se[:, 1], T_SE[1], rtol=1e-5)
    assert model.predict(np.array([[huge]])) == [1]
    assert_allclose(model.with_cov("HC0").se[:, 1], T_SE[1], rtol=1e-4)


@pytest.mark.parametrize("far", [30, 200, 5000])
@pytest.mark.parametrize("level", [0, 1])
def test_a_level_whose_rows_are_all_far_out_is_finite(T, far, level):
    """Its two rows lie on opposite sides, so no direction gains in both."""
    X = np.column_stack([[*T.x, -far, far], [1 - level] * 80 + [level] * 2])
    model = lk.fit(X, [*T.y, 0, 1])
    assert not model.infinite
    assert_allclose([model.coef[1], model.se[1]], [T_COEF[1], T_SE[1]], rtol=1e-5)
    assert model.se[2] > 0.5 * 3.0 ** min(far, 200)


def test_a_class_that_runs_off_on_the_open_side_of_a_bound_is_separated():
    """Only class 2 has rows at x = 1, so its slope runs off while class 1's stays at its bound."""
    x, y = [0, 0, 0, 0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2, 2, 2, 2]
    with pytest.raises(lk.SeparationError, match="x0"):
        lk.fit(np.array(x)[:, None], y, bounds=(0, None), alpha=0.1, penalty_factor=[0])
    with pytest.raises(lk.SeparationError, match="x0"):
        lk.fit(np.array(x)[:, None], y, bounds=(0, None))


def test_a_survey_error_whose_scores_cancel_is_not_zero():
    x, y = [0, 0, 0, 0, 1, 1], [1, 2, 0, 1, 1, 1]
    model = lk.fit(
        np.eye(2)[x], y, trials=[2] * 6, sampling_weights=[1, 2, 3, 1, 2, 3], intercept=False
    )
    assert model.se[0] > 0.1
    assert np.isnan(model.se[1])


@pytest.mark.parametrize("state", [{}, {"center": [], "scale": [1]}, {"center": [0], "scale": [0]}])
def test_a_transform_without_a_sound_state_is_refused(tmp_path, state):
    fields = json.loads((Path(__file__).parent / "fixtures" / "model-v1.json").read_text())
    fields["formula_encoding"]["factors"][1]["states"] = {"0": state}
    (tmp_path / "m.json").write_text(json.dumps(fields))
    with pytest.raises(lk.FileError, match="state"):
        lk.load(tmp_path / "m.json")
