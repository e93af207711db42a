"""The tables of a problem file, read with messages that name the key."""

import difflib
import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import webencodings

from fpsolve.errors import InputError
from fpsolve.formula.parser import constant_value
from fpsolve.terms.tables import OPAQUE

LONGEST_NAME = 100  # characters of a name or a cell that are compared, which bounds the time that this takes
_HOMES = {
    "above the first [table]": ("title", "times", "p", "rtol", "q0", "particles", "dt", "rho", "lipschitz"),
    "under [problem]": ("potential", "interaction", "drift", "diffusion", "friction", "box", "boundary", "dimension"),
    "under [initial]": ("gaussian", "gibbs", "density", "uniform", "dirac", "samples"),
}


def home_of(key: str) -> str | None:
    """Return where in a problem file a key belongs."""
    return next((home for home, keys in _HOMES.items() if key in keys), None)


def nearest(name: str, valid: Collection[str]) -> str:
    """Return the remedy for a name that is not among the valid ones."""
    close = difflib.get_close_matches(name[:LONGEST_NAME].lower(), valid, 1, 0.5)
    if not valid:
        return "there are none"
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(valid)}"


def checked(table: Any, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, Any]:
    """Return a table that has all the required keys, and no unknown one."""
    valid = [*required, *optional]
    if not isinstance(table, dict):
        raise InputError(f"expected a table with keys among {', '.join(valid)}, not {table!r:.60}")
    if OPAQUE in table:
        raise InputError(f"{table[OPAQUE]!s:.80} is Python code, which no file holds; state the problem in Python")
    for key in table:
        if key not in valid:
            remedy = f"move it {home}" if (home := home_of(key)) else nearest(key, valid)
            raise InputError(f"unknown key {key!r:.40}; {remedy}")
    for key in required:
        if key not in table:
            below = [name for name, inner in table.items() if isinstance(inner, dict) and key in inner]
            if below and (home := home_of(key)):
                raise InputError(f"the key {key!r} stands under [{below[0]}]; move it {home}")
            raise InputError(f"the key {key!r} is missing; add it")
    return table


def listed(value: Any) -> list[Any]:
    """Return a list unchanged, and anything else as a list of one."""
    return value if isinstance(value, list) else [value]


def numbers(value: Any, constants: Mapping[str, float], role: str, depth: int = 2, endless: bool = False) -> Any:
    """Return a number or nested lists of them, with formulas such as "2*pi" worked out.

    If `endless`, they may be ±inf. JSON has no such number, so the text serves too.
    """
    if isinstance(value, list) and depth:
        return [numbers(entry, constants, role, depth - 1, endless) for entry in value]
    if (
        endless
        and isinstance(value, float | str)
        and value in (np.inf, -np.inf, "inf", "-inf", "Infinity", "-Infinity")
    ):
        return float(value)
    if isinstance(value, str):
        return constant_value(value, constants, role)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not -1e308 < value < 1e308
    ):
        raise InputError(f"{role} needs a finite number or a formula for one, not {value!r:.60}")
    return float(value)


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put the place in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


_read: ContextVar[dict[str, str] | None] = ContextVar("read", default=None)


@contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Yield a dict that gets the digest of each file that `read_text` reads in this block, by its absolute path."""
    token = _read.set(digests := dict[str, str]())
    try:
        yield digests
    finally:
        _read.reset(token)


def read_text(path: Path, most: int, errors: str = "strict") -> str:
    """Return the text of a file of at most `most` bytes."""
    try:
        if path.is_dir():
            raise InputError("that is a folder; name a file in it")
        if not path.is_file():  # a pipe or a device could block for ever
            raise InputError("there is no such file; check the path")
        if path.stat().st_size > most:
            raise InputError(f"the file is larger than {most // 1000:,} kB; shorten it")
        content = path.read_bytes()
        if (digests := _read.get()) is not None:
            digests[str(path.absolute())] = hashlib.sha256(content).hexdigest()
        text: str = webencodings.decode(content, "utf-8", errors)[0]
    except UnicodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"the file cannot be read ({error.strerror}); check the path and its permissions") from None
    if "\0" in text:
        raise InputError("the file is not text, but perhaps a workbook; save it as text in UTF-8")
    return text
