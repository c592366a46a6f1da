"""Peepholes on arrays: an access through a view becomes one to its base, and `len` a size."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.affine import size_operand
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import ABSENT, Instruction, Value
from adsil.passes.scalar.peepholes.algebra import literal, made_by
from adsil.passes.scalar.rewriter import FALSE, TRUE, Peephole, Rewriter


def _shifted(
    r: Rewriter, origin: Sequence[Value], index: Sequence[Value], view: ops.ViewParts[Value]
) -> list[Value]:
    """`origin + sum(index[k] * view.steps[k])`."""
    position = list(origin)
    for count, step in zip(index, view.steps, strict=True):
        for axis, stride in enumerate(step):
            distance = r.index_op(ops.mul, count, stride)
            position[axis] = r.index_op(ops.add, position[axis], distance)
    return position


def _len(r: Rewriter, instruction: Instruction) -> Value | None:
    array, axis = instruction.operands[0], instruction.attrs.get("axis", 0)
    while (made := array.definition) is not None and made.op is ops.alloc_shadow:
        array = made.operands[made.results.index(array)]
    instruction.operands, instruction.attrs = [array], {"axis": axis} if axis else {}
    return size_operand(array, axis)


def _has_shape(array: Value, shape: Sequence[Value]) -> bool:
    def is_size(value: Value, axis: int) -> bool:
        asked = value.definition
        if asked is not None and asked.op is ops.len_ and asked.operands[0] is array:
            return bool(asked.attrs.get("axis", 0) == axis)
        return value is size_operand(array, axis)

    return len(shape) == array.type.rank and all(map(is_size, shape, range(len(shape))))


def _view(r: Rewriter, instruction: Instruction) -> Value | None:
    view = ops.view_parts(instruction.operands)
    if inner_operands := made_by(view.base, ops.view):
        inner = ops.view_parts(inner_operands)
        origin = _shifted(r, inner.origin, view.origin, inner)
        steps = [_shifted(r, [ZERO] * len(origin), step, inner) for step in view.steps]
        view = ops.ViewParts(inner.base, origin, view.shape, steps)
        instruction.operands = [inner.base, *origin, *view.shape, *(s for x in steps for s in x)]
    is_whole = (
        all(start is ZERO for start in view.origin)
        and _has_shape(view.base, view.shape)
        and all(
            stride is (ONE if j == k else ZERO)
            for k, step in enumerate(view.steps)
            for j, stride in enumerate(step)
        )
    )
    return view.base if is_whole else None


def _reshape(r: Rewriter, instruction: Instruction) -> Value | None:
    array, *shape = instruction.operands
    array = (made_by(array, ops.reshape) or [array])[0]
    instruction.operands = [array, *shape]
    return array if _has_shape(array, shape) else None


def _is_dense(r: Rewriter, instruction: Instruction) -> Value | None:
    made = instruction.operands[0].definition
    return TRUE if made is not None and made.op in (ops.alloc_array, ops.reshape) else None


def _overlap(r: Rewriter, instruction: Instruction) -> Value | None:
    a, b = map(base_of, instruction.operands)
    fresh = [x.definition is not None and x.definition.op is ops.alloc_array for x in (a, b)]
    given = [x in r.function.params for x in (a, b)]
    if a is b or not all(map(max, fresh, given)):
        return None
    return FALSE if any(fresh) or "distinct" in r.function.attrs else None


def _access(r: Rewriter, instruction: Instruction) -> None:
    array = instruction.operands[0]
    if array.definition is None or not array.type.is_array:
        return
    index = instruction.operands[1 : 1 + array.type.rank]
    if instruction.may_fail:
        for axis, value in enumerate(index):
            position, size = literal(value), size_operand(array, axis)
            if position is None or size is None or not 0 <= position < (literal(size) or 0):
                return  # only the view knows the bounds
        instruction.attrs = {**instruction.attrs, "unchecked": True}
    if operands := made_by(array, ops.view):
        view = ops.view_parts(operands)
        stored = instruction.operands[1 + len(index) :]
        instruction.operands = [view.base, *_shifted(r, view.origin, index, view), *stored]
        instruction.attrs = {**instruction.attrs, "unchecked": True}


def _accumulate(r: Rewriter, instruction: Instruction) -> Value | None:
    _access(r, instruction)
    is_idle = instruction.operands[-1] in ABSENT and not instruction.may_fail
    return TRUE if is_idle else None


def _alloc_array(r: Rewriter, instruction: Instruction) -> None:
    sizes = [0 if made_by(size, ops.len_) else literal(size) for size in instruction.operands]
    if sizes and all(size is not None and size >= 0 for size in sizes):
        instruction.attrs = {**instruction.attrs, "unchecked": True}


PEEPHOLES: dict[ops.Op, Peephole] = {
    ops.len_: _len,
    ops.view: _view,
    ops.reshape: _reshape,
    ops.is_dense: _is_dense,
    ops.overlap: _overlap,
    ops.get: _access,
    ops.set_: _access,
    ops.accumulate: _accumulate,
    ops.alloc_array: _alloc_array,
}
