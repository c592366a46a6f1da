"""A generator for Python: its items, computed at once, and what shows if that was too early."""

from __future__ import annotations

import copy
from typing import Any

from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.position import Activation
from adsil.frontend.core.registry import primitive
from adsil.frontend.core.state import Knowledge, Store, writes
from adsil.frontend.core.values import PyValue, Refusal, is_label, kind_of, python_type
from adsil.frontend.python.objects.data import leaves_of
from adsil.frontend.python.objects.iteration import Iterator
from adsil.frontend.python.objects.lists import HeapList
from adsil.frontend.python.objects.records import HeapObject
from adsil.frontend.python.syntax.variables import captured_value
from adsil.ir.analysis.memory import base_of
from adsil.ir.module import Instruction
from adsil.runtime.kept_code import Items

_REUSED = Refusal(
    "this call runs in Python, and its generator changes an item after it has yielded that",
    "yield a copy",
)


def items_recipe(ctx: Context, generator: Any) -> tuple[Any, ...]:
    start, block, count = ctx.state.mark(), ctx.builder.block, len(ctx.function.blocks)
    size, where = len(block.instructions), ctx.diagnose(_REUSED)
    listed: Any = ctx.call(_listed, [generator])
    has_effects = not all(_is_private(store) for store, _ in writes(start, [ctx.state.now]))
    later = (i for each in ctx.function.blocks[count:] for i in each.instructions)
    has_effects |= _writes_older_memory([*block.instructions[size:], *later])
    variables = _simple_variables(ctx, generator.activation)
    return Items, listed, variables, has_effects, where


def _listed(generator: Any) -> Any:
    return [(item, _as_yielded(item)) for item in generator]


@primitive
def _as_yielded(ctx: Context, item: PyValue) -> PyValue:
    """A copy of an item that may yet be changed, or else None."""
    leaves = [leaf for leaf in leaves_of(ctx, item) if not (kind_of(leaf) or is_label(leaf))]
    are_data = (
        isinstance(leaf, Array | HeapList)
        or (type(leaf) is HeapObject and python_type(leaf) is dict)
        for leaf in leaves
    )
    return ctx.call(copy.deepcopy, [item]) if leaves and all(are_data) else None


def _is_private(store: Store) -> bool:
    """Whether a change to it only moves an iterator on."""
    if type(store) is Activation:
        return store.source.scope.is_generator or store.source.scope.is_comprehension
    return isinstance(store, Iterator | Knowledge)


def _writes_older_memory(code: list[Instruction]) -> bool:
    made = {value for instruction in code for value in instruction.results}
    made |= {param for i in code for edge in i.edges for param in edge.block.params}
    return any(base_of(i.operands[n]) not in made for i in code for n in i.op.writes)


def _simple_variables(ctx: Context, inner: Activation) -> tuple[tuple[str, Any], ...]:
    """The numbers and arrays that a generator reads from the calls around it."""
    pairs = ((n, captured_value(ctx, inner.parent, n)) for n in sorted(inner.source.scope.free))
    return tuple(pair for pair in pairs if kind_of(pair[1]) or isinstance(pair[1], Array))
