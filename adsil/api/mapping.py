"""`vmap`, `pmap`, and the collectives over their axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable
from numbers import Integral
from operator import index
from typing import Any, NoReturn

from adsil.api.jax_keywords import takes_jax_keywords
from adsil.api.stagers import Stager, staged_in
from adsil.api.transform import Transform, makes_transform
from adsil.runtime import trees
from adsil.runtime.axes import PRIVATE, unbound

BACKENDS = ("threads", "mpi")

_TRANSFORMS = "adsil.api.staging.mapping.transforms"
_AXES = "adsil.api.staging.mapping.axes"
_COLLECTIVES = "adsil.api.staging.mapping.collectives"
_private_axes = itertools.count(1)


@takes_jax_keywords
@makes_transform
def vmap(
    f: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """`f` over each index of an axis of its arguments, compiled as one loop or as vector lanes.

    `in_axes` and `out_axes` are an int, None for what is not mapped, or a tree of those that
    follows the arguments or the result as far as it goes. Keyword arguments are mapped over axis 0.
    """
    return _mapped("vmap", f, in_axes, out_axes, axis_name, axis_size)


@takes_jax_keywords
@makes_transform
def pmap(
    f: Callable[..., Any],
    axis_name: Hashable = None,
    *,
    in_axes: Any = 0,
    out_axes: Any = 0,
    static_broadcasted_argnums: int | Iterable[int] = (),
    axis_size: int | None = None,
    backend: str = "threads",
) -> Callable[..., Any]:
    """Like `vmap`, but each index is a device, and threads or MPI ranks share out the devices."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be 'threads' or 'mpi', not {backend!r}")
    if backend == "mpi":
        from adsil.runtime.devices import ranks

        ranks.join()
    given = static_broadcasted_argnums
    shared = tuple(map(index, given if isinstance(given, Iterable) else [given]))
    more = {"shared": shared} if shared else {}
    return _mapped("pmap", f, in_axes, out_axes, axis_name, axis_size, backend=backend, **more)


def _mapped(
    kind: str, f: Any, in_axes: Any, out_axes: Any, name: Hashable, size: int | None, **more: Any
) -> Transform:
    hash(name)
    if size is not None:
        if index(size) < 0:
            raise ValueError(f"axis_size must not be negative, but is {size}")
        more["axis_size"] = index(size)
    axes = {"in_axes": _axes(in_axes, "in_axes"), "out_axes": _axes(out_axes, "out_axes")}
    return Transform(Stager(_TRANSFORMS, kind), f, **axes, axis_name=name, **more)


def _axes(tree: Any, path: str, depth: int = 0) -> Any:
    """The same tree, with a dict for each of its nodes."""
    if tree is None:
        return None
    if isinstance(tree, Integral) and not isinstance(tree, bool):
        return int(tree)
    if not trees.is_node(tree.__class__) or depth > trees.MAX_DEPTH:
        raise TypeError(f"{path} is {tree!r}, but should be an int, None, or a tree of those")
    return {
        key: _axes(child, trees.child_path(path, type(tree), key), depth + 1)
        for key, child in trees.parts(tree).items()
    }


@staged_in(_AXES)
def axis_names() -> tuple[Hashable, ...]:
    """The names that a collective may use here, outermost first. A constant in compiled code."""
    return ()


@staged_in(_AXES)
def private_axis() -> str:
    """A new axis name, which `axis_names` leaves out."""
    return f"{PRIVATE}{next(_private_axes)}>"


def _outside(name: object) -> NoReturn:
    raise NameError(f"{unbound(name, ())}; pass it to vmap or pmap as axis_name")


@staged_in(_COLLECTIVES)
def axis_index(axis_name: Hashable) -> int:
    """This lane's or device's index along the axis."""
    _outside(axis_name)


@staged_in(_COLLECTIVES)
def psum(x: Any, axis_name: Hashable) -> Any:
    """Each leaf summed over the axis, from its first index to its last."""
    _outside(axis_name)


@staged_in(_COLLECTIVES)
def pmean(x: Any, axis_name: Hashable) -> Any:
    """Each leaf's mean over the axis."""
    _outside(axis_name)


@staged_in(_COLLECTIVES)
def pmax(x: Any, axis_name: Hashable) -> Any:
    """Each leaf's maximum over the axis. The derivative goes to the first lane that has it."""
    _outside(axis_name)


@staged_in(_COLLECTIVES)
def pmin(x: Any, axis_name: Hashable) -> Any:
    """Each leaf's minimum over the axis. The derivative goes to the first lane that has it."""
    _outside(axis_name)


@staged_in(_COLLECTIVES)
def all_gather(x: Any, axis_name: Hashable) -> Any:
    """Each leaf of every lane, stacked along a new first axis."""
    _outside(axis_name)
