"""Alias analysis: which arrays and tapes may share memory, and who writes them.

Values that may alias are merged into one region, without regard to order or calling context.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from adsil.ir import ops
from adsil.ir.module import Const, Function, Instruction, Module, Value
from adsil.ir.ops.attributes import RULE_KEYS
from adsil.ir.types import SCALARS, TAPE

Region = Hashable

_READ_ONLY = (*ops.COLLECTIVES, ops.launch, ops.fork)
_KEEPING_NOTHING = (*_READ_ONLY, ops.tap, ops.callback, ops.undo, ops.redo)


def base_of(value: Value) -> Value:
    """The array that a chain of views starts from."""
    while value.definition is not None and value.definition.op.is_view:
        value = value.definition.operands[0]
    return value


def has_rule(function: Function) -> bool:
    """Whether it has a derivative rule, and so changes no argument and returns new arrays."""
    return not function.attrs.keys().isdisjoint(RULE_KEYS)


def call_tree(module: Module, roots: Iterable[Function]) -> list[Function]:
    """The roots and all that they call, short of functions that have a rule."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for function in found:
        for instruction in function.instructions():
            if "callee" in instruction.attrs:
                callee = module.functions[instruction.attrs["callee"]]
                if callee not in seen and not has_rule(callee):
                    seen.add(callee)
                    found.append(callee)
    return found


def returned(function: Function) -> Iterator[list[Value]]:
    """The operands of each `return`."""
    return (b.terminator.operands for b in function.blocks if b.terminator.op is ops.return_)


class Aliasing:
    """Regions of `roots`, which anyone may call, and of what they call.

    With no module, or with an operation that is not known here, the worst is assumed of a call.
    So it is without `follow_calls`, unless the callee has a rule. `assume_distinct` treats the
    roots as `distinct`. `views` are further operations whose result may be a view.
    """

    def __init__(
        self,
        roots: Sequence[Function],
        module: Module | None = None,
        *,
        follow_calls: bool = True,
        assume_distinct: bool = False,
        views: Collection[ops.Op] = (),
    ) -> None:
        self.functions = call_tree(module, roots) if module and follow_calls else list(roots)
        self._module, self._follow_calls = module, follow_calls
        self._views = views
        self._parent: dict[Region, Region] = {}
        self._escaping: list[Value] = []
        self._external: list[Value] = []
        self._kept: list[tuple[Value, Value]] = []  # a tape, and memory that passes through it
        self._shadows: list[Instruction] = []
        for function in self.functions:
            self._scan(function)
        for root in roots:
            self._external += root.params
            self._external += [value for values in returned(root) for value in values]
            self._mingle([] if has_distinct_parameters(root, assume_distinct) else root.params)
        while self._close():
            pass

    def region(self, value: Value) -> Region:
        return self._find(value)

    def accessed(self, instruction: Instruction, position: int = 0) -> Region:
        """The region behind an operand. On a tape, each field is a region of its own."""
        field = instruction.attrs.get("field")
        return self._find(instruction.operands[position]) if field is None else ("slot", field)

    @cached_property
    def external(self) -> set[Region]:
        """The regions that a root's caller can reach."""
        regions = {self._find(value) for value in self._external if value.type.is_memory}
        return regions | {self._find(v) for tape, v in self._kept if self._find(tape) in regions}

    @cached_property
    def escaping(self) -> set[Region]:
        """The regions that cross a call or a return, or are kept on a tape."""
        return {self._find(value) for value in self._escaping} | self.external

    @cached_property
    def unknown(self) -> set[Region]:
        """The regions that code which was not looked at may hold on to."""
        return {self._find(("unknown", element)) for element in (None, *SCALARS)}

    def only_reads(self, call: Instruction) -> bool:
        """Whether an opaque operation is declared to write no memory."""
        if callee := self._callee(call):
            return has_rule(callee)
        return _is_declared_read_only(call)

    def writes(self, instruction: Instruction) -> Iterable[Region]:
        """The regions that an instruction may write, through calls too."""
        op = instruction.op
        if not op.opaque:
            return [self.accessed(instruction, position) for position in op.writes]
        if self.only_reads(instruction):
            return ()
        if callee := self._callee(instruction):
            return self.written[callee]
        return [self._find(value) for value in instruction.operands if value.type.is_memory]

    @cached_property
    def written(self) -> dict[Function, set[Region]]:
        """For each function, the regions that it or its callees may write."""
        written: dict[Function, set[Region]] = {function: set() for function in self.functions}
        calls = []
        for function in reversed(self.functions):
            for instruction in function.instructions():
                if instruction.op.opaque and (callee := self._callee(instruction)):
                    calls += [(function, callee)] if callee in written else []
                elif instruction.op.writes or instruction.op.opaque:
                    written[function].update(self.writes(instruction))
        changed = True
        while changed:
            changed = False
            for caller, callee in calls:
                fresh = (written[callee] & self.escaping) - written[caller]
                fresh |= {r for r in written[callee] if isinstance(r, tuple)} - written[caller]
                written[caller] |= fresh
                changed |= bool(fresh)
        return written

    def _callee(self, instruction: Instruction) -> Function | None:
        if instruction.op is not ops.call or self._module is None:
            return None
        callee = self._module.functions[instruction.attrs["callee"]]
        return callee if self._follow_calls or has_rule(callee) else None

    def _find(self, node: Region) -> Region:
        parent = self._parent
        root = node
        while root in parent:
            root = parent[root]
        while node in parent:
            parent[node], node = root, parent[node]
        return root

    def _merge(self, a: Region, b: Region) -> bool:
        if isinstance(a, Const) or isinstance(b, Const):
            return False
        a, b = self._find(a), self._find(b)
        if a != b:
            self._parent[a] = b
        return a != b

    def _pair(self, first: Sequence[Value], second: Sequence[Value]) -> None:
        for a, b in zip(first, second, strict=True):
            if a.type.is_memory:
                self._merge(a, b)

    def _mingle(self, values: Iterable[Value]) -> bool:
        """Let values alias anything of their kind that unknown code has had."""
        merged = [self._merge(v, ("unknown", v.type.element)) for v in values if v.type.is_memory]
        return any(merged)

    def _scan(self, function: Function) -> None:
        for instruction in function.instructions():
            op, operands = instruction.op, instruction.operands
            if op.is_view or op in self._views:
                self._merge(instruction.result, operands[0])
            elif op is ops.alloc_shadow:
                self._shadows.append(instruction)
            elif "field" in instruction.attrs:
                content = instruction.result if op is ops.get else operands[-1]
                if content.type.is_memory:
                    self._merge(content, ("held", instruction.attrs["field"]))
                    self._kept.append((operands[0], content))
                    self._escaping.append(content)
            elif op is ops.on_adjoint and "pure" in instruction.attrs:
                pass
            elif op.opaque and op not in _KEEPING_NOTHING:
                self._scan_call(instruction)
            for edge in instruction.edges:
                self._pair(edge.args, edge.block.params)

    def _scan_call(self, call: Instruction) -> None:
        callee = self._callee(call)
        if callee is not None and has_rule(callee):
            return
        crossing = [value for value in (*call.operands, *call.results) if value.type.is_memory]
        self._escaping += crossing
        if callee is None:
            self._mingle(crossing)
            return
        self._pair(call.operands, callee.params)
        for values in returned(callee):
            self._pair(call.results, values)

    def _close(self) -> bool:
        """One round of the merges that depend on other merges."""
        unknown_tape = self._find(("unknown", None))
        changed = self._mingle([v for tape, v in self._kept if self._find(tape) == unknown_tape])
        for instruction in self._shadows:
            first: dict[Region, Value] = {}
            for array, shadow in zip(instruction.operands, instruction.results, strict=True):
                changed |= self._merge(shadow, first.setdefault(self._find(array), shadow))
        return changed


def unviewed(array: Value) -> Value:
    """The array that this is a row, slice or transpose of, in which no element appears twice."""
    while (made := array.definition) is not None and made.op is ops.view:
        view = ops.view_parts(made.operands)
        moves = [
            [axis for axis, stride in enumerate(step) if isinstance(stride, Const) and stride.value]
            for step in view.steps
        ]
        is_literal = all(isinstance(stride, Const) for step in view.steps for stride in step)
        if not (is_literal and all(moves)) or len({*chain(*moves)}) < sum(map(len, moves)):
            break
        array = view.base
    return array


def has_distinct_parameters(function: Function, assumed: bool = False) -> bool:
    """Whether each array parameter is memory of its own, which nothing else can reach.

    The attribute `distinct` promises nothing about what a tape holds: that may be any of them.
    """
    is_promised = assumed or "distinct" in function.attrs
    return is_promised and all(p.type is not TAPE for p in function.params)


def written_parameters(module: Module, function: Function) -> list[int]:
    """The positions of the arrays through which a function may write.

    This follows each written array back to where it may come from. A region would be too coarse:
    a variable that holds first a parameter and then a new array puts both in one.
    """
    arrays = {param: n for n, param in enumerate(function.params) if param.type.is_array}
    if not arrays:
        return []
    sources: defaultdict[Region, list[Region]] = defaultdict(list)
    written: list[Region] = []
    given = list(arrays) if any(param.type is TAPE for param in function.params) else []
    for instruction in (i for f in call_tree(module, [function]) for i in f.instructions()):
        for target, source in _flows(module, instruction):
            if target.type.is_array:
                sources[target].append(source)
        op, operands = instruction.op, instruction.operands
        if (field := instruction.attrs.get("field")) is not None:
            if op is ops.get and instruction.result.type.is_array:
                sources[instruction.result] += [field, *given]
            elif op is ops.set_ and operands[-1].type.is_array:
                sources[field].append(operands[-1])
        elif not op.opaque:
            written += [operands[n] for n in op.writes]
        elif op is not ops.call and not _is_declared_read_only(instruction):
            written += operands
    found = set(written)
    for array in written:
        fresh = [source for source in sources.pop(array, ()) if source not in found]
        found.update(fresh)
        written += fresh
    return [n for param, n in arrays.items() if param in found]


def _flows(module: Module, instruction: Instruction) -> Iterator[tuple[Value, Value]]:
    """Each value that a view, a branch or a call sets, with the value that it takes."""
    if instruction.op.is_view:
        yield instruction.result, instruction.operands[0]
    for edge in instruction.edges:
        yield from zip(edge.block.params, edge.args, strict=True)
    callee = module.functions[instruction.attrs["callee"]] if instruction.op is ops.call else None
    if callee and not has_rule(callee):
        yield from zip(callee.params, instruction.operands, strict=True)
        for values in returned(callee):
            yield from zip(instruction.results, values, strict=True)


def _is_declared_read_only(call: Instruction) -> bool:
    return "pure" in call.attrs or "readonly" in call.attrs or call.op in _READ_ONLY
