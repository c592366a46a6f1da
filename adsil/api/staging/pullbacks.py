"""`vjp` in compiled code, and pullbacks that pass between it and Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from adsil.api.staging.packing import Packer, floats_like
from adsil.api.staging.regions import Region, enclose, slope_wanted
from adsil.api.staging.results import split_shown
from adsil.api.staging.sealed import Handle
from adsil.api.staging.transforms import job_of
from adsil.api.staging.unpacking import as_cotangent, derivative, unravel
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.values import Staged
from adsil.frontend.foreign.primitive import call_python, copies
from adsil.frontend.python.fallback import derivative_order
from adsil.frontend.python.objects import outside
from adsil.ir import ops
from adsil.ir.analysis.memory import written_parameters
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import vectors
from adsil.ir.build.arrays import converted
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Instruction, Value
from adsil.ir.types import F64, TAPE, array_type
from adsil.passes.autodiff.transforms import add_vjp

_VECTOR = array_type(F64, 1)


class Origin(NamedTuple):
    """Of a pullback that can be made again, since its function has no effects."""

    function: Function
    wrt: tuple[int, ...]
    outputs: tuple[int, ...]
    order: int  # of the derivatives round it
    site: Hashable  # which is in the plan once its operands are kept


@dataclass(eq=False)
class StagedPullback(Staged):
    """`inputs` and `outputs` are trees with None for all but floats."""

    apply: Function
    tape: Value
    inputs: Any
    outputs: Any
    origin: Origin | None
    operands: tuple[Value, ...]

    def python_type(self) -> type:
        return FunctionType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if len(args) != 1 or kwargs:
            throw(ctx, TypeError, "a pullback takes one cotangent, in the structure of the result")
        cotangents = floats_like(ctx, self.outputs, args[0], "cotangent", conjugate=True)
        apply, tape = self._at_hand(ctx)
        gradients = ctx.builder.call(apply, [tape, *cotangents])
        packer = Packer(ctx)
        inputs = packer.finish(packer.add(self.inputs, "inputs"))
        return as_cotangent(ctx, inputs, derivative(ctx, inputs, gradients))

    def _at_hand(self, ctx: Context) -> tuple[Function, Value]:
        """Neither a later derivative nor its remedy can use a tape from outside."""
        origin = self.origin
        if origin is None or derivative_order(ctx) <= origin.order:
            return self.apply, self.tape
        if not self.operands:
            ctx.attempt.require_sites([origin.site])
            return self.apply, self.tape
        forward, apply = _add_vjp(ctx, origin.function, origin.wrt, origin.outputs)
        return apply, ctx.builder.call(forward, copies(ctx.builder, self.operands))[-1]

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return (self.apply, self.origin), (self.tape, self.inputs, self.outputs, *self.operands)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> StagedPullback:
        return cls(key[0], parts[0], parts[1], parts[2], key[1], tuple(parts[3:]))


def _add_vjp(
    ctx: Context, function: Function, wrt: Sequence[int], outputs: Sequence[int]
) -> tuple[Function, Function]:
    job, slope = job_of(ctx), slope_wanted(ctx)
    job.has_gradient = True
    return add_vjp(ctx.module, function, job.level, wrt, outputs, slope, job.checkpoint)


def _origin(ctx: Context, region: Region) -> Origin | None:
    """Copies of its operands must serve as well as they, so none may be a list or be shared."""
    function, module = region.function, ctx.module
    if not region.operands or any(value.type is TAPE for value in region.operands):
        return None
    if "distinct" not in function.attrs and written_parameters(module, function):
        return None
    if reaches(module, function.name, _has_effects):
        return None
    site = "made again", ctx.position.site()
    return Origin(function, tuple(region.wrt), tuple(region.outputs), derivative_order(ctx), site)


def _has_effects(instruction: Instruction) -> bool:
    is_call = instruction.op is ops.callback and "pure" not in instruction.attrs
    return is_call or instruction.op is ops.tap


def _forward(ctx: Context, function: Any, primals: Sequence[Any], has_aux: bool) -> Any:
    split = partial(split_shown, ctx, function, has_aux)
    region = enclose(ctx, function, primals, {}, range(len(primals)), split)
    origin = _origin(ctx, region)
    kept = (
        copies(ctx.builder, region.operands)
        if origin and origin.site in ctx.attempt.plan.sites
        else ()
    )
    forward, apply = _add_vjp(ctx, region.function, region.wrt, region.outputs)
    *results, tape = ctx.builder.call(forward, region.operands)
    value, aux = region.finish(results)
    likes = [derivative(ctx, p, p.float_values) for p in (region.inputs, region.output)]
    return region, (
        value,
        StagedPullback(apply, tape, likes[0], likes[1], origin, tuple(kept)),
        *[aux] * has_aux,
    )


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
