"""All that can be said of one gradient, for `adsil explain` and the report."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from adsil.api.slopes.host import remedies
from adsil.api.slopes.notes import noting
from adsil.backend import machine
from adsil.backend.compiler import Entry, Options, compile_module
from adsil.debug.explain import explosions, hidden, zeros
from adsil.debug.explain.fault import Fault
from adsil.debug.explain.findings import Finding
from adsil.debug.explain.functions import derivatives_in
from adsil.debug.explain.search import find_fault
from adsil.ir.build.clone import clone_module
from adsil.ir.module import Function, Module
from adsil.passes.base import Level
from adsil.passes.instrument.blame.gradient import add_blame
from adsil.passes.instrument.blame.sites import place_of
from adsil.passes.instrument.collect.profile import Card, Focus, Series, add_profile
from adsil.passes.instrument.losses import add_losses
from adsil.passes.pipelines import optimise
from adsil.runtime.journal import Journal
from adsil.runtime.native import load
from adsil.runtime.widening import copy_together


class WrittenCall(Protocol):
    """A function as written, with its variables and loop markers, and its arguments on entry."""

    @property
    def module(self) -> Module: ...
    @property
    def function(self) -> Function: ...
    @property
    def arguments(self) -> Sequence[Any]: ...
    @property
    def names(self) -> Sequence[str]: ...
    @property
    def wrt(self) -> Sequence[int]: ...
    @property
    def hosts(self) -> Mapping[str, Callable[..., Any]]: ...


class Profile(NamedTuple):
    table: Any
    starts: Mapping[Card | Series, int]
    gradients: Sequence[Any]


class Diagnosis:
    """`differentiate` makes the real call, once. It gives the result, and gradients by name."""

    def __init__(
        self, call: WrittenCall, differentiate: Callable[[], tuple[Any, Mapping[str, Any]]]
    ) -> None:
        self.call, self._journal = call, Journal()
        with self._journal.recording(), noting() as self._remedied:
            value, gradients = differentiate()
        self.value = float(value[0] if isinstance(value, tuple) else value)
        self._leaves = dict(pair for part in gradients.items() for pair in derivatives_in(*part))

    @cached_property
    def gradients(self) -> dict[int, Any]:
        """By position among the call's arguments, where a long list of the user's is one array."""
        names, wrt = self.call.names, self.call.wrt
        if all(names[n] in self._leaves for n in wrt):
            return {n: self._leaves[names[n]] for n in wrt}
        pairs = zip(wrt, self._profile(None).gradients, strict=True)
        return {n: self._leaves.get(names[n], gradient) for n, gradient in pairs}

    @cached_property
    def fault(self) -> Fault | None:
        affected = tuple(path for path, leaf in self._leaves.items() if not np.isfinite(leaf).all())
        if not affected:
            return None
        module, function = self._fresh()
        blame, sites = add_blame(module, function, self.call.wrt)
        run, start = self._compiled(module, blame), place_of(self.call.function.start())

        def logged(probe: Sequence[float]) -> Any:
            table, *gradients = run(*probe)[-1 - len(self.call.wrt) :]
            return sites, start, table, gradients

        return find_fault(logged, affected)

    @cached_property
    def profile(self) -> Profile:
        """At a fault, its cards are of the iteration and the call where that happened."""
        if (fault := self.fault) is None:
            return self._profile(None)
        return self._profile(Focus([fault._place, *fault.stack], fault._loops))

    @cached_property
    def findings(self) -> list[Finding]:
        """Hidden slopes, explosions, and then zeros. A fault is enough to deal with."""
        if self.fault and self.fault.kind != "overflow":
            return []
        inputs = [self.call.arguments[n] for n in self.gradients]
        found = hidden.explain_hidden(*self._fresh(), self.call.wrt, self._remedied)
        if self.fault or explosions.is_huge(self.value, inputs, list(self.gradients.values())):
            found += explosions.explain_explosions(explosions.curves_of(*self.profile[:2]))
        lost = zeros.zeros_of(self.value, self.call.arguments, self.gradients, self.call.names)
        if lost and not self.fault:
            found += self._trace(lost)
        return found

    def _trace(self, lost: Sequence[zeros.Zero]) -> list[Finding]:
        module, function = self._fresh()
        tracing, sites = add_losses(module, function, self.call.wrt)
        run = self._compiled(module, tracing)
        is_array = [param.type.is_array for param in self.call.function.params]  # a `ref` too

        def trace(position: int, tangent: Any) -> Any:
            tangents = {n: np.zeros_like(self.call.arguments[n]) for n in self.call.wrt}
            tangents[position][...] = tangent
            return run(*(t if is_array[n] else t[()] for n, t in tangents.items()))[0]

        return zeros.explain_zeros(lost, sites, trace)

    def _profile(self, focus: Focus | None) -> Profile:
        module, function = self._fresh()
        profiled, starts = add_profile(module, function, self.call.wrt, focus)
        table, *gradients = self._compiled(module, profiled)()[-1 - len(self.call.wrt) :]
        return Profile(table, starts, gradients)

    def _fresh(self) -> tuple[Module, Function]:
        module = clone_module(self.call.module)
        return module, module.functions[self.call.function.name]

    def _compiled(self, module: Module, function: Function) -> Callable[..., Any]:
        """It runs with no effects, on copies of the arguments and then any that it is given."""
        with machine.LOCK:
            optimise(module, [function], Level.Og)
            artifact = compile_module(module, [Entry(function.name)], Options(Level.Og.value))
        native, given = (
            load(artifact, remedies(module, self.call.hosts)).function(function.name),
            self.call.arguments,
        )

        def run(*more: Any) -> Any:
            copies = iter(copy_together([a for a in given if isinstance(a, np.ndarray)]))
            with self._journal.replaying():
                return native(
                    *(next(copies) if isinstance(a, np.ndarray) else a for a in given), *more
                )

        return run
