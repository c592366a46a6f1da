"""Taps, exchanges and launches: callbacks whose host is described by their attributes."""

from __future__ import annotations

from adsil.backend.lowering.body import BodyWriter, lowers
from adsil.backend.lowering.calls import call_host
from adsil.backend.support.records import DROPPABLE, FINAL
from adsil.ir import ops
from adsil.ir.errors import refusal
from adsil.ir.module import Instruction


@lowers(ops.tap, ops.exchange, ops.launch)
def _ordered(writer: BodyWriter, instruction: Instruction) -> None:
    place = " ".join(f"{site.line}:{site.column}" for site in instruction.loc.stack())
    attrs = {key: value for key, value in instruction.attrs.items() if key != "types"}
    host = {**attrs, "op": instruction.op.name, "place": place}
    call_host(writer, instruction, host, DROPPABLE if instruction.op is ops.tap else FINAL)


@lowers(ops.axis_index, ops.axis_size, ops.axis_sum, ops.axis_gather)
def _unbound(writer: BodyWriter, instruction: Instruction) -> None:
    raise refusal(instruction.loc, f"nothing maps the axis '{instruction.attrs['over']}' here")
