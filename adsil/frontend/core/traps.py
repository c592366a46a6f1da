"""Where NumPy's floating-point errors are trapped, by `np.errstate` or by a filter of warnings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.values import PyValue

Operation = Callable[[Sequence[PyValue], dict[str, PyValue]], PyValue]
# Stages an operation, given the function that it stands for and the arguments, with its traps.
Checker = Callable[[Context, Any, Operation, Sequence[PyValue], dict[str, PyValue]], PyValue]


def unchecked(
    ctx: Context, target: Any, stage: Operation, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    return stage(args, kwargs)


checker: Local[Checker] = Local(lambda _: unchecked)
settings: Local[dict[str, str]] = Local(lambda _: {})  # of the `np.errstate`s that are open


def within(ctx: Context, state: PyValue) -> AbstractContextManager[None]:
    """Stage code under this instance of what stands for `np.errstate`."""
    own = ctx.constant(ctx.getattr(state, "settings"), "a setting of np.errstate")
    return settings.replaced(ctx, settings(ctx) | {kind: how for kind, how in own if how})
