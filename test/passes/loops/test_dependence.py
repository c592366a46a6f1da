"""Dependence analysis, against a list of every element that each iteration touches."""

import itertools
import random
from typing import NamedTuple

from adsil.ir.parser import parse_module
from adsil.passes.loops.analysis.dependence import Effects, Iterations, is_order_free
from adsil.passes.loops.tree.nest import Nest
from adsil.passes.loops.tree.structure import For


class Access(NamedTuple):
    """Of the element `step * i + weight * k + offset`, where `k` is known only at run time."""

    op: str
    step: int
    weight: int
    offset: int

    def text(self, n):
        use = f"{self.op} %a[%at{n}]"
        return f"""%i{n} = mul %i, {self.step}
            %k{n} = mul %k, {self.weight}
            %sum{n} = add %i{n}, %k{n}
            %at{n} = add %sum{n}, {self.offset}
            {f"%x{n} = {use}" if self.op == "get" else f"{use}, 1.0"}"""

    def element(self, i, k):
        return self.step * i + self.weight * k + self.offset


def analysed(accesses, attrs="{distinct}"):
    """Whether the iterations are said to run in any order, and all at once."""
    body = "\n".join(access.text(n) for n, access in enumerate(accesses))
    module = parse_module(f"""func @f(%a: array<f64>, %n: i64, %k: i64) {attrs} {{
        entry:
        br head(0)
        head(%i: i64):
        %more = cmp lt %i, %n
        cond_br %more, body, done
        body:
        {body}
        %next = add %i, 1
        br head(%next)
        done:
        return
        }}""")
    nest = Nest(module.functions["f"])
    (loop,) = (i for i in nest.function.instructions() if isinstance(i, For))
    iterations, effects = Iterations(nest, loop), Effects.of(nest, loop.body)
    return [is_order_free(iterations, effects, at_once) for at_once in (False, True)]


def enumerated(accesses):
    meetings = {
        frozenset([a.op, b.op])
        for a, b in itertools.product(accesses, repeat=2)
        for i, j in itertools.combinations(range(8), 2)
        if any(a.element(i, k) == b.element(j, k) for k in range(-3, 4))
    }
    meetings.discard(frozenset(["get"]))
    return [meetings <= {frozenset(["accumulate"])}, not meetings]


def random_accesses(rng, steps, weights):
    kinds = rng.choices(["get", "set", "accumulate"], k=rng.randint(1, 3))
    return [Access(op, rng.choice(steps), rng.choice(weights), rng.randint(0, 3)) for op in kinds]


def test_iterations_that_are_called_independent_never_meet():
    rng, claims = random.Random(0), 0
    for _ in range(300):
        accesses = random_accesses(rng, rng.sample(range(-2, 4), 2), [0, 0, 1])
        for said, true in zip(analysed(accesses), enumerated(accesses), strict=True):
            claims += said
            assert true or not said, accesses
    assert claims > 100


def test_the_answer_is_exact_for_accesses_that_move_together():
    rng = random.Random(1)
    for _ in range(150):
        accesses = random_accesses(rng, [rng.randint(-2, 3)], [rng.randint(0, 1)])
        assert analysed(accesses) == enumerated(accesses), accesses


def test_an_array_that_may_overlap_itself_has_no_independent_writes():
    assert analysed([Access("set", 1, 0, 0)], attrs="") == [False, False]
