"""Checkpointing: trades a second run of a long loop for a tape of about the square root's size.

Each iteration of the loop as written is preceded by a *segment*: a call that runs many iterations,
ever more of them, with no tape. Its derivative rule keeps only its inputs, and runs it again, with
a tape, when its turn comes in the pullback. What cannot be run twice, such as printing or appending
to a list, ends a segment and is left to the loop as written.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.build import arrays, vectors
from adsil.ir.build.builder import ONE, Builder
from adsil.ir.build.clone import clone_function
from adsil.ir.build.normalise import normalise
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Const, Function, Instruction, Module, Symbol, Value
from adsil.ir.types import I64, float_positions
from adsil.passes import pipelines
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.checkpoint.paths import PathFinder, Paths
from adsil.passes.autodiff.checkpoint.segments import needs_dry_run, outline, written_inputs
from adsil.passes.autodiff.reverse.calling import add_replay
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.base import Level

LEAST_WORK = 16
FEW_TRIPS = 16  # a loop this short leaves checkpointing to the loops inside it
_SUMMING = (ops.add, ops.sub, ops.min_, ops.max_, ops.cmp, ops.select)


def checkpoint_loops(
    module: Module, function: Function, inner_only: bool = False, at_once: bool = True
) -> None:
    """`inner_only` is for a segment, whose own loop may run a long simulation each time round.

    Unless the pullback runs `at_once`, the caller may change any array before it does.
    """
    normalise(function)
    finder = PathFinder(module, function)
    loops, outlined = finder.loops, []
    for paths in list(_choose(finder, inner_only)):
        if not at_once:
            memory = (*paths.loop.header.params, *paths.inputs)
            paths = paths._replace(changing=[value for value in memory if value.type.is_array])
        dry_run = (
            module.add(outline(function, loops, paths, True)) if needs_dry_run(paths) else None
        )
        outlined.append((paths, module.add(outline(function, loops, paths)), dry_run))
    for paths, segment, dry_run in outlined:
        _add_rule(module, segment, paths)
        _run_segment_first(function, paths, segment, dry_run)


def _choose(finder: PathFinder, inner_only: bool) -> Iterator[Paths]:
    """The outermost loops that gain by it."""
    loops = finder.loops
    pending: list[tuple[Loop, Loop | None]] = [(loop, None) for loop in loops.root.children]
    for loop, long_parent in pending:
        if _is_short(loop, loops):
            pending += [(child, long_parent) for child in loop.children]
            continue
        is_eligible = not (inner_only and loop.depth == 1) and not _is_elementwise(loop, loops)
        paths = finder.find(loop) if is_eligible else None
        if paths and long_parent and not _is_self_contained(paths, long_parent, loops):
            paths = None
        if paths and any(v.type.holds_floats for v in (*loop.header.params, *paths.written)):
            yield paths
        if not _is_recurrence(loop, loops):
            pending += [(child, long_parent or loop) for child in loop.children]


def _instructions(loop: Loop, loops: Loops) -> Iterator[Instruction]:
    return (i for block in loops.blocks(loop) for i in block.instructions if not i.op.is_debug)


def _is_short(loop: Loop, loops: Loops) -> bool:
    counter = loops.counter(loop)
    if counter is None or not isinstance(counter.start, Const):
        return False
    limit = counter.limit
    return isinstance(limit, Const) and abs(limit.value - counter.start.value) < FEW_TRIPS


def _is_recurrence(loop: Loop, loops: Loops) -> bool:
    """Whether a loop-carried float is used for more than a reduction."""
    state = {param for param in loop.header.params if param.type.holds_floats}
    users = (i for i in _instructions(loop, loops) if not state.isdisjoint(i.operands))
    return any(user.op not in _SUMMING for user in users)


def _is_elementwise(loop: Loop, loops: Loops) -> bool:
    """Whether it maps or reduces an array, and so needs no tape beyond that array's size."""
    if loop.children or _is_recurrence(loop, loops):
        return False
    indices = set(loops.inductions(loop))
    accesses = (i for i in _instructions(loop, loops) if i.op in (ops.get, ops.set_))
    return any(not indices.isdisjoint(access.operands[1:]) for access in accesses)


def _is_self_contained(paths: Paths, outer: Loop, loops: Loops) -> bool:
    """Whether it is a simulation of its own, so that no segment copies the outer loop's arrays."""
    memory = [value for value in paths.inputs if value.type.holds_floats and value.type.is_array]
    is_busy = _is_recurrence(paths.loop, loops) or bool(paths.loop.children and paths.written)
    return is_busy and not any(loops.is_invariant(array, outer) for array in memory)


def _run_segment_first(
    function: Function, paths: Paths, segment: Function, dry_run: Function | None
) -> None:
    loop = paths.loop
    (preheader, entering), (_, returning) = loop.entries[0], loop.latches[0]
    head = function.add_block("checkpoint", [I64, *(arg.type for arg in entering.args)])
    number, *state = head.params
    builder = Builder(function, head, preheader.terminator.loc)
    entering.block, entering.args = head, [ONE, *entering.args]
    returning.block, returning.args = head, [builder.index_op(ops.add, number, 1), *returning.args]
    constant = [value for value in paths.inputs if value not in paths.changing]
    varying = [*state, *(value for value in paths.inputs if value not in constant)]
    budget = _budget(builder, number, varying, constant)
    if dry_run:
        (budget,) = builder.call(dry_run, [budget, *state, *paths.inputs])
    results = builder.call(segment, [budget, *state, *paths.inputs])
    for array, contents in zip(written_inputs(paths), results[len(state) :], strict=True):
        arrays.transfer(builder, ops.set_, array, contents)
    builder.br(loop.header, results[: len(state)])


def _budget(builder: Builder, number: Value, varying: list[Value], constant: list[Value]) -> Value:
    """It grows so that checkpoints and tape balance, however long the loop turns out to be.

    An array that does not change is not kept, but each segment takes time to make its shadow.
    """
    kept = builder.op(ops.shift_right, _elements(builder, varying), 1)
    growing = builder.index_op(ops.mul, number, builder.index_op(ops.add, kept, LEAST_WORK))
    fixed = builder.op(ops.shift_right, _elements(builder, constant), 4)
    return builder.index_op(ops.add, growing, fixed)


def _elements(builder: Builder, values: Iterable[Value]) -> Value:
    return vectors.offsets(builder, [value for value in values if value.type.is_array])[-1]


def _add_rule(module: Module, segment: Function, paths: Paths) -> None:
    plain = module.add(clone_function(segment))
    builder = wrapper(module, segment, "checkpoint", segment.params)
    args = builder.function.params
    pairs = zip(args, [None, *paths.loop.header.params, *paths.inputs], strict=True)
    kept = [arrays.copy_of(builder, a) if value in paths.changing else a for a, value in pairs]
    forward = finish(builder, builder.call(segment, args) + kept)
    pullback = _replay(module, plain, float_positions(segment.result_types))
    segment.attrs |= {"forward": Symbol(forward.name), "pullback": Symbol(pullback.name)}


def _replay(module: Module, segment: Function, outputs: Sequence[int]) -> Function:
    """(arguments, adjoints of the float results) -> adjoints of the float arguments."""
    wrt, level = float_positions(param.type for param in segment.params), Level.O2
    pipelines.simplify(module, segment, level)
    checkpoint_loops(module, segment, inner_only=True)
    request = Request(wrt, outputs)
    derivative = differentiate(module, {segment: request}, level, at_once=True)[segment]
    replay = add_replay(module, segment, derivative, request, level)
    replay.attrs |= {"raw": True, "linear": True}
    return replay
