"""Half-lines, against closed forms and against the even extension to the whole line."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import gamma

import fpsolve as fp
from fpsolve.inputs.job import parse_job
from tests.bars import assert_holds, assert_sampled

INF = np.inf
RIGHT, LEFT, LINE = (0, INF), (-INF, 0), (-INF, INF)
TIMES = np.array([0, 0.3, 1])
SHORT = "ignore:rtol = "


def half(potential, box=RIGHT, **options):
    energy = fp.Potential(potential) if isinstance(potential, str) else potential
    return fp.Problem(energy, box, boundary="reflect", **options)


@pytest.mark.filterwarnings(SHORT)
@pytest.mark.parametrize(
    ("potential", "box", "f", "mean"),
    [
        ("x", RIGHT, "x", 1),
        ("x", RIGHT, "exp(-3*x)", 0.25),
        ("x", RIGHT, "exp(2*x)", INF),
        ("x", (1000, INF), "x - 1000", 1),
        ("x", (-1000, INF), "x + 1000", 1),
        ("x^2/2", (-1e4, INF), "x^2", 1),
        ("-x", (-INF, -5), "x", -6),
        ("x - 2*log(x)", RIGHT, "x", 3),
        ("x*sqrt(x)", RIGHT, "x", gamma(4 / 3) / gamma(2 / 3)),
        ("4*log(1 + x)", RIGHT, "x", 0.5),
        ("4*log(1 + x)", RIGHT, "x^4", INF),
        ("3*log(1 + x^2)", LEFT, "cos(x)", 7 / 3 / np.e),
        ("x + (y - x)^2/2", [RIGHT, LINE], "y^2", 3),
        ("x - 2*log(x) - y", [RIGHT, LEFT], "x*y", -3),
        ("x + 0*y", [RIGHT, (0, 1)], "x*y", 0.5),
    ],
)
def test_means_in_equilibrium(potential, box, f, mean):
    assert_holds(fp.equilibrium(half(potential, box)).expect(f), mean, rtol=1e-4)


def test_a_potential_that_falls_towards_the_free_end_confines_nothing():
    with pytest.raises(fp.NoEquilibriumError):
        fp.equilibrium(half("x", LEFT))


def test_attraction_alone_lets_the_wall_push_the_mass_off():
    attraction = fp.Interaction("x^2/2")
    with pytest.raises(fp.NoEquilibriumError):
        fp.equilibrium(half(attraction))
    mean, truth = (fp.solve(half(attraction, box), fp.Dirac(1), [1]).expect("x") for box in (RIGHT, (0, 10)))
    assert_holds(mean, truth.value, rtol=1e-5, uncertainty=truth.error)


@pytest.mark.parametrize("find", [fp.equilibrium, fp.equilibria])
def test_a_cluster_beyond_the_reach_of_a_bump_is_no_equilibrium(find):
    with pytest.raises(fp.NoEquilibriumError, match="creeps off"):
        find(half(fp.Potential("exp(-x^2)") + fp.Interaction("x^2/2"), LEFT))


def test_a_mean_field_alone_can_hold_the_mass_to_the_wall():
    state = fp.equilibrium(half(fp.Moments(["x"], "u1^2/2")))  # m ∝ exp(−ux) has the mean u = 1/u
    assert_holds(state.expect("x"), 1, rtol=1e-5)


@pytest.mark.parametrize("box", [RIGHT, LEFT])
@pytest.mark.parametrize("variance", [0.5, 3])
def test_norms_are_those_of_the_gaussian_flow_on_the_line(box, variance):
    w = 1 + (variance - 1) * np.exp(-2 * TIMES)
    truth = [-np.log(v * (2 - v)) / 4 if v < 2 else INF for v in w]
    assert_holds(fp.solve(half("x^2/2", box), fp.Gaussian(0, variance), TIMES).log_norm(2), truth, rtol=1e-5)


def test_a_flow_with_a_mean_field_is_the_folded_even_flow():
    energy = fp.Potential("x^4/4 - x^2") + fp.Moments(["x^2"], "u1^2/2")
    start = fp.Density("exp(-(x^2 - 1)^2)")
    folded, whole = (fp.solve(problem, start, TIMES) for problem in (half(energy), fp.Problem(energy)))
    for measure in (lambda flow: flow.log_norm(2), lambda flow: flow.expect("x^2"), lambda flow: flow.entropy()):
        truth = measure(whole)
        assert_holds(measure(folded), truth.value, rtol=1e-4, uncertainty=truth.error)


def test_a_point_mass_at_the_wall_spreads():
    assert_holds(fp.solve(half("0*x"), fp.Dirac(0), TIMES[1:]).expect("x"), np.sqrt(4 * TIMES[1:] / np.pi), rtol=1e-5)


def test_a_drift_that_ends_at_the_wall():
    flow = fp.solve(half(None, drift="2/x - x"), fp.Dirac(1), TIMES)  # the length of a 3D Ornstein–Uhlenbeck process
    assert_holds(flow.expect("x^2"), 3 - 2 * np.exp(-2 * TIMES), rtol=1e-5)
    assert_holds(fp.equilibrium(half(None, drift="-sqrt(x)")).expect("x^1.5"), 1, rtol=1e-5)


def test_a_start_is_cut_at_the_wall():
    flow = fp.solve(half("x", (5, INF)), fp.Gaussian(0, 1), [0])
    assert_holds(flow.expect("x"), stats.truncnorm(5, INF).mean(), rtol=1e-5)


def test_the_spectrum_has_the_even_modes():
    assert_holds(fp.equilibrium(half("x^2/2")).spectrum(3), [2, 4, 6], rtol=1e-5)


@pytest.mark.filterwarnings(SHORT)
def test_the_continuous_spectrum_along_a_wall_is_seen():
    state = fp.equilibrium(half("4*x^2 + sqrt(1 + y^2)/4", [RIGHT, LINE]), rtol=1e-3)
    assert "continuous" in state.spectrum(3).reason


def test_a_solved_law_ends_at_its_wall_also_when_reloaded(tmp_path):
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.equilibrium(half("x")), TIMES)
    flow.save(tmp_path / "flow.nc")
    for one in (flow, fp.load(tmp_path / "flow.nc")):
        assert_holds(one.expect("x"), np.exp(-TIMES), rtol=1e-4)


@pytest.mark.parametrize(("box", "boundary"), [(RIGHT, "reflect"), ((0, 3), [("reflect", "free")])])
def test_save_and_load(tmp_path, box, boundary):
    fp.equilibrium(fp.Problem(fp.Potential("x"), box, boundary=boundary)).save(tmp_path / "state.nc")
    assert_holds(fp.equilibrium(fp.load(tmp_path / "state.nc").problem).expect("x"), 1, rtol=1e-5)


def test_a_problem_file():
    text = 'times = [1]\n[problem]\npotential = "-x"\nbox = [-inf, 2]\nboundary = "reflect"\n[initial]\ndirac = 1\n'
    assert_holds(fp.equilibrium(parse_job(text, Path("job.toml"), {}).problem).expect("x"), 1, rtol=1e-5)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("box", "side"), [(RIGHT, 1), (LEFT, -1)])
def test_particles_are_mirrored(order, box, side):
    cloud = fp.sample(half("x^2/2", box), fp.Dirac(0), [1], particles=2000, dt=0.01, seed=1, order=order)
    assert_sampled(cloud.expect("x"), side * np.sqrt(2 / np.pi * (1 - np.exp(-2))), bias=0.005)


def test_proofs_look_only_where_the_domain_goes():
    problem = half("-x^3", (-INF, -1))
    assert 3 <= fp.constants(problem).rho < fp.equilibrium(problem).log_sobolev().value  # V″ ≥ 6


@pytest.mark.parametrize(
    ("box", "boundary", "message"),
    [
        (RIGHT, "free", "needs a wall"),
        (RIGHT, "periodic", "joins the ends"),
        ((0, 1), [("periodic", "reflect")], "joins the ends"),
        (RIGHT, [("free", "reflect")], "an infinite end"),
        ((0, np.nan), "reflect", "lo < hi"),
        (None, [("reflect", "free")], "needs a box"),
        ([RIGHT], ("reflect", "free"), "dimensions disagree"),
    ],
)
def test_ends_that_do_not_fit_are_refused(box, boundary, message):
    with pytest.raises(fp.InputError, match=message):
        fp.Problem(fp.Potential("x"), box, boundary=boundary)
