"""Jumps, calls and errors. The verifier checks edges, returns and calls against their targets."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.ops.attributes import (
    FUNCTION,
    FUNCTION_LIST,
    INTEGER,
    INTEGER_LIST,
    LIST,
    TEXT,
    TYPE_LIST,
    flags,
)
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


# What is known of a loop, on its test or its jump back: see docs/passes.md.
_LOOP_MARKS = {
    **flags("independent", "scalar", "widen"),
    **dict.fromkeys(("loop", "reverses", "follows"), INTEGER),
}
_IN_PYTHON = {
    "workers": FUNCTION_LIST,
    "keeps": INTEGER_LIST,
    **flags("pure", "readonly", "observes"),
    "why": TEXT,
    "help": TEXT,
}
_REMEDY = {"subject": TEXT, "inputs": INTEGER_LIST}
# A call whose first operands are a range of iterations and their work, which threads may share.
PARALLEL = {
    **flags("parallel"),
    "joins": LIST,
    "private": INTEGER_LIST,
    "apart": INTEGER_LIST,
    "reach": INTEGER,
}
JOINS = ("add", "min", "max", "and", "or", "last")  # what becomes of the results of two ranges
LONG_LOOP = 1 << 17  # the least work that is shared, in the unit of `Op.cost`
WIDENED_LANES = 8  # iterations that run together in a loop marked `widen`
_ERROR = {"error": TEXT, "message": TEXT}

br = Op("br", fixed(()), attributes=_LOOP_MARKS, is_terminator=True)
cond_br = Op("cond_br", fixed((I1,)), attributes=_LOOP_MARKS, is_terminator=True)
return_ = Op("return", _anything, is_terminator=True)
raise_ = Op("raise", _raise, attributes={**_ERROR, **flags("unfinished")}, is_terminator=True)
# With `misfit` it comes before any effect, and its failure asks for code that suits the arguments.
check = Op(
    "check", _check, attributes={**_ERROR, **flags("misfit")}, fails=always, differentiable=False
)
call = Op(
    "call",
    _anything,
    attributes={"callee": FUNCTION, "types": TYPE_LIST, **PARALLEL},
    opaque=True,
    fails=always,
)
callback = Op(
    "callback",
    _callback,
    attributes={"host": TEXT, "types": TYPE_LIST, **_IN_PYTHON, **_REMEDY},
    opaque=True,
    fails=always,
)
