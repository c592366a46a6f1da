"""Value flow of arrays: which may be written, and which must keep their layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing, has_rule, returned
from adsil.ir.module import RULE_ROLES, Const, Function, Instruction, Module, Value
from adsil.ir.types import TAPE

Node = Hashable  # a scalar, an array, the tapes of one alias region, or a field of those


def content_of(access: Instruction) -> Value:
    return access.result if access.op is ops.get else access.operands[-1]


class ArrayFlows:
    """A flow graph of the arrays in a function and its callees.

    `written` maps what may be written, through any alias made from it, to such a write.
    """

    def __init__(self, module: Module, root: Function) -> None:
        self._module = module
        tree = module.reachable([root.name])
        named = {f.attrs[role] for f in tree for role in RULE_ROLES if role in f.attrs}
        named |= {i.attrs["worker"] for f in tree for i in f.instructions() if i.op is ops.launch}
        self.aliasing = Aliasing(
            [root, *(f for f in tree if f.name in named or has_rule(f))], module
        )
        # Lanes take turns with a pullback that was made outside, which puts back what it writes.
        given = {self.node(param) for param in root.params if param.type is TAPE}
        self._sealed = {
            f
            for f in tree
            if "sealed" in f.attrs or ("restores" in f.attrs and self.node(f.params[0]) in given)
        }
        self.functions, seen = [root], {root, *self._sealed}
        for function in self.functions:
            fresh = [
                f for f in map(module.functions.__getitem__, function.references()) if f not in seen
            ]
            seen.update(fresh)
            self.functions += fresh
        self.later: dict[Node, list[Node]] = defaultdict(list)
        self.earlier: dict[Node, list[Node]] = defaultdict(list)
        self.written: dict[Node, Instruction] = {}
        self.rigid: dict[Node, Instruction] = {}  # reshaped, or the model for a shadow
        self._held: dict[Node, list[Node]] = defaultdict(list)
        for function in self.functions:
            for instruction in function.instructions():
                self._scan(instruction)
        for marked in (self.written, self.rigid):
            pending = list(marked)
            for node in pending:
                found = {
                    source: marked[node] for source in self.earlier[node] if source not in marked
                }
                marked.update(found)
                pending += found

    def is_closed(self, function: Function) -> bool:
        """Whether its calls are taken as they are: they change nothing, and give new arrays."""
        return has_rule(function) or function in self._sealed

    def node(self, value: Value) -> Node:
        return self.aliasing.region(value) if value.type is TAPE else value

    def field(self, access: Instruction) -> Node:
        return self.node(access.operands[0]), access.attrs["field"], content_of(access).type

    def held_by(self, tapes: Iterable[Value]) -> set[Node]:
        """The fields of memory on the tapes, and the tapes among them with theirs."""
        pending = [node for tape in tapes for node in self._held[self.node(tape)]]
        seen = set(pending)
        while pending:
            fresh = set(self._held.get(pending.pop(), ())) - seen
            seen |= fresh
            pending += fresh
        return seen

    def _link(self, pairs: Iterable[tuple[Node, Node]]) -> None:
        for source, target in pairs:
            if not isinstance(source, Const):
                self.later[source].append(target)
                self.earlier[target].append(source)

    def _scan(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        for edge in instruction.edges:
            self._link(_arrays(edge.args, edge.block.params))
        if op.is_view:
            self._link([(operands[0], instruction.result)])
        if op is ops.reshape or op is ops.alloc_shadow:
            models = instruction.results if op is ops.reshape else operands
            self.rigid.update(dict.fromkeys(models, instruction))
        for position in (1,) if op is ops.undo else op.writes:
            self.written.setdefault(self.node(operands[position]), instruction)
        if "field" in instruction.attrs and (content := content_of(instruction)).type.is_memory:
            field = self.field(instruction)
            self._held[self.node(operands[0])].append(
                self.node(content) if content.type is TAPE else field
            )
            if content.type.is_array:
                self._link([(field, content) if op is ops.get else (content, field)])
        if op is ops.call:
            callee = self._module.functions[instruction.attrs["callee"]]
            if not self.is_closed(callee):
                self._link(_arrays(operands, callee.params))
                for values in returned(callee):
                    self._link(_arrays(values, instruction.results))


def _arrays(sources: Iterable[Value], targets: Iterable[Value]) -> Iterator[tuple[Value, Value]]:
    return (pair for pair in zip(sources, targets, strict=True) if pair[0].type.is_array)
