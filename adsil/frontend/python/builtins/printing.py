"""The built-ins that make text, and those that show it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adsil.frontend.core import scalars, text
from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import split
from adsil.frontend.core.opaque import Held, in_python
from adsil.frontend.core.registry import intrinsic, replaces
from adsil.frontend.core.values import BAD, Constant, PyValue, Scalar
from adsil.frontend.python.objects import formatting, iteration
from adsil.ir import ops


@intrinsic(str)
def _str(ctx: Context, value: PyValue = "", /) -> PyValue:
    return formatting.formatted(ctx, value, "s")


@intrinsic(repr)
def _repr(ctx: Context, value: PyValue, /) -> PyValue:
    return formatting.formatted(ctx, value, "r")


@intrinsic(format)
def _format(ctx: Context, value: PyValue, spec: PyValue = "", /) -> PyValue:
    return formatting.formatted(ctx, value, "", ctx.constant(spec, "a format"))


intrinsic(str.format)(formatting.format_method)


def _joined(ctx: Context, separator: PyValue, pieces: list[PyValue]) -> PyValue:
    return text.concatenate(ctx, [part for piece in pieces for part in (separator, piece)][1:])


@intrinsic(str.join)
def _join(ctx: Context, separator: PyValue, pieces: PyValue, /) -> PyValue:
    return _joined(ctx, separator, iteration.counted(ctx, pieces))


def _register_constant(function: Callable[..., Any]) -> None:
    what = f"the argument of {function.__name__}"
    intrinsic(function)(
        lambda ctx, value, /: scalars.evaluate(ctx, function, ctx.constant(value, what))
    )


for _function in (ord, chr, bin, hex, oct):
    _register_constant(_function)


@dataclass(frozen=True)
class Print:
    """The host that prints a pattern, once it is filled in."""

    pattern: str
    stream: str

    def __call__(self, *values: Any) -> tuple[()]:
        getattr(sys, self.stream).write(self.pattern.format(*values))
        return ()


@dataclass(frozen=True)
class Warn:
    pattern: str
    category: type[Warning]
    file: str
    line: int

    def __call__(self, *values: Any) -> tuple[()]:
        warnings.warn_explicit(self.pattern.format(*values), self.category, self.file, self.line)
        return ()


def show(ctx: Context, message: PyValue, host: Callable[[str], Callable[..., Any]]) -> None:
    def one(message: PyValue) -> None:
        if type(message) is Held:
            in_python(ctx, host("{}"), [message], uses_result=False)
        elif message is not BAD:
            shown = text.as_text(message)
            values = [a.value for a in shown.arguments]
            for k, argument in enumerate(shown.arguments):
                if type(argument) is Scalar and argument.value.type.is_float:
                    values[k] = ctx.builder.op(ops.detach, argument.value)
            name = ctx.output.host(host(shown.pattern))
            ctx.builder.emit(ops.callback, *values, host=name, types=(), readonly=True)

    split(ctx, message, one)


@intrinsic(print, whole=True)
def _print(
    ctx: Context,
    *values: PyValue,
    sep: PyValue = " ",
    end: PyValue = "\n",
    file: PyValue = None,
    flush: PyValue = None,
) -> None:
    stream = "stdout" if file is None or file is sys.stdout else "stderr"
    if stream == "stderr" and file is not sys.stderr:
        texts = [formatting.formatted(ctx, value, "s") for value in values]
        options = {"sep": sep, "end": end, "file": file, "flush": flush}
        in_python(ctx, print, texts, options, uses_result=False)
        return
    line = _joined(ctx, sep, [formatting.formatted(ctx, value, "s") for value in values])
    show(ctx, text.concatenate(ctx, [line, end]), lambda pattern: Print(pattern, stream))


@replaces(sys.exit)
def _exit(*status: Any) -> None:
    raise SystemExit(*status)


@intrinsic(warnings.warn)
def _warn(
    ctx: Context, message: PyValue, category: Constant = UserWarning, stacklevel: PyValue = 1
) -> None:
    file, line = ctx.builder.loc[:2]
    show(
        ctx, formatting.formatted(ctx, message), lambda pattern: Warn(pattern, category, file, line)
    )
