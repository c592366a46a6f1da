"""Kernels: the instructions that stand for whole-array work until a function is complete.

Each array expression is one instruction with an ordinary result, so the evaluator need not know
that arrays are lazy. Once every use is known, `fusion` chooses which arrays get memory, and
`expansion` writes the loops. None of these operations is seen outside the front end.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from adsil.ir import ops
from adsil.ir.module import Value
from adsil.ir.types import I64

Index = Sequence[Value]

LOOP_COST = 100  # the cost of an element that takes a loop of its own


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
    IF_BLOCK = auto()  # likewise, if it is cut from an array whose elements do
    PERHAPS_IF_STRIDED = auto()  # some strides still allow a view
    PERHAPS = auto()  # NumPy may have laid it out otherwise


map_ = ops.Op("array_map", lambda types, attrs: attrs["types"])
sweep = ops.Op("array_sweep", lambda types, attrs: attrs["types"])
# An index and a size to the place that the index means, which counts from the end if negative.
position = ops.Op("array_position", lambda types, attrs: (I64,))
# A dense array of the same elements. Its `when` says how NumPy chooses between view and copy.
densify = ops.Op("array_densify", lambda types, attrs: types[:1])
# `stop_gradient` of an array: a copy with no derivative, where Python has the array itself.
detached = ops.Op("array_detached", lambda types, attrs: types[:1])

PRIVATE_OPS = frozenset((map_, sweep, position, densify, detached))


def is_fresh(array: Value) -> bool:
    """Whether this is a new array, which only its own views can share memory with."""
    return array.definition is not None and array.definition.op in (map_, ops.alloc_array)
