"""The copies of lists, arrays and objects that a call in Python is given, and what becomes of them.

A copy is exact until Python keeps it and either side changes its own, which is refused.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from adsil.ir.errors import CompileError, Diagnostic
from adsil.runtime import trees

LENT = "__adsil_lent__"  # of a closure or a generator: see `kept_code`
_ATOMS = (bool, int, str, type(None))


def _lent(thing: Any) -> Any:
    is_code = type(thing) is FunctionType or LENT in vars(type(thing))
    return vars(thing).get(LENT) if is_code else None


def _children(thing: Any) -> Mapping[Any, Any] | None:
    if lent := _lent(thing):
        return dict(lent.values)
    if type(thing) is FunctionType and not thing.__module__.startswith("adsil."):
        cells = [cell.cell_contents for cell in thing.__closure__ or () if cell != CellType()]
        return dict(enumerate([*cells, *(thing.__defaults__ or ())]))
    if type(thing) is MethodType:
        return {0: thing.__self__}
    return trees.parts(thing) if trees.is_node(type(thing)) else None


class Copy:
    """An argument as it is `given`. What it has in common with a `twin` was not copied."""

    def __init__(self, given: Any, twin: Any, is_temporary: bool = False) -> None:
        self._common: dict[int, Any] = {}
        self._parts: list[Any] = []  # all that can change or holds what can, the outermost last
        self._find_parts(given, twin)
        self._is_temporary = is_temporary  # so only its parts have other names
        self.before = self.contents(given)
        self._references: list[list[int]] = []

    def _find_parts(self, given: Any, twin: Any) -> None:
        if given is twin:
            self._common[id(given)] = given
        elif isinstance(given, np.ndarray | set):
            self._parts.append(given)
        elif (children := _children(given)) is not None:
            count, others = len(self._parts), _children(twin) or {}
            for key, child in children.items():
                if type(child) is not float:
                    self._find_parts(child, others.get(key))
            if trees.is_mutable(type(given)) or len(self._parts) > count:
                self._parts.append(given)

    def contents(self, thing: Any, depth: int = 0) -> Hashable:
        """A value that is equal for things that hold the same."""
        if isinstance(thing, float):
            return thing.hex()
        if type(thing) in _ATOMS:
            return repr(thing)
        if isinstance(thing, np.generic):
            return self.contents(thing.item())
        if id(thing) in self._common or depth > trees.MAX_DEPTH:
            return id(thing)
        if isinstance(thing, np.ndarray):
            return thing.shape, hash(thing.tobytes())
        if (children := _children(thing)) is not None:
            return tuple(children), tuple([self.contents(c, depth + 1) for c in children.values()])
        return frozenset(thing) if isinstance(thing, set) else id(type(thing))

    def count_references(self) -> None:
        """Before the call, and again after it."""
        self._references.append(list(map(sys.getrefcount, self._parts)))

    def kept(self, given: Any, has_changed: bool) -> Kept | None:
        """The parts of a changed list count too, since they come back as Python's."""
        rose = [new > old for old, new in zip(*self._references, strict=True)]
        whole = bool(rose) and rose[-1]
        parts = [part for part, is_kept in zip(self._parts, rose, strict=True) if is_kept]
        if has_changed or (whole and self._is_temporary):
            parts = self._parts[:-1] + [given] * (whole and not self._is_temporary)
        is_flat, self._parts = len(self._parts) == 1, []
        return Kept(self, parts, self.contents(given), _lent(given), is_flat) if parts else None


contents = Copy(None, None).contents


class Kept:
    """The parts of a copy that Python has kept, and the `contents` that the original must keep."""

    def __init__(
        self, copy: Copy, parts: list[Any], contents: Hashable, lent: Any, is_flat: bool
    ) -> None:
        self._copy, self._parts, self.lent, self._is_flat_copy = copy, parts, lent, is_flat
        self._originals = {hash(copy.before), hash(contents)}
        self._as_left = self._digest()
        self.where = Diagnostic("", "")
        self._is_dropped = False
        copy.before = None

    def _digest(self) -> int:
        return hash(self._copy.contents(self._parts))

    def require_unchanged(self) -> None:
        if self._digest() != self._as_left:
            raise CompileError([self.where])

    def require_like(self, original: Any) -> None:
        if hash(self._copy.contents(original)) not in self._originals and self._is_in_use():
            raise CompileError([self.where])

    @contextmanager
    def showing(self, original: Any) -> Iterator[None]:
        """Meanwhile the copy is as the original is, if neither has parts that can change."""
        now = self._copy.contents(original)
        if hash(now) in self._originals or not self._is_flat(original):
            self.require_like(original)
            yield
            return
        before = dict(trees.parts(self._parts[0]))
        trees.fill(self._parts[0], trees.parts(original))
        try:
            yield
            if self._copy.contents(self._parts[0]) != now:
                raise CompileError([self.where])
        finally:
            trees.fill(self._parts[0], before)

    def _is_flat(self, original: Any) -> bool:
        is_node = trees.is_node(type(original)) and trees.is_mutable(type(original))
        if not (is_node and self._is_flat_copy and type(original) is type(self._parts[0])):
            return False
        return len(Copy(original, None)._parts) == 1

    def _is_in_use(self) -> bool:
        if self._is_dropped:
            return False
        gc.collect()
        unused = sum(map(sys.getrefcount, [object()]))
        self._is_dropped = all(count <= unused for count in map(sys.getrefcount, self._parts))
        return not self._is_dropped


def require_same(before: Sequence[Any], after: Sequence[Any], where: Sequence[Any]) -> None:
    """Of what compiled code has read outside. Each of `where` makes a `Diagnostic`."""
    for old, new, fields in zip(before, after, where, strict=True):
        if len(old) != len(new) or not all(map(_is_same, old, new)):
            raise CompileError([Diagnostic(*fields)])


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) in (float, int, str) and old == new)
