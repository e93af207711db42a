"""Formulas as they are pasted from NumPy and MATLAB: read as there, or refused with advice that fits."""

import math
import pickle

import numpy as np
import pytest
import scipy.special

import fpsolve as fp
from fpsolve.formula.enclosure import enclosure_of
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.formula.tokens import substituted
from fpsolve.particles.forces import Forces

X, Y = np.array([-2.3, -0.6, 0.2, 0.7, 1.9, -1.2]), np.array([0.4, -1.7, 2.2, -0.3, 0.8, 0.01])

NUMPY = [
    "np.exp(-x**2) + numpy.abs(y) + math.pi*np.e**-x/2",
    "np.arctan2(y, x) + np.arctan2(x, 2) + np.arctan2(0, x) + np.arctan2(y, 0) + np.arctan2(0, -1)",
    "np.where(x > 0, np.log(x), y) + np.where((x < 0) & (y < 0), 1, np.where(x > 1, 2, 3))",
    "1.*((x < -1) | (x > 1)) + 2*((x < -2) | (y > 2) | (x > 1)) + 4*~(x > 0) + 8*(~(x > 0) | ~(y > 0))",
    "np.where(x != 0, np.sin(x)/x, 1) + (x == 5) + np.logical_or(x > 1, np.logical_not(y > 0))",
    "np.power(np.abs(x), 1.5) + np.square(y) + np.cbrt(x) + np.hypot(x, y) + np.reciprocal(y)",
    "np.minimum(x, y) + 2*np.maximum(x, 0) + np.clip(x, -1, y + 3) + np.fabs(x)",
    "np.heaviside(x, 1) + np.heaviside(0*x, 0.3) + np.heaviside(0*x, y)",
    "np.log1p(x**2) + np.expm1(x) + np.logaddexp(x, y) + np.log2(y**2) + np.log10(y**2) + np.exp2(x)",
    "1e12*np.log1p(1e-12*x) + 1e12*np.expm1(1e-12*y)",
    "np.mod(x, 1.5) + np.fmod(x, 1.5) + 2*x % 0.9*3 + 3*x // 2 + np.ceil(x) + np.trunc(x)",
    "np.sinc(x) + np.deg2rad(x) + np.rad2deg(y) + np.ones_like(x) + np.zeros_like(x)",
    "scipy.special.erf(x) + scipy.special.expit(x) + scipy.special.ndtr(y) + scipy.special.erfcx(x)",
    "scipy.special.xlogy(x, y**2) + scipy.special.logit(0.5 + x/9)",
]
OTHERS = {
    "x.^2./2 + 1./x - 2.*x.*y + 2.^x + 1.5.*x.^-2": "x**2/2 + 1/x - 2*x*y + 2**x + 1.5/x**2",
    "@(x, y) sech(x).^2 + csch(x) + coth(y)": "np.cosh(x)**-2 + 1/np.sinh(x) + 1/np.tanh(y)",
    "sec(x) + csc(x) + cot(y) + atan2(y, x)": "1/np.cos(x) + 1/np.sin(x) + 1/np.tan(y) + np.arctan2(y, x)",
    "asec(3 + x^2) + acsc(4 + x)": "np.arccos(1/(3 + x**2)) + np.arcsin(1/(4 + x))",
    "acoth(4 + x) + asech(1/(4 + x)) + acsch(x)": "np.arctanh(1/(4 + x)) + np.arccosh(4 + x) + np.arcsinh(1/x)",
    "x < -1 | x > 1 | y > 2": "1.0*((abs(x) > 1) | (y > 2))",
    "x > 0 && y > 0 || x < -2": "1.0*((x > 0) & (y > 0) | (x < -2))",
    "(x > 0 and y > 0 or x < -2) + (x ~= 9)": "1 + ((x > 0) & (y > 0) | (x < -2))",
    "lambda x, y: softplus(x) + sigmoid(y) + relu(x)": "np.log(1 + np.exp(x)) + 1/(1 + np.exp(-y)) + x*(x > 0)",
    "x(x - 1) + x(1 - x)(2) + x[1 - y] + x(0.5) + y(x)": "x*(x - 1) + 2*x*(1 - x) + x*(1 - y) + x/2 + x*y",
    "(x > 0)|y| + (x > 0)|(y - 1)| + (|x| > 2|y|)": "(x > 0)*(abs(y) + abs(y - 1)) + (abs(x) > 2*abs(y))",
}


@pytest.mark.parametrize(("text", "python"), [*zip(NUMPY, NUMPY, strict=True), *OTHERS.items()])
def test_a_pasted_formula_has_numpys_values_slopes_and_bounds(text, python):
    exact = np.errstate(all="ignore")(eval(f"lambda x, y: {python}", {**globals(), "numpy": np, "math": math}))
    f, h = pickle.loads(pickle.dumps(Function(text))), 1e-6
    np.testing.assert_allclose(f(X, Y), exact(X, Y), rtol=1e-13)
    np.testing.assert_allclose(f.gradient(X, Y)[0], (exact(X + h, Y) - exact(X - h, Y)) / (2 * h), 1e-6, 1e-7)
    assert Function(substituted(text, {"x": "y", "y": "x"}))(Y, X) == pytest.approx(exact(X, Y), rel=1e-12)
    boxes = np.stack([X, Y], axis=1)[..., None] + [-1e-3, 1e-3]
    lo, hi = enclosure_of(((1.0, f.node(2)),), variables(2)).over(boxes)[0].T
    assert np.all((lo <= exact(X, Y)) & (exact(X, Y) <= hi))


def test_new_functions_are_traced():
    traced = Function(lambda x, y: np.arctan2(y, x) + np.square(x % 2) + scipy.special.xlogy(x, 1 + y**2)).traced(2)
    assert "arctan2" in traced.source


def test_compiled_forces_of_pasted_formulas():
    def potential(x, y):
        return np.arctan2(y, x) + np.where((x < -1) | (y > 1), x**2, 1 / np.cosh(y)) + np.log1p(x**2) * np.expm1(y)

    text = "atan2(y, x) + where((x < -1) | (y > 1), x.^2, sech(y)) + log1p(x.^2).*expm1(y)"
    forces, h = Forces(fp.Potential(text), (0, 0), fused=True), 1e-6
    forces.terms = ()  # so that falling back on NumPy cannot hide a NaN
    differences = [potential(X - h, Y) - potential(X + h, Y), potential(X, Y - h) - potential(X, Y + h)]
    np.testing.assert_allclose(forces(np.array([X, Y])), np.array(differences) / (2 * h), rtol=1e-6)


def test_the_angle_on_the_axes():
    x, y = np.array([1.0, 0, -1, 0, -1, 0]), np.array([0.0, 1, 0, -1, -1e-20, 0])
    np.testing.assert_allclose(Function("atan2(y, x)")(x, y), np.arctan2(y, x), rtol=1e-15)
    assert Function("atan2(y, x)").gradient(0.0, 2.0) == pytest.approx((-0.5, 0))


def test_constants_keep_the_names_of_the_newer_functions():
    constants = {"sech": 2, "where": 3, "power": 5, "e": 7, "lambda": 11, "np": 13}
    f = Function("sech*x + where + power(1 + x) + np.power(x, 2) + np.e + e + lambda x + np", constants)
    assert f(2.0) == pytest.approx(4 + 3 + 15 + 4 + math.e + 7 + 22 + 13)


INDICES = "x[0]**2/2+x[1]**2/2 x(1)^2+x(2)^2 x[[1]]^2 x_1 x_{1} x[:,0] X[0] v[0] x{1} x(1,:) x(:,1) y[2] x[-1] x[...,0]"


@pytest.mark.parametrize("text", [*INDICES.split(), "x (1)", "2^x(1)", "a[0]*x", "q(1)", "sin(x)[0]", "x[a]", "x(t)^2"])
def test_an_index_is_refused(text):
    with pytest.raises(fp.InputError, match="an index .* x, y, z"):
        Function(text, {"a": 1}, timed=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x1^2 + x2^2", "the coordinates are x, y, z"),
        ("x₁²", "the coordinates are x, y, z"),
        (r"\frac{x^2}{2}", "a backslash"),
        ("\frac{x^2}{2}", "a backslash"),
        ("\tanh(x)", "a backslash"),
        ("\beta*x", "a backslash"),
        ("V(x) = x^2", "right-hand side alone"),
        ("x if x > 0 else 0", "write where("),
        ("2.^x.^2", "MATLAB reads it from the left"),
        ("x.^2^3", "MATLAB reads it from the left"),
        ("sinc(x)", "np.sinc(u)"),
        ("np.max(x, 0)", "np.maximum(a, b)"),
        ("math.remainder(x, 2)", "nearest multiple"),
        ("math.log(x, 2)", "log(u)/log(base)"),
        ("np.where(x > 0, x, np.inf)", "given as a box"),
        ("where(x, 1, 2)", "'where' of a number that is no condition at character 1"),
        ("2*(x > 0) & (x < 1)", "no condition"),
        ("(x < 0) | (x > 1)*2", "no condition"),
        ("~x > 0", "no condition"),
        ("lambda y, x: x - y", "in this order"),
        ("lambda r: r**2", "in this order"),
        ("np.tanhh(x)", "not the same as tanh"),
        ("scipy.special.gamma(x)", "pass a callable"),
        ("heaviside(x - 1,5)", "decimal point"),
        ("square(x)", "square wave"),
        ("sympy.sinc(x)", "np.sinc(u)"),
        ("ATAN2(x, y)", "spreadsheets"),
        ("[y, -x]", "a list of formulas"),
        ("np.clip(x, 0, None)", "on one side"),
        ("x + ...\n y", "may span lines"),
        ("atan2(x)", "give it 2"),
        ("mod(x, 0)", "division by zero at character 1"),
        ("5% - x", "0.05 for 5%"),
        ("(x + 1]", "close the open bracket with ')'"),
        ("x^2;", "remove it"),
        ("u1^2", "the variables here are x, y, z"),
        ("power*x", "give it a value as a constant"),
        ("atan2(x, " * 15 + "y" + ")" * 15, "written out"),
    ],
)
def test_the_advice_fits(text, message):
    with pytest.raises(fp.InputError) as caught:
        Function(text)
    assert message in str(caught.value)


def test_a_pasted_potential_is_solved_and_saved(tmp_path):
    # exp(-V) = sech², whose second moment is π²/12.
    flow = fp.solve(fp.Problem(fp.Potential("@(x) -log(sech(x).^2)")), fp.Gaussian(0, 1), [0.1])
    flow.save(tmp_path / "flow.nc")
    moment = fp.load(tmp_path / "flow.nc").equilibrium.expect("np.square(x)")
    assert abs(moment.value - math.pi**2 / 12) <= moment.error < 1e-4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x^4/4 - 1//2*x^2", "fraction of Julia"),
        ("x^2 + 1.5D-1*x", "exponent of Fortran"),
        ("x^2 + 1d0*x", "exponent of Fortran"),
        ("2.5×10−3 x", "power of ten"),
        ("erfi(x)", "not the same as erf"),
        ("sinpi(x)", "unknown function"),
    ],
)
def test_numbers_and_functions_of_other_languages_are_not_guessed(text, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.Potential(text, D=1.0)


@pytest.mark.parametrize(
    "V",
    [
        lambda x: x * x / 2 + np.sum([np.cos(k * x + 1) for k in (1, 2, 3)]),
        lambda x, y: x * x + y * y + np.linalg.norm([x - 1, y]) ** 2,
        lambda x: (x - np.mean(x)) ** 2,
    ],
)
def test_a_callable_that_mixes_its_points_is_refused(V):
    with pytest.raises(fp.InputError, match="axis=0"):
        fp.equilibrium(fp.Problem(fp.Potential(V)))
