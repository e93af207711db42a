"""Populations that descend one free energy, and the averaged distance between two of their flows."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds, assert_sampled

LABELS, WEIGHTS, ALPHA, D = np.array([-1, 0.5, 2]), np.array([0.2, 0.3, 0.5]), 0.5, 0.7
TIMES = np.array([0.25, 1, 2])
MEANS, OTHER_MEANS, VARIANCES = np.array([1, -0.5, 0]), np.array([0, 0.5, 1.5]), np.array([0.5, 1, 0.6])
WELL = fp.Potential("x^2/2")


def environment(weights=WEIGHTS):
    energies = [fp.Potential("(x - c)^2/2", c=c) + ALPHA * fp.CrossMoment("x", "x") for c in LABELS]
    return fp.Populations(energies, weights=weights, diffusion=D)


def starts(means):
    return [fp.Gaussian(mean, variance) for mean, variance in zip(means, VARIANCES, strict=True)]


def moments(means):
    """The laws stay Gaussian. The mean of the mixture relaxes at the rate 1 + α, and the rest at the rate 1."""
    gaps, t = means - (LABELS - ALPHA * (WEIGHTS @ LABELS) / (1 + ALPHA)), TIMES[:, None]
    common = WEIGHTS @ gaps
    moved = means - gaps + common * np.exp(-(1 + ALPHA) * t) + (gaps - common) * np.exp(-t)
    return moved, D + (VARIANCES - D) * np.exp(-2 * t)


@pytest.fixture(scope="module")
def flows():
    return fp.solve(environment(), starts(MEANS), TIMES)


def test_the_free_energy_falls_at_the_rate_of_the_dissipation(flows):
    means, variances = moments(MEANS)
    mixed = means @ WEIGHTS
    own = ((means - LABELS) ** 2 + variances) / 2 - D / 2 * np.log(2 * np.pi * np.e * variances)
    dissipation = ((means - LABELS + ALPHA * mixed[:, None]) ** 2 + (variances - D) ** 2 / variances) @ WEIGHTS
    assert_holds(flows.free_energy(), own @ WEIGHTS + ALPHA * mixed**2 / 2, 1e-5)
    assert_holds(flows.dissipation(), dissipation, 1e-5)
    assert_holds(flows.rate_of("free_energy"), -dissipation, 1e-3)


def test_the_identity_holds_with_no_closed_form():
    energies = [fp.Potential("x^4/4 - c*x", c=c) + fp.CrossInteraction("exp(-x^2)") for c in (-1, 2)]
    problem = fp.Populations(energies, weights=[0.3, 0.7], diffusion=0.5)
    start = fp.Gibbs("x^4/2 + x")
    flows = fp.solve(problem, start, [0.2, 1], rtol=1e-5)
    assert_holds(flows.rate_of("free_energy") + flows.dissipation(), 0, atol=1e-3)
    assert fp.verify(problem, start)["dissipation"].verdict == "holds"


def test_saved_flows_can_be_joined_again(flows, tmp_path):
    for k, flow in enumerate(flows):
        flow.save(tmp_path / f"{k}.nc")
    joined = fp.Flows([fp.load(tmp_path / f"{k}.nc") for k in range(3)])
    assert_holds(joined.dissipation() - flows.dissipation(), 0, atol=1e-4)
    with pytest.raises(fp.InputError, match="in their order"):
        fp.Flows(joined[::-1]).free_energy()


def test_a_game_has_a_free_energy_only_under_weights_that_make_it_symmetric():
    energies = [WELL + 0.6 * fp.CrossMoment("x", "x", of=1), WELL + 0.2 * fp.CrossMoment("x", "x", of=0)]
    with pytest.raises(fp.InputError, match="not symmetric"):
        fp.solve(fp.Populations(energies), fp.Gaussian(1, 1), [1], rtol=1e-3).free_energy()
    flows = fp.solve(fp.Populations(energies, weights=[0.25, 0.75]), fp.Gaussian(1, 1), [0], rtol=1e-5)
    assert_holds(flows.free_energy(), 1 + 0.15 - np.log(2 * np.pi * np.e) / 2, 1e-3)


@pytest.mark.parametrize("order", [1, 2])
def test_the_averaged_distance_is_that_of_the_means(flows, order):
    other = fp.solve(environment(), starts(OTHER_MEANS), TIMES)
    truth = (abs(moments(MEANS)[0] - moments(OTHER_MEANS)[0]) ** order @ WEIGHTS) ** (1 / order)
    assert_holds(fp.distance(flows, other, order).wasserstein, truth, 1e-4)


def test_particles_give_the_averaged_distance_too():
    runs = [fp.sample(environment(), starts(means), TIMES, 500, 0.01, 8) for means in (MEANS, OTHER_MEANS)]
    assert_sampled(fp.distance(*runs).wasserstein, abs(moments(MEANS)[0] - moments(OTHER_MEANS)[0]) @ WEIGHTS, 0.01)


def test_two_environments_have_no_averaged_distance(flows):
    other = fp.solve(environment([0.5, 0.3, 0.2]), starts(MEANS), TIMES, rtol=1e-3)
    with pytest.raises(fp.InputError, match="same weights"):
        fp.distance(flows, other)
