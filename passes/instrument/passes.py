"""The passes that instrument a function. Their remarks say how to read the tables."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir.module import Module
from adsil.ir.types import float_positions
from adsil.passes.base import Level
from adsil.passes.instrument.blame.gradient import add_blame
from adsil.passes.instrument.collect.collection import add_collection
from adsil.passes.instrument.collect.profile import Card, add_profile
from adsil.passes.targets import DerivativePass, TargetedPass


@dataclass(frozen=True)
class Blame(DerivativePass):
    """Add @f_blame, a gradient that logs the operations which made it NaN or infinite."""

    name = "blame"

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.scalar_target(module)
        start = function.start()
        for number, site in enumerate(add_blame(module, function, self.inputs(function)).sites):
            file, line, column, _ = site.stack[0]
            labels = ", ".join(name for name, _ in site.labels)
            place = start._replace(file=file, line=line, column=column)
            self.remark(place, f"site {number} is {site.operation}({labels})")


@dataclass(frozen=True)
class Collect(TargetedPass):
    """Add @f_recording, which also gives its variables; with derivatives, @f_recording_slopes."""

    name = "collect"
    names: tuple[str, ...] = ()
    history: bool = False
    derivatives: bool = False

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        outputs = float_positions(function.result_types) if self.derivatives else None
        _, columns = add_collection(module, function, self.names, self.history, outputs)
        for number, (name, type) in enumerate(columns):
            self.remark(function.start(), f"column {number} is '{name}', of type {type}")


@dataclass(frozen=True)
class Profile(DerivativePass):
    """Add @f_profile, a gradient that summarises every assignment for `adsil report`."""

    name = "profile"

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.scalar_target(module)
        for key, cell in add_profile(module, function, self.inputs(function)).starts.items():
            place = function.start()._replace(file=key.file, line=key.line, column=1)
            kind = "card" if isinstance(key, Card) else "series"
            self.remark(place, f"the {kind} of '{key.name}' starts at cell {cell}")
