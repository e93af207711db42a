"""A diagonal diffusion that depends on position, against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

import fpsolve as fp
from fpsolve.errors import InputError, NoEquilibriumError
from tests.bars import assert_holds
from validation.survey.diffusions import SHARES

pytestmark = pytest.mark.filterwarnings("error::fpsolve.errors.AccuracyWarning")

HALF_LINE, UNIT = {"box": (0, np.inf), "boundary": "reflect"}, {"box": (0, 1), "boundary": "reflect"}


def mean_of(f, density, lo, hi, **options):
    top, bottom = (
        quad(g, lo, hi, epsabs=0, epsrel=1e-12, **options)[0] for g in (lambda x: f(x) * density(x), density)
    )
    return top / bottom


def test_cox_ingersoll_ross():
    problem = fp.Problem(None, diffusion="x/2", drift="1 - x", convention="ito", **HALF_LINE)
    flow = fp.solve(problem, fp.Dirac(2), [0.5, 2])
    assert_holds(flow.expect("x"), 1 + np.exp(-flow.times), 1e-6)
    x = np.array([0, 0.01, 1, 2])
    assert_holds(flow.equilibrium.density_at(x), stats.gamma.pdf(x, 2, scale=0.5), atol=1e-6)
    assert_holds(flow.equilibrium.spectrum(3), [1, 2, 3], 1e-6)


def test_opinions():
    problem = fp.Problem(fp.Interaction("x^2/2"), (-1, 1), "0.1*(1 - x^2)^2", "reflect", convention="ito")
    flow = fp.solve(problem, fp.Gaussian(0, 0.01), [10])
    assert_holds(flow.expect("x^2"), 0.0847284, 1e-6, uncertainty=5e-8)
    limit = mean_of(np.square, lambda x: np.exp(-5 / (1 - x**2)) / (1 - x**2) ** 2, -1, 1)
    assert_holds(flow.equilibrium.expect("x^2"), limit, 2e-6)


def test_a_front_in_the_medium():
    problem = fp.Problem(None, (-5, 5), "1.01 + tanh(x)", "reflect", convention="fick")
    assert_holds(fp.solve(problem, fp.Gaussian(-2, 0.1), [5]).expect("x^2"), 4.390036, 1e-6, uncertainty=5e-7)


def test_a_diffusion_without_bound_at_the_wall():
    flow = fp.solve(fp.Problem(None, diffusion="0.5/x^2", convention="fick", **HALF_LINE), fp.Dirac(0), [2])
    assert_holds(flow.expect("x"), mean_of(lambda x: x, lambda x: np.exp(-(x**4) / 16), 0, np.inf), 1e-6)


def test_a_constant_for_each_axis():
    flow = fp.solve(fp.Problem(fp.Potential("(x^2 + y^2)/2"), diffusion=[1, 0.3]), fp.Gaussian([1, 1], 0.2), [1])
    assert_holds(flow.expect(["x^2", "y^2"])[0], np.array([1, 0.3]) + np.exp(-2) * np.array([0.2, 0.9]), 1e-6)


def test_strong_poles_at_both_walls():
    """Point values of the coefficients would converge like h^0.05."""
    problem = fp.Problem(None, diffusion="x*(1 - x)", drift="0.05 - 0.15*x", convention="ito", **UNIT)
    state = fp.equilibrium(problem)
    assert_holds(state.expect(["x", "x^2"]), [1 / 3, 1.05 / 3.45], 1e-6)
    assert_holds(state.density_at([0, 1e-5, 0.5]), stats.beta.pdf([0, 1e-5, 0.5], 0.05, 0.1), 1e-5)


def test_the_order_at_a_wall_is_two_plus_the_power():
    problem = fp.Problem(None, diffusion="x*(1 - x)", drift="0.4 - 3.4*x", convention="ito", **UNIT)
    coarse, fine = (fp.equilibrium(problem, cells=n).expect("x").value - 0.4 / 3.4 for n in (400, 800))
    assert np.log2(coarse / fine) == pytest.approx(1.4, abs=0.05)


@pytest.mark.parametrize("convention", SHARES)
def test_conventions_differ_across_a_jump(convention):
    problem = fp.Problem(None, diffusion=lambda x: np.where(x < 0.4, 1, 0.01), convention=convention, **UNIT)
    state, ratio = fp.equilibrium(problem), 100 ** SHARES[convention]
    assert_holds(state.expect("x"), (0.08 + 0.42 * ratio) / (0.4 + 0.6 * ratio), 1e-6)
    beside = state.density_at([0.4 + 1e-7])
    assert np.isnan(beside.value[0]) == (convention != "fick")


def test_a_narrow_dip_holds_its_mass():
    problem = fp.Problem(None, diffusion="1 - 0.99*exp(-1e5*(x - 0.3)^2)", convention="ito", **UNIT)
    truth = mean_of(
        lambda x: x, lambda x: 1 / (1 - 0.99 * np.exp(-1e5 * (x - 0.3) ** 2)), 0, 1, points=[0.28, 0.3, 0.32]
    )
    assert_holds(fp.equilibrium(problem).expect("x"), truth, 1e-6, uncertainty=1e-12)


def test_the_current_round_a_circle():
    """With b = a the Itô flux is am − (am)′, so m ∝ 1/a, and J = 1/∫(1/a)."""
    problem = fp.Problem(None, (0, 2 * np.pi), "2 + sin(x)", "periodic", "2 + sin(x)", convention="ito")
    assert_holds(fp.equilibrium(problem).current(), np.sqrt(3) / (2 * np.pi), 1e-6)


def test_geometric_brownian_motion():
    problem = fp.Problem(None, diffusion="0.05*x^2", drift="0.03*x", convention="ito", **HALF_LINE)
    flow = fp.solve(problem, fp.Dirac(1), [1], rtol=1e-4)
    assert_holds(flow.expect("x^2"), np.exp(0.16), 1e-4)
    assert np.isnan(flow.expect("exp(x)").value).all()
    with pytest.raises(NoEquilibriumError, match="gathers at a wall"):
        fp.equilibrium(problem)


def test_power_tails():
    state = fp.equilibrium(fp.Problem(None, diffusion="1 + x^2", drift="-2*x", convention="ito"), rtol=1e-2)
    assert_holds(state.expect(["x^2", "x^4"]), [1, np.inf], 2e-2)


def test_a_start_that_outweighs_the_equilibrium_at_a_wall():
    """m∞ = 6x(1 − x), so from the uniform law ∫hᵖ dm∞ is finite just for p < 2."""
    problem = fp.Problem(None, diffusion="x*(1 - x)", drift="2 - 4*x", convention="ito", **UNIT)
    norms = fp.solve(problem, fp.Density("1"), [0, 0.1], p=0.5, rtol=1e-4).log_norm(2.5).value
    assert norms[0] == np.inf
    assert 0 < norms[1] < 1


def test_a_diffusion_that_switches_in_time():
    problem = fp.Problem(None, diffusion=lambda x, t: (1 + (t > 0.3)) * (1 + x**2 / 50), drift="-x", convention="ito")
    flow = fp.solve(problem, fp.Gaussian(0, 1), [0.5], rtol=1e-4)
    first = 1 / 0.98 + (1 - 1 / 0.98) * np.exp(-1.96 * 0.3)
    assert_holds(flow.expect("x^2"), 2 / 0.96 + (first - 2 / 0.96) * np.exp(-1.92 * 0.2), 2e-4)


@pytest.mark.parametrize(
    ("diffusion", "message"),
    [
        ("1 - 2*exp(-1e8*(x - 0.3)^2)", "negative at"),
        ("1 - 1.5*x*exp(-1e4*(t - 0.2)^2)", "negative at .* at t ="),
        ("abs(x - 0.3)^0.5", r"zero at \(0.3\)"),
        ("x*(1 - x)", "stays on it"),
    ],
)
def test_refusals(diffusion, message):
    with pytest.raises(InputError, match=message):
        fp.solve(fp.Problem(None, diffusion=diffusion, convention="ito", **UNIT), fp.Dirac(0.6), [0.3])


def test_a_saved_flow_is_solved_again(tmp_path):
    problem = fp.Problem(None, diffusion="x*(1 - x)", drift="0.5 - 2*x", convention="ito", **UNIT)
    fp.solve(problem, fp.Dirac(0.6), [0.3]).save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").expect("x"), 0.25 + 0.35 * np.exp(-0.6), 1e-6)


def test_a_falling_diffusion_does_not_forget_a_wide_start():
    """m∞ falls like exp(−x⁴/4), but the pull is linear, so a Gaussian tail stays and ‖h‖₂ is infinite."""
    problem = fp.Problem(fp.Potential("x^2/2"), diffusion="1/(1 + x^2)", convention="fick")
    assert not np.isfinite(fp.solve(problem, fp.Gaussian(0, 0.1), [1], rtol=1e-3).log_norm(2).value).any()


def test_a_mean_field_that_sets_the_power_at_the_walls():
    """The mean is conserved, so the equilibria form a family, and one near a wall makes a strong pole."""
    problem = fp.Problem(fp.Interaction("x^2/2"), (-1, 1), "0.2*(1 - x^2)", "reflect", convention="ito")
    flow = fp.solve(problem, fp.Gaussian(0.02, 0.01), [1], rtol=1e-4)
    assert_holds(flow.expect("x"), 0.02, atol=1e-4)
    assert np.isnan(flow.log_norm(2).value).all()
    with pytest.raises(InputError, match="so strong a pole"):
        fp.solve(problem, fp.Dirac(0.93), [1])


def test_a_bounded_diffusion_under_a_mean_field():
    """Itô's noise and a pair force leave the mean alone, and with it the limit is that of a well twice as stiff."""
    energy = fp.Potential("x^2/2") + fp.Interaction("x^2/2")
    flow = fp.solve(fp.Problem(energy, diffusion="(1 + 3*x^2)/(1 + x^2)", convention="ito"), fp.Gaussian(1, 0.5), [1])
    assert_holds(flow.expect("x"), np.exp(-1), 1e-5)
    limit = mean_of(np.square, lambda x: (1 + x**2) * (1 + 3 * x**2) ** (-11 / 9) * np.exp(-(x**2) / 3), -20, 20)
    assert_holds(flow.equilibrium.expect("x^2"), limit, 2e-6)
