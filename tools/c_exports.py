"""What `adsil-opt` offers to C: each function's value, and its gradient if it has a pullback."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from adsil.backend.c_interface import Export, identifier
from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.errors import CompileError, refusal
from adsil.ir.module import Function, Module
from adsil.ir.types import F64, SCALARS, TAPE
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.passes import Differentiate
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.autodiff.transforms import wrap_gradient
from adsil.passes.base import Level, Pass

_Made = dict[str, tuple[Derivative, Sequence[int]]]  # with the positions asked about


@dataclass(frozen=True)
class _Noting(Differentiate):
    made: _Made = field(default_factory=dict, compare=False)

    def derive(self, module: Module, requests: Mapping[Function, Request], level: Level) -> None:
        for function, derivative in differentiate(module, requests, level).items():
            self.made[function.name] = derivative, requests[function].inputs


class Exporter:
    """Made before the passes run, so that it knows the functions as they were written."""

    def __init__(self, module: Module, names: Mapping[str, Sequence[str]]) -> None:
        """`names` gives some functions' parameters better names than those of their values."""
        self._module = module
        self._made: _Made = {}
        self._start = next((function.start() for function in module.functions.values()), None)
        self._parameters = {
            name: names.get(name) or [param.name for param in function.params]
            for name, function in module.functions.items()
            if (not names or name in names) and _suits_c(function)
        }

    def watching(self, passes: Sequence[Pass]) -> list[Pass]:
        return [
            _Noting(p.func, p.wrt, self._made) if isinstance(p, Differentiate) else p
            for p in passes
        ]

    def obstacle(self) -> CompileError | None:
        """Why no C program could use the module."""
        functions = self._module.functions.values()
        for instruction in (i for function in functions for i in function.instructions()):
            if instruction.op.opaque and instruction.may_fail and instruction.op is not ops.call:
                return refusal(
                    instruction.loc, "this calls Python, which a C program does not have"
                )
        if self._start and not self._parameters:
            return refusal(self._start, "C can call only a function whose results are scalars")
        return None

    def exports(self, level: Level) -> list[Export]:
        """Once the passes have run. This adds each gradient to the module."""
        module, exports = self._module, []
        taken = set(module.functions)

        def unique(name: str) -> str:
            name = identifier(name)
            while name in taken or name.startswith("adsil_"):
                name = f"_{name}"
            taken.add(name)
            return name

        for name, parameters in self._parameters.items():
            function = module.functions[name]
            count = len(function.result_types)
            values = ["value"] if count == 1 else [f"result {n}" for n in range(count)]
            aliasing = Aliasing([function], module)
            written = [aliasing.region(p) in aliasing.written[function] for p in function.params]
            export = Export(unique(f"{name}_value"), function, parameters, values, written)
            exports.append(export)
            if name in self._made and function.result_types[0] is F64:
                derivative, wrt = self._made[name]
                gradient = wrap_gradient(module, function, derivative, level, wrt)
                results = values + [f"derivative of '{parameters[n]}'" for n in wrt]
                exports.append(
                    Export(unique(f"{name}_value_and_grad"), gradient, parameters, results, written)
                )
        return exports


def _suits_c(function: Function) -> bool:
    takes_tape = any(param.type is TAPE for param in function.params)
    return not takes_tape and all(type in SCALARS for type in function.result_types)
