"""Moves a loop into a function that runs any range of its iterations: a *chunk*."""

from __future__ import annotations

from itertools import chain

from adsil.ir import ops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Const, Function, Instruction, Module, Symbol, Value, absent, const
from adsil.ir.types import F64, I64
from adsil.passes.loops.analysis.sharing import Sharing, Total
from adsil.passes.loops.tree.flattening import Flattening
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import (
    Body,
    For,
    arms_in,
    clone,
    defined_in,
    needed_for,
    substitute,
    walk,
)

WAVE = 1 << 16  # terms of a total that are kept at once
_HUGE = 1 << 52  # slots: more than any memory has, yet few enough to add up


def outline(module: Module, nest: Nest, loop: For, sharing: Sharing, each: Value) -> Body:
    """The code that takes the loop's place. `each` is the work of an iteration."""
    code: Body = []
    builder = nest.builder(code, loop.loc)
    count = loop.operands[0] = builder.folded(ops.max_, loop.count, 0)
    for grows in sharing.records:
        _grow_ahead(nest, builder, loop, grows)
    if sharing.totals:
        return code + _in_waves(module, nest, loop, sharing, each)
    work = builder.folded(ops.mul, builder.convert(count, F64), each)
    return [*code, _Chunk(module, nest, loop, sharing).call(ZERO, count, work)]


def _grow_ahead(nest: Nest, builder: Builder, loop: For, grows: Body) -> None:
    """All iterations' records are made at once, and each lies where it would have."""
    copies: dict[Value, Value] = {}
    counts = [grow.operands[1] for grow in grows]
    builder.block.instructions.extend(clone(needed_for(loop.body, counts), copies))
    offsets: list[Value] = [ZERO]
    for count in counts:
        size = builder.folded(
            ops.min_, builder.folded(ops.max_, copies.get(count, count), 0), _HUGE
        )
        offsets.append(builder.index_op(ops.add, offsets[-1], size))
    stride = offsets.pop()
    most = builder.op(ops.floor_div, 2**62, builder.folded(ops.max_, stride, 1), unchecked=True)
    total = builder.index_op(ops.mul, builder.op(ops.min_, loop.count, most), stride)
    base = builder.op(ops.grow, grows[0].operands[0], total, **grows[0].attrs)
    head: Body = []
    inside = nest.builder(head, loop.loc)
    first = inside.index_op(ops.add, base, inside.index_op(ops.mul, loop.index, stride))
    for grow, offset in zip(grows, offsets, strict=True):
        grow.op, grow.operands, grow.attrs = ops.add, [first, offset], {"unchecked": True}
    loop.body[:0] = head


def _in_waves(module: Module, nest: Nest, loop: For, sharing: Sharing, each: Value) -> Body:
    """Threads compute the terms of each total, and the caller adds them up in order."""
    code: Body = []
    builder, loc, count = nest.builder(code, loop.loc), loop.loc, loop.count
    length = max(WAVE // max(total.terms for total in sharing.totals), 1)
    room = builder.op(ops.min_, count, length)
    last = builder.op(ops.floor_div, builder.index_op(ops.sub, count, 1), length, unchecked=True)
    waves = For.over(builder.index_op(ops.add, last, 1), loc)
    inside = nest.builder(waves.body, loc)
    start = inside.index_op(ops.mul, waves.index, length)
    size = inside.op(ops.min_, inside.index_op(ops.sub, count, start), length)
    totals, additions = {total.carried: total for total in sharing.totals}, []
    for position, (param, first, _, result) in enumerate(loop.states()):
        so_far = Value(param.type, param.name)
        if total := totals.get(param):
            slots = builder.index_op(ops.mul, room, total.terms)
            terms = builder.new_array(param.type, [slots], uninit=True)
            _store_terms(nest, loop, total, terms, start)
            adding = For.over(inside.index_op(ops.mul, size, total.terms), loc, scalar=True)
            reader, partial = nest.builder(adding.body, loc), Value(param.type, param.name)
            added = reader.op(ops.add, partial, reader.read(terms, adding.index))
            following = adding.carry(partial, so_far, added)
            additions.append(adding)
        else:
            following = loop.results[position] = Value(param.type, param.name, loop)
            # A chunk finds a waiting value for itself, from what it was before the whole loop.
            loop.operands[1 + position] = first if sharing.joins[param] == "last" else so_far
        waves.carry(so_far, first, following)
        waves.results[-1], result.definition = result, waves
    for param in totals:
        loop.drop(param)
    stop, work = inside.index_op(ops.add, start, size), inside.convert(size, F64)
    call = _Chunk(module, nest, loop, sharing).call(start, stop, inside.op(ops.mul, work, each))
    waves.body.extend([call, *additions])
    return [*code, waves]


def _store_terms(nest: Nest, loop: For, total: Total, terms: Value, start: Value) -> None:
    """What an iteration makes of -0.0 is exactly its term. With no term it stays -0.0."""
    adder, nothing = total.adder, absent(total.carried.type)
    head: Body = []
    builder = nest.builder(head, loop.loc)
    slot = builder.index_op(ops.mul, builder.index_op(ops.sub, loop.index, start), total.terms)
    writer = nest.builder(adder.body, loop.loc)
    if adder is not loop:  # a tile may be short
        head.append(clearing := For.over(const(total.terms), loop.loc))
        clearer = nest.builder(clearing.body, loop.loc)
        clearer.write(terms, clearer.index_op(ops.add, slot, clearing.index), nothing)
        slot = writer.index_op(ops.add, slot, adder.index)
    writer.write(terms, slot, adder.arm.yields[adder.carried.index(total.partial)])
    loop.body[:0] = head
    substitute(loop.arm, {total.carried: nothing, total.partial: nothing})


class _Chunk:
    """Its parameters are the range, the work, the carried values, and all else that it needs."""

    def __init__(self, module: Module, nest: Nest, loop: For, sharing: Sharing) -> None:
        self._module, self._nest, self._loop, self._sharing = module, nest, loop, sharing
        params = [Value(I64, "start"), Value(I64, "stop"), Value(F64, "work")]
        params += [Value(param.type, param.name) for param in loop.carried]
        name, types = f"{nest.function.name}.chunk", [param.type for param in loop.carried]
        self._function = Function(name, params, types, nest.function.frame)
        self._builder = Builder(self._function, self._function.entry, loop.loc)
        self._passed: list[Value] = []
        self._local: dict[Value, Value] = {}

    def call(self, start: Value, stop: Value, work: Value) -> Instruction:
        loop, sharing = self._loop, self._sharing
        firsts, results = loop.operands[1:], loop.results
        joins = tuple(sharing.joins[param] for param in loop.carried)
        self._capture()
        self._define()
        operands = [start, stop, work, *firsts, *self._passed]
        at = len(operands) - len(self._passed)
        private, apart = (
            tuple(at + self._passed.index(array) for array in arrays)
            for arrays in (sharing.private, chain(*sharing.apart))
        )
        how = {"joins": joins, "private": private, "apart": apart, "reach": sharing.reach}
        attrs = {"parallel": True, **{key: value for key, value in how.items() if value}}
        callee = {"callee": Symbol(self._function.name), "types": tuple(r.type for r in results)}
        call = Instruction(ops.call, operands, (), loop.loc, {**callee, **attrs})
        call.results = results
        for result in results:
            result.definition = call
        return call

    def _capture(self) -> None:
        loop = self._loop
        inside, own = walk(loop.body), defined_in(loop)
        used = [value for instruction in inside for value in instruction.operands]
        used += [value for arm in (loop.arm, *arms_in(inside)) for value in arm.yields]
        for value in used:
            if value not in own:
                self._bring(value)
        substitute(loop.arm, self._local)

    def _bring(self, value: Value) -> None:
        """A view is made again, so that LLVM sees its strides. So is a tape for scratch."""
        pending = [value]
        while pending:
            made = pending[-1].definition
            if isinstance(pending[-1], Const) or pending[-1] in self._local:
                pending.pop()
            elif made is None or not (made.op.is_view or pending[-1] in self._sharing.scratch):
                self._pass(pending.pop())
            elif missing := [
                v for v in made.operands if not (isinstance(v, Const) or v in self._local)
            ]:
                pending += missing
            else:
                self._function.entry.instructions += clone([made], self._local)

    def _pass(self, value: Value) -> None:
        builder, made = self._builder, value.definition
        self._passed.append(value)
        local = self._function.entry.add_param(value.type, value.name)
        sizes = made.operands if made is not None and made.op is ops.alloc_array else []
        if any(isinstance(size, Const) for size in sizes[1:]):
            pairs = zip(sizes, builder.shape(local), strict=True)
            shape = [known if isinstance(known, Const) else size for known, size in pairs]
            local = builder.op(ops.reshape, local, *shape)
        self._local[value] = local

    def _define(self) -> None:
        loop, builder, function = self._loop, self._builder, self._function
        start, stop, _, *firsts = function.params[: 3 + len(loop.carried)]
        firsts = self._lead_in(start, firsts)
        for tape in self._sharing.scratch:
            if tape in self._local:
                self._nest.builder(loop.body, loop.loc).emit(ops.shrink, self._local[tape], 0)
        old, loop.arm.params[0] = loop.index, Value(I64, loop.index.name)
        head: Body = []
        index = self._nest.builder(head, loop.loc).index_op(ops.add, loop.index, start)
        substitute(loop.arm, {old: index})
        loop.body[:0] = head
        loop.operands = [builder.index_op(ops.sub, stop, start), *firsts]
        loop.results = [Value(param.type, param.name, loop) for param in loop.carried]
        function.entry.instructions.append(loop)
        builder.return_(loop.results)
        Flattening(self._module.add(function))

    def _lead_in(self, start: Value, firsts: list[Value]) -> list[Value]:
        """The carried values as the chunk begins, with those that wait computed again."""
        loop, builder, sharing = self._loop, self._builder, self._sharing
        if not sharing.lead:
            return firsts
        before = For.over(builder.op(ops.min_, start, sharing.lead), loop.loc, scalar=True)
        origin = builder.index_op(ops.sub, start, before.count)
        index = self._nest.builder(before.body, loop.loc).index_op(ops.add, before.index, origin)
        waiting = [param for param in loop.carried if sharing.joins[param] == "last"]
        copies = {loop.index: index, **{param: Value(param.type, param.name) for param in waiting}}
        before.body.extend(clone(sharing.lead_in, copies))
        self._function.entry.instructions.append(before)
        return [
            before.carry(copies[param], first, copies.get(after, after))
            if param in waiting
            else first
            for param, first, after in zip(loop.carried, firsts, loop.arm.yields, strict=True)
        ]
