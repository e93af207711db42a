"""The GAN, on data wherever they lie."""

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.space.grid import Measure

RANDOM = np.random.default_rng(0)
FAR = RANDOM.normal(-6, 1, 2000)
BUMPS = RANDOM.normal(RANDOM.choice([-2, 2], 2000), 0.5)


def test_the_potential_and_its_gradient_are_derivatives_of_the_value():
    rng = np.random.default_rng(0)
    gan, points = fp.GAN(rng.exponential(size=50)), tuple(0.3 * rng.standard_normal((3, 5)))
    m, *nudged = (Measure(points, 0.2 + h * np.array([1, -1, 0, 0, 0]), (0.0,) * 3) for h in (0, 1e-6, -1e-6))
    potential = gan.potential(m, *points)
    assert (gan.value(nudged[0]) - gan.value(nudged[1])) / 2e-6 == pytest.approx(potential[0] - potential[1])
    np.testing.assert_allclose(
        gan.gradient(m, *points), fp.Energy.gradient(gan, m, *points), atol=1e-6
    )  # single precision


@pytest.mark.parametrize("friction", [None, 1])
@pytest.mark.parametrize(("data", "prior"), [(FAR, fp.Gaussian(0, 1)), (BUMPS, None)], ids=["far", "bumps"])
def test_the_generator_reaches_the_data(data, prior, friction):
    gan = fp.GAN(data, prior)
    run = gan.train([0, 30], neurons=1000, friction=friction, replicas=1)
    before, after = gan.distance(run).value
    assert after < 0.15 < 0.5 < before
    assert stats.wasserstein_distance(gan.generate(run, 200_000), data) == pytest.approx(after, abs=0.01)


def test_it_starts_from_its_prior():
    gan = fp.GAN(FAR, fp.Gaussian(1, 4))
    draws = gan.generate(gan.train([0], neurons=10), 100_000)
    assert stats.kstest(draws, stats.norm(1, 2).cdf).statistic < 0.01


def test_the_units_of_the_data_do_not_matter():
    plain, scaled = fp.GAN(BUMPS), fp.GAN(1e6 + 1e3 * BUMPS)
    one, other = (gan.distance(gan.train([1], neurons=50)).value for gan in (plain, scaled))
    np.testing.assert_allclose(other, 1e3 * one, rtol=1e-2)


@pytest.mark.parametrize("data", [[1.0], [2, 2, 2], [[1, 2], [3, 4]], [0, np.nan], [0, 1e200], [0, 1e-200]])
def test_data_that_have_no_density_on_a_line_are_refused(data):
    with pytest.raises(fp.InputError, match="the data"):
        fp.GAN(data)
