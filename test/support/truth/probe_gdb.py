"""Drives gdb for the truth test, and reads what `info locals` and `p` print."""

import os
import sys

import gdb

sys.path.append(os.path.dirname(__file__))
from probe import parse, record


def command(text):
    return gdb.execute(text, to_string=True)


class Gdb:
    def __init__(self):
        gdb.events.stop.connect(lambda event: setattr(self, "event", event))

    def set_breakpoints(self, file, lines):
        command("delete")
        for line in lines:
            command(f"break-pullback {file}:{line}")

    def start(self):
        command("set print frame-info location")
        command("set print repeats unlimited")
        return self._go("run")

    def resume(self, step=False):
        return self._go("step" if step else "continue")

    def _go(self, text):
        command(text)
        if not gdb.selected_thread():
            return "exit"
        name = getattr(self.event, "stop_signal", "stop")
        return "signal" if name == "SIGUSR1" else name

    def where(self):
        return gdb.selected_frame().name() or "", gdb.selected_frame().find_sal().line

    def listing(self):
        """Less the objects, which repeat their fields."""
        pairs = [line.split(" = ", 1) for line in command("info locals").splitlines()]
        objects = {name.partition(".")[0] for name, _ in pairs if "." in name}
        return [(name, parse(text)) for name, text in pairs if name not in objects]

    def ask(self, expression):
        return parse(command(f"p {expression}").split(" = ", 1)[1])


record(Gdb())
