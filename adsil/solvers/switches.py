"""Where an integrand jumps. If that place moves with the inputs, the integral's derivative has a
term for it, which differentiating each branch would miss.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from adsil.frontend.core.context import Context
from adsil.frontend.library.primitives import Array, Number
from adsil.frontend.python.fallback import derivative_order
from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree
from adsil.ir.build import vectors
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Const, Function, Instruction, Value, const
from adsil.ir.types import F64, I1, array_type
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.slopes.decisions import WIDEST_BAND
from adsil.solvers.models import Model, primitive

ALL = 2.0**30  # decisions

_ROUNDING = (ops.floor, ops.ceil, ops.trunc, ops.round_, ops.to_int)
_DIVIDING = (ops.fmod, ops.remainder)
_KINKS = (ops.min_, ops.max_, ops.abs_)
_LIMIT, _COUNT, _HASH = range(3)
_JUMP = 1e-7  # relative to the values nearby


def _decides(step: Instruction, kinks: bool) -> bool:
    if not (step.operands and step.operands[0].type.is_float):
        return False
    if step.op is ops.cmp:
        return step.attrs["predicate"] not in ("eq", "ne")
    return step.op in (*_ROUNDING, *_DIVIDING, ops.copysign) or (kinks and step.op in _KINKS)


def _note(builder: Builder, step: Instruction, notes: Value, gauge: Value) -> None:
    """Fold a decision's outcome into the hash, and keep what it tested if it is the one wanted."""
    op = builder.op
    operands = [builder.convert(value, F64) for value in step.operands]
    if step.op in _ROUNDING:
        tested, outcome = operands[0], op(step.op, op(ops.detach, step.operands[0]), **step.attrs)
    elif step.op in _DIVIDING:
        whole = op(ops.sub, operands[0], op(step.op, *operands))  # exact, unlike the quotient
        tested, outcome = op(ops.div, *operands), op(ops.round_, op(ops.div, whole, operands[1]))
    else:
        is_sign = step.op is ops.copysign or step.op is ops.abs_
        tested = operands[-1] if is_sign else op(ops.sub, *operands)
        predicate = step.attrs.get("predicate", "lt")
        outcome = builder.cmp(predicate, op(ops.detach, tested), 0.0)
    if outcome.type is I1:
        outcome = op(ops.select, outcome, 1.0, 0.0)
    limit, count, hashed = (builder.read(notes, index) for index in (_LIMIT, _COUNT, _HASH))
    weight = op(ops.sqrt, op(ops.add, count, math.pi))  # so that no outcomes make up for others
    term = op(ops.mul, weight, op(ops.detach, builder.convert(outcome, F64)))
    counts = op(ops.and_, builder.cmp("le", count, limit), builder.cmp("eq", term, term))
    builder.write(notes, _HASH, op(ops.add, hashed, op(ops.select, counts, term, 0.0)))
    builder.write(notes, _COUNT, op(ops.add, count, 1.0))
    is_wanted = builder.cmp("eq", count, limit)
    builder.write(gauge, 0, op(ops.select, is_wanted, tested, builder.read(gauge, 0)))


def _pin(builder: Builder, step: Instruction) -> None:
    """Take a decision as it falls, so that a tie there is no cause for alarm."""
    op = builder.op
    fixed = [op(ops.detach, value) for value in step.operands]
    if step.op is ops.cmp or step.op in _ROUNDING:
        step.operands = fixed
    elif step.op is ops.copysign:
        step.operands = [step.operands[0], fixed[1]]
    elif step.op in _DIVIDING:
        rest = op(step.op, *fixed)
        times = op(ops.div, op(ops.sub, fixed[0], rest), fixed[1])
        a, b = (op(ops.sub, *pair) for pair in zip(step.operands, fixed, strict=True))
        step.op, step.operands = ops.add, [rest, op(ops.sub, a, op(ops.mul, times, b))]
    elif step.op is ops.abs_:
        (value,) = step.operands
        is_negative = builder.cmp("lt", fixed[0], const(0.0, value.type))
        step.op, step.operands = ops.select, [is_negative, builder.op(ops.neg, value), value]
    elif step.op in _KINKS:
        is_first = builder.cmp("lt" if step.op is ops.min_ else "gt", *fixed)
        step.op, step.operands = ops.select, [is_first, *step.operands]


def _instrument(function: Function, members: set[str], kinks: bool) -> None:
    memory = [function.entry.add_param(array_type(F64, 1), "") for _ in range(2)]
    for block in function.blocks:
        steps, block.instructions = block.instructions, []
        for step in steps:
            if step.op is ops.call and step.attrs["callee"] in members:
                step.operands = [*step.operands, *memory]
            elif _decides(step, kinks):
                builder = Builder(function, block, step.loc)
                _note(builder, step, *memory)
                _pin(builder, step)
            block.instructions.append(step)


@primitive
def decisions(ctx: Context, model: Model) -> Model | None:
    """(arguments, n) -> a hash of the outcomes of decisions 0 to n, and what decision n tested.

    None if the model decides nothing. A kink counts if it is a jump in a derivative of interest.
    """
    module, kinks = ctx.module, derivative_order(ctx) > 1
    tree = call_tree(module, [model.function])
    if not any(_decides(step, kinks) for function in tree for step in function.instructions()):
        return None
    root = clone_tree(module, model.function, tree)
    tree = call_tree(module, [root])
    for function in tree:
        _instrument(function, {member.name for member in tree}, kinks)
    params, arity = model.function.params, model.arity
    builder = wrapper(module, root, "decisions", [*params[:arity], Value(F64), *params[arity:]])
    given = list(builder.function.params)
    notes, gauge = (vectors.allocate(builder, size, zeroed=True) for size in (3, 1))
    builder.write(notes, _LIMIT, given.pop(arity))
    builder.call(root, [*given, notes, gauge])
    function = finish(builder, [builder.read(notes, _HASH), builder.read(gauge, 0)])
    return Model(function, model.captures, ((), ()), model.writes)


@primitive
def pinned(ctx: Context, model: Model) -> Model:
    """One whose decisions on its arguments stand even at a tie, since the solver follows those.

    Tests of parameters, and tolerances, are left to be watched like any others.
    """
    module, kinks = ctx.module, derivative_order(ctx) > 1
    root = clone_tree(module, model.function, call_tree(module, [model.function]))
    activity = Activity(module, {root: Request(range(model.arity), ())}, everything=False)

    def is_followed(step: Instruction) -> bool:
        is_band = any(type(v) is Const and 0 < abs(v.value) <= WIDEST_BAND for v in step.operands)
        return not is_band and any(map(activity.is_varied, step.operands))

    for function in call_tree(module, [root]):
        for block in function.blocks:
            steps, block.instructions = block.instructions, []
            for step in steps:
                if _decides(step, kinks) and is_followed(step):
                    _pin(Builder(function, block, step.loc), step)
                block.instructions.append(step)
    return replace(model, function=root)


def differ(before: Array, after: Array, scale: Array) -> Any:
    return np.any(np.abs(after - before) > _JUMP * (np.abs(before) + np.abs(after) + scale))


def next_switch(hashed: Any, watched: Any, low: Number) -> tuple[Number, Number]:
    """The first place from `low` to 1 where `watched(fraction)` jumps, and the decision's number.

    That is -1 if there is no jump. `hashed(fraction, n)` is the first result of `decisions`.
    """
    start, end = hashed(low, ALL), hashed(1.0, ALL)
    while start != end and low < 1.0:
        high = np.float64(1.0)
        for _ in range(52):
            middle = (low + high) / 2
            low, high = (middle, high) if hashed(middle, ALL) == start else (low, middle)
        if differ(watched(low), watched(high), np.abs(watched(0.0)) + np.abs(watched(1.0))):
            agree, disagree = np.float64(-1.0), np.float64(ALL)
            while disagree - agree > 1:
                n = np.floor((agree + disagree) / 2)
                agree, disagree = (n, disagree) if hashed(low, n) == hashed(high, n) else (agree, n)
            return high, disagree
        low, start = high, hashed(high, ALL)
    return np.float64(1.0), np.float64(-1.0)
