"""The sampler against closed forms, and its starts against exact distribution functions."""

import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from fpsolve.errors import ConvergenceError, InputError
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs, Uniform
from fpsolve.model.problem import Problem
from fpsolve.particles.sample import sample
from fpsolve.terms.energy import Energy
from fpsolve.terms.interaction import Interaction
from fpsolve.terms.moments import Moments
from fpsolve.terms.potential import Potential
from tests.bars import assert_sampled

FLAT, WELL = Potential(0), Problem(Potential("x^2/2"))


def space(d=1):
    return Problem(FLAT, dimension=d)


def boxed(box, boundary="reflect"):
    return Problem(FLAT, box, boundary=boundary)


def first(x):
    return x[:, 0]


def radius(x):
    return np.linalg.norm(x, axis=1)


def mixture(*laws):
    return lambda x: sum(law.cdf(x) for law in laws) / len(laws)


def wrapped_normal(x):
    return sum(stats.norm.cdf(x + k, 0.9, 0.3) - stats.norm.cdf(k, 0.9, 0.3) for k in range(-4, 5))


STARTS = {
    "gaussian": (space(2), Gaussian([1, 2], [[2, 1], [1, 3]]), lambda x: x.sum(1), stats.norm(3, 7**0.5).cdf),
    "cut": (boxed((0, 1)), Gaussian(0, 1), first, stats.truncnorm(0, 1).cdf),
    "cut far out": (
        boxed((30, 40)),
        Gaussian(0, 1),
        first,
        lambda x: 1 - stats.norm.sf(x) / stats.norm.sf(30),
    ),
    "wrapped": (boxed((0, 1), "periodic"), Gaussian(0.9, 0.09), first, wrapped_normal),
    "uniform": (boxed((0, 1)), Uniform((0.5, 3)), first, stats.uniform(0.5, 0.5).cdf),
    "frozen": (boxed((0, 2)), stats.expon(), first, stats.truncexpon(2).cdf),
    "frozen far out": (boxed((20, 22)), stats.expon(), first, stats.truncexpon(2, 20).cdf),
    "narrow": (space(), Gibbs("(x-1000)^2/2e-12"), first, stats.norm(1000, 1e-6).cdf),
    "two scales": (
        space(),
        Density("exp(-x^2/2) + 1000*exp(-(x-2)^2/2e-6)"),
        first,
        mixture(stats.norm(), stats.norm(2, 1e-3)),
    ),
    "far apart": (
        space(),
        Gibbs("(abs(x)-50)^2/2e-4"),
        first,
        mixture(*map(stats.norm, (-50, 50), [0.01] * 2)),
    ),
    "rough": (
        boxed((0, 1)),
        Density("1 + cos(2000*pi*x)"),
        lambda x: first(x) * 1000 % 1,
        lambda s: s + np.sin(2 * np.pi * s) / (2 * np.pi),
    ),
    "pole": (boxed((0, 1)), Density("x^(-0.7)"), first, lambda x: x**0.3),
    "inner pole": (space(), Density("exp(-abs(x-0.3))/sqrt(abs(x-0.3))"), first, stats.dgamma(0.5, 0.3).cdf),
    "cauchy": (space(), Density("1/(1+x^2)"), first, stats.cauchy.cdf),
    "very heavy": (space(), Density("(1+abs(x))^(-1.2)"), radius, stats.lomax(0.2).cdf),
    "disc": (space(2), Density(lambda x, y: x**2 + y**2 < 1), radius, np.square),
    "thin ring": (
        space(2),
        Gibbs("(r-1)^2/2e-6 + log(r)"),
        lambda x: np.arctan2(*x.T),
        stats.uniform(-np.pi, 2 * np.pi).cdf,
    ),
    "ridge": (space(2), Gibbs("(x-y)^2/2e-4 + x^2/2"), first, stats.norm.cdf),
    "heavy 3D": (space(3), Density("(1+r^2)^(-2)"), first, stats.cauchy.cdf),
    "6D": (space(6), Gibbs("(r/100)^4"), lambda x: (radius(x) / 100) ** 4, stats.gamma(1.5).cdf),
}


@pytest.mark.parametrize(("problem", "law", "statistic", "cdf"), STARTS.values(), ids=STARTS)
def test_a_million_starts_follow_their_law(problem, law, statistic, cdf):
    x = sample(problem, law, [0], 1_000_000, dt=1, replicas=1).positions[0, 0]
    # Bins that narrow towards the ends see lost tails, which a Kolmogorov test would miss.
    tail = np.array([0, 1e-5, 1e-4, 1e-3])
    edges = np.concatenate([tail, np.linspace(0.01, 0.99, 99), 1 - tail[::-1]])
    counts = np.histogram(cdf(statistic(x)), edges)[0]
    assert stats.chisquare(counts, len(x) * np.diff(edges)).pvalue > 1e-4


def test_a_point_start_is_wrapped():
    run = sample(boxed((0, 1), "periodic"), Dirac(2.25), [0], 3, dt=1)
    assert (run.positions == 0.25).all()


@pytest.mark.parametrize(
    "law", [Density("1/(1+abs(x))"), Gibbs("-x^2"), Density("0*x"), Gibbs("x^2 + sqrt(x)"), stats.norm(0, -1)]
)
def test_a_start_that_is_no_law_is_refused(law):
    with pytest.raises(InputError, match="the start"):
        sample(WELL, law, [0], 10, dt=1)


class MeanSquared(Energy):
    def potential(self, m, x):
        return x * m.expect("x")


@pytest.mark.parametrize("term", [Moments("x", "u1^2/2"), MeanSquared()])
def test_the_mean_follows_the_euler_recursion(term):
    run = sample(Problem(Potential("x^2/2") + term), Gaussian(2, 0.25), [0, 0.5, 1], 1000, dt=0.1)
    assert run.positions.shape == (3, 16, 1000, 1)
    assert_sampled(run.expect("x"), 2 * 0.8 ** np.array([0, 5, 10]))


def test_a_pair_force_narrows_the_cloud():
    count, dt = 50, 0.05
    run = sample(Problem(Potential("x^2/2") + Interaction("x^2/2")), Dirac(0), [4], count, dt, replicas=32)
    # The centre of mass relaxes at rate 1 and the other modes at rate 2.
    modes = [1 / (rate * (1 - rate * dt / 2)) for rate in (1, 2)]
    assert_sampled(run.expect("x^2"), (modes[0] + (count - 1) * modes[1]) / count)


def test_steps_land_on_each_time():
    run = sample(Problem(Potential("-3*x"), diffusion=1e-30), Dirac(0), [0.013, 0.5, 0.51], 1, dt=0.1)
    np.testing.assert_allclose(run.expect("x").value, 3 * run.times, rtol=1e-12)


def test_walls_and_circles_are_exact_for_free_diffusion_at_any_step():
    problem = Problem(FLAT, [(1, 2), (-1, 1)], diffusion=0.5, boundary=["reflect", "periodic"])
    run = sample(problem, Dirac([1.1, 0.9]), [0.1, 0.4, 30], 10_000, dt=100)
    decay = np.exp(-0.5 * np.pi**2 * run.times[:, None])
    assert_sampled(run.expect(["cos(pi*(x-1))", "cos(pi*(y-0.9))"]), decay * [np.cos(0.1 * np.pi), 1])
    assert ((run.positions >= [1, -1]) & (run.positions <= [2, 1])).all()


def test_ten_dimensions():
    run = sample(Problem(Potential("r^2/2"), diffusion=2, dimension=10), Dirac([0] * 10), [8], 500, dt=0.1)
    assert_sampled(run.expect("r^2"), 20 / 0.95)


def test_the_error_is_the_standard_error_across_replicas():
    estimate = sample(WELL, Gaussian(0, 4), [0], 100, dt=1, replicas=400).expect("x")
    assert estimate.statistical
    assert estimate.error == pytest.approx([2 / 200], rel=0.15)
    assert np.isnan(sample(WELL, Dirac(0), [1], 9, dt=1, replicas=1).expect("x").error).all()


def test_the_seed_settles_the_numbers_under_any_executor():
    arguments = (Problem(Potential("x^4") + Interaction("cos(x)")), Gibbs("x^4"), [0.1], 20, 0.01, 3)
    serial = sample(*arguments, seed=5).positions
    for pool in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))):
        with pool:
            assert (sample(*arguments, seed=5, executor=pool).positions == serial).all()
    assert np.unique([serial, sample(*arguments, seed=6).positions]).size == 2 * serial.size


def test_memory_does_not_grow_with_the_steps():
    def peak(dt):
        tracemalloc.start()
        sample(WELL, Dirac(0), [1], 1000, dt, replicas=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(0.1) * 1.5 > peak(0.0005)


@pytest.mark.parametrize(("potential", "dt"), [("x^4", 0.5), ("x^2/2", 2.5), ("-x^4", 0.1), ("sqrt(x)", 0.1)])
def test_a_blow_up_raises(potential, dt):
    with pytest.raises(ConvergenceError, match="shorten dt"):
        sample(Problem(Potential(potential)), Dirac(3), [25], 100, dt)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": FLAT}, "must be a Problem"),
        ({"problem": Problem(Potential("sqrt(x-1)"))}, "not finite"),
        ({"initial": "x^2"}, "the start must be"),
        ({"times": [-1]}, "negative"),
        ({"particles": 0}, "particles"),
        ({"particles": 2.5}, "particles"),
        ({"particles": 10**12}, "memory"),
        ({"dt": 0}, "dt"),
        ({"dt": 1e-300}, "lengthen"),
        ({"replicas": 0}, "replicas"),
        ({"seed": -1}, "seed"),
        ({"executor": 4}, "Executor"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        sample(**{"problem": WELL, "initial": Dirac(0), "times": [1], "particles": 5, "dt": 0.1} | change)


def test_the_histogram_is_a_density():
    x, height = sample(WELL, Gaussian(0, 1), [0], 20_000, dt=1).plot().lines[0].get_data()
    np.testing.assert_allclose(height, stats.norm.pdf(x), atol=0.025)
    assert sample(space(3), Dirac([0, 0, 0]), [0, 1], 100, dt=1).plot().get_ylabel() == "$y$"
