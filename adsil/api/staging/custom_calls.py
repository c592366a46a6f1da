"""A call of a user's function with the user's rules: trees at the edges of a `Primitive`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from adsil.api.staging.overlaps import origin_of
from adsil.api.staging.packing import Packed, Packer, floats_like, pack
from adsil.api.staging.regions import name_of
from adsil.api.staging.unpacking import Unpacker, as_cotangent, derivative, unpack
from adsil.frontend.arrays import Array
from adsil.frontend.arrays.array import Order
from adsil.frontend.core import overloading
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.values import BAD, Abandoned, Refusal, Scalar, kind_of, python_type
from adsil.frontend.foreign.primitive import Primitive, Rules, copies, regroup, sizes_of, zeros
from adsil.frontend.python import recursion
from adsil.frontend.python.objects import construction, iteration
from adsil.ir.module import Value, const
from adsil.ir.types import I64
from adsil.runtime import treedefs
from adsil.runtime.custom import BAD_BWD
from adsil.runtime.treedefs import same_structure, tuple_of

MAX_DEPTH = 3  # of rules that call their own function on ever new kinds of arguments


class TreeRules(NamedTuple):
    """Staging code: `forward` and `backward`, or else `tangent`.

    `backward` takes the `fixed` arguments, the residuals and a cotangent. `tangent` takes all the
    arguments and the tangents of the others, and gives a result and its tangent.
    """

    identity: object  # the same for the calls that a rule makes of its own function
    function: Any
    label: str
    fixed: Sequence[int]
    primal: Callable[[Sequence[Any]], Any]
    forward: Callable[[Sequence[Any]], Sequence[Any]]
    backward: Callable[[Sequence[Any], Any, Any], Any]
    tangent: Callable[[Sequence[Any], tuple[Any, ...]], Sequence[Any]] | None


_building: Local[list[_CustomCall]] = Local(lambda _: [])  # those whose rules are being staged


def call_with_rules(ctx: Context, rules: TreeRules, args: Sequence[Any]) -> Any:
    building = _building(ctx)
    own = [custom for custom in building if custom.rules.identity is rules.identity]
    if own:
        args = [_unfixed(arg, own[-1].arguments.treedef, n) for n, arg in enumerate(args)]
    packer, definitions = Packer(ctx, local=True, share=False), []
    varied: set[int] = set()
    for n, arg in enumerate(args):
        start = len(packer.packed.values)
        definitions.append(packer.add(arg, "an argument"))
        varied.update(() if n in rules.fixed else range(start, len(packer.packed.values)))
    packed = packer.finish(tuple_of(definitions))
    outer = [custom for custom in own if same_structure(packed.treedef, custom.arguments.treedef)]
    if outer and (outer[-1].is_general or outer[-1].was_made_for(packed)):
        return outer[-1].call(packed)
    custom = _CustomCall(ctx, rules, packed, [n for n in packed.floats if n in varied], bool(outer))
    building.append(custom)
    try:
        with recursion.isolated(ctx):  # each part is a complete function
            custom.build(has_rules=sum(not other.is_general for other in own) < MAX_DEPTH)
    finally:
        building.pop()
    return custom.call(packed)


class _CustomCall:
    """`varied` are the positions, among the arguments' values, of those that get a cotangent.

    A general one assumes nothing of their numbers, sizes or strides: rules may pass any.
    """

    output: Packed
    _kept: Packed  # the user's residuals
    _groups: list[list[Value]]  # those, and the others that `_forward` adds

    def __init__(
        self, ctx: Context, rules: TreeRules, arguments: Packed, varied: list[int], is_general: bool
    ) -> None:
        self.is_general = is_general
        if is_general:
            arguments = _without_facts(arguments)
        self.ctx, self.rules, self.arguments, self.varied = ctx, rules, arguments, varied
        self.name = name_of(rules.function)
        self.primitive = Primitive(
            ctx,
            self.name,
            arguments.values,
            like=rules.function,
            label=rules.label,
            specialised=not is_general,
        )

    def was_made_for(self, packed: Packed) -> bool:
        pairs = zip(packed.values, self.arguments.values, strict=True)
        return all(origin_of(self.ctx, given) is origin_of(self.ctx, own) for given, own in pairs)

    def call(self, packed: Packed) -> Any:
        results = self.primitive.call(packed.values)
        return unpack(self.ctx, self.output, results)

    def build(self, has_rules: bool) -> None:
        if not has_rules:
            why = f"{self.rules.label} has no derivative of this order, as its rule calls it anew"
            self.primitive.define(Rules(self._primal, no_derivative=why))
        elif self.rules.tangent:
            self.primitive.define(Rules(self._primal, tangent=self._tangent))
        else:
            self.primitive.define(Rules(self._primal, self._forward, self._pullback))

    def _run(self, code: Callable[[Sequence[Any]], Any], params: list[Value]) -> Any:
        unpacker = Unpacker(self.ctx, self.arguments, params)
        result = code(unpacker.build(self.arguments.treedef))
        if result is BAD:
            raise Abandoned
        if any(map(partial(construction.changed, self.ctx), unpacker.nodes)):
            raise self.primitive.changes_argument()
        return result

    def _primal(self, params: list[Value]) -> list[Value]:
        with overloading.inside(self.ctx, self.rules.identity):
            self.output = pack(self.ctx, self._run(self.rules.primal, params), "the result")
        return copies(self.ctx.builder, self.output.values)

    def _result_of(self, rule: str, result: Any) -> Packed:
        output = pack(self.ctx, result, "the result")
        if not same_structure(output.treedef, self.output.treedef):
            raise Refusal(f"the {rule} of {self.name} must give first just what {self.name} gives")
        return output

    def _tangent(self, params: list[Value]) -> list[Value]:
        ctx, rules, count = self.ctx, self.rules, len(self.arguments.values)
        tangents = derivative(ctx, self.arguments, copies(ctx.builder, params[count:]))

        def push(args: Sequence[Any]) -> Sequence[Any]:
            assert rules.tangent is not None
            free = (n for n in range(len(args)) if n not in rules.fixed)
            given = tuple(_zero(ctx, args[n]) if tangents[n] is None else tangents[n] for n in free)
            return rules.tangent(args, given)

        result, tangent = self._run(push, params[:count])
        output = self._result_of("jvp", result)
        floats = output.float_values
        like = derivative(ctx, output, zeros(ctx.builder, floats, sizes_of(ctx.builder, floats)))
        pushed = floats_like(ctx, like, tangent, f"{self.name}'s tangent", none_is_itself=True)
        return copies(ctx.builder, [*output.values, *pushed])

    def _forward(self, params: list[Value]) -> list[Value]:
        """Besides the user's residuals, keeps the arguments: of those that vary, only the shape."""
        ctx, (result, residuals) = self.ctx, self._run(self.rules.forward, params)
        output, self._kept = self._result_of("fwd", result), pack(ctx, residuals, "a residual")
        self._groups = [
            self._kept.values,
            [param for n, param in enumerate(params) if n not in self.varied],
            [value for value in output.values if not value.type.holds_floats],
            sizes_of(ctx.builder, [params[n] for n in self.arguments.floats]),
        ]
        return copies(ctx.builder, chain(output.values, *self._groups))

    def _pullback(self, params: list[Value]) -> list[Value]:
        """The arguments that vary are rebuilt as zeros, which stand for a cotangent of None."""
        ctx, fixed, arguments = self.ctx, self.rules.fixed, self.arguments
        groups = [*self._groups, self.output.float_values]
        kept, whole, numbers, sizes, given = regroup(params, groups)
        blank = zeros(ctx.builder, arguments.float_values, sizes)
        cotangents = dict(zip(arguments.floats, blank, strict=True))
        rest, floats, others = iter(whole), iter(given), iter(numbers)
        positions = range(len(arguments.values))
        values = [cotangents[n] if n in self.varied else next(rest) for n in positions]
        residuals, args = unpack(ctx, self._kept, kept), unpack(ctx, arguments, values)
        values = [next(floats if v.type.holds_floats else others) for v in self.output.values]
        cotangent = as_cotangent(ctx, self.output, unpack(ctx, self.output, values, keep=False))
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
        found = floats_like(ctx, varied, tuple(items), path, none_is_itself=True, conjugate=True)
        cotangents.update(zip(self.varied, found, strict=False))
        return list(cotangents.values())


def _unfixed(argument: Any, before: treedefs.TreeDef, position: int) -> Any:
    """An int that a rule has changed, as a recurrence does its order, becomes a run-time value."""
    earlier = treedefs.children(before)[position : position + 1]
    if type(argument) is not int or same_structure(earlier, (treedefs.Constant(argument),)):
        return argument
    return Scalar(const(argument), False)


def _zero(ctx: Context, argument: Any) -> Any:
    """The tangent of an argument with no floats. Rules may use an int's as they would a float's."""
    return (
        ctx.binary("mul", argument, 0.0) if kind_of(argument) or type(argument) is Array else None
    )


def _without_facts(packed: Packed) -> Packed:
    def plain(leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf
        return Array(leaf.value, tuple(Value(I64) for _ in leaf.shape), False, order=Order.UNKNOWN)

    return replace(packed, leaves=list(map(plain, packed.leaves)))
