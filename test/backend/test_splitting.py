"""Long functions are cut into pieces, and runs of literal indices are checked at once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.native import Program
from support.random_sil import generate

from adsil.backend import compiler
from adsil.ir.analysis.effort import Effort
from adsil.ir.build import splitting
from adsil.ir.errors import diagnostic_of
from adsil.ir.parser import parse_module
from adsil.ir.verifier import verify
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.pipelines import optimise
from adsil.runtime.native import load


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([4, 12, 30]))
def test_random_gradients_in_tiny_pieces(seed, size):
    sample = generate(seed)
    module = parse_module(sample.text)
    gradient = add_gradient(module, module.functions["f"], Level.O2, sample.wrt)
    optimise(module, [gradient], Level.O2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "PIECE", size)
        patch.setattr(splitting, "SHORTEST", 2)
        patch.setattr(compiler, "_LONGEST", size)
        verify(splitting.split_long_functions(module, size)[0])
        code = compiler.compile_module(module, [compiler.Entry(gradient.name)], compiler.Options())
    found = load(code).function(gradient.name)(*sample.arguments())
    for a, b in zip(found, [sample.value, *sample.gradient], strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9)


def test_only_the_loops_of_a_long_function_are_optimised():
    chain = "\n".join(f"%y{n + 1} = add %y{n}, %x" for n in range(3000))
    text = f"""func @f(%x: f64, %n: i64) -> f64 {{
    entry:
      %y0 = copy %x
      {chain}
      br head(0, %y3000)
    head(%i: i64, %sum: f64):
      %more = cmp lt %i, %n
      %next = add %i, 1
      %total = add %sum, %y9
      cond_br %more, head(%next, %total), done
    done:
      return %sum
    }}"""
    assert efforts_in(text) == [Effort.VECTOR, Effort.QUICK]
    assert Program(text).f(2.0, 5) == (3001 * 2.0 + 5 * 20.0,)
    serial = text.replace("head(%next, %total), done", "head(%next, %total), done {scalar}")
    assert efforts_in(serial) == [Effort.SCALAR, Effort.QUICK]
    assert efforts_in(text.replace("lt %i, %n", "lt %i, 20")) == [Effort.SCALAR, Effort.QUICK]
    brief = text.replace("lt %i, %n", "lt %i, 3")
    assert efforts_in(brief) == [Effort.QUICK]
    assert Program(brief).f(2.0, 5) == (3001 * 2.0 + 3 * 20.0,)


def efforts_in(text):
    return list(splitting.split_long_functions(parse_module(text), 2000)[1].values())


RUN = """func @f(%a: array<f64>, %b: array<f64, 2>) -> f64 {
entry:
  %columns = len %b {axis=1}
  %p = get %a[1]
  %q = get %b[0, 2]
  %r = get %a[3]
  %s = get %b[1, 0]
  set %a[0], %s
  %t = get %a[4]
  %fits = cmp lt 3, %columns
  check %fits, %columns {error="ValueError", message="only {} columns"}
  %v = get %b[2, 0]
  %w = get %a[5]
  return %w
}"""


def test_a_run_of_literal_indices_fails_at_the_first_bad_one():
    program = Program(RUN)
    for length in range(7):
        for shape in [(0, 3), (1, 2), (1, 3), (2, 3), (2, 4), (3, 4)]:
            program.agrees("f", np.arange(length, dtype=float), np.ones(shape))
    a = np.zeros(5)
    with pytest.raises(IndexError, match="index 5 is out of range for an axis of size 5") as caught:
        program.f(a, np.ones((3, 4)))
    assert diagnostic_of(caught.value).line == 13
    assert a[0] == 1.0
    with pytest.raises(ValueError, match="only 3 columns"):
        program.f(a, np.ones((3, 3)))
