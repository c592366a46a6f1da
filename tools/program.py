"""`FILE[:FUNC] [ARG...]` as a command sees it, whether it is .sil or Python."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from adsil.ir.errors import CompileError, Diagnostic
from adsil.ir.module import Function, Module
from adsil.passes.base import Level
from adsil.tools.console import INPUTS, add_level, file_error

_JSON_SPELLINGS = {"inf": "Infinity", "nan": "NaN"}


@dataclass
class Call:
    """A function as written, in a module of its own, and the flat arguments to call it with."""

    module: Module
    function: Function
    arguments: list[Any]  # for each parameter a float, an int, a bool or an array
    names: list[str]  # for each parameter what its user calls it: `x`, `car.mass`
    wrt: list[int]  # the parameters to differentiate by
    hosts: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


class Program(ABC):
    """A user's function with its arguments. Positions count the arguments as the user gave them."""

    file: str
    name: str
    parameters: list[str]

    @abstractmethod
    def differentiable(self) -> list[int]:
        """The positions of the arguments that are or hold floats."""

    @abstractmethod
    def extract(self, level: Level, wrt: Sequence[int] = (), *, debug: bool = False) -> Call:
        """New IR with its variables, and new copies of the arguments; perhaps to `debug`."""

    @abstractmethod
    def run(self, level: Level, interpret: bool) -> object:
        """The result."""

    @abstractmethod
    def grad(self, level: Level, interpret: bool, wrt: Sequence[int]) -> tuple[object, list[Any]]:
        """The result, and a gradient for each position in `wrt`."""

    @abstractmethod
    def error(self, message: str, help: str = "") -> CompileError:
        """An error at the function's definition."""

    def choose_wrt(self, wanted: Sequence[int] | None) -> list[int]:
        """The positions that `--wrt` gave, checked; by default all that can be differentiated."""
        possible = self.differentiable()
        if not possible:
            raise self.error(f"{self.name} has no float argument to differentiate by")
        for position in wanted or ():
            if position not in possible:
                help = f"the choices are {', '.join(map(str, possible))}, counted from 0"
                raise self.error(f"--wrt {position}: {self.name} has no float argument there", help)
        return list(wanted or possible)


def add_program(parser: argparse.ArgumentParser, level: str, prints: bool = True) -> None:
    """The options that `load_program` reads, `--json`, and `-O` with `level` as its default."""
    parser.add_argument(
        "target",
        metavar="FILE[:FUNC]",
        help="a .sil or .py file; FUNC defaults to f, or to the only function",
    )
    parser.add_argument(
        "arguments",
        metavar="ARG",
        nargs="*",
        default=[],
        help="JSON or a .npy file; with none, a Python file's args() supplies them",
    )
    add_level(parser, level)
    if prints:
        parser.add_argument("--json", action="store_true", help="print JSON")


def add_interpret(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter")


def add_wrt(parser: argparse.ArgumentParser) -> None:
    help = "the arguments to differentiate by, counted from 0 (default: all that hold floats)"
    parser.add_argument("--wrt", type=_positions, metavar="0,1", help=help)


def _positions(text: str) -> list[int]:
    if not re.fullmatch(r"\s*\d{1,9}\s*(,\s*\d{1,9}\s*)*", text):
        raise argparse.ArgumentTypeError(f"expected positions such as 0,2, found '{text.strip()}'")
    positions = [int(part) for part in text.split(",")]
    if len(set(positions)) < len(positions):
        raise argparse.ArgumentTypeError("a position is given twice")
    return positions


def split_target(target: str) -> tuple[str, str | None]:
    file, colon, name = target.rpartition(":")
    return (file, name or None) if colon and not os.path.exists(target) else (target, None)


def is_python(file: str) -> bool:
    return file.lower().endswith(".py")


def choose_function(file: str, name: str | None, known: Collection[str]) -> str:
    """`name` if it is known; with no name `f`, or the only function."""
    if name is None and len(known) == 1:
        return next(iter(known))
    if (name or "f") in known:
        return name or "f"
    if not known:
        raise file_error(file, "this file defines no function")
    some = list(known)[:20]
    help = f"write {file}:FUNC, where FUNC is one of {', '.join(some)}"
    help += ", ..." if len(known) > len(some) else ""
    raise file_error(file, f"there is no function '{name or 'f'}'", help)


def read_text(file: str, limit: int) -> str:
    """A file's text, cut off just past `limit` characters. `<stdin>` is standard input."""
    source = 0 if file == "<stdin>" else file
    try:
        with open(source, encoding="utf-8-sig", closefd=source != 0) as stream:
            INPUTS[file] = stream.read(limit + 1)
    except OSError as error:
        raise file_error(file, f"cannot read this file: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CompileError([Diagnostic("this is not UTF-8 text", file, line, text="")]) from None
    return INPUTS[file]


def read_arguments(program: Program, words: Sequence[str]) -> list[Any]:
    """Each ARG as an array if it names a .npy file, or else as what JSON makes of it."""
    values = []
    for position, word in enumerate(word.strip() for word in words):
        try:
            values.append(_read_array(word) if word.endswith(".npy") else _read_json(word))
        except OverflowError:
            message = f"argument {position} has a number that does not fit in an f64"
            raise program.error(message, "infinity is written inf") from None
        except (ValueError, RecursionError):
            shown = word if len(word) <= 40 else f"{word[:37]}..."
            message = f"argument {position} is neither JSON nor a .npy file: {shown}"
            help = "write a number as 2.5, a boolean as true, and an array as '[1, 2, 3]'"
            raise program.error(message, help) from None
    return values


def _read_json(word: str) -> object:
    for number in (int, _read_float):  # these also take +1, .5 and -inf
        with suppress(ValueError):
            return number(word)
    strings_and_words = r'"(?:[^"\\]|\\.)*"|\b(?:inf|nan)\b'
    text = re.sub(strings_and_words, lambda found: _JSON_SPELLINGS.get(found[0], found[0]), word)
    return json.loads(text, parse_float=_read_float)


def _read_float(word: str) -> float:
    if math.isinf(number := float(word)) and word[-1].isdigit():
        raise OverflowError
    return number


def _read_array(file: str) -> object:
    from numpy.lib.format import read_array

    try:
        with open(file, "rb") as stream:
            return read_array(stream, allow_pickle=False)
    except OSError as error:
        raise file_error(file, f"cannot read this file: {error.strerror}") from None
    except (ValueError, MemoryError) as error:
        raise file_error(file, f"this is not a .npy file of numbers: {error}") from None
