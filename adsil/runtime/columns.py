"""A long list of like values as a few arrays, so that its length and numbers need no new code.

Each case of the items' `TreeDef` takes these arrays, in order, from which item `i` is read back:

    Scalar      the values
    Number      the values, and whether each is an int
    Classed     those of the number, and whether each is Python's
    Array       all elements in a row, where each array starts, and the shapes
    Node        those of each child
    List        where each list starts among the items of all; then those of these items
    Label       the tags
    Either      the tags, each index within its option, then those of the options
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from adsil.introspection import peek
from adsil.ndarrays import unsupported
from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef
from adsil.runtime.widening import widen

LONG = 16  # a list of more items than this is data, and a shorter one is structure
_MAX_KINDS = 8
_MAX_DEPTH = 8
_EXACT_INTEGERS = 2**53
_PYTHON_NUMBERS = {bool, int, float}
_BOOLEANS, _PLAIN_NUMBERS, _INTEGERS = {bool, np.bool_}, {int, float}, (int, np.integer)


class Unlike(Exception):
    """The items have too little in common, or share parts that can be changed."""


class Columns:
    """`seen` holds the ids of the mutable objects met so far in the call, and gains this list's."""

    def __init__(self, items: Sequence[Any], seen: set[int]) -> None:
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.constants: list[Any] = []  # the classes, keys and constants in `treedef`
        self.sources: list[Any] = []  # the arrays among the items
        self.joined: list[tuple[Any, Any, Sequence[Any]]] = []  # elements, starts and arrays
        self.groups: list[Sequence[Any]] = []  # the items of each `List` and `Node` but tuples
        self.has_objects = False
        self._seen = seen
        self.treedef = self._split(items, 0)

    def shares_memory(self, arrays: Sequence[Any]) -> bool:
        owners = {id(array if array.base is None else array.base) for array in arrays}
        suspects = [a for a in self.sources if a.base is not None or id(a) in owners]
        return any(np.may_share_memory(a, b) for a in suspects for b in arrays)

    def _split(self, items: Sequence[Any], depth: int) -> TreeDef:
        if depth > _MAX_DEPTH:
            raise Unlike
        classes = set(map(type, items))
        if classes <= _BOOLEANS:
            self.arrays.append(np.array(items, bool))
            return self._classed(
                treedefs.Scalar(np.bool_ if np.bool_ in classes else bool), items, classes
            )
        if classes <= _PLAIN_NUMBERS or all(map(_is_number, classes)):
            return self._classed(self._numbers(items, classes), items, classes)
        if len(classes) == 1 and isinstance(items[0], np.number) and not unsupported(items[0]):
            self.arrays.append(np.array(items))
            return treedefs.Scalar(type(items[0]))
        if all(map(_is_constant, classes)):
            options = sorted(set(items), key=None if classes == {str} else repr)
            tags = dict(zip(options, range(len(options)), strict=True))
            self.arrays.append(np.fromiter(map(tags.get, items), np.int64, len(items)))
            self.constants += options
            return treedefs.Label(tuple(options))
        if classes == {list} and (max(sizes := set(map(len, items))) > LONG or len(sizes) > 1):
            self._claim(items)
            self.groups.append(items)
            self.arrays.append(np.cumsum([0, *map(len, items)]))
            return treedefs.List(self._split(list(chain.from_iterable(items)), depth + 1))
        if len(classes) > 1 or not _plainly_alike(items):
            kinds = list(map(_kind, items))
            if len(set(kinds)) > 1:
                return self._either(items, kinds, depth)
        return self._arrays(items) if classes == {np.ndarray} else self._records(items, depth)

    def _classed(self, number: TreeDef, items: Sequence[Any], classes: set[type]) -> TreeDef:
        if classes <= _PYTHON_NUMBERS or classes.isdisjoint(_PYTHON_NUMBERS):
            return number
        flags = map(_PYTHON_NUMBERS.__contains__, map(type, items))
        self.arrays.append(np.fromiter(flags, bool, len(items)))
        return treedefs.Classed(number)

    def _numbers(self, items: Sequence[Any], classes: set[type]) -> TreeDef:
        numpy = not classes <= _PLAIN_NUMBERS
        integers = {cls for cls in classes if issubclass(cls, _INTEGERS)}
        try:
            values = np.fromiter(items, np.int64 if integers == classes else np.float64, len(items))
        except OverflowError:
            raise Unlike from None
        self.arrays.append(values)
        if not integers or integers == classes:
            return treedefs.Scalar(values.dtype.type if numpy else int if integers else float)
        self.arrays.append(np.array([type(item) in integers for item in items]))
        if np.abs(values[self.arrays[-1]]).max() >= _EXACT_INTEGERS:
            raise Unlike
        return treedefs.Number(numpy)

    def _arrays(self, items: Sequence[Any]) -> TreeDef:
        if unsupported(items[0]) or not items[0].ndim:
            raise Unlike
        self._claim(items)
        self.sources += items
        rank = items[0].ndim
        if rank == 1:  # the commonest, and worth the shortcut
            sizes = shapes = np.fromiter(map(len, items), np.int64, len(items))
        else:
            shapes = np.array(list(map(attrgetter("shape"), items)))
            sizes = shapes.prod(axis=1)
        elements = np.concatenate(items, axis=0 if rank == 1 else None)
        self.arrays += widen(elements), sizes.cumsum() - sizes, shapes.reshape(-1, rank)
        self.joined.append((self.arrays[-3], self.arrays[-2], items))
        return treedefs.Array(treedefs.element_class(elements.dtype.name), rank)

    def _records(self, items: Sequence[Any], depth: int) -> TreeDef:
        cls = type(items[0])
        if not trees.is_node(cls):
            raise Unlike
        if trees.is_mutable(cls):
            self._claim(items)
        keys = tuple(trees.parts(items[0]))
        self.groups += [] if issubclass(cls, tuple) else [items]
        self.constants += cls, *keys
        if not issubclass(cls, tuple) and cls is not list:
            read = vars if cls not in trees.DICTS and not trees.slot_names(cls) else trees.parts
            items = [read(item).values() for item in items]
        fields = zip(*items, strict=True)
        return treedefs.Node(cls, keys, tuple([self._split(field, depth + 1) for field in fields]))

    def _either(self, items: Sequence[Any], kinds: list[Hashable], depth: int) -> TreeDef:
        groups: dict[Hashable, list[Any]] = {kind: [] for kind in sorted(set(kinds), key=repr)}
        if len(groups) > _MAX_KINDS:
            raise Unlike
        tags = {kind: tag for tag, kind in enumerate(groups)}
        positions = []
        for item, kind in zip(items, kinds, strict=True):
            positions.append(len(groups[kind]))
            groups[kind].append(item)
        self.arrays += np.array([tags[kind] for kind in kinds]), np.array(positions)
        return treedefs.Either(tuple([self._split(group, depth + 1) for group in groups.values()]))

    def _claim(self, items: Sequence[Any]) -> None:
        self.has_objects = True
        expected = len(self._seen) + len(items)
        self._seen.update(map(id, items))
        if len(self._seen) != expected:
            raise Unlike


def _is_number(cls: type) -> bool:
    return cls in (float, int, np.float64, np.int64)


def _is_constant(cls: type) -> bool:
    plain_enum = issubclass(cls, enum.Enum) and not issubclass(cls, str)  # that equals its string
    return cls is str or cls is type(None) or plain_enum


def _plainly_alike(items: Sequence[Any]) -> bool:
    """Of items of one class: a quick test that all are of one kind, which may miss."""
    first = items[0]
    if isinstance(first, np.ndarray):
        dtypes, ranks = [item.dtype for item in items], [item.ndim for item in items]
        return dtypes.count(first.dtype) == ranks.count(first.ndim) == len(items)
    if isinstance(first, tuple):
        return len(set(map(len, items))) == 1
    if type(first) in trees.DICTS:
        return len(set(map(tuple, items))) == 1
    return peek(first, "__dict__") is not None and len(set(map(tuple, map(vars, items)))) == 1


def _kind(item: Any) -> Any:
    """Items of one kind can share a definition."""
    cls = type(item)
    if cls is np.ndarray:
        return item.dtype.name, item.ndim
    if cls is list:
        return cls
    if issubclass(cls, tuple):
        return cls, len(item)
    if cls in trees.DICTS or peek(item, "__dict__") is not None and not _is_constant(cls):  # noqa: RUF021
        return cls, *(item if cls in trees.DICTS else vars(item))
    return "number" if _is_number(cls) else "constant" if _is_constant(cls) else cls
