"""Generated programs give NumPy's values and effects, and the slopes of finite differences."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support.array_programs import LAYOUTS, Program, resized
from support.random_arrays import Writer

from adsil.passes.base import Level

texts = st.randoms(use_true_random=True).map(lambda random: Writer(random).program())
layouts = st.sampled_from(sorted(LAYOUTS))


@settings(max_examples=60)
@given(texts, layouts, st.booleans())
def test_values(text, layout, keep_named):
    Program(text, layout).check_values(keep_named)


@settings(max_examples=25)
@given(texts, st.randoms(use_true_random=True))
def test_the_same_code_serves_other_sizes(text, random):
    staged = Program(text).staged()
    for _ in range(8):
        other = Program(text, inputs=resized(random))
        if other.passes_guards_of(staged) and not other.in_numpy().error:
            other.check_values(program=staged)


@settings(max_examples=12)
@given(texts, layouts, st.sampled_from(Level))
def test_derivative(text, layout, level):
    Program(text, layout).check_derivative(level)


@settings(max_examples=6)
@given(texts, layouts, st.sampled_from("22g"))
def test_machine_code(text, layout, level):
    Program(text, layout).check_compiled(level)
