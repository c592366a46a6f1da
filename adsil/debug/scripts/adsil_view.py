"""What the commands do in either debugger, and how values are spelled."""

from __future__ import annotations

import difflib
import json
import os
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

PRODUCER = "adsil"
UNAVAILABLE = "<optimized out>"
SIZE_PREFIX = "__len_"  # of the variables that hold arrays' sizes
ARRAY_TYPE = rf"^(double|long|bool)\[({SIZE_PREFIX}[^]]*)]"
SESSION_VARIABLE = "ADSIL_DEBUG_SESSION"  # a descriptor of what `adsil debug` knows beforehand

_MOST_ELEMENTS = 200
_WIDEST_VALUE = 36  # that still has its derivative on the same line


class CommandError(Exception):
    """A mistake in a command, to be shown without a traceback."""


def is_pullback(function: str | None) -> bool:
    return bool(re.search(r"_pullback(_jvp)*$", function or ""))


def spell_number(number: float) -> str:
    """Every digit that matters and no more. A zero has no sign."""
    if isinstance(number, bool):
        return str(number).lower()
    return repr(number or 0).removesuffix(".0")


def spell_array(shape: Sequence[int], element: Callable[[tuple[int, ...]], float]) -> str:
    """Nested lists, with "..." for what is left once enough has been shown."""
    room = _MOST_ELEMENTS

    def spell(index: tuple[int, ...]) -> str:
        nonlocal room
        if len(index) == len(shape):
            room -= 1
            return spell_number(element(index))
        parts = []
        for position in range(shape[len(index)]):
            if room <= 0:
                parts.append("...")
                break
            parts.append(spell((*index, position)))
        room -= not parts
        return f"[{', '.join(parts)}]"

    return spell(())


def read_array(type_name: str, address_of: Callable[[str], int], read: Callable[..., bytes]) -> str:
    """An array of any layout. Its type names a size, which its data, shape and strides follow."""
    match = re.match(ARRAY_TYPE, type_name)
    assert match
    code, rank = {"double": "d", "long": "q", "bool": "?"}[match[1]], type_name.count("[")
    layout = read(address_of(match[2]) + 8 * rank, 8 * (1 + 2 * rank))
    data, *numbers = struct.unpack(f"{1 + 2 * rank}q", layout)
    shape, strides, width = numbers[:rank], numbers[rank:], struct.calcsize(code)

    def element(index: tuple[int, ...]) -> Any:
        offset = sum(i * stride for i, stride in zip(index, strides, strict=True))
        return struct.unpack(code, read(data + width * offset, width))[0]

    return spell_array(shape, element)


class Local(NamedTuple):
    name: str
    is_derivative: bool  # of the last local before it that is not one
    read: Callable[[], str]


def list_derivatives(function: str, locals_: Iterable[Local], wanted: str) -> str:
    """What `derivative` prints."""
    families: list[list[Local]] = []
    for local in locals_:
        if local.is_derivative and families:
            families[-1].append(local)
        else:
            families.append([local])
    if wanted := wanted.strip():
        families = _choose(function, families, wanted)
    rows, missing = [], []
    for family in families:
        values = [local.read() for local in family]
        if wanted or set(values) != {UNAVAILABLE}:
            rows.append([f"{local.name} = {x}" for local, x in zip(family, values, strict=True)])
        else:
            missing.append(family[0].name)
    width = max(
        (len(row[0]) for row in rows if row[1:] and len(row[0]) <= _WIDEST_VALUE), default=0
    )
    lines = [
        "   ".join([row[0].ljust(width), *row[1:]]).rstrip()
        if len(row[0]) <= width
        else "\n  ".join(row)
        for row in rows
    ]
    if missing:
        lines.append(f"no value here: {', '.join(missing)}")
    if not is_pullback(function) and not any(family[1:] for family in families):
        lines.append(f"note: {function} has no derivatives; stop with break-pullback LINE")
    return "\n".join(lines) or f"{function} has no variables"


def _choose(function: str, families: list[list[Local]], wanted: str) -> list[list[Local]]:
    """The variable of that name or with that derivative, or else the fields of such an object."""
    names = [local.name for family in families for local in family]
    if wanted not in names and len(wanted) > 2 and wanted[0] == wanted[-1] and wanted[0] in "'\"":
        wanted = wanted[1:-1]
    chosen = [family for family in families if any(local.name == wanted for local in family)]
    chosen = chosen or [f for f in families if f[0].name.startswith((wanted + ".", wanted + "["))]
    if chosen:
        return chosen
    variables = list(dict.fromkeys(family[0].name for family in families))
    near = difflib.get_close_matches(wanted, variables, 5, 0.5)
    hint = f"did you mean {', '.join(near)}?" if near else f"it has {', '.join(variables[:20])}"
    raise CommandError(f"{function} has no variable '{wanted}'" + f"; {hint}" * bool(variables))


class Request(NamedTuple):
    """The arguments of `break-pullback`."""

    file: str
    line: int
    condition: str


def names_file(name: str, path: str) -> bool:
    """Whether a user who typed `name` may mean `path`."""
    return os.path.abspath(name) == os.path.abspath(path) or path.endswith(os.sep + name)


def no_code_message(file: str, line: int, lines: Iterable[int]) -> str:
    message = f"line {line} of {os.path.basename(file)} has no pullback code"
    nearest = min(lines, key=lambda other: (abs(other - line), other), default=None)
    return message + f"; the nearest line that has is {nearest}" * (nearest is not None)


def _session() -> Mapping[str, Any]:
    """The program's main `file`, and for each file the `lines` at which its pullback stops."""
    if SESSION_VARIABLE not in os.environ:
        return {}
    descriptor = int(os.environ[SESSION_VARIABLE])
    return dict(json.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0)))


def parse_request(text: str, current_file: str | None) -> Request:
    match = re.fullmatch(r"\s*(?:(.+?):)?(\d{1,9})(?:\s+if\s+(\S.*))?\s*", text)
    if not match:
        raise CommandError("usage: break-pullback [FILE:]LINE [if CONDITION]")
    session, line = _session(), int(match[2])
    file = (
        re.sub(r"""^(["'])(.*)\1$""", r"\2", match[1] or "") or current_file or session.get("file")
    )
    if not file:
        raise CommandError("no compiled function is running, so give FILE:LINE")
    if session:
        paths = [path for path in session["lines"] if names_file(file, path)]
        if not paths:
            known = ", ".join(map(os.path.basename, session["lines"]))
            raise CommandError(f"{file} has no pullback code; that is in {known}")
        file = paths[0]
        if line not in session["lines"][file]:
            raise CommandError(no_code_message(file, line, session["lines"][file]))
    return Request(file, line, match[3] or "")
