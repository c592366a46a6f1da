"""Random Python functions mean what they mean in CPython, with the slopes of finite differences."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import special_points
from support.agreement import MODES, check_python
from support.random_python import generate, shrink

import adsil

# The size comes first, so that a failure shrinks to a small program.
samples = st.builds(generate, size=st.integers(1, 5), seed=st.integers(0, 2**32))


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_agrees_with_cpython(mode):
    @settings(max_examples=5)
    @given(samples)
    def check(sample):
        check_python(sample, mode)

    check()


@pytest.mark.parametrize("mode", sorted(set(special_points.MODES)))
def test_agrees_at_every_dtype_and_at_zeros_ties_and_aliases(mode):
    refused = 0
    for seed in range(6):
        try:
            special_points.check(special_points.generate(f"{mode} {seed}", 2), mode)
        except adsil.CompileError:
            refused += 1
    assert refused <= 3


def test_shrinking_keeps_the_fault_and_little_else():
    sample = next(found for seed in range(99) if ".append(" in (found := generate(seed, 9)).text)
    small = shrink(sample, lambda other: ".append(" in other.text)
    assert ".append(" in small.text
    assert len(small.text) < len(sample.text) / 3
