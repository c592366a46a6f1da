"""The staging code under the solvers: the user's function as an IR function, and searches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from adsil.api.staging.packing import pack
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import unpack
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import handler_for
from adsil.frontend.core.refusals import limit
from adsil.frontend.core.registry import intrinsic
from adsil.frontend.core.savepoints import Savepoint
from adsil.frontend.core.values import BAD, Abandoned, Refusal, Scalar, Staged, is_numpy, scalar_of
from adsil.frontend.foreign.primitive import copies, end_with_call
from adsil.frontend.library import primitives
from adsil.frontend.python import recursion
from adsil.frontend.python.fallback import derivative_order
from adsil.frontend.staging import Outlined, outline
from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree, written_parameters
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import CompileError
from adsil.ir.module import Const, Function, Instruction, Value
from adsil.ir.types import F64, array_type
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.transforms import add_jvp
from adsil.passes.scalar.forks import resolve_forks

_ON_A_COPY = "work on a copy, as in y = np.maximum(y, 0)"


def primitive(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Staging code that the solvers call by its own name, less `ctx`."""
    return intrinsic()(handler)


@dataclass(eq=False)
class Model(Staged):
    """A function of floats and float arrays, staged once, with all else that it reads.

    `shapes` has for each result the sizes that are known before the call, or None for the others.
    """

    function: Function
    captures: Sequence[Value]
    shapes: tuple[tuple[Value | None, ...], ...]
    writes: tuple[int, ...] = ()  # the arguments that it changes, which it gets copies of
    probed: tuple[int, ...] = ()  # of a `tangent`: the captures that its last argument moves

    @property
    def arity(self) -> int:
        return len(self.function.params) - len(self.captures)

    def python_type(self) -> type:
        return FunctionType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if any(arg is BAD for arg in args):
            return BAD
        operands = [
            ctx.ir(arg, self.function.params[n].type)
            if not isinstance(arg, Array)
            else arg.value
            if arg.dense and n not in self.writes
            else copy_of(ctx.builder, arg.value)
            for n, arg in enumerate(args)
        ]
        values = ctx.builder.call(self.function, [*operands, *self.captures])
        results = tuple(map(partial(_staged, ctx), values, self.shapes))
        return results[0] if len(results) == 1 else results

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        shapes = tuple(tuple(None for _ in shape) for shape in self.shapes)
        return (self.function, shapes, self.writes, self.probed), self.captures

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Model:
        return cls(key[0], parts, *key[1:])


def _staged(ctx: Context, value: Value, known: Sequence[Value | None]) -> Any:
    if not value.type.is_array:
        return scalar_of(value, numpy=True)
    sizes = zip(known, ctx.builder.shape(value), strict=True)
    return Array(value, tuple(size or found for size, found in sizes), True)


def _outline(ctx: Context, body: Callable[[], Any], name: str) -> Outlined[Any]:
    with recursion.isolated(ctx):
        part = outline(ctx, body, name=f"library.{name}")
    resolve_forks(ctx.module, part.function)
    return part


@primitive
def order(ctx: Context) -> int:
    """The highest derivative that may be taken of the code here."""
    return derivative_order(ctx)


def unchanging(function: Any, *args: Any) -> Any:
    """A call for which SciPy would pass its own state, and so would see a change to that."""
    before = tuple([np.copy(primitives.detached(arg)) for arg in args])
    result = function(*args)
    for arg, old in zip(args, before, strict=True):
        is_same = np.array_equal(primitives.detached(arg), old, equal_nan=True)
        limit(is_same, "the function that this solver is given changes its argument", _ON_A_COPY)
    return result


@primitive
def writes_argument(ctx: Context, model: Model) -> bool:
    return bool(model.writes)


@primitive
def close(
    ctx: Context, function: Any, *examples: Any, deeper: int = 0, gets_copy: bool = False
) -> Model:
    """`function`, for arguments of just these shapes. It gives a float or a new float array.

    The solver itself takes `deeper` more derivatives of it than are taken of the solver. Unless it
    `gets_copy` in SciPy, the function is refused as soon as it changes an argument.
    """
    outer = {size for example in examples for size in getattr(example, "shape", ())}

    def parameter(example: Any) -> Any:
        if not isinstance(example, Array):
            return scalar_of(ctx.parameter(F64, ""), is_numpy(example))
        return Array(ctx.parameter(array_type(F64, example.rank), ""), example.shape, True)

    def body() -> tuple[list[Value], Any]:
        result = ctx.call(function, list(map(parameter, examples)))
        if result is BAD:
            raise Abandoned
        if not isinstance(result, Array):
            return [ctx.ir(result, F64)], ()
        sizes = (size if type(size) is Const or size in outer else None for size in result.shape)
        return [result.value if result.dense else copy_of(ctx.builder, result.value)], tuple(sizes)

    wanted = derivative_order(ctx)
    with derivative_order.replaced(ctx, wanted and wanted + deeper):
        part = _outline(ctx, body, "model")
    if not part.returns:
        given = [e.value if isinstance(e, Array) else ctx.ir(e, F64) for e in examples]
        end_with_call(ctx, part.function, [*given, *part.captures])
    written = written_parameters(ctx.module, part.function)
    if any(position >= len(examples) for position in written):
        message = "the function that this solver is given changes an array outside itself"
        raise Refusal(message, "make the array inside that function")
    if written and not gets_copy:
        checked = ctx.call(partial, [unchanging, function])
        return close(ctx, checked, *examples, deeper=deeper, gets_copy=True)  # type: ignore[no-any-return]
    if wanted and reaches(ctx.module, part.function.name, _answers_with_effects):
        message = "the function that this solver is given may not answer alike twice"
        raise Refusal(message, "draw random numbers, and read files, before calling the solver")
    return Model(part.function, part.captures, (part.extra,), tuple(written))


def _answers_with_effects(instruction: Instruction) -> bool:
    """A derivative calls the function again. A call in Python first says which outcome it had."""
    has_answer = instruction.op is ops.callback and len(instruction.results) > 1
    return has_answer and instruction.attrs.keys().isdisjoint(("pure", "observes", "subject"))


@primitive
def snapshot(ctx: Context, model: Model) -> Model:
    """One that later writes to the user's arrays do not reach."""
    return replace(model, captures=copies(ctx.builder, model.captures))


def _push_forward(ctx: Context, model: Model, wrt: Sequence[int], slope: Slope) -> Function | None:
    start = Savepoint(ctx)
    own = clone_tree(ctx.module, model.function, call_tree(ctx.module, [model.function]))
    try:
        return add_jvp(ctx.module, own, job_of(ctx).level, wrt, slope=slope)
    except CompileError:
        start.rewind(ctx)
        return None


@primitive
def tangent(
    ctx: Context, model: Model, *wrt: int, probing: bool = False, of_path: bool = False
) -> Model | None:
    """(arguments, a tangent for each of `wrt`) -> result, tangent. None if there is no derivative.

    With `probing` it takes one more vector, a tangent of its own `parameters`. It is the
    function's, unless `of_path`, and serves only searches, so it has no derivative itself.
    """
    push = partial(_push_forward, ctx, model, slope=Slope.PATH if of_path else Slope.FUNCTION)
    arity, count = model.arity, len(wrt)
    floats = [v.type.holds_floats and v.type.scalar is F64.scalar for v in model.captures]
    probed = [n for n, is_float in enumerate(floats) if is_float and probing]
    pushed = push([*wrt, *(arity + n for n in probed)])
    if pushed is None and probed:
        probed = [n for n in probed if push([arity + n])]
        pushed = push([*wrt, *(arity + n for n in probed)])
    if pushed is None:
        return None
    params = model.function.params
    extra = [*(params[n] for n in wrt), *[Value(array_type(F64, 1))] * probing]
    builder = wrapper(ctx.module, pushed, "ordered", [*params[:arity], *extra, *params[arity:]])
    own = builder.function.params
    given, captures = own[arity : arity + count], own[arity + len(extra) :]
    moved = [captures[n] for n in probed]
    for start, like in zip(vectors.offsets(builder, moved), moved, strict=False):
        given.append(vectors.piece(builder, own[arity + count], start, like))
    function = finish(builder, builder.call(pushed, [*own[:arity], *captures, *given]))
    return Model(function, model.captures, model.shapes * 2, model.writes, tuple(probed))


@primitive
def parameters(ctx: Context, model: Model) -> Array:
    """The floats that a probing `tangent` moves, end to end."""
    vector = vectors.join(ctx.builder, [model.captures[n] for n in model.probed])
    return Array.of(ctx.builder, vector, True, True)


@primitive
def search(ctx: Context, function: Any, *args: Any) -> Any:
    """`function(*args)`, which no derivative enters, so that it costs no tape and blames no one."""

    def body() -> tuple[list[Value], Any]:
        packed = pack(ctx, ctx.call(function, args), "the result")
        return copies(ctx.builder, packed.values), packed

    part = _outline(ctx, body, "search")
    if not part.returns:
        end_with_call(ctx, part.function, part.captures)
    part.function.attrs["no_derivative"] = "this solver was compiled for its value alone"
    results = ctx.builder.call(part.function, part.captures)
    return unpack(ctx, part.extra, [detached(ctx, value) for value in results])


def detached(ctx: Context, value: Value) -> Value:
    """Where no derivative is expected it stays attached, so that one would be an error."""
    if not (value.type.holds_floats and derivative_order(ctx)):
        return value
    detach = partial(ctx.builder.op, ops.detach)
    return copy_of(ctx.builder, value, detach) if value.type.is_array else detach(value)


@dataclass(eq=False)
class Series(Staged):
    """Floats that a search collects. Unlike a list's, its layout is known at the first attempt."""

    growing: vectors.Growing

    def python_type(self) -> type:
        return object

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self, ()

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        return key


@primitive
def new_series(ctx: Context) -> Series:
    return Series(vectors.Growing(ctx.module, ctx.builder, F64))


@primitive
def record(ctx: Context, series: Series, value: Any) -> None:
    """Add a number, or all of an array."""
    builder, append = ctx.builder, partial(series.growing.append, ctx.builder)
    if isinstance(value, Array):
        builder.for_each(value.shape, lambda index: append(builder.read(value.value, *index)))
    else:
        append(ctx.ir(value, F64))


@primitive
def recorded(ctx: Context, series: Series) -> Array:
    return Array.of(ctx.builder, series.growing.finish(ctx.builder), True, True)


@primitive
def counted(ctx: Context, count: Any) -> Any:
    """`range(count)`, for a loop that is too large to be worth unrolling."""
    return ctx.call(range, [Scalar(ctx.builder.op(ops.copy, ctx.ir(count)))])


@primitive
def is_guarded(ctx: Context) -> bool:
    """Whether the program might catch an error from a model, which leaves its function at once."""
    errors = (ValueError, ZeroDivisionError, OverflowError, RuntimeError)
    return any(handler_for(ctx.control.try_scope, error) for error in errors)
