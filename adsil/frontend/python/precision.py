"""The precision of a library function's result, for narrow operands, and its order in memory.

The library computes in double precision. To learn what NumPy or SciPy would have given, their own
function is tried on small examples of the same dtypes.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.dtypes import promote
from adsil.frontend.core.flow import split
from adsil.frontend.core.values import (
    Choice,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_numpy,
    kind_of,
    python_type,
    type_of,
)
from adsil.frontend.python.objects.data import leaves_of
from adsil.frontend.python.objects.lists import static_items
from adsil.frontend.python.objects.unsupported import name_of
from adsil.ir.types import F32, F64, Type

_KEEPING_SINGLE = ("numpy.linalg.", "numpy.fft.", "scipy.linalg.", "scipy.special.", "scipy.fft.")
_IN_FORTRAN_ORDER = ("scipy.linalg.", "numpy.argwhere", "numpy.cross")  # or they may be
_SIZE = 4  # of an example's axis, unless that has a constant size
_LARGEST_SIZE = 64
# The sizes of the other operands and of the last, and the scale of floats. Quantiles are small, and
# a signal is longer than its filter.
_TRIALS = (
    (_SIZE, _SIZE, 2.0),
    (_SIZE, _SIZE, 1 / _LARGEST_SIZE),
    (_SIZE, _LARGEST_SIZE, 2.0),
    (_LARGEST_SIZE, _LARGEST_SIZE, 2.0),
)


def in_precision(
    ctx: Context,
    target: Any,
    args: Sequence[PyValue],
    kwargs: Mapping[str, PyValue],
    result: PyValue,
) -> PyValue:
    """What was staged for `target` on these arguments, in the precision that it would give."""
    if not ctx.position.in_library:
        result = _in_order(ctx, target, (*args, *kwargs.values()), result)
    types = {type for arg in (*args, *kwargs.values()) for type in _types(ctx, arg)}
    if not any(type.is_narrow for type in types):
        return result
    name = name_of(target)
    if not (name.startswith(("numpy.", "scipy.")) or type(target) is np.ufunc):
        return result
    like = _tried(ctx, target, args, kwargs)
    if like is None and name.startswith(_KEEPING_SINGLE) and promote(*types) is F32:
        like = np.float32(0.0)
    return result if like is None else _cast(ctx, name, result, like)


def _in_order(ctx: Context, target: Any, given: tuple[PyValue, ...], result: Any) -> PyValue:
    if type(result) is tuple:
        return tuple(_in_order(ctx, target, given, item) for item in result)
    if type(result) is Complex:
        parts = (_in_order(ctx, target, given, part) for part in (result.real, result.imag))
        return Complex(*parts)
    if getattr(result, "rank", 0) < 2 or not hasattr(result, "made_from"):
        return result
    sources = [leaf for leaf in leaves_of(ctx, given) if type(leaf) is type(result)]
    return result.made_from(sources, not name_of(target).startswith(_IN_FORTRAN_ORDER))


def _tried(
    ctx: Context, target: Any, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]
) -> Any:
    for size, last, unit in _TRIALS:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                given = [_example(ctx, arg, size, unit) for arg in args[:-1]]
                given += [_example(ctx, arg, last, unit) for arg in args[-1:]]
                named = {name: _example(ctx, v, size, unit) for name, v in kwargs.items()}
                return target(*given, **named)
        except Exception:  # the examples do not suit it
            continue
    return None


def _example(ctx: Context, value: PyValue, size: int, unit: float) -> Any:
    """An array is increasing, and as a matrix positive definite."""
    if type(value) is Scalar:
        return python_type(value)(1 if value.known is None else value.known)
    if isinstance(value, Complex):
        real = _example(ctx, value.real, size, unit)
        return np.asarray(real + 0j) if value.is_array else real + 0j
    if isinstance(value, Staged) and hasattr(value, "element"):
        sizes = (getattr(each, "value", size) for each in getattr(value, "shape"))  # noqa: B009
        shape = [n if n <= _LARGEST_SIZE else size for n in sizes]
        numbers: Any = np.arange(1, 1 + shape[-1]) if shape else 1
        if len(shape) > 1:
            numbers = np.eye(shape[-2], shape[-1]) * _SIZE + 1
        numbers = numbers * (unit if value.element.is_float else 1)
        return np.broadcast_to(numbers, shape).astype(value.element.scalar.numpy)
    if python_type(value) in (tuple, list):
        items = static_items(ctx, value)
        parts = (
            [1.0] * size if items is None else [_example(ctx, item, size, unit) for item in items]
        )
        return python_type(value)(parts)
    if not (kind_of(value) or isinstance(value, str | np.dtype | type | None)):
        raise TypeError("what is not a plain value might be changed by the trial")
    return value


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


def _cast(ctx: Context, name: str, value: PyValue, like: Any) -> PyValue:
    if type(value) is Choice:
        return split(ctx, value, lambda option: _cast(ctx, name, option, like))
    if isinstance(value, Complex):
        return Complex(*(_cast(ctx, name, part, like) for part in (value.real, value.imag)))
    if isinstance(value, tuple):
        likes = like if isinstance(like, tuple) and len(like) == len(value) else [like] * len(value)
        items = [_cast(ctx, name, *pair) for pair in zip(value, likes, strict=True)]
        return tuple.__new__(type(value), items)
    if python_type(value) is list or [*_types(ctx, value)] not in ([F32], [F64]):
        return value
    if not isinstance(like, np.ndarray | np.generic) or like.dtype.kind not in "fc":
        return value
    if like.dtype == np.float16:
        raise Refusal(f"{name} gives float16 for these operands", "convert them with astype(float)")
    wanted = like.real.dtype
    is_right = next(_types(ctx, value)).scalar.size == wanted.itemsize
    return value if is_right else ctx.call(np.ndarray.astype, [value, wanted])
