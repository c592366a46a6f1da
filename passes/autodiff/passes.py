"""The passes that differentiate. Each is a name and options for a function that the API calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from adsil.ir.analysis.memory import call_tree
from adsil.ir.module import Function, Module
from adsil.ir.types import TAPE, float_positions
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.checkpoint.rewrite import checkpoint_loops
from adsil.passes.autodiff.forward.tangents import push_forward
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.transforms import add_gradient, add_jvp, add_vjp
from adsil.passes.base import Level
from adsil.passes.debuginfo.markers import mark, unmark
from adsil.passes.debuginfo.names import DERIVATIVE, TANGENT, Kind
from adsil.passes.targets import DerivativePass, TargetedPass


@dataclass(frozen=True)
class _Mode(DerivativePass):
    """One mode, with no wrapper: tapes and shadows show. With no `func`, for every function."""

    kind: ClassVar[Kind]

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        raise NotImplementedError

    def prepare(self, module: Module, level: Level) -> None:
        mark(module.functions.values(), self.kind, level)

    def run_on_module(self, module: Module, level: Level) -> None:
        originals = list(module.functions.values())
        chosen = [self.target(module)] if self.func else filter(_has_derivative, originals)
        requests = {f: Request(self.inputs(f), float_positions(f.result_types)) for f in chosen}
        mark(call_tree(module, requests), self.kind, level)  # those that an earlier pass made
        self.derive(module, requests, level)
        unmark(originals, self.kind)


def _has_derivative(function: Function) -> bool:
    types = [param.type for param in function.params]
    return TAPE not in types and all(map(float_positions, (types, function.result_types)))


@dataclass(frozen=True)
class Differentiate(_Mode):
    """Reverse mode: add @f_forward and @f_pullback for each function from floats to floats."""

    name = "differentiate"
    kind = DERIVATIVE

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        differentiate(module, requests, level)


@dataclass(frozen=True)
class ForwardMode(_Mode):
    """Forward mode: add @f_jvp for each function from floats to floats."""

    name = "jvp"
    kind = TANGENT

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        push_forward(module, requests, level)


@dataclass(frozen=True)
class Checkpoint(TargetedPass):
    """Run long loops in segments that reverse mode recomputes, so that the tape stays small."""

    name = "checkpoint"

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        types = [param.type for param in function.params], function.result_types
        checkpoint_loops(module, function, Request(*map(float_positions, types)))


@dataclass(frozen=True)
class Gradient(DerivativePass):
    """Add @f_gradient, which gives the results and the gradient of the first."""

    name = "gradient"
    checkpoint: bool = False

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.scalar_target(module)
        add_gradient(module, function, level, self.inputs(function), self.checkpoint)


@dataclass(frozen=True)
class Vjp(DerivativePass):
    """Add @f_vjp, which also gives a tape, and @f_vjp_apply, from cotangents to gradients."""

    name = "vjp"

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        add_vjp(module, function, level, self.inputs(function))


@dataclass(frozen=True)
class TangentsPass(DerivativePass):
    """Add @f_tangents, which takes and gives tangents as plain numbers."""

    name = "tangents"

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        add_jvp(module, function, level, self.inputs(function))
