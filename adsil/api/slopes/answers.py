"""What Python answered in recent calls, so that a remedy can run a function again with no effects.

A guard marks the log before and after the function, and its remedy replays what lies between.
"""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Host = Callable[..., Any]
Answer = tuple[Any, ...]

_MOST_BYTES = 2**30
_MOST_OLD_BYTES = 2**25  # that are kept once another call starts
_BYTES_PER_ENTRY = 256


class _Entry(NamedTuple):
    thread: int
    host: str
    answer: Answer
    size: int


class _Log:
    def __init__(self) -> None:
        self.entries: OrderedDict[int, _Entry] = OrderedDict()
        self._serials, self._size, self._lock = itertools.count(), 0, threading.Lock()

    def add(self, host: str, answer: Answer, room: int = _MOST_BYTES) -> int:
        size = _BYTES_PER_ENTRY + sum(getattr(part, "nbytes", 0) for part in answer)
        with self._lock:
            serial = next(self._serials)
            self.entries[serial] = _Entry(threading.get_ident(), host, answer, size)
            self._size += size
            while self._size > room:
                self._size -= self.entries.popitem(last=False)[1].size
        return serial


_log = _Log()


def mark(is_start: bool) -> list[int]:
    return [_log.add("", (), _MOST_OLD_BYTES if is_start else _MOST_BYTES)]


@dataclass(frozen=True)
class Recorded:
    name: str
    host: Host

    def __call__(self, *arguments: Any) -> Any:
        answer = self.host(*arguments)
        _log.add(self.name, _copied(answer))
        return answer


class Replay:
    """The answers between two marks. `starved` says that a run has asked for one too many."""

    def __init__(self, start: int, stop: int) -> None:
        entries = [entry for n in range(start, stop) if (entry := _log.entries.get(n))]
        self.is_whole = len(entries) == stop - start
        self._answers: dict[str, list[Answer]] = defaultdict(list)
        for entry in entries:
            if entry.host and entry.thread == entries[0].thread:
                self._answers[entry.host].append(entry.answer)
        # A call that only acts, such as one to a logger, may happen any number of times.
        self._acting = {
            host
            for host, answers in self._answers.items()
            if all(len(answer) == 1 and answer[0] == 0 for answer in answers)
        }
        for host in self._acting:
            del self._answers[host]
        self.rewind()

    def rewind(self) -> None:
        self._remaining = {host: iter(answers) for host, answers in self._answers.items()}
        self.starved = False
        _replay.set(self)

    def answer(self, host: str) -> Answer:
        if (answer := next(self._remaining.get(host, iter(())), None)) is None:
            self.starved |= host not in self._acting
            return (0,)  # that of a call that only acts; for any other, an error
        return _copied(answer)

    def is_spent(self) -> bool:
        return all(next(self._remaining[host], None) is None for host in self._answers)


_replay: ContextVar[Replay] = ContextVar("replay")


def replayed(host: str) -> Answer:
    return _replay.get().answer(host)


def _copied(answer: Any) -> Answer:
    return tuple(part.copy() if isinstance(part, np.ndarray) else part for part in answer)
