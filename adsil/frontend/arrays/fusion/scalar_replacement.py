"""Scalar replacement of the small arrays that a loop carries or a join merges.

The state of a small system of equations then needs no memory, and no shadow in each step.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from adsil.frontend.arrays.fusion import kernels
from adsil.frontend.arrays.fusion.emitter import MAX_UNROLLED, Sweep, every_index, of_elements
from adsil.frontend.arrays.fusion.kernels import Access
from adsil.frontend.arrays.fusion.live_intervals import LiveIntervals
from adsil.frontend.arrays.integers import literals
from adsil.ir import ops
from adsil.ir.analysis.memory import Region, base_of
from adsil.ir.build.builder import Builder
from adsil.ir.module import Block, Const, Function, Value, const

Counts = tuple[int, ...]


def unpack(
    function: Function, intervals: LiveIntervals, given: Mapping[Value, Counts], is_entry: bool
) -> bool:
    """Say whether anything changed. `given` has the parameters' shapes, where they are known."""
    shapes = _small_parameters(intervals, given)
    if not shapes:
        return False
    writes = intervals.writes
    changing = _changing_regions(intervals, is_entry)
    shapes = {p: shape for p, shape in shapes.items() if writes.region(p) not in changing}
    replacements: dict[Value, Value] = {}
    for block in intervals.loops.order:
        if any(param in shapes for param in block.params):
            _pass_scalars(function, intervals, block, shapes)
            _take_scalars(function, block, shapes, replacements)
    function.substitute(replacements)
    return bool(shapes)


def _small_parameters(
    intervals: LiveIntervals, given: Mapping[Value, Counts]
) -> dict[Value, Counts]:
    """The parameters of blocks that have one small shape on every path."""
    flow = intervals.loops.flow
    sources = {
        param: [edge.args[k] for _, edge in flow.incoming[block]]
        for block in flow.order[1:]
        for k, param in enumerate(block.params)
        if param.type.is_array and param.type.rank
    }
    shapes = dict(given)
    users: dict[Value, list[Value]] = {}
    for param, args in sources.items():
        for arg in args:
            users.setdefault(arg, []).append(param)
            if (shape := _stated_shape(arg)) is not None:
                shapes[arg] = shape
        first = next((shapes[arg] for arg in args if arg in shapes), None)
        if first is not None and math.prod(first) <= MAX_UNROLLED:
            shapes[param] = first
    doubtful = list(sources)
    while doubtful:
        param = doubtful.pop()
        if param in shapes and any(shapes.get(arg) != shapes[param] for arg in sources[param]):
            del shapes[param]
            doubtful += users.get(param, ())
    return {param: shapes[param] for param in sources if param in shapes}


def _stated_shape(array: Value) -> Counts | None:
    source = array.definition
    if source is None:
        return None
    if source.op is ops.view:
        counts = literals(ops.view_parts(source.operands).shape)
    elif source.op in (kernels.map_, ops.alloc_array, ops.reshape, kernels.densify):
        counts = literals(source.operands[len(source.operands) - array.type.rank :])
    else:
        return None
    return None if counts is None else tuple(counts)


def _changing_regions(intervals: LiveIntervals, is_entry: bool) -> set[Region]:
    """The regions in which an array may be written once a jump has handed it on.

    So too those whose arrays the caller tells apart by their addresses.
    """
    handed_on: dict[Value, int] = {}
    writes, changing = intervals.writes, set(intervals.writes.by_calls)
    for place, instruction in enumerate(intervals.instructions):
        if is_entry and instruction.op is ops.address and "axis" not in instruction.attrs:
            changing |= {writes.region(v) for v in instruction.operands if v.type.is_array}
        if not instruction.op.is_terminator:
            continue
        for array in instruction.uses():
            if array.type.is_array and not isinstance(array, Const):
                owner = _root(array)
                earliest = intervals.extent(place, owner)[0]
                handed_on[owner] = min(handed_on.get(owner, earliest), earliest)
                if instruction.op is ops.return_ and not is_entry:
                    changing.add(writes.region(array))
    for place, array in writes.all:
        owner = _root(array)
        if not kernels.is_fresh(owner) or handed_on.get(owner, place + 1) <= place:
            changing.add(writes.region(array))
    return changing


def _root(array: Value) -> Value:
    while (source := (array := base_of(array)).definition) and source.op is kernels.densify:
        array = source.operands[0]
    return array


def _pass_scalars(
    function: Function, intervals: LiveIntervals, block: Block, shapes: Mapping[Value, Counts]
) -> None:
    for source, edge in intervals.loops.flow.incoming[block]:
        jump = source.instructions.pop()
        builder = Builder(function, source, jump.loc)
        args: list[Value] = []
        for param, arg in zip(block.params, edge.args, strict=True):
            args += _elements(builder, arg, shapes[param]) if param in shapes else [arg]
        edge.args = args
        source.instructions.append(jump)


def _elements(builder: Builder, array: Value, shape: Counts) -> list[Value]:
    indices = every_index([const(count) for count in shape])
    kernel = Sweep(lambda e, x: [e.read(x[0], i) for i in indices], [Access.ALIGNED])
    types = (array.type.element,) * len(indices)
    return builder.emit(kernels.sweep, array, kernel=kernel, types=types).results


def _take_scalars(
    function: Function,
    block: Block,
    shapes: Mapping[Value, Counts],
    replacements: dict[Value, Value],
) -> None:
    params, instructions = block.params, block.instructions
    block.params, block.instructions = [], []
    builder = Builder(function, block, instructions[0].loc)
    for param in params:
        if param not in shapes:
            block.params.append(param)
            continue
        shape, element = shapes[param], param.type.element
        assert element is not None
        scalars = [block.add_param(element) for _ in range(math.prod(shape))]
        kernel = of_elements(shape)
        replacements[param] = builder.op(
            kernels.map_, *scalars, *shape, kernel=kernel, types=(param.type,)
        )
    block.instructions += instructions
