"""A call of an IR function that carries a user's rule for reverse mode.

docs/ir.md says what such a function and its rules must be. Here each of the three is staged by
itself, and wrapped so that all take the same parameters, whatever their closures hold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from adsil.api.staging.overlaps import origin_of
from adsil.api.staging.packing import Packed, Packer, floats_like, pack, tuple_of
from adsil.api.staging.regions import end_with_call, name_of, unreachable
from adsil.api.staging.unpacking import Unpacker, unpack
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.values import BAD, Abandoned, Refusal, python_type
from adsil.frontend.python.objects import construction, iteration
from adsil.frontend.staging import Outlined, outline
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Symbol, Value, const
from adsil.ir.types import F64, I64
from adsil.runtime.custom import BAD_BWD
from adsil.runtime.skeletons import same_structure


class Rules(NamedTuple):
    """Staging code. `backward` takes the `fixed` arguments, the residuals and a cotangent."""

    identity: object  # the same for the calls that a rule makes of its own function
    function: Any
    fixed: Sequence[int]
    primal: Callable[[Sequence[Any]], Any]
    forward: Callable[[Sequence[Any]], Sequence[Any]]
    backward: Callable[[Sequence[Any], Any, Any], Any]


def call_with_rules(ctx: Context, rules: Rules, args: Sequence[Any]) -> Any:
    packer, skeletons = Packer(ctx, local=True, share=False), []
    varied: set[int] = set()
    for n, arg in enumerate(args):
        start = len(packer.packed.values)
        skeletons.append(packer.add(arg, "an argument"))
        varied.update(() if n in rules.fixed else range(start, len(packer.packed.values)))
    packed = packer.finish(tuple_of(skeletons))
    building = _building(ctx)
    outer = [
        ruled
        for ruled in building
        if ruled.rules.identity is rules.identity
        and same_structure(packed.skeleton, ruled.arguments.skeleton)
    ]
    if outer and (outer[-1].is_general or outer[-1].was_made_for(packed)):
        return outer[-1].call(packed)
    ruled = _Ruled(ctx, rules, packed, [n for n in packed.floats if n in varied], bool(outer))
    building.append(ruled)
    try:
        ruled.build()
    finally:
        building.pop()
    return ruled.call(packed)


class _Ruled:
    """`varied` are the positions, among the arguments' values, of those that get a cotangent.

    A general one assumes nothing of their numbers, sizes or strides: rules may pass any.
    """

    output: Packed

    def __init__(
        self, ctx: Context, rules: Rules, arguments: Packed, varied: list[int], is_general: bool
    ) -> None:
        self.is_general = is_general
        if is_general:
            arguments = _without_facts(arguments)
        self.ctx, self.rules, self.arguments, self.varied = ctx, rules, arguments, varied
        self.name = name_of(rules.function)
        self.captures: list[Value] = []
        self.function: Function | None = None

    def was_made_for(self, packed: Packed) -> bool:
        pairs = zip(packed.values, self.arguments.values, strict=True)
        return all(origin_of(self.ctx, given) is origin_of(self.ctx, own) for given, own in pairs)

    def call(self, packed: Packed) -> Any:
        if self.function is None:
            help = "move the recursion into a function that it calls"
            raise Refusal(f"the custom_vjp {self.name} calls itself", help)
        builder, floats = self.ctx.builder, [v for v in self.captures if v.type.holds_floats]
        witness = builder.call(self._witness(floats), floats)[0] if floats else const(0.0)
        results = builder.call(self.function, [*packed.values, *self.captures, witness])
        return unpack(self.ctx, self.output, results)

    def _witness(self, captured: list[Value]) -> Function:
        """A function that reverse mode refuses to pass, as the rule says nothing of closures."""
        assert self.function is not None
        builder = wrapper(self.ctx.module, self.function, "closure", captured)
        function = finish(builder, [const(0.0)])
        name = f"a value that the custom_vjp {self.name} takes from a closure, not as an argument,"
        builder = wrapper(self.ctx.module, function, "tangent", captured * 2)
        function.frame.name = name
        function.attrs["tangent"] = Symbol(finish(builder, [const(0.0)] * 2).name)
        return function

    def build(self) -> None:
        """The rules may call the function, which must therefore know what they capture."""
        primal = self._outline("", self._primal)
        if not primal.returns:
            end_with_call(self.ctx, primal.function, [*self.arguments.values, *primal.captures])
        self.output, wanted = primal.extra, list(primal.captures)
        while self.function is None or wanted != self.captures:
            self.captures = wanted
            builder = self._wrapper(primal, "custom")
            self.function = finish(builder, self._call(builder, primal))
            self.function.attrs["noinline"] = True
            forward = backward = self._outline("_fwd", self._forward)
            if forward.returns:
                backward = self._outline("_bwd", partial(self._backward, forward.extra))
            wanted = list(dict.fromkeys([*wanted, *forward.captures, *backward.captures]))
        keeping, pullback = self._rule(forward, backward)
        self.function.attrs = {"forward": Symbol(keeping.name), "pullback": Symbol(pullback.name)}

    def _outline(self, suffix: str, body: Callable[[], tuple[list[Value], Any]]) -> Outlined[Any]:
        outlined = outline(self.ctx, body, name=self.name + suffix, like=self.rules.function)
        if written_parameters(self.ctx.module, outlined.function):
            raise self._changes_argument()
        return outlined

    def _changes_argument(self) -> Refusal:
        message = f"the custom_vjp {self.name}, or its rule, changes what it is given"
        return Refusal(message, "work on a copy, and return that")

    def _run(self, code: Callable[[Sequence[Any]], Any]) -> Any:
        ctx, packed = self.ctx, self.arguments
        params = [ctx.parameter(v.type, "", None if self.is_general else v) for v in packed.values]
        unpacker = Unpacker(ctx, packed, params)
        result = code(unpacker.build(packed.skeleton))
        if result is BAD:
            raise Abandoned
        if any(map(partial(construction.changed, ctx), unpacker.nodes)):
            raise self._changes_argument()
        return result

    def _primal(self) -> tuple[list[Value], Packed]:
        output = pack(self.ctx, self._run(self.rules.primal), "the result")
        return _copies(self.ctx.builder, output.values), output

    def _forward(self) -> tuple[list[Value], Packed]:
        result, residuals = self._run(self.rules.forward)
        output, kept = pack(self.ctx, result, "the result"), pack(self.ctx, residuals, "a residual")
        if not same_structure(output.skeleton, self.output.skeleton):
            raise Refusal(f"the fwd of {self.name} must give first just what {self.name} gives")
        return _copies(self.ctx.builder, [*output.values, *kept.values]), kept

    def _backward(self, kept: Packed) -> tuple[list[Value], None]:
        """(residuals, arguments, cotangents) -> cotangents. Those that vary come as zeros."""
        ctx, fixed = self.ctx, self.rules.fixed
        residuals, args = (
            unpack(ctx, packed, [ctx.parameter(v.type, "") for v in packed.values])
            for packed in (kept, self.arguments)
        )
        given = [ctx.parameter(v.type, "cotangent") for v in self.output.float_values]
        numbers = [ctx.parameter(v.type, "") for v in self.output.values if not v.type.holds_floats]
        floats, others = iter(given), iter(numbers)
        values = [next(floats if v.type.holds_floats else others) for v in self.output.values]
        cotangent = unpack(ctx, self.output, values, keep=False)
        found = self.rules.backward([args[n] for n in fixed], residuals, cotangent)
        varied = tuple(arg for n, arg in enumerate(args) if n not in fixed)
        if found is BAD:
            raise Abandoned
        items = (
            iteration.elements(ctx, found) if issubclass(python_type(found), tuple | list) else None
        )
        if items is None or len(items) != len(varied):
            raise Refusal(BAD_BWD.format(self.name, len(varied)))
        path = f"{self.name}'s cotangents"
        return floats_like(ctx, varied, tuple(items), path, none_is_itself=True), None

    def _wrapper(self, like: Outlined[Any], role: str) -> Builder:
        """A function of the arguments, all that is captured, and the witness."""
        params = [*self.arguments.values, *self.captures, Value(F64)]
        builder = wrapper(self.ctx.module, like.function, role, params)
        builder.function.frame.name = self.name
        return builder

    def _captured(self, builder: Builder, outlined: Outlined[Any]) -> list[Value]:
        params = builder.function.params[len(self.arguments.values) :]
        return [params[self.captures.index(value)] for value in outlined.captures]

    def _call(self, builder: Builder, outlined: Outlined[Any]) -> list[Value]:
        args = builder.function.params[: len(self.arguments.values)]
        return builder.call(outlined.function, [*args, *self._captured(builder, outlined)])

    def _rule(self, forward: Outlined[Any], backward: Outlined[Any]) -> tuple[Function, Function]:
        """The forward rule and the pullback. Of an array that varies, only the shape is kept."""
        builder, count = self._wrapper(forward, "rule"), len(self.output.values)
        params, results = builder.function.params, self._call(builder, forward)
        floats = [n for n, param in enumerate(params) if param.type.holds_floats]
        whole = [n for n in range(len(self.arguments.values)) if n not in self.varied]
        groups = [
            results[count:],
            _copies(builder, [params[n] for n in whole]),
            _copies(builder, [v for v in results[:count] if not v.type.holds_floats]),
            _copies(builder, self._captured(builder, backward)),
            [size for n in floats for size in builder.shape(params[n])],
        ]
        residuals = [value for group in groups for value in group]
        returned = [*(results[:count] if forward.returns else self.output.values), *residuals]
        keeping = _finish(builder, returned, forward.returns)

        builder = wrapper(
            self.ctx.module, backward.function, "rule", residuals + self.output.float_values
        )
        given = iter(builder.function.params)
        kept, copied, numbers, captured, sizes = ([next(given) for _ in g] for g in groups)
        zeros = dict(zip(floats, _zeros(builder, [params[n] for n in floats], sizes), strict=True))
        args = zeros | dict(zip(whole, copied, strict=True))
        if forward.returns:
            operands = [args[n] for n in range(len(self.arguments.values))]
            found = builder.call(backward.function, [*kept, *operands, *given, *numbers, *captured])
            zeros.update(zip(self.varied, found, strict=False))
        return keeping, _finish(builder, list(zeros.values()), backward.returns)


def _without_facts(packed: Packed) -> Packed:
    def plain(leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf
        return Array(leaf.value, tuple(Value(I64) for _ in leaf.shape), dense=False)

    return replace(packed, leaves=list(map(plain, packed.leaves)))


def _copies(builder: Builder, values: Sequence[Value]) -> list[Value]:
    return [copy_of(builder, value) if value.type.is_array else value for value in values]


def _zeros(builder: Builder, likes: Sequence[Value], sizes: Sequence[Value]) -> Iterator[Value]:
    remaining = iter(sizes)
    for like in likes:
        shape = [next(remaining) for _ in range(like.type.rank)]
        yield vectors.allocate(builder, *shape, zeroed=True) if like.type.is_array else const(0.0)


def _finish(builder: Builder, results: Sequence[Value], returns: bool) -> Function:
    if returns:
        return finish(builder, results)
    unreachable(builder)
    builder.function.result_types = [result.type for result in results]
    return builder.function


_building: Local[list[_Ruled]] = Local(lambda _: [])
