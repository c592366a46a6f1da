"""Finds the code for a call: in memory, then on disk, and otherwise by compiling it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from adsil.api.driver.settings import Settings
from adsil.backend import machine
from adsil.backend.artifact import Artifact
from adsil.runtime.cache import ENTRIES_PER_BUCKET, CacheBucket
from adsil.runtime.fingerprint import fingerprint
from adsil.runtime.plan import INEXACT, MISS, OUTDATED, Again, Call, Connect, Hosts, Plan

if TYPE_CHECKING:
    from adsil.api.transform import Transform
    from adsil.runtime.native import Library

_FAMILIES_KEPT = 512


@dataclass(eq=False)
class Specialisation:
    """Machine code for one kind of call, and the plan that recognises such a call."""

    plan: Plan
    code: Artifact | Connect
    settings: Settings
    constants: Sequence[object] = ()
    entry: str = ""  # its name in the disk cache
    call: Call = field(init=False)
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
        return self._library.function(
            name,
            misfit=lambda *_: MISS,
            exact=lambda *_: INEXACT,
            types=types,
            numpy_results=numpy_results,
            hosts=hosts,
            lean=None if self.settings.checkpoint else lambda count: lambda *_: Again(count),
            skip=delivered,
        )


class Family:
    """The specialisations of one function's code under one stack of transforms, newest first.

    The list is replaced and never changed, so threads read it without a lock.
    """

    def __init__(self, transforms: str, code: object, settings: Settings) -> None:
        self._key = f"{transforms} {fingerprint(code)} {settings}"
        self.settings = settings
        self.members: list[Specialisation] = []

    def add(self, member: Specialisation) -> Specialisation:
        self.members = [member, *self.members[: 2 * ENTRIES_PER_BUCKET]]
        return member

    def retire(self, call: Call) -> Settings:
        """Forget code that has proved unequal to its job, and give the settings that it had."""
        found = [member.settings for member in self.members if member.call is call]
        self.members = [member for member in self.members if member.call is not call]
        return found[0] if found else self.settings

    def candidates(
        self, root: Transform, args: Any, kwargs: Any, wanted: Settings
    ) -> Iterator[Specialisation]:
        """All that might take the call, the cheapest first. The last is made for it."""
        tried = self.members
        yield from tried
        bucket = CacheBucket(
            f"{self._key} {machine.host_key()} {list(map(_kind, args))} {list(kwargs)}"
        )
        for entry, (plan, settings), code in bucket.entries({member.entry for member in tried}):
            if Settings(*settings).serves(wanted):
                artifact = Artifact.from_bytes(code)
                yield self.add(
                    Specialisation(Plan(*plan), artifact, Settings(*settings), (), entry)
                )
        while True:
            with machine.LOCK:  # so that threads compile once, and no fork cuts that short
                others = [member for member in self.members if member not in tried]
                tried = self.members
                made = None if others else self.add(_compile(root, args, kwargs, wanted, bucket))
            yield from others
            if made:
                yield made
                return


def _compile(
    root: Transform, args: Any, kwargs: Any, settings: Settings, bucket: CacheBucket
) -> Specialisation:
    from adsil.api.boundary.compilation import compile_call

    plan, code, settings, constants = compile_call(root, args, kwargs, settings)
    if not isinstance(code, Artifact):
        return Specialisation(plan, code, settings, constants)
    entry = bucket.add([plan, settings], code.to_bytes()) if plan.is_portable else ""
    return Specialisation(plan, code, settings, constants, entry)


def _kind(argument: Any) -> str:
    return f"{type(argument).__name__} {getattr(argument, 'ndim', '')}"


_family = lru_cache(_FAMILIES_KEPT)(Family)


def configure(root: Transform, settings: Settings) -> Family:
    """Choose how a transform is compiled. Those made afresh for each call still share code."""
    function = root.innermost
    function = getattr(function, "func", function)  # a partial
    code = getattr(function, "__code__", None)
    file = code.co_filename if isinstance(code, CodeType) else ""  # no part of a code's equality
    transforms = " ".join([file, *(layer.key for layer in root.layers())])
    named = code if file else getattr(function, "__name__", type(function).__name__)
    root.family = (Family if settings.interpret else _family)(transforms, named, settings)
    return root.family


def call(root: Transform, args: Any, kwargs: Any, last: Call, again: Again) -> Any:
    """Make a call that the code `last` has turned down."""
    family = root.family or configure(root, Settings.from_environment())
    wanted, delivered = family.settings, 0
    while True:
        if again is not MISS:
            wanted = _sturdier(wanted, family.retire(last), again)
            delivered = again.delivered or delivered
        for member in family.candidates(root, args, kwargs, wanted):
            if member.call is last or not member.settings.serves(wanted):
                continue
            result = (member.bind(delivered) if delivered else member.call)(root, args, kwargs)
            if result is not MISS:
                break
        else:
            raise RuntimeError(f"the arguments or globals of {root} changed while it was compiled")
        if type(result) is not Again:
            root.latest = member.call
            return result
        last, again = member.call, result


def _sturdier(wanted: Settings, had: Settings, again: Again) -> Settings:
    return wanted._replace(
        exact=wanted.exact or had.exact or again is INEXACT,
        checkpoint=wanted.checkpoint or had.checkpoint or again not in (INEXACT, OUTDATED),
    )
