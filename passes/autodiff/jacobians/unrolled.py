"""A Jacobian of a few directions, as one gradient for each row or one jvp for each column.

Lanes cost more to set up than a small function does to run. Once these calls are inlined, their
seeds are literals, they share the primal's arithmetic, and no tape is left.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build import vectors
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, const
from adsil.ir.types import I64

MOST_DIRECTIONS = 16
MOST_REPEATS = 3  # of a function with loops, whose primal each direction runs anew


def gains_from_unrolling(module: Module, function: Function, directions: int) -> bool:
    if directions <= MOST_REPEATS:
        return directions > 0
    tree = module.reachable([function.name])
    return directions <= MOST_DIRECTIONS and not any(Loops(each).loops for each in tree)


def add_entry(module: Module, function: Function, outputs: Sequence[int]) -> Function:
    """(arguments, n) -> entry n of the outputs laid end to end, then the results."""
    builder = wrapper(module, function, "entry", [*function.params, Value(I64, "row")])
    if "distinct" in function.attrs:
        builder.function.attrs["distinct"] = True
    *args, row = builder.function.params
    results = builder.call(function, args)
    floats = [results[n] for n in outputs]
    entries = vectors.join(builder, [*floats, const(0.0)])  # this path may give fewer than others
    place = builder.op(ops.min_, row, vectors.offsets(builder, floats)[-1])
    return finish(builder, [builder.read(entries, place), *results])


def stacked(builder: Builder, rows: Sequence[Sequence[Value]]) -> Value:
    """A matrix, each row of which is some values laid end to end."""
    *starts, width = vectors.offsets(builder, rows[0])
    matrix = vectors.allocate(builder, len(rows), width)
    for n, row in enumerate(rows):
        target = builder.op(ops.view, matrix, const(n), ZERO, width, 0, 1)
        vectors.write(builder, target, row, starts)
    return matrix
