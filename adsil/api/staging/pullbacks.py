"""`vjp` in compiled code, and pullbacks that pass between it and Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from adsil.api.staging.packing import Packer, floats_like
from adsil.api.staging.regions import Region, enclose, slope_wanted
from adsil.api.staging.results import split_shown
from adsil.api.staging.sealed import Handle
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import as_cotangent, derivative, unravel
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.values import Staged
from adsil.frontend.foreign.primitive import call_python
from adsil.frontend.python.objects import outside
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.build.arrays import converted
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Value
from adsil.ir.types import F64, TAPE, array_type
from adsil.passes.autodiff.transforms import add_vjp

_VECTOR = array_type(F64, 1)


@dataclass(eq=False)
class StagedPullback(Staged):
    """`inputs` and `outputs` are trees with None for all but floats."""

    apply: Function
    tape: Value
    inputs: Any
    outputs: Any

    def python_type(self) -> type:
        return FunctionType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if len(args) != 1 or kwargs:
            throw(ctx, TypeError, "a pullback takes one cotangent, in the structure of the result")
        cotangents = floats_like(ctx, self.outputs, args[0], "cotangent", conjugate=True)
        gradients = ctx.builder.call(self.apply, [self.tape, *cotangents])
        packer = Packer(ctx)
        inputs = packer.finish(packer.add(self.inputs, "inputs"))
        return as_cotangent(ctx, inputs, derivative(ctx, inputs, gradients))

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.apply, (self.tape, self.inputs, self.outputs)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> StagedPullback:
        return cls(key, *parts)


def _forward(ctx: Context, function: Any, primals: Sequence[Any], has_aux: bool) -> Any:
    split = partial(split_shown, ctx, function, has_aux)
    region = enclose(ctx, function, primals, {}, range(len(primals)), split)
    job, slope = job_of(ctx), slope_wanted(ctx)
    job.has_gradient = True
    forward, apply = add_vjp(
        ctx.module, region.function, job.level, region.wrt, region.outputs, slope, job.checkpoint
    )
    *results, tape = ctx.builder.call(forward, region.operands)
    value, aux = region.finish(results)
    likes = [derivative(ctx, p, p.float_values) for p in (region.inputs, region.output)]
    return region, (value, StagedPullback(apply, tape, *likes), *[aux] * has_aux)


def vjp(ctx: Context, f: Any, *primals: Any, has_aux: Any = False) -> Any:
    return _forward(ctx, f, primals, bool(ctx.constant(has_aux, "has_aux")))[1]


def flat_vjp(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], has_aux: bool
) -> tuple[Any, ...]:
    """As `vjp`, but with the fields of Python's `Pullback` in place of the pullback."""
    region, (value, pullback, *aux) = _forward(ctx, function, args, has_aux)
    tape, apply = _on_vectors(ctx, region, pullback)
    return value, (pullback.inputs, pullback.outputs, Handle(tape), Handle(apply)), *aux


def _on_vectors(ctx: Context, region: Region, pullback: StagedPullback) -> tuple[Value, Function]:
    """A tape that adds the outputs' sizes, and a function of it from one vector to another."""
    outputs, builder = region.output.float_values, ctx.builder
    kept = [pullback.tape, *(size for output in outputs for size in builder.shape(output))]
    slots = [{"field": ctx.module.new_field(), "offset": n} for n in range(len(kept))]
    tape = builder.op(ops.alloc_tape)
    builder.emit(ops.grow, tape, len(kept))
    for value, slot in zip(kept, slots, strict=True):
        builder.emit(ops.set_, tape, 0, value, **slot)

    params = [Value(TAPE, "tape"), Value(_VECTOR, "cotangent")]
    inner = wrapper(ctx.module, pullback.apply, "flat", params)
    given, flat = inner.function.params
    found = (
        inner.op(ops.get, given, 0, type=value.type, **slot)
        for value, slot in zip(kept, slots, strict=True)
    )
    arguments = [next(found), *_pieces(inner, flat, outputs, list(found))]
    return tape, finish(inner, [vectors.join(inner, inner.call(pullback.apply, arguments))])


def _pieces(builder: Builder, flat: Value, likes: list[Value], sizes: list[Value]) -> list[Value]:
    pieces, remaining = [], iter(sizes)
    start: Value = ZERO
    for like in likes:
        shape = [next(remaining) for _ in range(like.type.rank)]
        is_array = like.type.is_array
        piece = (
            vectors.cut(builder, flat, (start, shape)) if is_array else builder.read(flat, start)
        )
        pieces.append(converted(builder, piece, like.type.scalar))
        start = builder.index_op(ops.add, start, vectors.product(builder, shape))
    return pieces


def call_outer_pullback(
    ctx: Context, pullback: object, apply: Callable[..., object], cotangent: Any
) -> Any:
    """Call a pullback that was made in Python, through the host `apply`."""
    inputs, outputs = outside.read(ctx, "attribute", pullback, "shapes")
    flat = vectors.join(
        ctx.builder, floats_like(ctx, outputs, cotangent, "cotangent", conjugate=True)
    )
    (gradient,) = call_python(ctx, apply, [flat], [_VECTOR])
    packer = Packer(ctx)
    packed = packer.finish(packer.add(inputs, "inputs"))
    return as_cotangent(ctx, packed, unravel(ctx, packed, gradient, keep=False))
