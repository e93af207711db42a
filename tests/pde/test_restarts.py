"""Laws that were solved for, as starts and guesses; and the newer measures of loaded results."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import norm, truncnorm

import fpsolve as fp

OU = fp.Problem(fp.Potential("x^2/2"))
WELLS = fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("x^2"), diffusion=0.2)


@cache
def first_flow():
    return fp.solve(OU, fp.Gaussian(1, 0.5), [0, 0.5])


def moments(t):
    return np.exp(-np.asarray(t)), 1 - 0.5 * np.exp(-2 * np.asarray(t))


def entropy(t):
    mean, variance = moments(t)
    return (mean**2 + variance - 1 - np.log(variance)) / 2


def assert_holds(found, truth, most):
    assert (abs(found.value - truth) <= found.error).all() and np.max(found.error) < most, (found, truth)


def test_a_restart_goes_on_where_the_flow_was():
    assert_holds(fp.solve(OU, first_flow().at(0.5), [0, 1]).entropy(), entropy([0.5, 1.5]), 1e-6)


def test_a_restart_in_the_plane():
    problem = fp.Problem(fp.Potential("(x^2 + y^2)/2"))
    law = fp.solve(problem, fp.Gaussian([1, 1], 0.5), [0.5]).at(0.5)
    assert_holds(fp.solve(problem, law, [1]).entropy(), 2 * entropy(1.5), 1e-5)


def test_the_error_of_the_law_joins_the_bar():
    law = first_flow().at(0.5).as_law()
    wrong = replace(law, values=law.values + 1e-4 * np.tanh(law.grid[0]), errors=law.errors + 1e-4)
    with pytest.warns(fp.AccuracyWarning, match="the start was solved for"):
        found = fp.solve(OU, wrong, [1]).entropy()
    assert abs(found.value - entropy(1.5)) > 1e-6
    assert_holds(found, entropy(1.5), 1e-4)


def test_the_tails_of_the_law_decide_which_norms_are_finite():
    """The variance is 0.816. Against ½, ‖h‖_p is finite below p = 2.58."""
    found = fp.solve(fp.Problem(fp.Potential("x^2")), first_flow().at(0.5), [0], p=1.2).log_norm([1.2, 2.7])
    assert np.isfinite(found.value[0, 0]) and found.value[0, 1] == np.inf


def test_unknown_tails_leave_a_norm_open():
    law = fp.solve(fp.Problem(fp.Potential("0")), fp.Gaussian(0, 0.2), [0.1]).at(0.1)
    with pytest.warns(fp.AccuracyWarning, match="known too roughly"):
        flow = fp.solve(OU, law, [1])
    assert np.isnan(flow.log_norm(2).value).all()
    assert_holds(flow.expect("x^2"), 1 - 0.6 * np.exp(-2), 1e-6)


def test_other_walls_cut_the_law_and_its_own_end_it():
    (mean, variance), walled = moments(0.5), fp.Problem(fp.Potential("0"), (-1, 1), boundary="reflect")
    cut = truncnorm(*(np.array([-1, 1]) - mean) / variance**0.5, mean, variance**0.5)
    assert_holds(fp.solve(walled, first_flow().at(0.5), [0]).expect("x"), cut.mean(), 1e-6)
    assert_holds(fp.solve(OU, fp.equilibrium(walled), [0]).total_variation(), 2 * norm.sf(1), 1e-6)


def test_an_equilibrium_stays_and_picks_its_own_state():
    state = fp.equilibrium(WELLS, fp.Gaussian(-1, 0.1))
    assert fp.equilibrium(WELLS, state).expect("x").value < -0.9
    assert_holds(fp.solve(WELLS, state, [0, 1]).log_norm(2), 0, 1e-11)


def test_particles_are_drawn_from_the_law():
    found = fp.sample(OU, first_flow().at(0.5), [0], 2000, 0.1, seed=1).expect("x")
    assert abs(found.value - np.exp(-0.5)) < 4 * found.error < 0.04


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: first_flow().at(0.7), "not one of the flow's times"),
        (lambda: fp.solve(fp.Problem(fp.Potential("0"), (0, 6), 1, "periodic"), first_flow().at(0.5), [1]), "period"),
        (lambda: fp.solve(fp.Problem(fp.Potential("3*log(1 + x^2)")), fp.Gaussian(0, 1), [0.1]).at(0.1), "heavy"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(fp.InputError, match=cause):
        call()


def test_a_snapshot_and_a_flow_from_it_are_saved_and_pickled(tmp_path):
    snapshot = first_flow().at(0.5)
    assert_holds(
        fp.Estimate(snapshot.density, snapshot.density_error)[100:150],
        norm.pdf(snapshot.grid[0][100:150], *np.power(moments(0.5), [1, 0.5])),
        1e-7,
    )
    snapshot.save(tmp_path / "law.nc")
    fp.solve(OU, pickle.loads(pickle.dumps(fp.load(tmp_path / "law.nc"))), [1]).save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").renyi(1), entropy(1.5), 1e-6)


FLOW_MEASURES = [
    lambda flow: flow.renyi([0, 1, 3, np.inf]),
    fp.Flow.total_variation,
    fp.Flow.hellinger,
    lambda flow: flow.phi_entropy("h^2"),
    lambda flow: flow.density_at([0, 1]),
    lambda flow: flow.entry_time(2),
    lambda flow: flow.hypercontractivity(2, t0=0.1),
    fp.Flow.log_sobolev,
    lambda flow: flow.equilibrium.density_at([0, 1]),
    lambda flow: flow.equilibrium.poincare(),
    lambda flow: flow.equilibrium.log_sobolev(),
    lambda flow: flow.equilibrium.hypercontractivity(2, [0.1, 0.2]),
]


def test_a_loaded_flow_answers_or_says_why_not(tmp_path):
    flow = fp.solve(OU, fp.Gaussian(1, 0.5), [0.2, 0.5])
    flow.save(tmp_path / "stated.nc")
    fp.solve(OU, norm(1, 0.7), [0.2, 0.5]).save(tmp_path / "opaque.nc")
    stated, opaque = fp.load(tmp_path / "stated.nc"), fp.load(tmp_path / "opaque.nc")
    for measure in FLOW_MEASURES:
        own, unknown = measure(flow), measure(opaque)
        assert np.isfinite(own.value).all() and np.array_equal(measure(stated).value, own.value)
        assert unknown.shape == own.shape and np.isnan(unknown.value).all() and "needs a new solve" in unknown.reason
    with pytest.raises(fp.InputError, match="needs a new solve"):
        opaque.at(0.5)
