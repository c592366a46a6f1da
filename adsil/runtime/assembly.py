"""How a tree of Python values is put together from the flat values that compiled code gives.

A *skeleton* is one of these tuples:

    ("constant", object)
    ("scalar", cls)                     one value, of float, int, bool or NumPy's like of them
    ("number", numpy)                   a float, and whether it is really an int
    ("array", cls, rank)                one value
    ("node", cls, keys, children)       a tuple, list, dict or object
    ("same", number)                    a list, dict or object again: they are counted from 0
    ("text", pattern, children)         a string with numbers in it
    ("stream", skeleton)                two vectors, of floats and of integers, to read it from

In a stream an array is its shape and then its elements, and the structure may vary:

    ("list", skeleton)                  a count, then the items
    ("either", options)                 a tag, then that option
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adsil.runtime import trees
from adsil.runtime.widening import WIDE, Array

Skeleton = tuple[Any, ...]

ABSENT: Skeleton = ("absent",)  # an option of a field that exists only on some paths
BUILT_WHOLE = (tuple, set, frozenset)  # the nodes that "same" does not count
_PLAIN: dict[type, type] = {np.float64: float, np.int64: int, np.bool_: bool}
_KINDS = {"f": float, "i": int, "u": int, "b": bool}


class _Given:
    """Values one by one. Arrays are copied, since a callback's are valid only while it runs."""

    def __init__(self, values: Iterator[Any]) -> None:
        self._values = values
        self.nodes: list[Any] = []

    def scalar(self, cls: Any) -> Any:
        return cls(next(self._values))

    def array(self, cls: type, rank: int) -> Array:
        return np.array(next(self._values))


class _Stream:
    def __init__(self, floats: Array, integers: Array) -> None:
        self._vectors, self._positions = (integers, floats), [0, 0]
        self.nodes: list[Any] = []

    def take(self, cls: type, count: int) -> Array:
        is_float = issubclass(cls, float)
        start = self._positions[is_float]
        self._positions[is_float] += count
        return self._vectors[is_float][start : start + count]

    def scalar(self, cls: Any) -> Any:
        return cls(self.take(cls, 1)[0])

    def array(self, cls: type, rank: int) -> Array:
        shape = self.take(int, rank).tolist()
        return self.take(cls, math.prod(shape)).astype(cls).reshape(shape)


def assemble(skeleton: Skeleton, values: Iterator[Any]) -> Any:
    return _build(skeleton, _Given(values))


def _build(skeleton: Skeleton, source: Any) -> Any:
    match skeleton:
        case ("scalar", cls):
            return source.scalar(cls)
        case ("constant", constant):
            return constant
        case ("array", cls, rank):
            return source.array(cls, rank)
        case ("number", numpy):
            return number(source.scalar(np.float64 if numpy else float), source.scalar(bool))
        case ("node", cls, keys, children):
            return _node(cls, keys, children, source)
        case ("same", position):
            return source.nodes[position]
        case ("text", pattern, children):
            return pattern.format(*[_build(child, source) for child in children])
        case ("stream", inner):
            return _build(inner, _Stream(source.array(float, 1), source.array(int, 1)))
        case ("list", ("scalar", cls)):
            items = source.take(cls, source.scalar(int)).astype(cls)
            return list(items) if issubclass(cls, np.generic) else items.tolist()
        case ("list", item):
            return [_build(item, source) for _ in range(source.scalar(int))]
        case ("either", options):
            return _build(options[source.scalar(int)], source)
    return ABSENT


def _node(cls: type, keys: tuple[Any, ...], children: tuple[Skeleton, ...], source: Any) -> Any:
    node = None if issubclass(cls, BUILT_WHOLE) else trees.empty(cls)
    source.nodes += [] if node is None else [node]
    built = zip(keys, [_build(child, source) for child in children], strict=True)
    parts = {key: child for key, child in built if child is not ABSENT}
    return trees.make(cls, parts) if node is None else trees.fill(node, parts)


def number(value: float, is_int: bool) -> Any:
    if not is_int:
        return value
    return np.int64(value) if isinstance(value, np.generic) else int(value)


def take_apart(value: Any, leaves: list[Any], depth: int = 0) -> Skeleton:
    """The skeleton of a value of fixed structure. Its numbers and arrays are added to `leaves`."""
    cls = type(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _KINDS:
        leaves.append(value)
        if isinstance(value, np.generic):
            return "scalar", WIDE[value.dtype.kind]
        return "array", _KINDS[value.dtype.kind], value.ndim
    if cls in (float, int, bool):
        leaves.append(value)
        return "scalar", cls
    if value is None or cls is str:
        return "constant", value
    if not trees.is_node(cls) or depth > trees.MAX_DEPTH:
        kind = f"an array of {value.dtype}" if cls is np.ndarray else f"a {cls.__name__}"
        raise TypeError(f"compiled code cannot take {kind} from Python")
    parts = trees.parts(value)
    children = tuple(take_apart(child, leaves, depth + 1) for child in parts.values())
    return "node", cls, tuple(parts), children


def leaf_skeletons(skeleton: Skeleton) -> list[Skeleton]:
    """The scalars and arrays in what `take_apart` gave."""
    if skeleton[0] == "node":
        return [leaf for child in skeleton[3] for leaf in leaf_skeletons(child)]
    return [] if skeleton[0] == "constant" else [skeleton]


def same_structure(first: Any, second: Any) -> bool:
    """Whether two skeletons are equal, but for which scalars are NumPy's."""
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(same_structure, first, second))
    if isinstance(first, type) and isinstance(second, type):
        return _PLAIN.get(first, first) is _PLAIN.get(second, second)
    return first is second or (type(first) is type(second) and bool(first == second))
