"""Local energies, against closed forms and independent solvers."""

from collections import Counter

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.special import expit, lambertw

import fpsolve as fp
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.solvers import scheme
from tests.bars import assert_holds
from validation.collocation import reflecting_axis
from validation.survey.crowds import CrowdedLine

pytestmark = pytest.mark.filterwarnings("error")

WELL, START, FERMI = fp.Potential("x^2/2"), fp.Gaussian(1, 0.5), "(1 - m)*log(1 - m)"
POROUS = fp.Problem(WELL + fp.Local("m^2"))


def holds(estimate, truth, rtol=2e-6, slack=1e-11):
    assert np.all(abs(estimate.value - np.asarray(truth)) <= estimate.error + slack), (estimate, truth)
    assert np.all(estimate.error <= rtol * np.maximum(np.abs(truth), 1))


def integral(f):
    return quad(f, -12, 12, epsabs=1e-13, epsrel=1e-13, points=[-0.5, 0.5], limit=200)[0]


def normalised(density):
    level = brentq(lambda c: integral(lambda x: density(x, c)) - 1, -5, 30, xtol=1e-14)
    return lambda x: density(x, level)


def test_the_porous_medium_equilibrium_is_lamberts():
    m = normalised(lambda x, c: lambertw(2 * np.exp(c - x**2 / 2)).real / 2)
    second = 1 + integral(lambda x: m(x) ** 2)
    assert second == pytest.approx(1.24762449, abs=1e-8)
    state = fp.equilibrium(POROUS)
    holds(state.expect("x^2"), second)
    holds(state.density_at([0, 1.5]), m(np.array([0, 1.5])))
    holds(state.free_energy(), integral(lambda x: m(x) * (x**2 / 2 + m(x) + np.log(m(x)))))
    assert state.stable


def test_a_cold_fermi_sea_fills_its_well_and_sloshes_at_the_wells_rate():
    m = normalised(lambda x, c: expit(c - 40 * x**2))
    state = fp.equilibrium(fp.Problem(fp.Potential("40*x^2") + fp.Local(FERMI)))
    holds(state.expect("x^2"), integral(lambda x: x**2 * m(x)))
    holds(state.spectrum(1), [80])


@pytest.mark.parametrize("c", [1.0, -0.5])
def test_m_log_m_adds_to_the_diffusion_even_in_the_tails(c):
    flow = fp.solve(fp.Problem(WELL + fp.Local("c*m*log(m)", c=c)), fp.Gaussian(0, 1.5 * (1 + c)), [0, 0.5])
    ratio = 1 + 0.5 * np.exp(-2 * flow.times)
    holds(flow.expect("x^2"), (1 + c) * ratio)
    holds(flow.log_norm(2), -np.log(ratio * (2 - ratio)) / 4)
    assert np.isinf(flow.log_norm(4).value).tolist() == [True, False]
    holds(flow.equilibrium.spectrum(2), [1, 2])
    holds(flow.equilibrium.poincare(), 1 / (1 + c))


@pytest.mark.parametrize("drift", [None, "0.4"])
def test_a_stiff_flow_with_an_interaction_matches_collocation(drift):
    energy = WELL + fp.Local(lambda m: 8 * m**3) + fp.Interaction("-exp(-x^2)")
    flow = fp.solve(fp.Problem(energy, (-2, 2), boundary="reflect", drift=drift), fp.Gibbs("(x - 0.5)^2/2"), [0.1, 0.6])
    line = CrowdedLine(reflecting_axis(-2, 2, 72), 1.0, "16*m^3", "x^2/2", "-exp(-x^2)", drift or "0")
    path = line.path("(x - 0.5)^2/2", flow.times.tolist(), 1e-12)
    holds(flow.expect("x^2"), line.expect("x^2", path), slack=1e-9)
    holds(flow.equilibrium.spectrum(2), line.spectrum(line.steady(path[-1]), 2), slack=1e-8)


def test_the_rates_of_a_quasi_stationary_law_match_collocation():
    axis = reflecting_axis(-2, 3, 40)
    x, weights, slope = axis.nodes, axis.weights[1:-1], axis.slope

    def rate(t, inner):
        m = np.pad(inner / (weights @ inner), 1)
        change = (slope @ (slope @ (m + 2 * m**2) + x * m) - 0.3 * x**2 * m)[1:-1]
        return change - (weights @ change) * m[1:-1]

    start = ((x + 2) * (3 - x))[1:-1]
    rest = solve_ivp(rate, (0, 20), start / (weights @ start), "LSODA", rtol=1e-11, atol=1e-12).y[:, -1]
    jacobian = [(rate(0, rest + step) - rate(0, rest - step)) / 2e-6 for step in 1e-6 * np.eye(len(rest))]
    state = fp.equilibrium(fp.Problem(WELL + fp.Local("2*m^2"), (-2, 3), boundary="absorb", growth="-0.3*x^2"))
    holds(state.spectrum(2), np.sort(-np.linalg.eigvals(jacobian).real)[1:3], slack=1e-8)


@pytest.mark.parametrize("g", ["4*m^2", "8*m*log(1 + m)"])
def test_the_steps_are_implicit_so_finer_grids_need_no_more_of_them(g, monkeypatch):
    steps, march = Counter(), scheme.march

    def counted(*given):
        record = march(*given)
        steps[len(given[2])] += len(record.step_ends)
        return record

    monkeypatch.setattr(scheme, "march", counted)
    for cells in (101, 801):
        assert fp.solve(fp.Problem(WELL + fp.Local(g)), START, [1], rtol=1e-4, cells=cells).grid.shape == (cells,)
    assert 0 < steps[801] < 2 * steps[101]


def test_the_plain_scheme_has_order_two():
    flows = (fp.solve(POROUS, START, [1], rtol=1e-8, cells=n) for n in (60, 120))
    coarse, fine = (abs(flow.expect("x").value[0] - np.exp(-1)) for flow in flows)
    assert coarse / fine == pytest.approx(4, rel=0.05)


def test_the_free_energy_falls_by_the_dissipation():
    flow = fp.solve(POROUS, START, [0, 0.5])
    m = lambda x: np.exp(-((x - 1) ** 2)) / np.sqrt(np.pi)  # noqa: E731
    holds(flow.dissipation()[0], integral(lambda x: m(x) * (x - 2 * (x - 1) * (1 + 2 * m(x))) ** 2))
    holds(flow.dissipation() + flow.rate_of("free_energy"), [0, 0], rtol=1e-5)
    holds(flow.free_energy() - flow.free_energy_gap() - flow.equilibrium.free_energy(), [0, 0])


def test_a_start_with_jumps_matches_finite_volumes():
    def second_moment(n):
        x, h = np.linspace(-1 + 1.5 / n, 2 - 1.5 / n, n, retstep=True)
        options = {"rtol": 1e-10, "atol": 1e-11, "lband": 1, "uband": 1}

        def rate(t, m):
            return np.diff(np.pad(m + m**2, 1, "edge"), 2) / h**2

        return h * x**2 @ solve_ivp(rate, (0, 0.1), 1.0 * (abs(x - 0.5) < 0.5), "LSODA", **options).y[:, -1]

    flow = fp.solve(fp.Problem(fp.Local("m^2"), (-1, 2), boundary="reflect"), fp.Uniform((0, 1)), [0.1], rtol=1e-4)
    holds(flow.expect("x^2"), (4 * second_moment(300) - second_moment(150)) / 3, rtol=1e-4, slack=1e-7)


def test_pressure_delays_synchrony():
    def circle(a):
        return fp.Problem(fp.Interaction("-a*cos(x)", a=a) + fp.Local("3*m^2"), (0, 2 * np.pi), boundary="periodic")

    holds(fp.continuation(circle, (3, 5)).critical[0], 2 * (1 + 3 / np.pi))
    assert sorted(state.stable for state in fp.equilibria(circle(5))) == [False, True]


def test_in_the_plane_the_mean_still_decays_at_the_wells_rate():
    flow = fp.solve(fp.Problem(fp.Potential("r^2/2") + fp.Local("5*m^2")), fp.Gaussian([1, 0], 0.5), [1])
    holds(flow.expect("x"), [np.exp(-1)])


def test_a_flow_is_solved_until_it_turns_ill_posed():
    problem, wide = fp.Problem(fp.Potential("4*x^2") + fp.Local("-m^2/2")), fp.Gaussian(0.5, 2)
    holds(fp.solve(problem, wide, [0.05]).expect("x"), [0.5 * np.exp(-0.4)])
    for ask in (lambda: fp.solve(problem, wide, [3]), lambda: fp.equilibrium(problem)):
        with pytest.raises(fp.InputError, match=r"ill-posed.*m = 1,"):
            ask()


def test_it_is_written_and_read_back(tmp_path):
    problem = fp.Problem(WELL + 2 * fp.Local("a*m^2", a=0.5) + fp.Local(lambda m: m * np.log(m)))
    assert describe(build(describe(problem))) == describe(problem)
    flow = fp.solve(problem, START, [1], rtol=1e-4)
    flow.save(tmp_path / "flow.nc")
    holds(fp.load(tmp_path / "flow.nc").expect("2*x + 1"), [2 * np.exp(-1) + 1], rtol=1e-3)


def solved(g, start=START, **options):
    return fp.solve(fp.Problem(WELL + fp.Local(g), **options), start, [1])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: solved("-2*m^2"), "ill-posed.*the start"),
        (lambda: solved("-m*log(m)"), "ill-posed"),
        (lambda: solved(FERMI, fp.Gaussian(0, 0.01)), "range.*m = 1,"),
        (lambda: solved(FERMI, box=(0, 0.5), boundary="reflect"), "range"),
        (lambda: solved("m^2", fp.Dirac(0)), "bounded density"),
        (lambda: solved("m^2", fp.Density("exp(-x^2)/abs(x)^0.5")), "bounded density"),
        (lambda: solved("-sqrt(m)"), "tails are unknown"),
        (lambda: solved("exp(m)"), r"g\(0\) = 0"),
        (lambda: solved("max(m - 0.2, 0)^2"), "smooth"),
        (lambda: solved("x*m^2"), "unknown symbol 'x'"),
        (lambda: solved(lambda m: np.asarray(m, float) ** 2), "cannot be read as a formula"),
        (lambda: solved("-m^2/9", diffusion="1 + t"), "must be convex"),
        (lambda: solved("m*log(m)", growth="-x^2"), "mass is lost"),
        (lambda: solved("m^2", drift="E[x]/2"), "on a bounded box"),
        (lambda: fp.sample(POROUS, START, [1], 100, 0.1), "needs a density"),
        (lambda: fp.equilibrium(fp.KineticProblem(POROUS.energy)), "one overdamped species"),
        (lambda: fp.equilibrium(fp.Populations([POROUS.energy, WELL])), "Local"),
    ],
)
def test_what_is_refused(ask, message):
    with pytest.raises(fp.InputError, match=message):
        ask()


def test_the_local_term_adds_the_same_rate_to_each_axis_whatever_its_diffusion():
    problem = fp.Problem(fp.Local("0.25*m^2"), box=[(0, 1), (0, 1)], boundary="reflect", diffusion=[0.3, 0.7])
    assert_holds(fp.equilibrium(problem, rtol=1e-4).spectrum(2), np.pi**2 * (np.array([0.3, 0.7]) + 0.5), 1e-4)
