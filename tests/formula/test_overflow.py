"""A function that is finite in exact arithmetic does not fail by overflow on the way."""

import math
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

import fpsolve as fp
from fpsolve.formula.elementary import high_precision
from fpsolve.formula.functions import Function
from fpsolve.particles.forces import Forces

FAR = np.array([-1500.0, -720, -400, -30, 0.5, 30, 400, 720, 1500])
FORMULAS = [
    "5*log(cosh(x))",
    "log(1 + a*exp(x))",
    "log(exp(-x**2) + a*exp(-(x - 1)**2))",
    "(exp(x) - exp(-x))/(exp(x) + exp(-x))",
    "exp(x)/(1 + exp(x))**2",
    "exp(x)/sqrt(1 + exp(x)**2)",
    "1/cosh(x)**2 + x/sinh(x)",
    "log(sinh(x)/x)",
    "log(cosh(x) + cos(x))",
    "log(1 + 2**x) + cosh(x)**0.01",
    "asinh(exp(x))",
    "log(erfc(x))",
    "exp(-exp(x/2))",
    "log(1 + x**200)",
    "max(exp(x), 2)/cosh(x)",
]


def exact(text, x):
    """Return the values and the slopes, in a range that has no end."""
    mp = mpmath.MPContext()
    mp.dps = 60
    names = {name: getattr(mp, name) for name in ("exp", "log", "cosh", "sinh", "sqrt", "cos", "asinh", "erfc")}
    f, h = eval(f"lambda x: {text}", names | {"a": 0.3}), mp.mpf(1e-15)
    return np.array([(f(u), (f(u + h) - f(u - h)) / (2 * h)) for u in map(mp.mpf, x)], dtype=float).T


@pytest.mark.parametrize("text", FORMULAS)
def test_values_and_slopes_far_out(text):
    f, (values, slopes) = Function(text, {"a": 0.3}), exact(text, FAR)
    for part in (slice(None), *(slice(k, k + 1) for k in range(len(FAR)))):  # one point's overflow must not be needed
        np.testing.assert_allclose(f(FAR[part]), values[part], rtol=1e-11, atol=1e-14)
        np.testing.assert_allclose(f.gradient(FAR[part])[0], slopes[part], rtol=1e-9, atol=1e-14)


def test_what_is_infinite_or_undefined_stays_so():
    x = np.array([-900.0, 900.0])
    np.testing.assert_array_equal(Function("exp(x) - x")(x), [900, np.inf])
    np.testing.assert_allclose(Function("log(sinh(x))")(x), [np.nan, 900 - math.log(2)])
    np.testing.assert_allclose(Function("(x > 0)*log(sinh(x))")(x), [0, 900 - math.log(2)])


def test_the_logarithm_of_a_density_with_sinh():
    assert Function("x/sinh(x)").log(np.array(900.0)) == pytest.approx(math.log(1800) - 900, rel=1e-14)


def test_compiled_forces_far_out():
    text = "asinh(exp(x)) + log(exp(-x**2) + a*exp(-(x - 1)**2))"
    forces = Forces(fp.Potential(text, a=0.3), (0,), fused=True)
    for x in (-26.4, 400.0, 720.0):
        assert forces(np.array([[x]]))[0] == pytest.approx(-exact(text, [x])[1], rel=1e-10)
    assert Forces(fp.Potential("asinh(exp(x))"), (0,), fused=True)(np.array([[400.0]]))[0] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("potential", "f", "mean"),
    [
        ("5*log(cosh(x))", "tanh(x)^2", 1 / 6),
        (lambda x: 5 * np.log(np.cosh(x)), "tanh(x)^2", 1 / 6),
        (fp.Potential("2*log(1 + a*exp(x)) - x", a=0.3), "x", -math.log(0.3)),  # a logistic law
        (lambda x: -np.log(np.exp(x) / (1 + np.exp(x)) ** 2), "x^2", math.pi**2 / 3),
        ("log(sinh(x)/x)", "x^2", math.pi**2 / 2),
        (lambda x: np.log(np.sinh(x) / x), "x^2", math.pi**2 / 2),
    ],
)
def test_equilibria_with_exponential_tails(potential, f, mean):
    energy = potential if isinstance(potential, fp.Potential) else fp.Potential(potential)
    found = fp.solve(fp.Problem(energy), fp.Gaussian(0, 1), [0.5]).equilibrium.expect(f)
    assert abs(found.value - mean) <= found.error < 1e-4


def test_limits_leave_mpmaths_own_precision_alone(monkeypatch):
    def refuse(*_):
        raise AssertionError("the global precision was set")

    shared, context = type(mpmath.mp), mpmath.mp
    for name in ("dps", "prec"):
        old = getattr(shared, name)
        setter = lambda self, n, old=old: (refuse if self is context else old.fset)(self, n)  # noqa: E731
        monkeypatch.setattr(shared, name, property(old.fget, setter))
    f = Function("(a*sin(x) - a*x)/x^3", {"a": 1})
    with ThreadPoolExecutor(4) as pool:
        limits = list(pool.map(lambda a: float(Function(f, {"a": a})(0.0)), range(1, 25)))
        assert pool.submit(high_precision).result() is not high_precision()
    assert limits == pytest.approx([-a / 6 for a in range(1, 25)], rel=1e-14)


def test_a_callable_that_overflows_into_a_finite_value_is_still_traced():
    f = Function(lambda x: np.exp(5 * x) / np.sqrt(1 + np.exp(10 * x))).traced(1)  # NumPy gives 0 beyond x = 71
    assert f(90.0) == pytest.approx(1)
