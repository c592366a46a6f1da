"""What both commands do at their edges: report errors, write files, and end with a status."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from adsil._version import __version__
from adsil.files import write_atomically
from adsil.ir.errors import CompileError, Diagnostic, diagnostic_of
from adsil.passes.base import Level
from adsil.passes.manager import KEEPS_INPUT

CRASHED, INTERRUPTED, PIPE_CLOSED = 70, 130, 141

# The text of each program read so far, by file name, for the reproducer of a crash.
INPUTS: dict[str, str] = {}

_COLOURS = {"error:": "1;31", "note:": "1;36", "help:": "1;36"}


def new_parser(prog: str, description: str | None, examples: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog,
        description=description,
        epilog=f"examples:\n{examples}" if examples else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"adsil {__version__}")
    return parser


def add_level(parser: argparse.ArgumentParser, default: str) -> None:
    """`-O0`, `-Og` and `-O2`, as `options.level`."""
    help = {
        Level.O0: "no optimisation",
        Level.Og: "optimise, but keep every variable and derivative",
        Level.O2: "optimise for speed",
    }
    parser.set_defaults(level=Level(default))
    for level, text in help.items():
        text += " (default)" if level.value == default else ""
        parser.add_argument(
            f"-{level.name}", dest="level", action="store_const", const=level, help=text
        )


def file_error(file: str, message: str, help: str = "") -> CompileError:
    """An error about a whole file."""
    return CompileError([Diagnostic(message, file, help=help, text="")])


def report(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        text = str(diagnostic)
        if sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb":
            text = re.sub(r"(?m)^[ \t]*\^~*$", "\x1b[1;32m\\g<0>\x1b[0m", text)
            text = re.sub(
                r"(?m)(?<=\d: )error:|^(note|help):",
                lambda word: f"\x1b[{_COLOURS[word[0]]}m{word[0]}\x1b[0m",
                text,
            )
        print(text, file=sys.stderr)


def write_output(file: str, data: bytes) -> None:
    """Write all of `data` or leave the file as it was. `-` is standard output."""
    if file == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        return
    try:
        if os.path.exists(file) and not os.path.isfile(file):  # a device or a pipe
            Path(file).write_bytes(data)
        else:
            write_atomically(Path(file).resolve(), data)
    except OSError as error:
        raise file_error(file, f"cannot write this file: {error.strerror}") from None


def exit_status(name: str, command: Callable[[list[str]], int], argv: Sequence[str] | None) -> int:
    """Run a command. Whatever ends it, the user sees a message and no traceback."""
    words = list(sys.argv[1:] if argv is None else argv)
    INPUTS.clear()
    token = KEEPS_INPUT.set(True)
    try:
        try:
            return command(words)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and that must not fail as well.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        from adsil.ir.verifier import InvalidIRError

        if isinstance(error, CompileError) and not isinstance(error, InvalidIRError):
            report(error.diagnostics)
        elif diagnostic := diagnostic_of(error):
            report([diagnostic])
        elif isinstance(error, OSError | MemoryError):
            print(f"adsil: error: {str(error) or 'out of memory'}", file=sys.stderr)
        else:
            from adsil.tools.crash import report_crash

            report_crash(error, [name, *words], INPUTS)
            return CRASHED
        return 1
    finally:
        KEEPS_INPUT.reset(token)
