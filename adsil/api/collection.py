"""Any variable inside a model, by name."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from adsil.api.stagers import Stager
from adsil.api.transform import Transform, makes_transform
from adsil.ndarrays import is_complex
from adsil.runtime import trees
from adsil.runtime.collected import Array, Reader, reader

_STAGING = "adsil.api.staging.collection"


@makes_transform
def collect(
    f: Callable[..., Any], *patterns: str, history: bool = False, derivatives: bool = False
) -> Callable[..., tuple[Any, ...]]:
    """`f`, giving `(result, values)`: a dict of the variables whose dotted names match a pattern.

    With no pattern, it has all. Each name has its last value or, with `history`, all of them,
    stacked. With `derivatives`, a third item has the derivative of the result by each value.
    """
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(f"a pattern is a string, such as 'tyres.*', but one is {pattern!r}")
    return Collector(f, patterns=patterns, history=bool(history), derivatives=bool(derivatives))


class Collector(Transform):
    """Called from Python, it has compiled code give only the log, as that is quicker to compile."""

    def __init__(self, function: Any, /, **options: Any) -> None:
        super().__init__(Stager(_STAGING, "collect"), function, **options)
        # A method's object is an argument like any other, whose parts have names.
        method = (
            function.__call__
            if callable(function) and trees.is_record(type(function))
            else function
        )
        is_bound = type(method) is MethodType and trees.is_node(type(method.__self__))
        self._receiver = (method.__self__,) if is_bound else ()
        self.log = Transform(
            Stager(_STAGING, "log"), method.__func__ if is_bound else function, **options
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result, columns, entries, floats, integers, *rest = self.log(
            *self._receiver, *args, **kwargs
        )
        log = reader(columns, self.options["history"])
        values = log.values(entries, floats, integers)
        return (result, values, _derivatives(log, entries, *rest)) if rest else (result, values)


def _derivatives(log: Reader, entries: Array, slopes: Array, outputs: Any) -> dict[str, Any]:
    """For each name, a tree like `outputs`, whose floats the rows of `slopes` follow."""
    by_output: list[dict[str, Any]] = []
    first = 0

    def read(output: Any) -> None:
        nonlocal first
        halves = []
        for _ in range(1 + is_complex(output)):
            halves.append(log.derivatives(entries, slopes, first, np.shape(output)))
            first += np.size(output)
        real, *imag = halves
        by_output.append(
            {name: d + 1j * imag[0][name] for name, d in real.items()} if imag else real
        )

    def tree(name: str) -> Any:
        parts = iter(by_output)
        return trees.map_floats(lambda _: next(parts)[name], outputs, keep=False, share=False)

    trees.map_floats(read, outputs, keep=False, share=False)
    if not trees.is_node(type(outputs)):
        return by_output[0]
    return {name: tree(name) for name in (by_output[0] if by_output else ())}
