"""Random loop nests over arrays, in the shapes that the loop passes look for and near misses.

The oracle is the interpreter on the unoptimised gradient. Some programs fail, by an index out of
range or by a check, and must then fail in the same way when optimised.
"""

import random

import numpy as np

from adsil.backend.compiler import Entry, Options, compile_module
from adsil.backend.interpreter import interpret
from adsil.ir import ops
from adsil.ir.build.builder import Builder
from adsil.ir.errors import diagnostic_of
from adsil.ir.module import Block, Edge, Value
from adsil.ir.parser import parse_module
from adsil.ir.printer import print_module
from adsil.ir.source import Variable
from adsil.ir.types import F64
from adsil.passes.autodiff.transforms import add_gradient
from adsil.passes.base import Level
from adsil.passes.manager import VerifyEach
from adsil.passes.pipelines import optimise
from adsil.runtime.native import load

HEADER = """func @f(%x: array<f64>, %y: array<f64>, %m: array<f64, 2>, %p: f64, %n: i64) -> f64 {
entry:
  return %p
}"""
MARGIN = 2  # every axis has this many more than `n` elements


class _Writer:
    def __init__(self, rng, function, nests):
        self.rng, self.function, self.nests = rng, function, nests
        *self.arrays, scalar, self.n = function.params
        self.given, self.floats, self.indices = list(self.arrays), [scalar], []
        self.reads, self.lines = [], 10
        function.entry.instructions.clear()
        self.b = Builder.at_entry(function)
        self.is_risky = rng.random() < 0.25

    def chance(self, share):
        return self.rng.random() < share

    def new_line(self):
        self.lines += 1
        self.b.loc = self.b.loc._replace(line=self.lines)

    def name(self, value):
        variable = Variable(f"v{self.lines}", self.function.frame)
        self.b.emit(ops.debug_value, value, variable=variable)
        self.new_line()
        return value

    def index(self, natural):
        if not self.indices or self.chance(0.08):
            return self.rng.randrange(MARGIN)
        index = natural if natural and self.chance(0.85) else self.rng.choice(self.indices)
        if self.chance(0.07):
            index = self.b.op(ops.sub, self.b.op(ops.sub, self.n, 1), index)
        offset = self.rng.choice([0, 0, 0, 0, 1, 1, 2])
        if self.is_risky and self.chance(0.06):
            offset = self.rng.choice([-1, 3])
        return self.b.op(ops.add, index, offset) if offset else index

    def address(self, array):
        natural = ([None, None, *self.indices])[-array.type.rank :]
        return [array, *map(self.index, natural)]

    def expression(self, depth=2):
        rng, b = self.rng, self.b
        if not depth:
            if self.chance(0.25):
                return rng.choice(self.floats)
            return b.op(ops.get, *self.address(rng.choice(self.arrays + self.arrays[-1:])))
        a = self.expression(depth - 1)
        if self.chance(0.3):
            return b.op(rng.choice([ops.sin, ops.cos, ops.tanh, ops.neg]), a)
        op = rng.choice([ops.add, ops.sub, ops.mul, ops.mul])
        return b.op(ops.mul, b.op(op, a, self.expression(rng.randrange(depth))), 0.5)

    def term(self):
        value = self.name(self.expression(self.rng.choice([0, 1, 2])))
        if self.chance(0.12):
            limit = 1.8 if self.is_risky else 1e300
            fits = self.b.cmp("lt", value, limit)
            self.b.emit(ops.check, fits, error="ValueError", message=f"line {self.lines}")
        return value

    def maybe(self, old, change):
        """`change(old)`, at times only under a condition."""
        if self.chance(0.8):
            return change(old)
        b = self.b
        then, join = self.function.add_block("then"), Block("join", [Value(F64)])
        b.cond_br(b.cmp("lt", self.expression(0), 0.3), Edge(then), Edge(join, [old]))
        b.block = then
        b.br(join, [change(old)])
        self.function.blocks.append(join)
        b.block = join
        return join.params[0]

    def loop(self, state, depth, step):
        """Nested loops, with `step` from one state to the next in the innermost."""
        if not depth:
            return self.maybe(state, step)
        count = self.n
        if self.chance(0.2):
            count = self.b.op(ops.sub, count, self.rng.choice([1, *self.indices]))

        def body(index, carried):
            self.indices.append(index)
            arrays, floats = len(self.arrays), len(self.floats)
            if depth > 1 and self.chance(0.3):
                self.floats.append(self.term())
            if depth > 1 and self.chance(0.2):
                self.temporary(1)
            following = self.loop(carried[0], depth - 1, step)
            del self.indices[-1], self.arrays[arrays:], self.floats[floats:]
            return [following]

        return self.b.fold(count, [state], body)[0]

    def depth(self):
        return self.rng.choice([1, 1, 2]) if self.nests else 1

    def reduction(self):
        rng, b = self.rng, self.b
        kind = rng.choice(["sum", "sum", "free", "free", "free", "extreme", "recurrence"])
        extreme, order = rng.choice([ops.min_, ops.max_]), rng.choice([1, -1])

        def step(state):
            term = self.term()
            if kind == "extreme":
                return b.op(extreme, *[state, term][::order])
            if kind == "recurrence":
                return self.name(b.op(ops.sin, b.op(ops.add, state, term)))
            return self.name(
                b.op(ops.add, state, term, **{"reorder": True} if kind == "free" else {})
            )

        return self.name(self.loop(rng.choice([0.0, *self.floats]), self.depth(), step))

    def write(self, array):
        op = self.rng.choice([ops.set_, ops.accumulate])

        def step(state):
            for _ in range(self.rng.choice([1, 1, 2])):
                self.b.emit(op, *self.address(array), self.term())
            return state

        depth = array.type.rank if self.nests else 1
        if depth == 1 and self.nests and not self.indices and self.chance(0.3):
            self.b.fold(self.n, [], lambda i, _: self.row(array, i))
        else:
            self.loop(self.floats[0], depth, step)

    def row(self, array, index):
        """One element, from a sum of its own."""
        self.indices.append(index)
        total = self.loop(
            0.0, 1, lambda state: self.b.op(ops.add, state, self.term(), reorder=True)
        )
        self.b.emit(ops.set_, *self.address(array), self.b.op(ops.tanh, total))
        self.indices.pop()
        return []

    def temporary(self, rank):
        size = self.b.op(ops.add, self.n, MARGIN)
        array = self.b.op(ops.alloc_array, *[size] * rank, type=F64)
        if self.chance(0.5):
            self.write(array)
        else:

            def fill(index):
                value = self.b.op(ops.get, self.given[2 * rank - 2], *index)
                self.b.emit(ops.set_, array, *index, self.b.op(ops.sin, value), unchecked=True)

            self.b.for_each([size] * rank, fill)
        self.arrays.append(array)

    def steps(self):
        """A loop that passes on an array, replacing or updating it each time."""
        size = self.b.op(ops.add, self.n, MARGIN)
        start = self.b.op(ops.alloc_array, size, type=F64) if self.chance(0.7) else self.given[0]

        def step(_, carried):
            count = len(self.arrays)
            self.arrays.append(carried[0])
            if self.chance(0.3):
                self.write(carried[0])
            self.temporary(1)
            if self.chance(0.2):
                self.write(self.arrays[-self.rng.choice([1, 2])])
            following = self.arrays[-1]
            del self.arrays[count:]
            return [following]

        self.arrays += self.b.fold(3, [start], step)

    def program(self):
        totals = []
        for _ in range(self.rng.choice([0, 0, 1, 2, 3])):
            roll = self.rng.random()
            if roll < 0.12:
                self.steps()
            elif roll < 0.4:
                self.temporary(self.depth())
            elif roll < 0.6:
                self.write(self.rng.choice(self.arrays))
            else:
                totals.append(self.reduction())
                self.floats += [self.b.op(ops.tanh, totals[-1])] if self.chance(0.5) else []
        result = self.reduction()
        for total in totals:
            result = self.b.op(self.rng.choice([ops.add, ops.add, ops.mul]), result, total)
        self.b.return_([result])


def generate(seed):
    """The text of a program, and its arguments."""
    rng = random.Random(seed)
    n = rng.choice([0, 1, 2, 3, 5, 9, 9, 19, 270])
    module = parse_module(HEADER, "loops.sil")
    function = module.functions["f"]
    _Writer(rng, function, nests=n < 100).program()
    normal, size = np.random.default_rng(seed).normal, n + MARGIN
    x, y = normal(size=size), normal(size=size)
    if rng.random() < 0.8:
        function.attrs["distinct"] = True
    elif rng.random() < 0.5:
        y = x
    return print_module(module), (x, y, normal(size=(size, size)), 0.7, n)


def gradient_of(text, level):
    """The module, and the name of the gradient in it."""
    module = parse_module(text, "loops.sil")
    function = add_gradient(module, module.functions["f"], level, [0, 1, 2, 3])
    optimise(module, [function], level, [VerifyEach()])
    return module, function.name


def outcome(text, arguments, level, native=False):
    module, name = gradient_of(text, level)
    if native:
        artifact = compile_module(module, [Entry(name)], Options(level.value))
        return outcome_of(load(artifact).function(name), arguments)
    return outcome_of(lambda *values: interpret(module, name, list(values)), arguments)


def outcome_of(function, arguments):
    """The results or the error, and then the arguments as they are left."""
    copies = {id(a): a.copy() for a in arguments[:3]}
    arguments = [copies.get(id(a), a) for a in arguments]
    try:
        results = function(*arguments)
    except (IndexError, ValueError) as error:
        return (type(error), str(error), diagnostic_of(error).line), arguments[:3]
    return None, [*results, *arguments[:3]]


def check(seed, native=False):
    text, arguments = generate(seed)
    wanted_error, wanted = outcome(text, arguments, Level.O0)
    found_error, found = outcome(text, arguments, Level.O2, native)
    assert found_error == wanted_error
    for position, pair in enumerate(zip(found, wanted, strict=True)):
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-9, err_msg=f"result {position}")
