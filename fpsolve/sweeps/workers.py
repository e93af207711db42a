"""Running one function on many arguments, in processes that end with their parent or on a user's executor."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, Pipe
from queue import Empty, SimpleQueue
from typing import Any

from fpsolve.output.progress import pulse

# The points already fill the cores.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"

Task = Callable[[Any], Any]
Receiver = Callable[[int, Future[Any]], None]


def on_cores(task: Task, arguments: Mapping[int, Any], receive: Receiver, count: int | None) -> None:
    """Hand each key with its finished future to `receive`, from `count` new processes that end with the call.

    Every process is a pool of its own with one task at a time, so that its death is charged to that task alone.
    """
    import loky  # unlike multiprocessing, it does not import the user's script again

    waiting, finished = list(arguments)[::-1], SimpleQueue[tuple[Future[Any], Any]]()
    futures: dict[Future[Any], int] = {}
    pools = []
    lifeline, held = Pipe(duplex=False)

    def hand_out(pool: Any) -> None:
        key, future = waiting.pop(), None
        if pool is not None:
            with suppress(BrokenExecutor):
                future = pool.submit(task, arguments[key])
        if future is None:
            pools.append(pool := loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(lifeline,), env=ONE_THREAD))
            with _ctrl_c_blocked():
                future = pool.submit(task, arguments[key])
        futures[future] = key
        future.add_done_callback(lambda done: finished.put((done, pool)))

    try:
        for _ in range(min(count or loky.cpu_count(), len(waiting))):
            hand_out(None)
        while futures:
            future, pool = _next(finished)
            receive(futures[future], future)
            del futures[future]
            if isinstance(future.exception(), BrokenExecutor):
                pools.remove(pool)
                pool.shutdown()
                pool = None
            if waiting:
                hand_out(pool)
    except KeyboardInterrupt:
        _receive_finished(futures, receive)
        raise
    finally:
        with lifeline, held:
            for pool in pools:
                pool.shutdown(kill_workers=True)


def on_executor(task: Task, arguments: Mapping[int, Any], receive: Receiver, executor: Any) -> None:
    """Hand each key with its finished future to `receive`. An error or Ctrl-C cancels what has not started."""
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
            receive(futures[future], future)
            del futures[future]
    except BaseException as error:
        for future in futures:
            future.cancel()
        if isinstance(error, KeyboardInterrupt):
            _receive_finished(futures, receive)
        raise


def _receive_finished(futures: Mapping[Future[Any], int], receive: Receiver) -> None:
    """Hand over the results that were waiting, or on their way to the disk, when Ctrl-C came."""
    for future, key in futures.items():
        if future.done() and not future.cancelled() and future.exception() is None:
            receive(key, future)


def _next(queue: SimpleQueue[Any]) -> Any:
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)
        pulse()


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A process started in this block misses Ctrl-C even while it imports, and leaves the stopping to its parent.

    The mask is this thread's own, and a Ctrl-C that comes meanwhile still reaches the parent.
    """
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    resource_tracker.ensure_running()  # loky needs it, and its start lifts the mask
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(lifeline: Connection) -> None:
    """Make this worker end when the parent's end of the pipe closes, which even a kill brings about."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
