"""The floats of a tree as one vector, in the order of its fields, keys and items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from adsil.api.transform import staged_in
from adsil.runtime import trees
from adsil.runtime.widening import Array

if TYPE_CHECKING:
    from adsil.frontend.core.context import Context

_STAGING = "adsil.api.staging.ravelling"
WRONG_SIZE = "this tree has {} floats, but the vector has {}"


@staged_in(_STAGING)
def ravel_pytree(tree: Any) -> tuple[Array, Callable[[Any], Any]]:
    """The floats of `tree` as a vector, and a function from such a vector back to a tree."""
    floats = trees.map_floats(as_floats, tree, keep=True, share=False)
    return flat_like(floats, floats, "tree"), Unravel(zeros_like(floats))


@staged_in(_STAGING)
def std_basis(tree: Any, nested: bool = False) -> Any:
    """The unit vectors of the space of trees like this one.

    Each float leaf gains a leading axis that counts them, as `vmap` wants. With `nested`, the
    result is the Jacobian of the identity: a tree of trees, as `jacrev` would give.
    """
    floats = trees.map_floats(as_floats, tree, keep=False, share=False)
    identity = np.eye(len(flat_like(floats, floats, "tree")))
    if not nested:
        return _cut(floats, identity, lambda block: block.copy())

    def row(block: Array) -> Any:
        return _cut(floats, np.moveaxis(block, 0, -1), lambda part: part.copy()[()])

    return _cut(floats, identity, row)


def as_floats(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.array(leaf, float)
    return np.float64(leaf) if isinstance(leaf, np.generic) else float(leaf)


def zeros_like(tree: Any) -> Any:
    """What compiled code may depend on without needing to be compiled again for new numbers."""

    def zero(leaf: Any) -> Any:
        return np.zeros(leaf.shape) if isinstance(leaf, np.ndarray) else type(leaf)()

    return trees.map_floats(zero, tree, keep=True)


def _cut(like: Any, whole: Array, convert: Callable[[Array], Any]) -> Any:
    """A tree of the pieces of the last axis, each in the shape of its leaf."""
    return _with_positions(like, lambda leaf, at: convert(_piece(whole, leaf, at)), False)[0]


def _piece(whole: Array, leaf: Any, start: int) -> Array:
    return whole[..., start : start + np.size(leaf)].reshape(whole.shape[:-1] + np.shape(leaf))


def _with_positions(like: Any, make: Callable[[Any, int], Any], share: bool) -> tuple[Any, int]:
    position = 0

    def visit(leaf: Any) -> Any:
        nonlocal position
        start, position = position, position + np.size(leaf)
        return make(leaf, start)

    return trees.map_floats(visit, like, keep=True, share=share), position


def flat_like(like: Any, given: Any, path: str, none_is_zero: bool = False) -> Array:
    """The entries of `given` at the float leaves of `like`, as a new vector."""
    floats = trees.matching_floats(like, given, path, none_is_zero)
    return np.concatenate([(), *floats], axis=None, dtype=float)


def unravel_like(like: Any, flat: Array, share: bool) -> Any:
    def leaf_at(leaf: Any, start: int) -> Any:
        if isinstance(leaf, np.ndarray):
            return _piece(flat, leaf, start).copy()
        return type(leaf)(flat[start])

    return _with_positions(like, leaf_at, share)[0]


@dataclass(frozen=True, eq=False, repr=False)
class Unravel:
    like: Any

    def __call__(self, flat: Any) -> Any:
        flat = np.asarray(flat, float)
        if flat.ndim != 1:
            raise ValueError(f"expected a vector, found an array of shape {flat.shape}")
        size = _with_positions(self.like, lambda leaf, _: leaf, False)[1]
        if len(flat) != size:
            raise ValueError(WRONG_SIZE.format(size, len(flat)))
        return unravel_like(self.like, flat, share=False)

    def __adsil_call__(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        from adsil.api.staging.ravelling import StagedUnravel

        return StagedUnravel(ctx.read("attribute", self, "like")).call(ctx, args, kwargs)
