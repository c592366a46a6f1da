"""The hosts that run a `custom_vjp`'s functions in Python, where they cannot be compiled."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from adsil.runtime.assembly import assemble, take_apart
from adsil.runtime.flat_vectors import as_floats, flat_like
from adsil.runtime.treedefs import TreeDef, same_structure
from adsil.runtime.variants import Outdated

MAX_RESIDUALS = 10_000  # kept for `bwd`; where one has been dropped, `fwd` runs again
BAD_FWD = "the fwd of {} must return a pair: its result, and the residuals"
BAD_BWD = "the bwd of {} must return a tuple of {}: a cotangent for each argument"

_tickets = itertools.count()


class CustomFunction:
    """A function, its rules, and what the hosts remember of their runs."""

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        self.fun, self.nondiff_argnums = fun, tuple(nondiff_argnums)
        self.fwd: Any = None
        self.bwd: Any = None
        self._learnt: dict[str, TreeDef] = {}  # the result's structure, by the arguments'
        self._residuals: OrderedDict[int, Any] = OrderedDict()


@dataclass(frozen=True)
class _Host:
    custom: CustomFunction
    arguments: TreeDef

    @property
    def name(self) -> str:
        return str(getattr(self.custom, "__name__", "a custom_vjp"))

    def forward(self, args: Sequence[Any]) -> Sequence[Any]:
        pair = self.custom.fwd(*args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(BAD_FWD.format(self.name))
        return pair


def _result_parts(result: Any) -> tuple[TreeDef, list[Any]]:
    leaves: list[Any] = []
    return take_apart(as_floats(result) if type(result) is int else result, leaves), leaves


@dataclass(frozen=True)
class Learn(_Host):
    """Finds out what the function returns, which the code after its call depends on."""

    def result(self) -> TreeDef | None:
        learnt: dict[str, TreeDef] = self.custom._learnt
        return learnt.get(repr(self.arguments))

    def __call__(self, *values: Any) -> None:
        result = self.custom.fun(*assemble(self.arguments, iter(values)))
        self.custom._learnt[repr(self.arguments)] = _result_parts(result)[0]
        raise Outdated


@dataclass(frozen=True)
class Evaluate(_Host):
    """With `keeps`, it runs `fwd`, and gives last a ticket for the residuals."""

    result: TreeDef
    keeps: bool

    def __call__(self, *values: Any) -> list[Any]:
        args, kept = assemble(self.arguments, iter(values)), self.custom._residuals
        result, residuals = self.forward(args) if self.keeps else (self.custom.fun(*args), None)
        treedef, leaves = _result_parts(result)
        if not same_structure(treedef, self.result):
            raise TypeError(
                f"the result of {self.name} changed its structure or rank, "
                "for arguments of the same kinds"
            )
        if self.keeps:
            leaves.append(next(_tickets))
            kept[leaves[-1]] = (residuals,)
            if len(kept) > MAX_RESIDUALS:
                kept.popitem(last=False)
        return leaves


@dataclass(frozen=True)
class PullBack(_Host):
    """`arguments` is for a ticket, the function's arguments and a cotangent. Gives one vector."""

    def __call__(self, *values: Any) -> list[Any]:
        custom, (ticket, args, cotangent) = self.custom, assemble(self.arguments, iter(values))
        (residuals,) = custom._residuals.pop(ticket, None) or self.forward(args)[1:]
        fixed = [args[n] for n in sorted(custom.nondiff_argnums)]
        varied = tuple(arg for n, arg in enumerate(args) if n not in custom.nondiff_argnums)
        found = custom.bwd(*fixed, residuals, cotangent)
        if not isinstance(found, tuple | list) or len(found) != len(varied):
            raise TypeError(BAD_BWD.format(self.name, len(varied)))
        return [flat_like(varied, found, f"{self.name}'s cotangents", none_is_zero=True)]
