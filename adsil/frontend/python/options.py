"""The options of a library's function that need no code in what stands for it."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.core.registry import Entry
from adsil.frontend.core.values import PyValue

# These choose a method, or allow a short cut, and leave the result as it is.
IDLE = ("balanced", "blocksize", "doc", "maxprint", "overwrite_A", "overwrite_input", "subok")
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Call(NamedTuple):
    args: Sequence[PyValue]
    kwargs: dict[str, PyValue]
    out: PyValue  # None, or the array to store the result in


def simplified(entry: Entry, args: Sequence[PyValue], kwargs: dict[str, PyValue]) -> Call | None:
    """The call without its `out`, and options that are idle or at their defaults.

    None if that is no simpler.
    """
    try:
        theirs = inspect.signature(entry.target).parameters
        ours = inspect.signature(entry.handler).parameters
    except ValueError:
        return None
    positional = [p for p in theirs.values() if p.kind in _BY_POSITION]
    count = sum(p.kind in _BY_POSITION for p in ours.values()) - entry.is_intrinsic
    count = max(count, sum(p.kind is p.POSITIONAL_ONLY for p in positional))
    extra = {p.name: value for p, value in zip(positional[count:], args[count:], strict=False)}
    if len(args) > len(positional):
        count, extra = len(args), {}
    elif extra.keys() & kwargs.keys():
        return None
    named = extra | kwargs
    lacking = [name for name in named if name in theirs and name not in ours]
    out = named.pop("out") if "out" in lacking else None
    for name in lacking:
        if name in named and (name in IDLE or _is_same(named[name], theirs[name].default)):
            del named[name]
    return Call(args[:count], named, out) if extra or len(named) < len(kwargs) else None


def _is_same(value: PyValue, default: Any) -> bool:
    is_plain = type(value) is type(default) and type(value) in (str, int, float)
    return value is default or (is_plain and value == default)


def stored(result: Any, out: Any) -> Any:
    if np.shape(result) != out.shape:
        raise ValueError("the output array has the wrong shape")
    np.copyto(out, result)
    return out
