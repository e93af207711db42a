"""Putting off Ctrl-C during short work that it would damage."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Noting:
    """A handler that only notes the signal."""

    pressed = False

    def __call__(self, *_: object) -> None:
        self.pressed = True


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Raise the `KeyboardInterrupt` of a Ctrl-C within a block only when that block, or one within it, ends.

    Imports, LLVM's callbacks and the locks of a thread pool lose that exception, turn it into another, or are left
    broken by it. A handler that the user has set is left alone.
    """
    before = signal.getsignal(signal.SIGINT)
    ours = before is signal.default_int_handler or isinstance(before, _Noting)
    if not ours or threading.current_thread() is not threading.main_thread():  # no other thread gets signals
        yield
        return
    handler = before if isinstance(before, _Noting) else _Noting()
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if handler.pressed:
            raise KeyboardInterrupt from None
