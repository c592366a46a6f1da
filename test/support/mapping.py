"""Maps IR functions, and holds the result against a loop over the lanes."""

import copy

import numpy as np
from support.random_sil import Sample, generate
from support.random_sil.oracle import UnsuitableError
from support.truth.compare import at_stop

from adsil.backend.interpreter import interpret
from adsil.debug.frames import StopObserver
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.build.views import sum_along
from adsil.ir.build.wrappers import finish, wrapper
from adsil.ir.module import Block
from adsil.ir.parser import parse_module
from adsil.ir.types import I64
from adsil.ir.verifier import verify
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.batch.axis import Axis
from adsil.passes.batch.mapping import add_mapping
from adsil.passes.pipelines import optimise

LANES = 3
# In step; with loops kept whole; with a tap in every block; and whichever is thought faster.
AXES = {
    "lockstep": Axis(once=True),
    "coarse": Axis("i", "threads"),
    "masked": Axis(),
    "free": Axis(),
}


def runner(module, function, level, native=False, note=lambda *_: None):
    hosts = {"note": note}
    verify(module)
    optimise(module, [function], level)
    if not native:
        return lambda *args: interpret(module, function.name, list(args), hosts)
    from adsil.backend.compiler import Entry, Options, compile_module
    from adsil.runtime.native import load

    artifact = compile_module(module, [Entry(function.name)], Options(level.value))
    return load(artifact, hosts).function(function.name)


def lanes_of(seed, size):
    """Samples of one program on different arguments, and the positions at which they differ."""
    first, rng = generate(seed, size, alias=False), np.random.default_rng(seed)
    base = first.arguments()
    mapped = [n for n, arg in enumerate(base) if isinstance(arg, np.ndarray) or rng.random() < 0.6]
    mapped = mapped or [0]
    samples = [first]
    for _ in range(50):
        args = copy.deepcopy(base)
        for n in mapped:
            if isinstance(args[n], int):
                args[n] = int(rng.integers(0, args[n] + 1))
            else:
                drawn = rng.uniform(-2, 2, np.shape(args[n]))
                args[n] = float(drawn) if isinstance(args[n], float) else drawn
        try:
            samples.append(Sample(first.functions, args))
        except UnsuitableError:
            continue
        if len(samples) == LANES:
            break
    return samples, mapped


def stacked_arguments(samples, mapped):
    columns = zip(*(sample.arguments() for sample in samples), strict=True)
    return [np.array(column) if n in mapped else column[0] for n, column in enumerate(columns)]


def _program(sample, kind):
    """The module. For "masked", each block starts by tapping its own number."""
    module = parse_module(sample.text, "random.sil")
    blocks = [(f, block) for f in module.functions.values() for block in f.blocks]
    for number, (function, block) in enumerate(blocks if kind == "masked" else ()):
        builder = Builder(function, Block(), block.instructions[0].loc)
        ref = builder.new_array(I64, [])
        builder.write(ref, number)
        builder.emit(ops.tap, ref, host="note")
        start = next(n for n, i in enumerate(block.instructions) if not i.op.is_debug)
        for instruction in builder.block.instructions:
            instruction.loc = block.instructions[start].loc
        block.instructions[start:start] = builder.block.instructions
    return module


def _coupled(function, axis):
    """Devices run in step only if something ties them to the axis."""
    if axis.backend:
        builder = Builder(function, Block(), function.entry.instructions[0].loc)
        builder.op(ops.axis_sum, builder.new_array(I64, []), over=axis.name)
        function.entry.instructions[:0] = builder.block.instructions
    return function


def _summed(module, function):
    """A function that adds up the lanes of the first result."""

    builder = wrapper(module, function, "total", function.params)
    values = builder.call(function, builder.function.params)[0]
    return finish(builder, [builder.read(sum_along(builder, values, 0))])


def _close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-9)


def check_mapped_gradient(seed, size, kind, level=Level.O2, native=False):
    """vmap(grad(f)), and what it does to its arguments."""
    samples, mapped = lanes_of(seed, size)
    module, wrt = _program(samples[0], kind), samples[0].wrt
    gradient = _coupled(add_gradient(module, module.functions["f"], level, wrt), AXES[kind])
    function = add_mapping(module, gradient, level, mapped, AXES[kind])
    args = stacked_arguments(samples, mapped)
    values, *gradients = runner(module, function, level, native)(*args)
    _close(values, [sample.value for sample in samples])
    for n in wrt:
        _close(gradients[n], [sample.gradient[n] for sample in samples])
        if n in mapped:
            _close(args[n], [sample.final[n] for sample in samples])


def check_gradient_of_mapped(seed, size, kind, level=Level.O2, native=False):
    """grad(sum(vmap(f)))."""
    samples, mapped = lanes_of(seed, size)
    module, wrt = _program(samples[0], kind), samples[0].wrt
    function = _coupled(module.functions["f"], AXES[kind])
    total = _summed(module, add_mapping(module, function, level, mapped, AXES[kind]))
    function = add_gradient(module, total, level, wrt)
    value, *gradients = runner(module, function, level, native)(*stacked_arguments(samples, mapped))
    _close(value, sum(sample.value for sample in samples))
    for n in wrt:
        each = np.array([sample.gradient[n] for sample in samples])
        _close(gradients[n], each if n in mapped else each.sum(axis=0))


def check_mapped_twice(seed, size, kind, level=Level.O2, native=False):
    """vmap(vmap(f)), over the lanes and the same lanes reversed."""
    samples, mapped = lanes_of(seed, size)
    module = _program(samples[0], kind)
    function = _coupled(module.functions["f"], AXES[kind])
    for axis in (AXES[kind], AXES["lockstep"]):
        function = add_mapping(module, function, level, mapped, axis)
    args = stacked_arguments(samples, mapped)
    args = [np.array([arg, arg[::-1]]) if n in mapped else arg for n, arg in enumerate(args)]
    values = [sample.value for sample in samples]
    _close(runner(module, function, level, native)(*args)[0], [values, values[::-1]])


def check_variables(seed, size, kind, is_outside):
    """Each stop in grad(vmap(f)) or vmap(grad(f)) shows all that one lane's would alone."""
    samples, mapped = lanes_of(seed, size)
    module, wrt, axis = _program(samples[0], kind), samples[0].wrt, AXES[kind]
    function = _coupled(module.functions["f"], axis)
    if not is_outside:
        function = add_gradient(module, function, Level.Og, wrt)
    function = add_mapping(module, function, Level.Og, mapped, axis, is_shown=True)
    if is_outside:
        function = add_gradient(module, _summed(module, function), Level.Og, wrt)
    optimise(module, [function], Level.Og)
    waiting, seen = [stop for sample in samples for stop in sample.stops()], []
    args, observer = stacked_arguments(samples, mapped), StopObserver(bool, seen.append)
    interpret(module, function.name, args, {"note": lambda *_: None}, observer=observer)
    for location, variables, _ in (stop for stop in seen if stop.variables):
        place = location.scope.frame.name, location.line
        shown = {variable.name: value for variable, value in variables.items()}
        there = [s for s in waiting if (f"{s.function}_pullback", s.line) == place]
        tallies = [at_stop(place, shown, stop) for stop in there]
        faults = [tally.wrong + tally.missing for tally in tallies]
        assert [] in faults, (place, min(faults, key=len, default=shown))
        waiting = [stop for stop in waiting if stop is not there[faults.index([])]]
    assert not [stop for stop in waiting if stop.kind not in ("if", "for", "break", "continue")]


def check_taps(seed, size, level=Level.O2):
    """Each lane is in the mask of just the taps that it would make alone, in their order."""
    samples, mapped = lanes_of(seed, size)
    alone, together = [[] for _ in samples], [[] for _ in samples]

    def note_lanes(attrs, numbers, mask):
        for lane in np.flatnonzero(mask):
            together[lane].append(int(np.broadcast_to(numbers, mask.shape)[lane]))

    module = _program(samples[0], "masked")
    for sample, seen in zip(samples, alone, strict=True):
        hosts = {"note": lambda _, number, seen=seen: seen.append(int(number))}
        interpret(module, "f", sample.arguments(), hosts)
    function = add_mapping(module, module.functions["f"], level, mapped, Axis())
    runner(module, function, level, note=note_lanes)(*stacked_arguments(samples, mapped))
    assert together == alone


CHECKS = (check_mapped_gradient, check_gradient_of_mapped, check_mapped_twice)
