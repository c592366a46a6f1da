"""Runs a function along every path that its input could choose, and joins the paths that meet.

One path is *actual*: that of the arguments at hand. The others are speculative, and their numbers
mean nothing. A loop whose exit the input decides goes on speculatively until it learns no more.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop
from adsil.ir.analysis.memory import has_rule
from adsil.ir.module import Block, Const, Instruction, Module, Value
from adsil.passes.autodiff.sparsity.index_sets import EMPTY, Expander, union_of
from adsil.passes.autodiff.sparsity.memory import Version
from adsil.passes.autodiff.sparsity.operations import Operations, PathEnds
from adsil.passes.autodiff.sparsity.program import Jump, Program, Rank, Registers
from adsil.passes.autodiff.sparsity.values import (
    Abstract,
    Either,
    TooManyPaths,
    Unknown,
    View,
    elements_of,
    inputs_of,
    join,
    options_of,
    origins_of,
    value_of,
)

MOST_CALLS = 100_000  # within one another

Hosts = Mapping[str, Callable[..., object]]
Results = Sequence[Abstract] | None  # None if every path fails
# A running call. It yields those that it makes, so that recursion needs no stack of Python's.
Activation = Generator["Activation", Results, Results]


@dataclass(slots=True)
class Path:
    registers: Registers
    is_actual: bool
    origins: int = 0  # of the conditions that set it apart from the paths that wait
    memory: Version | None = None


@dataclass
class Iteration:
    """How a speculative iteration started, and how many before it learnt nothing."""

    registers: Registers
    memory: Version
    clock: int
    idle: int


class Machine:
    """`budget` is the number of steps that speculative iterations may take."""

    def __init__(self, module: Module, hosts: Hosts, operations: Operations, budget: int) -> None:
        self.operations, self.memory, self.budget = operations, operations.memory, budget
        self.clock = 0
        self.forked: Counter[str] = Counter()  # the running functions in which a path waits
        self._module, self._hosts = module, hosts
        self._programs: dict[str, Program] = {}

    def run(self, name: str, args: Sequence[Abstract]) -> Results:
        stack, results = [self._enter(name, args, True)], None
        while stack:
            try:
                stack.append(stack[-1].send(results))
                results = None
            except StopIteration as stop:
                stack.pop()
                results = stop.value
            if len(stack) > MOST_CALLS:
                return None
        return results

    def _enter(self, name: str, args: Sequence[Abstract], is_actual: bool) -> Activation:
        if self.forked[name]:  # a recursion whose depth the input may decide
            raise TooManyPaths
        if name not in self._programs:
            self._programs[name] = Program(self._module.functions[name], self.operations)
        return Frame(self, self._programs[name]).run(args, is_actual)

    def call(self, call: Instruction, args: Sequence[Abstract], is_actual: bool) -> Activation:
        name = call.attrs.get("callee") or call.attrs.get("worker")
        if name and not has_rule(self._module.functions[name]):
            return self._enter(name, args, is_actual)
        return self._call_opaque(call, name, args)

    def _call_opaque(
        self, call: Instruction, name: str | None, args: Sequence[Abstract]
    ) -> Activation:
        """A written rule may make each result depend on each argument. The call gives the sizes."""
        if not call.results:
            return []
        if None in args:
            return None
        elements = [element for arg in args for element in elements_of(arg)]
        origins = reduce(int.__or__, map(origins_of, (*args, *elements)), 0)
        inputs = union_of(map(inputs_of, elements))
        plain = [self._map(arg, value_of) for arg in args]
        results = (yield self._enter(name, plain, True)) if name else self._call_host(call, plain)
        if results is None or not self._sizes(results) <= self._given_sizes(name, plain):
            self.operations.pinned |= origins
        if results is None or not origins:
            return results
        if self.operations.needs(call.results):
            self.operations.multiply(inputs, inputs)

        def traced(scalar: Abstract) -> Unknown:
            return Unknown(scalar, inputs if isinstance(scalar, float) else EMPTY, origins)

        return [self._map(result, traced) for result in results]

    def _call_host(self, call: Instruction, args: Sequence[Abstract]) -> Results:
        def exported(arg: Abstract, like: Value) -> object:
            if not like.type.is_array:
                return arg
            return np.array(arg.elements(), like.type.scalar.numpy).reshape(arg.shape)

        def imported(answer: object, like: Value) -> Abstract:
            array = np.asarray(answer, like.type.scalar.numpy)
            if not like.type.is_array:
                return array.item()
            return self.memory.allocate(array.shape, array.ravel().tolist())

        given = list(map(exported, args, call.operands))
        try:
            answer = self._hosts[call.attrs["host"]](*given)
        except Exception:  # on the actual path, the compiled code will raise it
            return None
        answers = answer if isinstance(answer, tuple | list) and call.results[1:] else [answer]
        return list(map(imported, answers, call.results))

    def _map(self, abstract: Abstract, change: Callable[[Abstract], Abstract]) -> Abstract:
        if not isinstance(abstract, View | Either):
            return change(abstract)
        view = options_of(abstract)[0]
        return self.memory.allocate(view.shape, map(change, view.elements()))

    @staticmethod
    def _sizes(values: Sequence[Abstract]) -> set[int]:
        return {size for value in values if isinstance(value, View) for size in value.shape}

    def _given_sizes(self, name: str | None, args: Sequence[Abstract]) -> set[int]:
        """The sizes that a result may have without the numbers having decided them."""
        functions = self._module.reachable([name] if name else [])
        made = (i for f in functions for i in f.instructions() if i.op is ops.alloc_array)
        literals = {size.value for i in made for size in i.operands if isinstance(size, Const)}
        return {1} | literals | self._sizes(args)


class Frame:
    """The paths through one call."""

    def __init__(self, machine: Machine, program: Program) -> None:
        self._machine, self._program, self._memory = machine, program, machine.memory
        self._waiting: dict[Rank, tuple[Jump, list[Path]]] = {}
        self._left: set[Loop] = set()  # by some path, in this iteration
        self._iterations: dict[Loop, Iteration] = {}

    def run(self, args: Sequence[Abstract], is_actual: bool) -> Activation:
        machine, program, waiting = self._machine, self._program, self._waiting
        path = Path([*args, *program.initial[len(args) :]], is_actual)
        block: Block | None = program.function.entry
        while block is not None:
            registers, jump = path.registers, None
            machine.clock += len(program.steps[block]) + 1
            try:
                for step in program.steps[block]:
                    if call := step(registers):
                        given = [registers[n] for n in program.numbers(call.operands)]
                        results = yield machine.call(call, given, path.is_actual)
                        if results is None:
                            raise PathEnds
                        for n, result in zip(program.numbers(call.results), results, strict=True):
                            registers[n] = result
                jump = self._branch(block, path)
            except PathEnds:
                pass
            if jump and waiting and min(waiting) <= jump.rank:
                self._wait(path, jump)
                jump = None
            while not (jump and self._goes_on(path, jump)):
                if not waiting:
                    return None
                path, jump = self._resume()
            block = jump.target
        return [path.registers[n] for n in program.results]

    def _branch(self, block: Block, path: Path) -> Jump:
        """Take the jump that the numbers choose, and leave a path waiting at the other."""
        jumps, registers = self._program.jumps[block], path.registers
        if not jumps:
            raise PathEnds
        jump, operations = jumps[0], self._machine.operations
        if len(jumps) == 2:
            condition = registers[self._program.conditions[block][0]]
            jump, other = jumps if value_of(condition) else jumps[::-1]
            if operations.is_covered(condition):
                path.origins |= condition.origins
                fork = Path(registers.copy(), False, path.origins)
                _pass_arguments(other, fork.registers)
                self._wait(fork, other)
            else:
                operations.pin(condition)
        _pass_arguments(jump, registers)
        return jump

    def _wait(self, path: Path, jump: Jump) -> None:
        path.memory = self._memory.snapshot()
        self._memory.waiting += 1
        self._machine.forked[self._program.function.name] += 1
        self._left.update(jump.leaves)
        self._waiting.setdefault(jump.rank, (jump, []))[1].append(path)

    def _resume(self) -> tuple[Path, Jump]:
        """The join of the paths that wait at the earliest place."""
        jump, paths = self._waiting.pop(min(self._waiting))
        paths.sort(key=lambda path: path.is_actual)
        path = paths[-1]
        path.origins = reduce(int.__or__, (other.origins for other in paths))
        self._memory.merge([other.memory for other in paths if other.memory], path.origins)
        for other in paths[:-1]:
            for n in self._program.live[jump.target]:
                path.registers[n] = join(path.registers[n], other.registers[n], path.origins)
        self._machine.forked[self._program.function.name] -= len(paths)
        self._memory.release(len(paths))
        if not self._waiting:
            path.origins = 0
        return path, jump

    def _goes_on(self, path: Path, jump: Jump) -> bool:
        """False for a speculative iteration that would only repeat the last two."""
        loop, program, memory = jump.repeats, self._program, self._memory
        if loop is None:
            if self._iterations or self._left:
                self._forget(jump.target)
            return True
        is_uncertain = loop in self._left and not path.is_actual and bool(self._waiting)
        self._left.discard(loop)
        if not is_uncertain:
            return True
        idle, registers = 0, path.registers
        if before := self._iterations.get(loop):
            self._machine.budget -= self._machine.clock - before.clock
            if self._machine.budget < 0:
                raise TooManyPaths
            for n in jump.targets:  # a count of iterations must not keep the loop going
                if n not in program.addressing and not isinstance(registers[n], View | Either):
                    registers[n] = join(registers[n], before.registers[n], path.origins)
            now, new = memory.snapshot(), [_contents(registers[n]) for n in jump.targets]
            changes = memory.restore(before.memory).items()
            old = [_contents(before.registers[n]) for n in jump.targets]
            pairs = [(buffer[address], later) for (_, address), (buffer, later) in changes]
            memory.restore(now)
            if all(map(_includes, old, new)) and all(_includes(*pair) for pair in pairs):
                idle = before.idle + 1
        clock = self._machine.clock
        self._iterations[loop] = Iteration(registers.copy(), memory.snapshot(), clock, idle)
        return idle < 2

    def _forget(self, block: Block | None) -> None:
        loop = self._program.loops.loop_of[block] if block else None
        if loop and loop.header is block:
            self._iterations.pop(loop, None)
            self._left.discard(loop)


def _pass_arguments(jump: Jump, registers: Registers) -> None:
    if jump.sources:
        for n, value in zip(jump.targets, [registers[n] for n in jump.sources], strict=True):
            registers[n] = value


def _contents(abstract: Abstract) -> Abstract:
    """An array as its shape and elements, since each iteration may make it anew."""
    if isinstance(abstract, View) and abstract.shape:
        return (*abstract.shape, *abstract.elements())
    return abstract


def _includes(old: Abstract, new: Abstract) -> bool:
    if old is new or new is None:
        return True
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(old) == len(new) and all(map(_includes, old, new))
    if type(old) is not Unknown:
        return type(new) is not Unknown and bool(old == new)
    members = Expander().members
    return not origins_of(new) & ~old.origins and members(inputs_of(new)) <= members(old.inputs)
