"""The passes that differentiate, by the names that `adsil-opt` knows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from adsil.ir.analysis.memory import call_tree
from adsil.ir.errors import CompileError, Diagnostic, refusal
from adsil.ir.module import Function, Module
from adsil.ir.types import TAPE, float_positions
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.forward.tangents import push_forward
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.base import Level, Pass
from adsil.passes.debuginfo.markers import mark, unmark
from adsil.passes.debuginfo.names import DERIVATIVE, TANGENT, Kind


@dataclass(frozen=True)
class DerivativePass(Pass):
    """`func` names one function, and `wrt` lists positions of its parameters."""

    kind: ClassVar[Kind]

    func: str = ""
    wrt: tuple[int, ...] = ()

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        raise NotImplementedError

    def prepare(self, module: Module, level: Level) -> None:
        mark(module.functions.values(), self.kind, level)

    def run_on_module(self, module: Module, level: Level) -> None:
        originals = list(module.functions.values())
        requests = {function: self._request(function) for function in self._chosen(module)}
        mark(call_tree(module, requests), self.kind, level)  # those that an earlier pass made
        self.derive(module, requests, level)
        unmark(originals, self.kind)

    def _chosen(self, module: Module) -> list[Function]:
        functions = module.functions
        if self.func in functions:
            return [functions[self.func]]
        if self.func:
            file = next((function.frame.file for function in functions.values()), "<input>")
            known = ", ".join(f"@{name}" for name in functions)
            raise CompileError([Diagnostic(f"no function @{self.func}", file, help=f"try {known}")])
        return [
            function
            for function in functions.values()
            if float_positions(function.result_types)
            and float_positions(param.type for param in function.params)
            and all(param.type is not TAPE for param in function.params)
        ]

    def _request(self, function: Function) -> Request:
        floats = float_positions(param.type for param in function.params)
        for position in self.wrt:
            if position not in floats:
                message = f"@{function.name} has no float or float-array parameter {position}"
                raise refusal(function.start(), message, "positions count from 0")
        return Request(self.wrt or floats, float_positions(function.result_types))


@dataclass(frozen=True)
class Differentiate(DerivativePass):
    """Reverse mode: add @f_forward and @f_pullback for each function from floats to floats."""

    name = "differentiate"
    kind = DERIVATIVE

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        differentiate(module, requests, level)


@dataclass(frozen=True)
class ForwardMode(DerivativePass):
    """Forward mode: add @f_jvp for each function from floats to floats."""

    name = "jvp"
    kind = TANGENT

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        push_forward(module, requests, level)
