"""Running one function on many arguments, in processes that end with their parent or on a user's executor."""

import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from queue import Empty, SimpleQueue
from typing import Any

from fpsolve.output.progress import pulse

# The points already fill the cores.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"

Finished = Generator[tuple[int, Future[Any]], None, None]


def on_cores(task: Callable[[Any], Any], arguments: Mapping[int, Any], count: int | None) -> Finished:
    """Yield each key with its finished future, from `count` new processes. Closing the generator kills them.

    Every process is a pool of its own with one task at a time, so that its death is charged to that task alone.
    """
    import loky  # unlike multiprocessing, it does not import the user's script again

    waiting, finished = list(arguments)[::-1], SimpleQueue[tuple[int, Future[Any]]]()
    busy: dict[int, Any] = {}
    pools = []
    lifeline, held = Pipe(duplex=False)

    def hand_out(pool: Any) -> None:
        key, future = waiting.pop(), None
        if pool is not None:
            with suppress(BrokenExecutor):
                future = pool.submit(task, arguments[key])
        if future is None:
            pools.append(pool := loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(lifeline,), env=ONE_THREAD))
            with _deaf_to_ctrl_c():
                future = pool.submit(task, arguments[key])
        busy[key] = pool
        future.add_done_callback(lambda done: finished.put((key, done)))

    try:
        for _ in range(min(count or loky.cpu_count(), len(waiting))):
            hand_out(None)
        while busy:
            key, future = _next(finished)
            yield key, future
            pool = busy.pop(key)
            if isinstance(future.exception(), BrokenExecutor):
                pools.remove(pool)
                pool.shutdown()
                pool = None
            if waiting:
                hand_out(pool)
    finally:
        with lifeline, held:
            for pool in pools:
                pool.shutdown(kill_workers=True)


def on_executor(task: Callable[[Any], Any], arguments: Mapping[int, Any], executor: Any) -> Finished:
    """Yield each key with its finished future. Closing the generator cancels what has not started."""
    futures: dict[Future[Any], int] = {}
    finished = SimpleQueue[Future[Any]]()
    try:
        for key, argument in arguments.items():
            try:
                future = executor.submit(task, argument)
            except BrokenExecutor as error:
                future = Future()
                future.set_exception(error)
            futures[future] = key
            future.add_done_callback(finished.put)
        while futures:
            future = _next(finished)
            yield futures.pop(future), future
    finally:
        for future in futures:
            future.cancel()


def _next(queue: SimpleQueue[Any]) -> Any:
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)
        pulse()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started in this block ignores Ctrl-C even while it imports, and leaves the stopping to its parent."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(lifeline: Connection) -> None:
    """Make this worker end when the parent's end of the pipe closes, which even a kill brings about."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
