"""Batching rules for instructions that run once for all lanes, on uniform or wide operands."""

from __future__ import annotations

from typing import Protocol

from adsil.ir import ops
from adsil.ir.build import arrays
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import pick
from adsil.ir.module import Instruction, Value
from adsil.ir.types import TAPE
from adsil.passes.batch.flows import content_of
from adsil.passes.batch.runs import RunContext, slot_count, slot_of
from adsil.passes.batch.uniformity import UNIFORM, WIDE, LaneForm

_OTHER_SIDE = {"left": "right", "right": "left", "both": "both"}


class OnceContext(RunContext, Protocol):
    """The function that such an instruction is part of."""

    builder: Builder

    def as_form(self, value: Value, form: LaneForm, like: Value) -> Value: ...

    def define(self, value: Value, made: Value, form: LaneForm) -> None: ...


def emit_whole(site: OnceContext, instruction: Instruction) -> None:
    builder, op, attrs = site.builder, instruction.op, instruction.attrs
    batch, share = site.lanes.batch, site.lanes.share
    operands = [site.held(operand) for operand in instruction.operands]
    forms = [batch.uniformity.of(value) for value in (*instruction.operands, *instruction.results)]
    if op is ops.axis_size and batch.axis.owns(instruction):
        site.define(instruction.result, share.size, UNIFORM)
    elif op is ops.alloc_tape:
        site.define(instruction.result, builder.op(op), forms[0])
    elif operands and operands[0].type is TAPE and op not in (ops.return_, ops.call, ops.address):
        _on_tape(site, instruction, operands)
    elif op is ops.alloc_shadow:
        _shadows(site, instruction)
    elif op is ops.matmul and forms[0] is WIDE:
        _matmul(builder, instruction, *operands)
    elif op in (ops.alloc_array, ops.reshape) and forms[-1] is WIDE:
        site.define(instruction.result, builder.op(op, *operands, share.lanes, **attrs), WIDE)
    elif op is ops.view and forms[0] is WIDE:
        _, origin, shape, steps = ops.view_parts([instruction.operands[0], *operands[1:]])
        steps = [*([*step, ZERO] for step in steps), [*[ZERO] * len(origin), ONE]]
        numbers = [*origin, ZERO, *shape, share.lanes, *(n for step in steps for n in step)]
        site.define(instruction.result, builder.op(op, operands[0], *numbers), WIDE)
    else:
        made = builder.emit(op, *operands, **attrs).results
        for result, value in zip(instruction.results, made, strict=True):
            site.define(result, value, UNIFORM)


def _on_tape(site: OnceContext, instruction: Instruction, operands: list[Value]) -> None:
    builder, op, uniformity = site.builder, instruction.op, site.lanes.batch.uniformity
    tape = instruction.operands[0]
    if op is ops.undo or op is ops.redo:  # no debugger sees the variables of lanes in step
        return
    if "field" in instruction.attrs:
        content, form = content_of(instruction), uniformity.of_field(instruction)
        address, attrs = slot_of(builder, site, instruction, operands[1])
        if op is ops.get:
            held, own = builder.op(op, operands[0], address, **attrs), uniformity.of(content)
            site.define(content, site.lanes.convert(held, form, own, content), own)
        else:
            builder.emit(op, operands[0], address, site.as_form(content, form, content), **attrs)
        return
    if uniformity.of(tape) is WIDE:
        operands[1:] = [builder.index_op(ops.mul, count, site.stride) for count in operands[1:]]
    for made in builder.emit(op, *operands, **instruction.attrs).results:
        site.define(instruction.result, slot_count(builder, site, tape, made), UNIFORM)


def _shadows(site: OnceContext, instruction: Instruction) -> None:
    builder, of = site.builder, site.lanes.batch.uniformity.of
    pairs = list(zip(instruction.operands, instruction.results, strict=True))
    if alike := [(array, shadow) for array, shadow in pairs if of(array) is of(shadow)]:
        made = builder.emit(ops.alloc_shadow, *(site.held(array) for array, _ in alike)).results
        for (_, shadow), value in zip(alike, made, strict=True):
            site.define(shadow, value, of(shadow))
    for array, shadow in pairs:
        if of(array) is not of(shadow):
            shape = [*builder.shape(site.held(array)), site.lanes.share.lanes]
            site.define(
                shadow,
                builder.op(ops.alloc_array, *shape, type=shadow.type.element, shadow=True),
                WIDE,
            )


def _matmul(builder: Builder, matmul: Instruction, product: Value, a: Value, b: Value) -> None:
    """With one wide factor, the lanes are the columns of a product for each row or column."""
    attrs, axis = dict(matmul.attrs), 1
    if a.type.rank > b.type.rank:
        a, b, axis = arrays.transposed(builder, b), a, 0
        attrs.update({key: _OTHER_SIDE[attrs[key]] for key in ["derivative"] if key in attrs})

    def multiply(index: list[Value]) -> None:
        parts = [pick(builder, array, axis, index[0]) for array in (product, b)]
        builder.emit(ops.matmul, parts[0], a, parts[1], **attrs)

    builder.for_each([builder.shape(product)[axis]], multiply)
