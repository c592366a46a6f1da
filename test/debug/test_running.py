"""Breakpoints in a program that is already running, optimised and with no setting."""

import re
import subprocess
import sys
from pathlib import Path

from support.commands import run_command
from support.programs import require_program
from support.sessions import assert_in_order, batch, session, transcript

from adsil.debug import debuggers

EXAMPLES = Path(__file__).parents[2] / "examples"

TRANSFORMS = """\
import signal, threading
import numpy as np
import adsil

def square(x):
    y = x * x
    return y

def f(x):
    return np.sum(square(x) ** 2)

x, gradient = np.array([1.0, 2.0]), adsil.grad(f)
calls = {
    "thread": lambda: (t := threading.Thread(target=gradient, args=[x]), t.start(), t.join()),
    "vjp": lambda: adsil.vjp(square, x)[1](3 * x),
    "jacrev": lambda: adsil.jacrev(square)(x),
    "hessian": lambda: adsil.hessian(f)(x),
    "pmean": lambda: adsil.pmap(lambda x: adsil.pmean(gradient(x), "i"), "i")(x[None]),
}
gradient(x)
signal.raise_signal(signal.SIGTRAP)
for name, call in calls.items():
    print(name, flush=True)
    call()
"""


def test_every_transform_shows_its_variables(tmp_path):
    (tmp_path / "many.py").write_text(TRANSFORMS)
    look = ["continue", "derivative y"]
    commands = ["run", "break-pullback many.py:6", *look * 7, "bt", "continue"]
    text = session("gdb", commands, tmp_path / "many.py")
    assert_in_order(
        text,
        *map(re.escape, ["thread\n", "y = [1, 4] d_y = [2, 8]", "vjp\n", "d_y = [3, 6]"]),
        *map(re.escape, ["jacrev\n", "d_y = [1, 0]", "d_y = [0, 1]", "hessian\n"]),
        *map(re.escape, ["t_y = [2, 0] d_y = [2, 8] t_d_y = [4, 0]", "t_d_y = [0, 8]"]),
        *map(re.escape, ["pmean\n", "d_y = [2, 8]", "exited normally"]),
    )
    assert "PyEval" not in text


FIT = """\
import os, sys, time
import adsil

def f(x):
    y = x * x
    return 3.0 * y

gradient = adsil.grad(f)
print(gradient(1.0), flush=True)
sys.stdin.readline()
while gradient(2.0) == 12 and not os.path.exists(__file__ + ".done"):
    time.sleep(0.01)
print("finished", gradient(2.0))
"""


def test_attaching_after_the_source_has_changed(tmp_path):
    require_program("gdb")
    script = tmp_path / "fit.py"
    script.write_text(FIT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, script], text=True, **pipes) as program:
        try:
            assert program.stdout.readline() == "6.0\n"
            script.write_text("\n\n" + FIT.replace("3.0", "5.0"))
            print(file=program.stdin, flush=True)
            commands = batch("gdb", ["break-pullback 5", "continue", "derivative y", "detach"])
            text = transcript(
                ["adsil", "debug", script, "--attach", str(program.pid), "--", *commands]
            )
        finally:
            Path(f"{script}.done").touch()
        out, err = program.communicate(timeout=60)
    assert "y = 4 d_y = 3" in text
    assert out == "finished 12.0\n"
    assert "fit.py:5: warning: this file has changed since it was compiled" in err


def test_attaching_to_no_process():
    with subprocess.Popen(["true"]) as ended:
        pass
    outcome = run_command("adsil", "debug", EXAMPLES / "spring.py", "--attach", ended.pid)
    assert outcome.status == 1 and f"error: there is no process {ended.pid}" in outcome.err


LONG = """\
import math, signal
import adsil

def f(x, n):
    for _ in range(n):
        x = math.sin(x) + 0.5
    return x

gradient = adsil.grad(f)
gradient(1.0, 1)
signal.signal(signal.SIGUSR1, lambda *_: None)
signal.raise_signal(signal.SIGUSR1)
print("long", gradient(1.0, 1000), flush=True)
print("short", gradient(0.0, 1), flush=True)
"""


def test_a_breakpoint_set_during_an_optimised_call(tmp_path):
    (tmp_path / "long.py").write_text(LONG)
    inside = ["run", "tbreak -qualified 'adsil.switch.f_entry'", "continue", "stepi 40"]
    commands = [*inside, "break-pullback long.py:6", "continue", "p _", "continue"]
    text = session("gdb", commands, tmp_path / "long.py")
    assert_in_order(text, "the call under way is optimised", "long 0.0", r"\$1 = 0", "short 1.0")


TOO_LONG = """\
import resource
import numpy as np
import adsil.runtime.native

def f(x, n, runs):
    runs += 1
    print("start", flush=True)
    for k in range(n):
        x = x * (1 + 1 / n)
    return x

gradient, runs = adsil.grad(f), np.zeros(1)
adsil.runtime.native.TAPE_BUDGET = 1 << 20
adsil.runtime.memory_limit.memory_limit = lambda: resident() + (200 << 20)
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
print("long", round(gradient(1.0, 10**7, runs), 4), runs, flush=True)
print("short", gradient(1.0, 2, runs), runs, flush=True)
"""


def test_a_run_too_long_for_its_twin_goes_on_and_a_short_one_stops(tmp_path):
    script = tmp_path / "long.py"
    script.write_text(TOO_LONG)
    commands = ["break-pullback long.py:9", "run", *["derivative x", "continue"] * 2]
    text = session("gdb", commands, script)
    expected = ["long.py:9: warning: this call runs optimised", "memory", "long 2.7183 [1.]"]
    expected += ["x = 2.25 d_x = 1\n", "x = 1.5 d_x = 1.5\n", "short 2.25 [2.]"]
    assert_in_order(text, *map(re.escape, expected))
    assert text.count("start\n") == 2


MAIN = """\
#include "spring.h"
int main(void) {
    double lengths[3] = {1.5, 0.5, 2.0}, energy, d_k, d_lengths[3];
    for (int k = 0; k < 9; k++) f_value_and_grad(k, lengths, 3, &energy, &d_k, d_lengths, 0);
    return d_lengths[2] != 8;
}
"""


def test_a_c_program_linked_with_an_optimised_object(tmp_path):
    for kind, name in ("header", "spring.h"), ("obj", "spring.o"):
        options = ["--differentiate", "-O2", "--emit", kind, "-o", tmp_path / name]
        assert run_command("adsil-opt", EXAMPLES / "spring.py", *options).status == 0
    (tmp_path / "main.c").write_text(MAIN)
    compiler = require_program("cc")
    subprocess.run([compiler, "-O2", "main.c", "spring.o", "-lm"], cwd=tmp_path, check=True)
    for debugger, names in debuggers.DEBUGGERS.items():
        commands = ["break-pullback spring.py:4 if abs(k - 4.25) < 0.5", "run", "derivative"]
        options = batch(debugger, [*commands, "continue"])
        words = debuggers.command_line(debugger, options, [tmp_path / "a.out"])
        text = transcript([require_program(*names), *words])
        ended = "exited (normally|with status = 0)"
        assert_in_order(text, "k = 4 d_k = 0.75", re.escape("d_lengths = [2, -2, 4]"), ended)


RANKS = """\
import numpy as np
import adsil

def centred(w, x):
    return w * (x - adsil.pmean(x, "i")) ** 2

def masked(w, x):
    return np.where(x > 0, w * np.sqrt(w * x), 0.0)

for loss in centred, masked:
    mapped = adsil.pmap(adsil.grad(loss), "i", in_axes=(None, 0), backend="mpi")
    print(mapped(1.0, np.array([4.0, -2.0])), flush=True)
"""


def test_a_breakpoint_in_one_rank_harms_no_other(tmp_path):
    """In `masked` the other rank's fast code meets a NaN, so every rank must start again."""
    (script := tmp_path / "ranks.py").write_text(RANKS)
    commands = ["break-pullback ranks.py:5", "break-pullback ranks.py:8", "run", "derivative w"]
    options = batch("gdb", [*commands, "delete", "continue"])
    watched = debuggers.command_line("gdb", options, [sys.executable, script])
    mpiexec = require_program(str(Path(sys.executable).with_name("mpiexec")), "mpiexec")
    first, second = [require_program("gdb"), *watched], [sys.executable, script]
    text = transcript([mpiexec, "-n", "1", *first, ":", "-n", "1", *second])
    assert_in_order(
        text, "ranks.py:5: warning: .* other ranks", "w = 1 d_w = 3\n", "exited normally"
    )
    assert (text.count("[9. 9.]"), text.count("[3. 0.]")) == (2, 2), text
