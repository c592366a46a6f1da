"""Calls of ufuncs, and other functions of each element: promotion, broadcasting, `out`, `where`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from adsil.frontend.arrays import build, primitives, scalar_ufuncs
from adsil.frontend.arrays.array import Array
from adsil.frontend.arrays.build import Operand, element_of, shape_of
from adsil.frontend.arrays.conversion import as_array, operand
from adsil.frontend.arrays.fusion.emitter import Emitter
from adsil.frontend.arrays.miscast import marked
from adsil.frontend.arrays.promotion import depends_on_class, for_each_class, for_loop, promoted
from adsil.frontend.arrays.scalar_ufuncs import Rule
from adsil.frontend.arrays.sizes import Shape, sizes_of
from adsil.frontend.core import dtypes, registry, values
from adsil.frontend.core.context import Context
from adsil.frontend.core.exceptions import throw
from adsil.frontend.core.refusals import require
from adsil.frontend.core.registry import dispatches, intrinsic
from adsil.frontend.core.values import PyValue, Refusal, Scalar
from adsil.frontend.python import calls
from adsil.frontend.python.objects import containers
from adsil.frontend.python.objects.data import has_dropped_mask
from adsil.ir import ops
from adsil.ir.module import ZEROS, Const, Value
from adsil.ir.types import F64, I1, Type

_KEEPING_INTEGERS = (
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.power, np.square),
    *(np.negative, np.positive, np.absolute, np.sign, np.maximum, np.minimum),
)
# On a masked array, these mask what lies outside their domain.
_MASKING = (
    *(np.divide, np.floor_divide, np.remainder, np.fmod, np.power, np.sqrt, np.log, np.log2),
    *(np.log10, np.arcsin, np.arccos, np.arccosh, np.arctanh),
)
_MASKED = (
    "this result is not finite, and NumPy masks that if it comes of a masked array",
    "use the masked array's filled() or its compressed()",
)
_NO_ROOM = "operands of shape {} cannot be broadcast to the output's shape {}"


def broadcast_shape(ctx: Context, operands: Sequence[Operand]) -> Shape:
    return sizes_of(ctx).broadcast([o.shape for o in operands if isinstance(o, Array)])


def _described(operands: Sequence[Operand]) -> list[Value | Type]:
    return [o.element if isinstance(o, Array) else o for o in operands]


def apply_rule(
    ctx: Context, rule: Rule, operands: Sequence[Operand], shape: Shape | None = None
) -> Operand:
    """The rule on each element. If `shape` is given, the operands are known to fit it."""
    scalars = [o for o in operands if isinstance(o, Value)]
    if len(scalars) == len(operands):
        return rule.apply(Emitter(ctx.builder, {}), [*scalars, *rule.captures])
    shape = broadcast_shape(ctx, operands) if shape is None else shape
    apply, type, cost, captures, may_fail = rule
    return build.mapped(ctx, shape, operands, type, apply, cost, captures, may_fail)


def compute(
    ctx: Context, ufunc: np.ufunc, operands: Sequence[Operand], shape: Shape | None = None
) -> list[Operand]:
    scalars = [o for o in operands if isinstance(o, Value)]
    if len(scalars) < len(operands):
        shape = broadcast_shape(ctx, operands) if shape is None else shape
        found = (
            scalar_ufuncs.body_for(ctx, ufunc, _described(operands), k) for k in range(ufunc.nout)
        )
        return [apply_rule(ctx, rule, operands, shape) for rule in found]
    loop = dtypes.loop_of(ctx, ufunc, [value.type for value in scalars])
    if rule := scalar_ufuncs.native(ufunc, loop):
        if loop[0].is_differentiable and all(isinstance(value, Const) for value in scalars):
            with np.errstate(all="ignore"):
                return [ctx.ir(ufunc(*(values.scalar_of(value, True) for value in scalars)))]
        return [apply_rule(ctx, rule, scalars)]
    args = [
        values.scalar_of(dtypes.cast(ctx.builder, value, type), numpy=True)
        for value, type in zip(scalars, loop, strict=False)
    ]
    given = scalar_ufuncs.scalar_function(ctx, ufunc)(args)
    results = (
        [given]
        if ufunc.nout == 1
        else [containers.get_item(ctx, given, k) for k in range(ufunc.nout)]
    )
    types = loop[ufunc.nin :]
    return [dtypes.cast(ctx.builder, ctx.ir(r), t) for r, t in zip(results, types, strict=True)]


def choose(ctx: Context, condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
    type = dtypes.promote(element_of(if_true), element_of(if_false))

    def apply(e: Emitter, x: Sequence[Value]) -> Value:
        return e.op(ops.select, e.cast(x[0], I1), e.cast(x[1], type), e.cast(x[2], type))

    return apply_rule(ctx, Rule(apply, type), [condition, if_true, if_false])


def output_array(ctx: Context, out: PyValue) -> Array:
    if not isinstance(out, Array):
        throw(ctx, TypeError, "return arrays must be of ArrayType")
    build.require_writable(ctx, out, "output array")
    return out


def deliver(ctx: Context, value: Operand, out: PyValue) -> PyValue:
    """The result of a function that takes `out`, which must have just the result's shape."""
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is None:
        return build.result(ctx, value)
    sizes, target = sizes_of(ctx), output_array(ctx, out)
    if target.rank != len(shape_of(value)):
        throw(ctx, ValueError, "the output array has the wrong number of dimensions")
    for size, wanted in zip(target.shape, shape_of(value), strict=True):
        message = "the output array has an axis of size {} where the result's has size {}"
        sizes.check(sizes.equal(size, wanted), ValueError, message, size, wanted)
    _require_room(ctx, "the", element_of(value), target.element)
    build.assign(ctx, target, value)
    return out


def _require_room(ctx: Context, name: str, type: Type, target: Type) -> None:
    if not dtypes.can_cast(type, target):
        source, wanted = dtypes.DTYPES[type], dtypes.DTYPES[target]
        message = f"Cannot cast {name} output from {source!r} to {wanted!r}"
        throw(ctx, TypeError, f"{message} with casting rule 'same_kind'")


def call(
    ctx: Context,
    ufunc: np.ufunc,
    args: Sequence[Any],
    out: Any = None,
    where: PyValue = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> PyValue:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise Refusal(f"{ufunc.__name__} takes {ufunc.nin} operands, not {len(args)}")
    if (place := depends_on_class(args[: ufunc.nin])) is not None:
        again = partial(call, ctx, ufunc, out=out, where=where, dtype=dtype, casting=casting)
        return for_each_class(ctx, args, place, again)
    wanted = None if dtype is None else dtypes.parse(ctx, dtype, F64)
    operands = for_loop(ctx, ufunc, args[: ufunc.nin], wanted, ctx.constant(casting, "casting"))
    outs = [*args[ufunc.nin :], *(out if isinstance(out, tuple) else [out])]
    outs = [*outs, *[None] * ufunc.nout][: ufunc.nout]
    mask = None if where is True else operand(ctx, where)
    if mask is not None and element_of(mask) is not I1:
        throw(ctx, TypeError, "`where` must be an array of booleans")
    shape = next((output_array(ctx, given).shape for given in outs if given is not None), None)
    if shape is not None:
        for source in (*operands, mask):
            if isinstance(source, Array):
                _require_fit(ctx, source.shape, shape)
    if outs[0] is operands[0] and mask is None and _accumulate(ctx, ufunc, outs[0], operands[-1]):
        return outs[0]
    results = []
    values = compute(ctx, ufunc, operands, shape)
    for value, target in zip(values, outs, strict=True):
        if target is not None and ctx.constant(casting, "casting") != "unsafe":
            _require_room(ctx, f"ufunc '{ufunc.__name__}'", element_of(value), target.element)
        if mask is not None:
            rest = ZEROS[element_of(value)] if target is None else operand(ctx, target)
            value = choose(ctx, mask, value, rest)
        if target is not None:
            _require_fit(ctx, shape_of(value), output_array(ctx, target).shape)
            build.assign(ctx, target, value)
        if isinstance(value, Array) and ufunc in _MASKING and has_dropped_mask(ctx):
            require(ctx, ctx.call(np.all, [ctx.call(np.isfinite, [value])]), Refusal(*_MASKED))
        if wanted is None and ufunc in _KEEPING_INTEGERS:
            value = marked(ctx, value, args[: ufunc.nin])
        results.append(build.result(ctx, value) if target is None else target)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _accumulate(ctx: Context, ufunc: np.ufunc, target: Any, term: Operand) -> bool:
    """Do `+=` or `-=` of arrays so that the pullback need not write the target's derivative."""
    if ufunc not in (np.add, np.subtract) or target.element is not F64 or ctx.options.keep_named:
        return False
    if not isinstance(term, Array):
        return False
    term = cast(ctx, term, F64)
    (signed,) = [term] if ufunc is np.add else compute(ctx, np.negative, [term])
    build.assign(ctx, target, signed, ops.accumulate)
    return True


def _require_fit(ctx: Context, shape: Shape, target: Shape) -> None:
    if len(shape) > len(target):
        throw(ctx, ValueError, "an operand has more dimensions than the output array")
    sizes_of(ctx).require_fit(shape, target, _NO_ROOM)


def cast(ctx: Context, value: Operand, type: Type) -> Operand:
    if isinstance(value, Array):
        return build.converted(ctx, value, type)
    return dtypes.cast(ctx.builder, value, type)


@dispatches(np.ufunc)
def _dispatch(
    ctx: Context, ufunc: np.ufunc, args: Sequence[PyValue], kwargs: dict[str, PyValue]
) -> PyValue:
    if ufunc.nin == len(args) == 1 and type(args[0]) is Scalar and not kwargs:  # as in np.sin(x)
        results = [build.result(ctx, value) for value in compute(ctx, ufunc, [args[0].value])]
        return results[0] if ufunc.nout == 1 else tuple(results)
    if ufunc.signature is not None:  # not a function of scalars: matmul, vecdot
        entry = registry.lookup(ufunc)
        if entry is None:
            raise Refusal(f"cannot compile numpy.{ufunc.__name__}")
        return calls.invoke(ctx, entry, args, kwargs)
    for name in kwargs.keys() - {"out", "where", "dtype", "casting"}:
        raise Refusal(f"cannot compile {ufunc.__name__} with `{name}`", "leave it out")
    return call(ctx, ufunc, args, **kwargs)


@intrinsic(np.ufunc.outer)
def _outer(ctx: Context, ufunc: np.ufunc, a: PyValue, b: PyValue, **options: PyValue) -> PyValue:
    left, right = as_array(ctx, a), as_array(ctx, b)
    left = build.rearranged(ctx, left, [*range(left.rank), *[None] * right.rank])
    return _dispatch(ctx, ufunc, [left, right], options)


@intrinsic(np.where)
def _where(ctx: Context, condition: PyValue, *choices: PyValue) -> PyValue:
    if not choices:
        return ctx.call(np.nonzero, [condition])
    if len(choices) != 2:
        throw(ctx, ValueError, "either both or neither of x and y should be given")
    if (place := depends_on_class(choices)) is not None:
        return for_each_class(ctx, choices, place, lambda pair: _where(ctx, condition, *pair))
    chosen = choose(ctx, operand(ctx, condition), *promoted(ctx, choices))
    return marked(ctx, chosen, choices) if isinstance(chosen, Array) else build.copied(ctx, chosen)


@intrinsic(primitives.elementwise)
def _elementwise(ctx: Context, function: Any, *args: PyValue) -> PyValue:
    operands = promoted(ctx, args)
    if not any(isinstance(o, Array) for o in operands):
        value = ctx.call(function, [build.result(ctx, o) for o in operands])
        return build.result(ctx, operand(ctx, value))
    rule = scalar_ufuncs.staged(
        ctx, lambda xs: scalar_of(ctx, ctx.call(function, xs)), _described(operands)
    )
    return apply_rule(ctx, rule, operands)


def scalar_of(ctx: Context, value: PyValue, type: Type | None = None) -> Value:
    found = operand(ctx, value, type)
    if isinstance(found, Array):
        raise Refusal("the function must give one number for each element")
    return found
