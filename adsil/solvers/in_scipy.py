"""Stages a call of a solver in Python, which calls the user's functions as compiled code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adsil.api.staging.packing import Place
from adsil.api.staging.python_arguments import CallPacker
from adsil.api.staging.python_calls import Callback
from adsil.frontend.core.context import Context
from adsil.frontend.core.opaque import Held, Request
from adsil.frontend.core.registry import F
from adsil.frontend.core.values import PyValue, Refusal
from adsil.frontend.foreign.purity import Effect
from adsil.frontend.python.objects.unsupported import Unsupported
from adsil.ir import ops
from adsil.ir.module import Symbol, Value
from adsil.ir.types import TAPE
from adsil.runtime import treedefs
from adsil.runtime.python_calls import Outcome, SolverCall, make_worker
from adsil.runtime.treedefs import TreeDef
from adsil.solvers.models import Model, detached, primitive


class _Packer(CallPacker):
    def __init__(self, ctx: Context, request: Request) -> None:
        self.workers: list[Symbol] = []
        super().__init__(ctx, request)

    def _visit(self, value: Any, place: Place) -> TreeDef:
        if type(value) is not Model:
            return super()._visit(value, place)
        parts: list[TreeDef] = [treedefs.Constant(len(self.workers))]
        self.workers.append(Symbol(value.function.name))
        for capture in value.captures:
            if capture.type is TAPE:
                self.ctx.attempt.wanted_constants = True  # unrolling its loop may dissolve it
                message = "the function that this solver is given reads a list that grew in a loop"
                raise Refusal(message, "convert the list with np.array first")
            self._put(capture, None, place)
            cls, rank = capture.type.scalar.python, capture.type.rank
            parts += [treedefs.Array(cls, rank) if capture.type.is_array else treedefs.Scalar(cls)]
        return treedefs.Applied(make_worker, tuple(parts))


class _Solve(Callback):
    host = SolverCall

    def __init__(self, ctx: Context, request: Request) -> None:
        packer = _Packer(ctx, request)
        super().__init__(
            ctx, request, packer, Effect.ACTS if packer.has_functions else Effect.OBSERVES
        )
        self.attrs["workers"] = tuple(packer.workers)
        if self.effect is Effect.ACTS:  # or else all that Python gives later would seem to vary
            self.packed.values = [detached(ctx, value) for value in self.packed.values]

    def _after(self, outcome: Outcome, values: Sequence[Value], like: Sequence[Any]) -> PyValue:
        return super()._after(outcome, [detached(self.ctx, value) for value in values], like)


def gives(*examples: Any) -> Callable[[F], F]:
    """Declare that a function in Python gives a tuple of things like these."""

    def decorate(function: Any) -> Any:
        function.__adsil_example__ = lambda: tuple(
            example.copy() if isinstance(example, np.ndarray) else example for example in examples
        )
        return function

    return decorate


@primitive
def in_scipy(ctx: Context, function: Any, *args: Any, **kwargs: Any) -> PyValue:
    """Call a function that `gives` declares. Its results have no derivative."""
    return _Solve(ctx, Request(function, args, kwargs, None, True, None)).stage()


@primitive
def tainted(ctx: Context, held: Held, zero: Any) -> Held:
    """The object, such that what is read from it has a derivative if `zero` has: a refused one."""
    return Held(ctx.builder.op(ops.add, held.value, ctx.ir(zero)), held.cls, held.example)


@primitive
def unsupported(ctx: Context, what: str) -> None:
    """Leave the whole call to Python, where no derivative can follow."""
    raise Unsupported(f"cannot compile this: adsil does not support {what}")
