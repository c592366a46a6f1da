"""Drives lldb for the truth test, and reads what `v` and `p` print."""

import re
import signal

import lldb
from probe import parse, record

VARIABLE = re.compile(r"^\(.*?\) (?:([^\n]*?) = )?([^\n]*?)(?::? \{\n(.*?)^\})?$", re.M | re.S)


def variables(text):
    """An array is read from its children, and its summary must be the same unless it is cut."""
    for name, summary, children in VARIABLE.findall(text):
        if not children:
            yield name, parse(summary)
            continue
        items = re.sub(r"\[\d+] = ", "", children).replace("(", "[").replace(")", "]")
        value = parse("[" + re.sub(r"(?<![{\s])\n(?!\s*(}|$))", ",", items) + "]")
        assert "..." in summary or same(parse(summary), value), text
        yield name, value


def same(a, b):
    if isinstance(a, list):
        return len(a) == len(b) and all(map(same, a, b))
    return abs(a - b) <= 1e-15 * abs(a)


class Lldb:
    def __init__(self, debugger):
        debugger.SetAsync(False)
        self.interpreter = debugger.GetCommandInterpreter()
        self.target = debugger.GetSelectedTarget()

    def command(self, text):
        result = lldb.SBCommandReturnObject()
        self.interpreter.HandleCommand(text, lldb.SBExecutionContext(self.frame), result)
        assert result.Succeeded(), result.GetError()
        return result.GetOutput()

    def set_breakpoints(self, file, lines):
        self.target.DeleteAllBreakpoints()
        for line in lines:
            self.command(f"break-pullback {file}:{line}")

    def start(self):
        self.target.Launch(self.target.GetLaunchInfo(), lldb.SBError())
        return self._event()

    def resume(self, step=False):
        (self.thread.StepInto if step else self.target.process.Continue)()
        return self._event()

    def _event(self):
        if self.target.process.GetState() == lldb.eStateExited:
            return "exit"
        self.thread = self.target.process.GetSelectedThread()
        self.frame = self.thread.GetSelectedFrame()
        if self.thread.GetStopReason() != lldb.eStopReasonSignal:
            return "stop"
        number = self.thread.GetStopReasonDataAtIndex(0)
        return "signal" if number == signal.SIGUSR1 else number

    def where(self):
        return self.frame.GetFunctionName() or "", self.frame.line_entry.line

    def listing(self):
        return list(variables(self.command("v")))

    def ask(self, expression):
        ((_, value),) = variables(self.command(f"{'v' if '.' in expression else 'p'} {expression}"))
        return value


def __lldb_init_module(debugger, _):
    record(Lldb(debugger))
