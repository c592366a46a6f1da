"""The floats of a tree as one vector, in the order of its fields, keys and items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.jax_keywords import takes_jax_keywords
from adsil.api.stagers import staged_in
from adsil.frontend.python.objects import outside
from adsil.runtime import trees
from adsil.runtime.flat_vectors import (
    WRONG_SIZE,
    as_floats,
    common_dtype,
    cut_like,
    flat_like,
    float_count,
    unravel_like,
    zeros_like,
)
from adsil.runtime.widening import Array

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

_STAGING = "adsil.api.staging.ravelling"


@takes_jax_keywords
@staged_in(_STAGING)
def ravel_pytree(tree: Any) -> tuple[Array, Callable[[Any], Any]]:
    """The floats of `tree` as a vector, and a function from such a vector back to a tree."""
    floats = trees.map_floats(as_floats, tree, keep=True, share=False)
    flat = flat_like(floats, floats, "tree")
    return np.asarray(flat, common_dtype(floats)), Unravel(zeros_like(floats))


@staged_in(_STAGING)
def std_basis(tree: Any, nested: bool = False) -> Any:
    """The unit vectors of the space of trees like this one.

    Each float leaf gains a leading axis that counts them, as `vmap` wants. With `nested`, the
    result is the Jacobian of the identity: a tree of trees, as `jacrev` would give.
    """
    floats = trees.map_floats(as_floats, tree, keep=False, share=False)
    identity: Array = np.eye(float_count(floats), dtype=common_dtype(floats))
    if not nested:
        return cut_like(floats, identity, lambda block: block.copy())

    def row(block: Array) -> Any:
        return cut_like(floats, np.moveaxis(block, 0, -1), lambda part: part.copy()[()])

    return cut_like(floats, identity, row)


@dataclass(frozen=True, eq=False, repr=False)
class Unravel:
    like: Any

    def __call__(self, flat: Any) -> Any:
        flat = np.asarray(as_floats(flat) if isinstance(flat, np.ndarray) else flat, float)
        if flat.ndim != 1:
            raise ValueError(f"expected a vector, found an array of shape {flat.shape}")
        size = float_count(self.like)
        if len(flat) != size:
            raise ValueError(WRONG_SIZE.format(size, len(flat)))
        return unravel_like(self.like, flat, share=False)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.ravelling import StagedUnravel

        return StagedUnravel(outside.read(ctx, "attribute", self, "like")).call(ctx, args, kwargs)
