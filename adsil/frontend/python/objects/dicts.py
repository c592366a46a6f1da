"""Dicts and sets, whose keys are known at compile time."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from adsil.frontend.core import escapes, flow, scalars
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.exceptions import present, throw
from adsil.frontend.core.flow import split, usable
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.state import Store
from adsil.frontend.core.text import Text, unknown_text
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Abandoned,
    Choice,
    Numeric,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    python_type,
)
from adsil.frontend.python.objects.orders import CLEAR, POP, Edit, Order
from adsil.frontend.python.objects.records import HeapObject
from adsil.frontend.python.objects.sequences import same_or_equal
from adsil.frontend.python.objects.tables import Table
from adsil.introspection import is_python_class

ORDER = object()  # the slot that holds the keys' order
MAX_ORDERS = 4  # sets of keys for which code is repeated, before a hash table is used
MAX_UNROLLED_KEYS = 1_000  # loops are unrolled this far, in the hope that it makes a key constant


_empty_order = Local(lambda _: Order())


def _order(ctx: Context, keys: Iterable[Any]) -> Order:
    return _empty_order(ctx).then(*keys)


class Dict(Store):
    """A dict with static keys, or a set, whose values are None. `factory` is a defaultdict's. An
    object's `__dict__` has that object as its `owner`, which holds the values.
    """

    __slots__ = ("cls", "factory", "owner")

    def __init__(
        self, ctx: Context, cls: type, entries: Mapping[Any, PyValue], site: Hashable = None
    ) -> None:
        self.cls = cls
        self.factory: Any = None
        self.owner: Any = None
        ctx.state.create(self, site, {ORDER: _order(ctx, entries), **entries})

    def python_type(self) -> type:
        return self.cls

    def peek(self, ctx: Context, key: Any) -> PyValue:
        """What is under a constant key, which may be UNBOUND."""
        escapes.note_read(ctx, self, key)
        return self.owner.peek(ctx, key) if self.owner else self.slots.get(key, UNBOUND)

    def put(self, ctx: Context, key: Any, value: PyValue) -> None:
        """Set a constant key, or with UNBOUND remove it."""
        if self.owner:
            self.owner.put(ctx, key, value)
        old = usable(ctx, self.slots.get(key, UNBOUND))
        if old is UNBOUND and self.made_at < ctx.output.unit.clock and ctx.output.unit.is_recursive:
            ctx.attempt.plan.tables.update(self.origins)
        escapes.write(ctx, self, key, value)
        if old is UNBOUND and value is not UNBOUND and type(self.slots[ORDER]) is Order:
            ctx.state.write(self, ORDER, self.slots[ORDER].then(key))
            return
        is_unsure = type(old) is Choice and any(option is UNBOUND for option in old.options)
        if old is not UNBOUND and value is not UNBOUND and not is_unsure:
            return

        def reorder(order: Any) -> PyValue:
            if type(order) is not Order:
                return order
            keys = self.keys_in(order)
            if (key in keys) == (value is not UNBOUND):
                return order
            if value is not UNBOUND:
                return order.then(key)
            if self._is_set:
                return order.then(Edit("discard", (key,), key))
            return _order(ctx, [other for other in keys if other != key])

        ctx.state.write(self, ORDER, split(ctx, self.slots[ORDER], reorder))

    @property
    def _is_set(self) -> bool:
        return issubclass(self.cls, set | frozenset) and not self.is_outer

    def edit(self, ctx: Context, edit: Edit, added: Iterable[Any] = ()) -> None:
        """Call a set's method, which adds these keys."""
        before = usable(ctx, self.slots[ORDER])
        for key in added:
            escapes.write(ctx, self, key, None)
        escapes.write(ctx, self, ORDER, split(ctx, before, lambda order: order.then(edit)))

    def clear(self, ctx: Context) -> None:
        for key in self.candidates(ctx):
            escapes.write(ctx, self, key, UNBOUND)

        def emptied(order: Any) -> Order:
            has_popped = type(order) is Order and any(step is POP for step in order.steps())
            return order.then(CLEAR) if has_popped else _order(ctx, ())  # `pop` keeps its place

        escapes.write(ctx, self, ORDER, split(ctx, usable(ctx, self.slots[ORDER]), emptied))

    def pop_member(self, ctx: Context) -> PyValue:
        """`set.pop`, where `keys` has one answer."""
        order = self.order(ctx)
        if not (members := order.as_set()):
            throw(ctx, KeyError, "pop from an empty set")
        key = members.pop()
        escapes.write(ctx, self, key, UNBOUND)
        escapes.write(ctx, self, ORDER, order.then(POP))
        return key

    def order(self, ctx: Context) -> Order:
        order = usable(ctx, self.slots[ORDER])
        if type(order) is not Order:
            if not ctx.options.eager:
                self.become_a_table(ctx)
            raise Refusal(
                f"which keys this {self.cls.__name__} has depends on the path taken",
                "give every key a value before the branch or loop",
            )
        return order

    def keys_in(self, order: Order) -> list[PyValue]:
        return list(order.as_set()) if self._is_set else order.steps()

    def keys(self, ctx: Context) -> list[PyValue]:
        return self.keys_in(self.order(ctx))

    def as_set(self, ctx: Context) -> Any:
        """A real set with the keys of this one, in the same slots."""
        return ctx.reads.fixed[id(self)] if self.is_outer else self.order(ctx).as_set()

    def with_keys(self, ctx: Context, action: Callable[[], PyValue]) -> PyValue:
        """Run `action` where `keys` has one answer."""
        order = usable(ctx, self.slots[ORDER])
        if type(order) is Choice and len(order.possible) > MAX_ORDERS and not ctx.options.eager:
            self.become_a_table(ctx)
        return split(ctx, order, lambda _: action())

    def become_a_table(self, ctx: Context) -> NoReturn:
        ctx.attempt.plan.tables.update(self.origins)
        escapes.escape(ctx, self)
        raise Abandoned

    def before_merging(self, ctx: Context, key: Any, loops: bool) -> None:
        if loops and key is ORDER and self._is_set:
            found = self.slots[ORDER]
            orders = found.options if type(found) is Choice else [found]
            steps = (step for order in orders if type(order) is Order for step in order.steps())
            if any(type(step) is Edit for step in steps):  # its history would grow for ever
                self.become_a_table(ctx)

    def entries(self, ctx: Context) -> dict[Any, PyValue]:
        return {key: present(ctx, self.peek(ctx, key), KeyError, "") for key in self.keys(ctx)}

    def candidates(self, ctx: Context) -> list[PyValue]:
        """Every key that it may have."""
        return [key for key in self.slots if key is not ORDER]

    def length(self, ctx: Context) -> Numeric:
        return self.with_keys(ctx, lambda: len(self.keys(ctx)))

    def move_to_heap(self, ctx: Context) -> bool:
        if self.owner:
            return False
        if self.is_outer:
            escapes.before_change(ctx, self)
        if any(type(key) is not str for key in self.candidates(ctx)):
            ctx.attempt.plan.tables.update(self.origins)
        return True

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        if self.owner:
            return super().flatten(ctx)
        keys, steps = tuple(self.keys(ctx)), tuple(self.order(ctx).steps())
        if self.is_outer and issubclass(self.cls, set | frozenset):
            steps = (Edit("update", keys, self.as_set(ctx)),)
        values, last = [self.slots[key] for key in keys], escapes.original_part(ctx, self)
        return (self.cls, keys, steps, bool(last)), [self.factory, *values, *last]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Part]) -> PyValue:
        entries = dict(zip(key[1], parts[1:], strict=False))
        made = cls(ctx, key[0], entries, (ctx.position.path, ctx.position.node))
        made.factory, made.slots[ORDER] = parts[0], _order(ctx, key[2])
        made.original = parts[-1] if key[3] else 0
        return made


def _split_key(ctx: Context, key: Any, action: Callable[[Any], PyValue]) -> PyValue:
    """Run `action` on a key with no `Choice` in it."""
    if type(key) is Choice:
        return split(ctx, key, lambda option: _split_key(ctx, option, action))
    if type(key) is Scalar and key.known is not None:
        return action(key.known)
    if not isinstance(key, tuple) or not key:
        return action(key)

    def rest(first: Any) -> PyValue:
        return _split_key(
            ctx, key[1:], lambda tail: action(tuple.__new__(type(key), (first, *tail)))
        )

    return _split_key(ctx, key[0], rest)


def _is_fixed(ctx: Context, key: Any) -> bool:
    if isinstance(key, tuple):
        return all(_is_fixed(ctx, part) for part in key)
    if type(key) is Text:
        raise unknown_text()
    if type(key) in (Scalar, Held) or key is BAD or python_type(key) is tuple:
        return False
    cls: Any = python_type(key)
    if cls.__hash__ is None:
        throw(ctx, TypeError, f"unhashable type: '{cls.__name__}'")
    if not isinstance(key, Staged):
        return True
    ctx.reads.told_apart.append((key, key))
    return cls.__hash__ is object.__hash__ and isinstance(key, Store) and not key.shared


def _is_plain(ctx: Context, mapping: Dict | HeapObject, key: Any) -> bool:
    """Whether a real dict can look this up. An object's equal may be staged, or real."""
    if not _is_fixed(ctx, key):
        return False
    cls = python_type(key)
    if not is_python_class(cls) or issubclass(cls, tuple | enum.Enum):
        return True
    rivals = (other for other in mapping.candidates(ctx) if python_type(other) is cls)
    return all(isinstance(other, Staged) == isinstance(key, Staged) for other in rivals)


def with_key(
    ctx: Context, mapping: Dict | HeapObject, key: Any, action: Callable[[Any], PyValue]
) -> PyValue:
    """Run `action` on the constant that a key equals: UNBOUND if it is none of the mapping's."""
    if type(key) is str:
        return action(key)

    def search(key: Any) -> PyValue:
        if _is_plain(ctx, mapping, key):
            return action(key)
        keys = mapping.candidates(ctx)
        position: Any = len(keys)
        for index, candidate in enumerate(keys):
            found = same_or_equal(ctx, key, candidate)
            position = BAD if found is BAD else scalars.choose(ctx, found, index, position)
        if position is BAD:
            return BAD
        if type(position) is int:
            return action([*keys, UNBOUND][position])
        cases = range(len(keys) + 1)
        return flow.switch(ctx, position.value, cases, lambda case: action([*keys, UNBOUND][case]))

    return _split_key(ctx, key, search)


def store(ctx: Context, mapping: Dict | HeapObject, key: Any, value: PyValue) -> None:
    """`mapping[key] = value`, or for a set `mapping.add(key)`."""
    if issubclass(mapping.python_type(), Table):
        ctx.call(ctx.getattr(mapping, "_put"), [key, value])
        return

    if type(key) is str:
        mapping.put(ctx, key, value)
        return

    def put(key: Any) -> None:
        if key is BAD:
            return
        if _is_plain(ctx, mapping, key):
            mapping.put(ctx, key, value)
        elif ctx.options.eager or type(mapping) is not Dict or mapping.is_outer:
            if mapping.candidates(ctx):
                with_key(ctx, mapping, key, lambda found: put_at(key, found))
            else:
                put_at(key, UNBOUND)
        else:
            ctx.loops.prefer_unrolling(MAX_UNROLLED_KEYS, mapping.made_at)
            ctx.attempt.plan.tables.update(mapping.origins)
            escapes.escape(ctx, mapping)

    def put_at(key: Any, found: Any) -> None:
        is_new = found is UNBOUND
        mapping.put(ctx, ctx.constant(key, "a new key", floats=False) if is_new else found, value)

    _split_key(ctx, key, put)


def set_factory(ctx: Context, mapping: Any, factory: PyValue) -> None:
    if type(mapping) is Dict:
        mapping.factory = factory
    else:
        mapping.put(ctx, "factory", factory)


def unknown_keys(ctx: Context) -> Refusal:
    ctx.attempt.wanted_constants = True
    return Refusal(
        "the keys of this dict or set are known only at run time",
        "return or pass on a list of its items",
    )
