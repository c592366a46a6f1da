"""Arrays, refs and tapes. docs/ir.md gives each operation's meaning and attributes.

A ref is an array of rank 0: `alloc_stack`, `load` and `store` are how `alloc_array`, `get` and
`set` are spelled for it. Memory lives for as long as any value or tape refers to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from adsil.ir.ops.attributes import FLAG, INTEGER, INTEGER_LIST, TYPE, VARIABLE, flags, one_of
from adsil.ir.ops.table import Attrs, Op, Typed, fixed, require, require_axis
from adsil.ir.types import F64, I1, I64, SCALARS, TAPE, Type, array_type

_V = TypeVar("_V", bound=Typed)


def _integers(types: Sequence[Type]) -> bool:
    return all(type is I64 for type in types)


def _element(types: Sequence[Type], attrs: Attrs) -> Type | None:
    """The type of what a memory operand and its indices address; None for a tape's slot."""
    require(types and types[0].is_memory, "an array, a ref or a tape")
    memory, indices = types[0], types[1:]
    count = 1 if memory is TAPE else memory.rank
    if len(indices) != count or indices.count(I64) != count:
        require(False, f"{count} i64 {'index' if count == 1 else 'indices'} for {memory}")
    require(memory is not TAPE or isinstance(attrs.get("field"), int), "a field, on a tape")
    return memory.element


def _get(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    result = _element(types, attrs) or attrs.get("type")
    require(isinstance(result, Type), "a type, on a tape")
    assert result is not None
    return (result,)


def _set(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    element = _element(types[:-1], attrs)
    require(element in (None, types[-1]), f"a value of type {element} for {types[0]}")
    return ()


def _accumulate(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(types and types[-1].is_float, "a value of type f64")
    return _set(types, attrs)


def _undo(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) > 2 and types[0] is TAPE and types[1].is_memory, "a tape and some memory")
    if types[1] is TAPE:
        require(len(types) == 4 and types[2] is I64 and types[3] in SCALARS, "a slot and a scalar")
        return ()
    return _set(types[1:], attrs)


def _alloc_array(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(attrs.get("type") in SCALARS and _integers(types), "a scalar type and i64 sizes")
    return (array_type(attrs["type"], len(types)),)


def _alloc_shadow(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(types and all(type.is_float_array for type in types), "arrays of f64")
    return tuple(types)


def _len(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 1 and types[0].rank > 0, "an array")
    require_axis(attrs.get("axis", 0), types[0])
    return (I64,)


def _sized(types: Sequence[Type]) -> Type:
    require(types and types[0].is_array and _integers(types[1:]), "an array and i64 operands")
    assert types[0].element is not None
    return types[0].element


def _view(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    element = _sized(types)
    rank, extra = divmod(len(types) - 1 - types[0].rank, 1 + types[0].rank)
    require(rank >= 0 and not extra, "an origin, a shape, and a step for each pair of axes")
    return (array_type(element, rank),)


def _reshape(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    return (array_type(_sized(types), len(types) - 1),)


def _is_dense(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 1 and types[0].is_array, "an array")
    return (I1,)


def _overlap(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 2 and all(type.is_array for type in types), "two arrays")
    return (I1,)


def _address(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 1 and types[0].is_memory, "an array or a tape")
    if "axis" in attrs:
        require_axis(attrs["axis"], types[0])
    return (I64,)


def _has_indices(operands: Sequence[Typed]) -> bool:
    return operands[0].type.rank > 0


class ViewParts(NamedTuple, Generic[_V]):
    """Element `j` of a view is element `origin + sum(j[k] * steps[k])` of its base."""

    base: _V
    origin: Sequence[_V]
    shape: Sequence[_V]
    steps: Sequence[Sequence[_V]]


def view_parts(operands: Sequence[_V]) -> ViewParts[_V]:
    base = operands[0]
    old = base.type.rank
    new = (len(operands) - 1 - old) // (1 + old)
    first = 1 + old + new
    steps = [operands[first + k * old : first + (k + 1) * old] for k in range(new)]
    return ViewParts(base, operands[1 : 1 + old], operands[1 + old : first], steps)


_matrix = array_type(F64, 2)
_inactive = partial(Op, differentiable=False)
# Where an access to a tape goes.
_SLOT = {"field": INTEGER, "offset": INTEGER, "item": INTEGER_LIST}

alloc_array = _inactive(
    "alloc_array",
    _alloc_array,
    attributes={"type": TYPE, "variable": VARIABLE, **flags("uninit", "shadow")},
    allocates=True,
    fails=bool,
)
alloc_shadow = _inactive("alloc_shadow", _alloc_shadow, allocates=True)
len_ = _inactive("len", _len, attributes={"axis": INTEGER}, cost=0)
view = Op("view", _view, attributes={"lane": FLAG}, cost=0, is_view=True)
reshape = Op("reshape", _reshape, cost=0, is_view=True)
is_dense = _inactive("is_dense", _is_dense)
overlap = _inactive("overlap", _overlap)
address = _inactive("address", _address, attributes={"axis": INTEGER})
get = Op(
    "get", _get, attributes={**_SLOT, "type": TYPE, "shown": FLAG}, reads=(0,), fails=_has_indices
)
set_ = Op("set", _set, attributes=_SLOT, writes=(0,), fails=_has_indices)
# A term of a sum whose order is free, unless it is `ordered`, as the program's own `+=` is.
accumulate = Op(
    "accumulate",
    _accumulate,
    attributes={**_SLOT, "ordered": FLAG},
    reads=(0,),
    writes=(0,),
    fails=_has_indices,
)
ACCESSES = (get, set_, accumulate)
matmul = Op(
    "matmul",
    fixed([_matrix] * 3),
    attributes={"derivative": one_of("left", "right", "both"), "overwrite": FLAG},
    reads=(0, 1, 2),
    writes=(0,),
)

alloc_tape = _inactive("alloc_tape", fixed((), TAPE), allocates=True)
grow = _inactive(
    "grow", fixed((TAPE, I64), I64), attributes=flags("shadow", "record"), reads=(0,), writes=(0,)
)
shrink = _inactive("shrink", fixed((TAPE, I64)), writes=(0,))
tape_size = _inactive("tape_size", fixed((TAPE,), I64), reads=(0,))
# What these put back is for a debugger to see, and no code computes with it.
undo = _inactive("undo", _undo, opaque=True)
redo = _inactive("redo", fixed((TAPE,)), opaque=True)
