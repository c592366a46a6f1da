"""The hosts of the callbacks that `passes/autodiff/slopes/guards.py` emits."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.slopes import answers
from adsil.api.slopes.notes import MOST_NOTED, OneSide, remedied
from adsil.ir.errors import DerivativeError
from adsil.passes.autodiff.slopes.sites import MARK, ONE_SIDE, REPLAY
from adsil.runtime.thread_state import this_thread

if TYPE_CHECKING:
    from adsil.api.slopes.guided import Guided
    from adsil.ir.module import Module

Host = Callable[..., Any]


_DRAFT_S = 2e-4  # for each line of a subject: a fifth of the time that it takes to optimise


class _Overdue(BaseException):
    """A draft has run for long enough to be worth optimising."""


@dataclass(unsafe_hash=True)
class Remedy:
    """Gives the function's derivatives in place of the path's. A large one starts as a draft."""

    subject: str
    is_reverse: bool
    inputs: tuple[int, ...]
    hosts: tuple[tuple[str, Host], ...]  # those that the subject calls

    def __post_init__(self) -> None:
        self._guided: Guided | None = None
        self._seconds_left = _DRAFT_S * self.subject.count("\n")

    def __call__(self, *arguments: Any) -> list[Any]:
        guided = self._guided or self._load(may_be_draft=True)
        if guided.layout.is_draft:
            if self._seconds_left > 0:
                with suppress(_Overdue), self._timed():
                    return self._find(guided, *arguments)
            guided = self._load(may_be_draft=False)
        return self._find(guided, *arguments)

    def _load(self, may_be_draft: bool) -> Guided:
        from adsil.api.slopes.guided import guided

        hosts: dict[str, Host] = {**dict(self.hosts), MARK: answers.mark}
        for name in re.findall(f'host="{REPLAY}(.*?)"', self.subject):
            hosts[REPLAY + name] = partial(answers.replayed, name)
        self._guided = guided(self.subject, self.is_reverse, self.inputs, hosts, may_be_draft)
        return self._guided

    @contextmanager
    def _timed(self) -> Iterator[None]:
        outer, start = getattr(this_thread, "check", None), time.thread_time()

        def check() -> None:
            if outer:
                outer()
            if time.thread_time() - start > self._seconds_left:
                raise _Overdue

        this_thread.check = check
        try:
            yield
        finally:
            this_thread.check = outer
            self._seconds_left -= time.thread_time() - start

    def _find(self, guided: Guided, doubts: float, start: int, stop: int, *given: Any) -> list[Any]:
        from adsil.api.slopes.differences import checked
        from adsil.api.slopes.probe import Probe, Unanswered
        from adsil.api.slopes.sides import on_one_side, past_close_decisions

        with np.errstate(all="ignore"):
            replay = answers.Replay(start, stop) if stop else None
            probe = Probe(guided, given, doubts >= 1, replay)
            try:
                slope, is_sure = past_close_decisions(probe)
                if doubts >= 1 or probe.doubted or not is_sure:
                    slope = checked(probe, slope)
            except Unanswered:
                found = None if doubts >= 1 else on_one_side(probe)
                slope = probe.refuse_to_ask() if found is None else found
            notes = remedied.get()
            if notes is not None and not np.allclose(slope, probe.path, 1e-9, 0, equal_nan=True):
                notes += [guided.diagnostic(n, "", "") for n in probe.blamed[:MOST_NOTED]]
            return probe.derivatives(slope)


def remedies(module: Module, hosts: Mapping[str, Host]) -> dict[str, Host]:
    """The hosts of a module's own callbacks, with those that its guards need."""
    found = dict(hosts)
    for function in module.functions.values():
        for instruction in function.instructions():
            attrs = instruction.attrs
            name = attrs.get("host", "")
            if attrs.get("error") == DerivativeError.__name__:
                found[attrs["error"]] = DerivativeError
            elif name == MARK:
                found[name] = answers.mark
            elif name.startswith(ONE_SIDE):
                found[name] = OneSide(instruction.loc.file, instruction.loc.line)
            elif subject := attrs.get("subject"):
                called = tuple(item for item in hosts.items() if f'="{item[0]}"' in subject)
                is_reverse = name.startswith("reverse")
                found[name] = Remedy(subject, is_reverse, tuple(attrs["inputs"]), called)
                replayed = (item for item in hosts.items() if f'"{REPLAY}{item[0]}"' in subject)
                found |= {key: answers.Recorded(key, host) for key, host in replayed}
    return found
