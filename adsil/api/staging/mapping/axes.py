"""The axes that are mapped around the code being staged: one stack for vmap and pmap alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from adsil.frontend.core.context import Context, Local
from adsil.frontend.core.values import Refusal
from adsil.runtime.axes import PRIVATE, unbound


@dataclass
class Environment:
    names: list[Hashable] = field(default_factory=list)
    private_axes: int = 0
    taps: int = 0


environment = Local(lambda _: Environment())


def key_of(name: Hashable) -> str:
    """An axis's name in the IR."""
    return "" if name is None else name if isinstance(name, str) and name else f"<{name!r}>"


@contextmanager
def binding(ctx: Context, name: Hashable) -> Iterator[None]:
    names = environment(ctx).names
    names.append(name)
    try:
        yield
    finally:
        names.pop()


def keys_for(ctx: Context, given: Any) -> list[str]:
    """The axes that a collective's name stands for. A tuple may list several."""
    name, bound = ctx.constant(given, "the name of an axis"), environment(ctx).names
    names = name if isinstance(name, tuple | list) and name and name not in bound else [name]
    for each in names:
        if each is None or each not in bound:
            help = "pass it to vmap or pmap as axis_name, or ask adsil.axis_names() first"
            raise Refusal(unbound(each, axis_names(ctx)), help)
    return [key_of(bound[bound.index(each)]) for each in names]


def axis_names(ctx: Context) -> tuple[Hashable, ...]:
    """An inner axis hides an outer one of the same name."""
    named = (name for name in reversed(environment(ctx).names) if name is not None)
    public = dict.fromkeys(name for name in named if not key_of(name).startswith(PRIVATE))
    return tuple(reversed(public))


def private_axis(ctx: Context) -> str:
    environment(ctx).private_axes += 1
    return f"{PRIVATE}{environment(ctx).private_axes} of compiled code>"
