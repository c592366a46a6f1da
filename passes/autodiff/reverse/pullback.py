"""Builds a pullback: the control-flow graph mirrored, each block's instructions reversed.

The forward function must be normalised. At a join the pullback goes back the way that the forward
function came, and a loop is reversed by counting its iterations down.
"""

from __future__ import annotations

from collections import defaultdict

from adsil.ir import ops
from adsil.ir.analysis.liveness import using_blocks
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.arrays import transfer
from adsil.ir.build.builder import Builder
from adsil.ir.build.ssa import promote, slot
from adsil.ir.module import Block, Const, Edge, Instruction, Value, absent, const, unset
from adsil.ir.types import I64
from adsil.passes.autodiff.reverse.adjoints import Adjoints
from adsil.passes.autodiff.reverse.local_shadows import local_shadows
from adsil.passes.autodiff.reverse.primal import Derivative, Primal
from adsil.passes.autodiff.reverse.records import Records
from adsil.passes.autodiff.reverse.residuals import Residuals
from adsil.passes.autodiff.reverse.sweep import Sweep
from adsil.passes.autodiff.reverse.transpose import reverse
from adsil.passes.debuginfo.pullback_variables import PullbackVariables


def _reuse_calls(block: Block, mirrors: list[Block]) -> dict[Value, Value]:
    """Delete the math calls that the primal has made too, such as a `cos` beside a `sin`."""
    made = {(i.op, *i.operands): i.result for i in block.instructions if i.op.has_vector_form}
    reused: dict[Value, Value] = {}
    for mirror in mirrors if made else ():
        found = {i: made[key] for i in mirror.instructions if (key := (i.op, *i.operands)) in made}
        mirror.instructions = [i for i in mirror.instructions if i not in found]
        reused |= {instruction.result: value for instruction, value in found.items()}
    return reused


class PullbackBuilder:
    def __init__(self, primal: Primal, derivative: Derivative) -> None:
        self._primal = primal
        self._derivative = derivative
        self._function = derivative.pullback
        self._loops = loops = Loops(primal.function)
        self._builder = Builder.at_entry(self._function)
        self._adjoints = Adjoints(self._builder, primal.active, self._crossing_values())
        self._sweep = Sweep(self._builder, primal, self._adjoints)
        self._deaths: dict[Block, list[tuple[Value, list[Value]]]] = defaultdict(list)
        self._local: dict[Value, Value] = {}  # the variable for each shadow that is made here
        for array, blocks in (
            {} if primal.plan.keep_variables else local_shadows(primal, loops)
        ).items():
            self._local[primal.twins[array]], shape = slot(array.type), self._shape(array)
            for block in blocks:
                self._deaths[block].append((primal.twins[array], shape))
        self._records = Records(primal, loops)
        self._shown = PullbackVariables(*self._sweep, loops, primal.plan.keep_variables)
        self._mirror = {block: [Block(block.name)] for block in self._returning_blocks()}

    def build(self) -> Value:
        """Fill in the pullback, and give the position that the forward function must return."""
        builder, function = self._builder, self._function
        if self._mirror:
            last = next(iter(self._mirror))
            builder.loc = last.terminator.loc
            builder.br(self._mirror[last][0])
        else:
            builder.return_(map(absent, function.result_types))
        reused: dict[Value, Value] = {}
        for block, mirrors in self._mirror.items():
            first = len(function.blocks)
            function.blocks.append(mirrors[0])
            builder.block = mirrors[0]
            self._reverse_block(block)
            mirrors[:] = function.blocks[first:]
            reused |= {} if self._primal.plan.keep_variables else _reuse_calls(block, mirrors)
        function.substitute(reused)
        handed = [self._primal.function.params[n - 1] for n in self._derivative.handed]
        given = dict(zip(reversed(handed), reversed(function.params), strict=False))
        Residuals(self._primal, self._records, function, self._mirror, self._local, given).supply()
        self._drop_local_parameters()
        slots: dict[Value, Value] = {
            slot: absent(value.type) for value, slot in self._adjoints.variables.items()
        }
        slots |= {variable: unset(shadow.type) for shadow, variable in self._local.items()}
        for record in self._records.of.values():
            slots[record.iteration_variable] = slots[record.position_variable] = unset(I64)
        promote(function, slots)
        return self._records.position

    def _shape(self, array: Value) -> list[Value]:
        if array.definition:
            return list(array.definition.operands)
        home = self._loops.block_of[array]
        builder = Builder(self._primal.function, Block(), home.instructions[0].loc)
        shape = builder.shape(array)
        home.instructions[:0] = builder.block.instructions
        self._loops.block_of.update(dict.fromkeys(shape, home))
        return shape

    def _drop_local_parameters(self) -> None:
        for block, incoming in self._loops.flow.incoming.items():
            if any(param in self._local for param in block.params):
                kept = [n for n, param in enumerate(block.params) if param not in self._local]
                block.params = [block.params[n] for n in kept]
                for _, edge in incoming:
                    edge.args = [edge.args[n] for n in kept]

    def _crossing_values(self) -> list[Value]:
        users, home = using_blocks(self._loops.flow), self._loops.block_of
        return [
            value
            for value, block in home.items()
            if value in self._primal.active
            and (value.definition is None or users.get(value, [block]) != [block])
        ]

    def _returning_blocks(self) -> list[Block]:
        """The blocks from which the function can return, last first."""
        order = self._loops.order
        found = [block for block in order if block.terminator.op is ops.return_]
        last, seen = found[:1], set(found)
        for block in found:
            fresh = {s: None for s, _ in self._loops.flow.incoming[block] if s not in seen}
            seen.update(fresh)
            found += fresh
        return last + [block for block in reversed(order) if block in seen and block not in last]

    def _reverse_block(self, block: Block) -> None:
        builder, shown = self._builder, self._shown
        *body, terminator = block.instructions
        builder.loc = terminator.loc
        self._step_back_an_iteration(block)
        self._make_shadows(block)
        self._reverse_terminator(terminator)
        shown.begin_block(block)
        for instruction in reversed(body):
            if instruction in self._primal.originals:
                shown.before(instruction)
                builder.loc = instruction.loc
                if not self._is_local_allocation(instruction):
                    reverse(self._sweep, instruction)
        shown.end_block(block)
        self._go_back(block)

    def _make_shadows(self, block: Block) -> None:
        """An array that dies here gets a new one. One that the jump moves takes its parameter's."""
        builder, local = self._builder, self._local
        moved = [
            (arg, builder.op(ops.get, local[param]))
            for edge in block.terminator.edges
            for arg, param in zip(edge.args, edge.block.params, strict=True)
            if param in local
        ]
        for shadow, shape in self._deaths.get(block, ()):
            made = builder.new_array(shadow.type.element, shape, shadow=True)
            builder.emit(ops.set_, local[shadow], made)
        for shadow, adjoints in moved:
            if shadow in local:
                builder.emit(ops.set_, local[shadow], adjoints)
            elif not isinstance(shadow, Const):
                transfer(builder, ops.accumulate, shadow, adjoints)

    def _is_local_allocation(self, instruction: Instruction) -> bool:
        twins = self._primal.twins
        return instruction.op is ops.alloc_array and twins.get(instruction.result) in self._local

    def _step_back_an_iteration(self, block: Block) -> None:
        loop, builder = self._loops.loop_of[block], self._builder
        if not loop.latches or loop.latches[0][0] is not block:
            return
        record = self._records.of[loop]
        iteration = builder.op(ops.get, record.iteration_variable)
        builder.emit(ops.set_, record.iteration_variable, builder.index_op(ops.sub, iteration, 1))
        if record.link is not None:
            later = builder.op(ops.get, record.position_variable)
            earlier = builder.op(ops.get, self._sweep.tape, later, type=I64, **record.link.attrs)
            builder.emit(ops.set_, record.position_variable, earlier)

    def _reverse_terminator(self, terminator: Instruction) -> None:
        adjoints = self._adjoints
        if terminator.op is ops.return_:
            results = [terminator.operands[n] for n in self._derivative.results]
            floats = [result for result in results if result.type.is_float]
            for result, seed in zip(floats, self._function.params[2:], strict=False):
                adjoints.add(result, seed)
        for edge in terminator.edges:
            # A parallel copy: take every parameter's adjoint before adding to any argument's.
            pairs = zip(edge.args, edge.block.params, strict=True)
            taken = [
                (arg, adjoints.take(param)) for arg, param in pairs if param in adjoints.active
            ]
            for arg, adjoint in taken:
                adjoints.add(arg, adjoint)

    def _go_back(self, block: Block) -> None:
        builder, loop = self._builder, self._loops.loop_of[block]
        sources = [source for source, _ in self._loops.flow.incoming[block]]
        if not sources:
            params = [block.params[n] for n in self._derivative.params]
            builder.return_([self._adjoints.peek(param) for param in params if param.type.is_float])
            return
        self._adjoints.end_block()
        if len(sources) == 1:
            self._resume_loops(sources[0], block)
            builder.br(self._mirror[sources[0]][0])
        elif block is loop.header:
            iteration = builder.op(ops.get, self._records.of[loop].iteration_variable)
            self._branch(builder.cmp("gt", iteration, 0), loop.latches[0][0], loop.entries[0][0])
            self._pair_loops(block.terminator, builder.block.terminator)
        elif decided := self._deciding_branch(block, sources):
            self._branch(*decided)
        else:
            self._switch(block, sources)

    def _pair_loops(self, test: Instruction, mirrored: Instruction) -> None:
        """Tell the loop passes which loop this one reverses."""
        plan = self._primal.plan
        if test.op is ops.cond_br and not plan.keep_variables:
            number = plan.module.new_field()
            test.attrs, mirrored.attrs = {"loop": number}, {"reverses": number}

    def _resume_loops(self, source: Block, target: Block) -> None:
        """Going back into the loops that an edge leaves, start at their last iterations."""
        loop, builder = self._loops.loop_of[source], self._builder
        while loop.parent is not None and not self._loops.contains(loop, target):
            record = self._records.of[loop]
            builder.emit(ops.set_, record.iteration_variable, record.trips or record.iteration)
            if record.link is not None:
                builder.emit(ops.set_, record.position_variable, record.link.address)
            loop = loop.parent

    def _branch(self, condition: Value, if_true: Block, if_false: Block) -> None:
        mirror = self._mirror
        self._builder.cond_br(condition, Edge(mirror[if_true][0]), Edge(mirror[if_false][0]))

    def _deciding_branch(
        self, join: Block, sources: list[Block]
    ) -> tuple[Value, Block, Block] | None:
        """The condition of an if-else that ends here, which may need no room on the tape."""
        flow = self._loops.flow
        fork = flow.idom[join].terminator
        if len(sources) == 2 and fork.op is ops.cond_br:
            for first, second in (sources, sources[::-1]):
                if_true, if_false = (edge.block for edge in fork.edges)
                if flow.dominates(if_true, first) and flow.dominates(if_false, second):
                    return fork.operands[0], first, second
        return None

    def _switch(self, join: Block, sources: list[Block]) -> None:
        builder = self._builder
        origin = join.add_param(I64, "origin")
        self._loops.block_of[origin] = join
        for number, (_, edge) in enumerate(self._loops.flow.incoming[join]):
            edge.args.append(const(number))
        for number, source in enumerate(sources[:-2]):
            rest = self._function.add_block("switch")
            came = builder.cmp("eq", origin, number)
            builder.cond_br(came, Edge(self._mirror[source][0]), Edge(rest))
            builder.block = rest
        self._branch(builder.cmp("eq", origin, len(sources) - 2), *sources[-2:])
