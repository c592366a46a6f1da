"""What a function's text says of its names: which are its own, and where each is needed."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
ITEMS = ".items"  # the variable that holds a comprehension's first iterable
EVERYTHING = -1
# A generator expression that is given to one of these is finished before the call returns.
_CONSUMERS = {"sum", "min", "max", "any", "all", "list", "tuple", "sorted", "fsum", "prod"}
_LEAVES = {"ctx", "op", "ops", "annotation", "returns", "type_comment", "type_params"}


@cache
def _children(cls: Any) -> tuple[str, ...]:
    return tuple(name for name in cls._fields if name not in _LEAVES)


def parameter_nodes(arguments: ast.arguments) -> list[ast.arg]:
    found = [*arguments.posonlyargs, *arguments.args, arguments.vararg]
    return [arg for arg in (*found, *arguments.kwonlyargs, arguments.kwarg) if arg]


def at(place: ast.AST, node: Any) -> Any:
    """A made-up node, placed where `place` is."""
    return ast.copy_location(node, place)


def _comprehension_body(node: Any) -> list[ast.stmt]:
    """The generator that a comprehension stands for."""
    is_dict = type(node) is ast.DictComp
    item = at(node.key, ast.Tuple([node.key, node.value], ast.Load())) if is_dict else node.elt
    body = [at(item, ast.Expr(at(item, ast.Yield(item))))]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [at(test, ast.If(test, body, []))]
        is_first = clause is node.generators[0]
        items = at(clause.iter, ast.Name(ITEMS, ast.Load())) if is_first else clause.iter
        body = [at(clause.target, ast.For(clause.target, items, body, []))]
    return body


class _Jumps(NamedTuple):
    """What is live where each kind of jump lands."""

    break_: int = 0
    continue_: int = 0
    error: int = 0


class Scope:
    """A function, lambda or comprehension. A set of its variables is a mask of their `bits`."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.is_comprehension = isinstance(node, COMPREHENSIONS)
        self.is_generator = False
        self.body: list[ast.stmt]
        if self.is_comprehension:
            self.body, parameters = _comprehension_body(node), [ITEMS]
        else:
            is_lambda = type(node) is ast.Lambda
            self.body = [at(node.body, ast.Return(node.body))] if is_lambda else node.body
            parameters = [arg.arg for arg in parameter_nodes(node.args)]
        self.inner: dict[ast.AST, Scope] = {}
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self._assigned = dict.fromkeys(parameters)
        self._read: set[str] = set()
        self._captured: set[str] = set()
        self._reads: dict[ast.AST, set[str]] = {}
        self._scan_block(self.body)
        foreign = self.globals | self.nonlocals
        own = [name for name in self._assigned if name not in foreign]
        self.bits = {name: 1 << position for position, name in enumerate(own)}
        self.free = (self._read | self.nonlocals) - self.bits.keys() - self.globals
        # What a closure may read at any time.
        self.captured = tuple(name for name in own if name in self._captured)
        self.pinned = self._mask(self._captured)
        self.live_after: dict[ast.AST, int] = {}
        self.live_at_head: dict[ast.AST, int] = {}
        self._exposed: dict[ast.AST, int] = {}
        if any(
            hasattr(statement, "body") or hasattr(statement, "cases") for statement in self.body
        ):
            self._live(self.body, 0, _Jumps(), record=True)

    def _mask(self, names: set[str]) -> int:
        return sum(self.bits.get(name, 0) for name in names)

    def _scan_block(self, statements: Sequence[Any]) -> None:
        """Note what each statement reads, apart from the statements within it."""
        for statement in statements:
            heads: list[Any] = [statement]
            if type(statement) is not ast.FunctionDef:
                heads = []
                for name in _children(statement.__class__):
                    child = getattr(statement, name)
                    if name in ("body", "orelse", "finalbody", "handlers", "cases"):
                        self._scan_block(child)
                    else:
                        heads.append(child)
            reads = self._reads[statement] = self._scan(heads)
            self._note_binding(statement, reads)
            self._read |= reads

    def _note_binding(self, statement: Any, reads: set[str]) -> None:
        cls = type(statement)
        if cls is ast.AugAssign and type(statement.target) is ast.Name:
            reads.add(statement.target.id)
        elif cls is ast.Delete:
            reads.update(target.id for target in statement.targets if type(target) is ast.Name)
        elif cls is ast.Global:
            self.globals.update(statement.names)
        elif cls is ast.Nonlocal:
            self.nonlocals.update(statement.names)
        elif cls is ast.Import or cls is ast.ImportFrom:
            for alias in statement.names:
                self._assigned[alias.asname or alias.name.partition(".")[0]] = None
        elif getattr(statement, "name", None):
            self._assigned[statement.name] = None

    def _scan(self, pending: list[Any]) -> set[str]:
        reads: set[str] = set()
        prompt = set()
        while pending:
            node = pending.pop()
            cls: Any = type(node)
            if cls is ast.Name:
                if type(node.ctx) is ast.Load:
                    reads.add(node.id)
                else:
                    self._assigned[node.id] = None
            elif cls is list:
                pending += node
            elif cls is ast.Constant or not isinstance(node, ast.AST):
                continue
            elif cls is ast.Lambda or cls is ast.FunctionDef or cls in COMPREHENSIONS:
                lasts = cls is ast.GeneratorExp and node not in prompt
                reads |= self._scan_inner(node, pending, lasts or cls not in COMPREHENSIONS)
            else:
                if type(node) is ast.Call:
                    name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
                    if name in _CONSUMERS:
                        prompt.update(node.args)
                elif cls in _NOTABLE:
                    self._note_expression(node)
                pending += [getattr(node, name) for name in _children(cls)]
        return reads

    def _note_expression(self, node: Any) -> None:
        if type(node) is ast.NamedExpr:
            if self.is_comprehension:
                self.nonlocals.add(node.target.id)
        elif type(node) in (ast.Yield, ast.YieldFrom):
            self.is_generator = True
        elif name := node.rest if type(node) is ast.MatchMapping else node.name:
            self._assigned[name] = None

    def _scan_inner(self, node: Any, pending: list[Any], lasts: bool) -> set[str]:
        inner = self.inner[node] = Scope(node)
        if inner.is_comprehension:
            pending.append(node.generators[0].iter)
            self._assigned.update(dict.fromkeys(inner.nonlocals))
            if self.is_comprehension:
                self.nonlocals |= inner.nonlocals
        else:
            pending += node.args.defaults, node.args.kw_defaults
            pending += getattr(node, "decorator_list", ())
        self._captured |= inner.free if lasts else inner.free & inner._captured | inner.nonlocals
        return inner.free

    def _live(self, statements: Sequence[Any], live: int, jumps: _Jumps, record: bool) -> int:
        """The variables that may be read from the start of these, given those after them."""
        for statement in reversed(statements):
            if record:
                self.live_after[statement] = live | jumps.error
            live = self._live_in(statement, live, jumps, record)
            live |= self._mask(self._reads[statement]) | jumps.error
        return live

    def _live_in(self, node: Any, after: int, jumps: _Jumps, record: bool) -> int:
        def live(body: Sequence[Any], following: int, to: _Jumps = jumps) -> int:
            return self._live(body, following, to, record)

        cls = type(node)
        if cls is ast.Assign:
            return after & ~sum(map(self._overwritten, node.targets[:1]))
        if cls is ast.AnnAssign and node.value:
            return after & ~self._overwritten(node.target)
        if cls is ast.FunctionDef:
            return after & ~self.bits.get(node.name, 0)
        if cls is ast.Return or cls is ast.Raise:
            return 0
        if cls is ast.Break or cls is ast.Continue:
            return jumps.break_ if cls is ast.Break else jumps.continue_
        if cls is ast.If:
            return live(node.body, after) | live(node.orelse, after)
        if cls is ast.For or cls is ast.While:
            head = self._exposed_in(node) | after | live(node.orelse, after) | jumps.error
            if record:
                self.live_at_head[node] = head
                live(node.body, head, _Jumps(after, head, jumps.error))
            return head
        if cls is ast.With:
            return live(node.body, after, jumps._replace(error=jumps.error | after))
        if cls is ast.Match:
            for case in node.cases:
                jumps = jumps._replace(error=jumps.error | self._mask(self._reads[case]))
            return _union([after, jumps.error, *(live(case.body, after) for case in node.cases)])
        if cls is not ast.Try:
            return after
        error = jumps.error | live(node.finalbody, after | jumps.break_ | jumps.continue_)
        jumps = jumps._replace(error=error if node.finalbody else jumps.error)
        caught = [live(h.body, after, jumps) | self._mask(self._reads[h]) for h in node.handlers]
        inside = jumps._replace(error=_union([jumps.error, *caught]))
        return live(node.body, live(node.orelse, after, jumps), inside) | inside.error

    def _exposed_in(self, loop: Any) -> int:
        """What an iteration may read before it assigns it."""
        if loop not in self._exposed:
            live = self._live(loop.body, 0, _Jumps(), record=False)
            if type(loop) is ast.For:
                live &= ~self._overwritten(loop.target)
            self._exposed[loop] = live | self._mask(self._reads[loop])
        return self._exposed[loop]

    def _overwritten(self, target: Any) -> int:
        if type(target) is ast.Name:
            return self.bits.get(target.id, 0)
        return _union([self._overwritten(part) for part in getattr(target, "elts", ())])


_NOTABLE = {ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.MatchAs, ast.MatchStar, ast.MatchMapping}


def _union(masks: Sequence[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total
