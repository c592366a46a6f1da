"""Cross-lane operations: taps, collectives, launches, and written rules that contain them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from adsil.ir import ops
from adsil.ir.analysis.reach import reaches
from adsil.ir.build import arrays, taps
from adsil.ir.build.builder import ZERO, Builder
from adsil.ir.build.views import lanes_first, pick, sum_along
from adsil.ir.errors import refusal
from adsil.ir.module import RULE_ROLES, Function, Instruction, Symbol, Value
from adsil.ir.types import I64, TAPE, float_positions
from adsil.passes.batch import whole
from adsil.passes.batch.apart import Apart
from adsil.passes.batch.lanes import Batch, Lanes, Share, type_of
from adsil.passes.batch.uniformity import BOXED, UNIFORM, WIDE, LaneForm


class Boundaries:
    """Functions that take and give only uniform or wide values, as launches and rules need."""

    def __init__(self, batch: Batch, declared: Mapping[Function, Function]) -> None:
        self._batch, self.declared = batch, declared
        self._ruled: dict[Function, Function] = {}

    def worker(self, function: Function, forms: Sequence[LaneForm]) -> Function:
        results = [min(form, WIDE) for form in self._batch.uniformity.of_results(function)]
        return self._wrap(function, forms, results, len(forms))

    def ruled(self, function: Function) -> Function:
        """The share follows the arguments, and travels to the pullback with the residuals."""
        if function not in self._ruled:
            outputs = len(float_positions(function.result_types))
            twin = self._ruled[function] = self._all_wide(function, len(function.params))
            for role in (role for role in RULE_ROLES if role in function.attrs):
                rule = self._batch.module.functions[function.attrs[role]]
                at = len(rule.params) - outputs if role == "pullback" else len(function.params)
                mapped = self._all_wide(rule, at, gives_share=role == "forward")
                mapped.attrs |= {key: True for key in ("raw", "linear") if key in rule.attrs}
                twin.attrs[role] = Symbol(mapped.name)
        return self._ruled[function]

    def _all_wide(self, function: Function, at: int, gives_share: bool = False) -> Function:
        if TAPE in (*function.result_types, *(param.type for param in function.params)):
            message = "a mapped rule that holds a tap or a collective cannot take or keep a list"
            raise refusal(function.start(), message, "use an array")
        params, results = [WIDE] * len(function.params), [WIDE] * len(function.result_types)
        return self._wrap(function, params, results, at, gives_share)

    def _wrap(
        self,
        function: Function,
        forms: Sequence[LaneForm],
        result_forms: Sequence[LaneForm],
        at: int,
        gives_share: bool = False,
    ) -> Function:
        batch, share = self._batch, Share.parameters()
        given = [
            Value(type_of(p.type, form), p.name)
            for p, form in zip(function.params, forms, strict=False)
        ]
        params = [*given[:at], *share, *given[at:]]
        twin = batch.module.add(Function(f"{function.name}_wide", params, (), function.frame))
        builder = Builder.at_entry(twin)
        lanes = Lanes(batch, builder, share, function in batch.uniformity.masked)
        args = []
        for value, form, param in zip(given, forms, function.params, strict=True):
            if form is WIDE and param in batch.uniformity.flows.rigid:
                value = arrays.copy_of(builder, value)
            args.append(lanes.adopt(value, form, param))
        made = builder.call(self.declared[function], [*args, *share])
        results = []
        for held, like, form in zip(
            made, batch.uniformity.returned(function), result_forms, strict=True
        ):
            old = batch.uniformity.of(like)
            value = held if form is UNIFORM else lanes.widen(held, old, like)
            is_new = old is BOXED or not value.type.is_array
            results.append(value if is_new else arrays.copy_of(builder, value))
        if gives_share:
            results += [*share[:-1], arrays.copy_of(builder, share.mask)]
        builder.return_(results)
        twin.result_types = [result.type for result in results]
        return twin


class CrossLaneContext(whole.OnceContext, Protocol):
    """What a cross-lane operation needs of the function that is being built."""

    boundaries: Boundaries


def emit_joint(site: CrossLaneContext, instruction: Instruction) -> None:
    op, uniformity = instruction.op, site.lanes.batch.uniformity
    if op is ops.tap:
        _tap(site, instruction)
    elif op in ops.COLLECTIVES:
        (_own_collective if uniformity.axis.owns(instruction) else _collective)(site, instruction)
    elif not uniformity.crosses(instruction, site.lanes.masked):
        whole.emit_whole(site, instruction)
    elif op is ops.launch:
        _launch(site, instruction)
    else:
        args = [_wide(site, value) for value in instruction.operands]
        callee = site.boundaries.ruled(uniformity.callee(instruction))
        made = site.builder.call(callee, [*args, *site.lanes.share])
        for result, value in zip(instruction.results, made, strict=True):
            site.define(result, value, WIDE)


def emit_shared(site: CrossLaneContext, apart: Apart, instruction: Instruction) -> None:
    """An effect that happens once, though each lane has its own copy of the operands."""
    op, operands, attrs = instruction.op, instruction.operands, instruction.attrs
    firsts = [_first(site, value) for value in operands]
    made = site.builder.emit(op, *firsts, **attrs).results
    may_write = op is ops.callback and not attrs.keys() & {"readonly", "observes"}
    for value, first in zip(operands, firsts, strict=True):
        if value.type.is_array and (may_write or (op is ops.tap and value.type.holds_floats)):
            _hand_out(site, apart, value, first)
    for result, value in zip(instruction.results, made, strict=True):
        site.define(result, value, UNIFORM)


def _first(site: CrossLaneContext, value: Value) -> Value:
    """Of the first lane that takes part."""
    builder, lanes = site.builder, site.lanes
    lane: Value = ZERO
    if lanes.masked:
        found = builder.new_array(I64, [])
        builder.write(found, lanes.share.lanes)
        lanes.each(lambda n: builder.write(found, builder.op(ops.min_, builder.read(found), n)))
        lane = builder.read(found)
    return lanes.load(builder, site.held(value), _form(site, value), value, lane)


def _hand_out(site: CrossLaneContext, apart: Apart, value: Value, first: Value) -> None:
    """Give every lane one lane's numbers, so that all their derivatives come back to it."""
    builder, lanes = site.builder, site.lanes

    def copy(lane: Value) -> None:
        own = lanes.load(builder, site.held(value), apart.of(value), value, lane)
        arrays.transfer(builder, ops.set_, own, first)

    if apart.is_private(value):
        lanes.each(copy)


def _form(site: CrossLaneContext, value: Value) -> LaneForm:
    return site.lanes.batch.uniformity.of(value)


def _wide(site: CrossLaneContext, value: Value) -> Value:
    return site.lanes.widen(site.held(value), _form(site, value), value)


def _unboxed(site: CrossLaneContext, value: Value) -> Value:
    return _wide(site, value) if _form(site, value) else site.held(value)


def _agreed(site: CrossLaneContext, count: Value) -> Value:
    if not _form(site, count):
        return site.held(count)
    message = f"pmap has {{}} devices in one {site.lanes.batch.axis.noun} and {{}} in another"
    return site.lanes.agreed(lambda lane: site.builder.read(site.held(count), lane), message)


def _tap(site: CrossLaneContext, tap: Instruction) -> None:
    builder, lanes = site.builder, site.lanes
    uniformity = lanes.batch.uniformity
    stacked = [bool(_form(site, value)) for value in tap.operands]
    if isinstance(uniformity, Apart) and tap in uniformity.effects:
        stacked = list(uniformity.effects[tap].stacked)
    if lanes.batch.axis.once and not any(stacked) and not lanes.masked:
        whole.emit_whole(site, tap)
        return
    pairs = list(zip(tap.operands, stacked, strict=True))
    values = [(_wide if is_stacked else _first)(site, value) for value, is_stacked in pairs]
    mask = arrays.copy_of(builder, lanes.share.mask)
    builder.emit(ops.tap, *values, mask, **taps.batched(tap, lanes.batch.axis.name, stacked))
    for (value, is_stacked), given in zip(pairs, values, strict=True):
        if _form(site, value) is not BOXED or not value.type.is_differentiable:
            continue
        if isinstance(uniformity, Apart) and not is_stacked:
            _hand_out(site, uniformity, value, given)
        else:
            _put_back(site, value, given)


def _put_back(site: CrossLaneContext, value: Value, wide: Value) -> None:
    """The numbers are the same, but now their derivatives pass through the tap."""
    builder, lanes = site.builder, site.lanes

    def copy(lane: Value) -> None:
        own = lanes.load(builder, site.held(value), BOXED, value, lane)
        arrays.transfer(builder, ops.set_, own, lanes.load(builder, wide, WIDE, value, lane))

    lanes.each(copy)


def _own_collective(site: CrossLaneContext, collective: Instruction) -> None:
    builder, lanes, (value,) = site.builder, site.lanes, collective.operands
    axis, share, last = lanes.batch.axis, lanes.share, value.type.rank
    if lanes.masked:
        _require_all_lanes(builder, share, axis.noun)
    wide = _wide(site, value)
    if lanes.batch.has_team:
        attrs = {"axis": last} | ({"sum": True} if collective.op is ops.axis_sum else {})
        wide = builder.op(ops.exchange, share.team, share.first, wide, **attrs)
    if collective.op is ops.axis_sum:
        made = sum_along(builder, wide, last)
    else:
        made = arrays.copy_of(builder, lanes_first(builder, wide))
    site.define(collective.result, made, UNIFORM)


def _require_all_lanes(builder: Builder, share: Share, noun: str) -> None:
    def check(index: list[Value]) -> None:
        absent = builder.index_op(ops.add, share.first, index[0])
        message = f"{noun} {{}} does not reach this collective, which every {noun} must"
        is_here = builder.read(share.mask, index[0])
        builder.emit(ops.check, is_here, absent, error="RuntimeError", message=message)

    builder.for_each([share.lanes], check)


def _collective(site: CrossLaneContext, collective: Instruction) -> None:
    """One over another axis: our lanes travel as part of its operand."""
    builder, (*numbers, value) = site.builder, collective.operands
    numbers = [_agreed(site, number) for number in numbers]
    if site.lanes.masked:
        if collective.op is ops.exchange:
            _require_same_masks(site, lambda x: builder.op(collective.op, *numbers, x, axis=0))
        else:
            over = collective.attrs["over"]
            _require_same_masks(
                site, lambda x: builder.op(ops.axis_gather, pick(builder, x, 0, ZERO), over=over)
            )
    made = builder.op(collective.op, *numbers, _unboxed(site, value), **collective.attrs)
    site.define(collective.result, made, min(_form(site, value), WIDE))


def _require_same_masks(site: CrossLaneContext, gather: Callable[[Value], Value]) -> None:
    """`gather` joins the masks of the other axis's lanes along their first axis."""
    builder, share = site.builder, site.lanes.share
    ours = builder.new_array(share.mask.type.element, [1, share.lanes])
    arrays.transfer(builder, ops.set_, pick(builder, ours, 0, ZERO), share.mask)
    masks = gather(ours)

    def check(index: list[Value]) -> None:
        differs = builder.op(ops.xor, builder.read(masks, *index), builder.read(ours, 0, index[1]))
        message = "not every lane of the axis reaches this collective, which all must"
        builder.emit(
            ops.check, builder.op(ops.not_, differs), error="RuntimeError", message=message
        )

    builder.for_each(builder.shape(masks), check)


def _launch(site: CrossLaneContext, launch: Instruction) -> None:
    batch, share = site.lanes.batch, site.lanes.share
    worker, (numbers, rest) = batch.uniformity.callee(launch), _split(launch.operands)
    forms = [UNIFORM] * ops.SHARE + [min(_form(site, value), WIDE) for value in rest]
    mapped = site.boundaries.worker(worker, forms)
    attrs = {
        **launch.attrs,
        "worker": Symbol(mapped.name),
        "types": tuple(mapped.result_types),
        "split": (*launch.attrs.get("split", ()), *[ops.WHOLE] * len(share)),
    }
    if batch.has_team and reaches(batch.module, worker.name, batch.uniformity.is_own_collective):
        attrs["alone"] = True  # one thread speaks for a worker of the outer team
    operands = [*(_agreed(site, n) for n in numbers), *(_unboxed(site, v) for v in rest), *share]
    made = site.builder.emit(ops.launch, *operands, **attrs).results
    for result, value, form in zip(
        launch.results, made, batch.uniformity.of_results(worker), strict=True
    ):
        site.define(result, value, min(form, WIDE))


def _split(operands: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
    return operands[: ops.SHARE], operands[ops.SHARE :]
