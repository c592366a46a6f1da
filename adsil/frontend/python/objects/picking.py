"""Indexing a static sequence at run time, by selects or by a table, and when to unroll instead."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.frontend.core import abstract, flow, scalars
from adsil.frontend.core.attempt import Layout
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import usable
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.state import Store
from adsil.frontend.core.units import in_prologue
from adsil.frontend.core.values import NUMPY_TYPES, Numeric, PyValue, Scalar, Staged, kind_of
from adsil.frontend.core.widening import Widener
from adsil.ir import ops
from adsil.ir.module import Const, Value, const
from adsil.ir.types import I64, OF_NUMPY, array_type

SHORT = 12  # loops that give a list this many items are unrolled
ALWAYS = 8  # a loop over this many items is unrolled, unless that makes too many copies
FEW = 16  # items among which a run-time index chooses without a table
MAX_UNLIKE = 64  # iterations that are unrolled to keep unlike items, or objects, apart
MAX_COPIES = 64
MAX_STORED = 100  # constants in a table that the code itself fills


def _form(value: Any, depth: int = 4) -> Any:
    """Equal for values that one piece of code can handle."""
    if kind_of(value) or value is None or isinstance(value, str | enum.Enum):
        return None
    if isinstance(value, tuple):
        return tuple([_form(item, depth - 1) for item in value]) if depth else ()
    if isinstance(value, Store):
        parts = value.slots.values() if depth else ()
        return Store, value.python_type(), frozenset([_form(part, depth - 1) for part in parts])
    if isinstance(value, Staged):
        return getattr(value, "source", None) or (type(value), getattr(value, "rank", None))
    return id(value)


def _has_store(form: Any) -> bool:
    return form is Store or (type(form) is tuple and any(map(_has_store, form)))


def needs_unrolling(items: Sequence[Any]) -> bool:
    forms = set(map(_form, items))
    return len(forms) > 1 or any(map(_has_store, forms))


def _are_names(items: Sequence[Any]) -> bool:
    """Code that uses one of several strings is mostly repeated for each in any case."""
    return len(items) <= MAX_UNLIKE and all(type(item) is str for item in items)


def is_alike(items: Sequence[Any]) -> bool:
    return 2 < len(items) <= (MAX_UNLIKE if _are_names(items) else ALWAYS) and not needs_unrolling(
        items
    )


def is_better_unrolled(ctx: Context, items: Sequence[PyValue]) -> bool:
    count = len(items)
    if count <= 2 or (count <= ALWAYS and count * ctx.loops.copies <= MAX_COPIES):
        return True
    if _are_names(items) and count * ctx.loops.copies <= MAX_UNLIKE * ALWAYS:
        return True
    forms = set(map(_form, items))
    if len(forms) > 1:
        return count <= MAX_UNLIKE or len(forms) > ALWAYS
    return count * ctx.loops.copies <= MAX_COPIES and _has_store(forms.pop())


def pick(ctx: Context, items: Sequence[PyValue], index: Numeric, owner: PyValue) -> PyValue:
    """`items[index]`, for an index that is in range."""
    if type(index) is not Scalar:
        return items[index]
    if not items:
        throw(ctx, IndexError, "index out of range")
    if len(items) > FEW:
        return table(ctx, items, owner)(index)
    if not all(map(abstract.is_number, items)) or len({kind_of(i) is bool for i in items}) > 1:
        ctx.loops.prefer_unrolling(MAX_UNLIKE if needs_unrolling(items) else SHORT)
        return flow.switch(ctx, ctx.ir(index, I64), range(len(items)), items.__getitem__)
    chosen = items[0]
    for position, item in enumerate(items[1:], 1):
        chosen = scalars.choose(ctx, ctx.binary("eq", index, position), item, chosen)
    return chosen


def table(ctx: Context, items: Sequence[PyValue], owner: PyValue) -> Callable[[Any], PyValue]:
    """A function from a run-time index to an item. A table of constants is made once a call.

    Those with no `owner` are told apart by their items.
    """
    is_fixed = (not isinstance(owner, Store) or owner.is_outer) and all(map(_is_literal, items))
    if not is_fixed:
        return _table(ctx, items)
    key = repr(items) if owner is None else id(owner)
    if key not in ctx.output.unit.constants:
        with in_prologue(ctx, ctx.output.unit):
            ctx.output.unit.constants[key] = owner, _table(ctx, items)
    found: Callable[[Any], Any] = ctx.output.unit.constants[key][1]
    return found


def are_coefficients(items: Sequence[PyValue]) -> bool:
    """Whether they are numbers such as a list in the source spells out."""
    return all(type(item) is float or (type(item) is int and abs(item) < 2**53) for item in items)


def _is_literal(value: Any) -> bool:
    return all(map(_is_literal, value)) if isinstance(value, tuple) else type(value) in _LITERALS


_LITERALS = {bool, int, float, str, type(None), *NUMPY_TYPES.values()}


def _table(ctx: Context, items: Sequence[PyValue]) -> Callable[[Any], PyValue]:
    if len(items) > MAX_STORED and set(map(type, items)) in ({float}, {np.float64}):
        floats = _constant_column(ctx, np.array(items))  # the commonest, and worth the shortcut
        is_numpy = type(items[0]) is not float
        return lambda index: Scalar(ctx.builder.read(floats, ctx.ir(index, I64)), is_numpy)
    widener, aval = Widener(ctx, lasting=True), None
    for item in items:
        aval = widener.absorb(aval, item)
    assert aval is not None
    types = abstract.types_of(aval)
    if any(type.is_memory for type in types) or any(
        type(part) is abstract.Either for part in abstract.walk(aval)
    ):
        return _on_a_tape(ctx, items, aval)
    parts: list[Value] = []
    for item in items:
        abstract.flatten(ctx, aval, item, parts, None)
    columns = [_column(ctx, parts[n :: len(types)]) for n in range(len(types))]

    def get(index: PyValue) -> PyValue:
        row = [ctx.builder.read(c, ctx.ir(index, I64)) for c in columns]
        return usable(ctx, abstract.rebuild(ctx, aval, iter(row)))

    return get


def _column(ctx: Context, parts: Sequence[Value]) -> Value:
    element = parts[0].type.scalar
    constants = [part.value for part in parts if type(part) is Const]
    if len(parts) > MAX_STORED and len(constants) == len(parts) and None not in constants:
        return _constant_column(ctx, np.array(constants, element.numpy))
    column = ctx.builder.op(ops.alloc_array, len(parts), type=element, uninit=True)
    for position, part in enumerate(parts):
        ctx.builder.write(column, position, part)
    return column


def _constant_column(ctx: Context, numbers: np.ndarray[Any, Any]) -> Value:
    """It is passed in, since storing each number would be much code."""
    found = ctx.reads.read("call", np.frombuffer, ((numbers.tobytes(), numbers.dtype.str), ()))
    if found.parameter is None:
        type = array_type(OF_NUMPY[numbers.dtype.name], 1)
        found.parameter = ctx.output.root.function.entry.add_param(type)
        ctx.reads.parameters[found.parameter] = found
    return found.parameter


def _on_a_tape(
    ctx: Context, items: Sequence[PyValue], aval: abstract.AbstractValue
) -> Callable[[Any], PyValue]:
    layout, width = Layout(), len(abstract.types_of(aval))
    layout.aval = aval
    tape = ctx.builder.op(ops.alloc_tape)
    ctx.builder.emit(ops.grow, tape, len(items) * width)
    for position, item in enumerate(items):
        parts: list[Value] = []
        abstract.flatten(ctx, aval, item, parts, None)
        heap_of(ctx).put(layout, tape, const(position * width), parts)

    def get(index: PyValue) -> PyValue:
        return heap_of(ctx).load(
            layout, tape, ctx.builder.index_op(ops.mul, ctx.ir(index, I64), width)
        )

    return get
