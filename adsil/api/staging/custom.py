"""`custom_vjp` and `custom_jvp` in compiled code: each part compiled, or else called in Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

from adsil.api.staging.custom_calls import TreeRules, call_with_rules
from adsil.api.staging.packing import Packed, pack
from adsil.api.staging.python_calls import fold_only
from adsil.api.staging.regions import name_of
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import leaf_type, unpack, unravel
from adsil.frontend.arrays import from_ir
from adsil.frontend.core import traps
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.opaque import python_caller
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.values import (
    BAD,
    Abandoned,
    PathEnded,
    Refusal,
    Staged,
    is_constant,
    python_type,
    scalar_of,
)
from adsil.frontend.foreign.primitive import call_python, end_path
from adsil.frontend.python.objects import iteration, outside
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.module import Value
from adsil.ir.types import F64, I64, Type, array_type
from adsil.runtime import treedefs
from adsil.runtime.custom import (
    BAD_FWD,
    BAD_JVP,
    BAD_JVPS,
    CustomFunction,
    Evaluate,
    Keep,
    Learn,
    PullBack,
    PushForward,
    positions_of,
    split_arguments,
    sum_of_terms,
)

_VECTOR = array_type(F64, 1)


@dataclass(eq=False)
class StagedCustom(Staged):
    """`source` is the custom function itself, unless that was made in compiled code."""

    cls: type[CustomFunction]
    fun: Any
    nondiff_argnums: Any
    fwd: Any = None
    bwd: Any = None
    jvp: Any = None
    source: CustomFunction | None = None

    @property
    def label(self) -> str:
        return f"the {self.cls.__name__} {name_of(self.fun)}"

    @property
    def has_rule(self) -> bool:
        return self.fwd is not None or self.jvp is not None

    def python_type(self) -> type:
        return self.cls

    def getattr(self, ctx: Context, name: str) -> Any:
        if name == "defjvps" and hasattr(self.cls, name):
            return _Definer(self, by_argument=True)
        return _Definer(self) if name == self.cls.definer else NotImplemented

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = name_of(self.fun)
        if not self.has_rule:
            raise Refusal(f"{self.label} has no rule", f"call {name}.{self.cls.usage()}")
        args = self._by_position(ctx, args, kwargs)
        fixed = sorted(ctx.constant(self.nondiff_argnums, "nondiff_argnums"))
        if not all(0 <= n < len(args) for n in fixed):
            raise Refusal(f"nondiff_argnums is {fixed}, but {name} has {len(args)} arguments")

        def tangent(args: Sequence[Any], tangents: tuple[Any, ...]) -> Sequence[Any]:
            first, primals = split_arguments(args, fixed)
            rule = self.jvp
            if type(rule) is tuple:
                rule, first = sum_of_terms, [self.source or self, rule]
            return _pair(ctx, BAD_JVP.format(name), ctx.call(rule, [*first, primals, tangents]))

        compiled = TreeRules(
            self.source or self,
            self.fun,
            self.label,
            fixed,
            lambda args: ctx.call(self.fun, args),
            lambda args: _pair(ctx, BAD_FWD.format(name), ctx.call(self.fwd, args)),
            lambda args, kept, cotangent: ctx.call(self.bwd, [*args, kept, cotangent]),
            None if self.jvp is None else tangent,
        )
        if self.source is None:
            return call_with_rules(ctx, compiled, args)
        hosted = _Hosted(ctx, self.source, fixed)
        primal = partial(_first_that_compiles, ctx, compiled.primal, hosted.primal)
        compiled = compiled._replace(primal=primal)
        in_python = compiled._replace(
            forward=hosted.forward,
            backward=hosted.backward,
            tangent=compiled.tangent and hosted.tangent,
        )
        choices = (partial(call_with_rules, ctx, rules) for rules in (compiled, in_python))

        def stage(given: Sequence[Any], _: object) -> Any:
            with python_caller.replaced(ctx, fold_only):  # what needs Python goes there whole
                return _first_that_compiles(ctx, next(choices), next(choices), given)

        return traps.checker(ctx)(ctx, self.source, stage, args, {})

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
            raise Refusal(f"{self.label} has a keyword-only parameter")
        return list(bound.args)


@dataclass(eq=False)
class _Definer(Staged):
    custom: StagedCustom
    by_argument: bool = False

    def python_type(self) -> type:
        return MethodType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        custom, roles = self.custom, self.custom.cls.roles
        if self.by_argument:
            check(ctx, not custom.nondiff_argnums, TypeError, BAD_JVPS)
            args = [tuple(args)]
        rules = dict(zip(roles, args, strict=False), **kwargs)
        if custom.has_rule or rules.keys() != set(roles):
            raise Refusal(f"compiled code must call {custom.cls.usage()} just once")
        vars(custom).update(rules)
        return None if self.by_argument else custom.jvp


def make_custom(
    cls: type[CustomFunction],
    ctx: Context,
    fun: Any,
    nondiff_argnums: Any = (),
    nondiff_argnames: Any = (),
) -> StagedCustom:
    if names := ctx.constant(nondiff_argnames, "nondiff_argnames"):
        if type(fun) is Closure:
            written = fun.source.scope.node.args
            parameters = [one.arg for one in (*written.posonlyargs, *written.args)]
        else:
            parameters = list(inspect.signature(ctx.constant(fun, "the function")).parameters)
        try:
            named = positions_of(names, parameters)
        except ValueError as error:
            throw(ctx, ValueError, str(error))
        nondiff_argnums = (*{*ctx.constant(nondiff_argnums, "nondiff_argnums"), *named},)
    return StagedCustom(cls, fun, nondiff_argnums)


def _pair(ctx: Context, message: str, result: Any) -> Sequence[Any]:
    if result is BAD:
        raise Abandoned
    items = (
        iteration.elements(ctx, result) if issubclass(python_type(result), tuple | list) else None
    )
    if items is None or len(items) != 2:
        raise Refusal(message)
    return items


def _first_that_compiles(
    ctx: Context, first: Callable[[Any], Any], second: Callable[[Any], Any], args: Any
) -> Any:
    start, count = Savepoint(ctx), len(ctx.diagnostics)
    try:
        result = first(args)
    except (Abandoned, Refusal):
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
    """The function and its rules as calls back into Python."""

    def __init__(self, ctx: Context, custom: CustomFunction, fixed: Sequence[int]) -> None:
        self._ctx, self._custom, self._fixed = ctx, custom, fixed

    def primal(self, args: Sequence[Any]) -> Any:
        return self._evaluate(Evaluate, args, ())[0]

    def forward(self, args: Sequence[Any]) -> tuple[Any, Any]:
        result, (ticket,) = self._evaluate(Keep, args, (), I64)
        return result, (scalar_of(ticket), tuple(args))

    def backward(self, _: Sequence[Any], kept: Any, cotangent: Any) -> Any:
        ctx, packed = self._ctx, pack(self._ctx, (*kept, cotangent))
        (flat,) = call_python(ctx, PullBack(self._custom, packed.treedef), packed.values, [_VECTOR])
        return self._unravel(split_arguments(kept[1], self._fixed)[1], flat)

    def tangent(self, args: Sequence[Any], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        result, (flat,) = self._evaluate(PushForward, args, tangents, _VECTOR)
        return result, self._unravel(result, flat)

    def _unravel(self, like: Any, flat: Value) -> Any:
        ctx, packed = self._ctx, pack(self._ctx, like)
        size = vectors.offsets(ctx.builder, packed.float_values)[-1]
        fits = ctx.builder.cmp("eq", size, *ctx.builder.shape(flat))
        check(ctx, fits, TypeError, "a custom rule was given an int where other calls give a float")
        return unravel(ctx, packed, flat, keep=False)

    def _evaluate(
        self, host: type[Evaluate], args: Sequence[Any], tangents: tuple[Any, ...], *more: Type
    ) -> tuple[Any, list[Value]]:
        """The function's result, and the values of these types that the host gives after it."""
        ctx, packed = self._ctx, pack(self._ctx, tuple(args), "an argument")
        learn = Learn(self._custom, packed.treedef)
        treedef = learn.result()
        if treedef is None:
            job_of(ctx).is_final = False
            attrs = {"host": ctx.output.host(learn), "readonly": True}
            ctx.builder.emit(ops.callback, *packed.values, **attrs, types=(I64,))  # it is no print
            end_path(ctx)
        types, given = (
            [*map(leaf_type, treedefs.leaves(treedef))],
            pack(ctx, (tuple(args), tangents)),
        )
        run = host(self._custom, given.treedef, treedef)
        values = call_python(ctx, run, given.values, [*types, *more])
        leaves = [from_ir(ctx, value, True) if value.type.is_array else None for value in values]
        return unpack(ctx, Packed(ctx.function, treedef, values, leaves)), values[len(types) :]
