"""The walk through the cases, for any debugger. Inside gdb and lldb only the library is at hand."""

import json
import os
import re
from pathlib import Path


def walk(debugger, plan):
    """For each case, a (function, line, pairs of a key and a value) for each stop.

    `start` and `resume` give "signal", "stop" or "exit". `where` gives a function and a line, and
    `listing` pairs of a name and a value, which is None if there is none.
    """
    seen, event = [], debugger.start()
    for file, lines in plan["places"]:
        assert event == "signal", event
        debugger.set_breakpoints(file, lines)
        seen.append([])
        event = debugger.resume()
        if plan["stepping"]:
            debugger.set_breakpoints(file, [])
        while event == "stop":
            function, line = debugger.where()
            if inside := function.endswith("_pullback"):
                seen[-1].append((function, line, _look(debugger, len(seen[-1]))))
            event = debugger.resume(step=plan["stepping"] and inside)
    assert event == "exit", event
    return seen


def _look(debugger, turn):
    listed = debugger.listing()
    known = [(name, value) for name, value in listed if value is not None and " " not in name]
    scalars = [pair for pair in known if not isinstance(pair[1], list)]
    arrays = [pair for pair in known if isinstance(pair[1], list)]
    for group in filter(None, (scalars, arrays)):
        name, value = group[turn % len(group)]
        listed.append(([name, []], debugger.ask(name)))
        index = []
        while isinstance(value, list):
            index.append((turn + len(index)) % len(value))
            value = value[index[-1]]
        if index:
            listed.append(([name, index], debugger.ask(name + "".join(f"[{n}]" for n in index))))
    return listed


def parse(text):
    """A number or nested lists, in braces or brackets. A message in angle brackets is no value."""
    if text.startswith("<"):
        return None
    if reference := re.fullmatch(r"(?:\(.* &\) @0x\w+: |0x\w+ \(&\w+ = )([^)\n]*)\)?\s*", text):
        text = reference[1]  # a field that is a `ref` has its address in front
    try:
        return json.loads(text.replace("{", "[").replace("}", "]"))
    except ValueError:
        raise AssertionError(f"the debugger shows {text!r}") from None


def record(debugger):
    folder = Path(os.environ["TRUTH_FOLDER"])
    seen = walk(debugger, json.loads((folder / "plan").read_text()))
    (folder / "seen").write_text(json.dumps(seen))
