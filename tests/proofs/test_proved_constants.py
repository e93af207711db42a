"""A constant is proved or it is None, also where samples would mislead: at kinks, far out, and for long waves."""

import math

import numpy as np
import pytest
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import brentq
from scipy.special import i0e

import fpsolve as fp
from fpsolve import Interaction, Moments, Potential
from fpsolve.formula.functions import Function
from fpsolve.proofs.fields import Field, weighted_sum

TRAP, PLANE = Potential("x^2/2"), Potential("(x^2 + y^2)/2")
CIRCLE = {"box": (0, 2 * np.pi), "boundary": "periodic"}
INF = math.inf


def derive(energy, **options):
    return fp.constants(fp.Problem(energy, **options))


def field(text, side=(-INF, INF)):
    function = Function(text)
    d = function.least_dimension
    return Field(weighted_sum([(1.0, function)], d), np.tile(side, (d, 1)), (0.0,) * d, np.zeros(d), np.ones(d))


def poincare(V, lo, hi):
    """Return the spectral gap of exp(−V), from a reversible walk on a fine grid."""
    x, h = np.linspace(lo, hi, 4000, retstep=True)
    up = np.exp(-np.diff(V(x)) / 2)
    diagonal = np.append(up, 0) + np.append(0, 1 / up)
    return eigh_tridiagonal(diagonal, -np.ones(len(up)), select="i", select_range=(1, 1))[0][0] / h**2


@pytest.mark.parametrize(
    ("text", "least", "greatest"),
    [
        ("x^2/2 + sin(x)", 0, 2),
        ("sin(x) + cos(x)", -(2**0.5), 2**0.5),
        ("x^4/4 - x^2/2", -1, INF),
        ("abs(x)^1.9", 0, INF),
        ("x^2/2 + 0.1*x*sin(x)", -INF, INF),
        ("x/sqrt(1 + x^2)", -1.5 * 0.8**2.5, 1.5 * 0.8**2.5),
        ("log(cosh(x))", 0, 1),
        ("log(1 + exp(x))", 0, 0.25),
        ("-log(exp(-(x - 2)^2/2) + exp(-(x + 2)^2/2))", -3, 1),
        ("1e-6*exp(-1e6*(x - 41.3 - pi)^2)", -2, 4 * math.exp(-1.5)),
        ("(x - 1)^2 - 1e-30*x^4", -INF, 2),
        ("-abs(x - 0.3)", -INF, 0),
        ("-sqrt(x^2)", -INF, 0),
        ("-log(abs(x))", -INF, INF),
        ("atan(1/x)", -INF, INF),
        ("(x > 1)*(x^3 > 1)", -INF, INF),
        ("x^2 + floor(x)", -INF, INF),
        ("max(abs(x) - 1, 0)^2", 0, 2),
        ("x^2/2*(abs(x) < 1) + (abs(x) - 0.5)*(abs(x) >= 1)", 0, 1),
        ("(1 + abs(x))*exp(-abs(x))", -1, math.exp(-2)),
        ("x^4 + y^4 + x^2*y^2 + x^2 + y^2", 2, INF),
        ("sqrt(1 + x^2 + 2*y^2)", 0, 2),
        ("log(exp(x) + exp(y))", 0, 0.5),
        ("x^2 + y^2 - abs(x - 2*y)", -INF, 2),
        ("exp(-x^2)*cos(y)", -2, 2),
    ],
)
def test_curvature_is_safe_and_sharp(text, least, greatest):
    lo, hi = field(text).curvature
    assert lo <= least and greatest <= hi
    assert (lo, hi) == pytest.approx((least, greatest), rel=0.02, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "least", "greatest"),
    [
        ("sin(x)/x", {}, -0.21723362821122166, 1),  # cos x where tan x = x
        ("(1 - cos(x))/x^2", {}, 0, 0.5),
        ("exp(-abs(x))*cosh(x)", {}, 0.5, 1),
        ("x^8*exp(-x^2)", {}, 0, 256 * math.exp(-4)),
        ("x^2/(1 + x^2 + 2*y^2)", {}, 0, 1),
        ("x*log(x)", {"side": (0.0, 1.0)}, -1 / math.e, 0),
    ],
)
def test_ranges_reach_infinity_and_removable_singularities(text, options, least, greatest):
    lo, hi = field(text, **options).range
    assert lo <= least and greatest <= hi
    assert (lo, hi) == pytest.approx((least, greatest), rel=0.01, abs=1e-4)


SINE_EDGE = brentq(lambda s: np.sin(s) - s / 2, 1, 3)  # where s²/4 + cos s is least


@pytest.mark.parametrize(
    ("text", "kappa", "gap"),
    [
        ("(abs(x) - 3)^2/2", 0.5, 9),  # 4.5/(1 − κ)
        ("x^4/4 - x^2/2", 1, 1),  # (1 + κ)²/4
        ("x^2/2 + sin(x)", 0.5, 1 - np.cos(SINE_EDGE) - SINE_EDGE**2 / 4),
        ("x^2/2 + 2*(x > 0.3)", 0.5, 2),
        ("x^2/2 + 3*exp(-1e8*(x - 41.3 - pi)^2)", 0.5, 3),
    ],
)
def test_a_split_has_the_gap_to_the_convex_envelope(text, kappa, gap):
    table = field(text).splits
    table = table[np.argsort(table[:, 0])]
    # The least gap is convex in κ, so a chord between proved splits lies above it.
    assert gap * (1 - 1e-6) <= np.interp(kappa, *table[table[:, 0] > 0].T) < 1.03 * gap


@pytest.mark.parametrize(
    "V",
    [
        lambda x: (np.abs(x) - 3) ** 2 / 2,
        lambda x: np.minimum((x - 2) ** 2, 2 * (x + 2) ** 2),
        lambda x: x**2 / 2 - 3 * np.sqrt((x - 0.3) ** 2),
        lambda x: x**2 / 2 + 6 * (np.abs(x - 0.1) < 0.05),
        lambda x: x**2 / 2 + 3 * np.cos(2 * x),
        lambda x: x**2 / 2 + np.sin(x) + np.sin(2**0.5 * x),
    ],
)
def test_rho_is_below_half_the_spectral_gap(V):
    assert 1e-4 < derive(Potential(V)).rho <= poincare(V, -10, 10) / 2


@pytest.mark.parametrize(
    "text", ["abs(x)^1.9", "abs(x)^1.999", "x^2/log(3 + x^2)", "x^2/(1 + 1e-40*x^2)", "(1 + x^2 + y^2)^0.98"]
)
def test_growth_just_short_of_quadratic_has_no_rho(text):
    assert derive(Potential(text)).rho is None


@pytest.mark.parametrize(
    "term",
    [
        Interaction(lambda x: -np.abs(x)),
        Interaction(lambda x: np.exp(-np.sqrt(x * x))),
        Interaction("exp(-x^2) + 1e-9*abs(abs(x) - 77)"),
        Interaction("cos(x^2)/(1 + x^2)^0.9"),
        Moments("sin(x^2)", "u1^2/2"),
        Moments("tanh(x) + 1e-9*(x > 77)", "u1^2/2"),
        Moments("x", "u1^2*log(2 + u1^2)"),
    ],
)
def test_kinks_and_growing_slopes_have_no_lipschitz_constant(term):
    assert derive(TRAP + term).lipschitz is None


@pytest.mark.parametrize(
    ("text", "bounded"),
    [
        *((text, False) for text in ("x^2/2 + 0.1*x*sin(x)", "x^2 + cos(x^2)", "cosh(x)", "x^2 + y^2 + y*sin(x)")),
        *((text, True) for text in ("x^2/2 + sin(x)", "x^2 + x*atan(x)", "sqrt(1 + x^4)", "(x + 1)^4 - (x^2 + 2*x)^2")),
    ],
)
def test_a_hessian_is_proved_bounded_or_unbounded(text, bounded):
    assert derive(Potential(text)).bounded_hessian is bounded


def test_a_convex_feature_under_a_rising_outer_function_costs_nothing():
    found = derive(TRAP + Moments("sqrt(1 + x^2)", "u1^2/2"))
    assert 0.5 - 1e-12 < found.rho <= 0.5
    assert 1 <= found.lipschitz < 1.001


@pytest.mark.parametrize(
    ("trap", "kernel", "threshold"),
    [
        # Each transform first fails at k = 0, where it is the integral of the kernel.
        (TRAP, "exp(-x^2) - c*exp(-x^2/4)", 0.5),
        (TRAP, "exp(-x^2) - c*exp(-x^2/400)", 0.05),
        (TRAP, "(1 - c*x^2)*exp(-x^2/2)", 1),
        (TRAP, "exp(-abs(x)) - c*exp(-abs(x)/3)", 1 / 3),
        (TRAP, "1/(1 + x^2) - c/(4 + x^2)", 2),
        (TRAP, "1/cosh(x) - c*exp(-x^2/16)", math.pi**0.5 / 4),
        (TRAP, "1/cosh(x)^2 - c*exp(-x^2/16)", 0.5 / math.pi**0.5),
        (TRAP, "exp(-x^2)*cos(2*x) - c*exp(-x^2)", math.exp(-1)),
        (PLANE, "exp(-r^2) - c*exp(-r^2/4)", 0.25),
    ],
)
def test_convexity_is_decided_on_both_sides_of_a_threshold(trap, kernel, threshold):
    assert derive(trap + Interaction(kernel, c=0.96 * threshold)).convex is True
    assert derive(trap + Interaction(kernel, c=1.04 * threshold)).convex is False


def test_a_kernel_with_a_cusp_in_the_plane():
    # The integrals of the two terms are 2π and 16πc.
    below, above = (derive(PLANE + Interaction("exp(-r) - c*exp(-r^2/16)", c=c)).convex for c in (0.124, 0.126))
    assert below is True and above is not True


def test_a_kernel_on_a_circle():
    assert derive(Interaction("cos(x) - 0.001*cos(50*x)"), **CIRCLE).convex is False
    assert derive(Interaction("-sin(x)^2"), **CIRCLE).convex is True
    # Half a period away the narrow Gaussian is below round-off, and the wide one has a kink.
    narrow, wide = (derive(Interaction("exp(-a*x^2)", a=a), **CIRCLE) for a in (20, 1))
    assert narrow.convex and 40 <= narrow.lipschitz < 40.01
    assert wide.lipschitz is None


def test_what_cannot_be_read_as_a_formula_gives_no_constant():
    def opaque(x):
        return i0e(np.array(x, float))

    potential, kernel = derive(TRAP + Potential(opaque)), derive(TRAP + Interaction(opaque))
    assert (potential.convex, potential.rho, potential.lipschitz, potential.bounded_hessian) == (True, None, 0, None)
    assert (kernel.convex, kernel.rho, kernel.lipschitz, kernel.bounded_hessian) == (None,) * 4
    assert "could not be read as a formula" in kernel.sources["rho"]
    assert derive(TRAP - Interaction(opaque)).convex is False


def test_numbers_that_overflow_in_a_derivative_give_none():
    assert derive(TRAP + Interaction("exp(-(1e120*x)^2)")).lipschitz is None
