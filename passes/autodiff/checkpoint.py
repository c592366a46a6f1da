"""Checkpointing: trades a second run of a long loop for a tape of about the square root's size.

Before each outermost loop goes another, which runs its iterations in ever longer segments. A
segment's derivative rule keeps only the segment's inputs, and runs it again, with a tape, when its
turn comes in the pullback. The loop as written then runs the last, incomplete, segment.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.builder import ONE, Builder
from adsil.ir.clone import clone_function
from adsil.ir.module import Const, Edge, Function, Module, Symbol, Value, const
from adsil.ir.normalise import normalise
from adsil.ir.types import F64, I64
from adsil.passes import pipelines
from adsil.passes.autodiff import arrays
from adsil.passes.autodiff.activity import Request, float_positions, holds_floats
from adsil.passes.autodiff.calling import finish, run_forward, run_pullback, wrapper
from adsil.passes.autodiff.reverse import differentiate
from adsil.passes.autodiff.segments import Inputs, loop_inputs, outline_segment
from adsil.passes.base import Level

# Segment k does k * (LEAST_WORK + the size of its arrays) units of work, which balances the
# checkpoints' memory against one segment's tape whatever the trip count turns out to be.
LEAST_WORK = 16
FEW_TRIPS = 16  # a loop this short leaves checkpointing to the loops inside it


def checkpoint_loops(module: Module, function: Function) -> None:
    normalise(function)
    loops, aliasing = Loops(function), Aliasing([function], module)
    chosen, pending = [], list(loops.root.children)
    for loop in pending:
        inputs = None if _is_short(loop, loops) else loop_inputs(module, loop, loops, aliasing)
        if inputs is None or not _carries_floats(loop, inputs):
            pending += loop.children if loop.parent is loops.root and inputs is None else []
        else:
            chosen.append((loop, inputs, outline_segment(function, loop, loops, inputs)))
    for loop, inputs, segment in chosen:
        _add_rule(module, module.add(segment), len(loop.header.params), inputs)
        _run_segments_first(function, loop, inputs, segment)


def _is_short(loop: Loop, loops: Loops) -> bool:
    counter = loops.counter(loop)
    if counter is None or not isinstance(counter.start, Const):
        return False
    limit = counter.limit
    return isinstance(limit, Const) and abs(limit.value - counter.start.value) < FEW_TRIPS


def _carries_floats(loop: Loop, inputs: Inputs) -> bool:
    """Whether it steps a state. Mapping one array to another needs no tape beyond their size."""
    carried = any(holds_floats(param.type) for param in loop.header.params)
    return carried or bool(loop.children and inputs.written)


def _run_segments_first(function: Function, loop: Loop, inputs: Inputs, segment: Function) -> None:
    preheader, entering = loop.entries[0]
    head = function.add_block("checkpoint", [I64, *(arg.type for arg in entering.args)])
    number, *state = head.params
    builder = Builder(function, head, preheader.terminator.loc)
    entering.block, entering.args = head, [ONE, *entering.args]
    allowance = _allowance(builder, number, [*state, *inputs.values])
    complete, *results = builder.call(segment, [allowance, *state, *inputs.values])
    keep = function.add_block("keep")
    builder.cond_br(complete, Edge(keep), Edge(loop.header, state))
    builder.block = keep
    for array, contents in zip(inputs.written, results[len(state) :], strict=True):
        arrays.transfer(builder, ops.set_, array, contents)
    builder.br(head, [builder.index_op(ops.add, number, 1), *results[: len(state)]])


def _allowance(builder: Builder, number: Value, values: list[Value]) -> Value:
    size: Value = const(LEAST_WORK)
    for array in (value for value in values if value.type.is_array):
        count: Value = ONE
        for length in builder.shape(array):
            count = builder.index_op(ops.mul, count, length)
        size = builder.index_op(ops.add, size, count)
    return builder.index_op(ops.mul, number, size)


def _add_rule(module: Module, segment: Function, state_count: int, inputs: Inputs) -> None:
    plain = module.add(clone_function(segment))
    changing = {1 + state_count + inputs.values.index(array) for array in inputs.changing}
    builder = wrapper(module, segment, "checkpoint", segment.params)
    args = builder.function.params
    kept = [arrays.copy_of(builder, a) if n in changing else a for n, a in enumerate(args)]
    forward = finish(builder, builder.call(segment, args) + kept)
    pullback = _replay(module, plain, float_positions(segment.result_types))
    segment.attrs |= {"forward": Symbol(forward.name), "pullback": Symbol(pullback.name)}


def _replay(module: Module, segment: Function, outputs: Sequence[int]) -> Function:
    """(arguments, adjoints of the float results) -> adjoints of the float arguments."""
    wrt, level = float_positions(param.type for param in segment.params), Level.O2
    pipelines.simplify(module, segment, level)
    derivative = differentiate(module, {segment: Request(wrt, outputs)}, level, at_once=True)
    cotangents = [Value(segment.result_types[n]) for n in outputs]
    builder = wrapper(module, segment, "replay", [*segment.params, *cotangents])
    builder.function.attrs |= {"raw": True, "linear": True}
    given = dict(zip(outputs, builder.function.params[len(segment.params) :], strict=True))
    tape = builder.op(ops.alloc_tape)
    # The segment writes none of its arguments, so each may have a shadow of its own.
    shadows = {n: arrays.no_derivative(builder, builder.function.params[n]) for n in wrt}
    kept = {n: shadow for n, shadow in shadows.items() if shadow.type is not F64}
    _, twins, position = run_forward(builder, segment, derivative[segment], tape, kept)
    for n, twin in twins.items():
        arrays.transfer(builder, ops.accumulate, twin, given[n])
    adjoints = run_pullback(builder, segment, derivative[segment], tape, position, given, level)
    return finish(builder, list((shadows | adjoints).values()))
