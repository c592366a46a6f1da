"""Python's operators, for any operands."""

from __future__ import annotations

import enum
import operator
import sys
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from adsil.frontend.core import escapes, scalars, traps
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import negate, split
from adsil.frontend.core.number_classes import has_one_class, on_each_class
from adsil.frontend.core.opaque import Held, in_python, is_opaque
from adsil.frontend.core.refusals import require
from adsil.frontend.core.scalars import COMPARISONS, NATIVE, SYMBOLS
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    BAD,
    Abandoned,
    Choice,
    Numeric,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_numpy,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import attributes, formatting, sequences
from adsil.frontend.python.objects.columns import combine, is_series
from adsil.frontend.python.objects.data import as_data, is_masked_array, may_carry_derivative
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.records import HeapObject
from adsil.ir.types import I1
from adsil.ndarrays import unsupported

_MASKING_NOTHING = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_PLAIN = (
    *(str, bytes, int, float, range, type(None), type(...), type(NotImplemented), type),
    *(enum.Enum, np.generic, np.dtype, FunctionType, ModuleType, type(int | str), type(len)),
)


def is_plain(value: Any) -> bool:
    """Whether this is a constant on which Python's own operators may run now."""
    return all(map(is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def binary(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    if kind_of(a) and kind_of(b):
        result = _on_numbers(ctx, name, a, b)
    elif type(a) is Choice:
        return split(ctx, a, lambda option: binary(ctx, name, option, b))
    elif type(b) is Choice:
        return split(ctx, b, lambda option: binary(ctx, name, a, option))
    elif a is BAD or b is BAD:
        return BAD
    elif any(map(is_series, (a, b))) and any(may_carry_derivative(ctx, side) for side in (a, b)):
        return combine(ctx, NATIVE[name], a, b)
    else:
        result = _by_methods(ctx, name, a, b)
    if type(result) is not Scalar and _may_decline(result):
        return split(
            ctx, result, lambda r: _declined(ctx, name, a, b) if r is NotImplemented else r
        )
    return result


def _may_decline(result: PyValue) -> bool:
    options = result.options if type(result) is Choice else (result,)
    return any(option is NotImplemented for option in options)


def _declined(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    for what in filter(None, map(unsupported, (a, b))):
        raise Refusal(f"cannot compute with {what}", "convert it to a float first")
    if name in ("eq", "ne"):
        return identical(ctx, a, b) if name == "eq" else negate(ctx, identical(ctx, a, b))
    names = " and ".join(f"'{python_type(side).__name__}'" for side in (a, b))
    if name in COMPARISONS:
        throw(ctx, TypeError, f"'{SYMBOLS[name]}' not supported between instances of {names}")
    throw(ctx, TypeError, f"unsupported operand type(s) for {SYMBOLS[name]}: {names}")


def _on_numbers(ctx: Context, name: str, a: Numeric, b: Numeric) -> PyValue:
    if not ((is_numpy(a) or is_numpy(b)) and scalars.means_python(ctx)):
        return scalars.binary(ctx, name, a, b)
    return traps.checker(ctx)(
        ctx, NATIVE[name], lambda given, _: scalars.binary(ctx, name, *given), (a, b), {}
    )


def _with_opaque(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    """Python does it, unless an opaque array meets a number that may have a derivative."""
    for own, other in ((a, b), (b, a)):
        cls = python_type(own)
        is_array = cls is np.ndarray or (cls in (list, tuple) and python_type(other) is np.ndarray)
        if is_masked_array(own) and name in _MASKING_NOTHING and may_carry_derivative(ctx, other):
            return ctx.call(_MASKING_NOTHING[name], [a, b])
        if is_array and is_opaque(own) and may_carry_derivative(ctx, other):
            return binary(ctx, name, as_data(ctx, a), as_data(ctx, b))
    return in_python(ctx, NATIVE[name], [a, b])


def _outranks_arrays(cls: type) -> bool:
    """Whether an array leaves its operators to an object of this class."""
    if hasattr(cls, "__array_ufunc__"):
        return cls.__array_ufunc__ is None
    priority = getattr(cls, "__array_priority__", 0)
    return isinstance(priority, int | float) and priority > 0


def _by_methods(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    sides = [(a, f"__{name}__", b), (b, f"__{_REFLECTED.get(name, 'r' + name)}__", a)]
    methods = [(m, other) for own, dunder, other in sides if (m := ctx.method(own, dunder))]
    if not methods and name == "ne" and (ctx.method(a, "__eq__") or ctx.method(b, "__eq__")):
        return negate(ctx, binary(ctx, "eq", a, b))
    left, right = python_type(a), python_type(b)
    if len(methods) == 2 and left is right and name not in COMPARISONS:
        del methods[1]
    elif len(methods) == 2 and left is not right and issubclass(right, left):
        if name in COMPARISONS or attributes.member(ctx, right, sides[1][1]) != attributes.member(
            ctx, left, sides[1][1]
        ):
            methods.reverse()
    elif methods and left is np.ndarray and not _outranks_arrays(right):
        raise Refusal(f"cannot combine an array with a {right.__name__}", "put the object first")

    def attempt(position: int) -> PyValue:
        if position == len(methods):
            return _built_in(ctx, name, a, b)
        method, other = methods[position]
        result = ctx.call(method, [other])
        if _may_decline(result):
            return split(ctx, result, lambda r: attempt(position + 1) if r is NotImplemented else r)
        return result

    return attempt(0)


def _built_in(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    if is_opaque(a) or is_opaque(b):
        return _with_opaque(ctx, name, a, b)
    if is_plain(a) and is_plain(b):
        if name == "mul" and (type(a) is tuple or type(b) is tuple):
            return sequences.binary(ctx, name, a, b)
        return scalars.evaluate(ctx, NATIVE[name], a, b)
    if type(a) is str and name == "mod":
        return formatting.percent(ctx, a, b)
    for own, other, reflected in ((a, b, False), (b, a, True)):
        if isinstance(own, Staged):
            result = own.binary(ctx, name, other, reflected)
            if result is not NotImplemented:
                return result
    for own, other, reflected in ((a, b, False), (b, a, True)):
        is_sequence = issubclass(python_type(other), tuple | list | range)
        if kind_of(own) and is_numpy(own) and is_sequence and (name, kind_of(own)) != ("mul", int):
            array = ctx.array(own)
            return array.binary(ctx, name, other, reflected)
    if name == "mul" and (type(a) is str or type(b) is str):
        return scalars.evaluate(
            ctx, NATIVE[name], *ctx.constant((a, b), "how often a string repeats")
        )
    if all(issubclass(python_type(side), dict | set | frozenset) for side in (a, b)):
        return _method_of(ctx, a, f"__{name}__", b)
    return sequences.binary(ctx, name, a, b)


def _method_of(ctx: Context, container: PyValue, name: str, other: PyValue) -> PyValue:
    """A method of list, dict or set."""
    cls = python_type(container)
    base = next(base for base in (list, dict, set, frozenset, object) if issubclass(cls, base))
    is_order = base is dict and name.strip("_") in ("lt", "le", "gt", "ge")
    method = None if is_order else vars(base).get(name)
    return NotImplemented if method is None else ctx.call(method, [container, other])


def inplace(ctx: Context, name: str, a: PyValue, b: PyValue) -> PyValue:
    """`a name= b`, giving the value to bind."""
    if kind_of(a) or a is BAD or b is BAD:
        return binary(ctx, name, a, b)
    if type(a) is Choice:
        return split(ctx, a, lambda option: inplace(ctx, name, option, b))
    if type(b) is Choice:
        return split(ctx, b, lambda option: inplace(ctx, name, a, option))
    if method := ctx.method(a, f"__i{name}__"):
        result = ctx.call(method, [b])
    elif is_opaque(a) and hasattr(python_type(a), f"__i{name}__"):
        result = in_python(ctx, getattr(operator, f"__i{name}__"), [a, b])
    elif python_type(a) is list and python_type(b) is np.ndarray and name == "add":
        result = NotImplemented  # the array's `__radd__` comes before the list's `extend`
    elif issubclass(python_type(a), list | dict | set):
        result = _method_of(ctx, a, f"__i{name}__", b)
    else:
        b = as_data(ctx, b) if python_type(a) is np.ndarray else b
        result = a.inplace(ctx, name, b) if isinstance(a, Staged) else NotImplemented
    return binary(ctx, name, a, b) if result is NotImplemented else result


def unary(ctx: Context, name: str, value: PyValue) -> PyValue:
    if kind_of(value):
        result = scalars.unary(ctx, name, value)
    elif type(value) is Choice:
        return split(ctx, value, lambda option: unary(ctx, name, option))
    elif value is BAD:
        return BAD
    elif method := ctx.method(value, f"__{name}__"):
        return ctx.call(method)
    elif is_plain(value):
        return scalars.evaluate(ctx, NATIVE[name], value)
    elif is_opaque(value):
        return in_python(ctx, NATIVE[name], [value])
    else:
        result = value.unary(ctx, name) if isinstance(value, Staged) else NotImplemented
    if result is NotImplemented:
        cls = python_type(value).__name__
        throw(ctx, TypeError, f"bad operand type for unary {SYMBOLS[name]}: '{cls}'")
    return result


def truth(ctx: Context, value: PyValue) -> PyValue:
    if value is NotImplemented:
        if sys.version_info >= (3, 14):
            throw(ctx, TypeError, "NotImplemented should not be used in a boolean context")
        return True
    """A bool, a bool `Scalar` or BAD."""
    if type(value) is bool or value is BAD:
        return value
    if type(value) is Scalar:
        if value.known is not None:
            return bool(value.known)
        return value if value.value.type is I1 and not value.numpy else Scalar(ctx.ir(value, I1))
    if type(value) is Choice:
        return split(ctx, value, lambda option: truth(ctx, option))
    if method := ctx.method(value, "__bool__") or ctx.method(value, "__len__"):
        return truth(ctx, ctx.call(method))
    if is_opaque(value):
        may_be_false = any(hasattr(python_type(value), name) for name in ("__bool__", "__len__"))
        return in_python(ctx, bool, [value]) if may_be_false else True
    value = ctx.view(value)
    if not isinstance(value, Staged):
        return bool(value)
    result = value.truth(ctx)
    if result is NotImplemented:
        result = value.length(ctx)
    return True if result is NotImplemented else truth(ctx, result)


def number(ctx: Context, value: PyValue) -> Numeric:
    """The scalar that `float()` or `math.sin()` would see in a value."""
    if kind_of(value):
        return value
    if type(value) is Choice:
        return split(ctx, value, lambda option: scalars.as_float(ctx, number(ctx, option)))
    if value is BAD:
        raise Abandoned
    if method := ctx.method(value, "__float__") or ctx.method(value, "__index__"):
        return number(ctx, ctx.call(method))
    if is_opaque(value) and hasattr(python_type(value), "__float__"):
        return in_python(ctx, float, [value])
    result = value.number(ctx) if isinstance(value, Staged) else NotImplemented
    if result is NotImplemented:
        throw(ctx, TypeError, f"must be real number, not {python_type(value).__name__}")
    return result


def identical(ctx: Context, a: Any, b: Any) -> PyValue:
    """`a is b`."""
    if a is BAD or b is BAD:
        return BAD
    if type(a) is Choice:
        return split(ctx, a, lambda option: identical(ctx, option, b))
    if type(b) is Choice:
        return split(ctx, b, lambda option: identical(ctx, a, option))
    if a is b:
        return True
    for side, other in ((a, b), (b, a)):
        if kind_of(other) and not has_one_class(side):
            return on_each_class(ctx, side, partial(identical, ctx, other))
    cls = python_type(a)
    if cls is not python_type(b):
        return False
    if type(a) is Held or type(b) is Held:
        return in_python(ctx, operator.is_, [a, b])
    if cls in (bool, int, np.bool_):
        return ctx.call(bool, [binary(ctx, "eq", a, b)])
    if not isinstance(a, Staged) and not isinstance(b, Staged):
        return type(a) is str and a == b
    ctx.reads.compared.update({id(side): side for side in (a, b) if not isinstance(side, Staged)})
    ctx.reads.told_apart += [(a, b)] * (isinstance(a, Staged) and isinstance(b, Staged))
    if type(a) is HeapObject and type(b) is HeapObject:
        return a.same_as(ctx, b)
    if type(a) is HeapList and type(b) is HeapList:
        return a.same_as(ctx, b)
    if isinstance(a, Store) and isinstance(b, Store):
        for side in (a, b) if a.shared and b.shared else ():
            escapes.escape(ctx, side)  # a copy may stand for the other
        return False
    if type(a) is type(b) is Complex and a.is_array:
        return identical(ctx, a.real, b.real)
    if type(a) is not type(b) or (cls is np.ndarray and a.rank != b.rank):
        return False
    if cls is np.ndarray and (ctx.position.in_library or a.value is b.value):
        return a.value is b.value
    refusal = Refusal(
        f"cannot tell whether these are the same {cls.__name__}", "compare their values"
    )
    if cls is not np.ndarray:
        raise refusal
    require(ctx, negate(ctx, sequences.lie_alike(ctx, a, b)), refusal)  # or one is a view of all
    return False
