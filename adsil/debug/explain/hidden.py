"""Notes where the gradient is not that of the path taken."""

from __future__ import annotations

from collections.abc import Sequence

from adsil.debug.explain.findings import Finding
from adsil.ir.errors import Diagnostic
from adsil.ir.module import Function, Module
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.slopes.watch import correct_searches

_SEARCH = "this comparison steers a search, so the gradient is that of the point that it finds"
_CLOSE = (
    "the path taken at this decision has another slope than the function, whose own is returned; "
    "the variables' derivatives show one side of it"
)


def explain_hidden(
    module: Module, function: Function, wrt: Sequence[int], remedied: Sequence[Diagnostic]
) -> list[Finding]:
    """`remedied` are the decisions that the call's remedies blamed. The module is used up."""
    functions = correct_searches(module, function, Request(wrt, [0])).functions
    code = (instruction for each in functions for instruction in each.instructions())
    searches = [Diagnostic.at(i.loc, "") for i in code if "solved" in i.attrs]
    found = {
        (at.file, at.line): Finding(message, at.file, at.line, at.column)
        for message, places in ((_CLOSE, remedied), (_SEARCH, searches))
        for at in places
    }
    return list(found.values())
