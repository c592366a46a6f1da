"""The call with rules: a function whose derivatives are given, and not derived from its body.

The library's routines and the user's custom rules stand on this. Here all is flat IR values, and
docs/ir.md ("Attributes of a function") says what a function and its rules must be. Each part is
staged by itself, and may use outer values, call into Python, or call the primitive again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, NoReturn

from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PathEnded, Refusal
from adsil.frontend.staging import Outlined, outline
from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Symbol, Value, const
from adsil.ir.types import F64, Type

Body = Callable[[list[Value]], Sequence[Value]]  # stages a function of these parameters
Part = Outlined[list[Value]]  # a staged body, with the values that it gave


class Rules(NamedTuple):
    """Either mode's rule serves the other too. Only floats and their arrays have derivatives."""

    primal: Body  # arguments -> results
    forward: Body | None = None  # arguments -> results, residuals
    pullback: Body | None = None  # residuals, the results' cotangents -> the arguments'
    tangent: Body | None = None  # arguments, their tangents -> results, their tangents
    raw: bool = False  # the pullback takes -0.0 for an absent cotangent
    no_derivative: str = ""  # in place of rules, why a derivative is refused


class Primitive:
    """A function of values like `arguments`, with rules for either mode or both.

    `like` is the user's function, whose frame the parts take, and `label` is what errors call it.
    A `specialised` one may rely on what is known of these very arguments, such as their sizes.
    """

    def __init__(
        self,
        ctx: Context,
        name: str,
        arguments: Sequence[Value],
        *,
        like: object = None,
        label: str = "",
        specialised: bool = False,
    ) -> None:
        self._ctx, self._name, self._arguments = ctx, name, list(arguments)
        self._like, self._label, self._specialised = like, label or name, specialised
        self._captures: list[Value] = []  # the outer values that any part uses
        self.function: Function | None = None  # set before the rules are staged

    def define(self, rules: Rules) -> None:
        """The rules may call the function, which must therefore know what they capture."""
        primal = self._stage("", rules.primal, self._arguments)
        if not primal.returns:
            end_with_call(self._ctx, primal.function, [*self._arguments, *primal.captures])
        wanted = primal.captures
        while self.function is None or wanted != self._captures:
            self._captures = wanted
            function = self.function = self._adapt(primal)
            function.attrs["noinline"] = True
            parts = self._stage_rules(rules, primal.extra)
            del function.attrs["noinline"]
            captured = [value for part in parts.values() for value in part.captures]
            wanted = list(dict.fromkeys([*wanted, *captured]))
        attached = {}
        if "pullback" in parts:
            attached = self._adapt_reverse(parts["forward"], parts["pullback"], len(primal.extra))
            attached["pullback"].attrs |= {"raw": True} if rules.raw else {}
        if "tangent" in parts:
            attached["tangent"] = self._adapt(parts["tangent"], has_tangents=True)
        function.attrs |= {role: Symbol(rule.name) for role, rule in attached.items()}
        function.attrs |= {"no_derivative": rules.no_derivative} if rules.no_derivative else {}

    def call(self, operands: Sequence[Value]) -> list[Value]:
        if self.function is None:
            help = "move the recursion into a function that it calls"
            raise Refusal(f"{self._label} calls itself", help)
        builder, floats = self._ctx.builder, _floats(self._captures)
        witness = builder.call(self._witness(self.function, floats), floats) if floats else []
        return builder.call(self.function, [*operands, *self._captures, *witness])

    def changes_argument(self) -> Refusal:
        message = f"{self._label}, or its rule, changes what it is given"
        return Refusal(message, "work on a copy, and return that")

    def _stage_rules(self, rules: Rules, results: list[Value]) -> dict[str, Part]:
        arguments, parts = self._arguments, {}
        if rules.forward and rules.pullback:
            forward = parts["forward"] = self._stage("_fwd", rules.forward, arguments, (), results)
            given = [*forward.extra[len(results) :], *_floats(results)]
            pullback = rules.pullback if forward.returns else lambda _: end_path(self._ctx)
            parts["pullback"] = self._stage("_bwd", pullback, (), given, _floats(arguments))
        if rules.tangent:
            tangents, expected = _floats(arguments), [*results, *_floats(results)]
            parts["tangent"] = self._stage("_jvp", rules.tangent, arguments, tangents, expected)
        return parts

    def _stage(
        self,
        suffix: str,
        body: Body,
        arguments: Sequence[Value],
        others: Sequence[Value] = (),
        expected: Sequence[Value] = (),
    ) -> Part:
        """A function of `arguments` and `others`. If it always raises, it "gives" `expected`."""
        ctx = self._ctx

        def stage() -> tuple[list[Value], list[Value]]:
            own = [
                ctx.parameter(v.type, v.name, v if self._specialised else None) for v in arguments
            ]
            results = list(body([*own, *(ctx.parameter(v.type, v.name) for v in others)]))
            return results, results

        part = outline(ctx, stage, name=self._name + suffix, like=self._like)
        if self._like is not None and written_parameters(ctx.module, part.function):
            raise self.changes_argument()
        if part.returns:
            return part
        part.function.result_types = [value.type for value in expected]
        return part._replace(extra=list(expected))

    # With captures, every part is wrapped to take the same parameters: the arguments, all that any
    # part captures, and a witness if some of that is floats.

    def _signature(self) -> list[Value]:
        return [*self._arguments, *self._captures, *[Value(F64)] * bool(_floats(self._captures))]

    def _wrapper(self, part: Part, params: Sequence[Value]) -> Builder:
        builder = wrapper(self._ctx.module, part.function, "closed", params)
        builder.function.frame.name = self._name
        return builder

    def _captured(self, builder: Builder, part: Part) -> list[Value]:
        params = builder.function.params[len(self._arguments) :]
        return [params[self._captures.index(value)] for value in part.captures]

    def _adapt(self, part: Part, has_tangents: bool = False) -> Function:
        if not self._captures:
            return part.function
        signature, count = self._signature(), len(self._arguments)
        builder = self._wrapper(part, [*signature, *_floats(signature) * has_tangents])
        params = builder.function.params
        tangents = params[len(signature) :][: len(_floats(self._arguments))]
        operands = [*params[:count], *tangents, *self._captured(builder, part)]
        return finish(builder, builder.call(part.function, operands))

    def _adapt_reverse(self, forward: Part, pullback: Part, count: int) -> dict[str, Function]:
        """Adds the pullback's captures to the residuals, and gives all captures zero cotangents."""
        if not self._captures:
            return {"forward": forward.function, "pullback": pullback.function}
        builder = self._wrapper(forward, self._signature())
        params, arity = builder.function.params, len(self._arguments)
        given = builder.call(forward.function, [*params[:arity], *self._captured(builder, forward)])
        fixed = _floats(params[arity:])
        groups = [
            given[count:],
            copies(builder, self._captured(builder, pullback)),
            sizes_of(builder, fixed),
        ]
        keeping = finish(builder, [*given, *groups[1], *groups[2]])

        groups.append(_floats(given[:count]))
        builder = self._wrapper(pullback, [value for group in groups for value in group])
        residuals, captured, sizes, cotangents = regroup(builder.function.params, groups)
        found = builder.call(pullback.function, [*residuals, *cotangents, *captured])
        pulling = finish(builder, [*found, *zeros(builder, fixed, sizes)])
        return {"forward": keeping, "pullback": pulling}

    def _witness(self, function: Function, captured: list[Value]) -> Function:
        """A function that no derivative may pass, as the rules say nothing of closures."""
        witness = finish(wrapper(self._ctx.module, function, "closure", captured), [const(0.0)])
        witness.attrs["no_derivative"] = (
            f"cannot differentiate by a value that {self._label} takes from a closure: "
            "pass it as an argument"
        )
        return witness


def call_python(
    ctx: Context, host: Callable[..., object], operands: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    """Call a pure function in Python. It has no derivative, unless it is part of a `Primitive`."""
    attrs = {"host": ctx.output.host(host), "types": tuple(types), "pure": True}
    return ctx.builder.emit(ops.callback, *operands, **attrs).results


def end_path(ctx: Context) -> NoReturn:
    """Mark the place being staged as unreachable."""
    ctx.builder.emit(ops.raise_, error="AssertionError", message="this is never reached")
    raise PathEnded


def end_with_call(ctx: Context, function: Function, operands: Sequence[Value]) -> NoReturn:
    """Call a function that always raises."""
    ctx.builder.call(function, operands)
    end_path(ctx)


def copies(builder: Builder, values: Iterable[Value]) -> list[Value]:
    return [copy_of(builder, value) if value.type.is_array else value for value in values]


def sizes_of(builder: Builder, values: Iterable[Value]) -> list[Value]:
    return [size for value in values for size in builder.shape(value)]


def zeros(builder: Builder, likes: Sequence[Value], sizes: Sequence[Value]) -> list[Value]:
    """A zero for each float or array, given the `sizes_of` them."""
    shapes = regroup(sizes, [range(like.type.rank) for like in likes])
    return [
        vectors.allocate(builder, *shape, element=like.type.scalar, zeroed=True)
        if like.type.is_array
        else const(0.0, like.type)
        for like, shape in zip(likes, shapes, strict=True)
    ]


def regroup(values: Iterable[Value], groups: Iterable[Iterable[object]]) -> list[list[Value]]:
    """The values, cut into lists as long as the groups."""
    remaining = iter(values)
    return [[next(remaining) for _ in group] for group in groups]


def _floats(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type.holds_floats]
