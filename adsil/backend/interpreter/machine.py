"""Control flow: runs blocks and calls, on a stack of its own, and says where an error arose.

A function is translated, when first called, to steps that work on a list of registers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from types import MappingProxyType
from typing import Any

import numpy as np

from adsil.backend.interpreter import ordered  # noqa: F401  it registers executors
from adsil.backend.interpreter.operations import Action, Hosts, action_of
from adsil.backend.interpreter.values import UNSET, InvalidProgram, Unusable
from adsil.ir import ops
from adsil.ir.errors import Diagnostic, diagnostic_of, located
from adsil.ir.module import Block, Const, Edge, Function, Instruction, Module, Value

MAX_CALL_DEPTH = 100_000

_CALLS = {ops.call: "callee", ops.launch: "worker"}  # with the attribute that names the function

Registers = list[Any]
Step = Callable[[Registers], Any]  # gives a true value to leave its run of steps
Steps = list[tuple[Step, Instruction]]


@dataclass(slots=True)
class Activation:
    """One running call. `notes` is for an observer's own use."""

    code: _Code
    registers: Registers
    remaining: Iterator[tuple[Step, Instruction]]
    site: Instruction | None  # the call that started it
    notes: dict[Any, Any] = field(default_factory=dict)

    @property
    def function(self) -> Function:
        return self.code.function


# Takes a debug instruction, its operands' values, and the running calls, outermost first.
Observer = Callable[[Instruction, Sequence[Any], Sequence[Activation]], None]


def interpret(
    module: Module,
    name: str,
    args: Sequence[Any],
    hosts: Hosts = MappingProxyType({}),
    observer: Observer | None = None,
) -> list[Any]:
    """Run a function on flat arguments: numbers, NumPy arrays (a ref has rank 0) and tapes.

    A host function gives its `callback`'s one result, or a tuple of several.
    """
    function = module.functions[name]
    values = [
        arg if param.type.is_memory else param.type.scalar.nearest(arg)
        for param, arg in zip(function.params, args, strict=True)
    ]
    with np.errstate(all="ignore"):
        return _Machine(module, hosts, observer).run(name, values)


class _Machine:
    def __init__(self, module: Module, hosts: Hosts, observer: Observer | None) -> None:
        self.module = module
        self.hosts = hosts
        self.observer = observer
        self.stack: list[Activation] = []
        self.translated: dict[str, _Code] = {}

    def hosts_of(self, instruction: Instruction) -> Hosts:
        """A host that has workers takes them first."""
        if "workers" not in instruction.attrs:
            return self.hosts

        def run(name: str, *args: Any) -> list[Any]:
            return interpret(self.module, name, args, self.hosts)

        host, workers = instruction.attrs["host"], instruction.attrs["workers"]
        return {host: partial(self.hosts[host], [partial(run, name) for name in workers])}

    def enter(self, name: str, args: Sequence[Any], site: Instruction | None) -> Activation:
        if len(self.stack) >= MAX_CALL_DEPTH:
            raise RecursionError(f"maximum recursion depth exceeded: {MAX_CALL_DEPTH} calls")
        if name not in self.translated:
            self.translated[name] = _Code(self.module.functions[name], self)
        code = self.translated[name]
        registers = [*args, *code.initial[len(args) :]]
        self.stack.append(Activation(code, registers, iter(code.entry), site))
        return self.stack[-1]

    def run(self, name: str, args: Sequence[Any]) -> list[Any]:
        top = self.enter(name, args, None)
        while True:
            registers = top.registers
            try:
                for step, instruction in top.remaining:  # noqa: B007
                    if outcome := step(registers):
                        break
                if instruction.edges:
                    top.remaining = iter(outcome)
                    continue
                values = top.code.read(instruction.operands, registers)
                if key := _CALLS.get(instruction.op):
                    top = self.enter(instruction.attrs[key], values, instruction)
                    continue
            except Exception as error:
                raise self.explain(error, instruction) from error.__cause__
            site = self.stack.pop().site
            if site is None:
                return values
            top = self.stack[-1]
            for result, value in zip(site.results, values, strict=True):
                top.registers[top.code.slots[result]] = value

    def explain(self, error: Exception, instruction: Instruction) -> BaseException:
        """The error to raise for one that came out of an instruction."""
        op, top = instruction.op, self.stack[-1]
        if op.is_debug or diagnostic_of(error):
            return error  # the observer's own, or from compiled code that a host called
        if not isinstance(error, InvalidProgram | MemoryError) and op not in _CALLS:
            operands = top.code.read(instruction.operands, top.registers)
            if unusable := [value for value in operands if isinstance(value, Unusable)]:
                error = InvalidProgram(f"'{op.name}' of {unusable[0].reason}")
            elif not instruction.may_fail and op is not ops.raise_:
                error = InvalidProgram(f"'{op.name}' was promised not to fail: {error}")
        return located(error, Diagnostic.at(instruction.loc, str(error) or type(error).__name__))


class _Code:
    """A function's steps, and the register of each of its values. Parameters come first."""

    def __init__(self, function: Function, machine: _Machine) -> None:
        self.function = function
        self.machine = machine
        self.slots: dict[Value, int] = {}
        self.initial: Registers = []
        self.place(function.params)
        self.blocks: dict[Block, Steps] = {block: [] for block in function.blocks}
        for block, steps in self.blocks.items():
            steps += [
                (self.step(instruction), instruction)
                for instruction in block.instructions
                if machine.observer or not instruction.op.is_debug
            ]
        self.entry = self.blocks[function.entry]

    def place(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value not in self.slots:
                self.slots[value] = len(self.initial)
                known = isinstance(value, Const) and value.value is not None
                self.initial.append(value.value if known else UNSET)  # type: ignore[attr-defined]
        return [self.slots[value] for value in values]

    def read(self, values: Sequence[Value], registers: Registers) -> list[Any]:
        return [registers[self.slots[value]] for value in values]

    def step(self, instruction: Instruction) -> Step:
        op, machine = instruction.op, self.machine
        sources, targets = self.place(instruction.operands), self.place(instruction.results)
        if op in _CALLS or op is ops.return_:
            return lambda registers: True
        if op is ops.br:
            return self.jump(instruction.edges[0])
        if op is ops.cond_br:
            (condition,), (if_true, if_false) = sources, map(self.jump, instruction.edges)
            return lambda r: if_true(r) if r[condition] else if_false(r)
        if op.is_debug and (observe := machine.observer):
            return _general(
                lambda *values: observe(instruction, values, machine.stack), sources, []
            )
        action = action_of(instruction, machine.hosts_of(instruction))
        if len(targets) == 1:
            return _single(action, sources, targets[0])
        return _general(action, sources, targets)

    def jump(self, edge: Edge) -> Step:
        steps = self.blocks[edge.block]
        sources, targets = self.place(edge.args), self.place(edge.block.params)

        def step(registers: Registers) -> Steps:
            for target, value in zip(targets, [registers[k] for k in sources], strict=True):
                registers[target] = value
            return steps

        return step if targets else lambda registers: steps


def _general(action: Action, sources: list[int], targets: list[int]) -> Step:
    def step(registers: Registers) -> None:
        results = action(*[registers[k] for k in sources])
        if targets:
            for target, value in zip(targets, results, strict=True):
                registers[target] = value

    return step


def _single(action: Action, sources: list[int], target: int) -> Step:
    """The step of an instruction with one result, where most of the time goes."""
    if not sources:
        return lambda registers: registers.__setitem__(target, action())
    fetch = itemgetter(*sources)

    def unary(registers: Registers) -> None:
        registers[target] = action(fetch(registers))

    def several(registers: Registers) -> None:
        registers[target] = action(*fetch(registers))

    return unary if len(sources) == 1 else several
