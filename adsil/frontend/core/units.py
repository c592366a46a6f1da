"""IR functions while they are built, and what makes them complete."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from adsil.frontend.core.sources import Place
from adsil.frontend.core.values import PathEnded, Refusal
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Value
from adsil.ir.source import Frame

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context
    from adsil.frontend.core.exceptions import Guard

Body = Callable[[], tuple[Sequence[Value], Any]]


class Ended(PathEnded):
    """A body never returns, and has this to report all the same."""

    def __init__(self, extra: Any) -> None:
        self.extra = extra


@dataclass(eq=False)
class Unit:
    """`awaited` is the user's function that will take this one's frame when it is called."""

    function: Function
    clock: int  # stores made before this lie outside
    awaited: Place | None = None
    is_recursive: bool = False
    guard_outside: Guard | None = None
    prologue: Block = field(default_factory=Block)  # goes before the entry's instructions
    constants: dict[Any, Any] = field(default_factory=dict)  # what the prologue has made
    extra: Any = None
    returns: bool = False
    has_names: bool = False


def build(
    ctx: Context, body: Body, name: str, place: Place | None, recursive: bool = False
) -> Unit:
    """Stage a body into a new function. Without a place, it is where the caller is."""
    outer, here = ctx.builder, ctx.builder.loc
    frame = Frame(*place) if place else Frame(name, here.file, here.line, here.column)
    function = ctx.module.add(Function(name, (), (), frame))
    unit = Unit(function, ctx.state.tick(), place, recursive, ctx.guard if recursive else None)
    saved = ctx.unit, ctx.guard, ctx.loops, ctx.state.now, ctx.in_library, ctx.node
    ctx.unit, ctx.guard, ctx.loops = unit, None, []
    ctx.builder = Builder.at_entry(function)
    ctx.callers.append(here)
    try:
        run(ctx, unit, body)
    finally:
        ctx.callers.pop()
        ctx.builder = outer
        ctx.unit, ctx.guard, ctx.loops, version, ctx.in_library, ctx.node = saved
        ctx.state.move(version)
    if recursive:
        ctx.unfinished.append(unit)
    return unit


def run(ctx: Context, unit: Unit, body: Body) -> None:
    try:
        results, unit.extra = body()
    except PathEnded as end:
        unit.extra = getattr(end, "extra", None)
        return
    except Refusal as refusal:
        ctx.report(refusal)
        return
    except RecursionError:
        ctx.report(Refusal("this code is nested too deeply to compile", "split it into steps"))
        return
    unit.returns = True
    unit.function.result_types = [value.type for value in results]
    ctx.builder.loc = _last_location(ctx)
    ctx.builder.return_(results)


def _last_location(ctx: Context) -> Any:
    """That of the `return` statement, where there is just one."""
    instructions = ctx.builder.block.instructions
    own = (i.loc for i in reversed(instructions) if i.loc.scope.frame is ctx.function.frame)
    return next(own, ctx.builder.loc)


def finish(ctx: Context, unit: Unit) -> list[Value]:
    """Complete a function and the recursive ones within it. Gives the outer values it needs."""
    inner = [other for other in ctx.unfinished if other.clock > unit.clock]
    del ctx.unfinished[len(ctx.unfinished) - len(inner) :]
    units = [unit, *(u for u in inner if ctx.module.functions.get(u.function.name) is u.function)]
    for each in units:
        function = each.function
        function.entry.instructions[:0] = each.prologue.instructions
        if ctx.variables or unit.has_names:
            ctx.names.assign_scopes(function)
    is_closed = unit is ctx.root and len(units) == 1
    captures = [] if is_closed else _close(ctx, [each.function for each in units])[unit.function]
    if arrays := sys.modules.get("adsil.frontend.arrays"):
        for each in units:
            arrays.expand(ctx, each.function, ctx.keep_named, each is ctx.root)
    return list(captures)


def _close(ctx: Context, functions: list[Function]) -> dict[Function, dict[Value, None]]:
    """Give each function a parameter for each outer value that it or a callee uses."""
    recursive = {function.name: function for function in functions[1:]}
    own = {function: set(_definitions(function)) for function in functions}
    needs = {
        function: dict.fromkeys(
            value
            for instruction in function.instructions()
            for value in instruction.uses()
            if value not in own[function] and type(value) is not Const
        )
        for function in functions
    }
    calls = [
        (function, instruction, recursive[instruction.attrs["callee"]])
        for function in functions
        for instruction in (function.instructions() if recursive else ())
        if instruction.op is ops.call and instruction.attrs["callee"] in recursive
    ]
    for _ in functions:
        for caller, _call, callee in calls:
            needs[caller] |= {value: None for value in needs[callee] if value not in own[caller]}
    for _, instruction, callee in calls:
        instruction.operands += needs[callee]
    for function in functions:
        inner = {
            value: function.entry.add_param(value.type, value.name) for value in needs[function]
        }
        ctx.origins.update({param: value for value, param in inner.items()})
        function.substitute(inner)
    return needs


def _definitions(function: Function) -> Iterable[Value]:
    for block in function.blocks:
        yield from block.params
        for instruction in block.instructions:
            yield from instruction.results


@contextmanager
def in_prologue(ctx: Context, unit: Unit) -> Iterator[None]:
    """What is built inside runs once, as the function starts. It must not branch."""
    outer, ctx.builder = ctx.builder, Builder(unit.function, unit.prologue, unit.function.start())
    try:
        yield
    finally:
        ctx.builder = outer
