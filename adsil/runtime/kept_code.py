"""Closures and generators that Python keeps, and the variables of compiled code that they read.

Compiled code sends those before each later call in Python, and once more as their own call returns.
A closure takes the latest. A generator's items have been computed, so it is refused if they differ.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import wraps
from inspect import signature
from types import CellType, FunctionType
from typing import Any

from adsil.ir.errors import CompileError, Diagnostic
from adsil.runtime import call_state
from adsil.runtime.copies import LENT, contents


class Variables:
    """Some of one call's, as they were last sent."""

    def __init__(self) -> None:
        self.values: Mapping[str, Any] = {}
        self.final: Hashable = None  # what they held when their call returned
        self.user: Lent | None = None  # which has read them since they were sent
        self.is_stale = False  # what they hold was changed after they were last sent


class Lent:
    """What compiled code has given Python. Only a function has `cells`."""

    def __init__(self, values: Mapping[str, Any], cells: Mapping[str, CellType] | None) -> None:
        self.values, self._cells = values, cells
        self.sources: list[tuple[Variables, Sequence[str]]] = []
        self.where: Diagnostic | None = None  # of the call that kept it
        self.has_effects = False

    def use(self, action: Callable[[], Any]) -> Any:
        if self.where is None:
            return action()
        now = {n: v.values[n] for v, names in self.sources for n in names if n in v.values}
        self.require(not any(v.is_stale for v, _ in self.sources))
        for variables, _ in self.sources:
            variables.user = self
        if self._cells is None:
            self.require(all(contents(now[n]) == contents(self.values[n]) for n in now))
            return action()
        for name, value in now.items():
            self._cells[name].cell_contents = value
        before, result = contents(now), action()
        self.require(contents(now) == before)
        return result

    def require(self, is_fresh: bool) -> None:
        if self.where and not is_fresh:
            raise CompileError([self.where])


def lend_function(function: FunctionType, values: Mapping[str, Any]) -> Callable[..., Any]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    lent = Lent(values, cells)

    @wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return lent.use(lambda: function(*args, **kwargs))

    vars(watched).update({LENT: lent, "__signature__": signature(function)})
    return watched


class Items:
    """A generator's. If it `has_effects`, those came too early for any item that is taken late."""

    __adsil_lent__ = None

    def __init__(
        self,
        pairs: Sequence[tuple[Any, Any]],
        values: Sequence[tuple[str, Any]],
        has_effects: bool,
        if_changed: Diagnostic,
    ) -> None:
        """Each item comes with a copy from when it was yielded, or with None."""
        if any(then is not None and contents(then) != contents(now) for now, then in pairs):
            raise CompileError([if_changed])
        self._items, self._lent = (item for item, _ in pairs), Lent(dict(values), None)
        self._lent.has_effects = has_effects
        setattr(self, LENT, self._lent)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        item = next(self._items)
        return self._lent.use(lambda: item)


def new_variables() -> Variables:
    return Variables()


def follow(ticket: int, variables: Variables, names: Sequence[str]) -> None:
    kept = call_state.current.get().kept[ticket]
    kept.lent.where = kept.where
    kept.lent.require(not kept.lent.has_effects)
    kept.lent.sources.append((variables, [name for name in names if name in kept.lent.values]))


def send(variables: Variables, values: Sequence[tuple[str, Any]], final: Any = None) -> None:
    variables.values, variables.final, variables.user = dict(values), contents(final), None


def show(entry: tuple[int, Any]) -> None:
    """The next call in Python is to find a kept copy as its original is now."""
    state = call_state.current.get()
    state.shown.append(state.kept[entry[0]].showing(entry[1]))


def settle(variables: Variables, now: Any) -> None:
    """As compiled code ends."""
    if contents(now) != variables.final:
        variables.is_stale = True
        if variables.user:
            variables.user.use(tuple)


vars(new_variables).update(__adsil_example__=Variables, __adsil_effect__="OBSERVES")
