"""The tree definition: the structure of a tree of Python values, without its numbers.

A `TreeDef` and flat values make a tree. One description serves four encodings of those values:

    flat        a value for each leaf, in order     `assembly`, `api.staging.packing`
    stream      all leaves in two vectors           the same, within a `Stream`
    stacked     a list's items along a first axis   `taps.delivery`, `api.staging.mapping.leaves`
    columns     arrays over a long list's items     `columns`, `api.boundary.long_lists`

Each walker handles the cases that its encoding has, and ends with `unexpected`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn

import numpy as np

from adsil.structs import dataclass

_PLAIN: dict[type, type] = {np.float64: float, np.int64: int, np.bool_: bool}
_BY_VALUE = (int, float, complex, str, bytes, range, slice, frozenset, np.generic, np.dtype)
FLOATING = (float, np.float32)


def element_class(dtype: str) -> type:
    """The `kind` of an `Array` of the dtype with this name."""
    return _PLAIN.get(np.dtype(dtype).type, np.dtype(dtype).type)


class TreeDef:
    """Never changed once made. The fields of each case are its `__match_args__`."""

    __slots__ = ()
    __match_args__: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__match_args__)


@dataclass(slots=True, eq=False)
class Constant(TreeDef):
    value: object

    def __eq__(self, other: object) -> bool:
        """Not the values' own `==`, by which 1 is 1.0, and two tables give a third."""
        if not isinstance(other, Constant) or type(self.value) is not type(other.value):
            return False
        ours, theirs = self.value, other.value
        if ours is theirs or isinstance(ours, MethodType | BuiltinMethodType):
            return ours is theirs or ours == theirs
        return isinstance(ours, _BY_VALUE) and repr(ours) == repr(theirs)


@dataclass(slots=True)
class Scalar(TreeDef):
    """A leaf: a float, an int, a bool or a scalar of NumPy's."""

    cls: type


@dataclass(slots=True)
class Array(TreeDef):
    """A leaf, whose elements are like `float`, `int` or `bool`, or of a narrow class of NumPy's."""

    kind: type
    rank: int


@dataclass(slots=True)
class Number(TreeDef):
    """Two values: a float, and whether it is really an int."""

    numpy: bool


@dataclass(slots=True)
class Classed(TreeDef):
    """A number of NumPy's, and then whether it is really Python's."""

    number: TreeDef


@dataclass(slots=True)
class Complex(TreeDef):
    """A number or an array, as two leaves."""

    real: TreeDef
    imag: TreeDef


@dataclass(slots=True)
class Node(TreeDef):
    """A tuple, list, set, dict or object, with a child for each index, key or field."""

    cls: type
    keys: tuple[Hashable, ...]
    children: tuple[TreeDef, ...]


@dataclass(slots=True)
class Shared(TreeDef):
    """A list, dict or object that has been met before. They are counted from 0."""

    number: int


@dataclass(slots=True)
class Numbered(TreeDef):
    """The number of the object that this is a copy of, and then its contents.

    Within compiled code, `originals` has the staged objects for some of the numbers. One under 0
    is surely the object, and then no number comes.
    """

    contents: TreeDef
    originals: tuple[tuple[int, object], ...] = ()


@dataclass(slots=True)
class Placed(TreeDef):
    """Which of the `sources` an array lies in, from 1; its offset in bytes; whether that source is
    dense; its strides; and then a copy of it. If it lies in none, the offset is its address, or 0.
    """

    array: Array
    sources: tuple[Any, ...]


@dataclass(slots=True)
class Text(TreeDef):
    """A string with numbers in it, as `pattern.format(*children)`."""

    pattern: str
    children: tuple[TreeDef, ...]


@dataclass(slots=True)
class List(TreeDef):
    """A list whose length is known only at run time."""

    item: TreeDef


@dataclass(slots=True)
class Either(TreeDef):
    """One of the options, by a tag. An option that cannot occur is None."""

    options: tuple[TreeDef | None, ...]


@dataclass(slots=True)
class Label(TreeDef):
    """In columns: one of these strings, members of an enum or None, by its position."""

    options: tuple[object, ...]


@dataclass(slots=True)
class Absent(TreeDef):
    """An option of a field that exists only on some paths."""


@dataclass(slots=True)
class Stream(TreeDef):
    """Two vectors, of floats and of integers, from which `contents` is read.

    There an array is its shape and its elements, a `List` its length and its items, and an `Either`
    its tag and that option.
    """

    contents: TreeDef


@dataclass(slots=True)
class Tape(TreeDef):
    """One value, which Python only holds and hands back."""


@dataclass(slots=True)
class Held(TreeDef):
    """A leaf: the number of an object of this class in the call's `state`."""

    cls: type


@dataclass(slots=True)
class Applied(TreeDef):
    """What is no tree, such as a slice or a closure, as `function(*children)`."""

    function: Callable[..., object]
    children: tuple[TreeDef, ...]


@dataclass(slots=True)
class Entry(TreeDef):
    """A function of the module, which Python will call later."""

    name: str


Leaf = Scalar | Array | Held


def tuple_of(children: Sequence[TreeDef]) -> Node:
    return Node(tuple, tuple(range(len(children))), tuple(children))


def unexpected(treedef: TreeDef | None) -> NoReturn:
    raise AssertionError(f"this encoding of a tree cannot hold {treedef}")


def children(treedef: TreeDef | None) -> tuple[TreeDef, ...]:
    """Those of a `Node`."""
    return treedef.children if isinstance(treedef, Node) else unexpected(treedef)


def leaves(treedef: TreeDef) -> list[Leaf]:
    """In order, of a tree of nodes, lists and constants. Those of a list's item count once."""
    match treedef:
        case Scalar() | Array() | Held():
            return [treedef]
        case Node():
            return [leaf for child in treedef.children for leaf in leaves(child)]
        case Complex(real, imag):
            return leaves(real) + leaves(imag)
        case List(item):
            return leaves(item)
        case Constant():
            return []
    unexpected(treedef)


def same_structure(first: object, second: object) -> bool:
    """Whether two definitions are equal, but for which scalars are NumPy's."""
    if isinstance(first, TreeDef) and isinstance(second, TreeDef):
        return type(first) is type(second) and same_structure(first.fields, second.fields)
    if type(first) is tuple and type(second) is tuple:
        return len(first) == len(second) and all(map(same_structure, first, second))
    if isinstance(first, type) and isinstance(second, type):
        return _PLAIN.get(first, first) is _PLAIN.get(second, second)
    return first is second or (type(first) is type(second) and bool(first == second))


def spell(treedef: TreeDef, name_of: Callable[[object], str]) -> str:
    """Python source that makes the definition, given source for each class, key and constant."""

    def items(parts: Iterable[object]) -> str:
        return f"({''.join(f'{source(part)}, ' for part in parts)})"

    def source(part: object) -> str:
        if isinstance(part, TreeDef):
            return f"treedefs.{type(part).__name__}{items(part.fields)}"
        return items(part) if type(part) is tuple else name_of(part)

    return source(treedef)
