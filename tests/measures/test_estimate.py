"""Estimates as containers, and the digits that they print."""

import pickle
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate


def test_a_scalar_holds_floats():
    e = Estimate(np.array(2), np.float32(0.5))
    assert (type(e.value), type(e.error), e.shape, e.reason) == (float, float, (), "")
    assert float(e) == np.asarray(e) == 2
    with pytest.raises(TypeError):
        list(e)


def test_entries_keep_their_errors_and_reasons():
    e = Estimate([[1, np.inf, np.nan]] * 2, [0.1, 0, 0], ["", "heavy tail", "unsettled"], statistical=True)
    e = pickle.loads(pickle.dumps(e))
    assert (len(e), e.shape, e.reasons.shape) == (2, (2, 3), (2, 3))
    assert e.reason == "heavy tail; unsettled"
    assert [(entry.error, entry.reason) for entry in e[0, :2]] == [(0.1, ""), (0, "heavy tail")]
    assert e[1][0].statistical
    with pytest.raises(InputError, match="shape"):
        Estimate([1, 2], [1, 2, 3])


def test_it_cannot_be_changed():
    source = np.ones(2)
    e = Estimate(source, source)
    source[0] = np.array(e)[0] = 5
    assert e.value[0] == e.error[0] == 1
    with pytest.raises(AttributeError):
        e.value = 3
    with pytest.raises(ValueError, match="read-only"):
        e.value[0] = 3


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(1.23456, 0.0021), "1.2346 ± 0.0022"),
        (Estimate(-1e-9, 0.0999), "0.00 ± 0.10"),
        (Estimate(1.23456e-200, 2.1e-203), "(1.2346 ± 0.0022)e-200"),
        (Estimate(123456, 2100), "(1.235 ± 0.022)e+05"),
        (Estimate(1 - 2j, 0.25), "1.00-2.00j ± 0.25"),
        (Estimate(0.1, 0), "0.1 ± 0"),
        (Estimate(2, 0.5, statistical=True), "2.00 ± 0.50 (standard error)"),
        (Estimate(2.34567, np.nan, "one replica"), "2.35 ± nan (one replica)"),
        (Estimate([2, np.inf], 0.5, ["", "heavy tail"]), "[2.00 ± 0.50, inf (heavy tail)]"),
    ],
)
def test_printing(estimate, text):
    assert str(estimate) == repr(estimate) == text
    assert f"{estimate:>50}" == text.rjust(50)


@given(st.floats(-1e308, 1e308), st.floats(5e-324, 1e308), st.integers(0, 18), st.booleans())
def test_the_printed_interval_holds_the_true_one_and_little_more(value, error, digits, related):
    if related:
        error = abs(value) / 10**digits or error
    match = re.fullmatch(r"\(?(\S+) ± ([\d.]+)\)?(e\S+)?", str(Estimate(value, error)))
    centre, width = (Fraction(match[k] + (match[3] or "")) for k in (1, 2))
    # Only the binary rounding of the error itself is forgiven.
    assert (abs(centre - Fraction(value)) + Fraction(error)) * (1 - Fraction(1, 10**13)) <= width
    assert width <= Fraction(error) * Fraction(5, 4) + abs(Fraction(value)) * Fraction(2, 10**16)
