"""Reading and assigning a variable that compiled code changes, with no code of the user's.

Its holder is a module's dictionary, a closure's cell, a class or an instance.
"""

from __future__ import annotations

import inspect
from contextlib import suppress
from types import CellType
from typing import Any

from adsil.introspection import Unset, peek


def bound(holder: Any, name: str) -> Any:
    if type(holder) is CellType:
        with suppress(ValueError):
            return holder.cell_contents
        return Unset
    if inspect.ismemberdescriptor(inspect.getattr_static(type(holder), name, None)):
        return peek(holder, name, Unset)
    return (holder if type(holder) is dict else vars(holder)).get(name, Unset)


def rebind(holder: Any, name: str, value: Any) -> None:
    base = type if isinstance(holder, type) else object
    if value is Unset:
        with suppress(KeyError, AttributeError):
            holder.pop(name) if type(holder) is dict else base.__delattr__(holder, name)
    elif type(holder) is dict:
        holder[name] = value
    else:
        base.__setattr__(holder, name, value)
