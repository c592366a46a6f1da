"""The context that all staging code is given: one attempt's state, in a part for each concern."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, cast

from adsil.frontend.core.attempt import Attempt
from adsil.frontend.core.control import Control, Loops
from adsil.frontend.core.output import Output, Unit
from adsil.frontend.core.position import Activation, Position
from adsil.frontend.core.reads import Reads
from adsil.frontend.core.semantics import Semantics
from adsil.frontend.core.sources import Place
from adsil.frontend.core.state import State
from adsil.frontend.core.values import (
    Abandoned,
    Constant,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    scalar_of,
)
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Const, Function, Module, Value, const
from adsil.ir.source import Frame, Location
from adsil.ir.types import I1, Type
from adsil.structs import dataclass

T = TypeVar("T")

_MAX_CALLERS = 12  # in a message


@dataclass
class Options:
    variables: bool = False  # the IR names the user's variables
    keep_named: bool = False  # every named array gets memory, and no work leaves its line
    bake: bool = False  # a global float is a constant, and not a parameter
    eager: bool = False  # every loop that can be is unrolled
    large_ints: bool = False  # a product of ints is held as a float: see `large_ints`
    free_variables: bool = False  # it also names, in a closure's frame, those that it captures


class Context(Semantics):
    """The state of one attempt to stage a program. A higher layer keeps its own in a `Local`."""

    def __init__(self, name: str, place: Place, options: Options, attempt: Attempt) -> None:
        self.options = options
        self.attempt = attempt
        self.diagnostics: list[Diagnostic] = []
        self.module = Module()
        function = self.module.add(Function(name, (), (), Frame(*place)))
        self.builder = Builder.at_entry(function)
        self.output = Output(Unit(function, 0, place))
        self.reads = Reads()
        self.state = State()
        self.position = Position()
        self.control = Control()
        self.loops = Loops()
        self._locals: dict[object, object] = {}

    @property
    def function(self) -> Function:
        return self.builder.function

    def parameter(self, type: Type, name: str, origin: Value | None = None) -> Value:
        """Add a parameter to the function being built. `origin` is what its caller passes."""
        parameter = self.function.entry.add_param(type, name if name.isidentifier() else "")
        if type is I1 and not self.output.unit.is_recursive:
            self.output.flags.add(parameter)
        if origin is not None:
            self.output.origins[parameter] = origin
        return parameter

    def locate(self, node: Any) -> None:
        """What is built next comes from this node."""
        position = self.position
        position.node = node
        activation = position.activation
        if activation.scope is not None:
            file, position.shown = activation.source.file, node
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
    def inside(self, activation: Activation) -> Iterator[None]:
        """Evaluate code that belongs to this activation."""
        position, location = self.position, self.builder.loc
        saved = position.save()
        was_running, activation.is_running = activation.is_running, True
        position.activation, position.path = activation, activation.path
        position.in_library = activation.scope is None
        position.running.setdefault(activation.source, []).append(activation)
        position.depth += 1
        try:
            yield
        finally:
            position.depth -= 1
            position.running[activation.source].pop()
            if not position.running[activation.source]:
                del position.running[activation.source]
            activation.is_running = was_running
            position.restore(saved)
            self.builder.loc = location

    def report(self, refusal: Refusal) -> None:
        """Note a refusal at the current location."""
        if type(refusal) is not Abandoned:
            self.diagnostics.append(self.diagnose(refusal))

    def diagnose(self, refusal: Refusal) -> Diagnostic:
        """A refusal with the current location, and the calls that led there."""
        here, node, callers = self.builder.loc, self.position.shown, self.position.callers
        is_shown = node is not None and node.lineno == node.end_lineno == here.line
        width = node.end_col_offset - node.col_offset if is_shown else 1
        sites = [site for start in (here, *reversed(callers)) for site in start.stack()]
        written = [site for site in sites[1:] if site[:3] != _start_of(site.scope.frame)]
        notes = dict.fromkeys(
            f"called from {site.file}:{site.line}, in {site.scope.frame.name}" for site in written
        )
        shown = tuple(notes)[:_MAX_CALLERS]
        return Diagnostic(refusal.message, *here[:3], width, shown, refusal.help)

    def known(self, number: PyValue) -> Constant:
        """A number's value, if it follows from the arguments. That it stays so is guarded."""
        if type(number) is Scalar:
            if number.known is not None:
                return number.known
            found = self.known(number.value)
            is_int = number.is_int is not None and self.known(number.is_int)
            if found is None or is_int is None:
                return None
            literal = const(int(found)) if is_int else const(number.kind(found), number.value.type)
            return scalar_of(literal, number.numpy)
        if type(number) is Const:
            return number.value
        if isinstance(number, Value):
            while number.definition is not None and number.definition.op is ops.copy:
                number = number.definition.operands[0]
            return number.value if type(number) is Const else self.reads.oracle(number)
        return None if isinstance(number, Staged) else number


def _start_of(frame: Frame) -> tuple[str, int, int]:
    return frame.file, frame.line, frame.column


class Local(Generic[T]):
    """A variable with a value of its own in each context, made on first use: `variable(ctx)`."""

    def __init__(self, make: Callable[[Context], T]) -> None:
        self._make = make

    def __call__(self, ctx: Context) -> T:
        if self not in ctx._locals:
            ctx._locals[self] = self._make(ctx)
        return cast(T, ctx._locals[self])

    def set(self, ctx: Context, value: T) -> None:
        ctx._locals[self] = value

    @contextmanager
    def replaced(self, ctx: Context, value: T) -> Iterator[None]:
        outer, ctx._locals[self] = self(ctx), value
        try:
            yield
        finally:
            ctx._locals[self] = outer
