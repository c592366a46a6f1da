"""Dicts and sets, whose keys are known at compile time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from adsil.frontend.core import flow
from adsil.frontend.core.state import Store
from adsil.frontend.core.text import Text, unknown_text
from adsil.frontend.core.values import BAD, UNBOUND, Abandoned, Choice, Refusal, Scalar, Staged
from adsil.frontend.python.objects.tables import Table

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

ORDER = object()  # the slot that holds the keys' order
MAX_ORDERS = 4  # sets of keys for which code is repeated, before a hash table is used
MAX_UNROLLED_KEYS = 1_000  # loops are unrolled this far, in the hope that it makes a key constant


class Order:
    """A sequence of keys. There is one object for each, so paths that agree merge."""

    __slots__ = ("before", "key", "longer")

    def __init__(self, before: Order | None = None, key: Any = None) -> None:
        self.before, self.key = before, key
        self.longer: dict[Any, Order] = {}

    def then(self, *keys: Any) -> Order:
        order = self
        for key in keys:
            if (type(key), key) not in order.longer:
                order.longer[type(key), key] = Order(order, key)
            order = order.longer[type(key), key]
        return order

    def keys(self) -> list[Any]:
        order, keys = self, []
        while order.before is not None:
            keys.append(order.key)
            order = order.before
        return keys[::-1]


def _order(ctx: Context, keys: Any) -> Order:
    empty: Order = ctx.extensions.get(Order) or ctx.extensions.setdefault(Order, Order())
    return empty.then(*keys)


class Dict(Store):
    """A set is a dict whose values are None. `factory` is a defaultdict's. An object's `__dict__`
    has that object as its `owner`, which holds the values.
    """

    __slots__ = ("cls", "factory", "owner")

    def __init__(
        self, ctx: Context, cls: type, entries: Mapping[Any, Any], site: Hashable = None
    ) -> None:
        self.cls = cls
        self.factory: Any = None
        self.owner: Any = None
        ctx.state.create(self, site, {ORDER: _order(ctx, entries), **entries})

    def python_type(self) -> type:
        return self.cls

    def peek(self, ctx: Context, key: Any) -> Any:
        """What is under a constant key, which may be UNBOUND."""
        return self.owner.peek(ctx, key) if self.owner else self.slots.get(key, UNBOUND)

    def put(self, ctx: Context, key: Any, value: Any) -> None:
        """Set a constant key, or with UNBOUND remove it."""
        if self.owner:
            self.owner.put(ctx, key, value)
        old = ctx.usable(self.slots.get(key, UNBOUND))
        if old is UNBOUND and self.made_at < ctx.unit.clock and ctx.unit.is_recursive:
            ctx.heap.lessons.tables.update(self.origins)
        ctx.write(self, key, value)
        if old is UNBOUND and value is not UNBOUND and type(self.slots[ORDER]) is Order:
            ctx.state.write(self, ORDER, self.slots[ORDER].then(key))
            return
        is_unsure = type(old) is Choice and any(option is UNBOUND for option in old.options)
        if old is not UNBOUND and value is not UNBOUND and not is_unsure:
            return

        def reorder(order: Any) -> Any:
            if type(order) is not Order:
                return order
            if value is UNBOUND:
                return _order(ctx, [other for other in order.keys() if other != key])  # noqa: SIM118
            return order if is_unsure and key in order.keys() else order.then(key)  # noqa: SIM118

        ctx.state.write(self, ORDER, ctx.split(self.slots[ORDER], reorder))

    def keys(self, ctx: Context) -> list[Any]:
        order = ctx.usable(self.slots[ORDER])
        if type(order) is not Order:
            if not ctx.eager:
                self._become_a_table(ctx)
            raise Refusal(
                f"which keys this {self.cls.__name__} has depends on the path taken",
                "give every key a value before the branch or loop",
            )
        is_set = issubclass(self.cls, set | frozenset) and not self.is_outer
        return list(set(order.keys())) if is_set else order.keys()

    def with_keys(self, ctx: Context, action: Callable[[], Any]) -> Any:
        """Run `action` where `keys` has one answer."""
        order = ctx.usable(self.slots[ORDER])
        if type(order) is Choice and len(order.possible) > MAX_ORDERS and not ctx.eager:
            self._become_a_table(ctx)
        return ctx.split(order, lambda _: action())

    def _become_a_table(self, ctx: Context) -> None:
        ctx.heap.lessons.tables.update(self.origins)
        ctx.heap.require(self)
        raise Abandoned

    def entries(self, ctx: Context) -> dict[Any, Any]:
        return {key: ctx.present(self.peek(ctx, key), KeyError, "") for key in self.keys(ctx)}

    def candidates(self, ctx: Context) -> list[Any]:
        """Every key that it may have."""
        return [key for key in self.slots if key is not ORDER]

    def length(self, ctx: Context) -> Any:
        return self.with_keys(ctx, lambda: len(self.keys(ctx)))

    def move_to_heap(self, ctx: Context) -> None:
        if self.owner:
            super().move_to_heap(ctx)
        if self.is_outer:
            ctx.heap.before_change(self)
        if any(type(key) is not str for key in self.candidates(ctx)):
            ctx.heap.lessons.tables.update(self.origins)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        if self.owner:
            return super().flatten(ctx)
        keys = tuple(self.keys(ctx))
        return (self.cls, keys), [self.factory, *(self.slots[key] for key in keys)]

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        entries = dict(zip(key[1], parts[1:], strict=True))
        made = cls(ctx, key[0], entries, (ctx.path, ctx.node))
        made.factory = parts[0]
        return made


def _settled(ctx: Context, key: Any, action: Callable[[Any], Any]) -> Any:
    """Run `action` on a key with no `Choice` in it."""
    if type(key) is Choice:
        return ctx.split(key, lambda option: _settled(ctx, option, action))
    if type(key) is Scalar and key.known is not None:
        return action(key.known)
    if not isinstance(key, tuple) or not key:
        return action(key)

    def rest(first: Any) -> Any:
        return _settled(ctx, key[1:], lambda tail: action(tuple.__new__(type(key), (first, *tail))))

    return _settled(ctx, key[0], rest)


def _is_fixed(ctx: Context, key: Any) -> bool:
    if isinstance(key, tuple):
        return all(_is_fixed(ctx, part) for part in key)
    if type(key) is Text:
        raise unknown_text()
    if type(key) is Scalar or key is BAD or ctx.python_type(key) is tuple:
        return False
    cls: Any = ctx.python_type(key)
    if cls.__hash__ is None:
        ctx.throw(TypeError, f"unhashable type: '{cls.__name__}'")
    if isinstance(key, Staged) and (cls.__hash__ is not object.__hash__ or type(key) is Dict):
        raise Refusal(f"cannot use this {cls.__name__} as a key", "use a string or a tuple")
    if isinstance(key, Staged) and (not isinstance(key, Store) or key.shared):
        ctx.wanted_constants = True
        raise Refusal(f"cannot tell which {cls.__name__} this key is", "use its name or its index")
    return True


def with_key(ctx: Context, mapping: Any, key: Any, action: Callable[[Any], Any]) -> Any:
    """Run `action` on the constant that a key equals: UNBOUND if it is none of the mapping's."""
    if type(key) is str:
        return action(key)

    def search(key: Any) -> Any:
        if _is_fixed(ctx, key):
            return action(key)
        keys = mapping.candidates(ctx)
        position: Any = len(keys)
        for index, candidate in enumerate(keys):
            found = ctx.truth(ctx.binary("eq", key, candidate))
            position = BAD if found is BAD else ctx.choose(found, index, position)
        if position is BAD:
            return BAD
        if type(position) is int:
            return action([*keys, UNBOUND][position])
        cases = range(len(keys) + 1)
        return flow.switch(ctx, position.value, cases, lambda case: action([*keys, UNBOUND][case]))

    return _settled(ctx, key, search)


def store(ctx: Context, mapping: Any, key: Any, value: Any) -> None:
    """`mapping[key] = value`, or for a set `mapping.add(key)`."""
    if issubclass(mapping.python_type(), Table):
        ctx.call(Table._put, [mapping, key, value])
        return

    if type(key) is str:
        mapping.put(ctx, key, value)
        return

    def put(key: Any) -> None:
        if key is BAD:
            return
        if _is_fixed(ctx, key):
            mapping.put(ctx, key, value)
        elif ctx.eager or type(mapping) is not Dict or mapping.is_outer:
            if mapping.candidates(ctx):
                with_key(ctx, mapping, key, lambda found: put_at(key, found))
            else:
                put_at(key, UNBOUND)
        else:
            ctx.prefer_unrolling(MAX_UNROLLED_KEYS, mapping.made_at)
            ctx.heap.lessons.tables.update(mapping.origins)
            ctx.heap.require(mapping)

    def put_at(key: Any, found: Any) -> None:
        is_new = found is UNBOUND
        mapping.put(ctx, ctx.constant(key, "a new key", floats=False) if is_new else found, value)

    _settled(ctx, key, put)


def set_factory(ctx: Context, mapping: Any, factory: Any) -> None:
    if type(mapping) is Dict:
        mapping.factory = factory
    else:
        mapping.put(ctx, "factory", factory)


def unknown_keys(ctx: Context) -> Refusal:
    ctx.wanted_constants = True
    return Refusal(
        "the keys of this dict or set are known only at run time",
        "return or pass on a list of its items",
    )
