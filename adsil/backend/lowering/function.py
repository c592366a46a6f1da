"""One IR function as an LLVM function: its blocks, its jumps and its counted references.

Each becomes `i1 @name(ptr %ctx, ptr %in, ptr %out)`. It reads its arguments as words, writes its
results likewise, and returns whether it failed; if so, the context says where.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from adsil.backend import machine
from adsil.backend.lowering import arrays, calls, ordered, scalars  # noqa: F401  fill LOWERINGS
from adsil.backend.lowering.body import LOWERINGS, BodyWriter
from adsil.backend.lowering.ownership import Ownership
from adsil.backend.lowering.unit import Output
from adsil.backend.lowering.writer import Writer, part_types, word_count
from adsil.backend.support.records import GAVE_UP
from adsil.backend.text import quote
from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import returned
from adsil.ir.module import Block, Edge, Function, Instruction, Value
from adsil.ir.source import Variable

# Elements of all the arrays in one frame.
_STACK_BUDGET = 4096
_STACK_BUDGET_IF_RECURSIVE = 16

_LONGEST_BLOCK = 200  # instructions; the quick register allocator is quadratic within a block


class DebugInfo(Protocol):
    """What describes functions to debuggers, one after another, as they are lowered."""

    def begin_function(self, writer: Writer) -> str:
        """Set the writer's `no_line`, and give the suffix of the function's `define` line."""

    def locate(self, instruction: Instruction) -> str:
        """The suffix of the instruction's lines. This may first emit lines of its own."""

    def bind(self, instruction: Instruction) -> None:
        """Emit what a debug instruction, or an allocation that names a variable, stands for."""

    def end_function(self) -> None: ...


def lower_function(output: Output, function: Function, debug: DebugInfo | None) -> None:
    output.definitions.append(_FunctionLowering(output, function, debug).text())


class _FunctionLowering:
    """Lowers one function's control flow and reference counts; `LOWERINGS` does the rest."""

    def __init__(self, output: Output, function: Function, debug: DebugInfo | None) -> None:
        self._debug = debug
        self._loops = Loops(function)
        self._is_recursive = function.name in output.unit.recursive
        self._keeps_variables = output.options.debug and not output.options.optimises
        budget = _STACK_BUDGET_IF_RECURSIVE if self._is_recursive else _STACK_BUDGET
        self._ownership = Ownership(self._loops.flow, budget, self._keeps_variables)
        writer = self._writer = BodyWriter(output, function, self._loops, self._ownership.on_stack)
        self._labels = {block: f"block{n}" for n, block in enumerate(self._loops.order)}
        self._incoming: dict[Block, list[tuple[str, list[str]]]] = {b: [] for b in self._labels}
        self._phis: list[tuple[int, Block, list[tuple[str, str]]]] = []
        self._holders: dict[Variable, str] = {}
        self._early = _early_results(function) if writer.uses_fast_isel else {}

    def text(self) -> str:
        writer, debug = self._writer, self._debug
        subprogram = debug.begin_function(writer) if debug else ""
        writer.suffix = writer.no_line
        self._prologue()
        for block in self._loops.order:
            self._block(block)
        if debug:
            debug.end_function()
        self._fill_phis()
        if writer.scratch_words:
            writer.allocas.append(f"%scratch = alloca [{writer.scratch_words} x i64]")
        failure = ["failed:", f"ret i1 true{writer.no_line}"] if writer.can_fail else []
        # LLVM does not inline: the IR's own passes have, and a debugger must find the rest.
        attributes = f"noinline nounwind uwtable {machine.tuning()}"
        if not writer.options.optimises:
            attributes += ' "frame-pointer"="all"'
        linkage = "internal " if writer.output.is_private(writer.function.name) else ""
        heading = f"i1 @{quote(writer.symbol)}(ptr %ctx, ptr noalias %in, ptr noalias %out)"
        body = "\n".join([*writer.allocas, *writer.lines, *writer.cold, *failure, "}"])
        if writer.recursion:
            body, subprogram = writer.recursion.define(body, attributes, subprogram), ""
        return f"define {linkage}{heading} {attributes}{subprogram} {{\nentry:\n{body}"

    def _prologue(self) -> None:
        writer = self._writer
        # Python may call in again, and its own limit does not allow for our frames.
        if self._is_recursive or any(i.op is ops.callback for i in writer.function.instructions()):
            self._check_stack()
        writer.fuel.start()
        if writer.hints.after_settling and writer.options.fast:
            writer.hints.met_nan = writer.alloca("i1")
            writer.do(f"store i1 false, ptr {writer.hints.met_nan}")
        for instruction in writer.function.instructions() if self._keeps_variables else ():
            variable = instruction.attrs.get("variable")
            if variable and _bound_array(instruction) and variable not in self._holders:
                self._holders[variable] = writer.alloca("ptr")
                writer.do(f"store ptr {writer.no_owner()}, ptr {self._holders[variable]}")
        if writer.recursion:
            writer.recursion.receive()
        else:
            writer.load_values("%in", writer.function.params)

    def _check_stack(self) -> None:
        writer = self._writer
        limit = writer.let(f"load ptr, ptr {writer.field('%ctx', 'stack_limit')}")
        is_deep = writer.let(f"icmp ult ptr {writer.let('call ptr @llvm.stacksave.p0()')}, {limit}")
        with writer.rarely(is_deep) as back:
            exhausted = writer.support("i64", "out_of_stack", "ptr %ctx", effects="cold")
            message = "maximum recursion depth exceeded"
            site = writer.unit.site(writer.function.start(), "RecursionError", message)
            writer.fail_if(writer.let(f"icmp ne i64 {exhausted}, 0"), site)
            writer.do(f"br label %{back}")

    def _block(self, block: Block) -> None:
        writer, debug, last_used = self._writer, self._debug, self._ownership.last_used
        writer.block = block
        if block is not writer.function.entry:
            writer.begin(self._labels[block])
            writer.suffix = writer.no_line
            self._parameters(block)
        if writer.hints.met_nan and block in writer.hints.after_settling:
            writer.fail_if(writer.let(f"load i1, ptr {writer.hints.met_nan}"), GAVE_UP)
        for number, instruction in enumerate(block.instructions, 1):
            op = instruction.op
            if writer.uses_fast_isel and not number % _LONGEST_BLOCK:
                writer.do(f"br label %{(label := writer.fresh('b'))}")
                writer.begin(label)
            if debug:
                writer.suffix = debug.locate(instruction)
            if instruction.edges:
                self._branch(instruction)
            elif op is ops.return_:
                self._return(instruction)
            elif not op.is_debug:
                LOWERINGS.get(op, scalars.lower_by_table)(writer, instruction)
            if debug and (op.is_debug or "variable" in instruction.attrs):
                self._hold(instruction)
                debug.bind(instruction)
            if instruction in self._early:
                writer.store_values("%out", instruction.results, self._early[instruction])
            if instruction in last_used:
                self._count("release", last_used[instruction])

    def _parameters(self, block: Block) -> None:
        writer = self._writer
        phis = [[(writer.fresh(), type) for type in part_types(p.type)] for p in block.params]
        self._phis.append((len(writer.lines) - 1, block, [phi for some in phis for phi in some]))
        for param, some in zip(block.params, phis, strict=True):
            writer.receive(param, [name for name, _ in some])
        self._count("release", self._ownership.unused.get(block, ()))

    def _fill_phis(self) -> None:
        """Only now is every jump to each block known. The phis join the line of its label."""
        for line, block, phis in self._phis:
            texts = [self._writer.lines[line]]
            for n, (name, type) in enumerate(phis):
                ways = ", ".join(
                    [f"[{parts[n]}, %{label}]" for label, parts in self._incoming[block]]
                )
                texts.append(f"{name} = phi {type} {ways}")
            self._writer.lines[line] = "\n".join(texts)

    def _count(self, action: str, values: Iterable[Value]) -> None:
        for value in values:
            self._count_owner(action, self._writer.owner(value))

    def _count_owner(self, action: str, owner: str) -> None:
        self._writer.support("void", action, "ptr %ctx", f"ptr {owner}")

    def _hold(self, instruction: Instruction) -> None:
        """A variable has a reference of its own, so that a debugger never shows freed memory."""
        writer, array = self._writer, _bound_array(instruction)
        if array and self._keeps_variables:
            holder = self._holders[instruction.attrs["variable"]]
            self._count("retain", [array])
            self._count_owner("release", writer.let(f"load ptr, ptr {holder}"))
            writer.do(f"store ptr {writer.owner(array)}, ptr {holder}")

    def _return(self, instruction: Instruction) -> None:
        writer = self._writer
        at = 0
        for value in instruction.operands:
            if self._early.get(value.definition) != at:
                writer.store_values("%out", [value], at)
            at += word_count(value.type)
        taken, dropped = self._ownership.at_exit(writer.block, instruction.operands, None)
        self._count("retain", taken)
        self._count("release", dropped)
        for holder in self._holders.values():
            self._count_owner("release", writer.let(f"load ptr, ptr {holder}"))
        writer.fuel.hand_over()
        writer.do("ret i1 false")

    def _branch(self, instruction: Instruction) -> None:
        writer, block = self._writer, self._writer.block
        if len(instruction.edges) == 1:
            self._jump(instruction.edges[0])
            return
        first, second = (edge.block for edge in instruction.edges)
        labels, detours, hint = [], [], ""
        for edge in instruction.edges:
            counts = any(self._ownership.at_exit(block, edge.args, edge))
            if counts or first is second or writer.fuel.acts_on(block, edge.block):
                labels.append(writer.fresh("b"))
                detours.append((labels[-1], edge))
            else:
                labels.append(self._arrive(edge))
                hint = hint or writer.hints.latch_suffix(block, edge.block)
        condition = writer.scalar(instruction.operands[0])
        writer.do(f"br i1 {condition}, label %{labels[0]}, label %{labels[1]}{hint}")
        for label, edge in detours:
            writer.begin(label)
            self._jump(edge)

    def _jump(self, edge: Edge) -> None:
        writer = self._writer
        taken, dropped = self._ownership.at_exit(writer.block, edge.args, edge)
        self._count("retain", taken)
        self._count("release", dropped)
        writer.fuel.jump(writer.block, edge.block)
        hint = writer.hints.latch_suffix(writer.block, edge.block)
        parts = None
        if loop := writer.hints.widened_from(writer.block, edge.block):
            from adsil.backend.lowering.widening.loop import run_widened

            parts = run_widened(writer, loop)
        writer.do(f"br label %{self._arrive(edge, parts)}{hint}")

    def _arrive(self, edge: Edge, parts: list[str] | None = None) -> str:
        """Note that the current LLVM block leads along an edge, and give the label to go to."""
        parts = parts or [part for arg in edge.args for part in self._writer.parts(arg)]
        self._incoming[edge.block].append((self._writer.label, parts))
        return self._labels[edge.block]


def _early_results(function: Function) -> dict[Instruction | None, int]:
    """Where results go as soon as they are made, which spares LLVM thousands of live values."""
    places: dict[Instruction | None, int] = {}
    returns, at = list(returned(function)), 0
    for value in returns[0] if len(returns) == 1 else ():
        if value.definition and len(value.definition.results) == 1:
            places[value.definition] = at
        at += word_count(value.type)
    return places


def _bound_array(instruction: Instruction) -> Value | None:
    """The array or list that an instruction gives a variable's name to."""
    if instruction.op is ops.alloc_array:
        return instruction.result
    is_array = instruction.op is ops.debug_value and instruction.operands[0].type.is_memory
    return instruction.operands[0] if is_array else None
