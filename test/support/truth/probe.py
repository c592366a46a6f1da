"""The walk through the cases, inside either debugger."""

import json
import os
from pathlib import Path

import adsil_view as view


def record(debugger):
    """`resume` gives "signal", "stop" or "exit", and `look` (function, line, variables)."""
    folder = Path(os.environ["TRUTH_FOLDER"])
    plan = json.loads((folder / "plan").read_text())
    seen = []
    event = debugger.start()
    for places in plan["places"]:
        assert event == "signal", event
        debugger.clear()
        for place in places:
            debugger.command(f"break-pullback {place}")
        seen.append([])
        event = debugger.resume()
        if plan["stepping"]:
            debugger.clear()
        while event == "stop":
            function, line, variables = debugger.look()
            inside = view.is_pullback(function)
            if inside:
                seen[-1].append((function, line, variables))
            event = debugger.resume(step=plan["stepping"] and inside)
    assert event == "exit", event
    (folder / "seen").write_text(json.dumps(seen))
