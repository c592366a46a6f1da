"""What a call did before it failed: its changes to containers, and the error's fields and causes.

Fast code keeps these in registers, and loses them with the error. So the plan undoes its writes to
arrays, and the call is made again under a handler, with its prints and taps dropped. No handler
reaches into a transform, so if that run fails in one, the next calls its function plainly.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.ir.errors import CompileError
from adsil.runtime import call_state
from adsil.runtime.journal import Journal, Trail, trails
from adsil.runtime.undo import LOST

_UNTIL_ERROR = Stager("adsil.api.staging.failures", "until_error")
_NO_LINKS = "this error may have had a cause or a context, which is not kept"


class Description(NamedTuple):
    cls: type[BaseException]
    fields: dict[str, Any]
    links: tuple[Any, Any, bool] | None = None  # the cause, the context, and whether it has `from`
    message: Any = ""
    made: BaseException | None = None  # the error itself, if Python made it


def recover(
    error: Exception,
    root: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    changes: bool,
    links: bool,
) -> bool:
    """Whether the call was made again with all its writes. It may have `changes` to containers."""
    if isinstance(error, CompileError):
        return False
    trail = Trail()
    token = trails.set(trail)
    try:
        found = _replay(trail, root, args, kwargs, links)
    finally:
        trails.reset(token)
    if found is None and links:
        error.add_note(_NO_LINKS)
        return recover(error, root, args, kwargs, changes, False)
    if found is None:
        if changes:
            error.add_note(LOST)
        return False
    if links and found[0] is Exception and not found[3]:  # a mapped function is not run again
        error.add_note(_NO_LINKS)
    elif isinstance(error, found[0]):
        _complete(error, Description(*found))
    return not trail.culprits


def _complete(error: BaseException, found: Description) -> None:
    for name, value in found.fields.items():
        object.__setattr__(error, name, value)
    if found.fields:
        with suppress(TypeError):
            error.__class__ = found.cls  # whose `__str__` now has its fields
    if not found.links:
        return
    cause, context = map(_rebuilt, found.links[:2])
    if context is not None and context is not error and not _has_own_context(error, found):
        first = context
        while first.__context__ is not None:
            first = first.__context__
        if first is not error:  # the caller may be handling one
            object.__setattr__(first, "__context__", error.__context__)
        object.__setattr__(error, "__context__", context)
    if found.links[2]:
        is_same = cause is not None and _is_same(*found.links[:2])
        object.__setattr__(error, "__cause__", context if is_same else cause)


def _has_own_context(error: BaseException, found: Description) -> bool:
    """Whether Python raised it while handling another."""
    return found.made is not None and error.__context__ is not None


def _is_same(cause: Any, context: Any) -> bool:
    return context is not None and (cause[0], cause[3]) == (context[0], context[3])


def _rebuilt(parts: Any) -> BaseException | None:
    if parts is None:
        return None
    found = Description(*parts)
    error = found.cls.__new__(found.cls, found.message) if found.made is None else found.made
    _complete(error, found)
    return error


def _replay(
    trail: Trail, root: Any, args: Sequence[Any], kwargs: Mapping[str, Any], links: bool
) -> Any:
    """The parts of a `Description`, or None."""
    while True:
        with suppress(Exception), Journal(call_state.current.get()).replaying():
            return Transform(_UNTIL_ERROR, root, links=links)(*args, **kwargs)
        if trail.count <= max(trail.culprits, default=0):
            return None
        trail.culprits.add(trail.count)
        trail.count = 0
