"""Holds what a debugger showed against what the oracle says."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Tally:
    """Of the values that the oracle has at the stops reached: those shown, and those not."""

    stops: int = 0
    compared: int = 0
    unavailable: int = 0
    refused: int = 0  # elements of strided views, which C cannot index
    wrong: list = field(default_factory=list)
    missing: list = field(default_factory=list)  # where all must be available

    def add(self, other):
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


def short_name(name):
    return "d_" + re.sub(r"\W", "_", name)


def _same(shown, true):
    scale = np.max(np.abs(true), initial=1.0)
    return np.shape(shown) == np.shape(true) and np.allclose(shown, true, 1e-7, 1e-9 * scale)


def at_stop(where, shown, stop):
    """`shown` has None for a name that is in scope and has no value.

    A key `(name, index)` is for the same variable, or one element, asked for by itself.
    """
    asked = {key: value for key, value in shown.items() if isinstance(key, tuple)}
    shown = {key: value for key, value in shown.items() if key not in asked}
    truths = stop.values | {short_name(name): slope for name, slope in stop.derivatives.items()}
    for name in shown:
        if (match := re.match(r"derivative of '(.*)' \(", name)) and match[1] in stop.derivatives:
            truths[name] = stop.derivatives[match[1]]
    tally = Tally(stops=1)
    for name in dict.fromkeys([*truths, *shown]):
        if shown.get(name) is not None:
            tally.compared += 1
            if name not in truths or not _same(shown[name], truths[name]):
                tally.wrong.append(f"{where}: {name} = {shown[name]}, not {truths.get(name)}")
        elif name in truths:
            tally.unavailable += 1
            tally.missing.append(f"{where}: {name}")
    for (name, index), value in asked.items():
        if value is None:
            tally.refused += bool(index)
            tally.unavailable += not index
            tally.missing += [f"{where}: {name} by itself"] * (not index)
            continue
        tally.compared += 1
        if name not in truths or not _same(value, np.asarray(truths[name])[index]):
            tally.wrong.append(f"{where}: {name}{list(index)} = {value} in {truths.get(name)}")
    return tally


def _without_decided_tests(expected, seen):
    """A test or a jump that is decided when it is compiled has no code, and so no stop."""
    kept = []
    for place, stop in expected:
        if stop.kind not in ("if", "for", "break", "continue") or place in [
            tuple(s[:2]) for s in seen[len(kept) : len(kept) + 1]
        ]:
            kept.append((place, stop))
    return kept


def compare(case, seen, exact):
    """`seen` has a (function, line, variables) for each stop.

    With `exact`, the stops must be the oracle's, last first. Otherwise code has moved and may have
    been copied, so unless a line was reached as often as it ran, any one of its runs may match.
    """
    expected = [((f"{stop.function}_pullback", stop.line), stop) for stop in reversed(case.stops)]
    tally = Tally()
    if exact:
        expected = _without_decided_tests(expected, seen)
    if exact and (places := [(f, line) for f, line, _ in seen]) != [p for p, _ in expected]:
        pairs = zip([*places, None], [*(place for place, _ in expected), None], strict=False)
        number, (got, wanted) = next(
            (n, pair) for n, pair in enumerate(pairs) if len(set(pair)) > 1
        )
        tally.wrong.append(f"{case.name}: stop {number} is at {got}, not {wanted}")
    runs, visits = defaultdict(list), defaultdict(list)
    for place, stop in expected:
        runs[place].append(stop)
    for function, line, variables in seen:
        visits[function, line].append(variables)
    for place, shown in visits.items():
        for number, variables in enumerate(shown):
            where = f"{case.name}: visit {number} of {len(shown)} to {place}"
            stops = [runs[place][number]] if len(shown) == len(runs[place]) else runs[place]
            if stops:
                results = (at_stop(where, variables, stop) for stop in stops)
                tally.add(min(results, key=lambda result: len(result.wrong)))
            elif any(value is not None for value in variables.values()):
                tally.wrong.append(f"{where}: values at a line that never ran")
    if not exact:
        tally.missing.clear()
    return tally
