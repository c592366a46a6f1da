"""Widening: the least abstract value that fits every value that may arrive at one place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adsil.frontend.core import escapes
from adsil.frontend.core.abstract import (
    NO_FACT,
    AbstractValue,
    Doubt,
    Either,
    Fixed,
    Node,
    Number,
    is_local,
    number_of,
    parts_of,
    same_constant,
)
from adsil.frontend.core.context import Context
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import (
    BAD,
    UNBOUND,
    Choice,
    Fact,
    Marker,
    Part,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    Unusable,
    is_label,
)
from adsil.introspection import is_struct
from adsil.ir.module import Const, Value
from adsil.ir.types import F64

MAX_OPTIONS = 256
_FEW_LABELS = 16
MAX_SELF_NESTING = 4  # of a class's objects within each other, before they count as linked


def too_many_forms() -> Refusal:
    return Refusal(f"this value takes more than {MAX_OPTIONS} forms at run time")


def _is_compound(value: PyValue) -> bool:
    is_whole = isinstance(value, (Marker, Unusable)) or is_struct(type(value))
    return isinstance(value, (tuple, slice, Staged)) and not is_whole


def _options(aval: AbstractValue) -> tuple[AbstractValue, ...]:
    return aval.options if type(aval) is Either else (aval,)


class Widener:
    """The least upper bound of avals. Stores of depth `old` or less are the same on every path.

    With `lasting`, the aval must make sense anywhere, so it names no IR value and no store, and
    its numbers are all run-time ones. A `portable` one must make sense in another function. One
    that `grows` is a loop's.
    """

    def __init__(
        self,
        ctx: Context,
        old: int = -1,
        lasting: bool = False,
        portable: bool = False,
        grows: bool = False,
    ) -> None:
        self.portable = portable or lasting
        self.grows = grows or self.portable
        self.ctx = ctx
        self.old = old
        self.lasting = lasting
        self.again = False  # values that were absorbed earlier must be absorbed once more
        self.growth = 0  # how many options were added
        self._seen: set[int] = set()
        self._inside: list[Store] = []

    def next_path(self) -> None:
        self._seen.clear()

    def absorb(self, aval: AbstractValue | None, value: Part) -> AbstractValue:
        """The narrowest widening of `aval` that fits `value`: `aval` itself if it fits."""
        value = getattr(value, "moved", None) or value if isinstance(value, Store) else value
        cls = type(value)
        if cls is Value or cls is Const:
            return value.type  # type: ignore[no-any-return]
        if cls is Fact:
            return self._fact(aval, value)
        if cls is Choice:
            options = [value.options[index] for index in value.possible]
            if len(options) > _FEW_LABELS and all(map(is_label, options)):
                return self._labels(aval, options)
            for option in options:
                aval = self.absorb(aval, option)
            assert aval is not None
            return aval
        if type(aval) is Fixed and (aval.value is BAD or type(aval.value) is Unusable):
            return aval
        if value is BAD or cls is Unusable:
            return Fixed(value)
        try:
            return self._option(aval, value)
        except Refusal as refusal:
            return Fixed(Unusable(refusal))

    def _labels(self, aval: AbstractValue | None, labels: list[PyValue]) -> AbstractValue:
        """All at once, and however many, since they are only the values of a tag."""
        if type(aval) is Fixed and is_label(aval.value) and not (self.lasting or self.grows):
            labels, aval = [*labels, aval.value], None  # so that the many keep their tags
        aval = self.absorb(aval, labels[0])
        if type(aval) is Fixed and not is_label(aval.value):  # it has been refused
            return aval
        options = _options(aval)
        known = {o.value for o in options if type(o) is Fixed and is_label(o.value)}
        new = [Fixed(label) for label in dict.fromkeys(labels) if label not in known]
        self.growth += len(new)
        return Either((*options, *new)) if new else aval

    def _fact(self, aval: AbstractValue | None, fact: Fact) -> AbstractValue:
        if self.portable and is_local(fact):
            fact = NO_FACT
        if aval is None:
            return fact
        assert type(aval) is Fact
        return aval if aval.value is None or aval == fact else NO_FACT

    def _option(self, aval: AbstractValue | None, value: PyValue) -> AbstractValue:
        options = () if aval is None else _options(aval)
        index, widened = self._fit(options, value)
        if aval is not None and index < len(options) and widened is options[index]:
            return aval
        if index == len(options) > 0:
            self.growth += 1
            if index >= MAX_OPTIONS and value is not None and value is not UNBOUND:
                raise too_many_forms()
        merged = [*options[:index], widened, *options[index + 1 :]]
        if type(widened) is Node and isinstance(value, Store):
            kept = [o for o in merged if not (type(o) is Fixed and _related(o.value, value))]
            self.again |= len(kept) < len(merged)
            merged = kept
        return merged[0] if len(merged) == 1 else Either(tuple(merged))

    def _fit(self, options: Sequence[AbstractValue], value: PyValue) -> tuple[int, AbstractValue]:
        """Which option takes the value, perhaps a new one, and what that option becomes."""
        number = number_of(value)
        if number is not None:
            return self._fit_number(options, value, number)
        by_parts = _is_compound(value)
        if isinstance(value, Store) and value.born.depth <= self.old:
            by_parts = any(
                o.cls is type(value) and _may_hold(o, value)
                if type(o) is Node
                else type(o) is Fixed and o.value is not value and _related(o.value, value)
                for o in options
            )
        if not by_parts:
            for index, option in enumerate(options):
                if type(option) is Fixed and same_constant(option.value, value):
                    return index, option
            return len(options), Fixed(value)
        for option in options if isinstance(value, Staged) else ():
            if type(option) is Node:
                value.meet(self.ctx, option, self.grows)
            elif type(option) is Fixed and _meets_heap_list(option.value, value):
                escapes.escape(self.ctx, option.value)
        key, parts = parts_of(self.ctx, value)
        for index, option in enumerate(options):
            if type(option) is Node and option.cls is type(value) and option.key == key:
                return index, self._node(option, value, key, parts)
        return len(options), self._node(None, value, key, parts)

    def _fit_number(
        self, options: Sequence[AbstractValue], value: PyValue, number: Number
    ) -> tuple[int, AbstractValue]:
        for index, option in enumerate(options):
            if type(option) is Fixed and same_constant(option.value, value):
                return index, option
            old = number_of(option.value) if type(option) is Fixed else option
            if type(old) is Number and old.merges_with(number):
                mixed = old.mixed or number.mixed or old.type is not number.type
                python = max(old.python, number.python, Doubt(old.numpy != number.numpy))
                new = Number(F64 if mixed else old.type, old.numpy or number.numpy, mixed, python)
                new = self._as_kept(new)
                return index, option if new == option else new
        is_run_time = self.lasting or type(value) is Scalar
        return len(options), self._as_kept(number) if is_run_time else Fixed(value)

    def _as_kept(self, number: Number) -> Number:
        """A flag would double the size of a list, so the heap has none until one is needed."""
        drops = number.python and self.lasting and not self.ctx.attempt.plan.keeps_classes
        return replace(number, python=Doubt.LOST) if drops else number

    def _node(self, node: Node | None, value: Part, key: Any, parts: Sequence[Part]) -> Node:
        origins, shared = (node.origins, node.shared) if node else (frozenset(), False)
        is_store = isinstance(value, Store)
        if is_store:
            origins = origins | value.origins
            shared = self._is_shared(value) or shared
            self._inside.append(value)
        try:
            before = node.parts if node else [None] * len(parts)
            after = tuple(map(self.absorb, before, parts))
        finally:
            if is_store:
                self._inside.pop()
        if node and (origins, shared, *map(id, after)) == (
            node.origins,
            node.shared,
            *map(id, before),
        ):
            return node
        return Node(type(value), key, after, origins, shared)

    def _is_shared(self, store: Store) -> bool:
        kin = [outer for outer in self._inside if _related(outer, store)]
        if store in kin or (len(kin) >= MAX_SELF_NESTING and store.python_type() is store.site):
            escapes.escape(self.ctx, store)
        shared = store.shared or id(store) in self._seen
        self._seen.add(id(store))
        return shared or store.born.depth <= self.old or self.portable


def _related(a: PyValue, b: Store) -> bool:
    return type(a) is type(b) and a.python_type() is b.python_type()


def _meets_heap_list(old: PyValue, new: PyValue) -> bool:
    """Whether a list that the compiler holds meets one on the heap."""
    is_list = isinstance(old, Store) and old.python_type() is list is new.python_type()
    return is_list and not isinstance(new, Store)


def _may_hold(node: Node, store: Store) -> bool:
    return not isinstance(node.key, tuple) or node.key[:1] == (store.python_type(),)
