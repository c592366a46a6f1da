"""From a log of events to the one fault that a user should look at first."""

from __future__ import annotations

import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from adsil.debug.explain.causes import ROUNDING, STEEPEST, UNPLACED, Cause, Kind, cause_of
from adsil.ir.errors import Diagnostic
from adsil.passes.instrument.blame.columns import (
    CALLER,
    JOINED,
    KIND,
    NUMBERS,
    REACHED,
    SITE,
    SLOPE,
    Place,
    Site,
)

MOST_LISTED = 8

# For each operation and its place: the row of its first event, and how many it has.
Operations = dict[tuple[str, Place], list[int]]


@dataclass(frozen=True, repr=False)
class Fault:
    """Where a gradient stopped being finite. It prints, and shows in a notebook, as a report."""

    kind: Kind
    file: str
    line: int
    column: int
    source: str
    stack: tuple[Place, ...]  # the callers, innermost first
    iterations: tuple[int, ...]  # outermost first, from 0
    lanes: tuple[int, ...]  # along each vmap axis, outermost first
    devices: tuple[int, ...]  # likewise for pmap
    values: dict[str, float]
    count: int
    affected: tuple[str, ...]
    rounding: bool  # whether the same arithmetic, rounded otherwise, could be free of this fault
    _place: Place = field(repr=False, compare=False)
    _loops: tuple[tuple[Place, str, int], ...] = field(repr=False, compare=False)
    _diagnostic: Diagnostic = field(repr=False, compare=False)

    def __repr__(self) -> str:
        return str(self._diagnostic)


@dataclass
class _Event:
    """One row of the log, with the rows of the calls that led to it."""

    stack: list[Place] = field(default_factory=list)
    loops: list[tuple[Place, str, int]] = field(default_factory=list)
    values: dict[str, float] = field(default_factory=dict)
    cause: Cause = UNPLACED


def blamed_operations(table: Any, sites: Sequence[Site]) -> Operations:
    rows = _reached(table)
    # Bad values come first, then slopes, each in the order of the program. Slopes were logged last
    # first. Growth is what is left.
    kinds = table[rows, KIND]
    rows = rows[np.lexsort((np.where(kinds == SLOPE, -rows, rows), kinds))]
    numbers, firsts, counts = np.unique(table[rows, SITE], return_index=True, return_counts=True)
    # Inlining and unrolling give one operation of the source several sites.
    operations: Operations = {}
    for n in np.argsort(firsts):
        site = sites[int(numbers[n])]
        key = site.operation, site.stack[0]
        operations.setdefault(key, [rows[firsts[n]], 0])[1] += int(counts[n])
    return operations


def describe_fault(
    table: Any,
    sites: Sequence[Site],
    start: Place,
    operations: Operations,
    affected: tuple[str, ...],
    rounding: bool,
    is_steepest: bool = False,
) -> Fault:
    """`start` is where the function is defined, which is blamed if no operation is."""
    if not operations:
        return _fault(_Event([start]), 1, affected, [], rounding)
    (row, count), *others = operations.values()
    event = _read(table, sites, row)
    if is_steepest:
        event.cause, others = STEEPEST if rounding else UNPLACED, []
    later = [_read(table, sites, other) for other, _ in others[:MOST_LISTED]]
    return _fault(event, count, affected, later, rounding)


def _reached(table: Any) -> Any:
    """The rows of the events that spoilt the gradient, alone or joined to another."""
    reached, joined = table[:, REACHED] != 0, table[:, JOINED].astype(int) // table.shape[1]
    while joined.any():
        reached, joined = reached | reached[joined], joined[joined]
    return np.flatnonzero(reached)


def _read(table: Any, sites: Sequence[Site], row: int) -> _Event:
    event = _Event()
    for depth, cells in enumerate(_with_callers(table, row)):
        site, numbers = sites[int(cells[SITE])], iter(cells[NUMBERS:])
        event.stack += site.stack
        event.loops[:0] = [(place, kind, int(next(numbers))) for place, kind in site.loops]
        if depth == 0:
            kind, operation, operands = int(cells[KIND]), site.operation, []
            for name, rank in site.labels:
                indices = ", ".join(str(int(index)) for index in islice(numbers, rank))
                operands.append(next(numbers))
                event.values.setdefault(f"{name}[{indices}]" if rank else name, operands[-1])
            del operands[site.operands :]
    has_repeated = any(kind == "loop" and count for _, kind, count in event.loops)
    event.cause = cause_of(kind, operation, operands, has_repeated)
    return event


def _with_callers(table: Any, row: int) -> Iterator[list[float]]:
    while row:
        yield table[row].tolist()
        row = int(table[row, CALLER]) // table.shape[1]


def _fault(
    event: _Event, count: int, affected: tuple[str, ...], others: list[_Event], rounding: bool
) -> Fault:
    (file, line, column, function), *callers = event.stack
    shown = [f"{name} = {value!r}" for name, value in event.values.items() if name != repr(value)]
    notes = [f"in {function}" + (f", with {', '.join(shown)}" if shown else "")]
    notes += _shortened([f"called from {c.file}:{c.line}, in {c.function}" for c in callers])
    notes += _shortened([_describe_loop(*loop) for loop in event.loops])
    notes += [f"also {_where(other.stack[0])}: {other.cause.message}" for other in others]
    often = "once" if count == 1 else f"{count:,} times (this is the first)"
    spoils = "together they spoil" if others else "it spoils"
    notes.append(
        f"this happened {often}; {spoils} the gradient of {', '.join(_shortened(affected))}"
    )
    notes += [ROUNDING] * rounding
    kind, message, advice = event.cause
    iterations, lanes, devices = (
        tuple(count for _, own, count in event.loops if own == wanted)
        for wanted in ("loop", "lane", "device")
    )
    source = linecache.getline(file, line).strip()
    diagnostic = Diagnostic(message, file, line, column, notes=notes, help=advice)
    return Fault(
        *(kind, file, line, column, source, tuple(callers), iterations, lanes, devices),
        *(event.values, count, affected, rounding, event.stack[0], tuple(event.loops), diagnostic),
    )


def _where(place: Place) -> str:
    return f"{place.file}:{place.line}"


def _describe_loop(place: Place, kind: str, count: int) -> str:
    if kind == "loop":
        return f"in iteration {count} (from 0) of the loop at {_where(place)}"
    return f"in lane {count} of a vmap" if kind == "lane" else f"on device {count} of a pmap"


def _shortened(items: Sequence[str]) -> list[str]:
    extra = len(items) - MOST_LISTED
    return [*items[:MOST_LISTED], f"and {extra:,} more"] if extra > 1 else list(items)
