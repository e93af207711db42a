"""What users derive from `Energy` and from the built-in terms."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import ndtr

import fpsolve as fp
from fpsolve.inputs.description import describe
from fpsolve.particles.forces import Forces
from tests.bars import assert_holds

WELL = fp.Potential("x^2/2")


class Tilt(fp.Energy):
    """U = x ∫f dm. Beside the well, a Gaussian keeps its variance 1, and its mean obeys u′ = −u − ∫f dm."""

    def __init__(self, f):
        self.f = f

    def potential(self, m, x):
        return x * m.expect(self.f)


@pytest.mark.parametrize("edge", [0.01, 0.1, 0.3])
def test_a_step_that_only_the_integrand_has(edge):
    rest = fp.equilibrium(fp.Problem(WELL + Tilt(lambda x: 1.0 * (x > edge))), rtol=1e-5)
    assert_holds(rest.expect("x"), brentq(lambda u: u + ndtr(u - edge), -1, 0, xtol=1e-14), rtol=1e-4)


def test_such_a_step_along_a_flow():
    flow = fp.solve(fp.Problem(WELL + Tilt("x > 0.01")), fp.Gaussian(0.5, 1), [1.0], rtol=1e-4)
    mean = solve_ivp(lambda _, u: -u - ndtr(u - 0.01), (0, 1), [0.5], rtol=1e-11, atol=1e-13).y[0, -1]
    assert_holds(flow.expect("x"), mean, rtol=1e-3)


def test_such_a_step_in_the_law_of_another_population():
    class Watch(fp.Energy):
        def potential(self, m, x):
            return x * m.populations[1].expect(lambda y: 1.0 * (y > 0.01))

    first, _ = fp.equilibrium(fp.Populations([WELL + Watch(), WELL]), rtol=1e-5)
    assert_holds(first.expect("x"), -ndtr(-0.01), rtol=1e-4)


def test_such_a_step_in_a_kinetic_problem():
    rest = fp.equilibrium(fp.KineticProblem(WELL + Tilt(lambda x: 1.0 * (x > 0.01))), rtol=1e-4)
    assert_holds(rest.expect("x"), brentq(lambda u: u + ndtr(u - 0.01), -1, 0, xtol=1e-14), rtol=1e-3)


def test_an_integrand_may_hold_values_at_the_cells():
    class Tabled(fp.Energy):
        def potential(self, m, x):
            centres = m.points[0].copy()
            return x * (m.expect(lambda y: 0 * y + centres) + 1)

    assert_holds(fp.equilibrium(fp.Problem(WELL + Tabled())).expect("x"), -0.5, rtol=1e-5)


def test_its_own_names_mean_nothing_to_the_solver():
    tilt = Tilt(lambda x: x + 1)
    for name in ("function", "kernel", "features", "table", "name", "key", "kind", "form", "outer", "of", "force"):
        setattr(tilt, name, "mine")
    assert_holds(fp.equilibrium(fp.Problem(WELL + tilt)).expect("x"), -0.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("parent", "arguments"), [(fp.Potential, ["x^2"]), (fp.Interaction, ["x^2"]), (fp.Moments, ["x", "u1^2"])]
)
def test_particles_feel_the_gradient_of_a_subclass(parent, arguments):
    class Pushed(parent):
        def gradient(self, m, x):
            return (np.full(x.shape, 7.0),)

    energy, x = Pushed(*arguments), np.linspace(0, 1, 2000)[None]
    assert (Forces(energy, (0.0,), fused=True)(x) == -7).all()
    assert "not_stated" in describe(fp.Problem(energy))
