"""Numbers whose class depends on the path: an int or a float, and Python's or NumPy's.

Such a number is one `Scalar`, with a run-time flag for each doubt. Most arithmetic is the same
either way, and only passes the flags on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import branch
from adsil.frontend.core.large_ints import require_exact
from adsil.frontend.core.values import LOST, Numeric, PyValue, Scalar, is_numpy, scalar_of
from adsil.ir import ops
from adsil.ir.module import Value, const


def on_each_kind(ctx: Context, number: Numeric, action: Callable[[Any], PyValue]) -> PyValue:
    """Run `action` on a number, as an int or as a float if it may be either."""
    if type(number) is not Scalar or number.is_int is None:
        return action(number)

    def as_int() -> PyValue:
        require_exact(ctx, number)
        return as_one_kind(ctx.builder.op(ops.to_int, number.value))

    def as_one_kind(value: Value) -> PyValue:
        return action(Scalar(value, number.numpy, is_python=number.is_python))

    return branch(
        ctx,
        scalar_of(number.is_int),
        as_int,
        lambda: as_one_kind(number.value),
    )


def on_each_class(ctx: Context, number: Numeric, action: Callable[[Any], PyValue]) -> PyValue:
    """Run `action` on a number of one class, for each that it may have."""
    if type(number) is not Scalar or number.is_python is None:
        return on_each_kind(ctx, number, action)

    def arm(numpy: bool) -> PyValue:
        return on_each_kind(ctx, Scalar(number.value, numpy, None, number.is_int), action)

    is_python = Scalar(readable(ctx, number.is_python))
    return branch(ctx, is_python, lambda: arm(False), lambda: arm(True))


def with_class(number: Scalar, is_python: Value) -> Scalar:
    return Scalar(number.value, True, None, number.is_int, is_python)


def has_one_class(value: PyValue) -> bool:
    return type(value) is not Scalar or value.is_int is value.is_python is None


def readable(ctx: Context, flag: Value) -> Value:
    """An `is_python` that is about to be tested. The heap keeps these only once one is missed."""
    if flag is not LOST:
        return flag
    ctx.attempt.plan.keeps_classes = True
    ctx.attempt.revisions += 1
    return const(False)


def both_python(ctx: Context, a: Numeric, b: Numeric) -> Value | None:
    """The `is_python` of what an operator makes of two numbers."""
    flags = [getattr(number, "is_python", None) for number in (a, b) if is_numpy(number)]
    if not flags or None in flags:
        return None
    if LOST in flags:
        return LOST
    return flags[0] if flags[0] is flags[-1] else ctx.builder.op(ops.and_, *flags)  # type: ignore[arg-type]
