"""Runs the benchmarks that docs/performance.md names, and writes their output into that page.

The page has `<!-- python bench/NAME.py ARG... -->` above each result and `<!-- end -->` below it.
"""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "performance.md"
RESULT = re.compile(r"(?ms)^(<!-- python (bench/(\w+)\.py.*?) -->\n).*?^(<!-- end -->)")


def machine():
    import llvmlite.binding as llvm

    from adsil.backend.machine import vector_lanes

    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{name[1] if name else platform.machine()} ({llvm.get_host_cpu_name()}), "
        f"{os.cpu_count()} cores, vectors of {vector_lanes()} floats; "
        f"Python {platform.python_version()}, {' '.join(platform.libc_ver())}, "
        f"LLVM {llvm.llvm_version_info[0]}."
    )


def prepare():
    """As after an installation: bytecode and the support code are there, and no program is."""
    quietly = partial(subprocess.run, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    quietly([sys.executable, "-m", "compileall", "-q", "adsil", "passes", "tools"])
    quietly([sys.executable, "-m", "adsil.backend.support.build"])


def output_of(command):
    """What it prints, as Markdown, and whether it found all well."""
    words = [sys.executable, *shlex.split(command)]
    done = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    text = done.stdout.rstrip()
    return text if text.startswith("|") else f"```text\n{text}\n```", done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    names, failed = parser.parse_args().names, []
    results = list(RESULT.finditer(PAGE.read_text()))
    if unknown := set(names) - {result[3] for result in results}:
        parser.error(f"the page has no result of {', '.join(sorted(unknown))}")
    prepare()
    for result in results:
        if not names or result[3] in names:
            print(result[2], flush=True)
            text, is_well = output_of(result[2])
            print(text, flush=True)
            failed += [] if is_well else [result[3]]
            page = PAGE.read_text().replace(result[0], f"{result[1]}{text}\n{result[4]}")
            PAGE.write_text(re.sub(r"(?m)^Machine: .*", f"Machine: {machine()}", page))
    if failed:
        print(f"Failed, or missed a target: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    raise SystemExit(main())
