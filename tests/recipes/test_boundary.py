"""The boundary of the recipe works wherever a built-in one does, or is refused."""

import numpy as np
import pytest
from numpy.polynomial import legendre
from scipy.linalg import eigh
from scipy.optimize import brentq
from scipy.special import exprel

import fpsolve as fp
import tests.recipes.boundary  # noqa: F401
from tests.bars import assert_density_holds, assert_holds

KAPPA, D, TIMES = 0.7, 0.5, np.array([0.1, 1.0])


def wavenumber(n):
    """On [−1, 1], sin kx decays at the rate Dk² if the flux −Dk cos k at the ends is κ (sin k − sin(−k))."""
    return brentq(lambda k: D * k * np.cos(k) + 2 * KAPPA * np.sin(k), (n + 0.5) * np.pi, (n + 1) * np.pi, xtol=1e-15)


K = wavenumber(0)
AMPLITUDE = np.exp(-D * K**2 * TIMES) / 2
START = f"1 + sin({K}*x)/2"
SQUARES = 1 + AMPLITUDE**2 * (1 / 2 - np.sin(2 * K) / (4 * K))
MEANS = AMPLITUDE * (np.sin(K) - K * np.cos(K)) / K**2
PROBLEM = fp.Problem(fp.Potential("0"), (-1, 1), D, f"membrane({KAPPA})")


@pytest.fixture(scope="module")
def flow():
    return fp.solve(PROBLEM, fp.Density(START), TIMES)


def test_a_mode_decays_at_its_own_rate(flow):
    assert_holds(flow.log_norm(2), np.log(SQUARES) / 2, rtol=1e-6)
    assert_holds(flow.equilibrium.spectrum(2), [D * K**2, D * np.pi**2], rtol=1e-5)
    assert_density_holds(flow, (1 + np.outer(AMPLITUDE, np.sin(K * flow.grid[0]))) / 2, 1e-4)


@pytest.mark.parametrize("place", [0.5, 1.0])
def test_a_point_mass_may_start_anywhere(place):
    k = np.array([wavenumber(n) for n in range(20)])
    shares = np.sin(k * place) / (1 - np.sin(2 * k) / (2 * k)) * 2 * (np.sin(k) - k * np.cos(k)) / k**2
    flow = fp.solve(PROBLEM, fp.Dirac(place), TIMES)
    assert_holds(flow.expect("x"), np.exp(-D * np.outer(TIMES, k**2)) @ shares, rtol=1e-4)


def test_it_is_one_axis_of_a_plane():
    problem = fp.Problem(fp.Potential("y^2/2"), [(-1, 1), (-4, 4)], D, [f"membrane({KAPPA})", "free"])
    flow = fp.solve(problem, fp.Density(f"({START}) * exp(-y^2)"), TIMES, rtol=1e-3)
    assert_holds(flow.log_norm(2), np.log(SQUARES) / 2, rtol=1e-3)


@pytest.mark.parametrize(("kappa", "rtol"), [(0.7, 1e-6), (20, 1e-3), (1000, 1e-3)])
def test_bars_hold_where_the_potential_has_a_slope_at_the_membrane(kappa, rtol):
    """The reference is Galerkin's method for the Dirichlet form D∫|h′|² dm∞ + κ B(z) m∞(1) (h(1) − h(−1))²."""
    (x, weights), degrees = legendre.leggauss(100), np.arange(31)
    values, slopes = legendre.legvander(x, 30), legendre.legval(x, legendre.legder(np.eye(31))).T
    gibbs, jumps = weights * np.exp((x**2 - 0.3 * x) / D), 1 - (-1.0) ** degrees
    membrane = kappa / exprel(-0.6 / D) * np.exp(0.7 / D) * np.outer(jumps, jumps)
    rates = eigh(D * slopes.T * gibbs @ slopes + membrane, values.T * gibbs @ values)[0]
    problem = fp.Problem(fp.Potential("0.3*x - x^2"), (-1, 1), D, f"membrane({kappa})")
    assert_holds(fp.equilibrium(problem, rtol=rtol).spectrum(2), rates[1:3], rtol=10 * rtol)


def test_it_is_saved_by_its_name_and_solved_again(flow, tmp_path):
    flow.save(tmp_path / "flow.nc")
    loaded = fp.load(tmp_path / "flow.nc")
    assert loaded.problem.boundary == ("membrane(0.7)",)
    assert_holds(loaded.expect("x"), MEANS, rtol=1e-4)


def test_it_stands_in_a_problem_file(tmp_path):
    (path := tmp_path / "membrane.toml").write_text(
        f'times = [0.1, 1]\n[problem]\npotential = "0"\nbox = [-1, 1]\ndiffusion = {D}\n'
        f'boundary = "membrane({KAPPA})"\n[initial]\ndensity = "{START}"\n'
    )
    job = fp.read_job(path)
    assert_holds(fp.solve(job.problem, job.initial, job.times).expect("x"), MEANS, rtol=1e-4)


def test_what_would_miss_the_membrane_is_refused(flow):
    with pytest.raises(fp.InputError, match=r'particles have no rule for the boundary "membrane\(0.7\)"'):
        fp.sample(PROBLEM, fp.Density(START), TIMES, particles=100, dt=0.01)
    with pytest.raises(fp.InputError, match="only for a gradient flow"):
        fp.Problem(None, (-1, 1), boundary="membrane(1)", drift="1")
    for ask in (lambda: fp.constants(PROBLEM), flow.dissipation, lambda: flow.lp_growth(2)):
        with pytest.raises(fp.InputError, match="walls that no mass crosses"):
            ask()


@pytest.mark.parametrize("name", ["membrane", "membrane(a)", "membrane(1, 2)", "membrane(-1)", "reflect(1)", "wall"])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(fp.InputError, match=r"boundary|permeability"):
        fp.Problem(fp.Potential("0"), (-1, 1), boundary=name)
