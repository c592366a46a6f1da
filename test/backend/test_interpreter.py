"""The interpreter gives each operation its documented meaning, and catches broken promises."""

import math

import numpy as np
import pytest

from adsil.backend.interpreter import MAX_CALL_DEPTH, InvalidProgram, interpret
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.errors import diagnostic_of
from adsil.ir.module import Function, Module, Value, unset
from adsil.ir.source import Frame, Variable
from adsil.ir.types import F64, I1, I64, array_type


def type_of(arg):
    if isinstance(arg, np.ndarray):
        return array_type(F64, arg.ndim)
    return {float: F64, int: I64, bool: I1}[type(arg)]


def run(body, *args, result_types=(), **options):
    """Interpret the function that `body` builds from a builder and the parameters."""
    module, params = Module(), [Value(type_of(arg)) for arg in args]
    function = module.add(Function("f", params, result_types, Frame("f", "t.py", 7, 1)))
    builder = Builder.at_entry(function)
    builder.return_(body(builder, *params) or [])
    return interpret(module, "f", args, **options)


def test_block_arguments_are_copied_in_parallel():
    assert run(lambda b, n: b.fold(n, (1.0, 2.0), lambda _, s: s[::-1]), 3) == [2.0, 1.0]


def test_floats_never_fail():
    def body(b, zero):
        return [b.op(ops.div, -1.0, zero), b.op(ops.log, zero), b.op(ops.sqrt, -1.0)]

    np.testing.assert_equal(run(body, 0.0), [-math.inf, -math.inf, math.nan])


@pytest.mark.parametrize(
    ("op", "args", "error"),
    [
        (ops.mul, (2**62, 2), OverflowError),
        (ops.floor_div, (-(2**63), -1), OverflowError),
        (ops.floor_mod, (1, 0), ZeroDivisionError),
        (ops.to_int, (math.nan,), ValueError),
        (ops.to_int, (1e19,), OverflowError),
        (ops.get, (np.zeros(3), -1), IndexError),
        (ops.set_, (np.zeros((2, 3)), 1, 3, 0.0), IndexError),
    ],
)
def test_a_failure_is_located_and_breaks_a_promise_of_unchecked(op, args, error):
    with pytest.raises(error) as caught:
        run(lambda b, *params: b.emit(op, *params).results, *args)
    assert diagnostic_of(caught.value).line == 7
    with pytest.raises(InvalidProgram, match="promised"):
        run(lambda b, *params: b.emit(op, *params, unchecked=True).results, *args)


@pytest.mark.parametrize(
    "use",
    [
        lambda b, x: b.op(ops.add, x, 1.0),
        lambda b, x: b.op(ops.exp, x),
        lambda b, x: b.cmp("eq", 1.0, x),
        lambda b, x: b.emit(ops.accumulate, b.op(ops.alloc_array, type=F64), x),
    ],
)
def test_unset_may_not_be_computed_with(use):
    with pytest.raises(InvalidProgram, match="unset"):
        run(lambda b: use(b, unset(F64)) and [])


def test_a_view_shares_memory_and_is_checked_when_used():
    def antidiagonal(b, a, size):
        view = b.op(ops.view, a, 0, 2, size, 1, -1)
        b.emit(ops.accumulate, view, 2, 0.5)
        return [view]

    a = np.arange(9.0).reshape(3, 3)
    assert run(antidiagonal, a, 3)[0].tolist() == [2.0, 4.0, 6.5]
    assert a[2, 0] == 6.5
    with pytest.raises(InvalidProgram, match="a view from 0 to 3"):
        run(antidiagonal, a, 4)


def test_shadows_overlap_as_their_arrays_do():
    def body(b, *arrays):
        shadows = b.emit(ops.alloc_shadow, *arrays).results
        b.emit(ops.accumulate, shadows[0], 1, 5.0)
        return shadows

    memory = np.arange(6.0)
    shadows = run(body, memory[1:4], memory[::-1], np.ones(2))
    assert [s.tolist() for s in shadows] == [[0, 5, 0], [0, 0, 0, 5, 0, 0], [0, 0]]
    assert np.signbit(shadows[2]).all()


def test_matmul_passes_no_absent_derivative_through_infinity():
    c, a, b = np.ones((1, 2)), np.array([[-0.0, 2.0]]), np.array([[math.inf, 1.0], [3.0, 4.0]])
    run(lambda builder, *x: builder.emit(ops.matmul, *x, derivative="left").results, c, a, b)
    assert c.tolist() == [[7.0, 9.0]]


def test_a_slot_keeps_its_field():
    def body(b, field):
        tape = b.op(ops.alloc_tape)
        position = b.op(ops.grow, tape, 2)
        b.emit(ops.set_, tape, position, 4.0, offset=1, field=0)
        return [b.op(ops.get, tape, 1, type=F64, field=field)]

    assert run(lambda b: body(b, 0)) == [4.0]
    with pytest.raises(InvalidProgram, match="fields 0 and 1"):
        run(lambda b: body(b, 1))


def test_redo_takes_back_every_undo():
    def body(b, a):
        tape = b.op(ops.alloc_tape)
        b.emit(ops.undo, tape, a, 0, 2.0)
        b.emit(ops.undo, tape, a, 0, 3.0)
        seen = b.op(ops.get, a, 0)
        b.emit(ops.redo, tape)
        return [seen, b.op(ops.get, a, 0)]

    assert run(body, np.ones(1)) == [3.0, 1.0]


def test_hosts_answer_callbacks_and_make_errors():
    def body(b, x):
        y = b.op(ops.callback, x, host="twice", types=(F64,))
        b.emit(ops.check, b.cmp("lt", y, 5.0), y, error="mine", message="{0} is too much")
        return [y]

    hosts = {"twice": lambda x: 2 * x, "mine": KeyError}
    assert run(body, 2.0, hosts=hosts) == [4.0]
    with pytest.raises(KeyError, match=r"6\.0 is too much"):
        run(body, 3.0, hosts=hosts)


def test_recursion_is_deep_but_bounded():
    def body(b, n):
        with b.when(b.cmp("gt", n, 1)):
            b.call(b.function, [b.op(ops.sub, n, 1)])

    assert run(body, MAX_CALL_DEPTH) == []
    with pytest.raises(RecursionError):
        run(body, MAX_CALL_DEPTH + 1)


def test_an_observer_sees_debug_instructions():
    def body(b, x):
        b.emit(ops.debug_value, x, variable=Variable("x", b.function.frame))

    seen = []
    run(
        body, 2.0, observer=lambda i, values, stack: seen.append((*values, stack[-1].function.name))
    )
    assert seen == [(2.0, "f")]
