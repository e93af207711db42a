"""The names of functions in formulas: other names for the elementary ones, and those that are written in them."""

import re

from fpsolve.formula.elementary import RULES

ELEMENTARY = set(RULES) - {"step", "bell", "logaddexp"}

# Each is a formula in its arguments a, b and c. So derivatives, bounds and compiled forces need no rule for it.
DEFINITIONS = {
    "sqrt": "a^(1/2)",
    "cbrt": "sign(a)*abs(a)^(1/3)",
    "square": "a^2",
    "reciprocal": "1/a",
    "power": "a^b",
    "hypot": "sqrt(a^2 + b^2)",
    "exp2": "2^a",
    "expm1": "tanh(a/2)*(exp(a) + 1)",  # this keeps its digits near zero
    "log1p": "log(1 + a)",
    "log2": "log(a)/log(2)",
    "log10": "log(a)/log(10)",
    "logaddexp": "log(exp(a) + exp(b))",
    "softplus": "log(1 + exp(a))",
    "expit": "1/(1 + exp(-a))",
    "logit": "log(a/(1 - a))",
    "xlogy": "(a != 0)*a*log(b)",
    "erfcx": "exp(a^2)*erfc(a)",
    "ndtr": "erfc(-a/sqrt(2))/2",
    "sec": "1/cos(a)",
    "csc": "1/sin(a)",
    "cot": "cos(a)/sin(a)",
    "sech": "1/cosh(a)",
    "csch": "1/sinh(a)",
    "coth": "1/tanh(a)",
    "asec": "acos(1/a)",
    "acsc": "asin(1/a)",
    "asech": "acosh(1/a)",
    "acsch": "asinh(1/a)",
    "acoth": "atanh(1/a)",
    "sinc": "sin(pi*a)/(pi*a)",
    "deg2rad": "a*pi/180",
    "rad2deg": "a*180/pi",
    # By the half angle from the nearer half of the axis a = 0, so that no denominator cancels.
    "atan2": "(a^2 + b^2 > 0)*(2 - 4*(b < 0))*atan(a/(hypot(a, b) + where(b < 0, -b, b)))"
    " + (b < 0)*(2*(a >= 0) - 1)*pi",
    "relu": "max(a, 0)",
    "clip": "min(max(a, b), c)",
    "ceil": "-floor(-a)",
    "trunc": "sign(a)*floor(abs(a))",
    "floor_divide": "floor(a/b)",
    "mod": "a - b*floor(a/b)",
    "fmod": "a - b*trunc(a/b)",
    "where": "a*b + (~a)*c",
    "logical_and": "a & b",
    "logical_or": "a || b",
    "logical_not": "~a",
    "zeros_like": "0*a",
    "ones_like": "0*a + 1",
}

ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    **dict.fromkeys(("minimum", "fmin"), "min"),
    **dict.fromkeys(("maximum", "fmax"), "max"),
    **dict.fromkeys(("pow", "float_power"), "power"),
    "ln": "log",
    "sgn": "sign",
    "sigmoid": "expit",
    "fix": "trunc",
    "remainder": "mod",
    "rem": "fmod",
    "radians": "deg2rad",
    "degrees": "rad2deg",
}

FUNCTIONS = {*ELEMENTARY, *DEFINITIONS, *ALIASES, "heaviside"}

# Before a bracket these are functions to every reader. Others, such as power or sec, are also good names for constants.
UNMISTAKABLE = {*ELEMENTARY, "sqrt", "heaviside", "ln", "sgn", *(f"arc{name[1:]}" for name in RULES if name[0] == "a")}

# Spellings that mean different things to different people or libraries, and what to write for them.
DOUBTFUL = {
    **dict.fromkeys(("sinc", "sp.sinc", "sympy.sinc"), "write sin(u)/u, or np.sinc(u) for sin(pi*u)/(pi*u)"),
    **dict.fromkeys(
        ("remainder", "math.remainder"), "write mod(a, b), or a - b*floor(a/b + 1/2) for the nearest multiple"
    ),
    "square": "write u^2, or sign(sin(u)) for MATLAB's square wave",
    "ATAN2": "spreadsheets take x first, so write atan2(y, x)",
    **{
        f"{module}.{name}": f"its second argument is an axis, so write {module}.{name}imum(a, b)"
        for module in ("np", "numpy", "jnp")
        for name in ("min", "max")
    },
}


def parameters_of(name: str) -> list[str]:
    """Return the letters that stand for the arguments of a defined function."""
    return sorted(set(re.findall(r"\b[abc]\b", DEFINITIONS[name])))
