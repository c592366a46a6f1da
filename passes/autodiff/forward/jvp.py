"""The `jvp` pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from adsil.ir.module import Function, Module
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.forward import tangents
from adsil.passes.autodiff.selection import DerivativePass
from adsil.passes.base import Level
from adsil.passes.debuginfo.names import TANGENT


@dataclass(frozen=True)
class ForwardMode(DerivativePass):
    """Forward mode: add @f_jvp for each function from floats to floats."""

    name = "jvp"
    kind = TANGENT

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        tangents.push_forward(module, requests, level)
