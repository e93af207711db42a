"""Expression trees as vectorised machine code. The instructions come from the tree; no source text is made."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from fpsolve.kernels.compiler import OPTIONS, inlined
from fpsolve.kernels.vectors import ROUNDER, power_of_two
from fpsolve.runtime.interrupts import uninterrupted

# ("axis", k), ("value", k), ("number", 1.5), or the name of an operation and the trees that it acts on.
Tree = tuple[Any, ...]

_SIGNATURE = types.void(*[types.intp] * 7)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_LOG2_E = 1 / math.log(2)
# 2^r on |r| ≤ ½. Cutting its Chebyshev series saves three terms over Taylor's.
_TAYLOR = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(16)])
_POWER = tuple(_TAYLOR.convert((-0.5, 0.5), np.polynomial.Chebyshev).cutdeg(10).convert(kind=type(_TAYLOR)).coef[::-1])
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10  # the first has 33 bits, so multiples are exact


# Outside its range each of these gives NaN, on which the caller falls back to NumPy.
@inlined
def _exp(x: float) -> float:
    """Return e^x = 2^k 2^r with |r| ≤ ½, to a relative 1e-16 (5 + |x|)."""
    rounded = x * _LOG2_E + ROUNDER
    r, series = x * _LOG2_E - (rounded - ROUNDER), _POWER[0]
    for coefficient in _POWER[1:]:
        series = series * r + coefficient
    value = power_of_two(rounded) * series
    return 0.0 if x < -700.0 else (value if x <= 700.0 else np.nan)


@inlined
def _shifted_sine(x: float, shift: float) -> float:
    """Return sin(x + π·shift) = (−1)^k sin r, where r = x − (k − shift)π is at most π/2 in size."""
    k = np.rint(x * (1 / math.pi) + shift)
    r = x - (k - shift) * _PI_HIGH - (k - shift) * _PI_LOW
    series = 0.0
    for coefficient in _SINE:
        series = series * (r * r) + coefficient
    return float(series * r * (1 - 2 * (k - 2 * np.floor(k / 2))) + (0.0 if abs(x) < 1e6 else np.nan))


_EXPONENTIALS = ("exp", "cosh", "sinh", "erfc", "power")
_LEAST_DIVISOR = 1e-280  # e⁻⁷⁰⁰, which `_exp` takes for zero, is below the rounding of this
_INSTRUCTIONS = {"add": "fadd", "multiply": "fmul", "divide": "fdiv"}
_OWN: dict[str, Callable[..., Any]] = {
    "exp": lambda u: _exp(u),
    "sin": lambda u: _shifted_sine(u, 0.0),
    "cos": lambda u: _shifted_sine(u, 0.5),
    "cosh": lambda u: (_exp(abs(u)) + 1 / _exp(abs(u))) / 2,
    "erf": lambda u: math.erf(u),
    "erfc": lambda u: math.erfc(u),
    "bell": lambda u: 2 / math.sqrt(math.pi) * _exp(-u * u),
    "step": lambda u, w: 1.0 if u > 0 else (0.0 if u < 0 else w + u),
    "divisor": lambda u: u if _LEAST_DIVISOR < abs(u) < np.inf else np.nan,
    "switch": lambda indicator, u: 0.0 if indicator == 0 else u,
    "power": lambda u, w: u**w,
    "logaddexp": lambda u, w: np.logaddexp(u, w),
    "min": lambda u, w: np.minimum(u, w),
    "max": lambda u, w: np.maximum(u, w),
}


@cache
def _operation(name: str) -> Any:
    """Return one of our own functions, or NumPy's function of that name."""
    if name in _OWN:
        return inlined(_OWN[name])
    function = getattr(np, name)
    return inlined(lambda u: function(u))


@uninterrupted()
@global_compiler_lock  # type: ignore[untyped-decorator]  # so that threads which ask at once get the same code
@cache  # never emptied, since callers keep the address of the code
def compile_loop(trees: tuple[Tree, ...], pairs: bool) -> Any:
    """Compile loop(x, f, y, g, values, stride, count), whose arrays are addresses of rows `stride` apart.

    For each i below `count` it sets f[k, i] to tree k at x[:, i]. With `pairs` it takes the tree at
    x[:, i] − y[:, i], adds it to f[k, i] and subtracts it from g[k, i].
    """

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        double = context.get_value_type(types.float64)
        x, f, y, g, values = (builder.inttoptr(address, double.as_pointer()) for address in arguments[:5])
        stride, count = arguments[5:]
        known = {leaf: builder.load(builder.gep(values, [count.type(leaf[1])])) for leaf in _values(trees)}

        def at(rows: Any, k: int) -> Any:
            return builder.gep(builder.gep(rows, [builder.mul(stride, count.type(k))]), [loop.index])

        def value(tree: Tree) -> Any:
            if tree not in known:
                known[tree] = compute(*tree)
            return known[tree]

        def compute(name: str, *parts: Any) -> Any:
            if name == "number":
                return double(parts[0])
            if name == "axis":
                here = builder.load(at(x, parts[0]))
                return builder.fsub(here, builder.load(at(y, parts[0]))) if pairs else here
            if name == "divide":  # a quotient by what has left the range of floats would be finite, and wrong
                parts = (parts[0], *(("divisor", part) if _has_exponential(part) else part for part in parts[1:]))
            operands = [value(part) for part in parts]
            if name in _INSTRUCTIONS:
                return reduce(lambda u, w: getattr(builder, _INSTRUCTIONS[name])(u, w, flags=["contract"]), operands)
            function = numba.typeof(_operation(name))
            signature = function.get_call_type(context.typing_context, (types.float64,) * len(parts), {})
            return context.get_function(function, signature)(builder, operands)

        with cgutils.for_range(builder, count) as loop:
            for k, result in enumerate([value(tree) for tree in trees]):
                if pairs:
                    builder.store(builder.fsub(builder.load(at(g, k)), result), at(g, k))
                    result = builder.fadd(builder.load(at(f, k)), result)
                builder.store(result, at(f, k))
            last = builder.block
        _interleave(last.terminator)
        return context.get_dummy_value()

    body = intrinsic(lambda _, x, f, y, g, values, stride, count: (_SIGNATURE, emit))
    return numba.cfunc(_SIGNATURE, **OPTIONS)(lambda x, f, y, g, v, stride, count: body(x, f, y, g, v, stride, count))


def _interleave(back_edge: Any) -> None:
    """Ask LLVM for four vectors at a time: a formula is one long chain of operations that wait for each other."""
    module = back_edge.module
    hint = module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(4)])
    identity = cgutils.ir.MDValue(module, [], str(len(module.metadata)))
    identity.operands = (identity, hint)
    back_edge.set_metadata("llvm.loop", identity)


def _has_exponential(tree: Any) -> bool:
    return isinstance(tree, tuple) and (tree[0] in _EXPONENTIALS or any(map(_has_exponential, tree[1:])))


def _values(trees: tuple[Any, ...]) -> list[Tree]:
    """Return the "value" leaves, which are loaded once, before the loop."""
    branches = [tree for tree in trees if isinstance(tree, tuple)]
    return [leaf for tree in branches for leaf in ([tree] if tree[0] == "value" else _values(tree))]


@intrinsic  # type: ignore[untyped-decorator]
def run_loop(_: Any, address: Any, x: Any, f: Any, y: Any, g: Any, values: Any, stride: Any, count: Any) -> Any:
    """Call a compiled loop by its address, so that its callers are compiled once for all formulas."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.intp_t] * 7)
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.void(*[types.intp] * 8), emit
