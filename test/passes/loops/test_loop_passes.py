"""The loop passes change no value, derivative, effect or error, and do what they are there for."""

import math

import numpy as np
import pytest
from support import random_loops

import adsil
from adsil.api.extraction import extract
from adsil.ir import ops
from adsil.ir.analysis.loops import Loops
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.loops.utils.tiles import TILE
from adsil.passes.loops.vectorise import Vectorise
from adsil.passes.pipelines import optimise


@pytest.mark.parametrize("seed", range(60))
def test_random_nests_agree_with_the_unoptimised_program(seed):
    random_loops.check(seed)


@pytest.mark.parametrize("seed", range(100, 110))
def test_random_nests_agree_as_machine_code(seed):
    random_loops.check(seed, native=True)


def test_a_reverse_loop_does_not_run_ahead_of_another_loops_checks():
    def f(x, y):
        a = b = 0.0
        for i in range(len(x)):
            a += y[len(x) - 1 - i]
        for i in range(len(x)):
            b += x[i] * y[i]
        return a + b

    gradient = adsil.grad(f, (0, 1))
    np.testing.assert_array_equal(gradient(np.full(40, 2.0), np.ones(40))[1], np.full(40, 3.0))
    with pytest.raises(IndexError, match="index 39 is out of bounds"):
        gradient(np.ones(40), np.ones(30))


def largest(x):
    return np.max(x)


@pytest.mark.parametrize("size", [1, 2, TILE - 1, TILE, TILE + 1, 3 * TILE + 5])
def test_equal_maxima_share_the_derivative(size):
    for place in {0, size // 2, size - 1}:
        x = np.zeros(size)
        x[place] = x[-1] = 1.0
        value, gradient = adsil.value_and_grad(largest)(x)
        assert value == 1.0
        np.testing.assert_array_equal(gradient, x / x.sum())


def test_a_nan_in_any_tile_is_the_maximum():
    for place in (0, TILE, 2 * TILE + 3):
        x = np.arange(3.0 * TILE)
        x[place] = math.nan
        assert math.isnan(adsil.value_and_grad(largest)(x)[0])


def test_a_masked_infinite_slope_passes_nothing_back_through_a_fused_loop():
    def f(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0))

    x = np.tile([4.0, 0.0, -1.0], 20)
    gradient = adsil.grad(f)(x)
    np.testing.assert_array_equal(gradient, np.tile([0.25, 0.0, 0.0], 20))
    assert not np.signbit(gradient).any()


def test_the_first_error_is_the_one_reported_from_a_vector_loop():
    def f(x, y):
        total = 0.0
        for i in range(len(x)):
            total += math.sqrt(x[i]) * y[i]
        return total

    compiled, x = adsil.value_and_grad(f), np.full(50, 4.0)
    assert compiled(x, np.ones(50))[0] == 100.0
    x[30] = -1.0
    with pytest.raises(ValueError, match="math domain error"):
        compiled(x, np.ones(50))
    with pytest.raises(ValueError, match="math domain error"):
        compiled(x, np.ones(40))
    with pytest.raises(IndexError, match="index 20 "):
        compiled(x, np.ones(20))


def test_compensated_summation_keeps_its_order():
    def kahan(x):
        total = lost = 0.0
        for i in range(len(x)):
            term = x[i] - lost
            following = total + term
            lost = (following - total) - term
            total = following
        return total

    x = np.array([1.0, *[1e-16] * 1000])
    assert adsil.jit(kahan)(x) == kahan(x) > 1.0


@pytest.mark.parametrize("exponent", [-0.5, -1.5, -2.5])
def test_a_half_power_keeps_its_special_values(exponent):
    x = np.array([0.0, -0.0, 2.0, 1e-100, math.inf, -1.0, math.nan])
    with np.errstate(all="ignore"):
        wanted = np.power(x, np.full(len(x), exponent))
    powers = {-0.5: lambda x: x**-0.5, -1.5: lambda x: x**-1.5, -2.5: lambda x: x**-2.5}
    np.testing.assert_allclose(adsil.jit(powers[exponent])(x), wanted, rtol=2e-15)


def optimised_gradient(f, *arguments):
    extracted = extract(f, arguments, level=Level.O2)
    extracted.function.attrs["distinct"] = True
    gradient = add_gradient(extracted.module, extracted.function, Level.O2, extracted.wrt)
    optimise(extracted.module, [gradient], Level.O2)
    return gradient


def stores_on_the_tape(function):
    """How many floats the innermost loops record."""
    loops = Loops(function)
    inner = [block for loop in loops.loops if not loop.children for block in loops.blocks(loop)]
    code = (instruction for block in inner for instruction in block.instructions)
    return sum(i.op is ops.set_ and "field" in i.attrs for i in code)


def test_a_sum_over_pairs_needs_no_tape():
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                if abs(x[i] - x[j]) < 1.0:
                    total += math.exp(x[i] * x[j])
        return total

    gradient = optimised_gradient(energy, np.ones(3))
    assert not any(i.op is ops.alloc_tape for i in gradient.instructions())


def test_elementwise_work_with_a_late_seed_records_one_array():
    def norm(x):
        return np.sqrt(np.sum(np.sin(x) ** 2 * np.exp(x) / (1.0 + x * x)))

    assert stores_on_the_tape(optimised_gradient(norm, np.ones(3))) == 1


def test_an_array_that_each_step_replaces_is_read_again():
    def steps(m, state):
        for _ in range(10):
            state = m @ state
        return np.sum(state)

    assert stores_on_the_tape(optimised_gradient(steps, np.eye(5), np.ones(5))) == 0


def test_a_recursion_does_not_record_the_array_that_it_hands_down():
    def tree(x, k=0):
        return x[k] * tree(x, 2 * k + 1) + tree(x, 2 * k + 2) if k < len(x) else 1.0

    x = np.array([2.0, 3.0, 5.0])
    np.testing.assert_array_equal(adsil.grad(tree)(x), [4.0, 2.0, 1.0])
    np.testing.assert_array_equal(adsil.hessian(tree)(x), [[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    extracted = extract(tree, [x], level=Level.O2)
    gradient = add_gradient(extracted.module, extracted.function, Level.O2, extracted.wrt)
    optimise(extracted.module, [gradient], Level.O2)
    callees = extracted.module.reachable([gradient.name])[1:]
    stored = [i.operands[-1] for f in callees for i in f.instructions() if i.op is ops.set_]
    assert stored
    assert not any(value.type.is_array for value in stored)


def test_the_pullback_reuses_a_sine_and_a_cosine():
    def turns(x):
        for _ in range(100):
            x = np.sin(x) * np.cos(x)
        return x

    code = optimised_gradient(turns, 0.5).instructions()
    assert sum(i.op in (ops.sin, ops.cos) for i in code) == 2


def test_products_of_more_rows_than_a_tile_and_of_stacks():
    def f(w, x):
        total = np.sum((x[:, None, :] @ w) ** 2) + np.sum((w.T @ x[:, :, None]) ** 2)
        for i in range(len(x)):
            total += np.sum((x[i] @ w) ** 2) + np.sum(np.exp(np.sum(w.T * x[i], axis=1)))
        return total

    normal = np.random.default_rng(0).normal
    w, x = 0.1 * normal(size=(17, 19)), normal(size=(150, 17))
    slope = 6.0 * x @ w + np.exp(x @ w)
    value, (by_w, by_x) = adsil.value_and_grad(f, (0, 1))(w, x)
    np.testing.assert_allclose(value, f(w, x))
    np.testing.assert_allclose(by_w, x.T @ slope)
    np.testing.assert_allclose(by_x, slope @ w.T)


def test_a_masked_infinite_slope_passes_nothing_back_in_single_precision():
    x = np.tile(np.array([4.0, 0.0, -1.0], np.float32), 20)
    gradient = adsil.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0.0)))(x)
    np.testing.assert_array_equal(gradient, np.tile([0.25, 0.0, 0.0], 20))


def beside_unbound(x, y, n):
    total, best = 0.0, None
    for i in range(len(x)):
        total += math.exp(x[i]) * y[i]
    for k in range(n):
        best = x[k] if best is None else min(best, x[k])
    for i in range(len(x)):
        total += y[k] * x[i]
    return total + (0.0 if best is None else best)


def test_a_variable_that_may_be_unbound_keeps_only_its_own_loops_scalar(monkeypatch):
    remarks = set()
    monkeypatch.setattr(Vectorise, "remark", lambda _, loc, text: remarks.add((loc.line, text)))
    x, y = np.linspace(1.0, -1.0, 20), np.linspace(2.0, 3.0, 20)
    compiled = adsil.value_and_grad(beside_unbound)
    value, gradient = compiled(x, y, 3)
    assert value == pytest.approx(beside_unbound(x, y, 3), rel=1e-14)
    np.testing.assert_allclose(gradient, np.exp(x) * y + y[2] + (np.arange(20) == 2))
    line = beside_unbound.__code__.co_firstlineno + 2
    assert (line, "marked for vectorisation, in a copy without checks") in remarks
    with pytest.raises(UnboundLocalError):
        compiled(x, y, 0)
    with pytest.raises(IndexError, match="index 7 "):
        compiled(x, y[:7], 3)
