"""What each operation does, except for control flow.

An executor takes an instruction and the host functions, and gives a Python function from the
operands' values to the result. With several results, that gives a sequence.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from adsil.backend.interpreter.values import (
    UNSET,
    Array,
    InvalidProgram,
    Tape,
    Unusable,
)
from adsil.ir import ops
from adsil.ir.build.folding import evaluator
from adsil.ir.module import Instruction
from adsil.ir.types import F32, TAPE, Type

Hosts = Mapping[str, Callable[..., Any]]
Action = Callable[..., Any]
Executor = Callable[[Instruction, Hosts], Action]

_EXECUTORS: dict[ops.Op, Executor] = {}


def executes(*operations: ops.Op) -> Callable[[Executor], Executor]:
    """Register the executor of operations that have no `evaluate`."""

    def register(executor: Executor) -> Executor:
        _EXECUTORS.update(dict.fromkeys(operations, executor))
        return executor

    return register


def _does(op: ops.Op) -> Callable[[Action], Action]:
    """Register an operation that has no attributes."""

    def register(action: Action) -> Action:
        _EXECUTORS[op] = lambda instruction, hosts: action
        return action

    return register


def action_of(instruction: Instruction, hosts: Hosts) -> Action:
    op = instruction.op
    if op in _EXECUTORS:
        return _EXECUTORS[op](instruction, hosts)
    if op.evaluate is None and op is not ops.cmp:
        raise InvalidProgram(f"the interpreter cannot run '{op.name}'")
    return evaluator(op, instruction.result.type, instruction.attrs)


@executes(ops.raise_)
def _raise(instruction: Instruction, hosts: Hosts) -> Action:
    error, message = instruction.attrs["error"], instruction.attrs["message"]

    def fail(*scalars: Any) -> None:
        raise (hosts.get(error) or getattr(builtins, error))(message.format(*scalars))

    return fail


@executes(ops.check)
def _check(instruction: Instruction, hosts: Hosts) -> Action:
    fail = _raise(instruction, hosts)
    return lambda holds, *scalars: holds or fail(*scalars)


@executes(ops.inner_input)
def _inner_input(instruction: Instruction, hosts: Hosts) -> Action:
    return lambda number: number


@executes(ops.callback)
def _callback(instruction: Instruction, hosts: Hosts) -> Action:
    types = [result.type for result in instruction.results]

    def call(*operands: Any) -> Any:
        views = [x.view() if isinstance(x, np.ndarray) else x for x in operands]
        answer = hosts[instruction.attrs["host"]](*views)
        if len(types) == 1:
            return _accept(answer[0] if type(answer) in (list, tuple) else answer, types[0])
        return [_accept(x, type) for x, type in zip(answer, types, strict=True)] if types else None

    return call


def _accept(answer: Any, type: Type) -> Any:
    if not type.is_array:
        return type.scalar.nearest(answer)
    array: Array = np.array(answer, type.scalar.numpy, order="C")
    if array.ndim != type.rank:
        raise TypeError(f"a callback gave an array of rank {array.ndim} for {type}")
    return array


@executes(ops.alloc_array)
def _alloc_array(instruction: Instruction, hosts: Hosts) -> Action:
    attrs, element = instruction.attrs, instruction.result.type.scalar
    arbitrary = element.unset or True  # so that a result which depends on it shows
    initial = -0.0 if "shadow" in attrs else arbitrary if "uninit" in attrs else None

    def allocate(*shape: int) -> Array:
        if initial is None:
            return np.zeros(shape, element.numpy)
        return np.full(shape, initial, element.numpy)

    return allocate


@executes(ops.alloc_shadow)
def _alloc_shadow(instruction: Instruction, hosts: Hosts) -> Action:
    return _shadows if len(instruction.results) > 1 else lambda array: _shadows(array)[0]


def _shadows(*arrays: Array) -> list[Array]:
    """Arrays whose address ranges meet, directly or through others, share one buffer."""
    groups: list[tuple[int, int, list[int]]] = []
    for (low, high), k in sorted((byte_bounds(a), k) for k, a in enumerate(arrays) if a.size):
        if groups and low < groups[-1][1]:
            groups[-1] = (groups[-1][0], max(high, groups[-1][1]), [*groups[-1][2], k])
        else:
            groups.append((low, high, [k]))
    shadows: list[Array] = [array if array.size else np.empty_like(array) for array in arrays]
    for low, high, members in groups:
        dtype = arrays[members[0]].dtype
        buffer = np.full(-((low - high) // dtype.itemsize), -0.0, dtype)
        for k in members:
            array = arrays[k]
            shadows[k] = np.ndarray(
                array.shape, dtype, buffer, array.ctypes.data - low, array.strides
            )
    return shadows


@executes(ops.len_)
def _len(instruction: Instruction, hosts: Hosts) -> Action:
    axis = instruction.attrs.get("axis", 0)
    return lambda array: array.shape[axis]


@_does(ops.view)
def _view(base: Array | Unusable, *numbers: int) -> Array | Unusable:
    old = len(base.shape)
    new = (len(numbers) - old) // (1 + old)
    origin, shape, rest = numbers[:old], numbers[old : old + new], numbers[old + new :]
    steps = [rest[k * old : (k + 1) * old] for k in range(new)]
    if isinstance(base, Unusable):
        return Unusable(base.reason, shape)
    if min(shape, default=0) < 0:
        return Unusable(f"a view of shape {shape}", shape)
    if 0 in shape:
        return np.empty(shape, base.dtype)
    for axis, (start, size) in enumerate(zip(origin, base.shape, strict=True)):
        reaches = [(count - 1) * step[axis] for count, step in zip(shape, steps, strict=True)]
        lowest = start + sum(reach for reach in reaches if reach < 0)
        highest = start + sum(reach for reach in reaches if reach > 0)
        if lowest < 0 or highest >= size:
            return Unusable(f"a view from {lowest} to {highest} of an axis of {size}", shape)
    strides = [
        sum(s * stride for s, stride in zip(step, base.strides, strict=True)) if count > 1 else 0
        for count, step in zip(shape, steps, strict=True)
    ]
    corner: Any = (*(slice(start, None) for start in origin), ...)
    return as_strided(base[corner], shape, strides)


@_does(ops.reshape)
def _reshape(array: Array | Unusable, *shape: int) -> Array | Unusable:
    if isinstance(array, Unusable):
        return Unusable(array.reason, shape)
    if not array.flags.c_contiguous:
        return Unusable("a reshaped array that was not dense", shape)
    if min(shape, default=0) < 0 or np.prod(shape, dtype=object) != array.size:
        return Unusable(f"an array of shape {array.shape} reshaped to {shape}", shape)
    return array.reshape(shape)


@_does(ops.is_dense)
def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous


@executes(ops.address)
def _address(instruction: Instruction, hosts: Hosts) -> Action:
    if "axis" in instruction.attrs:
        return lambda array: array.strides[instruction.attrs["axis"]] // array.itemsize
    return id if instruction.operands[0].type is TAPE else lambda array: array.ctypes.data


@_does(ops.overlap)
def _overlap(a: Array, b: Array) -> bool:
    return np.may_share_memory(a, b)


def _within(array: Array, index: Sequence[int]) -> tuple[int, ...]:
    for i, size in zip(index, array.shape, strict=True):
        if not 0 <= i < size:
            raise IndexError(f"index {i} is out of range for an axis of size {size}")
    return tuple(index)


@executes(ops.get)
def _get(instruction: Instruction, hosts: Hosts) -> Action:
    if instruction.operands[0].type is not TAPE:
        return lambda array, *index: array.item(_within(array, index))
    offset, field = instruction.attrs.get("offset", 0), instruction.attrs["field"]
    return lambda tape, index: tape.slots[tape.claim(index + offset, field)]


@executes(ops.set_, ops.accumulate)
def _write(instruction: Instruction, hosts: Hosts) -> Action:
    adds = instruction.op is ops.accumulate
    rounds = adds and instruction.operands[-1].type is F32
    offset, stored = instruction.attrs.get("offset", 0), instruction.operands[-1].type
    marked = UNSET if stored.is_memory else stored.scalar.unset

    def to_array(array: Array, *rest: Any) -> None:
        index = _within(array, rest[:-1])
        value = marked if rest[-1] is UNSET and not adds else rest[-1]
        array[index] = array.item(index) + value if adds else value

    def to_tape(tape: Tape, index: int, value: Any) -> None:
        position = tape.claim(index + offset, instruction.attrs["field"])
        value = tape.slots[position] + value if adds else value
        tape.slots[position] = F32.scalar.nearest(value) if rounds else value

    return to_tape if instruction.operands[0].type is TAPE else to_array


@executes(ops.matmul)
def _matmul(instruction: Instruction, hosts: Hosts) -> Action:
    derivative = instruction.attrs.get("derivative")

    def multiply(c: Array, a: Array, b: Array) -> None:
        if a.shape[1] != b.shape[0] or c.shape != (a.shape[0], b.shape[1]):
            raise InvalidProgram(f"matmul of shapes {c.shape}, {a.shape} and {b.shape}")
        if np.shares_memory(c, a) or np.shares_memory(c, b):
            raise InvalidProgram("matmul into one of its operands")
        if "overwrite" in instruction.attrs:
            c[...] = -0.0 if derivative else 0.0
        for k in range(a.shape[1]):
            column, row = a[:, k, None], b[None, k, :]
            product = column * row
            if derivative:
                product += 0.0
            if derivative in ("left", "both"):
                product = np.where((column == 0) & np.signbit(column), -0.0, product)
            if derivative in ("right", "both"):
                product = np.where((row == 0) & np.signbit(row), -0.0, product)
            # `+=` would count once where a view repeats an element.
            np.add.at(c, ..., product)  # type: ignore[arg-type]

    return multiply


@_does(ops.settle_array)
def _settle_array(array: Array) -> None:
    array += 0.0


_does(ops.alloc_tape)(Tape)
_does(ops.shrink)(Tape.shrink)
_does(ops.tape_size)(lambda tape: len(tape.slots))


@executes(ops.grow)
def _grow(instruction: Instruction, hosts: Hosts) -> Action:
    initial = -0.0 if "shadow" in instruction.attrs else UNSET
    return lambda tape, count: tape.grow(count, initial)


@_does(ops.undo)
def _undo(tape: Tape, array: Array | Tape, *rest: Any) -> None:
    if isinstance(array, Tape):
        tape.undone.append((array.slots, rest[0], array.slots[rest[0]]))
        array.slots[rest[0]] = rest[1]
        return
    try:
        index = _within(array, rest[:-1])
    except IndexError as error:
        raise InvalidProgram(f"undo: {error}") from None
    tape.undone.append((array, index, array[index]))
    array[index] = rest[-1]


@_does(ops.redo)
def _redo(tape: Tape) -> None:
    while tape.undone:
        array, index, value = tape.undone.pop()
        array[index] = value
