"""The command `fpsolve sweep`."""

import argparse
import importlib
import sys
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

from fpsolve.errors import FpsolveError, InputError, collected_warnings
from fpsolve.runtime.console import show


def add_sweep(commands: Any) -> None:
    """Add the command to the subparsers of `fpsolve`."""
    summary = "solve a problem for many values of its constants; run it again to resume"
    parser = commands.add_parser("sweep", help=summary, description=summary)
    parser.add_argument("file", metavar="FILE", help="a problem file, or the name of an example")
    parser.add_argument("values", nargs="+", metavar="NAME=VALUES", help="a=1,2,5 lists values; a=0:1:11 spaces 11")
    parser.add_argument("--out", type=Path, default="fpsolve-sweep", metavar="DIR", help="folder (%(default)s)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="processes (one for each core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    parser.set_defaults(command=_sweep)


def values_of(text: str) -> list[float]:
    """Return the numbers of a list such as "1,2,5", in which first:last:count stands for evenly spaced ones."""
    from fpsolve.sweeps.sweep import MAX_POINTS

    values: list[float] = []
    try:
        for part in text.replace("−", "-").split(","):
            if ":" not in part:
                values.append(float(part))
                continue
            *ends, count = part.split(":")
            first, last = (Fraction(repr(float(end))) for end in ends)  # so that 0:1:11 holds 0.3 itself
            if not 2 <= int(count) <= MAX_POINTS - len(values):
                raise ValueError
            values += [float(first + (last - first) * k / (int(count) - 1)) for k in range(int(count))]
    except ValueError:
        raise InputError(
            f"cannot read the values {text!r:.60}; write 1,2,5 or first:last:count, with a count of 2 to {MAX_POINTS:,}"
        ) from None
    return values


def _sweep(options: argparse.Namespace) -> None:
    from fpsolve.sweeps.store import OUTPUTS
    from fpsolve.sweeps.sweep import sweep

    values: dict[str, list[float]] = {}
    for argument in options.values:
        name, equals, text = (part.strip() for part in argument.partition("="))
        if not equals or name in values:
            raise InputError(f"cannot use {argument!r:.60}; name each constant once, as in a=1,2,5")
        values[name] = values_of(text)
    with ExitStack() as stack, collected_warnings() as warnings:
        client = stack.enter_context(_client(options.scheduler)) if options.scheduler else None
        result = sweep(options.file, values, options.out, options.workers, client)
    for warning in warnings:
        print("fpsolve:", warning, file=sys.stderr)
    show("\n".join([repr(result), *(str(options.out / name) for name in OUTPUTS)]))
    if not result.quantities:
        raise FpsolveError("every point failed; see the reasons above")


def _client(address: str) -> Any:
    from fpsolve.sweeps.points import explained

    try:
        connect: Any = importlib.import_module("distributed").Client
        return connect(address, timeout=10)
    except ImportError:
        raise InputError("--scheduler needs Dask; install fpsolve[dask]") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler ({explained(error)}); check its address") from None
