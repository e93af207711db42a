"""Optimising each function of a kernel once.

Numba links all that a function calls into it, optimises the lot, and makes machine code of it. So the innermost loop
of a step is optimised and translated again in each of the layers above. Here a function that only kernels call is a
*part*, which gets no machine code. A short part is linked into its callers, for LLVM to inline. A long one is linked
only into the *whole* that Python calls, after that has been optimised.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

LONG = 150  # lines of optimised IR. LLVM inlines functions of up to about 50 instructions, or 100 within loops.
NEW_PASSES = llvm.llvm_version_info >= (20,)  # llvmlite has had these passes since it moved to LLVM 20


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of one function."""

    def _optimize_functions(self, module: Any) -> None:
        """Take Numba's first round of passes only if there are counts of references, which it serves to prune."""
        module.data_layout = self._codegen._data_layout
        if any(function.name == "NRT_incref" for function in module.functions):
            super()._optimize_functions(module)

    def _link_short_parts(self) -> None:
        self.long_parts: dict[_Part, None] = {}  # each after those that it calls
        for callee in dict.fromkeys(self._linking_libraries):
            vars(self).get("_reload_init", set()).update(vars(callee).get("_reload_init", ()))
            if not isinstance(callee, _Part):
                self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
                continue
            self.long_parts |= callee.long_parts
            if callee.is_long:
                self.long_parts[callee] = None
            else:
                self._final_module.link_in(callee.own_module(), preserve=True)

    def _with_long_parts(self, module: Any) -> Any:
        for part in reversed(self.long_parts):  # callers first, since LLVM links only what is called by then
            module.link_in(part.own_module(), preserve=True)
        return module


class _Part(_Library):
    """A function that only compiled code calls."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # it has no address, and no Python objects to be handed
    is_inlined = is_long = False

    def finalize(self) -> None:
        self._link_short_parts()
        if not self.is_inlined:
            self._optimize_final_module()
            own = [
                f for f in self._final_module.functions if not f.is_declaration and f.linkage == llvm.Linkage.external
            ]
            self.is_long = sum(str(function).count("\n") for function in own) > LONG
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def own_module(self) -> Any:
        """Return its code without the long parts that it calls."""
        return super()._get_module_for_linking()

    def _get_module_for_linking(self) -> Any:
        """Return its code with all that it calls, for a caller that Numba compiles in its own way."""
        return self._with_long_parts(self.own_module().clone())


class _Whole(_Library):
    """A function that is called from outside."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        module = self._with_long_parts(self._final_module)
        if self.long_parts and NEW_PASSES:
            _drop_unused_arguments(module, self._codegen._tm)

    def finalize(self) -> None:
        self._link_short_parts()
        self._linking_libraries: list[Any] = []
        super().finalize()


def _drop_unused_arguments(module: Any, machine: Any) -> None:
    """An array is passed as seven numbers or more, of which most loops read two."""
    for function in module.functions:
        if function.linkage == llvm.Linkage.linkonce_odr:
            function.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_opt_pass()
    passes.add_ipsccp_pass()
    passes.add_dead_arg_elimination_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.add_dead_arg_elimination_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


class Pipeline(Compiler):  # type: ignore[misc]
    """Numba's compiler, with these libraries."""

    def compile_extra(self, function: Any) -> Any:
        flags, codegen = self.state.flags, self.state.targetctx.codegen()
        kind = _Part if flags.no_cpython_wrapper and flags.no_cfunc_wrapper else _Whole
        library = self.state.library = kind(codegen, function.__qualname__)
        library.is_inlined = flags.forceinline
        library.enable_object_caching()
        return super().compile_extra(function)
