"""Drives lldb-dap for the truth test, and reads what an editor's panes would show."""

import re

from support.truth.probe import parse


class Dap:
    def __init__(self, editor):
        self.editor = editor

    def set_breakpoints(self, file, lines):
        self.editor.set_margin(file, lines)

    def start(self):
        return self._go("configurationDone")

    def resume(self, step=False):
        return self._go("stepIn" if step else "continue")

    def _go(self, command):
        return {"exit": "exit", "exception": "signal"}.get(self.editor.go(command), "stop")

    def where(self):
        frame = self.editor.stack()[0]
        return re.sub(r".*\[inlined] ", "", frame["name"]), frame["line"]

    def _value(self, text, reference):
        if reference and not text.startswith("<"):
            children = self.editor.children(reference)
            items = [self._value(child["value"], child["variablesReference"]) for child in children]
            return items[0] if text.startswith("0x") else items  # a field that is a `ref`
        return parse(text)

    def listing(self):
        """An array is unfolded here only if its summary is cut. `ask` unfolds each in turn."""
        listed = []
        for variable in self.editor.locals():
            text, reference = variable["value"], variable["variablesReference"]
            is_whole = text.startswith("[") and "..." not in text
            listed.append((variable["name"], self._value(text, 0 if is_whole else reference)))
        return listed

    def ask(self, expression):
        answer = self.editor.evaluate(expression, "hover")
        return answer and self._value(answer["result"], answer["variablesReference"])
