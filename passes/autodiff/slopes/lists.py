"""Takes to a remedy the lists and objects that its function uses, but that were made outside it.

These are tapes, which no callback takes. So what the function reads of them travels as an image,
as it does into a checkpoint, and the subject makes its own copies from that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.memory import Aliasing
from adsil.ir.build import arrays
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Module, Value
from adsil.ir.types import TAPE, Type, array_type

if TYPE_CHECKING:  # few functions have such lists, and the others never load this
    from adsil.passes.autodiff.checkpoint.heap import Heap, Kind


class Outside(NamedTuple):
    """Among the `roots`, which are parameters, are the arrays that a list may hold too."""

    heap: Heap
    roots: dict[int, Kind]

    @property
    def is_changed(self) -> bool:
        """Whether the function changes anything that it reads."""
        kinds = self.heap.kinds
        slots = (slot for kind in kinds for slot in (*kind.fixed, *kind.parts))
        return any(kind.is_written for kind in kinds) or any(slot.is_written for slot in slots)

    @property
    def types(self) -> list[Type]:
        """Of an image, and of the places of its arrays that are written."""
        from adsil.passes.autodiff.checkpoint.images import streams
        from adsil.passes.autodiff.slopes.arenas import PLACES, written_kinds

        image = [array_type(type, 1) for type in streams(self.heap).values()]
        return [*image, *[PLACES] * len(written_kinds(self.heap))]

    def save(self, module: Module, builder: Builder, args: Sequence[Value]) -> list[Value]:
        from adsil.passes.autodiff.checkpoint.images import Saving
        from adsil.passes.autodiff.slopes.arenas import places_of, written_kinds

        roots = [(args[n], kind) for n, kind in self.roots.items()]
        saved = Saving(module, builder, self.heap, roots)
        places = [places_of(builder, k, saved.tables[k]) for k in written_kinds(self.heap)]
        return [*saved.image, *places]

    def load(
        self, module: Module, builder: Builder, args: Sequence[Value], image: Sequence[Value]
    ) -> list[Value]:
        """The arguments, with copies for the roots."""
        from adsil.passes.autodiff.slopes.arenas import Overlapping, written_kinds

        count = len(image) - len(written_kinds(self.heap))
        loading = Overlapping(module, builder, self.heap, image[:count], image[count:])
        copies = loading.roots([*self.roots.values()])
        loaded = list(args)
        for n, copy in zip(self.roots, copies, strict=True):
            if copy.type.is_array:  # it may be an input
                arrays.transfer(builder, ops.set_, copy, args[n])
            loaded[n] = copy
        return loaded


def takes_tapes(root: Function) -> bool:
    return any(param.type is TAPE for param in root.params)


def outside_of(module: Module, root: Function) -> Outside | None:
    """None if it takes no tape, or one that has no image, such as a pullback's."""
    if not takes_tapes(root):
        return None
    from adsil.passes.autodiff.checkpoint.heap import Shapes

    aliasing = Aliasing([root], module)
    shapes, written = Shapes(module, root, aliasing), aliasing.written[root]
    code = [i for f in module.reachable([root.name]) for i in f.instructions() if not i.op.is_debug]
    if shapes.barred(root.params, [i for i in code if "field" in i.attrs]):
        return None
    # A history that only grows is then no more than its length.
    read = {None, *(i.attrs.get("field") for i in code if i.op is ops.get)}
    code = [i for i in code if i.attrs.get("field") in read]
    given = [p for p in root.params if p.type is TAPE or aliasing.region(p) in written]
    if (heap := shapes.heap(given, code, written, set())) is None:
        return None
    return Outside(heap, {root.params.index(value): kind for value, kind in heap.roots.items()})
