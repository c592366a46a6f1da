"""The functions that the library computes in double precision, where NumPy's keep single."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.dtypes import promote
from adsil.frontend.core.flow import split
from adsil.frontend.core.values import (
    Choice,
    PyValue,
    Staged,
    is_numpy,
    kind_of,
    python_type,
    type_of,
)
from adsil.frontend.python.objects.lists import static_items
from adsil.frontend.python.objects.unsupported import name_of
from adsil.ir.types import F32, F64, Type

_MODULES = ("numpy.linalg.", "numpy.fft.", "numpy.polynomial.")
_SCIPY = ("scipy.linalg.", "scipy.special.", "scipy.fft.")
_EXCEPTIONS = ("scipy.linalg.det", "scipy.linalg.block_diag")
_BY_ALL_OPERANDS = """average linspace logspace poly roots polydiv sinc unwrap
    quantile nanquantile percentile nanpercentile"""
_BY_FIRST_OPERAND = "gradient median nanmedian nanmean nanvar nanstd"


def in_precision(ctx: Context, target: Any, args: Sequence[PyValue], result: PyValue) -> PyValue:
    """What `target` gave for these arguments, rounded if they are all in single precision."""
    if F32 not in (type for arg in args for type in _types(ctx, arg)):
        return result
    name = name_of(target)
    if name in _EXCEPTIONS:
        return result
    if name.removeprefix("numpy.") in _BY_FIRST_OPERAND.split():
        args = args[:1]
    elif not (name.startswith(_MODULES + _SCIPY) or name[6:] in _BY_ALL_OPERANDS.split()):
        return result
    types = {type for arg in args for type in _types(ctx, arg)}
    return _rounded(ctx, result) if types and promote(*types) is F32 else result


def _types(ctx: Context, value: PyValue) -> Iterator[Type]:
    """Those of the arrays and of NumPy's scalars. A list of Python's numbers is an array too."""
    if isinstance(value, Complex):
        value = value.real
    if isinstance(value, Staged) and python_type(value) is np.ndarray:
        yield from [value.element] if hasattr(value, "element") else []
    elif kind_of(value):
        yield from [type_of(value)] if is_numpy(value) else []
    elif isinstance(value, tuple):
        for item in value:
            yield from _types(ctx, item)
    elif python_type(value) is list:
        first = (static_items(ctx, value) or [None])[0]
        yield type_of(first) if kind_of(first) else F64


def _rounded(ctx: Context, value: PyValue) -> PyValue:
    if type(value) is Choice:
        return split(ctx, value, lambda option: _rounded(ctx, option))
    if isinstance(value, Complex):
        return Complex(_rounded(ctx, value.real), _rounded(ctx, value.imag))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_rounded(ctx, item) for item in value])
    is_double = python_type(value) is not list and [*_types(ctx, value)] == [F64]
    return ctx.call(np.ndarray.astype, [value, np.float32]) if is_double else value
