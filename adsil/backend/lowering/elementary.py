"""Calls of the math library, and the vector forms that LLVM may use instead in a loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial

from adsil.backend import machine
from adsil.backend.lowering import vector_math
from adsil.backend.lowering.body import BodyWriter
from adsil.backend.lowering.unit import Output
from adsil.ir.ops.elementary import TANH_TAIL
from adsil.ir.types import F64, ScalarType

INSTRUCTIONS = {"sqrt", "floor", "ceil", "trunc", "rint", "copysign"}
_INTRINSICS = {*INSTRUCTIONS, "sin", "cos", "exp", "log", "pow"}
_PURE = "nounwind willreturn speculatable memory(none)"  # nobody reads errno
_INSTRUCTION_SETS = {8: "e", 4: "d", 2: "b"}  # as the x86 vector ABI names them, by doubles


def call_function(writer: BodyWriter, name: str, type: ScalarType, operands: Sequence[str]) -> str:
    """Call a function of floats. `name` is that of its version for doubles in C."""
    output, t, variants = writer.output, type.llvm, ""
    if name in (INSTRUCTIONS if writer.uses_fast_isel else _INTRINSICS):
        symbol = f"llvm.{name}.{type}"
        callee = f"@{symbol}"
    else:
        symbol = name if type is F64 else f"{name}f"
        callee = writer.callee(f"@{symbol}")
        types = ", ".join([t] * len(operands))
        output.require(symbol, lambda: f"declare {t} @{symbol}({types}) {_PURE}")
    if name not in INSTRUCTIONS and writer.hints.may_vectorise(writer.block):
        writer.hints.note_call(writer.block)
        variants = _vector_variants(output, name, type, symbol, len(operands))
    arguments = ", ".join(f"{t} {operand}" for operand in operands)
    return writer.let(f"call {t} {callee}({arguments}){variants}")


def call_tanh_slope(writer: BodyWriter, type: ScalarType, operands: Sequence[str]) -> str:
    """Only in the tail, which is rare, does it pay for an exponential."""
    output, t, symbol, variants = writer.output, type.llvm, f"adsil.tanh_slope.{type}", ""
    text = f"""define internal {t} @{symbol}({t} %x, {t} %y) {_PURE} {machine.tuning()} {{
  %size = call {t} @llvm.fabs.{type}({t} %y)
  %is_far = fcmp ogt {t} %size, {TANH_TAIL}
  br i1 %is_far, label %far, label %near
near:
  %square = fmul {t} %y, %y
  %rest = fsub {t} 1.0, %square
  ret {t} %rest
far:
  %distance = call {t} @llvm.fabs.{type}({t} %x)
  %exponent = fmul {t} %distance, -2.0
  %decay = call {t} @llvm.exp.{type}({t} %exponent)
  %grown = fadd {t} %size, 1.0
  %factor = fmul {t} %grown, %grown
  %slope = fmul {t} %decay, %factor
  ret {t} %slope
}}"""
    output.require(symbol, lambda: text)
    if writer.hints.may_vectorise(writer.block):
        variants = _vector_variants(output, "tanh_slope", type, symbol, 2)
    arguments = ", ".join(f"{t} {operand}" for operand in operands)
    # The vectoriser must still find the call.
    return writer.let(f"call {t} @{symbol}({arguments}){variants and ' noinline'}{variants}")


@cache
def _in_libmvec(symbol: str) -> bool:
    library = machine.vector_library()
    return library is not None and hasattr(library, symbol)


def _vector_variants(output: Output, name: str, type: ScalarType, symbol: str, count: int) -> str:
    """The attribute that tells the vectoriser what it may call."""
    found = []
    for lanes, variant in vector_forms(output, name, type, count).items():
        output.kept[f"@{variant}"] = None
        found.append(f"_ZGV_LLVM_N{lanes}{'v' * count}_{symbol}({variant})")
    return f' "vector-function-abi-variant"="{",".join(found)}"' if found else ""


def vector_forms(output: Output, name: str, type: ScalarType, count: int) -> dict[int, str]:
    """The functions that do it for several lanes, by the number of those."""
    found = {}
    widest = machine.vector_lanes()
    narrowest = 4 if type is F64 else 2  # singles beside doubles fill only half a register
    for words in (widest, widest // 2) if widest > narrowest else (widest,):
        lanes, suffix = words * 64 // type.bits, "" if type is F64 else "f"
        variant = f"_ZGV{_INSTRUCTION_SETS[words]}N{lanes}{'v' * count}_{name}{suffix}"
        if name in vector_math.FUNCTIONS and (type is F64 or not _in_libmvec(variant)):
            variant, attributes = f"adsil.{name}.{lanes}", f"{_PURE} {machine.tuning()}"
            output.require(
                variant, partial(vector_math.definition, name, variant, lanes, count, attributes)
            )
            if type is not F64:
                variant, wide = f"{variant}.f32", variant
                text = vector_math.in_doubles(variant, wide, lanes, count, attributes)
                output.require(variant, partial(str, text))
        elif _in_libmvec(variant):
            vector = f"<{lanes} x {type.llvm}>"
            text = f"declare {vector} @{variant}({', '.join([vector] * count)}) {_PURE}"
            output.globals[variant] = text
            if name == "log10" and type is F64:
                variant, rough = f"adsil.log10.{lanes}", variant
                text = vector_math.snapped(variant, rough, lanes, f"{_PURE} {machine.tuning()}")
                output.require(variant, partial(str, text))
        else:
            continue
        found[lanes] = variant
    return found
