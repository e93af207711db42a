"""The time limit of `max_seconds`. Long loops reach `check` through `output.progress.pulse`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from fpsolve.errors import ConvergenceError, NoEquilibriumError, warn_of_accuracy

TIME_UP = "the time allowed by max_seconds is up"
RESERVE = 0.25  # of the time: kept for the control runs that put error bars on what refinement has reached


class OutOfTime(Exception):
    """Unwinds the work in hand. It is no `FpsolveError`, so that nothing takes it for a finding about the problem."""


class _Deadline:
    """A clock that stands still while Numba compiles or loads kernels."""

    def __init__(self, seconds: float) -> None:
        from numba.core.event import TimingListener

        self.seconds, self.start, self.share, self.passed = seconds, monotonic(), 1.0, False
        self.compiling = TimingListener()

    @property
    def spent(self) -> float:
        return monotonic() - self.start - (self.compiling.duration if self.compiling.done else 0.0)


_current: ContextVar[_Deadline | None] = ContextVar("deadline", default=None)
_watchers: ContextVar[tuple[list[float], ...]] = ContextVar("watchers", default=())


@contextmanager
def limited(seconds: float | None, stacklevel: int = 1) -> Iterator[None]:
    """Give a block so many seconds, and warn if they ran out. The outermost block with a limit owns the clock."""
    if seconds is None or _current.get() is not None:
        yield
        return
    from numba.core.event import install_listener

    token = _current.set(deadline := _Deadline(seconds))
    try:
        with install_listener("numba:compiler_lock", deadline.compiling):
            yield
    except (OutOfTime, ConvergenceError, NoEquilibriumError):
        if not deadline.passed:  # or else it is no finding about the problem
            raise
        raise ConvergenceError(f"{TIME_UP}; allow more than {seconds:g}") from None
    finally:
        _current.reset(token)
    if deadline.passed:
        message = f"max_seconds = {seconds:g} is up; the error bars say what was reached, and the rest is NaN"
        warn_of_accuracy(message, stacklevel + 2)


@contextmanager
def sparing() -> Iterator[None]:
    """Stop a block early enough for the reserve to be left."""
    if (deadline := _current.get()) is None:
        yield
        return
    before, deadline.share = deadline.share, 1 - RESERVE
    try:
        yield
    finally:
        deadline.share = before


@contextmanager
def watched() -> Iterator[list[float]]:
    """Yield a list that gains the limit of each block within that runs out of time."""
    token = _watchers.set((*_watchers.get(), limits := list[float]()))
    try:
        yield limits
    finally:
        _watchers.reset(token)


def check() -> None:
    """Raise `OutOfTime` if the time is up."""
    if (deadline := _current.get()) is not None and deadline.spent > deadline.share * deadline.seconds:
        deadline.passed = True
        for limits in _watchers.get():
            limits.append(deadline.seconds)
        raise OutOfTime


def has_passed() -> bool:
    """Return whether any work under the present limit was cut short."""
    return (deadline := _current.get()) is not None and deadline.passed


def present_limit() -> float | None:
    """Return the seconds of the present limit, which results that are made under it keep for their later work."""
    return None if (deadline := _current.get()) is None else deadline.seconds
