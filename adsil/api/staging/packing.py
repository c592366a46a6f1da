"""A staged tree as a `TreeDef` and flat IR values, which can cross a call or leave for Python.

Every float is one of the values. What has no fixed structure, such as a list that grew in a loop,
travels as a stream. `adsil.runtime.treedefs` describes both, and `unpacking` is the way back.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adsil.api.staging import identities
from adsil.api.staging.items import Items
from adsil.api.staging.sealed import Handle, Opaque
from adsil.frontend.arrays import Array, as_array
from adsil.frontend.arrays.array import is_array_like
from adsil.frontend.core import escapes
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.large_ints import require_exact
from adsil.frontend.core.number_classes import readable
from adsil.frontend.core.opaque import Held, as_original
from adsil.frontend.core.refusals import require
from adsil.frontend.core.sources import is_ours
from adsil.frontend.core.text import Text, escape
from adsil.frontend.core.values import (
    BAD,
    NUMPY_TYPES,
    UNBOUND,
    Abandoned,
    Choice,
    Refusal,
    Scalar,
    Staged,
    is_constant,
    is_label,
    is_numpy,
    kind_of,
    python_type,
    scalar_of,
    type_of,
)
from adsil.frontend.python.objects import containers, iteration, outside, sequences
from adsil.frontend.python.objects.data import as_data
from adsil.frontend.python.objects.dicts import ORDER, Dict
from adsil.ir import ops
from adsil.ir.build import vectors
from adsil.ir.module import Function, Value, const
from adsil.ir.types import F64, I64, Type
from adsil.ndarrays import is_complex
from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef
from adsil.structs import dataclass

_ITSELF = object()


@dataclass
class Packed:
    """`leaves` and `paths` have an entry for each value. `home` is where the values are defined."""

    home: Function
    treedef: TreeDef = field(default_factory=treedefs.Absent)
    values: list[Value] = field(default_factory=list)
    leaves: list[Any] = field(default_factory=list)  # None for a stream's vectors
    paths: list[str] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)  # the lists, dicts and objects, in order
    streams: list[Any] = field(default_factory=list)  # what went into each stream
    streamed: set[Type] = field(default_factory=set)  # the elements of the arrays in streams
    may_be_streamed: bool = False  # an array may be one that the function was given in a stream
    items: dict[int, Items] = field(default_factory=dict)  # by the position of a stream's vector
    # Of results that may be in a stream too: each array, its address and its strides.
    addresses: list[list[Value]] = field(default_factory=list)
    has_addresses: bool = False  # of arrays in streams
    has_complex: bool = False
    has_real: bool = False  # a float that is no part of a complex number
    promoted: list[int] = field(default_factory=list)  # float copies of integer arrays

    @property
    def floats(self) -> list[int]:
        """The positions of the values that can have a derivative."""
        return [n for n, value in enumerate(self.values) if value.type.holds_floats]

    @property
    def float_values(self) -> list[Value]:
        return [self.values[n] for n in self.floats]


class Place(NamedTuple):
    path: str
    promotes: bool = False  # whether any int in this tree can count as a float
    ints: bool = False  # whether one here does
    given: Any = _ITSELF  # the matching part of a tree that supplies the floats
    depth: int = 0
    is_part: bool = False  # of a complex number


class Packer:
    """`known` gives the constant that stands for a staged object, by its id.

    With `local`, the values stay within this function and its callees, so that closures can be
    constants. With `share`, a mutable object that two paths lead to is packed once. Without,
    that holds only for one whose first path `is_tied`.
    """

    def __init__(
        self,
        ctx: Context,
        known: Mapping[int, Any] | None = None,
        local: bool = False,
        share: bool = True,
    ) -> None:
        self.ctx = ctx
        self.packed = Packed(ctx.function)
        self.none_is_itself = False  # where None is given for floats, the tree's own serve
        self.needs_all_floats = False  # so that a masked array, say, cannot be a constant
        self.is_tied: Callable[[str], bool] = lambda path: False
        self.first_paths: dict[int, str] = {}  # of the nodes, by id
        self.keeps_outer = False  # a real list, dict or object stays itself
        self.keeps_classes = False  # of numbers that may be Python's or NumPy's; and identities
        self.copies: Sequence[tuple[Any, Any]] = ()  # of a transform's arguments, with those
        self.lends = False  # a list of run-time length stays itself, unless it is differentiated
        self.items_site: Hashable = None  # with one, the arrays in streams are noted as `Items`
        self.conjugates = False  # what is given for a complex leaf is a cotangent
        self.repeats: identities.Repeats | None = None
        self._lists = 0  # how many of run-time length are being packed
        self._known = known or {}
        self._local = local
        self._share = share
        self._numbers: dict[int, int] = {}
        self._open: list[Any] = []  # the heap's kinds that are being packed in a stream
        self._stream: tuple[vectors.Growing, vectors.Growing] | None = None

    def add(self, value: Any, path: str, promote: bool = False, given: Any = _ITSELF) -> TreeDef:
        """With `promote`, an int counts as a float if it is the value, or in a `float` field."""
        return self._visit(value, Place(path, promote, promote, given))

    def add_staged(self, value: Any, path: str) -> TreeDef:
        """As `add`, but an object from outside compiled code stays itself."""
        is_outer = is_constant(value) and not kind_of(value) and id(value) not in self._numbers
        kept, self.keeps_outer = self.keeps_outer, True
        try:
            return treedefs.Constant(value) if is_outer else self.add(value, path)
        finally:
            self.keeps_outer = kept

    def add_contents(self, node: Any, path: str) -> TreeDef:
        """A new list or dict with the children of a node, which may itself be a known one."""
        cls = list if python_type(node) is list else dict
        return self._node(node, cls, Place(path))

    def finish(self, treedef: TreeDef) -> Packed:
        self.packed.treedef = treedef
        return self.packed

    def _visit(self, value: Any, place: Place) -> TreeDef:
        ctx = self.ctx
        if value is BAD or place.given is BAD:
            raise Abandoned
        if value is UNBOUND:
            return treedefs.Absent()
        if place.given is None and self.none_is_itself:
            place = place._replace(given=_ITSELF)
        if id(value) in self._known:
            return treedefs.Constant(self._known[id(value)])
        if kind_of(value) and (type(value) in (Scalar, float, int, bool) or is_numpy(value)):
            number = self._scalar(value, place)
            if not self.keeps_classes or getattr(value, "is_python", None) is None:
                return number
            self._put(readable(ctx, value.is_python), None, place)
            return treedefs.Classed(number)
        if isinstance(value, np.ndarray) or is_complex(value):
            value = outside.adopt(ctx, value)
        if isinstance(value, Array):
            return self._array(value, place)
        if type(value) is Complex:
            return self._complex(value, place)
        if type(value) is Opaque and (place.ints or (self.needs_all_floats and value.holds_floats)):
            raise value.refusal
        if type(value) is Text:
            inner = Place(place.path)
            return treedefs.Text(
                value.pattern, tuple(self._visit(a, inner) for a in value.arguments)
            )
        value = value if self._local else as_original(ctx, value)
        if type(value) is Held and not self._local:
            return self._held(value, place)
        if type(value) is Held:
            return treedefs.Constant(value)
        if type(value) is Choice:
            return self._either(value, place, lambda option: self._visit(option, place))
        cls = python_type(value)
        is_real = self.keeps_outer and not isinstance(value, Staged | tuple)
        if is_real and id(value) not in self._numbers:
            return treedefs.Constant(value)
        if trees.is_node(cls) and not (is_ours(cls) and isinstance(value, Staged)):
            return self._numbered(value, cls, place)
        if place.promotes and _hides_floats(value, cls):
            message = f"cannot differentiate by {place.path}, which is a {cls.__name__}"
            raise Refusal(message, "convert it to a plain float, array, list or dict")
        if is_constant(value) or self._local or type(value) is Opaque:
            return treedefs.Constant(value)
        return self._other(value, cls, place)

    def _held(self, value: Held, place: Place) -> TreeDef:
        if value.cls is np.ndarray:  # if it needs a derivative, the call that made it is refused
            return self._visit(as_data(self.ctx, value), place)
        message = f"{place.path} is a {value.cls.__name__} that Python holds, which cannot go here"
        raise Refusal(message, "convert it to numbers or arrays")

    def _other(self, value: Staged, cls: type, place: Place) -> TreeDef:
        if isinstance(value, Handle):
            if isinstance(value.held, Function):
                return treedefs.Entry(value.held.name)
            self._put(value.held, value, place)
            return treedefs.Tape()
        members = iteration.elements(self.ctx, value) if cls in (set, frozenset) else None
        if members is not None and is_constant(tuple(members)):
            return treedefs.Node(
                cls, tuple(range(len(members))), tuple(treedefs.Constant(m) for m in members)
            )
        raise Refusal(
            f"{place.path} is a {cls.__name__} made by compiled code, which cannot leave it",
            "return numbers, arrays, strings, and lists, dicts or objects of those",
        )

    def _put(self, value: Value, leaf: Any, place: Place) -> None:
        builder = self.ctx.builder
        self.packed.has_real |= value.type.holds_floats and leaf is not None and not place.is_part
        if self._stream is None:
            self.packed.values.append(value)
            self.packed.leaves.append(leaf)
            self.packed.paths.append(place.path)
        elif value.type.is_array:
            shape = builder.shape(value)
            for size in shape:
                self._put(size, None, place)
            which = not value.type.holds_floats
            if items := self.packed.items.get(len(self.packed.values) + which):
                items.add(self.ctx, self._stream[which].length(builder), leaf)
            builder.for_each(
                shape, lambda index: self._put(builder.read(value, *index), None, place)
            )
        else:
            self._stream[not value.type.is_float].append(builder, value)

    def _scalar(self, value: Any, place: Place) -> TreeDef:
        if getattr(value, "is_int", None) is not None and place.promotes and not place.ints:
            return self._visit(_int_or_float(self.ctx, value), place)  # an int has no derivative
        kind = float if place.ints and kind_of(value) is int else kind_of(value)
        assert kind is not None
        if kind is not float and type(value) is not Scalar:
            return treedefs.Constant(value)
        given = value if kind is not float or place.given is _ITSELF else self._number(place)
        type_ = type_of(value) if kind is kind_of(value) else F64
        self._put(self.ctx.ir(given, type_), value, place)
        if getattr(value, "is_int", None) is not None and not place.ints:
            if not self._local:  # a factorial may have been rounded
                require_exact(self.ctx, value, 2**63)
            self._put(value.is_int, None, place)
            return treedefs.Number(value.numpy)
        return treedefs.Scalar(NUMPY_TYPES[type_] if is_numpy(value) else kind)

    def _complex(self, value: Complex, place: Place) -> TreeDef:
        ctx, given = self.ctx, place.given
        givens = [_ITSELF] * 2
        if given is not _ITSELF:
            if not is_array_like(given):
                raise self._mismatch(place, "complex")
            whole = ctx.call(np.asarray, [given, complex])
            whole = ctx.call(np.conj, [whole]) if self.conjugates else whole
            givens = [ctx.getattr(whole, "real"), ctx.getattr(whole, "imag")]
        self.packed.has_complex = True
        real, imag = (
            self._visit(getattr(value, key), Place(f"{place.path}.{key}", given=part, is_part=True))
            for key, part in zip(("real", "imag"), givens, strict=True)
        )
        return treedefs.Complex(real, imag)

    def _number(self, place: Place) -> Any:
        given = place.given
        if isinstance(given, Array) and not given.rank:
            return self.ctx.number(given)
        if kind_of(given) not in (float, int):
            raise self._mismatch(place, "a float")
        return given

    def _array(self, array: Array, place: Place) -> TreeDef:
        if array.element.is_float and place.given is not _ITSELF:
            array = self._array_like(array, place)
        elif array.element.is_integer and place.ints:
            array = as_array(self.ctx, array, F64)
            self.packed.promoted += [len(self.packed.values)] if self._stream is None else []
        self._put(array.value, array, place)
        if self._stream is not None:
            self.packed.streamed.add(array.element)
        return treedefs.Array(treedefs.element_class(array.element.scalar.numpy), array.rank)

    def _array_like(self, wanted: Array, place: Place) -> Array:
        ctx, given = self.ctx, place.given
        if type(given) is Complex:
            raise Refusal(trees.mismatch(place.path, "complex", "real"), "take its .real")
        if kind_of(given) or issubclass(python_type(given), np.ndarray | list):
            given = ctx.call(np.asarray, [given, NUMPY_TYPES[wanted.element]])
        if not isinstance(given, Array) or given.rank != wanted.rank:
            raise self._mismatch(place._replace(given=given), f"an array of rank {wanted.rank}")
        shape = f"({', '.join(['{}'] * wanted.rank)}{',' * (wanted.rank == 1)})"
        message = trees.mismatch(escape(place.path), f"of shape {shape}", shape)
        for pair in zip(given.shape, wanted.shape, strict=True):
            same = ctx.builder.cmp("eq", *pair)
            check(ctx, same, ValueError, message, *given.shape, *wanted.shape)
        return given

    def _mismatch(self, place: Place, wanted: str) -> Refusal:
        given, cls = place.given, python_type(place.given)
        if isinstance(given, Array):
            found = f"an array of rank {given.rank}"
        else:
            found = trees.describe(cls, parts(self.ctx, given) if trees.is_node(cls) else None)
        return Refusal(trees.mismatch(place.path, found, wanted))

    def _numbered(self, node: Any, cls: type, place: Place) -> TreeDef:
        ctx, is_streamed = self.ctx, self._stream is not None
        is_lent = self.lends and cls is list and not (place.promotes or is_streamed)
        if is_lent and parts(ctx, node) is None:
            return treedefs.Constant(node)
        is_new = is_streamed or id(node) not in self._numbers
        is_given = self.keeps_classes and is_new and identities.may_be_given(ctx, node)
        has_serial = is_new and self.repeats and self.repeats.note(ctx, node, self._lists > 0)
        if not is_given and not (has_serial and not self._is_within_its_kind(node)):
            return self._node(node, cls, place)
        for copy, original in self.copies:
            if copy is node:
                return treedefs.Numbered(self._node(node, cls, place), ((0, original),))
        if not (self._local or identities.is_numbered(ctx)):
            ctx.attempt.require_sites([escapes.NUMBERED])
        if not identities.is_numbered(ctx) or (self._local and not is_streamed):
            return self._node(node, cls, place)
        alike = (pair for pair in self.copies if identities.may_be(node, pair[0]))
        known = tuple((copy.original, original) for copy, original in alike)
        self._put(ctx.ir(node.original, I64), None, place)
        if self._is_within_its_kind(node) and not self._local:
            require(ctx, identities.is_known(ctx, node.original), _linked())
            return treedefs.Numbered(treedefs.Absent(), known)
        return treedefs.Numbered(self._node(node, cls, place), known)

    def _is_within_its_kind(self, node: Any) -> bool:
        """Whether to pack it would never end, since any object of its kind may hold another."""
        return identities.heap_kind(node) in self._open

    def _node(self, node: Any, cls: type, place: Place) -> TreeDef:
        if identities.heap_kind(node) is None or self._stream is None:
            return self._contents(node, cls, place)
        if self._is_within_its_kind(node):
            raise TooDeep()
        self._open.append(identities.heap_kind(node))
        try:
            return self._contents(node, cls, place)
        finally:
            self._open.pop()

    def _contents(self, node: Any, cls: type, place: Place) -> TreeDef:
        if id(node) in self._numbers and self._stream is None:
            return treedefs.Shared(self._numbers[id(node)])
        if place.depth > trees.MAX_DEPTH:
            raise TooDeep()
        if order := _uncertain_order(self.ctx, node):
            either = partial(self._either, order, place, lambda _: self._contents(node, cls, place))
            return either() if self._stream else self._streaming(node, place, either)
        children = parts(self.ctx, node)
        if children is None or any(_may_be_absent(child) for child in children.values()):
            if self._stream is None:
                return self._streaming(node, place, lambda: self._node(node, cls, place))
            if children is None:
                return self._list(node, place)
        if self._stream is None and not issubclass(cls, tuple):
            self.first_paths.setdefault(id(node), place.path)
            if (self._share or self.is_tied(place.path)) and trees.is_mutable(cls):
                self._numbers[id(node)] = len(self.packed.nodes)
            self.packed.nodes.append(node)
        givens = self._given_parts(place, cls, children)
        definitions = tuple(
            self._visit(child, self._inside(place, cls, key, givens.get(key, _ITSELF)))
            for key, child in children.items()
        )
        return treedefs.Node(cls, tuple(children), definitions)

    def _inside(self, place: Place, cls: type, key: Any, given: Any) -> Place:
        ints = place.promotes and trees.counts_ints(cls, key, place.ints and place.depth > 0)
        path = trees.child_path(place.path, cls, key)
        return Place(path, place.promotes, ints, given, place.depth + 1)

    def _given_parts(self, place: Place, cls: type, wanted: Mapping[Any, Any]) -> Mapping[Any, Any]:
        ctx, given = self.ctx, place.given
        if given is _ITSELF:
            return {}
        is_node = trees.is_node(python_type(given))
        found = parts(ctx, given) if is_node else None
        if is_node and found is None and issubclass(cls, list | tuple):
            self._require_length(place, len(wanted))
            return {index: containers.get_item(ctx, given, index) for index in wanted}
        if found is None or found.keys() != wanted.keys():
            raise self._mismatch(place, trees.describe(cls, wanted))
        return found

    def _require_length(self, place: Place, wanted: Any) -> None:
        ctx = self.ctx
        if python_type(place.given) not in (list, tuple):
            raise self._mismatch(place, "a list")
        found = ctx.length(place.given)
        message = trees.mismatch(escape(place.path), "a list of {}", "a list of {}")
        check(ctx, ctx.binary("eq", found, wanted), ValueError, message, found, wanted)

    def _streaming(self, value: Any, place: Place, write: Callable[[], TreeDef]) -> TreeDef:
        ctx = self.ctx
        stream = self._stream = (
            vectors.Growing(ctx.module, ctx.builder, F64),
            vectors.Growing(ctx.module, ctx.builder, I64),
        )
        first = len(self.packed.values)
        for position in (first, first + 1) if self.items_site else ():
            self.packed.items[position] = Items(ctx, (self.items_site, position))
        treedef = write()
        self._stream = None
        for vector in stream:
            self._put(vector.finish(ctx.builder), None, place)
        self.packed.streams.append(value)
        return treedefs.Stream(treedef)

    def _either(self, choice: Choice, place: Place, visit: Callable[[Any], TreeDef]) -> TreeDef:
        if self._stream is None:
            return self._streaming(choice, place, lambda: self._either(choice, place, visit))
        options: dict[int, TreeDef] = {}
        tags = {id(option): tag for tag, option in enumerate(choice.options)}

        def write(option: Any) -> None:
            tag = tags[id(option)]
            self._put(const(tag), None, place)
            options[tag] = visit(option)

        if all(map(is_label, choice.options)):
            self._put(choice.tag, None, place)
            options.update((tag, visit(choice.options[tag])) for tag in choice.possible)
        else:
            split(self.ctx, choice, write)
        return treedefs.Either(tuple(options.get(tag) for tag in range(len(choice.options))))

    def _list(self, items: Any, place: Place) -> TreeDef:
        ctx, length = self.ctx, self.ctx.length(items)
        if place.given is not _ITSELF:
            self._require_length(place, length)
        self._put(ctx.ir(length), None, place)
        found: list[TreeDef] = [treedefs.Absent()]

        def write(index: Any, state: Any) -> Any:
            index = scalar_of(index) if isinstance(index, Value) else index
            given = (
                _ITSELF if place.given is _ITSELF else containers.get_item(ctx, place.given, index)
            )
            inside = self._inside(place, list, ..., given)._replace(path=f"{place.path}[...]")
            found[0] = self._visit(containers.get_item(ctx, items, index), inside)
            return state

        self._lists += 1
        sequences.fold(ctx, length, None, write)
        self._lists -= 1
        return treedefs.List(found[0])


def pack(ctx: Context, value: Any, path: str = "the value", local: bool = False) -> Packed:
    """Each part as often as a path leads to it."""
    packer = Packer(ctx, local=local, share=False)
    return packer.finish(packer.add(value, path))


def floats_like(
    ctx: Context,
    like: Any,
    given: Any,
    path: str,
    none_is_itself: bool = False,
    conjugate: bool = False,
) -> list[Value]:
    """The entries of `given` at the float leaves of `like`, whose structure it must have."""
    packer = Packer(ctx, local=True, share=False)
    packer.none_is_itself, packer.conjugates = none_is_itself, conjugate
    return packer.finish(packer.add(like, path, given=given)).float_values


def parts(ctx: Context, node: Any) -> Mapping[Any, Any] | None:
    """A node's children by key, or None for a list whose length is known only at run time."""
    if not issubclass(python_type(node), tuple) and python_type(node) is not list:
        return outside.fields(ctx, node)
    items = iteration.elements(ctx, node)
    return None if items is None else dict(enumerate(items))


class TooDeep(Refusal):
    def __init__(self) -> None:
        super().__init__(f"this value is nested more than {trees.MAX_DEPTH} deep, or holds itself")


def _linked() -> Refusal:
    message = "this gives back a new object that is linked to others of its class"
    return Refusal(message, "give back indices into a list, in place of the links")


def _uncertain_order(ctx: Context, node: Any) -> Choice | None:
    """What decides a dict's keys, if they depend on the path taken."""
    order = usable(ctx, node.slots[ORDER]) if type(node) is Dict else None
    return order if type(order) is Choice else None


def _int_or_float(ctx: Context, number: Any) -> Choice:
    op = ctx.builder.op
    whole = op(ops.to_int, op(ops.select, number.is_int, number.value, 0.0))
    options = [Scalar(number.value, number.numpy), Scalar(whole, number.numpy)]
    return Choice(op(ops.select, number.is_int, 1, 0), options)


def _hides_floats(value: Any, cls: type) -> bool:
    """Of what is neither a leaf nor a node: whether None would be a wrong derivative for it."""
    if issubclass(cls, set | frozenset) and is_constant(value):
        return any(isinstance(member, float) for member in value)
    is_container = issubclass(cls, list | tuple | Mapping) or cls.__name__ == "deque"
    return is_container or (issubclass(cls, float) and not issubclass(cls, enum.Enum))


def _may_be_absent(child: Any) -> bool:
    return type(child) is Choice and any(option is UNBOUND for option in child.options)
