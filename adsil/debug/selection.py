"""Which stops `adsil frames` shows, and which of their variables."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from adsil.debug.frames import Stop
from adsil.ir import ops
from adsil.ir.errors import CompileError, Diagnostic, nearest
from adsil.ir.module import Module
from adsil.ir.source import Location

# Of an array, `isfinite` asks about every element, and the other tests about any.
_FUNCTIONS: dict[str, object] = {
    "isfinite": lambda x: np.isfinite(x).all(),
    "isnan": lambda x: np.isnan(x).any(),
    "isinf": lambda x: np.isinf(x).any(),
    "any": np.any,
    "all": np.all,
    "abs": abs,
    "len": len,
    "min": min,
    "max": max,
    "np": np,
    "inf": np.inf,
}


class Condition(ast.NodeTransformer):
    """A Python expression over a stop's variables, in which `car.mass` is one name."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text, set[str]()
        tree = ast.fix_missing_locations(self.visit(ast.parse(text.strip(), mode="eval")))
        self._code = compile(tree, "<condition>", "eval")

    def visit_Name(self, node: ast.expr) -> ast.expr:
        name = ast.unparse(node)
        if not all(part.isidentifier() for part in name.split(".")) or name.startswith("np."):
            return node if name.startswith("np.") else self.generic_visit(node)  # type: ignore[return-value]
        self.names.add(name)
        return ast.Name(name, ast.Load())

    visit_Attribute = visit_Name

    def holds(self, stop: Stop) -> bool:
        """It does not where one of its variables has no value yet."""
        values: dict[str, Any] = {variable.name: v for variable, v in stop.variables.items()}
        if not self.names <= values.keys() | _FUNCTIONS.keys():
            return False
        with np.errstate(all="ignore"):
            return bool(np.any(eval(self._code, {"__builtins__": {}, **_FUNCTIONS, **values})))


@dataclass
class Selection:
    """`iteration` has counts for the outermost loops, and `variables` glob patterns."""

    iteration: tuple[int, ...]
    variables: Sequence[str]
    condition: Condition | None
    file: str
    line: int

    def check_names(self, module: Module, wanted: Callable[[Location], bool]) -> None:
        """Refuse a name that is no variable of the frames that stop."""
        code = [i for function in module.functions.values() for i in function.instructions()]
        frames = {i.loc.scope.frame for i in code if i.op is ops.debug_stop and wanted(i.loc)}
        bound = (i.attrs["variable"] for i in code if i.op is ops.debug_value)
        known = {variable.name for variable in bound if variable.frame in frames}
        named = sorted(self.condition.names - _FUNCTIONS.keys()) if self.condition else []
        unknown = [name for name in named if name not in known]
        unknown += [p for p in self.variables if not any(_matches(name, p) for name in known)]
        if unknown:
            raise self._error(
                f"there is no variable '{unknown[0]}' here", nearest(unknown[0], known)
            )

    def apply(self, stop: Stop) -> Stop | None:
        """The stop with only the chosen variables, or None if it is not chosen."""
        if stop.iterations[: len(self.iteration)] != self.iteration:
            return None
        try:
            if self.condition and not self.condition.holds(stop):
                return None
        except Exception as error:
            raise self._error(f"the condition fails: {type(error).__name__}: {error}") from None
        if not self.variables:
            return stop
        chosen = {
            variable: value
            for variable, value in stop.variables.items()
            for named in (variable, variable.subject if variable.scope is None else None)
            if named and any(_matches(named.name, pattern) for pattern in self.variables)
        }
        return stop._replace(variables=chosen)

    def _error(self, message: str, help: str = "") -> CompileError:
        return CompileError([Diagnostic(message, self.file, self.line, help=help)])


def _matches(name: str, pattern: str) -> bool:
    """An object's name stands for all its fields."""
    is_part = name.startswith((f"{pattern}.", f"{pattern}["))
    return name == pattern or is_part or fnmatchcase(name, pattern)
