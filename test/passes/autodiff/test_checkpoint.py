"""Checkpointed gradients against the oracle of random programs, and against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.derivatives import gradient_of
from support.random_sil import generate

from adsil.ir.parser import parse_module
from adsil.passes.autodiff.checkpoint import rewrite as checkpoint
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.runtime import native
from adsil.tools.sil_program import SilProgram

# u[0] is multiplied in place by k, n times, in the second of two ways out of the loop.
DECAY = """
func @f(%k: f64, %n: i64) -> f64 {
entry:
  %u = alloc_array f64, 2
  set %u[0], 3.0
  br head(0, 0.0)
head(%i: i64, %sum: f64):
  %old = get %u[0]
  %never = cmp lt %old, 0.0
  cond_br %never, exit, more
more:
  %go = cmp lt %i, %n
  cond_br %go, body, exit
body:
  %new = mul %old, %k
  set %u[0], %new
  %total = add %sum, %new
  %next = add %i, 1
  br head(%next, %total)
exit:
  return %sum
}
"""


@pytest.mark.parametrize("steps", [0, 1, 17, 18, 19, 400])
def test_geometric_series(steps):
    powers = np.arange(1, steps + 1)
    wanted = [3 * np.sum(0.99**powers), 3 * np.sum(powers * 0.99 ** (powers - 1))]
    assert gradient_of(DECAY, checkpoint=True)(0.99, steps) == pytest.approx(wanted, rel=1e-12)


def test_the_loop_above_is_cut_into_segments():
    module = parse_module(DECAY)
    gradient = add_gradient(module, module.functions["f"], Level.O2, [0], checkpoint=True)
    assert "_replay" in " ".join(f.name for f in module.reachable([gradient.name]))


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_random_programs(seed):
    sample = generate(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "FEW_TRIPS", 0)
        patch.setattr(checkpoint, "_budget", lambda builder, number, *arrays: number)
        run = gradient_of(sample.text, sample.wrt, checkpoint=True)
    found = run(*sample.arguments())
    for a, b in zip(found, [sample.value, *sample.gradient], strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9)


def test_the_command_checkpoints_by_itself(tmp_path, monkeypatch):
    (tmp_path / "decay.sil").write_text(DECAY)
    used, original = [], checkpoint._run_segment_first
    monkeypatch.setattr(
        checkpoint, "_run_segment_first", lambda *given: used.append(original(*given))
    )
    monkeypatch.setattr(native, "TAPE_BUDGET", 1000)
    for steps, reruns in ((10, 0), (400, 1)):
        program = SilProgram(str(tmp_path / "decay.sil"), None, ["0.99", str(steps)])
        powers = np.arange(1, steps + 1)
        _, gradient = program.grad(Level.O2, False, [0])
        assert gradient == pytest.approx([3 * np.sum(powers * 0.99 ** (powers - 1))], rel=1e-12)
        assert len(used) == reruns
