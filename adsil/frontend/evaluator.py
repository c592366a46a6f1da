"""The concrete context, which ties each operation of `Semantics` to the module that has it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from adsil.frontend.core import scalars
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.semantics import NO_KEYWORDS
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import Staged
from adsil.frontend.python import calls, loops
from adsil.frontend.python.debug_names import names_of
from adsil.frontend.python.objects import attributes, containers, operators, outside
from adsil.frontend.python.syntax import statements
from adsil.ir.module import Value
from adsil.ir.types import Type


class Evaluator(Context):
    def call(
        self, target: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] = NO_KEYWORDS
    ) -> Any:
        return calls.call(self, target, args, kwargs)

    def getattr(self, value: Any, name: str) -> Any:
        return attributes.get_attribute(self, value, name)

    def method(self, value: Any, name: str) -> Any:
        return attributes.method(self, value, name)

    def binary(self, name: str, a: Any, b: Any) -> Any:
        return operators.binary(self, name, a, b)

    def truth(self, value: Any) -> Any:
        return operators.truth(self, value)

    def length(self, value: Any) -> Any:
        return containers.length(self, value)

    def number(self, value: Any) -> Any:
        return operators.number(self, value)

    def ir(self, number: Any, wanted: Type | None = None) -> Value:
        return scalars.to_ir(self, number, wanted)

    def constant(self, value: Any, what: str, floats: bool = True) -> Any:
        return containers.constant(self, value, what, floats)

    def view(self, value: Any) -> Any:
        return outside.view(self, value)

    def array(self, source: Any, dense: bool = False, writable: bool = True) -> Staged:
        from adsil.frontend import arrays  # a program of scalars never loads it

        if isinstance(source, Value):
            return arrays.from_ir(self, source, dense, writable)
        return arrays.as_array(self, source)

    def for_each(self, iterable: Any, body: Callable[[Any], None], unroll: int = 0) -> None:
        loops.for_each(self, iterable, body, unroll)

    def while_loop(self, test: Callable[[Target, Target], None], body: Callable[[], None]) -> None:
        loops.while_loop(self, test, body)

    def execute(self, body: Sequence[ast.stmt]) -> None:
        statements.execute(self, body)

    def name_slot(self, store: Store, key: Any) -> None:
        names_of(self).after_write(store, key)

    def name_merged(self, slots: Sequence[tuple[Store, Any]]) -> None:
        names_of(self).after_merge(slots)
