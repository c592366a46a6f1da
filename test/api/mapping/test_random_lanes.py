"""On random programs, mapped values and gradients agree with dual numbers, lane by lane."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mapping import AXES, CHECKS, check_taps

from adsil.passes.base import Level


@pytest.mark.parametrize("kind", AXES)
@pytest.mark.parametrize("check", CHECKS)
def test_agrees_with_a_loop_over_the_lanes(check, kind):
    @settings(max_examples=2)
    @given(size=st.integers(1, 5), seed=st.integers(0, 2**32), level=st.sampled_from(Level))
    def agrees(size, seed, level):
        check(seed, size, kind, level)

    agrees()


@settings(max_examples=8)
@given(size=st.integers(1, 5), seed=st.integers(0, 2**32))
def test_masks_show_each_lanes_own_path(size, seed):
    check_taps(seed, size)
