"""Automatic parallelisation: a loop becomes a `call {parallel}`, which threads share out.

This runs just ahead of the back end, since no other pass keeps that call's promise.

The call costs a few nanoseconds, which a short loop inside another would feel. So such a loop is
moved only if an example of the arguments makes it long, and the function then checks on entry that
its arguments are like the example in this.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build.clone import clone_function
from adsil.ir.module import Block, Const, Function, Module, Value, const
from adsil.ir.types import I64, TAPE
from adsil.passes.base import Level, Pass
from adsil.passes.loops.analysis.sharing import Sequential, Sharing, find_sharing
from adsil.passes.loops.tree.flattening import Flattening
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import Body, Compound, For, arms_in, defined_in, walk
from adsil.passes.loops.utils.outlining import outline
from adsil.passes.loops.utils.tiles import is_short
from adsil.passes.loops.utils.work import Estimates, at_hand, is_fallback

_MANY = float(1 << 15)  # iterations, of a loop that is run again and again
_CHEAPEST_TERM = 100  # work; adding up the terms of a total afterwards costs about 30 each


class Parallelise(Pass):
    """Move each outermost loop of independent iterations into a function that threads share."""

    name = "parallelise"
    keeps_variables = False

    def run_on_module(self, module: Module, level: Level) -> None:
        self.run_for(module, {})

    def run_for(self, module: Module, example: Mapping[Value, Any]) -> None:
        """`example` gives the arguments of a function whose caller handles a `check {misfit}`."""
        code = [i for function in module.functions.values() for i in function.instructions()]
        for instruction in code:
            if instruction.op is ops.call or ("misfit" in instruction.attrs and not example):
                promises = (*ops.PARALLEL, "misfit")
                instruction.attrs = {
                    k: v for k, v in instruction.attrs.items() if k not in promises
                }
        called, repeated = _callees(module)
        # A pmap has the threads, and the sizes that its worker sees depend on how many there are.
        mapped = set(module.reachable(i.attrs["worker"] for i in code if i.op is ops.launch))
        for name, function in list(module.functions.items()):
            if function not in mapped and _back_jumps(function):
                copy = clone_function(function)
                pairs = zip(function.params, copy.params, strict=True)
                given = {new: example[old] for old, new in pairs if old in example}
                if _Sharer(self, module, copy, {} if name in called else given).run(
                    name in repeated
                ):
                    module.functions[name] = copy


def _callees(module: Module) -> tuple[set[str], set[str]]:
    """All functions that are called, and those that may be called often."""
    sites, often = Counter[str](), []
    for function in module.functions.values():
        calls = [(b, i) for b in function.blocks for i in b.instructions if i.op is ops.call]
        loops = Loops(function) if calls else None
        for block, call in calls:
            sites[callee := str(call.attrs["callee"])] += 1
            in_loop = loops and loops.loop_of.get(block) is not loops.root
            if in_loop or sites[callee] > 1 or callee == function.name:
                often.append(callee)
    return set(sites), {function.name for function in module.reachable(often)}


def _back_jumps(function: Function) -> list[tuple[Block, Block]]:
    seen, found = set(), []
    for block in function.blocks:
        seen.add(block)
        found += [(block, target) for target in block.successors() if target in seen]
    return found


def _as_tree(function: Function) -> Nest:
    """The loops keep the marks on their jumps back, which the tree looks for on their tests."""
    for block in function.blocks:
        block.instructions = [i for i in block.instructions if not i.op.is_debug]
    jumps = _back_jumps(function)
    tests = {header.terminator: header.terminator.attrs for _, header in jumps}
    for latch, header in jumps:
        if latch.terminator.op is ops.br:
            header.terminator.attrs = {**header.terminator.attrs, **latch.terminator.attrs}
    nest = Nest(function)
    for test, attrs in tests.items():
        test.attrs = attrs
    return nest


class _Sharer:
    """Rewrites one function."""

    def __init__(
        self, pass_: Pass, module: Module, function: Function, example: Mapping[Value, Any]
    ) -> None:
        self._pass, self._module, self._example = pass_, module, example
        self._nest, self._has_changed = _as_tree(function), False
        code = list(function.instructions())
        inside = walk(code)
        used = [*(i.uses() for i in inside), *(arm.yields for arm in arms_in(inside))]
        self._uses = Counter(value for values in used for value in values if value.type is TAPE)
        self._guards: dict[Value, bool] = {}  # counts of iterations, and whether they are many
        builder = self._entry = self._nest.builder([], function.start())
        self._on_entry = Estimates(builder, code, at_hand(builder, example.__contains__))
        self._in_example = Estimates(self._nest.builder([], builder.loc), code, self._given)

    def _given(self, value: Value, axis: int) -> Value | None:
        if (given := self._example.get(value)) is None:
            return None
        return const(given.shape[axis] if value.type.is_array else int(given))

    def run(self, repeats: bool) -> bool:
        """False if the function is best left as it was."""
        function, builder = self._nest.function, self._entry
        loops = Loops(function)
        for block in function.blocks:
            in_loop = loops.loop_of[block] is not loops.root
            block.instructions[:-1] = self._visit(block.instructions[:-1], repeats or in_loop)
        for count, is_many in self._guards.items():
            fits = builder.cmp("ge" if is_many else "lt", count, _MANY)
            builder.emit(ops.check, fits, error="ValueError", message="other sizes", misfit=True)
        if not (self._has_changed or self._guards):
            return False
        function.entry.instructions[:0] = builder.block.instructions
        Flattening(function)
        return True

    def _visit(self, body: Body, repeats: bool) -> Body:
        changed: Body = []
        for instruction in body:
            if isinstance(instruction, For) and (code := self._share(instruction, repeats)):
                changed += code
                continue
            changed.append(instruction)
            if isinstance(instruction, Compound) and not _is_cold(instruction):
                for arm in instruction.arms:
                    arm.body = self._visit(arm.body, repeats or isinstance(instruction, For))
        return changed

    def _share(self, loop: For, repeats: bool) -> Body | None:
        """What takes its place. None if the loops inside it are to be tried."""
        code: Body = []
        builder, own = self._nest.builder(code, loop.loc), defined_in(loop)
        each = Estimates(builder, [loop], at_hand(builder, lambda v: v not in own)).work(loop)
        cost = each.value if isinstance(each, Const) else float("inf")
        try:
            count = loop.count.value if isinstance(loop.count, Const) else None
            if is_short(loop) or (count is not None and count * cost < ops.LONG_LOOP):
                raise Sequential("it is short")
            if not repeats and _only_moves(loop):
                raise Sequential("it only fills or copies memory, once")
            sharing = find_sharing(self._nest, loop, self._uses)
            if any(cost < _CHEAPEST_TERM * total.terms for total in sharing.totals):
                raise Sequential("most of its time goes on a total, whose order is fixed")
        except Sequential as obstacle:
            self._pass.remark(loop.loc, f"on one thread: {obstacle}")
            return None
        if repeats and not self._has_many_iterations(loop):
            self._pass.remark(loop.loc, "on one thread: it runs often, and is not known to be long")
            return [loop]
        self._pass.remark(loop.loc, f"shared among threads{_caveats(sharing)}")
        self._has_changed = True
        return code + outline(self._module, self._nest, loop, sharing, each)

    def _has_many_iterations(self, loop: For) -> bool:
        count, example = self._on_entry.iterations(loop), self._in_example.iterations(loop)
        assert isinstance(example, Const)
        is_many: bool = example.value >= _MANY
        if not isinstance(count, Const):
            self._guards[count] = is_many
        return is_many


def _only_moves(loop: For) -> bool:
    """Such a loop gains too little to pay for compiling one more function."""
    return all(
        i.op in (ops.get, ops.set_) or (i.op is ops.add and i.result.type is I64) for i in loop.body
    )


def _is_cold(compound: Compound) -> bool:
    """A branch that calls Python is not worth the time to compile more functions."""
    calls_python = any(i.op is ops.callback for arm in compound.arms for i in arm.body)
    return is_fallback(compound) or (calls_python and not isinstance(compound, For))


def _caveats(sharing: Sharing) -> str:
    notes = {
        ", with a total added up afterwards": sharing.totals,
        ", each adding to copies of arrays": sharing.private,
        ", with neighbours kept apart": sharing.reach,
    }
    return "".join(note for note, applies in notes.items() if applies)
