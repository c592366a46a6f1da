"""Stages one lane's call as a function, and maps that.

Only the mapped leaves become its parameters. All else is captured, like a closure's values, so
what is constant outside is constant inside, and lanes cannot change the objects that they share.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from adsil.api.staging.failures import skip_transform
from adsil.api.staging.mapping.axes import binding, key_of
from adsil.api.staging.mapping.leaves import (
    Leaf,
    adopted,
    as_leaf,
    child_axes,
    flatten,
    ir_of,
    rebuild,
)
from adsil.api.staging.overlaps import are_distinct
from adsil.api.staging.packing import TooDeep, parts
from adsil.api.staging.regions import name_of
from adsil.api.staging.transforms import innermost, job_of
from adsil.frontend.arrays import Array, from_ir
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.values import Refusal, is_numpy, python_type, scalar_of
from adsil.frontend.foreign.primitive import end_path
from adsil.frontend.python.objects import attributes, construction, containers
from adsil.frontend.staging import outline
from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.build.views import pick, view_of
from adsil.ir.module import Const, Value
from adsil.passes.base import Level
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.mapping import add_mapping
from adsil.runtime import treedefs, trees

Maker = Callable[[], Any]  # of one lane's value, inside the function


def vmap(
    ctx: Context,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    in_axes: Any,
    out_axes: Any,
    axis_name: Hashable,
    backend: str = "",
    axis_size: int | None = None,
    shared: Sequence[int] = (),
) -> Any:
    skip_transform(ctx, lambda: None)  # the lanes change nothing but arrays
    inputs = _Inputs(ctx)
    if isinstance(in_axes, dict) and list(in_axes) != list(range(len(args))):
        message = f"in_axes must have an entry for each of the {len(args)} positional arguments"
        raise Refusal(message, "write it as a tuple, or as one int for all of them")
    axes = child_axes(in_axes, tuple, dict(enumerate(args)), "the arguments")
    if not all(0 <= n < len(args) for n in shared):
        raise Refusal(f"static_broadcasted_argnums is {shared}, for {len(args)} arguments")
    axes |= dict.fromkeys(shared)
    names = trees.argument_names(innermost(function), len(args))
    makers = [inputs.add(arg, axes[n], names[n]) for n, arg in enumerate(args)]
    keywords = {name: inputs.add(value, 0, name) for name, value in kwargs.items()}
    if axis_size is not None:
        inputs.add(ctx.call(np.arange, [axis_size]), 0, "range(axis_size)")
    inputs.require_one_size()

    def body() -> tuple[list[Value], Any]:
        inputs.declare()
        with binding(ctx, axis_name):
            given = [make() for make in makers], {name: make() for name, make in keywords.items()}
            result = ctx.call(function, *given)
        leaves: list[Leaf] = []
        treedef = flatten(ctx, result, "the result", leaves, out_axes)
        changes = [
            (node, key, flatten(ctx, value, path, leaves, axis))
            for node, key, value, path, axis in inputs.changes()
        ]
        return [ir_of(ctx, leaf.value) for leaf in leaves], (treedef, changes, leaves)

    lane = outline(ctx, body, name=name_of(function), like=innermost(function))
    treedef, changes, leaves = lane.extra or (treedefs.Absent(), [], [])
    if are_distinct(ctx, [*(leaf.value.value for leaf in inputs.leaves), *lane.captures]):
        lane.function.attrs["distinct"] = True
    stacked = [_moved(ctx, leaf.value, leaf.axis, 0).value for leaf in inputs.leaves]
    unmapped = [n for n, leaf in enumerate(leaves) if leaf.axis is None]
    axis = Axis(key_of(axis_name), backend)
    level = Level.Og if ctx.options.keep_named else job_of(ctx).level  # at -O2 lanes are not marked
    over, is_shown = range(len(stacked)), job_of(ctx).is_shown
    mapped = add_mapping(ctx.module, lane.function, level, over, axis, unmapped, is_shown)
    results = ctx.builder.call(mapped, [*stacked, *lane.captures])
    if not lane.returns:
        end_path(ctx)
    outer = {*lane.captures, *(size for leaf in inputs.leaves for size in leaf.value.shape)}
    values = iter([_result(ctx, *pair, outer) for pair in zip(leaves, results, strict=True)])
    result = rebuild(ctx, treedef, values, ctx.position.site())
    for node, key, contents in changes:
        store = (
            partial(containers.set_item, ctx)
            if python_type(node) in (list, *trees.DICTS)
            else partial(attributes.set_attribute, ctx)
        )
        store(node, key, rebuild(ctx, contents, values, (ctx.position.site(), key)))
    return result


pmap = vmap


def _moved(ctx: Context, array: Array, source: int, target: int) -> Array:
    if source == target:
        return array
    order = [axis for axis in range(array.rank) if axis != source]
    order.insert(target, source)
    return from_ir(ctx, view_of(ctx.builder, array.value, order))


def _result(ctx: Context, leaf: Leaf, value: Value, outer: set[Value]) -> Any:
    """A size that is known outside the lanes stays known, and holds even if there is no lane."""
    if not value.type.is_array:
        return scalar_of(value, is_numpy(leaf.value))
    shape = ctx.builder.shape(value)
    for axis, size in enumerate(
        leaf.value.shape if isinstance(leaf.value, Array) else (), leaf.axis is not None
    ):
        if isinstance(size, Const) or size in outer:
            shape[axis] = size
    array = Array(ctx.builder.op(ops.reshape, value, *shape), tuple(shape), dense=True)
    if leaf.axis is None:
        return array
    axis = _within(leaf.axis, array.rank - leaf.lists, f"{leaf.path}, once stacked,", "out_axes")
    return _moved(ctx, array, 0, leaf.lists + axis)


def _within(axis: int, rank: int, path: str, option: str) -> int:
    if not -rank <= axis < rank:
        raise Refusal(f"{option} names axis {axis}, but {path} has rank {rank}")
    return axis % rank


class _Inputs:
    """The mapped leaves, and the lists, dicts and objects that each lane gets its own copy of."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.leaves: list[Leaf] = []
        self._samples: list[Value] = []
        self._own: list[Any] = []
        self._copies: list[tuple[Any, Any, Mapping[Any, Any], Any, str]] = []

    def add(self, value: Any, axes: Any, path: str, depth: int = 0) -> Maker:
        ctx = self._ctx
        if depth > trees.MAX_DEPTH:
            raise TooDeep()
        if value is None or not _maps_any(axes):
            return lambda: value
        if type(value := adopted(ctx, value)) is Complex:
            real, imag = (self.add(half, axes, path) for half in (value.real, value.imag))
            return lambda: Complex(real(), imag())
        leaf, cls = as_leaf(ctx, value), python_type(value)
        children = parts(ctx, value) if trees.is_node(cls) else None
        entries = child_axes(axes, cls, children, path)
        if children is not None:
            makers = {
                key: self.add(child, entries[key], trees.child_path(path, cls, key), depth + 1)
                for key, child in children.items()
            }
            return lambda: self._copy(value, {k: make() for k, make in makers.items()}, axes, path)
        if leaf is None and cls not in (list, range, object):
            return lambda: value
        if not isinstance(leaf, Array):
            help = "make it a NumPy array, or give it in_axes=None"
            raise Refusal(f"cannot map over {path}, which is {trees.describe(cls, None)}", help)
        position = len(self.leaves)
        self.leaves.append(Leaf(leaf, path, _within(axes, leaf.rank, path, "in_axes")))
        self._samples.append(self._sample(leaf, self.leaves[position].axis))
        return lambda: self._own[position]

    def require_one_size(self) -> None:
        if not self.leaves:
            raise Refusal("there is no array to map over", "give axis_size, or an int in in_axes")
        ctx, first = self._ctx, self.leaves[0]
        for other in self.leaves[1:]:
            sizes = [scalar_of(leaf.value.shape[leaf.axis]) for leaf in (first, other)]
            places = [f"axis {leaf.axis} of {leaf.path}" for leaf in (first, other)]
            a, b = (place.replace("{", "{{").replace("}", "}}") for place in places)
            message = f"the mapped axes have different sizes: {a} has {{}}, and {b} has {{}}"
            check(ctx, ctx.binary("eq", *sizes), ValueError, message, *sizes)

    def declare(self) -> None:
        """A lane's sizes are those of the whole array, so they are seen to be the same in all."""
        ctx = self._ctx
        for (array, path, axis, _), sample in zip(self.leaves, self._samples, strict=True):
            if shape := (*array.shape[:axis], *array.shape[axis + 1 :]):
                param = ctx.parameter(sample.type, path, sample)
                lane = array.replace(value=param, shape=shape, dense=array.dense and not axis)
                self._own.append(lane)
            else:
                self._own.append(scalar_of(ctx.parameter(array.element, path), True))

    def _sample(self, array: Array, axis: int) -> Value:
        """A view of the first lane. Nothing reads it, but staging can ask it for sizes."""
        view = pick(self._ctx.builder, array.value, axis, ZERO)
        assert view.definition is not None
        view.definition.attrs = {"lane": True}
        return view

    def _copy(self, original: Any, children: dict[Any, Any], axes: Any, path: str) -> Any:
        cls = python_type(original)
        copy = construction.make(self._ctx, cls, children, (self._ctx.position.site(), path))
        if trees.is_mutable(cls):
            self._copies.append((original, copy, children, axes, path))
        return copy

    def changes(self) -> list[tuple[Any, Any, Any, str, Any]]:
        """What lanes have put in their copies goes, stacked, into the originals."""
        ctx, found = self._ctx, []
        for original, copy, before, axes, path in self._copies:
            cls, after = (
                python_type(copy),
                parts(ctx, copy) if construction.changed(ctx, copy) else before,
            )
            if (
                after is None
                or before.keys() - after.keys()
                or (cls is list and len(after) != len(before))
            ):
                raise Refusal(f"the lanes change the length of {path}", "return the new values")
            for key in (key for key in after if after[key] is not before.get(key)):
                axis = axes.get(key) if isinstance(axes, dict) else axes
                place = trees.child_path(path, cls, key)
                if axis is None:
                    raise Refusal(f"every lane writes to {place}, which they share")
                found.append((original, key, after[key], place, axis))
        return found


def _maps_any(axes: Any) -> bool:
    return any(map(_maps_any, axes.values())) if isinstance(axes, dict) else axes is not None
