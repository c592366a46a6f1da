"""`--check-debug-info`: what a pass lost, duplicated or falsified, in the manner of debugify.

Each pass is judged on the real module, and on a copy in which every scalar has a variable of its
own, so that a program with few variables still tests the pass. At -O2 it also runs on a copy with
no variables, and must give the same code.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from adsil.ir import ops
from adsil.ir.build.clone import clone_module
from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.module import Function, Instruction, Module, Value, is_unset
from adsil.ir.source import Location, Variable
from adsil.ir.types import SCALARS
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.dead_variables import is_dead_flag
from adsil.passes.debuginfo.updating import bindings, code
from adsil.passes.manager import Observer

Finding = tuple[Location, str]


@dataclass
class CheckDebugInfo(Observer):
    level: Level = Level.O0
    findings: list[Diagnostic] = field(default_factory=list)
    _before: _Snapshot | None = None

    def before(self, pass_: Pass, module: Module) -> None:
        self._before = _Snapshot(module) if pass_.keeps_variables else None
        if self._before is None:
            return
        named, bare = _copy(module, with_variables=True), _copy(module, with_variables=False)
        snapshot = _Snapshot(named)
        try:
            for trial in (named, bare) if self.level is Level.O2 else (named,):
                pass_.prepare(trial, self.level)
                pass_.run_on_module(trial, self.level)
        except CompileError:
            return  # the real run is about to say so
        self._report(pass_, snapshot.faults(named, self.level))
        if self.level is Level.O2:
            self._report(pass_, _differences(named, bare))

    def after(self, pass_: Pass, module: Module) -> None:
        if self._before is not None:
            self._report(pass_, self._before.faults(module, self.level))

    def _report(self, pass_: Pass, faults: Iterator[Finding]) -> None:
        for location, fault in faults:
            finding = Diagnostic.at(location, f"the pass '{pass_.name}' {fault}")
            if finding not in self.findings:
                self.findings.append(finding)


def _copy(module: Module, with_variables: bool) -> Module:
    copy = clone_module(module)
    for function in copy.functions.values():
        count = 0
        for block in function.blocks:
            instructions, block.instructions = code(block.instructions), []
            fresh, loc = block.params, instructions[0].loc
            for instruction in instructions:
                for value in fresh if with_variables else ():
                    if value.type in SCALARS:
                        count += 1
                        variable = Variable(f"{value.name or 'value'}#{count}", loc.scope.frame)
                        binding = Instruction(
                            ops.debug_value, [value], (), loc, {"variable": variable}
                        )
                        block.instructions.append(binding)
                block.instructions.append(instruction)
                fresh, loc = instruction.results, instruction.loc
    return copy


def _differences(named: Module, bare: Module) -> Iterator[Finding]:
    for one, other in zip(named.functions.values(), bare.functions.values(), strict=False):
        first, second = (
            [i for i in code(f.instructions()) if i.op not in (ops.copy, ops.br)]
            for f in (one, other)
        )
        for a, b in zip(first, second, strict=False):
            if a.op is not b.op:
                yield a.loc, f"makes '{a.op}' here with variables, and '{b.op}' without"
                break


def _variables(function: Function) -> Iterator[tuple[Instruction, Variable]]:
    return ((i, i.attrs["variable"]) for i in function.instructions() if "variable" in i.attrs)


class _Snapshot:
    """What a module said about its source before a pass ran."""

    def __init__(self, module: Module) -> None:
        self.locations: dict[Instruction, Location] = {}
        self.values: dict[Instruction, Value] = {}
        self.places: set[tuple[str, int, int]] = set()
        # For each function and variable, the instructions of the blocks that mention it.
        self.homes: dict[Function, dict[Variable, list[tuple[Location, list[Instruction]]]]] = {}
        for function in module.functions.values():
            self.places.add(function.start()[:3])
            homes = self.homes[function] = {}
            for block in function.blocks:
                body = code(block.instructions[:-1])
                for instruction in block.instructions:
                    self.locations[instruction] = instruction.loc
                    self.places.add(instruction.loc[:3])
                    if instruction.op.is_debug and (variable := instruction.attrs.get("variable")):
                        homes.setdefault(variable, []).append((instruction.loc, body))
            self.values |= {b: b.operands[0] for b in bindings(function.instructions())}

    def faults(self, module: Module, level: Level) -> Iterator[Finding]:
        for function in module.functions.values():
            yield from self._wrong_locations(function)
            yield from self._wrong_values(function, level)
            yield from self._lost_variables(function)
            yield from _duplicates(function)

    def _wrong_locations(self, function: Function) -> Iterator[Finding]:
        for instruction in code(function.instructions()):
            now, old = instruction.loc, self.locations.get(instruction)
            if old is not None and old[:3] != now[:3]:
                yield old, f"lost the location of '{instruction.op}'"
            elif function in self.homes and now[:3] not in self.places:
                yield function.start(), f"gave '{instruction.op}' a location that was not there"

    def _wrong_values(self, function: Function, level: Level) -> Iterator[Finding]:
        for binding in bindings(function.instructions()):
            now, name = binding.operands[0], binding.attrs["variable"].name
            if self.values.get(binding, now) is now:
                continue
            says_so = level is Level.O2 and "merged" in binding.attrs
            if is_unset(now) and level is not Level.O2:
                yield binding.loc, f"made '{name}' unavailable below -O2"
            elif now.type.is_float and not is_unset(now) and not says_so:
                yield binding.loc, f"bound '{name}' to another value, with another derivative"

    def _lost_variables(self, function: Function) -> Iterator[Finding]:
        """A variable may go only with the code of the blocks that mention it."""
        left = {variable for _, variable in _variables(function)}
        instructions = set(function.instructions())
        for variable, homes in self.homes.get(function, {}).items():
            for location, body in (
                homes if variable not in left and not is_dead_flag(variable) else ()
            ):
                if not instructions.isdisjoint(body):
                    yield location, f"lost the variable '{variable.name}'"
                    break


def _duplicates(function: Function) -> Iterator[Finding]:
    first: dict[object, Variable] = {}
    for instruction, variable in _variables(function):
        key = (variable.frame, variable.name, variable.declared, variable.scope)
        if first.setdefault(key, variable) != variable:
            yield instruction.loc, f"duplicated the variable '{variable.name}'"
