"""Classes of the subset that take the place of a library's, whose objects hold only arrays.

An object that compiled code makes is a stand-in from the start. One that was made outside stays
SciPy's own: each use of it builds a stand-in around its arrays, which costs nothing at run time and
sees any change to it. A stand-in that is passed to Python is made into SciPy's object first.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import is_opaque, note_use
from adsil.frontend.core.registry import compiled_first, intrinsic
from adsil.frontend.core.values import PyValue, python_type
from adsil.frontend.library.primitives import python_call
from adsil.frontend.python.objects.data import as_data
from adsil.frontend.python.objects.unsupported import Unsupported, name_of

_ADOPTERS: dict[type, Callable[[Any], Any]] = {}
# These would change the stand-in, and not the object.
_CHANGING = """__init__ __setitem__ __iadd__ __isub__ __imul__ __itruediv__ setdiag sum_duplicates
    eliminate_zeros"""


def _data(value: Any) -> Any:
    return value


@intrinsic(_data)
def _as_data(ctx: Context, value: PyValue) -> PyValue:
    if type(value) is tuple:
        return tuple(_as_data(ctx, item) for item in value)
    return as_data(ctx, value) if python_type(value) is np.ndarray else value


class Fields:
    """An object's attributes. If Python made it during this call, its arrays are copied in."""

    def __init__(self, whole: Any) -> None:
        self.whole = whole

    def __getattr__(self, name: str) -> Any:
        return _data(getattr(self.whole, name))


def adopted(value: Any) -> Any:
    """The stand-in for one of SciPy's objects. Anything else is itself."""
    return _ADOPTERS[type(value)](Fields(value)) if type(value) in _ADOPTERS else value


@intrinsic(adopted)
def _adopted(ctx: Context, value: PyValue) -> PyValue:
    adopter = _ADOPTERS.get(python_type(value)) if is_opaque(value) else None
    if adopter is None:
        return value
    note_use(ctx, value, "read")
    return ctx.call(adopter, [ctx.call(Fields, [value])])


def _forward(
    name: str, is_property: bool, ctx: Context, real: PyValue, *args: PyValue, **options: PyValue
) -> PyValue:
    cls = python_type(real)
    if cls not in _ADOPTERS or not is_opaque(real):
        raise Unsupported(f"cannot compile {name_of(cls)}.{name}: adsil does not support it")
    found = ctx.getattr(_adopted(ctx, real), name)
    return found if is_property else ctx.call(found, args, options)


def adopts(stand_in: type, *classes: type) -> Callable[[Any], Any]:
    """Register a function that makes a `stand_in` of the `Fields` of one of SciPy's `classes`."""

    def register(adopter: Any) -> Any:
        for cls in classes:
            _ADOPTERS[cls] = adopter
            for name in dir(stand_in):
                ours, theirs = (inspect.getattr_static(c, name, None) for c in (stand_in, cls))
                is_property = type(theirs) is property and name in getattr(stand_in, "DERIVED", ())
                function = theirs.fget if is_property else theirs
                is_public = name.startswith("__") or not name.startswith("_")
                is_ours = type(ours) in (FunctionType, property) and not hasattr(ours, "in_python")
                is_wanted = is_public and is_ours and name not in _CHANGING.split()
                if type(function) is FunctionType and is_wanted:
                    intrinsic(function)(partial(_forward, name, is_property))
                    compiled_first(function)
        return adopter

    return register


def left_to_python(names: str) -> Callable[[Any], Any]:
    """Give a stand-in these methods, which change nothing, by way of SciPy's own object."""

    def method(name: str) -> Any:
        def forwarded(self: Any, *args: Any, **options: Any) -> Any:
            return python_call(python_call(getattr, self, name), *args, **options)

        forwarded.in_python = True  # type: ignore[attr-defined]
        return forwarded

    def decorate(cls: Any) -> Any:
        for name in names.split():
            setattr(cls, name, method(name))
        return cls

    return decorate
