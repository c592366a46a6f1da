"""The refusal of a function or a class that cannot be compiled, with advice that fits it."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from adsil.frontend.core.sources import is_foreign, package_of
from adsil.frontend.core.values import Refusal

_CUSTOM = "give it a derivative with adsil.custom_vjp"
_ADVICE = {
    "random": "draw the numbers outside, and pass them in as an array",
    "cmath": "keep the real and imaginary parts as two floats",
    "io": "read and write files outside the compiled function",
    "_io": "read and write files outside the compiled function",
    "contextlib": "write a class with __enter__ and __exit__",
    "namedtuple": "move it out of the function",
    "matplotlib": "return the values, and plot them afterwards",
    "tqdm": "loop over the items themselves",
    "time": "read the clock outside the compiled function",
}


def name_of(target: Any) -> str:
    if not hasattr(target, "__name__"):
        return f"a call of a {name_of(type(target))}"
    owner = getattr(target, "__objclass__", target)
    module = [part for part in (getattr(owner, "__module__", "") or "").split(".") if part]
    public = [part for part in module if part != "builtins" and not part.startswith("_")]
    return ".".join([*public, getattr(target, "__qualname__", target.__name__)])


def unsupported(target: Any) -> Refusal:
    name = name_of(target)
    advice = [_ADVICE[p] for p in (package_of(target), *name.lower().split(".")) if p in _ADVICE]
    if type(target) is FunctionType and target.__module__.partition(".")[0] != package_of(target):
        name += f", which {package_of(target)} has wrapped"
    reason = "adsil does not support it" if is_foreign(target) else "it has no Python source"
    return Refusal(f"cannot compile {name}: {reason}", advice[0] if advice else _CUSTOM)
