"""`exp` and `tanh` on vectors, without a table, for LLVM to put in line.

The C library's make a loop spill its registers, and leave large arguments to scalar code.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from adsil.backend.text import double
from adsil.ir.ops.elementary import TANH_TAIL

_Operand = str | float

_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # so that its multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52  # adding this leaves the nearest integer in the low bits
_BIAS, _FRACTION_BITS = 1023, 52

# (exp(r) - 1 - r) / r**2 for |r| < 0.3467: its Taylor series, economised by Chebyshev polynomials.
_SERIES = (
    0.5000000000000001,
    0.1666666666666667,
    0.04166666666662403,
    0.008333333333326119,
    0.0013888888917260632,
    0.0001984126987487566,
    2.4801521223491958e-05,
    2.7557255330683724e-06,
    2.762012275502573e-07,
    2.5105245845597674e-08,
)


class _Code:
    """Straight-line LLVM text on vectors. A Python number stands for itself in every lane."""

    def __init__(self, lanes: int) -> None:
        self.floats, self._words = f"<{lanes} x double>", f"<{lanes} x i64>"
        self._lanes = lanes
        self.lines: list[str] = []

    def _let(self, text: str) -> str:
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return f"%t{len(self.lines) - 1}"

    def _spell(self, operand: _Operand) -> str:
        if isinstance(operand, float):
            return f"splat (double {double(operand)})"
        return operand if isinstance(operand, str) else f"splat (i64 {operand})"

    def op(self, name: str, a: _Operand, b: _Operand) -> str:
        type = self.floats if name.startswith("f") else self._words
        return self._let(f"{name} {type} {self._spell(a)}, {self._spell(b)}")

    def call(self, name: str, *operands: _Operand) -> str:
        listed = ", ".join(f"{self.floats} {self._spell(operand)}" for operand in operands)
        return self._let(f"call {self.floats} @llvm.{name}.v{self._lanes}f64({listed})")

    def fma(self, a: _Operand, b: _Operand, c: _Operand) -> str:
        return self.call("fmuladd", a, b, c)

    def where(self, test: str, yes: _Operand, no: _Operand) -> str:
        choices = f"{self.floats} {self._spell(yes)}, {self.floats} {self._spell(no)}"
        return self._let(f"select <{self._lanes} x i1> {test}, {choices}")

    def return_unless_any(self, test: str, value: str) -> None:
        lanes = self._lanes
        some = self._let(f"call i1 @llvm.vector.reduce.or.v{lanes}i1(<{lanes} x i1> {test})")
        self.lines += [f"br i1 {some}, label %some, label %none", "none:"]
        self.lines += [f"ret {self.floats} {value}", "some:"]

    def bits(self, value: str) -> str:
        return self._let(f"bitcast {self.floats} {value} to {self._words}")

    def power_of_two(self, biased_exponent: str) -> str:
        bits = self.op("shl", biased_exponent, _FRACTION_BITS)
        return self._let(f"bitcast {self._words} {bits} to {self.floats}")

    def polynomial(self, x: str, terms: Sequence[_Operand]) -> str:
        """Pairwise (Estrin's scheme), which is a shorter chain than Horner's."""
        while len(terms) > 1:
            pairs = [self.fma(b, x, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = [*pairs, *terms[2 * len(pairs) :]], self.op("fmul", x, x)
        return str(terms[0])


def _reduce(code: _Code, x: str, bias: int) -> tuple[str, str]:
    """With exp(x) = 2**k * (1 + q): a word that ends in k + bias, and q."""
    rounded = code.fma(x, 1 / math.log(2), _ROUNDER + bias)
    k = code.op("fsub", rounded, _ROUNDER + bias)
    r = code.fma(k, -_LN2_LOW, code.fma(k, -_LN2_HIGH, x))
    series = code.polynomial(r, _SERIES)
    return code.bits(rounded), code.fma(code.op("fmul", r, r), series, r)


def _at_least(code: _Code, x: str, low: float) -> str:
    return code.where(code.op("fcmp ogt", low, x), low, x)  # NaN stays


def _exp(code: _Code, x: str) -> str:
    x = _at_least(code, code.where(code.op("fcmp olt", 710.0, x), 710.0, x), -746.0)
    exponent, q = _reduce(code, x, 2 * _BIAS)
    half = code.op("lshr", exponent, 1)  # in two steps, which overflow and underflow as they should
    first = code.power_of_two(half)
    return code.op(
        "fmul", code.fma(q, first, first), code.power_of_two(code.op("sub", exponent, half))
    )


def _tanh(code: _Code, x: str) -> str:
    exponent, q = _reduce(
        code, _at_least(code, code.op("fmul", code.call("fabs", x), -2.0), -80.0), _BIAS
    )
    scale = code.power_of_two(exponent)
    expm1 = code.fma(scale, q, code.op("fsub", scale, 1.0))
    return code.call("copysign", code.op("fdiv", expm1, code.op("fadd", expm1, 2.0)), x)


def _tanh_slope(code: _Code, x: str, y: str) -> str:
    size, near = code.call("fabs", y), code.op("fsub", 1.0, code.op("fmul", y, y))
    is_far = code.op("fcmp ogt", size, TANH_TAIL)
    code.return_unless_any(is_far, near)
    decay, grown = (
        _exp(code, code.op("fmul", code.call("fabs", x), -2.0)),
        code.op("fadd", size, 1.0),
    )
    return code.where(is_far, code.op("fmul", decay, code.op("fmul", grown, grown)), near)


FUNCTIONS: dict[str, Callable[..., str]] = {"exp": _exp, "tanh": _tanh, "tanh_slope": _tanh_slope}


def definition(name: str, symbol: str, lanes: int, count: int, attributes: str) -> str:
    code, params = _Code(lanes), ["%x", "%y"][:count]
    result = FUNCTIONS[name](code, *params)
    listed = ", ".join(f"{code.floats} {param}" for param in params)
    heading = f"define internal {code.floats} @{symbol}({listed}) alwaysinline {attributes} {{"
    return "\n".join([heading, *code.lines, f"ret {code.floats} {result}", "}"])


def snapped(symbol: str, callee: str, lanes: int, attributes: str) -> str:
    """A result within an ulp of a whole number is that, so that `floor(log10(0.1))` is -1."""
    code = _Code(lanes)
    code.lines.append(f"%y = call {code.floats} @{callee}({code.floats} %x)")
    whole = code.call("rint", "%y")
    gap, ulp = code.op("fsub", "%y", whole), code.op("fmul", code.call("fabs", whole), 2.0**-52)
    result = code.where(code.op("fcmp ole", code.call("fabs", gap), ulp), whole, "%y")
    heading = f"define internal {code.floats} @{symbol}({code.floats} %x) {attributes} {{"
    return "\n".join([heading, *code.lines, f"ret {code.floats} {result}", "}"])


def in_doubles(symbol: str, callee: str, lanes: int, count: int, attributes: str) -> str:
    """A function of singles, by way of the one for doubles."""
    singles, doubles, params = f"<{lanes} x float>", f"<{lanes} x double>", ["%x", "%y"][:count]
    listed = ", ".join(f"{singles} {param}" for param in params)
    return "\n".join(
        [
            f"define internal {singles} @{symbol}({listed}) alwaysinline {attributes} {{",
            *(f"{param}.wide = fpext {singles} {param} to {doubles}" for param in params),
            f"%r = call {doubles} @{callee}({', '.join(f'{doubles} {p}.wide' for p in params)})",
            f"%narrow = fptrunc {doubles} %r to {singles}",
            f"ret {singles} %narrow",
            "}",
        ]
    )
