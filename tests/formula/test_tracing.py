"""Callables are read as the formulas that they compute, anew for each solve."""

import math
import pickle
from functools import partial

import numpy as np
import pytest
from scipy import interpolate, optimize, special, stats

import fpsolve as fp
from fpsolve.formula.functions import Function
from tests.bars import assert_holds

CENTRES, WEIGHTS = np.array([-2.0, 0.5, 3.0]), np.array([0.2, 0.3, 0.5])
OU = fp.Problem(fp.Potential("x^2/2"))


def accumulated(x):
    total = np.zeros_like(x)
    for centre in CENTRES:
        total += np.exp(-((x - centre) ** 2))
    total *= 2
    return total


def staged(x, t):
    if t < 1:
        return x**2
    return x**2 - x if 2 < t <= 3 else min(t, 5) * x**4


TRACEABLE = [
    lambda x: -(x**2) / -3 - (1 - x) - 2 ** (-x / 9) + 1 / (2 * (1 + x * x)) + (-x) ** 3,
    lambda x, y: np.hypot(x, y - 1) * np.arctan(x) + np.sum([x**2, y**2], axis=0) + np.linalg.norm([x, y], axis=0),
    lambda x: np.where((x > 0) & ~(x >= 2), np.log(x), np.clip(x, -1, 3)) + (x == 0) + np.heaviside(x, 1),
    lambda x: (x > 0) + (x > 1),
    lambda x: np.where(x > 0, x, np.inf),
    lambda x: np.logaddexp(x, 1) + np.log1p(abs(x)) + np.expm1(-np.square(x)) + special.erf(x) + special.expit(x),
    lambda x: (WEIGHTS * np.exp(-((x[..., None] - CENTRES) ** 2))).sum(axis=-1),
    lambda x: np.polyval([1, 0, -2, 3], x) + np.cbrt(x) + np.sinc(x) + x % 2 + np.ceil(x) + (x > 1).astype(float),
    lambda x, t: x * np.sin(t) * (t % 1 < 0.5),
    np.cos,
    accumulated,
    staged,
]


@pytest.mark.parametrize("source", TRACEABLE)
def test_a_traced_formula_has_the_values_of_its_callable(source):
    given = Function(source, timed=True)
    formula, x = given.traced(given.dimension), np.random.default_rng(1).uniform(-4, 4, (given.dimension, 200))
    assert isinstance(formula.source, str)
    for t in (0.2, 1.3, 2.6, 4.1, 7.7):
        np.testing.assert_allclose(formula.at(t)(*x), given.at(t)(*x), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "source",
    [
        np.vectorize(math.cos),
        lambda x: np.interp(x, CENTRES, WEIGHTS),
        lambda x: x**2 if isinstance(x, np.ndarray) else x,
        lambda x: sum(np.exp(-((x - c) ** 2)) for c in np.sqrt(np.arange(200))),
        special.j0,
    ],
)
def test_what_no_formula_states_stays_a_callable(source):
    assert Function(source).traced(1).source is source


def test_each_solve_reads_the_variables_anew_and_keeps_them():
    flows, problem = [], fp.Problem(fp.Potential(lambda x: (x - place[0]) ** 2 / 2))
    for centre in (1.0, -3.0):
        place = [centre]
        flows.append(fp.solve(problem, fp.Gaussian(0, 1), [1]))
    for flow, centre in zip(flows, (1.0, -3.0), strict=True):
        assert_holds(flow.equilibrium.expect("x"), centre, 1e-5)


def test_a_traced_problem_is_solved_again_after_loading(tmp_path):
    problem = fp.Problem(fp.Potential(lambda x: x**2 / 2) + fp.Moments(lambda x: x, lambda u: u**2 / 2))
    fp.solve(problem, fp.Density(lambda x: np.exp(-((x - 1) ** 2) / 2)), [1]).save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").expect("x"), math.exp(-2), 1e-5)


@pytest.mark.parametrize("pdf", [stats.norm(0, 0.1).pdf, lambda x: np.exp(-50 * x**2)])
def test_the_logarithm_of_a_density_does_not_underflow(pdf):
    # log‖h‖₀ = −H(N(0, 1) | N(0, s²)) = −(1/s² − 1 + log s²)/2
    assert_holds(fp.solve(OU, fp.Density(pdf), [0]).log_norm(0), -(99 + math.log(0.01)) / 2, 1e-6)


def test_a_pdf_keeps_the_tail_that_carries_the_norm():
    truth = (9 / 0.1 - math.log(0.1 * 1.9) / 2) / 2
    assert_holds(fp.solve(OU, fp.Density(stats.norm(3, 1.9**0.5).pdf), [0]).log_norm(2), truth, 1e-6)


@pytest.mark.parametrize("diffusion", [lambda x: 1.01 + np.tanh(x), lambda x, t: 1 + t, np.cosh, "1 + x^2"])
def test_a_diffusion_that_may_depend_on_position_is_refused(diffusion):
    with pytest.raises(fp.InputError, match="depends on position"):
        fp.Problem(fp.Potential("x^2/2"), diffusion=diffusion)


def cooling(t):
    return math.exp(-t)


def test_a_diffusion_that_takes_the_time():
    problem = pickle.loads(pickle.dumps(fp.Problem(fp.Potential("x^2/2"), diffusion=cooling)))
    assert_holds(fp.solve(problem, fp.Gaussian(0, 1), [1], 1e-4).expect("x^2"), 2 / math.e - math.exp(-2), 1e-3)


class Tilted(fp.Potential):
    def potential(self, m, x):
        return super().potential(m, x) - x


def test_a_subclass_is_solved_by_its_own_potential():
    problem, start, truth = fp.Problem(Tilted("x^2/2")), fp.Gaussian(0, 0.5), 1 - math.exp(-5)
    flow = fp.solve(problem, start, [5])
    assert_holds(flow.expect("x"), truth, 1e-5)
    assert fp.sample(problem, start, [5], 200, 0.1).expect("x").value == pytest.approx(truth, abs=0.1)
    assert fp.constants(problem).rho is None
    with pytest.raises(fp.InputError, match="define value"):
        flow.free_energy()


CIRCLE = {"box": (0, 2 * np.pi), "boundary": "periodic"}


@pytest.mark.parametrize(
    ("W", "setting"),
    [
        ("-4*cos(x - 0.5)", CIRCLE),
        (lambda x: np.exp(-np.asarray(x, float)), {}),
        ("x^2 + exp(-(x - 3)^2/1e-6)", {}),
        ("exp(-r^2)*(1 + 1e-4*y)", {}),
    ],
)
def test_a_kernel_with_an_odd_part_is_refused(W, setting):
    with pytest.raises(fp.InputError, match="not even.*CrossInteraction"):
        fp.Problem(fp.Interaction(W), **setting)


def test_a_kernel_may_be_even_without_looking_it():
    problem = fp.Problem(fp.Interaction("-4*sin(x + pi/2) + (x > 4)"), **CIRCLE)
    # The order parameter solves s = I₁(4s)/I₀(4s).
    s = optimize.brentq(lambda s: special.i1(4 * s) / special.i0(4 * s) - s, 0.1, 1, xtol=1e-14)
    assert_holds(fp.equilibrium(problem, fp.Gibbs("-3*cos(x)")).expect("cos(x)"), s, 1e-5)


class Spring(fp.Energy):
    def potential(self, m, x):
        return (x - self.place[0]) ** 2 / 2


@pytest.mark.parametrize("own", [False, True])
def test_code_that_changes_after_a_solve_is_noticed(own):
    spring = Spring()
    spring.place = [1.0]
    energy = spring if own else fp.Potential(lambda x: spring.potential(None, np.asarray(x, float)))
    flow = fp.solve(fp.Problem(energy), fp.Gaussian(0, 1), [1], 1e-3)
    assert_holds(flow.expect("x"), 1 - 1 / math.e, 1e-2)
    spring.place[0] = 1.5
    for ask in (flow.entropy, lambda: flow.equilibrium):
        with pytest.raises(fp.InputError, match="changed since the solve"):
            ask()


def deepened(x):
    def dig(v):
        v -= 3 * np.exp(-(((x - 2.3) / 1e-4) ** 2))

    v = x**2 / 2
    dig(v)
    return v


def test_an_array_that_is_changed_in_place_changes_under_all_its_names():
    formula = Function(deepened).traced(1)
    assert isinstance(formula.source, str)
    assert formula(np.array(2.3)) == pytest.approx(2.3**2 / 2 - 3)


def tabled(x, t, table=interpolate.interp1d([2, 2.5, 3], [0, 5, 0])):  # noqa: B008
    try:
        return x * table(t)
    except Exception:
        return 0 * x


@pytest.mark.parametrize(
    "source",
    [
        tabled,
        lambda x, t: x * (5 if (3 < t < 4) is True else 0),
        lambda x: x**2 - (abs(x - 2.3) < 0.05 if isinstance(x, np.ndarray) else 0),
        lambda x: ((abs(x - 2) < 1e-6) * 2) & 1,
    ],
)
def test_a_trace_that_differs_on_a_short_stretch_is_dropped(source):
    assert Function(source, timed=True).traced(1).source is source


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fp.Problem(fp.Potential("x^2"), drift=lambda t: np.sin(t)), "'t' alone"),
        (lambda: fp.Potential(lambda t, x: x * t), "time comes last"),
        (lambda: fp.Density(lambda v, x: np.exp(-(x**2) - 2 * v**2)), "reorder"),
        (lambda: fp.equilibrium(fp.Problem(fp.Potential("x^2 + y^2"))).expect(lambda y: y), "dimensions agree"),
    ],
)
def test_parameters_that_would_be_mistaken_are_refused(make, cause):
    with pytest.raises(fp.InputError, match=cause):
        make()


def shifted(x, t):
    return (x - t) ** 2 / 2


def masked(x):
    v = x**2 / 2
    v[x > 50] += 1
    return v - x


@pytest.mark.parametrize(
    ("V", "diffusion", "mean"),
    [
        (partial(shifted, t=2.0), 1, 2 - 2 / math.e**2),
        (np.vectorize(shifted), 1, 1 + 1 / math.e**2),
        (shifted, lambda t: 1.0, 1 + 1 / math.e**2),
        (masked, 1, 1 - 1 / math.e**2),
        (lambda x, t: x**2 / 2 - x * (t * np.exp(-t) / t if t > 1 else 0), 1, 1 / math.e**2),
        (lambda x, t: x**2 / 2 - x * (np.log(t) + 1 / t if t > 1 else 0), 1, math.log(2)),
    ],
)
def test_callables_as_people_write_them(V, diffusion, mean):
    flow = fp.solve(fp.Problem(fp.Potential(V), diffusion=diffusion), fp.Gaussian(0, 1), [2], 1e-3)
    assert_holds(flow.expect("x"), mean, 1e-2)
