"""The kinetic grid solver against closed forms and independent methods."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.special import iv
from scipy.stats import multivariate_normal

import fpsolve as fp
from tests.bars import assert_density_holds, assert_holds
from validation.pde.kinetic import CASE, double_well, gaussian_log_norm, harmonic_moments

WELL = fp.Potential("x^2/2")
HARMONIC = fp.KineticProblem(WELL)
MEAN, VARIANCE = np.array([1.0, -0.5]), np.array([[0.6, 0.1], [0.1, 1.2]])


def test_the_double_well_matches_its_galerkin_reference():
    flow = double_well(1e-4)
    assert_holds(flow.log_norm(2), CASE["log_norm_2"], 1e-4)
    assert_holds(means := flow.expect("x"), CASE["mean_x"])
    assert means.value == pytest.approx(CASE["mean_x"], rel=1e-4)


@pytest.mark.parametrize("friction", [0.2, 2, 10])
def test_the_harmonic_flow_is_gaussian(friction):
    times, problem = [0, 0.5, 2, 4], fp.KineticProblem(WELL, friction=friction, diffusion=1.5 * friction)
    flow = fp.solve(problem, fp.Gaussian(MEAN, VARIANCE), times, rtol=1e-4)
    laws = [harmonic_moments(friction, 1.5, MEAN, VARIANCE, t) for t in times]
    assert_holds(flow.log_norm(2), [gaussian_log_norm(1.5, *law, 2) for law in laws], 1e-4)
    assert_holds(flow.expect("x*v"), [S[0, 1] + m[0] * m[1] for m, S in laws])
    assert flow.problem is problem


def test_the_scheme_does_not_blow_up_at_low_friction():
    times, problem = [1, 10], fp.KineticProblem(WELL, friction=0.5, diffusion=0.5)
    flow = fp.solve(problem, fp.Gaussian(MEAN, VARIANCE), times, rtol=1e-4)
    points = np.stack(np.meshgrid(*flow.grid.axes, indexing="ij"), axis=-1)
    exact = [multivariate_normal(*harmonic_moments(0.5, 1, MEAN, VARIANCE, t)).pdf(points) for t in times]
    assert_density_holds(flow, np.array(exact), 1e-4)
    rates = flow.equilibrium.spectrum(2)
    assert (abs(rates.value - (0.25 + np.array([-1j, 1j]) * 15**0.5 / 4)) <= rates.error).all()
    assert rates.error.max() < 1e-4


def test_the_free_energy_falls_by_the_dissipation():
    friction, T, times = 0.7, 2.0, [0.5, 2]
    problem = fp.KineticProblem(WELL, friction=friction, diffusion=friction * T)
    flow = fp.solve(problem, fp.Gaussian(MEAN, VARIANCE), times, rtol=1e-4)
    laws = [harmonic_moments(friction, T, MEAN, VARIANCE, t) for t in times]
    energies = [(m @ m + np.trace(S) - T * np.log(np.linalg.det(2 * np.pi * np.e * S))) / 2 for m, S in laws]
    losses = np.array([friction * (m[1] ** 2 + S[1, 1] - 2 * T + T**2 * np.linalg.inv(S)[1, 1]) for m, S in laws])
    assert_holds(flow.free_energy(), energies, 1e-3)
    assert_holds(flow.dissipation(), losses, 1e-4)
    assert_holds(flow.rate_of("free_energy"), -losses, 1e-4)


def test_the_dissipation_identity_holds_under_a_mean_field_on_a_circle():
    energy = fp.Potential("-cos(x)") + fp.Interaction("cos(r)")
    problem = fp.KineticProblem(energy, [(-np.pi, np.pi), (-6, 6)], 0.5, 0.5, "periodic")
    flow = fp.solve(problem, fp.Gibbs("sin(x) + (v - 0.5)^2/2"), [0.5, 2], rtol=1e-4)
    loss, rate = flow.dissipation(), flow.rate_of("free_energy")
    assert_holds(loss, -rate.value, 2e-4, rate.error)


def test_a_wide_start_has_an_infinite_norm_until_friction_has_narrowed_it():
    times = [0.3, 3]
    flow = fp.solve(HARMONIC, fp.Gaussian([0, 0], 3), times, rtol=1e-3)
    exact = [gaussian_log_norm(1, *harmonic_moments(1, 1, np.zeros(2), 3 * np.eye(2), t), 2) for t in times]
    assert exact[0] == np.inf
    assert_holds(flow.log_norm(2), exact, 1e-3)


def test_a_steep_well_does_not_make_kinetic_norms_finite():
    with pytest.warns(fp.AccuracyWarning, match="may be infinite"):
        flow = fp.solve(fp.KineticProblem(fp.Potential("x^4/4")), fp.Gaussian([0, 0], 0.25), [0.5], rtol=1e-2)
    assert np.isnan(flow.log_norm(2).value).all()


class Spring(fp.Energy):
    def potential(self, m, x):
        return 3 * x * m.expect(lambda x: x)


@pytest.mark.parametrize(
    "energy",
    [fp.Potential("r^2/2") + fp.Moments("x", "3*u1^2/2"), fp.Potential(lambda x: x * x / 2) + Spring()],
    ids=["formulas", "callables"],
)
def test_a_mean_field_stiffens_the_mean_alone(energy):
    flow = fp.solve(fp.KineticProblem(energy), fp.Gaussian(MEAN, 0.8), [1.5], rtol=1e-3)
    assert_holds(flow.expect(["x", "v"])[0], expm(1.5 * np.array([[0, 1], [-4, -1]])) @ MEAN, 1e-2)
    rates = flow.equilibrium.spectrum(3)
    assert_holds(rates, [0.5 - 15**0.5 / 2 * 1j, 0.5 + 15**0.5 / 2 * 1j, 1], 1e-3)


def test_without_a_well_there_are_means_but_no_norms():
    flow = fp.solve(fp.KineticProblem(fp.Potential("0*x"), friction=2), fp.Gaussian([0, 1], 1), [1], rtol=1e-3)
    assert_holds(flow.expect("x"), (1 - np.exp(-2)) / 2, 1e-2)
    assert "no equilibrium" in flow.log_norm(2).reason


def test_momentum_decides_which_phase_the_flow_ends_in():
    problem = fp.KineticProblem(fp.Potential("x^2/2 + x^4/4") + fp.Moments("x", "-1.5*u1^2"))
    for speed, side in ((0.0, 1), (-1.5, -1)):
        flow = fp.solve(problem, fp.Gibbs("x^2/2 + x^4/4 - x + (v - c)^2/2", c=speed), [0.1], rtol=1e-2)
        assert side * flow.equilibrium.expect("x").value > 0.5


def test_the_equilibrium_is_the_gibbs_state_at_the_temperature():
    rest = fp.equilibrium(fp.KineticProblem(fp.Potential("x^4/4"), friction=4, diffusion=2))
    mass, square = (quad(lambda x, k=k: x**k * np.exp(-(x**4) / 2), -9, 9)[0] for k in (0, 2))
    assert_holds(rest.expect(["x^2", "v^2"]), [square / mass, 0.5], 1e-5)
    circle = fp.KineticProblem(fp.Potential("-cos(x)"), [(0, 2 * np.pi), (-5, 5)], boundary="periodic")
    assert_holds(fp.equilibrium(circle).expect("cos(x)"), iv(1, 1) / iv(0, 1), 1e-5)


def test_free_motion_on_a_circle_has_its_known_rates():
    """They are γn + Tk²/γ."""
    circle = fp.KineticProblem(fp.Potential("0*x"), [(0, 2 * np.pi), (-5, 5)], 3, 3, "periodic")
    rates = fp.equilibrium(circle).spectrum(4)
    assert_holds(rates, np.array([1, 1, 4, 4]) / 3, 1e-5)


@pytest.mark.parametrize(
    ("problem", "start", "options"),
    [
        (HARMONIC, fp.Dirac([0, 0]), {}),
        (HARMONIC, fp.Uniform((0, 1)), {}),
        (HARMONIC, fp.Gaussian([0] * 4, 1), {}),
        (HARMONIC, fp.Gaussian([0, 0], 1), {"method": "euler"}),
        (fp.KineticProblem(fp.Potential("x^2/2 + t*x")), fp.Gaussian([0, 0], 1), {}),
        (fp.KineticProblem(WELL, [(-1, 1), (-5, 5)], boundary="reflect"), fp.Gaussian([0, 0], 1), {}),
    ],
)
def test_what_the_grid_cannot_do_is_refused(problem, start, options):
    with pytest.raises(fp.InputError):
        fp.solve(problem, start, [1], **options)
