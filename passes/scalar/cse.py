"""Common-subexpression elimination, by value numbering over the dominator tree."""

from __future__ import annotations

from adsil.ir.module import Function
from adsil.passes.base import Level, Pass
from adsil.passes.scalar.rewriter import Rewriter


class CommonSubexpressions(Pass):
    """Reuse the result of an equal instruction that has always run before."""

    name = "cse"

    def run(self, function: Function, level: Level) -> None:
        Rewriter(function, level, {}, numbers_values=True).run()
