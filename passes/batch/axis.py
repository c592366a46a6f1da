"""The axis that a function is mapped over, and which instructions depend on it."""

from __future__ import annotations

from dataclasses import dataclass

from adsil.ir import ops
from adsil.ir.module import Instruction


@dataclass(frozen=True)
class Axis:
    """A mapped axis.

    With a `backend` the lanes are devices. With `once` they are the directions of a Jacobian,
    and whatever does not depend on them happens once, effects included.
    """

    name: str = ""
    backend: str = ""
    once: bool = False

    @property
    def noun(self) -> str:
        return "device" if self.backend else "lane"

    def owns(self, instruction: Instruction) -> bool:
        return instruction.attrs.get("over") == self.name

    def is_seen_by(self, instruction: Instruction) -> bool:
        return instruction.op in ops.ORDERED or self.owns(instruction)

    def is_joint(self, instruction: Instruction) -> bool:
        """Whether all lanes do it together. Each device makes taps of its own."""
        return instruction.op in ops.ORDERED and not (instruction.op is ops.tap and self.backend)
