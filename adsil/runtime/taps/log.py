"""`TapLog`: keeps taps, and puts the devices' records back together as one device's."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from adsil.runtime import trees

# A log is known to the other ranks by where it was made, and how many were made there before it.
_Name = tuple[str, int, int]
_logs: WeakValueDictionary[_Name, TapLog] = WeakValueDictionary()
_made: Counter[tuple[str, int]] = Counter()


class _Device(NamedTuple):
    number: int
    size: int
    axis: int  # how many axes of lanes lie outside its own


class _Entry(NamedTuple):
    value: Any
    live: Any  # which of the value's lanes are there
    devices: tuple[_Device, ...]  # outermost first
    place: tuple[float, ...]  # in program order
    launch: int = 0


class TapLog:
    """A tap that keeps what it is given. `records` has this process's `(value, transforms)`."""

    def __init__(self) -> None:
        self.records: list[tuple[Any, Any]] = []
        self._entries: list[_Entry] = []
        caller = sys._getframe(1)
        place = caller.f_code.co_name, caller.f_lineno
        _made[place] += 1
        self._name = (*place, _made[place])
        _logs[self._name] = self

    def __call__(self, value: Any, transforms: Sequence[Any] = (), device: int = 0) -> None:
        self.records.append((value, tuple(transforms)))
        entry = _entry(value, transforms)
        if entry.devices:
            from adsil.runtime.devices.team import memberships

            for member in memberships():
                entry = entry._replace(launch=member.launch.number)
                member.tell_other_processes(_receive, self._name, entry)
        self._entries.append(entry)

    def __adsil_call__(self, *_: Any) -> NoReturn:
        from adsil.frontend.core.values import Refusal

        raise Refusal("compiled code cannot call a TapLog", "write adsil.id_tap(log, x)")

    def merged(self) -> list[Any]:
        """The tapped values in program order, each stacked over the mapped axes, outermost first.

        Where only some lanes or devices made a tap, its leaves are masked arrays.
        """
        launches = groupby(self._entries, lambda entry: entry.launch)
        return [_masked(entry) for _, some in launches for entry in _merge(list(some))]


def _receive(launch: int, name: _Name, entry: _Entry) -> None:
    if name in _logs:
        _logs[name]._entries.append(entry._replace(launch=launch))


def _entry(value: Any, transforms: Sequence[Any]) -> _Entry:
    devices, sizes = [], list[int]()
    for kind, settings in reversed(transforms):
        if kind == "pmap":
            devices.append(_Device(settings["device"], settings["size"], len(sizes)))
        elif kind == "batch":
            sizes.append(settings["mask"].shape[-1])
    delivery, live = getattr(transforms, "delivery", None), np.ones(sizes, bool)
    if delivery is None:
        return _Entry(value, live, tuple(devices), (0, 0))
    whole, live = delivery.in_full()
    reversals = sum(kind == "transpose" for kind, _ in transforms)
    place = reversals, delivery.tap.site * (-1) ** reversals
    return _Entry(whole if value is delivery.value else value, live, tuple(devices), place)


def _merge(entries: list[_Entry]) -> list[_Entry]:
    merged: list[_Entry] = []
    for size, group in groupby(entries, lambda e: e.devices[0].size if e.devices else 0):
        if not size:
            merged += group
            continue
        own: list[list[_Entry]] = [[] for _ in range(size)]
        axes = {}
        for entry in group:
            own[entry.devices[0].number].append(entry._replace(devices=entry.devices[1:]))
            axes[entry.place] = entry.devices[0].axis
        for step in _in_step([_merge(some) for some in own]):
            merged.append(_stack(step, axes[next(filter(None, step)).place]))
    return merged


def _in_step(sequences: list[list[_Entry]]) -> list[list[_Entry | None]]:
    """Line up the devices' taps as vmap would: the earliest place goes first, and a device that has
    come round a loop waits at the latest place from which any device did so.
    """
    ends: dict[tuple[float, ...], tuple[float, ...]] = {}
    for before, after in (pair for sequence in sequences for pair in pairwise(sequence)):
        if after.place <= before.place:
            ends[after.place] = max(ends.get(after.place, ()), (*before.place, 1))
    queues = [
        deque(
            (ends[entry.place] if n and entry.place <= some[n - 1].place else entry.place, entry)
            for n, entry in enumerate(some)
        )
        for some in sequences
    ]
    steps = []
    while any(queues):
        heads = [(queue[0][0], queue[0][1].place) if queue else None for queue in queues]
        first = min(head for head in heads if head)
        turn = zip(queues, heads, strict=True)
        steps.append([queue.popleft()[1] if head == first else None for queue, head in turn])
    return steps


def _stack(step: list[_Entry | None], axis: int) -> _Entry:
    some = next(filter(None, step))
    absent = some._replace(live=np.zeros_like(some.live))
    entries = [entry or absent for entry in step]

    def stack(*leaves: Any) -> Any:
        if len({np.shape(leaf) for leaf in leaves}) > 1:
            raise ValueError("the devices tapped arrays of different shapes: see TapLog.records")
        return np.stack(leaves, axis)

    value = _map(stack, [entry.value for entry in entries])
    return some._replace(value=value, live=np.stack([entry.live for entry in entries], axis))


def _masked(entry: _Entry) -> Any:
    def mask(leaf: Any) -> Any:
        absent = np.expand_dims(~entry.live, tuple(range(entry.live.ndim, np.ndim(leaf))))
        absent = np.broadcast_to(absent, np.shape(leaf)).copy()
        return np.ma.masked_array(np.where(absent, np.zeros_like(leaf), leaf), absent)

    return entry.value if entry.live.all() else _map(mask, [entry.value])


def _map(function: Callable[..., Any], alike: list[Any]) -> Any:
    """A tree of `function` of the trees' numbers and arrays."""
    first = alike[0]
    if not trees.is_node(first.__class__):
        return (
            function(*alike) if isinstance(first, np.ndarray | np.generic | int | float) else first
        )
    children = [trees.parts(tree) for tree in alike]
    if any(other.keys() != children[0].keys() for other in children):
        raise ValueError("the devices tapped lists of different lengths: see TapLog.records")
    mapped = {key: _map(function, [other[key] for other in children]) for key in children[0]}
    return trees.make(type(first), mapped)
