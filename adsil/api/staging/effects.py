"""What a function did to its copies of lists, dicts and objects, for the originals to undergo."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from adsil.api.stagers import Stager, Transformed
from adsil.api.staging import identities, views
from adsil.api.staging.items import Items
from adsil.api.staging.packing import Packed, Packer, Place, TooDeep, parts
from adsil.api.staging.python_arguments import function_recipe
from adsil.api.staging.transforms import StagedTransform, job_of
from adsil.frontend.arrays import Array, as_array
from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import Raised
from adsil.frontend.core.flow import branch, split
from adsil.frontend.core.functions import Closure
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.registry import seen_as
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    UNBOUND,
    Choice,
    Refusal,
    Staged,
    is_constant,
    python_type,
)
from adsil.frontend.python.objects import construction, outside
from adsil.frontend.python.objects.lists import static_items
from adsil.frontend.python.syntax.variables import holder_of
from adsil.ir import ops
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Value
from adsil.ir.types import F64, I64, Type
from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef, tuple_of

Streams = Mapping[Value, Items | None]  # the vectors in which a function was given long lists

_COPIES = "the globals"
_MAX_RECIPES = 20  # levels of a result at which a closure may lie


def changes_list(path: str) -> Refusal:
    return Refusal(
        f"cannot change the items of {path}, whose length is known only at run time",
        "keep the numbers in an array, or return the new values",
    )


def _can_change(ctx: Context, copy: Any) -> bool:
    return not isinstance(copy, tuple | Choice) and trees.is_node(python_type(copy))


def _captures_nothing(value: Any) -> bool:
    if type(value) is not Closure or not is_constant(tuple(value.defaults.values())):
        return False
    return not any(holder_of(value.parent, name) for name in value.source.scope.free)


class _ResultPacker(Packer):
    """Where an array from outside may come out as a copy, it says which."""

    def __init__(self, ctx: Context, known: Mapping[int, Any]) -> None:
        super().__init__(ctx, known)
        self.keeps_outer = self.keeps_classes = True
        self.streams: Streams = {}
        self._converting = 0  # what is made meanwhile is soon freed, so its address says nothing
        self._miscast: Type | None = None  # likewise an array of this element
        self.lasting: dict[Value, None] = {}  # the other arrays that are not in streams
        self._is_root = ctx.output.unit is ctx.output.root

    def _placed(self, array: Array, place: Place) -> TreeDef:
        ctx, is_streamed = self.ctx, self._stream is not None
        made = base_of(array.value).definition
        # A transform may give its function a copy of an argument, and copy what that returns.
        is_copied = is_streamed or (made is None and not self._is_root)
        is_new = kernels.is_fresh(base_of(array.value)) and base_of(array.value) not in self.streams
        is_wanted = (is_copied or self.streams) and not is_new
        found = views.sources_of(ctx, array.value) if is_wanted else []
        alike = (v for v in self.streams if v.type.element is array.element and not is_new)
        vectors = [v for v in alike if v in found or v not in ctx.function.params]
        self.packed.may_be_streamed |= bool(vectors)
        sources: dict[Value, Any] = {
            s: ctx.output.origins[s] if s in ctx.function.params and not self._is_root else s
            for s in found
            if is_copied and s not in self.streams
        }
        sources |= {v: items for v in vectors if (items := self.streams[v]) and not items.is_empty}
        is_lasting = not (self._converting or place.is_part or (is_new and self._lists))
        is_lasting &= array.element is not self._miscast
        if is_lasting and not is_streamed and array.value not in ctx.function.params:
            self.lasting[array.value] = None
        by_address = self._is_root and is_streamed and is_lasting
        self.packed.has_addresses |= by_address
        is_placed = bool(sources) or by_address
        for part in views.place(ctx, array, list(sources), by_address) if is_placed else ():
            self._put(part, None, place)
        copy = super()._array(array, place)
        assert isinstance(copy, treedefs.Array)
        return treedefs.Placed(copy, tuple(sources.values())) if is_placed else copy

    def _converted(self, visit: Callable[[], TreeDef]) -> TreeDef:
        self._converting += 1
        try:
            return visit()
        finally:
            self._converting -= 1

    def _applied(self, recipe: Sequence[Any], place: Place) -> TreeDef:
        inside = place._replace(depth=place.depth + 1)
        return treedefs.Applied(recipe[0], tuple(self._visit(part, inside) for part in recipe[1:]))

    def _recipe(self, value: Staged, cls: type) -> Sequence[Any] | None:
        ctx = self.ctx
        if type(value) is Closure and cls is FunctionType and not value.source.is_library:
            return function_recipe(ctx, value)
        if type(value) is Raised and type(args := ctx.getattr(value, "args")) is tuple:
            return (cls, *args) if cls.__module__ == "builtins" else None
        if seen_as(cls) is deque:
            return deque, ctx.call(list, [value]), ctx.getattr(value, "maxlen")
        return (Counter, ctx.getattr(value, "_counts")) if seen_as(cls) is Counter else None

    def _numbered(self, node: Any, cls: type, place: Place) -> TreeDef:
        is_new = self._stream is not None or id(node) not in self._numbers
        definition = super()._numbered(node, cls, place)
        factory = getattr(node, "factory", None) if cls is defaultdict and is_new else None
        if factory is None:
            return definition
        if not self._is_root:  # which carries only what it can
            known = factory if is_constant(factory) or _captures_nothing(factory) else None
            return treedefs.Applied(trees.with_factory, (definition, treedefs.Constant(known)))
        return treedefs.Applied(trees.with_factory, (definition, self._visit(factory, place)))

    def _other(self, value: Staged, cls: type, place: Place) -> TreeDef:
        """A stand-in for a library's object may know how to become that."""
        if self._is_root and (recipe := self._recipe(value, cls)):
            if place.depth > _MAX_RECIPES:  # a closure that calls itself
                raise TooDeep()
            return self._converted(partial(self._applied, recipe, place))
        if leave := self.ctx.method(value, "__adsil_leave__"):
            return self._converted(partial(self._visit, self.ctx.call(leave), place))
        return super()._other(value, cls, place)

    def _held(self, value: Held, place: Place) -> TreeDef:
        """In a stream it lies among the floats. Elsewhere it must not count as one."""
        is_streamed = self._stream is not None
        number = value.value if is_streamed else self.ctx.builder.op(ops.to_int, value.value)
        self._put(number, value, place)
        return treedefs.Held(value.cls)

    def _array(self, array: Array, place: Place) -> TreeDef:
        if array.miscast is False or place.is_part:
            return self._placed(array, place)
        ours, ctx = array.replace(miscast=False), self.ctx
        other = I64 if array.element is F64 else F64
        either = branch(ctx, array.miscast, lambda: as_array(ctx, ours, other), lambda: ours)
        self._miscast = other
        try:
            return self._visit(either, place)
        finally:
            self._miscast = None


def pack(
    ctx: Context,
    result: Any,
    path: str,
    copies: Sequence[Any],
    originals: Sequence[Any],
    streams: Streams | None = None,
    may_repeat: bool = True,
) -> Packed:
    """The pair of `result` and, for each copy that has changed, its position and its contents.

    Wherever those hold one of the copies, the definition has the original. A transform's own result
    needs no `may_repeat`, since what its function repeats has come with numbers.
    """
    pairs = zip(copies, originals, strict=True)
    known = {id(copy): original for copy, original in pairs if _can_change(ctx, copy)}
    packer = _ResultPacker(ctx, known)
    packer.streams = streams or {}
    if may_repeat and not ctx.position.activation:
        packer.repeats = identities.Repeats()
    if ctx.output.unit is not ctx.output.root:
        packer.copies = identities.numbered_pairs(copies, originals)
    treedef = packer.add(result, path)
    changes = [
        tuple_of([treedefs.Constant(position), packer.add_contents(copy, "an argument")])
        for position, copy in enumerate(copies)
        if id(copy) in known and construction.changed(ctx, copy)
    ]
    for value in packer.lasting if packer.packed.has_addresses else ():
        packer.packed.addresses.append([value, *views.whereabouts(ctx.builder, value)])
    return packer.finish(tuple_of([treedef, tuple_of(changes)]))


def with_outer_changes(ctx: Context, function: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """A function and its keywords, which also pass it what it changes outside its arguments."""
    wrapper = Transformed(Stager(__name__, "call_with_copies"), id)
    copies = tuple(getattr(copy, "moved", None) or copy for copy in ctx.reads.copies.values())
    return StagedTransform(wrapper, function), {**kwargs, _COPIES: copies}


def call_with_copies(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    outer, kwargs = ctx.reads.copies, dict(kwargs)
    ctx.reads.copies = dict(zip(outer, kwargs.pop(_COPIES), strict=True))
    ctx.output.unit.writes_back = True
    try:
        return ctx.call(function, args, kwargs)
    finally:
        ctx.reads.copies |= outer


class _Watched(dict[Any, Any]):
    """A store's slots, which note that they have been looked at."""

    was_read = False

    def __getitem__(self, key: Any) -> Any:
        self.was_read = True
        return super().__getitem__(key)

    def __getattribute__(self, name: str) -> Any:
        if name in ("get", "items", "values"):
            self.was_read = True
        return super().__getattribute__(name)


@contextmanager
def watching(ctx: Context, copies: Sequence[Any], originals: Sequence[Any]) -> Iterator[None]:
    """Refuse code that changes a copy and also reads its original, which would be out of date."""
    stores = {id(o): (o, o.slots) for o in originals if isinstance(o, Store)}
    watched = {key: _Watched(slots) for key, (_, slots) in stores.items()}
    for key, (store, _) in stores.items():
        store.slots = watched[key]
    try:
        yield
    finally:
        for store, slots in stores.values():
            store.slots = slots
        job_of(ctx).changes_copies |= any(construction.changed(ctx, copy) for copy in copies)
    changed = {id(change.holder) for change in ctx.attempt.plan.changes.values()}
    for copy, original in zip(copies, originals, strict=True):
        if id(original) in changed or (
            id(original) in watched
            and watched[id(original)].was_read
            and construction.changed(ctx, copy)
        ):
            raise changes_what_it_reads(f"a {python_type(copy).__name__}")


def changes_what_it_reads(what: str) -> Refusal:
    return Refusal(
        f"this changes {what}, which it also reads as a global or through a closure",
        "pass the object as an argument wherever it is used",
    )


def apply(ctx: Context, originals: Sequence[Any], changes: Sequence[tuple[int, Any]]) -> None:
    counts = Counter(map(id, originals))
    for position, contents in changes:
        original = originals[position]
        cls = python_type(original)
        if is_constant(original):
            raise changes_what_it_reads(f"a {cls.__name__}")
        if counts[id(original)] > 1:
            message = f"this changes a {cls.__name__} that it is given twice, with two tangents"
            raise Refusal(message, "pass a copy for one of the two")
        split(ctx, contents, partial(_refill, ctx, original, cls))


def _refill(ctx: Context, original: Any, cls: type, contents: Any) -> None:
    items = static_items(ctx, contents) if cls is list else None
    if items is not None and static_items(ctx, original) is not None:
        original.replace(ctx, items)  # which, unlike `clear`, keeps it off the heap in a loop
        return
    if cls is list or cls in trees.DICTS:
        ctx.call(ctx.getattr(original, "clear"))
        ctx.call(ctx.getattr(original, "extend" if cls is list else "update"), [contents])
        return
    children = dict(parts(ctx, contents) or {})
    for name, child in (
        dict.fromkeys(outside.fields(ctx, original) or (), UNBOUND) | children
    ).items():
        original.put(ctx, name, child)
