"""Library code that becomes an IR function of its own, and calls back into Python.

A *routine* is compiled once however often it is used. It takes arrays and scalars, changes none of
them, and returns a tuple of new ones. It never raises, since the user's `except` could not see
that: it returns a flag, and its caller raises.

A routine may have derivative rules (docs/ir.md, "Attributes of a function"). A rule's parameters
say by name what it needs: an argument `a`, a result `x`, or a derivative `d_a` or `d_x`. Rules may
call any routine, so derivatives of every order follow.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.frontend import arrays
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.registry import F, intrinsic
from adsil.frontend.core.values import kind_of, scalar_of
from adsil.frontend.staging import outline
from adsil.ir import ops
from adsil.ir.module import Function, Symbol, Value
from adsil.ir.types import F64, Type

Rule = Callable[..., tuple[Any, ...]]
Named = dict[str, Any]

_built: Local[dict[object, Function]] = Local(lambda _: {})


def _lowered(ctx: Context, value: Any) -> Value:
    lowered: Value = value.value if kind_of(value) is None else ctx.ir(value)
    return lowered


def _staged(ctx: Context, value: Value) -> Any:
    return arrays.from_ir(ctx, value) if value.type.is_array else scalar_of(value, numpy=True)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _derivatives(types: dict[str, Type]) -> dict[str, Type]:
    return {f"d_{name}": type for name, type in types.items() if F64 in (type, type.element)}


def _call_by_name(ctx: Context, rule: Rule, values: Named) -> Sequence[Any]:
    results: Sequence[Any] = ctx.call(rule, [values[name] for name in _parameters(rule)])
    return results


class Routine:
    def __init__(self, body: Rule, results: tuple[str, ...]) -> None:
        self._body = body
        self._results = results
        self._rules: dict[str, Rule] = {}

    def pullback(self, rule: F) -> F:
        """The rule that gives a cotangent for each float argument. An absent cotangent is -0.0."""
        self._rules["pullback"] = rule
        return rule

    def tangent(self, rule: F) -> F:
        """The rule that gives a tangent for each float result."""
        self._rules["tangent"] = rule
        return rule

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        return self._body(*args)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: Named) -> tuple[Any, ...]:
        operands = [_lowered(ctx, arg) for arg in args]
        function = self._function(ctx, [operand.type for operand in operands])
        return tuple(_staged(ctx, result) for result in ctx.builder.call(function, operands))

    def _function(self, ctx: Context, types: list[Type]) -> Function:
        # Library code takes the location of the user's call, so a debugger gets one for each line.
        loc = ctx.builder.loc
        key = (self, tuple(types), (loc.file, loc.line) if ctx.options.variables else None)
        built = _built(ctx)
        if key in built and ctx.module.functions.get(built[key].name) is built[key]:
            return built[key]
        arguments = dict(zip(_parameters(self._body), types, strict=True))
        function = self._build(ctx, "", arguments, lambda v: _call_by_name(ctx, self._body, v))
        built[key] = function  # before the rules, which call it
        function.attrs["noinline"] = True
        if self._rules:
            results = dict(zip(self._results, function.result_types, strict=True))
            self._add_rules(ctx, function, arguments, results)
        return function

    def _add_rules(
        self, ctx: Context, function: Function, arguments: dict[str, Type], results: dict[str, Type]
    ) -> None:
        pullback, tangent = self._rules["pullback"], self._rules["tangent"]
        needed = _parameters(pullback)
        residuals = {name: type for name, type in (arguments | results).items() if name in needed}

        def run(values: Named) -> Sequence[Any]:
            outputs = self.__adsil_call__(ctx, [values[name] for name in arguments], {})
            values.update(zip(results, outputs, strict=True))
            return outputs

        def run_and_keep(values: Named) -> Sequence[Any]:
            return (*run(values), *[ctx.call(_private, [values[name]]) for name in residuals])

        def pull_back(values: Named) -> Sequence[Any]:
            return _call_by_name(ctx, pullback, values)

        def run_with_tangents(values: Named) -> Sequence[Any]:
            return (*run(values), *_call_by_name(ctx, tangent, values))

        for role, types, body in (
            ("forward", arguments, run_and_keep),
            ("pullback", residuals | _derivatives(results), pull_back),
            ("tangent", arguments | _derivatives(arguments), run_with_tangents),
        ):
            rule = self._build(ctx, f".{role}", types, body)
            if role == "pullback":
                rule.attrs["raw"] = True
            function.attrs[role] = Symbol(rule.name)

    def _build(
        self,
        ctx: Context,
        suffix: str,
        types: dict[str, Type],
        body: Callable[[Named], Sequence[Any]],
    ) -> Function:
        def stage() -> tuple[list[Value], None]:
            values = {name: _staged(ctx, ctx.parameter(type, name)) for name, type in types.items()}
            return [_lowered(ctx, result) for result in body(values)], None

        name = f"library.{self._body.__name__.lstrip('_')}{suffix}"
        return outline(ctx, stage, name=name).function


def _private(value: Any) -> Any:
    """A residual that the user's later writes cannot reach."""
    return value.copy() if isinstance(value, np.ndarray) else value


def routine(*results: str) -> Callable[[Rule], Routine]:
    """Make a function a routine whose results have these names."""
    return lambda body: Routine(body, results)


def host(*types: Type) -> Callable[[F], F]:
    """Make compiled code call a pure function in Python. It has no derivative."""

    def decorate(function: F) -> F:
        @intrinsic(function)
        def stage(ctx: Context, *args: Any) -> tuple[Any, ...]:
            operands = [_lowered(ctx, arg) for arg in args]
            attrs = {"host": ctx.output.host(function), "types": types, "pure": True}
            call = ctx.builder.emit(ops.callback, *operands, **attrs)
            return tuple(_staged(ctx, result) for result in call.results)

        return function

    return decorate
