"""Data and control dependence between a function's inputs, its decisions and its results.

One graph spans the function, its callees and its workers. Its nodes are scalars, regions of memory
and blocks. The functions must be normalised.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.analysis.memory import Aliasing, has_rule, returned
from adsil.ir.module import Block, Const, Function, Instruction, Module, Symbol, Value
from adsil.ir.source import Location
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes.formulas import literal, made_by, spelling, unsigned

Node = Hashable
Graph = Mapping[Node, Sequence[Node]]

_NEAR, _MOST_EDGES = 7, 32
_SIZES = (ops.len_, ops.is_dense, ops.overlap, ops.address, ops.tape_size)


def reach(starts: Iterable[Node], *graphs: Graph, stop: Container[Node] = ()) -> set[Node]:
    """The nodes that the edges lead to. Those in `stop` are reached, but not left."""
    pending = list(starts)
    seen = set(pending)
    while pending:
        node = pending.pop()
        for graph in () if node in stop else graphs:
            fresh = set(graph.get(node, ())) - seen
            seen |= fresh
            pending += fresh
    return seen


def near(starts: Iterable[Node], graph: Graph) -> set[Node]:
    """The nodes within a few edges, and at most a few from each."""
    level = found = set(starts)
    for _ in range(_NEAR):
        level = {node for old in level for node in graph.get(old, ())[:_MOST_EDGES]} - found
        found = found | level
    return found


def components(nodes: Sequence[Node], later: Graph) -> Iterator[list[Node]]:
    """The strongly connected sets of several nodes, each in the order given."""
    rank, unseen, finished = {node: n for n, node in enumerate(nodes)}, set(nodes), []
    earlier: dict[Node, list[Node]] = defaultdict(list)
    for start in nodes:
        for target in later.get(start, ()):
            earlier[target].append(start)
        stack = [(start, list(later.get(start, ())))] if start in unseen else []
        unseen.discard(start)
        while stack:
            if not stack[-1][1]:
                finished.append(stack.pop()[0])
            elif (user := stack[-1][1].pop()) in unseen:
                unseen.remove(user)
                stack.append((user, list(later.get(user, ()))))
    unseen = set(nodes)
    for start in reversed(finished):
        component = [start] if start in unseen else []
        unseen.discard(start)
        for node in component:
            fresh = unseen.intersection(earlier[node])
            unseen -= fresh
            component += fresh
        if len(component) > 1:
            yield sorted(component, key=rank.__getitem__)


def entered(module: Module, instruction: Instruction) -> Function | None:
    """The callee or the worker, unless a rule stands for it."""
    name = instruction.attrs.get("callee") or instruction.attrs.get("worker")
    return None if name is None or has_rule(module.functions[name]) else module.functions[name]


def functions_entered(module: Module, root: Function) -> list[Function]:
    found, seen = [root], {root}
    for function in found:
        for instruction in function.instructions():
            if (callee := entered(module, instruction)) and callee not in seen:
                seen.add(callee)
                found.append(callee)
    return found


def adopt(module: Module, copies: Sequence[Function]) -> None:
    """Add copies of `functions_entered` under new names, by which they then call each other."""
    by_old_name = {copy.name: copy for copy in copies}
    for copy in copies:
        module.add(copy)
    for call in (instruction for copy in copies for instruction in copy.instructions()):
        key = "callee" if call.op is ops.call else "worker"
        if call.attrs.get(key) in by_old_name:
            call.attrs = {**call.attrs, key: Symbol(by_old_name[call.attrs[key]].name)}


class Edges:
    def __init__(self) -> None:
        self.later: dict[Node, list[Node]] = defaultdict(list)
        self.earlier: dict[Node, list[Node]] = defaultdict(list)

    def link(self, source: Node, target: Node) -> None:
        if not isinstance(source, Const):
            self.later[source].append(target)
            self.earlier[target].append(source)


class Dependence:
    """A derivative passes along `smooth` edges, and along neither `stepped` nor `deciding` ones.

    What passes along a `deciding` edge still moves with the inputs.
    """

    def __init__(self, module: Module, root: Function, request: Request) -> None:
        self.module = module
        self.functions = functions_entered(module, root)
        launches = (i for f in self.functions for i in f.instructions() if i.op is ops.launch)
        workers = [module.functions[launch.attrs["worker"]] for launch in launches]
        self.aliasing = Aliasing([root, *workers], module)
        self.loops = {function: Loops(function) for function in self.functions}
        self.smooth, self.stepped, self.deciding = Edges(), Edges(), Edges()
        self._inputs = [self.node(root.params[n]) for n in request.inputs]
        self._outputs = [("result", root, n) for n in request.outputs]
        self.inner_inputs: list[Node] = []
        blocks = (block for function in self.functions for block in function.blocks)
        self._unfinished = list(filter(is_unfinished, blocks))
        for function in self.functions:
            self._scan_control(function)
            for block in function.blocks:
                for instruction in block.instructions:
                    self._scan(function, block, instruction)
        self.moving = reach(self._inputs, self.smooth.later, self.deciding.later)

    def node(self, value: Value) -> Node:
        return self.aliasing.region(value) if value.type.is_memory else value

    def moves(self, value: Value) -> bool:
        """Whether a nudge of the inputs may change a float, while every decision stays as it is."""
        return self.node(value) in self.moving

    def move_inner_inputs(self) -> None:
        self.moving |= reach(self.inner_inputs, self.smooth.later, self.deciding.later)

    @cached_property
    def is_recursive(self) -> bool:
        """Whether the root calls itself."""
        return any(self.functions[0].name in function.references() for function in self.functions)

    @cached_property
    def parameters(self) -> set[Value]:
        return {param for function in self.functions for param in function.params}

    @cached_property
    def counters(self) -> set[Value]:
        return {v for each in self.loops.values() for lp in each.loops for v in each.inductions(lp)}

    @cached_property
    def interpolations(self) -> set[tuple[Hashable, Location]]:
        """Each number from which a knot is taken, and where. A library's search is there too."""
        found = (made_by(v, ops.sub) for v in self.differentiated if isinstance(v, Value))
        gaps = ((made, unsigned(made.operands[1])) for made in found if made)
        reads = (made for made, knot in gaps if isinstance(knot, tuple) and knot[0] is ops.get)
        return {(spelling(made.operands[0]), made.loc) for made in reads}

    def finds_knots(self, decision: Instruction) -> bool:
        return any((spelling(v), decision.loc) in self.interpolations for v in decision.operands)

    @cached_property
    def differentiated(self) -> set[Node]:
        """What the results have a derivative by."""
        return reach(self._outputs, self.smooth.earlier)

    @cached_property
    def excesses(self) -> set[tuple[Hashable, Hashable]]:
        """Each number and bound such that the results are computed from their difference."""
        found = set()
        for made in (v.definition for v in self.differentiated if isinstance(v, Value)):
            if made and made.op in (ops.add, ops.sub, ops.div):
                number, bound = made.operands[:: -1 if made.op is ops.div else 1]  # 1 - bound / x
                if made.op is not ops.add or (literal(bound) or 0.0) < 0:
                    found.add((spelling(number), unsigned(bound)))
        return found

    @cached_property
    def varying(self) -> set[Node]:
        """What depends on the inputs in any way."""
        return self.after(self._inputs)

    def after(self, nodes: Iterable[Node]) -> set[Node]:
        return reach(nodes, self.smooth.later, self.stepped.later, self.deciding.later)

    def bearing(self, stop: Container[Node] = ()) -> set[Node]:
        """What the results depend on in any way, but for what only reaches them through `stop`."""
        graphs = self.smooth.earlier, self.stepped.earlier, self.deciding.earlier
        return reach([*self._outputs, *self._unfinished], *graphs, stop=stop)

    def _scan_control(self, function: Function) -> None:
        loops, link = self.loops[function], self.stepped.link
        avoidable = set(_avoidable(loops))
        for block in loops.order[1:]:
            link(loops.flow.idom[block], block)
            for source, edge in loops.flow.incoming[block]:
                if block in avoidable and not loops.flow.dominates(block, source):
                    link(source, block)
                if is_choice(source.terminator) or (
                    _fails(block) and len(source.terminator.edges) == 2
                ):
                    link(source.terminator.operands[0], block)
                for arg, param in zip(edge.args, block.params, strict=True):
                    self._flow(arg, param)
                    link(source, self.node(param))
        for loop in loops.loops:
            for source, _ in loop.exits:
                for condition in source.terminator.operands:
                    link(condition, loop.header)

    def _scan(self, function: Function, block: Block, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op.is_debug or op in _SIZES or op is ops.alarm:
            return
        if op is ops.detach:
            if "moves" in instruction.attrs:
                self.deciding.link(operands[0], instruction.result)
        elif op is ops.return_:
            for position, value in enumerate(operands):
                self._link(value, ("result", function, position), value.type.holds_floats)
        elif callee := entered(self.module, instruction):
            self._scan_call(block, instruction, callee)
        elif op in ops.ACCESSES:
            self._scan_access(block, instruction)
        else:
            targets = [*instruction.results, *(operands[n] for n in op.writes)]
            for target in targets:
                is_smooth = op.differentiable and not op.allocates and target.type.holds_floats
                for operand in operands:
                    self._link(operand, self.node(target), is_smooth)
                if op.writes:
                    self.stepped.link(block, self.node(target))
            self.inner_inputs += instruction.results if op is ops.inner_input else ()

    def _scan_access(self, block: Block, access: Instruction) -> None:
        region, (_, *indices) = self.aliasing.accessed(access), access.operands
        if access.op is ops.get:
            target = self.node(access.result)
            if not access.result.type.is_memory:
                (self.smooth if access.result.type.is_float else self.stepped).link(region, target)
        else:
            target, value = region, indices.pop()
            if not value.type.is_memory:
                self._link(value, region, True)
            self.stepped.link(block, region)
        for index in indices:
            self.stepped.link(index, target)

    def _scan_call(self, block: Block, call: Instruction, callee: Function) -> None:
        self.stepped.link(block, callee.entry)
        for arg, param in zip(call.operands, callee.params, strict=True):
            self._flow(arg, param)
        for position, result in enumerate(call.results):
            edges = self.smooth if result.type.holds_floats else self.stepped
            if any(returned(callee)):
                edges.link(("result", callee, position), self.node(result))

    def _flow(self, source: Value, target: Value) -> None:
        self._link(source, self.node(target), True)

    def _link(self, source: Value, target: Node, is_smooth: bool) -> None:
        edges = self.smooth if is_smooth and source.type.holds_floats else self.stepped
        edges.link(self.node(source), target)


def _avoidable(loops: Loops) -> Iterator[Block]:
    """The blocks that a path from their dominator may pass by, such as the arm of `if a or b`."""
    jumps: list[tuple[int, int]] = []
    for place, block in enumerate(loops.order):
        while jumps and jumps[-1][1] <= place:
            jumps.pop()
        if jumps and jumps[-1][0] >= loops.position[loops.flow.idom[block]]:
            yield block
        jumps += [(place, loops.position[to]) for to in block.successors() if not _fails(to)]
        jumps += [(place, len(loops.order))] if block.terminator.op is ops.return_ else []


def _fails(block: Block) -> bool:
    return block.terminator.op is ops.raise_


def is_unfinished(block: Block) -> bool:
    """Whether it ends in refused code, or in a question to Python that the rest has to wait for."""
    if "unfinished" in block.terminator.attrs:
        return True
    return _fails(block) and any(i.op is ops.callback and i.results for i in block.instructions)


def is_choice(branch: Instruction) -> bool:
    """Whether a terminator has two ways on, neither of which just raises an error."""
    arms = [edge.block.terminator.op for edge in branch.edges]
    return len(arms) == 2 and ops.raise_ not in arms
