"""Calls of IR functions and of Python, and the errors that a program raises itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from adsil.backend.lowering.body import BodyWriter, lowers
from adsil.backend.lowering.unit import describe_type, symbol_of
from adsil.backend.lowering.writer import word_count
from adsil.backend.support.language import WORD
from adsil.backend.support.pacing import History, Pace
from adsil.backend.support.records import DROPPABLE, FINAL, MAX_DETAILS, OTHER_SIZES, REPEATABLE
from adsil.backend.text import quote
from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.ir.errors import refusal
from adsil.ir.module import Instruction, Value
from adsil.ir.source import Relocation
from adsil.ir.types import I64, TAPE

_PACE = "@adsil.pace"


def _buffers(writer: BodyWriter, instruction: Instruction) -> tuple[str, str]:
    """Where the operands now are, and where the results will be."""
    before = sum(word_count(value.type) for value in instruction.operands)
    writer.scratch(before + sum(word_count(value.type) for value in instruction.results))
    inputs = writer.spill(instruction.operands)
    return inputs, writer.offset(inputs, before * WORD)


@lowers(ops.call)
def _call(writer: BodyWriter, instruction: Instruction) -> None:
    if writer.recursion and instruction.attrs["callee"] == writer.function.name:
        outputs = writer.scratch(sum(word_count(value.type) for value in instruction.results))
        writer.fuel.hand_over()
        writer.leave_if(writer.recursion.call(instruction, outputs))
        writer.fuel.take_over()
        writer.load_values(outputs, instruction.results)
        return
    callee = quote(symbol_of(instruction.attrs["callee"]))
    if instruction.attrs["callee"] not in writer.output.functions:
        writer.output.globals[callee] = f"declare i1 @{callee}(ptr, ptr, ptr) nounwind"
    inputs, outputs = _buffers(writer, instruction)
    writer.fuel.hand_over()
    if writer.options.threads and "parallel" in instruction.attrs:
        pointers = "%ctx", f"@{callee}", inputs, outputs, _parallel_plan(writer, instruction)
        arguments = (f"ptr {pointer}" for pointer in pointers)
        writer.leave_unless_zero(writer.support("i64", "run_parallel", *arguments, part="parallel"))
    else:
        failed = writer.let(f"call i1 @{callee}(ptr %ctx, ptr {inputs}, ptr {outputs})")
        _leave_from_call(writer, instruction, failed)
    writer.fuel.take_over()
    writer.load_values(outputs, instruction.results)


def _leave_from_call(writer: BodyWriter, call: Instruction, failed: str) -> None:
    callee = writer.unit.module.functions[call.attrs["callee"]]
    if "shared" not in callee.attrs:
        return writer.leave_if(failed)
    as_if_inlined = Relocation(replace(callee.frame, caller=call.loc)).location(callee.start())
    with writer.rarely(failed), writer.nowhere():
        place = writer.unit.place(as_if_inlined)
        writer.support("void", "note_caller", "ptr %ctx", place, effects="cold")
        writer.leave()


def _parallel_plan(writer: BodyWriter, call: Instruction) -> str:
    """The call's timings and attributes, as `support/parallel.py` reads them."""
    joins, private, apart = (call.attrs.get(key, ()) for key in ("joins", "private", "apart"))
    starts = [0, *accumulate(word_count(value.type) for value in call.operands)]
    message = "no memory for the {} bytes that this loop's threads need"
    site = writer.unit.site(call.loc, "MemoryError", message, [I64])
    words = [site, starts[-1], len(joins), len(private), len(apart), call.attrs.get("reach", 0)]
    loops = Loops(writer.unit.module.functions[call.attrs["callee"]]).root.children
    words.append(ops.WIDENED_LANES if any(loop.is_marked("widen") for loop in loops) else 1)
    words += map(ops.JOINS.index, joins)
    for n in (*private, *apart):
        words += starts[n], call.operands[n].type.rank, call.operands[n].type.scalar.size
    name, listed = f"@adsil.plan{site}", ", ".join(f"i64 {word}" for word in words)
    history, rest = f"[{History.BYTES} x i8]", f"[{len(words)} x i64]"
    writer.output.globals |= {
        _PACE: f"{_PACE} = private global [{Pace.BYTES} x i8] zeroinitializer, align 8",
        name: f"{name} = private global {{{history}, ptr, {rest}}} "
        f"{{{history} zeroinitializer, ptr {_PACE}, {rest} [{listed}]}}",
    }
    return name


def _rerun(callback: Instruction) -> int:
    if "pure" in callback.attrs or "observes" in callback.attrs:
        return REPEATABLE
    may_write = "readonly" not in callback.attrs and any(v.type.is_array for v in callback.operands)
    return FINAL if may_write or callback.results else DROPPABLE


@lowers(ops.callback)
def _callback(writer: BodyWriter, instruction: Instruction) -> None:
    host = instruction.attrs["host"]
    if "workers" in instruction.attrs:
        workers = list(map(str, instruction.attrs["workers"]))
        host = {"op": "callback", "host": host, "workers": workers}
    call_host(writer, instruction, host, _rerun(instruction))


def call_host(writer: BodyWriter, instruction: Instruction, host: object, rerun: int) -> None:
    unit, sides = writer.unit, (instruction.operands, instruction.results)
    if any(value.type is TAPE for side in sides for value in side):
        raise refusal(instruction.loc, "a callback cannot take or give a tape")
    types = [[describe_type(value.type) for value in side] for side in sides]
    unit.callbacks.append([unit.place(instruction.loc), host, rerun, *types])
    inputs, outputs = _buffers(writer, instruction)
    arguments = "ptr %ctx", len(unit.callbacks) - 1, f"ptr {inputs}", f"ptr {outputs}"
    writer.leave_unless_zero(writer.support("i64", "callback", *arguments, part="bridge"))
    writer.load_values(outputs, instruction.results)


def _site(writer: BodyWriter, instruction: Instruction, details: Sequence[Value]) -> int:
    if len(details) > MAX_DETAILS:
        raise refusal(instruction.loc, f"a message may show at most {MAX_DETAILS} numbers")
    if writer.options.threads and "misfit" in instruction.attrs:
        return OTHER_SIZES
    error, message = instruction.attrs["error"], instruction.attrs["message"]
    return writer.unit.site(instruction.loc, error, message, [value.type for value in details])


@lowers(ops.raise_)
def _raise(writer: BodyWriter, instruction: Instruction) -> None:
    writer.fail(_site(writer, instruction, instruction.operands), instruction.operands)


@lowers(ops.check)
def _check(writer: BodyWriter, instruction: Instruction) -> None:
    holds, *details = instruction.operands
    if not writer.bounds.covers(instruction) and instruction.may_fail:
        broken = writer.let(f"xor i1 {writer.scalar(holds)}, true")
        writer.fail_if(broken, _site(writer, instruction, details), details)
