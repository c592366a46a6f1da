"""Strings that hold run-time numbers. They can be joined, printed, raised and returned."""

from __future__ import annotations

import re
import string
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from adsil.frontend.core.values import BAD, Choice, Refusal, Scalar, Staged, is_constant, kind_of

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+ 0#]*)(\d*)(\.\d+)?([a-zA-Z%])")


class Text(Staged):
    """`pattern.format(*arguments)`, for arguments that are scalars or arrays."""

    __slots__ = ("arguments", "pattern")

    def __init__(self, pattern: str, arguments: Sequence[Any]) -> None:
        self.pattern = pattern
        self.arguments = arguments

    def python_type(self) -> type:
        return str

    def binary(self, ctx: Context, name: str, other: Any, reflected: bool) -> Any:
        if name == "add" and isinstance(other, (str, Text)):
            return concatenate(ctx, (other, self) if reflected else (self, other))
        raise unknown_text()

    def number(self, ctx: Context) -> Any:
        raise unknown_text()

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return self.pattern, self.arguments

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> Any:
        return make_text(key, parts)

    def of_scalars(self) -> Text:
        """The same with `...` for each array, as the message of an error must be."""
        if all(type(argument) is Scalar for argument in self.arguments):
            return self
        shown = [a if kind_of(a) else "..." for a in self.arguments]
        return as_text(make_text(self.pattern, shown))


def unknown_text() -> Refusal:
    return Refusal(
        "this string holds a number that is known only at run time",
        "such a string can be printed, raised or returned; use a list or an array for look-ups",
    )


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def as_text(value: Any) -> Text:
    return value if type(value) is Text else Text(escape(str(value)), ())


@lru_cache(maxsize=1024)
def _parsed(pattern: str) -> tuple[list[tuple[str, int, str]], str]:
    """Each hole of a pattern, after its text and its argument's position; then the last text."""
    holes: list[tuple[str, int, str]] = []
    before = ""
    for literal, field, spec, conversion in string.Formatter().parse(pattern):
        before += escape(literal)
        if field is not None:
            holes.append((before, int(field or len(holes)), _hole(conversion, spec)))
            before = ""
    return holes, before


def _hole(conversion: str | None, spec: str | None) -> str:
    return "{" + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "") + "}"


def make_text(pattern: str, arguments: Sequence[Any]) -> Any:
    """Fill in the constants among a pattern's arguments. With no others, the result is a str."""
    holes, last = _parsed(pattern)
    filled, rest = "", []
    for before, position, hole in holes:
        argument = arguments[position]
        if isinstance(argument, Staged):
            filled += before + hole
            rest.append(argument)
        else:
            filled += before + escape(argument if argument == "..." else hole.format(argument))
    return Text(filled + last, rest) if rest else (filled + last).format()


def concatenate(ctx: Context, pieces: Sequence[Any]) -> Any:
    if all(type(piece) is str for piece in pieces):
        return "".join(pieces)
    for index, piece in enumerate(pieces):
        if piece is BAD:
            return BAD
        if type(piece) is Choice:
            before, after = pieces[:index], pieces[index + 1 :]
            return ctx.split(piece, lambda one: concatenate(ctx, [*before, one, *after]))  # noqa: B023
    texts = [as_text(piece) for piece in pieces]
    arguments = [argument for text in texts for argument in text.arguments]
    return make_text("".join(text.pattern for text in texts), arguments)


def _listed(ctx: Context, opening: str, items: Iterable[Any], closing: str) -> Any:
    pieces = [piece for item in items for piece in (", ", item)]
    return concatenate(ctx, [opening, *pieces[1:], closing])


def formatted(ctx: Context, value: Any, conversion: str = "", spec: str = "") -> Any:
    """As `{value!conversion:spec}` in an f-string."""
    if type(value) is Scalar and value.known is not None:
        value = value.known
    if type(value) is Choice:
        return ctx.split(value, lambda option: formatted(ctx, option, conversion, spec))
    if value is BAD or (type(value) is Text and not spec and conversion != "r"):
        return value
    hole = _hole(conversion, spec)
    if type(value) in (int, str) or (is_constant(value) and not _has_own_text(ctx, value)):
        return ctx.evaluate(hole.format, value)
    if type(value) is Scalar:
        ctx.evaluate(hole.format, value.kind(1))  # a bad format fails here, as it does in Python
        return ctx.on_each_kind(value, lambda number: Text(hole, [number]))
    if isinstance(value, Staged) and value.debug_value(ctx) is not None:
        return Text(hole, [value])
    return _structure(ctx, value, conversion, spec)


def _has_own_text(ctx: Context, value: Any) -> bool:
    return kind_of(value) is None and ctx.fields(value) is not None


def _structure(ctx: Context, value: Any, conversion: str, spec: str) -> Any:
    cls = ctx.python_type(value)
    if issubclass(cls, BaseException):
        return ctx.raised(value).message
    for name in ("__repr__",) if conversion == "r" else ("__format__", "__str__", "__repr__"):
        method = ctx.method(value, name)
        if method is not None and ctx.has_source(ctx.member(cls, name)):
            return ctx.call(method, (spec,) if name == "__format__" else ())

    def show(item: Any) -> Any:
        return formatted(ctx, item, "r")

    fields = ctx.fields(value)
    if hasattr(cls, "_fields"):
        fields = dict(zip(cls._fields, value, strict=True))
    if fields is not None and issubclass(cls, dict):
        entries = [concatenate(ctx, [repr(key), ": ", show(v)]) for key, v in fields.items()]
        return _listed(ctx, "{", entries, "}")
    if fields is not None:
        entries = [concatenate(ctx, [name, "=", show(v)]) for name, v in fields.items()]
        return _listed(ctx, f"{cls.__qualname__}(", entries, ")")
    items = ctx.elements(value) if cls in (list, tuple) else None
    if items is None:
        raise Refusal(f"cannot turn this {cls.__name__} into text", "make an array of it first")
    closing = "]" if cls is list else ",)" if len(items) == 1 else ")"
    return _listed(ctx, "[" if cls is list else "(", map(show, items), closing)


def format_method(ctx: Context, pattern: str, /, *args: Any, **kwargs: Any) -> Any:
    """`str.format`."""
    pieces, position = [], 0
    for literal, field, spec, conversion in ctx.evaluate(
        lambda: [*string.Formatter().parse(pattern)]
    ):
        pieces.append(literal)
        if field is None:
            continue
        if "{" in spec or "[" in field:
            raise Refusal("cannot compile this format string", "write it as an f-string")
        first, *attributes = field.split(".")
        if first and not first.isdigit():
            value = ctx.evaluate(kwargs.__getitem__, first)
        else:
            value = ctx.evaluate(args.__getitem__, int(first or position))
            position += 1
        for name in attributes:
            value = ctx.getattr(value, name)
        pieces.append(formatted(ctx, value, conversion or "", spec))
    return concatenate(ctx, pieces)


def percent(ctx: Context, pattern: str, values: Any) -> Any:
    """`pattern % values`."""
    remaining = list(values) if isinstance(values, tuple) else [values]
    pieces, end = [], 0
    for match in _PERCENT.finditer(pattern):
        key, flags, width, precision, code = match.groups("")
        pieces.append(pattern[end : match.start()])
        end = match.end()
        if code == "%":
            pieces.append("%")
            continue
        ctx.check(bool(key or remaining), TypeError, "not enough arguments for format string")
        value = ctx.getitem(values, key) if key else remaining.pop(0)
        if code in "diu":
            value, code = ctx.call(int, [value]), "d"
        align = "<" if "-" in flags else ">" if width and code in "sr" else ""
        spec = align + "".join(flag for flag in "+ #0" if flag in flags) + width + precision
        pieces.append(formatted(ctx, value, *((code, spec) if code in "sr" else ("", spec + code))))
    return concatenate(ctx, [*pieces, pattern[end:]])
