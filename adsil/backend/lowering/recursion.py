"""A cheaper calling convention for a function's calls of itself.

Its body moves to an inner function, which takes in registers the arguments that vary. Those that
are handed down unchanged it reads where the outermost caller put them. A short body is
written once for each of a few levels of the recursion, and LLVM inlines those into the first.
"""

from __future__ import annotations

import re
from itertools import accumulate

from adsil.backend.lowering.writer import Writer, part_types, word_count
from adsil.backend.text import quote
from adsil.ir import ops
from adsil.ir.module import Instruction, Value

_LOCATION = re.compile(r", !dbg !\d+")
_MOST_LEVELS = 3
_LONGEST = 400  # instructions, in all the copies


class Recursion:
    """Of the writer's function. It is false if that does not call itself."""

    def __init__(self, writer: Writer) -> None:
        self._writer, function = writer, writer.function
        applies = writer.options.optimises and function.name in writer.unit.recursive
        code = function.instructions() if applies else ()
        self._calls = [i for i in code if i.op is ops.call and i.attrs["callee"] == function.name]
        self._varying = {
            param: [f"%p{n}.{k}" for k in range(len(part_types(param.type)))]
            for n, param in enumerate(function.params if self._calls else ())
            if any(call.operands[n] is not param for call in self._calls)
        }
        self._symbol = self._name(0)

    def __bool__(self) -> bool:
        return bool(self._calls)

    def receive(self) -> None:
        writer, at = self._writer, 0
        for param in writer.function.params:
            if param in self._varying:
                writer.receive(param, self._varying[param])
            else:
                writer.load_values("%in", [param], at)
            at += word_count(param.type)

    def call(self, call: Instruction, outputs: str) -> str:
        """Gives whether it failed."""
        pairs = zip(self._writer.function.params, call.operands, strict=True)
        parts = {param: self._writer.parts(arg) for param, arg in pairs if param in self._varying}
        return self._writer.let(f"call {self._applied(f'ptr %in, ptr {outputs}', parts)}")

    def define(self, body: str, attributes: str, subprogram: str) -> str:
        """The body of the function that others call, and then the inner ones.

        Only the first of those has debug information, so deeper levels are at their call's line.
        """
        outer = Writer(self._writer.output, self._writer.function)
        outer.load_values("%in", outer.function.params)
        parts = {param: outer.parts(param) for param in self._varying}
        failed = outer.let(f"call {self._applied('ptr %in, ptr %out', parts)}")
        lines = [*outer.lines, f"ret i1 {failed}", "}"]
        heading = self._applied("ptr noalias readonly %in, ptr noalias %out", self._varying)
        names = [self._symbol, *(self._name(level) for level in range(1, self._levels()))]
        own = attributes + subprogram
        for name, callee in zip(names, [*names[1:], self._symbol], strict=True):
            lines += [f"define internal {heading.replace(self._symbol, name)} {own} {{", "entry:"]
            lines.append(body.replace(self._symbol, callee))
            own, body = attributes.replace("noinline", "alwaysinline"), _LOCATION.sub("", body)
        return "\n".join(lines)

    def _levels(self) -> int:
        size = sum(not i.op.is_debug for i in self._writer.function.instructions())
        copies = accumulate(len(self._calls) ** level for level in range(_MOST_LEVELS))
        return max(1, sum(size * count <= _LONGEST for count in copies))

    def _name(self, level: int) -> str:
        return f"@{quote(f'adsil.level{level}.{self._writer.symbol}')}"

    def _applied(self, buffers: str, parts: dict[Value, list[str]]) -> str:
        typed = (
            f"{type} {part}"
            for param, some in parts.items()
            for type, part in zip(part_types(param.type), some, strict=True)
        )
        return f"fastcc i1 {self._symbol}({', '.join(['ptr %ctx', buffers, *typed])})"
