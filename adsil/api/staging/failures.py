"""Stages a call that is known to fail, as far as its error. See `adsil.api.failures`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from adsil.api.staging.transforms import job_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.control import Target
from adsil.frontend.core.exceptions import LINKS, Raised, protected, throw
from adsil.frontend.core.flow import branch, join, split
from adsil.frontend.core.opaque import Held
from adsil.frontend.core.values import Staged, scalar_of
from adsil.frontend.python.objects import construction, outside
from adsil.ir import ops
from adsil.ir.types import I1
from adsil.runtime.journal import is_culprit

_MAX_LINKS = 8


def until_error(
    ctx: Context, function: Any, args: Sequence[Any], kwargs: dict[str, Any], links: bool
) -> Any:
    """The parts of a `Description` of the error."""
    ctx.output.carries_links = links
    job_of(ctx).has_failed = True
    with Target(ctx) as caught, protected(ctx, [(Exception, caught)]):
        ctx.call(function, args, kwargs)
        throw(ctx, Exception, "")
    return split(ctx, join(ctx, caught), partial(_described, ctx))


def _described(ctx: Context, error: Raised | None, depth: int = 0) -> Any:
    if error is None or depth > _MAX_LINKS:
        return None

    def describe(link: Any) -> Any:
        return split(ctx, link, lambda one: _described(ctx, one, depth + 1))

    def chain(links: Any) -> Any:
        return links and (describe(links[0]), describe(links[1]), links[2])

    def with_fields(instance: Any, args: Any) -> Any:
        is_ours = isinstance(instance, Staged) and type(instance) is not Held
        fields = (
            outside.fields(ctx, instance) if is_ours else {} if args is None else {"args": args}
        )
        own = {name: value for name, value in (fields or {}).items() if name != LINKS}
        made = construction.make(ctx, dict, own, ("fields", id(error.cls), depth))
        if not ctx.output.carries_links:
            return error.cls, made
        links = split(ctx, error.links, chain)
        return error.cls, made, links, error.message, None if is_ours else instance

    return split(ctx, error.instance, lambda one: split(ctx, error.args, partial(with_fields, one)))


def skip_transform(ctx: Context, instead: Callable[[], object]) -> None:
    """A transform that failed gave no result, so only what it did on the way has to be done."""
    if not job_of(ctx).has_failed or ctx.output.unit.finished_with != ctx.output.root.finished_with:
        return

    def fail() -> None:
        instead()
        throw(ctx, Exception, "")

    if ctx.position.activation is None:
        fail()
    asked = ctx.builder.op(ops.callback, host=ctx.output.host(is_culprit), types=(I1,))
    branch(ctx, scalar_of(asked), fail, lambda: None)
