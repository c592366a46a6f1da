"""The hosts of the callbacks that `passes/autodiff/slopes/guards.py` emits."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.slopes import answers
from adsil.api.slopes.guided import Guided, OverBudget, Recipe, guided
from adsil.api.slopes.notes import MOST_NOTED, OneSide, remedied
from adsil.api.slopes.overlaps import Overlaps, overlaps_of, pack
from adsil.ir.errors import DerivativeError
from adsil.passes.autodiff.slopes.sites import MARK, OBSERVED, ONE_SIDE, PACK, REPLAY, SPARE_FUEL
from adsil.runtime import treedefs
from adsil.runtime.python_calls import PythonCall
from adsil.runtime.thread_state import this_thread

if TYPE_CHECKING:
    from adsil.api.slopes.probe import Probe, Vector
    from adsil.api.slopes.ties import TieBreaker
    from adsil.ir.module import Module

Host = Callable[..., Any]


_LONGEST_WITHOUT_DRAFT = 500  # lines of a subject, which take about a second to optimise
_DRAFT_S = 2e-4  # for each line of a subject: a fifth of the time that it takes to optimise
_PATIENCE = 3  # calls in a row that prove to be more than ties, before that is taken for granted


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
        lines = self.subject.count("\n")
        self._is_draft, self._is_checkpointed = lines > _LONGEST_WITHOUT_DRAFT, False
        self._seconds_left, self._fuel = _DRAFT_S * lines, SPARE_FUEL
        self._patience = _PATIENCE
        self._guided: dict[tuple[tuple[str, bool], ...], Guided] = {}  # by changes to the recipe
        self._breaker: TieBreaker | None = None

    def __call__(
        self, doubts: float, start: int, stop: int, places: Any, *given: Any
    ) -> Sequence[Any]:
        overlaps = overlaps_of(given, places) if type(places) is np.ndarray else None
        while True:
            try:
                if self._is_draft:
                    if self._load().layout.is_draft and self._seconds_left > 0:
                        with suppress(_Overdue), self._timed():
                            return self._find(overlaps, given, doubts, start, stop)
                    self._is_draft, self._guided = False, {}
                # The tools want to know which decisions it was, and answers have to be replayed.
                is_simple = doubts < 1 and not (stop or overlaps) and remedied.get() is None
                if self._patience > 0 and is_simple:
                    slopes = (self._breaker or self._load_breaker(given))(given, self._fuel)
                    self._patience = self._patience - 1 if slopes is None else _PATIENCE
                    if slopes is not None:
                        return slopes
                return self._find(overlaps, given, doubts, start, stop)
            except OverBudget:
                self._is_draft, self._is_checkpointed = False, True
                self._guided, self._breaker = {}, None

    def _recipe(self) -> Recipe:
        kinds = False, self._is_draft, self._is_checkpointed
        return Recipe(self.subject, self.is_reverse, self.inputs, *kinds)

    def _hosts(self, calls_remedies: bool) -> dict[str, Host]:
        hosts: dict[str, Host] = {**dict(self.hosts), MARK: answers.mark, PACK: pack}
        hosts[DerivativeError.__name__] = DerivativeError
        if calls_remedies:
            from adsil.ir.parser import parse_module

            found = remedies(parse_module(self.subject), hosts).items()
            hosts = {n: partial(_quietly, h) if type(h) is Remedy else h for n, h in found}
        for (key, host), prefix in product(self.hosts, (REPLAY, OBSERVED)):
            name, replay = prefix + key, partial(answers.replayed, prefix + key, host)
            # An inner remedy replays in turn what each run is answered.
            hosts[name] = answers.Recorded(name, replay) if calls_remedies else replay
        return hosts

    def _load(self, **changes: Any) -> Guided:
        loaded = self._guided
        if (key := tuple(changes.items())) not in loaded:
            loaded[key] = guided(self._recipe()._replace(**changes), self._hosts)
        return loaded[key]

    def _load_breaker(self, given: Sequence[Any]) -> TieBreaker:
        from adsil.api.slopes.ties import TieBreaker

        self._breaker = loaded = TieBreaker(self._recipe(), self._hosts, given)
        return loaded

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

    def _find(
        self, overlaps: Overlaps | None, given: Sequence[Any], doubts: float, start: int, stop: int
    ) -> list[Any]:
        from adsil.api.slopes.jumps import OfAMean

        def find(**changes: bool) -> list[Any]:
            if not overlaps:
                return self._search(self._load(**changes), given, doubts, start, stop)
            loaded = self._load(overlaps=True, **changes)
            slopes = self._search(*overlaps.simplified(loaded, given), doubts, start, stop)
            return overlaps.spread(loaded.recipe, slopes)

        try:
            return find()
        except OfAMean:
            return find(has_remedies=True)

    def _search(
        self, guided: Guided, given: Sequence[Any], doubts: float, start: int, stop: int
    ) -> list[Any]:
        from adsil.api.slopes.probe import Probe
        from adsil.api.slopes.scales import rescaled

        with np.errstate(all="ignore"):
            replay = answers.Replay(start, stop) if stop else None
            probe = Probe(guided, given, doubts >= 1, replay)
            if not probe.seed.any():  # as in the spare rows of a Jacobian
                return probe.derivatives(probe.path)
            search = partial(_slope, guided, doubts >= 1)
            slope = search(probe := rescaled(probe, search, doubts >= 1))
            self._fuel, notes = probe.fuel, remedied.get()
            if notes is not None and not np.allclose(slope, probe.path, 1e-9, 0, equal_nan=True):
                notes += [guided.diagnostic(n, "", "") for n in probe.blamed[:MOST_NOTED]]
            return probe.derivatives(slope)


def _slope(guided: Guided, has_doubts: bool, probe: Probe) -> Vector:
    from adsil.api.slopes.differences import checked
    from adsil.api.slopes.jumps import past_close_decisions
    from adsil.api.slopes.probe import Unanswered
    from adsil.api.slopes.sides import on_one_side
    from adsil.api.slopes.stairs import refuse_stairs

    try:
        slope, is_sure = past_close_decisions(probe)
        # A mean of the sides' slopes is right only where it is the mean's first derivative.
        if has_doubts or probe.doubted or probe.has_remedies or not is_sure:
            slope = checked(probe, slope)
        if "scan" in guided.kinds:
            refuse_stairs(probe, guided)
    except Unanswered as error:
        found = None if has_doubts else on_one_side(probe)
        return probe.refuse_to_ask(error.__cause__) if found is None else found
    return slope


def _quietly(remedy: Remedy, *arguments: Any) -> Sequence[Any]:
    """It leaves no notes, and the replay of the run that calls it as it was."""
    context = copy_context()
    context.run(remedied.set, None)
    return context.run(remedy, *arguments)


def _draws(host: Host) -> bool:
    """Whether it only takes random numbers."""
    if type(host) is not PythonCall:
        return False
    function = getattr(treedefs.children(host.call)[0], "value", None)
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    is_random = f"{module}.".startswith(("random.", "_random.", "numpy.random."))
    return is_random and getattr(function, "__name__", "") != "shuffle"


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
                named = set(re.findall(r'\b(?:host|error)="(.*?)"', subject))
                called = tuple(
                    (key, host)
                    for key, host in hosts.items()
                    if not named.isdisjoint((key, REPLAY + key, OBSERVED + key))
                )
                is_reverse = name.startswith("reverse")
                found[name] = Remedy(subject, is_reverse, tuple(attrs["inputs"]), called)
                for (key, host), prefix in product(called, (REPLAY, OBSERVED)):
                    if prefix + key in named:
                        found[key] = answers.Recorded(prefix + key, host, not _draws(host))
    return found
