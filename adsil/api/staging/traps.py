"""Raises the floating-point errors that the program has asked NumPy for.

Only then is each operation's result looked at. If it may have come of an error, NumPy repeats the
operation, and so decides by its own rules.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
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
from adsil.frontend.core.values import PyValue, Scalar, kind_of
from adsil.runtime.traps import CLASSES, KINDS, trapped, try_as_set_now, try_in_numpy

_EXACT = "add subtract sub sum nansum cumsum diff"  # where their result is tiny
_DIVIDING = "floor_divide floordiv remainder mod fmod"
_WRAPPING = "add sub mul pow"  # the operators of scalars, which check their integers
_FUNCTIONS = f"""{_EXACT} {_DIVIDING} {_WRAPPING} truediv prod cumprod mean average var std nanmean
    nanvar nanstd median dot vdot inner outer kron cross gradient norm det trapezoid polyval cov
    corrcoef sinc astype reduce accumulate"""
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
    if hasattr(target, "nondiff_argnums"):  # it has rules of its own, and counts as one operation
        if not all(kind_of(arg) or isinstance(arg, Array) for arg in args):
            return _unchecked(ctx, stage, args, kwargs)
        may_fail = True
    if not (may_fail and (kinds := _trapped(ctx))):
        return stage(args, kwargs)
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
        is_suspect = _is_suspect(ctx, target, operands, result, "under" in kinds)
    branch(ctx, is_suspect, repeat, lambda: None)
    has_output = len(operands) + len(options) < len(args) + len(kwargs)
    return _unchecked(ctx, stage, args, kwargs) if has_output else result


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
