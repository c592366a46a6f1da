"""Variants of compiled code, and how running code asks for one.

A call first runs the fastest code, which may find that it cannot do the job. It then undoes its
writes and gives a `Retry`, and `adsil.api.driver` makes the call again with that variant.

To add a variant, define it here; have the plan or the machine code return `Retry(variant)` when it
is needed; and test `variant in settings.variants` wherever the compiler must do otherwise.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from adsil.runtime.call_state import CallState


class Variant(NamedTuple):
    """One way in which code differs from the fastest. Code may be of several variants at once.

    A lasting one replaces the code that asked for it. Any other serves only the calls that ask.
    """

    name: str
    is_lasting: bool


EXACT = Variant("exact", is_lasting=True)  # not the fast code of adsil.ir.ops.derivative
CHECKPOINTED = Variant("checkpointed", is_lasting=True)  # recomputes, to keep the tape short
ANY_ROWS = Variant("any rows", is_lasting=True)  # the length of short rows is not compiled in
LARGE_INTS = Variant("large ints", is_lasting=False)  # see adsil.frontend.core.large_ints
TWIN = Variant("twin", is_lasting=False)  # at -Og with DWARF, for a call that has a breakpoint
NO_TWIN = Variant("no twin", is_lasting=False)  # a twin asks for the code that it stood in for

in_twin = ContextVar("in_twin", default=False)


class Retry:
    """What a plan gives for a call that other code must make, of the variants in `needs`.

    It has had no effect on the arguments, but `delivered` prints and taps have come out, and the
    calls in its `state` have been made.
    """

    def __init__(
        self, *needs: Variant, delivered: int = 0, state: CallState | None = None, why: str = ""
    ) -> None:
        self.why = why  # for the user, if it matters
        self.needs, self.delivered, self.state = frozenset(needs), delivered, state


MISS = Retry()  # the code was made for another kind of call, and stays for those
OUTDATED = Retry()  # a host raised `Outdated`, so the same variant must be compiled again


class Outdated(BaseException):
    """A host has learnt something that the compiler needed to know."""


class GaveUp(FloatingPointError):
    """The fast variant met a NaN. From a pmap's worker, this makes the whole call give up."""
