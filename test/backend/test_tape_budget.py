"""A call whose tape passes the budget gives way to another, and nothing happens twice."""

import numpy as np
import pytest
from support.native import Program

from adsil.runtime import native

# Each function records %n steps, after it has changed %a and perhaps called Python.
TEMPLATE = """func @{name}(%a: array<f64>, %n: i64) -> i64 {{
entry:
  %tape = alloc_tape
  %old = get %a[0]
  %new = add %old, 1.0
  set %a[0], %new
  {before}
  br head(0)
head(%i: i64):
  %more = cmp lt %i, %n
  cond_br %more, body, done
body:
  %at = grow %tape, 1
  {record}
  %next = add %i, 1
  br head(%next)
done:
  callback %n {{host="show", types=()}}
  return %i
}}
"""
NUMBER = "set %tape[%at], %i {field=0}"
ARRAY = "%b = alloc_array f64, 1000\nset %tape[%at], %b {field=1}"
SAME_ARRAY = "set %tape[%at], %b {field=2}"
CASES = {
    "numbers": ('callback %new {host="show", types=()}', NUMBER),
    "arrays": ('callback %new {host="show", types=()}', ARRAY),
    "one_array": ("%b = alloc_array f64, 1000", SAME_ARRAY),
    "asking": ('%answer = callback %new {host="ask", types=(f64)}', NUMBER),
}


@pytest.fixture(scope="module")
def library():
    text = "".join(TEMPLATE.format(name=n, before=b, record=r) for n, (b, r) in CASES.items())
    return Program(text, written=dict.fromkeys(CASES, (0,))).library


@pytest.mark.parametrize(
    ("name", "steps", "skips", "shown"),
    [
        ("numbers", 10_000, [], [1.0]),
        ("numbers", 15_000, [1], [1.0]),
        ("arrays", 5, [], [1.0]),
        ("arrays", 20, [1], [1.0]),
        ("one_array", 500, [], []),
        ("asking", 15_000, [], []),
    ],
)
def test_giving_way(library, monkeypatch, name, steps, skips, shown):
    monkeypatch.setattr(native, "TAPE_BUDGET", 100_000)
    log, asked, a = [], [], np.zeros(1)
    hosts = {"show": log.append, "ask": lambda x: [x]}
    library.function(name, hosts=hosts)(
        a.copy(), 100_000 if name == "numbers" else 0
    )  # fills the pool
    log.clear()

    def checkpointed(skip):
        asked.append(skip)
        return library.function(name, hosts=hosts, skip=skip)

    assert library.function(name, hosts=hosts, checkpointed=checkpointed)(a, steps) == (steps,)
    # Beside other threads the run is also rehearsed, and so asks again.
    assert (set(asked), log, a[0]) == (set(skips), [*shown, steps], 1.0)
