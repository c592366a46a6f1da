"""Deferred checks: a run's checks move after its loop, which can then be vectorised.

A lane that has failed goes on with meaningless numbers. They can only trip later checks, so the
first check that failed anywhere is a true error.
"""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir import ops
from adsil.ir.build import ssa
from adsil.ir.build.builder import Builder
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I1
from adsil.passes.batch.lanes import Lanes
from adsil.passes.batch.uniformity import Uniformity


def can_go_on(uniformity: Uniformity, instructions: Iterable[Instruction]) -> bool:
    """Whether these are harmless whatever the lane's numbers, and cannot fail in other ways."""
    for instruction in instructions:
        op, operands = instruction.op, instruction.operands
        if op is ops.check or op is ops.br or op is ops.cond_br:
            continue
        if op in ops.ACCESSES:
            memory, *index = operands if op is ops.get else operands[:-1]
            if instruction.may_fail or uniformity.is_own(memory) or any(map(uniformity.of, index)):
                return False
        elif not op.is_pure or (op.fails and op.fails(operands)):
            return False
        if any(result.type.is_memory for result in instruction.results):
            return False
    return True


class LateChecks:
    """The deferred checks of one run.

    `flags` gathers the slots that say whether a check has failed, to be promoted.
    """

    def __init__(self, lanes: Lanes, prologue: Lanes, flags: list[Value]) -> None:
        self._lanes, self._prologue, self._flags = lanes, prologue, flags
        self._noted: list[tuple[Instruction, Value, list[Value]]] = []

    def note(self, check: Instruction, lane: Value, holds: Value, *details: Value) -> None:
        builder, flag = self._lanes.builder, ssa.slot(I1, "failed")
        self._flags.append(flag)
        fails = builder.op(ops.not_, holds)
        builder.write(flag, builder.op(ops.or_, builder.read(flag), fails))
        kept = [builder.op(ops.select, fails, 1, 0), *details] if details else []
        holders = [self._prologue.new_holder(value.type) for value in kept]
        for holder, value in zip(holders, kept, strict=True):
            builder.write(holder, lane, value)
        self._noted.append((check, flag, holders))

    def emit(self) -> None:
        builder = self._lanes.builder
        for check, flag, holders in self._noted:
            builder.loc, has_failed = check.loc, builder.read(flag)
            if holders:
                with builder.when(has_failed):
                    self._find_lane(builder, check, holders)
            else:
                builder.emit(ops.check, builder.op(ops.not_, has_failed), **check.attrs)
            builder.write(flag, False)

    def _find_lane(self, builder: Builder, check: Instruction, holders: list[Value]) -> None:
        def repeat(lane: Value) -> None:
            fails, *details = (builder.read(holder, lane) for holder in holders)
            builder.emit(ops.check, builder.cmp("eq", fails, 0), *details, **check.attrs)

        self._lanes.each(repeat)
