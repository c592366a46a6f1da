"""Debug information in the IR: frames, scopes, locations and variables.

Frames and scopes are compared by identity and never changed, so instructions share them freely.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from adsil.structs import dataclass


@dataclass(eq=False, slots=True)
class Frame:
    """A function as a backtrace shows it. Each inlined call has a frame of its own."""

    name: str
    file: str
    line: int
    column: int
    caller: Location | None = None
    receiver: str | None = None  # for a method of an argument's part: that part's path
    derived_from: str = ""  # the name as written, if a pass has changed it; only for messages

    @property
    def written_name(self) -> str:
        return self.derived_from or self.name

    def renamed(self, name: str) -> Frame:
        return replace(self, name=name, derived_from=self.written_name)


@dataclass(eq=False, slots=True)
class Scope:
    """A block as written, known by where its first instruction was. It outlives block merging."""

    frame: Frame
    line: int
    column: int


class Location(NamedTuple):
    file: str
    line: int
    column: int
    scope: Scope

    def stack(self) -> Iterator[Location]:
        """This location, then each call that it was inlined through, innermost first."""
        location: Location | None = self
        while location is not None:
            yield location
            location = location.scope.frame.caller

    def callers(self) -> list[Location]:
        """The inlined calls that someone wrote. One that a pass made is at its frame's start."""
        _, *sites = self.stack()
        return [s for s in sites if s[1:3] != (s.scope.frame.line, s.scope.frame.column)]


class Variable(NamedTuple):
    """A name that a debugger shows. Equal tuples are the same variable."""

    name: str
    frame: Frame
    declared: tuple[int, int] | None = None  # tells apart two variables of one name
    argument: int | None = None  # position among the frame's parameters, from 1
    subject: Variable | None = None  # set on a derivative: the variable that it belongs to
    scope: Scope | None = None  # set on a per-block buffer: where its name is visible

    @property
    def is_result(self) -> bool:
        """`return` is a variable only to `collect`: it has no value yet at any stop."""
        return self.name == "return" or self.name.startswith(("return.", "return["))


class Relocation:
    """Copies frames and all that hangs from them, for code that is inlined or derived.

    `root` stands for the outermost frame of the copied code, and `rename` names the others.
    """

    def __init__(self, root: Frame, rename: Callable[[str], str] = str) -> None:
        self._root = root
        self._rename = rename
        self._frames: dict[Frame, Frame] = {}
        self._scopes: dict[Scope, Scope] = {}
        self._locations: dict[Location, Location] = {}
        self._variables: dict[Variable, Variable] = {}

    def frame(self, frame: Frame) -> Frame:
        missing = []
        outer = frame
        while outer not in self._frames and outer.caller is not None:
            missing.append((outer, outer.caller))
            outer = outer.caller.scope.frame
        self._frames.setdefault(outer, self._root)
        for old, caller in reversed(missing):
            name, site = self._rename(old.name), self.location(caller)
            written = old.derived_from if name == old.name else old.written_name
            self._frames[old] = Frame(
                name, old.file, old.line, old.column, site, old.receiver, written
            )
        return self._frames[frame]

    def scope(self, scope: Scope) -> Scope:
        copy = self._scopes.get(scope)
        if copy is None:
            copy = self._scopes[scope] = Scope(self.frame(scope.frame), scope.line, scope.column)
        return copy

    def location(self, location: Location) -> Location:
        copy = self._locations.get(location)
        if copy is None:
            file, line, column, scope = location
            copy = self._locations[location] = Location(file, line, column, self.scope(scope))
        return copy

    def variable(self, variable: Variable) -> Variable:
        copy = self._variables.get(variable)
        if copy is None:
            copy = self._variables[variable] = variable._replace(
                frame=self.frame(variable.frame),
                subject=variable.subject and self.variable(variable.subject),
                scope=variable.scope and self.scope(variable.scope),
            )
        return copy
