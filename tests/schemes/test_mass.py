"""What `solve` keeps, on its own grids and steps: mass, sign and the equilibrium."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpsolve as fp
from fpsolve.schemes.march import march
from fpsolve.solvers import scheme

OU, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 0.5)
GAME = fp.Populations([fp.Potential("x^2/2"), fp.Potential("3*x^2")])
few = settings(max_examples=25)
both_methods = pytest.mark.parametrize("method", ["adaptive", "gummel"])
tolerances = st.integers(3, 7).map(lambda digits: 10.0**-digits)


@st.composite
def wells(draw):
    """A formula for V, with a diffusion, a boundary and a box to go with it."""
    boundary = draw(st.sampled_from(["free", "free", "periodic", "reflect"]))
    bumps = f"{draw(st.floats(-0.9, 0.9)):.3f}*cos(x + {draw(st.floats(0, 6)):.3f})"
    potential, box = (f"x^2/2 + {bumps}", None) if boundary == "free" else (bumps, (-np.pi, np.pi))
    return potential, {"box": box, "diffusion": draw(st.floats(0.4, 2)), "boundary": boundary}


@st.composite
def output_times(draw):
    """A few times, or so many that they are interpolated."""
    return np.linspace(0, draw(st.floats(0.2, 8)), draw(st.sampled_from([2, 4, 60])))


def is_corrected(flow):
    return flow._solution.estimators[-1].base[0].stepping.space.high_order


@both_methods
@few
@given(wells(), st.floats(0, 1.5), st.floats(-2, 2), st.floats(0.3, 0.9), output_times(), tolerances)
def test_mass_is_kept_to_rtol_and_densities_are_positive(method, well, coupling, mean, width, times, rtol):
    potential, setting = well
    problem = fp.Problem(fp.Potential(potential) + coupling * fp.Interaction("exp(cos(x) - 1)"), **setting)
    flow = fp.solve(problem, fp.Gaussian(mean, width * setting["diffusion"]), times, rtol, p=0.5, method=method)
    assert abs(flow.mass - 1).max() <= rtol
    assert flow._run.masses.min() > 0  # the scheme's own, which nothing has clipped
    assert flow.density[-1].min() > 0


@both_methods
@few
@given(wells(), st.floats(0, 2), st.floats(0.1, 100), tolerances)
def test_the_equilibrium_does_not_move(method, well, coupling, time, rtol):
    """The mean field of ½c(∫cos 2x dm − a)² is known if a is chosen by quadrature to make it 0.3 c cos 2x."""
    potential, setting = well
    x = np.linspace(*(setting["box"] or (-20, 20)), 200_001)
    gibbs = f"({potential} + {0.3 * coupling!r}*cos(2*x))/{setting['diffusion']!r}"
    m = np.exp(-fp.Gibbs(gibbs).function(x))
    a = float(np.trapezoid(m * np.cos(2 * x)) / np.trapezoid(m)) - 0.3
    energy = fp.Potential(potential) + coupling * fp.Moments("cos(2*x)", "(u1 - a)^2/2", a=a)
    flow = fp.solve(fp.Problem(energy, **setting), fp.Gibbs(gibbs), [time], rtol, p=1, method=method)
    exact = np.exp(-fp.Gibbs(gibbs).function(flow.grid[0])) / np.trapezoid(m, x)
    assert abs(flow.density[0] - exact).max() <= rtol * exact.max()
    assert abs(flow.mass[0] - 1) <= rtol


def test_the_solver_refines_until_mass_is_kept():
    """The norms alone are content with steps that lose 1.5 rtol."""
    flow = fp.solve(OU, fp.Gaussian(4, 1), np.linspace(0, 3, 200))
    assert abs(flow.mass - 1).max() <= 1e-6


@pytest.mark.parametrize("count", [3, 200], ids=["stepped", "interpolated"])
def test_a_scheme_that_leaks_is_measured_to_leak(count, monkeypatch):
    class Leaking:
        def rate(self, system, t, phi, out, couplings, room):
            out[:], couplings[:] = -0.01, 0.0

    monkeypatch.setattr(scheme, "march", lambda *arguments: march(*arguments, Leaking()))
    times = np.linspace(0, 2, count)
    flow = fp.solve(fp.Problem(OU.energy, (-5, 5)), START, times, cells=40)
    np.testing.assert_allclose(flow.mass, np.exp(-0.01 * times), rtol=1e-5)
    assert flow.mass_defect == pytest.approx(0.02, rel=0.02)


FLOWS = {
    "timed": (fp.Problem(fp.Potential("x^2/2 - x*(t > 0.3)")), START),
    "drift": (fp.Problem(fp.Potential("cos(x)"), (0, 2 * np.pi), boundary="periodic", drift="1"), START),
    "kinetic": (fp.KineticProblem(OU.energy), fp.Gaussian([1, 0], 0.7)),
    "populations": (GAME, [START, fp.Gaussian(2, 0.1)]),
}


@pytest.mark.parametrize(("problem", "start"), FLOWS.values(), ids=FLOWS)
def test_every_dynamics_measures_its_mass(problem, start):
    flows = fp.solve(problem, start, [0, 0.5, 1], rtol=1e-3)
    for flow in flows if isinstance(flows, tuple) else [flows]:
        lost = abs(flow.mass - 1)
        assert lost[0] == 0
        assert 1e-12 < lost.max() <= min(1e-3, 1.01 * flow.mass_defect)  # renormalising alone would leave round-off


def test_a_population_at_rest_is_not_charged_with_the_losses_of_another():
    moving, resting = fp.solve(GAME, [START, fp.Gaussian(0, 1 / 6)], [1], rtol=1e-3, p=1)
    assert abs(resting.mass[0] - 1) < 1e-12 < abs(moving.mass[0] - 1)


def test_long_fixed_steps_lose_mass_unless_they_are_eulers():
    long, short = (abs(fp.solve(OU, START, [1], cells=40, dt=dt).mass[0] - 1) for dt in (0.5, 0.05))
    assert long > 100 * short > 1e-10
    assert abs(fp.solve(OU, START, [1], cells=40, dt=0.5, method="euler").mass[0] - 1) < 1e-13


def test_gummel_is_plain_and_right_and_stays_so_in_a_file(tmp_path):
    times = np.array([0.5, 1])
    flow = fp.solve(OU, fp.Gaussian(1, 1), times, method="gummel")
    flow.save(tmp_path / "flow.nc")
    loaded = fp.load(tmp_path / "flow.nc")
    assert is_corrected(fp.solve(OU, fp.Gaussian(1, 1), times))
    for one in (flow, loaded):
        norm = one.log_norm(3)
        assert (abs(norm.value - np.exp(-2 * times)) <= norm.error).all() and (norm.error < 1e-6 * norm.value).all()
        assert not is_corrected(one)
    assert (loaded.mass == flow.mass).all()


@pytest.mark.parametrize("name", ["timed", "drift", "populations"])
def test_gummel_serves_driven_flows_and_populations(name):
    flows = fp.solve(*FLOWS[name], [1], rtol=1e-3, method="gummel")
    assert not any(map(is_corrected, flows if isinstance(flows, tuple) else [flows]))


def test_gummel_is_refused_for_a_kinetic_flow():
    with pytest.raises(fp.InputError, match="no Scharfetter–Gummel flux"):
        fp.solve(*FLOWS["kinetic"], [1], method="gummel")
