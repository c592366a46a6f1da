"""IR functions while they are built, and what makes them complete."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.control import TryScope
from adsil.frontend.core.output import Unit
from adsil.frontend.core.sources import Place
from adsil.frontend.core.values import PathEnded, Refusal
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Const, Function, Value
from adsil.ir.source import Frame

Body = Callable[[], tuple[Sequence[Value], Any]]


class Ended(PathEnded):
    """A body never returns, and has this to report all the same."""

    def __init__(self, extra: Any) -> None:
        self.extra = extra


def build(
    ctx: Context, body: Body, name: str, place: Place | None, recursive: bool = False
) -> Unit:
    """Stage a body into a new function. Without a place, it is where the caller is."""
    outer, here = ctx.builder, ctx.builder.loc
    frame = Frame(*place) if place else Frame(name, here.file, here.line, here.column)
    function = ctx.module.add(Function(name, (), (), frame))
    is_routine = ctx.position.in_library and not recursive  # which other calls will share
    unit = Unit(function, ctx.state.tick(), place, recursive, None if is_routine else _open(ctx))
    unit.finished_with = ctx.output.unit.finished_with if recursive else unit.clock
    unit.outer = ctx.output.unit
    saved = (
        ctx.output.unit,
        ctx.control.try_scope,
        ctx.loops.open,
        ctx.state.now,
        ctx.position.in_library,
        ctx.position.node,
    )
    ctx.output.unit, ctx.control.try_scope, ctx.loops.open = unit, None, []
    ctx.builder = Builder.at_entry(function)
    ctx.position.callers.append(here)
    try:
        run(ctx, unit, body)
    finally:
        ctx.position.callers.pop()
        ctx.builder = outer
        (
            ctx.output.unit,
            ctx.control.try_scope,
            ctx.loops.open,
            version,
            ctx.position.in_library,
            ctx.position.node,
        ) = saved
        ctx.state.move(version)
    if recursive:
        ctx.output.unfinished.append(unit)
    return unit


def _open(ctx: Context) -> TryScope | None:
    """Every handler that is open here, in this function or in its callers."""
    starts = filter(None, (ctx.control.try_scope, ctx.output.unit.try_outside))
    handlers = [h for start in starts for scope in start.outwards() for h in scope.handlers]
    return TryScope(handlers, None, None) if handlers else None


def run(ctx: Context, unit: Unit, body: Body) -> None:
    try:
        results, unit.extra = body()
        for finish in list(unit.epilogue.values()):
            finish()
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


def close(ctx: Context, functions: list[Function]) -> dict[Function, dict[Value, None]]:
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
        ctx.output.origins.update({param: value for value, param in inner.items()})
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
