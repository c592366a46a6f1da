"""A journal of a call's effects in Python, so that a tool can run the call again without them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import field
from typing import Any

import numpy as np

from adsil.runtime.call_state import CallState, new_state
from adsil.structs import dataclass

Answers = tuple[Any, ...]
# Stands in for a host that has effects. It takes the host's place in the source, whether anything
# comes back from it, its arguments, and a function that makes the real call.
Interceptor = Callable[[Hashable, bool, Sequence[Any], Callable[[], Answers]], Answers]

interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)


@contextmanager
def _intercepting(
    intercept: Interceptor | None, states: Callable[[], CallState] = CallState
) -> Iterator[None]:
    token, other = interceptor.set(intercept), new_state.set(states)
    try:
        yield
    finally:
        interceptor.reset(token)
        new_state.reset(other)


class Journal:
    """For each place that called into Python, what each call gave and left in its arrays."""

    def __init__(self, state: CallState | None = None) -> None:
        self._calls: dict[Hashable, list[tuple[Answers, Sequence[Any]]]] = defaultdict(list)
        self._state = state or CallState()  # which replays the calls that are left to Python

    @contextmanager
    def recording(self) -> Iterator[None]:
        def record(
            place: Hashable, answers: bool, arguments: Sequence[Any], call: Callable[[], Answers]
        ) -> Answers:
            with _intercepting(None):  # what a host itself calls is part of its effect
                given = call()
            if answers:
                self._calls[place].append(deepcopy((given, arguments)))
            return given

        with _intercepting(record, lambda: self._state):
            yield

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Prints and taps are dropped. Other hosts answer as they did, while the journal lasts."""
        remaining = {place: iter(calls) for place, calls in self._calls.items()}

        def replay(
            place: Hashable, answers: bool, arguments: Sequence[Any], call: Callable[[], Answers]
        ) -> Answers:
            if not answers:
                return ()
            if (entry := next(remaining.get(place, iter(())), None)) is None:
                with _intercepting(None):
                    return call()
            for array, contents in zip(arguments, entry[1], strict=False):
                if isinstance(array, np.ndarray) and array.flags.writeable:
                    array[...] = contents
            return deepcopy(entry[0])

        with _intercepting(replay, self._state.again):
            yield


@dataclass
class Trail:
    """How many transforms a failing run has entered, and which of them earlier runs ended in."""

    count: int = 0
    culprits: set[int] = field(default_factory=set)


trails: ContextVar[Trail] = ContextVar("trails")


def is_culprit() -> list[bool]:
    """The host that is asked before each transform: whether the error came from inside it."""
    trail = trails.get()
    trail.count += 1
    return [trail.count in trail.culprits]
