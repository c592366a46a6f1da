"""Library code that becomes an IR function of its own, and calls back into Python.

A *routine* is compiled once however often it is used. It takes arrays and scalars, changes none of
them, and returns a tuple of new ones. It never raises, since the user's `except` could not see
that: it returns a flag, and its caller raises.

A routine may have derivative rules (docs/ir.md, "Attributes of a function"). A rule's parameters
say by name what it needs: an argument `a`, a result `x`, or a derivative `d_a` or `d_x`. Rules may
call any routine, so derivatives of every order follow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from adsil.frontend import arrays
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.registry import F, intrinsic
from adsil.frontend.core.values import NeedsReal, PyValue, kind_of, scalar_of
from adsil.frontend.foreign.primitive import Primitive, Rules, call_python
from adsil.ir.module import Value
from adsil.ir.types import Type

Rule = Callable[..., tuple[Any, ...]]
Named = dict[str, Any]

_built: Local[dict[object, Primitive]] = Local(lambda _: {})


def _ir_of(ctx: Context, value: Any) -> Value:
    if type(value) is Complex:
        raise NeedsReal
    found: Value = value.value if kind_of(value) is None else ctx.ir(value)
    return found


def _staged(ctx: Context, value: Value) -> PyValue:
    return arrays.from_ir(ctx, value) if value.type.is_array else scalar_of(value, numpy=True)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _derivatives(values: dict[str, Value]) -> list[str]:
    return [f"d_{name}" for name, value in values.items() if value.type.holds_floats]


def _call_by_name(ctx: Context, rule: Rule, values: Named) -> Sequence[PyValue]:
    results: Any = ctx.call(rule, [values[name] for name in _parameters(rule)])
    return tuple(results)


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

    def __adsil_call__(
        self, ctx: Context, args: Sequence[PyValue], kwargs: Named
    ) -> tuple[PyValue, ...]:
        operands = [_ir_of(ctx, arg) for arg in args]
        return tuple(_staged(ctx, value) for value in self._primitive(ctx, operands).call(operands))

    def _primitive(self, ctx: Context, operands: list[Value]) -> Primitive:
        # Library code takes the location of the user's call, so a debugger gets one for each line.
        loc, types = ctx.builder.loc, tuple(operand.type for operand in operands)
        key = (self, types, (loc.file, loc.line) if ctx.options.variables else None)
        built = _built(ctx)
        known = built[key].function if key in built else None
        if known is None or ctx.module.functions.get(known.name) is not known:
            arguments = list(map(Value, types, _parameters(self._body)))
            name = f"library.{self._body.__name__.lstrip('_')}"
            primitive = built[key] = Primitive(ctx, name, arguments)  # which the rules may call
            primitive.define(self._flat_rules(ctx, arguments))
            assert primitive.function is not None
            primitive.function.attrs["noinline"] = True
        return built[key]

    def _flat_rules(self, ctx: Context, arguments: list[Value]) -> Rules:
        """The rules as functions of flat values, which are passed on to them by name."""
        inputs = dict(zip(_parameters(self._body), arguments, strict=True))
        outputs: dict[str, Value] = {}

        def by_name(names: Iterable[str], values: list[Value]) -> Named:
            return {name: _staged(ctx, value) for name, value in zip(names, values, strict=True)}

        def flat(*results: PyValue) -> list[Value]:
            return [_ir_of(ctx, result) for result in results]

        def primal(values: list[Value]) -> list[Value]:
            results = flat(*_call_by_name(ctx, self._body, by_name(inputs, values)))
            outputs.update(zip(self._results, results, strict=False))
            return results

        def run(named: Named) -> Sequence[PyValue]:
            results = self.__adsil_call__(ctx, [named[name] for name in inputs], {})
            named.update(zip(outputs, results, strict=True))
            return results

        def residuals() -> list[str]:
            return [n for n in inputs | outputs if n in _parameters(self._rules["pullback"])]

        def forward(values: list[Value]) -> list[Value]:
            named = by_name(inputs, values)
            return flat(*run(named), *[ctx.call(_private, [named[n]]) for n in residuals()])

        def pullback(values: list[Value]) -> list[Value]:
            named = by_name([*residuals(), *_derivatives(outputs)], values)
            return flat(*_call_by_name(ctx, self._rules["pullback"], named))

        def tangent(values: list[Value]) -> list[Value]:
            named = by_name([*inputs, *_derivatives(inputs)], values)
            return flat(*run(named), *_call_by_name(ctx, self._rules["tangent"], named))

        return Rules(
            primal,
            forward,
            pullback if "pullback" in self._rules else None,
            tangent if "tangent" in self._rules else None,
            raw=True,
        )


def _private(value: Any) -> Any:
    """A residual that the user's later writes cannot reach."""
    return value.copy() if isinstance(value, np.ndarray) else value


def routine(*results: str) -> Callable[[Rule], Routine]:
    """Make a function a routine whose results have these names."""
    return lambda body: Routine(body, results)


def call_host(
    ctx: Context, function: Callable[..., Any], args: Sequence[PyValue], types: Sequence[Type]
) -> tuple[PyValue, ...]:
    operands = [_ir_of(ctx, arg) for arg in args]
    return tuple(_staged(ctx, r) for r in call_python(ctx, function, operands, types))


def host(*types: Type) -> Callable[[F], F]:
    """Make compiled code call a pure function in Python. It has no derivative."""

    def decorate(function: F) -> F:
        @intrinsic(function)
        def stage(ctx: Context, *args: PyValue) -> tuple[PyValue, ...]:
            return call_host(ctx, function, args, types)

        return function

    return decorate
