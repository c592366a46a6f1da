"""What a function did to its copies of lists, dicts and objects, for the originals to undergo."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from adsil.api.staging.packing import Packed, Packer, parts, tuple_of
from adsil.frontend.context import Context
from adsil.frontend.values import UNBOUND, Choice, Refusal
from adsil.runtime import trees


def changes_list(path: str) -> Refusal:
    return Refusal(
        f"cannot change the items of {path}, whose length is known only at run time",
        "keep the numbers in an array, or return the new values",
    )


def _can_change(ctx: Context, copy: Any) -> bool:
    return not isinstance(copy, tuple | Choice) and trees.is_node(ctx.python_type(copy))


def pack(
    ctx: Context, result: Any, path: str, copies: Sequence[Any], originals: Sequence[Any]
) -> Packed:
    """The pair of `result` and, for each copy that has changed, its position and its contents.

    Wherever those hold one of the copies, the skeleton has the original.
    """
    pairs = zip(copies, originals, strict=True)
    known = {id(copy): original for copy, original in pairs if _can_change(ctx, copy)}
    packer = Packer(ctx, known)
    skeleton = packer.add(result, path)
    changes = [
        tuple_of([("constant", position), packer.add_contents(copy, "an argument")])
        for position, copy in enumerate(copies)
        if id(copy) in known and ctx.changed(copy)
    ]
    return packer.finish(tuple_of([skeleton, tuple_of(changes)]))


def apply(ctx: Context, originals: Sequence[Any], changes: Sequence[tuple[int, Any]]) -> None:
    for position, contents in changes:
        original = originals[position]
        cls = ctx.python_type(original)
        if sum(other is original for other in originals) > 1:
            message = f"this changes a {cls.__name__} that it is given twice, with two tangents"
            raise Refusal(message, "pass a copy for one of the two")
        ctx.split(contents, partial(_refill, ctx, original, cls))


def _refill(ctx: Context, original: Any, cls: type, contents: Any) -> None:
    if issubclass(cls, list | dict):
        ctx.call(ctx.getattr(original, "clear"))
        ctx.call(ctx.getattr(original, "extend" if cls is list else "update"), [contents])
        return
    children = parts(ctx, contents) or {}
    for name, child in (dict.fromkeys(ctx.fields(original) or (), UNBOUND) | children).items():
        original.put(ctx, name, child)
