"""The `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from adsil.frontend.core import flow
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import check
from adsil.frontend.core.flow import join, split, usable
from adsil.frontend.core.values import BAD, Choice, Constant, PathEnded, PyValue, python_type
from adsil.frontend.python.objects import construction, containers, iteration, operators
from adsil.frontend.python.syntax import expressions, variables
from adsil.frontend.python.syntax.frames import join_after

_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)
Captures = dict[str, Any]


def match(ctx: Context, node: ast.Match) -> None:
    subject, after = expressions.evaluate(ctx, node.subject), Target(ctx)
    with after:
        for case in node.cases:
            failed = Target(ctx)
            with after, failed:
                ctx.locate(case.pattern)
                for name, value in _Matcher(ctx, failed).match(case.pattern, subject).items():
                    variables.store(ctx, name, value)
                if case.guard:
                    passed = Target(ctx)
                    expressions.condition(ctx, case.guard, passed, failed)
                    join(ctx, passed)
                ctx.execute(case.body)
                after.take()
            join(ctx, failed)
        after.take()
    join_after(ctx, node, after)


class _Matcher:
    """Carries on where a pattern matches, and jumps to `failed` where it does not."""

    def __init__(self, ctx: Context, failed: Target) -> None:
        self.ctx, self.failed = ctx, failed

    def require(self, condition: PyValue) -> None:
        passed = Target(self.ctx)
        flow.fork(self.ctx, condition, passed, self.failed)
        join(self.ctx, passed)

    def match(self, node: Any, value: PyValue) -> Captures:
        ctx = self.ctx
        value = usable(ctx, value)
        match node:
            case ast.MatchAs(pattern=pattern, name=name):
                captures = self.match(pattern, value) if pattern else {}
                return captures | {name: usable(ctx, value)} if name else captures
            case ast.MatchValue():
                self.require(ctx.binary("eq", value, expressions.evaluate(ctx, node.value)))
            case ast.MatchSingleton():
                self.require(operators.identical(ctx, value, node.value))
            case ast.MatchOr():
                return self._either(node.patterns, value)
            case _:
                return self._structure(node, value)
        return {}

    def _either(self, patterns: Sequence[PyValue], value: PyValue) -> Captures:
        ctx, matched, names = self.ctx, Target(self.ctx), []
        with matched:
            for pattern in patterns:
                with Target(ctx) as failed:
                    captures = _Matcher(ctx, failed).match(pattern, value)
                    names = sorted(captures)
                    matched.take(tuple(captures[name] for name in names))
                join(ctx, failed)
            self.failed.take()
        return dict(zip(names, join(ctx, matched), strict=True))

    def _structure(self, node: Any, value: PyValue) -> Captures:
        ctx = self.ctx
        if type(value) is Choice:
            names: list[str] = []

            def one(option: PyValue) -> tuple[PyValue, ...]:
                captures = self._structure(node, option)
                names[:] = captures
                return tuple(captures.values())

            values = split(ctx, value, one)
            return dict(zip(names, values, strict=True))
        if value is BAD:
            self.require(BAD)
            return {n.name: BAD for n in ast.walk(node) if getattr(n, "name", None)}  # type: ignore[attr-defined]
        parts = {ast.MatchSequence: self._items, ast.MatchMapping: self._entries}
        captures: Captures = {}
        for pattern, part in parts.get(type(node), self._fields)(node, value):
            captures |= self.match(pattern, part)
        return captures

    def _items(self, node: Any, value: PyValue) -> list[tuple[PyValue, PyValue]]:
        ctx, patterns = self.ctx, list(node.patterns)
        self.require(issubclass(python_type(value), tuple | list | range))
        star = next((k for k, p in enumerate(patterns) if type(p) is ast.MatchStar), None)
        if star is None:
            self.require(ctx.binary("eq", ctx.length(value), len(patterns)))
            items = iteration.unpack(ctx, value, len(patterns), None)
        else:
            self.require(ctx.binary("ge", ctx.length(value), len(patterns) - 1))
            items = iteration.unpack(ctx, value, star, len(patterns) - star - 1)
            patterns[star] = ast.MatchAs(None, patterns[star].name)
        return list(zip(patterns, items, strict=True))

    def _entries(self, node: Any, value: PyValue) -> list[tuple[PyValue, PyValue]]:
        ctx = self.ctx
        self.require(issubclass(python_type(value), dict))
        keys = [ctx.constant(expressions.evaluate(ctx, key), "a key") for key in node.keys]
        for key in keys:
            self.require(containers.contains(ctx, value, key))
        parts = [
            (p, containers.get_item(ctx, value, key))
            for p, key in zip(node.patterns, keys, strict=True)
        ]
        if node.rest:
            rest = {k: v for k, v in iteration.mapping_entries(ctx, value).items() if k not in keys}
            parts.append((ast.MatchAs(None, node.rest), construction.make(ctx, dict, rest)))
        return parts

    def _fields(self, node: Any, value: PyValue) -> list[tuple[PyValue, PyValue]]:
        ctx = self.ctx
        cls: Constant = expressions.evaluate(ctx, node.cls)
        if cls is BAD:
            raise PathEnded
        self.require(ctx.call(isinstance, [value, cls]))
        if cls in _MATCH_THEMSELVES:
            return [(pattern, value) for pattern in node.patterns]
        positional = getattr(cls, "__match_args__", ())[: len(node.patterns)]
        message = f"{cls.__name__}() accepts {len(positional)} positional sub-patterns"
        check(ctx, len(positional) == len(node.patterns), TypeError, message)
        names = [*positional, *node.kwd_attrs]
        for name in names:
            self.require(ctx.call(hasattr, [value, name]))
        patterns = [*node.patterns, *node.kwd_patterns]
        return [(p, ctx.getattr(value, name)) for p, name in zip(patterns, names, strict=True)]
