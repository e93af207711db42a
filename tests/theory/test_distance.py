"""The distance between two flows, against closed forms."""

import numpy as np
import pytest
from scipy.linalg import expm

import fpsolve as fp
from tests.bars import assert_holds

ALPHA, TIMES = 0.5, np.array([0, 0.5, 1])
MEAN_FIELD = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "a*u1^2/2", a=ALPHA))


def between(problem, a, b, times=TIMES, order=1, **options):
    return fp.distance(fp.solve(problem, a, times, **options), fp.solve(problem, b, times, **options), order)


def test_shifted_flows_contract_at_one_plus_alpha_down_to_round_off():
    times = np.array([0, 0.5, 1, 3, 8, 20])
    found = between(MEAN_FIELD, fp.Gaussian(1, 0.5), fp.Gaussian(1.5, 0.5), times)
    assert_holds(found.wasserstein, 0.5 * np.exp(-(1 + ALPHA) * times), rtol=1e-5)
    assert_holds(found.rate, 1 + ALPHA, rtol=1e-5)
    assert found.plot().get_yscale() == "log"


def test_flows_far_closer_than_their_tolerance_are_told_apart():
    found = between(MEAN_FIELD, fp.Gaussian(1, 0.5), fp.Gaussian(1 + 2**-20, 0.5), rtol=1e-4)
    assert_holds(found.wasserstein, 2**-20 * np.exp(-(1 + ALPHA) * TIMES), rtol=1e-3)


def test_a_wide_symmetric_flow_against_a_narrow_one():
    found = between(MEAN_FIELD, fp.Gaussian(0, 3), fp.Gaussian(3, 0.01), order=2)
    wide, narrow = (np.sqrt(1 + (variance - 1) * np.exp(-2 * TIMES)) for variance in (3, 0.01))
    assert_holds(found.wasserstein, np.hypot(3 * np.exp(-(1 + ALPHA) * TIMES), wide - narrow), rtol=1e-5)
    assert found.rate.error > 1e-3  # the curve is no exponential


def test_two_problems_from_one_start():
    flows = [fp.solve(fp.Problem(fp.Potential("(x - c)^2/2", c=c)), fp.Gaussian(0, 0.5), TIMES) for c in (0, 1)]
    found = fp.distance(*flows).wasserstein
    assert_holds(found, 1 - np.exp(-TIMES))
    assert found.error.max() < 1e-5


@pytest.mark.parametrize(("potential", "rate"), [("0", 0), ("(x - sin(t))^2/2", 1)])
def test_flows_with_no_equilibrium(potential, rate):
    found = between(fp.Problem(fp.Potential(potential)), fp.Gaussian(0, 1), fp.Gaussian(1, 1))
    assert_holds(found.wasserstein, np.exp(-rate * TIMES), rtol=1e-5)


def test_mass_takes_the_short_way_round_a_circle():
    ring = fp.Problem(fp.Potential("0"), box=(0, 2 * np.pi), boundary="periodic")
    found = between(ring, fp.Density("1 + sin(x)/2"), fp.Density("1 - sin(x)/2"))
    assert_holds(found.wasserstein, 2 / np.pi * np.exp(-TIMES), rtol=1e-5)


def test_the_bounds_meet_for_translated_kinetic_flows():
    problem = fp.KineticProblem(fp.Potential("x^2/2"))
    found = between(problem, fp.Gaussian([0, 0], 0.8), fp.Gaussian([1, 0], 0.8), rtol=1e-3)
    shifts = [expm(t * np.array([[0, 1], [-1, -1]]))[:, 0] for t in TIMES]
    assert_holds(found.wasserstein, np.linalg.norm(shifts, axis=1), rtol=0.02)


def test_particles_contract_within_their_errors():
    a, b, again = (
        fp.sample(MEAN_FIELD, fp.Gaussian(mean, 0.5), TIMES, particles=500, dt=0.01, seed=seed)
        for seed, mean in enumerate((1, 3, 1))
    )
    found, none = fp.distance(a, b), fp.distance(a, again).wasserstein
    value, error = found.wasserstein.value, found.wasserstein.error
    assert (abs(value - 2 * np.exp(-(1 + ALPHA) * TIMES)) < 3 * error).all() and error.max() < 0.03
    assert abs(found.rate.value - 1 - ALPHA) < 3 * found.rate.error < 0.3
    assert (none.value < 3 * none.error).all() and none.error.max() < 0.03


def test_what_cannot_be_compared_is_refused():
    start, ring = fp.Gaussian(0, 0.5), fp.Problem(fp.Potential("0"), box=(-3, 3), boundary="periodic")
    flow, run = fp.solve(MEAN_FIELD, start, [1]), fp.sample(ring, start, [1], particles=4, dt=1)
    for arguments, cause in [
        ((flow, flow, 3), "order"),
        ((flow, run), "two results"),
        ((run, run), "periodic"),
        ((flow, fp.solve(MEAN_FIELD, start, [2])), "times"),
        ((flow, fp.solve(ring, start, [1], rtol=1e-2)), "domains"),
    ]:
        with pytest.raises(fp.InputError, match=cause):
            fp.distance(*arguments)
    assert np.isnan(fp.distance(flow, flow).rate.value)
