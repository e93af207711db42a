"""Interval bounds hold every value and slope, and close in on them as boxes shrink."""

import numpy as np
import pytest

from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.functions import Function
from fpsolve.formula.logarithms import logarithm
from fpsolve.formula.parsed import variables

FORMULAS = [
    "x^4/4 - x^2*y + 3",
    "1/(x - y) + x^-2 - y^-3 + x^-17 + y^21",
    "sin(3*x)*cos(x*y) + tan(y)",
    "exp(-r^2) + log(1 + x^2) - sqrt(abs(y)) + abs(x)^-0.3",
    "min(x, y^2) - max(x*y, 1) + (x > y) + sign(x)*r + floor(2*y)",
    "sinh(x) - cosh(y) + tanh(x - y) + atan(x*y) + asinh(x)",
    "asin(x/9) + acos(y/9) + acosh(2 + x^2) + atanh(y/9)",
    "erf(x) * erfc(y) + 2^x + (1 + x^2)^y",
    "log(exp(-x^2) + 2*exp(-y^2)) + log(cosh(x*y))",
    "(x > 0)*log(x) + sqrt(y^2 + 1e-3)",
]


def enclosure(text, dimension=2):
    return Enclosure(Function(text).node(dimension), variables(dimension))


@pytest.mark.parametrize("text", FORMULAS)
def test_bounds_hold_and_are_tight_on_small_boxes(text):
    f, rng = Function(text), np.random.default_rng(0)
    centres, halves = rng.uniform(-3, 3, (400, 2, 1)), 10 ** rng.uniform(-7, 0.5, (400, 1, 1))
    values, gradients = enclosure(text).over(centres + halves * (-1, 1))
    x = np.moveaxis(centres + halves * rng.uniform(-1, 1, (400, 2, 50)), 1, 0)
    small = halves.ravel() < 1e-6
    for bounds, truth in zip([values, *np.moveaxis(gradients, 1, 0)], [f(*x), *f.gradient(*x)], strict=True):
        slack = 1e-12 * abs(truth)
        assert ((bounds[:, :1] <= truth + slack) & (truth - slack <= bounds[:, 1:])).all()
        assert np.median(np.ptp(bounds[small], axis=1) / (1 + abs(truth[small, 0]))) < 1e-4


def test_the_excess_falls_with_the_square_of_the_box():
    # x² − 2x has its least value −1 at x = 1, where the terms taken apart lose an amount of first order.
    lows = enclosure("x^2 - 2*x", 1).over(1 + np.array([[[-1e-2, 1e-2]], [[-1e-3, 1e-3]]]))[0][:, 0]
    assert np.log10((1 + lows[0]) / (1 + lows[1])) == pytest.approx(2, abs=0.01)


def test_endless_boxes_and_far_logarithms():
    line = np.array([[[-np.inf, np.inf]]])
    assert enclosure("exp(-x^2) + sin(x)", 1).over(line)[0][0] == pytest.approx([-1, 2])
    assert enclosure("log(cosh(x))", 1).over(np.array([[[1e3, 2e3]]]))[0][0] + np.log(2) == pytest.approx([1e3, 2e3])
    mixture = Enclosure(logarithm(Function("exp(-x^2) + x^2*exp(-2*x^2)").node(1)), variables(1))
    assert mixture.over(np.array([[[100.0, 101.0]]]))[0][0] == pytest.approx([-(101**2), -(100**2)])


@pytest.mark.parametrize(("text", "x", "value"), [("exp(-x)*cosh(x)", 800, 0.5), ("sinh(x)^2/cosh(x)^2", 500, 1)])
def test_what_underflows_does_not_cancel_what_overflows(text, x, value):
    lo, hi = Enclosure(Function(text).node(1), variables(1)).over(np.full((1, 1, 2), x))[0][0]
    assert lo <= value <= hi
