"""The way in to differentiation: gradient, vjp and jvp as functions of plain arguments.

Each simplifies its function first, and hides tapes, shadows and absent derivatives from its caller.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from adsil.ir import ops
from adsil.ir.build.clone import clone_function
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.errors import CompileError
from adsil.ir.module import Function, Module, Value, absent, const
from adsil.ir.types import F64, TAPE, float_positions
from adsil.passes.autodiff.activity import Request
from adsil.passes.autodiff.derivatives import add_into, as_numbers, clear, no_derivative
from adsil.passes.autodiff.reverse.calling import run_forward, run_pullback, shadows_of
from adsil.passes.autodiff.reverse.differentiate import differentiate
from adsil.passes.autodiff.reverse.primal import Derivative
from adsil.passes.autodiff.slopes.guards import guarded
from adsil.passes.autodiff.slopes.watch import Slope
from adsil.passes.autodiff.workspace import prepared
from adsil.passes.base import Level
from adsil.passes.debuginfo.names import DERIVATIVE, TANGENT
from adsil.passes.loops.jam.rewrite import UnrollAndJam, can_jam


def add_gradient(
    module: Module,
    function: Function,
    level: Level,
    wrt: Sequence[int],
    checkpoint: bool = False,
    slope: Slope = Slope.PATH,
) -> Function:
    """(arguments) -> results, then the gradient of result 0 for each position in `wrt`.

    With `checkpoint`, long loops run twice in return for a far smaller tape.
    """
    with prepared(module, function, DERIVATIVE, level) as root:
        root, guard = guarded(module, root, Request(wrt, [0]), slope)
        function = root if guard else function
        if not checkpoint and level is Level.O2 and Slope.INNER not in slope and can_jam(root):
            root = module.add(clone_function(root))
            UnrollAndJam().run(root, level)
        derivative = _reverse(module, root, Request(wrt, [0]), level, checkpoint, at_once=True)
    gradient = wrap_gradient(module, function, derivative, level, wrt)
    return guard.gradient(gradient) if guard else gradient


def _reverse(
    module: Module,
    function: Function,
    request: Request,
    level: Level,
    checkpoint: bool,
    at_once: bool,
) -> Derivative:
    if checkpoint:
        from adsil.passes.autodiff.checkpoint.rewrite import checkpoint_loops

        # All of a segment's results seem active, and one may go where no derivative can.
        with suppress(CompileError):
            copy = module.add(clone_function(function))
            checkpoint_loops(module, copy, request, at_once=at_once)
            return differentiate(module, {copy: request}, level, at_once=at_once)[copy]
    return differentiate(module, {function: request}, level, at_once=at_once)[function]


def wrap_gradient(
    module: Module, function: Function, derivative: Derivative, level: Level, wrt: Sequence[int]
) -> Function:
    """What `add_gradient` gives, from a derivative that is already made."""
    builder = wrapper(module, function, "gradient", function.params)
    tape = builder.op(ops.alloc_tape)
    shadows = shadows_of(builder, function, derivative.params, wrt)
    results, _, position = run_forward(builder, function, derivative, tape, shadows)
    outputs = function.result_types[:1]  # one that always raises has none
    seeds = {n: const(1.0, output) for n, output in enumerate(outputs) if output.is_float}
    adjoints = shadows | run_pullback(builder, function, derivative, tape, position, seeds, level)
    gradients = [adjoints.get(n) or absent(function.params[n].type) for n in wrt]
    for n, gradient in enumerate(gradients):
        if gradient.type.is_float:
            gradients[n] = builder.op(ops.settle, gradient)
        elif (
            "distinct" in function.attrs
            and gradient not in gradients[:n]
            and gradient.type.element is F64
        ):
            builder.emit(ops.settle_array, gradient)
        else:
            gradients[n] = as_numbers(builder, gradient)
    return finish(builder, results + gradients)


def add_vjp(
    module: Module,
    function: Function,
    level: Level,
    wrt: Sequence[int],
    outputs: Sequence[int] | None = None,
    slope: Slope = Slope.PATH,
    checkpoint: bool = False,
) -> tuple[Function, Function]:
    """(arguments) -> results, tape; and (tape, a cotangent for each output) -> gradients.

    The outputs are by default all the float results.
    """
    outputs = float_positions(function.result_types) if outputs is None else outputs
    with prepared(module, function, DERIVATIVE, level) as root:
        root, guard = guarded(module, root, Request(wrt, outputs), slope)
        function = root if guard else function
        derivative = _reverse(module, root, Request(wrt, outputs), level, checkpoint, at_once=False)

    builder = wrapper(module, function, "vjp", function.params)
    tape = builder.op(ops.alloc_tape)
    shadows = shadows_of(builder, function, derivative.params, wrt)
    kept_shadows = [n for n in derivative.results if function.result_types[n].is_array]
    builder.emit(ops.grow, tape, 1 + len(shadows) + len(kept_shadows))
    results, twins, position = run_forward(builder, function, derivative, tape, shadows)
    kept = [position, *shadows.values(), *(twins[n] for n in kept_shadows)]
    slots = [{"field": module.new_field(), "offset": n} for n in range(len(kept))]
    for value, slot in zip(kept, slots, strict=True):
        builder.emit(ops.set_, tape, 0, value, **slot)
    forward = finish(builder, [*results, tape])

    given = [Value(function.result_types[n], "cotangent") for n in outputs]
    builder = wrapper(module, function, "vjp_apply", [Value(TAPE, "tape"), *given])
    builder.function.attrs["restores"] = True
    tape, *given = builder.function.params
    cotangents = dict(zip(outputs, given, strict=True))
    position, *kept = (
        builder.op(ops.get, tape, 0, type=value.type, **slot)
        for value, slot in zip(kept, slots, strict=True)
    )
    shadows = dict(zip(shadows, kept, strict=False))
    twins = dict(zip(kept_shadows, kept[len(shadows) :], strict=True))
    for n, twin in twins.items():
        if n in cotangents:
            add_into(builder, twin, cotangents[n], ops.seed, "the cotangent")
    seeds = {n: builder.op(ops.seed, c) for n, c in cotangents.items() if c.type.is_float}
    adjoints = shadows | run_pullback(builder, function, derivative, tape, position, seeds, level)
    gradients = [
        as_numbers(builder, adjoints.get(n) or absent(function.params[n].type)) for n in wrt
    ]
    for shadow in shadows.values():
        clear(builder, shadow)
    apply = finish(builder, gradients)
    return guard.vjp(forward, apply) if guard else (forward, apply)


def add_jvp(
    module: Module,
    function: Function,
    level: Level,
    wrt: Sequence[int],
    outputs: Sequence[int] | None = None,
    slope: Slope = Slope.PATH,
) -> Function:
    """(arguments, a tangent for each of `wrt`) -> results, a tangent for each output."""
    from adsil.passes.autodiff.forward.tangents import push_forward

    outputs = float_positions(function.result_types) if outputs is None else outputs
    with prepared(module, function, TANGENT, level) as root:
        root, guard = guarded(module, root, Request(wrt, outputs), slope)
        function = root if guard else function
        derived = push_forward(module, {root: Request(wrt, outputs)}, level)[root]
    count = len(function.params)
    builder = wrapper(module, function, "tangents", function.params, wrt)
    args, given = builder.function.params[:count], builder.function.params[count:]
    twins = shadows_of(builder, function, derived.params, wrt)
    for n, tangent in zip(wrt, given, strict=True):
        if tangent.type.is_float:
            twins[n] = builder.op(ops.seed, tangent)
        else:
            add_into(builder, twins[n], tangent, ops.seed, "the tangent")
    tangents = [twins.get(n) or absent(function.params[n].type) for n in derived.params]
    values = builder.call(derived.function, args + tangents)
    results = values[: len(function.result_types)]
    found = dict(zip(derived.results, values[len(results) :], strict=True))
    pushed = [found.get(n) or no_derivative(builder, results[n]) for n in outputs]
    jvp = finish(builder, results + [as_numbers(builder, tangent) for tangent in pushed])
    return guard.jvp(jvp) if guard else jvp
