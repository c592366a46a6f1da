"""What a call may change, as it was on entry, so that the call can be run again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adsil.runtime import trees


class Snapshot:
    """The children of every container in a tree, and the elements of some arrays."""

    def __init__(self, tree: object, arrays: Sequence[Any]) -> None:
        self._arrays = [(array, array.copy()) for array in arrays if array.flags.writeable]
        self._nodes: dict[int, tuple[Any, dict[Any, Any]]] = {}
        pending: list[Any] = [tree]
        for node in pending:
            if id(node) not in self._nodes:
                children = dict(trees.parts(node))
                self._nodes[id(node)] = node, children
                classes = set(filter(trees.is_node, set(map(type, children.values()))))
                pending += [child for child in children.values() if type(child) in classes]

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Inside, all is as it was. Afterwards it is as it is now, whatever was done to it."""
        arrays = [(array, array.copy()) for array, _ in self._arrays]
        nodes = [(node, dict(trees.parts(node))) for node, _ in self._nodes.values()]
        _put_back(self._arrays, list(self._nodes.values()))
        try:
            yield
        finally:
            _put_back(arrays, nodes)


def _put_back(arrays: list[tuple[Any, Any]], nodes: list[tuple[Any, dict[Any, Any]]]) -> None:
    for array, elements in arrays:
        array[...] = elements
    for node, children in nodes:
        now = trees.parts(node)
        if list(now) != list(children) or any(now[key] is not children[key] for key in now):
            trees.fill(node, children)
