"""Drives lldb for the truth test."""

import signal

import lldb
from adsil_lldb import is_listed, spell
from probe import record


class Lldb:
    def __init__(self, debugger):
        debugger.SetAsync(False)
        self.interpreter = debugger.GetCommandInterpreter()
        self.target = debugger.GetSelectedTarget()

    def command(self, text):
        result = lldb.SBCommandReturnObject()
        self.interpreter.HandleCommand(text, lldb.SBExecutionContext(self.target.process), result)
        assert result.Succeeded(), result.GetError()

    def clear(self):
        self.target.DeleteAllBreakpoints()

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
        if self.thread.GetStopReason() != lldb.eStopReasonSignal:
            return "stop"
        number = self.thread.GetStopReasonDataAtIndex(0)
        return "signal" if number == signal.SIGUSR1 else number

    def look(self):
        frame = self.thread.GetSelectedFrame()
        function = frame.GetFunctionName() or ""
        values = frame.GetVariables(False, True, False, True) if "_pullback" in function else []
        return (
            function,
            frame.line_entry.line,
            {value.name: spell(value) for value in values if is_listed(value)},
        )


def __lldb_init_module(debugger, _):
    record(Lldb(debugger))
