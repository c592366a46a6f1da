"""Why a derivative is 0: the lines at which the tangent of that input is lost."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from adsil.debug.explain.findings import Finding
from adsil.passes.instrument import losses
from adsil.passes.instrument.losses import ENTERED, LATEST, LOST, OVERWRITER, RAN, LossSite

MOST_TRACED = 40  # inputs, since the function runs once for each
MOST_SINGLY = 12  # zeros of one array; more are traced together
MOST_LINES = 3  # for one input
NEGLIGIBLE = 1e-13  # of the result, as what a change by an input's own size, or by 1, would do

_HUGE_DIVISOR = 1e6
_CHOOSING = ("where", "select", "choose", "piecewise")
_STEPWISE = ("floor", "ceil", "trunc", "round", "logb")
_REASONS = {
    "cmp": "it reaches only a comparison here, and a branch has no slope",
    "to_int": "it becomes an integer here, which has no slope",
    "detach": "stop_gradient holds it here",
    "select": "a condition picks the other value here",
    "add": "its effects cancel here",
    "sub": "its effects cancel here",
    "matmul": "this matrix product multiplies it by 0",
    "set": "the element that holds it is overwritten here",
    **{name: f"{name} is constant between its steps" for name in _STEPWISE},
}


class Zero(NamedTuple):
    """Entries whose derivative is 0, of the parameter at `position`."""

    name: str
    position: int
    entries: Any  # a mask
    is_exact: bool  # or it is only negligible


def zeros_of(
    value: float, arguments: Sequence[Any], gradients: Mapping[int, Any], names: Sequence[str]
) -> list[Zero]:
    found = []
    for (position, gradient), is_exact in product(gradients.items(), (True, False)):
        name, size = names[position], np.abs(gradient)
        least = NEGLIGIBLE * abs(value) / np.maximum(np.abs(arguments[position]), 1.0)
        mask = np.asarray(size == 0 if is_exact else (size > 0) & (size < least))
        spell = [
            f"{name}[{', '.join(map(str, at))}]" for at in np.argwhere(mask)[: MOST_SINGLY + 1]
        ]
        if mask.size and mask.all():
            found.append(Zero(name, position, mask, is_exact))
        elif len(spell) > MOST_SINGLY:
            name = f"{spell[0]} and {mask.sum() - 1:,} more entries"
            found.append(Zero(name, position, mask, is_exact))
        else:
            flat = np.arange(mask.size).reshape(mask.shape)
            pairs = zip(spell, flat[mask], strict=True)
            found += [Zero(entry, position, flat == index, is_exact) for entry, index in pairs]
    return sorted(found, key=lambda zero: not zero.entries.all())


def explain_zeros(
    zeros: Sequence[Zero], sites: Sequence[LossSite], trace: Callable[[int, Any], Any]
) -> list[Finding]:
    """`trace` gives the table of losses for a tangent of one parameter."""
    random = np.random.default_rng(0)
    names: dict[tuple[LossSite, str], list[str]] = {}
    for name, position, entries, is_exact in zeros[:MOST_TRACED]:
        table = trace(position, entries * random.uniform(1, 2, entries.shape))
        lines: dict[object, tuple[LossSite, str]] = {}
        for site, reason in _reasons(table, sites, position) if is_exact else _fading(table, sites):
            reason = f"{'0' if is_exact else 'almost 0'}: {reason}"
            lines.setdefault(site.location[:2], (site._replace(inputs=()), reason))
        for key in list(lines.values())[:MOST_LINES]:
            names.setdefault(key, []).append(name)
    if untraced := [zero.name for zero in zeros[MOST_TRACED:] if zero.is_exact]:
        reason = f"0: only {MOST_TRACED} inputs are traced; choose among them with --wrt"
        names[sites[0], reason] = untraced
    return [
        Finding(f"the derivative of {_listed(inputs)} is {reason}", *site.location[:3])
        for (site, reason), inputs in names.items()
    ]


def _listed(names: list[str]) -> str:
    return (
        ", ".join(names) if len(names) < 6 else f"{', '.join(names[:4])} and {len(names) - 4} more"
    )


def _fading(table: Any, sites: Sequence[LossSite]) -> Iterator[tuple[LossSite, str]]:
    """A derivative that is merely small is worth a note only if something saturates."""
    for site, row in zip(sites, table, strict=True):
        if site.operation in losses.SATURATING and row[LOST] == row[ENTERED] > 0:
            yield site, _reason(site, row, sites)


def _reasons(
    table: Any, sites: Sequence[LossSite], position: int
) -> Iterator[tuple[LossSite, str]]:
    """The likeliest first. Each paragraph applies only if those before it find nothing."""
    entered = [n for n in np.argsort(-table[:, LATEST]) if n and table[n, ENTERED]]

    def among(*operations: str) -> list[int]:
        return [n for n in entered if sites[n].operation in operations]

    def reason(n: int) -> tuple[LossSite, str]:
        return sites[n], _reason(sites[n], table[n], sites)

    # It reaches the result in forward mode, so only reverse mode loses it.
    if table[0, ENTERED]:
        yield reason((among(losses.RULE) or among("add", "sub") or entered or [0])[0])
        return

    # An operation drops it. One that lets it through at other times is less to blame.
    lossy = [n for n in entered if table[n, LOST] and sites[n].operation not in ("cmp", "set")]
    always = [n for n in lossy if table[n, LOST] == table[n, ENTERED]]
    if found := (always or lossy) + among(losses.UNUSED) + among("cmp"):
        yield from map(reason, found)
        return

    # It comes to rest in a variable or an array.
    resting = [n for n in entered if table[n, OVERWRITER] or table[n, LOST]]
    if found := resting or [n for n in entered if sites[n].operation != losses.PASSED]:
        yield reason(found[0])
        return

    # Nothing reads it.
    readers = [n for n, site in enumerate(sites) if position in site.inputs]
    readers = [n for n in readers if sites[n].operation != losses.PASSED]
    if idle := [n for n in readers if not table[n, RAN]]:
        yield sites[idle[0]], "this line would use it, but does not run"
    elif readers:
        yield sites[readers[0]], "only other entries are read, as here"
    else:
        yield sites[0], "it is never used"


def _reason(site: LossSite, row: Any, sites: Sequence[LossSite]) -> str:
    operation, left, right = site.operation, row[losses.LEFT] + 0.0, row[losses.RIGHT] + 0.0
    if overwriter := int(row[OVERWRITER]):
        file, line, *_ = sites[overwriter].location
        return f"it goes into {site.name}, which {file}:{line} overwrites"
    if operation in (losses.UNUSED, losses.ASSIGNED):
        return f"it goes into {site.name}, which is not used afterwards"
    if operation in (losses.RULE, "call"):
        return f"the derivative rule of {site.name.removeprefix('library.')} gives 0"
    if not row[LOST] and operation not in ("add", "sub"):
        return "it gets this far, and what is made of it does not reach the result"
    if operation == "detach" and "stop_gradient" not in linecache.getline(*site.location[:2]):
        return "this operation has no slope"
    called = re.match(
        r"[\w.]+(?=\()", linecache.getline(*site.location[:2])[site.location[2] - 1 :]
    )
    if operation == "select" and called and not called[0].endswith(_CHOOSING):
        return f"{called[0]} is flat here: it saturates, or takes the other value"
    if operation in _REASONS:
        return _REASONS[operation]
    if operation in ("min", "max"):
        return f"it is clipped here: {operation}({left:g}, {right:g}) takes the other value"
    if operation == "div" and left and abs(right) < _HUGE_DIVISOR:
        return "its effects cancel in this quotient"
    if operation == "div" and left:
        return f"this quotient saturates, with a divisor of {right:g}"
    if operation in losses.SATURATING and operation != "div":
        return f"{operation} saturates at {left:g}"
    if operation in ("mul", "div"):
        verb = "multiplied" if operation == "mul" else "scaled"
        return f"it is {verb} by 0 here" if 0 in (left, right) else "it vanishes or cancels here"
    return f"{'this power' if operation == 'pow' else operation} has slope 0 at {left:g}"
