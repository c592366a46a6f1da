"""Making, moving, summing and multiplying complex arrays, by doing so to their parts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adsil.frontend.arrays import primitives
from adsil.frontend.arrays.conversion import as_array
from adsil.frontend.arrays.primitives import known
from adsil.frontend.arrays.reshaping import with_unit_axes
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import F, on_complex, primitive
from adsil.frontend.core.values import NeedsReal, PyValue
from adsil.frontend.library.pairs import as_numbers, imaginary_part, pair, part_dtype, real_part
from adsil.frontend.library.primitives import Array
from adsil.frontend.python.precision import in_precision

_MOVING = """reshape ravel transpose swapaxes moveaxis expand_dims broadcast_to copy"""
_MOVING_METHODS = """reshape ravel flatten transpose T mT swapaxes copy __copy__"""
_ASKING = (np.shape, np.ndim, np.size)


def _whole(ctx: Context, a: PyValue) -> Complex:
    whole = ctx.call(as_numbers, [a])
    if not isinstance(whole, Complex):
        raise NeedsReal
    return whole


def _move(target: Any, ctx: Context, a: PyValue, *args: PyValue, **options: PyValue) -> PyValue:
    whole = _whole(ctx, a)
    return Complex(*(ctx.call(target, [part, *args], options) for part in (whole.real, whole.imag)))


def _squeeze(target: Any, ctx: Context, a: PyValue, axis: PyValue = None) -> PyValue:
    """Both parts lose the same axes, even where the data decides which."""
    whole = _whole(ctx, a)
    if axis is None:
        shape = as_array(ctx, whole.real).shape
        return with_unit_axes(ctx, shape, partial(_move, target, ctx, whole))
    return _move(target, ctx, whole, axis)


def _ask(target: Any, ctx: Context, a: PyValue, *args: PyValue, **options: PyValue) -> PyValue:
    return ctx.call(target, [_whole(ctx, a).real, *args], options)


for _target in (
    *(getattr(np, name) for name in _MOVING.split()),
    *(getattr(np.ndarray, name) for name in _MOVING_METHODS.split()),
    *(primitives.peek, primitives.strided, primitives.read_only),
):
    on_complex(_target, staged=True)(partial(_move, _target))
for _target in (np.squeeze, np.ndarray.squeeze):
    on_complex(_target, staged=True)(partial(_squeeze, _target))
for _target in _ASKING:
    on_complex(_target, staged=True)(partial(_ask, _target))


@primitive
def _by_parts(ctx: Context, target: Any, /, *args: PyValue, **options: PyValue) -> PyValue:
    return _move(target, ctx, *args, **options)


def for_each(*targets: Any) -> Callable[[F], F]:
    """Register a function of the subset whose first parameter is the one that it stands for."""

    def register(form: F) -> F:
        for target in targets:
            on_complex(target, staged=True)(partial(_with_target, form, target))
        return form

    return register


def _with_target(form: Any, target: Any, ctx: Context, *args: PyValue, **options: PyValue) -> Any:
    return in_precision(ctx, target, args, options, ctx.call(form, [target, *args], options))


on_complex(np.ndarray.view)(lambda a: a[...])
on_complex(np.iscomplexobj)(lambda x: True)


def _part_of(dtype: Any) -> Any:
    """The dtype of the parts of what is made of complex data. A real one would drop a part."""
    if dtype is not None and part_dtype(dtype) is None:
        primitives.refuse_complex(1j)
    return None if dtype is None else part_dtype(dtype)


def _converted(x: Any, part: Any, **options: Any) -> Array:
    real = np.array(real_part(x), part, **options)
    return pair(real, np.array(imaginary_part(x), real.dtype, **options))


@on_complex(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = None,
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    if dtype is not None and np.dtype(dtype) == np.dtype(bool):
        return np.array(np.not_equal(object, 0), ndmin=ndmin)
    part = _part_of(dtype)
    if not (isinstance(object, np.ndarray) and np.iscomplexobj(object)):
        return _converted(object, part, order=order, ndmin=ndmin)
    return _by_parts(np.array, object, part, copy=copy, order=order, ndmin=ndmin)


@on_complex(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@on_complex(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@on_complex(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@on_complex(np.ndarray.astype, *([np.astype] if hasattr(np, "astype") else []))
def astype(a: Array, dtype: Any, order: Any = None, *, copy: Any = True) -> Array:
    result = array(a, dtype, copy=True if known(copy) else None, order=order)
    return result if isinstance(a, np.ndarray) else result[()]


def to_class(cls: type, value: Any = 0) -> Array:
    if isinstance(value, (np.ndarray, list, tuple)):
        return np.asarray(value, cls)[()]
    part = part_dtype(cls).type
    return pair(part(value.real), part(value.imag))


for_each(np.complex128, np.complex64)(to_class)


@on_complex(np.result_type)
def result_type(*items: Any) -> Any:
    parts = np.result_type(0.0, *[_promotes_as(item) for item in items])
    return np.promote_types(parts, np.complex64)


def _promotes_as(item: Any) -> Any:
    if isinstance(item, (str, type, np.dtype)):
        return item if part_dtype(item) is None else part_dtype(item)
    return real_part(item)


@for_each(np.zeros, np.empty, np.ones)
def _new(make: Any, shape: Any, dtype: Any = None, order: Any = None) -> Array:
    return pair(make(shape, _part_of(dtype), order), np.zeros(shape, _part_of(dtype), order))


@on_complex(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = None) -> Array:
    fill = asarray(fill_value, dtype)
    return pair(np.full(shape, fill.real, None, order), np.full(shape, fill.imag, None, order))


@on_complex(np.full_like)
def full_like(
    a: Array, fill_value: Any, dtype: Any = None, order: Any = None, *, shape: Any = None
) -> Array:
    fill = np.asarray(fill_value, np.asarray(a).dtype if dtype is None else dtype)
    like = real_part(a)
    real = np.full_like(like, fill.real, fill.real.dtype, order, shape=shape)
    if not np.iscomplexobj(fill):
        return real
    return pair(real, np.full_like(like, fill.imag, real.dtype, order, shape=shape))


@for_each(np.zeros_like, np.empty_like, np.ones_like)
def _new_like(make: Any, a: Array, dtype: Any = None, order: Any = None, **shape: Any) -> Array:
    return full_like(a, int(make is np.ones_like), dtype, order, **shape)


@for_each(np.stack, np.concatenate)
def _joined(join: Any, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Array:
    real = join(real_part(arrays), axis, dtype=_part_of(dtype))
    return pair(real, join(imaginary_part(arrays), axis, dtype=real.dtype))


@on_complex(np.broadcast_arrays)
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple([np.broadcast_to(a, shape) for a in args])


@on_complex(np.where)
def where(condition: Array, *choices: Array) -> Any:
    chosen = np.not_equal(condition, 0)
    if not choices:
        return np.nonzero(chosen)
    x, y = choices
    if not (np.iscomplexobj(x) or np.iscomplexobj(y)):
        return np.where(chosen, x, y)
    real = np.where(chosen, real_part(x), real_part(y))
    return pair(real, np.where(chosen, imaginary_part(x), imaginary_part(y)))


@on_complex(np.ndarray.__setitem__)
def _set_item(a: Array, index: Any, value: Any) -> None:
    real, imag = real_part(value), imaginary_part(value)
    a.real[index] = real
    a.imag[index] = imag


@on_complex(primitives.poke)
def _poke(a: Array, index: Any, value: Any) -> None:
    _part_of(a.dtype)
    primitives.poke(a.real, index, value.real)
    primitives.poke(a.imag, index, value.imag)


@on_complex(np.ndarray.fill)
def _fill(a: Array, value: Any) -> None:
    a[...] = value


@on_complex(np.ndarray.item)
def _item(a: Array, *index: Any) -> complex:
    return complex(a.real.item(*index), a.imag.item(*index))


@on_complex(primitives.tabulate)
def _tabulate(shape: Any, function: Callable[..., Any]) -> Array:
    real = primitives.tabulate(shape, lambda *index: function(*index).real)
    return pair(real, primitives.tabulate(shape, lambda *index: function(*index).imag))


@on_complex(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Array, indices: Any, values: Array) -> None:
    if ufunc is not np.add and ufunc is not np.subtract:
        primitives.refuse_complex(1j)
    _part_of(a.dtype)
    ufunc.at(a.real, indices, real_part(values))
    ufunc.at(a.imag, indices, imaginary_part(values))


@on_complex(np.ufunc.outer)
def _outer(ufunc: np.ufunc, a: Array, b: Array, **options: Any) -> Array:
    return ufunc(np.asarray(a)[(..., *(None,) * np.ndim(b))], np.asarray(b), **options)


@for_each(np.sum, np.mean, np.cumsum, np.ndarray.sum, np.ndarray.mean, np.ndarray.cumsum)
def _summed(add: Any, a: Array, axis: Any = None, dtype: Any = None, **options: Any) -> Array:
    if "initial" in options or options.get("out") is not None:
        primitives.refuse_complex(1j)
    z = asarray(a, dtype)
    return pair(add(z.real, axis, **options), add(z.imag, axis, **options))


@for_each(np.any, np.all, np.nonzero, np.flatnonzero, np.ndarray.any, np.ndarray.all)
def _of_truths(function: Any, a: Array, *args: Any, **options: Any) -> Any:
    return function(np.not_equal(a, 0), *args, **options)


@for_each(np.matmul, np.dot, np.ndarray.dot)
def _product(times: Any, a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if not np.iscomplexobj(a):
        return pair(times(a, b.real), times(a, b.imag))
    if not np.iscomplexobj(b):
        return pair(times(a.real, b), times(a.imag, b))
    real = times(a.real, b.real) - times(a.imag, b.imag)
    return pair(real, times(a.real, b.imag) + times(a.imag, b.real))
