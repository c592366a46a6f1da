"""Random NumPy programs over `array_programs.INPUTS`, rich in views, overlaps and writes."""

import math

from support.array_programs import INPUTS

_FLOATS = "vwrcmst"
_LARGEST = 5


class Writer:
    """Every array variable holds floats, and keeps one shape."""

    def __init__(self, random):
        self.random = random
        self.shapes = {name: INPUTS[name].shape for name in random.sample(_FLOATS, 3)}
        self.counters = []
        self.count = 0

    def program(self):
        lines = self.block(self.random.randint(2, 6), depth=2)
        # One that is returned gets memory; one that is only read this late may be fused.
        uses = ["{}", "np.sin({})", "np.sum({} ** 2)", "({}[::-1] * x)"]
        results = [self.random.choice(uses).format(name) for name in sorted(self.shapes)]
        return "\n".join([*lines, ", ".join(results)])

    def block(self, length, depth):
        kinds = [self.define, self.define, self.alias, self.rebind, self.write, self.write]
        kinds += [self.scatter] + [lambda: self.nested(depth - 1)] * (depth > 0)
        return [line for _ in range(length) for line in self.random.choice(kinds)()]

    def nested(self, depth):
        outer, counters = dict(self.shapes), list(self.counters)
        if self.random.random() < 0.6:
            self.counters.append(f"j{depth}")
            head = f"for j{depth} in range({self.random.choice(['n', '2', 'n - 3'])}):"
        else:
            head = f"if {self.random.choice(['x > 0', 'x > 1', *counters])}:"
        body = self.block(self.random.randint(1, 3), depth)
        self.shapes, self.counters = outer, counters
        return [head, *(f"    {line}" for line in body)]

    def bind(self, text, shape):
        self.count += 1
        self.shapes[f"a{self.count}"] = shape
        return [f"a{self.count} = {text}"]

    def define(self):
        shape = self.shape()
        return self.bind(self.array(shape), shape)

    def alias(self):
        return self.bind(*self.part())

    def rebind(self):
        name = self.random.choice(sorted(self.shapes))
        return [f"{name} = {self.array(self.shapes[name])}"]

    def write(self):
        target, shape = self.part(transposes=False)
        operator = self.random.choice(["=", "=", "+=", "-=", "*="])
        # NumPy's own result depends on the strides if a vector is assigned one that overlaps it.
        copy = "1 * " * (operator == "=" and len(shape) == 1)
        return [f"{target} {operator} {copy}{self.expression(shape, 2)}"]

    def scatter(self):
        name = self.random.choice(sorted(self.shapes))
        first, *rest = shape = self.shapes[name]
        if self.random.random() < 0.5:
            mask = f"{self.array(shape)} > 0.1"
            return [f"{name}[{mask}] {self.random.choice(['=', '*='])} {self.expression((), 1)}"]
        count = self.random.randint(1, 4) if first else 0
        picks, value = self.picks(first, count), self.expression((count, *rest), 1)
        forms = [f"{name}[{picks}] = {value}", f"{name}[{picks}] += {value}"]
        return [self.random.choice(forms)]

    def shape(self):
        sizes = [0, *[*range(1, _LARGEST + 1)] * 5]
        return tuple(self.random.choice(sizes) for _ in range(self.random.choice([1, 1, 2, 2, 3])))

    def picks(self, size, count):
        if 0 < count <= len(INPUTS["k"]) and self.random.random() < 0.5:
            return f"k[:{count}] % {size} - {self.random.choice([0, size])}"
        return str([self.random.randrange(-size, size) for _ in range(count)])

    def bound(self, number):
        return f"n + {number - INPUTS['n']}" if self.random.random() < 0.15 else str(number)

    def index(self, size):
        if self.counters and self.random.random() < 0.5:
            return f"{self.random.choice(self.counters)} % {size}"
        return self.bound(self.random.randrange(-size, size))

    def slice(self, size, count):
        """One that takes `count` of `size` places."""
        if not count:
            return self.random.choice([":0", f"{size}:"])
        step = self.random.choice([s for s in (1, 1, 1, -1, 2, -2) if abs(s) * (count - 1) < size])
        reach = abs(step) * (count - 1)
        low = self.random.randrange(size - reach)
        ends = (low, low + reach + 1) if step > 0 else (low + reach, low - 1)
        whole = (0, size) if step > 0 else (size - 1, -1)
        start, stop = (
            "" if end == edge else self.bound(end - self.random.choice([0, size]))
            for end, edge in zip(ends, whole, strict=True)
        )
        return f"{start}:{stop}:{step}"

    def part(self, transposes=True):
        """A view of a variable, and its shape."""
        name = self.random.choice(sorted(self.shapes))
        sizes = self.shapes[name]
        kept, parts, shape = self.random.randrange(len(sizes)), [], []
        for axis, size in enumerate(sizes):
            if axis != kept and size and self.random.random() < 0.3:
                parts.append(self.index(size))
            else:
                shape.append(self.random.randint(min(size, 1), size))
                parts.append(self.slice(size, shape[-1]))
        text = f"{name}[{', '.join(parts)}]"
        if transposes and self.random.random() < 0.3:
            return f"{text}.T", tuple(shape[::-1])
        return text, tuple(shape)

    def view(self, shape):
        """A view of a variable with just this shape, or None if none was found."""
        for _ in range(12):
            name = self.random.choice(sorted(self.shapes))
            sizes = self.shapes[name]
            if sizes == shape and self.random.random() < 0.7:
                return name
            if self.random.random() < 0.3:
                name, sizes = f"{name}.T", sizes[::-1]
            if len(sizes) < len(shape) or not all(sizes):
                continue
            axes = sorted(self.random.sample(range(len(sizes)), len(shape)))
            counts = dict(zip(axes, shape, strict=True))
            if all(count <= sizes[axis] for axis, count in counts.items()):
                parts = [
                    self.slice(size, counts[axis]) if axis in counts else self.index(size)
                    for axis, size in enumerate(sizes)
                ]
                return f"{name}[{', '.join(parts)}]"
        return None

    def array(self, shape, depth=2):
        """An expression of just this shape."""
        random, below = self.random, depth - 1
        if depth <= 0 or random.random() < 0.15:
            ramp = f"(x * np.cos(np.arange({math.prod(shape)}))).reshape({shape})"
            return self.view(shape) or (ramp if shape else "x")
        kind, axis = random.randrange(12), random.randrange(len(shape) + 1)
        size = random.randint(1, _LARGEST)
        wider = (*shape[:axis], size, *shape[axis:])
        if kind == 0:
            return f"np.{random.choice(['sin', 'tanh', 'negative'])}({self.array(shape, below)})"
        if kind == 1:
            choices = self.expression(shape, below), self.expression(shape, below)
            return f"np.where({self.array(shape, below)} > 0.1, {', '.join(choices)})[()]"
        if kind == 2:
            name = random.choice(["sum", "sum", "mean", "max", "prod"])
            return f"{self.array(wider, below)}.{name}({axis})"
        if kind == 3 and len(shape) <= 2:
            left, right = (*shape[:1], size), (size, *shape[1:])
            return f"np.tanh({self.array(left, below)} @ {self.array(right, below)})"
        if shape and (found := self.rearranged(kind, shape, size, below)):
            return found
        sides = [self.array(shape, below), self.expression(shape, below)]
        random.shuffle(sides)
        return f"({sides[0]} {random.choice('+-*')} {sides[1]})"

    def rearranged(self, kind, shape, size, depth):
        first, *rest = shape
        if kind == 4:
            return f"{self.array((size, *rest), depth)}[{self.picks(size, first)}]"
        if kind == 5:
            cut = self.random.randint(0, first)
            parts = (self.array((count, *rest), depth) for count in (cut, first - cut))
            return f"np.concatenate([{', '.join(parts)}])"
        if kind == 6:
            return f"(1 * {self.array(shape[::-1], depth)}).reshape({shape}).copy()"
        if kind == 7 and 0 < first < 4:
            return f"np.array([{', '.join(self.array(tuple(rest), depth) for _ in range(first))}])"
        if kind == 8:
            return f"{self.array((first + 1, *rest), depth)}[{self.slice(first + 1, first)}]"
        if kind == 9:
            return f"{self.array(shape, depth)}.cumsum({self.random.randrange(len(shape))})"
        return None

    def expression(self, shape, depth):
        """One that broadcasts to this shape."""
        if shape and shape[-1] <= len(INPUTS["k"]) and self.random.random() < 0.1:
            return f"{self.random.choice('kb')}[:{shape[-1]}]"
        if self.random.random() < 0.35:
            shape = shape[self.random.randint(0, len(shape)) :]
            shape = tuple(self.random.choice([size, size, 1]) for size in shape)
        return self.array(shape, depth)
