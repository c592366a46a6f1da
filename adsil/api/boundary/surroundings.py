"""Guards on what staging read outside the arguments: globals, closures, classes and code."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Collection, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from adsil.api.boundary.arguments import Container
from adsil.api.boundary.changes import Changes
from adsil.api.boundary.inputs import Inputs
from adsil.api.boundary.script import Script, is_literal, listed
from adsil.frontend.core.reads import ABSENT, Read, Reads
from adsil.frontend.core.sources import is_foreign
from adsil.introspection import peek, plain_contents
from adsil.ir.source import Location
from adsil.ndarrays import is_complex
from adsil.runtime import trees
from adsil.runtime.fingerprint import fingerprint
from adsil.runtime.traps import trapped


def guard_reads(script: Script, inputs: Inputs, changes: Changes, reads: Sequence[Read]) -> None:
    items = {(id(read.holder), read.key) for read in reads if read.how == "item"}
    for read in reads:
        if script.is_baked(read.holder):
            continue
        if read.how == "changed":
            changes.guard((id(read.holder), read.key))
        elif read.how != "contents":
            _guard_read(script, inputs, read)
        elif id(read.holder) in script.varying:
            _guard_items(script, read.holder, items)
        else:
            script.expect_contents(script.name_of(read.holder), read.holder)
    changes.guard_the_rest()


def watch_reads(
    script: Script, reads: Reads, containers: Sequence[Container], since: int
) -> tuple[list[str], list[str]]:
    """Lines for before and after the call, which refuse it if Python has meanwhile changed what
    was read after the clock `since`.
    """
    sources, places = [], []

    def watch(name: str, source: str, location: Location) -> None:
        message = f"{name} is read here as it was before a call in Python changed it"
        help = "have that call return the value, or make it outside the compiled function"
        sources.append(source)
        places.append((message, *location[:3], 1, (), help))

    for key, read in reads.all.items():
        clock, location = reads.uses.get(key, (0, None))
        is_data = not (callable(read.value) or type(read.value) is ModuleType)
        if location and clock >= since and is_data and (source := _peek(script, read)):
            name = path_of(read.parent or read) if read.how == "contents" else path_of(read)
            watch(name, source, location)
    by_number = {given.staged.original: given for given in containers}
    for (number, key), (clock, location) in reads.argument_uses.items():
        given = by_number[number]
        if clock >= since and not given.is_outer and is_literal(key):
            cls = type(given.original)
            if cls is list:
                watch(given.path, f"tuple({given.name})", location)
            else:
                found = (
                    f"{given.name}.get({key!r})"
                    if cls in trees.DICTS
                    else f"bound({given.name}, {key!r})"
                )
                watch(trees.child_path(given.path, cls, key), f"({found},)", location)
    if not sources:
        return [], []
    check = "published('adsil.runtime.copies', 'require_same')"
    return [f"seen = {listed(sources)}"], [f"{check}(seen, {listed(sources)}, {tuple(places)!r})"]


def _peek(script: Script, read: Read) -> str | None:
    """Source for a tuple of what a read would find now."""
    holder, key = script.place_of(read.holder), read.key
    if holder is None or read.value is ABSENT or script.is_baked(read.holder):
        return None
    if read.how == "contents":
        return f"contents({holder})"
    if read.how == "global":
        return f"({holder}.__globals__.get({key!r}),)"
    if read.how == "cell":
        return f"(bound({holder}.__closure__[{key}], 'cell_contents'),)"
    is_variable = read.how == "attribute" and type(read.holder) is ModuleType
    if read.how in ("field", "member") or (is_variable and not is_foreign(read.holder)):
        return f"(published('inspect', 'getattr_static')({holder}, {key!r}, None),)"
    return None


def _guard_items(script: Script, holder: Any, read_apart: Collection[tuple[int, Any]]) -> None:
    """Guard a container's keys, and each item that has no read of its own."""
    name = script.name_of(holder)
    if isinstance(holder, Mapping):
        script.expect_keys(name, tuple(holder))
        name = f"{name}.values()"
    children = holder if isinstance(holder, Mapping) else dict(enumerate(holder))
    for variable, (key, child) in zip(
        script.unpack(name, len(holder)), children.items(), strict=True
    ):
        if (id(holder), key) not in read_apart:
            script.expect(variable, child)


def _guard_read(script: Script, inputs: Inputs, read: Read) -> None:
    source = _fetch(script, read)
    if source is None:
        return
    name = script.let(source)
    if _is_fixture(read):
        script.place(read.value, name)
        script.expect_type(name, type(read.value))
    elif read.is_split and script.place_of(read.value) is None:
        script.place(read.value, name)
        inputs.expect_complex(read.value, name)
    elif read.parameter is None or read.parameter in inputs.of:
        script.expect(name, read.value)
    elif isinstance(read.value, np.ndarray) and is_complex(read.holder):
        whole = script.name_of(read.holder)
        inputs.pass_part(read.parameter, read.value, name, path_of(read), whole)
    elif isinstance(read.value, np.ndarray):
        script.place(read.value, name)
        inputs.pass_array(read.parameter, read.value, name, path_of(read))
    else:
        inputs.pass_scalar(read.parameter, read.value, name, path_of(read))


def _is_fixture(read: Read) -> bool:
    """Whether it found an object such as `np.r_` or `sys.stderr`, which each process has anew."""
    if type(read.holder) is not ModuleType or not is_foreign(read.holder) or read.parameter:
        return False
    cls = type(read.value)
    is_named = peek(read.value, "__name__") or trees.is_node(cls) or cls is set
    return not (is_named or fingerprint(read.value))


def path_of(read: Read) -> str:
    if read.how == "cell":
        return str(read.holder.__code__.co_freevars[read.key])
    if read.holder is np.frombuffer:
        return "table"
    if read.how == "global" or read.parent is None:
        return str(read.key)
    return path_of(read.parent) + (f"[{read.key!r}]" if read.how == "item" else f".{read.key}")


def _fetch(script: Script, read: Read) -> str | None:
    """An expression for what the read found. If it found nothing, guards that it finds nothing."""
    if read.how == "import":
        return f"published({read.key!r}, '')"
    if read.how == "missing":
        return f"is_missing({read.key!r})"
    if read.holder is trapped:
        script.preamble.append("last = [None, None]")
        script.lines += [
            "if numpy_settings() is not last[0] or warnings.filters != last[1]:",
            f"    if trapped() != {read.value!r}: return MISS",
            "    last[:] = numpy_settings(), list(warnings.filters)",
        ]
        return None
    holder, key = script.name_of(read.holder), read.key
    if read.how == "subclass":
        return f"issubclass({holder}, {script.name_of(key)})"
    if read.how == "base":
        return f"{script.name_of(plain_contents)}({holder})"
    if read.how == "call":
        args, keywords = map(script.name_of, key[:2])
        return f"{holder}(*{args}, **dict({keywords}))"
    if read.how == "filled":
        return f"{holder}.cache_info().currsize > 0"
    if read.how == "owner":
        return f"next(base for base in {holder}.__mro__ if {key!r} in vars(base))"
    if read.how == "has":
        return f"{script.name_of(key)} in {holder}"
    if read.how == "item":
        return f"{holder}[{script.name_of(key)}]"
    if read.how == "global":
        tables = [f"{holder}.__globals__", f"{holder}.__builtins__"]
        return _look_up(script, key, tables, [read.holder.__globals__, read.holder.__builtins__])
    if read.how == "member":
        bases = read.holder.__mro__
        found = next((base for base in bases if key in vars(base)), None)
        bases = [base for base in bases if trees.is_python_class(base) or base is found]
        if not any(map(trees.is_python_class, bases)) and found is None:
            return None
        tables = [f"{script.name_of(base)}.__dict__" for base in bases]
        return _look_up(script, key, tables, [vars(base) for base in bases])
    if read.how == "cell":
        if read.value is ABSENT:
            script.miss_if(f"{holder}.__closure__[{key}] != published('types', 'CellType')()")
            return None
        return f"{holder}.__closure__[{key}].cell_contents"
    is_slot = inspect.ismemberdescriptor(inspect.getattr_static(type(read.holder), key, None))
    if read.how == "field" and not is_slot:
        if peek(read.holder, "__dict__") is None:
            return None
        return _look_up(script, key, [f"{holder}.__dict__"], [vars(read.holder)])
    if read.value is ABSENT:
        getter = script.name_of(peek) if read.how == "field" else "getattr"
        script.miss_if(f"{getter}({holder}, {key!r}, MISS) is not MISS")
        return None
    plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return f"{holder}.{key}" if plain else f"getattr({holder}, {key!r})"


def _look_up(script: Script, key: str, sources: list[str], tables: list[Any]) -> str | None:
    for source, table in zip(sources, tables, strict=True):
        if key in table:
            return f"{script.once(source)}[{key!r}]"
        script.miss_if(f"{key!r} in {script.once(source)}")
    return None
