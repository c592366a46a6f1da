"""The driver's choice among variants, with Python functions in place of machine code."""

import pytest

from adsil.api.driver.dispatch import Dispatcher, Specialisation
from adsil.api.driver.settings import Settings
from adsil.runtime.plan import Plan
from adsil.runtime.variants import CHECKPOINTED, EXACT, MISS, Retry, Variant

WATCHED = Variant("watched", is_lasting=False)


class Function:
    """Its arguments are the variants that a call needs. It gives those of the code that ran."""

    def __init__(self):
        self.compiled, self.first = [], lambda *_: MISS
        self.dispatcher = Dispatcher(self.compile, Settings())

    def compile(self, root, args, kwargs, settings):
        def code(*needs):
            missing = [variant for variant in needs if variant not in settings.variants]
            return Retry(missing[0]) if missing else settings.variants

        self.compiled.append(settings.variants)
        return Specialisation(Plan.direct("f"), lambda *_: code, settings)

    def __call__(self, *needs):
        result = self.first(self, needs, {})
        if type(result) is Retry:
            result, self.first = self.dispatcher.call(self, needs, {}, self.first, result)
        return result


@pytest.fixture
def f():
    return Function()


def test_lasting_variants_add_up_and_replace_the_code_that_asked(f):
    assert [f(), f(EXACT), f()] == [set(), {EXACT}, {EXACT}]
    assert f(CHECKPOINTED) == f() == {EXACT, CHECKPOINTED}
    assert len(f.compiled) == 3


def test_a_passing_variant_is_compiled_once_and_serves_only_the_calls_that_ask(f):
    assert [f(WATCHED), f(), f(WATCHED), f()] == [{WATCHED}, set()] * 2
    assert f.dispatcher.call(f, (), {})[0] == set()
    assert f.compiled == [set(), {WATCHED}]


def test_a_passing_variant_that_gives_up_leaves_the_fastest_code_in_place(f):
    assert [f(WATCHED, EXACT), f(), f(WATCHED)] == [{WATCHED, EXACT}, set(), {WATCHED, EXACT}]
    assert len(f.compiled) == 3
