"""Hands a value's derivative on when the variable that owns it is assigned again.

Hand-written IR may bind one value to two variables with no `copy`. The first then owns the value's
uses, and the second is an implied copy. Once the first lets go, as in a swap, the uses that
remain are the second's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set

from adsil.ir import ops
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.module import Const, Function, Instruction, Value
from adsil.ir.source import Frame, Variable
from adsil.passes.debuginfo.bindings import Binding, Bindings, Merge
from adsil.passes.debuginfo.updating import bindings


def transfer_ownership(function: Function) -> None:
    """Where a variable lets go of a shared value, bind that afresh to one that still holds it."""
    shared = _shared_floats(function)
    if not shared:
        return
    reaching = Bindings(ControlFlow(function))
    for block in function.blocks:
        block.instructions = [
            new for old in block.instructions for new in (old, *_transfers(old, reaching, shared))
        ]


def _shared_floats(function: Function) -> set[Value]:
    """The floats that are plainly bound to several variables of one frame."""
    holders: dict[tuple[Value, Frame], set[Variable]] = defaultdict(set)
    qualified = set()
    for binding in bindings(function.instructions()):
        value, variable = binding.operands[0], binding.attrs["variable"]
        if "merged" in binding.attrs or "alias" in binding.attrs:
            qualified.add(value)
        elif value.type.is_float and not isinstance(value, Const):
            holders[value, variable.frame].add(variable)
    return {value for (value, _), names in holders.items() if len(names) > 1} - qualified


def _transfers(
    binding: Instruction, reaching: Bindings, shared: Set[Value]
) -> Iterator[Instruction]:
    if binding.op is not ops.debug_value or binding not in reaching.time:
        return
    variable, time = binding.attrs["variable"], reaching.time[binding]
    held = reaching.at(variable, time)
    for released in reaching.origins(held) if isinstance(held, Merge) else [held]:
        if released and released.value in shared and released.value is not binding.operands[0]:
            value = released.value
            heirs = (
                other
                for other in reaching.holders[value]
                if other != variable and other.frame is variable.frame
                if reaching.at(other, time) in (Binding(value, "own"), Binding(value, "copy"))
            )
            if heir := next(heirs, None):
                yield Instruction(ops.debug_value, [value], (), binding.loc, {"variable": heir})
