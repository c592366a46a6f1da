"""Debug instructions: they change no result. docs/ir.md gives their meaning."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.ops.attributes import FLAG, INTEGER, TEXT, TYPE, VARIABLE, Kind, one_of
from adsil.ir.ops.table import Attrs, Op, Signature, fixed, require
from adsil.ir.source import Variable
from adsil.ir.types import F64, I64, TAPE, Type


def _binding(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    fits = len(types) == 1 and isinstance(attrs.get("variable"), Variable)
    require(fits, "a value and a variable")
    if "type" in attrs or "width" in attrs:
        is_list = types[0] is TAPE and attrs.get("type") in (F64, I64) and attrs.get("width", 0) > 0
        require(is_list, "a tape, with items of type f64 or i64 and their width")
    return ()


def _buffer(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    named = all(isinstance(attrs.get(key), str) for key in ("short", "long"))
    require(named and isinstance(attrs.get("type"), Type), "a type, a short and a long name")
    require(not types and isinstance(attrs.get("variable"), Variable), "a variable")
    return ()


def _debug(name: str, signature: Signature, **attributes: Kind) -> Op:
    return Op(name, signature, attributes=attributes, is_debug=True, differentiable=False)


debug_value = _debug(
    "debug_value",
    _binding,
    variable=VARIABLE,
    alias=FLAG,
    merged=FLAG,
    joined=FLAG,
    outer=FLAG,
    type=TYPE,
    width=INTEGER,
)
debug_buffer = _debug("debug_buffer", _buffer, variable=VARIABLE, type=TYPE, short=TEXT, long=TEXT)
debug_stop = _debug("debug_stop", fixed(()), only=one_of("forward", "reverse"))
debug_return = _debug("debug_return", fixed(()))
debug_iteration = _debug("debug_iteration", fixed((I64,)), done=FLAG, axis=one_of("lane", "device"))
