"""Which of a function's arrays may share memory, and where each such group is written."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.kernels import Access
from adsil.ir import ops
from adsil.ir.analysis.memory import has_rule
from adsil.ir.module import Const, Function, Instruction, Module, Value, resolve
from adsil.ir.types import TAPE


class Aliases:
    """Places are positions in `instructions`, which are all those of the function."""

    def __init__(
        self, module: Module, function: Function, instructions: Sequence[Instruction]
    ) -> None:
        self._leaders: dict[Value, Value] = {}
        # Stands for all that a tape, a callee or the caller may hold.
        elsewhere = Value(TAPE)
        given = [param for param in function.params if param.type.is_memory]
        if "distinct" not in function.attrs or any(param.type is TAPE for param in given):
            self._unite(elsewhere, *given)
        writes: list[tuple[int, Value]] = []
        self.writes = writes  # each with its place
        for place, instruction in enumerate(instructions):
            op, operands = instruction.op, instruction.operands
            if op is ops.view or op is ops.reshape or op is kernels.densify:
                self._unite(operands[0], instruction.result)
            elif op is kernels.sweep:
                writes += [(place, array) for array, _ in written_by(instruction)]
            elif op.opaque and _only_reads(module, instruction):
                continue
            elif op.opaque or (operands and operands[0].type is TAPE):
                touched = [v for v in (*operands, *instruction.results) if v.type.is_array]
                self._unite(elsewhere, *touched)
                if op.opaque:
                    writes.append((place, elsewhere))
            elif op.writes:
                writes += [(place, operands[k]) for k in op.writes]
            for edge in instruction.edges:
                for param, arg in zip(edge.block.params, edge.args, strict=True):
                    if param.type.is_array:
                        self._unite(param, arg)
        self._writes: dict[Value, list[int]] = {}
        for place, array in writes:
            self._writes.setdefault(self.group(array), []).append(place)

    def group(self, array: Value) -> Value:
        """One value for all the arrays that may share memory with this one."""
        return resolve(array, self._leaders)

    def is_written(self, array: Value) -> bool:
        return self.group(array) in self._writes

    def is_written_between(self, array: Value, after: int, before: int) -> bool:
        places = self._writes.get(self.group(array), ())
        return bisect_left(places, after + 1) < bisect_left(places, before)

    def _unite(self, first: Value, *others: Value) -> None:
        leader = self.group(first)
        for other in others:
            if not isinstance(other, Const) and (group := self.group(other)) is not leader:
                self._leaders[group] = leader


def _only_reads(module: Module, call: Instruction) -> bool:
    """Whether it writes no array, and gives only new ones."""
    if call.op is ops.callback:
        return "pure" in call.attrs or "readonly" in call.attrs
    return call.op is ops.call and has_rule(module.functions[call.attrs["callee"]])


def written_by(sweep: Instruction) -> list[tuple[Value, Access]]:
    uses = zip(sweep.operands, sweep.attrs["kernel"].access, strict=True)
    return [use for use in uses if use[1] is Access.WRITTEN or use[1] is Access.SCATTERED]
