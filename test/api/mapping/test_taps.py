"""Taps say what they ran under, arrive once and in order, and change nothing."""

import functools
import io
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adsil
from adsil import grad, jit, pmap, vmap

X = np.array([0.5, 2.0, -1.0])
GRID = np.arange(6.0).reshape(2, 3)


def kinds(transforms):
    return tuple(kind for kind, _ in transforms)


def cube_into(log):
    def cube(x):
        return adsil.id_tap(log, x * x) * x

    return cube


NESTINGS = {
    "vmap(vmap)": (lambda f: vmap(vmap(f)), ("batch", "batch"), 1),
    "vmap(pmap)": (lambda f: vmap(pmap(f, "i")), ("pmap", "batch"), 3),
    "pmap(vmap)": (lambda f: pmap(vmap(f), "i"), ("batch", "pmap"), 2),
    "pmap(pmap)": (lambda f: pmap(pmap(f, "j"), "i"), ("pmap", "pmap"), 6),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_nestings_differ_in_their_transforms_and_merge_alike(name):
    log = adsil.TapLog()

    def f(x):
        for step in range(2):
            x = adsil.id_tap(log, (x + 1, step))[0]
        return adsil.id_tap(log, {"both": np.array([x, -x])})["both"][0]

    nest, wanted, calls = NESTINGS[name]
    assert_allclose(nest(f)(GRID), GRID + 2)
    assert [kinds(transforms) for _, transforms in log.records] == [wanted] * 3 * calls
    first, second, last = log.merged()
    assert_array_equal(first, [GRID + 1, np.zeros((2, 3))])
    assert_array_equal(second, [GRID + 2, np.ones((2, 3))])
    assert_array_equal(last["both"], np.stack([GRID + 2, -GRID - 2], -1))


def test_jit_of_pmap():
    seen = {}

    def tap(x, transforms, device):
        seen[device] = x, transforms

    def f(x):
        return np.sum(pmap(lambda x: adsil.id_tap(tap, x, tap_with_device=True) * 2, "i")(x))

    assert jit(f)(X) == 2 * X.sum()
    assert seen == {
        n: (X[n], (("pmap", {"axis_name": "i", "device": n, "size": 3}),)) for n in range(3)
    }


def test_jvp_of_pmap_of_vmap():
    log = adsil.TapLog()
    value, tangent = adsil.jvp(pmap(vmap(cube_into(log)), "i"), (GRID,), (np.ones((2, 3)),))
    assert_allclose([value, tangent], [GRID**3, 3 * GRID**2])
    assert [kinds(t) for _, t in log.records] == [("batch", "pmap", "jvp")] * 2
    assert_allclose(log.merged(), [(GRID**2, 2 * GRID)])


def test_grad_of_pmap():
    log = adsil.TapLog()
    mapped = pmap(cube_into(log), "i")
    assert_allclose(grad(lambda x: np.sum(mapped(x)))(X), 3 * X**2)
    assert [kinds(t) for _, t in log.records] == [("pmap",)] * 3 + [("pmap", "transpose")] * 3
    assert_allclose(log.merged(), [X**2, X])


@pytest.mark.parametrize(("transform", "kind"), [(vmap, "batch"), (pmap, "pmap")])
def test_grad_inside_is_told_from_grad_outside(transform, kind):
    inside, outside = adsil.TapLog(), adsil.TapLog()
    mapped = transform(cube_into(outside))
    assert_allclose(transform(grad(cube_into(inside)))(X), grad(lambda x: np.sum(mapped(x)))(X))
    assert kinds(inside.records[-1][1]) == ("transpose", kind)
    assert kinds(outside.records[-1][1]) == (kind, "transpose")
    assert_allclose([inside.merged(), outside.merged()], [[X**2, X]] * 2)


def test_grad_shows_what_flows_into_the_returned_value():
    log = adsil.TapLog()

    def f(x, row):
        y, tapped, count, constant = adsil.id_tap(log, (x, row, 3, 1.5))
        unused = adsil.id_tap(log, x * x, result=7.0)
        return 2 * y + 5 * x + np.sum(count * tapped + row) + constant * unused

    assert_allclose(np.hstack(grad(f, (0, 1))(2.0, X)), [7, 4, 4, 4])
    _, square, nothing, (y, tapped, count, constant) = (value for value, _ in log.records)
    assert (square, nothing, y, tapped.tolist(), count, constant) == (4, 0, 2, [3] * 3, None, 7)
    assert not np.signbit(nothing)


def test_what_is_not_mapped_has_no_batch_dimension():
    log = adsil.TapLog()
    vmap(lambda x, y: adsil.id_tap(log, (x, y))[0], (1, None))(GRID, 2.0)
    (((x, y), ((_, settings),)),) = log.records
    assert (x.tolist(), y, settings["batch_dims"]) == (GRID.T.tolist(), 2.0, (0, None))
    assert_array_equal(log.merged()[0][1], [2.0] * 3)


def halve_into(log):
    def halve(x):
        while x > 1:
            x = adsil.id_tap(log, x / 2)
            if x == 3:
                adsil.id_tap(log, -x)
        return adsil.id_tap(log, x)

    return halve


def test_a_loop_taps_once_an_iteration_with_a_mask():
    log = adsil.TapLog()
    assert_allclose(vmap(halve_into(log))(np.array([0.5, 2, 12])), [0.5, 1, 0.75])
    found = [(x[t[0][1]["mask"]].tolist(), t[0][1]["mask"].tolist()) for x, t in log.records]
    only_last = [False, False, True]
    assert found == [
        ([1, 6], [False, True, True]),
        *(([x], only_last) for x in (3, -3, 1.5, 0.75)),
        ([0.5, 1, 0.75], [True] * 3),
    ]


def test_devices_that_part_ways_merge_as_lanes_do():
    lanes, devices, x = adsil.TapLog(), adsil.TapLog(), np.array([0.5, 6, 12, 2])
    for transform, log in ((vmap, lanes), (pmap, devices)):
        assert_allclose(transform(grad(halve_into(log)))(x), [1, 1 / 8, 1 / 16, 1 / 2])
    forwards = [[value.tolist() for value in log.merged()[:7]] for log in (lanes, devices)]
    assert forwards[0] == forwards[1]
    assert forwards[0][:2] == [[None, 3, 6, 1], [None, -3, None, None]]


def test_the_gradient_of_a_masked_loop():
    log = adsil.TapLog()
    mapped = vmap(halve_into(log))
    assert_allclose(grad(lambda x: np.sum(mapped(x)))(np.array([0.5, 2, 4])), [1, 0.5, 0.25])
    assert [x.tolist() for x in log.merged()[3:]] == [[1, 1, 1], [None, None, 1], [None, 1, 0.5]]


def test_nothing_is_dropped_or_repeated():
    log = adsil.TapLog()

    def f(x, steps):
        for _ in range(steps):
            adsil.id_tap(log, 1)
            adsil.id_tap(log, 1)
        return np.where(x > 0, np.sqrt(x), x)[0]  # a NaN that the fast variant would give up on

    assert grad(f)(np.array([-1.0]), 20) == [1.0]
    assert [value for value, _ in log.records] == [1] * 40


def test_a_checkpointed_gradient_taps_once(monkeypatch):
    monkeypatch.setattr("adsil.runtime.native.TAPE_BUDGET", 1 << 12)
    log = adsil.TapLog()

    def f(x, steps):
        y = adsil.id_tap(log, x)
        for _ in range(steps):
            y = np.sin(y) + x
        for step in range(steps):
            y = adsil.id_tap(log, step, result=y * y / y)
        return y

    grad(f)(0.5, 2000)
    assert [value for value, _ in log.records[:-1]] == [0.5, *range(2000)]


def test_a_tapped_array_or_dict_is_still_the_same_one():
    log = adsil.TapLog()

    def f(row, state):
        adsil.id_tap(log, row)[0] = 5.0
        adsil.id_tap(log, state)["x"] = 6.0
        later = adsil.id_tap(log, row)
        row[1] = 7.0
        return later[1]

    row, state = np.zeros(2), {"x": 1.0}
    assert (jit(f)(row, state), row.tolist(), state) == (7.0, [5, 7], {"x": 6.0})
    assert [value.tolist() for value, _ in log.records[::2]] == [[0, 0], [5, 0]]


def test_the_primal_of_a_jacobian_taps_once():
    log = adsil.TapLog()
    assert_allclose(adsil.jacrev(cube_into(log))(X), np.diag(3 * X**2))
    assert [kinds(t) for _, t in log.records] == [(), ("transpose", "batch")]
    assert_allclose(log.records[1][0][:3], np.diag(X))


def test_taps_that_compiled_code_defines():
    seen = []

    def note(value, transforms, what):
        seen.append((what, value))

    def f(x):
        label = "lambda"
        adsil.id_tap(lambda v, _, scale=2: seen.append((label, v * scale)), x)
        adsil.id_tap(functools.partial(note, what="partial"), [x * n for n in range(3)])
        return x

    jit(f)(1.5)
    assert seen == [("lambda", 3.0), ("partial", [0, 1.5, 3])]
    with pytest.raises(adsil.CompileError, match="'x', which it uses, belongs to compiled code"):
        jit(lambda x: adsil.id_tap(lambda *_: seen.append(x), 1.0))(1.0)


def test_plain_python():
    log, out = adsil.TapLog(), io.StringIO()
    assert adsil.id_tap(log, X) is X
    assert not np.shares_memory(log.records[0][0], X)
    assert adsil.id_tap(log, 1.0, result=2) == 2
    assert log.merged()[1] == 1.0
    adsil.id_print((1.0, {"a": np.arange(9)}), output_stream=out, threshold=3, what="pair")
    adsil.barrier_wait()
    wanted = r"test_taps.py:\d+  what: pair\n\(1.0, \{'a': \[0 1 2 ... 6 7 8\]\}\)\n"
    assert re.fullmatch(wanted, out.getvalue())


def test_printed_records_are_labelled_and_whole():
    out = io.StringIO()

    def f(x, steps):
        for _ in range(steps):
            x = adsil.id_print(x + 1, output_stream=out, what="x")
        return x

    pmap(vmap(f, (0, None)), "i", in_axes=(0, None))(np.array([[0.0, 1], [100, 101]]), 50)
    line = f.__code__.co_firstlineno + 2
    heading = rf"test_taps.py:{line}  device: (\d)  transforms: batch, pmap\(i\)  what: x"
    records = re.findall(rf"{heading}\n\[ ?(\d+)\. +\d+\.\]\n", out.getvalue())
    for device in (0, 1):
        own = [int(value) for number, value in records if int(number) == device]
        assert own == list(range(100 * device + 1, 100 * device + 51))


def test_a_name_that_compiled_code_is_the_first_to_use(tmp_path):
    script = tmp_path / "first.py"
    script.write_text("import adsil\nadsil.jit(lambda x: adsil.id_print(x))(1.5)\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "first.py:2\n1.5\n"
