"""Which values need a derivative: those that depend on an input and can reach an output.

One graph spans the roots and all that they call. Its nodes are floats and regions of memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, Region, has_rule, returned
from adsil.ir.analysis.reach import reaches
from adsil.ir.errors import CompileError, Diagnostic, refusal
from adsil.ir.module import Const, Function, Instruction, Module, Value
from adsil.ir.types import TAPE
from adsil.passes.autodiff import rules
from adsil.passes.base import Level

_PYTHON = ("python",)  # the node for all of its objects
_ONLY_FIRST_DERIVATIVES = "a rule in Python gives only first derivatives: write one that compiles"


class Request(NamedTuple):
    """Positions of the parameters and results between which a derivative is wanted."""

    inputs: Sequence[int]
    outputs: Sequence[int]


class Activity:
    """With `everything`, every float has a derivative, so that a debugger can show it."""

    def __init__(
        self, module: Module, requests: Mapping[Function, Request], everything: bool
    ) -> None:
        self._module = module
        self.aliasing = Aliasing(list(requests), module)
        self._later: dict[Region, list[Region]] = defaultdict(list)
        self._earlier: dict[Region, list[Region]] = defaultdict(list)
        self._tape_accesses: list[Instruction] = []
        self._callbacks: list[Instruction] = []
        # Taps, and launches that hold them. Each shows a derivative, whether one is needed or not.
        self.observed: set[Instruction] = set()
        for function in self.aliasing.functions:
            self._scan(function)
        inputs = [self._node(f.params[n]) for f, r in requests.items() for n in r.inputs]
        outputs = [("result", f, n) for f, r in requests.items() for n in r.outputs]
        sources, sinks = [*inputs, *self.observed], [*outputs, *self.observed]
        self._varied = _reach(sources, self._later)
        self._needed = self._varied & _reach(sinks, self._earlier)
        self._refuse_callbacks()
        self.overflowing: set[Instruction] = set()  # see `overflow.py`
        given_tapes = [(f, p) for f in requests for p in f.params if p.type is TAPE]
        self.everything = everything and not given_tapes
        self.level = Level.Og if self.everything else Level.O2  # for what is derived apart
        self._tapes: set[Region] = set()
        while self._find_tapes():
            pass
        for function, tape in given_tapes:
            if self.is_active(tape):
                message = "cannot differentiate through a pullback or list that was made outside"
                raise refusal(function.start(), message, "make it inside this function")

    def is_active(self, value: Value) -> bool:
        if isinstance(value, Const):
            return False
        if value.type is TAPE:
            return self.aliasing.region(value) in self._tapes
        return value.type.holds_floats and (self.everything or self.is_needed(value))

    def is_varied(self, value: Value) -> bool:
        """Whether the value depends on an input."""
        return value.type.holds_floats and self._node(value) in self._varied

    def is_needed(self, value: Value) -> bool:
        """Whether the requested derivative itself passes through the value."""
        return value.type.holds_floats and self._node(value) in self._needed

    def reached(self, values: Iterable[Value], avoiding: Container[Region]) -> set[Region]:
        """These floats and all that depends on them, other than through those to be avoided."""
        return _reach((v for v in values if v not in avoiding), self._later, avoiding)

    def is_active_access(self, access: Instruction) -> bool:
        """Whether a `get`, `set` or `accumulate` touches memory that has a shadow."""
        if "field" not in access.attrs:
            return self.is_active(access.operands[0])
        content = access.result if access.op is ops.get else access.operands[-1]
        if content.type.is_memory:
            return self.is_active(content)
        return content.type.is_float and (
            self.everything or self.aliasing.accessed(access) in self._needed
        )

    def require_inactive(self, instruction: Instruction, mode: str) -> None:
        """Refuse an instruction for which a mode has no rule, if the derivative depends on it."""
        op = instruction.op
        if not op.differentiable:
            return
        # To overwrite memory changes its derivative, even if what is written has none.
        touched = [*_written(instruction), *(instruction.results if op.is_view else ())]
        tapes = (value for value in instruction.operands if value.type is TAPE)
        if (
            instruction in self._needed
            or any(map(self.is_needed, touched))
            or any(map(self.is_active, tapes))
        ):
            raise refusal(
                instruction.loc,
                f"cannot differentiate '{op.name}': it has no rule for {mode} mode",
                "give it a rule, or declare it with differentiable=False",
            )

    def params(self, function: Function) -> list[int]:
        return [n for n, param in enumerate(function.params) if self.is_active(param)]

    def results(self, function: Function) -> list[int]:
        found = set()
        for values in returned(function):
            found |= {n for n, value in enumerate(values) if self.is_active(value)}
        return sorted(found)

    def _node(self, value: Value) -> Region:
        return self.aliasing.region(value) if value.type.is_memory else value

    def _link(self, source: Region, target: Region) -> None:
        self._later[source].append(target)
        self._earlier[target].append(source)

    def _flow(self, source: Value, target: Region) -> None:
        if source.type.holds_floats and not isinstance(source, Const):
            self._link(self._node(source), target)

    def _scan(self, function: Function) -> None:
        for instruction in function.instructions():
            op, operands = instruction.op, instruction.operands
            if op in rules.RULES:
                for _, operand in rules.inputs(instruction):
                    self._flow(operand, instruction.results[0])
            elif op is ops.get or op is ops.set_ or op is ops.accumulate:
                self._scan_access(instruction)
            elif op is ops.return_:
                for position, value in enumerate(operands):
                    self._flow(value, ("result", function, position))
            elif op is ops.call and not has_rule(self._callee(instruction)):
                self._scan_call(instruction)
            elif op is ops.call or op is ops.callback or op in ops.ORDERED:
                if op is ops.callback:
                    self._scan_callback(instruction)
                worker = instruction.attrs.get("worker")
                if op is ops.tap or (worker and reaches(self._module, worker, _is_tap)):
                    self.observed.add(instruction)
                for operand in operands:
                    self._flow(operand, instruction)
                for result in operands if op is ops.tap else instruction.results:
                    if result.type.holds_floats:
                        self._link(instruction, self._node(result))
            elif op.differentiable and not op.is_terminator:
                self._scan_by_effects(instruction)
            for edge in instruction.edges:
                for arg, param in zip(edge.args, edge.block.params, strict=True):
                    if param.type.is_float:
                        self._flow(arg, param)

    def _callee(self, call: Instruction) -> Function:
        return self._module.functions[call.attrs["callee"]]

    def _scan_callback(self, callback: Instruction) -> None:
        """Python may keep what one call is given, and give it to another."""
        self._callbacks.append(callback)
        if "why" in callback.attrs and "pure" not in callback.attrs:
            self._link(_PYTHON, callback)
            if "observes" not in callback.attrs:
                self._link(callback, _PYTHON)

    def _scan_access(self, access: Instruction) -> None:
        if "field" in access.attrs:
            self._tape_accesses.append(access)
        if access.op is ops.get:
            if access.result.type.is_float:
                self._link(self.aliasing.accessed(access), access.result)
        elif access.operands[-1].type.is_float:
            self._flow(access.operands[-1], self.aliasing.accessed(access))

    def _scan_by_effects(self, instruction: Instruction) -> None:
        """Any operand may reach any result, and any memory that the operation may write."""
        if not instruction.op.is_view:  # a view is in its base's region
            for operand in instruction.operands:
                self._flow(operand, instruction)
            for target in (*instruction.results, *_written(instruction)):
                if target.type.holds_floats:
                    self._link(instruction, self._node(target))

    def _scan_call(self, call: Instruction) -> None:
        callee = self._callee(call)
        for arg, param in zip(call.operands, callee.params, strict=True):
            if param.type.is_float:
                self._flow(arg, param)
        for position, result in enumerate(call.results):
            if result.type.is_float:
                self._link(("result", callee, position), result)

    def _refuse_callbacks(self) -> None:
        """At each place where a derivative would enter Python."""
        needed = [callback for callback in self._callbacks if callback in self._needed]
        inside = {result for callback in needed for result in callback.results}
        entries = [c for c in needed if any(self.is_needed(v) for v in set(c.operands) - inside)]
        found = [
            Diagnostic.at(
                callback.loc,
                callback.attrs.get("why", "cannot differentiate a call back into Python"),
                help=callback.attrs.get("help", _ONLY_FIRST_DERIVATIVES),
            )
            for callback in entries or needed
        ]
        if found:
            raise CompileError(dict.fromkeys(found))

    def _find_tapes(self) -> bool:
        """A tape has a shadow if anything on it has one, which may be another tape."""
        count = len(self._tapes)
        for access in self._tape_accesses:
            if self.is_active_access(access):
                self._tapes.add(self.aliasing.region(access.operands[0]))
        return len(self._tapes) > count


def _written(instruction: Instruction) -> Sequence[Value]:
    op, operands = instruction.op, instruction.operands
    return [v for n, v in enumerate(operands) if v.type.is_memory and (op.opaque or n in op.writes)]


def _is_tap(instruction: Instruction) -> bool:
    return instruction.op is ops.tap


def _reach(
    starts: Iterable[Region], graph: Mapping[Region, list[Region]], avoiding: Container[Region] = ()
) -> set[Region]:
    pending = list(starts)
    seen = set(pending)
    while pending:
        for node in graph.get(pending.pop(), ()):
            if node not in seen and node not in avoiding:
                seen.add(node)
                pending.append(node)
    return seen
