"""Writes a call's changes back, and keeps those that another thread has made meanwhile.

Each function takes the keys and the children as the call read them, and the contents as it left
them. It gives a description of what both have changed, if anything.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from adsil.introspection import CONTENTS, Unset, container_base, peek
from adsil.runtime import trees
from adsil.runtime.bindings import bound, rebind

_END = (object(),)
_BY_VALUE = (int, float, complex, str, np.generic)


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if isinstance(a, float | np.floating):
        return bool(a == b and (a or math.copysign(1, a) == math.copysign(1, b))) or (
            a != a and b != b
        )
    return isinstance(a, _BY_VALUE) and bool(a == b)


def merge(node: Any, keys: Sequence[Any] | None, before: Sequence[Any], after: Any) -> str | None:
    # Python switches threads only at calls and loops, so none comes between an `in` and its write.
    if keys is None:
        if False in map(is_, chain(node, _END), chain(before, _END)):
            return _merge_list(node, before, after)
        node[:] = after
        return None
    table = node if type(node) in trees.DICTS else peek(node, "__dict__", {})
    has_its_keys = tuple(table) == keys and len(after) == len(keys) and all(map(is_, after, keys))
    if has_its_keys and False not in map(is_, chain(table.values(), _END), chain(before, _END)):
        table |= after
        return None
    return _merge_table(node, keys, before, after)


def _merge_table(node: Any, keys: Sequence[Any], before: Sequence[Any], after: Any) -> str | None:
    old, cls = dict(zip(keys, before, strict=True)), type(node)
    added = [key for key in after if key not in old]
    in_order = _is_same(tuple(after), (*(key for key in old if key in after), *added))
    if container_base(cls) or not in_order:
        if not _is_same(_listed(trees.parts(node), cls), _listed(old, cls)):
            return f"a {cls.__name__}"
        trees.fill(node, after)
        return None
    conflict = None
    for key in (*old, *added):
        was, new = old.get(key, Unset), after.get(key, Unset)
        if _is_same(was, new):
            continue
        if not _is_same(was, node.get(key, Unset) if cls in trees.DICTS else bound(node, key)):
            conflict = trees.child_path(f"a {cls.__name__}'s ", cls, key)
        elif cls not in trees.DICTS:
            _set_field(node, key, new)
        elif new is Unset:
            del node[key]
        else:
            node[key] = new
    return conflict


def _listed(children: Mapping[Any, Any], cls: type) -> tuple[Any, ...]:
    items = trees.parts(children[CONTENTS]) if container_base(cls) else {}
    return *(pair for pair in children.items() if pair[0] != CONTENTS), *items.items()


def _set_field(node: Any, name: str, value: Any) -> None:
    """Past any property of that name."""
    rebind(node if name in trees.slot_names(type(node)) else vars(node), name, value)


def _merge_list(node: list[Any], before: Sequence[Any], after: list[Any]) -> str | None:
    """Either may add items at the end. Any other change of length must be the only change."""
    if len(node) < len(before):
        return "a list"
    changed = [
        n for n, (was, new) in enumerate(zip(before, after, strict=False)) if not _is_same(was, new)
    ]
    moves = len(after) != len(before) and (changed or len(after) < len(before))
    checked = range(len(before)) if moves else changed
    if not all(node[n] is before[n] or _is_same(node[n], before[n]) for n in checked):
        return "a list"
    if moves:
        node[: len(before)] = after
        return None
    for n in changed:
        node[n] = after[n]
    node += after[len(before) :]
    return None


def merge_end(node: list[Any], keys: None, before: Sequence[Any], after: list[Any]) -> None:
    node += after


def merge_variable(
    holder: Any, name: str, keys: None, before: Sequence[Any], after: Sequence[Any]
) -> str | None:
    if _is_same(before[0], after[0]):
        return None
    if not _is_same(before[0], bound(holder, name)):
        return name.replace("cell_contents", "a variable")
    rebind(holder, name, after[0])
    return None


def merge_array(original: Any, before: Any, after: Any) -> None:
    """For an array that was passed as a copy."""
    np.copyto(original, after, where=differing(before, after))


def differing(a: Any, b: Any) -> Any:
    """Where two arrays have other bits."""
    bits = f"u{a.itemsize}"
    return a.view(bits) != b.view(bits)


def require_merged(*conflicts: str | None) -> None:
    for what in filter(None, conflicts):
        raise RuntimeError(
            f"{what} was changed by a compiled call, and meanwhile by another thread or by Python. "
            "The call's change is dropped: hold a lock around the whole call"
        )
