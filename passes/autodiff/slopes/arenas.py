"""Loads an image such that the arrays which are written overlap as their originals did.

They are views of one *arena* for each type of element. Python finds their places in it.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.module import Module, Value
from adsil.ir.types import I64, array_type
from adsil.passes.autodiff.checkpoint.heap import Heap, Kind
from adsil.passes.autodiff.checkpoint.images import Loading, Table
from adsil.passes.autodiff.slopes.sites import PACK

PLACES = array_type(I64, 2)  # a row for each array of a kind: its address, strides and shape


def written_kinds(heap: Heap) -> list[Kind]:
    return [kind for kind in heap.kinds if kind.is_written]


def places_of(builder: Builder, kind: Kind, table: Table) -> Value:
    rank = kind.type.rank
    places = builder.new_array(I64, [count := table.size(), 1 + 2 * rank], uninit=True)

    def note(row: list[Value]) -> None:
        array = table.get(*row)
        steps = [builder.op(ops.address, array, axis=axis) for axis in range(rank)]
        for n, number in enumerate([builder.op(ops.address, array), *steps, *builder.shape(array)]):
            builder.write(places, *row, n, number)

    builder.for_each([count], note)
    return places


class Overlapping(Loading):
    def __init__(
        self,
        module: Module,
        builder: Builder,
        heap: Heap,
        image: Sequence[Value],
        places: Sequence[Value],
    ) -> None:
        super().__init__(module, builder, heap, image)
        self._places = dict(zip(written_kinds(heap), places, strict=True))
        self._origins: dict[Kind, tuple[Value, Value]] = {}  # with their arena
        for scalar in dict.fromkeys(kind.type.scalar for kind in self._places):
            alike = {k: each for k, each in self._places.items() if k.type.scalar is scalar}
            types = I64, *[array_type(I64, 1)] * len(alike)
            size, *origins = builder.emit(
                ops.callback, scalar.size, *alike.values(), host=PACK, types=types, pure=True
            ).results
            arena = builder.new_array(scalar, [size])
            self._origins |= {k: (arena, each) for k, each in zip(alike, origins, strict=True)}

    def new_array(self, kind: Kind, number: Value, shape: Sequence[Value]) -> Value:
        if not kind.is_written:
            return super().new_array(kind, number, shape)
        builder, (arena, origins) = self.builder, self._origins[kind]
        steps = [builder.read(self._places[kind], number, 1 + n) for n in range(len(shape))]
        return builder.op(ops.view, arena, builder.read(origins, number), *shape, *steps)
