"""Which calls of other people's code are compiled, and which are left to Python.

Only a call that may carry a derivative has to be compiled. Any other runs in Python if adsil has
no version of it, or if it works on opaque objects.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from adsil.frontend.core import registry, traps
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.opaque import Held, Request, call_written, is_opaque, python_caller
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.sources import is_borrowed, is_ours, package_of
from adsil.frontend.core.text import Text
from adsil.frontend.core.values import Abandoned, PathEnded, PyValue, Refusal
from adsil.frontend.python.objects import object_arrays
from adsil.frontend.python.objects.columns import call_numpy, is_series
from adsil.frontend.python.objects.data import (
    as_data,
    is_masked_array,
    leaves_of,
    may_carry_derivative,
)
from adsil.frontend.python.objects.unsupported import Unsupported

Compile = Callable[[Sequence[PyValue], dict[str, PyValue]], PyValue]

_CONVERSIONS = (float, int, abs, round, complex, divmod, pow, sorted)

derivative_order = Local(lambda _: 0)  # how often the code being staged may be differentiated


def compile_or_run(
    ctx: Context, target: Any, compile: Compile, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Call a library's function, which `compile` stages unless it refuses."""
    given = [*args, *kwargs.values()] if kwargs else args
    has_opaque = any(map(is_opaque, given))
    if "pandas" in sys.modules and any(map(is_series, args)) and registry.is_numerical(target):
        is_ours_to_do = any(may_carry_derivative(ctx, value) for value in given)
        result = call_numpy(ctx, target, args, kwargs) if is_ours_to_do else NotImplemented
        if result is not NotImplemented:
            return result
    governs_us = target is np.errstate or target is np.seterr  # Python's would not reach our code
    if (ctx.position.in_library and not has_opaque) or is_ours(target) or governs_us:
        return compile(args, kwargs)
    is_numerical = registry.is_numerical(target)
    computes = has_opaque and (is_numerical or any(target is other for other in _CONVERSIONS))
    is_at_hand = id(target) in registry.COMPILED_FIRST and Held not in map(type, args[:1])
    if computes and not is_at_hand and not any(may_carry_derivative(ctx, value) for value in given):
        return call_written(ctx, target, args, kwargs)
    if is_numerical and package_of(getattr(target, "__objclass__", target)) in (
        "numpy",
        "scipy",
        "",
    ):
        compile = partial(traps.checker(ctx), ctx, target, compile)
    if computes and not derivative_order(ctx) and any(map(is_masked_array, given)):
        return call_written(ctx, target, args, kwargs)  # so that the result has its mask
    start, put_off = Savepoint(ctx), ctx.attempt.put_off
    try:
        if not (has_opaque and is_numerical):
            return compile(args, kwargs)
        data = [as_data(ctx, value) for value in args]
        return compile(data, {name: as_data(ctx, value) for name, value in kwargs.items()})
    except Abandoned:
        raise
    except PathEnded:  # by a refusal within our version of it, which has been deferred there
        if not is_numerical or ctx.attempt.put_off == put_off:
            raise
        if any(may_carry_derivative(ctx, value) for value in given):
            raise
        start.rewind(ctx)
        return call_written(ctx, target, args, kwargs)
    except Refusal as refusal:
        # Any other refusal may be a sign to unroll a loop, so it waits until that has been tried.
        is_lasting = is_numerical and ctx.diagnose(refusal) in ctx.attempt.deferred
        start.rewind(ctx)
        if maker := object_arrays.maker_for(ctx, target, given):
            return ctx.call(maker, args, kwargs)
        if not (is_lasting or type(refusal) is Unsupported or _needs_python(ctx, target, given)):
            raise
        return call_written(ctx, target, args, kwargs, refusal)


def _needs_python(ctx: Context, target: Any, given: Sequence[PyValue]) -> bool:
    """Whether the arguments are none that compiled code could do more with."""
    if getattr(target, "__objclass__", None) in (list, dict, set) and type(given[0]) is not Held:
        return False
    leaves = [leaf for value in given for leaf in leaves_of(ctx, value)]
    if any(is_opaque(leaf) or type(leaf) is Text for leaf in leaves):
        return True
    return all(
        isinstance(leaf, int | float | str | bytes | type | np.dtype | None) for leaf in leaves
    )


def set_up(
    ctx: Context, target: Any, compile: Compile, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Call a Python function. One of another package runs in Python if it is certain to be refused,
    and no derivative can enter it.
    """
    start, count = Savepoint(ctx), ctx.attempt.put_off
    caller = getattr(ctx.position.activation, "home", target)
    is_own = package_of(caller) == package_of(target) or ctx.position.in_library or is_ours(target)
    if is_own or any(may_carry_derivative(ctx, value) for value in (*args, *kwargs.values())):
        return compile(args, kwargs)
    try:
        return compile(args, kwargs)
    except PathEnded:
        if ctx.attempt.put_off == count or ctx.attempt.plan.changes:
            raise
    start.rewind(ctx)
    return call_written(ctx, target, args, kwargs)


_borrowing = Local(lambda _: False)  # whether NumPy's or SciPy's own source is being staged


def source_behind(target: Any) -> FunctionType | None:
    """The Python function that does the work of one of NumPy or SciPy."""
    function = vars(target).get("__wrapped__") if type(target) is type(np.sum) else target
    return function if type(function) is FunctionType and is_borrowed(function) else None


def borrow(
    ctx: Context, compile: Compile, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    """Stage such a function's source if a derivative may need it. NotImplemented if that fails."""
    given, caller = [*args, *kwargs.values()], python_caller(ctx)
    is_needed = derivative_order(ctx) and any(may_carry_derivative(ctx, v) for v in given)
    if not (is_needed or _borrowing(ctx)) or any(map(is_opaque, given)):
        return NotImplemented

    def without_derivatives(ctx: Context, request: Request) -> PyValue:
        passed = (*request.args, *request.kwargs.values())
        if ctx.position.in_library and any(may_carry_derivative(ctx, value) for value in passed):
            raise Refusal("the error is better given for the whole call")
        return caller(ctx, request)

    start = Savepoint(ctx)
    try:
        with _borrowing.replaced(ctx, True), python_caller.replaced(ctx, without_derivatives):
            result = compile(args, kwargs)
        if len(ctx.diagnostics) == start.refusals:
            return result
    except PathEnded:
        if len(ctx.diagnostics) == start.refusals and _borrowing(ctx):
            raise  # at the top, Python raises the error itself
    except Refusal:
        if ctx.attempt.revisions:
            raise
    start.rewind(ctx)
    return NotImplemented
