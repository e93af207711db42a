"""N particles: their joint law on the grid, the coupling to the mean field, and the checks of the theorems."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.model.joint import joint_problem, product_law
from fpsolve.model.laws import as_law
from fpsolve.space.grid import Measure
from fpsolve.theory import chaos
from fpsolve.theory.report import Check

MEAN, VARIANCE = 1.0, 0.5
START = fp.Gaussian(MEAN, VARIANCE)


def ornstein_uhlenbeck(alpha, diffusion=1.0):
    """Remark 2.9, with F scaled by D, which only makes time run D times as fast."""
    energy = fp.Potential("x^2/2") + fp.Moments("x", "a*u1^2/2", a=alpha)
    return fp.Problem(diffusion * energy, diffusion=diffusion)


def moments(alpha, t):
    """Return the mean and variance of m_t, and the variance of Σxᵢ/√N."""
    v = 1 + (VARIANCE - 1) * np.exp(-2 * t)
    w = 1 / (1 + alpha) + (VARIANCE - 1 / (1 + alpha)) * np.exp(-2 * (1 + alpha) * t)
    return MEAN * np.exp(-(1 + alpha) * t), v, w


def divergence(ratio):
    return (ratio - 1 - np.log(ratio)) / 2


def assert_covers(estimate, exact, tolerance):
    assert (abs(estimate.value - exact) <= np.minimum(estimate.error + 1e-15, tolerance)).all()
    assert (estimate.error <= 10 * tolerance).all()


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")  # in 3D a bar can stay wider than the true error
@pytest.mark.parametrize(("n", "diffusion"), [(2, 1.0), (2, 0.5), (3, 1.0)])
def test_entropies_match_the_closed_forms(n, diffusion):
    alpha, t = 1.0 if n == 3 else 1.5, np.array([0, 0.3, 1, 8])
    joint = fp.solve_joint(ornstein_uhlenbeck(alpha, diffusion), START, t / diffusion, n)
    mean, v, w = moments(alpha, t)
    entropy = (n - 1) * divergence(v) + divergence(w) + n * mean**2 / 2
    assert_covers(joint.chaos_entropy(), divergence(w / v), 1e-4)
    assert_covers(joint.entropy(), entropy, 1e-4)
    free_energy = entropy + alpha * (w + n * mean**2) / 2 - n * np.log(2 * np.pi) / 2
    assert_covers(joint.free_energy(), diffusion * free_energy, 1e-4)
    bias = np.log(1 + alpha) / 2 - alpha / (2 * (1 + alpha))
    assert joint.entropy().value[-1] == pytest.approx(bias, abs=1e-4)


def test_a_point_start_has_infinite_entropy_and_no_chaos_error():
    joint = fp.solve_joint(ornstein_uhlenbeck(1.0), fp.Dirac(1.0), [0, 1], 2, rtol=1e-3)
    assert joint.entropy().value[0] == np.inf
    assert_covers(joint.chaos_entropy(), [0, divergence(-np.expm1(-4) / 2 / -np.expm1(-2))], 1e-3)


def test_the_bias_on_a_circle_matches_quadrature():
    problem = fp.Problem(fp.Interaction("2*cos(x)"), (0, 2 * np.pi), boundary="periodic")
    joint = fp.solve_joint(problem, fp.Gibbs("sin(x)"), [12], 2)
    density = np.exp(-np.cos(np.linspace(0, 2 * np.pi, 64, endpoint=False)))  # of x − y
    density /= density.mean()
    assert_covers(joint.entropy(), np.mean(density * np.log(density)), 1e-4)


class Spread(fp.Energy):
    def value(self, m):
        return m.expect("x^2") ** 2


@pytest.mark.parametrize(
    ("energy", "formula"),
    [
        (fp.Potential("1e-1*x^4 + e*exp(-r) - y^2", e=-2, y=-3), True),
        (3 * fp.Interaction("exp(-x^2) + x^4 + r"), True),
        (fp.Moments(["sin(x)", "c*x^2"], "u1^2*u2 + c", c=0.5), True),
        (fp.Potential(np.cosh) + fp.Interaction(lambda x: np.exp(abs(x))) + fp.Moments(np.sin, "u1^3"), False),
        (Spread(), False),
    ],
)
def test_the_joint_potential_is_n_times_the_energy(energy, formula):
    problem, x = fp.Problem(energy), np.array([0.3, -1.1, 0.8])
    joint = joint_problem(problem, problem.domain(START), 3).energy
    assert joint.potential(None, *x) == pytest.approx(3 * energy.value(Measure((x,), np.full(3, 1 / 3), (0.0,))))
    assert all(isinstance(f.source, str) == formula for f in joint.functions)


@pytest.mark.parametrize("start", [START, fp.Uniform((-2, 1)), fp.Gibbs("x^4"), fp.Density("2 + x"), stats.logistic()])
def test_the_joint_start_is_a_product(start):
    problem, law, x = ornstein_uhlenbeck(1.0), as_law(start), np.array([[0.3, -1.1], [0.5, 0.9]])
    line = problem.domain(law)
    product = product_law(law, line, 2).log_density(joint_problem(problem, line, 2).domain(), *x)
    assert product == pytest.approx(law.log_density(line, x).sum(axis=0))


@cache
def coupled():
    return fp.couple(ornstein_uhlenbeck(1.0), START, [0.25, 0.5], [4, 2048], dt=0.0625, replicas=100)


def test_the_coupling_matches_its_closed_form():
    # All the Xᵢ − X̄ᵢ equal one number e. With α = 1 and S the centred mean of the copies, ė = −2e − S.
    coupling = coupled()
    t, n = coupling.times[:, None], coupling.particles
    _, v, w = moments(1.0, t)
    covariance = VARIANCE * np.exp(-3 * t) - 2 * np.expm1(-3 * t) / 3
    error, action, separation = coupling.error(), coupling.entropy_bound(), coupling.separation()
    assert (abs(error.value - (v + w - 2 * covariance) / n) < 3 * error.error).all()
    assert all((estimate.error < 0.2 * estimate.value).all() for estimate in (error, action, separation))
    assert (abs(action.value - t / 8 / n) < 3 * action.error).all()  # w stays at ½
    assert (abs(separation.value - (np.sqrt(v) - np.sqrt(w)) / np.sqrt(n)) < 3 * separation.error).all()
    assert abs(coupling.slope().value + 1) < 3 * coupling.slope().error < 0.15


def test_an_executor_gives_the_same_numbers():
    arguments = ornstein_uhlenbeck(1.0), START, [0.2], 8, 0.05, 3
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(fp.couple(*arguments, executor=pool).squares, fp.couple(*arguments).squares)


def test_a_weak_interaction_meets_every_statement():
    report = fp.verify_chaos(ornstein_uhlenbeck(0.1), START, particles=[8, 512], dt=0.25)
    assert {name: check.verdict for name, check in report.items()} == dict.fromkeys(chaos.STATEMENTS, "holds")


@pytest.mark.parametrize(("alpha", "admitted"), [(0.141, [2, 3]), (0.143, [3]), (0.195, [3]), (0.197, [])])
def test_few_particles_are_admitted_only_for_weak_interactions(alpha, admitted):
    assert study(lipschitz=alpha).admitted([2, 3, 100]) == [*admitted, 100]


def study(**changes):
    """Return a study of α = 1 with the false constant M = 0, and with two particles only on the grid."""
    return replace(chaos.Study(0.5, 0.0, 1.0, 1, [4, 2048], mean_field, lambda _: pair(), coupled), **changes)


@cache
def pair():
    return fp.solve_joint(ornstein_uhlenbeck(1.0), START, [0, 1, 6], 2, 1e-3)


def mean_field():
    return pair().mean_field


def verdict(statement, given):
    return Check("", "", statement(given)).verdict


def test_false_constants_violate_the_bounds():
    two = SimpleNamespace(**{name: getattr(study(), name) for name in dir(study()) if name[0] != "_"})
    two.on_grid = lambda: (2,)
    assert verdict(chaos.particle_energy_decay, two) == verdict(chaos.entropy_bound, two) == "violated"
    assert verdict(chaos.wasserstein_bound, study(rho=5.0)) == "violated"
    assert verdict(chaos.wasserstein_bound, study(lipschitz=1.0)) == "holds"


def test_the_wrong_scaling_violates_the_rest():
    true = coupled()
    backwards = study(coupling=lambda: replace(true, particles=true.particles[::-1]))
    for statement in (chaos.wasserstein_rate, chaos.entropy_rate, chaos.uniform_wasserstein):
        assert verdict(statement, backwards) == "violated"
    growing = study(coupling=lambda: replace(true, squares=true.squares * np.exp(6 * true.times)[:, None, None]))
    assert verdict(chaos.uniform_wasserstein, growing) == "violated"
    quadratic = study(joint=lambda n: SimpleNamespace(chaos_entropy=lambda: fp.Estimate([0, n**2], 1e-6)))
    assert verdict(chaos.uniform_entropy, quadratic) == "violated"


def test_failed_hypotheses_are_named():
    assert "not convex" in fp.verify_chaos(ornstein_uhlenbeck(-0.5), START)["uniform_wasserstein"].reason
    assert "no mean field" in fp.verify_chaos(fp.Problem(fp.Potential("x^2")), START)["entropy_rate"].reason
    check = chaos._check("particle_energy_decay", study(lipschitz=1.0), {})
    assert check.verdict == "not applicable"
    assert "N > C1/4rho'" in check.reason


@pytest.mark.parametrize(
    "call",
    [
        lambda problem: fp.solve_joint(problem, START, [1], 4),
        lambda problem: fp.solve_joint(fp.Problem(fp.Potential("r^2")), fp.Gaussian([0, 0], 1), [1], 2),
        lambda problem: fp.couple(problem, START, [1], [], 0.1),
        lambda problem: fp.couple(problem, START, [0], 8, 0.1),
        lambda problem: fp.couple(problem, START, [1], 8, 1e-9),
        lambda problem: fp.verify_chaos(problem, START, particles=[16, 16]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(fp.InputError):
        call(ornstein_uhlenbeck(1.0))


def test_too_long_a_step_is_refused():
    with pytest.raises(fp.ConvergenceError, match="shorten dt"):
        fp.couple(ornstein_uhlenbeck(1.0), START, [8], 8, 0.8, replicas=3)
