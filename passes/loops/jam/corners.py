"""Index checks that are linear in a nest's counters, and so hold if they do at its corners."""

from __future__ import annotations

from collections.abc import Callable, Container

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Value
from adsil.ir.types import I64

_DEEPEST = 6


def is_linear(
    condition: Value, counters: Container[Value], is_fixed: Callable[[Value], bool]
) -> bool:
    """Whether it is a conjunction of inequalities between sums of counters and fixed integers."""

    def is_sum(value: Value, depth: int) -> bool:
        made = value.definition
        if value in counters or is_fixed(value):
            return value.type is I64
        if made is None or not depth or made.may_fail:
            return False
        if made.op is ops.len_:
            return is_fixed(made.operands[0])
        return made.op in (ops.add, ops.sub) and all(is_sum(v, depth - 1) for v in made.operands)

    def holds(test: Value, depth: int) -> bool:
        made = test.definition
        if is_fixed(test) or made is None or not depth:
            return is_fixed(test)
        if made.op is ops.and_:
            return all(holds(part, depth - 1) for part in made.operands)
        is_order = made.op is ops.cmp and made.attrs["predicate"] in ("lt", "le", "gt", "ge")
        return is_order and all(is_sum(side, depth) for side in made.operands)

    return holds(condition, _DEEPEST)


def at_corner(
    builder: Builder, value: Value, names: dict[Value, Value], is_fixed: Callable[[Value], bool]
) -> Value:
    """Emit a linear condition anew, where `names` gives the counters."""
    if value not in names and not is_fixed(value):
        made = value.definition
        assert made is not None
        operands = [at_corner(builder, operand, names, is_fixed) for operand in made.operands]
        names[value] = builder.op(made.op, *operands, **made.attrs)
    return names.get(value, value)
