"""What the library needs of the compiler, beyond the array primitives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from adsil.frontend.arrays.primitives import elementwise
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.opaque import in_python
from adsil.frontend.core.registry import intrinsic, primitive, replaces
from adsil.frontend.core.values import PyValue, Refusal, Staged, scalar_of
from adsil.ir import ops
from adsil.ir.types import F64, I1, I64

F = TypeVar("F", bound=Callable[..., Any])

# Anything that NumPy takes for an array, and what it gives back: an array or a scalar.
Array: TypeAlias = Any
Number: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]


def run_now(ctx: Context, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function on constants. What it raises is raised when the program gets here."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, TypeError, ValueError) as error:
        throw(ctx, type(error), str(error).replace("{", "{{").replace("}", "}}"))


def at_compile_time(function: F) -> F:
    """Make the compiler run a function, on constants, instead of compiling it."""

    @intrinsic(function)
    def stage(ctx: Context, *args: Any, **kwargs: Any) -> Any:
        what = "this argument"
        keywords = {name: ctx.constant(value, what) for name, value in kwargs.items()}
        return run_now(ctx, function, *[ctx.constant(arg, what) for arg in args], **keywords)

    return function


@primitive
def python_call(ctx: Context, function: PyValue, *args: PyValue, **options: PyValue) -> PyValue:
    """Have Python make a call. A derivative through it is refused."""
    why = Refusal("here it goes into a call that adsil does not compile")
    return in_python(ctx, function, args, options, why if isinstance(function, type) else None)


def is_literal(number: Number) -> bool:
    """Whether the compiler knows it. The answer may only choose between ways to the same result."""
    return True


@intrinsic(is_literal)
def _is_literal(ctx: Context, number: Number) -> bool:
    return not isinstance(number, Staged)


def _operation(op: ops.Op, *types: Any, **attrs: bool) -> Callable[..., Number]:
    """An IR operation as a function of the subset. It gives a NumPy scalar and never raises."""

    def evaluate(*operands: Number) -> Number:
        assert op.evaluate is not None
        return op.evaluate(*operands)

    @intrinsic(evaluate)
    def stage(ctx: Context, *operands: Number) -> Number:
        values = [ctx.ir(operand, type) for operand, type in zip(operands, types, strict=True)]
        return scalar_of(ctx.builder.op(op, *values, **attrs), numpy=True)

    return evaluate


detach = _operation(ops.detach, F64, anchor=True)  # only for what the result does not depend on
erf = _operation(ops.erf, F64)
erfc = _operation(ops.erfc, F64)
gamma = _operation(ops.gamma, F64)
lgamma = _operation(ops.lgamma, F64)
logb = _operation(ops.logb, F64)
polygamma = _operation(ops.polygamma, I64, F64)
remainder = _operation(ops.floor_mod, I64, I64, unchecked=True)  # the divisor is positive
scale = _operation(ops.scale, F64, F64)
select = _operation(ops.select, I1, F64, F64)
truncate = _operation(ops.to_int, F64, unchecked=True)  # of a number that is known to fit


def detached(a: Array) -> Array:
    """`detach` for each element, so that a test of them is taken as it falls."""
    return np.asarray(a, dtype=float)[()]


@replaces(detached)
def _detached(a: Array) -> Array:
    return elementwise(detach, np.asarray(a, dtype=float))


def as_factorial(y: Number, x: Number) -> Number:
    """`y` is `gamma(x)`, which the C library rounds even where it is a whole number that fits."""
    at, product = detach(x), 1.0
    if not (2.0 < at < 24.0 and at == np.floor(at)):
        return y
    for factor in range(2, truncate(at)):
        product *= factor
    return y + (product - detach(y))


def root_of_squares(total: Array) -> Array:
    """Its slope at 0 is 0, the mean of a kink's two sides."""

    def root(x: Number) -> Number:
        return select(x == 0.0, 0.0, np.sqrt(select(x == 0.0, 1.0, x)))

    return elementwise(root, total)
