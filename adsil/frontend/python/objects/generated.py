"""The methods that `dataclass`, `namedtuple` and `total_ordering` write, which have no source."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.flow import branch, negate
from adsil.frontend.core.sources import package_of
from adsil.frontend.core.values import PyValue, Refusal, python_type
from adsil.frontend.python.objects import construction, outside
from adsil.frontend.python.objects.hashing import hash_of
from adsil.frontend.python.objects.signatures import Mismatch, defaults_of, signature_of_code
from adsil.structs import dataclass

_COMPARISONS = {f"__{name}__" for name in ("eq", "lt", "le", "gt", "ge")}
_OF_DATACLASS = {"__init__", "__hash__", "__setattr__", "__delattr__", *_COMPARISONS}
_OF_NAMED_TUPLE = {"_replace", "_asdict"}


@dataclass(frozen=True)
class Method:
    owner: Any
    name: str
    function: FunctionType

    def __adsil_call__(
        self, ctx: Context, args: Sequence[Any], kwargs: dict[str, PyValue]
    ) -> PyValue:
        if package_of(self.function) == "functools":
            return self._from_ordering(ctx, *args)
        if self.name in _COMPARISONS:
            return self._compare(ctx, *args)
        if self.name == "__hash__":
            fields_ = dataclasses.fields(self.owner)
            names = [f.name for f in fields_ if (f.compare if f.hash is None else f.hash)]
            return ctx.call(hash_of, [tuple(ctx.getattr(args[0], name) for name in names)])
        if self.name == "__init__":
            self._initialise(ctx, bind(ctx, self.function, self.owner, args, kwargs))
            return None
        if self.name in _OF_NAMED_TUPLE:
            cls = type(args[0])
            fields = dict(zip(cls._fields, args[0], strict=True))
            if self.name == "_asdict":
                return construction.make(ctx, dict, fields)
            check(ctx, kwargs.keys() <= fields.keys(), ValueError, "Got unexpected field names")
            return construction.make(ctx, cls, fields | kwargs)
        if python_type(args[0]) is self.owner or is_field(self.owner, args[1]):
            throw(ctx, dataclasses.FrozenInstanceError, f"cannot assign to field {args[1]!r}")
        return ctx.call(vars(object)[self.name], args)

    def _initialise(self, ctx: Context, given: dict[str, PyValue]) -> None:
        instance = given[self.function.__code__.co_varnames[0]]
        is_frozen = self.owner.__dataclass_params__.frozen
        stored = dataclasses.fields(self.owner)
        for field in stored:
            value = given.get(field.name, dataclasses.MISSING)
            is_default = value is dataclasses.MISSING or repr(type(value)).endswith(
                "FACTORY_CLASS'>"
            )
            if is_default and field.default_factory is not dataclasses.MISSING:
                value = ctx.call(field.default_factory)
            elif is_default and field.default is not dataclasses.MISSING:
                value = outside.adopt(ctx, field.default)
            elif is_default:
                continue
            ctx.call(object.__setattr__ if is_frozen else setattr, [instance, field.name, value])
        if hasattr(self.owner, "__post_init__"):
            kept = {field.name for field in stored}
            names = [n for n in self.owner.__dataclass_fields__ if n in given and n not in kept]
            ctx.call(ctx.getattr(instance, "__post_init__"), [given[name] for name in names])

    def _compare(self, ctx: Context, a: PyValue, b: PyValue) -> PyValue:
        if python_type(a) is not python_type(b):
            return NotImplemented
        if self.name == "__eq__" and a is b:
            return True
        names = [field.name for field in dataclasses.fields(self.owner) if field.compare]
        sides = (tuple(ctx.getattr(side, name) for name in names) for side in (a, b))
        return ctx.binary(self.name.strip("_"), *sides)

    def _from_ordering(self, ctx: Context, a: PyValue, b: PyValue) -> PyValue:
        wanted, _, given = self.function.__code__.co_name.strip("_").split("_")
        root = ctx.call(ctx.getattr(a, f"__{given}__"), [b])
        if root is NotImplemented:
            return root
        if wanted[0] != given[0] and wanted[1] != given[1]:
            return negate(ctx, root)

        def equal() -> PyValue:
            return wanted[1] == "e"

        def unequal() -> PyValue:
            return root if wanted[0] == given[0] else negate(ctx, root)

        return branch(ctx, ctx.binary("eq", a, b), equal, unequal)


def is_field(cls: type, name: str) -> bool:
    return dataclasses.is_dataclass(cls) and any(f.name == name for f in dataclasses.fields(cls))


def method_for(owner: type, name: str, found: Any) -> Any:
    """What stands for a class's member."""
    if type(found) is not FunctionType:
        return found
    code = found.__code__
    is_generated = code.co_qualname.startswith("__create_fn__") and "__dataclass_fields__" in vars(
        owner
    )
    if (
        (name in _OF_DATACLASS and is_generated)
        or (name in _OF_NAMED_TUPLE and package_of(found) == "collections")
        or (name in _COMPARISONS and package_of(found) == "functools")
    ):
        return Method(owner, name, found)
    return repr if is_generated or (name == "__repr__" and hasattr(found, "__wrapped__")) else found


def bind(
    ctx: Context,
    function: FunctionType,
    cls: type,
    args: Sequence[PyValue],
    kwargs: dict[str, PyValue],
) -> dict[str, PyValue]:
    signature = signature_of_code(function.__code__)
    if signature.rest or signature.keywords:
        raise Refusal(f"cannot compile the constructor of {cls.__name__}")
    try:
        return signature.bind(ctx, args, kwargs, lambda: defaults_of(ctx, function, signature))
    except Mismatch as mismatch:
        throw(ctx, TypeError, f"{cls.__name__}() {mismatch}")
