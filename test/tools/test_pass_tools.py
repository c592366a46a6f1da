"""The tools for people who work on passes: crash reports, the reducer and the check updater."""

import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import run_command

from adsil.ir import ops
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.passes.registry import find_pass

ROOT = Path(__file__).parents[2]
LOOP = """\
func @helper(%x: f64) -> f64 {
entry:
  %y = tanh %x
  return %y
}

func @f(%x: f64, %n: i64) -> f64 {
entry:
  %six = mul 2.0, 3.0
  br head(0, %x)
head(%i: i64, %y: f64):
  debug_value %y, "y [[{{"
  %more = cmp lt %i, %n
  cond_br %more, body, done
body:
  %0 = call @helper(%y)
  %1 = sin %0
  %z = mul %1, %six
  %next = add %i, 1
  br head(%next, %z)
done:
  return %y
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("p.sil").write_text(LOOP)


def script(name, *words):
    command = [sys.executable, ROOT / "scripts" / name, *words]
    return subprocess.run(command, capture_output=True, text=True)


def crash(*_):
    raise KeyError("planted")


def spoil(_, function, level):
    function.entry.instructions.pop()


@pytest.mark.parametrize(
    ("name", "method", "fault", "words"),
    [
        ("dce", "run", crash, "adsil-opt p.sil --fold --dce"),
        ("dce", "run", spoil, "adsil-opt p.sil --fold --dce"),
        ("differentiate", "derive", crash, "adsil-opt p.sil -O2 -p 'differentiate{func=f wrt=0}'"),
        ("vectorise", "transform", crash, "adsil grad p.sil 1.0 2 --interpret"),
    ],
)
def test_a_crash_names_its_pass_and_is_replayed_from_just_before_it(
    name, method, fault, words, monkeypatch
):
    with monkeypatch.context() as planted:
        planted.setattr(find_pass(name), method, fault)
        status, _, err = run_command(*shlex.split(words))
        assert status == 70
        assert f"internal error in the pass '{name}'" in err
        (folder,) = Path().glob("adsil-crash-*")
        os.chdir(folder)
        before = Path("before-crash.sil").read_text()
        assert "mul 2.0, 3.0" not in before  # earlier passes have run
        replay = shlex.split(Path("reproduce.sh").read_text(), comments=True)
        assert replay[-1].startswith(name)
        assert run_command(*replay).err.splitlines()[0] == err.splitlines()[0]
    assert run_command(*replay).status == 0


def test_printing_does_not_change_the_result():
    words = "adsil-opt", "p.sil", "--differentiate", "-O2"
    watched = run_command(*words, "--print-after-all", "--print-before=fuse")
    assert watched.out == run_command(*words).out
    assert "IR after vectorise" in watched.err


def test_an_unknown_pass_cannot_be_watched():
    status, _, err = run_command("adsil-opt", "p.sil", "--print-after=dce,fuze")
    assert status == 2
    assert "did you mean 'fuse'" in err


def test_the_reducer_leaves_only_what_the_failure_needs():
    reduce = runpy.run_path(str(ROOT / "scripts/reduce.py"))["reduce"]
    small = reduce(parse_module(LOOP), lambda text: "= sin" in text)
    (function,) = small.functions.values()
    assert [i.op for i in function.instructions()] == [ops.sin, ops.return_], print_module(small)


def test_the_reducer_keeps_the_status_and_the_message():
    test = 'grep -q sin "$0" || exit 4; grep -q tanh "$0" && echo both; exit 3'
    done = script("reduce.py", "p.sil", "--match", "both", "--", "sh", "-c", test)
    names = [
        i.op.name for f in parse_module(done.stdout).functions.values() for i in f.instructions()
    ]
    assert names == ["tanh", "return", "sin", "return"]
    passing = script("reduce.py", "p.sil", "--", "true")
    assert (passing.returncode, passing.stdout) == (1, "")
    assert "does not fail" in passing.stderr


def test_updated_checks_hold_for_the_output_and_for_no_other():
    Path("t.sil").write_text(f"// RUN: adsil-opt --fold %s | filecheck %s\n// CHECK: stale\n{LOOP}")
    assert script("update_checks.py", "t.sil").returncode == 0
    updated = Path("t.sil").read_text()
    assert "stale" not in updated
    assert script("update_checks.py", "t.sil").returncode == 0
    assert Path("t.sil").read_text() == updated

    def holds(output):
        done = subprocess.run(["filecheck", "t.sil"], input=output, text=True, capture_output=True)
        return done.returncode == 0

    output = run_command("adsil-opt", "--fold", "t.sil").out
    assert holds(output.replace("%0", "%7"))
    assert not holds(output.replace("sin %0", "sin %y"))
