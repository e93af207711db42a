"""Formulas and callables behind one interface."""

import math
import pickle

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

from fpsolve.errors import InputError
from fpsolve.formula.differences import numerical_gradient
from fpsolve.formula.functions import Function
from fpsolve.formula.symbolic import coordinates, expression_of

X = np.linspace(-2, 2, 9)


@pytest.mark.parametrize("source", ["x", "y", "2", 2, lambda x, y: x, lambda x, y: 2])
def test_values_are_fresh_full_arrays(source):
    for x, y in (np.ix_(X, X), np.meshgrid(X, X)):
        values = Function(source)(x, y)
        assert (values.shape, values.dtype, values.flags.writeable) == ((9, 9), np.float64, True)
        assert not np.shares_memory(values, x) and not np.shares_memory(values, y)


def test_constants_win_and_may_have_any_name():
    assert Function("r*x + pi + t + lambda + q0", {"r": 2, "pi": 3, "t": 4, "lambda": 5, "q0": 6})(10) == 38
    assert [Function("a*x", {"a": a})(2) for a in (1, 3)] == [2, 6]
    assert Function(lambda x, a: a * x, {"a": 3})(2) == 6
    assert Function(Function("a*x", {"a": 3}), role="the kernel")(2) == 6


def test_moments_have_their_own_variables():
    assert Function("u1*u4^2", moments=4).gradient(2, 0, 0, 3) == (9, 0, 0, 12)
    with pytest.raises(InputError, match="unknown symbol 'x'"):
        Function("x", moments=1)


@pytest.mark.parametrize(
    ("text", "point", "limit"),
    [
        ("sin(x)/x", (0,), 1),
        ("atan(r/a)/r", (0, 0, 0), 1e9),
        ("(1 - cos(x))/x^2", (0, 5), 0.5),
        ("(exp(x/3) - 1 - x/3)/x^2", (0,), 1 / 18),
        ("x*log(x)", (0,), 0),
        ("r^2*log(r)", (0, 0), 0),
        ("log(x)/(x - 1)", (1,), 1),
        ("exp(x)/(1 + exp(x))", (1000,), 1),
        ("(x > 0)*log(x)", (-1,), 0),
        ("abs(x)/x", (0,), math.nan),
        ("x*y/r^2", (0, 0), math.nan),
        ("sin(x)/x^2", (0,), math.nan),
        ("sqrt(x)", (-1,), math.nan),
    ],
)
def test_only_removable_singularities_are_filled(text, point, limit):
    assert_allclose(Function(text, {"a": 1e-9})(*point), limit, rtol=1e-14)


def test_a_singular_line_is_filled():
    assert_allclose(Function("y*sin(x)/x")(*np.ix_(X, X)), np.outer(np.sinc(X / np.pi), X), rtol=1e-14)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Function("1/(x - 1)").finite(*np.ix_(X, X)), "inf at x = 1, y = -2"),
        (lambda: Function("y")(X), "needs 2"),
        (lambda: Function(np.cos)(X, X), "needs 1"),
        (lambda: Function(math.cos)(X), "failed on arrays"),
        (lambda: Function(lambda x: 1 if x > 0 else 0)(X), "failed on arrays"),
        (lambda: Function(lambda x: 1j * x)(X), "complex"),
        (lambda: Function(lambda x: x[1:])(X), "returned shape"),
        (lambda: Function(lambda x: np.sum(x**2))(X), "returned shape"),
        (lambda: Function(lambda x, t: x), "time"),
        (lambda: Function(lambda x: x, {"a": 1}), "'a'"),
        (lambda: Function("a*x", {"a": math.nan}), "finite"),
        (lambda: Function("a*x", {"a": [1, 2]}), "one number"),
        (lambda: Function(None), "must be a formula"),
        (lambda: Function("x*exp(-x^2)").log(-100.0), "negative at x = -100"),
        (lambda: Function(np.sin).log(X), "negative at x = -2"),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(InputError, match=message):
        use()


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("x^2*exp(-x^2)", -100, math.log(1e4) - 1e4),
        ("exp(-x^2) + 2*exp(-(x + 200)^2)", -100, math.log(3) - 1e4),
        ("3*exp(-x) - exp(-2*x)", 1000, math.log(3) - 1000),
        ("(1 + x^2)^-500", 100, -500 * math.log(10001)),
        ("sqrt(exp(-x))/cosh(x)", 2000, math.log(2) - 3000),
        ("max(exp(-x), exp(-2*x))", 1000, -1000),
        ("(x - 1)*(x - 2)", 0, math.log(2)),
        ("sin(x)/x", 0, 0),
        ("x^2", 0, -math.inf),
        ("(x > 0)*sqrt(x)*exp(-x)", -1, -math.inf),
        ("max(1 - x^2, 0)", 2, -math.inf),
        ("sqrt(x)", -1, math.nan),
    ],
)
def test_log_does_not_underflow(text, x, expected):
    assert_allclose(Function(text).log(x), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "sin(x*y) + cos(x) + tan(x) + sinh(x) + cosh(y) + tanh(x*y)",
        "asin(x) + 2*acos(x) + atan(x*y) + asinh(y) + acosh(1 + y) + atanh(x)",
        "erf(x) + 3*erfc(x*y) + x^y + log(r) + exp(-r^3) + (2*x)^9",
        "abs(x - 2) + 2*min(x, y + 1) + max(x, -y) + sign(x)*y + (x > 0)*x",
    ],
)
def test_formula_gradients_match_differences(text):
    f, x = Function(text), np.linspace(0.1, 0.8, 7)
    assert_allclose(f.gradient(x, 1 - x), numerical_gradient(f, x, 1 - x), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("text", ["r", "r^2", "exp(-r)", "atan(r/0.1)/r", "erf(r)/r", "r^1.5", "sin(x)/x"])
@pytest.mark.parametrize("dimension", [1, 3])
def test_gradient_at_the_origin(text, dimension):
    assert_array_equal(Function(f"{text} + 2*x").gradient(*[0.0] * dimension), [2, 0, 0][:dimension])


@pytest.mark.parametrize("scale", [1e-12, 1e-9, 1, 1e9])
@pytest.mark.parametrize("points", [X, np.linspace(-40, 40, 81), np.zeros(1), np.array([1e-7])])
@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda u: u**4 / 4 - u**2 / 2 + u, lambda u: u**3 - u + 1),
        (lambda u: np.exp(-((u - 1) ** 2)), lambda u: -2 * (u - 1) * np.exp(-((u - 1) ** 2))),
        (lambda u: np.cos(2 * np.pi * u + 1), lambda u: -2 * np.pi * np.sin(2 * np.pi * u + 1)),
        (lambda u: 3 + np.tanh(50 * u), lambda u: 50 * (1 - np.tanh(50 * u) ** 2)),
    ],
)
def test_callable_gradients_at_any_scale(f, slope, points, scale):
    (found,) = Function(lambda x: f(x / scale)).gradient(points * scale)
    assert_allclose(found * scale, slope(points), rtol=2e-11, atol=2e-11)


def test_callable_gradients_near_kinks_and_edges():
    assert_allclose(Function(np.log).gradient(np.array([1e-8, 1, 50]))[0], [1e8, 1, 0.02], rtol=1e-11)
    assert_allclose(Function(np.abs).gradient(np.array([-1e-6, 0, 3]))[0], [-1, 0, 1], rtol=1e-11)
    assert_array_equal(Function(lambda x, y: x).gradient(X, X)[1], 0)


@pytest.mark.parametrize(
    ("source", "least_dimension", "dimension", "radial", "smooth", "degree"),
    [
        (3, 0, None, False, True, 0),
        ("x^a*y + 0.1", 2, None, False, True, 3),
        ("(r/0.3)^10", 0, None, True, True, 10),
        ("(x + z)^1000", 3, None, False, True, 1000),
        ("sqrt(r^2 + a) + log(1 + x^2)", 1, None, True, True, None),
        ("|x|^2/2 + (a - 2)*abs(y)", 2, None, False, True, 2),
        ("x*(x + 1)/(x + 1) + sqrt(x) - x^0.5", 1, None, False, True, 1),
        ("1/(0.1 + x^2 + cosh(y))^1.5", 2, None, False, True, None),
        ("(x^2 - 1)^1.5", 1, None, False, None, None),
        ("(r/0.3)^11", 0, None, True, None, None),
        ("1/x", 1, None, False, True, None),
        ("r^3", 0, None, True, None, None),
        ("sqrt(x^2)", 1, None, False, None, None),
        ("atan(1/x)", 1, None, False, None, None),
        ("x^2*log(x^2)", 1, None, False, None, None),
        ("max(x, 0)", 1, None, False, None, None),
        (lambda x, y, a, b=1: x, 2, 2, False, None, None),
        (lambda *x, a: x[0], 0, None, False, None, None),
    ],
)
def test_what_is_known_of_a_function(source, least_dimension, dimension, radial, smooth, degree):
    f = Function(source, {"a": 2})
    assert (f.least_dimension, f.dimension, f.radial) == (least_dimension, dimension, radial)
    assert (f.smooth, f.degree) == (smooth, degree)


@pytest.mark.parametrize("text", ["3", "exp(-r)", "cos(x - 2y)", "x*sin(y)", "|x|^1.5", "erf(x)^a", "max(x*y, 1)"])
def test_even_formulas_are_recognised(text):
    assert Function(text, {"a": 2}).even(2)


@pytest.mark.parametrize("text", ["x", "cos(x - 1)", "x^2 + y", "exp(x)", "x^a", "max(x, y)", "2^x", "(x > 0)", "r*x"])
def test_other_formulas_are_not_taken_for_even(text):
    assert not Function(text, {"a": 3}).even(2)


@pytest.mark.parametrize(
    ("text", "frequency"),
    [
        ("2 + cos(a*x - 1) - sin(y/2)", 3),
        ("sin(x - 2y)*cos(pi*x)^2", 2 + 2 * math.pi),
        *((text, math.inf) for text in ["x*cos(x)", "cos(x*y)", "cos(r)", "1/cos(x)", "exp(cos(x))", "|sin(x)|"]),
    ],
)
def test_only_trigonometric_polynomials_have_a_highest_frequency(text, frequency):
    assert Function(text, {"a": -3}).frequency == pytest.approx(frequency)


def test_expression():
    x, y = coordinates(2)
    assert expression_of(Function("a*r^2 + exp(-x/2)", {"a": 3}).node(2), 2) == 3 * (x**2 + y**2) + sympy.exp(-x / 2)
    assert Function(np.hypot).node(2) is None


def test_pickle():
    f = pickle.loads(pickle.dumps(Function("a*u1", {"a": 2}, role="the outer function", moments=1)))
    assert (f(3), f.role, repr(f)) == (6, "the outer function", "Function('a*u1', a=2)")


@pytest.mark.parametrize(
    "source",
    ["r^4/4 - a*sin(3*t)*x + y", "t", "(x > t)*log(x) + (y > 0)*t*sqrt(y)", "sin(t*x)/(t*x)", lambda x, y, t, a: t * x],
)
def test_the_course_in_time_is_the_function_frozen_at_each_time(source):
    f, times = Function(source, {"a": 2}, timed=True), np.array([0.0, 0.3, 2.0])
    points = np.array([[-1.0], [0.0], [0.7]]), np.array([-0.5, 1.5])
    expected, course = np.array([f.at(t)(*points) for t in times]), f.course(*points)
    assert_allclose(course(times), expected, rtol=1e-14, strict=True)
    course(0.3)[:] = np.nan  # the caller owns the result
    assert_allclose(course(0.3), expected[1], rtol=1e-14, strict=True)
