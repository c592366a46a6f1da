"""The one interface by which the front end calls up.

Python's operations are mutually recursive: a test may call `__bool__`, whose body may hold
anything. A module that needs one of these asks its context, and imports everything else.
`evaluator.Evaluator` implements them.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from adsil.frontend.core.control import Target
from adsil.frontend.core.state import Store
from adsil.frontend.core.values import Constant, Numeric, PyValue, Staged
from adsil.ir.module import Value
from adsil.ir.types import Type

NO_KEYWORDS: dict[str, Any] = {}


class Semantics(ABC):
    @abstractmethod
    def call(
        self,
        target: PyValue,
        args: Sequence[PyValue] = (),
        kwargs: dict[str, PyValue] = NO_KEYWORDS,
    ) -> PyValue:
        """`target(*args, **kwargs)`."""

    @abstractmethod
    def getattr(self, value: PyValue, name: str) -> PyValue:
        """`value.name`."""

    @abstractmethod
    def method(self, value: PyValue, name: str) -> PyValue:
        """A special method of the user's own, bound to the value; or None."""

    @abstractmethod
    def binary(self, name: str, a: PyValue, b: PyValue) -> PyValue:
        """A binary operator, named as in the `operator` module."""

    @abstractmethod
    def truth(self, value: PyValue) -> PyValue:
        """`bool(value)`: a bool, a bool `Scalar` or BAD."""

    @abstractmethod
    def length(self, value: PyValue) -> Numeric:
        """`len(value)`."""

    @abstractmethod
    def number(self, value: PyValue) -> Numeric:
        """The scalar that `float()` or `math.sin()` would see in a value."""

    @abstractmethod
    def ir(self, number: PyValue, wanted: Type | None = None) -> Value:
        """A number as an IR value, converted to the `wanted` type."""

    @abstractmethod
    def constant(self, value: PyValue, what: str, floats: bool = True) -> Constant:
        """A value as a real Python object; `what` names it in the refusal. Leave out `floats` if
        the result may be computed with, since an argument's derivative would be lost.
        """

    @abstractmethod
    def view(self, value: PyValue) -> Any:
        """What to look in for a container's items: for a real one, a read-only staged copy."""

    @abstractmethod
    def array(
        self, source: PyValue, dense: bool = False, writable: bool = True, order: str = ""
    ) -> Staged:
        """`np.asarray(source)`, or the ndarray with these flags whose memory is an IR value."""

    @abstractmethod
    def for_each(self, iterable: PyValue, body: Callable[[Any], None], unroll: int = 0) -> None:
        """Run `body` on each item. The loop is unrolled if it has at most `unroll` of them."""

    @abstractmethod
    def while_loop(self, test: Callable[[Target, Target], None], body: Callable[[], None]) -> None:
        """Loop while `test` jumps to the first of its targets."""

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None:
        """Stage statements in the current activation."""

    @abstractmethod
    def name_slot(self, store: Store, key: Any) -> None:
        """Tell debuggers of a slot that was just written."""

    @abstractmethod
    def name_merged(self, slots: Sequence[tuple[Store, PyValue]]) -> None:
        """Tell debuggers of slots that have just become a block's parameters."""
