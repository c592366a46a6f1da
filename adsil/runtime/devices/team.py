"""What threads and ranks have in common: shares, rounds, and how their parts are put together.

Workers meet in *rounds*. Each brings a message: its part of a collective, its results, or its
failure. So a worker that has failed or finished is noticed, and nobody waits for it.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from adsil.ir.ops.mapping import WHOLE
from adsil.runtime.thread_state import this_thread

Settings = Mapping[str, Any]
Worker = Callable[..., Sequence[Any]]

FINISHED = "finished"

_launches = itertools.count(1)


class Stopped(BaseException):
    """Ends a worker because another has failed."""


class Message(NamedTuple):
    """`subject` is FINISHED or the place of a collective. `first` is the sender's first device."""

    subject: str
    first: int
    content: Any


class Launch:
    """One run of a pmap."""

    def __init__(self, settings: Settings, worker: Worker, count: int, args: Sequence[Any]) -> None:
        self.settings, self.worker, self.count, self._args = settings, worker, count, args
        self.number: int = memberships()[0].launch.number if memberships() else next(_launches)
        self.tap_lock = threading.RLock()  # a tap need not be safe for threads

    def shares(self, workers: int) -> list[range]:
        """As even as can be, and empty only if the axis is."""
        workers = max(1, min(workers, self.count))
        edges = [self.count * n // workers for n in range(workers + 1)]
        return [range(*pair) for pair in itertools.pairwise(edges)]

    def arguments(self, share: range) -> list[Any]:
        return [
            np.asarray(arg if axis == WHOLE else _cut(arg, axis, share), order="C")
            if isinstance(arg, np.ndarray)
            else arg
            for arg, axis in zip(self._args, self.settings["split"], strict=True)
        ]

    def join(self, results: Sequence[Sequence[Any]]) -> list[Any]:
        return [
            _total(parts) if axis == WHOLE else _joined(parts, axis, "a result")
            for axis, *parts in zip(self.settings["joined"], *results, strict=True)
        ]


class Member:
    """One worker's part in a launch. `threads` is how many a pmap inside it may use."""

    def __init__(self, launch: Launch, share: range, outer: Sequence[Member], threads: int) -> None:
        self.launch, self.share, self.threads = launch, share, threads
        self._memberships = (*outer, self)

    def meet(self, message: Message) -> Sequence[Message]:
        """Every worker's message of this round, in order. Raises `Stopped` if one has failed."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise `Stopped` if another worker has failed."""
        raise NotImplementedError

    def tell_other_processes(self, function: Callable[..., None], *args: Any) -> None:
        """Have each call a function by the end of the launch, with its number and then `args`."""

    def work(self) -> Sequence[Any]:
        before, outer_check = memberships(), getattr(this_thread, "check", None)

        def check() -> None:
            self.check()
            if outer_check:
                outer_check()

        this_thread.memberships, this_thread.check = self._memberships, check
        share, team = self.share, len(self._memberships) - 1
        try:
            return self.launch.worker(team, share.start, len(share), *self.launch.arguments(share))
        except Exception as error:
            some = f"one of the devices {share.start} to {share.stop - 1}"
            error.add_note(f"on device {share.start}" if len(share) == 1 else f"on {some}")
            raise
        finally:
            this_thread.memberships, this_thread.check = before, outer_check

    def exchange(self, settings: Settings, array: Any) -> Any:
        subject = f"{settings['place']} {array.dtype} {array.ndim} {'sum' in settings}"
        messages = self.meet(Message(subject, self.share.start, array.copy()))
        for other in messages:
            if other.subject != subject:
                raise RuntimeError(
                    f"device {other.first} does not reach this collective, which every device must"
                )
        axis, parts = settings["axis"], [message.content for message in messages]
        return (
            _sum_in_order(parts, axis) if "sum" in settings else _joined(parts, axis, "this array")
        )


def memberships() -> Sequence[Member]:
    """This thread's part in each launch that it is inside, outermost first."""
    return getattr(this_thread, "memberships", ())


def _cut(array: Any, axis: int, share: range) -> Any:
    return array[(*[slice(None)] * axis, slice(share.start, share.stop))]


def _require_alike(parts: Sequence[Any], axis: int, what: str) -> None:
    for part in parts:
        for other, (a, b) in enumerate(zip(parts[0].shape, part.shape, strict=True)):
            if a != b and other != axis:
                raise ValueError(f"{what} has size {a} in one device and {b} in another")


def _joined(parts: Sequence[Any], axis: int, what: str) -> Any:
    _require_alike(parts, axis, what)
    return np.concatenate(parts, axis)


def _total(parts: Sequence[Any]) -> Any:
    with np.errstate(all="ignore"):
        return reduce(np.add, parts)


def _sum_in_order(parts: Sequence[Any], axis: int) -> Any:
    """From the first device to the last, however they are shared out. The axis stays, of size 1."""
    first = parts[0]
    if first.dtype == np.float64 and 0 < first.shape[axis] ** 2 <= first.size:  # few, long rows
        _require_alike(parts, axis, "this array")
        return _total([_cut(p, axis, range(n, n + 1)) for p in parts for n in range(p.shape[axis])])
    array = _joined(parts, axis, "this array")
    if array.dtype != np.float64 or not array.shape[axis]:  # an integer's overflow is an error
        return np.array(array.astype(object).sum(axis, keepdims=True), array.dtype)
    with np.errstate(all="ignore"):
        return np.add.accumulate(array, axis).take([-1], axis)
