"""A drift that jumps where the ends of a periodic box meet."""

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp
from tests.terms.test_local import holds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("drift", "work", "kink"),
    [
        ("-x", lambda x: -(x**2) / 2, 0.0),
        ("1 - x", lambda x: x - x**2 / 2, 0.0),
        ("1 - x + (x > -4.99)", lambda x: x - x**2 / 2 + max(x + 4.99, 0), -4.99),
    ],
)
def test_the_steady_state_matches_its_double_integral(drift, work, kink):
    D, lap = 4.0, work(5) - work(-5)

    def integral(f, a=-5, b=5):
        return quad(f, a, b, points=[kink] if a < kink < b else None, epsabs=1e-12, epsrel=1e-12)[0]

    def m(x):
        ahead, behind = (integral(lambda y: np.exp((work(x) - work(y)) / D), *ends) for ends in ((x, 5), (-5, x)))
        return ahead + behind * np.exp(-lap / D)

    total, state = integral(m), fp.equilibrium(fp.Problem(None, (-5, 5), D, "periodic", drift=drift))
    holds(state.expect("x^2"), integral(lambda x: x**2 * m(x)) / total)
    holds(state.current(), -D * np.expm1(-lap / D) / total)
    holds(state.density_at([4.9]), [m(4.9) / total])


def test_an_even_start_under_an_odd_drift_does_not_tell_the_seam_from_walls():
    start, times = fp.Gibbs("cos(pi*x/2)"), [0.3]
    circle = fp.solve(fp.Problem(None, (-2, 2), boundary="periodic", drift="-x"), start, times)
    walls = fp.solve(fp.Problem(fp.Potential("x^2/2"), (-2, 2), boundary="reflect"), start, times)
    holds(circle.expect("x^2") - walls.expect("x^2"), [0], rtol=1e-5)
    holds(circle.equilibrium.spectrum(2)[1].value.real - walls.equilibrium.spectrum(2)[1], 0, slack=1e-5, rtol=1e-5)


def test_particles_cross_the_seam():
    problem = fp.Problem(None, (-2, 2), boundary="periodic", drift="1 - x")
    grid = fp.solve(problem, fp.Gaussian(1, 0.1), [1]).expect("x")
    cloud = fp.sample(problem, fp.Gaussian(1, 0.1), [1], 4000, 0.005).expect("x")
    assert abs(cloud.value - grid.value) < 4 * cloud.error < 0.1
