"""The GAN, whose discriminator is an energy of one's own."""

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.space.grid import Measure
from validation.gan import Discriminator, distance_to, train


def test_the_potential_and_its_gradient_are_derivatives_of_the_value():
    rng = np.random.default_rng(0)
    energy, points = Discriminator(rng.exponential(size=50)), tuple(0.3 * rng.standard_normal((3, 5)))
    m, *nudged = (Measure(points, 0.2 + h * np.array([1, -1, 0, 0, 0]), (0.0,) * 3) for h in (0, 1e-6, -1e-6))
    potential = energy.potential(m, *points)
    assert (energy.value(nudged[0]) - energy.value(nudged[1])) / 2e-6 == pytest.approx(potential[0] - potential[1])
    np.testing.assert_allclose(energy.gradient(m, *points), fp.Energy.gradient(energy, m, *points), atol=1e-7)


@pytest.mark.parametrize("kinetic", [False, True])
def test_the_generator_goes_from_normal_to_exponential(kinetic):
    first, *late = train(kinetic, np.append(0, np.linspace(16, 20, 9)), particles=500, replicas=1)[:, 0]
    assert distance_to(stats.norm, first) < 0.005
    assert np.median(distance_to(stats.expon, np.array(late))) < 0.1  # so few neurons make the distance jitter
