"""What each instruction does to abstract values, control flow and calls apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from operator import mul

import numpy as np

from adsil.ir import ops
from adsil.ir.module import Instruction, Value
from adsil.ir.types import TAPE
from adsil.passes.autodiff import rules
from adsil.passes.autodiff.activity import Activity
from adsil.passes.autodiff.sparsity.index_sets import EMPTY, IndexSet, union, union_of
from adsil.passes.autodiff.sparsity.memory import Memory
from adsil.passes.autodiff.sparsity.values import (
    MOST_OPTIONS,
    Abstract,
    Either,
    Unknown,
    View,
    elements_of,
    inputs_of,
    join,
    options_of,
    origins_of,
    value_of,
)

Action = Callable[..., Abstract]

# The pairs of operands that have a second derivative. For any other operation, all do.
_CURVATURE: dict[ops.Op, Sequence[tuple[int, int]]] = {
    **dict.fromkeys([ops.add, ops.sub, ops.neg, ops.copy, ops.abs_, ops.min_, ops.max_], ()),
    **dict.fromkeys([ops.copysign, ops.fmod, ops.remainder, ops.seed, ops.settle], ()),
    **dict.fromkeys([ops.mul, ops.scale, ops.scale_both], ((0, 1),)),
    **dict.fromkeys([ops.div, ops.scale_down], ((0, 1), (1, 1))),
}
_NO_EFFECT = (ops.settle_array, ops.on_adjoint, ops.tap, ops.undo, ops.redo)


class PathEnds(Exception):
    """This path raises an error, or no input could take it."""


class Operations:
    """Every outcome is followed of what the parameters in `covered` decide.

    Whatever else decides a branch, an index or a size is taken as it is on this call, and its
    origins join `pinned`: the pattern holds only until one of those parameters changes.
    """

    def __init__(self, activity: Activity, covered: int, second_order: bool) -> None:
        self.memory = Memory()
        self.covered, self.pinned = covered, 0
        # The Hessian has an entry for each member of a key with each member of its value.
        self.products: dict[IndexSet, IndexSet] = {}
        self._activity, self._second_order = activity, second_order

    def pin(self, scalar: Abstract) -> Abstract:
        if type(scalar) is Unknown:
            self.pinned |= scalar.origins
            return scalar.value
        if scalar is None:
            raise PathEnds
        return scalar

    def is_covered(self, scalar: Abstract) -> bool:
        return type(scalar) is Unknown and bool(scalar.origins & self.covered)

    def needs(self, values: Sequence[Value]) -> bool:
        """Whether the derivative passes through any of these."""
        return any(map(self._activity.is_needed, values))

    def multiply(self, a: IndexSet, b: IndexSet) -> None:
        if self._second_order and a is not EMPTY and b is not EMPTY:
            if not isinstance(a, frozenset) or (isinstance(b, frozenset) and len(b) < len(a)):
                a, b = b, a  # a running sum is then merged with its earlier values
            self.products[a] = union(self.products.get(a, EMPTY), b)

    def action_of(self, instruction: Instruction) -> Action | None:
        """From the operands to the result, or to a list of several. None if it does nothing."""
        op, attrs, memory = instruction.op, instruction.attrs, self.memory
        if op.is_debug or op in _NO_EFFECT:
            return None
        if op is ops.cmp or (op.evaluate and op is not ops.select):
            return self._scalar(instruction)
        if op is ops.address:
            return partial(self._each, partial(_address, attrs.get("axis")))
        if instruction.operands and instruction.operands[0].type is TAPE:
            return self._on_tape(instruction)
        zero = attrs["type"].scalar.python() if op is ops.alloc_array else 0
        actions: dict[ops.Op, Action] = {
            ops.select: self._select,
            ops.check: self._check,
            ops.alloc_array: partial(self._allocate, zero),
            ops.alloc_shadow: self._shadows,
            ops.alloc_tape: lambda: memory.allocate((), [0]),
            ops.len_: partial(self._each, lambda array: array.shape[attrs.get("axis", 0)]),
            ops.is_dense: partial(self._each, lambda a: isinstance(a.addresses(), range)),
            ops.overlap: _overlap,
            ops.view: partial(self._each, self._view),
            ops.reshape: partial(self._each, self._reshape),
            ops.get: self._get,
            ops.set_: self._set,
            ops.accumulate: self._accumulate,
            ops.matmul: partial(self._matmul, "overwrite" in attrs),
            ops.exchange: partial(self._exchange, attrs.get("axis", 0), "sum" in attrs),
        }
        return actions[op]

    def _scalar(self, instruction: Instruction) -> Action:
        op = instruction.op
        evaluate = op.evaluate or ops.PREDICATES[instruction.attrs["predicate"]]
        is_needed = self.needs(instruction.results)
        carriers = [n for n, _ in rules.inputs(instruction)] if is_needed else []
        pairs = _CURVATURE.get(op, list(product(carriers, carriers)))
        pairs = pairs if self._second_order and is_needed else ()
        zero = instruction.result.type.scalar.python()

        def act(*operands: Abstract) -> Abstract:
            origins, values = 0, operands
            for operand in operands:
                if type(operand) is Unknown:
                    origins |= operand.origins
            if origins:
                values = tuple([v.value if type(v) is Unknown else v for v in operands])
            if None in values:
                return None
            try:
                value = evaluate(*values)
            except (ArithmeticError, ValueError):
                if not origins:
                    raise PathEnds from None
                value = zero  # other inputs may get past it
            if not origins:
                return value
            inputs: IndexSet = EMPTY
            for n in carriers:
                if type(operands[n]) is Unknown:
                    inputs = union(inputs, operands[n].inputs)
            for i, j in pairs:
                self.multiply(inputs_of(operands[i]), inputs_of(operands[j]))
            return Unknown(value, inputs, origins)

        return act

    def _select(self, condition: Abstract, a: Abstract, b: Abstract) -> Abstract:
        chosen, other = (a, b) if value_of(condition) else (b, a)
        if type(condition) is not Unknown:
            return chosen
        if self.is_covered(condition) or not self.covered or inputs_of(a) is inputs_of(b):
            return join(chosen, other, condition.origins)
        self.pin(condition)
        return chosen

    def _check(self, holds: Abstract, *_: Abstract) -> None:
        if type(holds) is not Unknown and not holds:
            raise PathEnds

    def _sizes(self, sizes: Sequence[Abstract]) -> list[int]:
        shape = list(map(self.pin, sizes))
        if min(shape, default=0) < 0 or math.prod(shape) > 2**32:
            raise PathEnds
        return shape

    def _allocate(self, zero: float, *sizes: Abstract) -> View:
        shape = self._sizes(sizes)
        return self.memory.allocate(shape, [zero] * math.prod(shape))

    def _shadows(self, *arrays: Abstract) -> Abstract:
        buffers: dict[int, View] = {}

        def shadow(array: View) -> View:
            if id(array.buffer) not in buffers:
                buffers[id(array.buffer)] = self._allocate(0.0, len(array.buffer))
            return View(buffers[id(array.buffer)].buffer, array.offset, array.shape, array.strides)

        shadows = [self._each(shadow, array) for array in arrays]
        return shadows if len(shadows) > 1 else shadows[0]

    def _each(self, action: Action, memory: Abstract, *others: Abstract) -> Abstract:
        """The join of an action on each view that `memory` may be."""
        if type(memory) is View:
            return action(memory, *others)
        if memory is None:
            raise PathEnds
        results = []
        for option in memory.options:
            try:
                results.append(action(option, *others))
            except PathEnds:
                continue
        if not results:
            raise PathEnds
        return reduce(lambda a, b: join(a, b, memory.origins), results)

    def _view(self, base: View, *operands: Abstract) -> View:
        numbers, old = list(map(self.pin, operands)), len(base.shape)
        new = (len(numbers) - old) // (1 + old)
        steps = [numbers[old + new + k * old :][:old] for k in range(new)]
        offset, *strides = (sum(map(mul, step, base.strides)) for step in (numbers[:old], *steps))
        return View(base.buffer, base.offset + offset, numbers[old : old + new], strides)

    def _reshape(self, array: View, *sizes: Abstract) -> View:
        return View(array.buffer, array.offset, list(map(self.pin, sizes)))

    def _addresses(self, array: View, index: Sequence[Abstract]) -> list[int]:
        """Where an access may go. On this call it is the first."""
        address, is_inside = array.offset, True
        for i, size, stride in zip(index, array.shape, array.strides, strict=True):
            if type(i) is not int:
                return self._uncertain_addresses(array, index)
            is_inside = is_inside and 0 <= i < size
            address += i * stride
        if not (is_inside and 0 <= address < len(array.buffer)):
            raise PathEnds
        return [address]

    def _uncertain_addresses(self, array: View, index: Sequence[Abstract]) -> list[int]:
        axes = zip(index, array.shape, strict=True)
        are_few = 0 < math.prod(size for i, size in axes if self.is_covered(i)) <= MOST_OPTIONS
        index = [i if are_few and self.is_covered(i) else int(self.pin(i)) for i in index]
        choices = [
            sorted(range(n), key=i.value.__ne__) if type(i) is Unknown else [i]
            for i, n in zip(index, array.shape, strict=True)
        ]
        return [self._addresses(array, one)[0] for one in product(*choices)]

    def _get(self, array: Abstract, *index: Abstract) -> Abstract:
        if type(array) is not View:
            return self._each(self._get, array, *index)
        buffer, origins = array.buffer, 0
        for i in index:
            if type(i) is Unknown:
                origins |= i.origins
        if origins and not buffer.has_inputs and math.prod(array.shape) > 0:
            # Whichever entry of a table is read, it has no derivative.
            inside = [
                min(max(value_of(i) or 0, 0), n - 1)
                for i, n in zip(index, array.shape, strict=True)
            ]
            entry = buffer[self._addresses(array, inside)[0]]
            return Unknown(value_of(entry), EMPTY, origins | origins_of(entry))
        first, *others = self._addresses(array, index)
        element = buffer[first]
        for address in others:
            element = join(element, buffer[address], origins)
        return element

    def _set(self, array: Abstract, *operands: Abstract) -> None:
        *index, value = operands
        if type(array) is View and all(type(i) is int for i in index):
            self.memory.write(array.buffer, self._addresses(array, index)[0], value)
        else:
            self._update(array, index, lambda _: value)

    def _accumulate(self, array: Abstract, *operands: Abstract) -> None:
        *index, value = operands
        self._update(array, index, partial(_add, value))

    def _update(self, array: Abstract, index: Sequence[Abstract], change: Action) -> None:
        places: list[tuple[View, int]] = []
        self._each(lambda one: places.extend((one, a) for a in self._addresses(one, index)), array)
        self._change(places, reduce(int.__or__, map(origins_of, (array, *index))), change)

    def _change(self, places: Sequence[tuple[View, int]], origins: int, change: Action) -> None:
        """Change one of the places. On this call it is the first."""
        updates = []
        for number, (view, address) in enumerate(places):
            old = view.buffer[address]
            new = change(old)
            if len(places) > 1:
                new = join(old, new, origins) if number else join(new, old, origins)
            updates.append((view.buffer, address, new))
        for update in reversed(updates):
            self.memory.write(*update)

    def _on_tape(self, instruction: Instruction) -> Action:
        op, offset = instruction.op, instruction.attrs.get("offset", 0)
        initial = 0.0 if "shadow" in instruction.attrs else None

        def slots(tape: Abstract, address: int) -> list[tuple[View, int]]:
            places = [(one, address) for one in options_of(tape) if 0 <= address < len(one.buffer)]
            if not places:
                raise PathEnds
            return places

        def read(tape: Abstract, address: int) -> Abstract:
            held = (one.buffer[at] for one, at in slots(tape, address))
            return reduce(lambda a, b: join(a, b, origins_of(tape)), held)

        def grow(tape: Abstract, count: Abstract) -> int:
            size: int = self.pin(read(tape, 0))
            end = size + self._sizes([count])[0]
            for one in options_of(tape):
                one.buffer.extend([None] * (1 + end - len(one.buffer)))
                for address in range(1 + size, 1 + end):
                    if one.buffer[address] is not initial and (initial == 0 or one is tape):
                        self.memory.write(one.buffer, address, initial)
            self._change(slots(tape, 0), origins_of(tape), lambda _: end)
            return size

        def act(tape: Abstract, *operands: Abstract) -> Abstract:
            if tape is None:
                raise PathEnds
            if op is ops.grow:
                return grow(tape, *operands)
            address = 0 if op in (ops.tape_size, ops.shrink) else 1 + offset + self.pin(operands[0])
            if op in (ops.tape_size, ops.get):
                return read(tape, address)
            value = operands[-1]
            change = partial(_add, value) if op is ops.accumulate else lambda _: value
            return self._change(slots(tape, address), origins_of(tape), change)

        return act

    def _matmul(self, overwrites: bool, c: Abstract, a: Abstract, b: Abstract) -> None:
        if None in (a, b, c):
            raise PathEnds
        left, right = (_table(operand) for operand in (a, b))
        if left.shape[1] != right.shape[0]:
            raise PathEnds
        origins = reduce(int.__or__, map(origins_of, (*left.flat, *right.flat)), 0)
        rows, columns = ([_all_inputs(line) for line in lines] for lines in (left, right.T))
        if self._second_order:
            for column, row in zip(left.T, right, strict=True):
                self.multiply(_all_inputs(column), _all_inputs(row))
        numbers = np.vectorize(value_of, [float])
        for (i, j), number in np.ndenumerate(numbers(left) @ numbers(right)):
            term = float(number)
            entry = Unknown(term, union(rows[i], columns[j]), origins) if origins else term
            (self._set if overwrites else self._accumulate)(c, i, j, entry)

    def _exchange(self, axis: int, adds: bool, _team: int, _first: int, array: Abstract) -> View:
        table = _table(array)
        if adds and table.shape[axis]:
            table = np.frompyfunc(_add, 2, 1).reduce(table, axis, keepdims=True)
        return self.memory.allocate(table.shape, table.flat)


def _add(a: Abstract, b: Abstract) -> Abstract:
    if a is None or b is None:
        return None
    origins, total = origins_of(a) | origins_of(b), value_of(a) + value_of(b)
    return Unknown(total, union(inputs_of(a), inputs_of(b)), origins) if origins else total


def _all_inputs(scalars: Iterator[Abstract]) -> IndexSet:
    return union_of(map(inputs_of, scalars))


def _table(array: View | Either) -> np.ndarray:
    return np.array(elements_of(array), object).reshape(options_of(array)[0].shape)


def _address(axis: int | None, view: View) -> int:
    return hash((id(view.buffer), view.offset)) if axis is None else view.strides[axis]


def _overlap(a: Abstract, b: Abstract) -> Abstract:
    def meet(one: View, other: View) -> bool:
        mine, its = one.addresses(), other.addresses()
        if one.buffer is not other.buffer or not mine or not its:
            return False
        return min(mine) <= max(its) and min(its) <= max(mine)

    answers = (meet(one, other) for one in options_of(a) for other in options_of(b))
    return reduce(lambda x, y: join(x, y, origins_of(a) | origins_of(b)), answers)
