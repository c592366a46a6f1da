"""`contextlib.contextmanager`: the body of a `with` is compiled at the generator's `yield`."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from adsil.frontend.core.context import Context
from adsil.frontend.core.sources import has_source, source_of
from adsil.frontend.core.values import PyValue, Refusal, Staged
from adsil.frontend.python.syntax.generators import Generator

_EXAMPLE: Any = contextlib.contextmanager(lambda: iter(()))


class Manager(Staged):
    __slots__ = ("generator",)

    def __init__(self, generator: Generator) -> None:
        self.generator = generator

    def python_type(self) -> type:
        return type(_EXAMPLE())

    def run(self, ctx: Context, statement: ast.With, body: Callable[[PyValue], None]) -> None:
        """A jump out of the body runs only the generator's `finally` clauses."""
        scope = self.generator.activation.source.scope
        leaves = (
            type(node) in (ast.Return, ast.Break, ast.Continue) for node in ast.walk(statement)
        )
        if any(leaves) and not all(is_last for _, is_last in _route(scope.body) or ()):
            message = "cannot jump out of a `with` whose generator goes on after its `yield`"
            raise Refusal(message, "put what follows the `yield` in a `finally`")
        self.generator.stream(ctx, body, within=True)


def _route(body: Sequence[Any]) -> list[tuple[Any, bool]] | None:
    """The statements that lead to a `yield` which always runs, and whether each ends its block."""
    for node in body:
        is_last = node is body[-1] and not getattr(node, "orelse", None)
        if type(node) is ast.Expr and type(node.value) is ast.Yield:
            return [(node, is_last)]
        if type(node) in (ast.Try, ast.With) and (inner := _route(node.body)):
            return [(node, is_last), *inner]
    return None


def is_manager(function: FunctionType) -> bool:
    """Whether this is a decorated generator that yields exactly once."""
    if function.__code__ is not _EXAMPLE.__code__ or not has_source(
        vars(function).get("__wrapped__")
    ):
        return False
    scope = source_of(vars(function)["__wrapped__"]).scope
    exits = [
        n for n in ast.walk(scope.node) if isinstance(n, ast.Yield | ast.YieldFrom | ast.Return)
    ]
    return len(exits) == 1 and _route(scope.body) is not None
