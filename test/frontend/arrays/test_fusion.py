"""Which arrays get memory, and how many loops a program takes, before any pass has run."""

import pytest
from support.array_programs import Program

from adsil.ir import ops
from adsil.ir.analysis.loops import Loops

ODE = """
a = {}
for j in range(n):
    a = a + x * np.array([a[1], -np.sin(a[0]), a[0] * a[2]])
a.sum()
"""


def cost(text, keep_named=False):
    """The numbers of loops and of new arrays."""
    function = Program(text).staged(keep_named).function
    allocations = [i for i in function.instructions() if i.op is ops.alloc_array]
    return len(Loops(function).loops), len(allocations)


@pytest.mark.parametrize(
    ("text", "loops", "arrays"),
    [
        ("np.sum((v[1:] - v[:-1] ** 2) ** 2)", 1, 0),
        ("a = np.exp(v); p = a * w; q = np.where(b, p, 0); q.max()", 1, 0),
        ("a = np.exp(v); (a * a + a).sum()", 1, 0),
        ("a = v * 2; (a[1:] - a[:-1]).sum()", 1, 0),
        ("np.sum(t * t + 1)", 1, 0),
        ("np.sum(np.sqrt(np.sum((m[:, None] - m) ** 2, axis=-1)))", 3, 0),
        ("np.tanh(m @ r + x).sum()", 2, 0),
        ("np.sum(np.arange(n) * np.ones(n))", 1, 0),
        ("v += x * w; 0", 1, 0),
        ("m[0] = m[1] * 2; 0", 1, 0),
        ("v[v < 0] = 0; 0", 1, 0),
        ("np.sum(v[b] * w[b])", 2, 1),
        ("np.sin(v) * w; 0", 0, 0),
        ("a = np.array([[x, 1, 0], [2, x, 0], [0, 0, 1]]); (a @ a.T).sum()", 0, 0),
        (ODE.format("np.ones(3)"), 1, 0),
        (ODE.format("c[:, 0]"), 1, 0),
    ],
)
def test_no_needless_memory(text, loops, arrays):
    assert cost(text) == (loops, arrays)


@pytest.mark.parametrize(
    "text",
    [
        "a = np.exp(v); (a[1:] - a[:-1]).sum()",
        "a = np.exp(r); (m * a).sum()",
        "a = np.exp(v)\nfor j in range(n):\n    x += (a * j).sum()\nx",
    ],
)
def test_dear_elements_are_computed_once(text):
    assert cost(text)[1] == 1


def test_a_debugger_sees_each_named_array():
    assert cost("a = v * 2\np = a + 1\n(p * p).sum()", keep_named=True) == (3, 2)


def test_a_chain_that_reuses_each_link_stays_linear():
    def length(links):
        text = "v = v[1:] * v[:-1]\n" * links + "v"
        return len(list(Program(text).staged().function.instructions()))

    assert length(200) < 11 * length(20)
