"""The kinds of term that a problem file may name, and what they read their tables with.

A file names a kind by its key alone. Only classes that the program has defined already are found, so reading a file
imports nothing.
"""

from collections.abc import Collection
from typing import Any, Protocol

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function

KINDS: dict[str, Any] = {}  # the classes, by their keys
# The keys that stand beside those of terms, or that tell the table of a law from that of a problem.
SETTING = ("kind", "box", "diffusion", "boundary", "dimension")
DYNAMICS = ("drift", "pair_force", "convention", "mobility", "growth")  # of an overdamped problem
LAWS = ("gaussian", "gibbs", "density", "uniform", "dirac", "samples", "solved")
OPAQUE = "not_stated"  # the key that marks what plain data cannot state
RESERVED = (*SETTING, *LAWS, OPAQUE, "terms", *DYNAMICS, "friction", "populations", "weights", "constants")


def register(key: str, kind: type) -> None:
    """Give a key to a class. One that is defined again, as in a notebook, takes over from its earlier self."""
    earlier = KINDS.get(key, kind)
    if key in RESERVED or (earlier.__module__, earlier.__qualname__) != (kind.__module__, kind.__qualname__):
        raise InputError(f"the key {key!r} already has a meaning in a problem file; give {kind.__name__} another")
    KINDS[key] = kind


class TermTable(Protocol):
    """The table of one term. Its formulas and numbers may name the file's constants, and it may have a `weight`."""

    def entries(self, required: Collection[str], optional: Collection[str] = ()) -> dict[str, Any]:
        """Return the table, which must have all the required keys and no unknown one."""

    def function(self, entry: Any, role: str, moments: int | None = None) -> Function:
        """Return the function that an entry states."""

    def as_function(self, *others: str) -> Function:
        """Return the function that the whole table states, beside some other keys."""

    def get(self, key: str, default: Any = None) -> Any:
        """Return an entry as it is written."""

    def numbers(self, *keys: str) -> dict[str, Any]:
        """Return those of the entries that are there, as numbers or lists of them."""

    def labelled_data(self, *others: str) -> tuple[Array, Array]:
        """Return the inputs and the labels that the table holds or names in a CSV file, beside some other keys."""
