"""Random choices among items. Python draws only their places, so the items are never copied."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import call_written, in_python, is_opaque
from adsil.frontend.core.registry import compiled_first, intrinsic
from adsil.frontend.core.values import PyValue, python_type


def _draw(method: Any, generator: Any, count: int, /, *args: Any, **kwargs: Any) -> Any:
    """In Python: the places that a method chooses among `count` items."""
    if method.__name__ == "shuffle":
        method(generator, places := list(range(count)), *args, **kwargs)
        return np.array(places, int)
    return np.array(method(generator, range(count), *args, **kwargs), int, ndmin=1)


_draw.__adsil_example__ = lambda: np.zeros(1, int)  # type: ignore[attr-defined]


def _first(items: Any, places: Any) -> Any:
    return items[places[0]]


def _taken(items: Any, places: Any) -> list[Any]:
    return [items[place] for place in places]


def _reorder(items: list[Any], places: Any) -> None:
    for place, item in enumerate(_taken(items, places)):
        items[place] = item


def _register(method: Any, use: Callable[[Any, Any], Any]) -> None:
    @intrinsic(method)
    def stage(ctx: Context, generator: PyValue, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
        kinds = (list,) if use is _reorder else (list, tuple)
        if not args or is_opaque(args[0]) or python_type(args[0]) not in kinds:
            return call_written(ctx, method, [generator, *args], kwargs)
        places = in_python(ctx, _draw, [method, generator, ctx.length(args[0]), *args[1:]], kwargs)
        return ctx.call(use, [args[0], places])

    compiled_first(method)


_register(random.Random.choice, _first)
_register(random.Random.choices, _taken)
_register(random.Random.sample, _taken)
for _generator in (random.Random, np.random.Generator, np.random.RandomState):
    _register(_generator.shuffle, _reorder)
