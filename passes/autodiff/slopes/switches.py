"""Switches: the decisions whose arms do not meet, as they do at a kink.

Each is tried on made-up numbers. The code after it is run once for each outcome, with its operands
just where the two pieces meet, and the runs must leave the same numbers behind.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable
from functools import partial
from random import Random

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.folding import evaluator
from adsil.ir.module import Block, Instruction, Value
from adsil.ir.types import I1
from adsil.passes.autodiff.slopes.dependence import Dependence, Node
from adsil.passes.autodiff.slopes.formulas import literal, made_by, spelling, uncopied

_TRIALS = 16  # each takes its own way at any other comparison
_LENGTHS = (12, 50, 200)  # of runs, in instructions: most arms meet again soon
_DEEPEST = 8  # operations behind a number that the decision has no part in
_WHOLE = 3  # where a rounding is tried

Numbers = dict[Hashable, float]


class Switches:
    def __init__(self, loops: Loops, dependence: Dependence, bearing: Container[Node]) -> None:
        self.loops, self.dependence, self.bearing = loops, dependence, bearing
        self.code = [i for block in loops.order for i in block.instructions if not i.op.is_debug]
        self.place = {instruction: n for n, instruction in enumerate(self.code)}
        self.last_use = {value: n for n, i in enumerate(self.code) for value in i.uses()}

    def __contains__(self, decision: Instruction) -> bool:
        for trial in range(_TRIALS):
            made_up: Numbers = defaultdict(partial(Random(trial).uniform, 0.5, 1.5))
            if all(self._parts(decision, made_up, length) for length in _LENGTHS):
                return True
            if I1 not in made_up:  # no coin was tossed
                break
        return False

    def _parts(self, decision: Instruction, made_up: Numbers, length: int) -> bool:
        below, above = runs = [_Run(self, decision, made_up, side) for side in (0, 1)]
        ends = [run.finish(length) for run in runs]
        if any(end.terminator.op is ops.raise_ for end in ends):
            return False
        pairs = ([run.left.get(k, made_up[k]) for run in runs] for k in below.left | above.left)
        return any(abs(a - b) > 1e-6 * (1 + abs(a)) for a, b in pairs)


class _Run:
    def __init__(self, code: Switches, decision: Instruction, made_up: Numbers, side: int) -> None:
        self._code, self._decision, self._made_up = code, decision, made_up
        self._numbers: dict[Value, float] = {}
        self._tied: Numbers = {}
        self._touched = {decision.result}
        self.left: Numbers = {}  # what it has stored, or hands on
        op, operands = decision.op, decision.operands
        subject, tie, outcome = operands[-1], 0.0, float(side)
        if op is ops.cmp:
            subject, bound = sorted(operands, key=code.dependence.moves, reverse=True)
            tie = self._number(bound)
        elif op is not ops.copysign:
            tie = _WHOLE + 0.5 * (op is ops.round_)
            outcome += _WHOLE - (op not in (ops.round_, ops.ceil))
        sizes = size.operands if (size := made_by(subject, ops.abs_)) else ()
        self._tied, self._numbers = {spelling(number): tie for number in (subject, *sizes)}, {}
        if op is ops.copysign:
            outcome = math.copysign(self._number(operands[0]), side - 0.5)
        self._numbers[decision.result] = outcome

    def finish(self, length: int) -> Block:
        """Runs at most to the next loop header, and says where it has got to."""
        code, touched = self._code, dict[Value, None].fromkeys(self._touched)
        at, block = code.place[self._decision], code.loops.block_of[self._decision.result]
        while at < code.place[self._decision] + length:
            instruction = code.code[at := at + 1]
            op, operands = instruction.op, instruction.operands
            if op is ops.set_ and self._bears(operands[0]):
                self.left[ops.get, *map(self._number, operands[:-1])] = self._number(operands[-1])
            elif op in (ops.call, ops.return_):
                self.left |= {(op, n): self._number(v) for n, v in enumerate(operands)}
            elif len(instruction.results) == 1 and not touched.keys().isdisjoint(operands):
                touched[instruction.result] = None
                self._touched.add(instruction.result)
                self._number(instruction.result)
            if op.is_terminator and not instruction.edges:
                break
            if op.is_terminator:
                edge = instruction.edges[any(not self._number(value) for value in operands)]
                block, args = edge.block, [self._number(value) for value in edge.args]
                self._numbers |= zip(block.params, args, strict=True)
                touched |= dict.fromkeys(block.params)
                if code.loops.loop_of[block].header is block:
                    self.left |= {v: self._numbers[v] for v in block.params if self._bears(v)}
                    break
                at = code.place[next(i for i in block.instructions if not i.op.is_debug)] - 1
        live = (v for v in touched if code.last_use.get(v, 0) > at and self._bears(v))
        self.left |= {value: self._numbers[value] for value in live} | {block: 0.0}
        return block

    def _bears(self, value: Value) -> bool:
        return self._code.dependence.node(value) in self._code.bearing

    def _number(self, value: Value, depth: int = _DEEPEST) -> float:
        if (number := literal(value)) is None and (number := self._numbers.get(value)) is None:
            number = self._numbers[value] = self._computed(value, depth)
        return number

    def _computed(self, value: Value, depth: int) -> float:
        made, key = value.definition, spelling(value)
        is_read = made and made.op is ops.get
        if made and depth and (is_read or (key not in self._tied and self._is_followed(made))):
            numbers = [self._number(operand, depth - 1) for operand in made.operands]
            if (place := (made.op, *numbers)) in self.left:
                return self.left[place]
            if not is_read:
                pairs = zip(made.operands, numbers, strict=True)
                try:
                    given = [number if v.type.is_float else int(number) for v, number in pairs]
                    return float(evaluator(made.op, value.type, made.attrs)(*given))
                except (ArithmeticError, ValueError):
                    return math.nan
            key = key if key in self._tied else place
        number = self._tied[key] if key in self._tied else self._made_up[key]
        if value.type is I1:
            self._made_up[I1] = 1.0
            return number > 1
        return int(number * 1000) if value.type.is_integer else number

    def _is_followed(self, made: Instruction) -> bool:
        """Any other comparison falls by chance, since made-up numbers might never meet it."""
        if made.op is not ops.cmp:
            return made.op.is_pure and made.op.evaluate is not None
        return any(uncopied(v) in self._touched or spelling(v) in self._tied for v in made.operands)
