"""What a call keeps in Python: the objects that it holds, and what its calls there gave.

A call may be abandoned half way and made again with other code. The second run is then given the
first one's answers, so that each effect happens once.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

MAX_BYTES = 256 << 20  # of answers; a call that passes this cannot be made again
MAX_RUNS = 500
_ENTRY_BYTES = 300
_LOOK_AHEAD = 256  # the lanes of a vmap may come in another order

_numbers = itertools.count(1)
Entries = dict[str, deque[tuple[Hashable, Any]]]


class CallState:
    def __init__(self, can_rerun: bool = True) -> None:
        self.can_rerun = can_rerun
        self.objects: dict[int, Any] = {}
        self.kept: list[Any] = []  # each a `copies.Kept`, by its ticket
        self.shown: list[AbstractContextManager[None]] = []  # around the next call in Python
        self.originals: tuple[Any, ...] = ()  # the caller's objects that Python may be given
        self.has_acted = False
        self.in_python: object = None  # something new for each call there, while it lasts
        self.is_overtaken = False  # another thread has changed what this run is changing
        self.was_overtaken = False  # so the run ended after its last call in Python
        self.delivered = 0  # the prints and taps that this run has come to
        self.learnt: list[Callable[[], None]] = []  # each takes a lesson back
        self._entries: Entries = {}
        self._replayed: Entries = {}
        self._bytes = self._runs = 0
        self._stop: type[BaseException] | None = None  # what ends a rehearsal

    def hold(self, thing: object) -> int:
        number = next(_numbers)
        self.objects[number] = thing
        return number

    def record(self, place: str, arguments: Hashable, answer: Any, size: int) -> None:
        self._bytes += size + _ENTRY_BYTES
        if self.can_rerun and self._bytes <= MAX_BYTES:
            self._entries.setdefault(place, deque()).append((arguments, answer))
        else:
            self._entries.clear()

    def replay(self, place: str, arguments: Hashable) -> Any:
        """What an earlier run got here, or None. Other code may round the arguments otherwise."""
        entries = self._replayed.get(place)
        if not entries and self._stop:
            raise self._stop
        if not entries:
            return None
        ahead = enumerate(itertools.islice(entries, _LOOK_AHEAD))
        position = next((n for n, entry in ahead if entry[0] == arguments), 0)
        answer = entries[position][1]
        del entries[position]
        if self._stop and self.was_overtaken and not any(self._replayed.values()):
            raise self._stop
        return answer

    def why_not_again(self) -> str:
        if not self.can_rerun or self._runs >= MAX_RUNS:
            return "this code cannot be compiled again here"
        if self.has_acted and self._bytes > MAX_BYTES:
            return "too much has happened to compile again now; the next call will allow for it"
        return ""

    def again(self) -> CallState:
        """A state in which the calls that this run has made so far are all replayed."""
        twin = CallState()
        twin.objects, twin.kept, twin.has_acted = self.objects, self.kept, self.has_acted
        twin._replayed = {place: entries.copy() for place, entries in self._entries.items()}
        return twin

    def rehearsal(self, stop: type[BaseException]) -> CallState:
        """As `again`, but `stop` is raised where this run's calls end."""
        twin = self.again()
        twin._stop, twin.was_overtaken = stop, self.was_overtaken
        return twin

    def rewind(self) -> None:
        self.was_overtaken = False
        for place, entries in self._replayed.items():
            self._entries.setdefault(place, deque()).extend(entries)
        self._replayed = self._entries if self.has_acted else {}
        self._entries, self._bytes, self.delivered = {}, 0, 0
        self._runs += 1


# Code that a tool runs by itself has no call around it, and shares this one.
current = ContextVar("state", default=CallState(can_rerun=False))  # noqa: B039
_resumed: ContextVar[CallState | None] = ContextVar("resumed", default=None)


new_state: ContextVar[Callable[[], CallState]] = ContextVar("new_state", default=CallState)


def held(number: float) -> Any:
    return current.get().objects[int(number)]


@contextmanager
def resuming(state: CallState | None) -> Iterator[None]:
    """The run that starts inside carries on with this state."""
    token = _resumed.set(state)
    try:
        yield
    finally:
        _resumed.reset(token)


def run_with_state(call: Callable[..., Any], *arguments: Any) -> tuple[Any, CallState]:
    state = _resumed.get() or new_state.get()()
    tokens = current.set(state), _resumed.set(None), new_state.set(CallState)
    try:
        return call(*arguments), state
    finally:
        current.reset(tokens[0])
        _resumed.reset(tokens[1])
        new_state.reset(tokens[2])
