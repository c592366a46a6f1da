"""Drives gdb for the truth test. gdb runs this where it ran adsil's script, with its functions."""

import os
import sys

import gdb

sys.path.append(os.path.dirname(__file__))
from probe import record


class Gdb:
    def __init__(self):
        gdb.events.stop.connect(lambda event: setattr(self, "event", event))

    def command(self, text):
        gdb.execute(text, to_string=True)

    def clear(self):
        self.command("delete")

    def start(self):
        self.command("set print frame-info location")
        return self._go("run")

    def resume(self, step=False):
        return self._go("step" if step else "continue")

    def _go(self, command):
        self.command(command)
        if not gdb.selected_thread():
            return "exit"
        name = getattr(self.event, "stop_signal", "stop")
        return "signal" if name == "SIGUSR1" else name

    def look(self):
        frame, variables = gdb.selected_frame(), {}
        block = frame.block() if "_pullback" in (frame.name() or "") else None
        while block:
            for symbol in filter(is_listed, block):  # noqa: F821
                variables[symbol.name] = spell(symbol.value(frame), frame)  # noqa: F821
            block = None if block.function else block.superblock
        return frame.name(), frame.find_sal().line, variables


record(Gdb())
