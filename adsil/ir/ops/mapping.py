"""Named axes, devices and taps. docs/ir.md gives each operation's meaning and attributes.

The operations of `ORDERED` happen exactly once and in order. They change no operand and give new
arrays, but pass for opaque so that no optimisation moves a value around them.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.ops.attributes import (
    FLAG,
    FUNCTION,
    INTEGER,
    INTEGER_LIST,
    LIST,
    TEXT,
    TYPE_LIST,
    Kind,
    one_of,
)
from adsil.ir.ops.table import Attrs, Op, Signature, always, require, require_axis
from adsil.ir.types import I1, I64, TAPE, Type, array_type

# In place of the axis along which a launch divides an operand or joins a result: every worker gets
# the whole operand, and the workers' results are added up.
WHOLE = -1
SHARE = 3  # a launch's first operands, which each worker gets its own of: team, first, count


def _named(attrs: Attrs) -> None:
    require(isinstance(attrs.get("over"), str), "the name of an axis")


def _axis_number(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    _named(attrs)
    require(not types, "no operands")
    return (I64,)


def _axis_sum(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    _named(attrs)
    require(len(types) == 1 and types[0].element not in (None, I1), "an array of numbers")
    return types[:1]


def _axis_gather(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    _named(attrs)
    require(len(types) == 1 and types[0].is_array, "an array")
    return (array_type(types[0].element, types[0].rank + 1),)


def _exchange(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 3 and types[0] is types[1] is I64, "a team, a first device and an array")
    require_axis(attrs.get("axis"), types[2])
    return types[2:]


def _launch(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(list(types[:SHARE]) == [I64] * SHARE, "a team, a first device and a count")
    require(TAPE not in types, "no tape")
    require("backend" in attrs and "worker" in attrs, "a backend's worker")
    results = tuple(attrs.get("types", ()))
    require(len(attrs.get("split", ())) == len(types) - SHARE, "an axis to split for each operand")
    require(len(attrs.get("joined", ())) == len(results), "an axis to join for each result")
    return results


def _tap(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(isinstance(attrs.get("host"), str), "the name of a host function")
    require(all(type.is_array for type in types), "arrays and refs")
    return ()


def _fork(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(len(types) == 1 and types[0].is_array, "an array")
    return types[:1]


def _lane_number(name: str) -> Op:
    # Too dear to recompute, since a pullback may run where the axis is not bound.
    return Op(name, _axis_number, attributes={"over": TEXT}, cost=100, differentiable=False)


def _ordered(name: str, signature: Signature, **attributes: Kind) -> Op:
    return Op(name, signature, attributes=attributes, opaque=True, fails=always)


axis_index = _lane_number("axis_index")
axis_size = _lane_number("axis_size")
axis_sum = _ordered("axis_sum", _axis_sum, over=TEXT)
axis_gather = _ordered("axis_gather", _axis_gather, over=TEXT)
exchange = _ordered("exchange", _exchange, axis=INTEGER, sum=FLAG)
launch = _ordered(
    "launch",
    _launch,
    worker=FUNCTION,
    backend=one_of("threads", "mpi"),
    split=INTEGER_LIST,
    joined=INTEGER_LIST,
    types=TYPE_LIST,
    alone=FLAG,
)
tap = _ordered("tap", _tap, host=TEXT, values=INTEGER_LIST, transforms=LIST, stacked=INTEGER_LIST)
fork = Op("fork", _fork, opaque=True)

COLLECTIVES = (axis_sum, axis_gather, exchange)
ORDERED = (*COLLECTIVES, launch, tap)
