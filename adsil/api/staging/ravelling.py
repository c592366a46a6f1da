"""`ravel_pytree` and `std_basis` in compiled code."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from adsil.api.staging.packing import Packed, Packer, pack
from adsil.api.staging.unpacking import blocks, locate, unpack, unravel
from adsil.frontend.arrays import Array
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import check, throw
from adsil.frontend.core.values import Refusal, Staged
from adsil.ir.build import vectors
from adsil.ir.build.arrays import converted
from adsil.ir.build.builder import ZERO
from adsil.ir.types import F32, F64, Type
from adsil.runtime.flat_vectors import WRONG_SIZE


@dataclass(eq=False)
class StagedUnravel(Staged):
    like: Any

    def python_type(self) -> type:
        return FunctionType

    def call(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        flat = ctx.call(np.asarray, [*args, float]) if len(args) == 1 and not kwargs else None
        if not isinstance(flat, Array) or flat.rank != 1:
            throw(ctx, ValueError, "unravel takes one vector")
        packed = pack(ctx, self.like, local=True)
        size, found = vectors.offsets(ctx.builder, packed.float_values)[-1], flat.shape[0]
        check(ctx, ctx.builder.cmp("eq", size, found), ValueError, WRONG_SIZE, size, found)
        return unravel(ctx, packed, flat.value, keep=True)

    def flatten(self, ctx: Context) -> tuple[Hashable, Sequence[Any]]:
        return None, (self.like,)

    @classmethod
    def rebuild(cls, ctx: Context, key: Any, parts: Sequence[Any]) -> StagedUnravel:
        return cls(*parts)


def _promoted(ctx: Context, tree: Any) -> Packed:
    packer = Packer(ctx, local=True, share=False)
    packer.needs_all_floats = True
    packed = packer.finish(packer.add(tree, "tree", promote=True))
    if packed.has_complex:
        raise Refusal("a tree of floats cannot hold a complex number", "give its .real and .imag")
    return packed


def _common_type(packed: Packed) -> Type:
    return F32 if {value.type.scalar for value in packed.float_values} == {F32} else F64


def ravel_pytree(ctx: Context, tree: Any) -> tuple[Array, StagedUnravel]:
    packed = _promoted(ctx, tree)
    size = vectors.offsets(ctx.builder, packed.float_values)[-1]
    vector = vectors.join(ctx.builder, packed.float_values)
    flat = Array(converted(ctx.builder, vector, _common_type(packed)), (size,), True)
    return flat, StagedUnravel(unpack(ctx, packed))


def std_basis(ctx: Context, tree: Any, nested: Any = False) -> Any:
    builder, packed = ctx.builder, _promoted(ctx, tree)
    size = vectors.offsets(builder, packed.float_values)[-1]
    identity = converted(builder, vectors.identity(builder, size), _common_type(packed))
    if ctx.constant(nested, "nested"):
        return blocks(ctx, identity, packed, packed)

    def columns(start: Any, shape: Sequence[Any]) -> Array:
        view = vectors.cut(builder, identity, (ZERO, [size]), (start, shape))
        return Array(view, (size, *shape), False)

    return locate(ctx, packed, lambda start, spot: columns(start, spot.shape or ()))
