"""The abstract values: what is known of a register or an element on every call of these sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import product
from operator import mul
from typing import Any

from adsil.passes.autodiff.sparsity.index_sets import EMPTY, IndexSet, union

MOST_OPTIONS = 64

# A Python number that every such call computes, `Unknown`, `View`, `Either`, or None if unset.
Abstract = Any


class TooManyPaths(Exception):
    """The paths that other inputs would take cannot all be followed."""


class Unknown:
    """A scalar that depends on the arguments.

    `value` is what it is on this call, `inputs` has the entries by which it has a derivative, and
    `origins` has a bit for each parameter that can change it.
    """

    __slots__ = ("inputs", "origins", "value")

    def __init__(self, value: Any, inputs: IndexSet, origins: int) -> None:
        self.value = value
        self.inputs = inputs
        self.origins = origins


class Buffer(list[Abstract]):
    """The elements of one allocation. A tape's first is its size."""

    __slots__ = ("birth", "has_inputs")

    def __init__(self, cells: Iterable[Abstract], birth: object) -> None:
        super().__init__(cells)
        self.birth = birth
        self.has_inputs = False


class View:
    """An array, or a tape. Strides count elements."""

    __slots__ = ("buffer", "offset", "shape", "strides")

    def __init__(
        self, buffer: Buffer, offset: int, shape: Sequence[int], strides: Sequence[int] = ()
    ) -> None:
        self.buffer = buffer
        self.offset = offset
        self.shape = tuple(shape)
        self.strides = tuple(strides) or dense_strides(shape)

    def addresses(self) -> Sequence[int]:
        """Where its elements are, in C order."""
        if self.strides == dense_strides(self.shape):
            return range(self.offset, self.offset + math.prod(self.shape))
        indices = product(*map(range, self.shape))
        return [self.offset + sum(map(mul, index, self.strides)) for index in indices]

    def elements(self) -> list[Abstract]:
        return list(map(self.buffer.__getitem__, self.addresses()))


class Either:
    """One of several views, as the input decides. On this call it is the first."""

    __slots__ = ("options", "origins")

    def __init__(self, options: Iterable[View], origins: int) -> None:
        self.options = list(dict.fromkeys(options))
        self.origins = origins
        if len(self.options) > MOST_OPTIONS:
            raise TooManyPaths


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def value_of(scalar: Abstract) -> Any:
    return scalar.value if type(scalar) is Unknown else scalar


def inputs_of(scalar: Abstract) -> IndexSet:
    return scalar.inputs if type(scalar) is Unknown else EMPTY


def origins_of(abstract: Abstract) -> int:
    return abstract.origins if type(abstract) in (Unknown, Either) else 0


def options_of(memory: View | Either) -> list[View]:
    return memory.options if isinstance(memory, Either) else [memory]


def elements_of(abstract: Abstract) -> list[Abstract]:
    """A scalar, or all that an array may hold at each position."""
    if not isinstance(abstract, View | Either):
        return [abstract]
    elements, *others = (option.elements() for option in options_of(abstract))
    for other in others:
        if len(other) != len(elements):
            raise TooManyPaths
        elements = [join(a, b, origins_of(abstract)) for a, b in zip(elements, other, strict=True)]
    return elements


def join(this: Abstract, other: Abstract, origins: int) -> Abstract:
    """What is `this` on this call, and may be `other` if the parameters in `origins` change."""
    if this is other or other is None:
        return this
    if this is None:
        return other
    origins |= origins_of(this) | origins_of(other)
    is_memory = isinstance(this, View | Either)
    if is_memory != isinstance(other, View | Either):  # a tape's slot, laid out otherwise
        raise TooManyPaths
    if is_memory:
        return Either([*options_of(this), *options_of(other)], origins)
    if type(this) is not Unknown and this == other:
        return this
    return Unknown(value_of(this), union(inputs_of(this), inputs_of(other)), origins)
