"""The errors and the warning that fpsolve raises on purpose."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class FpsolveError(Exception):
    """Base of every error raised on purpose. The message names the cause and the remedy."""


class InputError(FpsolveError, ValueError):
    """An argument that does not describe a valid problem."""


class ConvergenceError(FpsolveError):
    """An iteration or a time integration that did not reach an answer."""


class NoEquilibriumError(FpsolveError):
    """The problem has no equilibrium, or the flow does not tend to one."""


class AccuracyWarning(UserWarning):
    """The tolerance was out of reach. The error bars say what was reached."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn_of_accuracy(message: str, stacklevel: int = 1) -> None:
    """Give an `AccuracyWarning`, or hand its message to the innermost `collected_warnings` of this thread."""
    messages = _collected.get()
    if messages is None:
        warnings.warn(message, AccuracyWarning, stacklevel=stacklevel + 1)
    elif message not in messages:
        messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep back the accuracy warnings of a block, and yield the list of their distinct messages.

    The filters of `warnings` cannot serve for this, since all threads share them.
    """
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
