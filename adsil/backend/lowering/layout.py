"""Stride analysis of arrays that arrive from elsewhere: a block, a call or a tape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from adsil.ir import ops
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Const, Function, Instruction, Module, Value

# Each implies the one before. With dense rows, the last axis has stride 1.
ANY, DENSE_ROWS, DENSE = range(3)


class Layouts:
    """An optimistic data flow: an array is dense until a strided one flows into it."""

    def __init__(
        self, module: Module, functions: Sequence[Function], entries: Mapping[str, Sequence[int]]
    ) -> None:
        self._module = module
        self._known: dict[Hashable, int] = {}
        self._flows: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self._fields_read: set[Hashable] = set()
        self._fields_written: set[Hashable] = set()
        for function in functions:
            if function.name in entries:
                dense = set(entries[function.name])
                loose = (p for n, p in enumerate(function.params) if n not in dense)
                self._known.update((param, ANY) for param in loose if param.type.rank)
            for instruction in function.instructions():
                if instruction.edges or not instruction.op.is_pure or not instruction.op.cost:
                    self._scan(function, instruction)
        self._known.update(dict.fromkeys(self._fields_read - self._fields_written, ANY))
        pending = list(self._known)
        while pending:
            source = pending.pop()
            for target in self._flows.get(source, ()):
                if self._known[source] < self.of(target):
                    self._known[target] = self._known[source]
                    pending.append(target)

    def of(self, array: Hashable) -> int:
        return self._known.get(array, DENSE)

    def _flow(self, sources: Iterable[Value], targets: Iterable[Hashable]) -> None:
        for source, target in zip(sources, targets, strict=True):
            if source.type.rank and not isinstance(source, Const):
                self._flows[source].append(target)

    def _scan(self, function: Function, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        for edge in instruction.edges:
            self._flow(edge.args, edge.block.params)
        if op is ops.view:
            self._view(instruction)
        elif op is ops.alloc_shadow:
            self._flow(operands, instruction.results)
        elif op is ops.return_:
            self._flow(operands, ((function, n) for n in range(len(operands))))
        elif op is ops.call:
            callee = self._module.functions[instruction.attrs["callee"]]
            self._flow(operands, callee.params)
            for n, result in enumerate(instruction.results):
                self._flows[callee, n].append(result)
        elif "field" in instruction.attrs:
            field = instruction.attrs["field"]
            if op is ops.set_:
                self._fields_written.add(field)
                self._flow(operands[-1:], [field])
            elif op is ops.get and instruction.result.type.rank:
                self._fields_read.add(field)
                self._flows[field].append(instruction.result)

    def _view(self, instruction: Instruction) -> None:
        base, _, _, steps = ops.view_parts(instruction.operands)
        view = instruction.result
        if not steps:
            return
        if list(steps[-1]) != [*[ZERO] * (base.type.rank - 1), ONE]:
            self._known[view] = ANY
            return
        self._flows[base].append(view)
        if len(steps) > 1:
            self._known[view] = DENSE_ROWS
