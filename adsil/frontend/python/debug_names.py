"""Debug information for the user's names: variables, paths of fields, scopes and receivers.

Each float variable gets a value of its own, so that each has a derivative of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from adsil.frontend.core import abstract
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.heap import heap_of
from adsil.frontend.core.position import Activation
from adsil.frontend.core.scopes import parameter_nodes
from adsil.frontend.core.sources import Place, place_of
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Choice, PyValue, Scalar, Staged, is_numpy, kind_of
from adsil.frontend.python.objects import dicts, lists
from adsil.frontend.python.objects.records import Record
from adsil.ir import ops
from adsil.ir.module import Function, Instruction, Value, unset
from adsil.ir.source import Frame, Location, Scope, Variable
from adsil.ir.types import F64, I64, TAPE

MAX_PARTS = 100  # that are named when a callee's variable is bound to an object
MAX_DEPTH = 12
_FREE = ".free"  # the key of no slot, by which a route begins at a closure's call
_NAMED_STORES = (Record, dicts.Dict, lists.List)


class _Route(NamedTuple):
    """How a variable leads to a store. It holds while every link's slot has its value."""

    variable: Variable
    links: tuple[tuple[Store, Any, Any], ...]

    def holds(self) -> bool:
        root: Any = self.links[0][0]
        return root.is_running and all(s.slots.get(key) is value for s, key, value in self.links)


def _child(path: str, key: Any) -> str:
    return f"{path}.{key}" if type(key) is str and key.isidentifier() else f"{path}[{key!r}]"


def _parts(value: Any) -> Iterable[tuple[PyValue, PyValue]]:
    if isinstance(value, tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    if type(value) not in _NAMED_STORES:
        return ()
    return [pair for pair in value.slots.items() if _is_shown(value, pair[0])]


def _is_shown(store: Store, key: Any) -> bool:
    return key is not dicts.ORDER and not (type(store) is lists.List and key == lists.LENGTH)


def _mark_joined(instructions: Iterable[Instruction]) -> None:
    for instruction in instructions:
        if instruction.op is ops.debug_value:
            instruction.attrs = {**instruction.attrs, "joined": True}


class Names:
    """Emits a `debug_value` for each variable, and each path from one, that a write changes."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        # The function from whose arguments receivers take their paths.
        self.awaited: Place | None = ctx.output.place
        self._taken: set[Value] = set()
        self._routes: dict[Store, dict[Variable, _Route]] = {}
        self._paths: dict[int, tuple[Any, str]] = {}  # of the arguments' parts
        self._bound: dict[Variable, dict[Variable, Any]] = {}  # the parts last named, with types
        self._captors: dict[tuple[Activation, str], list[Variable]] = {}  # of a captured variable
        self._unnamed: set[tuple[Activation, str]] = set()
        self._layouts: dict[Variable, dict[str, Any]] = {}  # of the lists that a variable shows
        self._budget = 0

    def note_receiver(self, activation: Activation, frame: Frame) -> None:
        if activation.source.place == self.awaited:
            self.awaited = None
            self._paths.clear()
            for name, value in activation.entry.items():
                self._note_paths(name, value, MAX_DEPTH)
        elif activation.source.owner and activation.parent is None:
            first = next(iter(activation.entry.values()), None)
            frame.receiver = self._paths.get(id(first), (None, None))[1]

    def _note_paths(self, path: str, value: PyValue, depth: int) -> None:
        if isinstance(value, (tuple, *_NAMED_STORES)) and depth and id(value) not in self._paths:
            self._paths[id(value)] = value, path
            for key, part in _parts(value):
                self._note_paths(_child(path, key), part, depth - 1)

    def bind_parameters(self, activation: Activation) -> None:
        if not activation.source.scope.is_comprehension:
            for node in parameter_nodes(activation.source.scope.node.args):
                self.ctx.locate(node)
                self.after_write(activation, node.arg)
            if self.ctx.options.free_variables and not activation.source.scope.is_generator:
                self._bind_free(activation)

    def _bind_free(self, activation: Activation) -> None:
        """What a closure captures is the same number, until somebody assigns it."""
        assert activation.scope is not None
        block, scope = self.ctx.builder.block, activation.source.scope
        start = len(block.instructions)
        for name in sorted(scope.free):
            holder = activation.parent
            while holder is not None and name not in holder.source.scope.bits:
                holder = None if name in holder.source.scope.globals else holder.parent
            if holder is None or (holder, name) in self._unnamed or name in scope.nonlocals:
                continue
            value, variable = (
                holder.slots.get(name, UNBOUND),
                Variable(name, activation.scope.frame),
            )
            self._budget, self._bound[variable] = MAX_PARTS, {}
            links = (activation, _FREE, None), (holder, name, value)
            self._bind(variable, value, links, False, self._bound[variable])
            self._captors.setdefault((holder, name), []).append(variable)
        _mark_joined(block.instructions[start:])

    def bind_outer(self, frame: Frame, values: Mapping[str, PyValue]) -> None:
        """Every frame shares a global, so none can tell its whole derivative."""
        flags = {"outer": True, "joined": True, "merged": True}
        for name, value in values.items():
            if (shown := self._shown(value)) is not None:
                variable = Variable(name, frame)
                self.ctx.builder.emit(ops.debug_value, shown, variable=variable, **flags)

    def _unbind_free(self, holder: Activation, name: Any) -> None:
        if not holder.is_running:  # so the new value is no variable's own
            self._unnamed.add((holder, name))
        for variable in self._captors.get((holder, name), ()):
            for part, type_ in (
                self._bound[variable].items() if variable.frame in self._frames() else ()
            ):
                self.ctx.builder.emit(ops.debug_value, unset(type_), variable=part)

    def bind_result(self, value: PyValue) -> PyValue:
        frame = self.ctx.builder.loc.scope.frame
        if frame.caller is None:
            return value
        self._budget = MAX_PARTS
        return self._bind(Variable("return", frame), value, None, True, {})

    def after_merge(self, slots: Sequence[tuple[Store, PyValue]]) -> None:
        block = self.ctx.builder.block
        start = len(block.instructions)
        for store, key in slots:
            self.after_write(store, key, is_new=False)
        _mark_joined(block.instructions[start:])

    def after_write(self, store: Store, key: Any, is_new: bool = True) -> None:
        if type(store) is Activation:
            self._unbind_free(store, key)
            variable = self._variable(store, key)
            routes = [_Route(variable, ())] if variable and store.is_running else []
        elif store in self._routes and _is_shown(store, key):
            self._unbind_dropped(store, key)
            routes = [
                _Route(variable._replace(name=_child(variable.name, key), argument=None), r.links)
                for variable, r in self._routes[store].items()
                if r.holds()
            ]
        else:
            return
        for variable, links in routes:
            if variable.frame not in self._frames():
                continue
            self._budget = MAX_PARTS if variable.frame.caller else -1
            old = store.slots.get(key, UNBOUND)
            named: dict[Variable, Any] = {}
            new = self._bind(variable, old, (*links, (store, key, old)), is_new, named)
            if new is not old:
                self.ctx.state.write(store, key, new)
                self._bind_routes_again(old, new)
            for gone, type_ in self._bound.get(variable, {}).items():
                if gone not in named:
                    self.ctx.builder.emit(ops.debug_value, unset(type_), variable=gone)
            self._bound[variable] = named
            is_new = False

    def _unbind_dropped(self, store: Store, key: Any) -> None:
        """A dead variable is forgotten where paths meet, so its fields cannot be kept current."""
        for variable, route in self._routes[store].items():
            root, name, _ = route.links[0]
            if name not in root.slots and name != _FREE and variable.frame in self._frames():
                field = self._part(variable, key)
                self.ctx.builder.emit(ops.debug_value, unset(F64), variable=field)

    def _bind_routes_again(self, old: PyValue, new: PyValue) -> None:
        """A tuple was remade with copies in it: the routes through it lead through the new one."""
        for _, part in _parts(new) if isinstance(new, tuple) else ():
            routes = self._routes.get(part, {}) if isinstance(part, Store) else {}
            for variable, route in routes.items():
                links = tuple((s, k, new if v is old else v) for s, k, v in route.links)
                routes[variable] = _Route(variable, links)

    def _frames(self) -> Iterator[Frame]:
        return (site.scope.frame for site in self.ctx.builder.loc.stack())

    def _variable(self, activation: Activation, name: PyValue) -> Variable | None:
        if activation.scope is None or type(name) is not str or name[0] == ".":
            return None
        frame, node = activation.scope.frame, activation.source.scope.node
        if activation.source.scope.is_comprehension:
            return Variable(name, frame, (node.lineno, activation.source.file.column(node)))
        names = [arg.arg for arg in parameter_nodes(node.args)]
        return Variable(name, frame, None, names.index(name) + 1 if name in names else None)

    def _bind(
        self,
        variable: Variable,
        value: Any,
        links: Any,
        is_new: bool,
        named: dict[Variable, PyValue],
    ) -> PyValue:
        """Name a value and its parts. If it `is_new` here, give it with floats of its own."""
        ctx = self.ctx
        if not self._budget or (links and len(links) > MAX_DEPTH):
            return value
        if isinstance(value, tuple):
            parts = [
                self._bind(self._part(variable, key), part, links, is_new, named)
                for key, part in _parts(value)
            ]
            if all(new is old for new, old in zip(parts, value, strict=True)):
                return value
            remade = tuple.__new__(type(value), parts)
            if id(value) in self._paths:
                self._paths[id(remade)] = remade, self._paths[id(value)][1]
            return remade
        if type(value) is Complex:
            real, imag = (
                self._bind(self._part(variable, key), getattr(value, key), links, is_new, named)
                for key in ("real", "imag")
            )
            return value if real is value.real and imag is value.imag else Complex(real, imag)
        if type(value) in _NAMED_STORES:
            if links is not None and not any(store is value for store, _, _ in links):
                self._bind_store(variable, value, links, named)
            return value
        if type(value) is lists.HeapList:
            self._bind_list(variable, value, named)
            return value
        if kind_of(value) is float and is_new:
            value = self._own(value)
        shown = self._shown(value)
        if shown is not None:
            flags = {} if is_new or not shown.type.is_float else {"alias": True}
            ctx.builder.emit(ops.debug_value, shown, variable=variable, **flags)
            shown.name = shown.name or (variable.name if type(shown) is Value else "")
            if not shown.name.isidentifier():
                shown.name = ""
            self._taken.add(shown)
            self._budget -= 1
            named[variable] = shown.type
        return value

    def _bind_list(
        self, variable: Variable, value: lists.HeapList, named: dict[Variable, PyValue]
    ) -> None:
        """A variable shows lists of one layout only, since a pullback binds it from any of them."""
        ctx = self.ctx
        if not ctx.options.keep_named or variable.is_result:
            return
        width, item = heap_of(ctx).width(value.layout), value.layout.leader.aval
        if type(item) is abstract.Number and item.type in (F64, I64):
            layout = {"type": item.type, "width": width}
            if self._layouts.setdefault(variable, layout) == layout:
                ctx.builder.emit(ops.debug_value, value.tape, variable=variable, **layout)
                self._budget -= 1
                named[variable] = TAPE

    def _bind_store(
        self, variable: Variable, store: Store, links: Any, named: dict[Variable, PyValue]
    ) -> None:
        is_new = store not in self._routes
        self._routes.setdefault(store, {})[variable] = _Route(variable, links)
        for key, old in _parts(store):
            route = (*links, (store, key, old))
            new = self._bind(self._part(variable, key), old, route, is_new, named)
            if new is not old:
                self.ctx.state.write(store, key, new)
                self._bind_routes_again(old, new)

    @staticmethod
    def _part(variable: Variable, key: Any) -> Variable:
        return variable._replace(name=_child(variable.name, key), argument=None)

    def _own(self, number: PyValue) -> Scalar:
        ctx = self.ctx
        if type(number) is not Scalar:
            return Scalar(ctx.builder.op(ops.copy, ctx.ir(number)), is_numpy(number), number)
        is_local = number.value.definition or number.value in ctx.function.params
        if (
            is_local
            and number.value not in self._taken
            and number.value not in ctx.reads.parameters
        ):
            return number
        copy = ctx.builder.op(ops.copy, number.value)
        return Scalar(copy, number.numpy, number.known, number.is_int, number.is_python)

    def _shown(self, value: Any) -> Value | None:
        if type(value) is Choice:
            options = [option for option in value.options if type(option) is Scalar]
            return options[0].value if len(options) == 1 else None
        if type(value) is Scalar:
            return value.value
        if kind_of(value):
            return self.ctx.ir(value) if not isinstance(value, int) or abs(value) < 2**63 else None
        return value.debug_value(self.ctx) if isinstance(value, Staged) else None


names_of = Local(Names)


@contextmanager
def naming(ctx: Context, function: Any) -> Iterator[None]:
    """Name the variables of what is staged inside, as if `function` were the program."""
    names = names_of(ctx)
    outer = ctx.options.variables, names.awaited
    ctx.options.variables = ctx.output.unit.has_names = True
    names.awaited = place_of(function)
    try:
        yield
    finally:
        ctx.options.variables, names.awaited = outer


def assign_scopes(function: Function) -> None:
    """Give each block a scope in each frame, at its first instruction there."""
    placed: set[Frame] = set()
    for block in function.blocks:
        scopes: dict[Frame, Scope] = {}
        _follow_next_line(block.instructions)
        for instruction in block.instructions:
            instruction.loc = _scoped(instruction.loc, scopes, placed)


def _follow_next_line(instructions: list[Instruction]) -> None:
    """What is bound again where paths meet belongs to the code that follows."""
    following = None
    for instruction in reversed(instructions):
        if "joined" not in instruction.attrs:
            following = instruction.loc
        elif following is not None:
            frame = instruction.loc.scope.frame
            sites = (site for site in following.stack() if site.scope.frame is frame)
            instruction.loc = next(sites, instruction.loc)


def _scoped(location: Location, scopes: dict[Frame, Scope], placed: set[Frame]) -> Location:
    frame = location.scope.frame
    if frame not in scopes:
        scopes[frame] = Scope(frame, location.line, location.column)
        if frame.caller is not None and frame not in placed:
            placed.add(frame)
            frame.caller = _scoped(frame.caller, scopes, placed)
    return Location(*location[:3], scopes[frame])
