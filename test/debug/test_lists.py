"""Lists that grow at run time, in real gdb and lldb, against closed forms."""

import re

import pytest
from support.sessions import assert_in_order, session

from adsil.debug import debuggers

MODEL = """\
import numpy as np
import adsil

class Log:
    def __init__(self):
        self.sums = [0]

def fill(items, x, n):
    if n > 0:
        items.append(n * x)
        fill(items, x, n - 1)

def f(x, n):
    trail, seen, log = [], [], Log()
    same = trail
    for k in range(n):
        trail.append(x * (k + 1))
        seen.append(k * k)
        log.sums.append(log.sums[-1] + x)
    last = same.pop()
    trail[0] = last * x
    fill(same, x, 100 * n)
    total = log.sums[2] * seen[2] + trail[-1]
    for k in range(3):
        total += (k + 1) * trail[k]
    trail = np.array(trail)
    return total + trail[1]

print("slope", adsil.grad(f)(2.0, 3))
"""


# At each stop, a command and what it prints. The result is, with `trail` as it ends,
# 4 * sums[2] + trail[-1] + trail[0] + 3 * trail[1] + 3 * trail[2].
FORWARD = {
    16: {"p trail": "{}"},
    21: {"p same": "{2, 4}", "p seen": "{0, 1, 4}", "p log.sums[3]": "6"},
    23: {"p trail[0]": "12", "p trail[2]": "600", "p trail[301]": "2"},
}
REVERSE = [
    {"trail[:3]": "[12, 4, 600] d_trail[:3] = [0, 1, 0]", "same[1]": "4 d_same[1] = 0"},  # line 26
    {"trail[:3]": "[12, 4, 600] d_trail[:3] = [1, 3, 3]", "same[301]": "2 d_same[301] = 1"},
    {"trail": "[12, 4] d_trail = [1, 3]", "log.sums": "[0, 2, 4, 6] d_log_sums = [0, 0, 4, 0]"},
    {"trail": "[2, 4] d_trail = [0, 3]", "seen": "[0, 1, 4]"},
    {"trail": "[2, 4, 6] d_trail = [0, 3, 2]", "seen": "[0, 1]"},  # line 17, three times
    {"same": "[2, 4] d_same = [0, 3]", "log.sums": "[0, 2] d_log_sums = [0, 4]"},
    {"trail": "[2] d_trail = [0]", "seen": "[]"},
]


def printed(value):
    """Each debugger has its own brackets."""
    return (
        "(= |\\) )" + re.escape(value).replace(r"\{", r"[{\[]").replace(r"\}", r"[}\]]") + "( {)?\n"
    )


@pytest.mark.parametrize("debugger", debuggers.DEBUGGERS)
def test_appends_pops_writes_and_aliases(debugger, tmp_path):
    path = tmp_path / "trails.py"
    path.write_text(MODEL, encoding="utf-8")
    # For each plain breakpoint, lldb takes ten seconds to search CPython's own debug information.
    forward = FORWARD if debugger == "gdb" else {}
    commands = [f"break trails.py:{line}" for line in forward]
    commands += [*(f"break-pullback trails.py:{line}" for line in (26, 22, 21, 20, 17)), "run"]
    expected = []
    for number, stop in enumerate(forward.values(), 1):
        commands += [*stop, f"delete {number}", "continue"]
        expected += map(printed, stop.values())
    for stop in REVERSE:
        commands += [f"derivative {name}" for name in stop]
        expected += [re.escape(f"{name} = {value}\n") for name, value in stop.items()]
        if stop is REVERSE[4]:
            commands.append("info locals" if debugger == "gdb" else "v")
            expected += ["trail " + printed("{2, 4, 6}"), "d_trail " + printed("{0, 3, 2}")]
        commands.append("continue")
    assert_in_order(session(debugger, commands, path), *expected, "slope 927.0")
