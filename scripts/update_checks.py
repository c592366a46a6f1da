#!/usr/bin/env python
"""Rewrite the CHECK lines of lit tests from what adsil-opt prints.

    .venv/bin/python scripts/update_checks.py [--function f_pullback] test/lit/passes/scalar/x.sil

It follows each `RUN: adsil-opt ... | filecheck %s [--check-prefix=NAME]` that prints IR. The checks
go at the end of the file, without locations and with a pattern for each numbered value.
"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from adsil.tools.console import exit_status, file_error, write_output

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
RUN = re.compile(
    r"(?m)RUN: adsil-opt ([^|\n]*)\| *filecheck %s(?: --check-prefix[= ]([\w-]+))?[ \t]*$"
)
STRING = r'"(?:\\.|[^"\\])*"'


def checks(printed: str, prefix: str, functions: Collection[str]) -> Iterator[str]:
    for function in re.finditer(rf"(?ms)^func @({STRING}|[^(]+)\(.*?^}}$", printed):
        if functions and function[1] not in functions:
            continue
        label = f"func @{function[1]}("
        header, *body = function[0].removeprefix(label).split("\n")
        seen: set[str] = set()
        yield f"{prefix}-LABEL: {_pattern(label, seen)}"
        yield f"{prefix}-SAME:  {_pattern(header, seen)}"
        yield from (f"{prefix}-NEXT:  {_pattern(line, seen)}" for line in body)


def _pattern(line: str, seen: set[str]) -> str:
    """A line of IR in FileCheck's syntax. `seen` holds the numbered values captured so far."""

    def translate(token: re.Match[str]) -> str:
        if number := token["number"]:
            is_new = number not in seen
            seen.add(number)
            return f"[[V{number}:%[0-9]+]]" if is_new else f"[[V{number}]]"
        if token["location"]:
            return ""
        return re.sub(r"([\[{])\1+", lambda run: "{{" + re.escape(run[0]) + "}}", token[0])

    return re.sub(rf"{STRING}|%(?P<number>\d+)(?![\w.])|(?P<location> +loc\(.*)", translate, line)


def update(file: Path, functions: Collection[str]) -> None:
    text = file.read_text(encoding="utf-8-sig")
    runs = [(prefix or "CHECK", flags) for flags, prefix in RUN.findall(text)]
    prefixes = [prefix for prefix, _ in runs]
    if not runs:
        raise file_error(str(file), "no RUN line pipes adsil-opt straight into filecheck")
    if len(set(prefixes)) < len(prefixes):
        raise file_error(str(file), "two RUN lines share a prefix", "give each a --check-prefix")
    comment = {".py": "# ", ".test": ""}.get(file.suffix, "// ")
    old_check = rf"(?m)^[ \t]*{comment.strip()}[ \t]*({'|'.join(prefixes)})(-[A-Z\d-]+)?:.*\n?"
    text = re.sub(r"\n\n\n+(?=func )", "\n\n", re.sub(old_check, "", text)).rstrip() + "\n"
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, file.name)  # it has the lines that the updated file will have
        bare.write_text(text, encoding="utf-8")
        paths = {"%s": bare, "%S": file.parent, "%examples": EXAMPLES}
        for prefix, flags in runs:
            lines = list(checks(_print(file, flags, paths), prefix, functions))
            if not lines:
                raise file_error(str(file), f"the run for {prefix} prints no such function")
            text += "\n" + "".join(f"{comment}{line}\n" for line in lines)
    write_output(str(file), text.encode())


def _print(file: Path, flags: str, paths: dict[str, Path]) -> str:
    words = [re.sub("|".join(paths), lambda m: str(paths[m[0]]), w) for w in shlex.split(flags)]
    command = [str(Path(sys.executable).with_name("adsil-opt")), *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        raise file_error(str(file), f"adsil-opt {flags.strip()} failed")
    return done.stdout.decode()


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--function", action="append", default=[], help="check only this one")
    options = parser.parse_args(words)
    for file in options.files:
        update(file, options.function)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status("update_checks.py", main, None))
