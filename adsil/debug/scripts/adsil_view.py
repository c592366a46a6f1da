"""What the commands do in either debugger."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING or __package__:
    from adsil.debug.scripts.adsil_values import UNAVAILABLE, Array, CommandError
else:
    from adsil_values import UNAVAILABLE, Array, CommandError

UNIT = "<adsil>"  # the name of each compile unit that adsil writes
SENTINEL = "adsil.sentinel"  # see adsil.backend.dwarf.sentinel
BRIDGE = "adsil_enter"  # through which Python calls compiled code
LIBRARY = "library[.]"  # begins the name of a routine of ours, such as `solve`
OUTERMOST = "adsil.start."  # begins the name of a twin's last frame; see adsil.backend.switch
SESSION_VARIABLE = "ADSIL_DEBUG_SESSION"  # a descriptor of what `adsil debug` knows beforehand

NOT_STOPPED = "not stopped in compiled code; use break-pullback LINE"
CALL_UNDER_WAY = "note: the call under way is optimised and runs to its end; the next one stops"

_WIDEST_VALUE = 36  # that still has its derivative on the same line


def is_pullback(function: str | None) -> bool:
    return bool(re.match(rf"(?!{LIBRARY}).*_pullback(_jvp)*$", function or ""))


class Local(NamedTuple):
    name: str
    is_derivative: bool  # of the nearest variable before it whose name fits
    read: Callable[[], Array | None]


def list_derivatives(function: str, locals_: Iterable[Local], wanted: str) -> str:
    """What `derivative` prints."""
    families: list[list[Local]] = []
    for local in locals_:
        owners = (f for f in reversed(families) if _is_named_after(local.name, f[0].name))
        if local.is_derivative and (family := next(owners, None)):
            family.append(local)
        else:
            families.append([local])
    subscript, indices = "", []
    if wanted := wanted.strip():
        name, subscript = _split_subscript(families, wanted)
        indices = _parse_indices(families, subscript)
        families = _choose(function, families, name)
    rows, missing = [], []
    for family in families:
        arrays = [local.read() for local in family]
        values = [array.select(indices).spell() if array else UNAVAILABLE for array in arrays]
        if wanted or set(values) != {UNAVAILABLE}:
            pairs = zip(family, values, strict=True)
            rows.append([f"{local.name}{subscript} = {value}" for local, value in pairs])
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
    if not families:
        return f"{function} has no variables"
    if not is_pullback(function) and not any(family[1:] for family in families):
        lines.append(f"note: {function} has no derivatives; stop with break-pullback LINE")
    return "\n".join(lines)


def _is_named_after(derivative: str, variable: str) -> bool:
    return bool(re.fullmatch("([dt]_)+" + re.sub(r"\W", "_", variable) + "_*", derivative))


def _split_subscript(families: list[list[Local]], wanted: str) -> tuple[str, str]:
    """The longest name that it starts with, which may be like `state[0]`, and what follows."""
    names = [local.name for family in families for local in family]
    if any(name == wanted or name.startswith((wanted + ".", wanted + "[")) for name in names):
        return wanted, ""
    name = max((name for name in names if wanted.startswith(name + "[")), key=len, default=wanted)
    return name, wanted.removeprefix(name)


def _parse_indices(families: list[list[Local]], subscript: str) -> list[int | slice]:
    """`[1][i]` or `[-1, 2:5]`, where `i` is an integer variable."""

    def number(text: str) -> int:
        if re.fullmatch(r"[-+]?\d{1,18}", text):
            return int(text)
        for array in (family[0].read() for family in families if family[0].name == text):
            if array and not array.shape and isinstance(value := next(array.elements()), int):
                return value
        raise CommandError(f"'{text}' is neither an integer nor a variable that holds one")

    if not re.fullmatch(r"(\[[^][]+]\s*)*", subscript):
        raise CommandError("usage: derivative [VARIABLE[INDEX, ...]]")
    indices: list[int | slice] = []
    for text in re.findall(r"[^][,]+", subscript.replace(" ", "")):
        bounds = [number(part) if part else None for part in text.split(":", 2)]
        if bounds[2:] == [0]:
            raise CommandError("a slice's step cannot be 0")
        indices.append(slice(*bounds) if ":" in text else number(text))
    return indices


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
    """The program's main `file`, and perhaps for each file the `lines` with stops."""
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
    if "lines" in session:
        paths = [path for path in session["lines"] if names_file(file, path)]
        if not paths:
            known = ", ".join(map(os.path.basename, session["lines"]))
            raise CommandError(f"{file} has no pullback code; that is in {known}")
        file = paths[0]
        if line not in session["lines"][file]:
            raise CommandError(no_code_message(file, line, session["lines"][file]))
    return Request(file, line, match[3] or "")
