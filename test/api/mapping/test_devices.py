"""pmap on threads: who runs what, and what happens when a device fails."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adsil

X = np.arange(1.0, 8.0)


def test_devices_are_shared_among_the_threads(monkeypatch):
    threads = {}

    def note(x, transforms, device):
        threads[device] = threading.get_ident()

    mapped = adsil.pmap(lambda x: adsil.psum(adsil.id_tap(note, x, tap_with_device=True), "i"), "i")
    for count, wanted in (("1", [7]), ("3", [2, 2, 3])):
        monkeypatch.setenv("ADSIL_NUM_THREADS", count)
        assert_allclose(mapped(X), [X.sum()] * 7)
        assert sorted(np.unique(list(threads.values()), return_counts=True)[1]) == wanted
    assert mapped(X[:0]).shape == (0,)
    monkeypatch.setenv("ADSIL_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="ADSIL_NUM_THREADS must be from 1 to"):
        mapped(X)


def test_an_unknown_backend():
    with pytest.raises(ValueError, match="'threads' or 'mpi', not 'gpu'"):
        adsil.pmap(abs, backend="gpu")


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("others", ["work for ever", "wait at a collective"])
def test_a_failure_stops_the_others(failing, others):
    log = adsil.TapLog()

    def f(x, failing, spin):
        adsil.id_tap(log, x)
        if adsil.axis_index("i") == failing:
            raise KeyError("no such scenario")
        while spin and x > 0:
            x = x + 1.0
        return adsil.psum(x, "i")

    mapped = adsil.pmap(f, "i", in_axes=(0, None, None))
    with pytest.raises(KeyError, match="no such scenario") as caught:
        mapped(X[:2], failing, others == "work for ever")
    assert f"on device {failing}" in caught.value.__notes__
    assert X[failing] in [value for value, _ in log.records]
    assert_allclose(mapped(X[:2], -1, False), [3, 3])


def test_a_tap_that_raises():
    seen = []

    def tap(x, transforms):
        if x == 5:
            raise ZeroDivisionError("in the tap")
        seen.append(x)

    def count(x):
        while x != 0:
            x = adsil.id_tap(tap, x + 1)
        return x

    with pytest.raises(ZeroDivisionError, match="in the tap"):
        adsil.pmap(count)(np.array([100.0, 1.0]))
    assert [x for x in seen if x < 100] == [2, 3, 4]


def test_devices_at_different_collectives():
    def f(x):
        if x > 1:
            return adsil.psum(x, "i")
        return adsil.psum(2 * x, "i")

    with pytest.raises(RuntimeError, match="does not reach this collective"):
        adsil.pmap(f, "i")(X[:2])


def test_a_gradient_sees_the_arguments_as_they_were():
    def f(x):
        y = adsil.pmap(lambda x: x**3)(x)
        x[:] = 0.0
        return np.sum(y)

    assert_allclose(adsil.grad(f)(X.copy()), 3 * X**2)


def test_explain_names_the_lane_and_the_device():
    def root(x):
        return np.sqrt(x)

    def plain(grid):
        return np.sum(adsil.pmap(adsil.vmap(root))(grid))

    def coupled(grid):
        lane = adsil.vmap(lambda x: adsil.pmean(root(x), ("i", "j")), axis_name="j")
        return np.sum(adsil.pmap(lane, "i")(grid))

    grid = np.ones((3, 80))
    grid[2, 70] = 0.0
    for f in (plain, coupled):
        fault = adsil.explain(f)(grid)
        assert (fault.line, fault.lanes, fault.devices) == (
            root.__code__.co_firstlineno + 1,
            (70,),
            (2,),
        )
        assert "in lane 70" in str(fault)
        assert "on device 2" in str(fault)


SPINNING = """
import numpy as np, adsil

def spin(x):
    adsil.id_print(x)
    while x > 0:
        x = x + 1.0
    return x

mapped = adsil.pmap(spin)
for x in ([1.0, 1.0], [0.0, 1.0]):  # the caller's thread works, and then waits
    try:
        mapped(np.array(x))
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


def test_ctrl_c(tmp_path):
    (tmp_path / "spin.py").write_text(SPINNING)
    command = [sys.executable, tmp_path / "spin.py"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=_hear_ctrl_c
    ) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        for _ in range(2):
            assert all(child.stdout.readline() for _ in range(4))
            os.kill(child.pid, signal.SIGINT)
            assert child.stdout.readline() == "interrupted\n"
        assert child.wait() == 0
        watchdog.cancel()


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_nan_that_is_masked_off_on_one_device():
    def f(x):
        return adsil.psum(np.sum(np.where(x > 0, np.sqrt(x), x)), "i")

    rows = np.array([[4.0, 1.0], [-1.0, 0.25]])
    assert_allclose(adsil.pmap(adsil.grad(f), "i")(rows), [[0.5, 1], [2, 2]])
    total = adsil.grad(lambda rows: np.sum(adsil.pmap(f, "i")(rows)))
    assert_allclose(total(rows), [[0.5, 1], [2, 2]])


def test_a_thread_may_outlive_the_main_script(tmp_path, monkeypatch):
    script = tmp_path / "late.py"
    script.write_text(
        "import threading, adsil, numpy as np\n"
        "def late():\n"
        "    threading.main_thread().join()\n"
        "    print(adsil.pmap(lambda x: adsil.psum(x, 'i'), 'i')(np.arange(3.0)))\n"
        "threading.Thread(target=late).start()\n"
    )
    monkeypatch.setenv("ADSIL_NUM_THREADS", "3")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[3. 3. 3.]\n", "")
