"""What a call did before it failed: its changes to containers, and the error's fields.

Fast code keeps these in registers, and loses them with the error. So the plan undoes its writes to
arrays, and the call is made again under a handler, with its prints and taps dropped. No handler
reaches into a transform, so if that run fails in one, the next calls its function plainly.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.ir.errors import CompileError
from adsil.runtime import call_state
from adsil.runtime.journal import Journal, Trail, trails
from adsil.runtime.undo import LOST

_UNTIL_ERROR = Stager("adsil.api.staging.failures", "until_error")


def recover(
    error: Exception, root: Any, args: Sequence[Any], kwargs: Mapping[str, Any], changes: bool
) -> bool:
    """Whether the call was made again with all its writes. It may have `changes` to containers."""
    if isinstance(error, CompileError):
        return False
    trail = Trail()
    token = trails.set(trail)
    try:
        found = _replay(trail, root, args, kwargs)
    finally:
        trails.reset(token)
    if found is None:
        if changes:
            error.add_note(LOST)
        return False
    cls, fields = found
    if isinstance(error, cls):
        for name, value in fields.items():
            object.__setattr__(error, name, value)
        with suppress(TypeError):
            error.__class__ = cls if fields else type(error)  # whose `__str__` now has its fields
    return not trail.culprits


def _replay(trail: Trail, root: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The error's class and fields, or None."""
    while True:
        with suppress(Exception), Journal(call_state.current.get()).replaying():
            return Transform(_UNTIL_ERROR, root)(*args, **kwargs)
        if trail.count <= max(trail.culprits, default=0):
            return None
        trail.culprits.add(trail.count)
        trail.count = 0
