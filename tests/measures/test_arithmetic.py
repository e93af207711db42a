"""Arithmetic on estimates keeps the truth inside the bar. mpmath, at 60 digits, gives the truth."""

import operator

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpsolve as fp

mp = mpmath.mp.clone()
mp.dps = 60
SEEDED = settings(derandomize=True, max_examples=120, deadline=None)
UNARY = {np.exp: mp.exp, np.log: mp.log, np.sqrt: mp.sqrt, abs: abs, operator.neg: operator.neg}
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
SIZES = st.one_of(st.floats(-30, 30), st.integers(-4, 4).map(float), st.floats(-1e-200, 1e-200))
ERRORS = st.one_of(st.just(0.0), st.floats(-18, 1).map(lambda power: 10**power))
SHARES = st.one_of(st.sampled_from([-1, 1]), st.floats(-1, 1))


@st.composite
def known(draw, turned=False):
    """Return an estimate and a truth within its bar."""
    value, error, share = draw(SIZES), draw(ERRORS), mp.mpf(draw(SHARES))
    if turned:
        value, share = complex(value, draw(SIZES) + 0.0), share * mp.expj(draw(st.floats(0, 7)))
    return fp.Estimate(value, error), mp.mpmathify(value) + share * error


def assert_holds(found, exact, *truths):
    if np.isnan(found.value):
        assert found.reason
        return
    truth = exact(*truths)
    if isinstance(found.value, complex) or not mp.im(truth):  # a real root of a negative number is no truth
        assert found.value == truth or abs(found.value - truth) <= found.error


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("f", UNARY)
@SEEDED
@given(data=st.data())
def test_a_function_keeps_the_truth_in_its_bar(f, turned, data):
    estimate, truth = data.draw(known(turned))
    assert_holds(f(estimate), UNARY[f], truth)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("f", BINARY)
@SEEDED
@given(data=st.data())
def test_an_operator_keeps_the_truth_in_its_bar(f, turned, data):
    (a, x), (b, y) = data.draw(known(turned)), data.draw(known())
    if x or f is not operator.pow:  # mpmath has no negative power of zero
        assert_holds(f(a, b), f, x, y)


@pytest.mark.parametrize(
    ("found", "value", "error"),
    [
        (lambda a: a + a, 6, 2),
        (lambda a: 1 - a, -2, 1),
        (lambda a: a * a, 9, 7),
        (lambda a: 6 / a, 2, 1),
        (lambda a: 2**a, 8, 8),
        (lambda a: (a - 3) ** 2, 0, 1),
        (lambda a: np.log(a), np.log(3), np.log(1.5)),
        (lambda a: np.sqrt(a - 3), 0, 1),
        (lambda a: np.float64(2) * a, 6, 2),
        (lambda a: (a * 1j) ** 2, -9, 11.25),
    ],
)
def test_the_bars_are_no_wider_than_they_must_be(found, value, error):
    result = found(fp.Estimate(3, 1))
    assert (result.value, result.error) == pytest.approx((value, error))


def test_what_has_no_bar_is_nan_with_the_reason():
    a = fp.Estimate([0.5, np.nan, 800.0], [1.0, np.nan, 0.0], ["", "no grid resolves it", ""])
    assert np.isnan((1 / a).value[:2]).all() and np.isnan(np.log(a).value[:2]).all()
    assert "reaches" in (1 / a).reasons[0] and (1 / a).reasons[1] == "no grid resolves it"
    assert np.isnan(np.exp(a).value[2]) and "range" in np.exp(a).reasons[2]


def test_infinite_values_stay_exact():
    infinite = fp.Estimate(np.inf, 0, "the norm is infinite")
    assert repr(infinite * fp.Estimate(2, 1)) == "inf (the norm is infinite)"
    assert (np.exp(-infinite).value, np.exp(-infinite).error) == (0, 0)
    assert np.isnan((infinite * fp.Estimate(1, 2)).value) and np.isnan((infinite - infinite).value)


def test_arrays_lists_and_standard_errors():
    a = total = fp.Estimate([1.0, 2.0], 0.1)
    total += [fp.Estimate(1, 0.2, statistical=True), 5]
    assert total.value.tolist() == [2, 7] and total.error == pytest.approx([0.3, 0.1]) and total.statistical
    assert a.value.tolist() == [1, 2] and (np.ones((3, 1)) * a).shape == (3, 2)
    assert (a < 1.5).tolist() == [True, False] and np.isfinite(a).all() and np.max(a) == 2 and a in {a}
    with pytest.raises(fp.InputError, match="number"):
        a + "1"
