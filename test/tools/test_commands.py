"""`adsil` and `adsil-opt` on .sil files, as a user at a shell meets them."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.commands import run_command

from adsil._version import __version__

BRANCH = Path(__file__).parents[2] / "examples/branch.sil"
SOURCE = """\
func @echo(%x: f64, %n: i64, %b: i1, %r: ref<f64>) -> (f64, i64, i1, f64) {
entry:
  %v = load %r
  return %x, %n, %b, %v
}
func @pick(%m: array<f64, 2>, %k: array<i64>, %s: f64) -> f64 {
entry:
  %i = get %k[0]
  %v = get %m[%i, 1]  // größe
  %y = mul %v, %s
  return %y
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.sil").write_text(SOURCE, encoding="utf-8")


def answer(*words):
    status, out, err = run_command("adsil", *words, "--json")
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("word", ["-1e-3", "-inf", "-Infinity", "inf", "-.5", "3", "+2."])
def test_numbers_are_arguments_wherever_the_options_stand(word):
    found = answer("run", "p.sil:echo", word, "--interpret", "-4", "true", "-O0", "--", "-1")
    assert found == {"value": [float(word), -4, True, -1.0]}


@pytest.mark.parametrize("mode", ["--interpret", "-O0", "-Og", "-O2"])
def test_gradient_by_arrays_and_floats(mode):
    np.save("m.npy", np.asfortranarray([[1, 2], [3, 4]], dtype=">f4"))
    found = answer("grad", "p.sil:pick", "m.npy", "[1]", "2.5", mode)
    assert found == {"value": 10.0, "grad": [[[0, 0], [0, 2.5]], 4.0]}


def test_gradient_as_text():
    outcome = run_command("adsil", "grad", "p.sil:pick", "[[1, 2]]", "[0]", "3", "--wrt", "2,0")
    assert outcome.out == "value = 6.0\nderivative of 's' = 2.0\nderivative of 'm' = [[0.0, 3.0]]\n"


def test_a_gradient_that_is_not_finite_points_to_explain():
    status, _, err = run_command("adsil", "grad", "p.sil:pick", "[[1, inf]]", "[0]", "3")
    assert status == 0
    assert "adsil explain p.sil:pick '[[1, inf]]' '[0]' 3" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run none.sil", "none.sil:1:1: error: cannot read this file: No such file"),
        ("run .", "cannot read this file: Is a directory"),
        (
            "run p.sil",
            "there is no function 'f'\nhelp: write p.sil:FUNC, where FUNC is one of echo",
        ),
        ("run p.sil:pick 1", "p.sil:6:6: error: @pick takes 3 arguments, but was given 1"),
        ("run p.sil:echo 1 2.5 true 1", "%n is of type i64, but was given 2.5"),
        ("run p.sil:echo true 2 true 1", "%x is of type f64, but was given true"),
        ("run p.sil:echo 1 9223372036854775808 true 1", "a number that does not fit"),
        ("run p.sil:echo 1 2 True 1", "argument 2 is neither JSON nor a .npy file: True"),
        ("run p.sil:echo 1e999 2 true 1", "argument 0 has a number that does not fit in an f64"),
        ("run p.sil:pick [1,2] [0] 1", "but was given an array of rank 1"),
        ("run p.sil:pick [[1,2],[3]] [0] 1", "rows of unequal length"),
        ('run p.sil:pick [[1,"2"]] [0] 1', 'but was given "2"'),
        ("run p.sil:pick none.npy [0] 1", "none.npy:1:1: error: cannot read"),
        ("run p.sil:pick text.npy [0] 1", "not a .npy file"),
        ("run p.sil:pick [[1,2]] floats.npy 1", "but was given an array of float64"),
        ("run p.sil:pick [[1,2]] [5] 1 --interpret", "p.sil:9:3: error: "),
        ("run p.sil:pick [[1,2]] [5] 1", "index 5 is out of range"),
        ("grad p.sil:pick [[1,2]] [0] 1 --wrt 1", "--wrt 1: pick has no float argument there"),
    ],
)
def test_bad_input_gets_a_located_message(words, message):
    Path("text.npy").write_text("1 2 3")
    np.save("floats.npy", np.zeros(2))
    status, out, err = run_command("adsil", *words.split())
    assert (status, out) == (1, "")
    assert re.match(r"\S+:\d+:\d+: error: ", err)
    assert message in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("adsil", "usage"),
        ("adsil gard p.sil", "invalid choice"),
        ("adsil run", "FILE"),
        ("adsil grad p.sil --wrt x", "expected positions"),
        ("adsil run p.sil -O3", "-O3"),
        ("adsil-opt p.sil --inlin", "did you mean 'inline'"),
        ("adsil-opt p.sil --print-after-al", "did you mean '--print-after-all'"),
        ("adsil-opt p.sil --emit exe", "invalid choice"),
    ],
)
def test_a_wrong_command_line_exits_2(words, message):
    status, _, err = run_command(*words.split())
    assert status == 2
    assert message in err


@pytest.mark.parametrize("command", ["adsil", "adsil grad", "adsil-opt"])
def test_help_and_version(command):
    assert "examples:\n  adsil" in run_command(*command.split(), "--help").out
    assert run_command(*command.split(), "--version").out == f"adsil {__version__}\n"


def test_a_file_from_windows_reads_the_same():
    clean = run_command("adsil-opt", "p.sil")
    Path("p.sil").write_text(SOURCE.rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert run_command("adsil-opt", "p.sil") == clean
    Path("p.sil").write_text(SOURCE, encoding="latin-1")
    assert "p.sil:9:1: error: this is not UTF-8 text" in run_command("adsil-opt", "p.sil").err


def test_a_run_time_error_quotes_the_source_that_lies_beside_the_file():
    os.mkdir("sub")
    Path("sub/m.src").write_text("first\nsecond[9]\n")
    body = "entry:\n%v = get %a[9] loc(2:7)\nreturn %v\n"
    Path("sub/m.sil").write_text(f'source "m.src"\nfunc @g(%a: array<f64>) -> f64 {{\n{body}}}')
    err = run_command("adsil", "run", "sub/m.sil", "[1]", "--interpret").err
    assert err.startswith("sub/m.src:2:7: error: ")
    assert "\nsecond[9]\n      ^" in err


def test_output_is_written_whole_or_not_at_all():
    assert run_command("adsil-opt", "p.sil", "-o", "out.sil").status == 0
    written = Path("out.sil").read_text()
    assert written == run_command("adsil-opt", "p.sil").out
    Path("p.sil").write_text(SOURCE + "// -----\nnonsense", encoding="utf-8")
    assert run_command("adsil-opt", "p.sil", "--split-input-file", "-o", "out.sil").status == 1
    assert Path("out.sil").read_text() == written
    assert "cannot write this file" in run_command("adsil-opt", BRANCH, "-o", "no/out.sil").err
    assert sorted(os.listdir()) == ["out.sil", "p.sil"]


def test_a_crash_leaves_a_reproducer(monkeypatch, tmp_path):
    monkeypatch.setattr("adsil.tools.opt.print_module", lambda module: 1 / 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    status, _, err = run_command("adsil-opt", BRANCH, "-O0")
    assert status == 70
    assert "internal error: ZeroDivisionError" in err
    assert "Traceback" not in err
    (folder,) = tmp_path.glob("adsil-crash-*")
    again = subprocess.run(["sh", "reproduce.sh"], cwd=folder, capture_output=True, text=True)
    assert "func @f(%x: f64, %n: i64)" in again.stdout


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["adsil-opt", "p.sil"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_interrupt_is_quiet():
    os.mkfifo("slow.sil")
    process = subprocess.Popen(
        ["adsil-opt", "slow.sil"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open("slow.sil", "w"):  # returns once the command is reading
        process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)


def test_colour_is_for_terminals(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    subprocess.run(["adsil-opt", "none.sil"], stderr=terminal)
    assert b"\x1b[1;31merror:\x1b[0m" in os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
    assert "\x1b" not in run_command("adsil-opt", "none.sil").err
