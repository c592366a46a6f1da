"""Transposition rules: the reverse of each instruction. Operands may be primal values."""

from __future__ import annotations

from collections.abc import Callable

from adsil.ir import ops
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import arrays
from adsil.ir.module import Block, Edge, Function, Instruction, Value, absent, const
from adsil.passes.autodiff import rules
from adsil.passes.autodiff.derivatives import (
    any_present,
    as_numbers,
    clear,
    no_derivative,
    require_same_shape,
    rule_result,
)
from adsil.passes.autodiff.reverse import ordered
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.autodiff.reverse.sweep import Sweep
from adsil.passes.autodiff.shadows import read


def _scalar(sweep: Sweep, instruction: Instruction) -> None:
    builder, primal, adjoints = sweep
    overflows = instruction in primal.activity.overflowing
    if instruction.result in adjoints.active:
        adjoint = adjoints.take(instruction.result)
        for position, operand in rules.inputs(instruction):
            if operand in adjoints.active and adjoint is not absent(adjoint.type):
                passed = rules.apply_rule(builder, instruction, position, adjoint, overflows)
                adjoints.add(operand, passed)


def _get(sweep: Sweep, load: Instruction) -> None:
    builder, primal, adjoints = sweep
    if load.result in adjoints.active:
        adjoint = adjoints.take(load.result)
        if adjoint is not absent(adjoint.type) and primal.activity.is_active_access(load):
            memory, *index = load.operands
            attrs = primal.fields.attrs(load)
            builder.emit(ops.accumulate, primal.twin(memory), *index, adjoint, **attrs)


def _store(sweep: Sweep, store: Instruction) -> None:
    builder, primal, adjoints = sweep
    memory, *index, value = store.operands
    if value.type.is_float and primal.activity.is_active_access(store):
        address, attrs = [primal.twin(memory), *index], primal.fields.attrs(store)
        if value in adjoints.active:
            adjoints.add(value, read(builder, address, value.type, attrs))
        if store.op is ops.set_:
            builder.emit(ops.set_, *address, absent(value.type), **attrs)
    if store in primal.overwritten:
        if offset := store.attrs.get("offset"):
            index = [builder.index_op(ops.add, index[0], offset)]
        builder.emit(ops.undo, sweep.tape, memory, *index, primal.overwritten[store])


def _matmul(sweep: Sweep, matmul: Instruction) -> None:
    builder, primal, _ = sweep
    product, left, right = map(primal.twin, matmul.operands)
    if factor := primal.factors.get((matmul, 2)):
        kind = rules.product_kind(matmul, kept="right", derivative="left")
        builder.emit(ops.matmul, left, product, arrays.transposed(builder, factor), derivative=kind)
    if factor := primal.factors.get((matmul, 1)):
        kind = rules.product_kind(matmul, kept="left", derivative="right")
        builder.emit(
            ops.matmul, right, arrays.transposed(builder, factor), product, derivative=kind
        )


def _allocation(sweep: Sweep, instruction: Instruction) -> None:
    """Leave the shadows of new arrays as the next run of the pullback must find them."""
    primal = sweep.primal
    for result in instruction.results:
        if result in primal.active:
            sweep.adjoints.take(result)
        elif primal.plan.repeatable and result in primal.twins and result.type.is_array:
            clear(sweep.builder, primal.twins[result])


def _call(sweep: Sweep, call: Instruction) -> None:
    callee, extra = sweep.primal.calls.get(call, (None, []))
    if isinstance(callee, Derivative):
        _call_pullback(sweep, call, callee, *extra)
        return
    if callee is not None:
        _call_rule(sweep, call, callee, extra)
    _allocation(sweep, call)


def _call_pullback(sweep: Sweep, call: Instruction, callee: Derivative, position: Value) -> None:
    builder, _, adjoints = sweep
    results = [call.results[n] for n in callee.results]
    seeds = [adjoints.take(result) for result in results if result.type.is_float]
    args = [arg for n in callee.params if (arg := call.operands[1 + n]).type.is_float]
    handed = [call.operands[n] for n in callee.handed]
    returned = builder.call(callee.pullback, [sweep.tape, position, *seeds, *handed])
    for arg, adjoint in zip(args, returned, strict=True):
        adjoints.add(arg, adjoint)


def _call_rule(sweep: Sweep, call: Instruction, rule: Function, residuals: list[Value]) -> None:
    """Apply a written rule. A replay, or one in Python, is skipped if no derivative reaches it."""
    builder, primal, adjoints = sweep
    results = [r for r in call.results[: len(call.results) - len(residuals)] if r.type.holds_floats]
    seeds = [
        adjoints.peek(r) if r.type.is_float else primal.twins.get(r) or no_derivative(builder, r)
        for r in results
    ]
    args = [arg for arg in call.operands if arg.type.holds_floats]
    scalars = [arg for arg in args if arg.type.is_float]
    is_awaited = reaches(primal.plan.module, rule.name, lambda i: i.op in ops.ORDERED)
    present = const(True) if is_awaited else any_present(builder, seeds)
    is_linear = "linear" in rule.attrs
    is_python = "raw" not in rule.attrs and reaches(
        primal.plan.module, rule.name, lambda i: i.op is ops.callback
    )
    reached = present if is_linear or is_python else const(True)

    def convert(number: Value) -> Value:
        return number if is_linear else rule_result(builder, present, number)

    apply = builder.function.add_block("rule")
    after = Block("ruled", [Value(arg.type) for arg in scalars])
    builder.cond_br(reached, Edge(apply), Edge(after, [absent(arg.type) for arg in scalars]))
    builder.block = apply
    if "raw" not in rule.attrs:
        seeds = [as_numbers(builder, seed) for seed in seeds]
    passed = []
    for arg, cotangent in zip(args, builder.call(rule, residuals + seeds), strict=True):
        if arg.type.is_float:
            passed.append(convert(cotangent))
        elif arg in primal.twins:
            require_same_shape(builder, cotangent, primal.twins[arg], "a rule's cotangent")
            arrays.transfer(builder, ops.accumulate, primal.twins[arg], cotangent, convert)
    builder.br(after, passed)
    builder.function.blocks.append(after)
    builder.block = after
    for arg, adjoint in zip(scalars, after.params, strict=True):
        adjoints.add(arg, adjoint)


def _observe(sweep: Sweep, instruction: Instruction) -> None:
    value, *others = instruction.operands
    if "pure" in instruction.attrs and value.type.is_array and value not in sweep.primal.twins:
        return
    observer = sweep.primal.plan.module.functions[instruction.attrs["observer"]]
    adjoint = sweep.primal.twin(value) if value.type.is_array else sweep.adjoints.peek(value)
    sweep.builder.call(observer, [adjoint, *others])


def _ordered(sweep: Sweep, instruction: Instruction) -> None:
    ordered.pull_back(sweep, instruction)
    _allocation(sweep, instruction)


def _constant(sweep: Sweep, instruction: Instruction) -> None:
    for result in instruction.results:
        if result in sweep.adjoints.active:
            sweep.adjoints.take(result)


REVERSES: dict[ops.Op, Callable[[Sweep, Instruction], None]] = {
    **dict.fromkeys(rules.RULES, _scalar),
    **dict.fromkeys(ops.ORDERED, _ordered),
    ops.get: _get,
    ops.set_: _store,
    ops.accumulate: _store,
    ops.matmul: _matmul,
    ops.alloc_array: _allocation,
    ops.alloc_shadow: _allocation,
    ops.callback: _allocation,
    ops.call: _call,
    ops.on_adjoint: _observe,
    # A view's shadow is a view of its base's, and to settle an array leaves its derivative alone.
    **dict.fromkeys((ops.view, ops.reshape, ops.settle_array), _constant),
}


def reverse(sweep: Sweep, instruction: Instruction) -> None:
    if instruction.op not in REVERSES:
        sweep.primal.activity.require_inactive(instruction, "reverse")
    REVERSES.get(instruction.op, _constant)(sweep, instruction)
