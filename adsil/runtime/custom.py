"""The hosts that run a custom function or its rules in Python, where they cannot be compiled."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from adsil.runtime.assembly import assemble, take_apart
from adsil.runtime.flat_vectors import as_floats, flat_like
from adsil.runtime.treedefs import TreeDef, same_structure
from adsil.runtime.variants import Outdated

MAX_RESIDUALS = 10_000  # kept for `bwd`; where one has been dropped, `fwd` runs again
BAD_FWD = "the fwd of {} must return a pair: its result, and the residuals"
BAD_JVP = "the jvp of {} must return a pair: its result, and the tangent of that"
BAD_BWD = "the bwd of {} must return a tuple of {}: a cotangent for each argument"
BAD_JVPS = "defjvps cannot be used with nondiff_argnums"

_tickets = itertools.count()


class CustomFunction:
    """A function, its rules, and what the hosts remember of their runs."""

    definer: ClassVar[str]  # the method that gives it rules
    roles: ClassVar[tuple[str, ...]]  # that method's parameters

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        self.fun, self.nondiff_argnums = fun, tuple(nondiff_argnums)
        self.fwd: Any = None
        self.bwd: Any = None
        self.jvp: Any = None  # or a tuple, of a rule for each argument
        self._learnt: dict[str, TreeDef] = {}  # the result's structure, by the arguments'
        self._residuals: OrderedDict[int, Any] = OrderedDict()
        self._latest: dict[int, Any] = {}  # the last used, as forward mode calls `bwd` many times

    @classmethod
    def usage(cls) -> str:
        return f"{cls.definer}({', '.join(cls.roles)})"


def split_arguments(
    args: Sequence[Any], fixed: Collection[int]
) -> tuple[list[Any], tuple[Any, ...]]:
    """Those at the `fixed` positions, and the others."""
    others = tuple(arg for n, arg in enumerate(args) if n not in fixed)
    return [args[n] for n in sorted(fixed)], others


def positions_of(names: Sequence[str], parameters: Sequence[str]) -> tuple[int, ...]:
    """For `nondiff_argnames`."""
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in parameters:
            raise ValueError(f"nondiff_argnames has {name!r}, which is no positional parameter")
    return tuple(map(parameters.index, names))


def sum_of_terms(function: Any, rules: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The rule that `defjvps` stands for."""
    if len(rules) != len(primals):
        raise TypeError("defjvps needs a rule, or None, for each argument")
    result, total = function(*primals), None
    for rule, tangent in zip(rules, tangents, strict=True):
        if rule is not None and tangent is not None:
            total = _added(total, rule(tangent, result, *primals))
    return result, total


def _added(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        return {key: _added(a[key], b[key]) for key in a}
    if isinstance(a, (tuple, list)):
        return [_added(a[n], b[n]) for n in range(len(a))]
    return a + b


@dataclass(frozen=True)
class _Host:
    custom: CustomFunction
    arguments: TreeDef

    @property
    def name(self) -> str:
        return str(getattr(self.custom, "__name__", "a custom function"))

    def pair(self, message: str, found: Any) -> Sequence[Any]:
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise TypeError(message.format(self.name))
        return found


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
    """Runs the function. `arguments` is for a pair: its arguments, and any tangents."""

    result: TreeDef

    def __call__(self, *values: Any) -> list[Any]:
        result, *more = self.run(*assemble(self.arguments, iter(values)))
        treedef, leaves = _result_parts(result)
        if not same_structure(treedef, self.result):
            raise TypeError(
                f"the result of {self.name} changed its structure or rank, "
                "for arguments of the same kinds"
            )
        return [*leaves, *more]

    def run(self, args: Sequence[Any], tangents: tuple[Any, ...]) -> tuple[Any, ...]:
        return (self.custom.fun(*args),)


class Keep(Evaluate):
    """Runs `fwd`, and gives last a ticket for the residuals."""

    def run(self, args: Sequence[Any], tangents: tuple[Any, ...]) -> tuple[Any, ...]:
        result, residuals = self.pair(BAD_FWD, self.custom.fwd(*args))
        kept, ticket = self.custom._residuals, next(_tickets)
        kept[ticket] = (residuals,)
        if len(kept) > MAX_RESIDUALS:
            kept.popitem(last=False)
        return result, ticket


class PushForward(Evaluate):
    """Runs `jvp`, and gives last the tangent as one vector."""

    def run(self, args: Sequence[Any], tangents: tuple[Any, ...]) -> tuple[Any, ...]:
        fixed, primals = split_arguments(args, self.custom.nondiff_argnums)
        rule: Any = self.custom.jvp
        rule = partial(sum_of_terms, self.custom, rule) if type(rule) is tuple else rule
        result, tangent = self.pair(BAD_JVP, rule(*fixed, primals, tangents))
        like = as_floats(result) if type(result) is int else result
        return result, flat_like(like, tangent, f"{self.name}'s tangent", none_is_zero=True)


@dataclass(frozen=True)
class PullBack(_Host):
    """`arguments` is for a ticket, the function's arguments and a cotangent. Gives one vector."""

    def __call__(self, *values: Any) -> list[Any]:
        custom, (ticket, args, cotangent) = self.custom, assemble(self.arguments, iter(values))
        kept = custom._residuals.pop(ticket, None) or custom._latest.get(ticket)
        (residuals,) = kept = kept or self.pair(BAD_FWD, custom.fwd(*args))[1:]
        custom._latest = {ticket: kept}
        fixed, varied = split_arguments(args, custom.nondiff_argnums)
        found = custom.bwd(*fixed, residuals, cotangent)
        if not isinstance(found, tuple | list) or len(found) != len(varied):
            raise TypeError(BAD_BWD.format(self.name, len(varied)))
        return [flat_like(varied, found, f"{self.name}'s cotangents", none_is_zero=True)]
