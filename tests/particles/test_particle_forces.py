"""Compiled loops and the mesh against NumPy's direct sums, and the variates against the normal law."""

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.formula.elementary import RULES
from fpsolve.kernels import normals
from fpsolve.particles.dynamics import Dynamics
from fpsolve.particles.forces import Forces
from fpsolve.particles.mesh import Mesh
from fpsolve.space.grid import Measure

UNARY = sorted(set(RULES) - {"min", "max", "step", "bell", "logaddexp", "acosh"})
EVERYTHING = " + ".join(f"{name}(x/2)^2" for name in UNARY) + " + acosh(2+x) + min(x, 0.5)*max(x, 0.3) + x^x + x^-1.5"
EVERYTHING += " + log(cosh(x) + exp(-x))"
MIXED = fp.Potential("a*r^4 + (x>0.5)*sqrt(x-0.5)^3", a=0.3) - 2 * fp.Moments(["x*y", "sin(40*y)"], "u1^2*exp(u2)")


def direct(energy, x, periods, targets=None):
    m = Measure(tuple(x), np.full(x.shape[1], 1 / x.shape[1]), periods)
    return np.array(energy.gradient(m, *x[:, :targets]))


@pytest.mark.parametrize(
    ("energy", "periods"),
    [
        (fp.Potential(EVERYTHING), (0,)),
        (MIXED + fp.Moments("x", "u1^3") + fp.Interaction("exp(-(x-0.2)^2 - y^2)"), (0, 0.7)),
        (fp.Interaction("1/r") + fp.Potential(lambda x, y, z: x * y * z), (0, 0, 0)),
    ],
)
def test_compiled_forces_are_the_energys_gradient(energy, periods):
    forces = Forces(energy, periods, fused=True)
    forces.terms = ()  # so that falling back on NumPy cannot hide a NaN
    for count in (1, 2, 37, 64):
        x = np.random.default_rng(count).uniform(0.1, 1, (len(periods), count))
        np.testing.assert_allclose(forces(x), -direct(energy, x, periods), rtol=1e-11, atol=1e-12)


def test_a_compiled_run_repeats_numpys_through_a_removable_singularity():
    problem = fp.Problem(fp.Potential("sin(x)/x") + fp.Interaction("abs(x)"), (0, 2), boundary="reflect")
    ends = []
    for fused in (False, True):
        dynamics = Dynamics(problem, problem.domain(), fused)
        stream = normals.stream_from(np.random.default_rng(0))
        ends.append(dynamics.advance(dynamics.start(np.zeros((1, 20))), 50, 0.01, stream).x)
    np.testing.assert_allclose(*ends, atol=1e-10)


def test_the_short_mesh_of_a_compiled_run_follows_the_direct_sum():
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Interaction("2*exp(-x^2/2)"))
    x, ends = np.linspace(-1, 1, 100)[None], []
    for fused in (False, True):
        dynamics = Dynamics(problem, problem.domain(), fused)
        stream = normals.stream_from(np.random.default_rng(0))
        cloud = dynamics.advance(dynamics.start(x), 50, 0.01, stream)  # this outgrows its table
        ends.append(dynamics.advance(cloud, 50, 0.01, stream).x)
    assert 1e-12 < abs(ends[0] - ends[1]).max() < 1e-4


def test_a_compiled_blow_up_raises():
    with pytest.raises(fp.ConvergenceError, match="shorten dt"):
        fp.sample(fp.Problem(fp.Potential("x^2/2")), fp.Dirac(3), [1e5], 100, dt=2.5)


@pytest.mark.parametrize(
    ("kernel", "periods"),
    [
        ("exp(-x^2/2)", (0,)),
        ("x^2/2 + 0.01*exp(-x^2/1e-4)", (0,)),
        ("cos(x)*exp(-y^2)", (2 * np.pi, 0)),
        ("exp(-r^2/8)", (0, 0, 0)),
    ],
)
def test_the_mesh_is_the_direct_sum(kernel, periods):
    x, energy = np.random.default_rng(1).normal(size=(len(periods), 3000)), fp.Interaction(kernel)
    exact = direct(energy, x, periods, 100)
    assert abs(Mesh(energy, periods).gradient(x, np.inf)[:, :100] - exact).max() < 1e-4 * abs(exact).max()


@pytest.mark.parametrize(("kernel", "periods"), [("abs(x)", (0,)), ("x^2", (3,)), ("-log(r)", (0, 0))])
def test_the_mesh_declines_a_force_that_jumps(kernel, periods):
    x = np.random.default_rng(1).normal(size=(len(periods), 3000))
    assert Mesh(fp.Interaction(kernel), periods).gradient(x, np.inf) is None


def test_the_variates_are_normal_into_the_tails():
    x = np.empty(10_000_000)
    normals.fill_normal(normals.stream_from(np.random.default_rng(0)), x)
    edges = np.array([-99, -4.3, *np.linspace(-4, 4, 801), 4.3, 99])
    assert stats.chisquare(np.histogram(x, edges)[0], len(x) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3
    assert abs(x[1:] @ x[:-1]) < 4 * len(x) ** 0.5
    areas = normals._EDGES[1:-1] * np.diff(normals._HEIGHTS[1:])
    np.testing.assert_allclose(areas, areas[0], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_gives_the_serial_numbers_bit_for_bit():
    from distributed import Client, LocalCluster

    problem = fp.Problem(fp.Potential("x^4/4") + fp.Interaction("exp(-x^2)"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        for particles in (10, 400, 2000):  # NumPy, the compiled loop and the mesh
            arguments = (problem, fp.Gaussian(0, 1), [0.2, 0.5], particles, 0.01, 4)
            remote = fp.sample(*arguments, executor=client.get_executor())
            assert (remote.positions == fp.sample(*arguments).positions).all()
