"""Between vectors that overlap at unequal strides, NumPy may copy what it has just written."""

from __future__ import annotations

from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.sizes import sizes_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.refusals import require
from adsil.frontend.core.values import Refusal, scalar_of
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Value

_SMEARED = (
    "these vectors overlap at unequal strides, so NumPy would copy what it has overwritten",
    "assign a .copy() of the right-hand side",
)


def require_clean_copy(ctx: Context, target: Array, source: Array) -> None:
    if target.rank != 1 or source.rank != 1 or ctx.position.in_library:
        return
    (base, *written), (other, *read) = _line(target), _line(source)
    sizes = sizes_of(ctx)
    if base is not other:
        if not (target.dense and source.dense) and _are_given(ctx, base, other):
            op, pair = ctx.builder.op, (target.value, source.value)
            is_parallel = ctx.builder.cmp("eq", *(op(ops.address, v, axis=0) for v in pair))
            is_apart = op(ops.not_, op(ops.overlap, *pair))
            require(ctx, op(ops.or_, is_parallel, is_apart), Refusal(*_SMEARED))
        return
    if sizes.same_shape(written[1], read[1]):
        return
    shape = ctx.builder.shape(base)
    strides = [[sizes.product(shape[axis + 1 :])] for axis in range(len(shape))]
    places = [sizes.affine([ZERO], strides, index)[0] for index in (*written, *read)]
    is_plain = len(shape) == 1 or scalar_of(ctx.builder.op(ops.is_dense, base))
    numbers = map(scalar_of, (source.shape[0], *places))
    require(ctx, ctx.call(_is_clean, [*numbers, is_plain]), Refusal(*_SMEARED))


def _are_given(ctx: Context, *arrays: Value) -> bool:
    """Whether these are parameters, both of a function whose own may overlap or both of blocks."""
    bases, function = [base_of(array) for array in arrays], ctx.function
    count = sum(base in function.params for base in bases)
    may_meet = not count or (count == len(bases) and "distinct" not in function.attrs)
    return may_meet and all(base.definition is None for base in bases)


def _line(vector: Array) -> tuple[Value, list[Value], list[Value]]:
    """The memory that a vector lies in, with its first index and its step there."""
    made = vector.value.definition
    if made is None or made.op is not ops.view:
        return vector.value, [ZERO], [ONE]
    parts = ops.view_parts(made.operands)
    return parts.base, list(parts.origin), list(parts.steps[0])


def _is_clean(n: int, to: int, to_step: int, start: int, step: int, knows_order: bool) -> bool:
    """Whether each element is read before it is written, in the direction that NumPy takes."""
    if to_step == 0 or (knows_order and to_step * step < 0):
        return True
    if to_step < 0:
        to, to_step, start, step = to + (n - 1) * to_step, -to_step, start + (n - 1) * step, -step
    backwards = start < to < start + n * step
    for read in range(n):
        written, rest = divmod(start + read * step - to, to_step)
        is_early = (written > read) == backwards or not knows_order
        if rest == 0 and 0 <= written < n and written != read and is_early:
            return False
    return True
