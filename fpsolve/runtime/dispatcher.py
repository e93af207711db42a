"""Calling and compiling a kernel in such a way that Ctrl-C gives `KeyboardInterrupt`, and that the user is told."""

import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import _FunctionCompiler  # type: ignore[attr-defined]
from numba.core.registry import CPUDispatcher

from fpsolve.runtime.caching import cached_property
from fpsolve.runtime.interrupts import uninterrupted
from fpsolve.runtime.kernel_cache import KernelCache
from fpsolve.runtime.linking import Pipeline

_call = CPUDispatcher.__call__


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function."""

    @classmethod
    def of(cls, dispatcher: Any) -> Any:
        """Make a kernel of a function that Numba has wrapped. It is cached on disk if some folder is writable."""
        dispatcher.__class__, dispatcher._compiler.__class__ = cls, _Compiler
        with suppress(RuntimeError):  # none is
            dispatcher._cache = KernelCache(dispatcher.py_func)
        return dispatcher

    def compile(self, signature: Any) -> Any:
        with uninterrupted(), global_compiler_lock, ExitStack() as stack:
            if isinstance(self._cache, KernelCache):
                stack.callback(self._cache.end_turn)
            return super().compile(signature)

    @cached_property
    def _numba_type_(self) -> Any:
        """What other kernels call: the same function without the wrapper for Python, as a part of their code."""
        options = self.targetoptions | {"no_cpython_wrapper": True}
        self._part = CPUDispatcher(self.py_func, {}, options, Pipeline)  # its type holds it only weakly
        return self._part._numba_type_


class AllocatingKernel(Kernel):
    """One that may return arrays. Numba runs Python code to hand them over, and reports Ctrl-C there as its own bug."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return _call(self, *arguments, **options)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


class _Compiler(_FunctionCompiler):  # type: ignore[misc]
    """What a kernel turns to if it has no machine code on disk."""

    def compile(self, *arguments: Any) -> Any:
        _announce()
        with _collector_paused():
            return super().compile(*arguments)


@cache
def _announce() -> None:
    """Write to stderr, unless the program has its own plans for logging."""
    logging.getLogger("fpsolve").warning("fpsolve is compiling its kernels on first use. This can take half a minute.")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes millions of objects, and searching them for garbage as they come takes a ninth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
