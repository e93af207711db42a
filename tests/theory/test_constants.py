"""Derived constants are exact where a closed form is known, and on the safe side elsewhere."""

import math

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

import fpsolve as fp
from fpsolve import Interaction, Moments, Potential
from fpsolve.space.grid import Measure

TRAP, WELLS = Potential("x^2/2"), Potential("x^4/4 - x^2/2")
CIRCLE = {"box": (0, 2 * np.pi), "boundary": "periodic"}
WALLS = {"box": (-1, 2), "boundary": "reflect"}


def derive(energy, **options):
    return fp.constants(fp.Problem(energy, **options))


@pytest.mark.parametrize("diffusion", [1, 0.3])
@pytest.mark.parametrize(
    "energy",
    [
        TRAP + Moments("x", "0.7*u1^2/2"),
        Potential("r^2/2") + Moments(["x", "y"], "0.35*(u1^2 + u2^2)"),
        Potential(lambda x: (x - 3) ** 2 / 2) + Moments(lambda x: x, lambda u: 0.35 * u**2),
        Potential("1.7*x^2/2") + Interaction("-0.7*x^2/2"),
    ],
)
def test_ornstein_uhlenbeck_is_exact(energy, diffusion):
    found = derive(energy, diffusion=diffusion)
    assert found.convex and found.bounded_hessian
    assert 0.5 - 1e-13 < found.rho * diffusion <= 0.5
    assert 0.7 <= found.lipschitz * diffusion < 0.7 + 1e-13
    assert set(found.sources) == {"convex", "rho", "lipschitz", "bounded_hessian", "bounded_derivatives"}


def test_a_double_well_gets_the_best_split_at_any_scale_and_as_a_product():
    # V − κx²/2 lies (1 + κ)²/4 above its envelope, and κ exp(−(1 + κ)²/4) is largest at κ = 1.
    best = math.exp(-1) / 2
    for energy, scale in [
        (WELLS, 1),
        (Potential(lambda x: x**4 / 4 - x**2 / 2 + 5 * x), 1),
        (Potential("((x - 1000)/0.01)^4/4 - ((x - 1000)/0.01)^2/2"), 0.01),
        (Potential("(x/1e5)^4/4 - (x/1e5)^2/2"), 1e5),
        (WELLS + Potential("y^4/4 - y^2/2"), 1),
        (Potential("((x - 3)^2 + y^2 - 1)^2/4"), 1),
    ]:
        found = derive(energy)
        assert 0.98 * best < found.rho * scale**2 <= best, energy
        assert (found.lipschitz, found.convex) == (0, True)
        assert found.bounded_hessian is False


@pytest.mark.parametrize(
    "energy",
    [
        Potential("abs(x)"),
        Potential("sqrt(1 + x^2)"),
        Potential("abs(x)^1.5"),
        Potential("log(1 + x^2)"),
        TRAP + Interaction("-log(abs(x))"),
        Potential("x^2 + sqrt(1 + y^2)"),
        Potential("(x - 2*y)^2 + sqrt(1 + (2*x + y)^2)"),
        TRAP + Moments("x^2", "-u1^2"),
        TRAP + Interaction("-x^4"),
    ],
)
def test_no_rho_where_none_exists(energy):
    assert derive(energy).rho is None


@pytest.mark.parametrize(
    ("energy", "options"),
    [(TRAP + Interaction(w), {}) for w in ("exp(-abs(x))", "x^4", "abs(x)^1.5", "max(1 - x^2, 0)")]
    + [(TRAP + Moments("x^2", "u1^2"), {}), (TRAP + Moments("x", "u1^4"), {}), (Interaction("x^2"), CIRCLE)],
)
def test_no_lipschitz_constant_where_none_exists(energy, options):
    assert derive(energy, **options).lipschitz is None


@pytest.mark.parametrize(
    ("energy", "options"),
    [
        (WELLS + Interaction("2*exp(-x^2/2)"), {"diffusion": 0.6}),
        (TRAP + Interaction("0.1*exp(-8*x^2)"), {}),
        (TRAP + Interaction(lambda x: 0.2 * np.cos(2 * x)), {}),
        (Potential("x^2/2 + 0.1*cos(x)") + Moments("tanh(x)", "0.2*u1^4"), {}),
        (Potential("x^2/2 + 3*exp(-50*(x - 0.3)^2)") + Moments("x", "cos(u1)"), {}),
        (Potential("0.1*cos(2*x)") + Moments(["cos(x)", "sin(x)"], "0.05*(u1^2 + u2^2)"), CIRCLE),
        (Potential("-0.1*x^2") + Interaction("0.02*x^2"), WALLS),
    ],
)
def test_constants_are_safe_for_extreme_measures(energy, options):
    problem = fp.Problem(energy, **options)
    found, periods, D = fp.constants(problem), problem.domain().periods, problem.diffusion
    lo, hi = options.get("box", (-3, 3))

    def dirac(y):
        return Measure((np.array([y]),), np.ones(1), periods)

    for y in (lo, (lo + hi) / 2, 0.7):
        frozen = Potential(lambda x, y=y: energy.potential(dirac(y), x))
        assert 2 * found.rho * D <= fp.equilibrium(fp.Problem(frozen, **options), rtol=1e-4).spectrum(1).value[0]
    x, random, ratios = np.linspace(lo, hi, 301), np.random.default_rng(0), []
    for _ in range(40):
        y = random.uniform(lo, hi - 0.01, random.integers(1, 3))
        moved, weights = y + random.uniform(0, 0.01, len(y)), np.full(len(y), 1 / len(y))
        first, second = (energy.gradient(Measure((z,), weights, periods), x)[0] for z in (y, moved))
        ratios.append(abs(first - second).max() / wasserstein_distance(y, moved) / D)
    assert found.lipschitz / 10 < max(ratios) <= found.lipschitz * (1 + 1e-9)


def test_curvature_in_a_slanted_direction():
    # The Hessian is 2 − 0.1 cos(x + 2y) kkᵀ with |k|² = 5; that of the kernel is largest at 0, with eigenvalue 3.
    assert 0.74 < derive(Potential("x^2 + y^2 + 0.1*cos(x + 2*y)")).rho <= math.exp(-0.1)
    assert 3 <= derive(Potential("r^2") + Interaction("exp(-x^2 - y^2 - x*y)")).lipschitz < 3.1


def test_the_uniform_law_on_a_box():
    assert derive(Potential(0), **CIRCLE).rho == pytest.approx(0.5)
    assert derive(Potential(0), **WALLS).rho == pytest.approx(np.pi**2 / 18)
    mixed = derive(Potential("cos(x) + y^2/2"), box=[(0, 2 * np.pi), (-5, 5)], boundary=["periodic", "free"])
    assert mixed.rho == pytest.approx(math.exp(-2) / 2)


@pytest.mark.parametrize(
    ("energy", "options", "convex"),
    [
        *((Interaction(w), {}, True) for w in ("exp(-abs(x))", "1/(1 + x^2)", "-abs(x)", "cos(3*x)", "1/cosh(x)")),
        *((Interaction(w), {}, False) for w in ("x^2/2", "exp(-x^4)", "-exp(-x^2)", "max(1 - x^2, 0)", "-abs(x)^3")),
        (Interaction(lambda x: np.exp(-x * x)), {}, True),
        (Interaction("2*exp(-x^2) - exp(-x^2/2)"), {}, True),
        (Interaction("exp(-x^2) - exp(-x^2/2)"), {}, False),
        (Interaction("x^2/2") + Moments("x", "u1^2"), {}, True),
        (Interaction("x^2/2") + Moments("x", "0.49*u1^2"), {}, False),
        (Interaction("cos(x)"), CIRCLE, True),
        (Interaction("exp(-x^2)"), CIRCLE, False),
        (Moments("tanh(x)", "u1^4"), {}, True),
        (Moments("x", "cos(u1)"), {}, False),
        (Moments(["x", "y"], "u1*u2"), {}, False),
        (Interaction("-cos(x)") + Moments(["cos(x)", "sin(x)"], "u1^2 + u2^2"), {}, None),  # convex, by cancellation
    ],
)
def test_convexity(energy, options, convex):
    assert derive(energy if options else TRAP + energy, **options).convex is convex


class Silent(fp.Energy):
    def potential(self, m, x):
        return m.expect(np.sin) * np.sin(x)


class Stated(Silent):
    def bounds(self, domain):
        return fp.Bounds(convex=True, lipschitz=1, oscillation=2, curvature=(-1, 1))


def test_an_own_energy_states_its_bounds():
    silent, stated = derive(TRAP + Silent()), derive(TRAP + 0.25 * Stated(), diffusion=0.5)
    assert (silent.convex, silent.rho, silent.lipschitz, silent.bounded_hessian) == (None,) * 4
    assert "bounds" in silent.sources["rho"]
    assert (stated.convex, stated.rho, stated.lipschitz) == (True, pytest.approx(0.75), 0.5)
    assert derive(TRAP - Stated()).convex is None


def test_overflow_and_constant_features_mislead_nothing():
    assert derive(Potential("x^2 + log(cosh(x))")).bounded_hessian is not False
    assert derive(TRAP + Moments("1", "u1^4")).rho == pytest.approx(0.5)


def test_the_law_settles_the_dimension():
    problem = fp.Problem(Potential("r^2"))
    assert fp.constants(problem, fp.Gaussian([0, 0], 1)).rho == pytest.approx(1)
    with pytest.raises(fp.InputError, match="dimension"):
        fp.constants(problem)
