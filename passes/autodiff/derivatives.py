"""Builds code over derivatives, scalar or array, in which -0.0 is the symbolic zero."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial

from adsil.ir import ops
from adsil.ir.build.arrays import copy_of, fill, fold_over, transfer
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Value, absent, const


def as_numbers(builder: Builder, derivative: Value) -> Value:
    """A derivative as its user sees it: a float, or a new array."""
    settle = partial(builder.op, ops.settle)
    return settle(derivative) if derivative.type.is_float else copy_of(builder, derivative, settle)


def add_into(builder: Builder, shadow: Value, source: Value, convert: ops.Op, what: str) -> None:
    """Accumulate an array that came from outside, whose shape is therefore checked."""
    require_same_shape(builder, source, shadow, what)
    transfer(builder, ops.accumulate, shadow, source, partial(builder.op, convert))


def clear(builder: Builder, shadow: Value) -> None:
    fill(builder, shadow, absent(shadow.type.scalar))


def no_derivative(builder: Builder, like: Value) -> Value:
    """No derivative for a float, or for each element of an array."""
    if like.type.is_float:
        return absent(like.type)
    return builder.new_array(like.type.element, builder.shape(like), shadow=True)


def require_same_shape(builder: Builder, given: Value, wanted: Value, what: str) -> None:
    message = f"{what} has size {{}} along an axis of size {{}}"
    for a, b in zip(builder.shape(given), builder.shape(wanted), strict=True):
        builder.emit(ops.check, builder.cmp("eq", a, b), a, b, error="ValueError", message=message)


def rule_result(builder: Builder, present: Value, number: Value) -> Value:
    """What a written rule gave, as a derivative: none, unless one was `present` in its input.

    That input may be a zero seed with a slope of its own, so none keeps the number's slope.
    """
    op = builder.op
    none = op(ops.neg, op(ops.sub, op(ops.detach, number, moves=True), number))
    none = op(ops.select, builder.cmp("eq", none, none), none, absent(number.type))
    return op(ops.select, present, op(ops.settle, number), none)


def any_present(builder: Builder, derivatives: list[Value]) -> Value:
    """Whether any of these floats, or of these arrays' elements, is a derivative at all."""

    def note(found: Value, number: Value) -> Value:
        # Only an absent derivative survives a NaN factor, and in the fast variant none does.
        probe = builder.op(ops.scale, number, math.nan)
        return builder.op(ops.or_, found, builder.cmp("ne", probe, probe))

    found: Value = const(False)
    for derivative in derivatives:
        found = fold_over(builder, found, derivative, note)
    return found


def drop_observers(functions: Iterable[Function]) -> None:
    """For copies that run as they are. Only differentiation gives `on_adjoint` a meaning."""
    for block in (block for function in functions for block in function.blocks):
        block.instructions = [i for i in block.instructions if i.op is not ops.on_adjoint]
