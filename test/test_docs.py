"""The examples in README.md and docs/ do what they show.

A page's `python` and `pycon` blocks run in order in one namespace. In a `console` block each
`$ command` runs from the project's root and must print what follows it, where `...` stands for any
text; `$TMPDIR` is an empty folder. A `sil` block must parse. Other blocks are not run.
"""

import doctest
import os
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest

from adsil.ir.ops import OPS
from adsil.ir.parser import parse_module
from adsil.tools import main, opt

ROOT = Path(__file__).resolve().parents[1]
FENCE = re.compile(r"(?ms)^ *```(\w*)[^\n]*\n(.*?)^ *```")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n")
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def examples(page):
    """The language, the number of lines above, and the code of each block that is checked."""
    text = page.read_text(encoding="utf-8")
    return [
        (block[1], text.count("\n", 0, block.start(2)), textwrap.dedent(block[2]))
        for block in FENCE.finditer(text)
        if block[1] in ("python", "pycon", "console", "sil")
    ]


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if examples(page)
]


def check_console(code, place):
    before, *parts = COMMAND.split(code)
    assert parts and not before.strip(), f"{place}: a console block starts with '$ '"
    for command, shown in zip(parts[::2], parts[1::2], strict=True):
        done = subprocess.run(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        report = f"{place}: $ {command}\nexit {done.returncode}:\n{done.stdout}"
        assert doctest.OutputChecker().check_output(shown, done.stdout, LOOSELY), report
        # A command may fail only if the page shows what it then says.
        assert done.returncode == 0 or (done.returncode in (1, 2) and shown.strip(". \n")), report


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path, monkeypatch):
    module = types.ModuleType(f"example_{page.stem}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(ROOT)
    os.mkdir(tmp_path / "scratch")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    for language, offset, code in examples(page):
        if language == "console":
            check_console(code, f"{page.name}:{offset + 1}")
        elif language == "sil":
            parse_module("\n" * offset + code, str(page))
        elif language == "python":
            # adsil reads a function's source, so the code needs a file. Its lines are the page's.
            file = tmp_path / f"{page.stem}_{offset}.py"
            file.write_text("\n" * offset + code, encoding="utf-8")
            exec(compile("\n" * offset + code, str(file), "exec"), vars(module))
        else:
            session = doctest.DocTestParser().get_doctest(code, {}, page.stem, str(page), offset)
            session.globs = vars(module)
            runner = doctest.DocTestRunner(verbose=False, optionflags=LOOSELY)
            assert not runner.run(session, clear_globs=False).failed


@pytest.mark.parametrize("code", ["$ echo 1\n2\n", "$ false\n...\n", "$ echo 1\n", "echo\n"])
def test_a_wrong_console_example_is_caught(code):
    with pytest.raises(AssertionError):
        check_console(code, "here")


def code_words(page):
    text = FENCE.sub("", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", text))))


def test_every_operation_is_in_the_reference():
    assert set(OPS) - code_words("ir.md") == set()


@pytest.mark.parametrize("command", [*main.COMMANDS, None])
def test_every_command_and_flag_is_in_the_reference(command, capsys):
    with pytest.raises(SystemExit):
        main.main([command, "--help"]) if command else opt.main(["--help"])
    flags = re.findall(r"(?m)^  (?:-h, )?(--?[\w-]+)", capsys.readouterr().out)
    assert len(flags) > 2
    assert {*flags, command or "adsil-opt"} - code_words("commands.md") == set()
