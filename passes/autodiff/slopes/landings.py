"""Last steps that are cut to fit, as in `t += min(dt, end - t)`: no nudge parts `t` from `end`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import permutations
from typing import NamedTuple

from adsil.ir import ops
from adsil.ir.analysis.loops import Loop, Loops
from adsil.ir.module import Const, Instruction, Value
from adsil.passes.autodiff.slopes.convergence import incoming
from adsil.passes.autodiff.slopes.dependence import Dependence
from adsil.passes.autodiff.slopes.formulas import (
    FALSE,
    Editor,
    both,
    detached,
    literal,
    made_by,
    store,
    uncopied,
)
from adsil.passes.autodiff.terms import Term


class Landing(NamedTuple):
    """`update` adds `step` to `time`. That is what is left until `end`, or one of the `others`."""

    loop: Loop
    update: Instruction
    time: Value
    step: Value
    end: Value
    others: tuple[Value, ...]

    def add_flag(self, editor: Editor) -> Value:
        """A variable that says whether the latest step was what was left, and nothing else."""
        flag = editor.variable(FALSE)
        store(flag, Term(editor.before(self.loop.entries[0][0].terminator), FALSE))
        builder = editor.after(self.update)
        time, step, end, *others = (
            detached(Term(builder, v)) for v in (self.time, self.step, self.end, *self.others)
        )
        unlike = (step.compare("ne", other) for other in others)
        store(flag, reduce(both, unlike, step.compare("eq", end - time)))
        return flag


def landing_of(test: Instruction, loops: Loops, dependence: Dependence) -> Landing | None:
    """The one whose latest time a comparison holds against its end."""
    block = loops.block_of[test.result]
    loop = loops.loop_of[block]
    if test.op is not ops.cmp or not loop.parent:
        return None
    for time, bound in _compared(test, dependence):
        for landing in _landings(time, loop, loops):
            later = loops.block_of[landing.update.result]
            is_ahead = later is not block and loops.flow.dominates(block, later)
            is_latest = is_ahead or time is landing.update.result
            if is_latest and _is_beside(bound, landing.end, dependence):
                return landing
    return None


def _compared(test: Instruction, dependence: Dependence) -> Iterator[tuple[Value, Value]]:
    for a, b in permutations(map(uncopied, test.operands)):
        yield a, b
        size = made_by(a, ops.abs_)
        if (gap := made_by(size.operands[0] if size else a, ops.sub)) and not dependence.moves(b):
            yield from permutations(map(uncopied, gap.operands), 2)


def _landings(time: Value, loop: Loop, loops: Loops) -> Iterator[Landing]:
    """Those that a number is the old or the new time of."""
    params, latest = loop.header.params, loop.latches[0][1].args
    update = made_by(latest[params.index(time)] if time in params else time, ops.add)
    if update is None or loops.loop_of[home := loops.block_of[update.result]] is not loop:
        return
    for old, step in permutations(map(uncopied, update.operands), 2):
        if isinstance(step, Const) or time not in (old, update.result):
            continue
        if choice := made_by(step, ops.min_, ops.select):
            options = list(map(uncopied, choice.operands[-2:]))
        elif step.definition is None and loops.block_of[step] is not loop.header:
            options = list(map(uncopied, incoming(loops, step)))
        else:
            continue
        for rest in filter(None, (made_by(option, ops.sub) for option in options)):
            end, start = map(uncopied, rest.operands)
            others = tuple(option for option in options if option is not rest.result)
            homes = (loops.block_of[v] for v in others if not isinstance(v, Const))
            is_in_sight = all(loops.flow.dominates(block, home) for block in homes)
            if start is old and is_in_sight and loops.is_invariant(end, loop):
                yield Landing(loop, update, old, step, end, others)


def _is_beside(bound: Value, end: Value, dependence: Dependence) -> bool:
    """Whether a nudge leaves a bound on the same side of the end."""
    if bound is end or not (dependence.moves(bound) or dependence.moves(end)):
        return True
    made = made_by(bound, ops.add, ops.sub, ops.mul)
    if made is None or uncopied(made.operands[0]) is not end:
        return False
    margin = made.operands[1]
    return literal(margin) is not None if made.op is ops.mul else not dependence.moves(margin)
