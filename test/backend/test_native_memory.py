"""Arrays and tapes in machine code: what they compute, and when their memory is freed."""

import gc
import itertools
import sys

import numpy as np
import pytest
from support.native import Program, assert_same

from adsil.ir.errors import diagnostic_of
from adsil.runtime.native import bytes_in_use

MATRIX = "array<f64, 2>"
TEXT = """
func @make(%n: i64, %m: i64) -> (array<f64, 2>, array<i1>, array<f64>) {
entry:
  %a = alloc_array f64, %n, %m
  %b = alloc_array i1, %m
  %c = alloc_array f64, %n {shadow}
  return %a, %b, %c
}
func @poke(%a: array<f64, 2>, %flags: array<i1>, %i: i64, %j: i64) -> (f64, i1) {
entry:
  accumulate %a[%i, %j], 0.5
  %v = get %a[%i, %j]
  %was = get %flags[%j]
  %now = not %was
  set %flags[%j], %now
  return %v, %was
}
func @views(%a: array<f64, 2>) -> (array<f64, 2>, array<f64>, array<f64, 2>, i1, i1) {
entry:
  %n = len %a
  %m = len %a {axis=1}
  %t = view %a, 0, 0, %m, %n, 0, 1, 1, 0
  %last = sub %m, 1
  %backwards = view %a, 1, %last, %m, 0, -1
  %dense = is_dense %a
  %dense_t = is_dense %t
  return %t, %backwards, %a, %dense, %dense_t
}
func @halves() -> (array<f64>, array<f64, 2>) {
entry:
  %a = alloc_array f64, 6
  %b = reshape %a, 2, 3
  return %a, %b
}
func @shadows(%a: array<f64>, %b: array<f64>, %c: array<f64>) -> (ROW, ROW, ROW, i1) {
entry:
  %meet = overlap %a, %b
  %x, %y, %z = alloc_shadow %a, %b, %c
  accumulate %x[0], 1.0
  accumulate %y[1], 10.0
  accumulate %z[0], 100.0
  settle_array %z
  return %x, %y, %z, %meet
}
func @successor(%a: array<f64>) -> array<f64> {
entry:
  %n = len %a
  %b = alloc_array f64, %n
  %v = get %a[0]
  %w = add %v, 1.0
  set %b[0], %w
  return %b
}
func @churn(%a: array<f64>, %steps: i64, %at: i64) -> f64 {
entry:
  %t = alloc_tape
  %p = grow %t, 1
  br head(0, %a, %a)
head(%i: i64, %x: array<f64>, %y: array<f64>):
  %more = cmp lt %i, %steps
  %j = add %i, 1
  cond_br %more, body, done
body:
  %z = call @successor(%x)
  set %t[%p], %z {field=0}
  %q = grow %t, 1
  set %t[%q], %y {field=1}
  shrink %t, 1
  %k = floor_mod %i, 3
  %swap = cmp eq %k, 0
  cond_br %swap, head(%j, %z, %x), head(%j, %z, %z)
done:
  %kept = get %t[%p] {field=0, type=array<f64>}
  %u = get %kept[%at]
  %v = get %y[0]
  %r = add %u, %v
  return %r
}
func @record(%a: array<f64>, %n: i64) -> (array<f64>, tape) {
entry:
  %t = alloc_tape
  %inner = alloc_tape
  %b = call @successor(%a)
  %c = call @successor(%b)
  %p = grow %t, 3
  set %t[%p], %a {field=2}
  set %t[%p], %b {field=3, offset=1}
  set %t[%p], %inner {field=4, offset=2}
  %q = grow %inner, 1
  set %inner[%q], %c {field=5}
  br head(0)
head(%i: i64):
  %more = cmp lt %i, %n
  cond_br %more, body, done
body:
  %s = grow %t, 1
  set %t[%s], %i {field=6}
  %j = add %i, 1
  br head(%j)
done:
  return %b, %t
}
func @replay(%t: tape, %at: i64) -> (array<f64>, array<f64>, f64, i64) {
entry:
  %a = get %t[0] {field=2, type=array<f64>}
  %b = get %t[1] {field=3, type=array<f64>}
  %inner = get %t[2] {field=4, type=tape}
  %c = get %inner[0] {field=5, type=array<f64>}
  undo %t, %b, 0, -1.0
  undo %t, %b, 0, -2.0
  %earlier = get %b[%at]
  redo %t
  %size = tape_size %t
  %last = get %t[%size] {field=6, offset=-1, type=i64}
  return %a, %c, %earlier, %last
}
func @nest(%depth: i64) -> i64 {
entry:
  %first = alloc_tape
  br head(0, %first)
head(%i: i64, %t: tape):
  %outer = alloc_tape
  %p = grow %outer, 1
  set %outer[%p], %t {field=7}
  %j = add %i, 1
  %more = cmp lt %j, %depth
  cond_br %more, head(%j, %outer), done
done:
  return %j
}
""".replace("ROW", "array<f64>")
PRODUCTS = {"": "", "_anew": "{overwrite}", "_left_anew": '{derivative="left", overwrite}'}
PRODUCTS |= {side: f'{{derivative="{side}"}}' for side in ("left", "right", "both")}
for name, attributes in PRODUCTS.items():
    TEXT += f"""func @product{name}(%c: {MATRIX}, %a: {MATRIX}, %b: {MATRIX}) {{
    entry:
      matmul %c, %a, %b {attributes}
      return
    }}
    """


@pytest.fixture(scope="module", params="02")
def program(request):
    return Program(TEXT, request.param)


def matrices(rng, rows, columns):
    """The same shape in every kind of layout."""
    yield rng.normal(size=(rows, columns))
    yield rng.normal(size=(columns, rows)).T
    yield rng.normal(size=(rows + 1, columns + 3))[1:, 2:-1]
    yield rng.normal(size=(2 * rows, 2 * columns))[::-2, ::2]


def test_allocation(program):
    for sizes in [(3, 5), (0, 4), (4, 0), (-1, 2), (2, -1), (-2, -2), (300, 300)]:
        program.agrees("make", *sizes)
    for sizes in [(2**40, 2**40), (2**62, 4), (2**20, 2**25)]:
        with pytest.raises(MemoryError) as caught:
            program.make(*sizes)
        assert diagnostic_of(caught.value).line == 4


def test_elements_and_bounds(program):
    for a in matrices(np.random.default_rng(0), 3, 4):
        for i, j in itertools.product((-1, 0, 2, 3), (-(2**63), 0, 3, 4)):
            program.agrees("poke", a, np.array([True, False] * 6)[::3], i, j)
    with pytest.raises(IndexError, match="index 7 is out of range for an axis of size 4"):
        program.poke(a, np.zeros(4, bool), 0, 7)


def test_views_of_an_argument_are_as_in_numpy(program):
    for a in matrices(np.random.default_rng(0), 3, 4):
        program.agrees("views", a)
    transposed, row, same, *_ = program.views(a)
    assert same is a
    row[0] = 9.0
    assert a[1, -1] == transposed[-1, 1] == 9.0
    a.flags.writeable = False
    assert not program.views(a)[0].flags.writeable


def test_results_share_memory_and_outlive_each_other(program):
    flat, square = program.halves()
    flat[4] = 2.0
    del flat
    program.halves()[0].fill(-1)
    assert square.tolist() == [[0, 0, 0], [0, 2, 0]]


def test_shadows_overlap_as_their_arrays_do(program):
    x = np.zeros(12)
    parts = [x[:3], x[2:6], x[5:9], x[::-1], x[1::4], x[10:], np.zeros(2)]
    for arrays in itertools.product(parts, repeat=3):
        program.agrees("shadows", *arrays)


def test_a_loop_frees_arrays_as_it_goes(program):
    for steps in range(1, 6):
        program.agrees("churn", np.ones(3), steps, 0)
    big = np.zeros(10_000)
    program.churn(big, 10, 0)
    before = bytes_in_use()
    assert program.churn(big, 2000, 0) == (4000.0,)
    assert bytes_in_use() <= before


def test_calls_leak_nothing_even_if_they_fail(program):
    a, churn, record, replay = np.ones(50), program.churn, program.record, program.replay

    def calls(count):
        for _ in range(count):
            replay(record(a, 100)[1], 0)
            with pytest.raises(IndexError):
                churn(a, 5, 50)
        gc.collect()
        return bytes_in_use(), sys.getrefcount(a), len(gc.get_objects())

    calls(10)
    before, after = calls(10), calls(2000)
    assert after[:2] == before[:2]
    assert after[2] < before[2] + 100


def test_a_tape_outlives_its_call_and_its_arguments(program):
    b, tape = program.record(np.array([1.0, 5.0]), 100_000)
    program.churn(np.zeros(2), 100, 0)
    with pytest.raises(IndexError):
        program.replay(tape, 2)
    assert b.tolist() == [2.0, 0.0]  # the failed call's `undo`s are taken back
    del b
    for _ in range(2):
        a, c, earlier, last = program.replay(tape, 0)
        assert (earlier, last) == (-2.0, 99_999)
    del tape
    program.churn(np.zeros(2), 100, 0)
    assert (a.tolist(), c.tolist()) == ([1.0, 5.0], [3.0, 0.0])


def test_deeply_nested_tapes_are_freed_without_recursion(program):
    assert program.nest(200_000) == (200_000,)


def test_matrix_products_in_every_layout(program):
    rng, product, anew = np.random.default_rng(0), program.product, program.product_anew
    shapes = [*itertools.product((1, 2, 11), (1, 7), (1, 2, 6, 11, 14)), (0, 2, 2), (2, 0, 2)]
    for m, k, n in [*shapes, (23, 300, 17), (2, 30, 140), (90, 85, 80)]:
        layouts = (list(matrices(rng, *shape)) for shape in ((m, n), (m, k), (k, n)))
        for c, a, b in itertools.product(*layouts):
            around = c if c.base is None else c.base
            c[...] = 1.0
            outside = around.sum() - c.sum()
            product(c, a, b)
            assert np.abs(c - (1 + a @ b)).max(initial=0) < 1e-11, (m, k, n)
            c[...] = np.nan
            anew(c, a, b)
            assert np.abs(c - a @ b).max(initial=0) < 1e-11, (m, k, n)
            assert abs(around.sum() - c.sum() - outside) < 1e-8


def test_overwriting_with_absent_derivatives(program):
    c = np.full((2, 1), np.nan)
    program.product_left_anew(c, np.array([[-0.0], [2.0]]), np.array([[np.inf]]))
    assert_same(c, [[-0.0], [np.inf]])


def test_a_large_outer_product(program):
    a, b, c = np.arange(1460.0), np.arange(1440.0), np.zeros((730, 720))
    for step in (1, 2):
        left, right = a[::step][:730, None], b[None, ::step][:, :720]
        c[...] = 1.0
        program.product(c, left, right)
        np.testing.assert_array_equal(c, 1 + left * right)


def test_absent_derivatives_in_matrix_products(program):
    rng = np.random.default_rng(0)
    for name, _ in itertools.product(("productleft", "productright", "productboth"), range(30)):
        a, b = rng.choice([-0.0, -0.0, 0.0, 2.0, -1.0, np.inf, np.nan], (2, 3, 3))
        program.agrees(name, np.full((3, 3), -0.0), a[:, :2], b[:2])


def test_a_product_into_a_broadcast_view_counts_every_term(program):
    total = np.zeros(3)
    c = np.lib.stride_tricks.as_strided(total, (4, 3), (0, 8))
    program.product(c, np.ones((4, 2)), np.ones((2, 3)))
    assert_same(total, np.full(3, 8.0))
