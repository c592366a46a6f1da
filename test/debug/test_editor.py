"""A session in lldb-dap, started by the launch configuration that the docs give for VS Code."""

from support.editor import Editor

MODEL = """\
import numpy as np
import adsil

def f(x, pos, s):
    if s > 99: rare = x * s
    for k in range(3):
        x = x * pos[250]; m = np.eye(2) * x
    both = np.linalg.solve(np.eye(2), pos[:2])
    return np.sqrt(x + s) + both[0]

pos = np.full(300, 2.0)
for s in (1.0, 8.0, -8.0):
    adsil.grad(f, (0, 1))(1.0, pos, s)
"""


def test_a_session(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(MODEL)
    with Editor(script) as editor:
        editor.set_margin(script, [9])
        assert editor.go("configurationDone") == "breakpoint"
        stack = [frame["name"] for frame in editor.stack()]
        assert stack[0] == "f_pullback" and len(stack) <= 4

        for line in 8, 6, 7:  # over our own routine, and into the loop's last iteration
            editor.go("stepIn")
            assert (editor.stack()[0]["name"], editor.stack()[0]["line"]) == ("f_pullback", line)
        shown = {variable["name"]: variable["value"] for variable in editor.locals()}
        names = list(shown)
        assert all(names[names.index(name) + 1] == f"d_{name}" for name in ("x", "pos", "s"))
        assert (shown["k"], shown["x"], shown["d_pos"][:8]) == ("2", "8", "[1, 0, 0")
        assert all("not available" in shown[name] for name in ("both", "rare", "d_rare"))
        assert not any(word in str(shown) for word in ("DW_OP", "__len", "-0"))
        answer = editor.evaluate("`derivative pos[250]", "repl")["result"]
        assert "pos[250] = 2   d_pos[250] = 0" in answer
        for element in "8", "4":  # a watch is read anew, though the frame is the same
            assert editor.evaluate("m[1][1]")["result"] == element
            editor.go("next"), editor.go("next")

        for condition in "abs(d_x) > 1e300", "!isfinite(d_pos)":
            editor.set_margin(script, [7], condition)
            assert editor.go("continue") == "breakpoint"
            assert editor.evaluate("s")["result"] == "-8"
        editor.set_margin(script, [])
        assert editor.go("continue") == "exit"
