"""`custom_vjp` in compiled code: its three functions compiled, or else called in Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

from adsil.api.staging.custom_calls import TreeRules, call_with_rules
from adsil.api.staging.packing import Packed, pack
from adsil.api.staging.regions import name_of
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import unpack, unravel
from adsil.frontend.arrays import from_ir
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.flow import Savepoint
from adsil.frontend.core.values import (
    BAD,
    Abandoned,
    PathEnded,
    Refusal,
    Staged,
    is_constant,
    kind_of,
    python_type,
    scalar_of,
)
from adsil.frontend.foreign.primitive import call_python, end_path
from adsil.frontend.python.objects import iteration, outside
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.types import F64, I64, OF_PYTHON, Type, array_type
from adsil.runtime import treedefs
from adsil.runtime.custom import BAD_FWD, CustomFunction, Evaluate, Learn, PullBack


@dataclass(eq=False)
class StagedCustom(Staged):
    """`source` is the `custom_vjp` itself, unless that was made in compiled code."""

    cls: type
    fun: Any
    nondiff_argnums: Any
    fwd: Any = None
    bwd: Any = None
    source: CustomFunction | None = None

    def python_type(self) -> type:
        return self.cls

    def getattr(self, ctx: Context, name: str) -> Any:
        return _Defvjp(self) if name == "defvjp" else NotImplemented

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = name_of(self.fun)
        if self.fwd is None:
            raise Refusal(f"the custom_vjp {name} has no rule", f"call {name}.defvjp(fwd, bwd)")
        args = self._by_position(ctx, args, kwargs)
        fixed = sorted(ctx.constant(self.nondiff_argnums, "nondiff_argnums"))
        compiled = TreeRules(
            self.source or self,
            self.fun,
            fixed,
            lambda args: ctx.call(self.fun, args),
            lambda args: _pair(ctx, name, ctx.call(self.fwd, args)),
            lambda args, kept, cotangent: ctx.call(self.bwd, [*args, kept, cotangent]),
        )
        if self.source is None:
            return call_with_rules(ctx, compiled, args)
        hosted = _Hosted(ctx, self.source, fixed)
        primal = partial(_first_that_compiles, ctx, compiled.primal, hosted.primal)
        return _first_that_compiles(
            ctx,
            partial(call_with_rules, ctx, compiled._replace(primal=primal)),
            partial(
                call_with_rules,
                ctx,
                compiled._replace(primal=primal, forward=hosted.forward, backward=hosted.backward),
            ),
            args,
        )

    def _by_position(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The rules take every argument by position, those with defaults too."""
        if not (is_constant(self.fun) and inspect.isfunction(self.fun)):
            if kwargs:
                raise Refusal(f"pass the arguments of {name_of(self.fun)} by position")
            return list(args)
        outside.read(ctx, "attribute", self.fun, "__defaults__")
        try:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
        except TypeError as error:
            throw(ctx, TypeError, f"{name_of(self.fun)}() {error}")
        bound.apply_defaults()
        if bound.kwargs:
            raise Refusal(f"the custom_vjp {name_of(self.fun)} has a keyword-only parameter")
        return list(bound.args)


@dataclass(eq=False)
class _Defvjp(Staged):
    custom: StagedCustom

    def python_type(self) -> type:
        return MethodType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        rules = dict(zip(("fwd", "bwd"), args, strict=False), **kwargs)
        if self.custom.fwd is not None or rules.keys() != {"fwd", "bwd"}:
            raise Refusal("compiled code must call defvjp(fwd, bwd) just once for a custom_vjp")
        self.custom.fwd, self.custom.bwd = rules["fwd"], rules["bwd"]


def _pair(ctx: Context, name: str, result: Any) -> Sequence[Any]:
    if result is BAD:
        raise Abandoned
    items = (
        iteration.elements(ctx, result) if issubclass(python_type(result), tuple | list) else None
    )
    if items is None or len(items) != 2:
        raise Refusal(BAD_FWD.format(name))
    return items


def _first_that_compiles(
    ctx: Context, first: Callable[[Any], Any], second: Callable[[Any], Any], args: Any
) -> Any:
    start, count = Savepoint(ctx), len(ctx.diagnostics)
    try:
        result = first(args)
    except Abandoned:
        pass
    except PathEnded:
        if len(ctx.diagnostics) == count:
            raise
    else:
        if len(ctx.diagnostics) == count:
            return result
    start.rewind(ctx)
    return second(args)


class _Hosted:
    """The three functions as calls back into Python."""

    def __init__(self, ctx: Context, custom: CustomFunction, fixed: Sequence[int]) -> None:
        self._ctx, self._custom, self._fixed = ctx, custom, fixed

    def primal(self, args: Sequence[Any]) -> Any:
        return self._evaluate(args, keeps=False)[0]

    def forward(self, args: Sequence[Any]) -> tuple[Any, Any]:
        result, ticket = self._evaluate(args, keeps=True)
        return result, (ticket, tuple(args))

    def backward(self, _: Sequence[Any], kept: Any, cotangent: Any) -> Any:
        ctx, packed = self._ctx, pack(self._ctx, (*kept, cotangent))
        (flat,) = call_python(
            ctx, PullBack(self._custom, packed.treedef), packed.values, [array_type(F64, 1)]
        )
        varied = pack(ctx, tuple(arg for n, arg in enumerate(kept[1]) if n not in self._fixed))
        size = vectors.offsets(ctx.builder, varied.float_values)[-1]
        fits = ctx.builder.cmp("eq", size, *ctx.builder.shape(flat))
        check(ctx, fits, TypeError, "a custom_vjp was given an int where other calls give a float")
        return unravel(ctx, varied, flat, keep=False)

    def _evaluate(self, args: Sequence[Any], keeps: bool) -> tuple[Any, Any]:
        ctx, packed = self._ctx, pack(self._ctx, tuple(args), "an argument")
        learn = Learn(self._custom, packed.treedef)
        treedef = learn.result()
        if treedef is None:
            job_of(ctx).is_final = False
            ctx.builder.emit(
                ops.callback, *packed.values, host=ctx.output.host(learn), types=(), readonly=True
            )
            end_path(ctx)
        types = [*map(_type_of, treedefs.leaves(treedef)), *[I64] * keeps]
        host = Evaluate(self._custom, packed.treedef, treedef, keeps)
        values = call_python(ctx, host, packed.values, types)
        leaves = [from_ir(ctx, value, True) if value.type.is_array else None for value in values]
        result = unpack(ctx, Packed(ctx.function, treedef, values, leaves))
        return result, scalar_of(values[-1]) if keeps else None


def _type_of(leaf: treedefs.Scalar | treedefs.Array) -> Type:
    if isinstance(leaf, treedefs.Array):
        return array_type(OF_PYTHON[leaf.kind], leaf.rank)
    return OF_PYTHON[kind_of(leaf.cls())]
