"""Finds where an array's greatest or least element is.

`max` reads the element at that place, so its pullback needs no tape and touches one element.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from adsil.frontend.arrays.emitter import Emitter, State
from adsil.frontend.arrays.integers import FALSE, TRUE, literals
from adsil.frontend.arrays.kernels import Index
from adsil.ir import ops
from adsil.ir.builder import ZERO
from adsil.ir.module import Value, const
from adsil.ir.types import F64, I1, I64, Type

BLOCK = 256  # elements whose extreme is found in vector lanes, before any one is looked at

WORST: dict[ops.Op, dict[Type, Value]] = {
    ops.max_: {F64: const(-math.inf), I64: const(-(2**63)), I1: FALSE},
    ops.min_: {F64: const(math.inf), I64: const(2**63 - 1), I1: TRUE},
}

Read = Callable[[Index], Value]


def find(e: Emitter, op: ops.Op, type: Type, read: Read, shape: Sequence[Value]) -> Index:
    """The index of the first NaN, or else of the first extreme. There must be an element."""
    counts = literals(shape)
    if counts is not None and math.prod(counts) <= BLOCK:
        return _look(e, op, type, read, shape)
    rows, *rest = shape
    height = e.max(e.div(BLOCK, e.max(e.product(rest), 1)), 1)

    def block(first: Value) -> tuple[Read, Sequence[Value]]:
        sizes = [e.min(e.sub(rows, first), height), *rest]
        return lambda index: read([e.add(index[0], first), *index[1:]]), sizes

    def extreme(number: Index) -> Value:
        read, sizes = block(e.mul(number[0], height))
        return e.fold(sizes, [WORST[op][type]], lambda i, best: [e.op(op, *best, read(i))])[0]

    count = e.select(e.cmp("gt", rows, height), e.add(e.div(e.sub(rows, 1), height), 1), 0)
    first = e.mul(_look(e, op, type, extreme, [count])[0], height)
    row, *others = _look(e, op, type, *block(first))
    return [e.add(row, first), *others]


def _look(e: Emitter, op: ops.Op, type: Type, read: Read, shape: Sequence[Value]) -> Index:
    def step(index: Index, state: State) -> State:
        best, value = state[0], read(index)
        better = e.builder.cmp("gt" if op is ops.max_ else "lt", value, best)
        if type is F64:
            is_nan = e.both(e.builder.cmp("ne", value, value), e.builder.cmp("eq", best, best))
            better = e.either(better, is_nan)
        return [e.select(better, *pair) for pair in zip([value, *index], state, strict=True)]

    return e.fold(shape, [WORST[op][type], *[ZERO] * len(shape)], step)[1:]
