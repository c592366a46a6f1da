"""Opaque objects as data: the numbers that compiled code takes from them, and their items."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.flow import negate, split
from adsil.frontend.core.opaque import Held, in_python, is_opaque
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.text import Text
from adsil.frontend.core.values import Choice, PyValue, Refusal, Scalar, Staged, python_type
from adsil.frontend.python.objects.dicts import Dict
from adsil.frontend.python.objects.lists import static_items

_MAX_LEAVES = 1000

has_dropped_mask = Local(lambda _: False)  # an empty one, which NumPy might yet have filled


def leaves_of(ctx: Context, value: PyValue) -> Iterator[PyValue]:
    """What is in a value, through tuples and through lists and dicts of known contents."""
    pending = [value]
    for _ in range(_MAX_LEAVES):
        if not pending:
            return
        value = pending.pop()
        items = static_items(ctx, value) if isinstance(value, tuple | Staged) else None
        if type(value) is Dict:
            items = [value.peek(ctx, key) for key in value.candidates(ctx)]
        if type(value) is slice:
            items = [value.start, value.stop, value.step]
        if type(value) is Complex:
            items = [value.real, value.imag]
        if type(value) is Choice:
            items = [value.options[index] for index in value.possible]
        if items is None:
            yield value.known if type(value) is Scalar and value.known is not None else value
        else:
            pending += items
    yield from pending


def may_carry_derivative(ctx: Context, value: PyValue) -> bool:
    def may(leaf: PyValue) -> bool:
        if type(leaf) is Scalar or hasattr(leaf, "rank"):
            return bool(leaf.value.type.holds_floats)  # type: ignore[union-attr]
        return isinstance(leaf, Staged) and type(leaf) not in (Held, Text)

    return any(map(may, leaves_of(ctx, value)))


def is_array_data(value: PyValue) -> bool:
    """Whether this is an opaque object of which NumPy would make an array."""
    cls = python_type(value)
    is_like = hasattr(cls, "__array__") or issubclass(cls, list | tuple)
    return is_opaque(value) and is_like and cls is not np.poly1d  # whose arithmetic is its own


def is_masked_array(value: PyValue) -> bool:
    return "numpy.ma" in sys.modules and issubclass(python_type(value), np.ma.MaskedArray)


def _array_unless_ragged(items: Any) -> Any:
    try:
        return np.array(items)
    except ValueError:  # the function that it is for may take it as it is
        return np.empty(0, object)


vars(_array_unless_ragged).update(__adsil_effect__="OBSERVES")


def as_data(ctx: Context, value: PyValue) -> PyValue:
    """An opaque array, column or list as a read-only array of what it holds now."""
    if not is_array_data(value):
        return value
    if is_masked_array(value):
        message = "a derivative cannot pass through an array that has masked entries"
        is_whole = negate(ctx, in_python(ctx, np.ma.is_masked, [value]))
        require(ctx, is_whole, Refusal(message, "use its filled() or its compressed()"))
        has_dropped_mask.set(ctx, True)

    def read_only(array: PyValue) -> PyValue:
        if is_opaque(array) or type(array) is Complex:
            message = f"this {python_type(value).__name__} holds something other than real numbers"
            raise Refusal(message, "convert it with astype(float)")
        return array.replace(writable=False)  # type: ignore[union-attr]

    is_list = issubclass(python_type(value), list | tuple)
    return split(
        ctx, in_python(ctx, _array_unless_ragged if is_list else np.array, [value]), read_only
    )


@primitive
def _start(ctx: Context, iterable: PyValue) -> PyValue:
    return in_python(ctx, iter, [iterable])


@primitive
def advance(ctx: Context, iterator: PyValue) -> PyValue:
    return in_python(ctx, next, [iterator], may_raise=StopIteration)


def items_of(iterable: Any) -> Any:
    """A generator of the subset."""
    iterator = _start(iterable)
    while True:
        try:
            item = advance(iterator)
        except StopIteration:
            return
        yield item
