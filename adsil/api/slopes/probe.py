"""One call's guided function, run at and around its point, with all numbers as flat vectors.

In reverse mode a *value* is one number, the results weighted by the cotangent, and a *slope* has an
entry for each input. In forward mode both have an entry for each result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from adsil.api.slopes.answers import Replay
from adsil.api.slopes.guided import Guided
from adsil.ir.errors import CompileError, DerivativeError, diagnostic_of
from adsil.passes.autodiff.slopes.sites import (
    CUTOFFS,
    FIRST_SITE,
    FUEL,
    INSIDE,
    LIVE,
    SERIAL,
    SMALL,
    SPARE_FUEL,
    TIE_WEIGHT,
    TIES,
)

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

_SHARPNESS = 1e-4
_FAR = 1e-4
_FREE_FUEL = 2e6  # for the function as written, which may have no end at another point
_TANK = 2.0**50  # in effect no limit, and small enough to count down from
_FREELY = False, TIES, 1.0, 0.0, 0  # the controls

_HELP = (
    "finish with a Newton step from adsil.stop_gradient(root), as in `x - g(x, p) / slope`, "
    "or give the function its derivative with adsil.custom_vjp"
)
_UNANSWERED = (
    "the path taken at this decision may hide the function's slope, and finding that would repeat "
    "the effects of a call into Python"
)
_REFUSED = (
    "the path taken at this decision may hide the function's slope, and the other path is refused "
    "at {}:{}: {}"
)
_OUTSIDE = "make that call outside and pass its result in, or test adsil.stop_gradient(x)"


class Unanswered(Exception):
    """A run has asked Python something new, or has come to code that is refused: its cause."""


class Run:
    """What a run gave. `value` is the differentiated lane's, and `twin` the other's."""

    def __init__(
        self, value: Vector, twin: Vector, slope: Vector, log: Vector, kinds: Sequence[str]
    ) -> None:
        self.value, self.twin, self.slope = value, twin, slope
        entries = log.tolist()
        self.live, self.inside = entries[LIVE], entries[INSIDE]
        self.is_nested = bool(entries[SERIAL])  # it has met an inner derivative
        self.changes = {n: w for n, w in enumerate(entries[FIRST_SITE:]) if w}  # by site
        self.is_lost, self._kinds = False, kinds
        self.doubts: dict[int, float] = {}
        self._heaviest: dict[str, float] = {}
        for n, weight in self.changes.items():
            self.is_lost |= math.isnan(weight)
            self._heaviest[kinds[n]] = max(self._heaviest.get(kinds[n], 0.0), weight)
            if kinds[n].endswith("search"):
                self.doubts[n] = weight
        self.is_doubtful = sum(self.doubts.values()) >= 1

    def can_change(self, kind: str) -> bool:
        return kind in self._kinds

    def changed(self, kind: str, at_least: float = TIE_WEIGHT) -> bool:
        """Whether a decision of that kind fell otherwise than at the base: with 1, in a band."""
        return self._heaviest.get(kind, 0.0) >= at_least


class Probe:
    def __init__(
        self, guided: Guided, given: Sequence[Any], had_doubts: bool, replay: Replay | None
    ) -> None:
        layout = guided.layout
        self._guided, self.is_reverse = guided, guided.recipe.is_reverse
        self.is_plain, self.is_nested = layout.is_plain, layout.is_nested
        self.has_remedies = guided.recipe.has_remedies
        self._args = [dense(arg) for arg in given[: layout.arity]]
        outputs, rest = (
            given[layout.arity :][: layout.outputs],
            given[layout.arity :][layout.outputs :],
        )
        count = layout.outputs if self.is_reverse else len(guided.recipe.inputs)
        self._seeds, self._path = [dense(seed) for seed in rest[:count]], rest[count:]
        self._inputs = [self._args[n] for n in guided.recipe.inputs]
        self._kinds, self.is_iterated = guided.kinds, "convergence" in guided.kinds
        self.fuel, self._had_doubts = SPARE_FUEL, had_doubts
        self._free_fuel = _FREE_FUEL
        self._spent: float | None = None  # at the point itself
        self.point, self.seed, self.path = map(_flat, (self._inputs, self._seeds, self._path))
        self.value, self._shapes = self._value(outputs), [*map(np.shape, outputs)]
        self.sizes = [getattr(leaf, "size", 1) for leaf in self._inputs]
        self.epsilon = epsilon_of([*self._inputs, *outputs])
        self.accuracy = max(1e-6, math.sqrt(self.epsilon) * 4)
        self.doubted: int | None = None  # one more than the site of a doubtful search
        self.changed_sites: dict[int, None] = {}
        self._replay = replay
        self._at_unit_scale: Mask | None = None
        if replay:  # the log may have overflowed, or hold the answers of other lanes
            with suppress(Unanswered):
                self.run_freely(self.point)
            if replay.starved or not (replay.is_whole and replay.is_spent()):
                self.refuse_to_ask()
        if self.is_reverse and not layout.is_nested and math.isnan(self.value[0]):
            run = self.run_freely(self.point)  # the call has left it out
            self.value = run.value if run else self.value

    @property
    def blamed(self) -> list[int]:
        """The sites that have mattered so far, the likeliest first."""
        return [self.doubted - 1] if self.doubted else list(self.changed_sites)

    def derivatives(self, slope: Vector) -> list[Any]:
        is_finite = np.isfinite(self.path)
        return _shaped(
            slope if is_finite.all() else np.where(is_finite, slope, self.path), self._path
        )

    def scale(self, point: Vector) -> Vector:
        """What a nudge of each input is relative to. A 0 takes after its array, if that is tiny."""
        scale, start = np.abs(point), 0
        for size in self.sizes:
            part, start = scale[start : start + size], start + size
            if not (largest := part.max(initial=0.0)) < np.inf:
                part[~np.isfinite(part)] = 0.0
                largest = part.max()
            np.putmask(part, part == 0, largest if 0 < largest < SMALL else 1.0)
        return scale if self._at_unit_scale is None else np.where(self._at_unit_scale, 1.0, scale)

    def variant(self, at_unit_scale: Mask | None = None, tangent: Vector | None = None) -> Probe:
        """A fresh one, in which more inputs have the scale 1, or forward mode another tangent."""
        other = copy(self)
        other.doubted, other.changed_sites = None, {}
        if at_unit_scale is not None:
            other._at_unit_scale = at_unit_scale | (self.scale(self.point) == 1.0)
        if tangent is not None:
            other.seed, other._seeds = tangent, _shaped(tangent, self._inputs)
            run = other.run_freely(self.point)
            other.path = run.slope if run else self.path * np.nan
        return other

    def generic(self) -> Vector:
        """A fixed direction that no program can be expected to favour."""
        return generic_direction(len(self.point))

    def run(
        self,
        base: Vector,
        nudged: Vector,
        step: float,
        *,
        at_nudged: bool = False,
        reach: int = CUTOFFS,
        held: int = 0,
        tangent: Vector | None = None,
    ) -> Run | None:
        """The guided function, differentiated at one of the points. None if it raises an error."""
        points = (nudged, base) if at_nudged else (base, nudged)
        for sharpness in (_SHARPNESS, 1.0) if self.is_iterated else (1.0,):
            controls = at_nudged, reach, sharpness, step, held
            run, spent = self._attempt(*points, controls, self.fuel, tangent)
            if spent >= self.fuel and self._refuel(nudged):
                run, _ = self._attempt(*points, controls, self.fuel, tangent)
            # A search that was led astray says nothing of the function.
            if run is not None and (self._had_doubts or not run.is_doubtful):
                self._note(run)
                return run
            if run is not None and run.changed("cutoff", 1.0):
                self._note(run)  # free runs may never leave that, so differences must check them
        return None

    def run_freely(self, point: Vector, is_needed: bool = False) -> Run | None:
        """The function as it is written, along its own path. Far away, it may fail in any way."""
        try:
            run, _ = self._freely(point)
        except (Unanswered, MemoryError, DerivativeError):
            # A search that asks Python as it goes is starved wherever it would show its slope.
            is_needed |= self._had_doubts and bool(self._replay and self._replay.ran_out)
            if is_needed or (np.abs(point - self.point) <= _FAR * self.scale(self.point)).all():
                raise
            return None
        if run is not None:
            self._note(run)
        return run

    def refuse(self, message: str, help: str = _HELP) -> NoReturn:
        site = next(iter(self.blamed), 0)
        raise DerivativeError.at(self._guided.diagnostic(site, message, help))

    def refuse_to_ask(self, cause: BaseException | None = None) -> NoReturn:
        if isinstance(cause, CompileError):
            first = cause.diagnostics[0]
            self.refuse(_REFUSED.format(first.file, first.line, first.message), first.help)
        self.refuse(_UNANSWERED, _OUTSIDE)

    def _freely(self, point: Vector) -> tuple[Run | None, float]:
        """It may take many times the iterations that it takes at the point itself."""
        if point is self.point:
            run, self._spent = self._attempt(point, point, _FREELY, _TANK)
            return run, self._spent
        fuel = self._free_fuel + 100 * (self._spent or 0.0)
        run, spent = self._attempt(point, point, _FREELY, fuel)
        if spent >= fuel and self._spent is None and self._freely(self.point)[1] > SPARE_FUEL:
            return self._freely(point)
        if spent >= fuel:  # others are then likely to have no end either
            self._free_fuel = 10 * SPARE_FUEL
        return run, spent

    def _refuel(self, nudged: Vector) -> bool:
        """Allow a few times the iterations that the function takes there, if that is more."""
        run, spent = self._freely(nudged)
        if run is None:
            return False
        before, self.fuel = self.fuel, max(self.fuel, SPARE_FUEL + 8 * spent)
        return self.fuel > 1.5 * before

    def _note(self, run: Run) -> None:
        if run.is_doubtful:
            self.doubted = 1 + max(run.doubts, key=run.doubts.__getitem__)
        if run.changed("inner search", 1.0):
            self.refuse("cannot find a higher derivative through this search")
        if not run.changes.keys() <= self.changed_sites.keys():
            for weight in (1.0, TIE_WEIGHT):  # a band is likelier than a tie to hide a slope
                found = (n for n, w in run.changes.items() if w >= weight and n not in run.doubts)
                self.changed_sites.update(dict.fromkeys(found))

    def _attempt(
        self,
        real: Vector,
        other: Vector,
        controls: tuple[bool, int, float, float, int],
        fuel: float,
        tangent: Vector | None = None,
    ) -> tuple[Run | None, float]:
        layout = self._guided.layout
        log = np.zeros(FIRST_SITE + len(layout.sites))
        log[FUEL] = fuel
        twins = self._arguments(other)
        args = [*self._arguments(real), *(twins[n] for n in layout.twinned)]
        seeds = self._seeds if tangent is None else _shaped(tangent, self._inputs)
        if self._replay:
            self._replay.rewind()
        try:
            results = self._guided.function(*args, *controls, log, *seeds)
        except MemoryError:
            raise
        except DerivativeError:  # as of a solver that is singular on this arm, at the base alone
            if controls is _FREELY or controls[0]:
                raise
            return None, 0.0
        except BaseException as error:  # from beyond the edge of the function's domain
            is_refused = isinstance(error, CompileError)
            if not is_refused and diagnostic_of(error) is None:  # it is not the function's own
                raise
            if is_refused or (self._replay and self._replay.starved and log[FUEL] > 0):
                self.changed_sites = dict.fromkeys(np.flatnonzero(log[FIRST_SITE:]).tolist())
                raise Unanswered from error if is_refused else None
            return None, fuel if isinstance(error, TimeoutError) else 0.0
        count = 1 if self.is_reverse else layout.outputs
        parts = results[:count], results[count : 2 * count], results[2 * count :]
        if not self.is_reverse and [*map(np.shape, parts[0])] != self._shapes:  # as for `x[x > 0]`
            return None, 0.0
        value, twin, slope = map(_flat, parts)
        return Run(value, twin, slope, log, self._kinds), fuel - log[FUEL]

    def _arguments(self, point: Vector) -> list[Any]:
        """An array that is written overlaps no other, and is not the caller's own."""
        args = self._args.copy()
        if point is not self.point:
            for n, leaf in zip(
                self._guided.recipe.inputs, _shaped(point, self._inputs), strict=True
            ):
                args[n] = leaf
        for n in self._guided.layout.written:
            args[n] = args[n].copy()
        return args

    def _value(self, outputs: Sequence[Any]) -> Vector:
        flat = _flat(outputs)
        if not self.is_reverse:
            return flat
        return np.add.reduce(flat * self.seed, where=self.seed != 0, keepdims=True)


def epsilon_of(numbers: Sequence[Any]) -> float:
    is_single = any(getattr(number, "dtype", None) == np.float32 for number in numbers)
    return 2.0 ** (-23 if is_single else -52)


@lru_cache(8)
def generic_direction(size: int) -> Vector:
    uniform = np.random.RandomState(2718).uniform(-0.5, 0.5, size)
    return uniform + np.copysign(0.5, uniform)


def dense(value: Any) -> Any:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value


def _flat(values: Sequence[Any]) -> Vector:
    if len(values) == 1:
        return np.asarray(values[0], np.float64).ravel()
    return np.concatenate([(), *values], axis=None, dtype=np.float64)


def _shaped(flat: Vector, likes: Sequence[Any]) -> list[Any]:
    parts, start = [], 0
    for like in likes:
        part = flat[start : start + getattr(like, "size", 1)]
        start += len(part)
        if isinstance(like, np.ndarray):
            parts.append(part.astype(like.dtype, copy=False).reshape(like.shape))
        else:
            parts.append(type(like)(part[0]))
    return parts
