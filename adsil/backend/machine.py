"""LLVM, set up for this processor: text in, optimised machine code out."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
from collections.abc import Container, Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm

if (sys.platform, sys.byteorder, sys.maxsize) != ("linux", "little", 2**63 - 1):
    raise OSError("adsil needs 64-bit, little-endian Linux")

# llvmlite's own lock, which its finalisers take too. A fork waits for it, so that LLVM is never
# copied in the middle of something.
LOCK: Any = llvm.ffi.lib._lock._lock
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


@cache
def _processor() -> tuple[str, str]:
    """The host's name and features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    llvm.set_option("adsil", "--disable-auto-upgrade-debug-info")  # or it drops what is broken
    llvm.set_option("adsil", "--force-ordered-reductions")  # vector terms, added one by one
    if platform.machine() == "x86_64":  # or a bisection's choices become branches, which mispredict
        llvm.set_option("adsil", "--x86-cmov-converter=false")
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def host_key() -> str:
    """Differs between any two machines that could not share compiled code."""
    return " ".join([str(llvm.llvm_version_info), *platform.libc_ver(), *_processor()])


def vector_lanes() -> int:
    """How many floats the widest vector register holds."""
    features = _processor()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx2" in features else 2


def has_slow_masks() -> bool:
    """AMD's masked stores take ten times as long as plain ones, unless they are AVX-512's."""
    return _processor()[0].startswith("znver") and vector_lanes() < 8


@cache
def vector_library() -> ctypes.CDLL | None:
    """The C library's vector math functions, made visible to compiled code. Not all have them."""
    try:
        return ctypes.CDLL("libmvec.so.1", ctypes.RTLD_GLOBAL)
    except OSError:
        return None


def tuning() -> str:
    """Attributes for every function. Left to itself, LLVM avoids 512-bit vectors."""
    bits = 64 * vector_lanes()
    return f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'


@cache
def target(optimises: bool, in_process: bool) -> Any:
    """In process, an object's sections may land anywhere, so it takes the large code model."""
    cpu, features = _processor()
    # Level 2 adds a scheduler that triples the time and gains nothing. On ARM, level 0 needs
    # constants within 4 GB of the code, whatever the model.
    level = int(optimises or (in_process and platform.machine() != "x86_64"))
    reloc, model = ("static", "large") if in_process else ("pic", "small")
    host = llvm.Target.from_triple(llvm.get_process_triple())
    return host.create_target_machine(cpu, features, level, reloc, model)


def parse(text: str, machine: Any, beside: Any = None) -> Any:
    """A verified module. Unless it is `beside` another, its context is its own and goes with it."""
    head = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    module = llvm.parse_assembly(head + text, beside._context if beside else llvm.create_context())
    module.verify()
    return module


def absorb(module: Any, others: Iterable[Any], machine: Any) -> None:
    """Link in what the module needs of the others, and hide it from any other object."""
    hidden: set[str] = set()
    for other in others:
        hidden |= {function.name for function in other.functions if not function.is_declaration}
        module.link_in(other)
    hide(module, hidden)
    _drop_unused(module, machine)


def hide(module: Any, names: Container[str]) -> None:
    for function in module.functions:
        if function.name in names:
            function.linkage = "internal"


def tidy(module: Any, machine: Any) -> None:
    """The few passes that code written with care still needs."""
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_always_inliner_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    _run(passes, module, builder)


def optimise(module: Any, machine: Any, level: int = 1) -> None:
    """After adsil's own passes, what level 2 adds takes a quarter longer and gains nothing."""
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = True
    options.slp_vectorization = False  # slow on long blocks, and seldom a gain
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.add_always_inliner_pass()  # the vector functions that the vectoriser has just called
    _run(passes, module, builder)
    for variable in module.global_variables:
        if variable.name == "llvm.compiler.used":  # it has kept those functions until now
            variable.name, variable.linkage = "unused", "private"
    _drop_unused(module, machine)


def _drop_unused(module: Any, machine: Any) -> None:
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    _run(passes, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def _run(passes: Any, module: Any, builder: Any) -> None:
    passes.run(module, builder)
    llvm.NewPassManager._dispose(passes)  # llvmlite's finaliser finds an empty method first
    passes.detach()
