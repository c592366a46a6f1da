"""What each ufunc does to scalars. Those that are not here are the library's, in the subset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adsil.frontend.arrays.fusion.emitter import Emitter
from adsil.frontend.arrays.templates import Template
from adsil.frontend.core import dtypes, registry, wrapping
from adsil.frontend.core.context import Context
from adsil.frontend.core.values import PyValue, scalar_of, type_of
from adsil.frontend.python import calls
from adsil.frontend.python.objects import containers
from adsil.frontend.python.objects.unsupported import unsupported
from adsil.ir import ops
from adsil.ir.module import Const, Value
from adsil.ir.types import F64, I1, I64, U64, Type

Apply = Callable[[Emitter, Sequence[Value]], Value]


class Rule(NamedTuple):
    """One result of a ufunc, from operands of any type, followed by `captures`."""

    apply: Apply
    type: Type
    cost: int = 1
    captures: Sequence[Value] = ()
    may_fail: bool = False


def _op(op: ops.Op) -> tuple[Apply, int]:
    return (lambda e, x: e.op(op, *x)), op.cost


def _extremum(op: ops.Op) -> tuple[Apply, int]:
    """Of 0.0 and -0.0 the IR takes the first, and NumPy on x86 the second."""

    def apply(e: Emitter, x: Sequence[Value]) -> Value:
        may_tie = not (isinstance(x[1], Const) and x[1].value)
        return e.op(op, *(x[::-1] if may_tie else x))

    return apply, op.cost


def _compare(predicate: str) -> tuple[Apply, int]:
    def apply(e: Emitter, x: Sequence[Value]) -> Value:
        if x[0].type.is_float:
            return e.builder.cmp(predicate, *x)
        return wrapping.compare(e.builder, predicate, *x)

    return apply, 1


def _wrapped(name: str) -> tuple[Apply, int]:
    return (lambda e, x: wrapping.unary(e.builder, name, x[0])), 1


def _logical(op: ops.Op) -> tuple[Apply, int]:
    return (lambda e, x: e.op(op, *(e.cast(value, I1) for value in x))), 1


def _itself(e: Emitter, x: Sequence[Value]) -> Value:
    return x[0]


def _classify(test: Callable[[Emitter, Value], Value]) -> tuple[Apply, int]:
    return (lambda e, x: test(e, e.cast(x[0], F64))), 2


_SAME_NAME = """sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor
    ceil trunc copysign fmod nextafter"""
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")

_ON_ANY: dict[np.ufunc, tuple[Apply, int]] = {
    np.maximum: _op(ops.max_),
    np.minimum: _op(ops.min_),
    np.positive: (_itself, 0),
    np.conjugate: (_itself, 0),
    np.less: _compare("lt"),
    np.less_equal: _compare("le"),
    np.greater: _compare("gt"),
    np.greater_equal: _compare("ge"),
    np.equal: _compare("eq"),
    np.not_equal: _compare("ne"),
    np.logical_and: _logical(ops.and_),
    np.logical_or: _logical(ops.or_),
    np.logical_xor: _logical(ops.xor),
    np.logical_not: _logical(ops.not_),
    np.bitwise_and: _op(ops.and_),
    np.bitwise_or: _op(ops.or_),
    np.bitwise_xor: _op(ops.xor),
    np.isnan: _classify(lambda e, x: e.builder.cmp("ne", x, x)),
    np.isinf: _classify(lambda e, x: e.builder.cmp("eq", e.op(ops.abs_, x), np.inf)),
    np.isfinite: _classify(lambda e, x: e.builder.cmp("lt", e.op(ops.abs_, x), np.inf)),
    **dict.fromkeys((np.floor, np.ceil, np.trunc), (_itself, 0)),
}
_ON_INTEGERS: dict[np.ufunc, tuple[Apply, int]] = {
    **_ON_ANY,
    np.add: _op(ops.wrapping_add),
    np.subtract: _op(ops.wrapping_sub),
    np.multiply: _op(ops.wrapping_mul),
    np.negative: _wrapped("neg"),
    np.absolute: _wrapped("abs"),
    np.invert: _wrapped("invert"),
    np.square: (lambda e, x: e.op(ops.wrapping_mul, x[0], x[0]), 1),
}
_NATIVE: dict[str, dict[np.ufunc, tuple[Apply, int]]] = {  # by kind of operand
    "f": {
        **_ON_ANY,
        np.maximum: _extremum(ops.max_),
        np.minimum: _extremum(ops.min_),
        np.add: _op(ops.add),
        np.subtract: _op(ops.sub),
        np.multiply: _op(ops.mul),
        np.negative: _op(ops.neg),
        np.absolute: _op(ops.abs_),
        np.square: (lambda e, x: e.op(ops.mul, x[0], x[0]), 1),
        **{getattr(np, name): _op(ops.OPS[name]) for name in _SAME_NAME.split()},
        **{getattr(np, f"arc{name}"): _op(ops.OPS[f"a{name}"]) for name in _INVERSES},
        np.divide: _op(ops.div),
        np.fabs: _op(ops.abs_),
        np.rint: _op(ops.round_),
        np.reciprocal: (lambda e, x: e.op(ops.div, 1.0, x[0]), ops.div.cost),
    },
    "i": _ON_INTEGERS,
    "u": _ON_INTEGERS,
    "b": {
        **_ON_ANY,
        **dict.fromkeys((np.add, np.maximum), _op(ops.or_)),
        **dict.fromkeys((np.multiply, np.minimum), _op(ops.and_)),
        np.absolute: (_itself, 0),
        np.invert: _op(ops.not_),
    },
}

# These mean on arrays what the evaluator makes of the operator on NumPy's scalars.
_OPERATORS = {
    np.power: "pow",
    np.float_power: "pow",
    np.floor_divide: "floordiv",
    np.remainder: "mod",
    np.left_shift: "lshift",
    np.right_shift: "rshift",
}


def _truncated_remainder(a: Any, b: Any) -> Any:
    rest = a % b
    return rest - b if rest and (a < 0) != (b < 0) else rest


def _integer_reciprocal(a: Any) -> Any:
    return np.int64(1.0 / a)


def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


_IN_SUBSET: dict[np.ufunc, Callable[..., Any]] = {
    np.fmod: _truncated_remainder,
    np.reciprocal: _integer_reciprocal,
    np.divmod: _divmod,
}


def scalar_function(ctx: Context, ufunc: np.ufunc) -> Callable[[list[Any]], PyValue]:
    """How to stage a ufunc that has no native rule, on NumPy scalars."""
    if ufunc in _OPERATORS:
        return lambda args: ctx.binary(_OPERATORS[ufunc], *args)
    if ufunc in _IN_SUBSET:
        return lambda args: ctx.call(_IN_SUBSET[ufunc], args)
    entry = registry.lookup(ufunc)
    if entry is None or id(ufunc) in registry.TAKES_ARRAYS:
        raise unsupported(ufunc)
    if ufunc is np.spacing:
        return lambda args: calls.invoke(ctx, entry, args, {})
    return lambda args: calls.invoke(ctx, entry, [_widened(ctx, arg) for arg in args], {})


def _widened(ctx: Context, number: PyValue) -> PyValue:
    """The library's ufuncs work in 64 bits, and their results are cast."""
    type = type_of(number)
    if type is U64 or not type.is_narrow:
        return number
    return scalar_of(ctx.ir(number, F64 if type.is_float else I64), numpy=True)


def native(ufunc: np.ufunc, loop: Sequence[Type]) -> Rule | None:
    found = _NATIVE[loop[0].scalar.kind].get(ufunc)
    if found is None:
        return None
    apply, cost = found
    return Rule(lambda e, x: apply(e, list(map(e.cast, x, loop))), loop[-1], cost)


def staged(
    ctx: Context, function: Callable[[list[Any]], Value], operands: Sequence[Value | Type]
) -> Rule:
    """The rule that `function` gives. An operand is a literal that it may exploit, or a type."""
    params = [Value(o if isinstance(o, Type) else o.type) for o in operands]
    given = [
        o if isinstance(o, Const) else param for o, param in zip(operands, params, strict=True)
    ]
    template = Template(ctx, params, lambda: function([scalar_of(v, numpy=True) for v in given]))

    def apply(e: Emitter, x: Sequence[Value]) -> Value:
        inputs = [e.cast(value, param.type) for value, param in zip(x, params, strict=False)]
        return template(e, [*inputs, *x[len(params) :]])

    return Rule(apply, template.result.type, template.cost, template.captures, template.may_fail)


def body_for(
    ctx: Context, ufunc: np.ufunc, operands: Sequence[Value | Type], output: int = 0
) -> Rule:
    loop = dtypes.loop_of(ctx, ufunc, [o if isinstance(o, Type) else o.type for o in operands])
    if rule := native(ufunc, loop):
        return rule
    function = scalar_function(ctx, ufunc)

    def one_result(args: list[PyValue]) -> Value:
        value = (
            function(args) if ufunc.nout == 1 else containers.get_item(ctx, function(args), output)
        )
        return dtypes.cast(ctx.builder, ctx.ir(value), loop[ufunc.nin + output])

    # A negative count or exponent is an error only if there is an element to raise it for.
    inputs = [
        dtypes.cast(ctx.builder, given, type)
        if isinstance(given, Const) and (type.is_float or given.value >= 0)
        else type
        for given, type in zip(operands, loop, strict=False)
    ]
    return staged(ctx, one_result, inputs)
