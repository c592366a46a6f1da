"""Integers that staging must know, such as an axis or the number of keys that a loop makes.

One that follows from the flat arguments is worked out for this call, and its value is guarded.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from adsil.api.boundary.inputs import Inputs
from adsil.api.boundary.script import Script
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Instruction, Value, const
from adsil.ir.source import Location
from adsil.ir.types import F32, I1

_MAX_STEPS = 200


def _spelling(instruction: Instruction) -> str | None:
    """An instruction as a pattern for a Python expression, if it has one."""
    op, type = instruction.op, instruction.results[0].type
    if type.is_integer and op in (
        ops.convert,
        ops.wrapping_add,
        ops.wrapping_sub,
        ops.wrapping_mul,
    ):
        lowest, count = type.scalar.integers.start, 1 << type.scalar.bits
        return f"(({op.python or '{0}'}) - {lowest}) % {count} + {lowest}"
    if type is F32:
        return None
    if op is ops.cmp:
        return f"{{}} {ops.COMPARISONS[instruction.attrs['predicate']]} {{}}"
    if op is ops.len_:
        return f"{{}}.shape[{instruction.attrs.get('axis', 0)}]"
    if op is ops.is_dense:
        return "{}.flags.c_contiguous"
    if op in (ops.min_, ops.max_) and instruction.result.type.is_integer:
        return f"{op.name}({{}}, {{}})"  # Python's own would lose a NaN
    return op.python or None


class Known:
    """`origins` gives, for a parameter of a transformed function, the value that is passed to it.

    `passed` gives what this call passes for a parameter of the whole, or None.
    """

    def __init__(self, origins: Mapping[Value, Value], passed: Callable[[Value], Any]) -> None:
        self._origins = origins
        self._passed = passed
        self._names: dict[Value, str] = {}
        self._values: dict[str, Any] = {"inf": np.inf, "nan": np.nan}
        self._sources: dict[str, str | Value] = {}  # operands before what uses them
        self._needs: dict[str, list[str]] = {}
        self._answers: dict[str, Any] = {}
        self._by_source: dict[str, str] = {}
        self._exceeded: dict[str, Instruction] = {}  # for each size, the strictest test of it

    def __call__(self, value: Value) -> Any:
        name = self._evaluate(value, _MAX_STEPS)
        if name is None:
            return None
        self._answers[name] = self._values[name]
        return self._values[name]

    def exceeds(self, size: Value, index: int, location: Location) -> bool:
        """Whether a size is greater than an index. One guard serves all that are asked of it."""
        name = self._evaluate(size, _MAX_STEPS)
        if name is None or self._values[name] <= index:
            return False
        if name not in self._exceeded:
            test = Instruction(ops.cmp, [size, const(index)], (I1,), location, {"predicate": "gt"})
            self._exceeded[name] = test
        operands = self._exceeded[name].operands
        if isinstance(operands[1], Const) and operands[1].value < index:
            operands[1] = const(index)
        return True

    def _source(self, value: Value) -> Value:
        """What it is outside every transform. The size of a view is an operand of that view."""
        while value in self._origins:
            value = self._origins[value]
        size = value.definition
        view = size and size.op is ops.len_ and self._source(size.operands[0]).definition
        if size and view and view.op is ops.view:
            return self._source(ops.view_parts(view.operands).shape[size.attrs.get("axis", 0)])
        return value

    def _evaluate(self, value: Value, steps: int) -> str | None:
        value = self._source(value)
        if value in self._names:
            return self._names[value]
        if isinstance(value, Const):
            return None if value.value is None else self._define(value, f"({value.value!r})", [])
        if value.definition is None:
            passed = self._passed(value)
            return None if passed is None else self._record(value, value, passed, [])
        spelling = _spelling(value.definition)
        if spelling is None or not steps:
            return None
        operands = []
        for operand in value.definition.operands:
            if (name := self._evaluate(operand, steps - 1)) is None:
                return None
            operands.append(name)
        return self._define(value, spelling.format(*operands), operands)

    def _define(self, value: Value, source: str, operands: list[str]) -> str | None:
        if source not in self._by_source:
            try:
                result = eval(source, self._values)
            except (ArithmeticError, ValueError):
                return None
            if type(result) is int and not -(2**63) <= result < 2**63:
                return None
            self._by_source[source] = self._record(value, source, result, operands)
        self._names[value] = self._by_source[source]
        return self._names[value]

    def _record(self, value: Value, source: str | Value, result: Any, operands: list[str]) -> str:
        name = self._names[value] = f"k{len(self._sources)}"
        self._values[name], self._sources[name], self._needs[name] = result, source, operands
        return name

    def _needed(self) -> dict[str, str | Value]:
        for test in self._exceeded.values():
            self(test.result)
        needed = set(self._answers)
        for name in reversed(self._sources):
            if name in needed:
                needed.update(self._needs[name])
        return {name: source for name, source in self._sources.items() if name in needed}

    def enforce(self, function: Function) -> None:
        """Make the function itself check what a script would guard."""
        builder = Builder(function, Block(), function.start())
        needed = self._needed()
        values = {name: value for value, name in self._names.items()}
        texts: dict[str, str] = {}
        for name, source in needed.items():
            needs, step = self._needs[name], values[name].definition
            if isinstance(source, Value) or step is None:
                texts[name] = source.name if isinstance(source, Value) else source[1:-1]
            else:
                spelled = (_spelling(step) or "").format(*(texts[n][:_MAX_STEPS] for n in needs))
                texts[name] = spelled if step.op is ops.len_ else f"({spelled})"
                values[name] = builder.op(step.op, *(values[n] for n in needs), **step.attrs)
            if name in self._answers:
                value, answer = values[name], self._answers[name]
                if value.type is I1:
                    holds = value if answer else builder.op(ops.not_, value)
                else:
                    holds = builder.cmp("eq", value, answer)
                text = texts[name].replace("{", "{{").replace("}", "}}")
                message = f"this was compiled for arguments of which {text} is {answer}"
                builder.emit(ops.check, holds, error="ValueError", message=message)
        function.entry.instructions[:0] = builder.block.instructions

    def guard(self, script: Script, inputs: Inputs) -> None:
        for name, source in self._needed().items():
            if isinstance(source, Value):  # as a Python number, which neither warns nor wraps
                cast = "" if source.type.is_array else type(self._values[name]).__name__
                source = f"{cast}({inputs.of[source].name})"
            script.lines.append(f"{name} = {source}")
            if name in self._answers:
                script.miss_if(f"{name} != {self._answers[name]!r}")
