"""A function mapped over an axis, as a function of plain arguments; and the `batch` pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from adsil.ir import ops
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import arrays
from adsil.ir.build.builder import ONE, ZERO, Builder
from adsil.ir.build.views import pick, view_of
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import refusal
from adsil.ir.module import Block, Edge, Function, Module, Symbol, Value, unset
from adsil.ir.types import I1, I64, TAPE, array_type
from adsil.passes.base import Level
from adsil.passes.batch.apart import Apart
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.lanes import Batch, Share
from adsil.passes.batch.lockstep import add_lockstep
from adsil.passes.batch.preparation import as_written, prepared
from adsil.passes.batch.schedules import Schedule, stacked_type
from adsil.passes.batch.strategy import FEW_LANES, gains_from_lockstep, has_wide_arrays
from adsil.passes.batch.uniformity import Uniformity
from adsil.passes.scalar.forks import resolve_forks
from adsil.passes.targets import TargetedPass

_NO_MASK = unset(array_type(I1, 1))


@dataclass(frozen=True)
class BatchPass(TargetedPass):
    """Add @f_vmap, or with a backend @f_pmap, mapped over the parameters at `over`."""

    name = "batch"
    over: tuple[int, ...] = (0,)
    axis: str = ""
    backend: str = ""

    def __post_init__(self) -> None:
        if self.backend not in ("", "threads", "mpi"):
            raise ValueError("the backend is threads or mpi")

    def run_on_module(self, module: Module, level: Level) -> None:
        function = self.target(module)
        for n in self.over:
            if n not in range(len(function.params)) or function.params[n].type is TAPE:
                message = f"@{function.name} has no parameter {n} that can be mapped"
                raise refusal(function.start(), message, "positions count from 0")
        add_mapping(module, function, level, self.over, Axis(self.axis, self.backend))


def add_mapping(
    module: Module,
    function: Function,
    level: Level,
    mapped: Sequence[int],
    axis: Axis,
    unmapped: Collection[int] = (),
    is_shown: bool = False,
) -> Function:
    """The `mapped` parameters, and the results but for the `unmapped`, gain a first axis.

    An unmapped result must be seen to be uniform, unless `axis.once` vouches for it.
    `is_shown` says that a debugger may look at the variables.
    """
    if TAPE in function.result_types:
        message = "a mapped function cannot give a pullback or a list that grows at run time"
        raise refusal(function.start(), message, "give arrays")
    resolve_forks(module, function)
    mapping = _Mapping(module, function, level, mapped, axis, unmapped, is_shown)
    params = [
        Value(stacked_type(p.type) if n in mapped else p.type, p.name)
        for n, p in enumerate(function.params)
    ]
    builder = wrapper(module, function, "pmap" if axis.backend else "vmap", params)
    args = builder.function.params
    size = _common_size(builder, [args[n] for n in mapped])
    used = {v for i in function.instructions() if i.op is not ops.len_ for v in i.uses()}
    read = [arg for arg, param in zip(args, function.params, strict=True) if param in used]
    _require_apart(builder, [args[n] for n in mapping.written], read, axis)
    if axis.backend and all(param.type is not TAPE for param in params):
        return finish(builder, mapping.on_devices(builder, size))
    return finish(builder, mapping.schedule(builder, Share(ZERO, ZERO, size, size, _NO_MASK), args))


def _common_size(builder: Builder, stacked: Sequence[Value]) -> Value:
    size, *others = (builder.op(ops.len_, array) for array in stacked)
    for other in others:
        message = "the mapped axes have different sizes: {} and {}"
        same = builder.cmp("eq", size, other)
        builder.emit(ops.check, same, size, other, error="ValueError", message=message)
    return size


def _require_apart(
    builder: Builder, written: Sequence[Value], read: Sequence[Value], axis: Axis
) -> None:
    message = f"an array that the {axis.noun}s write shares memory with another argument"
    for array in written:
        for other in read:
            if other is not array and other.type.element is array.type.element:
                apart = builder.op(ops.not_, builder.op(ops.overlap, array, other))
                builder.emit(ops.check, apart, error="ValueError", message=message)


class _Mapping:
    """One function, analysed for mapping over one axis."""

    def __init__(
        self,
        module: Module,
        function: Function,
        level: Level,
        mapped: Sequence[int],
        axis: Axis,
        unmapped: Collection[int],
        is_shown: bool,
    ) -> None:
        self._is_shown = is_shown
        self._module, self._function, self._level = module, function, level
        self._mapped, self._axis, self._unmapped = mapped, axis, unmapped
        self._root = root = prepared(module, function, axis, level)
        self._uniformity = uniformity = Uniformity(module, root, mapped, axis, coarse=False)
        self.written = [n for n in mapped if root.params[n] in uniformity.flows.written]
        self._refuse_shared_writes()
        if not axis.once and any(uniformity.of_results(root)[n] for n in unmapped):
            message = f"a result with out_axes=None differs from {axis.noun} to {axis.noun}"
            raise refusal(function.start(), message, "give it an axis, or reduce it with psum")

    def _refuse_shared_writes(self) -> None:
        uniformity, flows = self._uniformity, self._uniformity.flows
        for n, param in enumerate(self._root.params):
            if n in self._mapped or (self._axis.once and not uniformity.of(param)):
                continue
            nodes = [flows.node(param), *(flows.held_by([param]) if param.type is TAPE else ())]
            for store in (flows.written[node] for node in nodes if node in flows.written):
                what = f"'{param.name}'" if param.name else "an array"
                message = f"every {self._axis.noun} writes to {what}, which they share"
                raise refusal(store.loc, message, "map that argument, or write to a copy")

    def schedule(self, builder: Builder, share: Share, args: Sequence[Value]) -> list[Value]:
        module, axis, root, uniformity = self._module, self._axis, self._root, self._uniformity
        schedule = Schedule(builder, share, args, self._mapped, self._unmapped, axis.noun)
        is_joint = root.name in uniformity.bound or axis.once
        is_free = self._level is Level.O2 and not axis.backend
        if not is_joint and not (is_free and gains_from_lockstep(uniformity)):
            return schedule.one_by_one(self._function, self._level is not Level.O2)
        if apart := self._apart():
            shown = Batch(module, apart, self._level, has_team=share.team is not ZERO)
            rewritten = add_lockstep(shown)[apart.root]
            run = partial(schedule.all_at_once, shown, apart.root, rewritten)
            if axis.once:  # a Jacobian that is shown has a lane, whatever its size
                return run()
            in_step = partial(self._in_step, builder, schedule, share, is_joint)
            return _either(builder, builder.cmp("gt", share.lanes, 0), run, in_step)
        return self._in_step(builder, schedule, share, is_joint)

    def _in_step(
        self, builder: Builder, schedule: Schedule, share: Share, is_joint: bool
    ) -> list[Value]:
        module, axis, root, uniformity = self._module, self._axis, self._root, self._uniformity
        if axis.backend:
            uniformity = Uniformity(module, root, self._mapped, axis, coarse=True)
        batch = Batch(module, uniformity, self._level, has_team=share.team is not ZERO)
        twin = add_lockstep(batch)[root]
        if is_joint:
            return schedule.all_at_once(batch, root, twin)
        if not has_wide_arrays(uniformity):
            return schedule.in_chunks(batch, root, twin)
        return _either(
            builder,
            builder.cmp("lt", share.lanes, FEW_LANES),
            lambda: schedule.one_by_one(self._function, marks_lanes=False),
            lambda: schedule.in_chunks(batch, root, twin),
        )

    def _apart(self) -> Apart | None:
        """The analysis that keeps variables, if one is wanted and the program cannot tell."""
        module, function, axis = self._module, self._function, self._axis
        if not self._is_shown or not reaches(
            module, function.name, lambda i: "variable" in i.attrs
        ):
            return None
        apart = Apart(self._uniformity, as_written(module, function, axis), self._mapped)
        shared = (p for n, p in enumerate(apart.root.params) if n not in self._mapped)
        copies = any(param.type.is_array and param in apart.flows.written for param in shared)
        can_copy = axis.once and "distinct" in function.attrs
        return apart if apart.is_faithful and (can_copy or not copies) else None

    def on_devices(self, builder: Builder, size: Value) -> list[Value]:
        args, worker = builder.function.params, self._worker(builder.function)
        attrs: dict[str, Any] = {
            "worker": Symbol(worker.name),
            "backend": self._axis.backend,
            "types": tuple(worker.result_types),
            "split": (
                ops.WHOLE,
                *(0 if n in self._mapped else ops.WHOLE for n in range(len(args))),
            ),
            "joined": (0,) * len(worker.result_types),
        }
        if reaches(self._module, worker.name, lambda i: i.attrs.get("backend") == "mpi"):
            attrs["alone"] = True  # one thread speaks for a rank
        results = builder.emit(ops.launch, ZERO, ZERO, size, size, *args, **attrs).results
        count = len(self._function.result_types)
        for n, contents in zip(self.written, results[count:], strict=True):
            arrays.transfer(builder, ops.set_, args[n], contents)
        results = results[:count]
        for n in self._unmapped:
            is_array = self._function.result_types[n].is_array
            first = pick(builder, results[n], 0, ZERO) if is_array else builder.read(results[n], 0)
            results[n] = arrays.copy_of(builder, first) if is_array else first
        return results

    def _worker(self, mapping: Function) -> Function:
        """(share, arguments) -> results, then the new contents of the arguments that it writes."""
        numbers = [Value(I64, name) for name in Share._fields[:-1]]
        builder = wrapper(self._module, self._function, "worker", [*numbers, *mapping.params])
        team, first, count, size, *args = builder.function.params
        for n in self.written:
            args[n] = arrays.copy_of(builder, args[n])
        results = self.schedule(builder, Share(team, first, count, size, _NO_MASK), args)
        for n in self._unmapped:
            results[n] = _as_one_row(builder, results[n])
        return finish(builder, results + [args[n] for n in self.written])


def _either(builder: Builder, condition: Value, *arms: Callable[[], list[Value]]) -> list[Value]:
    starts, after = [builder.function.add_block("arm") for _ in arms], Block("swept")
    builder.cond_br(condition, *map(Edge, starts))
    for builder.block, arm in zip(starts, arms, strict=True):
        results = arm()
        builder.br(after, results)
    after.params = [Value(result.type) for result in results]
    builder.function.blocks.append(after)
    builder.block = after
    return after.params.copy()


def _as_one_row(builder: Builder, value: Value) -> Value:
    if value.type.is_array:
        return arrays.copy_of(builder, view_of(builder, value, [ONE, *range(value.type.rank)]))
    row = builder.new_array(value.type, [1])
    builder.write(row, 0, value)
    return row
