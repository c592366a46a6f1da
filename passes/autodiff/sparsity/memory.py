"""Persistent memory: the buffers hold one version, and a tree of logs leads to the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from adsil.passes.autodiff.sparsity.index_sets import EMPTY
from adsil.passes.autodiff.sparsity.values import Abstract, Buffer, Unknown, View, join

# For each cell that differs between two versions: its buffer, and what it held in the first.
Changes = dict[tuple[int, int], tuple[Buffer, Abstract]]


class Version:
    """The memory of one path: its parent's, after the writes in `log`."""

    __slots__ = ("depth", "log", "parent")

    def __init__(self, parent: Version | None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.log: list[tuple[Buffer, int, Abstract, Abstract]] = []


class Memory:
    """Writes are logged only while some path is `waiting` for its own version."""

    def __init__(self) -> None:
        self.version = Version(None)
        self.waiting = 0

    def allocate(self, shape: Sequence[int], cells: Iterable[Abstract]) -> View:
        view = View(Buffer(cells, self.version), 0, shape)
        view.buffer.has_inputs = any(type(c) is Unknown and c.inputs for c in view.buffer)
        return view

    def write(self, buffer: Buffer, address: int, value: Abstract) -> None:
        if self.waiting and buffer.birth is not self.version:  # else no other path can see it
            self.version.log.append((buffer, address, buffer[address], value))
        if type(value) is Unknown and value.inputs is not EMPTY:
            buffer.has_inputs = True
        buffer[address] = value

    def snapshot(self) -> Version:
        """The present version, which later writes leave as it is."""
        kept, self.version = self.version, Version(self.version)
        return kept

    def release(self, count: int) -> None:
        """This many paths wait no longer."""
        self.waiting -= count
        if not self.waiting:
            self.version = Version(None)  # frees the logs

    def restore(self, target: Version) -> Changes:
        changes: Changes = {}
        here, there, descent = self.version, target, []
        while here is not there:
            if here.depth >= there.depth:
                for buffer, address, old, _ in reversed(here.log):
                    changes.setdefault((id(buffer), address), (buffer, buffer[address]))
                    buffer[address] = old
                assert here.parent is not None
                here = here.parent
            else:
                descent.append(there)
                assert there.parent is not None
                there = there.parent
        for version in reversed(descent):
            for buffer, address, _, new in version.log:
                changes.setdefault((id(buffer), address), (buffer, buffer[address]))
                buffer[address] = new
        self.version = Version(target)
        return changes

    def merge(self, versions: Sequence[Version], origins: int) -> None:
        """Go on from the join of these, which on this call is the last."""
        self.restore(versions[0])
        others: Changes = {}
        for version in versions[1:]:
            for cell, (buffer, before) in self.restore(version).items():
                earlier = others[cell][1] if cell in others else None
                others[cell] = buffer, join(before, earlier, origins)
        for (_, address), (buffer, other) in others.items():
            self.write(buffer, address, join(buffer[address], other, origins))
