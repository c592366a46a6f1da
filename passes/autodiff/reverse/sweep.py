"""The state of the reverse sweep, which each transposition rule is given."""

from __future__ import annotations

from typing import NamedTuple

from adsil.ir.build.builder import Builder
from adsil.ir.module import Value
from adsil.passes.autodiff.reverse.adjoints import Adjoints
from adsil.passes.autodiff.reverse.primal import Primal


class Sweep(NamedTuple):
    """What the reverse of an instruction works with."""

    builder: Builder
    primal: Primal
    adjoints: Adjoints

    @property
    def tape(self) -> Value:
        return self.builder.function.params[0]
