"""Copies a function and its callees, with a recorder's code wherever a variable gets a value."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import NamedTuple, Protocol

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_function
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Block, Function, Instruction, Module, Symbol, Value, const, unset
from adsil.ir.source import Variable
from adsil.ir.types import I1
from adsil.passes.debuginfo.bindings import Binding, Bindings
from adsil.passes.instrument.collect.changes import MutationTracker
from adsil.passes.instrument.collect.names import Instance, Naming, assigned_by


class Assignment(NamedTuple):
    """A variable getting a value."""

    name: str
    value: Value  # its later uses are the variable's
    replaces: bool  # the last record was of an array that has since been filled in


class Recorder(Protocol):
    """What emits code at each assignment."""

    def start(self, builder: Builder) -> list[Value]:
        """Make the state, which is passed to every function that records."""

    def record(self, builder: Builder, state: Sequence[Value], site: Assignment) -> None:
        """`builder.loc` is the site's location."""

    def finish(self, builder: Builder, state: Sequence[Value]) -> list[Value]:
        """The results to add to the function's own."""


def instrument(
    module: Module,
    naming: Naming,
    chosen: Collection[str],
    recorder: Recorder,
    is_shown: bool = False,
) -> Function:
    """A function that does what `naming.root` does, and records.

    It has variables only if it `is_shown` in a debugger, and then none that could be collected.
    """
    root, chosen = naming.root, set(chosen)
    builder = wrapper(module, root, "recording", root.params)
    state = recorder.start(builder)
    aliasing = Aliasing([root], module)
    copies = {
        instance: module.add(clone_function(instance.function))
        for instance in _recording(naming.instances, chosen)
    }
    # Calls are redirected before any callee's own code is, so all need their parameters first.
    for copy in copies.values():
        copy.params.extend(Value(value.type, "log") for value in state)
    for instance, copy in copies.items():
        callees = {call: copies[c] for call, c in instance.callees.items() if c in copies}
        names = {variable: name for variable, name in instance.names.items() if name in chosen}
        _Instrumented(instance.function, copy, names, aliasing, recorder).rewrite(callees, is_shown)
    results = builder.call(copies[naming.instances[0]], [*builder.function.params, *state])
    return finish(builder, results + recorder.finish(builder, state))


def _recording(instances: list[Instance], chosen: set[str]) -> list[Instance]:
    """The first instance, and those that lead to a chosen variable."""
    callers: dict[Instance, list[Instance]] = {instance: [] for instance in instances}
    for instance in instances:
        for callee in instance.callees.values():
            callers[callee].append(instance)
    found = [i for i in instances if i is instances[0] or not chosen.isdisjoint(i.names.values())]
    seen = set(found)
    for instance in found:
        fresh = [caller for caller in dict.fromkeys(callers[instance]) if caller not in seen]
        seen.update(fresh)
        found += fresh
    return found


class _Instrumented:
    """The rewrite of one copy of a function."""

    def __init__(
        self,
        original: Function,
        copy: Function,
        names: dict[Variable, str],
        aliasing: Aliasing,
        recorder: Recorder,
    ) -> None:
        self._function, self._names, self._recorder = copy, names, recorder
        self._state = copy.params[len(original.params) :]
        self._originals = dict(zip(copy.instructions(), original.instructions(), strict=True))
        self._builder = Builder.at_entry(copy)
        self._flow = ControlFlow(copy)
        copy.blocks = [block for block in copy.blocks if block in self._flow.incoming]
        self._bindings = Bindings(self._flow)
        self._marks_joins = any("joined" in i.attrs for i in copy.instructions())
        self._assignments = {
            instruction: found
            for instruction in copy.instructions()
            if (found := assigned_by(instruction)) and found[0] in names
        }
        self._parameters = {
            variable
            for binding, (variable, value) in self._assignments.items()
            if binding.loc.line == variable.frame.line or value in copy.params
        }
        self._is_new = {
            instruction: self._assigns_on_edges(block, instruction)
            for block in copy.blocks
            for instruction in block.instructions
            if instruction in self._assignments
        }
        self._changes = MutationTracker(
            self._builder, self._bindings, aliasing, self._record_change
        )
        self._changes.plan(self._assignments, self._originals)

    def _assigns_on_edges(self, block: Block, binding: Instruction) -> Value:
        """Hand-written IR binds a variable again where paths meet, which may assign nothing."""
        variable, value = self._assignments[binding]
        incoming, bindings = self._flow.incoming[block], self._bindings
        if self._marks_joins or len(incoming) < 2 or value not in block.params:
            return const(True)
        position, flags = block.params.index(value), []
        for source, edge in incoming:
            held, arg = bindings.at(variable, bindings.time[source.terminator]), edge.args[position]
            is_old = isinstance(held, Binding) and held.value is arg
            flags.append(const(not is_old and arg is not unset(arg.type)))
        if len(set(flags)) == 1:
            return flags[0]
        for (_, edge), flag in zip(incoming, flags, strict=True):
            edge.args.append(flag)
        return block.add_param(I1, "assigned")

    def rewrite(self, callees: dict[Instruction, Function], is_shown: bool) -> None:
        builder = self._builder
        for block in list(self._function.blocks):
            instructions, block.instructions = block.instructions, []
            builder.block, builder.loc = block, instructions[0].loc
            self._changes.begin_block(block)
            for instruction in instructions:
                builder.loc = instruction.loc
                if (original := self._originals.get(instruction)) in callees:
                    callee = Symbol(callees[original].name)
                    instruction.attrs = {**instruction.attrs, "callee": callee}
                    instruction.operands += self._state
                if is_shown or not instruction.op.is_debug or instruction.op is ops.debug_iteration:
                    builder.block.instructions.append(instruction)
                if instruction in self._assignments:
                    self._record_assignment(instruction)
                self._changes.after(instruction)
                if instruction.op is ops.debug_value:
                    instruction.attrs = {**instruction.attrs, "joined": True}
                elif "variable" in instruction.attrs:
                    instruction.attrs = {
                        key: part for key, part in instruction.attrs.items() if key != "variable"
                    }
        self._changes.finish()

    def _record_assignment(self, binding: Instruction) -> None:
        builder, (variable, value) = self._builder, self._assignments[binding]
        is_new = self._is_new[binding]
        if is_new is const(False):
            return
        held = self._bindings.at(variable, self._bindings.time[binding] + 1)
        with nullcontext() if is_new is const(True) else builder.when(is_new):
            if value.type.is_float and held != Binding(value, "own"):
                value = builder.op(ops.copy, value)  # the copy that the binding implies
            self._recorder.record(
                builder, self._state, Assignment(self._names[variable], value, False)
            )

    def _record_change(self, variable: Variable, array: Value) -> None:
        site = Assignment(self._names[variable], array, variable not in self._parameters)
        self._recorder.record(self._builder, self._state, site)
