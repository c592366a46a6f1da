"""A staged tree from a `Packed`, with other values or with something else for each float."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np

from adsil.api.staging import identities, views
from adsil.api.staging.packing import Packed, pack
from adsil.frontend.arrays import Array, as_array
from adsil.frontend.arrays.array import Order
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.number_classes import with_class
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.text import make_text
from adsil.frontend.core.values import (
    OF_CLASS,
    UNBOUND,
    Choice,
    Refusal,
    Scalar,
    is_label,
    kind_of,
    scalar_of,
)
from adsil.frontend.python.objects import construction, dicts, operators
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.build.arrays import converted, copy_of
from adsil.ir.build.builder import ONE, ZERO
from adsil.ir.module import Const, Value
from adsil.ir.types import F64, I64, Type, array_type
from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef

Join = Callable[[Any, Any], Any]


class Spot(NamedTuple):
    """A float leaf, as the entries from `start` on of the packed value at `position`."""

    position: int
    start: Value
    shape: Sequence[Value] | None  # None for a scalar
    numpy: bool
    type: Type


class Unpacker:
    """Without `keep`, the tree is a derivative: all that is not a float becomes None.

    With `alike`, each array has the sizes of the one that was packed, on every call.
    """

    def __init__(
        self,
        ctx: Context,
        packed: Packed,
        values: Sequence[Value] | None = None,
        keep: bool = True,
        floats: Callable[[Spot], Any] | None = None,
        alike: bool = False,
    ) -> None:
        self.ctx = ctx
        self.nodes: list[Any] = []  # as `Packed.nodes`, and likewise
        self.streams: list[Any] = []
        self.streamed: list[Any] = []  # the nodes within those
        self.vectors: dict[tuple[int, Type], Value] = {}  # a stream's, as its arrays' elements
        self.join: Join = Complex  # makes one of what was built for two parts
        self.is_inside = False  # this is built in a function that can capture values of `home`
        self._packed = packed
        self._values = packed.values if values is None else values
        self._keep = keep
        self._floats = floats
        self._alike = alike
        self._next = self._depth = 0  # the next value, and how many lists are being read
        self._cursors: list[Value] = []  # into the vectors of the stream being read

    def build(self, treedef: TreeDef | None, site: tuple[Any, ...] = ()) -> Any:
        ctx = self.ctx
        site = site or self._site()
        match treedef:
            case treedefs.Scalar(cls):
                return self._scalar(cls)
            case treedefs.Constant(constant):
                return constant if self._keep else None
            case treedefs.Array(cls, rank):
                return self._array(cls, rank)
            case treedefs.Complex(real, imag):
                return self.join(self.build(real, site), self.build(imag, (site, 1j)))
            case treedefs.Shared(number):
                return self.nodes[number]
            case treedefs.Number(numpy):
                number, is_int = self._scalar(np.float64 if numpy else float), self._take(bool)
                plain = self._keep and self._floats is None
                return Scalar(ctx.ir(number), numpy, is_int=is_int) if plain else number
            case treedefs.Classed(inner):
                number, is_python = self.build(inner, site), self._take(bool)
                plain = self._keep and self._floats is None and type(number) is Scalar
                return with_class(number, is_python) if plain else number
            case treedefs.Node(cls, keys, children):
                return self._node(cls, dict(zip(keys, children, strict=True)), site)
            case treedefs.Numbered(contents, originals):
                return self._numbered(contents, originals, site)
            case treedefs.Placed(array, sources):
                where = [self._take(int) for _ in range(3 + array.rank)]
                return views.placed(ctx, self.build(array, site), sources, where)
            case treedefs.Applied(trees.with_factory, (contents, treedefs.Constant(factory))):
                node = self.build(contents, site)
                if type(node) is not Choice:
                    dicts.set_factory(ctx, node, factory)
                return node
            case treedefs.Text(pattern, children):
                arguments = [self.build(child, site) for child in children]
                return make_text(pattern, arguments) if self._keep else None
            case treedefs.Stream(inner):
                return self._stream(inner, (site, "stream"))  # no fixed list may take its layout
            case treedefs.List(item):
                self.streamed.append(self._list(item, site))
                if self.is_inside:
                    identities.number(ctx, self.streamed[-1], 0)
                return self.streamed[-1]
            case treedefs.Either(options):
                tags = [tag for tag, option in enumerate(options) if option is not None]
                labels = [o and getattr(o, "value", UNBOUND) for o in options]
                if self._keep and len(tags) > 1 and all(map(is_label, labels)):
                    return Choice(self._take(int), labels, tags)
                choice = Choice(self._take(int), range(len(options)), tags)
                return split(ctx, choice, lambda tag: self.build(options[tag], (site, tag)))
            case treedefs.Held(cls):
                ticket = ctx.ir(scalar_of(self._take(float)), F64)
                return Held(ticket, cls) if self._keep else None
            case treedefs.Absent():
                return UNBOUND
        treedefs.unexpected(treedef)

    def _numbered(self, contents: TreeDef, originals: Any, site: tuple[Any, ...]) -> Any:
        is_sure = bool(originals) and not originals[0][0]
        original, position = ZERO if is_sure else self._take(int), len(self.nodes)
        node = self.build(contents, site)
        if not self._keep or self._floats or type(node) is Choice:
            return node
        if self.is_inside:
            identities.number(self.ctx, node, Scalar(original))
            return node
        found = (
            originals[0][1]
            if is_sure
            else identities.resolved(self.ctx, node, original, originals, site)
        )
        if self.nodes[position : position + 1] == [node]:
            self.nodes[position] = found
        return found

    def _site(self) -> tuple[Any, ...]:
        """Tells this tree from others, alike on every pass: lists of one site share a layout."""
        ctx, path = self.ctx, self._packed.paths[self._next : self._next + 1]
        return (
            *ctx.builder.loc[:3],
            ctx.position.site(),
            *path,
            self._keep,
            getattr(self._floats, "__name__", ""),
        )

    def _list(self, item: TreeDef, site: tuple[Any, ...]) -> Any:
        ctx, length = self.ctx, self._take(int)
        cls = item.cls if isinstance(item, treedefs.Scalar) else None
        if cls in (float, np.float64) and not self._floats and not self._depth:
            position, start = self._advance(float, length)

            def read(index: Value) -> Any:
                at = ctx.builder.index_op(ops.add, start, index)
                number = ctx.builder.read(self._values[position], at)
                return scalar_of(number, cls is not float)

            return construction.run_time_list(ctx, length, read, site)
        ctx.attempt.plan.sites.add(site)  # so that each item is read once, and in order
        self._depth += 1
        items = construction.run_time_list(
            ctx, length, lambda _: self.build(item, (site, ...)), site
        )
        self._depth -= 1
        return items

    def _node(self, cls: type, children: dict[Any, TreeDef], site: tuple[Any, ...]) -> Any:
        ctx, node = self.ctx, None
        if cls in (set, frozenset):
            members = tuple(self.build(child) for child in children.values())
            return ctx.call(cls, [members]) if self._keep else None
        if not issubclass(cls, tuple):
            node = construction.empty(ctx, cls, site, self._default_factory(cls), tuple(children))
            (self.streamed if self._cursors else self.nodes).append(node)
        built = {
            key: self.build(child, (site, ... if cls is list else key))
            for key, child in children.items()
        }
        if node is None:
            return tuple.__new__(cls, built.values())
        construction.fill(ctx, node, built)
        if self.is_inside and self._cursors:
            identities.number(ctx, node, 0)
        return node

    def _default_factory(self, cls: type) -> Any:
        if cls is not defaultdict or self._cursors or self.ctx.function is self._packed.home:
            return None
        return self.ctx.view(self._packed.nodes[len(self.nodes)]).factory

    def _stream(self, inner: TreeDef, site: tuple[Any, ...]) -> Any:
        builder = self.ctx.builder
        self._cursors = [vectors.allocate(builder, element=I64, zeroed=True) for _ in range(2)]
        for element in sorted(self._packed.streamed, key=str) if self.is_inside else ():
            position = self._next + (not element.is_float)
            self.vectors[position, element] = converted(builder, self._values[position], element)
        self.streams.append(self.build(inner, site))
        self._cursors, self._next = [], self._next + 2
        return self.streams[-1]

    def _advance(self, cls: type, size: Value) -> tuple[int, Value]:
        """Pass the next leaf, and give its position among the values and its start in that."""
        if not self._cursors:
            self._next += 1
            return self._next - 1, ZERO
        builder, which = self.ctx.builder, not OF_CLASS[cls].is_float
        start = builder.op(ops.get, self._cursors[which])
        builder.emit(ops.set_, self._cursors[which], builder.index_op(ops.add, start, size))
        return self._next + which, start

    def _take(self, cls: type) -> Value:
        position, start = self._advance(cls, ONE)
        builder, value = self.ctx.builder, self._values[position]
        if not self._cursors:
            return value
        return builder.convert(builder.read(value, start), OF_CLASS[cls])

    def _scalar(self, cls: type) -> Any:
        is_float, numpy = OF_CLASS[cls].is_float, issubclass(cls, np.generic)
        if is_float and self._floats:
            return self._floats(Spot(*self._advance(cls, ONE), None, numpy, OF_CLASS[cls]))
        value = self._take(cls)
        return scalar_of(value, numpy) if is_float or self._keep else None

    def _array(self, cls: type, rank: int) -> Any:
        ctx, builder = self.ctx, self.ctx.builder
        shape = [self._take(int) for _ in range(rank)] if self._cursors else self._fixed_shape()
        size = vectors.product(builder, shape) if self._cursors else ONE
        position, start = self._advance(cls, size)
        element = OF_CLASS[cls]
        if element.is_float and self._floats:
            return self._floats(Spot(position, start, shape, True, element))
        if not element.is_float and not self._keep:
            return None
        value, leaf = self._values[position], self._packed.leaves[position]
        if leaf is not None:
            sees_flags = self._keep and (self.is_inside or ctx.function is self._packed.home)
            is_fixed = self._keep and isinstance(leaf.writable, bool)
            writable = leaf.writable if sees_flags or is_fixed else True
            order = leaf.order if self._keep else Order.C if leaf.dense else Order.SAME
            return Array(
                value, tuple(shape), leaf.dense, writable, order, sees_flags and leaf.miscast
            )
        value = self.vectors.get((position, element), value)
        value = converted(builder, vectors.cut(builder, value, (start, shape)), element)
        return Array(value, tuple(shape), False, order=Order.UNKNOWN)

    def _fixed_shape(self) -> Sequence[Value]:
        """That of the next value, with all that is known of its sizes here."""
        known: Sequence[Value] = self._packed.leaves[self._next].shape
        if self.ctx.function is self._packed.home:
            return known
        found = self.ctx.builder.shape(self._values[self._next])
        if self._alike:
            self.ctx.output.origins.update(zip(found, known, strict=True))
        return [a if isinstance(a, Const) else b for a, b in zip(known, found, strict=True)]


def unpack(
    ctx: Context,
    packed: Packed,
    values: Sequence[Value] | None = None,
    keep: bool = True,
    floats: Callable[[Spot], Any] | None = None,
    join: Join = Complex,
) -> Any:
    unpacker = Unpacker(ctx, packed, values, keep, floats)
    unpacker.join = join
    return unpacker.build(packed.treedef)


def _conjugate(ctx: Context, real: Any, imag: Any) -> Complex:
    return Complex(
        real,
        operators.unary(ctx, "neg", imag)
        if kind_of(imag)
        else as_array(ctx, ctx.call(np.negative, [imag])),
    )


def as_cotangent(ctx: Context, packed: Packed, derivatives: Any) -> Any:
    """JAX's convention, for a tree like the packed one: of a complex leaf, the conjugate."""
    if not packed.has_complex:
        return derivatives
    return unpack(ctx, pack(ctx, derivatives, local=True), join=partial(_conjugate, ctx))


def real_parts(ctx: Context, tree: Any) -> Any:
    return unpack(ctx, pack(ctx, tree, local=True), join=lambda real, _: real)


def with_floats(packed: Packed, floats: Sequence[Value]) -> list[Value]:
    """The packed values with these in place of the first floats."""
    values = list(packed.values)
    for position, value in zip(packed.floats, floats, strict=False):
        values[position] = value
    return values


def derivative(ctx: Context, packed: Packed, floats: Sequence[Value]) -> Any:
    """A tree with these values for its floats, and None for its other leaves."""
    values = with_floats(packed, floats)
    return Unpacker(ctx, packed, values, keep=False, alike=True).build(packed.treedef)


def locate(
    ctx: Context,
    packed: Packed,
    leaf: Callable[[Value, Spot], Any],
    keep: bool = False,
    join: Join = Complex,
) -> Any:
    """A tree with `leaf(start, spot)` for each float, which `vectors.join` would put at `start`."""
    builder = ctx.builder
    starts = dict(zip(packed.floats, vectors.offsets(builder, packed.float_values), strict=False))

    @wraps(leaf)
    def place(spot: Spot) -> Any:
        return leaf(builder.index_op(ops.add, starts[spot.position], spot.start), spot)

    return unpack(ctx, packed, keep=keep, floats=place, join=join)


def unravel(ctx: Context, packed: Packed, vector: Value, keep: bool) -> Any:
    """A tree whose floats are copied from a vector of the right size."""
    builder = ctx.builder

    def leaf(start: Value, spot: Spot) -> Any:
        if spot.shape is None:
            return scalar_of(builder.convert(builder.read(vector, start), spot.type), spot.numpy)
        part = vectors.cut(builder, vector, (start, spot.shape))
        is_alike = vector.type.element is spot.type
        copy = copy_of(builder, part) if is_alike else converted(builder, part, spot.type)
        return Array(copy, tuple(spot.shape), True)

    return locate(ctx, packed, leaf, keep)


def blocks(ctx: Context, matrix: Value, rows: Packed, columns: Packed) -> Any:
    """A matrix in the layout of a Jacobian: a tree like `rows` of trees like `columns`."""
    builder = ctx.builder

    def row(top: Value, output: Spot) -> Any:
        def block(left: Value, input: Spot) -> Any:
            if output.shape is None and input.shape is None:
                return scalar_of(
                    builder.convert(builder.read(matrix, top, left), input.type), input.numpy
                )
            high, wide = output.shape or (), input.shape or ()
            view = vectors.cut(builder, matrix, (top, high), (left, wide))
            return Array(
                converted(builder, view, input.type), (*high, *wide), False, order=Order.SAME
            )

        return locate(ctx, columns, block, join=partial(_conjugate, ctx))

    def join_rows(real: Any, imag: Any) -> Any:
        first, second = pack(ctx, real, local=True), pack(ctx, imag, local=True)
        if first.has_complex:
            message = "a Jacobian of complex results by complex arguments is not one matrix"
            raise Refusal(message, "pass holomorphic=True if the function is, or return real parts")
        if first.streams:
            raise Refusal(
                "cannot give the Jacobian of a complex result by a long list", "pass an array"
            )

        def leaf(spot: Spot) -> Complex:
            return Complex(first.leaves[spot.position], second.leaves[spot.position])

        return unpack(ctx, first, keep=False, floats=leaf)

    return locate(ctx, rows, row, join=join_rows)


def leaf_type(leaf: treedefs.Leaf) -> Type:
    if isinstance(leaf, treedefs.Held):
        return F64
    if isinstance(leaf, treedefs.Array):
        return array_type(OF_CLASS[leaf.kind], leaf.rank)
    return OF_CLASS[leaf.cls]
