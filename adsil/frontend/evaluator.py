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
from adsil.frontend.core.values import Constant, Numeric, PyValue, Staged
from adsil.frontend.python import calls, loops
from adsil.frontend.python.debug_names import names_of
from adsil.frontend.python.objects import attributes, containers, operators, outside
from adsil.frontend.python.syntax import statements
from adsil.ir.module import Value
from adsil.ir.types import Type


class Evaluator(Context):
    def call(
        self,
        target: PyValue,
        args: Sequence[PyValue] = (),
        kwargs: dict[str, PyValue] = NO_KEYWORDS,
    ) -> PyValue:
        return calls.call(self, target, args, kwargs)

    def getattr(self, value: PyValue, name: str) -> PyValue:
        return attributes.get_attribute(self, value, name)

    def method(self, value: PyValue, name: str) -> PyValue:
        return attributes.method(self, value, name)

    def binary(self, name: str, a: PyValue, b: PyValue) -> PyValue:
        return operators.binary(self, name, a, b)

    def truth(self, value: PyValue) -> PyValue:
        return operators.truth(self, value)

    def length(self, value: PyValue) -> Numeric:
        return containers.length(self, value)

    def number(self, value: PyValue) -> Numeric:
        return operators.number(self, value)

    def ir(self, number: PyValue, wanted: Type | None = None) -> Value:
        return scalars.to_ir(self, number, wanted)

    def constant(self, value: PyValue, what: str, floats: bool = True) -> Constant:
        return containers.constant(self, value, what, floats)

    def view(self, value: PyValue) -> Any:
        return outside.view(self, value)

    def array(
        self, source: PyValue, dense: bool = False, writable: bool = True, order: str = ""
    ) -> Staged:
        from adsil.frontend import arrays  # a program of scalars never loads it

        if isinstance(source, Value):
            return arrays.from_ir(self, source, dense, writable, order)
        return arrays.as_array(self, source)

    def for_each(self, iterable: PyValue, body: Callable[[Any], None], unroll: int = 0) -> None:
        loops.for_each(self, iterable, body, unroll)

    def while_loop(self, test: Callable[[Target, Target], None], body: Callable[[], None]) -> None:
        loops.while_loop(self, test, body)

    def execute(self, body: Sequence[ast.stmt]) -> None:
        statements.execute(self, body)

    def name_slot(self, store: Store, key: Any) -> None:
        names_of(self).after_write(store, key)

    def name_merged(self, slots: Sequence[tuple[Store, PyValue]]) -> None:
        names_of(self).after_merge(slots)
