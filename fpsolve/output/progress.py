"""Progress bars for work that turns out to be long. Short work pays for two readings of the clock."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from fpsolve.runtime.deadline import check

DELAY = 1.0  # seconds before a bar appears


class _Bar:
    """A count that starts to draw itself after the delay."""

    def __init__(self, label: str | None, total: int | None, done: int) -> None:
        self.label, self.total, self.initial, self.done = label, total, done, done
        self.process, self.start = os.getpid(), time.time()
        self.drawn: Any = None

    def advance(self, count: int = 1) -> None:
        self.done += count
        if self.label is None or time.time() - self.start < DELAY or os.getpid() != self.process:
            return  # a forked worker inherits the bar, and must leave it to its parent
        if self.drawn is None:
            self.drawn = self._open()
        if self.drawn is not None:
            self.drawn.update(self.done - self.drawn.n)

    def _open(self) -> Any:
        notebook = type(sys.stderr).__module__.startswith("ipykernel")
        if not (notebook or all(stream is not None and stream.isatty() for stream in (sys.stdout, sys.stderr))):
            self.label = None
            return None
        import tqdm.std

        kind: Any = tqdm.std.tqdm
        if notebook and find_spec("ipywidgets"):
            import tqdm.notebook

            kind = tqdm.notebook.tqdm
        # By default tqdm starts a thread that never ends, and makes a lock that fixes how processes are started.
        kind = type("Bar", (kind,), {"monitor_interval": 0})
        kind.set_lock(tqdm.std.TqdmDefaultWriteLock.th_lock)
        shape = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]" if self.total else "{desc}: {elapsed}"
        bar = kind(
            desc=self.label,
            total=self.total,
            initial=self.initial,
            bar_format=shape,
            leave=False,
            miniters=0,
            smoothing=0,
            delay=DELAY,
        )
        bar.start_t = bar.last_print_t = self.start
        return bar


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def progress(label: str | None, total: int | None = None, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show a block or a function as work in progress, and yield the function that counts one of `total` parts.

    Without a total only the time is shown. The outermost block owns the bar, so the label None silences all within.
    """
    if _current.get() is not None:
        yield pulse
        return
    bar = _Bar(label, total, done)
    token = _current.set(bar)
    try:
        yield bar.advance
    finally:
        _current.reset(token)
        if bar.drawn is not None:
            bar.drawn.close()


def pulse() -> None:
    """Stop if the time limit has passed, and else let any bar show that time passes. Long inner loops call this."""
    check()
    if (bar := _current.get()) is not None:
        bar.advance(0)
