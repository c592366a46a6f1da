"""The instructions that stand for whole-array work until a function is complete.

Each array expression is one instruction with an ordinary result, so the evaluator need not know
that arrays are lazy. Once every use is known, `fusion` chooses which arrays get memory, and
`expansion` writes the loops. None of these operations is seen outside the front end.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from adsil.frontend.arrays.integers import literals
from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.types import I64

if TYPE_CHECKING:
    from adsil.frontend.arrays.fusion.emitter import Emitter

Index = Sequence[Value]
Element = Callable[["Emitter", Sequence[Value], Index], Value]

DEAR = 100  # the cost of an element that takes a loop of its own


class Access(Enum):
    """How a kernel uses an operand."""

    WHOLE = auto()  # a scalar, or an array that must be in memory
    ALIGNED = auto()  # read at the kernel's own index
    ONCE = auto()  # each element is read at most once
    REPEATED = auto()  # an element may be read many times
    WRITTEN = auto()  # written at the kernel's own index, after that element's reads
    SCATTERED = auto()  # written anywhere


class Copied(Enum):
    """When NumPy's reshaping of an array is a copy, and not a view."""

    IF_STRIDED = auto()  # just if its elements do not lie together in C order
    PERHAPS_IF_STRIDED = auto()  # some strides still allow a view
    PERHAPS = auto()  # NumPy may have laid it out otherwise


class Map(NamedTuple):
    """A new array given by an index function. Its operands are its inputs, then its shape."""

    element: Element
    access: Sequence[Access]  # one for each input
    cost: int  # rough cycles an element, without the reads
    flat: bool = False  # its arrays are dense and aligned, and it does not look at the index
    may_fail: bool = False
    literal: bool = False  # `element` takes only constant indices


class Sweep(NamedTuple):
    """Loops that reduce arrays to scalars, or that write to one."""

    body: Callable[[Emitter, Sequence[Value]], Sequence[Value]]
    access: Sequence[Access]


def of_elements(counts: Sequence[int]) -> Map:
    """The array of a constant shape whose inputs are its elements, in C order."""

    def element(e: Emitter, inputs: Sequence[Value], index: Index) -> Value:
        place = 0
        for count, position in zip(counts, literals(index) or (), strict=True):
            place = place * count + position
        return inputs[place]

    return Map(element, [Access.WHOLE] * math.prod(counts), 0, literal=True)


map_ = ops.Op("array_map", lambda types, attrs: attrs["types"])
sweep = ops.Op("array_sweep", lambda types, attrs: attrs["types"])
# An index and a size to the place that the index means, which counts from the end if negative.
position = ops.Op("array_position", lambda types, attrs: (I64,))
# A dense array of the same elements. Its `when` says how NumPy chooses between view and copy.
densify = ops.Op("array_densify", lambda types, attrs: types[:1])

PRIVATE_OPS = frozenset((map_, sweep, position, densify))


def is_fresh(array: Value) -> bool:
    """Whether this is a new array, which only its own views can share memory with."""
    return array.definition is not None and array.definition.op in (map_, ops.alloc_array)
