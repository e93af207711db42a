"""The grammar of formulas, and its errors."""

import contextlib
import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.symbolic import expression_of
from fpsolve.formula.tokens import substituted

X = 0.7
NAMES = "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh atanh erf erfc".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(X**2)),
        ("2x² − ½x⁻¹ + 3(x + 1)(x − 1)", 2 * X**2 - 0.5 / X + 3 * (X**2 - 1)),
        ("2π x·ln(x) × 3 ÷ 4", 1.5 * math.pi * X * math.log(X)),
        ("|x − 1| + 2|x||x − 3| + ln|x − 2|", 0.3 + 2 * X * 2.3 + math.log(1.3)),
        ("|1 − (|x| + 1)|", X),
        ("e^(-x) + 2e^{-x²}x + e^x/2", math.exp(-X) + 2 * X * math.exp(-(X**2)) + math.exp(X) / 2),
        ("SIN(PI*X) + Exp[X] + E^X", math.sin(math.pi * X) + 2 * math.exp(X)),
        ("x^2 cos(𝑥) + √(2x)x + √x + (x ≤ 1)", X**2 * math.cos(X) + X * (2 * X) ** 0.5 + X**0.5 + 1),
        ("2^-x", 2**-X),
        ("x^2^3", X**8),
        ("x**2*3", 3 * X**2),
        ("1 - x - 2", -1 - X),
        ("8/x/2", 4 / X),
        ("2*-x + +x", -X),
        (" .5e1*x\n+ 2.", 5 * X + 2),
        ("cos(pi*x)", math.cos(math.pi * X)),
        ("arctan(x) + arccosh(1 + x)", math.atan(X) + math.acosh(1 + X)),
        ("min(3, x, 1) + max(-x, -2) + abs(-x)", X),
        ("sign(-x) + heaviside(x) + heaviside(x - 0.7)", 0.5),
        ("(x > 0.7) + 2*(x >= 0.7) + 4*(x < 0.7) + 8*(x <= 0.7)", 10),
        ("(0 < x < 1) + 2*(0 < x < 0.5)", 1),
        ("x + 1 > 2*x", 1),
        ("exp(850.5 - 1215*x)", math.exp(850.5 - 1215 * X)),
        ("(12*x)^0.123456789", (12 * X) ** 0.123456789),
        ("x^-3 + x^(-3/2) + x^7 + x^(1/3)", X**-3 + X**-1.5 + X**7 + X ** (1 / 3)),
        *((f"{name}(x)", getattr(math, name)(X)) for name in NAMES),
    ],
)
def test_meaning(text, expected):
    f = Function(text)
    assert f(X) == pytest.approx(expected, rel=1e-14, abs=0)
    if "850" not in text:
        expression = expression_of(f.node(1), 1)
        value = expression.subs(dict.fromkeys(expression.free_symbols, X))
        assert float(value) == pytest.approx(expected, rel=1e-14, abs=0)


def test_a_declared_constant_wins_in_its_exact_case():
    f = Function("X x + e^2 + x2 + PI + pi + 2T", {"X": 10, "e": 3, "x2": 100, "PI": 1000, "T": 0.25})
    assert f(X) == pytest.approx(10 * X + 9 + 1100 + math.pi + 0.5)
    with pytest.raises(InputError, match="unknown symbol 'D'"):
        Function("D*x", {"d": 1})


def test_names_are_replaced_as_they_are_read():
    text = substituted("2x + X² + 1e-1a + 𝑥", {"x": "y - 1", "a": "-10", "e": "7"})
    assert Function(text)(0.0, 4.0) == pytest.approx(6 + 9 - 1 + 3)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_literals_keep_every_bit(value):
    assert Function(f"{value!r} * x")(1.0) == value


def test_high_powers_in_small_units():
    assert Function("(x/1e-9)^35")(1.1e-9) == pytest.approx(1.1**35, rel=1e-13)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing value at character 1"),
        ("x +* 2", "'x +>>>* 2'"),
        ("x 2", "missing operator at character 3"),
        ("1/2x", "'1/2>>>x'; write a/(b*c) or (a/b)*c"),
        ("x/2 (x + 1)", "ambiguous product"),
        ("x2", "write x^2 or x*2"),
        ("xy", "write x*y"),
        ("e^2x", "'e^2>>>x'"),
        ("e^-2 x", "ambiguous product"),
        ("e^-x^2/2", "ambiguous exponent"),
        ("x^2y", "ambiguous product"),
        ("√2x", "ambiguous product"),
        ("√x²", "ambiguous power"),
        ("sin x^2", "without brackets"),
        ("sin^2(x)", "without brackets"),
        ("1,5*x", "'1>>>,5*x'; write decimals with a point"),
        ("2e - 3", "unfinished number"),
        ("1½", "missing operator"),
        ("||x| - 1|", "bars inside bars"),
        ("|2|x| - 1|", "may be nested"),
        ("|2|-x|-1|", "may be nested"),
        ("x^2/T", "ambiguous symbol 'T'"),
        ("E*x", "ambiguous symbol 'E'"),
        ("(x", "unclosed bracket"),
        ("x)", "unexpected ')'"),
        ("a*x", "unknown symbol 'a'"),
        ("foo(x)", "unknown function 'foo'"),
        ("sin x", "without brackets"),
        ("sin(x, y)", "give it one"),
        ("max(x)", "2 to 20 arguments"),
        ("x*t", "may depend on time"),
        ("x.real", "unexpected '.'"),
        ("x\n@", "unexpected '@'"),
        ("__import__('os')", "unknown function"),
        ("x/(1 - 1)", "division by zero"),
        ("x + sqrt(-1)", "not a finite real"),
        ("x + log(0)", "not a finite real"),
        ("1e999*x", "not a finite real"),
        ("9^9^9^9", "power above 1000"),
        ("exp(exp(exp(9)))", "not a finite real"),
        ("(" * 500 + "x" + ")" * 500, "nesting"),
        ("-" * 500 + "x", "nesting"),
        ("x+" * 1000 + "x", "shorten"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_cause_in_one_line(text, message):
    with pytest.raises(InputError, match="^the potential") as caught:
        Function(text, role="the potential")
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def use(text):
    with contextlib.suppress(InputError):
        f = Function(text, {"a": 9})
        x = np.array([-1.0, 0.0, 2.0])
        assert f(x, x).shape == f.gradient(x, x)[1].shape == (3,)
        _ = f.degree, f.smooth, expression_of(f.node(2), 2), f.log(x, x)


@pytest.mark.parametrize(
    "text",
    [
        "a^a^a^a^a*x",
        "max(-0.8, atanh(max(pi, r) + 1e300))",
        "((999*x)^999)^999",
        "exp(1e300*log(9*x))",
        "(x + y + 1)^1000",
        "x*exp(exp(exp(1/x^2)))",
        "x*2^2^2^(1/x^2)",
        "sqrt(" + "tanh(1 + " * 18 + "x" + ")" * 19,
        "(" * 18 + "x" + "+1)^x" * 18,
        "(" * 18 + "x" + "+1)*(x>0)" * 18,
        "+".join(f"x^{k}" for k in range(300)),
    ],
    ids=lambda text: text[:20],
)
def test_extreme_formulas_finish(text):
    use(text)


formulas = st.recursive(
    st.sampled_from(["x", "y", "r", "a", "0", "1", "2", "0.1", "999", "1e300", "pi"]),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from("+-*/^<"), inner)
        | st.builds("{}({})".format, st.sampled_from([*NAMES, "abs", "sign", "-"]), inner)
        | st.builds("max({},{})".format, inner, inner)
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(formulas | st.text("xr1.e+-*/^(),<= ²", max_size=12))
def test_only_input_errors_come_out(text):
    use(text)


def combined(template, operation):
    """Return the function that joins pairs of a text and its value into another such pair."""
    return lambda *parts: (template.format(*(text for text, _ in parts)), operation(*(value for _, value in parts)))


# Sums, products and powers of positive terms are well conditioned, however they are rearranged.
positive_formulas = st.recursive(
    st.sampled_from([("x", X), ("|y|", 1.3), ("r", math.hypot(X, 1.3)), ("2", 2.0), ("(2/3)", 2 / 3), ("0.9", 0.9)]),
    lambda inner: st.one_of(
        st.builds(combined("({}+{})", operator.add), inner, inner),
        st.builds(combined("({}*{})", operator.mul), inner, inner),
        st.builds(combined("({}/{})", operator.truediv), inner, inner),
        *(st.builds(combined(f"({{}})^{n}", lambda u, n=n: u**n), inner) for n in (-2, -0.5, 0.5, 1.5, 2)),
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(positive_formulas)
def test_simplifying_keeps_the_value(formula):
    text, value = formula
    assert Function(text)(X, -1.3) == pytest.approx(value, rel=1e-12, abs=0)
