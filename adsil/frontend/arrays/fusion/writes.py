"""Where in a function each region of memory is written, by its kernels among others."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.kernels import Access
from adsil.ir.analysis.memory import Aliasing, Region
from adsil.ir.module import Function, Instruction, Module, Value

_ELSEWHERE = "elsewhere"  # all that a callee or the caller may hold, whatever its element type


class Writes:
    """The writes to each alias region, by position in `instructions`: all those of the function."""

    def __init__(
        self, module: Module, function: Function, instructions: Sequence[Instruction]
    ) -> None:
        # A callee may be unfinished, or hold kernels of its own.
        self._aliasing = Aliasing([function], module, follow_calls=False, views=[kernels.densify])
        self.all: list[tuple[int, Value]] = []  # each array, with the place of the write
        self.by_calls: set[Region] = set()  # what may be written through no array in sight
        self._places: dict[Region, list[int]] = {}
        for place, instruction in enumerate(instructions):
            op, operands = instruction.op, instruction.operands
            if op is kernels.sweep:
                arrays = [array for array, _ in written_by(instruction)]
            elif op.opaque and not self._aliasing.only_reads(instruction):
                arrays = [value for value in operands if value.type.is_array]
                self.by_calls.add(_ELSEWHERE)
                self._places.setdefault(_ELSEWHERE, []).append(place)
            else:
                arrays = [operands[k] for k in op.writes if operands[k].type.is_array]
            for array in arrays:
                self.all.append((place, array))
                self._places.setdefault(self.region(array), []).append(place)

    def region(self, array: Value) -> Region:
        region = self._aliasing.region(array)
        return _ELSEWHERE if region in self._aliasing.unknown else region

    def is_written(self, array: Value) -> bool:
        return self.region(array) in self._places

    def is_written_between(self, array: Value, after: int, before: int) -> bool:
        places = self._places.get(self.region(array), ())
        return bisect_left(places, after + 1) < bisect_left(places, before)


def written_by(sweep: Instruction) -> list[tuple[Value, Access]]:
    uses = zip(sweep.operands, sweep.attrs["kernel"].access, strict=True)
    return [use for use in uses if use[1] is Access.WRITTEN or use[1] is Access.SCATTERED]
