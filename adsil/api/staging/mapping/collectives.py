"""The collectives. All are made of a sum and a gather, so that only those need derivative rules."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from adsil.api.staging.derivatives import stop_gradient
from adsil.api.staging.mapping.axes import keys_for
from adsil.api.staging.mapping.leaves import Leaf, flatten, in_memory, ir_of, like, rebuild
from adsil.frontend.arrays import Array, from_ir
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import Refusal, python_type, scalar_of
from adsil.ir import ops
from adsil.ir.types import I1

Reduction = Callable[[Context, Any, str], Any]


def _each_leaf(reduce: Reduction, ctx: Context, x: Any, axis_name: Any) -> Any:
    keys, leaves = keys_for(ctx, axis_name), list[Leaf]()
    treedef = flatten(ctx, x, "the value", leaves)
    if reduce is _gather and (len(keys) > 1 or any(leaf.lists for leaf in leaves)):
        raise Refusal("all_gather takes one axis, and no list that grows at run time")
    values = [leaf.value for leaf in leaves]
    for key in reversed(keys):
        values = [reduce(ctx, value, key) for value in values]
    return rebuild(ctx, treedef, iter(values), ctx.position.site())


def _index(ctx: Context, key: str) -> Any:
    return scalar_of(ctx.builder.op(ops.axis_index, over=key))


def _size(ctx: Context, key: str) -> Any:
    return scalar_of(ctx.builder.op(ops.axis_size, over=key))


def _sum(ctx: Context, x: Any, key: str) -> Any:
    type = ir_of(ctx, x).type
    if I1 in (type, type.element):
        x = ctx.binary("add", x, 0)
    return like(ctx, x, ctx.builder.op(ops.axis_sum, in_memory(ctx, x), over=key))


def _mean(ctx: Context, x: Any, key: str) -> Any:
    return ctx.binary("truediv", _sum(ctx, x, key), _size(ctx, key))


def _gather(ctx: Context, x: Any, key: str) -> Any:
    return from_ir(ctx, ctx.builder.op(ops.axis_gather, in_memory(ctx, x), over=key), dense=True)


def _extreme(best: Any, first_best: Any, ctx: Context, x: Any, key: str) -> Any:
    """The winner's float passes through a sum, to which the others add nothing."""
    everyone, type = _gather(ctx, stop_gradient(ctx, x), key), ir_of(ctx, x).type
    if not type.holds_floats:
        return ctx.call(best, [everyone], {"axis": 0})
    wins = ctx.binary("eq", ctx.call(first_best, [everyone], {"axis": 0}), _index(ctx, key))
    if isinstance(x, Array):
        return _sum(ctx, ctx.call(np.where, [wins, x, -0.0]), key)
    own = ctx.builder.op(ops.select, ctx.ir(wins), ctx.ir(x), -0.0)
    return _sum(ctx, scalar_of(own, python_type(x) is not float), key)


psum = partial(_each_leaf, _sum)
pmean = partial(_each_leaf, _mean)
pmax = partial(_each_leaf, partial(_extreme, np.max, np.argmax))
pmin = partial(_each_leaf, partial(_extreme, np.min, np.argmin))
all_gather = partial(_each_leaf, _gather)


def axis_index(ctx: Context, axis_name: Any) -> Any:
    """Over several axes, the last counts fastest."""
    index: Any = 0
    for key in keys_for(ctx, axis_name):
        index = ctx.binary("add", ctx.binary("mul", index, _size(ctx, key)), _index(ctx, key))
    return index
