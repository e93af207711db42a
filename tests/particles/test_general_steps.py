"""Particles of the wider equations, against closed forms."""

import pickle

import numpy as np
import pytest
from scipy import linalg, special

import fpsolve as fp
from fpsolve.particles.sample import prepare
from tests.bars import assert_sampled

HALF_LINE = (0, np.inf)
WELL = fp.Potential("x^2/2")


@pytest.mark.parametrize(("convention", "rate"), [("ito", 0), ("stratonovich", 0.125), ("fick", 0.25)])
def test_each_convention_has_its_own_drift(convention, rate):
    problem = fp.Problem(None, HALF_LINE, "x^2/8", "reflect", convention=convention)
    run = fp.sample(problem, fp.Dirac(1), [1], 2000, 0.05, order=2)
    assert run.order == 1
    assert_sampled(run.expect("x"), np.exp(rate), bias=0.003)


@pytest.mark.parametrize(("convention", "rate"), [("ito", 0), ("stratonovich", 0.125), ("fick", 0.375)])
def test_a_singular_matrix_that_varies(convention, rate):
    """D = xxᵀ/8 has the root xxᵀ/2|x|, whose Stratonovich drift is x/8. Its divergence is 3x/8."""
    problem = fp.Problem(None, diffusion=[["x^2/8", "x*y/8"], ["x*y/8", "y^2/8"]], convention=convention)
    run = fp.sample(problem, fp.Dirac([1, 0.5]), [1], 600, 0.05)
    assert_sampled(run.expect(["x", "y"]), np.exp(rate) * np.array([1, 0.5]), bias=0.005)
    assert abs(run.positions[..., 0] - 2 * run.positions[..., 1]).max() < 1e-5


@pytest.mark.parametrize("D", [[[1, 1], [1, 1]], [[0, 0], [0, 0.5]], [[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]]])
def test_a_constant_matrix_keeps_order_two(D):
    d = len(D)
    B = np.eye(d) - np.eye(d, k=1)
    problem = fp.Problem(None, diffusion=D, drift=["y - x", "-y"] if d == 2 else ["y - x", "z - y", "-z"])
    run = fp.sample(problem, fp.Dirac([0] * d), [1], 2000, 0.1, order=2)
    limit, decay = linalg.solve_continuous_lyapunov(B, 2 * np.array(D)), linalg.expm(-B)
    C = limit - decay @ limit @ decay.T
    assert run.order == 2
    assert_sampled(run.expect(["x^2", "x*y", "y^2"]), [C[0, 0], C[0, 1], C[1, 1]], bias=0.005)


def test_a_pole_of_the_density_at_a_wall_where_the_diffusion_vanishes():
    """The limit is Gamma(0.1). Mirrored Euler steps would have order 0.1."""
    problem = fp.Problem(None, HALF_LINE, "x", "reflect", "0.1 - x", convention="ito")
    run = fp.sample(problem, fp.Dirac(0), [6], 2000, 0.1)
    assert_sampled(run.expect(["x", "exp(-x)", "exp(-100*x)"]), [0.1, 2**-0.1, 101**-0.1], bias=0.003)


def test_a_start_at_a_wall_where_the_diffusion_is_unbounded():
    problem = fp.Problem(None, HALF_LINE, "1/x^2", "reflect", convention="fick")
    run = fp.sample(problem, fp.Dirac(0), [1], 2000, 0.2)
    assert_sampled(run.expect("x^2"), 4 * special.gamma(0.75) / special.gamma(0.25))


def test_a_mobility_keeps_the_gibbs_law_with_oblique_walls():
    """Reflection along the normal would leave a bias that no step removes. This one is O(dt)."""
    problem = fp.Problem(fp.Potential("x + y"), [(0, 2)] * 2, 0.5, "reflect", mobility=[["1 + y", 0.8], [0.8, "1 + x"]])
    long, short = (fp.sample(problem, fp.Gibbs("2*x + 2*y"), [0.5], 2000, dt).expect("x*y") for dt in (0.02, 0.01))
    assert_sampled(2 * short - long, (0.5 - 2 / np.expm1(4)) ** 2)


def test_absorption_between_steps_is_exact_for_a_constant_drift():
    problem = fp.Problem(None, HALF_LINE, 0.5, "absorb", drift=-0.5)
    for order in (1, 2):
        run = fp.sample(problem, fp.Dirac(1), [0, 2], 4000, 1.0, order=order)
        assert_sampled(run.survival(), [1, 0.5 - np.e * special.ndtr(-np.sqrt(2))])


def test_the_order_of_absorption():
    """Without the bridge, a step eight times shorter would divide the bias by less than three."""
    problem, truth = fp.Problem(WELL, HALF_LINE, boundary="absorb"), special.erf((2 * np.expm1(2)) ** -0.5)

    def bias(dt, order):
        return abs(fp.sample(problem, fp.Dirac(1), [1], 30_000, dt, order=order).survival().value[0] - truth)

    assert 4 < bias(1 / 8, 1) / bias(1 / 64, 1) < 12
    assert bias(1 / 2, 2) / bias(1 / 8, 2) > 5


def test_a_survival_of_one_in_a_billion_and_the_quasi_stationary_law():
    run = fp.sample(fp.Problem(WELL, HALF_LINE, boundary="absorb"), fp.Dirac(1), [20], 1000, 0.1, order=2)
    assert_sampled(run.expect("x^2"), 2, bias=0.01)
    assert_sampled(run.survival() / (np.sqrt(2 / np.pi) * np.exp(-20)), 1, bias=0.03)


@pytest.mark.parametrize("inflow", [0, 0.5, 1])
def test_absorption_where_the_diffusion_vanishes(inflow):
    """Feller's process reaches the wall only if the drift is below one."""
    problem = fp.Problem(None, HALF_LINE, "x", "absorb", inflow, convention="ito")
    survival = fp.sample(problem, fp.Dirac(0.5), [1], 2000, 0.25).survival()
    assert_sampled(survival, special.gammainc(1 - inflow, 0.5) if inflow < 1 else 1)


def test_the_exit_from_a_ball_by_its_radius():
    """The drift has a pole at the wall, where the particles start."""
    problem = fp.Problem(None, (0, 1), boundary=[("reflect", "absorb")], drift="2/x")
    n = np.arange(1, 20)
    truth = -2 * ((-1.0) ** n * np.exp(-0.2 * (n * np.pi) ** 2)).sum()
    assert_sampled(fp.sample(problem, fp.Dirac(0), [0.2], 2000, 0.01, order=2).survival(), truth, bias=0.002)


def test_killing_and_growth(tmp_path):
    run = fp.sample(fp.Problem(None, growth="3 - x^2"), fp.Dirac(0), [1], 2000, 0.1, order=2)
    assert_sampled(run.survival(), np.exp(3) / np.sqrt(np.cosh(2)), bias=0.02)
    assert_sampled(run.expect("x^2"), np.tanh(2), bias=0.005)
    run.save(tmp_path / "run.nc")
    again = fp.load(tmp_path / "run.nc").survival()
    assert (again.value, again.error) == (run.survival().value, run.survival().error)


def test_means_refer_to_the_normalised_law():
    problem = fp.Problem(None, diffusion="1 + E[x^2] - E[x]^2", drift="0.5*E[x] - x", growth=-2)
    run = fp.sample(problem, fp.Dirac(1), [1], 2000, 0.01)
    assert_sampled(run.expect(["x", "x^2"]), [np.exp(-0.5), 2 + np.exp(-1)], bias=0.01)
    assert run.survival().value == pytest.approx(np.exp(-2))


@pytest.mark.parametrize("particles", [200, 2000], ids=["direct", "meshed"])
def test_a_pair_force_that_is_no_gradient(particles):
    problem = fp.Problem(None, (-np.pi, np.pi), boundary="periodic", drift=fp.PairForce("-4*sin(x + 0.5)"))
    run = fp.sample(problem, fp.Gibbs("-cos(x)"), [2], particles, 0.1, order=2)
    assert_sampled(run.expect(["cos(x)", "sin(x)"]), [-0.49490124, -0.53254244], bias=0.01)


def test_vortices_turn_and_only_diffusion_spreads_them():
    """In a Gaussian of variance s, the mean of x·bᵧ − y·bₓ is 1/2, whatever s."""
    problem = fp.Problem(None, diffusion=0.1, drift=fp.PairForce(["-y/r^2", "x/r^2"]))
    start = fp.Gaussian([0, 0], 0.25)
    assert_sampled(fp.sample(problem, start, [1], 128, 0.1, order=2).expect("r^2"), 0.9)
    dynamics, draw = prepare(problem, start)
    cloud = pickle.loads(pickle.dumps(dynamics)).start(draw(np.random.default_rng(0), 500))
    assert np.mean(cloud.x[0] * cloud.force[1] - cloud.x[1] * cloud.force[0]) == pytest.approx(0.5, rel=0.01)


def test_populations_with_their_own_dynamics():
    members = [fp.Problem(fp.Potential("(x - t)^2/2"), diffusion=2), fp.Problem(None, diffusion=0.5, drift=1)]
    first, second = fp.sample(fp.Populations(members), fp.Dirac(0), [1], 2000, 0.1, order=2)
    assert_sampled(first.expect(["x", "x^2"]), [np.exp(-1), 2 - np.exp(-2)], bias=0.005)
    assert_sampled(second.expect(["x", "x^2"]), [1, 2])


@pytest.mark.parametrize(
    ("problem", "start", "message"),
    [
        (fp.Problem(None, (0, 1), boundary="absorb"), 1, "on the absorbing wall"),
        (fp.Problem(None, diffusion="2 + sign(x)", convention="fick"), 1, "the diffusion jumps"),
        (fp.Problem(WELL + fp.Local("m^2")), 1, "needs a density"),
        (fp.Problem(None, mobility="2 + sign(x)"), 1, "the mobility jumps"),
        (fp.Problem(None, diffusion="1 - E[x]", dimension=1), 2, "negative"),
        (fp.Problem(None, [(0, 1)] * 2, "1/x", "reflect", convention="fick"), [0.5, 0.5], "bounded along the wall"),
    ],
)
def test_refusals(problem, start, message):
    with pytest.raises(fp.InputError, match=message):
        fp.sample(problem, fp.Dirac(start), [1], 10, 0.1)


def test_a_replica_that_dies_out_is_an_error():
    with pytest.raises(fp.ConvergenceError, match="all the particles"):
        fp.sample(fp.Problem(None, (0, 1), boundary="absorb"), fp.Dirac(0.5), [5], 2, 0.1)


@pytest.mark.parametrize("order", [1, 2])
def test_unstable_steps_are_an_error(order):
    with pytest.raises(fp.ConvergenceError, match="blew up"):
        fp.sample(fp.Problem(fp.Potential("10*x^2"), growth=-1), fp.Dirac(3), [3], 10, 0.12, order=order)
