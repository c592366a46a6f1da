"""From the operands of a `tap` instruction to the call of the user's function.

`adsil.ir.build.taps` says what its attributes mean. The tapped tree's leaves are the operands,
and those in a list have its items along their first axis.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any

import numpy as np

from adsil.runtime import treedefs, trees
from adsil.runtime.treedefs import TreeDef
from adsil.runtime.widening import joined


class Transforms(tuple[tuple[str, dict[str, Any]], ...]):
    """What a tap is given. A `TapLog` also asks it for the rest of the delivery."""

    delivery: Delivery

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)


@dataclass(frozen=True)
class Tap:
    """The host of one `id_tap`. `site` counts them in program order."""

    function: Callable[..., Any]
    treedef: TreeDef
    site: int
    with_device: bool
    names: tuple[tuple[str, Hashable], ...]  # of the axes around it, by their names in the IR

    def __call__(self, attrs: Mapping[str, Any], *operands: Any) -> None:
        delivery = Delivery(self, attrs, operands)
        transforms = Transforms(delivery.transforms())
        transforms.delivery = delivery
        devices = [settings["device"] for kind, settings in transforms if kind == "pmap"]
        more = {"device": devices[0] if devices else 0} if self.with_device else {}
        self.function(delivery.value, transforms, **more)


class Delivery:
    def __init__(self, tap: Tap, attrs: Mapping[str, Any], operands: Sequence[Any]) -> None:
        self.tap, self._records = tap, attrs.get("transforms", ())
        self._positions = attrs.get("values", range(len(operands)))
        self._stacked = attrs.get("stacked", [0] * len(operands))
        self._operands = [self._lanes_first(n, operand) for n, operand in enumerate(operands)]
        kinds = [record[0] for record in self._records]
        self._count = len(self._positions) >> kinds.count("jvp")
        self._batches = [k for k in reversed(range(len(kinds))) if kinds[k] == "batch"]
        for n, position in enumerate(self._positions):
            if position >= 0 and (n >= self._count or "transpose" in kinds):
                self._operands[position] += 0.0  # no derivative shows as zero
        self.value = self._tree(lambda n: (self._operands[n], self._stacked[n].bit_count()))

    def _lanes_first(self, position: int, operand: Any) -> Any:
        """A copy, with the outermost axis of lanes first."""
        own = operand.ndim - self._stacked[position].bit_count()
        return operand.transpose([*reversed(range(own, operand.ndim)), *range(own)]).copy()

    def transforms(self) -> Iterator[tuple[str, dict[str, Any]]]:
        names, leaves = dict(self.tap.names), self._count
        for k, (kind, *details) in enumerate(self._records):
            if not details:
                leaves *= 2 if kind == "jvp" else 1
                yield kind, {}
                continue
            name, extra = names.get(details[0], details[0] or None), self._operands[details[1]]
            if kind == "pmap":
                device, size = extra.reshape(-1, 2).max(axis=0).tolist()
                yield kind, {"axis_name": name, "device": device, "size": size}
            else:
                stacked = [n >= 0 and self._stacked[n] >> k & 1 for n in self._positions[:leaves]]
                dims = tuple(0 if is_stacked else None for is_stacked in stacked)
                yield kind, {"batch_dims": dims, "axis_name": name, "mask": extra}

    def in_full(self) -> tuple[Any, Any]:
        """The value with every axis of lanes in every leaf, and which of those lanes are there."""
        masks = [self._records[k][2] for k in self._batches]
        sizes = [self._operands[position].shape[-1] for position in masks]

        def spread(position: int, own: int = -1) -> Any:
            has = [k == own or self._stacked[position] >> k & 1 for k in self._batches]
            array = self._operands[position]
            absent = [axis for axis, is_there in enumerate(has) if not is_there]
            shape = (*sizes, *array.shape[sum(has) :])
            return np.broadcast_to(np.expand_dims(array, absent), shape).copy()

        live = np.ones(sizes, bool)
        for position, k in zip(masks, self._batches, strict=True):
            live &= spread(position, k)
        return self._tree(lambda position: (spread(position), len(sizes))), live

    def _tree(self, leaf: Callable[[int], tuple[Any, int]]) -> Any:
        """`leaf` gives an operand, and how many axes of lanes it has."""
        primal = [leaf(position) for position in range(self._count)]
        given = [leaf(n) if n >= 0 else None for n in self._positions]
        is_derivative = any(record[0] == "transpose" for record in self._records)
        copies = 1 << sum(record[0] == "jvp" for record in self._records)
        built = []
        for n in range(copies):
            own = given[n * self._count : (n + 1) * self._count]
            leaves = [
                (*like, False) if it is None else (*it, True)
                for it, like in zip(own, primal, strict=True)
            ]
            built.append(_build(self.tap.treedef, iter(leaves), is_derivative or n > 0))
        while len(built) > 1:
            built = list(zip(built[::2], built[1::2], strict=True))
        return built[0]


def _build(treedef: TreeDef, leaves: Iterator[tuple[Any, int, bool]], is_derivative: bool) -> Any:
    """A leaf is an array, its number of axes of lanes, and whether to show it."""
    match treedef:
        case treedefs.Scalar() | treedefs.Array():
            array, lanes, is_shown = next(leaves)
            if is_shown and not lanes and isinstance(treedef, treedefs.Scalar):
                return treedef.cls(array)
            return array if is_shown else None
        case treedefs.Complex():
            real, imag = (
                _build(part, leaves, is_derivative) for part in (treedef.real, treedef.imag)
            )
            return None if real is None else joined(real, -imag if is_derivative else imag)
        case treedefs.Node(cls, keys, children):
            built = [_build(child, leaves, is_derivative) for child in children]
            return trees.make(cls, dict(zip(keys, built, strict=True)))
        case treedefs.List(item):
            columns = [next(leaves) for _ in treedefs.leaves(item)]
            rows = (
                iter(
                    [
                        (np.asarray(array.take(n, lanes)), lanes, is_shown)
                        for array, lanes, is_shown in columns
                    ]
                )
                for n in range(columns[0][0].shape[columns[0][1]])
            )
            return [_build(item, row, is_derivative) for row in rows]
        case treedefs.Constant(constant):
            return None if is_derivative else constant
    treedefs.unexpected(treedef)


@dataclass(frozen=True)
class Method:
    """A bound method that compiled code made."""

    function: Callable[..., Any]
    receiver: Any

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(self.receiver, *args, **keywords)


@dataclass(frozen=True)
class Inner:
    """A function that compiled code defined. `path` leads to its code, from that of `home`."""

    home: FunctionType
    path: tuple[int, ...]
    variables: tuple[tuple[str, Any], ...]  # those that it does not share with `home`
    defaults: tuple[tuple[str, Any], ...]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        home, code, defaults = self.home, self.home.__code__, dict(self.defaults)
        cells = dict(zip(code.co_freevars, home.__closure__ or (), strict=True))
        cells.update((name, CellType(value)) for name, value in self.variables)
        for index in self.path:
            code = code.co_consts[index]
        last = [
            defaults.pop(name) for name in code.co_varnames[: code.co_argcount] if name in defaults
        ]
        closure = tuple(cells[name] for name in code.co_freevars)
        function = FunctionType(code, home.__globals__, None, tuple(last), closure)
        function.__kwdefaults__ = defaults
        return function(*args, **keywords)
