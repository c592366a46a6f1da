"""Code that cannot return runs once, so it is compiled quickly unless it has much to do."""

import numpy as np
import pytest

import adsil
from adsil.api.driver import codegen


def test_only_a_brief_run_takes_the_quick_path(monkeypatch):
    levels, compile_module = [], codegen.compile_module

    def noting(module, entries, options, *rest):
        levels.append(options.level)
        return compile_module(module, entries, options, *rest)

    def brief(x):
        x *= 2.0
        raise ValueError("always")

    def long(x):
        x *= 2.0
        raise ValueError("always")

    monkeypatch.setattr(codegen, "compile_module", noting)
    for function, x in [(brief, np.ones(10)), (long, np.ones(5000))]:
        with pytest.raises(ValueError, match="always"):
            adsil.jit(function)(x)
        np.testing.assert_array_equal(x, 2.0)
    assert levels == ["0", "2"]
