"""An editor's side of the Debug Adapter Protocol, speaking to lldb-dap as VS Code would."""

import json
import os
import subprocess
import sys
import threading

from support.programs import require_program

ADAPTERS = [*(f"lldb-dap-{version}" for version in range(25, 18, -1)), "lldb-dap"]

# lldb 19 drops a step that comes while it is still listing the stopped threads, a millisecond in
# which no person could act. It runs a configuration's stop commands after that, and says so.
_SETTLED = "Running stopCommands"


class Editor:
    """Starts a script by the launch configuration that `python -m adsil.debug vscode` prints."""

    def __init__(self, script, *arguments, timeout=300):
        printed = subprocess.check_output(
            [sys.executable, "-m", "adsil.debug", "vscode"], text=True
        )
        for name, value in {"file": script, "workspaceFolder": script.parent}.items():
            printed = printed.replace(f"${{{name}}}", json.dumps(str(value))[1:-1])
        configuration = json.loads(printed)["configurations"][0]
        configuration["args"] += map(str, arguments)
        configuration["stopCommands"] = ["version"]
        pipe = subprocess.PIPE
        self._adapter = subprocess.Popen([require_program(*ADAPTERS)], stdin=pipe, stdout=pipe)
        self._watchdog = threading.Timer(timeout, self._adapter.kill)
        self._watchdog.start()
        self._stop, self._is_settled, self._count = None, False, 0
        self.output, self.thread, self._stack = "", None, None
        self.request("initialize", adapterID="lldb-dap", linesStartAt1=True, pathFormat="path")
        self.request("launch", **configuration)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._send("disconnect", {"terminateDebuggee": True})
        self._adapter.communicate()
        self._watchdog.cancel()

    def _send(self, command, arguments):
        self._count += 1
        message = {"type": "request", "seq": self._count, "command": command}
        body = json.dumps(message | {"arguments": arguments}).encode()
        os.write(self._adapter.stdin.fileno(), b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _receive(self):
        header, _ = self._adapter.stdout.readline(), self._adapter.stdout.readline()
        assert header, f"lldb-dap has ended:\n{self.output}"
        message = json.loads(self._adapter.stdout.read(int(header.split(b":")[1])))
        if message.get("event") == "output":
            self.output += message["body"]["output"]
            self._is_settled |= bool(self._stop) and _SETTLED in message["body"]["output"]
        elif message.get("event") in ("stopped", "exited"):
            self._stop = self._stop or message["body"]
            self._is_settled |= message["event"] == "exited"
        return message

    def request(self, command, **arguments):
        """The body of the answer, or None if the request failed."""
        self._send(command, arguments)
        while (message := self._receive()).get("request_seq") != self._count:
            pass
        return message.get("body", {}) if message["success"] else None

    def set_margin(self, file, lines, condition=None):
        points = [{"line": n} | ({"condition": condition} if condition else {}) for n in lines]
        self.request("setBreakpoints", source={"path": str(file)}, breakpoints=points)

    def go(self, command):
        """Send `configurationDone`, `continue`, `next` or `stepIn`, and say why it stopped."""
        self._stop, self._is_settled = None, False
        self.request(command, threadId=self.thread)
        while not self._is_settled:
            self._receive()
        self.thread, self._stack = self._stop.get("threadId"), None
        return self._stop.get("reason", "exit")

    def stack(self):
        """Asked for once at each stop, as editors do: it is the slowest request."""
        self._stack = self._stack or self.request("stackTrace", threadId=self.thread)["stackFrames"]
        return self._stack

    def children(self, reference):
        return self.request("variables", variablesReference=reference)["variables"]

    def locals(self):
        scopes = self.request("scopes", frameId=self.stack()[0]["id"])["scopes"]
        return self.children(scopes[0]["variablesReference"])

    def evaluate(self, expression, context="watch"):
        frame = self.stack()[0]["id"]
        return self.request("evaluate", expression=expression, frameId=frame, context=context)
