"""The kinds of attribute that an operation or a function can declare, and the check of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from adsil.ir.errors import nearest
from adsil.ir.source import Variable
from adsil.ir.types import Type


class Symbol(str):
    """An attribute that names a function of the module."""

    __slots__ = ()


class Kind(NamedTuple):
    """The type of an attribute's value."""

    description: str  # completes "the attribute must be ..."
    accepts: Callable[[object], bool]


Declared = Mapping[str, Kind]


def _list_of(kind: Kind, description: str) -> Kind:
    return Kind(description, lambda v: isinstance(v, tuple | list) and all(map(kind.accepts, v)))


def one_of(*words: str) -> Kind:
    return Kind(f"one of {', '.join(words)}", lambda value: value in words)


FLAG = Kind("a flag, written with no value", lambda value: value is True)
INTEGER = Kind("an integer", lambda value: type(value) is int)
TEXT = Kind("a string", lambda value: isinstance(value, str) and not isinstance(value, Symbol))
FUNCTION = Kind("a @function", lambda value: isinstance(value, Symbol))
TYPE = Kind("a type", lambda value: isinstance(value, Type))
VARIABLE = Kind("a variable", lambda value: isinstance(value, Variable))
LIST = Kind("a list", lambda value: isinstance(value, tuple | list))
INTEGER_LIST = _list_of(INTEGER, "a list of integers, such as (0, 1)")
FUNCTION_LIST = _list_of(FUNCTION, "a list of functions, such as (@f)")
TYPE_LIST = _list_of(TYPE, "a list of types, such as (f64)")


def flags(*names: str) -> dict[str, Kind]:
    return dict.fromkeys(names, FLAG)


# The attributes that name a function's own derivative rules, and all that a function may have.
RULE_ROLES = ("forward", "pullback", "tangent")
RULE_KEYS = (*RULE_ROLES, "no_derivative")  # any of these keeps a derivative out of the body
OF_FUNCTION: Declared = {
    **flags("distinct", "restores", "sealed", "noinline", "recomputed", "raw", "linear"),
    "shared": FLAG,
    **dict.fromkeys(RULE_ROLES, FUNCTION),
    "no_derivative": TEXT,
    "example": INTEGER_LIST,
}


class Misfit(NamedTuple):
    """Why an attribute does not fit its declaration."""

    message: str
    help: str = ""


def misfit(owner: str, declared: Declared, key: str, value: object) -> Misfit | None:
    """Check one attribute. `owner` is what the message calls the operation or the function."""
    kind = declared.get(key)
    if kind is None:
        listed = f"its attributes are: {', '.join(sorted(declared))}"
        return Misfit(f"{owner} has no attribute '{key}'", nearest(key, declared) or listed)
    if value is False or value is None:
        return Misfit(f"the attribute '{key}' is {value}, so it must be left out")
    if not kind.accepts(value):
        return Misfit(f"the attribute '{key}' must be {kind.description}")
    return None
