"""What Python answered in recent calls, so that a remedy can run a function again with no effects.

A guard marks the log before and after the function, and its remedy replays what lies between.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adsil.passes.autodiff.slopes.sites import OBSERVED
from adsil.runtime import call_state
from adsil.runtime.call_state import CallState

Host = Callable[..., Any]
Answer = tuple[Any, ...]
Question = tuple[Any, ...]  # the whole numbers among a call's arguments, and then the rest

_MOST_BYTES = 2**30
_MOST_OLD_BYTES = 2**25  # that are kept once another call starts
_BYTES_PER_ENTRY = 256
_MOST_HELD = 16  # calls


class _Entry(NamedTuple):
    thread: int
    host: str
    question: Question
    answer: Answer
    disturbs: bool
    size: int


class _Log:
    def __init__(self) -> None:
        self.entries: OrderedDict[int, _Entry] = OrderedDict()
        self._serials, self._size, self._lock = itertools.count(1), 0, threading.Lock()

    def add(
        self, host: str, question: Question, answer: Answer, disturbs: bool, room: int = _MOST_BYTES
    ) -> int:
        size = _BYTES_PER_ENTRY + sum(getattr(part, "nbytes", 0) for part in answer)
        with self._lock:
            serial = next(self._serials)
            self.entries[serial] = _Entry(
                threading.get_ident(), host, question, answer, disturbs, size
            )
            self._size += size
            while self._size > room:
                self._size -= self.entries.popitem(last=False)[1].size
        return serial


_log = _Log()
_held: deque[tuple[int, dict[int, Any]]] = deque(maxlen=_MOST_HELD)


def mark(is_start: bool, start: int = 0) -> list[int]:
    """Given its `start`, a call keeps its objects for the remedy of a pullback, which is later."""
    state = call_state.current.get()
    if start and state.objects:
        _held.append((start, state.objects))
    room = _MOST_OLD_BYTES if is_start else _MOST_BYTES
    return [_log.add("", (weakref.ref(state),), (), False, room)]


@dataclass(frozen=True)
class Recorded:
    """`name` is that of the host in a subject, which says whether it only observes."""

    name: str
    host: Host
    disturbs: bool = True  # it may change what another call observes

    def __call__(self, *arguments: Any) -> Any:
        question, answer = _question(self.name, arguments), self.host(*arguments)
        _log.add(self.name, question, _copied(answer), self.disturbs)
        return answer


class Replay:
    """The answers between two marks.

    `starved` says that a run has asked for another, and `ran_out` that its host had some.
    """

    def __init__(self, start: int, stop: int) -> None:
        entries = [entry for n in range(start, stop) if (entry := _log.entries.get(n))]
        self.is_whole = len(entries) == stop - start
        calls = [entry for entry in entries if entry.host and entry.thread == entries[0].thread]
        effects = [call for call in calls if not call.host.startswith(OBSERVED)]
        self._may_ask = self.is_whole and not any(call.disturbs for call in effects)
        self._asked = {call.host for call in calls}
        self._state = _scratch(start, entries[0].question[0]() if self.is_whole else None)
        # A call that only acts, such as one to a logger, may happen any number of times.
        telling = {call.host for call in effects if len(call.answer) != 1 or call.answer[0] != 0}
        self._acting = {call.host for call in effects} - telling
        self._answers: dict[Question, list[Answer]] = defaultdict(list)
        for call in calls:
            if call.host not in self._acting:
                self._answers[self._key(call.host, call.question)].append(call.answer)
        self.rewind()

    def rewind(self) -> None:
        self._counts: Counter[Question] = Counter()
        self.starved = self.ran_out = False
        _replay.set(self)

    def answer(self, name: str, host: Host, arguments: Sequence[Any]) -> Answer:
        key = self._key(name, _question(name, arguments))
        answers, count = self._answers.get(key, []), self._counts[key]
        self._counts[key] += 1
        if count < len(answers):
            return _copied(answers[count])
        if not (self._may_ask and name.startswith(OBSERVED)):
            self.starved |= name not in self._acting
            self.ran_out |= name in self._asked - self._acting
            return (0,)  # that of a call that only acts; for any other, an error
        if not answers:
            token = call_state.current.set(self._state)
            try:
                self._answers[key] = answers = [_copied(host(*arguments))]
            except Exception:  # which is the function's own, unless its call is over
                self.starved |= not self._state.can_rerun
                raise
            finally:
                call_state.current.reset(token)
        return _copied(answers[-1])

    def _key(self, name: str, question: Question) -> Question:
        """An answer that cannot be had again stands, whatever a nudge does to the floats."""
        return name, *question[: None if self._may_ask else 1]

    def is_spent(self) -> bool:
        return all(
            self._counts[key] >= len(answers) or (self._may_ask and key[0].startswith(OBSERVED))
            for key, answers in self._answers.items()
        )


def _scratch(start: int, call: CallState | None) -> CallState:
    """For new questions, whose answers must not be replayed if the call itself is made again."""
    if call is not call_state.current.get():
        state = CallState(can_rerun=False)
        state.objects = dict(_held.copy()).get(start, {})
        return state
    state = CallState(can_rerun=not call.why_not_again())
    state.objects, state.learnt = call.objects, call.learnt
    return state


_replay: ContextVar[Replay] = ContextVar("replay")


def replayed(name: str, host: Host, *arguments: Any) -> Answer:
    return _replay.get().answer(name, host, arguments)


def _question(name: str, arguments: Sequence[Any]) -> Question:
    whole = tuple(value for value in arguments if isinstance(value, int | np.integer))
    rest = arguments if name.startswith(OBSERVED) else ()
    return whole, *((v.shape, hash(v.tobytes())) if isinstance(v, np.ndarray) else v for v in rest)


def _copied(answer: Any) -> Answer:
    return tuple(part.copy() if isinstance(part, np.ndarray) else part for part in answer)
