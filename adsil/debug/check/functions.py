"""Checks a function whose arguments are trees."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adsil.api.derivatives import vjp
from adsil.api.separation import separate_inputs
from adsil.api.transform import Transform
from adsil.debug.check.survey import Array, Progress, Survey, survey
from adsil.ndarrays import is_complex
from adsil.runtime import trees
from adsil.runtime.widening import copy_together

MOST_LISTED = 10


def check_grads(f: Callable[..., Any], args: Sequence[Any]) -> None:
    """Compare `f`'s value and derivatives with finite differences of the plain Python function.

    Every argument that holds a float is checked, and the result may be any tree. A kink passes if
    the derivative lies between the slopes on its two sides. Raises `AssertionError`, which names
    the worst entry. Warns if the gradient explodes, since differences cannot judge that.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args is of type {type(args).__name__}, but should be a tuple")
    names = trees.argument_names(f, len(args))
    wrt = [n for n, argument in enumerate(args) if _holds_floats(argument)]
    if not wrt:
        raise TypeError("check_grads needs an argument that holds a float")

    def partly(*chosen: Any) -> Any:
        return f(*[chosen[wrt.index(n)] if n in wrt else copies[n] for n in range(len(names))])

    copies = copied(args)
    result, pullback = vjp(partly, *(copies[n] for n in wrt))
    rng = np.random.default_rng(0)
    is_scalar = isinstance(result, float)

    def weight_of(leaf: Any) -> Any:
        real = rng.uniform(0.5, 1, np.shape(leaf))
        return real + 1j * rng.uniform(0.5, 1, np.shape(leaf)) if is_complex(leaf) else real

    weights = trees.map_floats(
        lambda leaf: 1.0 if is_scalar else weight_of(leaf), result, False, False
    )

    def weighed(result: Any) -> float:
        pairs = _float_leaves("", result, weights)
        return float(sum(np.sum(weight * leaf) for _, leaf, weight in pairs))

    plain = without_jit(f)
    gradients = dict(zip(wrt, pullback(weights), strict=True))
    inputs, _ = separate_inputs(f, args)
    found = compare(lambda *a: weighed(plain(*a)), inputs, names, weighed(result), gradients)
    if not found.passed:
        raise AssertionError("\n".join(found.problems()[:MOST_LISTED]))
    if found.having("exploding"):
        warnings.warn(f"{found.problems()[0]}; adsil.report shows where", RuntimeWarning, 2)


def without_jit(function: Any) -> Any:
    while isinstance(function, Transform) and function.is_jit:
        function = function.function
    return function


def copied(args: Sequence[Any]) -> Sequence[Any]:
    """New containers and arrays. Other leaves, such as an open file, are the same objects."""
    found = {id(thing): thing for thing in trees.reachable(args)}
    arrays = {key: thing for key, thing in found.items() if type(thing) is np.ndarray}
    kept = {
        key: thing
        for key, thing in found.items()
        if not (trees.is_node(type(thing)) or isinstance(thing, np.ndarray))
    }
    copies = zip(arrays, copy_together(list(arrays.values())), strict=True)
    return copy.deepcopy(args, kept | dict(copies))


def compare(
    plain: Callable[..., Any],
    args: Sequence[Any],
    names: Sequence[str],
    value: float,
    gradients: Mapping[int, Any],
    progress: Progress = iter,
) -> Survey:
    """`gradients` are by the argument's position."""
    leaves = [leaf for n, g in gradients.items() for leaf in _float_leaves(names[n], args[n], g)]

    def nudged(offsets: Array) -> float:
        moved = list(copied(args))
        shifts = iter(np.split(offsets, np.cumsum([np.size(leaf) for _, leaf, _ in leaves])))
        for n, gradient in gradients.items():
            moved[n] = _shift(moved[n], gradient, shifts)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            try:
                return float(plain(*moved))
            except Exception:
                if not offsets.any():
                    raise
                return math.nan  # a step has left the function's domain

    gradient = np.concatenate([np.ravel(derivative) for _, _, derivative in leaves])
    return survey(
        nudged, {path: leaf for path, leaf, _ in leaves}, float(value), gradient, progress
    )


def _holds_floats(tree: Any) -> bool:
    found: list[Any] = []
    trees.map_floats(found.append, (tree,), keep=False)
    return bool(found)


def _float_leaves(path: str, tree: Any, derivative: Any) -> Iterator[tuple[str, Any, Any]]:
    if trees.is_node(derivative.__class__):
        children = trees.parts(tree)
        for key, part in trees.parts(derivative).items():
            yield from _float_leaves(trees.child_path(path, type(tree), key), children[key], part)
    elif is_complex(tree) and derivative is not None:  # which is a conjugate, as in JAX
        yield f"{path}.real", tree.real, derivative.real
        yield f"{path}.imag", tree.imag, -derivative.imag
    elif derivative is not None:
        yield path, tree, derivative


def _shift(tree: Any, derivative: Any, shifts: Iterator[Array]) -> Any:
    """Changes what it can in place, so that what was shared stays shared."""
    if trees.is_node(derivative.__class__):
        children = dict(trees.parts(tree))
        for key, part in trees.parts(derivative).items():
            children[key] = _shift(children[key], part, shifts)
        return (
            trees.make(type(tree), children)
            if isinstance(tree, tuple)
            else trees.fill(tree, children)
        )
    if derivative is None:
        return tree
    shift = next(shifts).reshape(np.shape(tree))
    if is_complex(tree):
        shift = shift + 1j * next(shifts).reshape(np.shape(tree))
    if isinstance(tree, np.ndarray):
        tree = tree.astype(shift.dtype, copy=False)
        return np.add(tree, shift, out=tree)
    return tree + (shift[()] if isinstance(tree, np.generic) else shift.item())
