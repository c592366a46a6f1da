"""A staged tree as its numbers and arrays, and a `TreeDef` of the rest.

Unlike a `Packed`, this can be built again from leaves of other shapes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from adsil.api.staging.packing import TooDeep, parts
from adsil.frontend.arrays import Array, from_ir
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import (
    BAD,
    OF_CLASS,
    Abandoned,
    Choice,
    Refusal,
    is_constant,
    is_numpy,
    python_type,
    scalar_of,
)
from adsil.frontend.python.objects import construction, containers, outside
from adsil.ir.module import Value
from adsil.ndarrays import is_complex
from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef


class Leaf(NamedTuple):
    value: Any  # a number or an `Array`
    path: str
    axis: Any  # its entry in the tree of axes
    lists: int = 0  # how many of its first axes are those of lists


def adopted(ctx: Context, value: Any) -> Any:
    return outside.adopt(ctx, value) if is_complex(value) else value


def as_leaf(ctx: Context, value: Any) -> Any:
    """The value if it is a number or an array, or else None."""
    if value is BAD:
        raise Abandoned
    if isinstance(value, np.ndarray):
        return outside.adopt(ctx, value)
    is_number = python_type(value) in OF_CLASS
    return value if is_number or isinstance(value, Array) else None


def child_axes(
    axes: Any, cls: type, children: Mapping[Any, Any] | None, path: str
) -> dict[Any, Any]:
    """The entry for each child of a node, from the node's own."""
    if not isinstance(axes, dict):
        return dict.fromkeys(children or (), axes)
    if children is None or children.keys() != axes.keys():
        keys = ", ".join(map(repr, axes))
        wanted = f"{len(axes)} entries" if list(axes) == list(range(len(axes))) else f"{keys}"
        raise Refusal(f"{path} is {trees.describe(cls, children)}, but its axes list {wanted}")
    return axes


def flatten(
    ctx: Context, value: Any, path: str, leaves: list[Leaf], axes: Any = None, depth: int = 0
) -> TreeDef:
    if depth > trees.MAX_DEPTH:
        raise TooDeep()
    if type(value := adopted(ctx, value)) is Complex:
        halves = (flatten(ctx, half, path, leaves, axes) for half in (value.real, value.imag))
        return treedefs.Complex(*halves)
    leaf, cls = as_leaf(ctx, value), python_type(value)
    children = parts(ctx, value) if trees.is_node(cls) and type(value) is not Choice else None
    entries = child_axes(axes, cls, children, path) if value is not None else {}
    if leaf is not None:
        leaves.append(Leaf(leaf, path, axes))
        if isinstance(leaf, Array):
            return treedefs.Array(treedefs.element_class(leaf.element.scalar.numpy), leaf.rank)
        return treedefs.Scalar(cls)
    if children is not None:
        definitions = [
            flatten(ctx, child, trees.child_path(path, cls, key), leaves, entries[key], depth + 1)
            for key, child in children.items()
        ]
        return treedefs.Node(cls, tuple(children), tuple(definitions))
    if cls is list:
        return _flatten_list(ctx, value, path, leaves, axes)
    if is_constant(value):
        return treedefs.Constant(value)
    what = (
        "of a kind that depends on the data"
        if type(value) is Choice
        else f"a {cls.__name__} that compiled code made"
    )
    raise Refusal(
        f"{path} is {what}", "use numbers, arrays, and tuples, lists, dicts or objects of those"
    )


def _flatten_list(ctx: Context, items: Any, path: str, leaves: list[Leaf], axis: Any) -> TreeDef:
    """One that grows at run time: each leaf of its items becomes an array over them."""
    found: list[Any] = []

    def column(position: int) -> None:
        def item(index: Value) -> Any:
            own: list[Leaf] = []
            treedef = flatten(
                ctx, containers.get_item(ctx, items, scalar_of(index)), f"{path}[...]", own, axis
            )
            if not own:
                raise Refusal(f"the items of {path} hold no number, and are not known in advance")
            found[:] = treedef, own[position]
            return own[position].value

        rows = construction.run_time_list(
            ctx, ctx.ir(ctx.length(items)), item, (ctx.position.site(), path, position)
        )
        array = ctx.call(np.array, [rows])
        leaves.append(found[1]._replace(value=array, lists=found[1].lists + 1))

    column(0)
    for position in range(1, len(treedefs.leaves(found[0]))):
        column(position)
    return treedefs.List(found[0])


def rebuild(ctx: Context, treedef: TreeDef, leaves: Iterator[Any], site: Any) -> Any:
    """A leaf in a list has the list's items along its first axis."""
    match treedef:
        case treedefs.Scalar() | treedefs.Array():
            return next(leaves)
        case treedefs.Complex():
            return Complex(next(leaves), next(leaves))
        case treedefs.Node(cls, keys, children):
            pairs = zip(keys, children, strict=True)
            return construction.make(
                ctx, cls, {k: rebuild(ctx, c, leaves, (site, k)) for k, c in pairs}, site
            )
        case treedefs.List(item):
            columns = [next(leaves) for _ in treedefs.leaves(item)]

            def row(index: Value) -> Any:
                picked = [containers.get_item(ctx, column, scalar_of(index)) for column in columns]
                return rebuild(ctx, item, iter(picked), (site, ...))

            return construction.run_time_list(ctx, columns[0].shape[0], row, site)
        case treedefs.Constant(constant):
            return constant
    treedefs.unexpected(treedef)


def ir_of(ctx: Context, leaf: Any) -> Value:
    value: Value = leaf.value if isinstance(leaf, Array) else ctx.ir(leaf)
    return value


def in_memory(ctx: Context, leaf: Any) -> Value:
    """The array, or a new ref that holds the number."""
    value = ir_of(ctx, leaf)
    if value.type.is_array:
        return value
    ref = ctx.builder.new_array(value.type, [])
    ctx.builder.write(ref, value)
    return ref


def like(ctx: Context, leaf: Any, memory: Value) -> Any:
    """What new memory of the leaf's shape holds, as the leaf's kind of value."""
    if isinstance(leaf, Array):
        return from_ir(ctx, memory, dense=True).replace(shape=leaf.shape)
    return scalar_of(ctx.builder.read(memory), is_numpy(leaf))
