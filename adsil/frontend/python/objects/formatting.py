"""Turning values into text: f-strings, `str.format`, `%`, and the messages of exceptions."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Sequence
from typing import Any

from adsil.frontend.core import scalars
from adsil.frontend.core.complexes import Complex
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import Raised, check
from adsil.frontend.core.flow import split
from adsil.frontend.core.number_classes import on_each_kind
from adsil.frontend.core.opaque import Held, in_python, is_opaque
from adsil.frontend.core.sources import has_source
from adsil.frontend.core.text import Text, concatenate, hole_for
from adsil.frontend.core.values import (
    BAD,
    Choice,
    PyValue,
    Refusal,
    Scalar,
    Staged,
    is_constant,
    kind_of,
    python_type,
)
from adsil.frontend.python.objects import attributes, containers, iteration, outside

_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+ 0#]*)(\d*)(\.\d+)?([a-zA-Z%])")


def _listed(ctx: Context, opening: str, items: Iterable[PyValue], closing: str) -> PyValue:
    pieces = [piece for item in items for piece in (", ", item)]
    return concatenate(ctx, [opening, *pieces[1:], closing])


def formatted(ctx: Context, value: PyValue, conversion: str = "", spec: str = "") -> PyValue:
    """As `{value!conversion:spec}` in an f-string."""
    if type(value) is Scalar and value.known is not None:
        value = value.known
    if type(value) is Choice:
        return split(ctx, value, lambda option: formatted(ctx, option, conversion, spec))
    if value is BAD or (type(value) is Text and not spec and conversion != "r"):
        return value
    hole = hole_for(conversion, spec)
    if is_opaque(value):
        is_text = python_type(value) is str and not spec and conversion != "r"
        return value if is_text else in_python(ctx, str.format, [hole, value])
    if type(value) in (int, str) or (is_constant(value) and not _has_own_text(ctx, value)):
        return scalars.evaluate(ctx, hole.format, value)
    if type(value) is Scalar:
        scalars.evaluate(
            ctx, hole.format, value.kind(1)
        )  # a bad format fails here, as it does in Python
        return on_each_kind(ctx, value, lambda number: Text(hole, [number]))
    if type(value) is Complex:
        return in_python(ctx, str.format, [hole, value.detached(ctx)])
    if isinstance(value, Staged) and value.debug_value(ctx) is not None:
        return Text(hole, [value])
    return _structure(ctx, value, conversion, spec)


def _has_own_text(ctx: Context, value: PyValue) -> bool:
    return kind_of(value) is None and outside.fields(ctx, value) is not None


def _structure(ctx: Context, value: Any, conversion: str, spec: str) -> PyValue:
    cls = python_type(value)
    if issubclass(cls, BaseException):
        return raised(ctx, value).message
    for name in ("__repr__",) if conversion == "r" else ("__format__", "__str__", "__repr__"):
        method = ctx.method(value, name)
        if method is not None and has_source(attributes.member(ctx, cls, name)):
            return ctx.call(method, (spec,) if name == "__format__" else ())

    if (items := outside.contents_of(ctx, value)) is not value:
        return formatted(ctx, items, conversion, spec)

    def show(item: PyValue) -> PyValue:
        return formatted(ctx, item, "r")

    fields = outside.fields(ctx, value)
    if hasattr(cls, "_fields"):
        fields = dict(zip(cls._fields, value, strict=True))
    if fields is not None and issubclass(cls, dict):
        entries = [concatenate(ctx, [repr(key), ": ", show(v)]) for key, v in fields.items()]
        return _listed(ctx, "{", entries, "}")
    if fields is not None:
        entries = [concatenate(ctx, [name, "=", show(v)]) for name, v in fields.items()]
        return _listed(ctx, f"{ctx.getattr(cls, '__qualname__')}(", entries, ")")
    items = iteration.elements(ctx, value) if cls in (list, tuple) else None
    if items is None:
        return in_python(ctx, str.format, [hole_for(conversion, spec), value])
    closing = "]" if cls is list else ",)" if len(items) == 1 else ")"
    return _listed(ctx, "[" if cls is list else "(", map(show, items), closing)


def format_method(ctx: Context, pattern: str, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
    """`str.format`."""
    pieces, position = [], 0
    for literal, field, spec, conversion in scalars.evaluate(
        ctx, lambda: [*string.Formatter().parse(pattern)]
    ):
        pieces.append(literal)
        if field is None:
            continue
        if "{" in spec or "[" in field:
            raise Refusal("cannot compile this format string", "write it as an f-string")
        first, *attributes = field.split(".")
        if first and not first.isdigit():
            value = scalars.evaluate(ctx, kwargs.__getitem__, first)
        else:
            value = scalars.evaluate(ctx, args.__getitem__, int(first or position))
            position += 1
        for name in attributes:
            value = ctx.getattr(value, name)
        pieces.append(formatted(ctx, value, conversion or "", spec))
    return concatenate(ctx, pieces)


def percent(ctx: Context, pattern: str, values: PyValue) -> PyValue:
    """`pattern % values`."""
    remaining = list(values) if isinstance(values, tuple) else [values]
    pieces: list[PyValue] = []
    end = 0
    for match in _PERCENT.finditer(pattern):
        key, flags, width, precision, code = match.groups("")
        pieces.append(pattern[end : match.start()])
        end = match.end()
        if code == "%":
            pieces.append("%")
            continue
        check(ctx, bool(key or remaining), TypeError, "not enough arguments for format string")
        value = containers.get_item(ctx, values, key) if key else remaining.pop(0)
        if code in "diu":
            value, code = ctx.call(int, [value]), "d"
        align = "<" if "-" in flags else ">" if width and code in "sr" else ""
        spec = align + "".join(flag for flag in "+ #0" if flag in flags) + width + precision
        pieces.append(formatted(ctx, value, *((code, spec) if code in "sr" else ("", spec + code))))
    return concatenate(ctx, [*pieces, pattern[end:]])


def new_exception(
    ctx: Context, cls: Any, args: Sequence[PyValue], instance: PyValue = None
) -> Raised:
    """`cls(*args)`, with the arguments as its message."""
    if issubclass(cls, OSError) and len(args) > 1 and instance is None:  # its number picks a class
        return raised(ctx, in_python(ctx, cls, args))
    conversion = "r" if issubclass(cls, KeyError) and args else ""
    message = formatted(ctx, args[0] if len(args) == 1 else tuple(args) or "", conversion)
    is_message = len(args) == 1 and python_type(args[0]) is str and not conversion
    return Raised(cls, message, instance, None if is_message or instance else tuple(args))


def raised(ctx: Context, error: PyValue) -> Raised:
    """An instance of an exception's class as a `Raised`."""
    if type(error) is Raised:
        return error
    cls = python_type(error)
    if type(error) is Held:
        return Raised(cls, formatted(ctx, error, "s"), error)
    if not isinstance(error, Staged):
        return Raised(cls, str(error), error)
    if method := ctx.method(error, "__str__"):
        return Raised(cls, ctx.call(method), error)
    args: Any = ctx.getattr(error, "args")
    return new_exception(ctx, cls, args, error)
