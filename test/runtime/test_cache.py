"""The disk cache, and calls from threads and after a fork."""

import errno
import gc
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.calls import assert_tree, compilations

import adsil
from adsil.api import transform
from adsil.backend import machine
from adsil.runtime import cache, native

MODEL = """
import sys
from dataclasses import dataclass
import numpy as np
import adsil

class TooFar(Exception):
    pass

@dataclass
class Line:
    slope: float
    xs: np.ndarray

OFFSET, POWER = float(sys.argv[1]), int(sys.argv[2])

def term(line):
    if line.slope > 9:
        raise TooFar("steep")
    return line.slope * np.sum((line.xs + OFFSET) ** POWER)

print(adsil.grad(lambda line: term(line))(Line(2.0, np.arange(3.0))).slope)
print(adsil.vjp(term, Line(2.0, np.arange(3.0)))[1](1.0)[0].slope)
print(any(name.startswith(("adsil.frontend.core.context", "adsil.passes")) for name in sys.modules))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ADSIL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def square(x):
    return x * x


def compilations_from_disk():
    """Differentiate as a new process would, and give how often that had to compile."""
    transform._shared_dispatcher.cache_clear()
    with compilations() as spy:
        assert adsil.grad(square)(3.0) == 6.0
    return spy.call_count


def entries(folder):
    return sorted(folder.glob("code-*/*.entry"))


def test_a_new_process_needs_no_compiler_until_something_changes(folder, tmp_path):
    script = tmp_path / "model.py"

    def run(source, *words):
        script.write_text(source)
        output = subprocess.check_output([sys.executable, script, *words], text=True, timeout=100)
        return output.split()

    assert run(MODEL, "0", "2") == ["5.0", "5.0", "True"]
    assert run(MODEL, "1", "2") == ["14.0", "14.0", "False"]
    assert run(MODEL.replace("xs + OFFSET", "xs - OFFSET"), "1", "2") == ["2.0", "2.0", "True"]


def test_entries_are_private_and_reused(folder):
    assert (compilations_from_disk(), compilations_from_disk()) == (1, 0)
    (entry,) = entries(folder)
    assert [path.stat().st_mode & 0o077 for path in (folder, entry.parent, entry)] == [0, 0, 0]


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "a changed byte": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
    "writable by others": lambda path: path.chmod(0o666),
    "left by a killed process": lambda path: path.rename(f"{path}.123.456"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(folder, damage):
    compilations_from_disk()
    DAMAGE[damage](*entries(folder))
    assert (compilations_from_disk(), compilations_from_disk()) == (1, 0)


def test_another_processor_does_not_use_the_code(folder, monkeypatch):
    compilations_from_disk()
    monkeypatch.setattr(machine, "host_key", lambda: "another processor")
    assert compilations_from_disk() == 1


@pytest.mark.parametrize(("call", "code"), [("replace", errno.ENOSPC), ("open", errno.EROFS)])
def test_a_full_or_read_only_folder_is_done_without(folder, monkeypatch, call, code):
    def fail(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    compilations_from_disk()  # so that all that it needs is loaded
    entries(folder)[0].unlink()
    monkeypatch.setattr(os, call, fail)
    assert (compilations_from_disk(), compilations_from_disk()) == (1, 1)
    assert not list(folder.glob("code-*/*"))


def test_a_file_in_place_of_the_folder_is_done_without(folder):
    folder.write_text("mine")
    assert compilations_from_disk() == 1
    assert folder.read_text() == "mine"


def test_a_sweep_keeps_the_newest_and_what_is_not_ours(folder):
    for age, key in enumerate(("new", "old")):
        name = cache.CacheBucket(key).add(key, bytes(1000))
        os.utime(next(folder.glob(f"*/{name}")).parent, (0, 1000 - age))
    (folder / "notes.txt").write_text("mine")
    cache.sweep(str(folder), 1500)
    assert [len(list(cache.CacheBucket(key).entries())) for key in ("new", "old")] == [1, 0]
    assert (folder / "notes.txt").exists()


def series(x, count):
    total = 0.0
    for k in range(count):
        total += np.sum(x**2) * k
    return total


def test_threads_compile_once_and_call_at_once(folder):
    gradient = adsil.grad(series)

    def work(n):
        x = np.full(n % 5 + 1, float(n))
        assert_tree(gradient(x, 20_000), x * 20_000 * 19_999)

    with compilations() as spy, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert spy.call_count == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_calls_and_compiles():
    gradient = adsil.grad(square)
    gradient(1.0)
    if not (child := os.fork()):
        try:
            os._exit(int(gradient(2.0) + adsil.grad(gradient)(2.0)))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6


def test_calls_leak_nothing():
    gradient, x = adsil.value_and_grad(lambda d, n: np.sum(d["x"] ** 2) * d["x"][n]), np.ones(3)

    def memory_after_calls():
        for _ in range(1000):
            gradient({"x": x}, 1)
            adsil.vjp(square, x)[1](x)
            try:  # noqa: SIM105
                gradient({"x": x}, 7)
            except IndexError:
                pass
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + native.bytes_in_use()

    memory_after_calls()
    tracemalloc.start()
    before, after = memory_after_calls(), memory_after_calls()
    tracemalloc.stop()
    assert after - before < 8000
