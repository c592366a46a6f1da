"""What derivative transforms ask of their options and of the function's result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adsil.api.staging.packing import Packed
from adsil.api.staging.regions import name_of
from adsil.frontend.arrays import Array
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.flow import split
from adsil.frontend.core.values import (
    BAD,
    Abandoned,
    Choice,
    Refusal,
    is_numpy,
    kind_of,
    python_type,
    scalar_of,
    type_of,
)
from adsil.frontend.python.objects import iteration
from adsil.frontend.python.objects.data import has_dropped_mask, leaves_of
from adsil.ir.types import F32, F64, I1


def chosen_arguments(function: Any, argnums: int | Sequence[int], args: Sequence[Any]) -> list[int]:
    count, wanted = len(args), [argnums] if isinstance(argnums, int) else argnums
    if not all(-count <= n < count for n in wanted):
        given = f"{count} positional argument{'s' * (count != 1)}"
        help = "argnums counts from 0, and an argument passed by keyword cannot be chosen"
        raise Refusal(f"argnums is {argnums}, but {name_of(function)} was given {given}", help)
    chosen = [n % count for n in wanted]
    if len(set(chosen)) < len(chosen):
        raise Refusal(f"argnums is {argnums}, which names an argument twice")
    return chosen


def require_complex(inputs: Packed) -> None:
    if inputs.has_real:
        raise Refusal("holomorphic=True needs complex arguments", "convert them with complex()")


def require_unmasked(ctx: Context, shown: Any) -> None:
    """Under a derivative a masked array serves as a plain one, so none may be given back."""
    if has_dropped_mask(ctx) and any(getattr(leaf, "rank", 0) for leaf in leaves_of(ctx, shown)):
        message = "this returns an array, which may come of a masked one and would lose its mask"
        raise Refusal(message, "use the masked array's filled() or its compressed()")


def split_shown(ctx: Context, function: Any, has_aux: bool, result: Any) -> tuple[Any, Any]:
    """`split_aux`, for a transform that gives the value too."""
    require_unmasked(ctx, result)
    return split_aux(ctx, function, has_aux, result)


def split_aux(ctx: Context, function: Any, has_aux: bool, result: Any) -> tuple[Any, Any]:
    if not has_aux:
        return result, None

    def pair(option: Any) -> tuple[Any, Any]:
        items = (
            iteration.elements(ctx, option)
            if issubclass(python_type(option), tuple | list)
            else None
        )
        if items is None or len(items) != 2:
            found = describe(ctx, option)
            raise Refusal(f"with has_aux, {name_of(function)} must return a pair, not {found}")
        return items[0], items[1]

    halves = split(ctx, result, pair)
    if halves is BAD:
        raise Abandoned
    require_unmasked(ctx, halves[1])
    return halves[0], halves[1]


def scalar_result(ctx: Context, function: Any, result: Any) -> Any:
    """The result as a float. Where only some paths give another thing, those raise."""

    def is_scalar(value: Any) -> bool:
        if isinstance(value, Array):
            return not value.rank and value.element is not I1
        return kind_of(value) in (float, int)

    def convert(value: Any) -> Any:
        if is_scalar(value):
            number = ctx.number(value)
            is_single = type(result) is not Choice and type_of(number) is F32
            return scalar_of(ctx.ir(number, F32 if is_single else F64), is_numpy(number))
        message = (
            f"a gradient needs a scalar, but {name_of(function)} returns {describe(ctx, value)}"
        )
        if type(result) is Choice and any(map(is_scalar, result.options)):
            throw(ctx, TypeError, message)
        if type(value) is Complex:
            help = "return its abs() or its .real, or pass holomorphic=True"
            raise Refusal(
                f"a gradient needs a real result, but {name_of(function)}'s is complex", help
            )
        if isinstance(value, tuple) and len(value) == 2:
            raise Refusal(
                message, "pass has_aux=True if the second part is not to be differentiated"
            )
        raise Refusal(message, "reduce it to one number, or use adsil.jacrev or adsil.jacfwd")

    if result is BAD:
        raise Abandoned
    return split(ctx, result, convert)


def describe(ctx: Context, value: Any) -> str:
    if isinstance(value, Array):
        return f"an array of rank {value.rank}"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "None" if value is None else f"a value of type {python_type(value).__name__}"
