"""Affine forms, the range prover and its induction claim nothing that brute force refutes."""

import itertools
import random

import pytest
from support.random_integers import arithmetic, trace

from adsil.ir.analysis.affine import AffineForms
from adsil.ir.analysis.cfg import ControlFlow
from adsil.ir.analysis.ranges import RangeProver
from adsil.ir.analysis.signs import never_negative
from adsil.ir.parser import parse_module
from adsil.ir.types import I64

POINTS = list(itertools.product(range(-3, 5), repeat=2))


def function_of(body):
    """The function of `%x` and `%y`, and its integers by name."""
    text = f"func @f(%x: i64, %y: i64) {{\nentry:\n{body}\nreturn\n}}"
    function = parse_module(text).functions["f"]
    values = [param for block in function.blocks for param in block.params]
    values += [result for i in function.instructions() for result in i.results]
    return function, {value.name: value for value in values if value.type is I64}


def straight_programs():
    """Random integers, and their numbers at each point where all are defined."""
    for seed in range(120):
        rng = random.Random(seed)
        function, named = function_of(arithmetic(rng, ["%x", "%y"], 8))
        values = list(named.values())
        runs = [dict(trace(function, point)) for point in POINTS]
        if complete := [run for run in runs if values[-1] in run]:
            yield rng, values, complete


def test_integers_differ_by_what_their_forms_do():
    claims = 0
    for _, values, runs in straight_programs():
        forms = AffineForms(selects=True)
        for a, b in itertools.combinations(values, 2):
            if (gap := forms.of(a).minus(forms.of(b)).number) is not None:
                claims += 1
                assert {run[a] - run[b] for run in runs} == {gap}
    assert claims > 200


def test_what_is_proved_holds_wherever_the_facts_do():
    claims = 0
    for rng, values, runs in straight_programs():
        forms, prover, witness = AffineForms(), RangeProver(), rng.choice(runs)
        for _ in range(3):
            low, high = sorted(rng.sample(values, 2), key=witness.get)
            prover.learn(forms.of(high).minus(forms.of(low)))
            runs = [run for run in runs if run[high] >= run[low]]
        for (a, b), gap in itertools.product(itertools.permutations(values, 2), (0, 1)):
            if prover.proves(forms.of(a).minus(forms.of(b)).shifted(-gap)):
                claims += 1
                assert min(run[a] - run[b] for run in runs) >= gap
    assert claims > 1000


@pytest.mark.parametrize(
    "body",
    [
        "%a = min %x, %y\n%b = min %y, %x",
        "%s = add %x, 1\n%a = mul %s, %y\n%p = mul %y, %x\n%b = add %y, %p",
        "%c = cmp lt %x, 0\n%a = select %c, %y, 0\n%d = cmp lt %x, 0\n%b = select %d, %y, 0",
    ],
)
def test_two_spellings_of_an_integer_have_one_form(body):
    _, named = function_of(body)
    forms = AffineForms(selects=True)
    assert forms.of(named["a"]) == forms.of(named["b"])


def test_a_forgotten_fact_proves_nothing():
    _, named = function_of("%half = floor_div %x, 2")
    forms, prover = AffineForms(), RangeProver()
    goal = forms.of(named["x"]).minus(forms.of(named["half"]))
    mark = prover.mark()
    prover.learn(forms.of(named["x"]))
    assert prover.proves(goal)
    prover.forget_since(mark)
    assert not prover.proves(goal)


def loop(first, second, body, following):
    """Four iterations, which carry `%p` and `%q`."""
    return f"""%m = max %x, 0
        br head(0, {first}, {second})
        head(%i: i64, %p: i64, %q: i64):
        %more = cmp lt %i, 4
        cond_br %more, body, done
        body:
        {body}
        %next = add %i, 1
        br head(%next, {following})
        done:"""


def test_what_induction_calls_natural_is_never_negative():
    claims = 0
    for seed in range(200):
        rng, names = random.Random(seed), ["%i", "%p", "%q", "%m", "%y"]
        starts = rng.choices(["%m", "%y", -1, 0, 1, 2], k=2)
        body = arithmetic(rng, names, 5)
        function, named = function_of(loop(*starts, body, ", ".join(rng.sample(names, 2))))
        natural = never_negative(ControlFlow(function), list(named.values()))
        claims += len(natural & {named["p"], named["q"]})
        for point in POINTS[::5]:
            assert all(n >= 0 for value, n in trace(function, point) if value in natural), seed
    assert claims > 80


def test_induction_follows_a_flat_stencil_but_not_a_countdown():
    body = """%above = sub %p, 1
        %row = mul %above, %m
        %corner = add %row, %above
        %outside = sub %above, 1
        %up = add %p, 1
        %down = sub %q, 1"""
    function, named = function_of(loop(1, 2, body, "%up, %down"))
    asked = [named[name] for name in ("corner", "outside", "q")]
    assert never_negative(ControlFlow(function), asked) == {named["corner"]}


def test_a_size_may_be_negative_where_no_array_is_made_of_it():
    function, named = function_of("""%big = cmp gt %x, 0
        cond_br %big, make, done
        make:
        %array = alloc_array f64, %x
        %size = len %array
        br done
        done:""")
    assert named["x"] not in never_negative(ControlFlow(function), [named["x"], named["size"]])
