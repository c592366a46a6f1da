"""Writes a guided function's log, in such a way that its loops can still be vectorised."""

from __future__ import annotations

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.build import arrays
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Function, Module, Value, const
from adsil.passes.autodiff.slopes.formulas import Editor, load, store
from adsil.passes.autodiff.slopes.sites import SERIAL
from adsil.passes.autodiff.terms import Term


def postpone_notes(function: Function, log: Value) -> None:
    """What an arm in a loop adds waits for the end of the iteration, where `promote` finds it."""
    loops, editor = Loops(function), Editor(function)
    for loop in loops.loops:
        if loop.children or not loops.counter(loop):
            continue
        code = [(block, i) for block in loops.blocks(loop) for i in block.instructions]
        if any(i.op.opaque for _, i in code):  # a call into Python that fails is blamed by the log
            continue
        latch, held = loop.latches[0][0], dict[Value, Value]()
        for block, note in code:
            is_note = note.op is ops.accumulate and note.operands[0] is log
            is_unread = is_note and note.operands[1] is not const(SERIAL)
            if is_unread and not loops.flow.dominates(block, latch):
                _, entry, weight = note.operands
                if entry not in held:
                    held[entry] = editor.variable(const(0.0))
                builder = editor.before(note)
                total = load(builder, held[entry]) + Term(builder, weight)
                note.op, note.operands, note.attrs = ops.set_, [held[entry], total.value], {}
        builder = editor.before(latch.terminator)
        for entry, variable in held.items():
            builder.write(log, entry, load(builder, variable).value, op=ops.accumulate)
            store(variable, Term(builder, const(0.0)))
    editor.finish()


def with_own_log(module: Module, function: Function, position: int) -> Function:
    """It writes the log only as it ends, so a loop that may fail can count in registers."""
    builder = wrapper(module, function, "logged", function.params)
    builder.function.attrs["distinct"] = True
    args = list(builder.function.params)
    log, args[position] = args[position], arrays.copy_of(builder, args[position])
    results = builder.call(function, args)
    arrays.transfer(builder, ops.set_, log, args[position])
    return finish(builder, results)
