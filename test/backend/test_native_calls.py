"""The way in from Python and back out: arguments, callbacks, threads, signals and limits."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.native import Program

from adsil.backend.artifact import Artifact
from adsil.ir.errors import diagnostic_of
from adsil.runtime.native import bytes_in_use, load

TEXT = """
func @echo(%x: f64, %n: i64, %b: i1) -> (f64, i64, i1) {
entry:
  return %x, %n, %b
}
func @first(%a: array<f64>, %b: array<f64>) -> f64 {distinct} {
entry:
  %v = get %a[0]
  set %b[0], %v
  return %v
}
func @ask(%x: f64, %a: array<f64>) -> (f64, array<i64, 2>) {
entry:
  %y, %b = callback %x, %a {host="host", types=(f64, array<i64, 2>)}
  return %y, %b
}
func @complain(%x: f64, %n: i64) {
entry:
  %fine = cmp gt %x, 0.0
  check %fine, %x, %n, %fine {error="ValueError", message="{} \\"{:03}\\" é {}"}
  raise {error="custom", message="always"}
}
func @depth(%n: i64) -> i64 {
entry:
  %last = cmp eq %n, 0
  cond_br %last, done(0), deeper
deeper:
  %m = sub %n, 1
  %below = call @depth(%m)
  %here = add %below, 1
  br done(%here)
done(%r: i64):
  return %r
}
func @wait(%flag: array<f64>) {
entry:
  set %flag[1], 1.0
  br again(0)
again(%i: i64):
  %j = add %i, 1
  %more = cmp lt %j, 30000000
  cond_br %more, again(%j), look
look:
  callback {host="glance"}
  return
}
func @spin(%x: f64) -> f64 {
entry:
  br again(%x)
again(%y: f64):
  %z = sin %y
  br again(%z)
}
func @count(%n: i64) -> f64 {
entry:
  br head(0, 0.0)
head(%i: i64, %s: f64):
  %more = cmp lt %i, %n
  cond_br %more, body, done
body:
  %t = cos %s
  %j = add %i, 1 {unchecked}
  br head(%j, %t)
done:
  return %s
}
func @tree(%n: i64) {
entry:
  %last = cmp eq %n, 0
  cond_br %last, done, deeper
deeper:
  %m = sub %n, 1
  call @tree(%m)
  call @tree(%m)
  br done
done:
  return
}
func @hoard() {
entry:
  %t = alloc_tape
  br again
again:
  %p = grow %t, 64
  set %t[%p], 1.0 {field=0}
  br again loc(777:1)
}
func @malloc(%x: f64) -> f64 {
entry:
  %y = call @exp(%x)
  return %y
}
func @exp(%x: f64) -> f64 {
entry:
  %y = exp %x
  %z = call @"odd \\"näme\\""(%y)
  return %z
}
func @"odd \\"näme\\""(%x: f64) -> f64 {
entry:
  %y = neg %x
  return %y
}
"""


@pytest.fixture(scope="module")
def program():
    return Program(TEXT, dense={"first": [0]}, written={"first": [1]})


def test_scalars_keep_their_values_and_take_the_classes_asked_for(program):
    assert program.echo(np.float64(1.5), np.int64(-(2**63)), np.True_) == (1.5, -(2**63), True)
    assert list(map(type, program.echo(1.5, 2, False))) == [float, int, bool]
    as_numpy = program.library.function("echo", numpy_results=range(3))(1.5, 2, True)
    assert as_numpy == (1.5, 2, True)
    assert list(map(type, as_numpy)) == [np.float64, np.int64, np.bool_]


def test_arguments_that_do_not_fit_are_passed_on(program):
    echo = program.library.function("echo", lambda *a: a and "misfit", types=[float, None, None])
    assert echo() == ()
    wrong = [(1, 2, True), (np.float64(1), 2, True), (1.0, 2**63, True), (1.0, True, True)]
    for arguments in [*wrong, (1.0, 2, 1), (1.0, 2.0, True), ("1", 2, True), (1.0, 2)]:
        assert echo(*arguments) == "misfit"
    first, good = program.library.function("first", lambda *a: "misfit"), np.ones(4)
    unaligned = np.zeros(33, np.uint8)[1:].view(float)
    kinds = [good.astype(kind) for kind in ("f4", ">f8", "i8")]
    for a in [
        *kinds,
        unaligned,
        np.ones((2, 2)),
        np.ones(4)[::2],
        good.view(np.ma.MaskedArray),
        [1.0],
    ]:
        assert first(a, np.ones(1)) == "misfit"
    assert first(good, np.broadcast_to(1.0, 3)) == first(good, good[3:]) == "misfit"
    assert first(good[:2], good[:1:-1]) == (1.0,)
    with pytest.raises(TypeError, match=r"\(str\) do not fit the parameters of 'echo'"):
        program.echo("x")


def test_an_artifact_survives_as_bytes(program):
    library = load(Artifact.from_bytes(program.artifact.to_bytes()))
    depth = library.function("depth")
    del library
    assert depth(5) == (5,)


def test_functions_may_have_any_name(program):
    assert program.malloc(0.0) == (-1.0,)


def test_callbacks_see_views_and_may_call_in_again(program):
    def host(x, a):
        a[0] = program.depth(7)[0]
        inner = ask(x - 1, a)[0] if x else 0
        return inner + 1, np.arange(6).reshape(2, 3).T

    ask, a = program.library.function("ask", hosts={"host": host}), np.zeros(4)
    y, b = ask(3.0, a[::-1])
    assert (y, b.tolist(), a[3]) == (4.0, [[0, 3], [1, 4], [2, 5]], 7.0)


def test_a_callbacks_error_reaches_the_caller_with_its_line(program):
    for host, error in [(lambda x, a: 1 / 0, ZeroDivisionError), (lambda x, a: (x, a), TypeError)]:
        with pytest.raises(error) as caught:
            program.library.function("ask", hosts={"host": host})(1.0, np.ones(1))
        assert diagnostic_of(caught.value).line == 14


@pytest.mark.parametrize("size", [1000, 1_000_000])
def test_a_traceback_keeps_a_callbacks_arrays_alive(size):
    text = """
    func @f(%n: i64, %x: f64, %given: array<f64>) {
    entry:
      %a = alloc_array f64, %n
      set %a[0], %x
      callback %a, %a, %given {host="host"}
      return
    }"""

    def host(*arrays):
        raise ValueError(*[array[:2] for array in arrays])

    f, errors = Program(text, hosts={"host": host}).f, []
    for x in (1.0, 2.0, 3.0):
        with pytest.raises(ValueError) as caught:
            f(size, x, np.full(size, -x))
        errors.append([*caught.value.args])
    assert np.array(errors).tolist() == [[[x, 0], [x, 0], [-x, -x]] for x in (1, 2, 3)]
    errors.clear()
    gc.collect()
    before = bytes_in_use()
    for _ in range(20):
        with suppress(ValueError):
            f(size, 1.0, np.ones(1))
    assert bytes_in_use() == before


def test_a_programs_own_errors(program):
    complain = program.library.function("complain", hosts={"custom": KeyError})
    with pytest.raises(ValueError) as caught:
        complain(-1.5, 7)
    assert caught.value.args == ('-1.5 "007" é False',)
    with pytest.raises(KeyError, match="always"):
        complain(1.0, 7)


def test_runaway_recursion_on_any_thread(program):
    def run():
        assert program.depth(1000) == (1000,)
        with pytest.raises(RecursionError):
            program.depth(-1)

    run()
    for size in (1 << 18, 1 << 23, 1 << 19):
        former = threading.stack_size(size)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(run).result()
        threading.stack_size(former)


def test_a_long_call_lets_other_threads_run(program):
    flag, seen = np.zeros(2), []

    def answer():
        while not flag[1]:
            pass
        flag[0] = 1.0

    other = threading.Thread(target=answer)
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1.0)  # so that the callback itself does not give the other its turn
    try:
        program.library.function("wait", hosts={"glance": lambda: seen.append(flag[0])})(flag)
    finally:
        sys.setswitchinterval(interval)
        flag[1] = 1.0
        other.join()
    assert seen == [1.0]


def test_many_threads_at_once(program):
    def host(x, a):
        return program.count(int(x))[0], [[int(x)]]

    ask = program.library.function("ask", hosts={"host": host})
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: ask(float(n), np.ones(1)), range(50_000, 50_100)))
    assert [b.item() for _, b in found] == list(range(50_000, 50_100))
    assert [y for y, _ in found] == pytest.approx([0.7390851332151607] * 100)


def in_a_new_process(program, tmp_path: Path, code):
    (tmp_path / "code").write_bytes(program.artifact.to_bytes())
    start = """if True:
        import ctypes, os, resource, signal, sys, time
        from adsil.backend.artifact import Artifact
        from adsil.runtime.native import load
        from adsil.runtime.native_loader import support_address
        function = load(Artifact.from_bytes(open("code", "rb").read())).function
    """
    command = [sys.executable, "-c", start + code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_signals_memory_limits_and_fork(program, tmp_path):
    code = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for name, argument in [("spin", 1.0), ("count", 2**62), ("tree", 200)]:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            try:
                function(name)(argument)
            except KeyboardInterrupt:
                print("stopped", name, flush=True)
        if not os.fork():
            print("child", function("depth")(5000), flush=True)
            os._exit(0)
        os.wait()
        limit = ctypes.CFUNCTYPE(None, ctypes.c_int64)(support_address("core", "set_memory_limit"))
        limit(400 << 20)  # as in a container, where the kernel would promise more and then kill
        try:
            function("hoard")()
        except MemoryError:
            peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
            print("within the limit", int(peak) < 500 << 10)
        limit(0)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (100 << 20),) * 2)
        for _ in range(2):
            try:
                function("hoard")()
            except MemoryError as error:
                print(error.__notes__[0].splitlines()[0].split(", which")[0])
    """
    assert in_a_new_process(program, tmp_path, code).splitlines() == [
        "stopped spin",
        "stopped count",
        "stopped tree",
        "child (5000,)",
        "within the limit True",
        *["test.sil:777:1: error: no memory for the tape of this loop"] * 2,
    ]
