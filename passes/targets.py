"""The options by which a pass is told what to transform: `func` and `wrt`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from adsil.ir.errors import CompileError, Diagnostic, refusal
from adsil.ir.module import Function, Module
from adsil.ir.types import float_positions
from adsil.passes.base import Pass


@dataclass(frozen=True)
class TargetedPass(Pass):
    """A pass on the function `func`: by default @f, or else the only one that nothing calls."""

    func: str = ""

    def target(self, module: Module) -> Function:
        functions, name = module.functions, self.func or "f"
        if name in functions:
            return functions[name]
        used = {n for f in functions.values() for n in f.references() if n != f.name}
        roots = [function for function in functions.values() if function.name not in used]
        if len(roots) == 1 and not self.func:
            return roots[0]
        file = next((function.frame.file for function in functions.values()), "<input>")
        known = ", ".join(f"@{name}" for name in functions)
        help = f"try {known}" if self.func else f"name one with {self.name}{{func=NAME}}: {known}"
        raise CompileError([Diagnostic(f"no function @{name}", file, help=help)])


@dataclass(frozen=True)
class DerivativePass(TargetedPass):
    """`wrt` lists positions of parameters: by default, all that hold floats."""

    wrt: tuple[int, ...] = ()

    def inputs(self, function: Function) -> Sequence[int]:
        floats = float_positions(param.type for param in function.params)
        for position in self.wrt:
            if position not in floats:
                message = f"@{function.name} has no float or float-array parameter {position}"
                raise refusal(function.start(), message, "positions count from 0")
            if self.wrt.count(position) > 1:
                raise refusal(function.start(), f"wrt lists the parameter {position} twice")
        return self.wrt or floats

    def scalar_target(self, module: Module) -> Function:
        """The target, which must have a gradient."""
        function = self.target(module)
        if not any(type.is_float for type in function.result_types[:1]):
            message = f"'{self.name}' needs a float as the first result of @{function.name}"
            raise refusal(function.start(), message)
        return function
