"""Slice arithmetic: start, length and step, in as few instructions as the constants allow."""

from __future__ import annotations

from typing import NamedTuple

from adsil.frontend.arrays.conversion import integer
from adsil.frontend.arrays.integers import literal
from adsil.frontend.arrays.sizes import Sizes, sizes_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.values import PyValue, kind_of
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Const, Value, const
from adsil.ir.types import I64

_FARTHEST = 2**48  # longer than any axis, and short enough that sums of bounds cannot overflow


class Span(NamedTuple):
    start: Value  # may be off the axis if the span is empty
    size: Value
    step: Value


def span(ctx: Context, picked: slice, size: Value) -> Span:
    sizes = sizes_of(ctx)
    start, stop, step = (_bound(ctx, part) for part in (picked.start, picked.stop, picked.step))
    step = step or ONE
    sizes.check(sizes.cmp("ne", step, 0), ValueError, "slice step cannot be zero")
    if isinstance(step, Const):
        first, length = (_upward if step.value > 0 else _downward)(sizes, start, stop, size)
        stride: Value = const(abs(step.value))
    else:
        rises = sizes.cmp("gt", step, 0)
        ways = zip(
            _upward(sizes, start, stop, size), _downward(sizes, start, stop, size), strict=True
        )
        first, length = (sizes.select(rises, up, down) for up, down in ways)
        step = sizes.min(sizes.max(step, -_FARTHEST), _FARTHEST)
        stride = sizes.max(step, sizes.sub(0, step))
    return Span(first, sizes.div(sizes.add(length, sizes.sub(stride, 1)), stride), step)


def _bound(ctx: Context, part: PyValue) -> Value | None:
    if part is None:
        return None
    if kind_of(part) is int and isinstance(part, int):
        return const(max(-_FARTHEST, min(int(part), _FARTHEST)))
    value = ctx.ir(part, I64) if kind_of(part) is bool else integer(ctx, part)
    if value is None:
        throw(ctx, TypeError, "slice indices must be integers or None or have an __index__ method")
    return value


def _from_start(sizes: Sizes, bound: Value, size: Value, lowest: int) -> Value:
    """A bound as counted from the start of the axis, and no lower than `lowest`."""
    if isinstance(bound, Const):
        return bound if bound.value >= 0 else sizes.max(sizes.add(size, bound), lowest)
    wrapped = sizes.max(sizes.add(size, sizes.min(bound, 0)), lowest)
    return sizes.select(sizes.cmp("lt", bound, 0), wrapped, bound)


def _upward(
    sizes: Sizes, start: Value | None, stop: Value | None, size: Value
) -> tuple[Value, Value]:
    """The first place and the length that is covered, for a positive step."""
    first = ZERO if start is None else _from_start(sizes, start, size, 0)
    skipped = literal(first)
    if stop is not None and sizes.same(stop, size):
        stop = None
    if skipped is not None and (stop is None or (literal(stop) or 0) < 0):
        return first, sizes.less(size, skipped - (0 if stop is None else literal(stop) or 0))
    last = size if stop is None else sizes.min(_from_start(sizes, stop, size, 0), size)
    return first, last if first is ZERO else sizes.max(sizes.sub(last, first), 0)


def _downward(
    sizes: Sizes, start: Value | None, stop: Value | None, size: Value
) -> tuple[Value, Value]:
    top = sizes.sub(size, 1)
    if start is None and stop is None:
        return top, size
    first = top if start is None else sizes.min(_from_start(sizes, start, size, -1), top)
    last = const(-1) if stop is None else sizes.min(_from_start(sizes, stop, size, -1), top)
    return first, sizes.max(sizes.sub(first, last), 0)
