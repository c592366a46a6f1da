"""A function of a Python file, as a program that the commands can run."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from adsil.api import derivatives
from adsil.api.driver.settings import Settings
from adsil.api.transform import Transform
from adsil.ir.errors import CompileError, Diagnostic
from adsil.passes.base import Level
from adsil.runtime import trees
from adsil.tools.console import INPUTS, file_error
from adsil.tools.program import Call, Program, choose_function, read_arguments


class PythonProgram(Program):
    """`function` is the user's own, and `arguments` are what to call it with."""

    def __init__(self, file: str, name: str | None, arguments: Sequence[str]) -> None:
        self.file = file
        module = _import(file)
        functions = {
            name: thing
            for name, thing in vars(module).items()
            if callable(thing) and not isinstance(thing, type)
        }
        own = [n for n, f in functions.items() if getattr(f, "__module__", "") == module.__name__]
        known = [n for n in own if n != "args"]
        self.name = name if name and name in functions else choose_function(file, name, known)
        self.function: Callable[..., Any] = functions[self.name]
        self._supply = functions.get("args")
        self._words = arguments
        self._given: list[Any] | None = None

    @property
    def arguments(self) -> list[Any]:
        if self._given is None:
            self._given = self._read_arguments()
        return self._given

    @property
    def parameters(self) -> list[str]:  # type: ignore[override]
        return trees.argument_names(self.function, len(self.arguments))

    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.function)
        except ValueError:
            return inspect.signature(lambda *args: None)

    def _read_arguments(self) -> list[Any]:
        signature = self._signature()
        hints = [parameter.annotation for parameter in signature.parameters.values()]
        if self._words or self._supply is None:
            values = read_arguments(self, self._words)
            hints += [None] * len(values)
            given = [
                _from_json(value, str(hint)) for value, hint in zip(values, hints, strict=False)
            ]
        else:
            with _running(self.file):
                supplied = self._supply()
            given = list(supplied) if type(supplied) in (tuple, list) else [supplied]
        try:
            signature.bind(*given)
        except TypeError as error:
            help = "give each argument as JSON or a .npy file, or define args() to return them"
            raise self.error(f"cannot call {self.name}: {error}", help) from None
        return given

    def _assume_arguments(self) -> None:
        """Take each parameter to be what it is annotated as, or else a float."""
        needed = [p for p in self._signature().parameters.values() if p.default is p.empty]
        named = [p for p in needed if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._given = [_example(str(parameter.annotation)) for parameter in named]

    def error(self, message: str, help: str = "") -> CompileError:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else (self.file, 1)
        return CompileError([Diagnostic(message, file, line, help=help)])

    def differentiable(self) -> list[int]:
        """Ints are more often counts. Unless `--wrt` says, only the first does, if no float can."""
        return self._holding_floats(ints=False) or self._holding_floats(ints=True)[:1]

    def choose_wrt(self, wanted: Sequence[int] | None) -> list[int]:
        if wanted and set(wanted) <= set(self._holding_floats(ints=True)):
            return list(wanted)
        return super().choose_wrt(wanted)

    def _holding_floats(self, ints: bool) -> list[int]:
        found = []
        for position, argument in enumerate(self.arguments):
            leaves: list[Any] = []
            trees.map_floats(leaves.append, argument if ints else [argument], keep=False)
            found += [position] if leaves else []
        return found

    def extract(
        self, level: Level, wrt: Sequence[int] = (), *, debug: bool = False, guarded: bool = False
    ) -> Call:
        from adsil.api.extraction import extract

        if not (wrt or self._words or self._supply):
            self._assume_arguments()
        return Call(
            *extract(
                self.function,
                self.arguments,
                argnums=tuple(wrt),
                level=level,
                guarded=guarded,
                debug=debug,
            )
        )

    def run(self, level: Level, interpret: bool) -> object:
        return self._call(derivatives.jit(self.function), level, interpret)

    def grad(self, level: Level, interpret: bool, wrt: Sequence[int]) -> tuple[object, list[Any]]:
        transform = derivatives.value_and_grad(self.function, tuple(wrt))
        value, gradients = self._call(transform, level, interpret)
        return value, list(gradients)

    def _call(self, transform: Any, level: Level, interpret: bool) -> Any:
        assert isinstance(transform, Transform)
        debug = Settings.from_environment().debug
        transform.configure(Settings(level.value, debug, interpret=interpret))
        return transform(*self.arguments)


def _import(file: str) -> Any:
    """Run the file as `import` would, with its folder on the path as a script's is."""
    try:
        source = Path(file).read_bytes()
        if b"\0" in source:  # on which each version of Python fails in its own way
            raise file_error(file, "this is not source code: it contains null bytes")
        INPUTS[file] = importlib.util.decode_source(source)
    except OSError as error:
        raise file_error(file, f"cannot read this file: {error.strerror}") from None
    except (SyntaxError, UnicodeDecodeError):
        raise file_error(file, "this is not UTF-8 text, and names no other encoding") from None
    stem = Path(file).stem
    name = stem if stem not in sys.modules and stem not in sys.stdlib_module_names else f"{stem}_"
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = file
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    with _running(file):
        exec(compile(INPUTS[file], file, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _running(file: str) -> Iterator[None]:
    """Report what the user's code raises at its line, and keep what it prints off our output."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CompileError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        message = f"{type(error).__name__}: {error}"
        place = (frames[-1].lineno or 1, (frames[-1].colno or 0) + 1) if frames else (1, 1)
        if isinstance(error, SyntaxError) and not frames:
            message, place = error.msg, (error.lineno or 1, error.offset or 1)
        raise CompileError([Diagnostic(message, file, *place)]) from None


def _from_json(value: Any, hint: str) -> Any:
    """A regular list of numbers is an array, of floats unless the annotation says otherwise."""
    if isinstance(value, dict):
        return {key: _from_json(item, "") for key, item in value.items()}
    if type(value) is int and "float" in hint and "int" not in hint:
        return float(value)
    if type(value) is not list:
        return value
    entries = np.array(value, dtype=object)
    kinds = set(map(type, entries.ravel()))
    if kinds == {bool}:
        return entries.astype(bool)
    if not kinds <= {int, float} or hint.startswith(("list", "<class 'list", "typing.List")):
        return [_from_json(item, hint.partition("[")[2]) for item in value]
    return entries.astype(int if kinds == {int} and "int" in hint else float)


def _example(hint: str) -> Any:
    if "ndarray" in hint.lower():
        return np.ones(3)
    return 1 if "int" in hint else True if "bool" in hint else 1.0
