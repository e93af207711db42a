"""A quick seeded part of the survey of error bars, and that the survey can fail."""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.accuracy.extrapolation import Agreement, Extrapolation
from fpsolve.schemes.discretisation import Corrected, Discretisation
from tests.bars import assert_holds
from validation.error_bars import Survey
from validation.survey.families import FAMILIES
from validation.survey.norms import FLOWS
from validation.survey.questions import (
    CRASH,
    FAULTS,
    GOOD,
    OUTSIDE,
    UNSAFE,
    UNSETTLED,
    WIDE,
    Constant,
    Density,
    Entry,
    Exercise,
    Listing,
    Refusal,
    Value,
)
from validation.survey.trials import Outcome, Trial, draw_trial, family_of, index_of, run_trial
from validation.survey.workers import outcomes

SEED = 23
# The quick part of a family is its share of a hundred problems, but more of these, which cost little.
QUICK = {name: family.share for name, family in FAMILIES.items()} | {
    "gaussian1d": 15,
    "free1d": 12,
    "mixture_measures": 15,
}


@cache
def quick_trials(family):
    return [draw_trial(SEED, index_of(family, number)) for number in range(QUICK[family])]


def quick_survey(*families):
    return Survey([run_trial(trial) for family in families for trial in quick_trials(family)])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_quick_part_of_each_family(family):
    result = quick_survey(family)
    assert not result.count(*FAULTS) and not result.unsettled_families, result.report(UNSETTLED)


def test_the_bars_of_norms_are_tight():
    result = quick_survey(*(name for name in FLOWS if name.endswith("1d")))
    assert result.share(UNSETTLED, WIDE) <= 0.05 and result.median_ratio <= 30, result.report(UNSETTLED, WIDE)


def without_grid_error(limit):
    def changed(*arguments):
        value, error = limit(*arguments)
        return value, np.zeros_like(error)

    return changed


def without_error(_):
    return lambda self: np.zeros(self.value.shape)


@pytest.mark.parametrize(
    ("scheme", "part", "without", "families"),
    [
        (Discretisation, "limit", without_grid_error, ["uniform1d", "game"]),
        (Corrected, "limit", without_grid_error, ["free1d", "mixture_measures"]),
        (Extrapolation, "time_error", without_error, ["reflect1d", "game", "driven_circle", "mixture_measures"]),
        (Agreement, "time_error", without_error, ["gaussian1d"]),
        (Extrapolation, "box_error", without_error, ["gaussian1d", "mixture_measures"]),
    ],
    ids=["plain grids", "corrected grids", "plain steps", "corrected steps", "box"],
)
def test_the_quick_survey_fails_without_any_one_part_of_the_bar(monkeypatch, scheme, part, without, families):
    """It must fail by a factor of three, in two trials, so that no one lucky error decides."""
    monkeypatch.setattr(scheme, part, without(getattr(scheme, part)))
    result = quick_survey(*families)
    failed = [o for o in result.outcomes if any(e.grade == OUTSIDE and e.ratio < 1 / 3 for e in o.entries)]
    assert not result.passed and len(failed) >= 2, result.report()


def grades(question, *setup):
    return [entry.grade for entry in run_trial(Trial(0, "free1d", "", 1e-6, Exercise(setup, [question]))).entries]


@pytest.mark.parametrize(
    ("true", "value", "error", "grade"),
    [
        (1, 1 + 1e-7, 2e-7, GOOD),
        (1, 1 + 1e-9, 1e-12, GOOD),
        (1, 1 + 3e-7, 2e-7, OUTSIDE),
        (1 + 1j, 1 - 1j, 2e-7, OUTSIDE),
        (1, 1, math.nan, OUTSIDE),
        (1, math.inf, math.inf, OUTSIDE),
        (1, 1, 1e-5, WIDE),
        (1, 1, math.inf, UNSETTLED),
        (1, math.nan, math.nan, UNSETTLED),
        (math.inf, math.inf, 0, GOOD),
        (math.inf, -math.inf, 0, OUTSIDE),
        (-math.inf, -40, math.inf, OUTSIDE),
    ],
)
def test_grading_of_a_value(true, value, error, grade):
    (entry,) = Value("", true, 2e-9).graded(fp.Estimate(value, error), 1e-6)
    assert entry.grade == grade


@pytest.mark.parametrize(
    ("question", "grade"),
    [
        (Constant("0.5", 0, 0.4, due=False), UNSAFE),
        (Constant("0.3", 0, 0.4, due=True), GOOD),
        (Constant("None", 0, 0.4, due=False), GOOD),
        (Constant("None", 0, 0.4, due=True), UNSETTLED),
        (Constant("True", False, False, due=False), UNSAFE),
        (Constant("1e30", math.inf, math.inf, due=False), UNSAFE),
        (Refusal("fp.equilibrium(fp.Problem(fp.Potential('x')))", "NoEquilibriumError"), GOOD),
        (Refusal("fp.Potential('(')", "NoEquilibriumError"), UNSETTLED),
        (Refusal("fp.Estimate(0, 1)", "NoEquilibriumError"), OUTSIDE),
        (Value("fp.Potential('(')", 1), UNSETTLED),
        (Value("1/0", 1), CRASH),
        (Listing("[]", [5]), OUTSIDE),
        (Listing("[fp.Estimate(5, 0)]", []), OUTSIDE),
        (Listing("[fp.Estimate(5, 0)]", [5]), GOOD),
    ],
    ids=lambda argument: getattr(argument, "code", None),
)
def test_grading_of_other_replies(question, grade):
    assert grades(question) == [grade]


def test_one_wrong_cell_spoils_a_density():
    x = np.linspace(0, 1, 5)
    wrong = np.exp([x, x]) + [[0] * 5, [0, 0, 1e-6, 0, 0]]
    reply = SimpleNamespace(grid=SimpleNamespace(axes=[x]), density=wrong, density_error=1e-7)
    assert [entry.grade for entry in Density("", [np.exp] * 2).graded(reply, 1e-6)] == [GOOD, OUTSIDE]


@pytest.mark.parametrize(
    ("many", "few", "passed"),
    [
        ([UNSETTLED] * 2, [UNSETTLED], True),
        ([UNSETTLED] * 4, [], False),
        ([], [UNSETTLED] * 2, False),
        *(([fault], [], False) for fault in FAULTS),
    ],
)
def test_the_verdict(many, few, passed):
    def outcome(family, bad, size):
        entries = [Entry(grade, "") for grade in bad + [GOOD] * (size - len(bad))]
        return Outcome(Trial(0, family, "", 1e-6, Exercise([], [])), entries, 0.0)

    report = Survey([outcome("free1d", many, 90), outcome("poles", few, 10)]).report()
    assert report.endswith("Passed" if passed else "FAILED")


def test_each_round_of_trials_holds_every_family():
    count = sum(family.share for family in FAMILIES.values())
    places = [family_of(index) for index in range(count, 2 * count)]
    assert {name for name, _ in places} == set(FAMILIES)
    assert [index_of(*place) for place in places] == list(range(count, 2 * count))


def test_a_slow_trial_is_given_up_and_the_next_is_run():
    indices = [index_of("wells2d", 0), index_of("wells2d", 1)]
    found = Survey(list(outcomes(SEED, indices, jobs=1, patience=-1)))
    assert [outcome.trial.index for outcome in found.outcomes] == indices
    assert found.share(UNSETTLED) == 1


@pytest.mark.parametrize(
    ("value", "error", "limits"),
    [(1, math.inf, {}), (1, 1e100, {}), (math.inf, math.inf, {"rtol": 1e-6}), (2, 0, {"uncertainty": math.inf})],
)
def test_the_shared_assertion_takes_no_boundless_bar(value, error, limits):
    with pytest.raises(AssertionError):
        assert_holds(fp.Estimate(value, error), 1, **limits)


def test_the_error_of_one_stepped_grid_among_exact_ones_counts_with_its_weight():
    """The finest grid of this flow is too dear to march exactly, and extrapolation magnifies the error of its steps."""
    trial = draw_trial(1401, 208)
    assert trial.family == "mobility2d"
    assert not Survey([run_trial(trial)]).count(*FAULTS)
