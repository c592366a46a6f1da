"""The `differentiate` pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from adsil.ir.module import Function, Module
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.reverse import mode as reverse
from adsil.passes.autodiff.selection import DerivativePass
from adsil.passes.base import Level
from adsil.passes.debuginfo.names import DERIVATIVE


@dataclass(frozen=True)
class Differentiate(DerivativePass):
    """Reverse mode: add @f_forward and @f_pullback for each function from floats to floats."""

    name = "differentiate"
    kind = DERIVATIVE

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        reverse.differentiate(module, requests, level)
