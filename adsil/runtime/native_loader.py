"""Links objects into this process, with the support code that they call."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from adsil.backend import machine
from adsil.backend.support import build
from adsil.backend.support.cpython import NUMPY_ABI, NUMPY_API, Object
from adsil.runtime.memory_limit import cgroup_limit

_DGEMM_NAMES = ("scipy_cblas_dgemm64_", "cblas_dgemm64_")  # both take 64-bit integers
_USED_FROM_PYTHON = {
    "core": ("set_memory_limit", "bytes_from_system"),
    "bridge": ("enter",),
    "matmul": ("set_blas",),
    "parallel": ("dismiss_helpers", "forget_helpers"),
    "special": ("polygamma",),
}
_numbers = itertools.count()


def _require_known_layouts() -> None:
    """The bridge reads the fields of objects and arrays directly."""
    if object.__basicsize__ != Object.BYTES:
        raise OSError("adsil needs the standard build of CPython, not a free-threaded one")
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_symbols()["PyArray_GetNDArrayCVersion"])()
    if version != NUMPY_ABI:
        raise OSError(f"adsil needs the C interface of NumPy 2, and this NumPy's is {version:#x}")


@cache
def _jit() -> Any:
    """With its default linker, which tells debuggers about the code."""
    _require_known_layouts()
    machine.vector_library()
    return llvm.create_lljit_compiler(machine.target(True, True))


def link(objects: Iterable[bytes], parts: Iterable[str], symbols: Iterable[str]) -> Any:
    """A mapping from each symbol to its address. The code is unloaded when that is dropped."""
    with machine.LOCK:
        builder = llvm.JITLibraryBuilder()
        for code in objects:
            builder.add_object_img(code)
        for part in parts:
            builder.add_jit_library(_part(part).name)
        for symbol in symbols:
            builder.export_symbol(symbol)
        return builder.add_current_process().link(_jit(), f"adsil.{next(_numbers)}")


def support_address(part: str, name: str) -> int:
    with machine.LOCK:
        return int(_part(part)[f"adsil_{name}"])


@cache
def _part(part: str) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(_object_code(part)).add_current_process()
    if part != "core":
        builder.add_jit_library(_part("core").name)
    if part == "bridge":
        for name, address in _numpy_symbols().items():
            builder.import_symbol(name, address)
    for name in _USED_FROM_PYTHON[part]:
        builder.export_symbol(f"adsil_{name}")
    library = builder.link(_jit(), f"{part}.{next(_numbers)}")  # Ctrl-C may have used up a name
    library.detach()  # never unloaded: arrays that it must free may outlive everything else
    setter = ctypes.CFUNCTYPE(None, ctypes.c_int64)
    if part == "core":
        setter(library["adsil_set_memory_limit"])(cgroup_limit() or 0)
    elif part == "matmul":
        setter(library["adsil_set_blas"])(_dgemm())
    elif part == "parallel":
        dismiss, forget = (
            ctypes.PYFUNCTYPE(None)(library[f"adsil_{name}"]) for name in _USED_FROM_PYTHON[part]
        )
        os.register_at_fork(before=dismiss, after_in_child=forget)
    return library


def _object_code(part: str) -> bytes:
    """Kept with the installation, or in the user's cache where that is read-only."""
    if code := build.installed(part):
        return code
    from adsil.runtime.cache import CacheBucket

    bucket = CacheBucket(f"{build.version()} {part}")
    for *_, code in bucket.entries():
        return code
    code = build.compile_part(part)
    if not build.install(part, code):
        bucket.add(None, code)
    return code


def _numpy_symbols() -> dict[str, int]:
    pointer_of = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p
    )
    table = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _multiarray_umath._ARRAY_API, None
    )
    return {name: table[index] for name, index in NUMPY_API.items()}


def _dgemm() -> int:
    """That of the BLAS which NumPy's wheels carry, or zero."""
    numpy = ctypes.CDLL(_multiarray_umath.__file__)
    found = (getattr(numpy, name) for name in _DGEMM_NAMES if hasattr(numpy, name))
    return next((ctypes.cast(function, ctypes.c_void_p).value or 0 for function in found), 0)
