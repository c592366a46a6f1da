"""The `operator` module."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.flow import negate
from adsil.frontend.core.registry import dispatches, intrinsic, replaces
from adsil.frontend.core.scalars import COMPARISONS, NATIVE
from adsil.frontend.core.values import Constant, PyValue
from adsil.frontend.python.objects import containers, operators, outside


def _methods(name: str) -> list[Any]:
    return [getattr(cls, name) for cls in (tuple, list, dict, np.ndarray)]


def _register(name: str) -> None:
    if name in ("neg", "pos", "invert", "abs"):
        intrinsic(NATIVE[name])(lambda ctx, a, /: operators.unary(ctx, name, a))
        return
    intrinsic(NATIVE[name])(lambda ctx, a, b, /: ctx.binary(name, a, b))
    if name not in COMPARISONS:
        intrinsic(getattr(operator, f"i{name}"))(
            lambda ctx, a, b, /: operators.inplace(ctx, name, a, b)
        )


for _name in NATIVE:
    _register(_name)
intrinsic(operator.not_)(lambda ctx, a, /: negate(ctx, a))
intrinsic(operator.is_)(lambda ctx, a, b, /: operators.identical(ctx, a, b))
intrinsic(operator.is_not)(lambda ctx, a, b, /: negate(ctx, operators.identical(ctx, a, b)))
intrinsic(operator.concat)(lambda ctx, a, b, /: ctx.binary("add", a, b))
intrinsic(operator.contains, *_methods("__contains__"))(
    lambda ctx, a, b, /: containers.contains(ctx, a, b)
)
# `arrays.indexing` has that of ndarray.
intrinsic(
    operator.getitem, *(m for m in _methods("__getitem__") if m is not np.ndarray.__getitem__)
)(lambda ctx, a, b, /: containers.get_item(ctx, a, b))
intrinsic(operator.setitem)(lambda ctx, a, b, c, /: containers.set_item(ctx, a, b, c))
intrinsic(operator.delitem)(lambda ctx, a, b, /: containers.delete_item(ctx, a, b))


@replaces(operator.itemgetter)
def _item_getter(first: Any, /, *others: Any) -> Any:
    if others:
        return lambda whole: tuple(whole[index] for index in (first, *others))
    return lambda whole: whole[first]


def _follow(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = getattr(value, name)
    return value


@replaces(operator.attrgetter)
def _attribute_getter(first: str, /, *others: str) -> Any:
    if others:
        return lambda value: tuple(_follow(value, path) for path in (first, *others))
    return lambda value: _follow(value, first)


@replaces(operator.methodcaller)
def _method_caller(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda value: getattr(value, name)(*args, **kwargs)


def _call_made_outside(
    ctx: Context, getter: Constant, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    maker, given = getter.__reduce__()
    return ctx.call(ctx.call(maker, outside.adopt(ctx, given)), args, kwargs)


for _cls in (operator.itemgetter, operator.attrgetter, operator.methodcaller):
    dispatches(_cls)(_call_made_outside)
