"""Chooses the directions in which to check a gradient, and tracks a mismatch down to one entry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from adsil.debug.check.differences import Judgement, Verdict, judge

MOST_SINGLY = 40  # entries; more are checked together, along random directions
_DIRECTIONS = 2
_JITTERS = 5
_VERDICTS = get_args(Verdict)  # the worst first

Array = np.ndarray[Any, Any]
Progress = Callable[[list[Array]], Any]


@dataclass
class Survey:
    """Each judgement has the name of its entry, or of the entries that moved together."""

    value: float
    plain_value: float
    values_agree: bool
    judgements: list[tuple[str, Judgement]] = field(default_factory=list)

    def having(self, verdict: Verdict) -> list[tuple[str, Judgement]]:
        """Those with a verdict, the widest gap first."""
        found = [pair for pair in self.judgements if pair[1].verdict == verdict]
        return sorted(found, key=lambda pair: -pair[1].gap)

    @property
    def passed(self) -> bool:
        return self.values_agree and not self.having("mismatch")

    def problems(self) -> list[str]:
        """A line for the value if it differs, and for each judgement that is no plain match."""
        lines = [f"the value is {self.value!r}, but should be {self.plain_value!r}"]
        found = (pair for verdict in _VERDICTS[:-1] for pair in self.having(verdict))
        return lines[self.values_agree :] + [_describe(*pair) for pair in found]


def _describe(name: str, judgement: Judgement) -> str:
    verdict, claimed, slopes = judgement
    found = f"{slopes[0]:.9g}"
    if len(slopes) == 2:
        found += f" to the left and {slopes[1]:.9g} to the right"
    opening = f"the derivative of {name} is {claimed:.9g}"
    if not np.isfinite(claimed):
        return f"{opening}; adsil explain says why"
    if verdict == "mismatch":
        return f"{opening}, but finite differences give {found}"
    if verdict == "exploding":
        return f"{opening}, which finite differences cannot judge: the gradient explodes"
    if verdict == "kink":
        return f"{opening}, at a kink: finite differences give {found}"
    return f"{opening}, where finite differences are too noisy to tell (about {found})"


def survey(
    plain: Callable[[Array], float],
    inputs: Mapping[str, Array],
    value: float,
    gradient: Array,
    progress: Progress = iter,
) -> Survey:
    """`plain` takes what to add to the inputs' entries, which `gradient` follows in order too."""
    point = np.concatenate([np.ravel(entries) for entries in inputs.values()], dtype=float)
    sizes = np.where((point == 0) | ~np.isfinite(point), 1.0, abs(point))
    rng, here = np.random.default_rng(0), plain(np.zeros(len(point)))
    leaves = np.repeat(np.arange(len(inputs)), [np.size(entries) for entries in inputs.values()])

    def name(entries: Array) -> str:
        first, last = (list(inputs)[leaves[entry]] for entry in entries[[0, -1]])
        if len(entries) > 1:
            return f"{first if first == last else f'{first} to {last}'} in a random direction"
        index = np.unravel_index(
            entries[0] - np.argmax(leaves == leaves[entries[0]]), np.shape(inputs[first])
        )
        return f"{first}[{', '.join(map(str, index))}]" if index else first

    def attempt(entries: Array) -> tuple[Array, Judgement]:
        direction = np.zeros(len(point))
        direction[entries] = sizes[entries]
        if len(entries) > 1:
            # An entry that happens to lie near 0 should move about as far as its fellows.
            typical = np.maximum(sizes[entries], np.median(sizes[entries]))
            direction[entries] = typical * rng.uniform(0.5, 1, len(entries))
            direction[entries] *= rng.choice([-1, 1], len(entries))
        unit = float(abs(direction).max())
        claimed = float(gradient[entries] @ direction[entries])
        verdict, _, slopes = judge(lambda t: plain(t * direction) if t else here, claimed, 1 / unit)
        return entries, Judgement(verdict, claimed / unit, tuple(s / unit for s in slopes))

    def is_unsteady(entries: Array, judgement: Judgement) -> bool:
        """Whether a rounding of the inputs moves a slope as far as it is from the claim."""
        nudge = np.zeros(len(point))
        nudge[entries] = 1e-5 * sizes[entries]
        bases = [point * rng.normal(0, 1e-15, len(point)) for _ in range(_JITTERS)]
        slopes = [(plain(at + nudge) - plain(at - nudge)) / (2 * nudge.max()) for at in bases]
        return bool(judgement.gap < 10 * np.ptp(slopes))

    def badness(result: tuple[Array, Judgement]) -> tuple[int, float]:
        return -_VERDICTS.index(result[1].verdict), result[1].gap

    spread = float(np.nansum(abs(gradient * point)))  # what rounding the inputs would do
    agree = bool(np.isclose(value, here, 1e-8, 1e-12 * min(spread, 1e300), equal_nan=True))
    report = Survey(value, here, agree)
    results = []
    for entries in progress(_groups(leaves)):
        result = attempt(entries)
        while len(result[0]) > 1 and result[1].verdict == "mismatch":
            # Halves that both pass were wrong together only because they hold several kinks.
            halves = [attempt(half) for half in np.array_split(result[0], 2)]
            worse = max(halves, key=badness)
            if worse[1].verdict in ("match", "unsure", "exploding"):
                break
            result = worse
        results.append(result)
    # Past an explosion, two roundings of one program part ways, and so do their other slopes.
    explodes = any(judgement.verdict == "exploding" for _, judgement in results)
    for entries, judgement in results:
        if explodes and judgement.verdict == "mismatch" and is_unsteady(entries, judgement):
            judgement = judgement._replace(verdict="exploding")
        report.judgements.append((name(entries), judgement))
    report.judgements = list(
        dict(sorted(report.judgements, key=lambda p: badness((point, p[1])))).items()
    )
    return report


def _groups(leaves: Array) -> list[Array]:
    """Entries to move together. Leaves stay apart if they can, lest one hide another's error."""
    entries = np.arange(len(leaves))
    groups = np.split(entries, np.flatnonzero(np.diff(leaves)) + 1)
    if len(entries) <= MOST_SINGLY or len(groups) > MOST_SINGLY:
        groups = np.array_split(entries, min(len(entries), MOST_SINGLY))
    return [group for group in groups for _ in range(min(len(group), _DIRECTIONS))]
