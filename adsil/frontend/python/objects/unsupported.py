"""What to tell the user of a function that adsil cannot compile: its name, and advice that fits."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import PurePath
from types import FunctionType
from typing import Any

import numpy as np

from adsil.frontend.core.opaque import is_opaque
from adsil.frontend.core.sources import is_foreign, package_of
from adsil.frontend.core.values import PyValue, Refusal, Staged, python_type

_STOP = "if no derivative should pass through it, wrap its arguments in adsil.stop_gradient"
_RULE = "wrap it in adsil.custom_jvp or adsil.custom_vjp, and give it a derivative"
_ADVICE = {
    "random": "draw from a fixed distribution, then shift and scale: mu + sigma * rng.normal()",
    "rvs": "draw from the standard distribution, then shift and scale it: loc + scale * draw",
    "pandas": "take the numbers out with to_numpy(), and compute with the array",
    "fractions": "convert it with float() first",
    "decimal": "convert it with float() first",
    "ma": "use a plain array, with a boolean array for the mask",
    "eval": "write the expression as a function",
    "exec": "write the statements as a function",
    "locals": "pass the values that are needed by name",
    "globals": "name the global, or keep the values in a dict",
    "dir": "use vars(), or list the names",
    "breakpoint": "run the function without adsil, or use `adsil debug`",
    "ctypes": _RULE,
}
_OPERATOR_MODULES = ("operator", "_operator", "builtins")


class Unsupported(Refusal):
    """The refusal of a library's function, or of its arguments, that no restaging would avoid."""


def name_of(target: Any) -> str:
    """A function's or a class's name as a user would import it: the shortest that leads to it."""
    if not isinstance(getattr(target, "__name__", None), str):
        return f"a call of a {name_of(type(target))}"
    name = getattr(target, "__qualname__", target.__name__)
    owner = getattr(target, "__objclass__", target)
    module = getattr(owner, "__module__", None) or _home_of(target)
    parts = [part for part in module.split(".") if part != "builtins"]
    outermost = name.partition(".")[0]
    wanted = getattr(sys.modules.get(module), outermost, target)
    for count in range(1, len(parts) + 1):
        home = ".".join(parts[:count]).lstrip("_")
        found = getattr(sys.modules.get(home), "__dict__", {})
        if found.get(outermost) is wanted:
            return f"{home}.{name}"
        if outermost.endswith("_gen") and type(found.get(outermost[:-4])) is wanted:
            return f"{home}.{name.replace('_gen', '', 1)}"  # as scipy.stats.norm is a norm_gen
    return ".".join([*(part for part in parts if not part.startswith("_")), name])


def _home_of(target: Any) -> str:
    """Of what does not say where it is from: a ufunc, or a method of an object."""
    if isinstance(target, np.ufunc):
        return "numpy" if getattr(np, target.__name__, None) is target else "scipy.special"
    return str(type(getattr(target, "__self__", None)).__module__)


def unsupported(target: Any) -> Unsupported:
    name = name_of(target)
    if type(target) is FunctionType and target.__module__.partition(".")[0] != package_of(target):
        name += f", which {package_of(target)} has wrapped"
    is_known = is_foreign(getattr(target, "__objclass__", target)) or type(target) is np.ufunc
    reason = "adsil does not support it" if is_known else "it has no Python source"
    return Unsupported(f"cannot compile {name}: {reason}", _ADVICE.get(name, _RULE))


def no_derivative(
    function: PyValue, args: Sequence[PyValue], why: Refusal | None, acts: bool, file: str
) -> Refusal:
    """The error for a derivative that would pass through a call in Python, made in `file`."""
    name = f"this {python_type(function).__name__}" if isinstance(function, Staged) else None
    name = name or name_of(function)
    objects = [name_of(python_type(value)) for value in args if is_opaque(value)]
    if objects and getattr(function, "__module__", None) in _OPERATOR_MODULES:
        name = f"this use of a {objects[0]}"
    elif objects and is_opaque(args[0]) and type(function) is FunctionType:
        owner, _, method = function.__qualname__.rpartition(".")  # a base that users never name
        name = f"{objects[0]}.{method}" if owner and package_of(function) == "scipy" else name
    cause = "it runs in Python"
    if why is not None and type(why) is not Unsupported:
        cause = why.message
    elif why is not None:
        cause = why.message.partition(": ")[2] or "adsil does not support these arguments"
    message = f"cannot differentiate {name}: {cause}"
    if why is not None and why.help not in ("", _RULE):
        return Refusal(message, why.help)
    words = ".".join([name, *objects]).lower().split(".")
    advice = next((_ADVICE[word] for word in words if word in _ADVICE), None)
    if not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts):
        advice = "this is inside a package: teach adsil the function with adsil.overload"
    return Refusal(message, advice or (_STOP if acts else f"{_RULE}; or, {_STOP}"))
