"""Random nests, cut as finely as can be, give what they give whole: on any number of threads."""

import numpy as np
import pytest
from support import random_loops

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.ir.module import const
from adsil.ir.verifier import verify
from adsil.passes.base import Level
from adsil.passes.loops import parallelise
from adsil.passes.loops.utils import outlining
from adsil.runtime.native import load


def cut_finely(text, patch):
    """The gradient as machine code, in which every loop that threads may share counts as long."""
    patch.setattr(parallelise, "_MANY", 0.0)
    patch.setattr(parallelise, "_CHEAPEST_TERM", 0)
    patch.setattr(outlining, "WAVE", 7)
    module, name = random_loops.gradient_of(text, Level.O2)
    parallelise.Parallelise().run_on_module(module, Level.O2)
    verify(module)
    for call in module.functions[name].instructions():
        if "parallel" in call.attrs:
            call.operands[2] = const(1e12)
    return load(compile_module(module, [Entry(name)], Options(threads=True))).function(name)


@pytest.mark.parametrize("seed", range(200, 224))
def test_random_nests_give_the_same_bits_on_any_number_of_threads(seed, monkeypatch):
    text, arguments = random_loops.generate(seed)
    wanted_error, wanted = random_loops.outcome(text, arguments, Level.O0)
    gradient, bits = cut_finely(text, monkeypatch), set()
    for threads in "123":
        monkeypatch.setenv("ADSIL_NUM_THREADS", threads)
        error, found = random_loops.outcome_of(gradient, arguments)
        assert error == wanted_error
        for pair in zip(found, wanted, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-9)
        bits.add(b"".join(np.asarray(part).tobytes() for part in found))
    assert len(bits) == 1
