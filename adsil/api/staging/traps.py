"""Raises the floating-point errors that the program has asked NumPy for.

Only then is each operation's result looked at. If it may have come of an error, NumPy repeats the
operation, and so decides by its own rules. A function of many steps may hide an error in a finite
result, so NumPy's are repeated on extreme operands too, and SciPy's always.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from adsil.api.staging.derivatives import stop_gradient
from adsil.api.staging.transforms import job_of
from adsil.frontend.arrays import Array
from adsil.frontend.core import traps
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import catches, check
from adsil.frontend.core.flow import branch, negate
from adsil.frontend.core.opaque import in_python
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.sources import package_of
from adsil.frontend.core.values import PyValue, Refusal, Scalar, kind_of
from adsil.frontend.python.objects.data import leaves_of
from adsil.ir.types import F32
from adsil.runtime.traps import CLASSES, KINDS, trapped, try_as_set_now, try_in_numpy

# Where their result is tiny.
_EXACT = "add subtract sub sum nansum cumsum nancumsum diff ediff1d ptp trace"
_DIVIDING = "floor_divide floordiv remainder mod fmod"
_WRAPPING = "add sub mul pow"  # the operators of scalars, which check their integers
_CASTS = "array asarray asanyarray ascontiguousarray float32 full"
_STEPWISE = """prod cumprod nanprod nancumprod mean average var std nanmean nanvar nanstd median
    nanmedian percentile quantile nanpercentile nanquantile dot vdot inner outer kron cross matmul
    vecdot tensordot multi_dot matrix_power gradient norm vector_norm matrix_norm det slogdet cond
    trapezoid polyval polyfit polyder polyint vander cov corrcoef sinc unwrap round around isclose
    allclose linspace logspace geomspace logaddexp logaddexp2 reduce accumulate"""
_FUNCTIONS = f"{_EXACT} {_DIVIDING} {_WRAPPING} {_CASTS} {_STEPWISE} truediv astype"
_HARMLESS = """negative positive absolute fabs sign copysign conjugate maximum minimum fmax fmin
    floor ceil trunc rint"""


def checked(
    ctx: Context,
    target: Any,
    stage: traps.Operation,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
) -> PyValue:
    name = getattr(target, "__name__", "")
    is_ufunc = type(target) is np.ufunc and getattr(np, name, None) is target
    may_fail = name not in _HARMLESS.split() if is_ufunc else name in _FUNCTIONS.split()
    is_scipy = type(target) is not np.ufunc and package_of(target) == "scipy"
    if is_scipy:
        may_fail = name != "rvs" and all(
            _is_data(ctx, value) for value in (*args, *kwargs.values())
        )
    has_rules = hasattr(target, "nondiff_argnums")
    if not ((may_fail or has_rules) and (kinds := _trapped(ctx))):
        return stage(args, kwargs)
    if has_rules and _check_inline(ctx, target, args):
        return _unchecked(ctx, stage, args, kwargs)
    operands = args[: target.nin] if is_ufunc else args
    options = {key: value for key, value in kwargs.items() if key != "out"}
    result = _unchecked(ctx, stage, operands, options)
    is_caught = any(catches(ctx, cls) for cls in CLASSES)

    def repeat() -> None:
        host = try_as_set_now if job_of(ctx).has_acted else try_in_numpy
        flag = Scalar(ctx.ir(is_caught))  # no constant, so that this is never done while compiling
        number = in_python(ctx, host, [flag, target, tuple(args), tuple(kwargs.items())])
        for position, cls in enumerate(CLASSES, 1):
            check(ctx, ctx.binary("ne", number, position), cls, f"an error occurred in {name}")

    with ctx.position.library():
        underflows = "under" in kinds
        is_suspect: PyValue = has_rules or (is_scipy and not isinstance(target, type))
        if is_suspect or (underflows and name.startswith("logaddexp")):
            is_suspect = True
        elif name not in _CASTS.split() or _is_single(result):
            is_stepwise = name in _STEPWISE.split()
            is_suspect = _is_suspect(ctx, target, operands, result, underflows or "norm" in name)
            for leaf in leaves_of(ctx, tuple(operands)) if is_stepwise else ():
                is_suspect = ctx.binary("or", is_suspect, _is_extreme(ctx, leaf))
    branch(ctx, is_suspect, repeat, lambda: None)
    has_output = len(operands) + len(options) < len(args) + len(kwargs)
    return _unchecked(ctx, stage, args, kwargs) if has_output else result


def _is_data(ctx: Context, value: PyValue) -> bool:
    """Whether a second call with it would have no effect. A distribution counts."""
    return all(
        isinstance(leaf, Scalar | Array | Complex | int | float | str | np.generic | None)
        or type(leaf).__module__.startswith("scipy.stats.")
        for leaf in leaves_of(ctx, value)
    )


def _check_inline(ctx: Context, custom: Any, args: Sequence[PyValue]) -> bool:
    """Stage a function that has rules once more, for its errors alone. Whether that compiles."""
    start, put_off = Savepoint(ctx), ctx.attempt.put_off
    with suppress(Refusal):
        ctx.call(custom.fun, stop_gradient(ctx, tuple(args)))
        if len(ctx.diagnostics) == start.refusals and ctx.attempt.put_off == put_off:
            return True
    start.rewind(ctx)
    return False


def _is_single(value: PyValue) -> bool:
    return isinstance(value, Scalar | Array) and value.value.type.scalar is F32


def _is_extreme(ctx: Context, operand: PyValue) -> PyValue:
    """Whether a few products of its floats could leave their range."""
    if not (isinstance(operand, Scalar | Array) and operand.value.type.holds_floats):
        return False
    call, limit = partial(_call, ctx), 1e9 if _is_single(operand) else 1e75
    size = stop_gradient(ctx, call(np.abs, operand))
    is_large_enough = ctx.binary("or", ctx.binary("gt", size, 1 / limit), ctx.binary("eq", size, 0))
    is_fine = ctx.binary("and", is_large_enough, ctx.binary("lt", size, limit))
    return negate(ctx, ctx.truth(call(np.all, is_fine)))


def _unchecked(
    ctx: Context, stage: traps.Operation, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    with traps.checker.replaced(ctx, traps.unchecked):
        return stage(args, kwargs)


def _trapped(ctx: Context) -> list[str]:
    outside = ctx.reads.read("call", trapped, ((), ())).value
    outside = (*KINDS, "warn") if job_of(ctx).sets_traps else outside
    loud = ("raise", "call", "log", *["warn"] * ("warn" in outside))
    own = traps.settings(ctx)
    return [kind for kind in KINDS if (own[kind] in loud if kind in own else kind in outside)]


def _is_suspect(
    ctx: Context, target: Any, operands: Sequence[PyValue], result: PyValue, underflows: bool
) -> PyValue:
    name, call = getattr(target, "__name__", ""), partial(_call, ctx)
    if type(result) is Complex or isinstance(result, Array):
        is_float = not isinstance(result, Array) or result.element.is_float
    elif kind_of(result) is None:
        return False
    else:
        is_float = kind_of(result) is float
    if is_float:
        size = stop_gradient(ctx, call(np.abs, result))
        is_fine = call(np.isfinite, size)
        if underflows and name not in _EXACT.split():
            tiny = ctx.getattr(call(np.finfo, ctx.getattr(size, "dtype")), "tiny")
            is_fine = ctx.binary("and", is_fine, ctx.binary("ge", size, tiny))
        return negate(ctx, ctx.truth(call(np.all, is_fine)))
    if name in _DIVIDING.split():
        return negate(ctx, ctx.truth(call(np.all, operands[1])))
    if target is getattr(operator, name, None) and name in _WRAPPING.split():
        rough = call(target, *(call(np.float64, operand) for operand in operands))
        return ctx.binary("ne", rough, result)
    return False


def _call(ctx: Context, function: Any, *args: PyValue) -> PyValue:
    return ctx.call(function, args)
