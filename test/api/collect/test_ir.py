"""`collect` on random IR, against an oracle that nudges each variable where it is assigned."""

from collections import defaultdict

import numpy as np
import pytest
from support.random_sil import generate

from adsil.backend.interpreter import interpret
from adsil.ir.parser import parse_module
from adsil.passes.base import Level
from adsil.passes.instrument.collect.collection import add_collection
from adsil.passes.pipelines import optimise
from adsil.runtime.collected import Reader, describe


def collect(text, arguments, history, level):
    module = parse_module(text)
    function, columns = add_collection(module, module.functions["f"], (), history, [0])
    optimise(module, [function], level)
    value, entries, floats, integers, slopes = interpret(module, function.name, arguments)
    reader = Reader(describe(columns), history)
    return (
        value,
        reader.values(entries, floats, integers),
        reader.derivatives(entries, slopes, 0, ()),
    )


def assignments(sample):
    """For each dotted name of a float, its value and derivative after each line that assigns it."""
    functions = {function.name: function for function in sample.functions}
    statements = {s.line: s for f in sample.functions for b in f.blocks for s in b.statements}
    found, paths = defaultdict(list), [()]
    for stop in sample.stops():
        if stop.kind == "enter" and stop.depth:
            outer = paths[stop.depth - 1]
            end = outer.index(stop.function) if stop.function in outer else len(outer)
            paths[stop.depth :] = [(*outer[:end], stop.function)]
        if stop.kind == "enter":
            names = functions[stop.function].parameters
        else:
            names = statements[stop.line].targets if stop.kind in ("assign", "call") else ()
        for name in names:
            if functions[stop.function].types[name] == "f64":
                dotted = ".".join((*paths[stop.depth], name))
                found[dotted].append((stop.values[name], stop.derivatives[name]))
    return found


@pytest.mark.parametrize("seed", range(2, 14))
def test_values_and_derivatives(seed):
    sample, level = generate(seed, size=4), (Level.O0, Level.O2)[seed % 2]
    expected = assignments(sample)
    assert expected
    for history in (False, True):
        value, values, derivatives = collect(sample.text, sample.arguments(), history, level)
        assert value == pytest.approx(sample.value)
        for name, pairs in expected.items():
            wanted = np.array(pairs if history else pairs[-1]).T
            np.testing.assert_allclose(
                [values[name], derivatives[name]], wanted, 1e-8, 1e-10, err_msg=name
            )
        scalars = {name for name in derivatives if name.rpartition(".")[2].startswith("x")}
        assert scalars <= set(expected)
