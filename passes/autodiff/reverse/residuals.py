"""Supplies the forward function's values to the pullback: from the tape, or recomputed.

The pullback is built as if it could name those values directly. This module then finds such
operands, decides level by level what to store, and replaces each by a read or a recomputation,
outside every loop that it does not change in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import field

from adsil.ir import ops
from adsil.ir.analysis.affine import is_wrap
from adsil.ir.analysis.loops import Loop
from adsil.ir.analysis.memory import base_of
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, unset
from adsil.passes.autodiff.reverse.mincut import values_to_store
from adsil.passes.autodiff.reverse.primal import Primal
from adsil.passes.autodiff.reverse.records import Record, Records
from adsil.structs import dataclass

DEAR = 10  # an operation of this cost is stored
MAX_RECOMPUTED_DEPTH = 32  # keeps the pullback linear in size
MAX_REPEATED = 100  # operations of an elementwise loop, dear ones among them


@dataclass
class _Site:
    """A place in the pullback, within the reverse of `loop`, and what is at hand there."""

    builder: Builder
    loop: Loop
    known: dict[Value, Value] = field(default_factory=dict)


class Residuals:
    """The store-or-recompute decisions for one pullback.

    `mirror` maps each forward block to its blocks in the pullback, of which the first
    dominates the others. `variables` holds the values that the pullback makes for itself, and
    `given` those that are among its parameters.
    """

    def __init__(
        self,
        primal: Primal,
        records: Records,
        pullback: Function,
        mirror: Mapping[Block, list[Block]],
        variables: Mapping[Value, Value],
        given: Mapping[Value, Value],
    ) -> None:
        self._given = given
        self._primal = primal
        self._records = records
        self._loops = records.loops
        self._home = records.loops.block_of
        self._pullback = pullback
        self._mirror = mirror
        self._variables = dict(variables)
        for record in records.of.values():
            if record.link is not None:
                self._variables[record.link.address] = record.position_variable
        self._needs: dict[Loop, dict[Value, None]] = defaultdict(dict)
        self._proxies: dict[tuple[Value, Block], Value] = {}
        self._proxied: dict[Value, Value] = {}
        self._entrances: dict[Loop, _Site | None] = {}
        self._start = _Site(
            Builder(pullback, Block(), pullback.entry.terminator.loc), self._loops.root
        )
        self._recomputable = self._find_recomputable()

    def supply(self) -> None:
        weak = not self._primal.plan.keep_variables
        for origin, blocks in self._mirror.items():
            for instruction in (i for block in blocks for i in block.instructions):
                if not (weak and instruction.op.is_debug):
                    for value in instruction.uses():
                        if value in self._home:
                            self._need(self._visible(value, origin))
        for loop in [*reversed(self._loops.loops), self._loops.root]:
            self._plan(self._records.of[loop])
        self._records.finish()
        for block in self._loops.order:
            block.instructions = [
                i for i in block.instructions if not (i.results and self._is_remade(i.result))
            ]
        for origin, blocks in self._mirror.items():
            known = self._rewrite(blocks[0], origin, {}, weak)
            for block in blocks[1:]:
                self._rewrite(block, origin, dict(known), weak)
        for loop in self._loops.loops:
            if site := self._entrances.get(loop):
                self._entrance(loop)[0].instructions[-1:-1] = site.builder.block.instructions
        self._pullback.entry.instructions[:0] = self._start.builder.block.instructions

    def _level(self, value: Value) -> Loop:
        return self._loops.loop_of[self._home[value]]

    def _need(self, value: Value) -> None:
        if not isinstance(value, Const):
            self._needs[self._level(value)][value] = None

    def _visible(self, value: Value, user: Block) -> Value:
        """The value itself, or, if its loop has ended, a proxy that is stored after that loop."""
        loops = self._loops
        if isinstance(value, Const) or loops.contains(self._level(value), user):
            return value
        if value.type.is_memory and value in self._variables:
            return value
        loop, anchor = loops.loop_of[user], user
        while loop.parent is not None and loops.is_invariant(value, loop):
            loop, anchor = loop.parent, loop.entries[0][0]
        proxy = self._proxies.get((value, anchor))
        if proxy is None:
            proxy = self._proxies[value, anchor] = Value(value.type, value.name)
            self._proxied[proxy], self._home[proxy] = value, anchor
        return proxy

    def _find_recomputable(self) -> set[Value]:
        depth: dict[Value, int] = {}
        for block in self._loops.order:
            in_loop = self._loops.loop_of[block].parent is not None or bool(self._given)
            for instruction in block.instructions:
                op = instruction.op
                # Outside loops and recursions, a slot becomes a register once inlined.
                if op.is_view or (in_loop and self._is_cheap(instruction)):
                    below = max([depth.get(value, 0) for value in instruction.operands])
                    if below < MAX_RECOMPUTED_DEPTH or self._is_remade(instruction.result):
                        depth[instruction.result] = below + 1
        return set(depth)

    def _is_remade(self, value: Value) -> bool:
        """Whether it is memory that the pullback allocates, which the forward function drops."""
        return value.type.is_memory and base_of(value) in self._variables

    def _is_cheap(self, instruction: Instruction) -> bool:
        op = instruction.op
        if op is ops.get:
            return self._primal.stability.is_stable(instruction)
        is_cheap = (op.cost < DEAR or is_wrap(instruction)) and "once" not in instruction.attrs
        return op.is_pure and is_cheap and bool(instruction.results)

    def _inputs(self, value: Value) -> list[Value]:
        """What a value that is not read from the tape is made from."""
        if value in self._variables:
            return []
        record = self._records.of[self._level(value)]
        if value in record.inductions:
            return [self._visible(v, record.preheader) for v in record.inductions[value]]
        assert value.definition is not None
        return [self._visible(v, self._home[value]) for v in value.definition.operands]

    def _plan(self, record: Record) -> None:
        needs = list(self._needs[record.loop])
        stored = self._choose(record, needs)
        sources = {v: (self._proxied.get(v, v), self._home[v]) for v in stored}
        self._records.lay_out(record, sources)
        if record.loop.parent is None:
            return
        seen = set(needs)
        for value in needs:
            inputs = [self._records.slots[value].address] if value in sources else None
            for operand in inputs or self._inputs(value):
                if isinstance(operand, Const) or self._level(operand) is not record.loop:
                    self._need(operand)
                elif operand not in seen:
                    seen.add(operand)
                    needs.append(operand)

    def _choose(self, record: Record, needs: list[Value]) -> list[Value]:
        def is_here(value: Value) -> bool:
            free = isinstance(value, Const) or value in self._variables or value in self._given
            return not free and self._level(value) is record.loop and value not in record.inductions

        # A view is made again, which keeps its strides known. Only bases are kept alive.
        wanted = dict.fromkeys(filter(is_here, needs))
        views = [value for value in wanted if value.type.is_memory and value in self._recomputable]
        for view in views:
            for operand in filter(is_here, self._inputs(view)):
                if operand not in wanted and operand.type.is_memory:
                    views += [operand] if operand in self._recomputable else []
                wanted[operand] = None
        kept = [v for v in wanted if v.type.is_memory and v not in self._recomputable]
        scalars = [value for value in wanted if not value.type.is_memory]

        def keeps_no_more_alive(operand: Value) -> bool:
            if operand in wanted or not operand.type.is_memory:
                return True
            base = base_of(operand)
            return operand in self._recomputable and (base in wanted or not is_here(base))

        graph: dict[Value, list[Value]] = {}
        pending, seen = list(scalars), set(scalars)
        for value in pending:
            if value in self._recomputable:
                inputs = list(filter(is_here, self._inputs(value)))
                if all(map(keeps_no_more_alive, inputs)):
                    graph[value] = [v for v in inputs if not (v.type.is_memory and v in wanted)]
                    pending += [v for v in dict.fromkeys(graph[value]) if v not in seen]
                    seen.update(graph[value])
        stored = values_to_store(scalars, graph)
        if len(stored) > 1 and self._is_elementwise(record.loop):
            dearest = max(stored, key=lambda v: v.definition.op.cost if v.definition else 0)
            if self._follow_from(dearest, stored, is_here):
                stored = [dearest]
        return kept + stored

    def _is_elementwise(self, loop: Loop) -> bool:
        """Whether it is the straight body of a nest that holds no other loop.

        A function's vector and scalar forms may round differently, so no branch may depend on one
        that is computed again.
        """
        if self._primal.plan.keep_variables or len(self._loops.blocks(loop)) > 2:
            return False
        while loop.parent is not None and loop.parent.parent is not None:
            loop = loop.parent
            if len(loop.children) > 1:
                return False
        return True

    def _follow_from(
        self, known: Value, values: list[Value], is_here: Callable[[Value], bool]
    ) -> bool:
        """Whether dear operations too can be repeated, so that one array of tape is enough."""
        pending, seen = [value for value in values if value is not known], {known, *values}
        for value in pending:
            made = value.definition
            if made is None or value.type.is_memory or len(pending) > MAX_REPEATED:
                return False
            if not (self._is_cheap(made) or (made.op.is_pure and made.op is not ops.to_int)):
                return False
            fresh = [v for v in dict.fromkeys(self._inputs(value)) if is_here(v) and v not in seen]
            seen.update(fresh)
            pending += fresh
        return True

    def _rewrite(
        self, block: Block, origin: Block, known: dict[Value, Value], weak: bool
    ) -> dict[Value, Value]:
        old, block.instructions = block.instructions, []
        site = _Site(Builder(self._pullback, block, old[0].loc), self._loops.loop_of[origin], known)

        def supplied(value: Value) -> Value:
            return self._lookup(self._visible(value, origin), site) if value in home else value

        home = self._home
        for instruction in old:
            site.builder.loc = instruction.loc
            if weak and instruction.op.is_debug:
                instruction.operands = [
                    self._if_free(v, site) if v in home else v for v in instruction.operands
                ]
            else:
                instruction.operands = [supplied(value) for value in instruction.operands]
            for edge in instruction.edges:
                edge.args = [supplied(value) for value in edge.args]
            block.instructions.append(instruction)
        return known

    def _if_free(self, value: Value, site: _Site) -> Value:
        """A value for a debugger, if it costs nothing.

        A slot outside loops becomes a register again, and failing that the read is dead code.
        """
        if value in site.known:
            return site.known[value]
        loop = site.loop
        while loop.parent is not None:
            if (outer := self._entrances.get(loop)) and value in outer.known:
                return outer.known[value]
            loop = loop.parent
        slot = self._records.slots.get(value)
        if slot and slot.address is self._records.position:
            read = self._lookup(value, self._start).definition
            assert read is not None
            read.attrs = {**read.attrs, "shown": True}
            return read.result
        return unset(value.type)

    def _entrance(self, loop: Loop) -> list[Block]:
        """The pullback's blocks from which the reverse of a loop is entered."""
        exits = [edge.block for _, edge in loop.exits if edge.block in self._mirror]
        return [self._mirror[block][-1] for block in exits]

    def _outermost_site(self, value: Value, site: _Site) -> _Site:
        loop = site.loop
        while loop.parent is not None and self._loops.is_invariant(value, loop):
            if loop not in self._entrances:
                self._entrances[loop] = None
                if len(entrances := self._entrance(loop)) == 1:
                    builder = Builder(self._pullback, Block(), entrances[0].terminator.loc)
                    self._entrances[loop] = _Site(builder, loop.parent)
            site, loop = self._entrances[loop] or site, loop.parent
        return site

    def _lookup(self, value: Value, user: _Site) -> Value:
        if isinstance(value, Const) or value in self._given:
            return self._given.get(value, value)
        if value is self._records.position:
            return self._pullback.params[1]
        if value not in user.known:
            site = self._outermost_site(value, user)
            if value not in site.known:
                site.known[value] = self._produce(value, site)
            user.known[value] = site.known[value]
        return user.known[value]

    def _produce(self, value: Value, site: _Site) -> Value:
        builder = site.builder
        if value in self._variables:
            return builder.op(ops.get, self._variables[value])
        if slot := self._records.slots.get(value):
            address = self._lookup(slot.address, site)
            tape = self._pullback.params[0]
            result = builder.op(ops.get, tape, address, type=value.type, **slot.attrs)
            result.name = value.name
            return result
        inputs = [self._lookup(operand, site) for operand in self._inputs(value)]
        record = self._records.of[self._level(value)]
        if value in record.inductions:
            start, step = inputs
            iteration = builder.op(ops.get, record.iteration_variable)
            return builder.index_op(ops.add, start, builder.index_op(ops.mul, iteration, step))
        original = value.definition
        assert original is not None
        return builder.op(original.op, *inputs, **_proven(original))


def _proven(original: Instruction) -> Mapping[str, object]:
    """The attributes for repeating an instruction, which has been seen not to fail."""
    return {**original.attrs, "unchecked": True} if original.may_fail else original.attrs
