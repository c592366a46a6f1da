"""The sparsity pattern of a function's Jacobian or Hessian, for arguments of given sizes."""

from __future__ import annotations

import random
from array import array
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from adsil.ir.build.normalise import normalise
from adsil.ir.gc_pause import paused
from adsil.ir.module import Function, Module
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.sparsity.index_sets import EMPTY, Expander, IndexSet
from adsil.passes.autodiff.sparsity.memory import Memory
from adsil.passes.autodiff.sparsity.operations import Operations
from adsil.passes.autodiff.sparsity.paths import Hosts, Machine
from adsil.passes.autodiff.sparsity.values import (
    Abstract,
    TooManyPaths,
    Unknown,
    View,
    elements_of,
    inputs_of,
    options_of,
    origins_of,
)

_SAMPLE = 15  # rows that are counted first, to refuse quickly
_STEPS, _STEPS_PER_ELEMENT = 500_000, 500  # for speculative iterations

Argument = np.ndarray | float


class TooDense(Exception):
    """Its arguments are the shape, and a number of entries that the pattern has at least."""


class Pattern(NamedTuple):
    matrix: csr_array | None  # None if the function fails
    pinned: list[int]  # the parameters that must keep their values for it to hold


class PatternFinder:
    """`covered` are the parameters, differentiated or not, whose branches count on both sides."""

    def __init__(
        self,
        module: Module,
        function: Function,
        request: Request,
        covered: Iterable[int],
        second_order: bool,
    ) -> None:
        for each in module.functions.values():
            normalise(each)
        self._module, self._function, self._request = module, function, request
        self._activity = Activity(module, {function: request}, everything=False)
        self._covered = sum(1 << position for position in covered)
        self._second_order = second_order

    def find(self, args: Sequence[Argument], hosts: Hosts, most_entries: int) -> Pattern:
        with paused(), np.errstate(all="ignore"):
            try:
                return self._find(args, hosts, most_entries)
            except TooManyPaths:
                self._covered = 0  # the actual path alone, found again whenever it might change
                return self._find(args, hosts, most_entries)

    def _find(self, args: Sequence[Argument], hosts: Hosts, most_entries: int) -> Pattern:
        operations = Operations(self._activity, self._covered, self._second_order)
        budget = _STEPS + _STEPS_PER_ELEMENT * sum(map(np.size, args))
        machine = Machine(self._module, hosts, operations, budget)
        given = _abstract(operations.memory, args, self._request.inputs)
        results = machine.run(self._function.name, given)
        if results is None:
            return Pattern(None, list(range(len(args))))
        outputs = [results[n] for n in self._request.outputs]
        rows = [inputs_of(element) for output in outputs for element in _actual(operations, output)]
        width = sum(np.size(args[n]) for n in self._request.inputs)
        if self._second_order:
            matrix = _symmetric(operations.products, width, most_entries)
        else:
            matrix = _incidence(rows, width, most_entries)
        return Pattern(matrix, [n for n in range(len(args)) if operations.pinned >> n & 1])


def _abstract(memory: Memory, args: Sequence[Argument], inputs: Sequence[int]) -> list[Abstract]:
    numbers = count()
    entries = {n: [frozenset([next(numbers)]) for _ in range(np.size(args[n]))] for n in inputs}
    given: list[Abstract] = []
    for n, arg in enumerate(args):
        sets: Iterable[IndexSet] = entries.get(n) or [EMPTY] * np.size(arg)
        values = np.ravel(arg).tolist()
        cells = [Unknown(*pair, 1 << n) for pair in zip(values, sets, strict=True)]
        if not isinstance(arg, np.ndarray):
            given += cells
        elif arg.flags.c_contiguous:
            given.append(memory.allocate(arg.shape, cells))
        else:  # with gaps, since the program may ask whether it is dense
            spaced = memory.allocate(arg.shape, (cell for cell in cells for _ in range(2)))
            given.append(View(spaced.buffer, 0, arg.shape, [2 * s for s in spaced.strides]))
    return given


def _actual(operations: Operations, output: Abstract) -> list[Abstract]:
    if isinstance(output, Unknown | float | None):
        return [output]
    first, *others = options_of(output)
    if any(other.shape != first.shape for other in others):
        operations.pinned |= origins_of(output)
        return first.elements()
    return elements_of(output)


def _incidence(rows: Sequence[IndexSet], width: int, most_entries: int) -> csr_array:
    members, shape = Expander().members, (len(rows), width)
    if len(rows) * width > most_entries and len(rows) > _SAMPLE:
        sample = sorted(len(members(row)) for row in random.Random(0).sample(rows, _SAMPLE))
        if (estimate := sample[_SAMPLE // 3] * len(rows)) > most_entries:
            raise TooDense(shape, estimate)
    indices, ends = array("q"), array("q", [0])
    for row in rows:
        indices.extend(members(row))
        ends.append(len(indices))
        if len(indices) > most_entries:
            raise TooDense(shape, len(indices))
    matrix = csr_array((np.ones(len(indices), bool), indices, ends), shape)
    matrix.sort_indices()
    return matrix


def _symmetric(products: dict[IndexSet, IndexSet], size: int, most_entries: int) -> csr_array:
    try:
        left = _incidence(list(products), size, most_entries)
        right = _incidence(list(products.values()), size, most_entries)
    except TooDense as error:
        raise TooDense((size, size), error.args[1]) from None
    blocks = np.diff(left.indptr).astype(np.int64) * np.diff(right.indptr)
    if (largest := int(blocks.max(initial=0))) > most_entries:
        raise TooDense((size, size), largest)
    half = left.T.tocsr() @ right
    matrix = half + half.T
    matrix.sort_indices()
    return matrix
