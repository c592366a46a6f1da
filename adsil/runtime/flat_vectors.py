"""Between a tree's floats and one flat vector, in the order of its fields, keys and items."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adsil.ndarrays import is_complex, unsupported
from adsil.runtime import trees
from adsil.runtime.widening import Array, joined

WRONG_SIZE = "this tree has {} floats, but the vector has {}"


def as_floats(leaf: Any) -> Any:
    if what := unsupported(leaf):
        raise TypeError(f"a tree of floats cannot hold {what}")
    if is_complex(leaf):
        raise TypeError("a tree of floats cannot hold a complex number")
    if not isinstance(leaf, np.ndarray | np.generic):
        return float(leaf)
    floats = np.array(leaf, leaf.dtype.name if leaf.dtype.kind == "f" else float)
    return floats if isinstance(leaf, np.ndarray) else floats[()]


def zeros_like(tree: Any) -> Any:
    """What compiled code may depend on without needing to be compiled again for new numbers."""

    def zero(leaf: Any) -> Any:
        return np.zeros(leaf.shape, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)()

    return trees.map_floats(zero, tree, keep=True)


def conjugated(tree: Any) -> Any:
    """A complex cotangent is the conjugate of the derivatives by its parts, as in JAX."""
    return trees.map_floats(lambda z: z.conjugate() if is_complex(z) else z, tree, keep=True)


def cut_like(like: Any, whole: Array, convert: Callable[[Array], Any]) -> Any:
    """A tree of the pieces of the last axis, each in the shape of its leaf."""
    return _with_positions(like, lambda leaf, at: convert(_piece(whole, leaf, at)), False)[0]


def _piece(whole: Array, leaf: Any, start: int) -> Array:
    return whole[..., start : start + np.size(leaf)].reshape(whole.shape[:-1] + np.shape(leaf))


def _with_positions(like: Any, make: Callable[[Any, int], Any], share: bool) -> tuple[Any, int]:
    position = 0

    def visit(leaf: Any) -> Any:
        nonlocal position
        start, position = position, position + np.size(leaf) * (1 + is_complex(leaf))
        return make(leaf, start)

    return trees.map_floats(visit, like, keep=True, share=share), position


def flat_like(like: Any, given: Any, path: str, none_is_zero: bool = False) -> Array:
    """The entries of `given` at the float leaves of `like`, as a new vector."""
    floats = trees.matching_floats(like, given, path, none_is_zero)
    return np.concatenate([(), *floats], axis=None, dtype=float)


def common_dtype(tree: Any) -> type:
    """float32 if all of a tree's floats are, or else float64."""
    floats = trees.matching_floats(tree, tree, "tree", False)
    return np.float32 if {leaf.dtype.name for leaf in floats} == {"float32"} else np.float64


def unravel_like(like: Any, flat: Array, share: bool) -> Any:
    def leaf_at(leaf: Any, start: int) -> Any:
        if is_complex(leaf):
            return joined(leaf_at(leaf.real, start), leaf_at(leaf.imag, start + np.size(leaf)))
        if isinstance(leaf, np.ndarray):
            return _piece(flat, leaf, start).astype(leaf.dtype)
        return type(leaf)(flat[start])

    return _with_positions(like, leaf_at, share)[0]


def float_count(tree: Any) -> int:
    return _with_positions(tree, lambda leaf, _: leaf, False)[1]
