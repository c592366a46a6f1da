"""Loop versioning for LLVM's vectoriser, which gives up on a loop that can fail.

A loop with checks gets a copy without them. Integer checks are tested once, before it. Checks on
floats are only noted in it. If either kind would fail, the loop as written runs, and so reports the
same error at the same place as ever.
"""

from __future__ import annotations

from functools import partial, reduce

from adsil.ir import ops
from adsil.ir.build.builder import ZERO
from adsil.ir.module import Instruction, Value
from adsil.ir.types import I1
from adsil.passes.loops.analysis.dependence import Effects, Iterations, Kind, is_order_free
from adsil.passes.loops.analysis.lanes import carries_only_lanes, crosses_rows, is_about_floats
from adsil.passes.loops.pipeline import LoopPass, Obstacle
from adsil.passes.loops.tree.nest import UNCOUNTED, Nest
from adsil.passes.loops.tree.structure import (
    Arm,
    Body,
    For,
    If,
    clone,
    defined_in,
    size_of,
    used_in,
    walk,
)
from adsil.passes.loops.utils.guards import Guard
from adsil.passes.loops.utils.tiles import is_short
from adsil.passes.scalar.rewriter import TRUE

LARGEST_COPIED = 400  # instructions


class Vectorise(LoopPass):
    """Take checks out of innermost loops, and mark them."""

    name = "vectorise"

    def transform(self, nest: Nest) -> None:
        for location in nest.uncounted_loops():
            self.remark(location, f"not vectorised: {UNCOUNTED}")
        nest.each_loop(partial(self._prepare, nest))

    def _prepare(self, nest: Nest, loop: For) -> Body:
        if not loop.is_innermost:
            self.remark(loop.loc, "not vectorised: it holds another loop")
            return [loop]
        if "scalar" in loop.attrs:
            return [loop]
        if is_short(loop):
            self.remark(loop.loc, "not vectorised: it is short enough to be unrolled")
            return [loop]
        effects, iterations = Effects.of(nest, loop.body), Iterations(nest, loop)
        if obstacle := _unprofitable(loop, effects, iterations):
            kept = self._leave_scalar(loop, obstacle)
            if not (_is_mostly_checks(loop) and crosses_rows(effects, iterations)):
                return kept
            lean = _without_checks(nest, loop, effects, iterations)
            return kept if isinstance(lean, str) else lean
        is_independent = is_order_free(iterations, effects, at_once=True)
        code: Body | Obstacle = [loop]
        if effects.fails:
            code = _without_checks(nest, loop, effects, iterations)
        if isinstance(code, str):
            return self._leave_scalar(loop, code)
        if not is_independent:
            self.remark(loop.loc, "left to LLVM: two iterations may touch the same element")
            return code
        copied = ", in a copy without checks" if effects.fails else ""
        self.remark(loop.loc, f"marked for vectorisation{copied}")
        loop.attrs = {**loop.attrs, "independent": True}
        return code

    def _leave_scalar(self, loop: For, obstacle: Obstacle) -> Body:
        self.remark(loop.loc, f"not vectorised: {obstacle}")
        loop.attrs = {**loop.attrs, "scalar": True}
        return [loop]


def _unprofitable(loop: For, effects: Effects, iterations: Iterations) -> Obstacle | None:
    """To gain, it must call the math library, or else walk along rows."""
    if effects.is_opaque:
        return "it makes a call that was not inlined, or frees part of a tape"
    if effects.allocates:
        return "it allocates memory"
    if not carries_only_lanes(loop):
        return "it carries a value that is not a reduction"
    if crosses_rows(effects, iterations) and not any(i.op.has_vector_form for i in walk(loop.body)):
        return "it walks across the rows of an array, and has no math call to pay for that"
    return None


def _is_mostly_checks(loop: For) -> bool:
    """Such as the inner loop of a product that is written out, which a copy speeds up as it is."""
    checks = sum(i.op is ops.check for i in loop.body)
    is_plain = all(i.op.is_pure or i.op.is_debug or i.op in (ops.get, ops.check) for i in loop.body)
    return is_plain and checks > 1 and size_of(loop.body) <= 5 * checks


def _without_checks(
    nest: Nest, loop: For, effects: Effects, iterations: Iterations
) -> Body | Obstacle:
    if size_of([loop]) > LARGEST_COPIED:
        return "it has checks, and is too large to copy without them"
    guard = Guard(nest, loop, iterations)
    failing = [instruction for instruction in walk(loop.body) if instruction.may_fail]
    noted = {instruction for instruction in failing if not guard.covers(instruction)}
    inputs = [*(used_in([loop]) - defined_in(loop))]
    inputs += [i.result for i in walk(loop.body) if i.op is ops.get]
    if nest.may_be_unset(value for value in inputs if noted or not value.type.is_float):
        return "it has checks, and a variable in it may be unset"
    if noted and not _can_run_past(loop, noted, effects, iterations):
        return "it has a check that can be made neither before the loop nor after it"
    code = nest.drop_variables([loop])
    copies: dict[Value, Value] = {}
    (original,) = clone([loop], copies)
    original.attrs = {"scalar": True}
    nest.adopt(copies)
    is_safe = guard.build()
    code += guard.code
    builder = nest.builder(code, loop.loc)
    if is_safe is not TRUE:
        loop.operands[0] = builder.op(ops.select, is_safe, loop.count, ZERO)
    results, loop.results = loop.results, []
    fast = [loop.add_result(result) for result in results]
    code.append(loop)
    passed = _strip(nest, loop.arm, noted)
    if noted:
        so_far = Value(I1, "passed")
        still = nest.builder(loop.body, loop.loc).op(ops.and_, so_far, passed)
        is_safe = loop.carry(so_far, is_safe, still)
    choice = If(is_safe, Arm([], fast), Arm([original], list(original.results)), loop.loc)
    choice.results = results
    for result in results:
        result.definition = choice
    return [*code, choice]


def _can_run_past(
    loop: For, checks: set[Instruction], effects: Effects, iterations: Iterations
) -> bool:
    """Whether going on after one has failed does no harm, and a second run fails there again."""
    if effects.writes_visibly or not all(check.op is ops.check for check in checks):
        return False
    if any(Kind.READ in kinds and len(kinds) > 1 for kinds in effects.kinds.values()):
        return False
    accesses = (access for accesses in effects.accesses.values() for access in accesses)
    if any(None in iterations.steps(access) for access in accesses):
        return False
    if any(i.op in (ops.to_int, ops.floor_div, ops.floor_mod) for i in walk(loop.body)):
        return False
    return all(map(is_about_floats, (check.operands[0] for check in checks)))


def _strip(nest: Nest, arm: Arm, noted: set[Instruction]) -> Value:
    """Remove every way to fail. Gives whether the conditions of the `noted` checks held."""
    conditions, body, arm.body = [], arm.body, []
    for instruction in body:
        if isinstance(instruction, If):
            held = [_strip(nest, inner, noted) for inner in instruction.arms]
            if held != [TRUE, TRUE]:
                for inner, condition in zip(instruction.arms, held, strict=True):
                    inner.yields.append(condition)
                conditions.append(instruction.add_result(TRUE))
        elif instruction.op is ops.check:
            conditions += instruction.operands[:1] if instruction in noted else []
            continue
        elif instruction.may_fail:
            instruction.attrs = {**instruction.attrs, "unchecked": True}
        arm.body.append(instruction)
    if not conditions:
        return TRUE
    return reduce(partial(nest.builder(arm.body, body[-1].loc).op, ops.and_), conditions)
