"""What an event means, and what a modeller can soundly do about it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from adsil.ir.ops import OPS
from adsil.passes.instrument.blame.columns import GROWTH, VALUE

Kind = Literal["value", "singular", "overflow"]


class Cause(NamedTuple):
    kind: Kind
    message: str
    advice: str


_BRANCH = "give that case a branch of its own, with the value and slope that the model should have"
_ANGLE = (
    "for the angle between vectors, use atan2(norm(cross(u, v)), dot(u, v)), which stays accurate "
    f"when they are parallel; otherwise {_BRANCH}"
)
_ROOT = (
    "if this is a length, use math.hypot or np.linalg.norm, which take the subgradient 0 there; "
    f"if only its square is needed, do not take the root; otherwise {_BRANCH}"
)
_SINGULAR = {
    "sqrt": _ROOT,
    "pow": _ROOT,
    "cbrt": _BRANCH,
    "acos": _ANGLE,
    "asin": _ANGLE,
    "acosh": _BRANCH,
    "atan2": f"a zero vector has no direction, so {_BRANCH}",
}
_CLAMP = "if only rounding took it out of range, clamp it with min or max; otherwise look upstream"
_LOGARITHM = (
    "keep the quantity as a logarithm throughout (np.logaddexp, math.log1p), and skip terms such "
    "as p * log(p) where p is 0"
)
_UNDEFINED = {
    "div": f"the quotient has no value there, so {_BRANCH}",
    **dict.fromkeys(["sqrt", "acos", "asin", "acosh", "pow"], _CLAMP),
    **dict.fromkeys(["log", "log2", "log10", "log1p"], _LOGARITHM),
}
_POLES = ("log", "log2", "log10", "log1p", "atanh", "gamma", "lgamma", "polygamma")
_RESCALE = "work in logarithms, or choose units in which these numbers are nearer to 1"
UNSTABLE = (
    "if this steps a simulation, check that its step is short enough to be stable; if the "
    "system is chaotic, sensitivities do grow without bound, so differentiate over shorter windows"
)
_WORDS = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient", "pow": "power"}
_WORDS["matmul"] = "matrix product"

UNPLACED = Cause("overflow", "the derivative overflows as its terms are summed", _RESCALE)
STEEPEST = Cause(
    "singular",
    "the slope is steepest here, so this is the likeliest cause",
    "check whether these operands are close to the edge of the operation's domain",
)
ROUNDING = (
    "rounding decides this: the operands are within rounding error of where it fails, so they may "
    "be a little off those shown, and a sum in another order may leave the gradient finite"
)


def cause_of(event: int, operation: str, operands: Sequence[float], in_loop: bool) -> Cause:
    subject = f"this {_WORDS[operation]}" if operation in _WORDS else operation
    subject = subject.removeprefix("library.")
    if event == GROWTH:
        if in_loop:
            message = "the derivative overflows here, after growing over many steps"
            return Cause("overflow", message, UNSTABLE)
        return Cause("overflow", f"the derivative overflows in {subject}", _RESCALE)
    if (given := next((x for x in operands if not math.isfinite(x)), None)) is not None:
        message = f"{subject} is given {given}, which no operation made"
        return Cause("value", message, "look for it in the arguments, the data and the constants")
    if operation.endswith("()"):
        if event == VALUE:
            message = f"{subject} returns NaN or infinity going forward"
            return Cause("value", message, "check that its arguments are in its domain")
        if subject != operation:
            advice = "check whether its matrix is singular, or has equal eigenvalues"
            return Cause("singular", f"{subject} has no finite derivative here", advice)
        message = f"the derivative rule of {operation} gives NaN or infinity"
        return Cause("singular", message, "check that rule at these arguments")
    if event == VALUE:
        return _bad_value(operation, subject, operands, in_loop)
    return _steep_slope(operation, subject, operands)


def _bad_value(operation: str, subject: str, operands: Sequence[float], in_loop: bool) -> Cause:
    evaluate = OPS[operation].evaluate
    result = evaluate(*operands) if evaluate else math.inf
    if math.isnan(result) or operation in _POLES or (operation in ("div", "pow") and 0 in operands):
        message = f"{subject} is already {result} going forward"
        if operation.startswith("log") and math.isnan(result):
            return Cause("value", message, "find the line that made its operand negative")
        return Cause("value", message, _UNDEFINED.get(operation, _BRANCH))
    if operation.startswith("exp"):
        advice = "subtract the largest exponent first, or use np.logaddexp"
        return Cause("overflow", f"{subject} overflows going forward", advice)
    if in_loop:
        message = f"{subject} overflows going forward, after growing over many steps"
        return Cause("overflow", message, UNSTABLE)
    return Cause("overflow", f"{subject} overflows going forward", _RESCALE)


def _steep_slope(operation: str, subject: str, operands: Sequence[float]) -> Cause:
    if operation == "pow" and operands[0] < 0:
        message = "a power of a negative base has no derivative in its exponent"
        return Cause("singular", message, "if the exponent is a fixed whole number, make it an int")
    if operation == "atan2" and not any(operands):
        return Cause("singular", "atan2 has no derivative at the origin", _SINGULAR[operation])
    if operation in _SINGULAR and operation != "atan2" and abs(operands[0]) in (0, 1):
        message = f"{subject} has an infinite slope at {operands[0] + 0.0:g}"
        return Cause("singular", message, _SINGULAR[operation])
    return Cause("overflow", f"the slope of {subject} is too large for a float", _RESCALE)
