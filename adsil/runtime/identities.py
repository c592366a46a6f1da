"""Gives the caller's own objects back, where compiled code has moved them about as copies.

Each such copy has the id of its original in a hidden field.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from adsil.introspection import ORIGINAL, peek
from adsil.runtime import trees
from adsil.runtime.copies import Copy


def by_id(roots: Iterable[Any]) -> dict[int, Any]:
    return {id(thing): thing for thing in trees.reachable(tuple(roots))}


def restore(result: Any, changed: Iterable[Any], originals: dict[int, Any]) -> Any:
    """The result, in which and in what has `changed` each copy gives way to an equal original."""
    contents, done = Copy(None, None).contents, dict[int, tuple[Any, Any]]()

    def visit(node: Any) -> Any:
        if id(node) in done or not trees.is_node(type(node)):
            return done.get(id(node), (node, node))[1]
        done[id(node)] = node, node
        original = originals.get(peek(node, "__dict__", {}).pop(ORIGINAL, None))
        before = dict(trees.parts(node))
        after = {key: visit(child) for key, child in before.items()}
        whole = node
        if any(after[key] is not child for key, child in before.items()):
            whole = (
                trees.make(type(node), after)
                if isinstance(node, tuple)
                else trees.fill(node, after)
            )
        is_same = original is not None and contents(original) == contents(whole)
        done[id(node)] = node, original if is_same else whole
        return done[id(node)][1]

    for node in changed:
        visit(node)
    return visit(result)
