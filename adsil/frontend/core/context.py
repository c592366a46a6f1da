"""What staging code works with: the state of one pass over a program, and Python's operations."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from adsil.frontend.core import exceptions, flow, scalars
from adsil.frontend.core.functions import Activation
from adsil.frontend.core.heap import Heap, Lessons
from adsil.frontend.core.loop_state import Carried
from adsil.frontend.core.reads import Reads
from adsil.frontend.core.sources import Place, Source, place_of
from adsil.frontend.core.state import State, Store
from adsil.frontend.core.units import Unit
from adsil.frontend.core.values import UNBOUND, Abandoned, Choice, Refusal, Scalar, Staged, Unusable
from adsil.frontend.python import calls, loops
from adsil.frontend.python.debug_names import Names
from adsil.frontend.python.objects import attributes, containers, iteration, operators, outside
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Const, Function, Module, Value
from adsil.ir.source import Frame, Location
from adsil.ir.types import I1, Type

_MAX_CALLERS = 12  # in a message


class Context:
    """With `variables`, the IR names them. With `bake`, a global float is a constant. With
    `eager`, every loop that can be is unrolled.
    """

    def __init__(
        self,
        name: str,
        place: Place,
        lessons: Lessons,
        variables: bool,
        keep_named: bool,
        bake: bool,
        eager: bool,
    ) -> None:
        self.variables, self.keep_named, self.bake, self.eager = variables, keep_named, bake, eager
        # What is being made.
        self.module = Module()
        function = self.module.add(Function(name, (), (), Frame(*place)))
        self.builder = Builder.at_entry(function)
        self.root = self.unit = Unit(function, 0, place)
        self.unfinished: list[Unit] = []
        self.hosts: dict[str, Callable[..., Any]] = {}
        self.diagnostics: list[Diagnostic] = []
        self.wanted_constants = False
        self.extensions: dict[Any, Any] = {}
        # What it depends on.
        self.reads = Reads()
        self.files: dict[str, None] = {}
        self.views: dict[int, Any] = {}
        self.compared: dict[int, Any] = {}  # real objects, that `is` told from staged ones
        self.origins: dict[Value, Value] = {}  # of inner functions' parameters
        self.flags: set[Value] = set()  # the parameters that are bools
        self.oracle: Callable[[Value], Any] = lambda _: None
        self.exceeds: Callable[[Value, int, Location], bool] = lambda size, index, location: False
        # The program's state.
        self.state = State()
        self.heap = Heap(self, lessons)
        self.names = Names(self, place)
        self.knowledge = flow.Knowledge()
        self.state.create(self.knowledge, None, {})
        self.implications: dict[Value, tuple[Value, tuple[int, ...], tuple[int, ...]]] = {}
        # Where the evaluator is.
        self.activation: Activation = None  # type: ignore[assignment]
        self.running: dict[Source, list[Activation]] = {}
        self.depth = self.path = self.trip = 0
        self.node: Any = None
        self.shown: Any = None  # the user's node that a message underlines
        self.in_library = False
        self.callers: list[Location] = []  # of the functions that enclose this one
        self.guard: exceptions.Guard | None = None
        self.targets: list[flow.Target] = []
        self.handling: list[Any] = []  # the exceptions whose handlers are running
        # Loops and recursion.
        self.loops: list[loops.OpenLoop] = []
        self.hints: dict[Hashable, list[Carried]] = {}
        self.failed_unrollings: dict[Any, int] = {}
        self.unrolled = 0
        self.copies = 1  # how often the enclosing loops repeat the code being built
        self.watched: list[tuple[Store, int]] = []
        self.recursions: dict[Any, Any] = {}
        self.unfolded: dict[Activation, int] = {}
        self.unfolding: dict[Activation, list[Diagnostic]] = {}
        self._interned = lessons.interned

    @property
    def function(self) -> Function:
        return self.builder.function

    def parameter(self, type: Type, name: str, origin: Value | None = None) -> Value:
        parameter = self.function.entry.add_param(type, name if name.isidentifier() else "")
        if type is I1 and not self.unit.is_recursive:
            self.flags.add(parameter)
        if origin is not None:
            self.origins[parameter] = origin
        return parameter

    def host(self, function: Callable[..., Any]) -> str:
        """The name under which compiled code calls a Python function."""
        name = next((n for n, other in self.hosts.items() if other == function), None)
        name = name or f"host{len(self.hosts)}"
        self.hosts[name] = function
        return name

    def intern(self, key: Hashable) -> int:
        """A small name for a key, the same on every pass."""
        return self._interned.setdefault(key, len(self._interned) + 1)

    def site(self) -> Hashable:
        """Names the code being compiled, with its callers and unrolled iterations."""
        return self.path, self.node, self.trip

    def locate(self, node: Any) -> None:
        """What is built next comes from this node."""
        self.node = node
        activation = self.activation
        if activation.scope is not None:
            file, self.shown = activation.source.file, node
            column = node.col_offset + 1 if file.is_ascii else file.column(node)
            place = file.name, node.lineno, column, activation.scope
            self.builder.loc = tuple.__new__(Location, place)

    @contextmanager
    def at(self, location: Location) -> Iterator[None]:
        builder, outer = self.builder, self.builder.loc
        builder.loc = location
        try:
            yield
        finally:
            builder.loc = outer

    @contextmanager
    def library(self) -> Iterator[None]:
        outer, self.in_library = self.in_library, True
        try:
            yield
        finally:
            self.in_library = outer

    @contextmanager
    def naming(self, function: Any) -> Iterator[None]:
        """Name the variables of what is staged inside, as if `function` were the program."""
        outer = self.variables, self.names.awaited
        self.variables = self.unit.has_names = True
        self.names.awaited = place_of(function)
        try:
            yield
        finally:
            self.variables, self.names.awaited = outer

    @contextmanager
    def inside(self, activation: Activation) -> Iterator[None]:
        """Evaluate code that belongs to this activation."""
        saved = self.activation, self.path, self.node, self.shown, self.in_library, self.builder.loc
        was_running, activation.is_running = activation.is_running, True
        self.activation, self.path = activation, activation.path
        self.in_library = activation.scope is None
        self.running.setdefault(activation.source, []).append(activation)
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            self.running[activation.source].pop()
            if not self.running[activation.source]:
                del self.running[activation.source]
            activation.is_running = was_running
            self.activation, self.path, self.node, self.shown, self.in_library = saved[:5]
            self.builder.loc = saved[5]

    def write(self, store: Store, key: Hashable, value: Any) -> None:
        """Change a slot as the program does."""
        if store.shared or store.made_at < self.unit.clock or store.is_outer:
            self.heap.before_change(store)
        store.written_at = self.state.tick()
        self.state.write(store, key, value)
        if self.variables:
            self.names.after_write(store, key)

    def report(self, refusal: Refusal) -> None:
        if type(refusal) is Abandoned:
            return
        here, node = self.builder.loc, self.shown
        is_shown = node is not None and node.lineno == node.end_lineno == here.line
        width = node.end_col_offset - node.col_offset if is_shown else 1
        sites = [site for start in (here, *reversed(self.callers)) for site in start.stack()]
        written = [s for s in sites[1:] if s[:3] != self._start_of(s.scope.frame)]
        notes = dict.fromkeys(
            f"called from {site.file}:{site.line}, in {site.scope.frame.name}" for site in written
        )
        self.diagnostics.append(
            Diagnostic(refusal.message, *here[:3], width, [*notes][:_MAX_CALLERS], refusal.help)
        )

    @staticmethod
    def _start_of(frame: Frame) -> tuple[str, int, int]:
        return frame.file, frame.line, frame.column

    def usable(self, value: Any) -> Any:
        """A value that was in a slot, with what this path knows about it."""
        if type(value) is Choice:
            value = flow.narrow(self, value)
        if type(value) is Unusable:
            self.wanted_constants = True
            raise value.refusal
        return value

    def present(self, value: Any, error: type[Exception], message: str) -> Any:
        """The same, raising an error on the paths where the slot was empty."""
        value = self.usable(value)
        if value is UNBOUND:
            self.throw(error, message)
        if type(value) is not Choice:
            return value
        for index in value.possible:
            if value.options[index] is UNBOUND:
                self.check(self.builder.cmp("ne", value.tag, index), error, message)
                rest = tuple(other for other in value.possible if other != index)
                self.state.write(self.knowledge, value.tag, rest)
                return flow.narrow(self, value)
        return value

    def exists(self, value: Any) -> Any:
        """Whether a slot that holds this is filled."""
        return self.split(value, lambda option: option is not UNBOUND)

    def known(self, number: Any) -> Any:
        """A number's value, if it follows from the arguments. That it stays so is guarded."""
        if type(number) is Scalar:
            if number.known is not None:
                return number.known
            found = self.known(number.value)
            is_int = number.is_int is not None and self.known(number.is_int)
            if found is None or is_int is None:
                return None
            return scalars.retype(int(found) if is_int else number.kind(found), number.numpy)
        if type(number) is Const:
            return number.value
        if isinstance(number, Value):
            while number.definition is not None and number.definition.op is ops.copy:
                number = number.definition.operands[0]
            return number.value if type(number) is Const else self.oracle(number)
        return None if isinstance(number, Staged) else number

    scalar = staticmethod(scalars.wrap)
    ir = scalars.to_ir
    choose = scalars.choose
    evaluate = scalars.evaluate
    on_each_kind = scalars.on_each_kind

    binary = operators.binary
    inplace = operators.inplace
    unary = operators.unary
    truth = operators.truth
    negate = operators.negate
    number = operators.number
    identical = operators.identical

    call = calls.call
    invoke = calls.invoke
    has_source = staticmethod(calls.has_source)

    python_type = attributes.python_type
    getattr = attributes.get_attribute
    setattr = attributes.set_attribute
    member = attributes.member
    method = attributes.method

    read = outside.read
    outer = outside.adopt
    view = outside.view

    length = containers.length
    getitem = containers.get_item
    setitem = containers.set_item
    delitem = containers.delete_item
    contains = containers.contains
    constant = containers.constant
    fields = containers.fields
    make = containers.make
    empty = containers.empty
    fill = containers.fill
    changed = containers.changed
    run_time_list = containers.run_time_list
    elements = iteration.elements
    listed = iteration.listed

    branch = flow.branch
    split = flow.split
    fold = loops.fold
    for_each = loops.for_each
    while_loop = loops.while_loop
    prefer_unrolling = loops.prefer_unrolling

    throw = exceptions.throw
    raise_text = exceptions.raise_text
    raised = exceptions.raised
    check = exceptions.check
    catches = exceptions.catches
