"""Coarse grids can agree on a wrong branch, or all miss a layer."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.special import erf

import fpsolve as fp
from tests.bars import assert_holds

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
SPRING, RIGHT = fp.Interaction("x^2/2"), fp.Gaussian(1.3, 0.1)


def ridge(tilt):
    """With the spring and at D = 0.3, the right well holds a state up to a fold at the tilt 0.1737."""
    return fp.Potential(f"x^4/4 - abs(x) + {tilt}*x")


def self_consistent(tilt, D, bracket):
    def excess(u):
        def integral(k):
            weight = lambda x: x**k * np.exp(-(x**4 / 4 - abs(x) + x**2 / 2 + (tilt - u) * x) / D)  # noqa: E731
            return quad(weight, -6, 6, points=[0], epsabs=1e-12)[0]

        return integral(1) / integral(0) - u

    return brentq(excess, *bracket, xtol=1e-12)


@pytest.mark.parametrize("tilt", [0.165, 0.173])
def test_a_state_near_a_fold_outlasts_the_blur_of_a_kink(tilt):
    problem, mean = fp.Problem(ridge(tilt) + SPRING, diffusion=0.3), self_consistent(tilt, 0.3, (0.59, 1))
    assert_holds(fp.solve(problem, RIGHT, [1], rtol=1e-3).equilibrium.expect("x"), mean, 1e-2)
    assert_holds(fp.equilibrium(problem, fp.Gaussian(mean, 0.1), rtol=1e-3).expect("x"), mean, 1e-2)


def test_so_does_that_of_two_populations():
    twins = fp.Populations([ridge(0.171) + fp.CrossInteraction("x^2/2")] * 2, diffusion=0.3)
    limit = fp.solve(twins, RIGHT, [1], rtol=1e-3)[0].equilibrium
    assert_holds(limit.expect("x"), self_consistent(0.171, 0.3, (0.59, 1)), 1e-2)


@pytest.mark.parametrize("D", [0.59, 0.6])
def test_the_equilibrium_below_a_fork_is_a_stable_one(D):
    mean = fp.equilibrium(fp.Problem(ridge(0) + SPRING, diffusion=D), rtol=1e-3).expect("x")
    assert_holds(abs(mean), self_consistent(0, D, (0.01, 1)), 1e-1)


def test_a_flow_lingers_just_past_a_fold():
    """The reference has central differences on 600 and 1,200 cells, with a face on the kink."""

    def mean(cells):
        faces, h = np.linspace(-3, 3, cells + 1, retstep=True)
        x, inner = faces[1:] - h / 2, faces[1:-1]
        pull, near = inner**3 - np.sign(inner.round(9)) + 0.18 + inner, np.arange(cells)

        def rate(t, m):
            flux = 0.3 * np.diff(m) / h + (pull - h * x @ m) * (m[1:] + m[:-1]) / 2
            return np.diff(flux, prepend=0, append=0) / h

        start = np.exp(-5 * (x - 1.3) ** 2) / np.sqrt(0.2 * np.pi)
        pattern = abs(near[:, None] - near) <= 1
        return h * x @ solve_ivp(rate, (0, 60), start, "BDF", rtol=1e-7, atol=1e-9, jac_sparsity=pattern).y[:, -1]

    flow = fp.solve(fp.Problem(ridge(0.18) + SPRING, diffusion=0.3), RIGHT, [60], rtol=1e-2)
    coarse, fine = mean(600), mean(1200)
    assert_holds(flow.expect("x"), fine, 5e-2, uncertainty=abs(fine - coarse))


@pytest.mark.parametrize("spread", [1e-7, 1e-6])
def test_mass_leaves_through_a_layer_thinner_than_the_first_cells(spread):
    problem = fp.Problem(None, box=(0, 1), boundary="absorb", diffusion=spread)
    assert_holds(fp.solve(problem, fp.Uniform((0, 1)), [1], rtol=1e-3).survival(), 1 - 4 * np.sqrt(spread / np.pi))


def test_mass_gathers_in_such_a_layer():
    flow = fp.solve(fp.Problem(fp.Potential("3*x"), (0, 1), 1, "reflect"), fp.Uniform((0, 1)), [1e-8], rtol=1e-4)
    z = 1.5e-4
    assert_holds(flow.density_at(0.0), (1 + 2 * z**2) * (1 + erf(z)) + 2 * z * np.exp(-(z**2)) / np.sqrt(np.pi))
