"""Makes up a program from the grammar. It always ends, though it may raise."""

import itertools
import re
import textwrap
from functools import cache

from support.random_python.grammar import JUMPS, LANGUAGE

PARAMETERS = {"x": "f", "y": "f", "a": "v", "c": "v", "m": "m", "n": "i"}
_HOLE = re.compile(r"\$(\+?[a-z]|[A-Z=.*])")
_SWEEP = re.compile(r"(?s)^(for|\$\+j).*(len\(|zip\(\$V, \$V)")  # a loop along a long array
_WHOLE_ARRAY = re.compile(_SWEEP.pattern + r"|\$[VMS]|copy|1:-1")
_DEEPEST = 3


def write_program(rng, grammar, size, is_long):
    """The source of `f` and of any functions that it calls."""
    writer, functions = _Writer(rng, grammar, is_long), []
    for name in ("g", "h")[: rng.choice((0, 0, 0, 1, 1, 2)) * (grammar is LANGUAGE)]:
        functions.append(writer.helper(name, max(size // 3, 1)))
    writer.variables = dict(PARAMETERS)
    return "\n\n".join([*functions, writer.function("f", PARAMETERS, size)])


def write_function(rng, grammar, parameters, size):
    """The source of `f`, whose result is a plain sum of all its variables' summaries."""
    writer = _Writer(rng, grammar, False)
    writer.variables = dict(parameters)
    body = writer.statements(size, 0, False)
    names = [name for name, kind in writer.variables.items() if kind in grammar.summaries]
    chosen = names[len(parameters) - 1 :] + [name for name in parameters if f"{name} " in body]
    terms = [
        grammar.summaries[writer.variables[name]].format(name) for name in chosen if name in names
    ]
    result = " + ".join([f"float({writer.expression('N', 2)})", *terms])
    return f"def f({', '.join(parameters)}):\n" + _indented(f"{body}\nreturn {result}\n")


@cache
def _needs(form):
    return set(re.findall(r"\$([a-z])", form))


def _indented(text):
    return textwrap.indent(text, "    ")


class _Writer:
    def __init__(self, rng, grammar, is_long):
        self.rng, self.grammar, self.numbers = rng, grammar, itertools.count()
        self.variables = {}  # the kind of each that is certainly bound here
        self.calls = []  # a form for each function so far
        self.has_recursion = False
        self.sweeps = 0  # that are open
        self.too_dear = _WHOLE_ARRAY if is_long else _SWEEP  # inside one

    def function(self, name, parameters, size, start=""):
        body = start + self.statements(size, 0, False)
        terms = [
            self.grammar.summaries[kind].format(variable)
            for variable, kind in self.variables.items()
            if kind in self.grammar.summaries
        ]
        terms = self.rng.sample(terms, min(len(terms), 4))
        result = " + ".join([self.expression("F", 1), *(f"math.sin({term})" for term in terms)])
        return f"def {name}({', '.join(parameters)}):\n" + _indented(f"{body}\nreturn {result}\n")

    def helper(self, name, size):
        self.variables = {"x": "f", "a": "v", "n": "i"}
        start = ""
        if self.rng.random() < 0.5:
            self.has_recursion = True
            start = self.fill(f"if n > 0:\n    x = $F * 0.5 + {name}($F, $V, n - 1)\n", 1)
        text = self.function(name, ("x", "a", "n=1"), size, start)
        self.calls += [f"{name}($F, $V, $I % 3)", f"{name}($F, a=$V)"]
        return text

    def closure(self, depth):
        """A function that changes one of its maker's variables."""
        name, shared = f"c{next(self.numbers)}", self.variable("f")
        update = self.fill(f"{shared} = 0.5 * {shared} + math.sin(t * $F)\nreturn $F - t", depth)
        self.variables[name] = "c"
        return f"def {name}(t):\n" + _indented(f"nonlocal {shared}\n{update}")

    def statements(self, count, nesting, in_loop):
        lines = []
        for _ in range(count):
            chance, depth = self.rng.random(), self.rng.choice((0, 1, 1, 2))
            if chance < 0.03 and self.grammar is LANGUAGE:
                lines.append(self.closure(depth))
                continue
            if 0 < chance - 0.03 < self.grammar.compound_share * (1 - nesting / _DEEPEST) ** 1.5:
                forms, depth = self.grammar.compounds, min(depth, 1)
            elif chance > 0.85 and in_loop:
                forms = JUMPS
            elif 0.7 < chance < 0.85 and self.calls:
                forms = [f"$f = {call}" for call in self.calls]
            else:
                forms = self.grammar.statements
            forms = [form for form in forms if not (self.sweeps and self.too_dear.search(form))]
            lines.append(self.statement(self.choose(forms), depth, nesting, in_loop))
        return "\n".join(lines)

    def statement(self, form, depth, nesting, in_loop):
        lines, mentioned, new, calls = [], [], {}, self.calls
        if form.startswith("try") and self.has_recursion:
            self.calls = []  # an exception from a recursive function cannot be caught
        self.sweeps += bool(_SWEEP.search(form))
        for line in form.split("\n"):
            if line.strip() not in ("$.", "$*"):
                lines.append(self.fill(line, depth, mentioned, new))
                continue
            outer, self.variables = self.variables, self.variables | new
            block = self.statements(self.rng.randint(1, 2), nesting + 1, in_loop or "*" in line)
            lines.append(textwrap.indent(_indented(block), line[:-2]))
            self.variables = outer
        self.calls = calls
        self.sweeps -= bool(_SWEEP.search(form))
        if form not in self.grammar.compounds:
            self.variables.update(new)
        return "\n".join(lines)

    def choose(self, forms):
        """One whose variables exist."""
        kinds = set(self.variables.values())
        return self.rng.choice([form for form in forms if _needs(form) <= kinds])

    def variable(self, kind):
        return self.rng.choice([name for name, its in self.variables.items() if its == kind])

    def expression(self, kind, depth):
        deeper = depth > 0 and kind in self.grammar.expressions and self.rng.random() < 0.8
        table = self.grammar.expressions if deeper else self.grammar.leaves
        return self.fill(self.choose(table[kind]), depth - 1)

    def fill(self, form, depth, mentioned=None, new=None):
        mentioned = [] if mentioned is None else mentioned

        def part(match):
            hole = match[1]
            if hole == "=":
                return mentioned[0]
            if hole.isupper():
                return self.expression(hole, depth)
            if hole[0] == "+":
                mentioned.append(f"{hole[1]}{next(self.numbers)}")
                new[mentioned[-1]] = hole[1]
            else:
                mentioned.append(self.variable(hole))
            return mentioned[-1]

        return _HOLE.sub(part, form)
