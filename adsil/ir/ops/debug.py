"""Instructions that only say what the source looked like. docs/ir.md gives their meaning."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.ops.table import Attrs, Op, fixed, require
from adsil.ir.source import Variable
from adsil.ir.types import I64, TAPE, Type


def _binding(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    fits = len(types) == 1 and types[0] is not TAPE
    require(fits and isinstance(attrs.get("variable"), Variable), "a value and a variable")
    return ()


def _buffer(types: Sequence[Type], attrs: Attrs) -> Sequence[Type]:
    named = all(isinstance(attrs.get(key), str) for key in ("short", "long"))
    require(named and isinstance(attrs.get("type"), Type), "a type, a short and a long name")
    require(not types and isinstance(attrs.get("variable"), Variable), "a variable")
    return ()


debug_value = Op("debug_value", _binding, is_debug=True)
debug_buffer = Op("debug_buffer", _buffer, is_debug=True)
debug_stop = Op("debug_stop", fixed(()), is_debug=True)
debug_return = Op("debug_return", fixed(()), is_debug=True)
debug_iteration = Op("debug_iteration", fixed((I64,)), is_debug=True)
