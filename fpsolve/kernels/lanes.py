"""Eight floats that are loaded, combined and stored at once.

The compiler vectorises long loops by itself. Those along one line of a small grid are too short for that, so they
are written with these. They have + − × ÷, also with a float, and exist only in compiled code.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_FLOATS, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64)
_ZEROS, _ALIGNMENT = _FLOATS([0.0] * LANES), ir.IntType(32)(8)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeated(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """Return the address of the lanes in an array, the mask of those that count, and whether all do.

    Some processors take masked lanes one by one, so whole ones go without the mask.
    """
    array, count = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[2]
    address = builder.bitcast(builder.gep(array.data, [arguments[1]]), _FLOATS.as_pointer())
    mask = builder.icmp_signed("<", ir.VectorType(_INDEX, LANES)(list(range(LANES))), _repeated(builder, count))
    return address, mask, builder.icmp_signed(">=", count, _INDEX(LANES))


def _masked(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{LANES}f64.p0")
    return builder.call(function, arguments)


def _is_flat(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype == types.float64)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, first: Any, count: Any) -> Any:
    """Return the entries of a contiguous array from the flat index `first` on. Beyond `count` of them come zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask, is_whole = _place(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=8), result)
            with part:
                builder.store(_masked(builder, "load", _FLOATS, address, _ALIGNMENT, mask, _ZEROS), result)
        return builder.load(result)

    return (_LANES(array, types.int64, types.int64), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, first: Any, count: Any, lanes: Any) -> Any:
    """Set the entries of a contiguous array from the flat index `first` on, but no more than `count` of them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask, is_whole = _place(context, builder, signature, arguments)
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                builder.store(arguments[3], address, align=8)
            with part:
                _masked(builder, "store", ir.VoidType(), arguments[3], address, _ALIGNMENT, mask)
        return context.get_dummy_value()

    return (types.none(array, types.int64, types.int64, _LANES), emit) if _is_flat(array) else None


def _define(operation: Any, instruction: str) -> None:
    pairs = (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)
    type_callable(operation)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_repeated(builder, x) for x in arguments), flags=("contract",))

    for pair in pairs:
        lower_builtin(operation, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
