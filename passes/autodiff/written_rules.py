"""Gives a function that has a written rule for one mode the rule for the other, by transposition.

A rule is linear in the derivatives that it takes. Where its code shows that, reverse mode
transposes it. Any other, such as one that runs in Python or iterates to a tolerance, is *probed*:
it is called on each unit vector, and that gives its matrix.
"""

from __future__ import annotations

from collections.abc import Sequence

from adsil.ir import ops
from adsil.ir.analysis.memory import call_tree, has_rule
from adsil.ir.build import vectors
from adsil.ir.build.arrays import copy_of
from adsil.ir.build.builder import Builder
from adsil.ir.build.clone import clone_tree
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import refusal
from adsil.ir.module import Function, Instruction, Module, Symbol, Value, absent, const
from adsil.ir.types import F64, float_positions
from adsil.passes import pipelines
from adsil.passes.autodiff.activity import Activity, Request
from adsil.passes.autodiff.launches import DeriveWorker
from adsil.passes.autodiff.workspace import Workspace
from adsil.passes.base import Level

# For each operation, the operands of which at most one may vary. Any others may vary freely.
_LINEAR: dict[ops.Op, tuple[int, ...]] = {
    **dict.fromkeys((ops.copy, ops.add, ops.sub, ops.neg, ops.select, ops.seed, ops.settle), ()),
    **dict.fromkeys((ops.mul, ops.scale, ops.scale_both), (0, 1)),
    **dict.fromkeys((ops.div, ops.scale_down), (0, 1)),
    ops.matmul: (1, 2),
}


def require_rule(
    module: Module, call: Instruction, role: str, level: Level, reverse: DeriveWorker
) -> None:
    """See that the callee has a "tangent" or a "pullback", since a derivative passes through it."""
    function = module.functions[call.attrs["callee"]]
    if "no_derivative" in function.attrs:
        raise refusal(call.loc, function.attrs["no_derivative"])
    if role not in function.attrs:
        add = _add_tangent if role == "tangent" else _add_pullback
        add(module, function, level, reverse)


def _add_tangent(module: Module, function: Function, level: Level, reverse: DeriveWorker) -> None:
    forward, pullback = (module.functions[function.attrs[r]] for r in ("forward", "pullback"))
    arity, count = len(function.params), len(function.result_types)
    cotangents = range(len(forward.result_types) - count, len(pullback.params))
    request = Request(cotangents, range(len(pullback.result_types)))
    transposed = _transpose(module, function, pullback, request, level, reverse)

    floats = float_positions([param.type for param in function.params])
    builder = wrapper(module, function, "transposed", function.params, floats)
    params = builder.function.params
    values = builder.call(forward, params[:arity])
    results, residuals = values[:count], values[count:]
    pushed = builder.call(transposed, [*residuals, *_zeros(builder, results), *params[arity:]])
    function.attrs["tangent"] = Symbol(finish(builder, [*results, *pushed]).name)


def _add_pullback(module: Module, function: Function, level: Level, reverse: DeriveWorker) -> None:
    """The residuals are the arguments, from which the pullback runs the tangent rule."""
    tangent = module.functions[function.attrs["tangent"]]
    arity, count = len(function.params), len(function.result_types)
    request = Request(range(arity, len(tangent.params)), range(count, len(tangent.result_types)))
    transposed = _transpose(module, function, tangent, request, level, reverse)

    builder = wrapper(module, function, "keeping", function.params)
    args = builder.function.params
    kept = [copy_of(builder, arg) if arg.type.is_array else arg for arg in args]
    forward = finish(builder, [*builder.call(function, args), *kept])

    cotangents = [Value(type, "cotangent") for type in tangent.result_types[count:]]
    builder = wrapper(module, function, "transposed", [*function.params, *cotangents])
    builder.function.attrs["raw"] = True
    args, given = builder.function.params[:arity], builder.function.params[arity:]
    pullback = finish(builder, builder.call(transposed, [*args, *_zeros(builder, args), *given]))
    function.attrs |= {"forward": Symbol(forward.name), "pullback": Symbol(pullback.name)}


def _zeros(builder: Builder, likes: Sequence[Value]) -> list[Value]:
    return [
        builder.new_array(like.type.element, builder.shape(like))
        if like.type.is_array
        else const(0.0, like.type)
        for like in likes
        if like.type.holds_floats
    ]


def _transpose(
    module: Module,
    owner: Function,
    rule: Function,
    request: Request,
    level: Level,
    reverse: DeriveWorker,
) -> Function:
    """(the rule's arguments, derivatives like its outputs) -> derivatives like its inputs."""
    copy = _private_copy(module, rule)
    pipelines.simplify(module, copy, Level.O2)
    varying = Workspace(module, {copy: Request(request.inputs, ())}, Level.O2).activity
    code = (i for function in varying.aliasing.functions for i in function.instructions())
    if all(_is_linear(module, owner, varying, instruction) for instruction in code):
        return reverse(module, _private_copy(module, rule), level, request)
    return _probe(module, rule, request)


def _private_copy(module: Module, rule: Function) -> Function:
    """With its own copy of each callee that has no rule. It writes no argument, so none overlap."""
    copy = clone_tree(module, rule, call_tree(module, [rule]))
    copy.attrs = {"distinct": True}
    return copy


def _is_linear(module: Module, owner: Function, varying: Activity, step: Instruction) -> bool:
    op, varied = step.op, [n for n, v in enumerate(step.operands) if varying.is_varied(v)]
    if not varied:
        return True
    if op in _LINEAR:
        divides_by = op in (ops.div, ops.scale_down) and 1 in varied
        return sum(n in _LINEAR[op] for n in varied) < 2 and not divides_by
    if op is ops.call and has_rule(callee := module.functions[step.attrs["callee"]]):
        is_circular = "pullback" not in callee.attrs and owner in module.reachable([callee.name])
        return not is_circular and "no_derivative" not in callee.attrs
    if op is ops.call or op in ops.ORDERED or not step.results:
        return True
    return op is not ops.callback and all(step.operands[n].type.is_memory for n in varied)


def _probe(module: Module, rule: Function, request: Request) -> Function:
    weights = [Value(rule.result_types[n]) for n in request.outputs]
    builder = wrapper(module, rule, "probed", [*rule.params, *weights])
    args = builder.function.params[: len(rule.params)]
    weight = vectors.join(builder, builder.function.params[len(args) :])
    likes = [args[n] for n in request.inputs]
    *starts, size = vectors.offsets(builder, likes)
    found, (height,) = vectors.allocate(builder, size), builder.shape(weight)

    def pieces(vector: Value) -> list[Value]:
        parts = (vectors.piece(builder, vector, *p) for p in zip(starts, likes, strict=True))
        return [copy_of(builder, part) if part.type.is_array else part for part in parts]

    def entry(index: list[Value]) -> None:
        unit = vectors.allocate(builder, size, zeroed=True)
        builder.write(unit, *index, 1.0)
        given = dict(enumerate(args)) | dict(zip(request.inputs, pieces(unit), strict=True))
        results = builder.call(rule, list(given.values()))
        column = vectors.join(builder, [results[n] for n in request.outputs])

        def add(n: Value, total: list[Value]) -> list[Value]:
            term = builder.op(ops.scale, builder.read(weight, n), builder.op(ops.get, column, n))
            return [builder.op(ops.add, *total, term)]

        builder.write(found, *index, *builder.fold(height, [absent(F64)], add))

    builder.for_each([size], entry)
    return finish(builder, pieces(found))
