"""Where the least free energy passes from one state to another."""

import numpy as np
import pytest
from scipy.optimize import fsolve

import fpsolve as fp

NODES, WEIGHTS = np.polynomial.legendre.leggauss(60)


def coexistence_by_quadrature(feature, power, guess):
    """Return the a at which F = −a u^power/power, with u the mean of a feature, ties with the uniform law."""

    def equations(unknowns):
        a, u = unknowns
        weights = WEIGHTS / 2 * np.exp(a * u ** (power - 1) * feature)
        return [weights @ feature / weights.sum() - u, a * u**power * (1 - 1 / power) - np.log(weights.sum())]

    return fsolve(equations, guess, xtol=1e-12)[0]


def maier_saupe(a):
    return fp.Problem(fp.Moments("(3*x^2-1)/2", "-a*u1^2/2", a=a), box=(0, 1), boundary="reflect")


def double_well(tilt=0.0, diffusion=0.3):
    return fp.Problem(fp.Potential("x^4/4 - x^2/2 - h*x", h=tilt) + fp.Interaction("x^2/2"), diffusion=diffusion)


@pytest.mark.parametrize("interval", [(4, 5.5), (4.5414, 4.8)])
def test_maier_saupe(interval, tmp_path):
    fp.continuation(maier_saupe, interval).save(tmp_path / "diagram.nc")
    (found,) = fp.load(tmp_path / "diagram.nc").coexistence
    exact = coexistence_by_quadrature((3 * NODES**2 - 1) / 2, 2, [4.5, 0.4])
    assert abs(found.value - exact) <= found.error < 1e-6 and exact == pytest.approx(4.5414590, abs=1e-7)


def test_mirror_images_take_over_once():
    def problem(a):
        return fp.Problem(fp.Moments("x", "-a*u1^4/4", a=a), box=(-1, 1), boundary="reflect")

    (found,) = fp.continuation(problem, (3, 20)).coexistence
    assert abs(found.value - coexistence_by_quadrature(NODES, 4, [12, 0.9])) <= found.error < 1e-6


def test_the_two_ends_of_one_folded_branch_coexist_without_a_tilt():
    (found,) = fp.continuation(lambda h: double_well(h - 0.013), (-0.2, 0.3)).coexistence
    assert abs(found.value - 0.013) <= found.error < 1e-8


def test_a_fork_is_no_coexistence_nor_is_one_just_outside():
    assert fp.continuation(lambda d: double_well(diffusion=d), (0.2, 1)).coexistence == []
    assert fp.continuation(maier_saupe, (4.5415, 4.8)).coexistence == []


def test_two_states_above_a_third_do_not_coexist():
    def problem(h):  # the outer wells tie at h = 0, and the middle one is deeper than both
        energy = fp.Moments("x", "60*u1^2*(u1^2 - 0.5)^2 + u1^2 - h*u1", h=h)
        return fp.Problem(energy, box=(-1, 1), boundary="reflect", diffusion=0.2)

    diagram = fp.continuation(problem, (-0.1, 0.2))
    assert sum(branch.stable.all() for branch in diagram.branches) == 3 and diagram.coexistence == []
