"""The implicit function theorem, as steps of Newton's method that do not move the solution.

At a root, with the exact Jacobian, each step makes one more order of derivatives right.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adsil.api.derivatives import stop_gradient
from adsil.api.staging.packing import pack
from adsil.api.staging.transforms import job_of
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PyValue
from adsil.frontend.foreign.routines import routine
from adsil.frontend.library.linalg.elimination import inverse
from adsil.frontend.library.primitives import Array, Number
from adsil.ir.build import vectors
from adsil.ir.errors import DerivativeError
from adsil.ir.module import Value
from adsil.solvers.models import Model, counted, order, primitive, search, tangent

FAILED = "the solver failed, so its result has no derivative"
SINGULAR = "the solution is singular or lies on a jump, so it has no derivative"

_DOUBTFUL_CONDITION, _SINGULAR_CONDITION = 1e3, 1e14
_CONTRACTION = 0.15  # of Newton's step, which at a multiple root is at least a quarter
_NEGLIGIBLE, _TINY = 1e-7, 1e-10


def graft(value: Array, like: Array) -> Array:
    """`value`, with the derivatives of `like` added to its own."""
    return value + (like - stop_gradient(like))


def _is_derivative(number: Number) -> Any:
    return number != 0 or not np.signbit(number)


def _floats_of(ctx: Context, value: Any) -> list[Value]:
    found = value.captures if type(value) is Model else pack(ctx, value).values
    return [part for part in found if part.type.holds_floats]


@primitive
def undefined(ctx: Context, dependence: Any, message: str) -> PyValue:
    """Zero. A derivative that comes through it from these numbers or models is an error."""

    @routine("zero")
    def no_derivative(x: Number) -> tuple[Number]:
        return (0.0,)

    @no_derivative.tangent
    def _push(d_x: Number) -> tuple[Number]:
        if _is_derivative(d_x):
            raise DerivativeError(message)
        return (-0.0,)

    @no_derivative.pullback
    def _pull(d_zero: Number) -> tuple[Number]:
        if _is_derivative(d_zero):
            raise DerivativeError(message)
        return (-0.0,)

    job_of(ctx).exact = True  # the fast variant does not keep the sign of a zero
    parts = dependence if type(dependence) is tuple else (dependence,)
    values = [value for part in parts for value in _floats_of(ctx, part)]
    joined = ctx.array(vectors.join(ctx.builder, values), dense=True)
    results: Any = ctx.call(no_derivative, [ctx.call(np.sum, [joined])])
    return results[0]


def refused(model: Any, x: Array) -> Array:
    """For a model with no derivative in `x`: if `x` needs one, the error is at the model's line."""
    for _ in range(2):
        x = x + undefined(model(x), SINGULAR)
    return x


def jacobian(pushed: Any, x: Array) -> Array:
    """Of a square system, from its `tangent`."""
    matrix = np.empty((len(x), len(x)))
    for column in counted(len(x)):
        unit = np.zeros(len(x))
        unit[column] = 1.0
        matrix[:, column] = pushed(x, unit)[1]
    return matrix


def _times(matrix: Array, x: Array) -> Array:
    return matrix @ x if np.ndim(matrix) == 2 else matrix * x


def _size(x: Array) -> Number:
    return np.max(np.abs(x), initial=0.0) if np.ndim(x) else abs(x)


def _linearise(pushed: Any, x: Array, converged: Any, is_system: bool) -> tuple[Array, int]:
    """The inverse of the Jacobian, and 0 at a simple root, 1 after a failure, or else 2.

    A solver may report failure on a root that it cannot improve, or success where there is none.
    So this tries one step of Newton's method.
    """
    residual, slope = pushed(x, x * 0.0 + 1.0)
    if is_system:
        slope = jacobian(pushed, x)
        inverted = inverse(slope)
        condition = np.sum(np.abs(inverted.T * slope))  # the same in any units
    else:
        inverted = 1.0 / slope
        condition = _size(inverted * slope)
    step = _times(inverted, residual)
    is_negligible = _size(step / (_NEGLIGIBLE * np.abs(x) + _TINY)) <= 1.0
    if not (converged or is_negligible):
        return inverted, 1
    if not condition < _SINGULAR_CONDITION:
        return inverted, 2
    if _size(step) == 0.0:
        return inverted, 0
    if is_system and condition > _DOUBTFUL_CONDITION:  # as beside a whole curve of solutions
        drift = np.sum(inverted.T * jacobian(pushed, x - step)) - len(x)
        if not abs(drift) < 0.5:
            return inverted, 2
    residual, change = pushed(x - step, step)
    if _size(_times(inverted, residual)) <= _CONTRACTION * _size(step):
        return inverted, 0
    is_linear = _size(_times(inverted, change) - step) <= _CONTRACTION * _size(step)
    return inverted, 0 if is_negligible and is_linear else 2


def follow_root(residual: Any, x: Array, converged: Any, is_system: bool = False) -> Array:
    """`x`, with the derivatives of the root of a model. Unless `is_system`, entries are apart."""
    if not order():
        return x
    pushed = tangent(residual, 0)
    if pushed is None:
        return refused(residual, x)
    inverted, fault = search(_linearise, pushed, x, converged, is_system)
    for _ in range(order()):
        error = residual(x)
        if fault == 0:
            x = x - _times(inverted, error - stop_gradient(error))
        elif fault == 1:
            x = x + undefined((error, residual), FAILED)
        else:
            x = x + undefined((error, residual), SINGULAR)
    return x
