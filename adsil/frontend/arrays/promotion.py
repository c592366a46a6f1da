"""The operands of one elementwise operation, among which Python's numbers are weak."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from adsil.frontend.arrays import build
from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.build import Operand, element_of
from adsil.frontend.arrays.conversion import operand
from adsil.frontend.core import dtypes
from adsil.frontend.core.context import Context
from adsil.frontend.core.number_classes import has_one_class, on_each_class
from adsil.frontend.core.scalars import COMPARISONS
from adsil.frontend.core.values import PyValue, is_numpy, kind_of, type_of
from adsil.ir.module import Value, const
from adsil.ir.types import Type

_COMPARISONS = [dtypes.UFUNCS[name] for name in COMPARISONS]


def depends_on_class(args: Sequence[PyValue]) -> int | None:
    """The position of a number of several classes, if they would give different dtypes."""
    place = next((n for n, arg in enumerate(args) if not has_one_class(arg)), None)
    types = (
        a.element if isinstance(a, Array) else type_of(a) if kind_of(a) else None for a in args
    )
    return place if place is not None and any(t and t.is_narrow for t in types) else None


def for_each_class(
    ctx: Context, args: Sequence[PyValue], place: int, action: Callable[[list[PyValue]], PyValue]
) -> PyValue:
    before, after = args[:place], args[place + 1 :]
    return on_each_class(ctx, args[place], lambda number: action([*before, number, *after]))


def _strong(
    ctx: Context, args: Sequence[PyValue]
) -> tuple[list[Operand | None], list[dtypes.Promotable]]:
    """The operands, with None for each weak one, and what promotion sees of them all."""
    is_weak = [kind_of(arg) in (int, float) and not is_numpy(arg) for arg in args]
    found = [None if weak else operand(ctx, arg) for arg, weak in zip(args, is_weak, strict=True)]
    pairs = zip(args, found, strict=True)
    return found, [dtypes.promotable(arg) if o is None else element_of(o) for arg, o in pairs]


def promoted(ctx: Context, args: Sequence[PyValue]) -> list[Operand]:
    """As `np.where` takes them: a weak operand has the common type, in which an int wraps."""
    found, described = _strong(ctx, args)
    type = dtypes.promote(*described)

    def weak(number: PyValue) -> Value:
        if type.is_float:
            return dtypes.as_type(ctx, number, type)
        return ctx.builder.convert(dtypes.exactly(ctx, number), type)

    return [o or weak(arg) for arg, o in zip(args, found, strict=True)]


def for_loop(
    ctx: Context, ufunc: np.ufunc, args: Sequence[PyValue], result: Type | None, casting: str
) -> list[Operand]:
    """Operands whose own types pick the ufunc's loop that the arguments and `result` do."""
    found, described = _strong(ctx, args)
    loop = dtypes.loop_of(ctx, ufunc, described, result, casting)

    def fit(arg: PyValue, given: Operand | None, type: Type) -> Operand:
        if given is None and ufunc in _COMPARISONS and type.is_integer:
            return _compared(ctx, arg, type)
        if given is None or result is None:
            return given or dtypes.as_type(ctx, arg, type)
        if isinstance(given, Array):
            return build.converted(ctx, given, type)
        return dtypes.cast(ctx.builder, given, type)

    return list(map(fit, args, found, loop))


def _compared(ctx: Context, whole: PyValue, type: Type) -> Value:
    """A Python int is compared by its value, even if the other operand's type lacks that."""
    if isinstance(whole, int) and int(whole) in type.scalar.integers:
        return const(int(whole), type)
    if isinstance(whole, int) and not -(2**63) <= whole < 2**64:
        return const(math.inf if whole > 0 else -math.inf)
    return dtypes.exactly(ctx, whole)
