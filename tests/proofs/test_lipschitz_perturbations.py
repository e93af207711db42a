"""The case of Aida and Shigekawa in Proposition 3.3."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve import Moments, Potential


class Kinked(fp.Energy):
    """U = −L|x|, of which only the slope is stated."""

    def __init__(self, slope):
        self.slope = slope

    def potential(self, m, x):
        return -self.slope * abs(x)

    def bounds(self, domain):
        return fp.Bounds(convex=True, lipschitz=0, slope=self.slope)


@pytest.mark.parametrize("diffusion", [1, 0.5])
def test_a_feature_with_a_kink_and_a_bounded_slope(diffusion):
    """U = x² + s|x| with |s| < 1, so κ = 2/D and L = 1/D."""
    energy = Potential("x^2") + Moments("abs(x)", "sqrt(1 + (u1 - 1)^2)")
    found = fp.constants(fp.Problem(energy, diffusion=diffusion))
    kappa, slope = 2 / diffusion, 1 / diffusion
    stretch = np.exp(slope**2 / (2 * kappa) + 2 * slope / np.sqrt(kappa)) / np.sqrt(kappa)
    assert 0.995 < found.rho * 2 * stretch**2 <= 1
    assert "Aida–Shigekawa" in found.sources["rho"]


def test_a_kinked_potential_in_the_plane():
    rho = fp.constants(fp.Problem(Potential("x^2/2 + y^2 - max(x, y, 0)"))).rho
    assert np.exp(-2 - 4 * np.sqrt(2)) / 2 < rho <= np.exp(-5) / 2  # the slope is 1, and each partial derivative's is


def test_a_constant_that_underflows_is_said_to_exist():
    found = fp.constants(fp.Problem(Potential("x^2/2 - 50*abs(x)")))
    assert found.rho is None
    assert "some ρ exists" in found.sources["rho"]


def test_a_lipschitz_part_alone_gives_nothing():
    found = fp.constants(fp.Problem(Potential("abs(x) - sqrt(1 + x^2)/2")))
    assert found.rho is None
    assert "exists" not in found.sources["rho"]


@pytest.mark.parametrize("slope", [0.05, 1, 3])
def test_the_bound_is_below_the_measured_constant(slope):
    derived = fp.constants(fp.Problem(Potential("x^2/2") + Kinked(slope), dimension=1)).rho
    measured = fp.equilibrium(fp.Problem(Potential("x^2/2 - L*abs(x)", L=slope)), rtol=1e-3).log_sobolev()
    assert 0 < derived < measured.value - measured.error
