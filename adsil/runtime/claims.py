"""Calls that change the same list, dict or object take turns.

Each works on a copy, and could not write it back over another's change to the same item. One that
is stuck in Python may be waiting for that thread, so it is overtaken, and then runs again.
"""

from __future__ import annotations

import os
import time

from adsil.runtime.call_state import CallState

_PATIENCE, _PAUSE = 2.0, 2e-4  # seconds
# A thread, its state if it calls Python, and whether it must run again once it is overtaken.
Owner = tuple[int, CallState | None, bool]
_owners: dict[int, Owner] = {}  # by an object's id
stamp = object()  # a new one whenever a call has written something back

os.register_at_fork(after_in_child=_owners.clear)


def claim(own: Owner, objects: tuple[object, ...]) -> bool:
    """Wait for the objects. Whether there was any that this thread did not yet have."""
    is_new = False
    for number in sorted(map(id, objects)):
        stuck, since = None, 0.0
        while (owner := _owners.setdefault(number, own))[0] != own[0]:
            time.sleep(_PAUSE)
            state = owner[1]
            if not (state and stuck and state.in_python is stuck):
                stuck, since = state and state.in_python, time.monotonic()
            elif time.monotonic() > since + _PATIENCE:
                state.is_overtaken = owner[2]
                if state.in_python is stuck:  # so it will see that
                    release(owner, objects)
        is_new |= owner is own
    return is_new


def release(own: Owner, objects: tuple[object, ...]) -> None:
    global stamp
    stamp = object()
    for number in map(id, objects):
        if _owners.get(number) is own:
            _owners.pop(number, None)
