"""Long loops run on several threads, and nothing but the time shows it."""

import math
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adsil
from adsil.runtime import cores


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def same_on_all_threads(monkeypatch, function, *arguments):
    answers = []
    for threads in "1232":
        monkeypatch.setenv("ADSIL_NUM_THREADS", threads)
        answers.append(function(*arguments))
    assert len({b"".join(np.asarray(part).tobytes() for part in a) for a in answers}) == 1
    return answers[0]


def chain(x):
    return np.sum(np.sin(x[2:] * x[1:-1]) + x[:-2] ** 2)


def chain_gradient(x):
    slope, gradient = np.cos(x[2:] * x[1:-1]), np.zeros(len(x))
    gradient[2:] += slope * x[1:-1]
    gradient[1:-1] += slope * x[2:]
    gradient[:-2] += 2 * x[:-2]
    return gradient


@pytest.mark.parametrize("size", [0, 3, 50_001, 400_003])
def test_a_sum_over_neighbours(monkeypatch, size):
    x = normal(size, size)
    value, gradient = same_on_all_threads(monkeypatch, adsil.value_and_grad(chain), x)
    assert value == pytest.approx(chain(x), rel=1e-12)
    np.testing.assert_allclose(gradient, chain_gradient(x), atol=1e-13)


def test_a_running_total_is_rounded_as_written_while_threads_share_its_terms(monkeypatch):
    def misfit(weights, rows):
        total = 0.1
        for i in range(len(rows)):
            guess = 0.0
            for j in range(len(weights)):
                guess += weights[j] * rows[i, j]
            if guess < 2.0:
                total -= guess * guess
        return total

    weights, rows = normal(0, 6), normal(1, 70_000, 6)
    value, gradient = same_on_all_threads(monkeypatch, adsil.value_and_grad(misfit), weights, rows)
    guesses = np.cumsum(rows * weights, axis=1)[:, -1]
    kept = guesses < 2.0
    assert value == np.cumsum([0.1, *-(guesses[kept] ** 2)])[-1]
    np.testing.assert_allclose(gradient, -2 * guesses[kept] @ rows[kept], rtol=1e-11)


def test_a_gather_is_reversed_into_copies(monkeypatch):
    def energy(table, picks):
        return np.sum(np.exp(table[picks]))

    table, picks = normal(2, 50), np.random.default_rng(3).integers(50, size=300_000)
    _, gradient = same_on_all_threads(monkeypatch, adsil.value_and_grad(energy), table, picks)
    np.testing.assert_allclose(gradient, np.bincount(picks) * np.exp(table), rtol=1e-11)


def test_extremes_and_single_precision(monkeypatch):
    summary = adsil.jit(lambda x: (np.max(np.sin(x)), np.min(np.exp(x)), np.sum(np.cos(x))))
    x = normal(4, 300_000).astype(np.float32)
    wanted = np.max(np.sin(x)), np.min(np.exp(x)), np.sum(np.cos(x))
    np.testing.assert_allclose(same_on_all_threads(monkeypatch, summary, x), wanted, rtol=1e-5)
    x[200_000] = math.nan
    assert np.isnan(same_on_all_threads(monkeypatch, summary, x)).all()


def test_the_steps_of_a_simulation_give_the_same_bits_whatever_sizes_came_before(monkeypatch):
    def smooth(u):
        u = u.copy()
        for _ in range(3):
            u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, 1:-1])
        return u

    def loss(u):
        return 0.5 * np.sum(smooth(u) ** 2)

    both, small, large = adsil.value_and_grad(loss), normal(5, 9, 9), normal(6, 700, 700)
    before = both(small)
    _, gradient = same_on_all_threads(monkeypatch, both, large)
    direction = normal(7, *large.shape)
    wanted = np.sum(smooth(large) * smooth(direction))  # since `smooth` is linear
    assert np.sum(gradient * direction) == pytest.approx(wanted, rel=1e-10)
    np.testing.assert_equal(both(small), before)


def swing(k):
    x = 0.5
    for _ in range(200):
        x = x + 0.01 * k * math.sin(x)
    return x


def swing_and_slope(k):
    x, slope = np.full(len(k), 0.5), 0.0
    for _ in range(200):
        x, slope = x + 0.01 * k * np.sin(x), slope + 0.01 * (np.sin(x) + k * np.cos(x) * slope)
    return x, slope


def test_simulations_side_by_side_keep_their_own_records(monkeypatch):
    def spread(k):
        ends = np.empty(len(k))
        for i in range(len(k)):
            ends[i] = swing(k[i])
        return np.log(np.sum(ends))

    def total(k):
        so_far = 0.1
        for stiffness in k:
            x = 0.5
            for _ in range(200):
                x = x + 0.01 * stiffness * (1.0 - x * x)
            so_far += x
        return so_far

    k = normal(8, 1001)
    assert same_on_all_threads(monkeypatch, adsil.value_and_grad(total), k)[0] == total(k)
    ends, slopes = swing_and_slope(k)
    _, gradient = same_on_all_threads(monkeypatch, adsil.value_and_grad(spread), k)
    np.testing.assert_allclose(gradient, slopes / np.sum(ends), rtol=1e-11)
    mapped = same_on_all_threads(monkeypatch, adsil.vmap(adsil.value_and_grad(swing)), k)
    np.testing.assert_allclose(mapped, (ends, slopes), rtol=1e-11)


def test_arguments_that_overlap_are_written_in_order(monkeypatch):
    def follow(target, source):
        for i in range(min(len(target), len(source))):
            target[i] = source[i] + 1.0

    monkeypatch.setenv("ADSIL_NUM_THREADS", "3")
    x = np.zeros(1_000_001)
    adsil.jit(follow)(x[1:], x[:-1])
    np.testing.assert_array_equal(x, np.arange(len(x)))


def looked_up(table, picks):
    out = np.empty(len(picks))
    for i in range(len(picks)):
        out[i] = math.log(table[picks[i]])
    return out


@pytest.mark.parametrize("threads", "123")
def test_the_first_failure_is_the_one_reported(monkeypatch, threads):
    monkeypatch.setenv("ADSIL_NUM_THREADS", threads)
    compiled, table, picks = adsil.jit(looked_up), np.array([1.0, -1.0]), np.zeros(400_000, int)
    picks[200_100:] = np.arange(100, 200_000)
    with pytest.raises(IndexError, match="index 100 is out"):
        compiled(table, picks)
    picks[199_000] = 1
    with pytest.raises(ValueError, match="math domain error"):
        compiled(table, picks)
    assert not compiled(table, 0 * picks).any()


def test_a_failure_leaves_the_rest_of_an_argument_unwritten(monkeypatch):
    def logs(x):
        for i in range(len(x)):
            x[i] = math.log(x[i])

    monkeypatch.setenv("ADSIL_NUM_THREADS", "3")
    x = np.ones(400_000)
    x[1000] = -1.0
    with pytest.raises(ValueError, match="math domain error"):
        adsil.jit(logs)(x)
    assert not x[:1000].any() and (x[1001:] == 1.0).all()


def test_python_threads_may_call_at_once(monkeypatch):
    monkeypatch.setenv("ADSIL_NUM_THREADS", "3")
    both, inputs = adsil.value_and_grad(chain), [normal(seed, 100_000) for seed in range(4)]
    alone = [both(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(both, inputs * 10)), alone * 10)


def test_a_bad_number_of_threads_is_an_error(monkeypatch):
    monkeypatch.setenv("ADSIL_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="ADSIL_NUM_THREADS must be from 1"):
        adsil.value_and_grad(chain)(np.ones(400_000))


@pytest.mark.parametrize(("mask", "ranks", "wanted"), [(8, 1, 8), (8, 4, 2), (2, 4, 2), (8, 16, 1)])
def test_the_ranks_on_a_machine_divide_its_cores(monkeypatch, mask, ranks, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(mask)))
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(cores, "_RANKS", ranks)
    assert cores.thread_count() == wanted


def test_helpers_under_affinity_pmap_fork_and_ctrl_c(tmp_path):
    script = """
        import math, os, signal, numpy as np, adsil

        def threads():
            return [int(task) for task in os.listdir("/proc/self/task")]

        def energy(x):
            return np.sum(np.sin(x))

        def endless(x, steps):
            out = np.empty(len(x))
            for i in range(len(x)):
                y = math.sqrt(x[i])
                for _ in range(steps * i):
                    y = math.cos(y)
                out[i] = y
            return out

        compiled, x, cores = adsil.jit(energy), np.linspace(0, 1, 400_000), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        wanted = compiled(x)
        print("one core:", len(threads()))
        os.sched_setaffinity(0, cores)
        os.environ["ADSIL_NUM_THREADS"] = "2"
        adsil.pmap(energy)(np.stack([x, x]))
        print("pmap:", len(threads()))
        os.environ["ADSIL_NUM_THREADS"] = "3"
        before = threads()
        print("three:", compiled(x) == wanted, len(helpers := set(threads()) - set(before)))
        os.sched_setaffinity(0, {max(cores)})
        compiled(x)
        print("moved:", all(os.sched_getaffinity(helper) == {max(cores)} for helper in helpers))
        os.sched_setaffinity(0, cores)
        if not os.fork():
            print("child:", compiled(x) == wanted, len(threads()), flush=True)
            os._exit(0)
        os.wait()
        spin = adsil.jit(endless)
        try:
            spin(np.array([-1.0] + [1.0] * 63), 10**14)
        except ValueError:
            print("failed")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            spin(np.ones(64), 10**14)
        except KeyboardInterrupt:
            print("stopped:", compiled(x) == wanted)
    """
    assert run(tmp_path, script) == [
        "one core: 1",
        "pmap: 2",
        "three: True 2",
        "moved: True",
        "child: True 3",
        "failed",
        "stopped: True",
    ]


def test_ctrl_c_stops_a_chain_of_matrix_products(tmp_path):
    script = """
        import signal, time, numpy as np, adsil

        def powers(a, reached):
            b = a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a @ a
            reached[0] = b[0, 0] + 1.0

        compiled, reached = adsil.jit(powers), np.zeros(1)
        compiled(np.eye(3), np.zeros(1))
        large = np.eye(1500)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            compiled(large, reached)
        except KeyboardInterrupt:
            print(reached[0])
    """
    assert run(tmp_path, script) == ["0.0"]


def run(folder, script):
    (folder / "script.py").write_text(textwrap.dedent(script))
    command = [sys.executable, "-u", folder / "script.py"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
