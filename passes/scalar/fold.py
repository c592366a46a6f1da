"""Constant folding and peephole optimisation, alone or in one sweep with `cse`."""

from __future__ import annotations

from adsil.ir.module import Function
from adsil.passes.base import Level, Pass
from adsil.passes.scalar.peepholes import PEEPHOLES
from adsil.passes.scalar.rewriter import Rewriter


class Fold(Pass):
    """Evaluate constants, apply exact identities, and look through views."""

    name = "fold"

    def run(self, function: Function, level: Level) -> None:
        Rewriter(function, level, PEEPHOLES, numbers_values=False).run()


class Combine(Pass):
    """Run fold and cse in one sweep, so that each feeds the other."""

    name = "combine"
    settles = True

    def run(self, function: Function, level: Level) -> None:
        Rewriter(function, level, PEEPHOLES, numbers_values=True).run()
