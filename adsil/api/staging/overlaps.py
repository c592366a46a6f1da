"""Arrays and objects that a transform is given twice.

They are separate inputs, each with its partial derivative, unless the function writes to them: then
each has the whole derivative. What the function reaches through a closure or a global is a
constant, even if it is the very array that is differentiated.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

from adsil.api.staging.packing import Packed
from adsil.api.staging.transforms import job_of
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.core.context import Context
from adsil.frontend.core.refusals import require
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import Refusal, python_type
from adsil.frontend.python.objects import construction
from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.analysis.memory import base_of, unviewed
from adsil.ir.build.arrays import copy_of, transfer
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Edge, Function, Value, const
from adsil.runtime import trees

_MAX_TESTED = 8  # against more arrays than this, to copy is simpler than to test for overlap
_CHANGED = (
    "an array that is differentiated shares memory with one that is not passed with it, "
    "and one of the two is written: pass a copy"
)


_UNCHANGED = (
    "two arguments share memory that is written on some paths, and this call did not change it",
    "pass a copy for one of the two",
)


class Doubt(NamedTuple):
    """An operand that is taken to be written, with a copy of it where another shares its memory."""

    is_shared: Value
    array: Value
    before: Value


def origin_of(ctx: Context, value: Value) -> Value:
    """For a parameter of a function being transformed, the outermost value that is passed."""
    while value in ctx.output.origins:
        value = ctx.output.origins[value]
    return value


def _whole(ctx: Context, array: Value) -> Value:
    """The array itself outside every transform; for a lane's part or a slice, the whole."""
    source = origin_of(ctx, array)
    made = source.definition
    whole = made.operands[0] if made and "lane" in made.attrs else unviewed(source)
    return source if whole is source else _whole(ctx, whole)


def _own_memory(ctx: Context, arrays: Sequence[Value]) -> list[bool]:
    """For each, whether it occurs once, and is a new array or a parameter of the root."""
    job, sources = job_of(ctx), [_whole(ctx, array) for array in arrays]
    given, counts = set(job.root.params if job.root and job.distinct else ()), Counter(sources)
    makers = (ops.alloc_array, kernels.map_)
    return [
        counts[value] == 1
        and (value in given or bool(value.definition and value.definition.op in makers))
        for value in sources
    ]


def are_distinct(ctx: Context, operands: Sequence[Value]) -> bool:
    """Whether each array is surely memory of its own."""
    return all(_own_memory(ctx, [value for value in operands if value.type.is_array]))


def keep_apart(
    ctx: Context,
    function: Function,
    operands: Sequence[Value],
    arguments: Packed,
    inputs: Packed,
    written: Collection[int],
    separate: bool,
) -> tuple[list[Value], list[Doubt]]:
    """The operands, with a copy for each input that shares memory which is not written.

    With `separate`, no two may share memory that is.
    """
    builder, apart = ctx.builder, list(operands)
    if are_distinct(ctx, operands):
        function.attrs["distinct"] = True
        return apart, []
    floats = [n for n, value in enumerate(operands) if value.type.is_float_array]
    own = dict(zip(floats, _own_memory(ctx, [operands[n] for n in floats]), strict=True))
    changed = [n for n in floats if n in written]
    active = [n for n in floats if n < len(inputs.values)]

    def meets(n: int, others: Sequence[int], is_exact: bool = True) -> Value:
        suspects = [m for m in others if m != n and not (own[n] and own[m])]
        if len(suspects) > _MAX_TESTED and not is_exact:
            return const(True)
        tests = [builder.op(ops.overlap, apart[n], apart[m]) for m in suspects]
        return reduce(partial(builder.op, ops.or_), tests) if tests else const(False)

    strangers = [n for n in floats if separate or n >= len(arguments.values)]
    for n in active:
        leaf = arguments.leaves[n]
        if leaf is None:  # a stream's vector, which is new
            continue
        is_free = const(False) if n in written else builder.folded(ops.not_, meets(n, changed))
        if not leaf.dense and leaf.writable is False:  # perhaps a broadcast
            apart[n] = _copy_if(builder, is_free, operands[n], dense=True)
        else:
            wanted = builder.folded(ops.and_, is_free, meets(n, floats, is_exact=False))
            apart[n] = _copy_if(builder, wanted, operands[n], leaf.dense)
    for n, stranger in product(active, strangers) if changed else ():
        holds = builder.folded(ops.not_, meets(n, [stranger]))
        if not isinstance(holds, Const):
            builder.emit(ops.check, holds, error="ValueError", message=_CHANGED)
    doubts, sure = [], sorted(_surely_written(function) & {*changed}) if changed else []
    for n in (n for n in changed if n not in sure):
        is_shared = meets(n, [m for m in floats if m in active or n in active])
        is_open = builder.folded(ops.not_, meets(n, sure))
        is_shared = builder.folded(ops.and_, is_shared, is_open)
        if not isinstance(is_shared, Const):
            before = _copy_if(builder, is_shared, apart[n], dense=False)
            doubts.append(Doubt(is_shared, apart[n], before))
    return apart, doubts


def _surely_written(function: Function) -> set[int]:
    """The positions of the parameters that have a write which every path makes."""
    loops = Loops(function)
    returns = [block for block in loops.order if block.terminator.op is ops.return_]

    def is_sure(block: Block) -> bool:
        loop = loops.loop_of[block]
        while loop.parent is not None:
            if not all(loops.flow.dominates(block, latch) for latch, _ in loop.latches):
                return False
            if not _always_runs(loops, loop):
                return False
            block, loop = loop.header, loop.parent
        return all(loops.flow.dominates(block, end) for end in returns)

    targets = {
        base_of(instruction.operands[n])
        for block in filter(is_sure, loops.order)
        for instruction in block.instructions
        for n in instruction.op.writes
    }
    return {n for n, param in enumerate(function.params) if param in targets}


def _always_runs(loops: Loops, loop: Loop) -> bool:
    """Whether it counts to a constant, or to a size, which is 0 only if there is no element."""
    if (counter := loops.counter(loop)) is None:
        return False
    made = counter.limit.definition
    return isinstance(counter.limit, Const) or bool(made and made.op is ops.len_)


def require_written(ctx: Context, doubt: Doubt) -> None:
    """After the call. Had it made no write, the two would have been separate inputs."""
    builder = ctx.builder

    def differs(so_far: Value, index: list[Value]) -> Value:
        if len(index) < doubt.array.type.rank:
            size = builder.shape(doubt.array)[len(index)]
            return builder.fold(size, [so_far], lambda i, s: [differs(s[0], [*index, i])])[0]
        now, before = (builder.read(array, *index) for array in (doubt.array, doubt.before))
        is_new = builder.op(ops.and_, builder.cmp("ne", now, before), builder.cmp("eq", now, now))
        return builder.op(ops.or_, so_far, is_new)

    with builder.when(doubt.is_shared):
        require(ctx, differs(const(False), []), Refusal(*_UNCHANGED))


def _copy(builder: Builder, array: Value, dense: bool) -> Value:
    """Unless `dense`, with the same strides: they decide whether a `reshape` is a view."""
    if dense:
        return copy_of(builder, array)
    copy = builder.op(ops.alloc_shadow, array)
    transfer(builder, ops.set_, copy, array)
    return copy


def _copy_if(builder: Builder, condition: Value, array: Value, dense: bool) -> Value:
    if isinstance(condition, Const):
        return _copy(builder, array, dense) if condition.value else array
    copying, after = builder.function.add_block("copy"), Block("apart", [Value(array.type)])
    builder.cond_br(condition, Edge(copying), Edge(after, [array]))
    builder.block = copying
    builder.br(after, [_copy(builder, array, dense)])
    builder.function.blocks.append(after)
    builder.block = after
    return after.params[0]


def inseparable(ctx: Context, originals: Sequence[Any], copies: Sequence[Any]) -> Iterator[Any]:
    """The lists, dicts and objects with several copies, which a change or an `is` told apart."""
    groups: defaultdict[int, list[Any]] = defaultdict(list)
    for original, copy in zip(originals, copies, strict=True):
        groups[id(original)].append(copy)
    for key, original in {id(original): original for original in originals}.items():
        twins = groups[key]
        if len(twins) < 2 or not trees.is_mutable(python_type(twins[0])):
            continue
        if any(construction.changed(ctx, twin) for twin in twins) or any(
            _may_be(a, twins) and _may_be(b, twins) for a, b in ctx.reads.told_apart
        ):
            yield original


def _may_be(thing: Any, twins: Sequence[Any]) -> bool:
    if isinstance(thing, Store) and not thing.shared:
        return any(thing is twin for twin in twins)
    return python_type(thing) is python_type(twins[0])
