"""Builds wrappers: new functions that are named after another, and share its source location."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir.analysis.memory import has_rule
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Module, Value


def wrapper(
    module: Module,
    function: Function,
    role: str,
    params: Sequence[Value],
    repeated: Sequence[int] = (),
) -> Builder:
    fresh = [Value(p.type, p.name) for p in (*params, *(params[n] for n in repeated))]
    frame = function.frame.renamed(f"{function.frame.name}_{role}")
    wrapper = module.add(Function(f"{function.name}_{role}", fresh, (), frame))
    if "distinct" in function.attrs and params is function.params and not repeated:
        wrapper.attrs["distinct"] = True
    return Builder.at_entry(wrapper)


def finish(builder: Builder, results: Sequence[Value]) -> Function:
    builder.return_(results)
    builder.function.result_types = [result.type for result in results]
    return builder.function


def applying_rule(module: Module, function: Function) -> Function:
    """The function, or if it has a written rule a caller of it, since a rule applies at calls."""
    if not has_rule(function):
        return function
    builder = wrapper(module, function, "ruled", function.params)
    return finish(builder, builder.call(function, builder.function.params))
