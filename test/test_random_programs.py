"""On random programs, every way to run a gradient agrees with an independent derivative."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agreement import MODES, check_names, check_sil, check_text
from support.mutations import mutated_text
from support.random_sil import Sample, generate

from adsil.passes.base import Level

# The size comes first, so that a failure shrinks to a small program.
samples = st.builds(generate, size=st.integers(1, 7), seed=st.integers(0, 2**32))


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_derivative_agrees_with_dual_numbers(mode):
    @settings(max_examples=12 if mode.interpreted else 6)
    @given(samples)
    def check(sample):
        check_sil(sample, mode)

    check()


@settings(max_examples=15)
@given(samples)
def test_names_are_unique_and_stable(sample):
    check_names(sample)


@settings(max_examples=100)
@given(st.integers(0, 2**32), st.sampled_from(Level))
def test_damaged_text_is_refused_or_compiles(seed, level):
    check_text(mutated_text(seed), level)


@pytest.mark.parametrize("seed", range(12))
def test_oracle_agrees_with_finite_differences(seed):
    sample, step = generate(seed, alias=False), 1e-7
    rng = np.random.default_rng(seed)
    directions = [rng.normal(size=np.shape(gradient)) for gradient in sample.gradient]

    def value(distance):
        *floats, n = sample.arguments()
        moved = [
            np.array(x + distance * d) if isinstance(x, np.ndarray) else float(x + distance * d)
            for x, d in zip(floats, directions, strict=True)
        ]
        return Sample(sample.functions, [*moved, n]).value

    slope = sum(np.sum(g * d) for g, d in zip(sample.gradient, directions, strict=True))
    assert (value(step) - value(-step)) / (2 * step) == pytest.approx(slope, abs=1e-6)
    on_entry = sample.stops()[0].derivatives
    for name, gradient in zip(sample.functions[-1].parameters, sample.gradient, strict=False):
        np.testing.assert_allclose(on_entry[name], gradient, atol=1e-12)
