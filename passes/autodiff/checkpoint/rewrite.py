"""Checkpointing: trades a second run of a long loop for a tape of about the square root's size.

Each iteration of the loop as written is preceded by a *segment*: a call that runs many iterations,
ever more of them, with no tape. Its derivative rule keeps only its inputs, and runs it again, with
a tape, when its turn comes in the pullback. What cannot be run twice, such as printing or appending
to a list, ends a segment and is left to the loop as written.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import zip_longest

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import call_tree, written_parameters
from adsil.ir.analysis.reach import reaching
from adsil.ir.build import arrays, vectors
from adsil.ir.build.builder import ONE, Builder
from adsil.ir.build.clone import clone_function
from adsil.ir.build.normalise import normalise
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Module, Symbol, Value
from adsil.ir.types import I1, I64, TAPE, float_positions
from adsil.passes import pipelines
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.checkpoint.images import Loading, Saving
from adsil.passes.autodiff.checkpoint.paths import PathFinder, Paths
from adsil.passes.autodiff.checkpoint.segments import needs_dry_run, outline, written_inputs
from adsil.passes.autodiff.derivatives import drop_observers
from adsil.passes.autodiff.reverse.calling import add_replay
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.base import Level

LEAST_WORK = 16
FEW_TRIPS = 16  # a loop this short leaves checkpointing to the loops inside it
_SUMMING = (ops.add, ops.sub, ops.min_, ops.max_, ops.cmp, ops.select)


def checkpoint_loops(
    module: Module,
    function: Function,
    request: Request,
    inner_only: bool = False,
    at_once: bool = True,
) -> None:
    """The result is good for the derivative in the `request`, and for its derivatives in turn.

    `inner_only` is for a segment, whose own loop may run a long simulation each time round.
    Unless the pullback runs `at_once`, the caller may change any array before it does.
    """
    normalise(function)
    activity = Activity(module, {function: request}, everything=False)
    _checkpoint_calls(module, function, activity, at_once)
    finder = PathFinder(module, function)
    loops, outlined = finder.loops, []
    for paths in list(_choose(finder, inner_only)):
        given = (ONE, *paths.state, *paths.inputs)
        if not at_once:
            paths = paths._replace(changing=[value for value in given if value.type.is_array])
        dry_run = outline(module, function, loops, paths, True) if needs_dry_run(paths) else None
        outlined.append((paths, outline(module, function, loops, paths), dry_run, given))
    for paths, segment, dry_run, given in outlined:
        _add_rule(module, segment, given, activity, paths.changing)
        drop_observers([dry_run] if dry_run else [])
        _run_segment_first(module, function, paths, segment, dry_run)


def _checkpoint_calls(
    module: Module, function: Function, activity: Activity, at_once: bool
) -> None:
    """The segments and replays of an inner gradient get rules, so an outer one records neither."""
    holding = reaching(call_tree(module, [function]), partial(_is_recomputed, module))
    pending, copies = [function] if function.name in holding else [], {function.name: function}
    for caller in pending:
        finder = PathFinder(module, caller)
        for block in finder.loops.order:
            for call in (i for i in block.instructions if i.op is ops.call):
                callee, is_root = module.functions[call.attrs["callee"]], caller is function
                if _is_recomputed(module, call):
                    callee = _copying_results(module, callee)
                    changing = (
                        finder.changing(call, block) if at_once and is_root else call.operands
                    )
                    _add_rule(
                        module, callee, call.operands, activity if is_root else None, changing
                    )
                elif callee.name in holding:
                    if callee.name not in copies:
                        copies[callee.name] = module.add(clone_function(callee))
                        pending.append(copies[callee.name])
                    callee = copies[callee.name]
                call.attrs = {**call.attrs, "callee": Symbol(callee.name)}


def _is_recomputed(module: Module, call: Instruction) -> bool:
    if call.op is not ops.call:
        return False
    callee = module.functions[call.attrs["callee"]]
    takes_tape = any(value.type is TAPE for value in (*call.operands, *call.results))
    return "recomputed" in callee.attrs and not (takes_tape or written_parameters(module, callee))


def _copying_results(module: Module, function: Function) -> Function:
    """Once it has been batched, a result may be a view that repeats one array for all lanes."""
    builder = wrapper(module, function, "again", function.params)
    body = module.add(clone_function(function))
    body.attrs = {}
    results = builder.call(body, builder.function.params)
    return finish(builder, [arrays.copy_of(builder, r) if r.type.is_array else r for r in results])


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
        if paths and _carries_floats(paths, loops):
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


def _carries_floats(paths: Paths, loops: Loops) -> bool:
    """A mere sum over lists is not worth their images."""
    written = [value for value in paths.written if value.type.holds_floats]
    if paths.heap.roots:
        return bool(written) or paths.heap.changes_floats or _is_recurrence(paths.loop, loops)
    return bool(written) or any(value.type.holds_floats for value in paths.state)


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
    return any(
        not indices.isdisjoint(access.operands[1:])
        or ("item" in access.attrs and not loops.is_invariant(access.operands[1], loop))
        for access in accesses
    )


def _is_self_contained(paths: Paths, outer: Loop, loops: Loops) -> bool:
    """Whether it is a simulation of its own, so that no segment copies the outer loop's arrays."""
    heap = paths.heap
    memory = [value for value in paths.inputs if value.type.holds_floats and value.type.is_array]
    is_busy = _is_recurrence(paths.loop, loops) or bool(paths.loop.children and paths.written)
    if any(kind.parts or len(heap.kinds) > len(heap.roots) for kind in heap.kinds):
        # What was read from a list may lead back to all of that list.
        made = (root.definition for root in heap.roots if root not in paths.carried_roots)
        if not all(definition and definition.op.allocates for definition in made):
            return False
    memory += heap.roots
    is_busy |= heap.changes_floats
    return is_busy and not any(loops.is_invariant(array, outer) for array in memory)


def _run_segment_first(
    module: Module, function: Function, paths: Paths, segment: Function, dry_run: Function | None
) -> None:
    loop, heap = paths.loop, paths.heap
    (preheader, entering), (_, returning) = loop.entries[0], loop.latches[0]
    head = function.add_block("checkpoint", [I64, *(arg.type for arg in entering.args)])
    number, *before = head.params
    builder = Builder(function, head, preheader.terminator.loc)
    entering.block, entering.args = head, [ONE, *entering.args]
    returning.block, returning.args = head, [builder.index_op(ops.add, number, 1), *returning.args]
    current = dict(zip(loop.header.params, before, strict=True))
    state, image = [current[param] for param in paths.state], []

    def require(condition: Value) -> None:
        carry_on = function.add_block("checkpoint")
        builder.cond_br(condition, Edge(carry_on), Edge(loop.header, list(before)))
        builder.block = carry_on

    if heap.roots:
        has_failed = _new_flag(function, preheader)
        require(builder.op(ops.not_, builder.read(has_failed)))
        roots = [(current.get(root, root), kind) for root, kind in heap.roots.items()]
        saved = Saving(module, builder, heap, roots)
        image, is_faithful = saved.image, saved.is_faithful()
        builder.write(has_failed, builder.op(ops.not_, is_faithful))
        require(is_faithful)
    constant = [value for value in paths.inputs if value not in paths.changing]
    varying = [*state, *(value for value in paths.inputs if value not in constant), *image]
    budget = _budget(builder, number, varying, constant)
    if dry_run:
        (budget,) = builder.call(dry_run, [budget, *state, *paths.inputs, *image])
    results = iter(builder.call(segment, [budget, *state, *paths.inputs, *image]))
    current.update((param, next(results)) for param in paths.state)
    for array in written_inputs(paths):
        arrays.transfer(builder, ops.set_, array, next(results))
    if image := list(results):
        require(builder.cmp("gt", builder.op(ops.len_, image[0]), 0))
        loaded = Loading(module, builder, heap, image, saved.tables)
        kinds = [heap.roots[root] for root in paths.carried_roots]
        current.update(zip(paths.carried_roots, loaded.roots(kinds), strict=True))
    builder.br(loop.header, current.values())


def _new_flag(function: Function, block: Block) -> Value:
    """A flag that is cleared at the end of the block."""
    jump = block.instructions.pop()
    flag = Builder(function, block, jump.loc).new_array(I1, [])
    block.instructions.append(jump)
    return flag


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


def _add_rule(
    module: Module,
    segment: Function,
    given: Sequence[Value],
    activity: Activity | None,
    changing: Sequence[Value],
) -> None:
    """The rule keeps the arguments, or copies of those that are `changing`.

    The first arguments stand for the caller's values that are `given`. An image may follow.
    """
    plain, replayed = (module.add(clone_function(segment)) for _ in range(2))
    plain.attrs["recomputed"] = True
    drop_observers([plain, segment])
    builder = wrapper(module, segment, "checkpoint", segment.params)
    args = builder.function.params
    kept = [
        arrays.copy_of(builder, arg) if value in changing and arg.type.is_array else arg
        for arg, value in zip_longest(args, given)
    ]
    forward = finish(builder, builder.call(plain, args) + kept)
    fixed = {n for n, value in enumerate(given) if activity and not activity.is_varied(value)}
    pullback = _replay(module, replayed, fixed)
    segment.attrs |= {"forward": Symbol(forward.name), "pullback": Symbol(pullback.name)}


def _replay(module: Module, segment: Function, fixed: Set[int]) -> Function:
    """(arguments, adjoints of the float results) -> adjoints of the float arguments."""
    floats, level = float_positions(param.type for param in segment.params), Level.O2
    outputs = float_positions(segment.result_types)
    request = Request([n for n in floats if n not in fixed], outputs)
    pipelines.simplify(module, segment, level)
    checkpoint_loops(module, segment, request, inner_only=True)
    derivative = differentiate(module, {segment: request}, level, at_once=True)[segment]
    replay = add_replay(module, segment, derivative, Request(floats, outputs), level)
    replay.attrs |= {"raw": True, "linear": True, "recomputed": True}
    return replay
