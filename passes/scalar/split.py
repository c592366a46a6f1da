"""The `split` pass, which the back end applies for itself to what it optimises."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir.build.splitting import split_long_functions
from adsil.ir.module import Module
from adsil.passes.base import Level, Pass


@dataclass(frozen=True)
class Split(Pass):
    """Outline what repeats in a function of more than `longest` instructions."""

    name = "split"
    longest: int = 2000

    def run_on_module(self, module: Module, level: Level) -> None:
        split, _ = split_long_functions(module, self.longest)
        module.functions, module.field_count = split.functions, split.field_count
