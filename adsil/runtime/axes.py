"""The names of mapped axes, as Python and compiled code both speak of them."""

from __future__ import annotations

from collections.abc import Hashable

PRIVATE = "<private axis "  # how the name of one starts


def unbound(name: object, bound: tuple[Hashable, ...]) -> str:
    known = f"the names bound here are {', '.join(map(repr, bound))}"
    return f"unbound axis name {name!r}: {known if bound else 'no name is bound here'}"
