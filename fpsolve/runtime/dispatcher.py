"""Calling and compiling a kernel in such a way that Ctrl-C gives `KeyboardInterrupt`."""

from typing import Any

from numba.core.registry import CPUDispatcher

from fpsolve.runtime.interrupts import uninterrupted
from fpsolve.runtime.kernel_cache import KernelCache

_call = CPUDispatcher.__call__


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function."""

    def compile(self, signature: Any) -> Any:
        with uninterrupted():
            return super().compile(signature)

    def enable_caching(self) -> None:
        self._cache = KernelCache(self.py_func)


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
