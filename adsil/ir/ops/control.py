"""Jumps, calls and errors. The verifier checks edges, returns and calls against their targets."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.ops.table import Attrs, Op, always, fixed, require
from adsil.ir.types import I1, SCALARS, Type


def _anything(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    return tuple(attrs.get("types", ()))


def _callback(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(isinstance(attrs.get("host"), str), "the name of a host function")
    return _anything(types, attrs)


def _raise(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    texts = attrs.get("error"), attrs.get("message")
    require(all(isinstance(text, str) for text in texts), "an error and a message")
    require(all(type in SCALARS for type in types), "scalars to fill in its message")
    return ()


def _check(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    require(types and types[0] is I1, "an i1")
    return _raise(types[1:], attrs)


br = Op("br", fixed(()), is_terminator=True)
cond_br = Op("cond_br", fixed((I1,)), is_terminator=True)
return_ = Op("return", _anything, is_terminator=True)
raise_ = Op("raise", _raise, is_terminator=True)
check = Op("check", _check, fails=always)
call = Op("call", _anything, opaque=True, fails=always)
callback = Op("callback", _callback, opaque=True, fails=always)
