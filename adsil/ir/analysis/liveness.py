"""Where a value is still going to be used."""

from __future__ import annotations

from collections.abc import Iterable

from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Block, Value


def using_blocks(flow: ControlFlow) -> dict[Value, list[Block]]:
    """The blocks that use each value. Debug instructions use nothing."""
    users: dict[Value, list[Block]] = {}
    for block in flow.order:
        used = {v: None for i in block.instructions if not i.op.is_debug for v in i.uses()}
        for value in used:
            users.setdefault(value, []).append(block)
    return users


def live_in(flow: ControlFlow, definition: Block, users: Iterable[Block]) -> dict[Block, None]:
    """The blocks at whose start a value is live, given the blocks that define and use it."""
    pending = [block for block in users if block is not definition]
    live = dict.fromkeys(pending)
    while pending:
        for source, _ in flow.incoming[pending.pop()]:
            if source is not definition and source not in live:
                live[source] = None
                pending.append(source)
    return live
