"""NumPy's and SciPy's own values, for operands that hold an infinity or NaN.

How far those spread depends on each step of an algorithm. Where our steps are not the original's,
that is asked for the values, and the derivatives remain those of our formula.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.registry import per_option
from adsil.frontend.core.values import PyValue, Staged, python_type
from adsil.frontend.foreign.routines import call_host, routine
from adsil.frontend.library.primitives import Array, detached
from adsil.frontend.python.objects.lists import static_items
from adsil.ir.types import F64, I64, array_type

_RETURNED, _INVALID, _UNCONVERGED = range(3)
_VECTOR = array_type(F64, 1)


@dataclass(frozen=True)
class _Original:
    """A host. In `arguments`, `...` stands for the next operand, and `complex` for the next two."""

    function: Callable[..., Any]
    part: int | None
    arguments: tuple[Any, ...]

    def __call__(self, *operands: Array) -> tuple[Array, Array, int]:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                args, options = _filled(self.arguments, iter(operands))
                found = self.function(*args, **dict(options))
        except ValueError as error:
            outcome = _UNCONVERGED if isinstance(error, LinAlgError) else _INVALID
            return np.zeros(0), np.zeros(0), outcome
        flat = np.ravel(found if self.part is None else found[self.part])
        return flat.real.astype(float), flat.imag.astype(float), _RETURNED


def _filled(template: Any, operands: Iterator[Array]) -> Any:
    if template is complex:
        whole = np.array(next(operands), complex)
        whole.imag = next(operands)
        return whole
    if type(template) is tuple:
        return tuple(_filled(item, operands) for item in template)
    return next(operands) if template is ... else template


@per_option
def _ask(ctx: Context, function: Any, part: Any, *args: PyValue, **options: PyValue) -> PyValue:
    operands: list[PyValue] = []

    def template(value: PyValue) -> Any:
        if type(value) is Complex:
            operands.extend(ctx.call(detached, [half]) for half in (value.real, value.imag))
            return complex
        if not isinstance(value, str) and (items := static_items(ctx, value)) is not None:
            return tuple(map(template, items))
        if not isinstance(value, Staged | np.ndarray):
            return value
        is_whole = issubclass(python_type(value), int | np.integer)
        operands.append(value if is_whole else ctx.call(detached, [value]))
        return ...

    host = _Original(function, part, template((args, tuple(options.items()))))
    return call_host(ctx, host, operands, (_VECTOR, _VECTOR, I64))


@routine("values")
def _with_slopes_of(ours: Array, theirs: Array) -> tuple[Array]:
    return (theirs.copy(),)


@_with_slopes_of.tangent
def _tangent(d_ours: Array) -> tuple[Array]:
    return (d_ours.copy(),)


@_with_slopes_of.pullback
def _pullback(d_values: Array) -> tuple[Array, Array]:
    return d_values.copy(), np.zeros(len(d_values))


def _overwrite(ours: Array, theirs: Array) -> None:
    ours[...] = _with_slopes_of(ours.astype(float).ravel(), theirs)[0].reshape(ours.shape)


def as_original(
    found: Array, function: Any, *args: Any, part: int | None = None, **options: Any
) -> Array:
    """`found` is a new array: our `function(*args, **options)`, or that `part` of it."""
    is_finite = True
    for arg in args:
        if isinstance(arg, np.ndarray) and arg.dtype.kind in "fc":
            is_finite &= bool(np.isfinite(detached(arg.real)).all())
            is_finite &= arg.dtype.kind == "f" or bool(np.isfinite(detached(arg.imag)).all())
    if found.dtype.kind in "fc" and not is_finite:
        real, imag, outcome = _ask(function, part, *args, **options)
        if outcome == _INVALID:
            raise ValueError("array must not contain infs or NaNs")
        if outcome == _UNCONVERGED:
            raise LinAlgError("the iteration did not converge")
        _overwrite(found.real, real)
        if found.dtype.kind == "c":
            _overwrite(found.imag, imag)
    return found
