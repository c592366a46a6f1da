"""A pandas Series that has met a number with a derivative, as code of the subset."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import in_python, is_opaque
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.values import PyValue, Refusal, python_type
from adsil.frontend.python.objects.data import as_data

_ADVICE = "take the numbers out with to_numpy(), and compute with the array"


def is_series(value: PyValue) -> bool:
    return python_type(value) in (Column, getattr(sys.modules.get("pandas"), "Series", Column))


def are_aligned(first: Any, *others: Any) -> bool:
    return all(first.index.equals(other.index) for other in others)


vars(are_aligned)["__adsil_effect__"] = "OBSERVES"


@primitive
def apply(ctx: Context, function: Callable[..., Any], *operands: PyValue) -> PyValue:
    """An elementwise function of operands, of which some are Series or Columns."""
    labelled, arrays = [], []
    for operand in operands:
        is_column = python_type(operand) is Column
        if is_series(operand):
            labelled.append(ctx.getattr(operand, "_labelled") if is_column else operand)
        arrays.append(ctx.getattr(operand, "values") if is_column else as_data(ctx, operand))
    if any(other is not labelled[0] for other in labelled):
        refusal = Refusal("cannot align Series that have different labels", _ADVICE)
        require(ctx, in_python(ctx, are_aligned, labelled), refusal)
    return ctx.call(Column, [ctx.call(function, arrays), labelled[0]])


class Column:
    """`labelled` is a Series with the same index. As in pandas, reductions pass over NaN."""

    __array_ufunc__ = None

    def __init__(self, values: Any, labelled: Any) -> None:
        self.values, self.iloc, self._labelled = values, values, labelled
        self.shape, self.size = np.shape(values), np.size(values)

    def __array__(self) -> Any:
        return self.values

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Any:
        return iter(self.values)

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series is ambiguous.")

    def __getitem__(self, key: Any) -> Any:
        raise Refusal("cannot index a Series that may have a derivative", _ADVICE)

    def __getattr__(self, name: str) -> Any:
        raise Refusal(f"cannot compile {name} of a Series that may have a derivative", _ADVICE)

    def __neg__(self) -> Any:
        return apply(np.negative, self)

    def __abs__(self) -> Any:
        return apply(np.abs, self)

    def to_numpy(self) -> Any:
        return self.values

    def _known(self) -> Any:
        return self.values[~np.isnan(self.values)]

    def sum(self) -> Any:
        return np.sum(self._known())

    def prod(self) -> Any:
        return np.prod(self._known())

    def mean(self) -> Any:
        return np.mean(self._known())

    def min(self) -> Any:
        return np.nanmin(self.values)

    def max(self) -> Any:
        return np.nanmax(self.values)

    def var(self, *, ddof: int = 1) -> Any:
        return np.var(self._known(), ddof=ddof)

    def std(self, *, ddof: int = 1) -> Any:
        return np.std(self._known(), ddof=ddof)

    def cumsum(self) -> Any:
        is_missing = np.isnan(self.values)
        running = np.cumsum(np.where(is_missing, 0, self.values))
        return Column(np.where(is_missing, np.nan, running), self._labelled)

    abs = __abs__


# NumPy hands these to the Series' own method, with its own defaults.
_METHODS = {np.amin: "min", np.amax: "max"} | {
    getattr(np, name): name
    for name in ("sum", "prod", "mean", "min", "max", "var", "std", "cumsum")
}


def call_numpy(ctx: Context, target: Any, args: Any, kwargs: dict[str, PyValue]) -> PyValue:
    """NotImplemented for a function that just takes its numbers."""
    if type(target) is np.ufunc and target.signature is None and target.nout == 1 and not kwargs:
        return apply(ctx, target, *args)
    if python_type(args[0]) is Column and any(target is other for other in _METHODS):
        name = _METHODS[target]
        defaults = {"ddof": 0} if name in ("var", "std") else {}
        return ctx.call(ctx.getattr(args[0], name), args[1:], defaults | kwargs)
    return NotImplemented


def combine(ctx: Context, function: Callable[..., Any], a: PyValue, b: PyValue) -> PyValue:
    """An operator, of which either side is a Series or a Column."""
    if any(
        is_opaque(side) and not is_series(side) and hasattr(python_type(side), "columns")
        for side in (a, b)
    ):
        raise Refusal(
            "cannot combine a DataFrame with a number that may have a derivative", _ADVICE
        )
    result = apply(ctx, function, a, b)
    return ctx.getattr(result, "values") if function is operator.matmul else result
