"""Between a tree of Python values and the flat values of compiled code, by its `TreeDef`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adsil.ndarrays import is_complex, unsupported
from adsil.runtime import call_state, treedefs, trees
from adsil.runtime.identities import WHOLE, Given
from adsil.runtime.treedefs import TreeDef
from adsil.runtime.widening import Array, joined, view_at

BUILT_WHOLE = (tuple, set, frozenset)  # the nodes that `Shared` does not count
_ABSENT = object()
_NOTHING = Given((), (), ())


class _Flat:
    """Values one by one. Arrays are copied, since a callback's are valid only while it runs."""

    def __init__(self, values: Iterator[Any], given: Given) -> None:
        self._values, self.given = values, given
        self.nodes: list[Any] = []

    def scalar(self, cls: Any) -> Any:
        return cls(next(self._values))

    def array(self, cls: type, rank: int) -> Array:
        return np.array(next(self._values))


class _Stream:
    def __init__(self, floats: Array, integers: Array, given: Given) -> None:
        self.given = given
        self._vectors, self._positions = (integers, floats), [0, 0]
        self.nodes: list[Any] = []

    def take(self, cls: type, count: int) -> Array:
        is_float = issubclass(cls, treedefs.FLOATING)
        start = self._positions[is_float]
        self._positions[is_float] += count
        return self._vectors[is_float][start : start + count]

    def scalar(self, cls: Any) -> Any:
        return cls(self.take(cls, 1)[0])

    def array(self, cls: type, rank: int) -> Array:
        shape = self.take(int, rank).tolist()
        return self.take(cls, math.prod(shape)).astype(cls).reshape(shape)


def assemble(treedef: TreeDef, values: Iterator[Any], given: Given = _NOTHING) -> Any:
    return _build(treedef, _Flat(values, given))


def _build(treedef: TreeDef | None, source: _Flat | _Stream) -> Any:
    match treedef:  # this runs for each item of a list, and patterns with arguments are slow
        case treedefs.Scalar():
            return source.scalar(treedef.cls)
        case treedefs.Node():
            return _node(treedef, source)
        case treedefs.Stream():
            floats, integers = source.array(float, 1), source.array(int, 1)
            return _build(treedef.contents, _Stream(floats, integers, source.given))
        case treedefs.List() if isinstance(source, _Stream):
            item, length = treedef.item, source.scalar(int)
            if not isinstance(item, treedefs.Scalar):
                return [_build(item, source) for _ in range(length)]
            items: Array = source.take(item.cls, length).astype(item.cls)
            return list(items) if issubclass(item.cls, np.generic) else items.tolist()
        case treedefs.Constant():
            return treedef.value
        case treedefs.Array():
            return source.array(treedef.kind, treedef.rank)
        case treedefs.Number():
            value = source.scalar(np.float64 if treedef.numpy else float)
            return number(value, source.scalar(bool))
        case treedefs.Classed():
            return classed(_build(treedef.number, source), source.scalar(bool))
        case treedefs.Complex():
            return joined(_build(treedef.real, source), _build(treedef.imag, source))
        case treedefs.Either():
            return _build(treedef.options[source.scalar(int)], source)
        case treedefs.Numbered():
            return source.given.node(source.scalar(int), _build(treedef.contents, source))
        case treedefs.Placed() if isinstance(source, _Stream):
            return _placed(treedef, source)
        case treedefs.Shared():
            return source.nodes[treedef.number]
        case treedefs.Text():
            return treedef.pattern.format(*[_build(child, source) for child in treedef.children])
        case treedefs.Held():
            return call_state.held(source.scalar(float))
        case treedefs.Applied():
            return treedef.function(*[_build(child, source) for child in treedef.children])
        case treedefs.Absent():
            return _ABSENT
    treedefs.unexpected(treedef)


def _node(treedef: treedefs.Node, source: _Flat | _Stream) -> Any:
    cls = treedef.cls
    node = None if issubclass(cls, BUILT_WHOLE) else trees.empty(cls)
    source.nodes += [] if node is None else [node]
    built = zip(treedef.keys, [_build(child, source) for child in treedef.children], strict=True)
    parts = {key: child for key, child in built if child is not _ABSENT}
    return trees.make(cls, parts) if node is None else trees.fill(node, parts)


def _placed(treedef: treedefs.Placed, source: _Stream) -> Array:
    tag, offset, _, *strides = source.take(int, 3 + treedef.array.rank).tolist()
    copy: Array = _build(treedef.array, source)
    if not tag:
        return source.given.made(copy, offset, *strides) if offset else copy
    passed: Any = treedef.sources[tag - 1]
    view = passed if offset == WHOLE else view_at(passed, offset, copy.shape, strides)
    return source.given.array(view)


def number(value: float, is_int: bool) -> Any:
    if not is_int:
        return value
    return np.int64(value) if isinstance(value, np.generic) else int(value)


def classed(value: np.generic, is_python: bool) -> Any:
    return value.item() if is_python else value


def take_apart(value: Any, leaves: list[Any], depth: int = 0) -> TreeDef:
    """The definition of a value of fixed structure. Its numbers and arrays go in `leaves`."""
    cls = type(value)
    if isinstance(value, np.ndarray | np.generic) and not unsupported(value):
        leaves.append(value)
        if isinstance(value, np.generic):
            return treedefs.Scalar(np.dtype(value.dtype.name).type)
        return treedefs.Array(treedefs.element_class(value.dtype.name), value.ndim)
    if is_complex(value):
        halves = (
            (value.real.copy(), value.imag.copy())
            if cls is np.ndarray
            else (value.real, value.imag)
        )
        return treedefs.Complex(*(take_apart(part, leaves) for part in halves))
    if cls in (float, int, bool):
        leaves.append(value)
        return treedefs.Scalar(cls)
    if value is None or cls is str:
        return treedefs.Constant(value)
    if not trees.is_node(cls) or depth > trees.MAX_DEPTH:
        kind = unsupported(value) or f"a {cls.__name__}"
        raise TypeError(f"compiled code cannot take {kind} from Python")
    parts = trees.parts(value)
    children = tuple(take_apart(child, leaves, depth + 1) for child in parts.values())
    return treedefs.Node(cls, tuple(parts), children)
