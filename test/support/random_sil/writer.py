"""Makes up functions. They end, index in range, and keep every float within `BOUND`."""

import itertools

from support.random_sil.model import (
    FLOAT,
    INT,
    MATRIX,
    RANKS,
    REF,
    VECTOR,
    Block,
    Function,
    Statement,
)

BOUND = 4.0
PREFIXES = {FLOAT: "x", INT: "i", REF: "cell.r", VECTOR: "a", MATRIX: "m"}


def write_program(rng, length, size):
    """The functions, `f` last. Every axis of every array has `length` elements."""
    functions, lines = [], itertools.count(1)
    for name in [*"gh"[: rng.choice((0, 0, 1, 1, 2))], "f"]:
        writer = _Writer(rng, name, list(functions), lines, length)
        functions.append(writer.write(size if name == "f" else max(size // 3, 1)))
    return functions


class _Writer:
    def __init__(self, rng, name, callees, lines, length):
        self.rng, self.callees, self.lines, self.length = rng, callees, lines, length
        self.function = Function(name, next(lines), [], 1 if name == "f" else rng.randint(0, 2))
        types = [FLOAT] * rng.randint(1, 3)
        if rng.random() < 0.6:
            types += rng.choices((VECTOR, REF, MATRIX), (5, 1, 1), k=rng.randint(1, 3))
        self.function.parameters = [*map(self.new_variable, types), "n"]
        self.function.types["n"] = INT  # from 0 to `length`
        self.usable = list(self.function.parameters)
        self.indices = []  # the counters that are in range here
        self.exits = []  # for each enclosing loop, where `break` and `continue` lead
        self.may_recurse = name != "f" and rng.random() < 0.5
        self.block = self.new_block()

    def write(self, size):
        self.statements(size, 0)
        self.return_()
        return self.function

    def new_variable(self, type):
        name = f"{PREFIXES[type]}{len(self.function.types)}"
        self.function.types[name] = type
        return name

    def new_block(self):
        self.function.blocks.append(Block(f"b{len(self.function.blocks)}", list(self.usable)))
        return self.function.blocks[-1]

    def enter(self, block):
        self.block, self.usable = block, list(block.usable)

    def emit(self, kind, targets=(), operands=(), blocks=(), callee=""):
        line = next(self.lines)
        self.block.statements.append(Statement(kind, line, targets, operands, blocks, callee))
        self.usable += [name for name in targets if name not in self.usable]

    def jump(self, block):
        self.emit("jump", blocks=(block,))

    def branch(self, condition, if_true, if_false):
        self.emit("branch", operands=(condition,), blocks=(if_true, if_false))

    def having(self, *types):
        return [name for name in self.usable if self.function.types[name] in types]

    # Expressions. Each comes with a bound on its size.

    def element(self, memory):
        def index():
            if not self.indices or self.rng.random() < 0.25:
                return self.rng.randrange(self.length)
            counter = self.rng.choice(self.indices)
            return ("sub", self.length - 1, counter) if self.rng.random() < 0.25 else counter

        return [index() for _ in range(RANKS[self.function.types[memory]])]

    def leaf(self):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.1:
            return rng.choice((0.5, -1.25, 2.0, 1.0, 0.0, 0.3))
        if roll < 0.15 and self.indices:
            return ("to_float", rng.choice(self.indices))
        if roll < 0.55 and self.having(*RANKS):
            memory = rng.choice(self.having(*RANKS))
            return ("get", memory, *self.element(memory))
        return rng.choice(self.having(FLOAT))

    def tree(self, depth):
        rng = self.rng
        if depth == 0:
            return self.leaf(), BOUND
        a, most = self.tree(depth - 1)
        if rng.random() < 0.3:
            positive = ("add", ("mul", a, a), 1.0)
            return rng.choice(
                [
                    *(((op, a), 1.0) for op in ("sin", "cos", "tanh")),
                    *(((op, a), most) for op in ("neg", "abs")),
                    (("exp", ("sin", a)), 2.8),
                    *(((op, positive), most + 1) for op in ("sqrt", "log")),
                    (("pow", a, 2.0), most * most),
                ]
            )
        b, other = self.tree(rng.randrange(depth))
        a, most, b, other = rng.choice([(a, most, b, other), (b, other, a, most)])
        op = rng.choices(
            ("add", "sub", "mul", "div", "pow", "min", "max", "select"), (4, 3, 6, 1, 1, 1, 1, 1)
        )[0]
        if op == "div":
            return (op, a, ("add", ("cos", b), 2.0)), most
        if op == "pow":
            return (op, ("add", ("sin", a), 2.0), ("cos", b)), 3.0
        if op == "select":
            return (op, self.condition(), a, b), max(most, other)
        bounds = {"add": most + other, "sub": most + other, "mul": most * other}
        return (op, a, b), bounds.get(op, max(most, other))

    def bounded(self, expression, most):
        if most <= BOUND:
            return expression
        if most <= 4 * BOUND and self.rng.random() < 0.5:
            return ("mul", expression, BOUND / most)
        return ("sin", expression)

    def expression(self):
        return self.bounded(*self.tree(self.rng.choice((0, 1, 1, 1, 2, 2))))

    def condition(self):
        limit = self.leaf() if self.rng.random() < 0.4 else round(self.rng.uniform(-0.8, 0.8), 2)
        return (f"cmp {self.rng.choice(('lt', 'le', 'gt', 'ge'))}", self.leaf(), limit)

    # Statements.

    def statements(self, count, depth):
        nests = depth < 3
        weights = {
            self.assign: 8,
            self.store: 5 * bool(self.having(*RANKS)),
            self.allocate: 0.7,
            self.rebind: 0.7 * bool(self.having(VECTOR)),
            self.swap: 0.5,
            self.call: 2.5 * bool(self.callees),
            self.recurse: 4 * (self.may_recurse and not self.exits),
            self.leave: 1.2 if self.exits else 0.3,
            self.choose: 2 * nests,
            self.count: 2 * nests,
            self.iterate: 0.8 * nests,
            self.tangle: 0.5 * nests,
        }
        for write in self.rng.choices(list(weights), list(weights.values()), k=count):
            write(depth + 1)

    def some_statements(self, depth):
        self.statements(self.rng.randint(1, 3), depth)

    def target(self):
        fresh = self.rng.random() < 0.25
        return self.new_variable(FLOAT) if fresh else self.rng.choice(self.having(FLOAT))

    def assign(self, depth):
        self.emit("assign", (self.target(),), (self.expression(),))

    def store(self, depth):
        memory = self.rng.choice(self.having(*RANKS))
        indices, value = self.element(memory), self.expression()
        if self.rng.random() < 0.5:
            update = self.rng.choice(("add", "mul")), ("get", memory, *indices), value
            value = self.bounded(update, BOUND * BOUND)
        self.emit("store", (memory,), (*indices, value))

    def allocate(self, depth):
        type, value = self.rng.choice((REF, REF, VECTOR, VECTOR, MATRIX)), self.expression()
        name = self.new_variable(type)
        if type == REF:
            self.emit("declare", (name,))
        else:
            self.emit("assign", (name,), (("new", *[self.length] * RANKS[type]),))
        self.emit("store", (name,), (*self.element(name), value))

    def rebind(self, depth):
        arrays = self.having(VECTOR)
        name = self.rng.choice(arrays) if self.rng.random() < 0.5 else self.new_variable(VECTOR)
        self.emit("assign", (name,), (self.rng.choice(arrays),))

    def swap(self, depth):
        type = self.rng.choice((FLOAT, VECTOR))
        if len(self.having(type)) > 1:
            (a, b), spare = self.rng.sample(self.having(type), 2), self.new_variable(type)
            for target, source in ((spare, a), (a, b), (b, spare)):
                self.emit("assign", (target,), (source,))

    def call(self, depth, callee=None, n=None):
        callee = callee or self.rng.choice(self.callees)
        types = [callee.types[name] for name in callee.parameters[:-1]]
        while not all(map(self.having, types)):
            self.allocate(depth)
        args = [self.expression() if t == FLOAT else self.rng.choice(self.having(t)) for t in types]
        targets = [self.target() for _ in range(callee.result_count)]
        if len(set(targets)) < len(targets):
            targets[0] = self.new_variable(FLOAT)
        n = n or self.rng.choice(("n", 0, 1, 2))
        self.emit("call", tuple(targets), (*args, n), callee=callee.name)

    def recurse(self, depth):
        self.when(("cmp gt", "n", 0), lambda: self.call(depth, self.function, ("sub", "n", 1)))

    def return_(self):
        """Nearly all that the function has computed reaches its result."""
        results = []
        for _ in range(self.function.result_count):
            total = self.expression()
            parts = self.having(FLOAT)
            parts += [("get", m, *self.element(m)) for m in self.having(*RANKS) * 2]
            parts = self.rng.sample(parts, min(len(parts), self.rng.choice((0, 3, 6, 6, 6))))
            for part in parts:
                total = ("add", ("mul", total, 0.5), ("mul", part, self.rng.choice((0.5, -0.375))))
            results.append(total)
        self.emit("return", operands=tuple(results))

    # Control flow.

    def when(self, condition, write):
        inside, after = self.new_block(), self.new_block()
        self.branch(condition, inside, after)
        self.enter(inside)
        write()
        if not self.block.statements or self.block.statements[-1].kind not in ("jump", "return"):
            self.jump(after)
        self.enter(after)

    def leave(self, depth):
        if self.exits and self.rng.random() < 0.8:
            target = self.rng.choice(self.rng.choice(self.exits))
            self.when(self.condition(), lambda: self.jump(target))
        else:
            self.when(self.condition(), self.return_)

    def choose(self, depth):
        if self.rng.random() < 0.5:
            return self.when(self.condition(), lambda: self.some_statements(depth))
        *sides, after = (self.new_block() for _ in range(3))
        self.branch(self.condition(), *sides)
        for side in sides:
            self.enter(side)
            self.some_statements(depth)
            self.jump(after)
        self.enter(after)

    def counter(self):
        name = self.new_variable(INT)
        self.emit("assign", (name,), (0,))
        return name

    def step(self, counter):
        self.emit("assign", (counter,), (("add", counter, 1),))

    def body(self, depth, counter, exits):
        self.indices.append(counter)
        self.exits.append(exits)
        self.some_statements(depth)
        self.exits.pop()
        self.indices.pop()

    def count(self, depth):
        """A counted loop. Its limit may be an outer loop's counter."""
        limits = ["n", self.length, 2, *self.indices, *(("len", a) for a in self.having(VECTOR))]
        counter = self.counter()
        head, body, latch, after = (self.new_block() for _ in range(4))
        self.jump(head)
        self.enter(head)
        self.branch(("cmp lt", counter, self.rng.choice(limits)), body, after)
        self.enter(body)
        self.body(depth, counter, (latch, after))
        self.jump(latch)
        self.enter(latch)
        self.step(counter)
        self.jump(head)
        self.enter(after)

    def iterate(self, depth):
        """A loop that is tested at its end, and on the data."""
        counter = self.counter()
        body, latch, test, after = (self.new_block() for _ in range(4))
        self.jump(body)
        self.enter(body)
        self.body(depth, counter, (latch, after))
        self.jump(latch)
        self.enter(latch)
        self.step(counter)
        self.branch(("cmp lt", counter, self.length), test, after)
        self.enter(test)
        self.branch(self.condition(), body, after)
        self.enter(after)

    def tangle(self, depth):
        """A cycle with several entries: irreducible flow."""
        counter = self.counter()
        knots = [self.new_block() for _ in range(self.rng.randint(2, 3))]
        after = self.new_block()
        self.branch(self.condition(), *self.rng.sample(knots, 2))
        for position, knot in enumerate(knots):
            self.enter(knot)
            self.body(depth + 1, counter, (after,))
            self.step(counter)
            onward = self.new_block()
            self.branch(("cmp lt", counter, self.length), onward, after)
            self.enter(onward)
            self.branch(self.condition(), knots[position - 1], self.rng.choice(knots))
        self.enter(after)
