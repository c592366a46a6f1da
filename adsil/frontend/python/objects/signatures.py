"""Binding a call's arguments to a function's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import NamedTuple

from adsil.frontend.core.context import Context
from adsil.frontend.core.sources import Source
from adsil.frontend.core.values import PyValue
from adsil.frontend.python.objects import construction, outside


class Mismatch(Exception):
    """The arguments do not fit the parameters. The message follows the function's name."""


class Signature(NamedTuple):
    positional: tuple[str, ...]
    nameable: frozenset[str]
    keyword_only: tuple[str, ...]
    rest: str | None
    keywords: str | None

    def bind(
        self,
        ctx: Context,
        args: Sequence[PyValue],
        kwargs: dict[str, PyValue],
        defaults: Callable[[], dict[str, PyValue]],
    ) -> dict[str, PyValue]:
        count = len(self.positional)
        values = dict(zip(self.positional, args, strict=False))
        if self.rest:
            values[self.rest] = tuple(args[count:])
        elif len(args) > count:
            raise Mismatch(f"takes {count} positional arguments but {len(args)} were given")
        others = {}
        for name, value in kwargs.items():
            if name not in self.nameable:
                if not self.keywords:
                    raise Mismatch(f"got an unexpected keyword argument '{name}'")
                others[name] = value
            elif name in values:
                raise Mismatch(f"got multiple values for argument '{name}'")
            else:
                values[name] = value
        missing = [
            n for n in (*self.positional[len(args) :], *self.keyword_only) if n not in values
        ]
        known = defaults() if missing else {}
        for name in missing:
            if name not in known:
                raise Mismatch(f"missing required argument '{name}'")
            values[name] = known[name]
        if self.keywords:
            values[self.keywords] = construction.make(ctx, dict, others)
        return values


def _signature(
    positional: Sequence[str], unnamed: int, keyword_only: Sequence[str], *stars: str | None
) -> Signature:
    nameable = frozenset((*positional[unnamed:], *keyword_only))
    return Signature(tuple(positional), nameable, tuple(keyword_only), *stars)


@cache
def signature_of(source: Source) -> Signature:
    given = source.scope.node.args
    return _signature(
        [arg.arg for arg in (*given.posonlyargs, *given.args)],
        len(given.posonlyargs),
        [arg.arg for arg in given.kwonlyargs],
        given.vararg and given.vararg.arg,
        given.kwarg and given.kwarg.arg,
    )


def signature_of_code(code: CodeType) -> Signature:
    names, rest, keywords = inspect.getargs(code)
    count = code.co_argcount
    return _signature(names[:count], code.co_posonlyargcount, names[count:], rest, keywords)


def defaults_of(ctx: Context, function: FunctionType, signature: Signature) -> dict[str, PyValue]:
    last = outside.read(ctx, "attribute", function, "__defaults__") or ()
    found = dict(zip(reversed(signature.positional), reversed(last), strict=False))
    if signature.keyword_only:
        found |= (
            outside.fields(ctx, outside.read(ctx, "attribute", function, "__kwdefaults__")) or {}
        )
    return found
