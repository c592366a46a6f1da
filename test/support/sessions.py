"""Runs gdb and lldb on a list of commands, and checks what they print."""

import re
import subprocess
import sys

from support.programs import require_program

from adsil.debug import debuggers


def batch(debugger, commands):
    start, each = ("-batch", "-ex") if debugger == "gdb" else ("-b", "-o")
    if debugger == "gdb":  # it would print these while the program does, in mid-line
        commands = ["set print thread-events off", *commands]
    return [start, *(word for command in commands for word in (each, command))]


def transcript(words):
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    return re.sub(" +", " ", done.stdout)


def assert_in_order(text, *patterns):
    position = 0
    for pattern in patterns:
        found = re.compile(pattern).search(text, position)
        assert found, f"{pattern!r} is not in:\n{text[position:]}"
        position = found.end()


def session(debugger, commands, script):
    """Of a Python script, with adsil's commands loaded and nothing set in the environment."""
    words = debuggers.command_line(debugger, batch(debugger, commands), [sys.executable, script])
    return transcript([require_program(*debuggers.DEBUGGERS[debugger]), *words])
