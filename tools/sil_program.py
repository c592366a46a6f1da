"""A function of a .sil file, as a program that the commands can run."""

from __future__ import annotations

import json
import linecache
import os
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from adsil.api.driver.settings import Settings
from adsil.ir import ops
from adsil.ir.errors import CompileError, Diagnostic, refusal
from adsil.ir.module import Module
from adsil.ir.parser import MAX_CHARACTERS, parse_module
from adsil.ir.printer import symbol, type_list
from adsil.ir.types import F64, I1, I64, TAPE, Type
from adsil.passes.base import Level
from adsil.tools.program import Call, Program, choose_function, read_arguments, read_text

if TYPE_CHECKING:
    from adsil.api.driver.dispatch import Specialisation

# For each scalar type: its NumPy type, the classes that JSON may give, and NumPy's kinds.
_ELEMENTS: dict[Type, tuple[str, set[type], str]] = {
    F64: ("float64", {float, int}, "fiu"),
    I64: ("int64", {int}, "iu"),
    I1: ("bool", {bool}, "b"),
}


def read_sil(file: str) -> str:
    text = read_text(file, MAX_CHARACTERS)
    # Later errors quote their line from this cache, which could not read a pipe again.
    linecache.cache[file] = (len(text), None, text.split("\n"), file)
    return text


def parse_beside(text: str, file: str) -> Module:
    """Parse, taking each file that the text names to lie beside it if one does lie there."""

    @cache
    def locate(name: str) -> str:
        beside = os.path.join(os.path.dirname(file), name)
        return beside if os.path.isfile(beside) else name

    return parse_module(text, file, locate)


class SilProgram(Program):
    def __init__(self, file: str, name: str | None, arguments: Sequence[str]) -> None:
        self.file = "<stdin>" if file == "-" else file
        self._text = read_sil(self.file)
        module = parse_beside(self._text, self.file)
        self._unused = [module]
        self.name = choose_function(self.file, name and name.removeprefix("@"), module.functions)
        function = module.functions[self.name]
        self.parameters = [param.name for param in function.params]
        self._types = [param.type for param in function.params]
        self._results = list(function.result_types)
        if TAPE in self._types + self._results:
            raise self.error(f"{symbol(self.name)} takes or gives a tape, so only IR can call it")
        if len(arguments) != len(self._types):
            count = f"{len(self._types)} argument{'s' * (len(self._types) != 1)}"
            raise self.error(f"{symbol(self.name)} takes {count}, but was given {len(arguments)}")
        values = read_arguments(self, arguments)
        self._arguments = [self._convert(position, value) for position, value in enumerate(values)]

    def error(self, message: str, help: str = "") -> CompileError:
        name = symbol(self.name)
        header = re.search(rf"(?m)^([^\S\n]*func\s*){re.escape(name)}\s*\(", self._text)
        line = self._text.count("\n", 0, header.start() if header else 0) + 1
        column = len(header[1]) + 1 if header else 1
        return CompileError([Diagnostic(message, self.file, line, column, len(name), help=help)])

    def _convert(self, position: int, value: Any) -> Any:
        type = self._types[position]
        try:
            array = _as_array(value, type.element or type, type.rank)
        except (TypeError, OverflowError) as error:
            found = error if isinstance(error, TypeError) else "a number that does not fit"
            name = self.parameters[position]
            raise self.error(f"%{name} is of type {type}, but was given {found}") from None
        return array if type.is_array else array.item()

    def differentiable(self) -> list[int]:
        return [position for position, type in enumerate(self._types) if type.is_differentiable]

    def extract(self, level: Level, wrt: Sequence[int] = (), *, debug: bool = False) -> Call:
        if wrt and self._results[:1] != [F64]:
            results = type_list(self._results)
            raise self.error(f"a gradient needs an f64 as the first result, and this has {results}")
        module = self._unused.pop() if self._unused else parse_beside(self._text, self.file)
        function = module.functions[self.name]
        if not any(self.name in other.references() for other in module.functions.values()):
            function.attrs["distinct"] = True  # each argument is a copy of its own
        return Call(module, function, self._copies(), self.parameters, list(wrt))

    def _copies(self) -> list[Any]:
        pairs = zip(self._arguments, self._types, strict=True)
        return [value.copy() if type.is_array else value for value, type in pairs]

    def run(self, level: Level, interpret: bool) -> object:
        return _as_one(self._execute(level, interpret, ()))

    def grad(self, level: Level, interpret: bool, wrt: Sequence[int]) -> tuple[object, list[Any]]:
        results = self._execute(level, interpret, wrt)
        return _as_one(results[: -len(wrt)]), list(results[-len(wrt) :])

    def _execute(self, level: Level, interpret: bool, wrt: Sequence[int]) -> Sequence[Any]:
        """The function's results, followed by a gradient for each position in `wrt`."""
        from adsil.api.driver.dispatch import Dispatcher

        dispatcher = Dispatcher(
            lambda root, args, kwargs, settings: _compile(self.extract(level, wrt), settings),
            Settings(level.value, interpret=interpret),
        )
        results: Sequence[Any] = dispatcher.call(self.name, tuple(self._copies()), {})[0]
        return results


def _as_array(value: Any, element: Type, rank: int) -> Any:
    """A dense array of that type and rank, or a `TypeError` that says what `value` is instead."""
    import numpy as np

    dtype, classes, kinds = _ELEMENTS[element]
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in kinds:
            raise TypeError(f"an array of {value.dtype}")
        if element is I64 and value.size and int(value.max()) >= 2**63:
            raise OverflowError
        array = value
    else:
        array = np.array(value, dtype=object)
        for entry in array.ravel():
            if isinstance(entry, list):
                raise TypeError("rows of unequal length")
            if type(entry) not in classes:
                raise TypeError(json.dumps(entry)[:40])
    if array.ndim != rank:
        raise TypeError(f"an array of rank {array.ndim}" if array.ndim else "a scalar")
    return array.astype(dtype, order="C")


def _as_one(results: Sequence[Any]) -> object:
    return results[0] if len(results) == 1 else tuple(results) or None


def _compile(call: Call, settings: Settings) -> Specialisation:
    from adsil.api.driver.codegen import specialise
    from adsil.api.slopes.host import remedies
    from adsil.backend.compiler import Entry
    from adsil.backend.dwarf.sentinel import source_functions
    from adsil.passes.autodiff.slopes.watch import Slope
    from adsil.passes.autodiff.transforms import add_gradient
    from adsil.passes.pipelines import optimise, simplify
    from adsil.runtime.plan import Plan

    module, function, level = call.module, call.function, Level(settings.level)
    sources = source_functions(module)
    if is_gradient := bool(call.wrt):
        checkpoint = settings.checkpoints
        function = add_gradient(module, function, level, call.wrt, checkpoint, Slope.FUNCTION)
    else:
        simplify(module, function, level)
    optimise(module, [function], level)
    for instruction in (i for f in module.functions.values() for i in f.instructions()):
        if instruction.op is ops.callback and "subject" not in instruction.attrs:
            host = instruction.attrs["host"]
            raise refusal(instruction.loc, f"a .sil file cannot supply the host function '{host}'")
    arrays = [position for position, param in enumerate(function.params) if param.type.is_array]
    plan, entries = Plan.direct(function.name), [Entry(function.name, arrays, arrays)]
    return specialise(
        plan,
        module,
        entries,
        settings,
        can_be_fast=is_gradient,
        has_gradient=is_gradient,
        sources=sources,
        constants=[remedies(module, {})],
    )
