"""`dataclass` for the compiler's own classes, which a first call would wait for.

The standard one compiles up to six methods for each class as it is defined: a fifth of the time
that the compiler took to import. This compiles only `__init__`, and only when it is first called.
`frozen` is left to the type checker, so classes that users meet keep the standard decorator.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]


def _decorate(
    cls: Any = None, /, *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Any:
    if cls is None:
        return partial(_decorate, frozen=frozen, eq=eq, slots=slots)
    written = set(vars(cls))
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature, slowly
    cls = dataclasses.dataclass(cls, init=False, repr=False, eq=False, slots=slots)

    def first_init(self: object, /, *args: Any, **kwargs: Any) -> None:
        cls.__init__ = _compile_init(cls)
        cls.__init__(self, *args, **kwargs)

    methods: dict[str, Any] = {"__init__": first_init, "__repr__": _repr}
    if eq:
        key = attrgetter("__class__", *(f.name for f in dataclasses.fields(cls) if f.compare))
        methods["__eq__"] = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
        methods["__hash__"] = (lambda self: hash(key(self))) if frozen else None
    for name in methods.keys() - written:
        setattr(cls, name, methods[name])
    return cls


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{f.name}={getattr(self, f.name)!r}" for f in dataclasses.fields(self) if f.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _compile_init(cls: type) -> Callable[..., None]:
    names: dict[str, Any] = {"MISSING": dataclasses.MISSING}
    keyword: list[str] = []
    positional, body = ["self"], []
    for field in dataclasses.fields(cls):
        name = value = field.name
        names |= {f"default_{name}": field.default, f"make_{name}": field.default_factory}
        has_factory = field.default_factory is not dataclasses.MISSING
        is_optional = has_factory or field.default is not dataclasses.MISSING
        if not field.init:
            assert not is_optional, "such a field is for __post_init__ to set"
            continue
        if has_factory:
            value = f"make_{name}() if {name} is MISSING else {name}"
        parameters = keyword if field.kw_only else positional
        parameters.append(f"{name}=default_{name}" if is_optional else name)
        body.append(f"self.{name} = {value}")
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    heading = ", ".join([*positional, *(["*", *keyword] if keyword else [])])
    exec(f"def __init__({heading}): {'; '.join(body)}", names)
    init: Callable[..., None] = names["__init__"]
    return init


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _decorate
