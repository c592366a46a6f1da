"""Which argument a list, a dict or an object is, where only the running program can tell.

Each carries its `original`: a number that its copies share, or 0. See `adsil.runtime.identities`.
One that the function makes has a serial there, if it may be given back twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from adsil.frontend.core import escapes, flow, serials
from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.refusals import require
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import UNBOUND, Refusal, Scalar
from adsil.frontend.python.objects import construction
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.records import HeapObject
from adsil.ir import ops
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.module import Value
from adsil.ir.types import I64

_GIVEN = "given"  # among the origins of a store that has a number
_on_heap: Local[list[Any]] = Local(lambda _: [])  # the layouts and kinds of the others
_stand_ins: Local[list[tuple[Any, Any]]] = Local(lambda _: [])
_CHANGED = (
    "this gives back a copy of an item of a long list, which is changed later",
    "give back the item's index, or a copy of the item",
)


def number(ctx: Context, node: Any, original: Any) -> None:
    node.original = original
    if isinstance(node, Store):
        node.origins |= {_GIVEN}
    elif heap_kind(node) not in _on_heap(ctx):
        _on_heap(ctx).append(heap_kind(node))


def number_copy(ctx: Context, copy: Any, original: Any) -> None:
    """Of a transform's argument: as the caller's object, or else with a negative number."""
    if isinstance(copy, Store | HeapList | HeapObject):
        known = getattr(original, "original", 0)
        number(ctx, copy, known if type(known) is int and known else -ctx.state.tick())


def numbered_pairs(copies: Sequence[Any], originals: Sequence[Any]) -> list[tuple[Any, Any]]:
    pairs = zip(copies, originals, strict=True)
    return [pair for pair in pairs if isinstance(pair[0], Store | HeapList | HeapObject)]


def heap_kind(node: Any) -> Any:
    """What the lists or objects that are laid out alike share. None if it is not on the heap."""
    if type(node) is HeapList:
        return node.layout
    return node.kind if type(node) is HeapObject else None


def may_be_given(ctx: Context, node: Any) -> bool:
    if isinstance(node, HeapList | HeapObject):
        return heap_kind(node) in _on_heap(ctx)
    return isinstance(node, Store) and _GIVEN in node.origins


def may_be(node: Any, other: Any) -> bool:
    if isinstance(node, Store):
        return isinstance(other, Store) and other.site in node.origins
    return type(node) is type(other) and heap_kind(node) == heap_kind(other)


class Repeats:
    """Gives serials to those parts of one result that may be the same object."""

    def __init__(self) -> None:
        self._met: dict[Any, bool] = {}  # for an origin, whether something from it may be a copy

    def note(self, ctx: Context, node: Any, is_in_list: bool) -> bool:
        """Whether it has one."""
        if not isinstance(node, Store | HeapList | HeapObject):
            return False
        if isinstance(node, Store):
            is_copy, sites = node.shared, {origin: origin for origin in node.origins - {_GIVEN}}
        else:
            is_copy, sites = (
                True,
                {id(node.layout.leader) if type(node) is HeapList else heap_kind(node): None},
            )
        for origin, site in sites.items():
            repeats = is_in_list or origin in self._met
            self._met[origin] = is_copy or self._met.get(origin, False)
            if (
                repeats
                and self._met[origin]
                and (serials.SERIALS, site) not in ctx.attempt.plan.sites
            ):
                ctx.attempt.require_sites([(serials.SERIALS, site), escapes.NUMBERED])
        return type(node.original) is Scalar


def is_known(ctx: Context, original: Any) -> Any:
    """Whether this is the number of an argument."""
    builder, value = ctx.builder, ctx.ir(original, I64)
    tests = builder.cmp("ne", value, 0), builder.cmp("gt", value, serials.FIRST_SERIAL)
    return builder.op(ops.and_, *tests)


def is_numbered(ctx: Context) -> bool:
    return escapes.NUMBERED in ctx.attempt.plan.sites


def one_of(ctx: Context, tag: Value, options: Sequence[Any]) -> Any:
    """`options[tag]`. One that is a `partial` gives its value."""

    def build(position: int) -> Any:
        return options[position]() if type(options[position]) is partial else options[position]

    return flow.usable(ctx, flow.switch(ctx, tag, range(len(options)), build))


def tag_of(builder: Builder, tests: Sequence[Value]) -> Value:
    """The position of the first test that holds, from 1; or else 0."""
    tag: Value = ZERO
    for position, test in reversed([*enumerate(tests, 1)]):
        tag = builder.op(ops.select, test, position, tag)
    return tag


def resolved(
    ctx: Context, copy: Any, original: Value, known: Sequence[tuple[int, Any]], site: Any
) -> Any:
    """A transform's result: one of the `known` objects, or else a copy with a number."""
    builder = ctx.builder
    tag = tag_of(builder, [builder.cmp("eq", original, n) for n, _ in known])
    if copy is UNBOUND:  # only its number has come
        require(ctx, builder.cmp("ne", tag, 0), Refusal("this gives back linked objects"))
        return one_of(ctx, builder.index_op(ops.sub, tag, 1), [node for _, node in known] or [None])
    original, site = builder.op(ops.select, builder.cmp("eq", tag, 0), original, 0), (_GIVEN, site)
    if ctx.position.activation:  # which may make the call again, with the same serials
        original = builder.op(ops.select, is_known(ctx, Scalar(original)), original, 0)
    if site in ctx.attempt.plan.sites:
        require(ctx, builder.cmp("eq", original, 0), Refusal(*_CHANGED))
    number(ctx, copy, Scalar(original))
    if ctx.position.activation:  # or else none of the user's code follows
        _stand_ins(ctx).append((copy, site))
    return one_of(ctx, tag, [copy, *(node for _, node in known)]) if known else copy


def require_unchanged(ctx: Context) -> None:
    """As the program ends. A change to a copy that stands in would not reach the original."""
    for copy, site in _stand_ins(ctx):
        if site not in ctx.attempt.plan.sites and construction.changed(ctx, copy):
            ctx.attempt.require_sites([site])
