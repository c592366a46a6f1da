"""What all containers share: their length, and getting and setting their items."""

from __future__ import annotations

import enum
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core import scalars
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import raise_, throw
from adsil.frontend.core.flow import branch, exists, split, usable
from adsil.frontend.core.opaque import in_python, is_opaque
from adsil.frontend.core.text import Text, unknown_text
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Abandoned,
    Choice,
    Constant,
    Numeric,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_label,
    is_numpy,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import dicts, object_arrays, outside, sequences
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.lists import AnyList, static_items
from adsil.frontend.python.objects.records import HeapObject


def is_mapping(value: Any) -> bool:
    """Of a view: whether it is a dict or a set."""
    return type(value) is Dict or (type(value) is HeapObject and len(value.kind) > 1)


def constant(ctx: Context, value: PyValue, what: str, floats: bool = True) -> Constant:

    def inner(part: PyValue) -> Constant:
        return constant(ctx, part, what, floats)

    value = ctx.view(value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(inner, value))
    if type(value) is slice or type(value) is sequences.Range:
        return python_type(value)(*inner((value.start, value.stop, value.step)))
    if not isinstance(value, Staged):
        return value
    if value is BAD:
        raise Abandoned
    if type(value) is Scalar:
        found = ctx.known(value) if floats or value.kind is not float else value.known
        if found is not None:
            return found
    if type(value) is Complex and not value.is_array:
        return value.python_type()(complex(inner(value.real), inner(value.imag)))
    if type(value) is Choice and (tag := ctx.known(value.tag)) is not None:
        return inner(value.options[tag])
    if type(value) is Dict:
        entries = {key: inner(item) for key, item in value.entries(ctx).items()}
        return value.cls(entries) if issubclass(value.cls, set | frozenset) else entries
    if isinstance(value, AnyList):
        return value.cls(inner(value.get(ctx, index)) for index in range(inner(value.length(ctx))))
    ctx.attempt.wanted_constants = True
    raise Refusal(
        f"{what} must be known at compile time, and here it depends on the data",
        "write it as a constant, or pass it as an argument",
    )


def _lacks(ctx: Context, value: PyValue, method: str, what: str) -> PyValue:
    cls = python_type(value)
    if type(value) is Text:
        raise unknown_text()
    if hasattr(cls, method):
        raise Refusal(f"cannot compile {cls.__name__}.{method}: adsil does not support it")
    throw(ctx, TypeError, what.format(f"'{cls.__name__}'"))


def length(ctx: Context, value: PyValue) -> Numeric:
    if type(value) is Choice:
        return split(ctx, value, lambda option: length(ctx, option))
    if method := ctx.method(value, "__len__"):
        return ctx.call(method)
    if is_opaque(value):
        return in_python(ctx, len, [value])
    value = ctx.view(value)
    if isinstance(value, tuple | str | bytes | range | enum.EnumMeta):
        return len(value)
    if value is BAD:
        return BAD
    found = value.length(ctx) if isinstance(value, Staged) else NotImplemented
    if found is NotImplemented:
        _lacks(ctx, value, "__len__", "object of type {} has no len()")
    return found


def _has_choice(index: Any) -> bool:
    if type(index) is tuple:
        return any(map(_has_choice, index))
    if type(index) is slice:
        return _has_choice((index.start, index.stop, index.step))
    return type(index) is Choice or index is BAD


def _split_nested(ctx: Context, value: Any, action: Callable[[Any], PyValue]) -> PyValue:
    """Run `action` on each thing that a value, or any part of a tuple or slice, may be."""
    if type(value) is Choice:
        return split(ctx, value, lambda option: _split_nested(ctx, option, action))
    if value is BAD or not _has_choice(value):
        return BAD if value is BAD else action(value)
    if type(value) is slice:
        return _split_nested(
            ctx, (value.start, value.stop, value.step), lambda p: action(slice(*p))
        )
    return _split_nested(
        ctx,
        value[0],
        lambda head: _split_nested(ctx, value[1:], lambda tail: action((head, *tail))),
    )


def _on_options(
    ctx: Context, whole: PyValue, index: PyValue, action: Callable[[Any, Any], PyValue]
) -> PyValue:
    def one(option: PyValue) -> PyValue:
        return BAD if option is BAD else _split_nested(ctx, index, lambda i: action(option, i))

    return split(ctx, whole, one)


def get_item(ctx: Context, whole: Any, index: PyValue) -> PyValue:
    if (type(index) is int or type(index) is Scalar) and hasattr(type(whole), "rank"):
        return whole.getitem(ctx, index)  # by far the commonest
    if type(whole) is Choice or whole is BAD or _has_choice(index):
        return _on_options(ctx, whole, index, lambda w, i: get_item(ctx, w, i))
    if method := ctx.method(whole, "__getitem__"):
        return ctx.call(method, [index])
    if (is_present := outside.has_key(ctx, whole, index)) is not None:
        if not is_present:
            _no_such_key(ctx, index)
        return outside.read(ctx, "item", whole, index)
    whole = ctx.view(whole)
    if isinstance(whole, sequences.SEQUENCES):
        return sequences.get_item(ctx, whole, index)
    if is_mapping(whole) and not issubclass(whole.python_type(), set | frozenset):
        return dicts.with_key(ctx, whole, index, lambda key: _look_up(ctx, whole, key, index))
    if isinstance(whole, type):  # an enum's member by name, or a type hint
        return scalars.evaluate(ctx, lambda key: whole[key], constant(ctx, index, "this index"))
    if kind_of(whole) and is_numpy(whole):
        whole = ctx.array(whole)
    found = whole.getitem(ctx, index) if isinstance(whole, Staged) else NotImplemented
    if whole is np.s_:
        return index
    if is_opaque(whole):
        return in_python(ctx, operator.getitem, [whole, index])
    if found is NotImplemented:
        _lacks(ctx, whole, "__getitem__", "{} object is not subscriptable")
    return found


def _no_such_key(ctx: Context, key: PyValue) -> None:
    split(ctx, ctx.call(KeyError, [key]), lambda error: error is BAD or raise_(ctx, error))


def _look_up(ctx: Context, mapping: Any, key: Any, index: PyValue) -> PyValue:
    def found(value: PyValue) -> PyValue:
        if value is not UNBOUND:
            return value
        if issubclass(mapping.python_type(), Counter):
            return 0
        if mapping.factory is None:
            _no_such_key(ctx, index)
        value = ctx.call(mapping.factory)
        dicts.store(ctx, mapping, index if key is UNBOUND else key, value)
        return value

    value = UNBOUND if key is UNBOUND else usable(ctx, mapping.peek(ctx, key))
    if type(value) is not Choice or not any(option is UNBOUND for option in value.options):
        return found(value)
    return split(ctx, value, found)


def set_item(ctx: Context, whole: PyValue, index: PyValue, value: PyValue) -> None:
    if type(whole) is Choice or whole is BAD or _has_choice(index):
        _on_options(ctx, whole, index, lambda w, i: set_item(ctx, w, i, value))
        return
    if method := ctx.method(whole, "__setitem__"):
        ctx.call(method, [index, value])
        return
    whole = ctx.view(whole)
    if is_opaque(whole):
        if python_type(whole) is np.ndarray:
            object_arrays.note_stored(ctx, value)
        in_python(ctx, operator.setitem, [whole, index, value], uses_result=False)
    elif isinstance(whole, AnyList) and whole.cls is list:
        sequences.set_item(ctx, whole, index, value)
    elif is_mapping(whole) and issubclass(whole.python_type(), dict):
        dicts.store(ctx, whole, index, value)
    elif type(value) is Choice:
        split(ctx, value, lambda option: set_item(ctx, whole, index, option))
    elif value is not BAD and (
        not isinstance(whole, Staged) or whole.setitem(ctx, index, value) is NotImplemented
    ):
        _lacks(ctx, whole, "__setitem__", "{} object does not support item assignment")


def delete_item(ctx: Context, whole: PyValue, index: PyValue) -> None:
    def delete(whole: PyValue, index: PyValue) -> None:
        method = ctx.method(whole, "__delitem__")
        whole = ctx.view(whole)
        if method:
            ctx.call(method, [index])
        elif is_opaque(whole):
            in_python(ctx, operator.delitem, [whole, index], uses_result=False)
        elif isinstance(whole, AnyList) and whole.cls is list:
            sequences.delete_item(ctx, whole, index)
        elif is_mapping(whole):
            dicts.with_key(ctx, whole, index, lambda key: remove(whole, key))
        else:
            _lacks(ctx, whole, "__delitem__", "{} object does not support item deletion")

    def remove(mapping: Any, key: Any) -> None:
        branch(
            ctx,
            key is not UNBOUND and exists(ctx, mapping.peek(ctx, key)),
            lambda: mapping.put(ctx, key, UNBOUND),
            lambda: _no_such_key(ctx, index),
        )

    _on_options(ctx, whole, index, delete)


def _any_equal(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if sequences.same_or_equal(item, wanted):
            return True
    return False


def contains(ctx: Context, whole: Any, item: PyValue) -> PyValue:
    if type(whole) is Choice or whole is BAD or _has_choice(item):
        return _on_options(ctx, whole, item, lambda w, i: contains(ctx, w, i))
    if method := ctx.method(whole, "__contains__"):
        return ctx.truth(ctx.call(method, [item]))
    if is_opaque(whole) or (type(whole) is str and is_opaque(item)):
        return in_python(ctx, operator.contains, [whole, item])
    if (is_present := outside.has_key(ctx, whole, item)) is not None:
        return is_present
    whole = ctx.view(whole)
    if is_mapping(whole):

        def has(key: Any) -> PyValue:
            return key is not UNBOUND and exists(ctx, whole.peek(ctx, key))

        return dicts.with_key(ctx, whole, item, has)
    if isinstance(whole, str | bytes | enum.Flag):
        return scalars.evaluate(ctx, whole.__contains__, constant(ctx, item, "this text"))
    if type(whole) is range and type(item) is int:
        return item in whole
    if is_label(item) and (items := static_items(ctx, whole)) and all(map(is_label, items)):
        return item in items
    found = whole.contains(ctx, item) if isinstance(whole, Staged) else NotImplemented
    return ctx.call(_any_equal, [whole, item]) if found is NotImplemented else found
