"""Finding a function's text, however it was saved or defined, and noticing when it is stale."""

import ast
import importlib.util
import linecache
import logging
import math
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
from support.sources import define

import adsil

MODEL = (
    "import math\n\ndef f(größe):\n    if größe > 0:\n        é = 'é'; return math.log(größe - 1)\n"
)


def load(path):
    spec = importlib.util.spec_from_file_location("model", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "saved",
    [
        MODEL.encode(),
        MODEL.replace("\n", "\r\n").encode("utf-8-sig"),
        MODEL.replace("    ", "\t").rstrip().encode(),
        ("# coding: latin-1\n" + MODEL.replace("\n\n", "\n")).encode("latin-1"),
        MODEL.replace("\n\n", "\n\f\n").encode(),
    ],
    ids=["clean", "windows", "tabs", "latin-1", "form feed"],
)
def test_a_file_as_users_save_it(tmp_path, saved):
    path = tmp_path / "mon modèle.py"
    path.write_bytes(saved)
    gradient = adsil.grad(load(path).f)
    assert gradient(3.0) == 0.5
    with pytest.raises(ValueError, match="math domain error") as raised:
        gradient(0.5)
    place, line, caret = raised.value.__notes__[0].splitlines()[:3]
    assert place.startswith(f"{path}:5:")
    assert caret.index("^") == line.index("math.log")


def test_a_file_edited_since_its_import_is_refused(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("def f(x):\n    return 2 * x\n")
    stale = load(path).f
    path.write_text("def f(x):\n    return 30 * x\n")
    with pytest.raises(adsil.CompileError, match="has changed since Python read it"):
        adsil.grad(stale)(1.0)
    assert adsil.grad(load(path).f)(1.0) == 30.0


def test_a_notebook_compiles_each_statement_of_a_cell_alone():
    name, cell = "<cell 7>", "import math\ndef f(x):\n    return math.sin(x)\nawait thing\n"
    linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
    scope = {"__name__": "__main__"}
    for statement in ast.parse(cell).body[:2]:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    assert adsil.grad(scope["f"])(0.5) == math.cos(0.5)


def test_lambdas_on_one_line_are_told_apart():
    scope = define("fs = [lambda x: 2 * x, lambda x: 3 * x, (lambda k: lambda x: k * x * x)(5)]")
    assert [adsil.grad(f)(1.0) for f in scope["fs"]] == [2.0, 3.0, 10.0]


def test_prints_logs_and_warnings_happen_once_and_in_order(capsys, caplog):
    def f(x, n):
        for k in range(n):
            print(f"step {k:2d}:", x * k, [x, "a"], sep=" ", end=";")
        logging.getLogger("model").warning("x is %.1f", x)
        warnings.warn(f"n is {n}", RuntimeWarning, stacklevel=1)
        return x * x

    with pytest.warns(RuntimeWarning, match="n is 2"):
        assert adsil.grad(f)(1.5, 2) == 3.0
    assert capsys.readouterr().out == "step  0: 0.0 [1.5, 'a'];step  1: 1.5 [1.5, 'a'];"
    assert caplog.messages == ["x is 1.5"]


def test_a_function_from_the_command_line():
    script = (
        "import adsil, dataclasses\n@dataclasses.dataclass\nclass Box:\n    side: float\n"
        "    def area(self):\n        return self.side ** 2\n"
        "print(adsil.grad(lambda x: Box(x).area())(3.0))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "6.0\n", done.stderr


def test_a_function_from_a_timed_cell(monkeypatch):
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    config = pytest.importorskip("traitlets.config").Config(HistoryManager={"enabled": False})
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    session = shell.instance(config=config)
    try:
        for cell in ("%%time\ndef f(x):\n    return x * x", "%time g = lambda x: f(x) * x"):
            session.run_cell(cell, store_history=True).raise_error()
        assert adsil.grad(session.user_ns["g"])(2.0) == 12.0
    finally:
        shell.clear_instance()


def test_a_function_from_a_prompt_with_history(monkeypatch):
    lines = ["def f(x):", "    return x", "def f(x):", "    return 1 / x", "f(2)"]
    history = SimpleNamespace(
        get_current_history_length=lambda: len(lines), get_history_item=lambda n: lines[n - 1]
    )
    monkeypatch.setitem(sys.modules, "readline", history)
    scope = {}
    exec(compile("\n".join(lines[2:4]) + "\n", "<console>", "single"), scope)
    with pytest.raises(ZeroDivisionError) as raised:
        adsil.grad(scope["f"])(0.0)
    assert "    return 1 / x" in raised.value.__notes__[0]
