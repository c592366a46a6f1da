"""A .sil program gives way to other variants through the driver that Python's calls use."""

import math

import pytest

from adsil.passes.base import Level
from adsil.runtime import native
from adsil.runtime.variants import CHECKPOINTED, EXACT
from adsil.tools import sil_program

# Steps y = sin(y) n times from a[0], which it first doubles. A masked root has an infinite partial.
TEXT = """
func @f(%a: array<f64>, %z: f64, %n: i64) -> f64 {
entry:
  %old = get %a[0]
  %start = mul %old, 2.0
  set %a[0], %start
  br head(0, %start)
head(%i: i64, %y: f64):
  %more = cmp lt %i, %n
  cond_br %more, body, done
body:
  %next = sin %y
  %j = add %i, 1
  br head(%j, %next)
done:
  %root = sqrt %z
  %is_positive = cmp gt %z, 0.0
  %masked = select %is_positive, %root, 0.0
  %sum = add %y, %masked
  return %sum
}
"""


def test_a_long_tape_and_a_nan_each_compile_one_more_variant(tmp_path, monkeypatch):
    (tmp_path / "f.sil").write_text(TEXT)
    asked, compile_variant = [], sil_program._compile

    def watched(call, settings):
        asked.append(settings.variants)
        return compile_variant(call, settings)

    monkeypatch.setattr(sil_program, "_compile", watched)
    monkeypatch.setattr(native, "TAPE_BUDGET", 120_000)
    y, slope = 0.5, 2.0
    for _ in range(50_000):
        y, slope = math.sin(y), slope * math.cos(y)
    program = sil_program.SilProgram(str(tmp_path / "f.sil"), None, ["[0.25]", "0.0", "50000"])
    value, (by_a, by_z) = program.grad(Level.O2, False, [0, 1])
    assert (value, by_a[0], by_z) == pytest.approx((y, slope, 0.0), rel=1e-9, abs=0)
    assert asked == [set(), {CHECKPOINTED}, {CHECKPOINTED, EXACT}]
