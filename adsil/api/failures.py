"""What a call did before it failed: its changes to containers, and the error's fields.

Fast code keeps these in registers, and loses them with the error. So the plan undoes its writes to
arrays, and the call is made again under a handler, with its prints and taps dropped.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from adsil.api.stagers import Stager
from adsil.api.transform import Transform
from adsil.ir.errors import CompileError
from adsil.runtime import call_state
from adsil.runtime.journal import Journal

_UNTIL_ERROR = Stager("adsil.api.staging.failures", "until_error")
_LOST = "what the call had changed in lists, dicts and objects before this error is not kept"


def recover(
    error: Exception, root: Any, args: Sequence[Any], kwargs: Mapping[str, Any], changes: bool
) -> bool:
    """Whether the call could be made again. It `changes` containers, on some path."""
    if isinstance(error, CompileError):
        return False
    try:
        with Journal(call_state.current.get()).replaying():
            cls, fields = Transform(_UNTIL_ERROR, root)(*args, **kwargs)
    except Exception:
        if changes:
            error.add_note(_LOST)
        return False
    if isinstance(error, cls):
        for name, value in fields.items():
            object.__setattr__(error, name, value)
        with suppress(TypeError):
            error.__class__ = cls if fields else type(error)  # whose `__str__` now has its fields
    return True
