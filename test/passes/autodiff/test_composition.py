"""vjp, jvp and second derivatives of random programs, against the generator's own oracle."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.derivatives import LEVELS, runner
from support.random_sil import Sample, generate
from support.random_sil.oracle import UnsuitableError

from adsil.backend.interpreter import interpret
from adsil.ir.build.builder import Builder
from adsil.ir.module import Function, Value
from adsil.ir.parser import parse_module
from adsil.ir.types import F64
from adsil.passes.autodiff.transforms import add_gradient, add_jvp, add_vjp
from adsil.passes.pipelines import optimise

seeds = st.integers(0, 10**6)


def directions(sample):
    rng = np.random.default_rng(0)
    return [
        rng.normal() if isinstance(argument, float) else np.array(rng.normal(size=argument.shape))
        for argument in sample.arguments()[:-1]
    ]


def assert_all_close(found, wanted, tolerance=1e-8):
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("level", LEVELS)
@settings(max_examples=15)
@given(seeds)
def test_pullback_repeats_and_ignores_later_changes(level, seed):
    sample = generate(seed)
    module = parse_module(sample.text)
    forward, pullback = add_vjp(module, module.functions["f"], level, sample.wrt)
    optimise(module, [forward, pullback], level)
    arguments = sample.arguments()
    _, tape = interpret(module, forward.name, arguments)
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    for array in arrays:
        array[...] = 7.0
    for factor in (1.0, -2.0):
        found = interpret(module, pullback.name, [tape, factor])
        assert_all_close(found, [factor * entry for entry in sample.gradient])
    assert all((array == 7.0).all() for array in arrays)


@pytest.mark.parametrize("level", LEVELS)
@settings(max_examples=15)
@given(seeds)
def test_forward_mode(level, seed):
    sample = generate(seed, alias=False)
    module = parse_module(sample.text)
    run = runner(module, add_jvp(module, module.functions["f"], level, sample.wrt), level)
    tangents = directions(sample)
    wanted = sum(np.sum(g * t) for g, t in zip(sample.gradient, tangents, strict=True))
    assert_all_close(run(*sample.arguments(), *tangents), [sample.value, wanted])


def hessian_times(sample, tangents):
    def gradient_at(step):
        *floats, count = sample.arguments()
        moved = [x + step * t for x, t in zip(floats, tangents, strict=True)]
        moved = [
            m if isinstance(x, float) else np.array(m) for m, x in zip(moved, floats, strict=True)
        ]
        try:
            return Sample(sample.functions, [*moved, count]).gradient
        except UnsuitableError:
            assume(False)

    def difference(step):
        return [
            (a - b) / (2 * step) for a, b in zip(gradient_at(step), gradient_at(-step), strict=True)
        ]

    fine, coarse = difference(1e-6), difference(2e-6)
    assume(all(np.allclose(a, b, 1e-6, 1e-6) for a, b in zip(fine, coarse, strict=True)))
    return fine


def last_result(module, function):
    params = [Value(param.type) for param in function.params]
    builder = Builder.at_entry(module.add(Function("last", params, [F64], function.frame)))
    builder.return_(builder.call(function, params)[-1:])
    return builder.function


def forward_over_reverse(module, level, wrt):
    return add_jvp(module, add_gradient(module, module.functions["f"], level, wrt), level, wrt)


def reverse_over_forward(module, level, wrt):
    tangent = last_result(module, add_jvp(module, module.functions["f"], level, wrt))
    return add_gradient(module, tangent, level, wrt)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("nest", [forward_over_reverse, reverse_over_forward])
@settings(max_examples=8)
@given(seeds)
def test_mixed_second_derivatives(nest, level, seed):
    sample = generate(seed, size=4, alias=False)
    tangents = directions(sample)
    wanted = hessian_times(sample, tangents)
    module = parse_module(sample.text)
    run = runner(module, nest(module, level, sample.wrt), level)
    assert_all_close(run(*sample.arguments(), *tangents)[-len(wanted) :], wanted, 1e-5)


@pytest.mark.parametrize("level", LEVELS)
@settings(max_examples=8)
@given(seeds)
def test_reverse_over_reverse(level, seed):
    sample = generate(seed, size=4, alias=False)
    tangents = directions(sample)
    wanted = hessian_times(sample, tangents)
    module = parse_module(sample.text)
    gradient = add_gradient(module, module.functions["f"], level, sample.wrt)
    forward, pullback = add_vjp(module, gradient, level, sample.wrt)
    optimise(module, [forward, pullback], level)
    tape = interpret(module, forward.name, sample.arguments())[-1]
    for _ in range(2):
        assert_all_close(interpret(module, pullback.name, [tape, 0.0, *tangents]), wanted, 1e-5)
