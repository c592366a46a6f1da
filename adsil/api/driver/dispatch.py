"""Finds the code for a call: in memory, then on disk, and otherwise by compiling it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING, Any

from adsil.api.driver.settings import Settings
from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.runtime import claims
from adsil.runtime.cache import ENTRIES_PER_BUCKET, CacheBucket
from adsil.runtime.call_state import CallState, resuming
from adsil.runtime.plan import Call, Connect, Hosts, Plan
from adsil.runtime.variants import CHECKPOINTED, EXACT, MISS, NO_TWIN, TWIN, Retry, Variant, in_twin
from adsil.structs import dataclass

if TYPE_CHECKING:
    from adsil.runtime.native import Library

_MAX_RACES = 20
_TOO_LONG = "to keep every variable would take too much memory; try a shorter run"
_OTHER_RANKS = "it would need the other ranks' derivatives too; give every rank ADSIL_DEBUG=1"
_IN_TWIN = "a breakpoint makes this call keep every variable, which takes more memory"
_no_twin = ContextVar("no_twin", default="")  # why the call under way must do without


@dataclass(eq=False)
class Specialisation:
    """Machine code for one kind of call, and the plan that recognises such a call."""

    plan: Plan
    code: Artifact | Connect
    settings: Settings  # with each variant that would make no difference
    constants: Sequence[object] = ()
    entry: str = ""  # its name in the disk cache
    call: Call = field(init=False)
    no_twin: str = ""  # why its twin could not be compiled
    _library: Library | None = None

    def __post_init__(self) -> None:
        self.call = self.bind(0)

    def bind(self, delivered: int) -> Call:
        """A call that drops the first prints and taps, which an abandoned run has delivered."""
        if not isinstance(self.code, Artifact):
            return self.plan.bind(self.code, self.constants)
        return self.plan.bind(partial(self._connect, self.code, delivered), self.constants)

    def _connect(
        self,
        artifact: Artifact,
        delivered: int,
        name: str,
        hosts: Hosts,
        types: Sequence[type | None],
        numpy_results: Collection[int],
    ) -> Callable[..., Any]:
        from adsil.runtime.native import load

        self._library = self._library or load(artifact)
        function = partial(
            self._library.function,
            name,
            misfit=lambda *_: MISS,
            exact=lambda *_: Retry(EXACT),
            types=types,
            numpy_results=numpy_results,
            hosts=hosts,
            checkpointed=None
            if CHECKPOINTED in self.settings.variants
            else partial(_ask_for, CHECKPOINTED),
            skip=delivered,
        )
        if TWIN in self.settings.variants:
            from adsil.runtime.memory_limit import free_memory

            if artifact.description.get("needs_like_ranks") and _has_other_ranks():
                return lambda *_: Retry(NO_TWIN, why=_OTHER_RANKS)
            give_up = partial(_ask_for, NO_TWIN)
            return function(checkpointed=give_up, budget=free_memory() // 3 + 1)
        is_first = name == next(iter(artifact.description["functions"]))
        return function(at_breakpoint=partial(self._at_breakpoint, is_first, function))

    def _at_breakpoint(
        self, is_first: bool, function: Callable[[], Callable[..., Any]], *arguments: Any
    ) -> Any:
        """A later entry, such as a pullback, must go on with the tape that the first one made."""
        assert self._library and self._library.breakpoints
        reason = _no_twin.get() or self.no_twin
        if is_first and not reason:
            self._library.breakpoints.warn_of_edits()
            return Retry(TWIN)
        reason = reason if is_first else "its forward pass ran before the breakpoint was set"
        self._library.breakpoints.warn(f"this call runs optimised and cannot stop: {reason}")
        return function()(*arguments)

    def compare_breakpoints(self, twin: Specialisation) -> None:
        if self._library and self._library.breakpoints and isinstance(twin.code, Artifact):
            self._library.breakpoints.warn_of_idle_lines(twin.code.description["lines"])


def _has_other_ranks() -> bool:
    from adsil.runtime.devices.ranks import library

    return bool(library().COMM_WORLD.Get_size() > 1)


def _ask_for(variant: Variant, delivered: int) -> Callable[..., Retry]:
    return lambda *_: Retry(variant, delivered=delivered)


def _unlearning(
    members: Iterator[Specialisation], state: CallState | None
) -> Iterator[Specialisation]:
    """If what a call has learnt cannot be compiled, calls that do not go that way still work."""
    try:
        yield from members
    except Exception:
        while state and state.learnt:
            state.learnt.pop()()
        raise


# From the root (the object that is called, which plans may look into), its arguments, its keyword
# arguments and the settings, to code that accepts that call.
Compiler = Callable[[Any, Sequence[Any], Mapping[str, Any], Settings], Specialisation]


class _NoTwin(Exception):
    """A twin cannot be compiled, which must not end the program that is being debugged."""


class Dispatcher:
    """The specialisations of one function, newest first. With a `key`, they are kept on disk too.

    The list is replaced and never changed, so threads read it without a lock.
    """

    def __init__(self, compiler: Compiler, settings: Settings, key: str = "") -> None:
        self._compiler, self._settings, self._key = compiler, settings, key
        self._members: list[Specialisation] = []
        self._dropped: set[str] = set()  # the entries on disk that asked to be replaced

    def call(
        self,
        root: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        last: Call | None = None,
        retry: Retry = MISS,
    ) -> tuple[Any, Call]:
        """Make a call, to which the code `last` has answered `retry` if it was tried.

        Gives the result, and the code that the next call should try first.
        """
        wanted, delivered, first, state = self._settings, 0, None, None
        asker, before = None, wanted  # the code that asked for its twin, and what was wanted then
        while True:
            if NO_TWIN in retry.needs:
                delivered, state = max(retry.delivered, delivered), retry.state or state
                token = _no_twin.set(retry.why or _TOO_LONG)
                try:
                    again = Retry(*before.variants, delivered=delivered, state=state)
                    return self.call(root, args, kwargs, None, again)
                finally:
                    _no_twin.reset(token)
            if retry is not MISS:
                had = next((m for m in self._members if m.call is last), None)
                if TWIN in retry.needs:
                    asker, before = had, wanted
                wanted = wanted.adding(*retry.needs, *(had.settings.variants if had else ()))
                delivered, state = max(retry.delivered, delivered), retry.state or state
                if all(variant.is_lasting for variant in retry.needs):
                    self._dropped |= {m.entry for m in self._members if m.call is last}
                    self._members = [m for m in self._members if m.call is not last]
                else:
                    first = first or last
            watching = in_twin.set(TWIN in wanted.variants)
            try:
                member, result = self._try_each(root, args, kwargs, wanted, last, delivered, state)
            except _NoTwin as failure:
                if not asker:
                    raise failure.__cause__ or failure from None
                asker.no_twin, wanted = str(failure), before
                last, retry, asker = None, MISS, None
                continue
            except MemoryError as error:
                if TWIN in wanted.variants:
                    error.add_note(_IN_TWIN)
                raise
            finally:
                in_twin.reset(watching)
            if type(result) is not Retry:
                if asker:
                    asker.compare_breakpoints(member)
                return result, first or member.call
            last, retry = member.call, result

    def _try_each(
        self,
        root: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        wanted: Settings,
        last: Call | None,
        delivered: int,
        state: CallState | None,
    ) -> tuple[Specialisation, Any]:
        for _ in range(_MAX_RACES):
            stamp = claims.stamp
            for member in _unlearning(self._candidates(root, args, kwargs, wanted), state):
                if member.call is not last and member.settings.serves(wanted):
                    code = member.bind(delivered) if delivered else member.call
                    with resuming(state):
                        result = code(root, args, kwargs)
                    if result is not MISS:
                        return member, result
            if stamp is claims.stamp:  # or else another thread's call may have made the change
                break
        raise RuntimeError(f"the arguments or globals of {root} changed while it was compiled")

    def _compile(
        self, root: object, args: Sequence[Any], kwargs: Mapping[str, Any], wanted: Settings
    ) -> Specialisation:
        try:
            return self._compiler(root, args, kwargs, wanted)
        except Exception as error:
            if TWIN not in wanted.variants:
                raise
            raise _NoTwin(str(error).partition("\n")[0] or type(error).__name__) from error

    def _add(self, member: Specialisation) -> Specialisation:
        self._members = [member, *self._members[: 2 * ENTRIES_PER_BUCKET]]
        return member

    def _candidates(
        self, root: object, args: Sequence[Any], kwargs: Mapping[str, Any], wanted: Settings
    ) -> Iterator[Specialisation]:
        """All that might take the call, the cheapest first. The last is made for it."""
        tried = self._members
        yield from tried
        bucket = self._bucket(args, kwargs)
        known = {member.entry for member in tried} | self._dropped
        for entry, (plan, variants), code in bucket.entries(known) if bucket else ():
            settings = self._settings.adding(*map(Variant._make, variants))
            if settings.serves(wanted):
                artifact = Artifact.from_bytes(code)
                yield self._add(Specialisation(Plan(*plan), artifact, settings, entry=entry))
        while True:
            with machine.LOCK:  # so that threads compile once, and no fork cuts that short
                others = [member for member in self._members if member not in tried]
                tried = self._members
                made = None if others else self._add(self._compile(root, args, kwargs, wanted))
                if made and bucket and isinstance(made.code, Artifact) and made.plan.is_portable:
                    description = made.plan, sorted(made.settings.variants)
                    made.entry = bucket.add(description, made.code.to_bytes())
            yield from others
            if made:
                yield made
                return

    def _bucket(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> CacheBucket | None:
        if not self._key:
            return None
        kinds = [f"{type(arg).__name__} {getattr(arg, 'ndim', '')}" for arg in args]
        where = f"{self._key} {self._settings} {machine.host_key()}"
        return CacheBucket(f"{where} {kinds} {list(kwargs)}")
