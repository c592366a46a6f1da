"""Questions about the user's objects, answered alike on each Python, and with no code of theirs."""

from __future__ import annotations

import enum
import os
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_NAMES = "add sub mul truediv floordiv mod pow neg pos abs lt le gt ge eq ne float"
_OPERATORS = {f"__{side}{name}__" for name in _NAMES.split() for side in ("", "r", "i")}
_CONTAINERS = (list, dict, OrderedDict, defaultdict, set)
_MIXINS = ("abc", "collections.abc", "typing")
_LIBRARIES = ("adsil", "numpy", "scipy", "pandas")
# An instance of a subclass of a container is an object with its items in this field.
CONTENTS = "__contents__"


def peek(thing: object, name: str, default: Any = None) -> Any:
    """As `getattr`, but it asks no `__getattr__`, which may raise anything or make up an answer."""
    try:
        return type(thing).__getattribute__(thing, name)
    except AttributeError:
        return default


def is_python_class(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def has_own_arithmetic(cls: type) -> bool:
    """Whether this is a subclass of float or int with operators of its own, as one with a unit."""
    if not (is_python_class(cls) and issubclass(cls, float | int)) or issubclass(cls, enum.Enum):
        return False
    return any(not _OPERATORS.isdisjoint(vars(b)) for b in cls.__mro__ if is_python_class(b))


def own_annotations(cls: type) -> Mapping[str, object]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    hints: Mapping[str, object] = vars(cls).get("__annotations__", {})
    return hints


def is_standard(module: str, file: str | None = None) -> bool:
    """Whether a module is the standard library's. The user's own `wave.py` has only its name."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return False
    home = sys.modules.get(package)
    file = file or peek(home, "__file__") or next(iter(peek(home, "__path__", ())), None)
    return file is None or _lies_in_standard_library(file, package)


@cache
def _lies_in_standard_library(file: str, package: str) -> bool:
    start = os.path.join(os.path.dirname(os.__file__), package)
    return file.startswith((f"{start}.py", f"{start}/")) or "/lib-dynload/" in file


class Unset:
    """Stands for the value of a variable or a field that has none."""


def container_base(cls: type) -> type | None:
    """The built-in container of which this is a subclass of the user's, if it is one."""
    if not is_python_class(cls) or not issubclass(cls, _CONTAINERS):
        return None
    for base in cls.__mro__:
        if base in _CONTAINERS:
            return base
        home = base.__module__
        if home.partition(".")[0] in _LIBRARIES or (is_standard(home) and home not in _MIXINS):
            break
    return None


def plain_contents(instance: Any) -> Any:
    """A copy of such an instance's items, in a built-in container."""
    base: Any = container_base(type(instance))
    if base is defaultdict:
        return defaultdict(instance.default_factory, dict.items(instance))
    return base(base.items(instance) if issubclass(base, dict) else base.__iter__(instance))


def is_struct(cls: type) -> bool:
    """Whether it is a tuple that only C can make, such as `time.struct_time`."""
    return hasattr(cls, "n_sequence_fields")
